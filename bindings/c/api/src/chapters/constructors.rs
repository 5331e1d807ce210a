//! The constructors of datatypes. Each makes a layout, and records its arguments in the standard's order.

use std::sync::Arc;

use rmpi_base::{Class, Result, bail};
use rmpi_datatype::{Axis, Datatype, Distribution, Order};
pub(crate) use rmpi_runtime::datatype::{Combiner, Type};
use rmpi_runtime::datatype::{NumberClass, Recipe};
use rmpi_runtime::handle::Handle;

use crate::abi::Abi;
use crate::convert::{Choice, choices, number};

choices!(Order, Arg: C = ORDER_C, Fortran = ORDER_FORTRAN);
choices!(NumberClass, Arg: Integer = TYPECLASS_INTEGER, Real = TYPECLASS_REAL, Complex = TYPECLASS_COMPLEX);

type Made = Result<Handle<Type>>;

fn blocks<'a>(lengths: &'a [usize], places: &'a [isize]) -> impl Iterator<Item = (usize, isize)> + Clone + 'a {
    lengths.iter().copied().zip(places.iter().copied())
}

pub(crate) fn contiguous(large: bool, count: usize, of: &Type) -> Made {
    let recipe = Recipe::new(Combiner::Contiguous, large).counts(&[count]);
    Type::create(Datatype::contiguous(count, of.layout())?, recipe.part(of))
}

pub(crate) fn vector(large: bool, count: usize, length: usize, stride: isize, of: &Type) -> Made {
    let recipe = Recipe::new(Combiner::Vector, large).counts(&[count, length]).steps(&[stride]);
    Type::create(Datatype::vector(count, length, stride, of.layout())?, recipe.part(of))
}

pub(crate) fn hvector(large: bool, count: usize, length: usize, stride: isize, of: &Type) -> Made {
    let recipe = Recipe::new(Combiner::Hvector, large).counts(&[count, length]).bytes(&[stride]);
    Type::create(Datatype::hvector(count, length, stride, of.layout())?, recipe.part(of))
}

pub(crate) fn indexed(large: bool, lengths: Vec<usize>, places: Vec<isize>, of: &Type) -> Made {
    let recipe = Recipe::new(Combiner::Indexed, large).counts(&[places.len()]).counts(&lengths).steps(&places);
    Type::create(Datatype::indexed(blocks(&lengths, &places), of.layout())?, recipe.part(of))
}

pub(crate) fn hindexed(large: bool, lengths: Vec<usize>, places: Vec<isize>, of: &Type) -> Made {
    let recipe = Recipe::new(Combiner::Hindexed, large).counts(&[places.len()]).counts(&lengths).bytes(&places);
    Type::create(Datatype::hindexed(blocks(&lengths, &places), of.layout())?, recipe.part(of))
}

pub(crate) fn indexed_block(large: bool, length: usize, places: Vec<isize>, of: &Type) -> Made {
    let recipe = Recipe::new(Combiner::IndexedBlock, large).counts(&[places.len(), length]).steps(&places);
    Type::create(Datatype::indexed_block(length, places, of.layout())?, recipe.part(of))
}

pub(crate) fn hindexed_block(large: bool, length: usize, places: Vec<isize>, of: &Type) -> Made {
    let recipe = Recipe::new(Combiner::HindexedBlock, large).counts(&[places.len(), length]).bytes(&places);
    Type::create(Datatype::hindexed_block(length, places, of.layout())?, recipe.part(of))
}

pub(crate) fn structure(large: bool, lengths: Vec<usize>, places: Vec<isize>, types: Vec<&Arc<Type>>) -> Made {
    let recipe = Recipe::new(Combiner::Struct, large).counts(&[places.len()]).counts(&lengths).bytes(&places);
    let fields = blocks(&lengths, &places).zip(&types).map(|((length, place), of)| (length, place, of.layout()));
    Type::create(Datatype::structure(fields)?, types.iter().fold(recipe, |recipe, of| recipe.part(of)))
}

pub(crate) fn resized(large: bool, of: &Type, lb: isize, extent: isize) -> Made {
    let recipe = Recipe::new(Combiner::Resized, large).bytes(&[lb, extent]);
    Type::create(Datatype::resized(of.layout(), lb, extent)?, recipe.part(of))
}

pub(crate) fn subarray<A: Abi>(
    large: bool,
    sizes: Vec<usize>,
    subsizes: Vec<usize>,
    starts: Vec<usize>,
    order: Order,
    of: &Type,
) -> Made {
    let recipe = Recipe::new(Combiner::Subarray, large).ints(&[sizes.len() as i32]);
    let recipe = recipe.counts(&sizes).counts(&subsizes).counts(&starts).ints(&[order.write::<A>()]);
    Type::create(Datatype::subarray(&sizes, &subsizes, &starts, order, of.layout())?, recipe.part(of))
}

#[expect(clippy::too_many_arguments, reason = "the standard's")]
pub(crate) fn darray<A: Abi>(
    large: bool,
    size: usize,
    rank: usize,
    sizes: Vec<usize>,
    kinds: Vec<i32>,
    lengths: Vec<i32>,
    grid: Vec<usize>,
    order: Order,
    of: &Type,
) -> Made {
    let axis = |at: usize| {
        Ok(Axis { size: sizes[at], distribution: distribution::<A>(kinds[at], lengths[at])?, processes: grid[at] })
    };
    let axes = (0..sizes.len()).map(axis).collect::<Result<Vec<_>>>()?;
    let grid = Vec::from_iter(grid.iter().map(|&processes| processes as i32));
    let recipe = Recipe::new(Combiner::Darray, large).ints(&[size as i32, rank as i32, sizes.len() as i32]);
    let recipe = recipe.counts(&sizes).ints(&kinds).ints(&lengths).ints(&grid).ints(&[order.write::<A>()]);
    Type::create(Datatype::darray(size, rank, &axes, order, of.layout())?, recipe.part(of))
}

fn distribution<A: Abi>(kind: i32, length: i32) -> Result<Distribution> {
    let length = || {
        let given = (length != A::DISTRIBUTE_DFLT_DARG).then(|| number::natural(length, Class::Arg));
        given.transpose().map_err(|error| error.context("argument array_of_dargs"))
    };
    Ok(match kind {
        _ if kind == A::DISTRIBUTE_NONE => Distribution::None,
        _ if kind == A::DISTRIBUTE_BLOCK => Distribution::Block(length()?),
        _ if kind == A::DISTRIBUTE_CYCLIC => Distribution::Cyclic(length()?),
        _ => bail!(Arg, "argument array_of_distribs: {kind} is none of the MPI_DISTRIBUTE_ kinds"),
    })
}

pub(crate) fn f90_float<A: Abi>(combiner: Combiner, digits: i32, range: i32) -> Made {
    Type::f90_float(combiner, digits, range, A::UNDEFINED)
}

pub(crate) fn type_get_value_index(value: &Type, index: &Type) -> Result<Option<Handle<Type>>> {
    Ok(Type::pair(value, index))
}
