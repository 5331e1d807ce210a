//! What travels through the tree.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use rmpi_boot::NodeMap;
use rmpi_boot::hang::Question;
use serde::{Deserialize, Serialize};

use super::Agent;
use crate::failure::Failure;
use crate::hang::Sign;
use crate::hosts::Cores;

/// How to log in to a host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub name: String,
    pub user: Option<String>,
    pub port: Option<u16>,
}

/// All that a daemon knows. It parses the command line again, so a new flag needs no message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub words: Vec<OsString>,
    pub environment: BTreeMap<OsString, OsString>,
    /// The variables that the user has named, which no host replaces with its own. A final `*` stands for any ending.
    pub exported: Vec<OsString>,
    pub directory: OsString,
    pub secret: [u8; 16],
    /// The rows and columns of the user's terminal.
    pub window: Option<[u16; 2]>,
    pub agent: Agent,
    pub degree: usize,
    pub patience: Duration,
    /// The number of the first of `hosts`.
    pub first: u32,
    /// The hosts of this subtree. A daemon's own is the first.
    pub hosts: Vec<Address>,
}

/// Which rank runs what, and where.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub map: NodeMap,
    /// The ranks of each program.
    pub counts: Vec<usize>,
    pub universe: u32,
    /// Those of each rank, if a rank file gives them.
    pub cores: Vec<Vec<Cores>>,
}

/// A rank, and the key of a value that it publishes.
pub type Name = (u32, String);

/// What the ranks of a subtree bring to a fence.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub vote: Option<u32>,
    /// Ranks whose earlier program has ended. Until the fence, their peers may need its values.
    pub forgotten: Vec<u32>,
    pub values: Vec<(Name, Vec<u8>)>,
}

/// Output of a node's ranks; no bytes mean that the stream has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub node: u32,
    pub is_error: bool,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Piece {
    /// The credit that it uses.
    pub fn cost(&self) -> usize {
        self.bytes.len() + 64
    }
}

/// Towards the ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Down {
    /// The first message to a daemon, which answers [`Up::Ready`].
    Setup(Box<Setup>),
    /// Every host has answered, so the ranks may start.
    Run(Layout),
    /// The least vote.
    Fenced(u32),
    Value(Name, Option<Vec<u8>>),
    /// Standard input; no bytes mean its end. The next waits for [`Up::Fed`].
    Input {
        node: u32,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// For the ranks.
    Signal(i32),
    /// `gently` first lets the ranks end by themselves.
    End {
        gently: bool,
    },
    /// This much output has moved on, and as much may follow. So output that nobody reads holds up nothing else.
    Credit(usize),
    /// For every rank.
    Question(Question),
    Alive,
}

/// Towards the user.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Up {
    /// How many ranks fill each host of the subtree.
    Ready(Vec<usize>),
    /// This rank is the first of the subtree to reach the fence.
    Waiting(u32),
    /// All ranks of the subtree have.
    Arrived(Batch),
    Lookup(Name),
    /// A rank has ended well, in these words. No fence can be passed after that.
    Departed(String),
    Sign(u32, Sign),
    Output(Piece),
    Fed,
    Failed {
        failure: Failure,
        gently: bool,
    },
    /// The last message: every process of the subtree has ended.
    Done,
    Alive,
}
