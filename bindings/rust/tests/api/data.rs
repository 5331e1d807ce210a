//! Types with padding, and types of which not all bytes are values.

use rmpi::prelude::*;
use rmpi::{Class, Result};

use crate::class;

#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
enum Charge {
    #[default]
    Negative = -1,
    Positive = 7,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
struct Particle<T> {
    alive: bool,
    position: [T; 3],
    charge: Charge,
    marks: [(u8, char); 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Data)]
#[repr(C)]
struct Padded(u8, u64, u16);

fn particle(number: usize) -> Particle<f64> {
    let marks = [(number as u8, 'é'), (2, '🦀')];
    Particle { alive: number % 3 == 1, position: [number as f64, 0.5, -1.0], charge: Charge::Positive, marks }
}

#[rmpi::test(ranks = 2)]
fn derived_types_arrive_whole_at_any_length(world: &Comm) -> Result<()> {
    for count in [0, 1, 3, 20_000] {
        let sent: Vec<_> = (0..count).map(particle).collect();
        if world.rank() == 0 {
            world.send(&sent, 1, 0)?;
        } else {
            assert_eq!(world.recv_vec::<Particle<f64>>(0, 0)?.0, sent);
        }
    }
    Ok(())
}

#[rmpi::test(ranks = 1)]
fn padding_does_not_travel(world: &Comm) -> Result<()> {
    let mut bytes = [0u8; 64];
    let status = world.send_recv(&Padded(1, 2, 3), 0, &mut bytes, 0, 0)?;
    assert_eq!(bytes[..status.bytes], [&[1][..], &2u64.to_ne_bytes(), &3u16.to_ne_bytes()].concat());
    assert_eq!(status.count::<Padded>(), 1);
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn no_form_of_receive_leaves_an_invalid_value(world: &Comm) -> Result<()> {
    if world.rank() == 0 {
        (0..7).try_for_each(|_| world.send(&[1u8, 7, 1, 0xff], 1, 0))?;
        return world.broadcast(&mut [1u8, 7, 1, 0xff], 0);
    }
    let repaired = |flags: &mut [bool]| assert_eq!(flags.iter().map(|&flag| flag as u8).sum::<u8>(), 2);
    let mut flags = [false; 4];
    assert_eq!(class(world.recv(&mut flags, 0, 0)), Class::Type);
    repaired(&mut flags);
    assert_eq!(class(world.scope(|scope| scope.recv(&mut flags, 0, 0).map(std::mem::forget))), Class::Type);
    repaired(&mut flags);
    let mut persistent = world.persistent([0u8; 0], flags, |plan, _, flags| plan.recv(flags, 0, 0))?;
    persistent.start()?;
    assert_eq!(class(persistent.wait()), Class::Type);
    repaired(persistent.buffers()?.1);
    assert_eq!(class(world.start(flags, |plan, flags| plan.recv(flags, 0, 0))?.wait()), Class::Type);
    assert_eq!(class(world.recv_vec::<char>(0, 0)), Class::Type);

    let mut charges = [Charge::Positive; 4];
    assert_eq!(class(world.recv(&mut charges, 0, 0)), Class::Type);
    assert_eq!(charges, [Charge::Negative, Charge::Positive, Charge::Negative, Charge::Negative]);
    assert_eq!(class(world.recv(&mut flags[..3], 0, 0)), Class::Truncate);
    repaired(&mut flags);
    assert_eq!(class(world.broadcast(&mut flags, 0)), Class::Type);
    repaired(&mut flags);
    Ok(())
}

#[rmpi::test(ranks = [1, 5])]
fn closures_reduce_padded_types_in_rank_order(world: &Comm) -> Result<()> {
    let append =
        |left: Padded, right: Padded| Padded(left.0, left.1 * 10u64.pow(right.2.into()) + right.1, left.2 + right.2);
    let own = |rank: usize| Padded(rank as u8, rank as u64 + 1, 1);
    for count in [1, 30_000] {
        let mut items = vec![own(world.rank()); count];
        world.all_reduce_in_place(&mut items, append)?;
        assert_eq!(items, vec![(0..world.size()).map(own).reduce(append).unwrap(); count]);
    }
    let least = Commutative(|a: (f64, u32), b: (f64, u32)| if a < b { a } else { b });
    let found = world.all_reduce_one((-(world.rank() as f64), world.rank() as u32), least)?;
    assert_eq!(found.1 as usize, world.size() - 1);
    Ok(())
}
