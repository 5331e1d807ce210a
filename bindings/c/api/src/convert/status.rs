//! The program's statuses, in its ABI's layout.

use std::marker::PhantomData;

use rmpi_base::{Result, bail};
use rmpi_runtime::request::{self, Completion};

use super::{Address, arrays, envelope, memory};
use crate::abi::Abi;
use crate::call::Failure;

/// One status of the program's, or none if it passed `MPI_STATUS_IGNORE`. Stores to none do nothing.
#[derive(Clone, Copy)]
pub(crate) struct Status<A>(*mut i32, PhantomData<A>);

impl<A: Abi> Status<A> {
    #[inline(always)]
    pub(crate) unsafe fn ignorable(status: Address) -> Result<Self> {
        if status.addr() != A::STATUS_IGNORE {
            memory::non_null(status)?;
        }
        Ok(Self(status.cast(), PhantomData))
    }

    pub(crate) unsafe fn given(status: Address) -> Result<Self> {
        if status.addr() == A::STATUS_IGNORE {
            bail!(Arg, "MPI_STATUS_IGNORE is not allowed here");
        }
        Ok(Self(memory::non_null(status)?.cast(), PhantomData))
    }

    #[inline(always)]
    pub(crate) fn is_ignored(self) -> bool {
        self.0.addr() == A::STATUS_IGNORE
    }

    /// Fills all but the error field.
    #[inline(always)]
    pub(crate) fn fill(self, status: &request::Status) {
        self.set_field(A::F_SOURCE, envelope::source_value::<A>(status.source));
        self.set_field(A::F_TAG, status.tag.map_or(A::ANY_TAG, |tag| tag.0 as i32));
        self.set_outcome(status.len, status.cancelled);
    }

    /// Makes it the empty status, which is the only one whose error field a successful call sets.
    pub(crate) fn empty(self) {
        self.fill(&request::Status::default());
        self.set_field(A::F_ERROR, A::SUCCESS);
    }

    /// Fills the status from the end of one operation, and passes on its error.
    #[inline(always)]
    pub(crate) fn report(self, completion: Completion) -> Result<(), Failure> {
        self.fill(&completion.status);
        completion.error.map_or(Ok(()), |error| Err(Failure::on(error, completion.comm)))
    }

    /// The field at `index`, which is one of the constants `F_SOURCE`, `F_TAG` and `F_ERROR`.
    pub(crate) fn field(self, index: i32) -> i32 {
        assert!(!self.is_ignored() && (0..A::F_STATUS_SIZE).contains(&index));
        // SAFETY: the constructors' contract.
        unsafe { self.0.offset(index as isize).read() }
    }

    #[inline(always)]
    pub(crate) fn set_field(self, index: i32, value: i32) {
        if !self.is_ignored() && (0..A::F_STATUS_SIZE).contains(&index) {
            // SAFETY: the constructors' contract.
            unsafe { self.0.offset(index as isize).write(value) }
        }
    }

    /// The bytes transferred, and whether the operation was cancelled.
    pub(crate) fn outcome(self) -> (usize, bool) {
        assert!(!self.is_ignored());
        // SAFETY: the constructors' contract.
        unsafe { A::load_outcome(self.0) }
    }

    #[inline(always)]
    pub(crate) fn set_outcome(self, bytes: usize, cancelled: bool) {
        if !self.is_ignored() {
            // SAFETY: the constructors' contract.
            unsafe { A::store_outcome(self.0, bytes, cancelled) }
        }
    }
}

/// An array of the program's statuses, or none if it passed `MPI_STATUSES_IGNORE`.
#[derive(Clone, Copy)]
pub(crate) struct Statuses<A> {
    first: Status<A>,
    length: usize,
}

impl<A: Abi> Statuses<A> {
    #[inline(always)]
    pub(crate) unsafe fn ignorable(array: Address, length: usize) -> Result<Self> {
        if array.addr() != A::STATUSES_IGNORE {
            arrays::check(array, length)?;
        }
        Ok(Self { first: Status(array.cast(), PhantomData), length })
    }

    #[inline(always)]
    pub(crate) fn at(self, index: usize) -> Status<A> {
        if self.first.is_ignored() {
            return self.first;
        }
        assert!(index < self.length);
        Status(self.first.0.wrapping_add(index * A::F_STATUS_SIZE as usize), PhantomData)
    }
}
