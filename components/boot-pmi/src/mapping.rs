//! `PMI_process_mapping`, which gives each rank's node.
//!
//! It reads `(vector,ITEM,...)`, and repeats until all ranks have a node. An item is a node, a block
//! `(FIRST,NODES,EACH)`, or several of those as `[ITEM,...]xTIMES`.

use std::iter::repeat_n;

use rmpi_boot::{Block, NodeMap};

use crate::RANK_LIMIT;

/// The node of each of `size` ranks.
pub fn parse(text: &str, size: u32) -> Option<Vec<u32>> {
    let mut rest = text.strip_prefix("(vector")?.strip_suffix(')')?;
    let mut groups = Vec::new();
    while !rest.is_empty() {
        skip(&mut rest, ",")?;
        let repeated = skip(&mut rest, "[").is_some();
        let mut blocks = vec![block(&mut rest)?];
        while repeated && skip(&mut rest, ",").is_some() {
            blocks.push(block(&mut rest)?);
        }
        let times = if repeated { skip(&mut rest, "]x").and_then(|()| number(&mut rest))? } else { 1 };
        groups.push((NodeMap(blocks), times as usize));
    }
    let nodes = groups.iter().flat_map(|(map, times)| repeat_n(map, *times)).flat_map(NodeMap::nodes);
    Some(nodes.cycle().take(size as usize).collect()).filter(|all: &Vec<_>| all.len() == size as usize)
}

fn skip(rest: &mut &str, word: &str) -> Option<()> {
    rest.trim_start().strip_prefix(word).map(|after| *rest = after)
}

fn number(rest: &mut &str) -> Option<u32> {
    let text = rest.trim_start();
    *rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
    text[..text.len() - rest.len()].parse().ok().filter(|&number| number < RANK_LIMIT)
}

fn block(rest: &mut &str) -> Option<Block> {
    if skip(rest, "(").is_none() {
        return Some(Block { first: number(rest)?, nodes: 1, each: 1, rounds: 1 });
    }
    let [first, nodes, each] = [",", ",", ")"].map(|end| number(rest).filter(|_| skip(rest, end).is_some()));
    Some(Block { first: first?, nodes: nodes?, each: each?, rounds: 1 }).filter(|it| it.nodes > 0 && it.each > 0)
}
