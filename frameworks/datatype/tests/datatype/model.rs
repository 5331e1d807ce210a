//! Random datatypes, each with its type map spelled out.

use fastrand::Rng;
use rmpi_datatype::{Datatype, Primitive};

use crate::basic;

#[derive(Clone, Default)]
pub struct TypeMap {
    pub entries: Vec<(isize, Primitive)>,
    /// The lower and upper bound of each part, and whether resizing set them.
    parts: Vec<(isize, isize, bool)>,
}

impl TypeMap {
    fn of(primitive: Primitive) -> Self {
        let entries = match primitive.parts() {
            Some((value, index)) => vec![(0, value), (value.size().max(index.size()) as isize, index)],
            None => vec![(0, primitive)],
        };
        Self { entries, parts: vec![(0, primitive.extent() as isize, false)] }
    }

    pub fn bounds(&self) -> (isize, isize, bool) {
        let resized = self.parts.iter().any(|part| part.2);
        let parts = || self.parts.iter().filter(|part| part.2 == resized);
        let lb = parts().map(|part| part.0).min().unwrap_or(0);
        let mut ub = parts().map(|part| part.1).max().unwrap_or(0);
        let alignment = self.entries.iter().map(|entry| entry.1.alignment()).max().unwrap_or(1);
        while !resized && (ub - lb) % alignment as isize != 0 {
            ub += 1;
        }
        (lb, ub, resized)
    }

    fn extent(&self) -> isize {
        self.bounds().1 - self.bounds().0
    }

    pub fn join<'a>(blocks: impl IntoIterator<Item = (usize, isize, &'a TypeMap)>) -> Self {
        let mut all = Self::default();
        for (length, at, of) in blocks.into_iter().filter(|block| !block.2.parts.is_empty()) {
            let (lb, ub, resized) = of.bounds();
            for at in (0..length as isize).map(|i| at + i * (ub - lb)) {
                all.entries.extend(of.entries.iter().map(|entry| (at + entry.0, entry.1)));
                all.parts.push((at + lb, at + ub, resized));
            }
        }
        all
    }

    /// The displacement of each packed byte.
    pub fn bytes(&self) -> Vec<isize> {
        self.entries.iter().flat_map(|&(at, primitive)| at..at + primitive.size() as isize).collect()
    }
}

/// A count, mostly small, whose product with `entries` stays moderate.
pub fn count(random: &mut Rng, entries: usize) -> usize {
    match random.u8(..16) {
        0 => 0,
        1..5 => 1,
        5..12 => random.usize(2..5),
        _ => random.usize(5..80),
    }
    .min(1 + 600 / entries.max(1))
}

pub fn datatype(random: &mut Rng, depth: usize) -> (Datatype, TypeMap) {
    if depth == 0 {
        let any = Primitive::ALL[random.usize(..Primitive::Lb as usize)];
        let primitive = [any, Primitive::Byte][random.usize(..2)];
        return (basic(primitive).clone(), TypeMap::of(primitive));
    }
    let (of, map) = datatype(random, depth - 1);
    let (extent, length) = (map.extent(), count(random, map.entries.len()));
    let blocks = count(random, map.entries.len() * length);
    // Mostly ascending with small gaps or none, as in programs; otherwise anywhere.
    let orderly = random.u8(..4) > 0;
    let step = |random: &mut Rng, len: isize| if orderly { len + random.isize(0..4) } else { random.isize(-20..20) };
    let (datatype, map) = match random.u8(..8) {
        0 => (Datatype::contiguous(length, &of), TypeMap::join([(length, 0, &map)])),
        1 => {
            let stride = step(random, length as isize);
            let all = TypeMap::join((0..blocks as isize).map(|i| (length, i * stride * extent, &map)));
            (Datatype::vector(blocks, length, stride, &of), all)
        }
        2 => {
            let stride = step(random, length as isize * extent);
            let all = TypeMap::join((0..blocks as isize).map(|i| (length, i * stride, &map)));
            (Datatype::hvector(blocks, length, stride, &of), all)
        }
        3 | 4 => {
            let (even, mut next) = (random.bool(), 0);
            let list: Vec<_> = (0..blocks)
                .map(|_| {
                    let (length, at) = (if even { length } else { random.usize(..=length) }, next);
                    next += step(random, length as isize);
                    (length, at)
                })
                .collect();
            let all = TypeMap::join(list.iter().map(|&(length, at)| (length, at * extent, &map)));
            (Datatype::indexed(list, &of), all)
        }
        5 | 6 => {
            let mut next = random.isize(-9..9);
            let fields: Vec<_> = (0..random.usize(..6))
                .map(|_| {
                    let depth = random.usize(..depth);
                    let (of, map) =
                        if random.u8(..4) == 0 { (of.clone(), map.clone()) } else { datatype(random, depth) };
                    let (length, at) = (count(random, 8 * map.entries.len()), next);
                    next += step(random, length as isize * map.extent());
                    (length, at, of, map)
                })
                .collect();
            let all = TypeMap::join(fields.iter().map(|field| (field.0, field.1, &field.3)));
            (Datatype::structure(fields.iter().map(|field| (field.0, field.1, &field.2))), all)
        }
        _ => {
            let (lb, extent) = (random.isize(-9..9), step(random, extent));
            (Datatype::resized(&of, lb, extent), TypeMap { parts: vec![(lb, lb + extent, true)], ..map })
        }
    };
    (datatype.unwrap(), map)
}

/// Runs `check` on the random datatypes of `seeds` seeds, and names the seed that fails.
pub fn each(seeds: u64, check: impl Fn(&mut Rng, &Datatype, &TypeMap)) {
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let (datatype, map) = datatype(random, seed as usize % 5);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(random, &datatype, &map)));
        assert!(outcome.is_ok(), "seed {seed}: {datatype:?}");
    }
}
