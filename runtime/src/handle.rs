//! The ids by which programs know objects.
//!
//! An id has 29 bits, so that every ABI can carry it. Predefined objects have the ids from 1 to [`PREDEFINED`] - 1.
//! Any other id is a slot's index under a generation that is never zero and changes whenever the slot is reused, so a
//! stale handle is an error. Tables need no initialisation, and their slots never move.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard};

use rmpi_base::{Class, Error, Result, bail};

use crate::sync::lock;

/// The ids of predefined objects are below this.
pub const PREDEFINED: u32 = 128;
/// The ids of all other objects are at least this.
pub const FIRST_DYNAMIC: u32 = 1 << 25;
/// All ids are below this.
pub const LIMIT: u32 = 1 << 29;

const CHUNK: usize = 1024;
const CHUNKS: usize = FIRST_DYNAMIC as usize / CHUNK;

/// The kinds of object that carry attributes or error handlers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A communicator.
    Comm,
    /// A datatype.
    Datatype,
    /// A window.
    Win,
    /// A file.
    File,
    /// A session.
    Session,
}

impl Owner {
    /// What messages call objects of this kind.
    pub fn plural(self) -> &'static str {
        ["communicators", "datatypes", "windows", "files", "sessions"][self as usize]
    }
}

/// A kind of object that programs hold handles to. [`object!`](crate::object) implements it.
pub trait Object: Send + Sync + Sized + 'static {
    /// What messages call the object.
    const NOUN: &'static str;
    /// The class of the error that a bad handle raises.
    const CLASS: Class;

    /// The one table of this kind.
    fn table() -> &'static Table<Self>;

    /// Makes the predefined object `id` on its first use. Objects that exist only for a time use [`Handle::define`].
    fn predefined(_id: u32) -> Option<Self> {
        None
    }
}

/// Implements [`Object`]: `object!(Comm, "communicator", Comm)` names the type, its noun and its error class. A
/// fourth argument is the function behind [`Object::predefined`].
#[macro_export]
macro_rules! object {
    ($type:ty, $noun:literal, $class:ident $(, $predefined:expr)?) => {
        impl $crate::handle::Object for $type {
            const NOUN: &'static str = $noun;
            const CLASS: rmpi_base::Class = rmpi_base::Class::$class;

            #[inline(always)]
            fn table() -> &'static $crate::handle::Table<Self> {
                static TABLE: $crate::handle::Table<$type> = $crate::handle::Table::new();
                &TABLE
            }

            $(fn predefined(id: u32) -> Option<Self> {
                $predefined(id)
            })?
        }
    };
}

/// Names an object of type `T`, which may have been freed since. A null handle is `None`.
#[repr(transparent)]
pub struct Handle<T>(NonZeroU32, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    /// The handle of the predefined object `id`.
    pub const fn predefined(id: u32) -> Self {
        assert!(id < PREDEFINED);
        Self::from_id(id).expect("ids start at 1")
    }

    /// The handle with this id, or `None` for 0. Any id is safe to look up.
    #[inline(always)]
    pub const fn from_id(id: u32) -> Option<Self> {
        match NonZeroU32::new(id) {
            Some(id) => Some(Self(id, PhantomData)),
            None => None,
        }
    }

    /// The id.
    #[inline(always)]
    pub const fn id(self) -> u32 {
        self.0.get()
    }

    /// Whether the library, not the program, owns the object.
    #[inline(always)]
    pub const fn is_predefined(self) -> bool {
        self.id() < PREDEFINED
    }
}

impl<T: Object> Handle<T> {
    /// Gives `object` a new handle.
    pub fn new(object: impl Into<Arc<T>>) -> Result<Self> {
        Self::new_with(|_| object.into())
    }

    /// Gives a new handle to an object that must know it. `make` runs under the table's lock, so it only builds.
    pub fn new_with(make: impl FnOnce(Self) -> Arc<T>) -> Result<Self> {
        let table = T::table();
        let mut free = lock(&table.free);
        let (slot, id) = table.claim(&mut free)?;
        let handle = Self::from_id(id).expect("generations start at 1");
        slot.fill(&free, id, make(handle));
        Ok(handle)
    }

