//! What operations take their data from and put it into.

use rmpi_base::{Result, bail};
use rmpi_datatype::Buffer;

use crate::data::{Data, datatype, is_dense, repair_all};

/// Items that lie one after the other: a single [`Data`] value, an array, a slice, a `Vec` or a
/// [`SharedVec`](crate::SharedVec). No operation changes the length of a buffer.
pub trait Buf {
    /// The type of the items.
    type Item: Data;

    /// The items.
    fn items(&self) -> &[Self::Item];

    /// The items, for writing.
    fn items_mut(&mut self) -> &mut [Self::Item];
}

impl<T: Data> Buf for T {
    type Item = T::Item;

    #[inline(always)]
    fn items(&self) -> &[T::Item] {
        // SAFETY: a `Data` type is its `Item`, or an array of that.
        unsafe { std::slice::from_raw_parts((&raw const *self).cast(), items_in::<T>()) }
    }

    #[inline(always)]
    fn items_mut(&mut self) -> &mut [T::Item] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut((&raw mut *self).cast(), items_in::<T>()) }
    }
}

const fn items_in<T: Data>() -> usize {
    if size_of::<T>() == 0 { 0 } else { size_of::<T>() / size_of::<T::Item>() }
}

macro_rules! slices {
    ($($slice:ty),*) => {$(
        impl<T: Data> Buf for $slice {
            type Item = T;

            #[inline(always)]
            fn items(&self) -> &[T] {
                self
            }

            #[inline(always)]
            fn items_mut(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}

slices!([T], Vec<T>, crate::SharedVec<T>);

/// The runtime's view of `items`.
///
/// # Safety
/// It is used only while the items are borrowed, and written only if that borrow is exclusive.
#[inline(always)]
pub(crate) unsafe fn view<T: Data>(items: *const [T]) -> Buffer {
    let base = items.cast_mut().cast();
    // SAFETY: the caller's promise; the size of a slice fits an `isize`.
    unsafe {
        if const { is_dense::<T>() } {
            Buffer::bytes(base, items.len() * size_of::<T>())
        } else {
            Buffer::new(base, items.len(), datatype::<T>())
        }
    }
}

/// The receive buffers of an operation that may hold invalid values when it ends. Usually there are none.
#[derive(Clone, Default)]
pub(crate) struct Checks(Vec<Check>);

#[derive(Clone)]
struct Check {
    first: *mut u8,
    count: usize,
    repair: unsafe fn(*mut u8, usize) -> bool,
    name: &'static str,
}

// SAFETY: a check is the address of `Data`, which any thread may touch, and only `run` does.
unsafe impl Send for Check {}
// SAFETY: as for `Send`.
unsafe impl Sync for Check {}

impl Checks {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The runtime's view of a receive buffer.
    ///
    /// # Safety
    /// As for [`view`], and [`Checks::run`] is called before the borrow ends.
    #[inline(always)]
    pub unsafe fn view<T: Data>(&mut self, items: *mut [T]) -> Buffer {
        if T::CHECKED {
            // SAFETY: `run` passes these items.
            let repair = |first: *mut u8, count| unsafe { repair_all::<T>(first.cast(), count) };
            self.0.push(Check { first: items.cast(), count: items.len(), repair, name: std::any::type_name::<T>() });
        }
        // SAFETY: the caller's promise.
        unsafe { view(items) }
    }

    /// Makes the buffers valid, and fails if the operation did or if they were not.
    ///
    /// # Safety
    /// The operation has ended, and its buffers are still borrowed.
    #[inline(always)]
    pub unsafe fn run<R>(&self, result: Result<R>) -> Result<R> {
        if self.is_empty() {
            return result;
        }
        // SAFETY: the caller's promise.
        let checked = unsafe { self.repair() };
        result.and_then(|value| checked.map(|()| value))
    }

    #[inline(never)]
    unsafe fn repair(&self) -> Result<()> {
        let mut invalid = None;
        for check in &self.0 {
            // SAFETY: the caller's promise.
            if !unsafe { (check.repair)(check.first, check.count) } {
                invalid = Some(check.name);
            }
        }
        if let Some(name) = invalid {
            bail!(Type, "the message holds bytes that are no value of {name}; was it sent as another type?");
        }
        Ok(())
    }
}
