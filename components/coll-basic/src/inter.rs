//! Collectives between the two groups of an intercommunicator. Rank 0 leads each group.

use rmpi_base::{Result, bail};
use rmpi_coll::{Call, Complete, Exchange, Peers, Root, Scatter, Scratch, Team};
use rmpi_datatype::Buffer;

use crate::composed::{bcast_blocks, reduce_to_leader, scatter_call};
use crate::linear::{recv_each, send_each};

/// Runs `call`, with `steps` for the parts that stay within a group.
pub async fn run<T: Team>(steps: &impl Complete, peers: Peers<'_, T>, call: &Call) -> Result<()> {
    let (local, remote) = (peers.local(), peers.remote());
    let leads = local.rank() == 0;
    let mut scratch = Scratch::new();
    match call {
        Call::Bcast(_, Root::Beside)
        | Call::Reduce(_, Root::Beside)
        | Call::Gather(_, Root::Beside)
        | Call::Gatherv(_, Root::Beside)
        | Call::Scatter(_, Root::Beside)
        | Call::Scatterv(_, Root::Beside) => {}
        Call::Bcast(data, Root::Here) => remote.send(0, data).await,
        Call::Reduce(args, Root::Here) => remote.recv(0, &args.recv).await,
        Call::Gather(args, Root::Here) | Call::Gatherv(args, Root::Here) => recv_each(remote, &args.recv, None).await,
        Call::Scatter(args, Root::Here) | Call::Scatterv(args, Root::Here) => send_each(remote, &args.send, None).await,
        Call::Bcast(data, Root::Rank(root)) => {
            if leads {
                remote.recv(root.index(), data).await;
            }
            steps.run(local, &Call::Bcast(data.clone(), Root::at(0))).await?;
        }
        Call::Reduce(args, Root::Rank(root)) => {
            let result = reduce_to_leader(steps, local, args.input(), &args.op, &mut scratch).await?;
            if leads {
                remote.send(root.index(), &result).await;
            }
        }
        Call::Gather(args, root) | Call::Gatherv(args, root) => {
            remote.send(root.index(), &args.own(local.rank())).await;
        }
        Call::Scatter(Scatter { recv: Some(recv), .. }, root)
        | Call::Scatterv(Scatter { recv: Some(recv), .. }, root) => remote.recv(root.index(), recv).await,
        Call::Barrier => {
            steps.run(local, call).await?;
            swap(remote, &Buffer::empty(), &Buffer::empty()).await;
            steps.run(local, call).await?;
        }
        Call::Allgather(args) | Call::Allgatherv(args) => {
            let own = remote.send(0, &args.own(local.rank()));
            if leads {
                recv_each(remote, &args.recv, None).await;
            }
            own.await;
            bcast_blocks(steps, local, &args.recv, remote.size()).await?;
        }
        Call::Alltoall(Exchange { send: Some(send), recv })
        | Call::Alltoallv(Exchange { send: Some(send), recv })
        | Call::Alltoallw(Exchange { send: Some(send), recv }) => {
            let arrivals = recv_each(remote, recv, None);
            send_each(remote, send, None).await;
            arrivals.await;
        }
        Call::Allreduce(args) => {
            let ours = reduce_to_leader(steps, local, args.input(), &args.op, &mut scratch).await?;
            swap(remote, &ours, &args.recv).await;
            steps.run(local, &Call::Bcast(args.recv.clone(), Root::at(0))).await?;
        }
        Call::ReduceScatter(args) | Call::ReduceScatterBlock(args) => {
            let ours = reduce_to_leader(steps, local, &args.send, &args.op, &mut scratch).await?;
            let mut second = Scratch::new();
            let theirs = second.bytes(ours.len())?;
            swap(remote, &ours, &theirs).await;
            steps.run(local, &scatter_call(local, &theirs, args)).await?;
        }
        _ => bail!(Comm, "this {} is not defined on an intercommunicator", call.function().name()),
    }
    Ok(())
}

/// The two leaders exchange a message.
async fn swap<T: Team>(remote: Peers<'_, T>, ours: &Buffer, theirs: &Buffer) {
    if remote.rank() == 0 {
        remote.send_recv(0, ours, 0, theirs).await;
    }
}
