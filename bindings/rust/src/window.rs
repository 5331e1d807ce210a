//! One-sided communication.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rmpi_base::Result;
use rmpi_datatype::{Buffer, Datatype, Operation, Primitive};
use rmpi_runtime::window::{Depth, Location, Lock, Memory, Window as Raw};

use crate::buf::view;
use crate::comm::active;
use crate::life::{PANICKED, abort, wait_after};
use crate::op::{And, ISIZE, Max, Min, Or, Product, Sum, USIZE, Xor};
use crate::{Comm, Data, Group, status};

/// An integer or floating-point type, which is what a [`Window`] holds.
///
/// # Safety
/// Only this crate implements it.
pub unsafe trait Number: Data + Default {
    #[doc(hidden)]
    const PRIMITIVE: Primitive;
}

/// An operation that a window applies atomically: those of [`op`](crate::op) that are no closures, and [`Replace`].
pub trait Atomic {
    #[doc(hidden)]
    const OPERATION: Operation;
}

/// Overwrites the target's item.
#[derive(Clone, Copy, Debug)]
pub struct Replace;

macro_rules! tables {
    ($($number:ident $primitive:expr),*; $($op:ident $operation:ident),*) => {
        // SAFETY: the primitive has the type's size, and any bytes are a value.
        $(unsafe impl Number for $number { const PRIMITIVE: Primitive = $primitive; })*
        $(impl Atomic for $op { const OPERATION: Operation = Operation::$operation; })*
    };
}

tables!(
    u8 Primitive::Uint8, u16 Primitive::Uint16, u32 Primitive::Uint32, u64 Primitive::Uint64, usize USIZE,
    i8 Primitive::Int8, i16 Primitive::Int16, i32 Primitive::Int32, i64 Primitive::Int64, isize ISIZE,
    f32 Primitive::Float, f64 Primitive::Double;
    Sum Sum, Product Prod, Min Min, Max Max, And Band, Or Bor, Xor Bxor, Replace Replace
);

/// Numbers that each rank has opened to the others.
///
/// Accesses are made in an epoch, which is a closure, and have ended when it returns. A panic in an epoch ends
/// the job. Dropping a window never blocks: the others can still access this rank's items until all have dropped it.
///
/// ```
/// # use rmpi::prelude::*;
/// # rmpi::run(|world| {
/// let mut counter = world.window::<u64>(1)?;
/// let ticket = counter.lock_shared(0, |epoch| epoch.fetch_and_op(1, 0, 0, Sum))?;
/// assert!(ticket < world.size() as u64);
/// # Ok(()) });
/// ```
pub struct Window<T: Number> {
    raw: Arc<Raw>,
    rank: usize,
    /// The memory of a window that did not allocate its own. It is kept while any rank could still reach it.
    given: ManuallyDrop<Vec<T>>,
}

/// Makes accesses to a [`Window`]. `at` counts items of the target. The buffers stay borrowed until the epoch ends:
///
/// ```compile_fail,E0597
/// # fn f(window: &mut rmpi::Window<u8>) -> rmpi::Result<()> {
/// window.fence(|epoch| {
///     let too_short_lived = [1, 2, 3];
///     epoch.put(&too_short_lived, 0, 0)
/// })
/// # }
/// ```
pub struct Epoch<'window, 'buffers, T> {
    raw: &'window Raw,
    borrows: PhantomData<*mut &'buffers mut [T]>,
}

impl Comm {
    /// A window in which this rank has `len` zeros. All ranks call it. Ranks of a node reach it by loads and stores.
    pub fn window<T: Number>(&self, len: usize) -> Result<Window<T>> {
        self.open(Memory::Allocated(len.saturating_mul(size_of::<T>())), Vec::new())
    }

    /// A window in which this rank has `items`, where they lie. All ranks call it.
    pub fn window_from<T: Number>(&self, mut items: Vec<T>) -> Result<Window<T>> {
        self.open(Memory::Given(items.as_mut_ptr().cast(), size_of_val(&items[..])), items)
    }

