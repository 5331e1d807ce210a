//! Dynamic processes.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rmpi_base::{Class, Result};
use rmpi_runtime::comm::Comm;
pub(crate) use rmpi_runtime::dynamic;
use rmpi_runtime::dynamic::{Program, Spawned};
use rmpi_runtime::handle::Handle;

use super::comm::{Hints, Made};
use crate::abi::Abi;
use crate::convert::{Address, Lazy, Unsized, arrays, memory, strings};

type Words<'a> = Vec<&'a [u8]>;

/// A list that ends in null. `MPI_ARGV_NULL` is null in every ABI.
pub(crate) unsafe fn read_arguments<'a>(list: Address) -> Result<Words<'a>> {
    // SAFETY: the contract of `convert`.
    unsafe {
        let words = (0..).map_while(|index| (!list.is_null()).then(|| memory::load::<Address>(list, index)));
        words.take_while(|word| !word.is_null()).map(|word| strings::bytes(word)).collect()
    }
}

pub(crate) unsafe fn read_commands<'a>(array: Address, count: usize) -> Result<Words<'a>> {
    // SAFETY: the contract of `convert`.
    arrays::read(array, count, |index| unsafe { strings::bytes(memory::load(array, index)) })
}

/// `MPI_ARGVS_NULL` is null in every ABI, and gives no lists.
pub(crate) unsafe fn read_argument_lists<'a>(array: Address, count: usize) -> Result<Vec<Words<'a>>> {
    // SAFETY: the contract of `convert`.
    arrays::read(array, if array.is_null() { 0 } else { count }, |at| unsafe {
        read_arguments(memory::load(array, at))
    })
}

/// Stores a code for each process that was asked for, unless `codes` is `MPI_ERRCODES_IGNORE`.
fn conclude<A: Abi>(Spawned { counts, comm }: Spawned, codes: Address) -> Result<Handle<Comm>> {
    let started = counts.iter().flat_map(|&[asked, granted]| (0..asked).map(move |process| process < granted));
    for (index, started) in started.enumerate().take_while(|_| !codes.is_null()) {
        let code = if started && comm.is_ok() { A::SUCCESS } else { A::CLASSES[Class::Spawn as usize] };
        // SAFETY: the program gives room for the processes that it asks for.
        unsafe { memory::store(codes, index, code) };
    }
    Ok(comm?.handle())
}

pub(crate) fn comm_spawn<A: Abi>(
    command: Lazy<&[u8]>,
    arguments: Lazy<Words>,
    most: Lazy<usize>,
    hints: Lazy<Hints>,
    root: i32,
    comm: &Comm,
    codes: Address,
) -> Result<Handle<Comm>> {
    let program = || {
        let info = hints()?.map(Arc::as_ref);
        Ok(vec![Program { command: command()?, arguments: arguments()?, most: most()? as u32, info }])
    };
    conclude::<A>(comm.spawn(root, program)?, codes)
}

#[allow(clippy::too_many_arguments, reason = "they are MPI's")]
pub(crate) fn comm_spawn_multiple<A: Abi>(
    count: Lazy<usize>,
    commands: Lazy<Words>,
    lists: Lazy<Vec<Words>>,
    most: Unsized<usize>,
    hints: Unsized<Hints>,
    root: i32,
    comm: &Comm,
    codes: Address,
) -> Result<Handle<Comm>> {
    let programs = || {
        let (mut lists, each) = (lists()?.into_iter(), commands()?.into_iter().zip(most(count()?)?));
        let programs = each.zip(hints(count()?)?).map(|((command, most), hints)| Program {
            command,
            arguments: lists.next().unwrap_or_default(),
            most: most as u32,
            info: hints.map(Arc::as_ref),
        });
        Ok(programs.collect())
    };
    conclude::<A>(comm.spawn(root, programs)?, codes)
}

pub(crate) fn comm_get_parent() -> Result<Made> {
    Ok(dynamic::parent())
}

pub(crate) fn open_port(_: Hints) -> Result<String> {
    dynamic::open_port()
}

pub(crate) fn comm_accept(port: Lazy<&str>, hints: Lazy<Hints>, root: i32, comm: &Comm) -> Result<Handle<Comm>> {
    Ok(comm.accept(root, || hints().and(port()))?.handle())
}

pub(crate) fn comm_connect(port: Lazy<&str>, hints: Lazy<Hints>, root: i32, comm: &Comm) -> Result<Handle<Comm>> {
    Ok(comm.connect(root, || Ok((port()?, hints()?.map(Arc::as_ref))))?.handle())
}

pub(crate) fn comm_join(socket: usize) -> Result<Handle<Comm>> {
    // SAFETY: the number is not negative, and the program keeps it open. If it is no socket, its first use says so.
    Ok(Comm::across(unsafe { BorrowedFd::borrow_raw(socket as i32) })?.handle())
}

pub(crate) fn publish_name(service: &str, _: Hints, port: &str) -> Result<()> {
    dynamic::publish_name(service, port)
}

pub(crate) fn unpublish_name(service: &str, _: Hints, port: &str) -> Result<()> {
    dynamic::unpublish_name(service, port)
}

pub(crate) fn lookup_name(service: &str, _: Hints) -> Result<String> {
    dynamic::lookup_name(service)
}
