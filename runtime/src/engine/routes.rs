//! Which of the selected transports a job opens. Each peer gets the first that reaches it, by priority.

use rmpi_base::{Peer, Result, bail};
use rmpi_boot::Boot;
use rmpi_mca::Settings;
use rmpi_plugin::host::Plugin;

use super::loaded::Loaded;
use crate::registry::plugin;

pub(super) struct Routes {
    /// Whether shared memory serves all ranks of this node.
    pub use_sm: bool,
    /// The loaded transports to open. It is the same on all ranks.
    pub plugins: Vec<&'static Plugin>,
    /// Whether any rank has a peer that the others leave to libfabric.
    pub needs_fabric: bool,
}

impl Routes {
    /// Decides together with the other ranks. Loaded transports must be opened to be asked, so they are returned too.
    pub fn choose(settings: &Settings, boot: &'static dyn Boot, lanes: usize) -> Result<(Self, Vec<Loaded>)> {
        let (job, selected) = (boot.job(), settings.select("btl"));
        // Nothing is left for a transport after ofi.
        let usable = selected.split(|component| component.name == "ofi").next().unwrap_or_default();
        let sm = usable.iter().position(|component| component.name == "sm");
        let mut plugins = Vec::from_iter(usable.iter().filter_map(|component| plugin(component)));
        let before_sm = usable[..sm.unwrap_or(usable.len())].iter().filter_map(|component| plugin(component)).count();
        if job.size() == 1 || (before_sm == 0 && job.neighbours.len() == job.size()) {
            plugins.clear();
        }
        let loaded = Loaded::open(&plugins, settings, boot, lanes)?;
        let position = |peer| loaded.first().and_then(|loaded| loaded.position(peer));
        let all_agree =
            |own: bool| if plugins.is_empty() { Ok(own) } else { boot.fence(own.into()).map(|all| all > 0) };

        // Shared memory serves a whole node or none of it, so it gives way only to transports that reach all there.
        let mut neighbours = job.neighbours.iter().map(|neighbour| neighbour.peer).filter(|&peer| peer != job.me);
        let displaced = all_agree(neighbours.all(|peer| position(peer).is_some_and(|position| position < before_sm)))?;
        let use_sm = sm.is_some() && !displaced && job.neighbours.len() > 1;
        let is_served =
            |peer| peer == job.me || (use_sm && job.local_index(peer).is_some()) || position(peer).is_some();
        let far_peer = (0..job.size() as u32).map(Peer).find(|&peer| !is_served(peer));
        if let Some(peer) = far_peer.filter(|_| usable.len() == selected.len()) {
            let allowed = selected.iter().map(|component| component.name).collect::<Vec<_>>().join(", ");
            bail!(Other, "none of the selected transports ({allowed}) reaches rank {peer}; change the parameter btl");
        }
        let needs_fabric = !all_agree(far_peer.is_none())?;
        Ok((Self { use_sm, plugins, needs_fabric }, loaded))
    }

    /// Whether there are transports that are closed at the end of MPI, and opened again for a later session.
    pub fn leaves_memory(&self) -> bool {
        self.needs_fabric || !self.plugins.is_empty()
    }
}
