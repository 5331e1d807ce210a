//! Algorithms in which each block goes straight to the rank that wants it.

use rmpi_base::Result;
use rmpi_coll::{Blocks, Exchange, Neighbors, Peers, Scratch, Team};

/// Any alltoall, with `window` partners at a time.
pub async fn alltoall<T: Team>(peers: Peers<'_, T>, args: &Exchange, window: usize) -> Result<()> {
    match &args.send {
        Some(send) => direct(peers, send, &args.recv, window).await,
        None => in_place(peers, &args.recv).await?,
    }
    Ok(())
}

/// Sends to the ranks ahead and receives from those behind, `window` of each at a time. Empty blocks cost no message.
pub async fn direct<T: Team>(peers: Peers<'_, T>, send: &Blocks, recv: &Blocks, window: usize) {
    let mut batch = peers.batch();
    let mut first = 1;
    loop {
        let end = peers.size().min(window.saturating_add(first));
        for from in (first..end).map(|distance| peers.before(distance)).filter(|&from| recv.bytes(from) > 0) {
            batch.push(peers.recv(from, &recv.block(from)));
        }
        for to in (first..end).map(|distance| peers.after(distance)).filter(|&to| send.bytes(to) > 0) {
            batch.push(peers.send(to, &send.block(to)));
        }
        if first == 1 {
            recv.block(peers.rank()).copy_from(&send.block(peers.rank()));
        }
        (&mut batch).await;
        if end == peers.size() {
            return;
        }
        first = end;
    }
}

/// Pairs of ranks swap their blocks, so one block of scratch is enough. In step `s`, ranks that sum to `s` meet.
async fn in_place<T: Team>(peers: Peers<'_, T>, blocks: &Blocks) -> Result<()> {
    let mut scratch = Scratch::new();
    let room = scratch.bytes((0..peers.size()).map(|rank| blocks.bytes(rank)).max().unwrap_or(0))?;
    for step in 0..peers.size() {
        let partner = (step + peers.size() - peers.rank()) % peers.size();
        let block = blocks.block(partner);
        if partner != peers.rank() && !block.is_empty() {
            let copy = room.range(0..block.len());
            copy.copy_from(&block);
            peers.send_recv(partner, &copy, partner, &block).await;
        }
    }
    Ok(())
}

/// Any neighbourhood collective.
pub async fn neighbors<T: Team>(peers: Peers<'_, T>, args: &Neighbors) {
    let mut batch = peers.batch();
    for (edge, source) in args.sources.iter().enumerate() {
        if let Some(source) = source {
            batch.push(peers.recv(source.index(), &args.recv.block(edge)));
        }
    }
    // Where both neighbours in a dimension are one rank, order alone tells its two messages apart.
    for edge in (0..args.destinations.len()).map(|edge| edge ^ usize::from(args.cartesian)) {
        if let Some(destination) = args.destinations[edge] {
            batch.push(peers.send(destination.index(), &args.send.block(edge)));
        }
    }
    batch.await;
}
