//! The transports from shared libraries in one lane, and the choice among them for each peer.

use std::ops::{Index, IndexMut};

use rmpi_base::{Peer, Result, bail};
use rmpi_boot::Boot;
use rmpi_btl::{Btl, Sink, Wake};
use rmpi_mca::Settings;
use rmpi_plugin::host::{Plugin, Transport};

use crate::registry::plugin;

const SELECTED_KEY: &str = "loaded components";

pub(crate) struct Loaded {
    /// The highest priority first.
    transports: Vec<Transport>,
    /// By peer, the position of the first transport that reaches it.
    serving: Vec<Option<u16>>,
}

/// The fence at start-up. It also checks that all ranks have selected the same loaded components, since they would
/// otherwise wait for each other in vain. Ranks that have none pay nothing: the one before them notices.
pub(super) fn first_fence(boot: &dyn Boot, settings: &Settings, vote: u32) -> Result<u32> {
    let selected = ["btl", "coll"].into_iter().flat_map(|framework| settings.select(framework));
    let own = Vec::from_iter(selected.filter(|it| plugin(it).is_some()).map(|it| format!("{it:?}"))).join(", ");
    if own.is_empty() {
        return boot.fence(vote);
    }
    boot.publish(SELECTED_KEY, own.as_bytes())?;
    let (least, next) = (boot.fence(vote)?, Peer((boot.job().me.0 + 1) % boot.job().size() as u32));
    let theirs = boot.lookup(next, SELECTED_KEY)?.unwrap_or_else(|| "none".into());
    if theirs != own.as_bytes() {
        let theirs = String::from_utf8_lossy(&theirs);
        bail!(Other, "this rank has loaded {own}, and rank {next} {theirs}; check mca_base_component_path on its host");
    }
    Ok(least)
}

impl Loaded {
    /// Opens `plugins` for each of the `lanes`, together with the other ranks. Without plugins the list is empty.
    pub fn open(
        plugins: &[&'static Plugin],
        settings: &Settings,
        boot: &'static dyn Boot,
        lanes: usize,
    ) -> Result<Vec<Self>> {
        if plugins.is_empty() {
            return Ok(Vec::new());
        }
        let open = |lane| plugins.iter().map(|plugin| Transport::open(plugin, settings, boot, lane)).collect();
        let opened = (0..lanes).map(open).collect::<Result<Vec<Vec<_>>>>()?;
        boot.fence(0)?;
        let job = boot.job();
        let route = |mut transports: Vec<Transport>| {
            let mut serving = vec![None; job.size()];
            for (position, transport) in (0..).zip(&mut transports) {
                for (peer, server) in (0..).map(Peer).zip(&mut serving) {
                    if server.is_none() && peer != job.me && transport.reaches(peer)? {
                        *server = Some(position);
                    }
                }
            }
            Ok(Self { transports, serving })
        };
        opened.into_iter().map(route).collect()
    }

    /// The position of the transport that serves `peer`.
    pub fn position(&self, peer: Peer) -> Option<usize> {
        self.serving.get(peer.index()).copied().flatten().map(usize::from)
    }

    pub fn reaches(&self, peer: Peer) -> bool {
        self.position(peer).is_some()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.transports.iter_mut().try_for_each(Transport::flush)
    }

    pub fn poll(&mut self, sink: &mut impl Sink) -> Result<bool> {
        self.transports.iter_mut().try_fold(false, |moved, transport| Ok(moved | transport.poll(sink)?))
    }

    pub fn needs_poll(&self) -> bool {
        self.transports.iter().any(Transport::needs_poll)
    }

    /// Like [`Btl::prepare_sleep`], for a process whose other transports have answered `others`.
    pub fn prepare_sleep_with(&mut self, others: Wake) -> Result<Wake> {
        self.transports.iter_mut().try_fold(others, |others, transport| {
            Ok(match (transport.prepare_sleep()?, others) {
                (Wake::Now, _) | (_, Wake::Now) => Wake::Now,
                (own, Wake::Doorbell) => own,
                _ => Wake::Timer,
            })
        })
    }
}

impl Index<Peer> for Loaded {
    type Output = Transport;

    fn index(&self, peer: Peer) -> &Transport {
        &self.transports[self.position(peer).expect("a loaded transport reaches the peer")]
    }
}

impl IndexMut<Peer> for Loaded {
    fn index_mut(&mut self, peer: Peer) -> &mut Transport {
        let position = self.position(peer).expect("a loaded transport reaches the peer");
        &mut self.transports[position]
    }
}
