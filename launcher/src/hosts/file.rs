//! Hostfiles in Open MPI's and MPICH's dialects, and the lists of `--host`.

use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;

use rmpi_base::{Result, bail, error};
use rmpi_mca::suggestion;

use super::{Host, RANK_LIMIT};
use crate::text_file;
use crate::tree::Address;

const EXAMPLE: &str = "a line looks like `node1`, `node1:4` or `user@node1 slots=4`";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Hostfile {
    pub entries: Vec<Host>,
    /// The hosts marked with `^`.
    pub excluded: Vec<Address>,
}

pub fn read(path: &Path) -> Result<Hostfile> {
    parse(path, &text_file::read("hostfile", path)?)
}

fn parse(path: &Path, text: &str) -> Result<Hostfile> {
    let (mut file, mut in_comment) = (Hostfile::default(), false);
    text_file::each_line(path, text, |line, _| {
        let line = uncomment(line, &mut in_comment);
        let (excluded, line) = line.trim().strip_prefix('^').map_or((false, line.trim()), |rest| (true, rest));
        if !line.is_empty() {
            let host = parse_line(line).map_err(|why| error!(Arg, "{why}; {EXAMPLE}"))?;
            if excluded { file.excluded.push(host.address) } else { file.entries.push(host) }
        }
        Ok(())
    })?;
    if in_comment {
        bail!(Arg, "{}: a comment that starts with /* has no end", path.display());
    }
    Ok(file)
}

/// `line` without `#`, `//` and `/* */` comments.
fn uncomment(mut line: &str, in_comment: &mut bool) -> String {
    let mut kept = String::new();
    while let Some(next) = line.chars().next() {
        if let Some(rest) = line.strip_prefix(if *in_comment { "*/" } else { "/*" }) {
            (line, *in_comment) = (rest, !*in_comment);
            kept.push(' ');
        } else if !*in_comment && (next == '#' || line.starts_with("//")) {
            break;
        } else {
            kept.extend((!*in_comment).then_some(next));
            line = &line[next.len_utf8()..];
        }
    }
    kept
}

fn parse_line(line: &str) -> Result<Host> {
    const KEYS: [&str; 5] = ["slots", "max_slots", "user", "username", "port"];
    let tighten = |line: &str, sign| line.split(sign).map(str::trim).collect::<Vec<_>>().join(sign);
    let line = tighten(&tighten(line, "="), ":");
    let mut words = line.split_whitespace().peekable();
    let mut host = parse_entry(words.next().unwrap_or_default())?;
    if host.address.name.parse::<IpAddr>().is_ok() {
        // As in /etc/hosts, names may follow an address.
        while words.next_if(|word| word.starts_with(char::is_alphabetic) && check_name(word).is_ok()).is_some() {}
    }
    for word in words {
        let Some((key, value)) = word.split_once('=') else { bail!(Arg, "unexpected {word:.80}") };
        match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "slot" | "cpu" | "count" => (host.slots, host.stated) = (Some(slots(value)?), true),
            "max_slots" | "slots_max" | "max_cpu" | "cpu_max" | "max_count" | "count_max" => {
                host.most = Some(slots(value)?)
            }
            "user" | "username" | "user_name" => host.address.user = Some(check_name(value)?),
            "port" => host.address.port = Some(value.parse().map_err(|_| error!(Arg, "{value:.80} is not a port"))?),
            "ifhn" => bail!(Arg, "choose the network with --mca btl_ofi_if_include instead of ifhn"),
            key => bail!(Arg, "unknown setting {key:.80}{}", suggestion(key, KEYS)),
        }
    }
    host.slots = host.slots.or(host.most);
    if host.most.is_some_and(|most| host.slots > Some(most)) {
        bail!(Arg, "there are more slots than max_slots");
    }
    Ok(host)
}

