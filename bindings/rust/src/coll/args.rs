//! Turns a collective's slices into the runtime's blocks, and checks their lengths against each other.

use std::marker::PhantomData;

use rmpi_base::{Result, bail};
use rmpi_datatype::Buffer;
use rmpi_runtime::coll::{Blocks, Call, Cuts, Neighbors, Reduce, ReduceScatter, Root};

use crate::buf::{Checks, view};
use crate::form::{Action, Step};
use crate::{Comm, Data, Op, status};

/// The buffers of one call, all borrowed for `'a`. A buffer from `input` is never passed where the call writes.
#[derive(Default)]
pub(super) struct Args<'a> {
    checks: Checks,
    borrow: PhantomData<&'a mut &'a ()>,
}

impl<'a> Args<'a> {
    #[inline(always)]
    pub fn input<T: Data>(&self, items: &'a [T]) -> Buffer {
        // SAFETY: the buffer goes into the step that `finish` makes, which only reads it.
        unsafe { view(items) }
    }

    #[inline(always)]
    pub fn output<T: Data>(&mut self, items: &'a mut [T]) -> Buffer {
        // SAFETY: the buffer and its check go into the step that `finish` makes.
        unsafe { self.checks.view(items) }
    }

    #[inline(always)]
    pub fn finish(self, call: Call) -> Step<'a> {
        // SAFETY: the call's buffers came from `input` and `output`.
        unsafe { Step::new(Action::Collective(call), self.checks) }
    }

    pub fn inputs<T: Data>(&self, blocks: impl IntoIterator<Item = &'a [T]>, count: usize) -> Result<Blocks> {
        listed(blocks.into_iter().map(|block| self.input(block)).collect(), count, "send")
    }

    pub fn outputs<T: Data>(&mut self, blocks: impl IntoIterator<Item = &'a mut [T]>, count: usize) -> Result<Blocks> {
        listed(blocks.into_iter().map(|block| self.output(block)).collect(), count, "receive")
    }

    /// The arguments of a reduction whose result counts on this rank.
    #[inline(always)]
    pub fn reduce<T: Data>(&mut self, send: &'a [T], recv: &'a mut [T], op: impl Op<T>) -> Result<Reduce> {
        holds(recv.len(), send.len(), "receive")?;
        Ok(Reduce { send: Some(self.input(send)), recv: self.output(recv), op: op.bind()?.0 })
    }

    pub fn reduce_scatter<T: Data>(
        &mut self,
        send: &'a [T],
        recv: &'a mut [T],
        cuts: Cuts,
        op: impl Op<T>,
    ) -> Result<ReduceScatter> {
        Ok(ReduceScatter { send: self.input(send), recv: self.output(recv), cuts, op: op.bind()?.0 })
    }
}

/// Checks that a buffer of `len` items is as long as the call needs.
#[inline(always)]
pub(super) fn holds(len: usize, needed: usize, which: &str) -> Result<()> {
    if len != needed {
        bail!(Count, "the {which} buffer holds {len} items, but the call needs {needed}");
    }
    Ok(())
}

/// `all`, which is `len` items, in `count` blocks of `each` items.
#[inline(always)]
pub(super) fn even(len: usize, all: Buffer, each: usize, count: usize, which: &str) -> Result<Blocks> {
    holds(len, each.saturating_mul(count), which)?;
    Ok(Blocks::even(all, count))
}

/// The bytes of `count` blocks with `counts` items, which make up a buffer of `len` items.
pub(super) fn cuts<T: Data>(len: usize, counts: &[usize], count: usize, which: &str) -> Result<Cuts> {
    if counts.len() != count {
        bail!(Count, "there are {} {which} counts, but the call needs {count}", counts.len());
    }
    holds(len, counts.iter().fold(0, |sum, &count| sum.saturating_add(count)), which)?;
    Ok(Cuts::from_sizes(counts.iter().map(|count| count * T::PACKED)))
}

/// `all`, which is `len` items, in `count` blocks of `counts` items.
pub(super) fn uneven<T: Data>(len: usize, all: Buffer, counts: &[usize], count: usize, which: &str) -> Result<Blocks> {
    Ok(Blocks::cut(&all, &cuts::<T>(len, counts, count, which)?, count))
}

fn listed(blocks: Vec<Buffer>, count: usize, which: &str) -> Result<Blocks> {
    if blocks.len() != count {
        bail!(Count, "there are {} {which} blocks, but the call needs {count}", blocks.len());
    }
    Ok(Blocks::Listed(blocks))
}

/// The root with this number, and whether it is this rank.
#[inline(always)]
pub(super) fn root(comm: &Comm, number: usize) -> Result<(Root, bool)> {
    let root = Root::Rank(status::rank(number)?);
    Ok((root, comm.raw.is_root(root)?))
}

/// The arguments of a neighbourhood collective. `blocks` gets the numbers of destinations and of sources.
pub(super) fn neighbors(
    comm: &Comm,
    blocks: impl FnOnce(usize, usize) -> Result<(Blocks, Blocks)>,
) -> Result<Neighbors> {
    let around = comm.raw.neighbours()?;
    let (send, recv) = blocks(around.destinations.len(), around.sources.len())?;
    let (sources, destinations) = (around.sources.clone(), around.destinations.clone());
    Ok(Neighbors { send, recv, sources, destinations, cartesian: around.cartesian })
}
