//! Access modes, and what each allows.

use rmpi_base::{Result, bail};

use super::Direction;

/// How a file is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// It may be read.
    pub read: bool,
    /// It may be written.
    pub write: bool,
    /// It is created unless it exists.
    pub create: bool,
    /// Creating it fails if it exists.
    pub exclusive: bool,
    /// Closing it deletes it.
    pub delete_on_close: bool,
    /// Nobody else opens it meanwhile.
    pub unique_open: bool,
    /// It is accessed only through the shared pointer.
    pub sequential: bool,
    /// The pointers start at its end.
    pub append: bool,
}

impl Mode {
    pub(super) fn check(self) -> Result<()> {
        match self {
            Self { read: false, write: false, .. } => {
                bail!(Amode, "the mode needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR")
            }
            Self { write: false, .. } if self.create || self.exclusive => {
                bail!(Amode, "MPI_MODE_RDONLY does not go with MPI_MODE_CREATE or MPI_MODE_EXCL")
            }
            Self { read: true, write: true, sequential: true, .. } => {
                bail!(Amode, "MPI_MODE_RDWR does not go with MPI_MODE_SEQUENTIAL")
            }
            _ => Ok(()),
        }
    }

    /// A number that tells modes apart.
    pub(super) fn bits(self) -> usize {
        let Self { read, write, create, exclusive, delete_on_close, unique_open, sequential, append } = self;
        let flags = [read, write, create, exclusive, delete_on_close, unique_open, sequential, append];
        flags.into_iter().fold(0, |bits, flag| bits << 1 | usize::from(flag))
    }

    pub(super) fn allow(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read if !self.read => bail!(Access, "the file was opened for writing only"),
            Direction::Write if !self.write => bail!(ReadOnly, "the file was opened for reading only"),
            _ => Ok(()),
        }
    }

    pub(super) fn allow_seeking(self) -> Result<()> {
        if self.sequential {
            bail!(UnsupportedOperation, "the file was opened with MPI_MODE_SEQUENTIAL");
        }
        Ok(())
    }
}
