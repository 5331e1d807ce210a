//! Values addressed by small numbers that are reused.

use std::ops::{Index, IndexMut};

/// A released value stays in place, so that taking it again writes only the fields that change.
#[derive(Default)]
pub(crate) struct Slab<T> {
    values: Vec<T>,
    free: Vec<u32>,
}

impl<T: Default> Slab<T> {
    #[inline]
    pub fn acquire(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| self.grow())
    }

    #[inline]
    pub fn release(&mut self, id: u32) {
        self.free.push(id);
    }

    /// For an id that comes from outside.
    #[inline]
    pub fn get(&self, id: u32) -> Option<&T> {
        self.values.get(id as usize)
    }

    /// All values, released ones too.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.values.iter()
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.values.push(T::default());
        self.values.len() as u32 - 1
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.values[id as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.values[id as usize]
    }
}
