//! PMI-1 and PMI-2: commands of `name=value` fields on the socket that `PMI_FD` names.
//!
//! A PMI-1 command is a line with spaces between its fields. A PMI-2 command follows six characters that give its
//! length, and has semicolons. One command is under way at a time, so a lookup waits for another thread's barrier.

use std::env;
use std::fmt::{Display, Write};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rmpi_base::{Error, Result, bail, error};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{SendFlags, send, sockopt};

use crate::{Identity, RANK_LIMIT, Store, lock, mapping};

/// The bytes in one value. In hexadecimal and with a mark, they fit the 1,024 characters that launchers allow.
const PIECE: usize = 400;
const REPLY_LIMIT: u64 = 1 << 20;
const MAPPING: &str = "PMI_process_mapping";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

pub struct Pmi {
    version: Version,
    socket: UnixStream,
    replies: Mutex<BufReader<UnixStream>>,
    /// The field that names the job's store.
    space: String,
    rank: u32,
}

/// The fields of an answer.
struct Reply(Vec<(String, String)>);

impl Reply {
    fn field(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|field| field.0 == name).map(|field| field.1.as_str())
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }
}

fn lost(cause: impl Display) -> Error {
    error!(ProcAborted, "lost the PMI connection to the launcher: {cause}")
}

pub fn connect() -> Result<Option<(Arc<dyn Store>, Identity)>> {
    let number = |name| env::var(name).ok()?.parse::<u32>().ok().filter(|&number| number < RANK_LIMIT);
    let (Some(socket), Some(rank), Some(size)) = (number("PMI_FD"), number("PMI_RANK"), number("PMI_SIZE")) else {
        return Ok(None);
    };
    // SAFETY: the descriptor is only asked about. The variable outlives it in the programs that a rank starts.
    if sockopt::socket_type(unsafe { BorrowedFd::borrow_raw(socket as RawFd) }).is_err() {
        return Ok(None);
    }
    // SAFETY: the launcher has opened the socket for this library alone.
    let socket = unsafe { UnixStream::from_raw_fd(socket as RawFd) };
    // Only a PMI-2 launcher sets this.
    let (pmi, identity) = Pmi::greet(socket, rank, size, env::var("PMI_JOBID").ok())?;
    Ok(Some((Arc::new(pmi), identity)))
}

impl Pmi {
    /// Speaks PMI-2 if the `job` is known.
    pub fn greet(socket: UnixStream, rank: u32, size: u32, job: Option<String>) -> Result<(Self, Identity)> {
        fcntl_setfd(&socket, FdFlags::CLOEXEC).map_err(lost)?;
        socket.set_nonblocking(false).map_err(lost)?;
        let replies = Mutex::new(BufReader::new(socket.try_clone().map_err(lost)?));
        let mut pmi = Self { version: Version::One, socket, replies, space: String::new(), rank };
        let (app, universe, mapping);
        if let Some(job) = job {
            pmi.ask(&["cmd=init", "pmi_version=2", "pmi_subversion=0"])?;
            (pmi.version, pmi.space) = (Version::Two, format!("jobid={job};srcid=-1"));
            let (job, rank) = (format!("pmijobid={job}"), format!("pmirank={rank}"));
            app = pmi.ask(&["cmd=fullinit", &job, &rank, "threaded=FALSE"])?.number("appnum");
            universe = pmi.ask(&["cmd=info-getjobattr", "key=universeSize"])?.number("value");
            mapping = pmi.ask(&["cmd=info-getjobattr", &format!("key={MAPPING}")])?;
        } else {
            pmi.ask(&["cmd=init", "pmi_version=1", "pmi_subversion=1"])?;
            pmi.space = format!("kvsname={}", pmi.ask(&["cmd=get_my_kvsname"])?.field("kvsname").unwrap_or_default());
            app = pmi.ask(&["cmd=get_appnum"])?.number("appnum");
            universe = pmi.ask(&["cmd=get_universe_size"])?.number("size");
            mapping = pmi.ask(&["cmd=get", &pmi.space, &format!("key={MAPPING}")])?;
        }
        let mapping = mapping.field("value").unwrap_or_default();
        let Some(node_of) = mapping::parse(mapping, size) else {
            bail!(Other, "the launcher does not say which ranks share a node ({MAPPING}={mapping:.80}): use rmpirun");
        };
        Ok((pmi, Identity { rank, node_of, app: app.unwrap_or(0), universe: universe.unwrap_or(0) }))
    }

