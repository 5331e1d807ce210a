//! Attributes and names, for every kind of object that has them.

use std::ffi::c_void;
use std::sync::atomic::{AtomicI32, Ordering};

use rmpi_base::{Result, Tag, bail, error};
use rmpi_runtime::attribute::{Attributes, CopyFn, DeleteFn, Keyval, Stored, Value};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::datatype::Type;
use rmpi_runtime::engine::Engine;
use rmpi_runtime::errors::Code;
use rmpi_runtime::handle::{FIRST_DYNAMIC, Handle, LIMIT, Object, Owner};
use rmpi_runtime::name::Name;

use crate::abi::{Abi, Kind};
use crate::convert::{Address, codes};
use crate::fortran;

/// An object with attributes and a name.
pub(crate) trait Cached: Object {
    const KIND: Kind;
    const OWNER: Owner;

    fn attributes(&self) -> &Attributes;
    fn name(&self) -> &Name;

    /// What C reads for `key`, if that is one of the object's predefined attributes.
    fn predefined_attribute<A: Abi>(&self, _key: i32) -> Result<Option<Address>> {
        Ok(None)
    }
}

impl Cached for Type {
    const KIND: Kind = Kind::Datatype;
    const OWNER: Owner = Owner::Datatype;

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn name(&self) -> &Name {
        &self.name
    }
}

impl Cached for Comm {
    const KIND: Kind = Kind::Comm;
    const OWNER: Owner = Owner::Comm;

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn name(&self) -> &Name {
        &self.name
    }

    fn predefined_attribute<A: Abi>(&self, key: i32) -> Result<Option<Address>> {
        static CELLS: [AtomicI32; 7] = [const { AtomicI32::new(0) }; 7];
        let job = Engine::get()?.job();
        let values = [
            (A::TAG_UB, Tag::MAX.0 as i32),
            (A::IO, A::ANY_SOURCE),
            (A::HOST, A::PROC_NULL),
            (A::WTIME_IS_GLOBAL, 0),
            (A::APPNUM, job.app as i32),
            (A::UNIVERSE_SIZE, rmpi_runtime::dynamic::universe_size(job) as i32),
            (A::LASTUSEDCODE, Code::last_added_class().map_or(A::ERR_LASTCODE, codes::write::<A>)),
        ];
        Ok(values.iter().zip(&CELLS).find(|(entry, _)| entry.0 == key).map(|(&(_, value), cell)| {
            cell.store(value, Ordering::Relaxed);
            cell.as_ptr().cast()
        }))
    }
}

/// A key that the program made. Its id is its value in every ABI, and no predefined key looks like one.
pub(crate) fn read_keyval<A: Abi>(key: i32) -> Result<Handle<Keyval>> {
    if key == A::KEYVAL_INVALID {
        bail!(Keyval, "the key is MPI_KEYVAL_INVALID");
    }
    let handle = Handle::from_id(key as u32).filter(|handle| (FIRST_DYNAMIC..LIMIT).contains(&handle.id()));
    handle.ok_or_else(|| error!(Keyval, "{key} is not a key that the program made"))
}

/// Handles travel in a register whether they are `int`s or pointers, so these types serve every ABI.
type CopyCallback = unsafe extern "C" fn(usize, i32, usize, usize, *mut usize, *mut i32) -> i32;
type DeleteCallback = unsafe extern "C" fn(usize, i32, usize, usize) -> i32;

pub(crate) fn create_keyval<A: Abi, T: Cached>(
    copy: Address,
    delete: Address,
    state: Address,
) -> Result<Handle<Keyval>> {
    let state = state.expose_provenance();
    if let Some(caller) = fortran::caller() {
        let copy = fortran::copier::<A>(caller, T::KIND, copy, state);
        return Keyval::create(T::OWNER, copy, fortran::deleter::<A>(caller, T::KIND, delete, state));
    }
    Keyval::create(T::OWNER, copier::<A>(T::KIND, copy, state), deleter::<A>(T::KIND, delete, state))
}

fn copier<A: Abi>(kind: Kind, function: Address, state: usize) -> Option<CopyFn> {
    if function.addr() == A::COMM_DUP_FN {
        return Some(Box::new(|_, _, stored: Stored| Ok(Some(stored.value))));
    }
    // SAFETY: the program passes a function of this type, or null.
    let function = unsafe { std::mem::transmute::<*mut c_void, Option<CopyCallback>>(function) }?;
    Some(Box::new(move |object, key, stored| {
        let (mut copy, mut keep) = (0, 0);
        // SAFETY: these are the arguments that the standard gives the callback.
        let code =
            unsafe { function(A::handle(kind, object), key.id() as i32, state, stored.pointer, &mut copy, &mut keep) };
        codes::returned::<A>("the attribute's copy callback", code)?;
        Ok((keep != 0).then_some(Value::Pointer(copy)))
    }))
}

fn deleter<A: Abi>(kind: Kind, function: Address, state: usize) -> Option<DeleteFn> {
    // SAFETY: the program passes a function of this type, or null.
    let function = unsafe { std::mem::transmute::<*mut c_void, Option<DeleteCallback>>(function) }?;
    Some(Box::new(move |object, key, stored| {
        // SAFETY: these are the arguments that the standard gives the callback.
        let code = unsafe { function(A::handle(kind, object), key.id() as i32, stored.pointer, state) };
        codes::returned::<A>("the attribute's delete callback", code)
    }))
}

pub(crate) fn free_keyval<T: Cached>(key: Handle<Keyval>) -> Result<()> {
    Keyval::free(T::OWNER, key)
}

pub(crate) fn set_attr<T: Cached>(object: Handle<T>, key: Handle<Keyval>, value: Address) -> Result<()> {
    let value = value.expose_provenance();
    let value = fortran::caller().map_or(Value::Pointer(value), |caller| fortran::value(caller, value as isize));
    object.get()?.attributes().set(T::OWNER, object.id(), key, value)
}

pub(crate) fn get_attr<A: Abi, T: Cached>(object: &T, key: i32) -> Result<(Option<Address>, bool)> {
    let is_fortran = fortran::caller().is_some();
    let read = |stored: Stored| if is_fortran { stored.integer() as Address } else { stored.pointer as Address };
    let value = match read_keyval::<A>(key) {
        Ok(key) => object.attributes().get(T::OWNER, key)?.map(read),
        Err(unknown) => {
            let pointer = object.predefined_attribute::<A>(key)?.ok_or(unknown)?;
            Some(if is_fortran { fortran::predefined::<A>(key, pointer) as Address } else { pointer })
        }
    };
    Ok((value, value.is_some()))
}

pub(crate) fn delete_attr<T: Cached>(object: Handle<T>, key: Handle<Keyval>) -> Result<()> {
    object.get()?.attributes().delete(T::OWNER, object.id(), key)
}

pub(crate) fn set_name<T: Cached>(object: &T, name: &[u8]) -> Result<()> {
    object.name().set(name);
    Ok(())
}

/// Since MPI 4.1, a null handle has its constant's name.
pub(crate) fn get_name<T: Cached>(object: Option<&std::sync::Arc<T>>) -> Result<Vec<u8>> {
    let null = || format!("MPI_{:?}_NULL", T::KIND).to_uppercase().into_bytes();
    Ok(object.map_or_else(null, |object| object.name().get().unwrap_or_default()))
}
