//! The files of `--output-filename`, laid out as Open MPI 4 does.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rmpi_base::{Result, bail};

/// Where each rank's output is kept.
#[derive(Clone, Debug)]
pub struct Archive {
    folder: PathBuf,
    /// Whether the output goes to the launcher's own too.
    pub is_copy: bool,
}

/// The file of one stream.
pub struct Record(File, PathBuf);

fn failed(path: &Path, cause: io::Error) -> io::Error {
    io::Error::other(format!("{}: {cause}", path.display()))
}

impl Archive {
    /// Reads `DIR` or `DIR:MODIFIER,...`. Any other colon is part of the name.
    pub fn new(word: &OsStr) -> Result<Self> {
        let (mut name, mut is_copy, mut job) = (word.as_bytes(), true, "1");
        if let Some(colon) = name.iter().rposition(|&byte| byte == b':') {
            let modifiers = String::from_utf8_lossy(&name[colon + 1..]).to_ascii_lowercase();
            if modifiers.split(',').all(|modifier| ["nocopy", "nojobid"].contains(&modifier)) {
                (name, is_copy) = (&name[..colon], !modifiers.contains("nocopy"));
                job = if modifiers.contains("nojobid") { "" } else { job };
            }
        }
        if name.is_empty() {
            bail!(Arg, "the folder has no name");
        }
        Ok(Self { folder: Path::new(OsStr::from_bytes(name)).join(job), is_copy })
    }

    /// Starts the file of a rank's `stream`. Ranks have as many digits as the job's `size`.
    pub fn open(&self, rank: u32, size: usize, stream: &str) -> io::Result<Record> {
        let folder = self.folder.join(format!("rank.{rank:0digits$}", digits = size.to_string().len()));
        let path = folder.join(stream);
        let file =
            fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(|cause| failed(&path, cause))?;
        Ok(Record(file, path))
    }
}

impl Record {
    /// The same file, for a second stream.
    pub fn share(&self) -> io::Result<Self> {
        Ok(Self(self.0.try_clone()?, self.1.clone()))
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes).map_err(|cause| failed(&self.1, cause))
    }
}
