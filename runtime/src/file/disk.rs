//! The system calls on a file, resumed when they fall short, with their errors as MPI's classes.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rmpi_base::{Class, Error, Result, error};
use rmpi_datatype::Buffer;
use rustix::process::{Resource, getrlimit};

use super::{Direction, Mode};
use crate::sync::lock;

/// Programs written for ROMIO may name the file system before the path.
const PREFIXES: [&str; 6] = ["ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"];
/// How much of a buffer that is not contiguous is packed for one system call.
const STAGE: usize = 1 << 20;

pub(crate) static READ_CALLS: AtomicU64 = AtomicU64::new(0);
pub(crate) static WRITE_CALLS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Disk {
    file: fs::File,
    name: PathBuf,
    /// Still right after the program changes its folder.
    path: PathBuf,
    created: bool,
    block: usize,
    /// The limit on file sizes as last seen. Writing past it would raise a signal that ends the process.
    limit: Option<AtomicUsize>,
    /// Record locks belong to the descriptor, so they do not keep this process's threads apart.
    threads: Mutex<()>,
    spare: Mutex<Vec<u8>>,
}

impl Disk {
    /// Only the `first` rank creates the file.
    pub fn open(name: &Path, mode: Mode, first: bool, permissions: u32) -> Result<Self> {
        let (path, failed) = (without_prefix(name), |cause| failure("open", name, cause));
        let mut options = OpenOptions::new();
        // Opening a pipe must not wait for its other end.
        options.read(mode.read).write(mode.write).mode(permissions).custom_flags(libc::O_NONBLOCK);
        let (file, created) = match (first && mode.create).then(|| options.clone().create_new(true).open(path)) {
            None => (options.open(path), false),
            Some(Err(cause)) if cause.kind() == ErrorKind::AlreadyExists && !mode.exclusive => {
                (options.create(true).open(path), false)
            }
            Some(new) => (new, true),
        };
        let file = file.map_err(failed)?;
        let facts = file.metadata().map_err(failed)?;
        if facts.is_dir() {
            return Err(failed(io::Error::from_raw_os_error(libc::EISDIR)));
        }
        Ok(Self {
            file,
            name: name.to_owned(),
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            created,
            block: facts.blksize() as usize,
            limit: facts.is_file().then(|| size_limit().into()),
            threads: Mutex::new(()),
            spare: Mutex::default(),
        })
    }

    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The size of transfer that the file system prefers.
    pub fn block(&self) -> usize {
        self.block
    }

    /// Removes the file if opening it created it.
    pub fn undo_creation(&self) {
        if self.created {
            // The failure to open is the one to report.
            let _ = self.delete();
        }
    }

    pub fn delete(&self) -> Result<()> {
        delete(&self.path)
    }

    pub fn size(&self) -> Result<usize> {
        let end = (&self.file).seek(SeekFrom::End(0));
        end.map(|size| size as usize).map_err(|cause| self.failure("measure", cause))
    }

    pub fn set_size(&self, size: usize) -> Result<()> {
        let allowed = if size > self.size()? { self.may_reach(size) } else { Ok(()) };
        let resized = allowed.and_then(|()| self.file.set_len(size as u64));
        resized.map_err(|cause| self.failure(&format!("set {size} bytes as the size of"), cause))
    }

