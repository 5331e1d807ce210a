//! Algorithms in which one rank talks to all the others, or each rank to the next.

use rmpi_base::Result;
use rmpi_coll::{Batch, Blocks, Gather, Peers, Reduce, Scatter, Scratch, Team};
use rmpi_datatype::Buffer;

/// Starts a receive from everyone but `except`.
pub(crate) fn recv_each<'a, T: Team>(peers: Peers<'a, T>, blocks: &Blocks, except: Option<usize>) -> Batch<'a, T> {
    let mut batch = peers.batch();
    for rank in (0..peers.size()).filter(|&rank| Some(rank) != except) {
        batch.push(peers.recv(rank, &blocks.block(rank)));
    }
    batch
}

/// Starts a send to everyone but `except`.
pub(crate) fn send_each<'a, T: Team>(peers: Peers<'a, T>, blocks: &Blocks, except: Option<usize>) -> Batch<'a, T> {
    let mut batch = peers.batch();
    for rank in (0..peers.size()).filter(|&rank| Some(rank) != except) {
        batch.push(peers.send(rank, &blocks.block(rank)));
    }
    batch
}

/// Everyone reports to rank 0, which then releases everyone.
pub async fn barrier<T: Team>(peers: Peers<'_, T>) {
    let nothing = Buffer::empty();
    if peers.rank() > 0 {
        return peers.send_recv(0, &nothing, 0, &nothing).await;
    }
    let signals = Blocks::Repeated(nothing);
    recv_each(peers, &signals, Some(0)).await;
    send_each(peers, &signals, Some(0)).await;
}

/// The root sends to everyone.
pub async fn bcast<T: Team>(peers: Peers<'_, T>, data: &Buffer, root: usize) {
    if peers.rank() == root {
        send_each(peers, &Blocks::Repeated(data.clone()), Some(root)).await;
    } else {
        peers.recv(root, data).await;
    }
}

/// The root receives from everyone.
pub async fn gather<T: Team>(peers: Peers<'_, T>, args: &Gather, root: usize) {
    if peers.rank() == root {
        let arrivals = recv_each(peers, &args.recv, Some(root));
        args.keep_own(root);
        arrivals.await;
    } else {
        peers.send(root, &args.own(peers.rank())).await;
    }
}

/// The root sends each rank its block.
pub async fn scatter<T: Team>(peers: Peers<'_, T>, args: &Scatter, root: usize) {
    if peers.rank() == root {
        let departures = send_each(peers, &args.send, Some(root));
        args.keep_own(root);
        departures.await;
    } else if let Some(recv) = &args.recv {
        peers.recv(root, recv).await;
    }
}

/// The root receives and combines the operands one at a time, from the last rank down.
pub async fn reduce<T: Team>(peers: Peers<'_, T>, args: &Reduce, root: usize) -> Result<()> {
    let (input, last) = (args.input(), peers.size() - 1);
    if peers.rank() != root {
        peers.send(root, input).await;
        return Ok(());
    }
    let (mut first, mut second) = (Scratch::new(), Scratch::new());
    let operand = args.op.scratch(&mut first, input.len())?;
    let result = if args.send.is_some() { args.recv.clone() } else { args.op.scratch(&mut second, input.len())? };
    if root == last {
        result.copy_from(input);
    } else {
        peers.recv(last, &result).await;
    }
    for rank in (0..last).rev() {
        if rank != root {
            peers.recv(rank, &operand).await;
        }
        args.op.combine(if rank == root { input } else { &operand }, &result);
    }
    args.recv.copy_from(&result);
    Ok(())
}

/// Each rank adds its operand to its predecessor's result.
pub async fn scan<T: Team>(peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    args.recv.copy_from(args.input());
    let mut scratch = Scratch::new();
    pass_on(peers, args, &args.op.scratch(&mut scratch, args.recv.len())?, &args.recv).await;
    Ok(())
}

/// Each rank keeps what its predecessor sends, and passes it on with its own operand added.
pub async fn exscan<T: Team>(peers: Peers<'_, T>, args: &Reduce) -> Result<()> {
    let mut scratch = Scratch::new();
    let inclusive = args.op.scratch(&mut scratch, args.input().len())?;
    inclusive.copy_from(args.input());
    pass_on(peers, args, &args.recv, &inclusive).await;
    Ok(())
}

/// One link of a scan: `inclusive` holds this rank's operand at first.
async fn pass_on<T: Team>(peers: Peers<'_, T>, args: &Reduce, exclusive: &Buffer, inclusive: &Buffer) {
    if peers.rank() > 0 {
        peers.recv(peers.rank() - 1, exclusive).await;
        args.op.combine(exclusive, inclusive);
    }
    if peers.rank() + 1 < peers.size() {
        peers.send(peers.rank() + 1, inclusive).await;
    }
}