    fn open<T: Number>(&self, memory: Memory, given: Vec<T>) -> Result<Window<T>> {
        // SAFETY: the window owns the memory, and lends it only under an exclusive lock.
        let raw = self.in_turn(|comm| unsafe { Raw::new(comm, memory, size_of::<T>(), None) })?;
        Ok(Window { raw, rank: self.rank(), given: ManuallyDrop::new(given) })
    }
}

/// Runs `body`, then `close` whatever it gave. Unwinding would end borrows that accesses in flight still use.
#[inline(always)]
fn enclose<'buffers, T, R>(
    raw: &Raw,
    body: impl FnOnce(&Epoch<'_, 'buffers, T>) -> Result<R>,
    close: impl FnOnce() -> Result<()>,
) -> Result<R>
where
    T: 'buffers,
{
    let result = catch_unwind(AssertUnwindSafe(|| body(&Epoch { raw, borrows: PhantomData })));
    let result = result.unwrap_or_else(|_| abort(PANICKED, "a window's epoch panicked"));
    active().unwrap_or_else(|_| abort(PANICKED, "MPI was finalized in a window's epoch"));
    match result {
        Ok(value) => close().map(|()| value),
        Err(failure) => {
            _ = wait_after("a window's epoch", &failure, close);
            Err(failure)
        }
    }
}

impl<T: Number> Window<T> {
    /// Lends this rank's own items. Other ranks' locks wait meanwhile.
    pub fn local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let extent = self.raw.extent();
        self.lock(self.rank, |_| {
            // SAFETY: the memory is aligned and holds numbers. Every epoch of another rank needs a lock, or a call of
            // this rank that the borrow of the window rules out.
            Ok(body(unsafe { std::slice::from_raw_parts_mut(extent.base.cast(), extent.size / size_of::<T>()) }))
        })
    }

    /// An epoch of all ranks together, each of which may access any.
    pub fn fence<'b, R>(&mut self, body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>) -> Result<R> {
        active().and_then(|()| self.raw.fence(false))?;
        enclose(&self.raw, body, || self.raw.fence(true))
    }

    /// An epoch in which this rank accesses `targets` and is accessed by `origins`, which make the matching call.
    pub fn exchange<'b, R>(
        &mut self,
        origins: &Group,
        targets: &Group,
        body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>,
    ) -> Result<R> {
        let raw = &*self.raw;
        active().and_then(|()| raw.start(&targets.0))?;
        if let Err(failure) = raw.post(&origins.0) {
            return raw.complete().and(Err(failure));
        }
        enclose(raw, body, || raw.complete().and(raw.end_exposure(true).map(drop)))
    }

    /// An epoch in which this rank alone accesses `rank`, which makes no call.
    pub fn lock<'b, R>(&mut self, rank: usize, body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>) -> Result<R> {
        self.lock_as(Lock::Exclusive, rank, body)
    }

    /// Like [`lock`](Self::lock), beside other ranks that hold a shared lock.
    pub fn lock_shared<'b, R>(&mut self, rank: usize, body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>) -> Result<R> {
        self.lock_as(Lock::Shared, rank, body)
    }

    fn lock_as<'b, R>(
        &mut self,
        lock: Lock,
        rank: usize,
        body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>,
    ) -> Result<R> {
        let rank = Some(status::rank(rank)?);
        active().and_then(|()| self.raw.lock(rank, Some(lock)))?;
        enclose(&self.raw, body, || self.raw.unlock(rank))
    }

    /// [`lock_shared`](Self::lock_shared) of all ranks at once.
    pub fn lock_all<'b, R>(&mut self, body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>) -> Result<R> {
        active().and_then(|()| self.raw.lock_all(true))?;
        enclose(&self.raw, body, || self.raw.unlock_all())
    }
}

impl<T: Number> Drop for Window<T> {
    fn drop(&mut self) {
        // Waiting here would keep a rank that has failed from saying so. If this fails too, the memory is leaked.
        if active().is_ok() {
            let given = ManuallyDrop::new(std::mem::take(&mut *self.given));
            _ = self.raw.free_later(|| drop(ManuallyDrop::into_inner(given)));
        }
    }
}

