//! The coll components of the job, and the order in which calls are offered to them.

use rmpi_base::{Result, bail};
use rmpi_coll::{Call, Complete, Form, Module, Outcome, Peers};
use rmpi_coll_basic::Basic;
use rmpi_coll_tuned::Tuned;
use rmpi_mca::Settings;
use rmpi_shm::Node;

use super::messages::Messages;
use super::shared;
use crate::comm::Comm;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Component {
    Basic,
    Sm,
    Tuned,
}

pub(crate) struct Selection {
    /// The highest priority first.
    order: Vec<Component>,
    tuned: Tuned,
    sm: rmpi_coll_sm::Config,
}

impl Selection {
    /// `shares_memory` says that the ranks of a node talk through it. Where the user has ruled that out, so is coll-sm.
    pub fn new(settings: &Settings, node: &'static Node, shares_memory: bool, polite: bool) -> Result<Self> {
        let known = |component: &rmpi_mca::Component| match component.name {
            "basic" => Some(Component::Basic),
            "sm" => shares_memory.then_some(Component::Sm),
            "tuned" => Some(Component::Tuned),
            _ => None,
        };
        let order: Vec<_> = settings.select("coll").into_iter().filter_map(known).collect();
        if !order.contains(&Component::Basic) && !order.contains(&Component::Tuned) {
            bail!(Arg, "the parameter coll leaves neither basic nor tuned, and only those run every collective");
        }
        // One write, so that the lines of different ranks stay whole.
        let tuned = Tuned::new(settings, |line| eprint!("{}", ["rmpi: ", line, "\n"].concat()))?;
        Ok(Self { order, tuned, sm: rmpi_coll_sm::Config::new(settings, node, polite) })
    }

    pub fn tuned(&self) -> &Tuned {
        &self.tuned
    }

    pub(super) async fn run(&self, comm: &Comm, messages: &Messages<'_>, call: &Call, form: Form) -> Result<()> {
        let peers = Peers::new(messages);
        if let Some(forced) = comm.coll.forced.get().filter(|forced| forced.0 == call.function()) {
            return forced.1.run(peers, call).await;
        }
        for component in &self.order {
            let outcome = match component {
                Component::Basic => Basic.offer(peers, call, form).await?,
                Component::Sm => shared::offer(&self.sm, &self.tuned, comm, peers, call, form).await?,
                Component::Tuned => self.tuned.offer(peers, call, form).await?,
            };
            if outcome == Outcome::Done {
                break;
            }
        }
        Ok(())
    }
}
