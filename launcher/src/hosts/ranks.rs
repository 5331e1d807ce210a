//! Rank files, in Open MPI's format.

use std::collections::BTreeMap;
use std::path::Path;

use rmpi_base::{Result, bail, error};
use serde::{Deserialize, Serialize};

use super::{Host, file};
use crate::text_file;

const EXAMPLE: &str = "a line looks like `rank 0=node1 slot=0-1` or `rank 1=node1 slot=1:0,2`";

/// Cores that a rank is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cores {
    /// The package in which they are counted, if not in the whole host.
    pub package: Option<u32>,
    /// The first and the last, unless all are meant.
    pub span: Option<(u32, u32)>,
}

/// The host and the cores of each rank. `+n2` is the third of `offered`.
pub fn read(path: &Path, offered: &[Host]) -> Result<Vec<(Host, Vec<Cores>)>> {
    parse(path, &text_file::read("rank file", path)?, offered)
}

fn parse(path: &Path, text: &str, offered: &[Host]) -> Result<Vec<(Host, Vec<Cores>)>> {
    let mut ranks = BTreeMap::new();
    text_file::each_line(path, text, |line, _| {
        let line = line.split('#').next().unwrap_or_default().replace('=', " = ");
        let is = |word: &str, keys: &[&str]| keys.iter().any(|key| key.eq_ignore_ascii_case(word));
        let (rank, host, slots) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => return Ok(()),
            [key, rank, "=", host, slot, "=", ref slots @ ..] if is(key, &["rank"]) && is(slot, &["slot", "slots"]) => {
                (rank, host, slots.concat())
            }
            _ => bail!(Arg, "{EXAMPLE}"),
        };
        let rank: usize = rank.parse().map_err(|_| error!(Arg, "{rank:.80} is not a rank; {EXAMPLE}"))?;
        let host = match host.strip_prefix("+n").or(host.strip_prefix("+N")) {
            Some(index) => (index.parse().ok().and_then(|index: usize| offered.get(index)).cloned())
                .ok_or_else(|| error!(Arg, "{host:.80} is none of the job's {} hosts", offered.len()))?,
            None => file::parse_entry(host)?,
        };
        let cores = cores(&slots).ok_or_else(|| error!(Arg, "`{slots:.80}` is not a list of cores; {EXAMPLE}"))?;
        match ranks.insert(rank, (host, cores)) {
            Some(_) => bail!(Arg, "rank {rank} has a line already"),
            None => Ok(()),
        }
    })?;
    match (0..).zip(ranks.keys()).find(|(expected, rank)| expected != *rank) {
        Some((missing, _)) => bail!(Arg, "{}: there is no line for rank {missing}", path.display()),
        None => Ok(ranks.into_values().collect()),
    }
}

/// Reads `0-2,5`, `1:0-2`, `1:*` or `0:1;1:0`.
fn cores(slots: &str) -> Option<Vec<Cores>> {
    let mut all = Vec::new();
    for part in slots.split(';') {
        let (package, list) = match part.split_once(':') {
            Some((package, list)) => (Some(package.parse().ok()?), list),
            None => (None, part),
        };
        for item in list.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let span = first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first <= last);
            all.push((span.is_some() || item == "*").then_some(Cores { package, span })?);
        }
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_files_give_cores_or_a_message() {
        for text in
            text_file::noise("rank 0=h slot=|rank 0=h slot=0|rank 1=+n|0|1| slot=|-|:|;|,|*|=| |\n|#|é|9999999999", 6)
        {
            match parse(Path::new("f"), &text, &[Host::default()]) {
                Ok(ranks) => assert!(ranks.iter().all(|(_, cores)| !cores.is_empty())),
                Err(error) => assert!(error.to_string().starts_with("f:")),
            }
        }
    }
}
