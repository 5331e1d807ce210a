//! Published names. Each is a private file that its publisher keeps locked, so that it dies with that process.
//!
//! A file is called after its service and its publisher's family of jobs, which lets unrelated jobs use one name.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rmpi_base::{Error, Result, bail, error};

use super::{NAME_FOLDER, digest, global_number, spawn};
use crate::engine::Engine;
use crate::sync::lock;

const FORMAT: &str = "rmpi name 1\n";

static PUBLISHED: Mutex<Vec<(PathBuf, File)>> = Mutex::new(Vec::new());

/// The folder of the names, and what the files of `service` start with.
fn place(service: &str) -> Result<(PathBuf, String)> {
    let mut folder = PathBuf::from(Engine::get()?.settings().get(&NAME_FOLDER));
    if folder.as_os_str().is_empty() {
        let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
        folder =
            cache.ok_or_else(|| error!(Service, "there is no home folder; set dpm_name_folder"))?.join("rmpi/names");
    }
    Ok((folder, format!("{:016x}-", digest(service))))
}

fn own_file(service: &str) -> Result<PathBuf> {
    place(service).map(|(folder, prefix)| folder.join(format!("{prefix}{:016x}", spawn::family())))
}

fn failed(path: &Path, cause: io::Error) -> Error {
    error!(Service, "cannot keep a name in {}: {cause}; see dpm_name_folder", path.display())
}

/// The port in a file of this user's. One whose publisher has ended is removed.
fn read(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    if file.metadata().ok()?.uid() != rustix::process::geteuid().as_raw() {
        return None;
    }
    if file.try_lock_shared().is_ok() {
        remove(&file, path);
        return None;
    }
    let mut text = String::new();
    file.read_to_string(&mut text).ok()?;
    text.strip_prefix(FORMAT).map(String::from)
}

/// Lets this user's jobs find `port` under `service`, until that is unpublished or this process finalizes.
pub fn publish_name(service: &str, port: &str) -> Result<()> {
    let path = own_file(service)?;
    let draft = path.with_file_name(format!("draft-{:016x}", global_number(Engine::get()?.job().me)));
    let taken = || error!(Service, "the name {service:?} is already published");
    if read(&path).is_some() {
        return Err(taken());
    }
    let mut published = lock(&PUBLISHED);
    let write = || {
        path.parent()
            .into_iter()
            .try_for_each(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
        let mut file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&draft)?;
        // Where there are no locks, a name lasts until it is withdrawn.
        let _ = file.try_lock();
        file.write_all([FORMAT, port].concat().as_bytes())?;
        file.sync_data()?;
        fs::hard_link(&draft, &path).map(|()| file)
    };
    let file = write();
    let _ = fs::remove_file(&draft);
    let file =
        file.map_err(|cause| if cause.kind() == ErrorKind::AlreadyExists { taken() } else { failed(&path, cause) })?;
    published.retain(|(own, _)| *own != path);
    published.push((path, file));
    Ok(())
}

/// Withdraws a name that this family of jobs has published.
pub fn unpublish_name(service: &str, port: &str) -> Result<()> {
    let path = own_file(service)?;
    if read(&path).as_deref() != Some(port) {
        bail!(Service, "this job has not published the name {service:?} for that port");
    }
    fs::remove_file(&path).map_err(|cause| failed(&path, cause))?;
    lock(&PUBLISHED).retain(|(own, _)| *own != path);
    Ok(())
}

/// The port under `service`: this family's, or else the latest of any job of this user's.
pub fn lookup_name(service: &str) -> Result<String> {
    let (folder, prefix) = place(service)?;
    let of_others = || {
        let entries = fs::read_dir(&folder).ok()?.flatten();
        let entries = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
        let ports = entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok(), read(&entry.path())?)));
        ports.max().map(|(_, port)| port)
    };
    let port = read(&own_file(service)?).or_else(of_others);
    port.ok_or_else(|| error!(Name, "nobody has published the name {service:?} in {}", folder.display()))
}

pub(super) fn withdraw_all() {
    lock(&PUBLISHED).drain(..).for_each(|(path, file)| remove(&file, &path));
}

/// Removes `path` unless another process has withdrawn `file` and published the name anew. One left behind is unlocked.
fn remove(file: &File, path: &Path) {
    if file.metadata().is_ok_and(|own| fs::metadata(path).is_ok_and(|found| found.ino() == own.ino())) {
        let _ = fs::remove_file(path);
    }
}
