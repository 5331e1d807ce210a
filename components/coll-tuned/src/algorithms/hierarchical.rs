//! Collectives in two levels: within each node, and among one leader from each.

use std::borrow::Cow;

use rmpi_base::Result;
use rmpi_coll::{Blocks, Call, Complete, Cuts, Gather, Peers, Reduce, Root, Scratch, Team};
use rmpi_coll_basic::composed::reduce_call;
use rmpi_datatype::Buffer;

use super::barrier::fan_in;

/// `near` runs the steps within a node, and `far` the one among the leaders.
pub(crate) async fn run<T: Team>(
    near: &impl Complete,
    far: &impl Complete,
    peers: Peers<'_, T>,
    call: &Call,
) -> Result<()> {
    let nodes = peers.nodes().expect("the algorithm needs several nodes");
    let root = match call {
        Call::Bcast(_, root) | Call::Reduce(_, root) => root.index(),
        _ => 0,
    };
    // The root leads its node; on the others, the lowest rank does.
    let ((node, position), (root_node, root_position)) = (nodes.place(peers.rank()), nodes.place(root));
    let mut leaders = Cow::from(nodes.leaders());
    if root_position > 0 {
        leaders.to_mut()[root_node] = root as u32;
    }
    let leader = if node == root_node { root_position } else { 0 };
    let within = peers.among(nodes.members(node), position);
    let across = (position == leader).then(|| peers.among(&leaders, node));

    let (mut scratch, mut packed) = (Scratch::new(), None);
    let (top, result) = match call {
        Call::Bcast(data, _) => (Call::Bcast(data.clone(), Root::at(root_node)), Some(data.clone())),
        Call::Reduce(args, _) => {
            let len = if across.is_some() { args.input().len() } else { 0 };
            let ours = if peers.rank() == root { args.recv.clone() } else { args.op.scratch(&mut scratch, len)? };
            near.run(within, &reduce_call(args.input(), &ours, &args.op, position, leader)).await?;
            (reduce_call(&ours, &ours, &args.op, node, root_node), None)
        }
        Call::Allreduce(args) => {
            near.run(within, &reduce_call(args.input(), &args.recv, &args.op, position, leader)).await?;
            (Call::Allreduce(Reduce { send: None, ..args.clone() }), Some(args.recv.clone()))
        }
        Call::Allgather(args @ Gather { recv: Blocks::Even { all, each }, .. }) if nodes.consecutive() => {
            let blocks = |node: usize| all.slice(leaders[node] as usize * each, nodes.members(node).len() * each);
            let send = if across.is_some() { args.send.clone() } else { Some(args.own(peers.rank())) };
            let recv = Blocks::Even { all: blocks(node), each: *each };
            near.run(within, &Call::Gather(Gather { send, recv }, Root::at(leader))).await?;
            let recv = Blocks::Listed((0..across.map_or(0, |across| across.size())).map(blocks).collect());
            (Call::Allgatherv(Gather { send: None, recv }), Some(all.clone()))
        }
        Call::Allgather(args) | Call::Allgatherv(args) => {
            // The blocks travel packed, node by node.
            let sizes = |node: usize| nodes.members(node).iter().map(|&rank| args.recv.bytes(rank as usize));
            let by_node = Cuts::from_sizes((0..leaders.len()).map(|node| sizes(node).sum()));
            let all = scratch.bytes(by_node.start(leaders.len()))?;
            let recv = Blocks::cut(&all.range(by_node.part(node)), &Cuts::from_sizes(sizes(node)), within.size());
            let gather = Gather { send: Some(args.own(peers.rank())), recv };
            near.run(within, &Call::Gatherv(gather, Root::at(leader))).await?;
            let recv = Blocks::cut(&all, &by_node, across.map_or(0, |across| across.size()));
            packed = Some((&args.recv, all.clone()));
            (Call::Allgatherv(Gather { send: None, recv }), Some(all))
        }
        _ => {
            fan_in(within).await;
            (Call::Barrier, Some(Buffer::empty()))
        }
    };
    if let Some(across) = across {
        far.run(across, &top).await?;
    }
    if let Some(result) = result {
        near.run(within, &Call::Bcast(result, Root::at(leader))).await?;
    }
    if let Some((blocks, all)) = packed {
        let mut offset = 0;
        for &rank in (0..leaders.len()).flat_map(|node| nodes.members(node)) {
            let block = blocks.block(rank as usize);
            block.copy_from(&all.slice(offset, block.len()));
            offset += block.len();
        }
    }
    Ok(())
}
