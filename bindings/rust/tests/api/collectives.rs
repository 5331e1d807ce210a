//! What is particular to this API in collectives. `rmpi-perf all -c` checks each one in each form with equal blocks.

use rmpi::op::{And, Or, Xor};
use rmpi::prelude::*;
use rmpi::{Class, Result};

use crate::class;

#[rmpi::test(ranks = 4)]
fn predefined_operations(world: &Comm) -> Result<()> {
    let rank = world.rank();
    assert_eq!(world.all_reduce_one(rank as f32 + 1.0, Product)?, 24.0);
    assert_eq!((world.all_reduce_one(rank as i8 - 2, Min)?, world.all_reduce_one(rank as i8 - 2, Max)?), (-2, 1));
    assert_eq!((world.all_reduce_one(16 | 1 << rank, And)?, world.all_reduce_one(1u16 << rank, Or)?), (16, 15));
    assert_eq!((world.all_reduce_one(rank < 3, And)?, world.all_reduce_one(rank < 3, Xor)?), (false, true));
    let mut before = 99usize;
    world.exclusive_scan(&rank, &mut before, Sum)?;
    assert_eq!(before, [99, 0, 1, 3][rank]);
    Ok(())
}

#[rmpi::test(ranks = [1, 4])]
fn uneven_blocks_of_padded_items(world: &Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let block = |from: usize, to: usize| vec![(from as u8, to as u64); (from + 2 * to) % 3];
    let counts: Vec<_> = (0..size).map(|from| block(from, 0).len()).collect();
    let whole: Vec<_> = (0..size).flat_map(|from| block(from, 0)).collect();
    let (mut all, mut own) = (vec![(9, 9); whole.len()], vec![(9, 9); counts[rank]]);
    world.all_gather_v(&block(rank, 0), &mut all, &counts)?;
    world.scatter_v(&all, &counts, &mut own, size - 1)?;
    assert_eq!((&all, &own), (&whole, &block(rank, 0)));
    world.reduce_scatter_v(&all, &counts, &mut own, |a: (u8, u64), b: (u8, u64)| (a.0 + b.0, 5))?;
    assert_eq!(own, vec![((rank * size) as u8, 5); counts[rank]]);

    let send: Vec<_> = (0..size).map(|to| block(rank, to)).collect();
    let mut recv: Vec<_> = (0..size).map(|from| vec![(9, 9); block(from, rank).len()]).collect();
    world.all_to_all_w(send.iter().map(Vec::as_slice), recv.iter_mut().map(Vec::as_mut_slice))?;
    assert_eq!(recv, (0..size).map(|from| block(from, rank)).collect::<Vec<_>>());
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn lengths_that_do_not_fit_are_refused(world: &Comm) -> Result<()> {
    let (two, mut three) = ([1; 2], [0; 3]);
    assert_eq!(class(world.all_reduce(&two, &mut three, Sum)), Class::Count);
    assert_eq!(class(world.all_gather(&two, &mut three)), Class::Count);
    assert_eq!(class(world.all_to_all(&[1; 3], &mut three)), Class::Count);
    assert_eq!(class(world.reduce_scatter(&two, &mut three, Sum)), Class::Count);
    assert_eq!(class(world.all_gather_v(&two, &mut three, &[3])), Class::Count);
    assert_eq!(class(world.all_gather_v(&two, &mut three, &[usize::MAX, 4])), Class::Count);
    assert_eq!(class(world.all_to_all_w([&two[..]], three.chunks_mut(2))), Class::Count);
    assert_eq!(class(world.broadcast(&mut three, 2)), Class::Root);
    assert_eq!(class(world.neighbor_all_gather(&two, &mut three)), Class::Topology);
    assert_eq!(world.all_gather_one(world.rank())?, [0, 1]);
    Ok(())
}
