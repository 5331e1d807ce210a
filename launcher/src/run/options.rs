//! `rmpirun`'s command line. MPI's conventions (`-np`, `:`, flags with two values) fit no parser library.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use rmpi_base::{Result, bail, error};
use rmpi_mca::suggestion;
use rmpi_topology::Policy;

use super::flags::{self, FLAGS};
use crate::hosts::{Host, Mapping};
use crate::output::{Archive, Style};

#[derive(Debug)]
pub enum Command {
    Run(Box<Options>),
    Help,
    Version,
    /// For the launcher with this process id, or for all.
    Status(Option<u32>),
}

/// One of the job's programs, with the flags that apply to it alone.
#[derive(Debug, Default)]
pub struct App {
    pub ranks: Option<usize>,
    pub hosts: Vec<Host>,
    pub environment: Vec<(OsString, OsString)>,
    pub directory: Option<PathBuf>,
    pub path: Option<OsString>,
    pub command: Vec<OsString>,
}

#[derive(Debug, Default)]
pub struct Options {
    /// The command line as it was typed.
    pub words: Vec<OsString>,
    pub apps: Vec<App>,
    /// The program whose flags are being read.
    pub app: App,
    /// Set by a flag that is answered without a job.
    pub instead: Option<Command>,
    pub environment: Vec<(OsString, OsString)>,
    pub params: Vec<(String, String)>,
    pub tune: Vec<PathBuf>,
    pub policy: Policy,
    pub mapping: Mapping,
    pub hostfile: Option<PathBuf>,
    pub rankfile: Option<PathBuf>,
    /// Whether this machine is to run no rank.
    pub elsewhere: bool,
    pub dry_run: bool,
    pub prefix: Option<PathBuf>,
    /// The variables that are named for all programs: at first only by `-x` without a value.
    pub exported: Vec<OsString>,
    pub hardware_threads: bool,
    /// Inclusive ranges of cores.
    pub cpu_set: Vec<(u32, u32)>,
    pub report_bindings: bool,
    pub style: Style,
    pub archive: Option<Archive>,
    pub stdin: Option<u32>,
    pub timeout: Option<Duration>,
    pub warnings: Vec<String>,
}

impl Options {
    pub fn parse(words: impl Iterator<Item = OsString>) -> Result<Command> {
        let mut options = Options { words: words.collect(), stdin: Some(0), ..Options::default() };
        let mut words = options.words.clone().into_iter();
        if let Some(limit) = env::var_os("MPIEXEC_TIMEOUT").filter(|limit| !limit.is_empty()) {
            options.timeout = flags::seconds(&limit).map_err(|error| error.context("MPIEXEC_TIMEOUT"))?;
        }
        loop {
            let program = loop {
                match words.next() {
                    Some(word) if word == "--" => break words.next(),
                    Some(word) if word.as_encoded_bytes().starts_with(b"-") => options.flag(word, &mut words)?,
                    word => break word.filter(|word| word != ":"),
                }
                match options.instead.take() {
                    Some(Command::Status(_)) => return words.next().map(process_id).transpose().map(Command::Status),
                    Some(command) => return Ok(command),
                    None => {}
                }
            };
            let Some(program) = program else { bail!(Arg, "no program to run; see rmpirun --help") };
            let mut more = false;
            let arguments = words.by_ref().take_while(|word| {
                more = word == ":";
                !more
            });
            options.app.command.insert(0, program);
            options.app.command.extend(arguments);
            options.apps.push(std::mem::take(&mut options.app));
            if !more {
                return Ok(Command::Run(Box::new(options)));
            }
        }
    }

    fn flag(&mut self, word: OsString, rest: &mut impl Iterator<Item = OsString>) -> Result<()> {
        let (typed, attached) = flags::split_assignment(&word);
        let typed = typed.to_string_lossy();
        let name = typed.trim_start_matches('-');
        let spellings = || FLAGS.iter().flat_map(|flag| flag.names.iter().map(move |&name| (name, flag)));
        let Some((_, flag)) = spellings().find(|(spelling, _)| spelling.trim_start_matches('-') == name) else {
            let hint = suggestion(&typed, spellings().map(|(spelling, _)| spelling));
            bail!(Arg, "unknown flag {typed}{}", if hint.is_empty() { "; see rmpirun --help" } else { &hint });
        };
        let mut given = attached.map(OsString::from).into_iter().chain(rest);
        let mut values = Vec::new();
        for _ in flag.values {
            let value = given.next().ok_or_else(|| error!(Arg, "{typed} needs {}", flag.values.join(" and ")))?;
            // MPICH's `-env NAME VALUE` may also be written `-env NAME=VALUE`.
            if let (name, Some(value)) = flags::split_assignment(&value)
                && values.is_empty()
                && flag.values.len() == 2
            {
                values = vec![name.into(), value.into()];
                break;
            }
            values.push(value);
        }
        if attached.is_some() && values.is_empty() {
            bail!(Arg, "{typed} takes no value");
        }
        (flag.apply)(self, &values).map_err(|error| error.context(typed))
    }
}

fn process_id(word: OsString) -> Result<u32> {
    let id = word.to_string_lossy().trim().parse();
    id.map_err(|_| error!(Arg, "--status: expected the process id of an rmpirun, not {}", word.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_command_lines_give_a_job_or_a_message() {
        let values = "2 0 -1 : -- = a=b ppr:2 ppr:1:core:PE=2 core:pe= none localhost:2 , 1e99 0-1 prog é".split(' ');
        let words: Vec<_> = FLAGS.iter().map(|flag| flag.names[0]).chain(values.clone()).chain(values).collect();
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let line: Vec<_> = (0..random.usize(..7)).map(|_| words[random.usize(..words.len())].into()).collect();
            match Options::parse(line.into_iter()) {
                Ok(Command::Run(options)) => assert!(options.apps.iter().all(|app| !app.command.is_empty())),
                Ok(_) => {}
                Err(error) => assert!(!error.to_string().is_empty()),
            }
        }
    }
}
