//! The addresses of messages.

use rmpi_base::{Error, Rank, Result, Tag, error};
use rmpi_runtime::request as raw;

use crate::Data;

/// The tag with which a receive accepts every tag.
pub const ANY_TAG: Option<u32> = None;

/// The largest tag.
pub const MAX_TAG: u32 = Tag::MAX.0;

/// Whom a receive accepts. A rank converts into it, and so does an `Option` of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// One rank.
    Rank(usize),
    /// Every rank.
    Any,
    /// Nobody, like the missing neighbour at the edge of a grid: the receive ends at once and without data.
    Nobody,
}

impl From<usize> for Source {
    #[inline(always)]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl From<Option<usize>> for Source {
    #[inline(always)]
    fn from(rank: Option<usize>) -> Self {
        rank.map_or(Self::Nobody, Self::Rank)
    }
}

/// What a receive or a probe tells of a message. Sends and collectives give the empty default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender, or `None` if there was no message. Sends and receives take it as it is.
    pub source: Option<usize>,
    /// The tag.
    pub tag: u32,
    /// The length in bytes.
    pub bytes: usize,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
}

impl Status {
    /// How many whole items of type `T` the message holds.
    #[inline]
    pub fn count<T: Data>(&self) -> usize {
        self.bytes.checked_div(T::PACKED).unwrap_or(0)
    }

    #[inline(always)]
    pub(crate) fn of(status: raw::Status) -> Self {
        let source = if let raw::Source::Rank(rank) = status.source { Some(rank.index()) } else { None };
        Self { source, tag: status.tag.unwrap_or_default().0, bytes: status.len, cancelled: status.cancelled }
    }
}

#[inline(always)]
pub(crate) fn rank(number: usize) -> Result<Rank> {
    u32::try_from(number).map(Rank).map_err(|_| no_such_rank(number))
}

/// Ranks as the runtime's constructors take them.
pub(crate) fn ranks(numbers: &[usize]) -> Result<Vec<i32>> {
    numbers.iter().map(|&number| i32::try_from(number).map_err(|_| no_such_rank(number))).collect()
}

#[cold]
fn no_such_rank(number: usize) -> Error {
    error!(Rank, "there is no rank {number}")
}

#[inline(always)]
pub(crate) fn tag(number: u32) -> Result<Tag> {
    if number <= MAX_TAG { Ok(Tag(number)) } else { Err(no_such_tag(number)) }
}

#[cold]
fn no_such_tag(number: u32) -> Error {
    error!(Tag, "the tag {number} is above the largest, {MAX_TAG}")
}

/// Where a send goes.
#[inline(always)]
pub(crate) fn destination(to: Option<usize>, number: u32) -> Result<(Option<Rank>, Tag)> {
    Ok((to.map(rank).transpose()?, tag(number)?))
}

/// What a receive accepts.
#[inline(always)]
pub(crate) fn pattern(from: Source, number: Option<u32>) -> Result<(raw::Source, Option<Tag>)> {
    let source = match from {
        Source::Rank(number) => raw::Source::Rank(rank(number)?),
        Source::Any => raw::Source::Any,
        Source::Nobody => raw::Source::Null,
    };
    Ok((source, number.map(tag).transpose()?))
}
