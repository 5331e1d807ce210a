//! What a rank tells its launcher about long waits. All text is printable. Ranks are those of the job; a number
//! beyond them stands for a process of another job, and means something only to the rank that gives it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A launcher that looks for deadlocks.
pub trait Inquirer {
    /// Tells it something. A launcher that has gone is ignored.
    fn notify(&self, notice: Notice);

    /// Its question, if one has come. It asks no other before the answer. This never waits.
    fn question(&self) -> Option<Question>;
}

/// The exit status of a deadlocked job: `EDEADLK`.
pub const STATUS: u8 = 35;
/// How often in a row a rank must confirm that it is stuck.
pub const ROUNDS: u32 = 3;
/// The most runs in a list of ranks, steps in a cycle, and threads of a rank.
pub const LISTED: usize = 6;

/// As in `ranks 0-3,7`. The ranks ascend.
pub fn list_ranks(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let runs: Vec<_> = runs.take(LISTED + 1).collect();
    match runs.len() {
        _ if ranks.len() == 1 => format!("rank {}", ranks[0]),
        ..=LISTED => format!("ranks {}", runs.join(",")),
        _ => format!("ranks {},... ({} in all)", runs[..LISTED].join(","), ranks.len()),
    }
}

/// Ranks that ascend, and may repeat, as runs.
pub fn runs(ranks: &[u32]) -> Vec<Range<u32>> {
    ranks.chunk_by(|one, next| next - one <= 1).map(|run| run[0]..run[run.len() - 1] + 1).collect()
}

/// Asks for a [`Notice::Answer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// Comes back with the answer.
    pub round: u32,
    /// The ranks with which [`Picture::traffic`] is wanted.
    pub about: Vec<Range<u32>>,
    /// What a rank that is still stuck is to do first.
    pub ruling: Option<Ruling>,
}

/// How a deadlock ends in which some [`Picture::lingers`]. All suspects answer the first before the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ruling {
    /// This rank reports its send.
    Blame(u32),
    /// All such sends complete.
    Release,
}

/// From a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// Only another rank can make this one go on.
    Stuck(Picture),
    /// That has ceased to be so.
    Moving,
    /// How things stand after the question of this round has come.
    Answer(u32, Picture),
    /// The rank has closed its last session by itself, with this [`Picture::balance`].
    Left(i64),
}

/// A rank that waits in MPI.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    /// Set if it is stuck. The number changes whenever anything in the rank has moved.
    pub stuck: Option<u64>,
    /// One for each thread that waits.
    pub waits: Vec<Wait>,
    /// Of the messages that no receive has matched, the nearest miss.
    pub held: Option<Message>,
    /// The frames that it has given to the fabric, less those that it has taken from it.
    pub balance: i64,
    /// The same for the ranks of [`Question::about`] alone.
    pub traffic: i64,
    /// Whether it waits for a send that is unbuffered only because the job is being checked.
    pub lingers: bool,
}

/// One thread's wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// The MPI function.
    pub call: String,
    /// What it waits for.
    pub goal: Goal,
    /// If known, the other ranks without one of which it cannot end.
    pub needs: Option<Vec<Range<u32>>>,
    /// Whether processes of other jobs could have ended it too, had they not all finalized or died.
    pub is_forsaken: bool,
}

/// What a thread waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// Any of these transfers, or of so many other requests.
    Transfers(Vec<Transfer>, usize),
    /// The other members of a collective.
    Collective {
        /// The communicator, for people.
        comm: String,
        /// The communicator's context, and how many collectives this rank has begun on it.
        turn: (u64, u32),
        /// The root, as a rank of the communicator.
        root: Option<u32>,
    },
    /// The other ranks, at the end of `MPI_Finalize`.
    Finalize,
    /// What these words say, at this rank.
    At(String, u32),
    /// What these words say.
    Other(String),
}

/// A send, a receive or a probe that has not met its counterpart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    /// The length, if it is a send.
    pub sends: Option<usize>,
    /// Whether it has partitions.
    pub is_partitioned: bool,
    /// The peer and its rank in the communicator, unless it is a wildcard.
    pub peer: Option<(u32, u32)>,
    /// The tag, unless it is a wildcard.
    pub tag: Option<u32>,
    /// The communicator's context.
    pub context: u64,
    /// The communicator, for people.
    pub comm: String,
}

/// A message that has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The sender.
    pub from: u32,
    /// The tag.
    pub tag: u32,
    /// The communicator's context.
    pub context: u64,
}

impl Wait {
    /// The transfers that it names.
    pub fn transfers(&self) -> &[Transfer] {
        if let Goal::Transfers(transfers, _) = &self.goal { transfers } else { &[] }
    }
}

impl Message {
    /// Among the receives of `waits`, the one that comes nearest to matching, and whether the communicator, the source
    /// and the tag differ.
    pub fn nearest<'a>(&self, waits: &'a [Wait]) -> Option<(&'a Transfer, [bool; 3])> {
        let differences = |receive: &'a Transfer| {
            let source = receive.peer.is_some_and(|(peer, _)| peer != self.from);
            (receive, [receive.context != self.context, source, receive.tag.is_some_and(|tag| tag != self.tag)])
        };
        let receives = waits.iter().flat_map(Wait::transfers).filter(|transfer| transfer.sends.is_none());
        receives.map(differences).min_by_key(|&(_, differs)| distance(differs))
    }
}

/// Orders the differences that [`Message::nearest`] gives: by their number, and then a wrong tag first.
pub fn distance(differs: [bool; 3]) -> (usize, [bool; 3]) {
    (differs.iter().filter(|&&differs| differs).count(), differs)
}
