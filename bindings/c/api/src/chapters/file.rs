//! Parallel I/O.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rmpi_base::{Class, Error, Result, bail, error};
use rmpi_datatype::Datatype;
use rmpi_runtime::comm::Comm;
use rmpi_runtime::datatype::Type;
use rmpi_runtime::errors::{Errhandler, ErrhandlerSlot};
use rmpi_runtime::file::{self, Conversion, Converter, DEFAULT_ERRHANDLER, Data, Mode, Outlook, Whence};
pub(crate) use rmpi_runtime::file::{At, Direction, File};
use rmpi_runtime::group::Group;
use rmpi_runtime::handle::{Handle, Owner};
use rmpi_runtime::info::Info;
use rmpi_runtime::request::Request;

use super::comm::Hints;
pub(crate) use super::errors::create_errhandler;
use crate::abi::{Abi, Kind};
use crate::call::{Failure, Route, Routed};
use crate::convert::status::Status;
use crate::convert::{Address, Lazy, buffers, choices, number};

choices!(Whence, Arg: Start = SEEK_SET, Current = SEEK_CUR, End = SEEK_END);

impl Routed for File {
    const KIND: Kind = Kind::File;
    const OWNER: Owner = Owner::File;

    fn errhandler(&self) -> &ErrhandlerSlot {
        &self.errhandler
    }

    fn fallback() -> Option<Route> {
        Some(null_route())
    }
}

fn null_route() -> Route {
    Route { handler: DEFAULT_ERRHANDLER.get(), object: 0 }
}

fn without_file<T>(call: impl FnOnce() -> Result<T>) -> Result<T, Failure> {
    call().map_err(|error| Failure::routed(error, File::fallback()))
}

pub(crate) fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// The bits of all but the direction, each with its flag.
fn options<A: Abi>(mode: &mut Mode) -> [(i32, &mut bool); 6] {
    [
        (A::MODE_CREATE, &mut mode.create),
        (A::MODE_EXCL, &mut mode.exclusive),
        (A::MODE_DELETE_ON_CLOSE, &mut mode.delete_on_close),
        (A::MODE_UNIQUE_OPEN, &mut mode.unique_open),
        (A::MODE_SEQUENTIAL, &mut mode.sequential),
        (A::MODE_APPEND, &mut mode.append),
    ]
}

pub(crate) fn read_mode<A: Abi>(bits: i32) -> Result<Mode> {
    let has = |bit: i32| bits & bit != 0;
    let (read, write) = (!has(A::MODE_WRONLY), !has(A::MODE_RDONLY));
    let mut mode = Mode { read, write, ..Mode::default() };
    options::<A>(&mut mode).into_iter().for_each(|(bit, flag)| *flag = has(bit));
    if write_mode::<A>(mode) != bits {
        bail!(
            Amode,
            "{bits:#x} is not one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR with a file's options"
        );
    }
    Ok(mode)
}

pub(crate) fn write_mode<A: Abi>(mut mode: Mode) -> i32 {
    let direction = match (mode.read, mode.write) {
        (true, true) => A::MODE_RDWR,
        (true, false) => A::MODE_RDONLY,
        (false, _) => A::MODE_WRONLY,
    };
    options::<A>(&mut mode).into_iter().filter(|option| *option.1).fold(direction, |bits, option| bits | option.0)
}

pub(crate) fn view_start<A: Abi>(value: i64) -> Result<Option<usize>> {
    (value != A::DISPLACEMENT_CURRENT).then(|| number::natural(value, Class::Arg)).transpose()
}

pub(crate) unsafe fn data<A: Abi>(
    direction: Direction,
    base: Address,
    count: usize,
    of: &Datatype,
    raw: usize,
) -> Result<Data> {
    // SAFETY: the contract of `convert`.
    let buffer = unsafe { buffers::buffer::<A>(base, count, of) }?;
    Ok(Data { direction, buffer, datatype: of.clone(), id: A::id(Kind::Datatype, raw) })
}

pub(crate) fn file_open(
    comm: Lazy<&Arc<Comm>>,
    path: Lazy<&Path>,
    mode: Lazy<Mode>,
    info: Lazy<Hints>,
) -> Result<Handle<File>, Failure> {
    without_file(|| Ok(File::open(comm()?, path()?, mode()?, info()?.map(Arc::as_ref))?.handle()))
}

pub(crate) fn file_delete(path: Lazy<&Path>, info: Lazy<Hints>) -> Result<(), Failure> {
    without_file(|| info().and_then(|_| File::delete(path()?)))
}

pub(crate) fn file_close(handle: Handle<File>) -> Result<(), Failure> {
    let route = Route::to(handle);
    handle.get()?.close().map_err(|error| Failure::routed(error, route))
}

pub(crate) fn file_get_group(file: &File) -> Result<Handle<Group>> {
    file.group().clone().into_handle()
}

pub(crate) fn file_get_amode(file: &File) -> Result<Mode> {
    Ok(file.mode())
}

pub(crate) fn file_set_info(file: &File, info: Hints) -> Result<()> {
    file.set_info(info.map(Arc::as_ref));
    Ok(())
}

pub(crate) fn file_get_info(file: &File) -> Result<Handle<Info>> {
    Handle::new(file.info())
}

pub(crate) fn file_get_atomicity(file: &File) -> Result<bool> {
    Ok(file.is_atomic())
}

