//! A call's way through the checker.

use rmpi_base::Result;
use rmpi_coll::Form;
use rmpi_runtime::check::{self, Footprint, Place};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::datatype::Type;
use rmpi_runtime::errors::Errhandler;
use rmpi_runtime::file::File;
use rmpi_runtime::group::Group;
use rmpi_runtime::handle::{Handle, Object};
use rmpi_runtime::op::Op;
use rmpi_runtime::watch::Manner;
use rmpi_runtime::window::Window;

use super::arguments::Arguments;
use super::{Argument, Function, Role};
use crate::abi::{Abi, Kind};
use crate::call::{Failure, fail, route_of};
use crate::chapters::p2p::ends_on_an_element;
use crate::convert::memory;

/// How a call ended that the checker has made in place of its entry.
type Outcome = Result<(), Failure>;

pub(super) fn call<A: Abi>(arguments: &Arguments<A>, entry: &dyn Fn() -> i32) -> i32 {
    let outcome = match arguments.function.role {
        Role::Transfer(form, manner) => transfer(arguments, form, manner),
        Role::Claim => claim(arguments),
        Role::Wait => return check::waiting(entry),
        _ => return around(arguments, entry),
    };
    outcome.map_or_else(|_| entry(), |outcome| code_of(arguments, outcome))
}

fn code_of<A: Abi>(arguments: &Arguments<A>, outcome: Outcome) -> i32 {
    let Err(failure) = outcome else { return 0 };
    let comm = arguments.word(Argument::Comm).unwrap_or(A::handle(Kind::Comm, 0));
    fail::<A>(failure, &arguments.function.name, arguments.large, route_of::<A, Comm>, comm)
}

/// Fails, having done nothing, if an argument is bad.
fn transfer<A: Abi>(arguments: &Arguments<A>, form: Form, manner: Manner) -> Result<Outcome> {
    let (comm, transfer, name) = (arguments.comm()?.clone(), arguments.transfer(manner)?, arguments.function.name);
    if form == Form::Blocking {
        let status = arguments.status()?;
        let finish = || {
            let completion = check::run(&comm, &transfer, name)?;
            let len = completion.status.len;
            status.report(completion)?;
            match (&transfer.send, &transfer.recv) {
                (None, Some((data, ..))) if data.buffer.contiguous().is_none() => {
                    Ok(ends_on_an_element(len, &data.datatype)?)
                }
                _ => Ok(()),
            }
        };
        return Ok(finish());
    }
    arguments.variable(Argument::Request)?;
    let request = if form == Form::Persistent {
        check::init(&comm, transfer, name)
    } else {
        check::start(&comm, &transfer, name)
    };
    arguments.store_handle(Argument::Request, Kind::Request, request.as_ref().map_or(0, |request| request.id()));
    Ok(request.map(drop).map_err(Failure::from))
}

/// Fails, having done nothing, if an argument is bad.
fn claim<A: Abi>(arguments: &Arguments<A>) -> Result<Outcome> {
    let (comm, pattern, status) = (arguments.comm()?.clone(), arguments.pattern()?, arguments.status()?);
    let flag = arguments.has(Argument::Flag).then(|| arguments.variable(Argument::Flag)).transpose()?;
    arguments.variable(Argument::Message)?;
    let found = check::claim(&comm, pattern, flag.is_none(), arguments.function.name)?;
    found.inspect(|(_, found)| status.fill(found));
    arguments.store_handle(Argument::Message, Kind::Message, found.map_or(0, |(message, _)| message.id()));
    // SAFETY: the contract of `convert`.
    flag.into_iter().for_each(|flag| unsafe { memory::store(flag, 0, i32::from(found.is_some())) });
    Ok(Ok(()))
}

/// Shows the checker a call that its entry makes.
fn around<A: Abi>(arguments: &Arguments<A>, entry: &dyn Fn() -> i32) -> i32 {
    let Function { name, made, freed, .. } = *arguments.function;
    let footprint = announce(arguments).unwrap_or_default();
    let is_blocking = !arguments.has(Argument::Request);
    let flight = (is_blocking && !footprint.is_empty()).then(|| footprint.occupy(Place::here(name)));
    let ending: Vec<_> = freed.iter().map(|&(kind, at)| (kind, arguments.handle_at(kind, at))).collect();
    let code = entry();
    drop(flight);
    if code != 0 {
        return code;
    }
    ending.into_iter().for_each(|(kind, id)| track(kind, id, None));
    made.iter().for_each(|&(kind, at)| track(kind, arguments.handle_at(kind, at), Some(name)));
    let request = made.iter().find(|(kind, _)| *kind == Kind::Request).and_then(|_| arguments.requests(1).next());
    let Some(request) = request else { return 0 };
    let held = check::hold(request, Place::here(name), footprint);
    let stored = held.map(|held| arguments.store_handle(Argument::Request, Kind::Request, held.id()));
    code_of(arguments, stored.map_err(Failure::from))
}

/// Tells the checker what the call is about to do. Returns the memory that it uses, if that is known.
fn announce<A: Abi>(arguments: &Arguments<A>) -> Option<Footprint> {
    let here = || Place::here(arguments.function.name);
    match arguments.function.role {
        Role::Collective(form, which) => {
            let (comm, collective) = (arguments.comm().ok()?, arguments.collective(which)?);
            check::agree(comm, form, Some(&collective), here());
            return Some(Footprint::of_collective(comm, &collective));
        }
        Role::ReceiveClaimed => {
            let (data, at) = (arguments.incoming().ok()?, arguments.function.places[Argument::Message as usize]);
            check::receive_claimed(arguments.handle_at(Kind::Message, at), &data, here());
            return Some(Footprint::writing(data.buffer));
        }
        Role::Together(form) => check::agree(arguments.comm().ok()?, form, None, here()),
        _ => {}
    }
    None
}

/// Notes a handle that the function `maker` has made, or else one that was freed.
fn track(kind: Kind, id: u32, maker: Option<&'static str>) {
    fn of<T: Object>(id: u32, maker: Option<&'static str>) {
        match (Handle::<T>::from_id(id), maker) {
            (Some(handle), Some(maker)) => check::made(handle, maker),
            (Some(handle), None) => check::freed(handle),
            (None, _) => {}
        }
    }
    match kind {
        Kind::Comm => of::<Comm>(id, maker),
        Kind::Datatype => of::<Type>(id, maker),
        Kind::Errhandler => of::<Errhandler>(id, maker),
        Kind::File => of::<File>(id, maker),
        Kind::Group => of::<Group>(id, maker),
        Kind::Op => of::<Op>(id, maker),
        Kind::Win => of::<Window>(id, maker),
        // An info object may outlive MPI, and the others are followed elsewhere.
        Kind::Info | Kind::Message | Kind::Request | Kind::Session => {}
    }
}