    fn pick(&self, one: &'static str, two: &'static str) -> &'static str {
        if self.version == Version::One { one } else { two }
    }

    fn tell(&self, fields: &[&str]) -> io::Result<()> {
        let body = fields.join(self.pick(" ", ";")) + self.pick("\n", ";");
        let command = if self.version == Version::One { body } else { format!("{:<6}{body}", body.len()) };
        let mut rest = command.as_bytes();
        while !rest.is_empty() {
            rest = &rest[retry_on_intr(|| send(&self.socket, rest, SendFlags::NOSIGNAL))?..];
        }
        Ok(())
    }

    fn ask(&self, fields: &[&str]) -> Result<Reply> {
        let mut replies = lock(&self.replies);
        self.tell(fields).map_err(lost)?;
        let text = receive(self.version, &mut *replies).map_err(lost)?;
        let pairs = text.trim_end().split(self.pick(" ", ";")).filter_map(|field| field.split_once('='));
        let reply = Reply(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect());
        if reply.field("rc").is_some_and(|code| code != "0") {
            bail!(Other, "the launcher refused PMI's {:.80}: {:.200}", fields.join(" "), text.trim_end());
        }
        Ok(reply)
    }
}

/// The next command from the other side.
pub fn receive(version: Version, from: &mut impl BufRead) -> io::Result<String> {
    let mut text = String::new();
    let whole = if version == Version::One {
        from.take(REPLY_LIMIT).read_line(&mut text)?;
        text.ends_with('\n')
    } else {
        let mut length = [0; 6];
        from.read_exact(&mut length)?;
        let length: usize = String::from_utf8_lossy(&length).trim().parse().map_err(io::Error::other)?;
        from.take(length as u64).read_to_string(&mut text)? == length
    };
    if whole { Ok(text) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// A value goes in pieces, each of which starts with `+` if another follows.
impl Store for Pmi {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let pieces = value.len().div_ceil(PIECE).max(1);
        for piece in 0..pieces {
            let mut text = format!("value={}", if piece + 1 < pieces { '+' } else { '.' });
            value[piece * PIECE..].iter().take(PIECE).for_each(|byte| _ = write!(text, "{byte:02x}"));
            let key = format!("key=rmpi-{}-{key}-{piece}", self.rank);
            match self.version {
                Version::One => self.ask(&["cmd=put", &self.space, &key, &text])?,
                Version::Two => self.ask(&["cmd=kvs-put", &key, &text])?,
            };
        }
        Ok(())
    }

    fn barrier(&self) -> Result<()> {
        self.ask(&[self.pick("cmd=barrier_in", "cmd=kvs-fence")]).map(drop)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let missing = || error!(Other, "the launcher has lost the {key} of rank {rank}");
        let mut value = Vec::new();
        for piece in 0.. {
            let key = format!("key=rmpi-{rank}-{key}-{piece}");
            let reply = self.ask(&[self.pick("cmd=get", "cmd=kvs-get"), &self.space, &key])?;
            let (mark, digits) = reply.field("value").and_then(|text| text.split_at_checked(1)).ok_or_else(missing)?;
            for pair in digits.as_bytes().chunks(2) {
                value.push(u8::from_str_radix(&String::from_utf8_lossy(pair), 16).map_err(|_| missing())?);
            }
            if mark != "+" {
                break;
            }
        }
        Ok(value)
    }

    fn abort(&self, status: u8) {
        _ = match self.version {
            Version::One => self.tell(&["cmd=abort", &format!("exitcode={status}")]),
            Version::Two => self.tell(&["cmd=abort", "isworld=TRUE", "msg=aborted"]),
        };
    }

    fn finalize(&self) {
        _ = self.ask(&["cmd=finalize"]);
    }
}
