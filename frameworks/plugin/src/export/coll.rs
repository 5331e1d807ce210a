//! The table of a [`Module`].

use std::ffi::c_int;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use rmpi_base::{Rank, Result, bail};
use rmpi_coll::{
    Blocks, Call, Cuts, Exchange, Function, Gather, Module, Nodes, Outcome, Peers, Reduce, ReduceScatter, Reduction,
    Root, Scatter, Team,
};
use rmpi_datatype::{Buffer, Datatype, Primitive};
use rmpi_mca::{Component, Settings};

use super::{describe, guard, settings};
use crate::table::{self, Block, Opaque};

/// A collective component that [`export_coll!`](crate::export_coll) can export. One value serves all communicators.
///
/// It is offered no call on an intercommunicator and no neighbourhood collective. It declines before it first waits.
/// Every buffer that it sees is contiguous, and every operation looks like a program's own.
pub trait LoadableColl: Module + Sync + Sized + 'static {
    /// Its name, priority and parameters.
    const COMPONENT: &'static Component;

    /// The collectives that it is offered.
    const FUNCTIONS: &'static [Function];

    /// Makes the module, once in a process.
    fn open(settings: &Settings) -> Result<Self>;
}

/// The [`Team`] of a loaded component's calls.
pub struct HostTeam {
    call: &'static table::Call,
    nodes: Option<Nodes>,
}

impl HostTeam {
    fn start(
        &self,
        start: unsafe extern "C" fn(Opaque, u32, *mut u8, usize) -> u64,
        rank: Rank,
        data: &Buffer,
    ) -> Option<u64> {
        let bytes = data.contiguous().expect("a loaded component sends and receives contiguous buffers");
        // SAFETY: the call has not ended, and the buffer's maker vouches for it.
        Some(unsafe { start(self.call.context, rank.0, bytes, data.len()) }).filter(|&message| message != 0)
    }
}

impl Team for HostTeam {
    type Operation = u64;

    fn rank(&self) -> Rank {
        Rank(self.call.rank)
    }

    fn size(&self) -> usize {
        self.call.size as usize
    }

    fn remote_size(&self) -> usize {
        0
    }

    fn nodes(&self) -> Option<&Nodes> {
        self.nodes.as_ref()
    }

    fn send(&self, to: Rank, data: &Buffer) -> Option<u64> {
        self.start(self.call.start_send, to, data)
    }

    fn recv(&self, from: Rank, data: &Buffer) -> Option<u64> {
        self.start(self.call.start_recv, from, data)
    }

    fn test(&self, message: u64) -> Option<u64> {
        // SAFETY: the call has not ended.
        (!unsafe { (self.call.test)(self.call.context, message) }).then_some(message)
    }

    /// The message would go on into memory that is being freed.
    fn abandon(&self, _: u64) {
        eprintln!("rmpi: a loaded coll component has dropped a message that had not ended");
        std::process::abort();
    }
}

fn reduction(call: &'static table::Call) -> Result<Reduction> {
    let combine = move |input, inout, count: usize| {
        // SAFETY: the operation is dropped with its call, and is given this many operands.
        unsafe { (call.combine)(call.context, input, inout, count * call.unit) }
    };
    let operand = Datatype::contiguous(call.unit, Datatype::predefined(Primitive::Byte))?;
    Ok(Reduction::user(&operand, call.commutative, Box::new(combine)))
}

