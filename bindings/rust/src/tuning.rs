//! Trying the algorithms of collectives, and writing rules that choose among them, as `rmpi-perf tune` does.

use rmpi_base::{Result, bail};
pub use rmpi_runtime::coll::{Algorithm, Choice, Facts, Function, Layout, Rule, Rules};

use crate::form::Action;
use crate::{Comm, Plan, Planned};

impl Comm {
    /// What an algorithm would be chosen by for the collective that `describe` calls on the plan. Nothing is run.
    pub fn facts<'a>(&'a self, describe: impl FnOnce(Plan<'a>) -> Result<Planned<'a>>) -> Result<Facts> {
        let planned = describe(Plan::new(self))?;
        let Action::Collective(call) = planned.action() else { bail!(Arg, "only collectives have algorithms") };
        Ok(self.live()?.facts(call))
    }

    /// A duplicate on which `choice` runs every call of its collective that it can. All ranks pass the same choice.
    pub fn with_algorithm(&self, choice: Choice) -> Result<Comm> {
        self.in_turn(|raw| raw.with_algorithm(choice)).map(Self::new)
    }
}
