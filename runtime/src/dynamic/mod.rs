//! Dynamic processes: starting other jobs, finding them, and making communicators with them.
//!
//! A process of another job is a [`Peer`](rmpi_base::Peer) beyond the ranks of this one, numbered as this process came
//! to know it. Such numbers therefore never travel. A job that makes none of these calls opens nothing for them.

mod directory;
mod launch;
mod meeting;
mod names;
mod ports;
mod spawn;

use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, mpsc};
use std::{fs, io, thread};

use rmpi_base::{Error, Result, error};
use rmpi_boot::with_signals_blocked;
use rmpi_btl_socket::Door;
use rmpi_mca::{List, Param};

pub(crate) use directory::{Ties, all_have_gone, color_offset, global_number, has_met_others, have_gone, node_of};
pub use launch::{OWN_LAUNCHER, Program};
pub(crate) use meeting::acquaint;
pub use names::{lookup_name, publish_name, unpublish_name};
pub use ports::{close_port, open_port};
pub(crate) use spawn::meet_parent;
pub use spawn::{Spawned, parent, universe_size};

use crate::engine::{Engine, wait_at};
use crate::hang::Site;
use crate::sync::lock;

pub(crate) static CONNECT_TIMEOUT: Param<u64> = Param::new(
    "dpm_connect_timeout",
    180,
    "Seconds that MPI_Comm_connect waits for an open port to accept. 0 means no limit.",
);

pub(crate) static INTERFACES: Param<List> = Param::new(
    "dpm_if_include",
    List(""),
    "The names of the interfaces on which jobs on other hosts reach this one. The default is all but loopback.",
);

pub(crate) static UNIX_SOCKETS: Param<bool> =
    Param::new("dpm_unix_sockets", true, "Lets the jobs of one user on one host talk without TCP.");

pub(crate) static NAME_FOLDER: Param<&str> = Param::new(
    "dpm_name_folder",
    "",
    "Where published names are kept. The default is rmpi/names in XDG_CACHE_HOME or in ~/.cache.",
);

static DOOR: Mutex<Option<&'static Door>> = Mutex::new(None);

/// A hash that is the same in every process.
fn digest(value: impl Hash) -> u64 {
    let mut hasher = siphasher::sip::SipHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// This process's door, which listens on TCP too if it is to serve the `network`.
fn door(network: bool) -> Result<&'static Door> {
    let (engine, mut slot) = (Engine::get()?, lock(&DOOR));
    let (settings, number) = (engine.settings(), global_number(engine.job().me));
    let open = || {
        let door = match *slot {
            Some(door) => door,
            None => {
                let host = if settings.get(&UNIX_SOCKETS) { host() } else { number };
                *slot.insert(Door::open(host, number, wake)?)
            }
        };
        door.come_back();
        if network { door.open_to_network(&settings.get(&INTERFACES)).map(|()| door) } else { Ok(door) }
    };
    with_signals_blocked(open).map_err(|cause| error!(Other, "cannot listen for other jobs: {cause}"))
}

fn wake() {
    Engine::get().into_iter().for_each(Engine::wake);
}

/// What the processes have in common that can use each other's Unix sockets.
fn host() -> u64 {
    let kernel = fs::read("/proc/sys/kernel/random/boot_id").ok();
    let network = fs::metadata("/proc/self/ns/net").map(|namespace| namespace.ino()).ok();
    digest((kernel, network, rmpi_boot::host_name(), rustix::process::geteuid().as_raw()))
}

fn no_thread(cause: io::Error) -> Error {
    error!(Other, "cannot start a thread: {cause}; see ulimit -u")
}

/// Leaves `work` to a thread that takes no signal.
fn in_background(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    with_signals_blocked(|| thread::Builder::new().name(name.into()).spawn(work)).map(drop).map_err(no_thread)
}

/// Waits for `work`, which blocks, while messages keep moving.
fn patiently<R: Send>(work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    let (engine, (sender, outcome)) = (Engine::get()?, mpsc::channel());
    let work = move || {
        let _ = sender.send(work());
        engine.wake();
    };
    thread::scope(|scope| {
        with_signals_blocked(|| thread::Builder::new().spawn_scoped(scope, work)).map_err(no_thread)?;
        wait_at(engine.lane(0), Site::Open("another job to start, connect or accept"), || outcome.try_recv().ok())
    })
}

/// Withdraws this process's names and ports, delivers what it has sent to other jobs, and tells them that it is done.
pub(crate) fn leave(engine: &Engine) {
    names::withdraw_all();
    let Some(door) = *lock(&DOOR) else { return };
    let lane = engine.lane(0);
    lane.poll();
    let site = Site::Open("another job to take its last messages");
    wait_at(lane, site, || lane.lock().btl().sockets.as_ref().is_none_or(|sockets| sockets.is_drained()).then_some(()));
    door.leave();
}

/// Waits for the jobs that this process has spawned, which would not survive it.
pub(crate) fn await_children(engine: &Engine) {
    wait_at(engine.lane(0), Site::Open("the end of the jobs that it has spawned"), || {
        (!launch::any_running()).then_some(())
    });
}