impl<'buffers, T: Number> Epoch<'_, 'buffers, T> {
    const DATATYPE: &'static Datatype = Datatype::predefined(T::PRIMITIVE);

    #[inline(always)]
    fn location(rank: usize, at: usize, count: usize) -> Result<Location<'static>> {
        active()?;
        let displacement = isize::try_from(at).unwrap_or(isize::MAX);
        Ok(Location { rank: Some(status::rank(rank)?), displacement, count, datatype: Self::DATATYPE })
    }

    /// Copies `data` to `rank`.
    #[inline(always)]
    pub fn put(&self, data: &'buffers [T], rank: usize, at: usize) -> Result<()> {
        // SAFETY: the items are borrowed until the access has ended.
        self.raw.put(unsafe { view(data) }, Self::location(rank, at, data.len())?)
    }

    /// Fills `result` from `rank`.
    #[inline(always)]
    pub fn get(&self, result: &'buffers mut [T], rank: usize, at: usize) -> Result<()> {
        let from = Self::location(rank, at, result.len())?;
        // SAFETY: the items are borrowed exclusively until the access has ended.
        self.raw.get(unsafe { view(&raw mut *result) }, from)
    }

    /// Combines `data` into the items of `rank`, each atomically.
    pub fn accumulate<O: Atomic>(&self, data: &'buffers [T], rank: usize, at: usize, _op: O) -> Result<()> {
        // SAFETY: as for `put`.
        self.raw.accumulate(unsafe { view(data) }, Self::DATATYPE, Self::location(rank, at, data.len())?, O::OPERATION)
    }

    /// Like [`accumulate`](Self::accumulate), and fills `result` with what the items were. Items beyond `data` are
    /// only read.
    pub fn get_accumulate<O: Atomic>(
        &self,
        data: &'buffers [T],
        result: &'buffers mut [T],
        rank: usize,
        at: usize,
        _op: O,
    ) -> Result<()> {
        let location = Self::location(rank, at, result.len())?;
        // SAFETY: as for `put` and `get`.
        let (data, result) = unsafe { (view(data), view(&raw mut *result)) };
        self.raw.get_accumulate(Some((data, Self::DATATYPE)), (result, Self::DATATYPE), location, O::OPERATION)
    }

    /// Atomically combines `value` into one item, and returns what that was.
    #[inline]
    pub fn fetch_and_op<O: Atomic>(&self, value: T, rank: usize, at: usize, _op: O) -> Result<T> {
        self.fetch([value; 2], rank, at, |data, _, result, at| self.raw.fetch_and_op(data, result, at, O::OPERATION))
    }

    /// Atomically replaces one integer by `new` if it equals `expected`, and returns what it was.
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, at: usize) -> Result<T> {
        let swap = |data, compare, result, at| self.raw.compare_and_swap(data, &compare, result, at);
        self.fetch([new, expected], rank, at, swap)
    }

    #[inline(always)]
    fn fetch(
        &self,
        operands: [T; 2],
        rank: usize,
        at: usize,
        access: impl FnOnce(Buffer, Buffer, Buffer, Location<'static>) -> Result<()>,
    ) -> Result<T> {
        let (location, mut old) = (Self::location(rank, at, 1)?, [T::default()]);
        // SAFETY: the access has ended before these variables do.
        let [data, other, result] = unsafe { [view(&operands[..1]), view(&operands[1..]), view(&raw mut old[..])] };
        access(data, other, result, location)?;
        self.raw.await_buffers(location.rank).map(|()| old[0])
    }

    /// Runs `body` within a lock's epoch, and waits until all accesses so far are done at their targets. Its buffers
    /// are borrowed only until then.
    #[inline(always)]
    pub fn flush<'b, R>(&self, body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>) -> Result<R> {
        enclose(self.raw, body, || {
            self.raw.flush_all(Depth::Remote).or_else(|e| self.raw.await_buffers(None).and(Err(e)))
        })
    }

    /// Like [`flush`](Self::flush) in any epoch, but waits only until the buffers are free.
    #[inline(always)]
    pub fn flush_local<'b, R>(&self, body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>) -> Result<R> {
        enclose(self.raw, body, || self.raw.await_buffers(None))
    }
}
