//! Broadcasts from rank 0. The root's buffer is only read.

use rmpi_coll::{Cuts, Peers, Team};
use rmpi_datatype::Buffer;

use super::allgather::{self, Informed};
use super::gather::scatter_down;
use super::segments;
use super::tree::{Shape, Tree};

/// Down a tree, in segments: a rank receives one while it sends the one before.
pub(super) async fn tree<T: Team>(peers: Peers<'_, T>, data: &Buffer, shape: Shape, segment: usize) {
    let tree = Tree::new(shape, peers.size(), 0, peers.rank());
    let mut sends = peers.batch();
    for bytes in segments(data.len(), segment) {
        let piece = data.range(bytes);
        if let Some(parent) = tree.parent {
            peers.recv(parent, &piece).await;
        }
        (&mut sends).await;
        for child in &tree.children {
            sends.push(peers.send(child.rank, &piece));
        }
    }
    sends.await;
}

/// A binomial scatter, then an allgather: no rank sends much more than twice the data.
pub(super) async fn scatter_allgather<T: Team>(peers: Peers<'_, T>, data: &Buffer, ring: bool) {
    let cuts = Cuts::balanced(data.len(), 1, peers.size());
    let tree = Tree::new(Shape::Knomial(2), peers.size(), 0, peers.rank());
    scatter_down(peers, &tree, &data.range(cuts.span(tree.span.clone())), &cuts).await;
    if ring {
        allgather::circulate(peers, |part| data.range(cuts.part(part)), Informed::First).await;
    } else {
        allgather::bruck(peers, data, &cuts, Informed::First).await;
    }
}
