use std::ops::ControlFlow;

use fastrand::Rng;
use rmpi_datatype::{Buffer, Datatype, Primitive};

use crate::model::{self, TypeMap};
use crate::{basic, pack, runs};

/// Cuts `0..len` at random bytes into `(offset, len)`, in random order.
fn pieces(random: &mut Rng, len: usize) -> Vec<(usize, usize)> {
    let mut cuts: Vec<_> = (0..random.usize(..6)).map(|_| random.usize(..=len)).chain([0, len]).collect();
    cuts.sort_unstable();
    let mut pieces: Vec<_> = cuts.array_windows().map(|&[start, end]| (start, end - start)).collect();
    random.shuffle(&mut pieces);
    pieces
}

#[test]
fn packing_and_unpacking_follow_the_type_map() {
    const GUARD: usize = 64;
    model::each(6000, |random, datatype, map| {
        let count = model::count(random, map.entries.len() / 4);
        let places = TypeMap::join([(count, 0, map)]).bytes();
        let (low, span) = datatype.span(count).unwrap();
        if span > 1 << 20 {
            return;
        }
        let index = |place: isize| (place - low) as usize + GUARD;
        let mut memory = vec![0; span + 2 * GUARD];
        random.fill(&mut memory);
        let mut expected = memory.clone();
        // SAFETY: the span lies in `memory`.
        let buffer = unsafe { Buffer::new(memory.as_mut_ptr().add(GUARD).wrapping_offset(-low), count, datatype) };
        assert_eq!(buffer.len(), places.len());

        for (offset, len) in pieces(random, places.len()) {
            let mut packed = vec![0xa5; len + 2 * GUARD];
            let mut wanted = packed.clone();
            wanted.splice(GUARD..GUARD + len, places[offset..][..len].iter().map(|&place| expected[index(place)]));
            // SAFETY: the piece is in the buffer, and `packed` has room.
            unsafe {
                buffer.slice(offset / 2, len + offset - offset / 2).pack(
                    offset - offset / 2,
                    packed.as_mut_ptr().add(GUARD),
                    len,
                )
            };
            assert!(packed == wanted, "packing {len} bytes from {offset}");
        }

        // A value that depends on the place alone, so that entries which overlap agree.
        let value = |place: isize| (place.wrapping_mul(0x9e37_79b9) >> 11) as u8;
        for (offset, len) in pieces(random, places.len()) {
            let packed: Vec<_> = places[offset..][..len].iter().map(|&place| value(place)).collect();
            places[offset..][..len].iter().for_each(|&place| expected[index(place)] = value(place));
            // SAFETY: the piece is in the buffer.
            unsafe { buffer.unpack(offset, packed.as_ptr(), len) };
            assert!(memory == expected, "unpacking {len} bytes from {offset}");
        }
    });
}

#[test]
fn runs_follow_the_type_map() {
    model::each(2000, |random, datatype, map| {
        let places = TypeMap::join([(3, 0, map)]).bytes();
        for (offset, len) in pieces(random, places.len()) {
            let wanted = places[offset..][..len].chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len()));
            assert_eq!(runs(datatype, offset, len), wanted.collect::<Vec<_>>());
        }
        let mut visits = 0;
        let first = datatype.runs(0, usize::MAX, |at, _| {
            visits += 1;
            ControlFlow::Break(at)
        });
        assert_eq!((first.break_value(), visits), (places.first().copied(), places.len().min(1)));
    });
}

#[test]
fn every_block_length_is_moved_exactly() {
    let memory: Vec<u8> = (0..40_000u32).map(|i| (i % 251) as u8).collect();
    for (len, gap) in (1..300).flat_map(|len| [(len, 1), (len, 70)]) {
        let wanted: Vec<_> = memory.chunks(len + gap).take(70).flat_map(|block| &block[..len]).copied().collect();
        let datatype = Datatype::vector(70, len, (len + gap) as isize, basic(Primitive::Byte)).unwrap();
        assert!(pack(&memory, 0, 1, &datatype) == wanted, "blocks of {len}");
    }
}

#[test]
fn strides_of_large_powers_of_two_are_moved_exactly() {
    for (len, stride) in (1..=33).flat_map(|len| [512, 1024, 2048, 8192].map(|stride| (len, stride))) {
        let datatype = Datatype::vector(20, len, stride as isize, basic(Primitive::Byte)).unwrap();
        let (packed, mut memory) = (Vec::from_iter((0..20 * len).map(|i| (1 + i % 251) as u8)), vec![0; 20 * stride]);
        // SAFETY: the layout lies in `memory`.
        unsafe { Buffer::new(memory.as_mut_ptr(), 1, &datatype).unpack(0, packed.as_ptr(), packed.len()) };
        assert!(
            memory == Vec::from_iter(packed.chunks(len).flat_map(|block| [block, &vec![0; stride - len]].concat()))
        );
        assert_eq!(pack(&memory, 0, 1, &datatype), packed);
    }
}

#[test]
fn copies_between_two_layouts_from_the_bottom() {
    let (mut from, mut to) = ((0..15_000).collect::<Vec<i32>>(), vec![-1; 10_000]);
    let column = Datatype::vector(5000, 1, 3, basic(Primitive::Int)).unwrap();
    let absolute = Datatype::hindexed([(1, from.as_mut_ptr().expose_provenance() as isize)], &column).unwrap();
    let reversed = Datatype::vector(5000, 1, -2, basic(Primitive::Int)).unwrap();
    // SAFETY: both layouts lie in their vectors.
    unsafe {
        let source = Buffer::new(std::ptr::null_mut(), 1, &absolute);
        Buffer::new(to.as_mut_ptr().add(9998).cast(), 1, &reversed).copy_from(&source);
    }
    assert!(to.into_iter().eq((0..5000).rev().flat_map(|i| [3 * i, -1])));
}

#[test]
fn a_resized_extent_spaces_the_items() {
    let four = Datatype::contiguous(4, basic(Primitive::Byte)).unwrap();
    assert_eq!(pack(&[0u8, 1, 2, 3, 4], 0, 2, &Datatype::resized(&four, 0, 1).unwrap()), [0, 1, 2, 3, 1, 2, 3, 4]);
}
