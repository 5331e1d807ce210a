//! A spawned job is a further `rmpirun`, a child of the root. Its standard input is a socket, on which it reports how
//! the job has ended: the status in one byte, then the cause.

use std::ffi::{CStr, OsStr};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, mem};

use rmpi_base::{Result, bail, error};
use rmpi_boot::{PARENT_VARIABLE, SPAWN_VARIABLE};

use super::ports::new_port;
use super::{door, in_background, patiently, spawn};
use crate::engine::Engine;
use crate::info::Info;
use crate::life;
use crate::sync::lock;

const LAUNCHER: &str = "rmpirun";
/// The info keys that are flags of the launcher.
const FLAGS: [(&str, &str); 4] =
    [("wdir", "--wdir"), ("path", "--path"), ("host", "--host"), ("hostfile", "--hostfile")];
/// Where one of these is set, the launcher spreads a job over a scheduler's hosts.
const ALLOCATIONS: [&str; 3] = ["SLURM_JOB_NODELIST", "SLURM_NODELIST", "PBS_NODEFILE"];

/// The program that starts spawned jobs, if it is not `rmpirun`.
pub static OWN_LAUNCHER: OnceLock<PathBuf> = OnceLock::new();

static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// One of the programs of a job that is to be spawned.
pub struct Program<'a> {
    /// Its name or path.
    pub command: &'a [u8],
    /// Its arguments, without its name.
    pub arguments: Vec<&'a [u8]>,
    /// How many processes are asked for.
    pub most: u32,
    /// Where and how to run them.
    pub info: Option<&'a Info>,
}

impl Program<'_> {
    fn hint(&self, key: &str) -> Option<String> {
        self.info?.get(key).filter(|value| !value.trim().is_empty())
    }

    /// How many processes to start.
    pub(super) fn granted(&self) -> Result<u32> {
        let Some(soft) = self.hint("soft") else { return Ok(self.most) };
        let wrong = || error!(InfoValue, "argument info: soft is {soft:?}, and not a list like 1,4:8,10:20:2");
        let allowed = largest_allowed(&soft, self.most.into()).ok_or_else(wrong)?;
        allowed.try_into().map_err(|_| error!(Spawn, "soft is {soft}, which allows no count up to {}", self.most))
    }

    fn may_leave_host(&self) -> bool {
        let is_here = |host: String| host == "localhost" || host == rmpi_boot::host_name();
        let allocated = || ALLOCATIONS.iter().any(|name| env::var_os(name).is_some());
        self.hint("host").map_or_else(|| self.hint("hostfile").is_some() || allocated(), |host| !is_here(host))
    }
}

/// The largest number up to `most` in a list of triplets, which is negative if there is none.
fn largest_allowed(list: &str, most: i64) -> Option<i64> {
    list.split(',').try_fold(-1, |best: i64, triplet| {
        let numbers = triplet.split(':').map(|number| number.trim().parse::<i32>().ok().map(i64::from));
        let (low, high, step) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step > 0 => (first, last, step),
            [first, last, step] if step < 0 => (last + (first - last).rem_euclid(-step), first, -step),
            _ => return None,
        };
        let top = high.min(most);
        Some(if top < low { best } else { best.max(top - (top - low) % step) })
    })
}

/// The launcher that belongs to this library, or else the one in `PATH`.
fn launcher() -> PathBuf {
    // SAFETY: `dladdr` fills the record, whose name lives as long as this code is loaded.
    let own = unsafe {
        let mut record: libc::Dl_info = mem::zeroed();
        let is_found = libc::dladdr((&raw const RUNNING).cast(), &mut record) != 0 && !record.dli_fname.is_null();
        is_found.then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(record.dli_fname).to_bytes())))
    };
    let own = own.and_then(|own| own.canonicalize().ok()).unwrap_or_default();
    let mut places = own.ancestors().skip(1).take(3).flat_map(|at| [at.join(LAUNCHER), at.join("bin").join(LAUNCHER)]);
    places.find(|place| place.is_file()).unwrap_or_else(|| LAUNCHER.into())
}

