//! The table of `rmpirun`'s flags, and the forms of their values.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use rmpi_base::{Result, bail, error};
use rmpi_mca::suggestion;
use rmpi_topology::{Binding, Level};

use super::options::{Command, Options};
use crate::host_name;

/// The most ranks on one node.
pub const RANK_LIMIT: usize = 8192;

type Apply = fn(&mut Options, &[OsString]) -> Result<()>;

pub struct Flag {
    /// One dash or two work for all of them.
    pub names: &'static [&'static str],
    pub values: &'static [&'static str],
    help: &'static str,
    pub apply: Apply,
}

macro_rules! flags {
    ($($($name:literal)|+ $(($($value:literal),+))? => $help:literal, |$o:pat_param, $v:pat_param| $apply:expr;)*) => {
        &[$(Flag {
            names: &[$($name),+],
            values: &[$($($value),+)?],
            help: $help,
            apply: |$o, $v| { $apply; Ok(()) },
        }),*]
    };
}

pub static FLAGS: &[Flag] = flags! {
    "-n" | "-np" | "-c" ("N") => "Run N ranks of this program. The default is one for each core.",
        |o, v| o.app.ranks = Some(count(&v[0].to_string_lossy())?);
    "-N" | "--npernode" | "-ppn" ("N") => "Run N ranks on the node.",
        |o, v| o.per_node = Some(count(&v[0].to_string_lossy())?);
    "--host" | "-H" | "-hosts" ("HOST[:SLOTS]") => "Name this machine, and the most ranks that it may run.",
        |o, v| hosts(o, &v[0].to_string_lossy())?;
    "--hostfile" | "--machinefile" | "-f" ("FILE") => "Refused: rmpirun starts ranks on this machine only.",
        |_, _| Err(error!(Arg, "rmpirun starts ranks on this machine only"))?;
    "--mca" | "--gmca" ("NAME", "VALUE") => "Set a parameter; rmpi-info lists them.",
        |o, v| o.params.push((text(&v[0])?, text(&v[1])?));
    "-x" ("NAME[=VALUE]") => "Set a variable: before the first program for all, otherwise for this one.",
        |o, v| export(o, &v[0])?;
    "-env" ("NAME", "VALUE") => "Set a variable for this program.",
        |o, v| o.app.environment.push(variable(&v[0], &v[1])?);
    "-genv" ("NAME", "VALUE") => "Set a variable for all programs.",
        |o, v| o.environment.push(variable(&v[0], &v[1])?);
    "--wdir" | "-wd" ("DIR") => "Run this program in DIR.",
        |o, v| o.app.directory = Some((&v[0]).into());
    "--path" ("DIRS") => "Look for this program in DIRS first.",
        |o, v| o.app.path = Some(v[0].clone());
    "--bind-to" ("LEVEL") => "Bind to none, hwthread, core, l1cache, l2cache, l3cache, numa or package.",
        |o, v| bind_to(o, &v[0].to_string_lossy().to_ascii_lowercase())?;
    "--map-by" ("LEVEL[:PE=N]") => "Deal ranks to slot, node, a level or ppr:N:LEVEL; PE=N gives each N cores.",
        |o, v| map_by(o, &v[0].to_string_lossy().to_ascii_lowercase())?;
    "--cpu-set" | "--cpu-list" ("CORES") => "Use only these cores, such as 0-3,8, as rmpi-info --topology numbers them.",
        |o, v| o.cpu_set = ranges(&v[0].to_string_lossy())?;
    "--use-hwthread-cpus" => "Count hardware threads instead of cores.",
        |o, _| o.hardware_threads = true;
    "--oversubscribe" => "Run more ranks than --host gives slots.",
        |o, _| o.oversubscribe = Some(true);
    "--nooversubscribe" => "Refuse more ranks than cores.",
        |o, _| o.oversubscribe = Some(false);
    "--report-bindings" | "--display-map" => "Print the CPUs of each rank.",
        |o, _| o.report_bindings = true;
    "--tag-output" | "-prepend-rank" | "-l" => "Start each line with its rank and stream.",
        |o, _| o.style.tagged = true;
    "--merge-stderr-to-stdout" => "Send the ranks' standard error to standard output.",
        |o, _| o.style.merged = true;
    "--stdin" ("RANK") => "Give standard input to RANK, or to none. The default is 0.",
        |o, v| o.stdin = stdin(&v[0].to_string_lossy())?;
    "--timeout" ("SECONDS") => "End the job after this time, with status 110.",
        |o, v| o.timeout = seconds(&v[0])?;
    "--allow-run-as-root" | "-genvall" | "-envall" => "Accepted; this is always so.",
        |_, _| {};
    "--prefix" ("DIR") => "Accepted; only other machines would need it.",
        |_, _| {};
    "--prtemca" | "--pmixmca" ("NAME", "VALUE") => "Accepted, with a warning that it has no effect.",
        |o, v| o.warnings.push(format!("{} has no effect: rmpirun uses neither PRRTE nor PMIx", v[0].display()));
    "--help" | "-h" => "Print this.",
        |o, _| o.instead = Some(Command::Help);
    "--version" | "-V" => "Print the version.",
        |o, _| o.instead = Some(Command::Version);
};

