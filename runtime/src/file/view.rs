//! Views: which bytes of the file a rank sees, in which units and in which representation.

use std::hash::BuildHasher;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rmpi_base::{Result, bail, error};
use rmpi_datatype::{Datatype, Primitive};
use rustc_hash::FxBuildHasher;

use super::File;
use super::map::Map;
use super::representation::Representation;
use super::together::agree_now;
use crate::datatype::Type;
use crate::handle::Handle;
use crate::sync::lock;

/// A view as the program gives it.
pub struct Outlook<'a> {
    /// Where it starts, in bytes; `None` for the place of the shared pointer.
    pub displacement: Option<usize>,
    /// The unit of positions.
    pub etype: &'a Datatype,
    /// The pattern that repeats.
    pub filetype: &'a Datatype,
    /// The name of the data representation.
    pub representation: &'a str,
    /// What [`File::view`] reports as the two datatypes, if not `MPI_BYTE`.
    pub types: Option<[Arc<Type>; 2]>,
}

pub(super) struct View {
    pub map: Map,
    /// The bytes of an etype in the file.
    pub unit: usize,
    pub representation: Representation,
    types: Option<[Arc<Type>; 2]>,
    description: OnceLock<Vec<u8>>,
}

impl View {
    pub fn of_bytes() -> Self {
        let map = Map { origin: 0, tile: Datatype::predefined(Primitive::Byte).clone() };
        Self { map, unit: 1, representation: Representation::Native, types: None, description: OnceLock::new() }
    }

    fn new(outlook: Outlook, origin: usize, writable: bool) -> Result<Self> {
        let representation = Representation::named(outlook.representation)?;
        let (etype, tile) = (representation.stored(outlook.etype)?, representation.stored(outlook.filetype)?);
        check_order(&etype, writable).map_err(|error| error.context("argument etype"))?;
        check_order(&tile, writable).map_err(|error| error.context("argument filetype"))?;
        if !tile.size().is_multiple_of(etype.size()) {
            bail!(Type, "the filetype's {} bytes are no whole number of etypes of {}", tile.size(), etype.size());
        }
        let (map, unit) = (Map { origin, tile }, etype.size().max(1));
        Ok(Self { map, unit, representation, types: outlook.types, description: OnceLock::new() })
    }

    /// The indices of `len` bytes from the etype at `position`.
    pub fn indices(&self, position: usize, len: usize) -> Result<Range<usize>> {
        let indices = position.checked_mul(self.unit).and_then(|start| Some(start..start.checked_add(len)?));
        let indices = indices.filter(|indices| len == 0 || self.map.reaches(indices.end));
        indices.ok_or_else(|| error!(Arg, "{len} bytes at position {position} lie beyond the largest possible file"))
    }

    /// The offset of the etype at `position`.
    pub fn offset(&self, position: usize) -> Result<usize> {
        if self.map.tile.size() == 0 {
            return Ok(self.map.origin);
        }
        Ok(self.map.offset(self.indices(position, 1)?.start))
    }

    /// The position of the first etype that starts after a file of `size` bytes.
    pub fn end(&self, size: usize) -> usize {
        let Map { origin, tile } = &self.map;
        let tiles = size.saturating_sub(*origin).checked_div(tile.extent().max(0) as usize).unwrap_or(0) + 1;
        self.map.before(size, 0..tiles.saturating_mul(tile.size())).div_ceil(self.unit)
    }

    /// The tile, serialised.
    pub fn description(&self) -> &[u8] {
        self.description.get_or_init(|| {
            let mut bytes = Vec::new();
            self.map.tile.serialize(&mut bytes);
            bytes
        })
    }
}

fn check_order(datatype: &Datatype, writable: bool) -> Result<()> {
    if datatype.size() > 0 && (datatype.true_lb() < 0 || datatype.extent() < 0) {
        bail!(Io, "its lowest displacement {} or its extent {} is negative", datatype.true_lb(), datatype.extent());
    }
    if datatype.is_ascending() {
        return Ok(());
    }
    let mut least = 0;
    let fault = datatype.runs(0, datatype.size(), |at, len| {
        if at < least {
            return ControlFlow::Break(at);
        }
        least = if writable { at + len as isize } else { at };
        ControlFlow::Continue(())
    });
    let rule = if writable { "must rise without overlap in a file that is open for writing" } else { "must not fall" };
    fault.break_value().map_or(Ok(()), |at| Err(error!(Io, "its displacements {rule}, but go back to {at}")))
}

impl File {
    /// Changes the view, and sets both pointers to its start. Collective.
    pub fn set_view(&self, outlook: Outlook) -> Result<()> {
        let _turn = self.await_turn();
        if self.mode.sequential {
            self.comm.barrier()?;
        }
        let origin = match (outlook.displacement, self.mode.sequential) {
            (Some(origin), false) => Ok(origin),
            (None, true) => self.shared_position().and_then(|position| self.byte_offset(position)),
            (Some(origin), true) => Err(error!(Arg, "a sequential file takes MPI_DISPLACEMENT_CURRENT, not {origin}")),
            (None, false) => Err(error!(Arg, "MPI_DISPLACEMENT_CURRENT needs a file opened with MPI_MODE_SEQUENTIAL")),
        };
        let name = FxBuildHasher.hash_one(outlook.representation) as usize >> 1;
        let view = self.require_no_split().and(origin).and_then(|origin| View::new(outlook, origin, self.mode.write));
        let view = agree_now(&self.comm, view, Some(("data representation", name)))?;
        *lock(&self.view) = Arc::new(view);
        self.position.store(0, Relaxed);
        self.on_first_rank(|| {
            self.shared.set(0);
            Ok(())
        })
    }

    /// The displacement, new handles for the etype and the filetype, and the name of the representation.
    pub fn view(&self) -> Result<(usize, Handle<Type>, Handle<Type>, String)> {
        let (view, byte) = (self.current_view(), Type::handle_of(Primitive::Byte));
        let share = |which: usize| view.types.as_ref().map_or(Ok(byte), |types| types[which].share());
        Ok((view.map.origin, share(0)?, share(1)?, view.representation.name().to_owned()))
    }

    /// The offset in the file of the etype at `position`.
    pub fn byte_offset(&self, position: usize) -> Result<usize> {
        self.current_view().offset(position)
    }

    /// The extent that `datatype` has in the file.
    pub fn type_extent(&self, datatype: &Datatype) -> Result<isize> {
        Ok(self.current_view().representation.stored(datatype)?.extent())
    }

    pub(super) fn current_view(&self) -> Arc<View> {
        lock(&self.view).clone()
    }
}
