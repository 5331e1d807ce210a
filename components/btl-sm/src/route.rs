//! Chooses how a large message travels, from where its buffers lie and where the two ranks run.
//!
//! Through the ring, two cores each copy the message once, at the same time. A single copy by the kernel has to pin
//! every page first: on small pages that makes it half as fast as the ring, and on huge pages twice as fast.

use rmpi_btl::{Key, Route};
use rmpi_shm::{Address, Node, Reach};

/// Below this length, a second copier saves less than asking for it costs.
const SPLIT_FROM: usize = 128 << 10;

pub(crate) fn choose(node: &Node, sender: usize, key: &Key, local: *mut u8, len: usize, reach: &mut Reach) -> Route {
    let (job, source) = (node.job(), Address::from_words(key.0));
    if !reach.allowed(sender, source) {
        return Route::Frames;
    }
    let [here, there] = [node.index(), sender].map(|position| job.neighbours[position].locality);
    let one_core = here.core.is_some() && here.core == there.core;
    if !source.is_fast() {
        // Two copies cannot overlap on one core.
        return if one_core { Route::Read } else { Route::Frames };
    }
    if len < SPLIT_FROM || one_core || job.crowded() {
        return Route::Read;
    }
    let own = if reach.offer(local, len).is_some_and(Address::is_fast) { len / 2 } else { len / 4 * 3 };
    // The two writers meet at the edge of a page.
    Route::Split(own - (local.addr() + own) % 4096)
}
