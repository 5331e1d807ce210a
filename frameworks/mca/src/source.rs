//! Where values come from: the environment and parameter files.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use rmpi_base::{Result, bail, error};

use crate::param::{List, Param};

/// What a parameter's name is prefixed with in the environment.
pub const ENV_PREFIX: &str = "RMPI_MCA_";
const OPEN_MPI_PREFIX: &str = "OMPI_MCA_";
const FILE_LIMIT: u64 = 1 << 20;

pub(crate) static PARAM_FILES: Param<List> = Param::new(
    "mca_base_param_files",
    List(""),
    "Parameter files to read instead of the usual ones, the strongest first; or none.",
);

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Nobody set it.
    Default,
    /// `--mca`.
    CommandLine,
    /// This environment variable.
    Environment(String),
    /// This line of this file.
    File(PathBuf, usize),
    /// It follows from a name in this framework's list.
    Implied(&'static str),
}

impl Source {
    /// Whether Open MPI's `mpirun` may have set this for its own use, as it does with dozens of names.
    pub(crate) fn is_open_mpis_launcher(&self) -> bool {
        matches!(self, Source::Environment(variable) if variable.starts_with(OPEN_MPI_PREFIX))
            && env::var_os("OMPI_COMM_WORLD_SIZE").is_some()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Default => f.write_str("default"),
            Source::CommandLine => f.write_str("command line"),
            Source::Environment(variable) => write!(f, "environment variable {variable}"),
            Source::File(path, line) => write!(f, "{}:{line}", path.display()),
            Source::Implied(framework) => write!(f, "implied by the {framework} list"),
        }
    }
}

/// A name and a value, as the user wrote them.
#[derive(Clone)]
pub struct Assignment {
    /// In lower case.
    pub name: String,
    /// The value.
    pub text: String,
    /// Where it stands.
    pub source: Source,
}

impl Assignment {
    /// Takes the name in either case.
    pub fn new(name: &str, text: &str, source: Source) -> Self {
        Self { name: name.trim().to_ascii_lowercase(), text: text.to_owned(), source }
    }
}

/// The assignments in the environment, the strongest first.
pub(crate) fn environment() -> Result<Vec<Assignment>> {
    let mut found = Vec::new();
    for (variable, text) in env::vars_os() {
        let variable = variable.to_string_lossy();
        let own = variable.strip_prefix(ENV_PREFIX);
        let Some(name) = own.or(variable.strip_prefix(OPEN_MPI_PREFIX)) else { continue };
        let Some(text) = text.to_str() else { bail!(Arg, "the value of {variable} is not UTF-8") };
        found.push((own.is_none(), Assignment::new(name, text, Source::Environment(variable.to_string()))));
    }
    found.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
    Ok(found.into_iter().map(|(_, assignment)| assignment).collect())
}

/// The assignments in the `named` files or else in the usual ones, the strongest first.
pub(crate) fn files(named: &[String]) -> Result<Vec<Assignment>> {
    let mut paths: Vec<_> = named.iter().filter(|name| *name != "none").map(PathBuf::from).collect();
    if named.is_empty() {
        let directory = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let user = directory("XDG_CONFIG_HOME").or_else(|| Some(directory("HOME")?.join(".config")));
        paths.extend(user.into_iter().chain(["/etc".into()]).map(|base| base.join("rmpi/mca-params.conf")));
    }
    let mut found = Vec::new();
    for path in paths {
        let mut bytes = Vec::new();
        match File::open(&path).and_then(|file| file.take(FILE_LIMIT + 1).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 > FILE_LIMIT => bail!(Arg, "{} is larger than 1 MiB", path.display()),
            Ok(_) => found.extend(parse_file(&path, &String::from_utf8_lossy(&bytes))?.into_iter().rev()),
            // A home that this user cannot enter, as after `su`, holds no file of theirs.
            Err(cause) if named.is_empty() && (cause.kind() == ErrorKind::NotFound || !path.exists()) => {}
            Err(cause) => bail!(Arg, "cannot read the parameter file {}: {cause}", path.display()),
        }
    }
    Ok(found)
}

pub(crate) fn parse_file(path: &Path, content: &str) -> Result<Vec<Assignment>> {
    let mut found = Vec::new();
    for (line, number) in content.trim_start_matches('\u{feff}').lines().zip(1..) {
        let source = Source::File(path.to_owned(), number);
        let comment = line.match_indices('#').find(|&(at, _)| at == 0 || line[..at].ends_with(char::is_whitespace));
        let line = comment.map_or(line, |(at, _)| &line[..at]).trim();
        if line.contains(['\0', '\r', char::REPLACEMENT_CHARACTER]) {
            bail!(Arg, "{source}: save the file as UTF-8, with LF or CRLF line ends");
        }
        if line.is_empty() {
            continue;
        }
        let (name, text) = line
            .split_once('=')
            .filter(|(name, _)| name.split_whitespace().count() == 1)
            .ok_or_else(|| error!(Arg, "{source}: expected `name = value`, found {line:.80}"))?;
        let text = text.trim();
        let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
        found.push(Assignment::new(name, unquoted.unwrap_or(text), source));
    }
    Ok(found)
}