    pub fn reserve(&self, size: usize) -> Result<()> {
        let allocate = || loop {
            // SAFETY: the call takes no memory.
            match if size == 0 { 0 } else { unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as i64) } } {
                0 => break Ok(()),
                libc::EINTR => {}
                code => break Err(io::Error::from_raw_os_error(code)),
            }
        };
        let reserved = self.may_reach(size).and_then(|()| allocate());
        reserved.map_err(|cause| self.failure(&format!("reserve {size} bytes for"), cause))
    }

    pub fn sync(&self) -> Result<()> {
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to store.
            Err(cause) if cause.raw_os_error() != Some(libc::EINVAL) => Err(self.failure("store", cause)),
            _ => Ok(()),
        }
    }

    /// Learns of the failed writes that a network file system reports only when a descriptor is closed.
    pub fn flush(&self) -> Result<()> {
        // Without a free descriptor for the copy there is nothing to learn.
        let Ok(copy) = self.file.try_clone() else { return Ok(()) };
        // SAFETY: the descriptor is this function's own.
        match unsafe { libc::close(copy.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(self.failure("close", io::Error::last_os_error())),
        }
    }

    /// Moves `data` to or from the bytes at `offset`. Returns how many, which is fewer only at the end of the file.
    pub fn transfer(&self, direction: Direction, offset: usize, data: &Buffer) -> Result<usize> {
        if let Some(base) = data.contiguous() {
            return self.resume(direction, offset, base, data.len());
        }
        self.with_scratch(data.len().min(STAGE), |stage| {
            let mut done = 0;
            while done < data.len() {
                let len = stage.len().min(data.len() - done);
                let (part, stage) = (data.slice(done, len), stage.slice(0, len));
                if direction == Direction::Write {
                    stage.copy_from(&part);
                }
                let moved = self.transfer(direction, offset + done, &stage)?;
                if direction == Direction::Read {
                    part.copy_from(&stage.slice(0, moved));
                }
                done += moved;
                if moved < len {
                    break;
                }
            }
            Ok(done)
        })
    }

    /// Lends `len` contiguous bytes, which are kept for the next call.
    pub fn with_scratch<R>(&self, len: usize, work: impl FnOnce(Buffer) -> Result<R>) -> Result<R> {
        let mut bytes = std::mem::take(&mut *lock(&self.spare));
        // SAFETY: the bytes stay until `work` has ended, and it keeps no buffer.
        let result = grow(&mut bytes, len).and_then(|()| work(unsafe { Buffer::bytes(bytes.as_mut_ptr(), len) }));
        *lock(&self.spare) = bytes;
        result
    }

    /// Runs `access` while no other atomic access that conflicts with it touches `bytes`.
    pub fn locked<R>(
        &self,
        direction: Direction,
        bytes: Range<usize>,
        access: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let set = |kind: i32| {
            // SAFETY: all zeros are a valid `flock`.
            let mut record: libc::flock = unsafe { std::mem::zeroed() };
            (record.l_type, record.l_start, record.l_len) = (kind as _, bytes.start as _, bytes.len() as _);
            // SAFETY: the call reads only the record.
            let call = || unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &record) } as isize;
            uninterrupted(call).map_err(|cause| self.failure("lock, as atomic mode needs,", cause))
        };
        let _alone = lock(&self.threads);
        set(if direction == Direction::Read { libc::F_RDLCK } else { libc::F_WRLCK })?;
        let result = access();
        set(libc::F_UNLCK).and(result)
    }

    fn resume(&self, direction: Direction, offset: usize, base: *mut u8, len: usize) -> Result<usize> {
        let (descriptor, mut done) = (self.file.as_raw_fd(), 0);
        while done < len {
            let (memory, rest, at) = (base.wrapping_add(done).cast(), len - done, offset + done);
            if direction == Direction::Read {
                READ_CALLS.fetch_add(1, Relaxed);
                // SAFETY: the memory is that of a buffer.
                let read = uninterrupted(|| unsafe { libc::pread(descriptor, memory, rest, at as i64) });
                match read.map_err(|cause| self.failure(&format!("read {rest} bytes at offset {at} of"), cause))? {
                    0 => break,
                    moved => done += moved,
                }
            } else {
                WRITE_CALLS.fetch_add(1, Relaxed);
                // SAFETY: as above.
                let write = |()| uninterrupted(|| unsafe { libc::pwrite(descriptor, memory, rest, at as i64) });
                let known = done == 0 && self.limit.as_ref().is_none_or(|limit| at < limit.load(Relaxed));
                let written = if known { Ok(()) } else { self.may_reach(at + 1) }.and_then(write);
                let written =
                    written.and_then(|moved| if moved == 0 { Err(ErrorKind::WriteZero.into()) } else { Ok(moved) });
                done +=
                    written.map_err(|cause| self.failure(&format!("write {rest} bytes at offset {at} of"), cause))?;
            }
        }
        Ok(done)
    }

    fn may_reach(&self, size: usize) -> io::Result<()> {
        let Some(known) = &self.limit else { return Ok(()) };
        let limit = size_limit();
        known.store(limit, Relaxed);
        if size > limit { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
    }

    fn failure(&self, action: &str, cause: io::Error) -> Error {
        failure(action, &self.name, cause)
    }
}

pub(super) fn delete(name: &Path) -> Result<()> {
    fs::remove_file(without_prefix(name)).map_err(|cause| failure("delete", name, cause))
}

/// Makes `bytes` at least `len` long.
pub(super) fn grow(bytes: &mut Vec<u8>, len: usize) -> Result<()> {
    let more = len.saturating_sub(bytes.len());
    bytes.try_reserve_exact(more).map_err(|_| error!(NoMem, "no memory for a buffer of {len} bytes"))?;
    bytes.resize(bytes.len() + more, 0);
    Ok(())
}

fn without_prefix(name: &Path) -> &Path {
    let rest = PREFIXES.iter().find_map(|prefix| name.as_os_str().as_bytes().strip_prefix(prefix.as_bytes()));
    rest.map_or(name, |rest| OsStr::from_bytes(rest).as_ref())
}

fn size_limit() -> usize {
    getrlimit(Resource::Fsize).current.map_or(usize::MAX, |limit| limit as usize)
}

fn uninterrupted(call: impl Fn() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

fn failure(action: &str, name: &Path, cause: io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(0) {
        libc::ENOENT => Class::NoSuchFile,
        libc::EEXIST => Class::FileExists,
        libc::EACCES | libc::EPERM => Class::Access,
        libc::EROFS => Class::ReadOnly,
        libc::ENOSPC | libc::EFBIG => Class::NoSpace,
        libc::EDQUOT => Class::Quota,
        libc::EBUSY | libc::ETXTBSY => Class::FileInUse,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => Class::BadFile,
        libc::ENOMEM => Class::NoMem,
        libc::ESPIPE | libc::EOPNOTSUPP => Class::UnsupportedOperation,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {action} {name:?}: {cause}"))
}
