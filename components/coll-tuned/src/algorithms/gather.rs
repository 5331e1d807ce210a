//! Binomial gather and scatter of equal blocks.

use rmpi_base::Result;
use rmpi_coll::{Blocks, Cuts, Gather, Peers, Scatter, Scratch, Team};
use rmpi_datatype::Buffer;

use super::tree::{Child, Shape, Tree};

/// The blocks of `child` within `held`, which has those of `tree`.
fn share(tree: &Tree, child: &Child, held: &Buffer, cuts: &Cuts) -> Buffer {
    let bytes = cuts.span(child.span.clone());
    held.slice(bytes.start - cuts.start(tree.span.start), bytes.len())
}

/// Where a rank holds the blocks of its subtree: the root's buffer, a leaf's own block, or scratch.
fn holding(tree: &Tree, blocks: &Blocks, own: &Buffer, scratch: &mut Scratch) -> Result<Buffer> {
    match blocks {
        Blocks::Even { all, .. } if tree.parent.is_none() => Ok(all.clone()),
        _ if tree.children.is_empty() => Ok(own.clone()),
        _ => scratch.bytes(tree.span.len() * own.len()),
    }
}

pub(super) async fn gather<T: Team>(peers: Peers<'_, T>, args: &Gather, root: usize) -> Result<()> {
    let tree = Tree::new(Shape::Knomial(2), peers.size(), root, peers.rank());
    let (own, mut scratch) = (args.own(peers.rank()), Scratch::new());
    let held = holding(&tree, &args.recv, &own, &mut scratch)?;
    let cuts = Cuts::equal(held.len() / tree.span.len());
    let mut arrivals = peers.batch();
    for child in &tree.children {
        arrivals.push(peers.recv(child.rank, &share(&tree, child, &held, &cuts)));
    }
    if tree.parent.is_none() {
        args.keep_own(root);
    } else if !tree.children.is_empty() {
        held.copy_from(&own);
    }
    arrivals.await;
    if let Some(parent) = tree.parent {
        peers.send(parent, &held).await;
    }
    Ok(())
}

pub(super) async fn scatter<T: Team>(peers: Peers<'_, T>, args: &Scatter, root: usize) -> Result<()> {
    let tree = Tree::new(Shape::Knomial(2), peers.size(), root, peers.rank());
    let (own, mut scratch) = (args.recv.clone().unwrap_or_default(), Scratch::new());
    let held = holding(&tree, &args.send, &own, &mut scratch)?;
    scatter_down(peers, &tree, &held, &Cuts::equal(held.len() / tree.span.len())).await;
    if tree.parent.is_none() {
        args.keep_own(root);
    } else if !tree.children.is_empty() {
        own.copy_from(&held);
    }
    Ok(())
}

/// Fills `held` with the parts of this rank's subtree, and passes on those of its children.
pub(super) async fn scatter_down<T: Team>(peers: Peers<'_, T>, tree: &Tree, held: &Buffer, cuts: &Cuts) {
    if let Some(parent) = tree.parent {
        peers.recv(parent, held).await;
    }
    let mut sends = peers.batch();
    for child in &tree.children {
        sends.push(peers.send(child.rank, &share(tree, child, held, cuts)));
    }
    sends.await;
}
