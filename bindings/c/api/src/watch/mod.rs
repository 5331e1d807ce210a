//! The detour that a call takes unless MPI is active and unwatched. It shows the call to the checker and the profiler.
//!
//! The table says what each function does and where its arguments are, so this is written once for all of them. A call
//! whose arguments cannot be converted here goes to its entry as it is, which names the mistake.

mod arguments;
mod checked;
mod collective;

use arguments::Arguments;
use rmpi_base::error;
use rmpi_coll::Form;
use rmpi_runtime::life;
pub use rmpi_runtime::life::is_plain;
use rmpi_runtime::profile::{self, Load};
use rmpi_runtime::watch::{self, Manner};

use crate::abi::{Abi, Kind};
use crate::call::{fail, no_route};

/// One static for each MPI procedure.
#[allow(missing_docs, non_upper_case_globals, reason = "generated")]
pub mod functions {
    use rmpi_coll::Function as Which;

    use super::{Argument, Form, Function, Kind, Manner, Role, places};

    include!(concat!(env!("OUT_DIR"), "/watched.rs"));
}

/// What the detour knows of a procedure. Parameters are known by their positions.
pub struct Function {
    name: &'static str,
    number: usize,
    anytime: bool,
    role: Role,
    places: Places,
    /// The handles that it gives the program, and those that it frees.
    made: &'static [(Kind, u8)],
    freed: &'static [(Kind, u8)],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A send, a receive, or both.
    Transfer(Form, Manner),
    /// A matched probe.
    Claim,
    ReceiveClaimed,
    PartitionedSend,
    PartitionedReceive,
    Collective(Form, rmpi_coll::Function),
    /// A collective that makes a communicator, window or file.
    Together(Form),
    /// A one-sided access.
    Access,
    FileAccess,
    Wait,
    Start,
    Other,
}

/// What a parameter is for. Where a function has one buffer, count, datatype or tag, that serves both directions.
#[derive(Clone, Copy)]
enum Argument {
    SendBuffer,
    SendCount,
    SendCounts,
    SendPlaces,
    SendType,
    SendTypes,
    SendTag,
    RecvBuffer,
    RecvCount,
    RecvCounts,
    RecvPlaces,
    RecvType,
    RecvTypes,
    RecvTag,
    Dest,
    Source,
    Comm,
    Window,
    Root,
    Op,
    Partitions,
    Status,
    Flag,
    Message,
    Request,
}

/// The position of each [`Argument`], or one that no parameter has.
type Places = [u8; Argument::Request as usize + 1];

const fn places(mut given: &[(Argument, u8)]) -> Places {
    let mut places = [u8::MAX; _];
    while let [(argument, at), rest @ ..] = given {
        (places[*argument as usize], given) = (*at, rest);
    }
    places
}

/// Makes a call of `function`, or of its `_c` form if `large`, whose arguments are `words`. `entry` runs it.
///
/// # Safety
/// The words are the program's arguments, each widened, and keep the contract of the function.
#[cold]
pub unsafe fn detour<A: Abi>(
    function: &'static Function,
    large: bool,
    words: &[usize],
    entry: &dyn Fn() -> i32,
) -> i32 {
    if !life::is_active() {
        watch::volunteer();
        if !function.anytime {
            let when = if life::finalized() { "after MPI_Finalize" } else { "before MPI_Init" };
            return fail::<A>(error!(Other, "called {when}").into(), &function.name, large, no_route, 0);
        }
        return entry();
    }
    // SAFETY: the caller's promise.
    let arguments = unsafe { Arguments::<A>::new(function, large, words) };
    let call = || if watch::checks() { checked::call(&arguments, entry) } else { entry() };
    if watch::profiles() { profiled(&arguments, &call) } else { call() }
}

fn profiled<A: Abi>(arguments: &Arguments<A>, call: &dyn Fn() -> i32) -> i32 {
    let Function { name, number, role, .. } = *arguments.function;
    let load = load(arguments);
    let is_persistent = matches!(
        role,
        Role::Transfer(Form::Persistent, _)
            | Role::Collective(Form::Persistent, _)
            | Role::PartitionedSend
            | Role::PartitionedReceive
    );
    let code = profile::time((number, name), load.as_ref().filter(|_| !is_persistent), call);
    if code == 0 && is_persistent {
        arguments
            .requests(1)
            .next()
            .into_iter()
            .zip([load])
            .for_each(|(request, load)| profile::prepare(request, load));
    } else if code == 0 && role == Role::Start {
        let count = arguments.count(Argument::SendCount).unwrap_or(1);
        arguments.requests(count).for_each(|request| profile::started((number, name), request));
    }
    code
}

fn load<A: Abi>(arguments: &Arguments<A>) -> Option<Load> {
    let bytes = || {
        let times = |argument| if arguments.has(argument) { arguments.count(argument).ok() } else { Some(1) };
        let item = arguments.datatype(Argument::SendType).ok()?.size();
        item.checked_mul(times(Argument::SendCount)?)?.checked_mul(times(Argument::Partitions)?)
    };
    match arguments.function.role {
        // An empty message may have no datatype.
        Role::Transfer(..) | Role::PartitionedSend if arguments.has(Argument::Dest) => {
            Load::of_message(arguments.comm().ok()?, arguments.dest().ok()??, bytes().unwrap_or(0))
        }
        Role::Collective(_, which) => Load::of_collective(arguments.comm().ok()?, &arguments.collective(which)?),
        Role::Access => Load::of_access(arguments.window().ok()?, arguments.dest().ok()??, bytes()?),
        Role::FileAccess => Some(Load::of_file(bytes()?)),
        _ => None,
    }
}
