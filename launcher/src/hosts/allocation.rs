//! The hosts that Slurm or PBS has given to this job.

use std::env;
use std::iter::repeat_n;
use std::path::Path;

use rmpi_base::{Result, bail, error};
use rmpi_boot::JOB_VARIABLE;

use super::{HOST_LIMIT, Host, RANK_LIMIT, file};

/// The entries of the allocation. A launcher that a rank has started is not given its parent's hosts.
pub fn read() -> Result<Option<Vec<Host>>> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty() && env::var_os(JOB_VARIABLE).is_none());
    if let Some(list) = variable("SLURM_JOB_NODELIST").or_else(|| variable("SLURM_NODELIST")) {
        let Some(names) = expand_names(&list) else { bail!(Arg, "cannot read Slurm's list of hosts: {list:.80}") };
        // Inside a step, the first may describe only some of the job's nodes.
        let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"].into_iter();
        let counts = counts.filter_map(|name| expand_counts(&variable(name)?)).find(|it| it.len() == names.len());
        let host = |(at, name): (usize, &String)| Host::new(name, counts.as_ref().map(|counts| counts[at]));
        return Ok(Some(names.iter().enumerate().map(host).collect()));
    }
    let Some(path) = variable("PBS_NODEFILE") else { return Ok(None) };
    let entries = file::read(Path::new(&path)).map_err(|error| error!(Arg, "PBS_NODEFILE: {error}"))?.entries;
    Ok(Some(entries.into_iter().map(|host| Host { slots: host.slots.or(Some(1)), stated: true, ..host }).collect()))
}

/// Reads `login,n[01-03,07],r[1-2]c[1-2]`.
fn expand_names(list: &str) -> Option<Vec<String>> {
    let (mut names, mut inside) = (Vec::new(), false);
    let outer_comma = |letter| {
        inside = letter == '[' || (inside && letter != ']');
        letter == ',' && !inside
    };
    for pattern in list.trim().split(outer_comma) {
        let mut parts = pattern.split('[');
        let mut found = vec![parts.next()?.to_owned()];
        for part in parts {
            let (ranges, suffix) = part.split_once(']')?;
            let mut numbers = Vec::new();
            for range in ranges.split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let (width, first, last) = (first.len(), first.parse::<u32>().ok()?, last.parse::<u32>().ok()?);
                let count = numbers.len() + last.checked_sub(first)? as usize + 1;
                if names.len() + found.len() * count > HOST_LIMIT || found[0].len() + width + suffix.len() > 255 {
                    return None;
                }
                numbers.extend((first..=last).map(|number| format!("{number:0width$}{suffix}")));
            }
            found = found.iter().flat_map(|start| numbers.iter().map(move |end| format!("{start}{end}"))).collect();
        }
        names.extend(found);
    }
    names.iter().all(|name| file::check_name(name).is_ok()).then_some(names)
}

/// Reads `4(x2),1`.
fn expand_counts(list: &str) -> Option<Vec<usize>> {
    let mut counts = Vec::new();
    for item in list.trim().split(',') {
        let (count, times) = item.strip_suffix(')').map_or(Some((item, "1")), |item| item.split_once("(x"))?;
        let times = times.parse().ok().filter(|&times| times <= HOST_LIMIT - counts.len())?;
        counts.extend(repeat_n(count.parse::<usize>().ok()?.min(RANK_LIMIT), times));
    }
    Some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_lists_expand() {
        let names = expand_names("login,n[09-11,7],r[1-2]c[1-2].x").unwrap();
        assert_eq!(names.join(" "), "login n09 n10 n11 n7 r1c1.x r1c2.x r2c1.x r2c2.x");
        assert_eq!(expand_counts("4(x2),1"), Some(vec![4, 4, 1]));
        assert_eq!(expand_names("n[1-9999]c[1-9999]"), None);
    }

    #[test]
    fn random_lists_are_refused_or_expand_fully() {
        let words = ["n", "[", "]", ",", "-", "1", "03", "4000000000", "(x", ")", "é"];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..50_000 {
            let text: String = (0..random.usize(..9)).map(|_| words[random.usize(..words.len())]).collect();
            assert!(expand_names(&text).is_none_or(|names| !names.concat().contains(['[', ']', ','])));
            assert!(expand_counts(&text).is_none_or(|counts| counts.len() <= HOST_LIMIT));
        }
    }
}