pub(crate) fn file_set_view(
    file: &File,
    displacement: Option<usize>,
    etype: &Arc<Type>,
    filetype: &Arc<Type>,
    representation: &str,
    info: Hints,
) -> Result<()> {
    let types = Some([etype.clone(), filetype.clone()]);
    let etype = etype.committed().map_err(|error| error.context("argument etype"))?;
    let filetype = filetype.committed().map_err(|error| error.context("argument filetype"))?;
    file.set_view(Outlook { displacement, etype, filetype, representation, types })?;
    file_set_info(file, info)
}

pub(crate) fn file_get_type_extent(file: &File, datatype: &Type) -> Result<isize> {
    file.type_extent(datatype.layout())
}

pub(crate) fn file_seek(file: &File, etypes: i64, whence: Whence) -> Result<()> {
    file.seek(etypes, whence).map(drop)
}

pub(crate) fn file_get_position(file: &File) -> Result<usize> {
    Ok(file.position())
}

pub(crate) fn access<A: Abi>(at: At, file: &File, data: Data, status: Status<A>) -> Result<()> {
    file.access(at, data).map(|outcome| status.fill(&outcome))
}

pub(crate) fn access_at<A: Abi>(file: &File, at: At, data: Data, status: Status<A>) -> Result<()> {
    access(at, file, data, status)
}

pub(crate) fn access_all<A: Abi>(at: At, file: &File, data: Data, status: Status<A>) -> Result<()> {
    file.access_all(at, data).map(|outcome| status.fill(&outcome))
}

pub(crate) fn access_at_all<A: Abi>(file: &File, at: At, data: Data, status: Status<A>) -> Result<()> {
    access_all(at, file, data, status)
}

pub(crate) fn start(at: At, file: &File, data: Data) -> Result<Request> {
    file.start(at, data)
}

pub(crate) fn start_all(at: At, file: &Arc<File>, data: Data) -> Result<Request> {
    file.start_all(at, data)
}

pub(crate) fn begin(at: At, file: &File, data: Data) -> Result<()> {
    file.begin(at, data)
}

pub(crate) fn end<A: Abi>(direction: Direction, file: &File, _buffer: Address, status: Status<A>) -> Result<()> {
    file.end(direction).map(|outcome| status.fill(&outcome))
}

fn slot(file: Option<&Arc<File>>) -> &ErrhandlerSlot {
    file.map_or(&DEFAULT_ERRHANDLER, |file| &file.errhandler)
}

pub(crate) fn file_set_errhandler(file: Option<&Arc<File>>, handler: Handle<Errhandler>) -> Result<()> {
    slot(file).set(Owner::File, handler)
}

pub(crate) fn file_get_errhandler(file: Option<&Arc<File>>) -> Result<Handle<Errhandler>> {
    Ok(slot(file).share())
}

pub(crate) fn file_call_errhandler<A: Abi>(file: Option<Handle<File>>, code: i32) -> Result<()> {
    super::errors::raise::<A>(&file.and_then(Route::to).unwrap_or_else(null_route), code);
    Ok(())
}

/// Calls a function of the program's. Handles and counts go in whole registers, which serves their narrow forms too.
macro_rules! call_back {
    ($what:literal, $function:expr, $($argument:expr => $type:ty),*) => {{
        type Function = unsafe extern "C" fn($($type),*) -> i32;
        // SAFETY: the program has registered a function with these parameters, and it is not null.
        let code = unsafe { std::mem::transmute::<usize, Function>($function)($($argument),*) };
        if code == A::SUCCESS { Ok(()) } else { Err(callback_failed($what, code)) }
    }};
}

fn callback_failed(what: &str, code: i32) -> Error {
    error!(Conversion, "the data representation's {what} function returned the error code {code}")
}

fn converter<A: Abi>(large: bool, function: Address, state: usize) -> Option<Converter> {
    let function = Some(function.expose_provenance()).filter(|&function| function != A::CONVERSION_FN_NULL)?;
    Some(Box::new(move |memory, id, count, stored, position| {
        if !large && i32::try_from(count).is_err() {
            bail!(ValueTooLarge, "{count} elements do not fit an int; use MPI_Register_datarep_c");
        }
        let datatype = A::handle(Kind::Datatype, id);
        call_back!("conversion", function, memory => *mut u8, datatype => usize, count => usize,
            stored => *mut u8, position => usize, state => usize)
    }))
}

pub(crate) fn register_datarep<A: Abi>(
    large: bool,
    name: Lazy<&str>,
    read: Address,
    write: Address,
    extent: Lazy<Address>,
    state: Address,
) -> Result<(), Failure> {
    without_file(|| {
        let (function, state) = (extent()?.expose_provenance(), state.expose_provenance());
        let extent = Box::new(move |primitive| {
            let (datatype, mut bytes) = (A::handle(Kind::Datatype, Type::handle_of(primitive).id()), 0);
            call_back!("extent", function, datatype => usize, &raw mut bytes => *mut isize, state => usize)?;
            number::natural(bytes as i64, Class::Conversion).map_err(|error| error.context("the extent in the file"))
        });
        let converters = [read, write].map(|function| converter::<A>(large, function, state));
        file::register(Conversion { name: name()?.to_owned(), converters, extent })
    })
}
