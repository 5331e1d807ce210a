//! A committed datatype: loops and lists over runs of bytes, with neighbours merged and primitives forgotten.

mod blocks;
mod compile;
mod copy;
#[cfg(target_arch = "x86_64")]
mod masked;
mod record;
mod shared;
mod walk;

pub(crate) use shared::Shared;

use std::sync::Arc;

pub(crate) use compile::of;
pub(crate) use copy::transfer;
pub(crate) use walk::runs;

/// How to find the packed bytes of an array of one datatype.
#[derive(Debug)]
pub(crate) struct Plan {
    /// One item.
    item: Node,
    /// As many items as can be counted, so that one plan serves every count.
    array: Node,
}

/// Packed bytes that lie at the displacement `at` in the form of `form`.
#[derive(Clone, Debug)]
struct Node {
    at: isize,
    size: usize,
    form: Form,
}

/// Below a node that holds data, every node holds data.
#[derive(Clone, Debug)]
enum Form {
    /// A single run.
    Run,
    /// As many copies of `body` as make up the size.
    Loop { stride: isize, body: Arc<Node>, record: Option<Arc<record::Record>> },
    /// Runs of `len` bytes each, at these displacements.
    Even { len: usize, places: Arc<[isize]> },
    /// Runs of several lengths.
    Uneven(Arc<[Part<isize>]>),
    /// Anything else.
    List(Arc<[Part<Node>]>),
}

/// An entry of a list, and the number of packed bytes up to its end, by which a seek bisects the list.
#[derive(Clone, Debug)]
struct Part<T> {
    end: usize,
    what: T,
}

/// The parts from the one that holds the packed byte `offset`, and the packed byte at which that one starts.
fn seek<T>(parts: &[Part<T>], offset: usize) -> (&[Part<T>], usize) {
    let first = if offset == 0 { 0 } else { parts.partition_point(|part| part.end <= offset) };
    (&parts[first..], parts[..first].last().map_or(0, |part| part.end))
}
