//! Barriers.

use rmpi_coll::{Peers, Team};
use rmpi_datatype::Buffer;

use super::doublings;
use super::tree::{Shape, Tree};

/// After the round at distance `d`, each rank has heard of the `2d` ranks behind it.
pub(super) async fn dissemination<T: Team>(peers: Peers<'_, T>) {
    let nothing = Buffer::empty();
    for distance in doublings(peers.size()) {
        peers.send_recv(peers.after(distance), &nothing, peers.before(distance), &nothing).await;
    }
}

/// A token goes round twice.
pub(super) async fn double_ring<T: Team>(peers: Peers<'_, T>) {
    let nothing = Buffer::empty();
    for _ in 0..2 {
        if peers.rank() == 0 {
            peers.send_recv(peers.after(1), &nothing, peers.before(1), &nothing).await;
        } else {
            peers.recv(peers.before(1), &nothing).await;
            peers.send(peers.after(1), &nothing).await;
        }
    }
}

/// Up a binomial tree and down again.
pub(super) async fn tree<T: Team>(peers: Peers<'_, T>) {
    fan_in(peers).await;
    super::bcast::tree(peers, &Buffer::empty(), Shape::Knomial(2), 0).await;
}

/// Ends on rank 0 once every rank has entered.
pub(super) async fn fan_in<T: Team>(peers: Peers<'_, T>) {
    let (tree, nothing) = (Tree::new(Shape::Knomial(2), peers.size(), 0, peers.rank()), Buffer::empty());
    for child in tree.children.iter().rev() {
        peers.recv(child.rank, &nothing).await;
    }
    if let Some(parent) = tree.parent {
        peers.send(parent, &nothing).await;
    }
}