/// Reads `a,b:2,user@c`.
pub fn parse_list(list: &str) -> Result<Vec<Host>> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let hosts: Vec<_> = entries.map(parse_entry).collect::<Result<_>>()?;
    if hosts.is_empty() {
        bail!(Arg, "expected a list like node1,node2:4");
    }
    Ok(hosts)
}

/// Reads `[USER@]HOST[:SLOTS]`. An IPv6 address needs brackets only before slots.
pub fn parse_entry(entry: &str) -> Result<Host> {
    let (user, rest) = entry.rsplit_once('@').map_or((None, entry), |(user, rest)| (Some(user), rest));
    let is_address = |text: &str| text.split('%').next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    let (name, count) = match rest.rsplit_once(':') {
        Some((name, count)) if !is_address(rest) && !rest.ends_with(']') => (name, Some(slots(count)?)),
        _ => (rest, None),
    };
    let name = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name);
    check_name(&if is_address(name) { name.replace([':', '%'], "0") } else { name.to_owned() })?;
    let mut host = Host::new(name, count);
    host.address.user = user.map(check_name).transpose()?;
    Ok(host)
}

/// Names go onto the remote shell's command line, where they must be neither options nor syntax.
pub fn check_name(name: &str) -> Result<String> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if !plain || !(1..256).contains(&name.len()) || name.starts_with('-') {
        bail!(Arg, "`{:.80}` is not the name of a host or user", name.escape_debug().to_string());
    }
    Ok(name.to_owned())
}

fn slots(word: &str) -> Result<usize> {
    let slots = word.parse().ok().filter(|&slots| slots <= RANK_LIMIT);
    slots.ok_or_else(|| error!(Arg, "expected from 0 to {RANK_LIMIT} slots, not `{word:.80}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let show = |Host { address, slots, .. }: Host| {
            let (user, slots) = (address.user.map(|user| user + "@"), slots.map(|slots| format!("*{slots}")));
            user.unwrap_or_default() + &address.name + &slots.unwrap_or_default()
        };
        match parse(Path::new("f"), text) {
            Ok(file) => file.entries.into_iter().map(show).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn ordinary_spellings_are_read() {
        for (text, expected) in [
            ("\u{feff}h\r\n\r\n  h:4 # four\r\nh\tSLOTS = 4", "h h*4 h*4"),
            ("u@h cpu=2 max-slots=3\nh : 2 user=v\nh max_slots=5\n^g", "u@h*2 v@h*2 h*5"),
            ("[::1]\n[fe80::1%eth0]:2\nfd00::7 slots=3", "::1 fe80::1%eth0*2 fd00::7*3"),
            ("10.0.0.1 node1 node1.test slots=2", "10.0.0.1*2"),
            ("a /* b\nc */ d // e\n# /*\nf", "a d f"),
        ] {
            assert_eq!(shown(text), expected);
        }
    }

    #[test]
    fn a_bad_line_is_named_with_an_example() {
        for (line, part) in [
            ("h 4", "unexpected 4"),
            ("h:four", "not `four`"),
            ("h sltos=4", "did you mean slots?"),
            ("h slots=4 max_slots=2", "max_slots"),
            ("-oProxyCommand", "not the name"),
            ("h;true", "not the name"),
            ("a,b", "not the name"),
        ] {
            let message = shown(&format!("good\n{line}\n"));
            assert!(message.starts_with("f:2: ") && message.contains(part) && message.contains(EXAMPLE), "{message}");
        }
    }

    #[test]
    fn random_files_give_plain_names_or_a_message() {
        for text in
            text_file::noise("h|::1|10.0.0.1|[|]|:|@|=| |\n|\r|#|/*|*/|^|-|%|slots|port|4|99999999999|é|$(x)", 8)
        {
            match parse(Path::new("f"), &text) {
                Ok(file) => {
                    assert!(file.entries.iter().all(|it| check_name(&it.address.name.replace([':', '%'], "0")).is_ok()))
                }
                Err(error) => assert!(error.to_string().starts_with("f:")),
            }
        }
    }
}
