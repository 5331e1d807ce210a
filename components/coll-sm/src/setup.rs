//! Gives a communicator its area, and takes it back.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, PoisonError};

use rmpi_base::{Peer, Result};
use rmpi_coll::{Peers, Team};
use rmpi_datatype::Buffer;
use rmpi_shm::{Block, Extent, Mapping, Reach};

use crate::Config;
use crate::area::{self, Area};
use crate::tree::Tree;

/// The most areas that one process provides at a time. Further communicators keep to messages.
const MOST_AREAS: usize = 64;

static PROVIDED: AtomicUsize = AtomicUsize::new(0);
/// Areas that their provider has left, and that other ranks may still read.
static LEFT: Mutex<Vec<Block>> = Mutex::new(Vec::new());

/// One rank's hold on an area.
pub(crate) enum Lease {
    Provider(Option<Block>),
    Guest(Mapping),
}

impl Lease {
    pub fn base(&self) -> *mut u8 {
        match self {
            Self::Provider(block) => block.as_ref().expect("the block stays until the drop").base(),
            Self::Guest(mapping) => mapping.base(),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: the area is mapped until this function ends.
        unsafe { area::users(self.base()) }.fetch_sub(1, Release);
        if let Self::Provider(block) = self {
            free_unused(block.take());
        }
    }
}

fn free_unused(newly_left: Option<Block>) {
    let mut left = LEFT.lock().unwrap_or_else(PoisonError::into_inner);
    left.extend(newly_left);
    // SAFETY: each block is a mapped area.
    let freed = left.extract_if(.., |block| unsafe { area::users(block.base()) }.load(Acquire) == 0).count();
    PROVIDED.fetch_sub(freed, Relaxed);
}

fn provide(config: &Config, ranks: usize, modest: bool) -> Option<Block> {
    free_unused(None);
    let most = if modest { MOST_AREAS / 2 } else { MOST_AREAS };
    let block = (PROVIDED.load(Relaxed) < most).then(|| config.node.allocate(area::len(ranks)).ok())??;
    PROVIDED.fetch_add(1, Relaxed);
    // SAFETY: the block is a mapped area.
    unsafe { area::users(block.base()) }.store(ranks as u64, Relaxed);
    Some(block)
}

/// The first rank provides the area and tells the others where it is. `None`, on all ranks, if it has none to give.
pub(crate) async fn run<T: Team>(
    config: &Config,
    peers: Peers<'_, T>,
    members: Vec<Peer>,
    modest: bool,
) -> Result<Option<Box<Area>>> {
    let (me, node) = (peers.rank(), config.node);
    let block = if me == 0 { provide(config, peers.size(), modest) } else { None };
    let mut place = block.as_ref().map_or([0; 2], |block| [block.extent().offset, block.extent().len as u64]);
    // SAFETY: `place` outlives the messages, which are awaited here.
    let message = unsafe { Buffer::bytes(place.as_mut_ptr().cast(), size_of_val(&place)) };
    if me == 0 {
        let mut sends = peers.batch();
        (1..peers.size()).for_each(|rank| sends.push(peers.send(rank, &message)));
        sends.await;
    } else {
        peers.recv(0, &message).await;
    }
    let lease = match place {
        [0, _] => return Ok(None),
        _ if me == 0 => Lease::Provider(block),
        [offset, len] => Lease::Guest(node.map(Extent { offset, len: len as usize })?),
    };
    let positions: Vec<_> = members.into_iter().filter_map(|peer| node.job().local_index(peer)).collect();
    let localities: Vec<_> = positions.iter().map(|&position| node.job().neighbours[position].locality).collect();
    let (tree, reach) = (Tree::new(&localities, config.radix, me), Reach::new(config.reach, node));
    if config.verbose && me == 0 {
        let line = format!(
            "rmpi: coll-sm: {} ranks share memory; {} meet at the top of their tree\n",
            peers.size(),
            tree.top.len()
        );
        eprint!("{line}");
    }
    Ok(Some(Box::new(Area::new(lease, me, node, positions, tree, reach))))
}
