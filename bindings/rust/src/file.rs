//! Files that the ranks of a communicator read and write together.

use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use rmpi_base::Result;
use rmpi_datatype::{Buffer, Datatype, Order, Primitive};
use rmpi_runtime::file::{self, At, Direction, Mode, Outlook};
use rmpi_runtime::request::Status;

use crate::buf::{Checks, view};
use crate::comm::active;
use crate::data::datatype;
use crate::{Buf, Comm, Data};

/// A file of items of type `T`, stored one after the other without padding, in this machine's byte order.
///
/// ```no_run
/// # fn save(world: &rmpi::Comm, column: &[f64]) -> rmpi::Result<()> {
/// // Each rank owns one column of a matrix.
/// let mut file = rmpi::File::<f64>::create(world, "matrix.bin")?;
/// file.select_block([column.len(), world.size()], [column.len(), 1], [0, world.rank()])?;
/// file.write_at_all(0, column)?;
/// file.close()
/// # }
/// ```
///
/// Positions count the items that this rank has selected, which at first are all. Opening, and every method that takes
/// `&mut self` or `self`, is collective: all ranks call it, in the same order. Dropping a file closes it on this rank
/// alone, and hides the failures that [`close`](Self::close) would report.
pub struct File<T> {
    raw: Arc<file::File>,
    closed: bool,
    items: PhantomData<fn(T) -> T>,
}

type Access = fn(&file::File, At, file::Data) -> Result<Status>;

impl<T: Data> File<T> {
    /// Opens a file for reading.
    pub fn open(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::with(comm, path.as_ref(), Mode { read: true, ..Mode::default() })
    }

    /// Opens a file for reading and writing. It is created if there is none, and otherwise keeps its contents.
    pub fn update(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::with(comm, path.as_ref(), Mode { read: true, write: true, create: true, ..Mode::default() })
    }

    /// Like [`update`](Self::update), but empties the file.
    pub fn create(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        let mut file = Self::update(comm, path)?;
        file.resize(0).map(|()| file)
    }

    fn with(comm: &Comm, path: &Path, mode: Mode) -> Result<Self> {
        const { assert!(T::PACKED > 0, "the items of a file need at least one byte") };
        let raw = comm.in_turn(|comm| file::File::open(comm, path, mode, None))?;
        let mut file = Self { raw, closed: false, items: PhantomData };
        file.select(|item| Ok(item.clone())).map(|()| file)
    }

    fn live(&self) -> Result<&file::File> {
        active().map(|()| &*self.raw)
    }

    /// Takes the file as a row-major array of `shape`, and selects this rank's `block` of it, whose first item has the
    /// index `start`. Past the end of the block, positions go on in the same block of a next such array.
    pub fn select_block<const N: usize>(
        &mut self,
        shape: [usize; N],
        block: [usize; N],
        start: [usize; N],
    ) -> Result<()> {
        self.select(|item| Datatype::subarray(&shape, &block, &start, Order::C, item))
    }

    fn select(&mut self, pattern: impl FnOnce(&Datatype) -> Result<Datatype>) -> Result<()> {
        let etype = &Datatype::contiguous(T::PACKED, Datatype::predefined(Primitive::Byte))?;
        let filetype = &pattern(etype)?;
        self.live()?.set_view(Outlook { displacement: Some(0), etype, filetype, representation: "native", types: None })
    }

    /// Fills `buf` from `position` on. Returns the items read, which are fewer only at the end of the file.
    pub fn read_at(&self, position: usize, buf: &mut (impl Buf<Item = T> + ?Sized)) -> Result<usize> {
        self.read(file::File::access, position, buf.items_mut())
    }

    /// Like [`read_at`](Self::read_at), together with the other ranks.
    pub fn read_at_all(&mut self, position: usize, buf: &mut (impl Buf<Item = T> + ?Sized)) -> Result<usize> {
        self.read(file::File::access_all, position, buf.items_mut())
    }

    /// Writes all of `buf` from `position` on.
    pub fn write_at(&self, position: usize, buf: &(impl Buf<Item = T> + ?Sized)) -> Result<()> {
        self.write(file::File::access, position, buf.items())
    }

    /// Like [`write_at`](Self::write_at), together with the other ranks, which is much faster where their items
    /// interleave. It succeeds on all ranks or on none.
    pub fn write_at_all(&mut self, position: usize, buf: &(impl Buf<Item = T> + ?Sized)) -> Result<()> {
        self.write(file::File::access_all, position, buf.items())
    }

    /// How many whole items the file has.
    pub fn size(&self) -> Result<usize> {
        Ok(self.live()?.size()? / T::PACKED)
    }

    /// Cuts the file, or extends it with zero bytes, to `items` items.
    pub fn resize(&mut self, items: usize) -> Result<()> {
        self.live()?.set_size(items.saturating_mul(T::PACKED))
    }

    /// Takes all ranks' writes to the storage device.
    pub fn sync(&mut self) -> Result<()> {
        self.live()?.sync()
    }

    /// Closes the file, once all ranks have done with it.
    pub fn close(mut self) -> Result<()> {
        self.closed = true;
        self.live()?.close()
    }

    fn read(&self, access: Access, position: usize, items: &mut [T]) -> Result<usize> {
        let mut checks = Checks::default();
        // SAFETY: the access ends, and the checks run, within the borrow.
        unsafe {
            let read = self.transfer(access, Direction::Read, position, checks.view(items));
            checks.run(read)
        }
    }

    fn write(&self, access: Access, position: usize, items: &[T]) -> Result<()> {
        // SAFETY: the access ends within the borrow, and only reads the items.
        self.transfer(access, Direction::Write, position, unsafe { view(items) }).map(drop)
    }

    fn transfer(&self, access: Access, direction: Direction, position: usize, buffer: Buffer) -> Result<usize> {
        let data = file::Data { direction, buffer, datatype: datatype::<T>().clone(), id: 0 };
        Ok(access(self.live()?, At::Position(position), data)?.len / T::PACKED)
    }
}

impl<T> Drop for File<T> {
    fn drop(&mut self) {
        if !self.closed && active().is_ok() {
            // A drop has nobody to tell.
            let _ = self.raw.abandon();
        }
    }
}
