//! The tool information interface: the parameters as control variables, and counts as performance variables.
//!
//! It works before MPI starts and after it ends. Its failures are [`Refusal`]s, which reach no error handler. Variables
//! and categories have fixed indices; handles are numbers from 2 that are never used twice.

mod category;
mod control;
mod performance;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

pub use category::{CATEGORIES, Category};
pub(crate) use control::final_settings;
pub use control::{CONTROLS, Control, Representation};
pub use performance::{Action, METERS, Meter, MeterClass};
pub use rmpi_mca::Value;

use crate::sync::lock;

/// Why a call of this interface failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the MPI_T_ERR_ code of that name")]
pub enum Refusal {
    CannotInit,
    NotInitialized,
    Invalid,
    InvalidIndex,
    InvalidName,
    InvalidHandle,
    InvalidSession,
    CvarSetNever,
    PvarNoWrite,
    PvarNoStartstop,
}

/// The outcome of a call of this interface.
pub type Answer<T> = Result<T, Refusal>;

/// The interface while it is initialized. Holding it keeps other threads out.
pub struct Tools(MutexGuard<'static, State>);

struct State {
    users: usize,
    last_handle: usize,
    /// The index and the count of each handle's control variable.
    controls: BTreeMap<usize, (usize, usize)>,
    sessions: BTreeMap<usize, BTreeMap<usize, performance::Reading>>,
}

static STATE: Mutex<State> =
    Mutex::new(State { users: 0, last_handle: 1, controls: BTreeMap::new(), sessions: BTreeMap::new() });

impl Tools {
    /// Counts one more user.
    pub fn init() -> Answer<()> {
        control::load()?;
        lock(&STATE).users += 1;
        Ok(())
    }

    /// The interface, if it has a user.
    pub fn get() -> Answer<Self> {
        Some(lock(&STATE)).filter(|state| state.users > 0).map(Self).ok_or(Refusal::NotInitialized)
    }

    /// Counts one user less. All handles end with the last.
    pub fn finalize(&mut self) {
        self.0.users -= 1;
        if self.0.users == 0 {
            self.0.controls.clear();
            self.0.sessions.clear();
        }
    }

    fn new_handle(&mut self) -> usize {
        self.0.last_handle += 1;
        self.0.last_handle
    }
}

/// The entry of a table at `index`.
pub fn at<T>(table: &[T], index: i32) -> Answer<&T> {
    usize::try_from(index).ok().and_then(|index| table.get(index)).ok_or(Refusal::InvalidIndex)
}
