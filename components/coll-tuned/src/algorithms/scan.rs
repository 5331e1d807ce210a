//! Scans by recursive doubling: after the round at distance `d`, a rank has combined the `2d` operands up to its own.

use rmpi_base::Result;
use rmpi_coll::{Batch, Peers, Reduce, Scratch, Side, Team};
use rmpi_datatype::Buffer;

use super::doublings;

/// Starts the messages of one round.
fn round<'a, T: Team>(peers: Peers<'a, T>, distance: usize, ours: &Buffer, theirs: &Buffer) -> Batch<'a, T> {
    let mut batch = peers.batch();
    if peers.rank() + distance < peers.size() {
        batch.push(peers.send(peers.rank() + distance, ours));
    }
    if peers.rank() >= distance {
        batch.push(peers.recv(peers.rank() - distance, theirs));
    }
    batch
}

pub(super) async fn scan<T: Team>(peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    let mut scratch = Scratch::new();
    let (spare, mut ours) = (args.op.scratch(&mut scratch, args.recv.len())?, args.input());
    for distance in doublings(peers.size()) {
        let merge = args.op.merge(ours.clone(), Side::Before, args.recv.clone(), &spare);
        round(peers, distance, ours, &merge.theirs).await;
        if peers.rank() >= distance {
            merge.finish();
            ours = &args.recv;
        }
    }
    if !ours.is_same(&args.recv) {
        args.recv.copy_from(ours);
    }
    Ok(())
}

pub(super) async fn exscan<T: Team>(peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    let (len, mut scratch) = (args.input().len(), Scratch::new());
    let room = args.op.scratch(&mut scratch, 2 * len)?;
    let (mut inclusive, spare) = (room.slice(0, len), room.slice(len, len));
    match &args.send {
        // Such a rank sends nothing but its own operand.
        Some(send) if peers.rank() == 0 || peers.rank() + 2 >= peers.size() => inclusive = send.clone(),
        _ => inclusive.copy_from(args.input()),
    }
    for distance in doublings(peers.size()) {
        let theirs = if distance == 1 { &args.recv } else { &spare };
        round(peers, distance, &inclusive, theirs).await;
        if peers.rank() >= distance && peers.rank() + 2 * distance < peers.size() {
            args.op.combine(theirs, &inclusive);
        }
        if peers.rank() >= distance && distance > 1 {
            args.op.combine(theirs, &args.recv);
        }
    }
    Ok(())
}