/// The reverse of what rmpi has done to lend the call.
fn arguments(call: &'static table::Call) -> Result<Call> {
    // SAFETY: the blocks last as long as the call.
    let buffer = |block: &Block| unsafe { Buffer::bytes(block.bytes, block.len) };
    // SAFETY: as above.
    let (send, recv) = unsafe { (table::items(call.send, call.send_count), table::items(call.recv, call.recv_count)) };
    let one = |blocks: &[Block]| blocks.first().map(buffer);
    let each = |blocks: &[Block]| Blocks::Listed(blocks.iter().map(buffer).collect());

    let root = Root::at(call.root as usize);
    let gather = || Gather { send: one(send), recv: each(recv) };
    let scatter = || Scatter { send: each(send), recv: one(recv) };
    let exchange = || Exchange { send: (!call.in_place).then(|| each(send)), recv: each(recv) };
    let reduce = || reduction(call).map(|op| Reduce { send: one(send), recv: buffer(&recv[0]), op });
    let reduce_scatter = || {
        let cuts = Cuts::from_sizes(send.iter().map(|block| block.len));
        let whole = buffer(&Block { bytes: send[0].bytes, len: cuts.start(send.len()) });
        reduction(call).map(|op| ReduceScatter { send: whole, recv: buffer(&recv[0]), cuts, op })
    };
    Ok(match Function::ALL[call.function as usize] {
        Function::Allgather => Call::Allgather(gather()),
        Function::Allgatherv => Call::Allgatherv(gather()),
        Function::Allreduce => Call::Allreduce(reduce()?),
        Function::Alltoall => Call::Alltoall(exchange()),
        Function::Alltoallv => Call::Alltoallv(exchange()),
        Function::Alltoallw => Call::Alltoallw(exchange()),
        Function::Barrier => Call::Barrier,
        Function::Bcast => Call::Bcast(buffer(&recv[0]), root),
        Function::Exscan => Call::Exscan(reduce()?),
        Function::Gather => Call::Gather(gather(), root),
        Function::Gatherv => Call::Gatherv(gather(), root),
        Function::Reduce => Call::Reduce(reduce()?, root),
        Function::ReduceScatter => Call::ReduceScatter(reduce_scatter()?),
        Function::ReduceScatterBlock => Call::ReduceScatterBlock(reduce_scatter()?),
        Function::Scan => Call::Scan(reduce()?),
        Function::Scatter => Call::Scatter(scatter(), root),
        Function::Scatterv => Call::Scatterv(scatter(), root),
        other => bail!(Intern, "{} does not cross the table", other.name()),
    })
}

/// A call under way.
type Run = Pin<Box<dyn Future<Output = Result<Outcome>>>>;

async fn run(module: &impl Module, call: &'static table::Call) -> Result<Outcome> {
    // SAFETY: the list has an item for each rank, or is null.
    let team = HostTeam { call, nodes: Nodes::new(unsafe { table::items(call.node_of, call.size as usize) }) };
    module.offer(Peers::new(&team), &arguments(call)?, table::FORMS[call.form as usize]).await
}

unsafe extern "C" fn open<M: LoadableColl>(host: &'static table::Host, module: &mut Opaque) -> c_int {
    guard(|| {
        // SAFETY: rmpi opens this component.
        *module = Box::into_raw(Box::new(M::open(&unsafe { settings(host, M::COMPONENT) }?)?)).cast();
        Ok(0)
    })
}

unsafe extern "C" fn advance<M: LoadableColl>(module: Opaque, call: *const table::Call, state: &mut Opaque) -> c_int {
    guard(|| {
        // SAFETY: `open` has made the module, and this function the state. The run is dropped before its call ends.
        let mut run: Box<Run> = unsafe {
            match state.is_null() {
                true => Box::new(Box::pin(run(&*module.cast::<M>(), &*call))),
                false => Box::from_raw(state.cast()),
            }
        };
        match run.as_mut().as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => Ok(if outcome? == Outcome::Done { table::CALL_DONE } else { table::CALL_DECLINED }),
            Poll::Pending => {
                *state = Box::into_raw(run).cast();
                Ok(table::CALL_WAITS)
            }
        }
    })
}

/// # Safety
/// The module's futures over a [`HostTeam`] are `Send`.
#[doc(hidden)]
pub unsafe fn coll_table<M: LoadableColl>() -> table::Component {
    let functions = M::FUNCTIONS.iter().fold(0, |bits, &function| bits | 1 << function as u32);
    let coll = table::Coll { open: open::<M>, advance: advance::<M>, functions };
    table::Component { coll: Box::leak(Box::new(coll)), ..describe(M::COMPONENT) }
}
