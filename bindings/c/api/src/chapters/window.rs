//! Windows: making them, their properties, and synchronisation.

use std::sync::Arc;

use rmpi_base::{Rank, Result, bail};
use rmpi_runtime::attribute::Attributes;
use rmpi_runtime::comm::Comm;
use rmpi_runtime::errors::ErrhandlerSlot;
use rmpi_runtime::group::Group;
use rmpi_runtime::handle::{Handle, Owner};
use rmpi_runtime::info::Info;
use rmpi_runtime::name::Name;
pub(crate) use rmpi_runtime::window::{Depth, Window};
use rmpi_runtime::window::{Extent, Flavor, Lock, Memory};

use super::attribute::Cached;
pub(crate) use super::attribute::{
    create_keyval, delete_attr, free_keyval, get_attr, get_name, read_keyval, set_attr, set_name,
};
use super::comm::Hints;
pub(crate) use super::errors::{call_errhandler, create_errhandler, get_errhandler, set_errhandler};
use crate::abi::{Abi, Kind};
use crate::call::Routed;
use crate::convert::{Address, Choice, choices};

choices!(Lock, Locktype: Shared = LOCK_SHARED, Exclusive = LOCK_EXCLUSIVE);
choices!(Flavor, RmaFlavor: Create = WIN_FLAVOR_CREATE, Allocate = WIN_FLAVOR_ALLOCATE, Dynamic = WIN_FLAVOR_DYNAMIC,
    Shared = WIN_FLAVOR_SHARED);

impl Routed for Window {
    const KIND: Kind = Kind::Win;
    const OWNER: Owner = Owner::Win;

    fn errhandler(&self) -> &ErrhandlerSlot {
        &self.errhandler
    }
}

impl Cached for Window {
    const KIND: Kind = Kind::Win;
    const OWNER: Owner = Owner::Win;

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn name(&self) -> &Name {
        &self.name
    }

    fn predefined_attribute<A: Abi>(&self, key: i32) -> Result<Option<Address>> {
        let Extent { base, size, unit } = self.extent();
        let unit = i32::try_from(unit).unwrap_or(A::UNDEFINED);
        let (size, [unit, flavor, model]) =
            self.cells.get_or_init(|| (size, [unit, self.flavor().write::<A>(), A::WIN_UNIFIED]));
        let address = |cell: &i32| std::ptr::from_ref(cell).cast_mut().cast();
        let values = [
            (A::WIN_BASE, base.cast()),
            (A::WIN_SIZE, std::ptr::from_ref(size).cast_mut().cast()),
            (A::WIN_DISP_UNIT, address(unit)),
            (A::WIN_CREATE_FLAVOR, address(flavor)),
            (A::WIN_MODEL, address(model)),
        ];
        Ok(values.into_iter().find(|entry| entry.0 == key).map(|entry| entry.1))
    }
}

fn require_assertions(value: i32, allowed: i32, names: &str) -> Result<()> {
    if value & !allowed != 0 {
        bail!(Assert, "{value} is not 0 or made of {names}");
    }
    Ok(())
}

/// Whether no epoch follows.
pub(crate) fn fence_assertion<A: Abi>(value: i32) -> Result<bool> {
    let allowed = A::MODE_NOSTORE | A::MODE_NOPUT | A::MODE_NOPRECEDE | A::MODE_NOSUCCEED;
    require_assertions(value, allowed, "MPI_MODE_NOSTORE, MPI_MODE_NOPUT, MPI_MODE_NOPRECEDE and MPI_MODE_NOSUCCEED")?;
    Ok(value & A::MODE_NOSUCCEED != 0)
}

pub(crate) fn post_assertion<A: Abi>(value: i32) -> Result<bool> {
    let allowed = A::MODE_NOCHECK | A::MODE_NOSTORE | A::MODE_NOPUT;
    require_assertions(value, allowed, "MPI_MODE_NOCHECK, MPI_MODE_NOSTORE and MPI_MODE_NOPUT")?;
    Ok(value & A::MODE_NOCHECK != 0)
}

