//! Groups.

use rmpi_base::{Rank, Result};
use rmpi_runtime::engine::Engine;
use rmpi_runtime::group::Comparison;
pub(crate) use rmpi_runtime::group::{Group, Range};
use rmpi_runtime::handle::Handle;

use crate::abi::Abi;
use crate::convert::choices;

choices!(Comparison, Arg: Identical = IDENT, Congruent = CONGRUENT, Similar = SIMILAR, Unequal = UNEQUAL);

pub(crate) fn group_size(group: &Group) -> Result<u32> {
    Ok(group.size())
}

pub(crate) fn group_rank(group: &Group) -> Result<Option<Rank>> {
    Ok(group.rank_of(Engine::get()?.job().me))
}

pub(crate) fn group_translate_ranks<A: Abi>(from: &Group, ranks: Vec<i32>, to: &Group) -> Result<Vec<i32>> {
    let translate =
        |rank: i32| Ok(to.rank_of(from.peer(from.rank(rank.into())?)).map_or(A::UNDEFINED, |to| to.0 as i32));
    ranks.into_iter().map(|rank| if rank == A::PROC_NULL { Ok(rank) } else { translate(rank) }).collect()
}

pub(crate) fn group_compare(first: &Group, second: &Group) -> Result<Comparison> {
    Ok(first.compare(second))
}

pub(crate) fn combine(how: fn(&Group, &Group) -> Group, first: &Group, second: &Group) -> Result<Handle<Group>> {
    how(first, second).into_handle()
}

pub(crate) fn select<T>(how: fn(&Group, &[T]) -> Result<Group>, group: &Group, which: Vec<T>) -> Result<Handle<Group>> {
    how(group, &which)?.into_handle()
}

/// Constructors return `MPI_GROUP_EMPTY`, so programs free it.
pub(crate) fn group_free(group: Handle<Group>) -> Result<()> {
    group.release();
    Ok(())
}
