//! The coll components of the job, and the order in which calls are offered to them.

use rmpi_base::{Result, bail};
use rmpi_coll::{Call, Complete, Module, Outcome, Peers};
use rmpi_coll_basic::Basic;
use rmpi_coll_tuned::Tuned;
use rmpi_mca::Settings;
use rmpi_plugin::host::Collective;
use rmpi_shm::Node;

use super::Way;
use super::messages::Messages;
use super::shared::SharedMemory;
use crate::comm::Comm;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Component {
    Basic,
    Sm,
    Tuned,
    /// By its position among those from shared libraries.
    Loaded(u16),
}

pub(crate) struct Selection {
    /// The highest priority first.
    order: Vec<Component>,
    tuned: Tuned,
    sm: rmpi_coll_sm::Config,
    loaded: Vec<Collective>,
}

impl Selection {
    /// `shares_memory` says that the ranks of a node talk through it. Where the user has ruled that out, so is coll-sm.
    pub fn new(settings: &Settings, node: &'static Node, shares_memory: bool, polite: bool) -> Result<Self> {
        let (mut order, mut loaded) = (Vec::new(), Vec::new());
        for component in settings.select("coll") {
            match (component.name, crate::plugin(component)) {
                (_, Some(plugin)) => {
                    order.push(Component::Loaded(loaded.len() as u16));
                    loaded.push(Collective::open(plugin, settings)?);
                }
                ("basic", _) => order.push(Component::Basic),
                ("sm", _) => order.extend(shares_memory.then_some(Component::Sm)),
                _ => order.push(Component::Tuned),
            }
        }
        if !order.contains(&Component::Basic) && !order.contains(&Component::Tuned) {
            bail!(Arg, "the parameter coll leaves neither basic nor tuned, and only those run every collective");
        }
        // One write, so that the lines of different ranks stay whole.
        let tuned = Tuned::new(settings, |line| eprint!("{}", ["rmpi: ", line, "\n"].concat()))?;
        Ok(Self { order, tuned, sm: rmpi_coll_sm::Config::new(settings, node, polite), loaded })
    }

    pub fn tuned(&self) -> &Tuned {
        &self.tuned
    }

    pub(super) async fn run(
        &self,
        comm: &Comm,
        messages: &Messages<'_>,
        call: &Call,
        Way { form, shared }: Way<'_>,
    ) -> Result<()> {
        let peers = Peers::new(messages);
        if let Some(forced) = comm.coll.forced.get().filter(|forced| forced.0 == call.function()) {
            return forced.1.run(peers, call).await;
        }
        for component in &self.order {
            let outcome = match component {
                Component::Basic => Basic.offer(peers, call, form).await?,
                Component::Sm => {
                    let is_first = self.order[0] == Component::Sm;
                    SharedMemory { config: &self.sm, tuned: &self.tuned, comm, shared, is_first }
                        .offer(peers, call, form)
                        .await?
                }
                Component::Tuned => self.tuned.offer(peers, call, form).await?,
                Component::Loaded(position) => self.loaded[usize::from(*position)].offer(peers, call, form).await?,
            };
            if outcome == Outcome::Done {
                break;
            }
        }
        Ok(())
    }
}
