//! How findings are told: at once, since the job may not live to its end, and once for each set of places.

use std::fmt::Write;
use std::hash::{BuildHasher, Hasher};
use std::io::Write as _;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashSet};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, bind, socket_with};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::{FATAL, Place, setting};
use crate::engine::{Engine, or_abort};
use crate::sync::lock;

/// The exit status of a job that a finding ends.
const STATUS: i32 = 36;
/// A rank spends at most so many descriptors on keeping others from repeating its findings.
const NAMED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Severity {
    /// The job cannot go on.
    Fatal,
    /// The standard forbids it.
    Error,
    /// It is allowed, or harmless on any one kind of machine.
    Warning,
}

/// One rank's part in a finding: the rank, its call, and what that does.
pub(super) type Part<'a> = (u32, &'a Place, String);

/// How many errors and warnings were printed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub errors: u64,
    pub warnings: u64,
}

static TOLD: Mutex<FxHashSet<u64>> = Mutex::new(FxHashSet::with_hasher(FxBuildHasher));
static TALLY: Mutex<Tally> = Mutex::new(Tally { errors: 0, warnings: 0 });

/// Prints a finding, unless a rank on this host has printed it for the same places.
pub(super) fn report(severity: Severity, headline: &str, parts: &[Part]) {
    let places: Vec<_> = parts.iter().map(|part| part.1).collect();
    let key = FxBuildHasher.hash_one((headline, places));
    if lock(&TOLD).insert(key) && (severity == Severity::Fatal || is_first_on_host(key)) {
        print(severity, headline, parts.iter().map(|(rank, place, deed)| format!("rank {rank}: {place} {deed}")));
    }
}

/// Only one socket of a host can have a name, so the ranks need no word with each other. Nothing can connect to it.
fn is_first_on_host(key: u64) -> bool {
    static NAMES: Mutex<Vec<OwnedFd>> = Mutex::new(Vec::new());
    let mut names = lock(&NAMES);
    let claim = || {
        let mut name = SipHasher13::new_with_key(&or_abort(Engine::get()).job().secret);
        name.write_u64(key);
        let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let name = SocketAddrUnix::new_abstract_name(format!("rmpi-check-{:x}", name.finish()).as_bytes())?;
        bind(&socket, &name).map(|()| socket)
    };
    let claimed = claim().map(|socket| (names.len() < NAMED).then(|| names.push(socket)));
    claimed != Err(Errno::ADDRINUSE)
}

pub(super) fn print(severity: Severity, headline: &str, lines: impl Iterator<Item = String>) {
    let is_error = severity != Severity::Warning;
    let mut text = format!("rmpi: check: {}: {headline}\n", if is_error { "error" } else { "warning" });
    lines.for_each(|line| _ = writeln!(text, "  {}", line.trim_end()));
    // One write keeps the lines together among those of other ranks.
    _ = std::io::stderr().write_all(text.as_bytes());
    if severity == Severity::Fatal || is_error && setting(&FATAL) {
        crate::life::abort(STATUS, &format!("check: {headline}"));
    }
    let mut tally = lock(&TALLY);
    *if is_error { &mut tally.errors } else { &mut tally.warnings } += 1;
}

/// What this rank has printed since it was last asked.
pub(super) fn tally() -> Tally {
    std::mem::take(&mut lock(&TALLY))
}

/// `1 error`, `2 errors`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
