use fastrand::Rng;
use rmpi_datatype::{Axis, Datatype, Distribution, Order, Primitive};

use crate::{basic, pack};

/// Checks that `datatype` holds, in memory order, the shorts whose index in each dimension passes `chosen`.
fn check(datatype: &Datatype, sizes: &[usize], order: Order, chosen: impl Fn(usize, usize) -> bool) {
    let all: Vec<u16> = (0..sizes.iter().product::<usize>() as u16).collect();
    let faster = |i: usize| if order == Order::C { &sizes[i + 1..] } else { &sizes[..i] }.iter().product::<usize>();
    let wanted = all.iter().filter(|&&at| (0..sizes.len()).all(|i| chosen(i, usize::from(at) / faster(i) % sizes[i])));
    assert_eq!(pack(&all, 0, 1, datatype), wanted.flat_map(|at| at.to_ne_bytes()).collect::<Vec<_>>());
    assert_eq!((datatype.lb(), datatype.extent()), (0, 2 * all.len() as isize));
}

fn shapes() -> impl Iterator<Item = (Rng, Vec<usize>, Order)> {
    (0..1000).map(Rng::with_seed).map(|mut random| {
        let sizes = (0..random.usize(1..5)).map(|_| random.usize(1..10)).collect();
        let order = if random.bool() { Order::C } else { Order::Fortran };
        (random, sizes, order)
    })
}

#[test]
fn a_subarray_is_a_box() {
    for (mut random, sizes, order) in shapes() {
        let subsizes: Vec<_> = sizes.iter().map(|&size| random.usize(..=size)).collect();
        let starts: Vec<_> = sizes.iter().zip(&subsizes).map(|(size, part)| random.usize(..=size - part)).collect();
        let datatype = Datatype::subarray(&sizes, &subsizes, &starts, order, basic(Primitive::Short)).unwrap();
        check(&datatype, &sizes, order, |i, index| (starts[i]..starts[i] + subsizes[i]).contains(&index));
    }
}

#[test]
fn a_distributed_array_deals_out_blocks() {
    for (mut random, sizes, order) in shapes() {
        let deal = |&size: &usize| {
            let (processes, extra) = (random.usize(1..4), random.usize(1..4));
            let even = size.div_ceil(processes);
            let (distribution, length) = [
                (Distribution::None, size),
                (Distribution::Block(None), even),
                (Distribution::Block(Some(even + extra)), even + extra),
                (Distribution::Cyclic(None), 1),
                (Distribution::Cyclic(Some(extra)), extra),
            ][random.usize(..5)];
            (Axis { size, distribution, processes }, (length, random.usize(..processes)))
        };
        let (axes, shares): (Vec<_>, Vec<_>) = sizes.iter().map(deal).unzip();
        let size = axes.iter().map(|axis| axis.processes).product();
        let rank = axes.iter().zip(&shares).fold(0, |rank, (axis, share)| rank * axis.processes + share.1);
        let datatype = Datatype::darray(size, rank, &axes, order, basic(Primitive::Short)).unwrap();
        check(&datatype, &sizes, order, |i, index| index / shares[i].0 % axes[i].processes == shares[i].1);
    }
}

#[test]
fn bad_arrays_name_their_fault() {
    let int = basic(Primitive::Int);
    let axis = |distribution| [Axis { size: 10, distribution, processes: 2 }];
    for (result, cause) in [
        (Datatype::subarray(&[], &[], &[], Order::C, int), "at least one dimension"),
        (Datatype::subarray(&[4, 4], &[4, 2], &[0, 3], Order::C, int), "dimension 1, the subsize 2 from the start 3"),
        (Datatype::subarray(&[1 << 40; 2], &[1; 2], &[0; 2], Order::C, int), "64 bits"),
        (Datatype::darray(3, 0, &axis(Distribution::None), Order::C, int), "[2] does not have 3"),
        (Datatype::darray(2, 2, &axis(Distribution::None), Order::C, int), "rank 2"),
        (Datatype::darray(2, 0, &axis(Distribution::Block(Some(4))), Order::C, int), "2 blocks of 4"),
        (Datatype::darray(2, 0, &axis(Distribution::Cyclic(Some(0))), Order::C, int), "argument is 0"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