    /// Puts `object` behind this predefined handle, unless one is there already.
    pub fn define(self, object: Arc<T>) {
        let table = T::table();
        let slot = &table.predefined[self.id() as usize];
        let free = lock(&table.free);
        if slot.id.load(Relaxed) == 0 {
            slot.fill(&free, self.id(), object);
        }
    }

    /// Borrows the object, with no lock and no reference count.
    ///
    /// # Safety
    /// The handle must not be removed while the borrow lives. Clone the `Arc` to keep the object for longer.
    #[inline(always)]
    pub unsafe fn borrow<'a>(self) -> Option<&'a Arc<T>> {
        let slot = T::table().occupied(self.id()).or_else(|| self.make_predefined())?;
        // SAFETY: an occupied slot holds an object, and the caller keeps it there.
        Some(unsafe { (*slot.object.get()).as_ref().unwrap_unchecked() })
    }

    /// A word beside the object, at first 0, that can be read without reaching the object itself.
    #[inline(always)]
    pub(crate) fn note(self) -> Option<&'static AtomicU32> {
        T::table().occupied(self.id()).map(|slot| &slot.note)
    }

    /// The object, shared.
    pub fn get(self) -> Result<Arc<T>> {
        let (_free, _) = self.locked()?;
        // SAFETY: removal needs the lock, which is held.
        unsafe { self.borrow() }.cloned().ok_or_else(|| self.stale())
    }

    /// Ends the handle, whatever its count. The object lives on while anything else shares it.
    pub fn remove(self) -> Result<Arc<T>> {
        let (mut free, slot) = self.locked()?;
        Ok(slot.vacate(&mut free))
    }

    /// Counts one more holder of the handle itself. A new handle has one, and predefined ones are not counted.
    pub fn retain(self) -> Result<()> {
        if !self.is_predefined() {
            let (_free, slot) = self.locked()?;
            slot.link.store(slot.link.load(Relaxed).saturating_add(1), Relaxed);
        }
        Ok(())
    }

    /// Counts one holder less, and ends the handle with the last.
    pub fn release(self) {
        if !self.is_predefined()
            && let Ok((mut free, slot)) = self.locked()
            && slot.link.fetch_sub(1, Relaxed) == 1
        {
            let object = slot.vacate(&mut free);
            // The object's destructor may release other handles.
            drop(free);
            drop(object);
        }
    }

    /// The error for a handle that names no object.
    #[cold]
    pub fn stale(self) -> Error {
        Error::new(T::CLASS, format_args!("the {} was freed or never existed", T::NOUN))
    }

    fn locked(self) -> Result<(MutexGuard<'static, Free>, &'static Slot<T>)> {
        let table = T::table();
        if self.is_predefined() && table.occupied(self.id()).is_none() {
            self.make_predefined();
        }
        let free = lock(&table.free);
        Ok((free, table.occupied(self.id()).ok_or_else(|| self.stale())?))
    }

    #[cold]
    #[inline(never)]
    fn make_predefined(self) -> Option<&'static Slot<T>> {
        if self.is_predefined() {
            self.define(Arc::new(T::predefined(self.id())?));
        }
        T::table().occupied(self.id())
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Handle<T> {}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// All live handles of one kind. It starts as zeros, so the pages of `chunks` cost nothing until they are used.
pub struct Table<T> {
    predefined: [Slot<T>; PREDEFINED as usize],
    free: Mutex<Free>,
    chunks: [AtomicPtr<[Slot<T>; CHUNK]>; CHUNKS],
}

// SAFETY: a slot's object is written only under the lock while its id is 0, and read only after its id was seen.
unsafe impl<T: Send + Sync> Sync for Table<T> {}

struct Free {
    /// The id that the most recently vacated slot had, or 0.
    head: u32,
    /// How many slots were ever used.
    used: u32,
}

struct Slot<T> {
    /// The occupant's id, or 0.
    id: AtomicU32,
    /// While occupied, the count of holders; while vacant, the next entry of the free list.
    link: AtomicU32,
    note: AtomicU32,
    object: UnsafeCell<Option<Arc<T>>>,
}

impl<T> Slot<T> {
    const fn vacant() -> Self {
        Self { id: AtomicU32::new(0), link: AtomicU32::new(0), note: AtomicU32::new(0), object: UnsafeCell::new(None) }
    }

