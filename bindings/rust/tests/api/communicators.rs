//! Communicators, groups and topologies.

use rmpi::prelude::*;
use rmpi::{Class, Result};

use crate::class;

#[rmpi::test(ranks = 5)]
fn splits_and_groups(world: &Comm) -> Result<()> {
    let rank = world.rank();
    let half = world.split(rank % 2, -(rank as i32))?;
    assert_eq!(half.all_gather_one(rank)?, [&[4, 2, 0][..], &[3, 1]][rank % 2]);
    assert_eq!(world.split_by_node()?.group(), world.group());

    let (all, some) = (world.group(), world.group().include(&[3, 0])?);
    assert_eq!((some.translate(0, &all), all.translate(1, &some), all.translate(5, &all)), (Some(3), None, None));
    assert_eq!(all.difference(&some), all.exclude(&[0, 3])?);
    assert_eq!((some.union(&all).size(), some.intersection(&all)), (5, some.clone()));
    assert_eq!(class(all.include(&[5])), Class::Rank);
    assert_eq!(world.subset(&some)?.map(|comm| comm.rank()), some.rank());
    Ok(())
}

#[rmpi::test(ranks = 6)]
fn grids(world: &Comm) -> Result<()> {
    assert_eq!(class(world.grid([2, 2], [false; 2])), Class::Dims);
    let grid = world.grid(rmpi::balanced_dims(6)?, [false, true])?;
    let [row, column] = grid.coordinates().map(|coordinate| coordinate as isize);
    assert_eq!((grid.dims(), grid.rank_at([row, column + 2])), ([3, 2], Some(grid.rank())));
    assert_eq!(grid.shift(0, 1)?, [grid.rank_at([row - 1, column]), grid.rank_at([row + 1, column])]);

    let mut around = [99; 4];
    grid.neighbor_all_gather(&grid.rank(), &mut around)?;
    assert_eq!(around.map(|rank| (rank != 99).then_some(rank))[..], grid.sources()?);
    let line = grid.subgrid::<1>([true, false])?;
    assert_eq!(line.all_gather_one(grid.rank() as isize)?, [column, column + 2, column + 4]);
    Ok(())
}

#[rmpi::test(ranks = 3)]
fn a_graph_with_one_way_edges(world: &Comm) -> Result<()> {
    let rank = world.rank();
    let (lower, higher): (Vec<_>, Vec<_>) = ((0..rank).collect(), (rank + 1..3).collect());
    let (graph, mut arrived) = (world.graph(&lower, &higher)?, vec![0; rank]);
    assert_eq!(graph.destinations()?.into_iter().flatten().collect::<Vec<_>>(), higher);
    graph.neighbor_all_to_all(&higher.iter().map(|to| 10 * rank + to).collect::<Vec<_>>(), &mut arrived)?;
    assert_eq!(arrived, lower.iter().map(|from| 10 * from + rank).collect::<Vec<_>>());
    Ok(())
}

#[rmpi::test(ranks = 5)]
fn two_halves_are_joined_and_merged(world: &Comm) -> Result<()> {
    let odd = world.rank() % 2;
    let across = world.split(odd, 0)?.join(world, 1 - odd, 7)?;
    assert_eq!((across.rank(), across.group().size(), across.remote_size()), (world.rank() / 2, 3 - odd, 2 + odd));
    if across.rank() < 2 {
        let mut theirs = 0;
        across.send(&world.rank(), across.rank(), 0)?;
        assert_eq!((across.recv(&mut theirs, Source::Any, 0)?.source, theirs), (Some(across.rank()), world.rank() ^ 1));
    }
    assert_eq!(class(across.send(&0, across.remote_size(), 0)), Class::Rank);
    assert_eq!(across.merge(odd == 0)?.all_gather_one(world.rank())?, [1, 3, 0, 2, 4]);
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn a_job_spawns_itself(world: &Comm) -> Result<()> {
    let family = match rmpi::parent() {
        Some(parents) => {
            assert!(rmpi::parent().is_none());
            parents.send_value(&format!("child {}", world.rank()), world.rank() % 2, 0)?;
            parents.merge(true)?
        }
        None => {
            assert_eq!(class(world.spawn("/no/such/program", [""; 0], 1)), Class::Spawn);
            assert_eq!(class(world.spawn("true", [""; 0], 0)), Class::Arg);
            let children = world.spawn(std::env::current_exe().unwrap(), std::env::args().skip(1), 3)?;
            for child in (world.rank()..3).step_by(2) {
                assert_eq!(children.recv_value::<String>(child, 0)?.0, format!("child {child}"));
            }
            children.merge(false)?
        }
    };
    assert_eq!(family.all_gather_one(world.size())?, [2, 2, 3, 3, 3]);
    Ok(())
}
