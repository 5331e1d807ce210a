//! A buffer's hold on its plan.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::Plan;

/// An `Option<Arc<Plan>>` whose destructor never takes its address, so that a buffer can live in registers.
#[derive(Debug)]
pub(crate) struct Shared(ManuallyDrop<Option<Arc<Plan>>>);

impl Shared {
    pub const NONE: Self = Self(ManuallyDrop::new(None));

    #[inline(always)]
    pub fn of(plan: &Arc<Plan>) -> Self {
        Self(ManuallyDrop::new(Some(plan.clone())))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&Plan> {
        self.0.as_deref()
    }
}

impl Clone for Shared {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.0.as_ref().map_or(Self::NONE, Self::of)
    }
}

impl Drop for Shared {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn release(_: Arc<Plan>) {}

        // SAFETY: the value is not used again.
        if let Some(plan) = unsafe { ManuallyDrop::take(&mut self.0) } {
            release(plan);
        }
    }
}