fn command_line(plan: &[&(u32, Program)]) -> Command {
    let mut command = Command::new(OWN_LAUNCHER.get().cloned().unwrap_or_else(launcher));
    command.args(["--stdin", "none", "--bind-to", "none", "--oversubscribe"]);
    for (position, (count, program)) in plan.iter().enumerate() {
        command.args((position > 0).then_some(":")).args(["-n", &count.to_string()]);
        for (key, flag) in FLAGS {
            command.args(program.hint(key).map(|value| format!("{flag}={value}")));
        }
        // The launcher would give the first program's hosts to the others.
        if program.hint("host").is_none() && plan[0].1.hint("host").is_some() {
            command.arg("--host=localhost");
        }
        for line in program.hint("env").unwrap_or_default().lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = line.split_once('=').unwrap_or((line, ""));
            command.args(["-env", name.trim(), value]);
        }
        for argument in &program.arguments {
            command.arg("--argument").arg(OsStr::from_bytes(argument));
        }
        command.arg("--").arg(OsStr::from_bytes(program.command));
    }
    command
}

/// Runs the launcher to its end, and returns the job's status and the cause of its failure. The report is relied on,
/// since the program may reap any child.
fn run(mut command: Command) -> io::Result<(u8, String)> {
    let (mut reader, writer) = UnixStream::pair()?;
    let mut child = command.stdin(OwnedFd::from(writer)).spawn()?;
    drop(command);
    let mut report = Vec::new();
    reader.read_to_end(&mut report)?;
    let status = child.wait().map_or_else(|_| "unknown status".into(), |status| status.to_string());
    Ok(match report.split_first() {
        Some((&status, cause)) => (status, String::from_utf8_lossy(cause).into_owned()),
        None => (1, format!("its {LAUNCHER} has died ({status})")),
    })
}

enum Stage {
    Starting,
    Joined,
    Ended(String),
}

/// Starts each program so many times, and returns the line to the new job's first rank. From then on, a failure of that
/// job ends this one.
pub(super) fn start(plan: &[(u32, Program)]) -> Result<OwnedFd> {
    let plan = Vec::from_iter(plan.iter().filter(|(count, _)| *count > 0));
    let Some(name) = plan.first().map(|(_, program)| String::from_utf8_lossy(program.command).into_owned()) else {
        bail!(Spawn, "no process is asked for");
    };
    let (engine, door) = (Engine::get()?, door(false)?);
    let port = new_port(plan.iter().any(|(_, program)| program.may_leave_host()))?;
    let mut command = command_line(&plan);
    let size = plan.iter().fold(0, |size, (count, _)| count.saturating_add(size));
    command.env(SPAWN_VARIABLE, "1").env(PARENT_VARIABLE, spawn::bequest(engine.job(), size, &port));
    let stage = Arc::new(Mutex::new(Stage::Starting));
    let seen = stage.clone();
    // The launcher is signalled when the thread that started it ends, so this one lives as long.
    let supervise = move || {
        let (status, cause) = run(command).unwrap_or_else(|cause| (1, format!("cannot run {LAUNCHER}: {cause}")));
        let cause = if status == 0 { "it ended without calling MPI_Init".into() } else { cause };
        let before = mem::replace(&mut *lock(&seen), Stage::Ended(format!("cannot spawn {name}: {cause}")));
        if matches!(before, Stage::Joined) && status != 0 {
            life::abort(status.into(), &format!("the job that it spawned from {name} has failed: {cause}"));
        }
        door.close_port(&port);
        RUNNING.fetch_sub(1, SeqCst);
        engine.wake();
    };
    RUNNING.fetch_add(1, SeqCst);
    let started = in_background("rmpi-spawner", supervise).inspect_err(|_| _ = RUNNING.fetch_sub(1, SeqCst));
    let line = started.and_then(|()| patiently(|| Ok(door.accept(&port))));
    door.close_port(&port);
    let line = line?;
    match (mem::replace(&mut *lock(&stage), Stage::Joined), line) {
        (Stage::Ended(cause), _) => bail!(Spawn, "{cause}"),
        (_, line) => line.ok_or_else(|| error!(Spawn, "MPI was finalized while the new job started")),
    }
}

pub(super) fn any_running() -> bool {
    RUNNING.load(SeqCst) != 0
}

#[cfg(test)]
mod tests {
    use super::largest_allowed;

    #[test]
    fn soft_lists_agree_with_counting() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let [first, last, step, most] = [-3..20, -3..20, -4..5, 0..20].map(|range| random.i64(range));
            let counts = (0..30).map(|at| first + at * step).take_while(|count| (last - count) * step >= 0);
            let expected = (step != 0).then(|| counts.filter(|&count| count <= most).fold(-1, i64::max));
            assert_eq!(largest_allowed(&format!("-5, {first}:{last} :{step}"), most), expected);
            let noise =
                String::from_iter((0..random.usize(..12)).flat_map(|_| random.choice(['-', ':', ',', '9', 'é'])));
            assert!(largest_allowed(&noise, most).is_none_or(|count| count <= most));
        }
    }
}
