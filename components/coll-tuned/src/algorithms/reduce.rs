//! Reduction up a tree.

use rmpi_base::Result;
use rmpi_coll::{Peers, Reduce, Scratch, Side, Team};

use super::segments;
use super::tree::{Shape, Tree};

/// A rank combines one segment while it sends the one before.
pub(super) async fn tree<T: Team>(
    peers: Peers<'_, T>,
    args: &Reduce,
    root: usize,
    shape: Shape,
    segment: usize,
) -> Result<()> {
    // A root in the middle keeps rank order, but has subtrees on both sides.
    let (peers, root) = if args.op.commutative() { (peers.rotated(root), 0) } else { (peers, root) };
    let tree = Tree::new(shape, peers.size(), root, peers.rank());
    let input = args.input();
    let step = if segment == 0 { input.len() } else { segment.min(input.len()).next_multiple_of(args.op.unit()) };
    // One slot for arrivals; below the root, one for the result, or two that take turns.
    let results = if tree.parent.is_none() { 0 } else { 1 + usize::from(step < input.len()) };
    let mut scratch = Scratch::new();
    let room = args.op.scratch(&mut scratch, if tree.children.is_empty() { 0 } else { (1 + results) * step })?;
    let mut send = peers.batch();
    for (index, bytes) in segments(input.len(), step).enumerate() {
        let mut ours = input.range(bytes.clone());
        for child in tree.children.iter().rev() {
            let out = match tree.parent {
                None => args.recv.range(bytes.clone()),
                Some(_) => room.slice((1 + index % 2) * step, bytes.len()),
            };
            let merge = args.op.merge(ours, Side::of(child.rank, peers.rank()), out.clone(), &room);
            peers.recv(child.rank, &merge.theirs).await;
            merge.finish();
            ours = out;
        }
        if let Some(parent) = tree.parent {
            (&mut send).await;
            send.push(peers.send(parent, &ours));
        }
    }
    send.await;
    Ok(())
}
