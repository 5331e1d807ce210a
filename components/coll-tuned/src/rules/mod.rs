//! Decision rules, and the three formats that they are read from.

mod classic;
mod json;
mod native;

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::LazyLock;

use rmpi_base::{Result, bail, error};
use rmpi_coll::{Function, Layout};
use rmpi_mca::suggestion;

use crate::table::{Algorithm, Choice, Facts};

const FILE_LIMIT: u64 = 16 << 20;

/// A choice, and the calls that it is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The collective.
    pub function: Function,
    /// The number of ranks.
    pub ranks: RangeInclusive<usize>,
    /// How they are spread; `None` for any way.
    pub layout: Option<Layout>,
    /// The size of the call.
    pub bytes: RangeInclusive<usize>,
    /// `None` leaves the call to the built-in rules.
    pub choice: Option<Choice>,
    /// The line of its file.
    pub line: usize,
}

/// Rules, of which the first that fits a call applies.
#[derive(Debug)]
pub struct Rules {
    name: String,
    /// Whether sizes are measured as Open MPI does, and not as [`Facts::bytes`].
    open_mpi: bool,
    by_function: Vec<Vec<Rule>>,
}

/// What is wrong with a file, and in which line.
type Fault = (usize, String);

impl Rules {
    /// The defaults, which are parsed when first asked for.
    #[inline]
    pub fn built_in() -> &'static Rules {
        static RULES: LazyLock<Rules> = LazyLock::new(|| {
            Rules::parse("the built-in rules", include_str!("../../default.rules")).expect("the defaults are valid")
        });
        &RULES
    }

    /// Reads a file in any of the formats.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        match File::open(path).and_then(|file| file.take(FILE_LIMIT + 1).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 > FILE_LIMIT => bail!(Arg, "the rules file {name} is larger than 16 MiB"),
            Ok(_) => Self::parse(&name, &String::from_utf8_lossy(&bytes)),
            Err(cause) => bail!(Arg, "cannot read the rules file {name}: {cause}"),
        }
    }

    /// Reads text in any of the formats. Errors and reports call it `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let first = lines(text).next().map_or("", |(_, line)| line).to_ascii_lowercase();
        let open_mpi = !first.starts_with(native::HEADER);
        let rules = match text.find('\0') {
            Some(at) => Err((1 + text[..at].matches('\n').count(), "this is not UTF-8 text".to_owned())),
            None if !open_mpi => native::parse(text),
            None if first.starts_with('{') => json::parse(text),
            None => classic::parse(text),
        };
        let mut by_function = vec![Vec::new(); Function::ALL.len()];
        for rule in rules.map_err(|(line, cause)| error!(Arg, "{name}, line {line}: {cause}"))? {
            by_function[rule.function as usize].push(rule);
        }
        Ok(Self { name: name.to_owned(), open_mpi, by_function })
    }

    /// The text of a file in rmpi's format that holds `rules`.
    pub fn write(rules: &[Rule]) -> String {
        native::write(rules)
    }

    /// Where the rules came from.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The rules of one collective, in order.
    pub fn of(&self, function: Function) -> &[Rule] {
        &self.by_function[function as usize]
    }

    #[inline]
    pub(crate) fn matching(&self, facts: &Facts) -> impl Iterator<Item = &Rule> {
        let bytes = if self.open_mpi { open_mpi_size(facts) } else { facts.bytes };
        self.of(facts.function).iter().filter(move |rule| {
            rule.bytes.contains(&bytes)
                && rule.ranks.contains(&facts.ranks)
                && rule.layout.is_none_or(|layout| layout == facts.layout)
        })
    }
}

fn open_mpi_size(facts: &Facts) -> usize {
    use Function::*;
    match facts.function {
        Allgather | Alltoall | Gather | Scatter => facts.bytes.saturating_mul(facts.ranks),
        Scan | Exscan => facts.unit.saturating_mul(facts.ranks),
        _ => facts.bytes,
    }
}

/// The lines that say something, with their numbers and without comments.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let content = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    (1..).zip(content).filter(|(_, line)| !line.is_empty())
}

const LAYOUTS: [(&str, Option<Layout>); 4] = [
    ("any", None),
    ("single-node", Some(Layout::SingleNode)),
    ("one-per-node", Some(Layout::OnePerNode)),
    ("mixed", Some(Layout::Mixed)),
];

fn layout(word: &str) -> Result<Option<Layout>, String> {
    let found = LAYOUTS.iter().find(|layout| layout.0.eq_ignore_ascii_case(word)).map(|layout| layout.1);
    found.ok_or_else(|| format!("{word:?} is not a layout: expected any, single-node, one-per-node or mixed"))
}

fn function(word: &str) -> Result<Function, String> {
    let names = Function::ALL.iter().map(|function| function.name());
    Function::named(word).ok_or_else(|| format!("there is no collective {word:?}{}", suggestion(word, names)))
}

/// An algorithm by name or number, with default settings; `None` for the built-in choice.
fn choice(function: Function, word: &str) -> Result<Option<Choice>, String> {
    if word == "0" || word.eq_ignore_ascii_case("ignore") {
        return Ok(None);
    }
    Algorithm::find(function, word).map(|algorithm| Some(Choice::new(algorithm))).ok_or_else(|| {
        let known = Algorithm::of(function).map(|algorithm| algorithm.names[0]).chain([("ignore", 0)]);
        let known: Vec<_> = known.map(|(name, number)| format!("{name} ({number})")).collect();
        format!("{} has no algorithm {word:?}: expected {}", function.name(), known.join(", "))
    })
}

/// `choice` with the given settings.
fn tune(choice: Option<Choice>, fanout: usize, segment: usize, requests: usize) -> Option<Choice> {
    let narrow = |value: usize| u32::try_from(value).unwrap_or(u32::MAX);
    choice.map(|choice| Choice { fanout: narrow(fanout), segment, requests: narrow(requests), ..choice })
}

fn bounds(least: usize, most: usize) -> Result<RangeInclusive<usize>, String> {
    if least <= most { Ok(least..=most) } else { Err(format!("the range from {least} to {most} is empty")) }
}

#[cfg(test)]
mod tests;
