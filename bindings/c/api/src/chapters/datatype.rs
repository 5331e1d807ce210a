//! What programs do with a datatype: commit, query, decode, pack and free.

use rmpi_base::{Result, bail};
use rmpi_datatype::{Buffer, Datatype};
use rmpi_runtime::comm::Comm;
pub(crate) use rmpi_runtime::datatype::Type;
use rmpi_runtime::datatype::pack::{Packed, external32_size};
use rmpi_runtime::datatype::{Combiner, Part, Recipe};
use rmpi_runtime::handle::Handle;

use crate::convert::{Address, arrays, choices, strings};

choices!(Combiner, Arg: Named = COMBINER_NAMED, Dup = COMBINER_DUP, Contiguous = COMBINER_CONTIGUOUS,
    Vector = COMBINER_VECTOR, Hvector = COMBINER_HVECTOR, Indexed = COMBINER_INDEXED, Hindexed = COMBINER_HINDEXED,
    IndexedBlock = COMBINER_INDEXED_BLOCK, HindexedBlock = COMBINER_HINDEXED_BLOCK, Struct = COMBINER_STRUCT,
    Subarray = COMBINER_SUBARRAY, Darray = COMBINER_DARRAY, F90Real = COMBINER_F90_REAL,
    F90Complex = COMBINER_F90_COMPLEX, F90Integer = COMBINER_F90_INTEGER, Resized = COMBINER_RESIZED);

pub(crate) fn type_commit(datatype: &Type) -> Result<()> {
    datatype.commit();
    Ok(())
}

pub(crate) fn type_size(datatype: &Type) -> Result<Option<usize>> {
    type_size_x(datatype).map(Some)
}

pub(crate) fn type_size_x(datatype: &Type) -> Result<usize> {
    Ok(datatype.layout().size())
}

pub(crate) fn type_get_extent(datatype: &Type) -> Result<(isize, isize)> {
    Ok((datatype.layout().lb(), datatype.layout().extent()))
}

pub(crate) fn type_get_true_extent(datatype: &Type) -> Result<(isize, isize)> {
    Ok((datatype.layout().true_lb(), datatype.layout().true_extent()))
}

/// The recipe, for a call that has no array of large counts.
fn small_recipe(datatype: &Type) -> Result<&Recipe> {
    if datatype.recipe().large {
        bail!(Type, "the datatype was made by a _c constructor, so only this function's _c form can decode it");
    }
    Ok(datatype.recipe())
}

pub(crate) fn type_get_envelope(datatype: &Type) -> Result<(usize, usize, usize, Combiner)> {
    let recipe = small_recipe(datatype)?;
    Ok((recipe.integers.len(), recipe.addresses.len(), recipe.parts.len(), recipe.combiner))
}

pub(crate) fn type_get_envelope_c(datatype: &Type) -> Result<(usize, usize, usize, usize, Combiner)> {
    let recipe = datatype.recipe();
    Ok((recipe.integers.len(), recipe.addresses.len(), recipe.large_counts.len(), recipe.parts.len(), recipe.combiner))
}

type Handles = Vec<Handle<Type>>;

pub(crate) fn type_get_contents(
    datatype: &Type,
    max_integers: usize,
    max_addresses: usize,
    max_types: usize,
) -> Result<(Vec<i32>, Vec<isize>, Handles)> {
    small_recipe(datatype)?;
    let (integers, addresses, _, types) = type_get_contents_c(datatype, max_integers, max_addresses, 0, max_types)?;
    Ok((integers, addresses, types))
}

#[expect(clippy::type_complexity, reason = "the standard's four arrays")]
pub(crate) fn type_get_contents_c(
    datatype: &Type,
    max_integers: usize,
    max_addresses: usize,
    max_counts: usize,
    max_types: usize,
) -> Result<(Vec<i32>, Vec<isize>, Vec<i64>, Handles)> {
    let Recipe { combiner, integers, addresses, large_counts, parts, .. } = datatype.recipe();
    if *combiner == Combiner::Named {
        bail!(Type, "a named datatype has no contents");
    }
    // Nothing may fail once the handles are made, or they would leak.
    for (name, length, room) in [
        ("max_integers", integers.len(), max_integers),
        ("max_addresses", addresses.len(), max_addresses),
        ("max_large_counts", large_counts.len(), max_counts),
        ("max_datatypes", parts.len(), max_types),
    ] {
        arrays::fits(length, room).map_err(|error| error.context(format_args!("argument {name}")))?;
    }
    let types = parts.iter().map(Part::to_handle).collect::<Result<_>>()?;
    Ok((integers.clone(), addresses.clone(), large_counts.clone(), types))
}

fn packed(start: Address, size: usize, position: usize) -> Result<Packed> {
    // SAFETY: the program passes a buffer of this size.
    unsafe { Packed::new(start.cast(), size, position) }
}

pub(crate) fn pack(data: Buffer, to: Address, size: usize, position: usize, _: &Comm) -> Result<usize> {
    packed(to, size, position)?.pack(&data)
}

pub(crate) fn unpack(from: Address, size: usize, position: usize, data: Buffer, _: &Comm) -> Result<usize> {
    packed(from, size, position)?.unpack(&data)
}

pub(crate) fn pack_size(count: usize, datatype: &Type, _: &Comm) -> Result<Option<isize>> {
    Ok((count as isize).checked_mul(datatype.layout().size() as isize))
}

pub(crate) unsafe fn read_datarep(name: Address) -> Result<()> {
    // SAFETY: the program passes a string.
    match unsafe { strings::text(name) }? {
        "external32" => Ok(()),
        other => bail!(UnsupportedDatarep, "{other:?} is not \"external32\""),
    }
}

pub(crate) fn pack_external(
    (): (),
    data: Buffer,
    count: usize,
    datatype: &Datatype,
    to: Address,
    size: usize,
    position: usize,
) -> Result<usize> {
    packed(to, size, position)?.pack_external32(&data, count, datatype)
}

pub(crate) fn unpack_external(
    (): (),
    from: Address,
    size: usize,
    position: usize,
    data: Buffer,
    count: usize,
    datatype: &Datatype,
) -> Result<usize> {
    packed(from, size, position)?.unpack_external32(&data, count, datatype)
}

pub(crate) fn pack_external_size((): (), count: usize, datatype: &Type) -> Result<usize> {
    external32_size(count, datatype.layout())
}

pub(crate) fn get_address(location: Address) -> Result<usize> {
    Ok(location.expose_provenance())
}

#[inline]
pub(crate) fn aint_add(base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

#[inline]
pub(crate) fn aint_diff(first: i64, second: i64) -> i64 {
    first.wrapping_sub(second)
}