pub(crate) fn no_check<A: Abi>(value: i32) -> Result<bool> {
    require_assertions(value, A::MODE_NOCHECK, "MPI_MODE_NOCHECK").map(|()| value != 0)
}

fn make(memory: Memory, unit: usize, hints: Hints, comm: &Comm) -> Result<(Address, Handle<Window>)> {
    // SAFETY: the program keeps MPI's rules for the memory of a window.
    let window = unsafe { Window::new(comm, memory, unit, hints.map(Arc::as_ref)) }?;
    Ok((window.extent().base.cast(), window.handle()))
}

pub(crate) fn win_create(base: Address, size: usize, unit: usize, hints: Hints, comm: &Comm) -> Result<Handle<Window>> {
    Ok(make(Memory::Given(base.cast(), size), unit, hints, comm)?.1)
}

pub(crate) fn win_allocate(size: usize, unit: usize, hints: Hints, comm: &Comm) -> Result<(Address, Handle<Window>)> {
    make(Memory::Allocated(size), unit, hints, comm)
}

pub(crate) fn win_allocate_shared(
    size: usize,
    unit: usize,
    hints: Hints,
    comm: &Comm,
) -> Result<(Address, Handle<Window>)> {
    make(Memory::Shared(size), unit, hints, comm)
}

pub(crate) fn win_create_dynamic(hints: Hints, comm: &Comm) -> Result<Handle<Window>> {
    Ok(make(Memory::Dynamic, 1, hints, comm)?.1)
}

pub(crate) fn win_shared_query(window: &Window, rank: Option<Rank>) -> Result<(usize, usize, Address)> {
    window.shared_query(rank).map(|Extent { base, size, unit }| (size, unit, base.cast()))
}

pub(crate) fn win_attach(window: &Window, base: Address, size: usize) -> Result<()> {
    // SAFETY: the program keeps MPI's rules for the memory of a window.
    unsafe { window.attach(base.cast(), size) }
}

pub(crate) fn win_detach(window: &Window, base: Address) -> Result<()> {
    window.detach(base.cast())
}

pub(crate) fn win_free(window: Handle<Window>) -> Result<()> {
    window.get()?.free()
}

pub(crate) fn win_get_group(window: &Window) -> Result<Handle<Group>> {
    window.group().clone().into_handle()
}

pub(crate) fn win_set_info(window: &Window, hints: Hints) -> Result<()> {
    hints.inspect(|info| window.set_info(info));
    Ok(())
}

pub(crate) fn win_get_info(window: &Window) -> Result<Handle<Info>> {
    Handle::new(window.info())
}

pub(crate) fn win_fence(last: bool, window: &Window) -> Result<()> {
    window.fence(last)
}

/// A post always tells its origins, so that a start never depends on both sides having asserted the same.
pub(crate) fn win_post(origins: &Group, _unchecked: bool, window: &Window) -> Result<()> {
    window.post(origins)
}

pub(crate) fn win_start(targets: &Group, _unchecked: bool, window: &Window) -> Result<()> {
    window.start(targets)
}

pub(crate) fn win_wait(window: &Window) -> Result<()> {
    window.end_exposure(true).map(drop)
}

pub(crate) fn win_test(window: &Window) -> Result<bool> {
    window.end_exposure(false)
}

pub(crate) fn win_lock(lock: Lock, rank: Option<Rank>, unchecked: bool, window: &Window) -> Result<()> {
    window.lock(rank, (!unchecked).then_some(lock))
}

pub(crate) fn win_unlock(rank: Option<Rank>, window: &Window) -> Result<()> {
    window.unlock(rank)
}

pub(crate) fn win_lock_all(unchecked: bool, window: &Window) -> Result<()> {
    window.lock_all(!unchecked)
}

#[inline(always)]
pub(crate) fn flush(depth: Depth, rank: Option<Rank>, window: &Window) -> Result<()> {
    window.flush(rank, depth)
}

pub(crate) fn flush_all(depth: Depth, window: &Window) -> Result<()> {
    window.flush_all(depth)
}

pub(crate) fn win_sync(window: &Window) -> Result<()> {
    window.sync();
    Ok(())
}
