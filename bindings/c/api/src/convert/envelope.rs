//! Ranks and tags, with their wildcards.

use rmpi_base::{Error, Rank, Result, Tag, error};
use rmpi_runtime::request::Source;

use crate::abi::Abi;

#[inline(always)]
pub(crate) fn dest<A: Abi>(value: i32) -> Result<Option<Rank>> {
    match u32::try_from(value) {
        Ok(rank) => Ok(Some(Rank(rank))),
        Err(_) if value == A::PROC_NULL => Ok(None),
        Err(_) => Err(bad_rank(value)),
    }
}

pub(crate) fn dest_value<A: Abi>(rank: Option<Rank>) -> i32 {
    rank.map_or(A::PROC_NULL, |rank| rank.0 as i32)
}

#[inline(always)]
pub(crate) fn source<A: Abi>(value: i32) -> Result<Source> {
    if value == A::ANY_SOURCE { Ok(Source::Any) } else { Ok(dest::<A>(value)?.map_or(Source::Null, Source::Rank)) }
}

#[inline(always)]
pub(crate) fn source_value<A: Abi>(source: Source) -> i32 {
    match source {
        Source::Rank(rank) => rank.0 as i32,
        Source::Any => A::ANY_SOURCE,
        Source::Null => A::PROC_NULL,
    }
}

#[inline(always)]
pub(crate) fn tag(value: i32) -> Result<Tag> {
    u32::try_from(value).map(Tag).map_err(|_| bad_tag(value))
}

#[inline(always)]
pub(crate) fn any_tag<A: Abi>(value: i32) -> Result<Option<Tag>> {
    if value == A::ANY_TAG { Ok(None) } else { tag(value).map(Some) }
}

#[cold]
#[inline(never)]
fn bad_rank(value: i32) -> Error {
    error!(Rank, "{value} is not a rank")
}

#[cold]
#[inline(never)]
fn bad_tag(value: i32) -> Error {
    error!(Tag, "{value} is not a tag from 0 to {}", Tag::MAX)
}