pub fn help() -> String {
    let entry = |flag: &Flag| {
        let usage = format!("{} {}", flag.names.join(", "), flag.values.join(" "));
        format!("  {}\n      {}\n", usage.trim_end(), flag.help)
    };
    let flags: String = FLAGS.iter().map(entry).collect();
    format!("Usage: rmpirun [FLAGS] PROGRAM [ARGUMENTS] [: [FLAGS] PROGRAM [ARGUMENTS]]...\n\n{flags}")
}

/// Splits `NAME=VALUE` at its first `=`.
pub fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

/// A time limit; 0, or MPICH's -1, means none.
pub fn seconds(word: &OsStr) -> Result<Option<Duration>> {
    match word.to_string_lossy().trim().parse() {
        Ok(0.0 | -1.0) => Ok(None),
        Ok(seconds @ 0.0..1e10) => Ok(Some(Duration::from_secs_f64(seconds))),
        _ => bail!(Arg, "expected a number of seconds, not {}", word.display()),
    }
}

fn text(word: &OsStr) -> Result<String> {
    word.to_str().map(str::to_owned).ok_or_else(|| error!(Arg, "{} is not UTF-8", word.display()))
}

fn count(word: &str) -> Result<usize> {
    let count = word.trim().parse().ok().filter(|count| (1..=RANK_LIMIT).contains(count));
    count.ok_or_else(|| error!(Arg, "expected a number from 1 to {RANK_LIMIT}, not {word}"))
}

fn stdin(word: &str) -> Result<Option<u32>> {
    let rank = (word != "none").then(|| word.parse());
    rank.transpose().map_err(|_| error!(Arg, "expected a rank or none, not {word}"))
}

fn ranges(list: &str) -> Result<Vec<(u32, u32)>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some((first.trim().parse().ok()?, last.trim().parse().ok()?))
    };
    list.split(',')
        .map(range)
        .collect::<Option<_>>()
        .ok_or_else(|| error!(Arg, "expected a list like 0-3,8, not {list}"))
}

fn variable(name: &OsStr, value: &OsStr) -> Result<(OsString, OsString)> {
    if name.is_empty() {
        bail!(Arg, "the variable has no name");
    }
    Ok((name.into(), value.into()))
}

fn export(options: &mut Options, word: &OsStr) -> Result<()> {
    let list = if options.apps.is_empty() { &mut options.environment } else { &mut options.app.environment };
    match split_assignment(word) {
        (name, Some(value)) => list.push(variable(name, value)?),
        (name, None) if name.as_bytes().ends_with(b"*") || std::env::var_os(name).is_some() => {}
        (name, None) => options.warnings.push(format!("-x {}: there is no such variable", name.display())),
    }
    Ok(())
}

fn hosts(options: &mut Options, list: &str) -> Result<()> {
    let own = host_name();
    let names = ["localhost", "127.0.0.1", &own, own.split('.').next().unwrap_or_default()];
    for entry in list.split(',') {
        let (host, slots) = entry.split_once(':').map_or((entry, None), |(host, slots)| (host, Some(slots)));
        if !names.iter().any(|name| name.eq_ignore_ascii_case(host.trim())) {
            bail!(Arg, "rmpirun starts ranks on this machine ({own}) only, not on {host}");
        }
        if slots.is_some() || list.contains(',') {
            *options.slots.get_or_insert(0) += slots.map_or(Ok(1), count)?;
        }
    }
    Ok(())
}

/// The level called `word`, or `None` if it is one of `others`.
fn level(word: &str, others: &[&str]) -> Result<Option<Level>> {
    let found = Level::NAMES.iter().find(|(name, _)| *name == word).map(|&(_, level)| level);
    if found.is_none() && !others.contains(&word) {
        let names: Vec<_> = others.iter().copied().chain(Level::NAMES.iter().map(|&(name, _)| name)).collect();
        bail!(Arg, "expected one of {}, not {word}{}", names.join(", "), suggestion(word, names.iter().copied()));
    }
    Ok(found)
}

fn bind_to(options: &mut Options, value: &str) -> Result<()> {
    let mut parts = value.split([':', ',']);
    options.policy.binding = level(parts.next().unwrap_or_default(), &["none"])?.map_or(Binding::None, Binding::To);
    match parts.find(|modifier| !["overload-allowed", "overload", "if-supported"].contains(modifier)) {
        Some(modifier) => bail!(Arg, "unknown modifier {modifier}"),
        None => Ok(()),
    }
}

fn map_by(options: &mut Options, value: &str) -> Result<()> {
    let mut parts = value.split([':', ',']).peekable();
    if parts.next_if_eq(&"ppr").is_some() {
        options.policy.per_object = Some(count(parts.next().unwrap_or_default())?);
    }
    let object = parts.next().filter(|object| !object.is_empty());
    options.policy.map_by = level(object.unwrap_or("slot"), &["slot", "node"])?;
    for modifier in parts {
        match modifier {
            "oversubscribe" | "nooversubscribe" => options.oversubscribe = Some(modifier == "oversubscribe"),
            "hwtcpus" | "corecpus" => options.hardware_threads = modifier == "hwtcpus",
            "span" => {}
            _ => match modifier.strip_prefix("pe=") {
                Some(width) => options.policy.width = Some(count(width)?),
                None => bail!(Arg, "unknown modifier {modifier}"),
            },
        }
    }
    Ok(())
}
