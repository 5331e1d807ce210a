//! Type signatures, in a form that is small whatever the datatype.

use std::fmt;
use std::hash::Hash;
use std::hash::Hasher;
use std::ops::ControlFlow;

use rmpi_datatype::{Datatype, Primitive, TypeClass};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::findings::Severity;

/// How many runs of a signature are shown.
const SHOWN: usize = 4;

/// The sequence of predefined types in some packed bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Signature {
    pub len: usize,
    /// A digest of the types.
    exact: u64,
    /// A digest that tells only integers from floating-point numbers, and their widths.
    loose: u64,
    /// Whether it has `MPI_BYTE` or `MPI_PACKED`, which may stand for anything.
    pub untyped: bool,
    /// The first runs: the number of a type, and the bytes.
    runs: Vec<(u8, usize)>,
}

/// Hashes a sequence of bytes' kinds, however it is cut into runs.
#[derive(Default)]
struct Digest {
    hasher: SipHasher13,
    run: (u8, usize),
}

impl Digest {
    fn add(&mut self, kind: u8, bytes: usize) {
        if self.run.0 != kind && self.run.1 > 0 {
            std::mem::take(&mut self.run).hash(&mut self.hasher);
        }
        self.run = (kind, self.run.1 + bytes);
    }

    fn finish(mut self) -> u64 {
        self.run.hash(&mut self.hasher);
        self.hasher.finish()
    }
}

impl Signature {
    /// That of the first `len` bytes of an array of `datatype`.
    pub fn of(datatype: Option<&Datatype>, len: usize) -> Self {
        let Some(datatype) = datatype.filter(|datatype| datatype.size() > 0) else {
            return Self { len, untyped: true, ..Self::default() };
        };
        let (mut signature, mut left) = (Self { len, ..Self::default() }, len);
        let (mut exact, mut loose) = (Digest::default(), Digest::default());
        let mut add = |primitive: Primitive, count: usize| {
            let bytes = left.min(count * primitive.size());
            let is_float = matches!(primitive.class(), TypeClass::Float | TypeClass::Complex);
            exact.add(primitive as u8, bytes);
            loose.add(2 * primitive.alignment() as u8 + u8::from(is_float), bytes);
            signature.add(primitive, bytes);
            left -= bytes;
            if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        _ = datatype.signature(len.div_ceil(datatype.size()), &mut |primitive, count| match primitive.parts() {
            None => add(primitive, count),
            Some((value, index)) if value == index => add(value, 2 * count),
            Some((value, index)) => (0..count).flat_map(|_| [value, index]).try_for_each(|part| add(part, 1)),
        });
        Self { exact: exact.finish(), loose: loose.finish(), ..signature }
    }

    fn add(&mut self, primitive: Primitive, bytes: usize) {
        self.untyped |= matches!(primitive, Primitive::Byte | Primitive::Packed);
        let has_room = self.runs.len() <= SHOWN;
        match self.runs.last_mut() {
            Some((last, total)) if *last == primitive as u8 => *total += bytes,
            _ if has_room => self.runs.push((primitive as u8, bytes)),
            _ => {}
        }
    }

    /// How bad it is that data with this signature is taken as `other`, if it is bad.
    pub fn clash(&self, other: &Self) -> Option<Severity> {
        match () {
            () if self.len != other.len => Some(Severity::Error),
            () if self.len == 0 || self.untyped || other.untyped || self.exact == other.exact => None,
            () if self.loose == other.loose => Some(Severity::Warning),
            () => Some(Severity::Error),
        }
    }
}

/// The headline for a [`Signature::clash`] between `whose` signatures.
pub(super) fn headline(severity: Severity, whose: &str) -> String {
    match severity {
        Severity::Warning => format!("the types of {whose} differ, though they are stored alike"),
        _ => format!("the type signatures of {whose} differ"),
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = |&(number, bytes): &(u8, usize)| match Primitive::ALL[usize::from(number)] {
            primitive if bytes % primitive.size() == 0 => format!("{} {}", bytes / primitive.size(), primitive.name()),
            primitive => format!("{bytes} bytes of {}", primitive.name()),
        };
        let runs: Vec<_> = self.runs.iter().take(SHOWN).map(run).collect();
        match self.runs.len() {
            0 => write!(f, "{} bytes", self.len),
            1 => f.write_str(&runs[0]),
            2..=SHOWN => write!(f, "{{{}}}", runs.join(", ")),
            _ => write!(f, "{{{}, ...}} of {} bytes", runs.join(", "), self.len),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KINDS: [Primitive; 5] =
        [Primitive::Int, Primitive::Unsigned, Primitive::Float, Primitive::TwoInt, Primitive::FloatInt];

    /// A datatype of 4-byte elements, and the list of them.
    fn random(rng: &mut fastrand::Rng, depth: u32) -> (Datatype, Vec<Primitive>) {
        if depth == 0 || rng.bool() {
            let kind = KINDS[rng.usize(..KINDS.len())];
            return (Datatype::predefined(kind).clone(), kind.parts().map_or(vec![kind], |(a, b)| vec![a, b]));
        }
        let fields: Vec<_> = (0..rng.usize(1..3)).map(|_| (rng.usize(1..3), random(rng, depth - 1))).collect();
        let list = fields.iter().flat_map(|(count, (_, list))| list.repeat(*count)).collect();
        (Datatype::structure(fields.iter().map(|(count, (of, _))| (*count, 0, of))).unwrap(), list)
    }

    #[test]
    fn signatures_clash_as_their_lists_of_elements_do() {
        let (mut rng, mut seen) = (fastrand::Rng::with_seed(8), std::collections::BTreeSet::new());
        for _ in 0..5000 {
            let elements = rng.usize(1..7);
            let [(one, ones), (other, others)] = [(); 2].map(|()| {
                let (datatype, list) = random(&mut rng, 2);
                (Signature::of(Some(&datatype), 4 * elements), list.repeat(elements)[..elements].to_vec())
            });
            let floats = |list: &[Primitive]| Vec::from_iter(list.iter().map(|&it| it == Primitive::Float));
            let severity = if floats(&ones) == floats(&others) { Severity::Warning } else { Severity::Error };
            assert_eq!(one.clash(&other), (ones != others).then_some(severity), "{one} and {other}");
            seen.insert(one.clash(&other));
        }
        assert_eq!(seen.len(), 3);
    }
}