    fn fill(&self, _locked: &Free, id: u32, object: Arc<T>) {
        // SAFETY: the lock is held and the slot is vacant, so nothing else refers to its object.
        unsafe { *self.object.get() = Some(object) };
        self.link.store(1, Relaxed);
        self.note.store(0, Relaxed);
        self.id.store(id, Release);
    }

    fn vacate(&self, free: &mut Free) -> Arc<T> {
        let id = self.id.load(Relaxed);
        self.id.store(0, Relaxed);
        if id >= FIRST_DYNAMIC {
            self.link.store(std::mem::replace(&mut free.head, id), Relaxed);
        }
        // SAFETY: the lock is held, and borrowers promise that the handle is not removed under them.
        unsafe { (*self.object.get()).take() }.expect("an occupied slot holds an object")
    }
}

impl<T: Object> Table<T> {
    /// An empty table.
    #[expect(clippy::new_without_default, reason = "tables are statics")]
    pub const fn new() -> Self {
        Self {
            predefined: [const { Slot::vacant() }; _],
            free: Mutex::new(Free { head: 0, used: 0 }),
            chunks: [const { AtomicPtr::new(null_mut()) }; _],
        }
    }

    #[inline(always)]
    fn occupied(&self, id: u32) -> Option<&Slot<T>> {
        let slot = if id < PREDEFINED { &self.predefined[id as usize] } else { self.dynamic(id)? };
        (slot.id.load(Acquire) == id).then_some(slot)
    }

    #[inline(always)]
    fn dynamic(&self, id: u32) -> Option<&Slot<T>> {
        let index = (id % FIRST_DYNAMIC) as usize;
        // SAFETY: a published chunk is never freed.
        let chunk = unsafe { self.chunks[index / CHUNK].load(Acquire).as_ref() }?;
        Some(&chunk[index % CHUNK])
    }

    /// A vacant slot and the id of its next occupant.
    fn claim(&self, free: &mut Free) -> Result<(&Slot<T>, u32)> {
        let last = if free.head == 0 { self.grow(free)? } else { free.head };
        let slot = self.dynamic(last).expect("used slots have a chunk");
        free.head = slot.link.load(Relaxed);
        let next = last + FIRST_DYNAMIC;
        Ok((slot, if next < LIMIT { next } else { next - LIMIT + FIRST_DYNAMIC }))
    }

    /// The index of a slot that was never used.
    fn grow(&self, free: &mut Free) -> Result<u32> {
        let index = free.used;
        if index == FIRST_DYNAMIC {
            bail!(NoMem, "{index} {} handles are in use; free some", T::NOUN);
        }
        if (index as usize).is_multiple_of(CHUNK) {
            let chunk: Box<[Slot<T>]> = (0..CHUNK).map(|_| Slot::vacant()).collect();
            self.chunks[index as usize / CHUNK].store(Box::into_raw(chunk).cast(), Release);
        }
        free.used += 1;
        Ok(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Thing(u32);
    object!(Thing, "thing", Arg, |id| (id == 1).then_some(Thing(77)));

    #[test]
    fn handles_find_their_objects_until_removed() {
        assert_eq!(Handle::<Thing>::predefined(1).get().unwrap().0, 77);
        for id in [2, PREDEFINED, FIRST_DYNAMIC, u32::MAX] {
            assert!(Handle::<Thing>::from_id(id).unwrap().get().is_err());
        }
        let handles: Vec<_> = (0..5000).map(|n| Handle::new(Thing(n)).unwrap()).collect();
        for (n, &first) in (0..).zip(&handles) {
            assert_eq!(first.remove().unwrap().0, n);
            let second = Handle::new(Thing(n + 1)).unwrap();
            assert!(first.get().is_err() && first.remove().is_err());
            assert_eq!(second.get().unwrap().0, n + 1);
        }
        for _ in 0..100 {
            let handle = Handle::new(Thing(0)).unwrap();
            assert!((FIRST_DYNAMIC..LIMIT).contains(&handle.id()));
            handle.retain().unwrap();
            handle.release();
            assert!(handle.get().is_ok());
            handle.release();
            assert!(handle.get().is_err());
        }
    }
}
