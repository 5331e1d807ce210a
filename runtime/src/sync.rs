//! Locks for the cold state of objects.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Locks `mutex`. A panic ends the job, so poison means nothing here.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A locked value that takes two words and no allocation until it is first written.
#[derive(Debug, Default)]
pub(crate) struct Sparse<T>(OnceLock<Box<Mutex<T>>>);

impl<T: Default> Sparse<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The value, unless it was never written.
    #[inline]
    pub(crate) fn existing(&self) -> Option<MutexGuard<'_, T>> {
        self.0.get().map(|mutex| lock(mutex))
    }

    pub(crate) fn write(&self) -> MutexGuard<'_, T> {
        lock(self.0.get_or_init(Box::default))
    }
}
