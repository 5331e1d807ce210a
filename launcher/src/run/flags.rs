//! The table of `rmpirun`'s flags, and the forms of their values.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use rmpi_base::{Result, bail, error};
use rmpi_mca::suggestion;
use rmpi_topology::{Binding, Level};

use super::options::{Command, Options};
use crate::hosts::{self, JOB_LIMIT};
use crate::output::Archive;

type Apply = fn(&mut Options, &[OsString]) -> Result<()>;

pub struct Flag {
    /// One dash or two work for all of them.
    pub names: &'static [&'static str],
    pub values: &'static [&'static str],
    pub help: &'static str,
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
    "-n" | "-np" | "-c" ("N") => "Run N ranks of this program. The default fills the slots, or the cores.",
        |o, v| o.app.ranks = Some(count(&v[0].to_string_lossy())?);
    "-N" | "--npernode" | "-ppn" ("N") => "Run N ranks on each host.",
        |o, v| o.mapping.per_node = Some(count(&v[0].to_string_lossy())?);
    "--pernode" => "Run one rank on each host.",
        |o, _| o.mapping.per_node = Some(1);
    "--host" | "-H" | "-hosts" ("HOST[:SLOTS],...") => "Use these hosts: for all programs, unless a later one has a list.",
        |o, v| o.app.hosts.extend(hosts::parse_list(&v[0].to_string_lossy())?);
    "--hostfile" | "--machinefile" | "-f" ("FILE") => "Use the hosts of FILE, whose lines read `HOST slots=N` or `HOST:N`.",
        |o, v| hostfile(o, &v[0])?;
    "--rankfile" | "-rf" ("FILE") => "Put each rank on the host and cores that FILE gives, in lines like `rank 0=HOST slot=0-1`.",
        |o, v| o.rankfile = Some((&v[0]).into());
    "--nolocal" => "Run no rank on this machine.",
        |o, _| o.elsewhere = true;
    "--rank-by" ("slot|node") => "Number the ranks host after host, or across the hosts in turn.",
        |o, v| o.mapping.rank_by_node = Some(rank_by(&v[0].to_string_lossy().to_ascii_lowercase())?);
    "--dry-run" | "--do-not-launch" => "Print the ranks of each host, and start nothing.",
        |o, _| o.dry_run = true;
    "-launcher-exec" | "-bootstrap-exec" ("PROGRAM") => "Reach other hosts with PROGRAM: the parameter plm_ssh_agent.",
        |o, v| o.params.push(("plm_ssh_agent".into(), text(&v[0])?));
    "--mca" | "--gmca" ("NAME", "VALUE") => "Set a parameter; rmpi-info lists them.",
        |o, v| o.params.push((text(&v[0])?, text(&v[1])?));
    "--tune" ("FILE,...") => "Take --mca and -x flags from these files.",
        |o, v| o.tune.extend(v[0].as_bytes().split(|&byte| byte == b',').map(|path| OsStr::from_bytes(path).into()));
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
    "--argument" ("WORD") => "Give this program WORD ahead of its other arguments. It may be a colon.",
        |o, v| o.app.command.push(v[0].clone());
    "--bind-to" ("LEVEL") => "Bind to none, hwthread, core, l1cache, l2cache, l3cache, numa or package.",
        |o, v| bind_to(o, &v[0].to_string_lossy().to_ascii_lowercase())?;
    "--map-by" ("LEVEL[:PE=N]") => "Deal ranks to slot, node, a level or ppr:N:LEVEL; PE=N gives each N cores.",
        |o, v| map_by(o, &v[0].to_string_lossy())?;
    "--cpu-set" | "--cpu-list" ("CORES") => "Use only these cores, such as 0-3,8, as rmpi-info --topology numbers them.",
        |o, v| o.cpu_set = ranges(&v[0].to_string_lossy())?;
    "--use-hwthread-cpus" => "Count hardware threads instead of cores.",
        |o, _| o.hardware_threads = true;
    "--oversubscribe" => "Run more ranks than the hosts have slots.",
        |o, _| o.mapping.oversubscribe = Some(true);
    "--nooversubscribe" => "Refuse more ranks than slots or cores.",
        |o, _| o.mapping.oversubscribe = Some(false);
    "--report-bindings" | "--display-map" => "Print the CPUs of each rank.",
        |o, _| o.report_bindings = true;
    "--tag-output" | "-prepend-rank" | "-l" => "Start each line with its rank and stream.",
        |o, _| o.style.tagged = true;
    "--merge-stderr-to-stdout" => "Send the ranks' standard error to standard output.",
        |o, _| o.style.merged = true;
    "--output-filename" ("DIR[:nocopy,nojobid]") => "Also write each rank's output to DIR/1/rank.N/stdout and stderr.",
        |o, v| o.archive = Some(Archive::new(&v[0])?);
    "--stdin" ("RANK") => "Give standard input to RANK, or to none. The default is 0.",
        |o, v| o.stdin = stdin(&v[0].to_string_lossy())?;
    "--timeout" ("SECONDS") => "End the job after this time, with status 110 and a report on its ranks.",
        |o, v| o.timeout = seconds(&v[0])?;
    "--check" => "Report the program's latent errors in its use of MPI: the parameter mpi_check.",
        |o, _| o.params.push(("mpi_check".into(), "true".into()));
    "--profile" => "Report where the time in MPI goes, and write a page on it: the parameter mpi_profile.",
        |o, _| o.params.push(("mpi_profile".into(), "true".into()));
    "--status" => "Print what the ranks of your running jobs wait for. A process id may follow, to choose one rmpirun.",
        |o, _| o.instead = Some(Command::Status(None));
    "--allow-run-as-root" | "-genvall" | "-envall" => "Accepted; this is always so.",
        |_, _| {};
    "--prefix" ("DIR") => "On other hosts, run DIR/bin/rmpirun instead of this one's path.",
        |o, v| o.prefix = Some((&v[0]).into());
    "--prtemca" | "--pmixmca" ("NAME", "VALUE") => "As --mca for the names of plm; others have no effect, and draw a warning.",
        |o, v| foreign_param(o, text(&v[0])?, text(&v[1])?);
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
    let count = word.trim().parse().ok().filter(|count| (1..=JOB_LIMIT).contains(count));
    count.ok_or_else(|| error!(Arg, "expected a number from 1 to {JOB_LIMIT}, not {word}"))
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
        (name, None) if name.as_bytes().ends_with(b"*") || std::env::var_os(name).is_some() => {
            options.exported.push(name.into())
        }
        (name, None) => options.warnings.push(format!("-x {}: there is no such variable", name.display())),
    }
    Ok(())
}

