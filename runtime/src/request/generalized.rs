//! Requests for operations that the program carries out itself.

use std::sync::{Arc, Mutex};

use rmpi_base::{Result, bail, error};

use super::{Completion, Operation, Phase, Request, Status};
use crate::comm::Comm;
use crate::engine::Engine;
use crate::handle::Handle;
use crate::hang::Hold;
use crate::sync::lock;

/// The program's side of a generalized request.
pub trait Callbacks: Send + Sync + 'static {
    /// Fills in the status of the completed operation.
    fn query(&self, status: &mut Status) -> Result<()>;

    /// Called once, when the operation is complete and the program has also given up its request.
    fn free(&self) -> Result<()>;

    /// Tries to cancel the operation.
    fn cancel(&self, complete: bool) -> Result<()>;
}

struct Generalized {
    callbacks: Box<dyn Callbacks>,
    state: Mutex<State>,
    /// Anything in the program may complete it.
    _hold: Hold,
}

#[derive(Clone, Copy, Default)]
struct State {
    complete: bool,
    freed: bool,
}

impl Request {
    /// A request that is pending until [`Request::complete`], which may be called even after it was freed.
    pub fn generalized(callbacks: impl Callbacks) -> Result<Request> {
        let operation = Generalized { callbacks: Box::new(callbacks), state: Mutex::default(), _hold: Hold::new() };
        let request = Request::new(Arc::new(operation))?;
        request.entry().retain()?;
        Ok(request)
    }

    /// Says that the operation behind a generalized request has ended.
    pub fn complete(self) -> Result<()> {
        let operation =
            self.operation::<Generalized>()?.ok_or_else(|| error!(Request, "the request is not a generalized one"))?;
        let mut state = lock(&operation.state);
        if std::mem::replace(&mut state.complete, true) {
            bail!(Request, "the request is already complete");
        }
        self.entry().release();
        let freed = state.freed;
        drop(state);
        Engine::get()?.wake();
        if freed { operation.callbacks.free() } else { Ok(()) }
    }
}

impl Generalized {
    fn is_complete(&self) -> bool {
        lock(&self.state).complete
    }
}

impl Operation for Generalized {
    fn comm(&self) -> Option<Handle<Comm>> {
        None
    }

    fn lane(&self) -> usize {
        0
    }

    fn phase(&self) -> Phase {
        if self.is_complete() { Phase::Complete } else { Phase::Pending }
    }

    fn peek(&self) -> Completion {
        let mut status = Status::default();
        let error = self.callbacks.query(&mut status).err();
        Completion { status, error, comm: None }
    }

    fn take(&self) -> Completion {
        let completion = self.peek();
        Completion { error: self.callbacks.free().err().or(completion.error), ..completion }
    }

    fn cancel(&self) -> Result<()> {
        self.callbacks.cancel(self.is_complete())
    }

    fn free(&self) -> Result<()> {
        let before = {
            let mut state = lock(&self.state);
            State { freed: std::mem::replace(&mut state.freed, true), ..*state }
        };
        match before {
            State { freed: true, .. } => bail!(Request, "the request was already freed"),
            State { complete: true, .. } => self.callbacks.free(),
            State { complete: false, .. } => Ok(()),
        }
    }
}
