//! The Sessions model.

use std::sync::Arc;

use rmpi_base::{Result, error};
use rmpi_runtime::errors::{Errhandler, ErrhandlerSlot};
use rmpi_runtime::group::Group;
use rmpi_runtime::handle::{Handle, Owner};
use rmpi_runtime::info::Info;
pub(crate) use rmpi_runtime::session::Session;

use super::comm::Hints;
use super::errors::under_errhandler;
pub(crate) use super::errors::{call_errhandler, create_errhandler, get_errhandler, set_errhandler};
use crate::abi::Kind;
use crate::call::{Failure, Routed};
use crate::convert::Lazy;

impl Routed for Session {
    const KIND: Kind = Kind::Session;
    const OWNER: Owner = Owner::Session;

    fn errhandler(&self) -> &ErrhandlerSlot {
        &self.errhandler
    }
}

pub(crate) fn session_init(hints: Lazy<Hints>, handler: Handle<Errhandler>) -> Result<Handle<Session>, Failure> {
    under_errhandler::<Session, _>(handler, |slot| Session::init(hints()?.map(Arc::as_ref), slot))
}

pub(crate) fn session_get_info(session: &Session) -> Result<Handle<Info>> {
    Handle::new(session.info())
}

pub(crate) fn session_get_num_psets(_: &Session, _: Hints) -> Result<usize> {
    Ok(Session::PSETS.len())
}

pub(crate) fn session_get_nth_pset(_: &Session, _: Hints, n: usize) -> Result<&'static str> {
    let missing = || error!(Arg, "argument n: there is no process set {n} among {}", Session::PSETS.len());
    Session::PSETS.get(n).copied().ok_or_else(missing)
}

pub(crate) fn session_get_pset_info(_: &Session, name: &str) -> Result<Handle<Info>> {
    Handle::new(Session::pset_info(name)?)
}

pub(crate) fn group_from_session_pset(session: Handle<Session>, name: &str) -> Result<Handle<Group>> {
    Session::pset(name)?.in_session(Some(session)).into_handle()
}