fn hostfile(options: &mut Options, path: &OsStr) -> Result<()> {
    if options.hostfile.replace(path.into()).is_some_and(|earlier| earlier != path) {
        bail!(Arg, "a job has one hostfile; give each program its hosts with --host");
    }
    Ok(())
}

fn foreign_param(options: &mut Options, name: String, value: String) {
    if name.starts_with("plm") {
        options.params.push((name, value));
    } else {
        options.warnings.push(format!("{name} has no effect: rmpirun uses neither PRRTE nor PMIx"));
    }
}

fn rank_by(word: &str) -> Result<bool> {
    match word {
        "slot" | "node" => Ok(word == "node"),
        _ => bail!(Arg, "expected slot or node, not {word}"),
    }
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
    const RANKFILE: &str = "rankfile:file=";
    if let Some((_, path)) = value.split_at_checked(RANKFILE.len()).filter(|it| it.0.eq_ignore_ascii_case(RANKFILE)) {
        options.rankfile = Some(path.into());
        return Ok(());
    }
    let value = value.to_ascii_lowercase();
    let mut parts = value.split([':', ',']).peekable();
    if parts.next_if_eq(&"ppr").is_some() {
        options.policy.per_object = Some(count(parts.next().unwrap_or_default())?);
    }
    let object = parts.next().filter(|object| !object.is_empty());
    options.policy.map_by = level(object.unwrap_or("slot"), &["slot", "node"])?;
    options.mapping.patterned = options.policy.per_object.is_some();
    options.mapping.by_node = object == Some("node") && !options.mapping.patterned;
    for modifier in parts {
        match modifier {
            "oversubscribe" | "nooversubscribe" => options.mapping.oversubscribe = Some(modifier == "oversubscribe"),
            "hwtcpus" | "corecpus" => options.hardware_threads = modifier == "hwtcpus",
            "nolocal" => options.elsewhere = true,
            "span" => {
                (options.mapping.by_node, options.mapping.rank_by_node) =
                    (true, options.mapping.rank_by_node.or(Some(false)))
            }
            _ => match modifier.strip_prefix("pe=") {
                Some(width) => options.policy.width = Some(count(width)?),
                None => bail!(Arg, "unknown modifier {modifier}"),
            },
        }
    }
    Ok(())
}
