//! Blocking sends and receives.

use std::collections::BTreeMap;

use rmpi::prelude::*;
use rmpi::{Class, Result};

use crate::class;

#[rmpi::test(ranks = 3)]
fn wildcards_and_probes_tell_of_the_message(world: &Comm) -> Result<()> {
    if world.rank() > 0 {
        return world.send_synchronous(&vec![world.rank() as u16; world.rank()], 0, 10 + world.rank() as u32);
    }
    for _ in 1..world.size() {
        let (probed, mut room) = (world.probe(Source::Any, ANY_TAG)?, [0u16; 4]);
        assert_eq!(world.recv(&mut room, probed.source, probed.tag)?, probed);
        let rank = probed.source.unwrap();
        assert_eq!((probed.tag as usize, probed.count::<u16>()), (10 + rank, rank));
        assert_eq!(room.iter().sum::<u16>() as usize, rank * rank);
    }
    assert_eq!(world.try_probe(Source::Any, ANY_TAG)?, None);
    assert_eq!(world.recv_vec::<u8>(None, 0)?, (vec![], Status::default()));
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn mistakes_are_errors_and_leave_the_communicator_usable(world: &Comm) -> Result<()> {
    assert_eq!(class(world.send(&0, 2, 0)), Class::Rank);
    assert_eq!(class(world.send(&0, 1 << 32, 0)), Class::Rank);
    assert_eq!(class(world.recv(&mut 0, usize::MAX, 0)), Class::Rank);
    assert_eq!(class(world.recv(&mut 0, 0, u32::MAX)), Class::Tag);
    assert_eq!(class(rmpi::init()), Class::Other);
    assert_eq!(class(SharedVec::filled(0u64, usize::MAX / 4)), Class::NoMem);
    if world.rank() == 0 {
        return (0..4).try_for_each(|_| world.send(&[1u8, 2, 3], 1, 0));
    }
    assert_eq!(class(world.recv(&mut [0u8; 2], 0, 0)), Class::Truncate);
    assert_eq!(class(world.recv_vec::<u16>(0, 0)), Class::Type);
    assert_eq!(class(world.recv_value::<u8>(0, 0)), Class::Conversion);
    assert_eq!(world.recv_vec::<u8>(0, 0)?.0, [1, 2, 3]);
    Ok(())
}

#[rmpi::test(ranks = 3)]
fn shared_buffers_go_round_a_ring(world: &Comm) -> Result<()> {
    let [before, after] = world.grid([3], [true])?.shift(0, 1)?;
    let (sent, mut arrived) = (SharedVec::from_fn(300_000, |at| at + world.rank())?, SharedVec::filled(0, 300_000)?);
    world.send_recv(&sent, after, &mut arrived, before, 0)?;
    assert!(arrived.iter().copied().eq((before.unwrap()..).take(300_000)));
    Ok(())
}

#[rmpi::test(ranks = 3)]
fn values_take_one_call_each_way(world: &Comm) -> Result<()> {
    let value = |rank: usize| BTreeMap::from([(format!("rank {rank}"), vec![Some(rank); 1000 * rank])]);
    assert_eq!(world.broadcast_value((world.rank() == 2).then(|| value(2)), 2)?, value(2));
    assert_eq!(world.all_gather_values(&value(world.rank()))?, [0, 1, 2].map(value));
    let gathered = world.gather_values(&value(world.rank()), 1)?;
    assert_eq!(gathered, [0, 1, 2].map(value)[..if world.rank() == 1 { 3 } else { 0 }]);
    assert!(world.broadcast_value(None::<String>, 0).is_err());
    match world.rank() {
        0 => world.send_value("text", 1, 0)?,
        1 => assert_eq!(world.recv_value::<String>(0, 0)?.0, "text"),
        _ => {}
    }
    Ok(())
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Mesh {
    name: String,
    points: Vec<[f64; 2]>,
    finer: Option<Box<Mesh>>,
}

#[rmpi::test(ranks = 2)]
fn a_structure_that_owns_memory_is_sent_and_broadcast(world: &Comm) -> Result<()> {
    let level = |points, finer| Mesh { name: format!("{points} points"), points: vec![[0.5, -1.0]; points], finer };
    let mesh = || level(3, Some(Box::new(level(30_000, None))));
    match world.rank() {
        0 => world.send_value(&mesh(), 1, 0)?,
        _ => assert_eq!(world.recv_value::<Mesh>(0, 0)?.0, mesh()),
    }
    assert_eq!(world.broadcast_value((world.rank() == 1).then(mesh), 1)?, mesh());
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn threads_share_a_communicator(world: &Comm) -> Result<()> {
    let (peer, own) = (1 - world.rank(), (0..3).map(|_| world.duplicate()).collect::<Result<Vec<_>>>()?);
    let talk = |tag: u32, own: &Comm| -> Result<()> {
        for round in 0..200 {
            let mut answer = [0; 2];
            world.send_recv(&[tag, round], peer, &mut answer, peer, tag)?;
            assert_eq!(answer, [tag, round]);
        }
        assert_eq!(own.all_reduce_one(tag, Sum)?, 2 * tag);
        Ok(())
    };
    std::thread::scope(|threads| {
        let all: Vec<_> = (0..).zip(&own).map(|(tag, own)| threads.spawn(move || talk(tag, own))).collect();
        all.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[rmpi::test(ranks = 2)]
fn of_two_threads_in_a_collective_one_is_refused(world: &Comm) -> Result<()> {
    if world.rank() == 1 {
        world.recv(&mut 0, 0, 0)?;
        return world.barrier();
    }
    // The barrier cannot end before the thread that was refused has told rank 1 to join it.
    let enter =
        || world.barrier().map(|()| None).or_else(|refusal| world.send(&0, 1, 0).map(|()| Some(refusal.class())));
    let (other, own) = std::thread::scope(|threads| {
        let (other, own) = (threads.spawn(enter), enter());
        (other.join().unwrap(), own)
    });
    assert_eq!(other?.xor(own?), Some(Class::Comm));
    Ok(())
}
