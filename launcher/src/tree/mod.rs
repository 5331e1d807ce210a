//! The tree that joins the hosts of a job.
//!
//! `rmpirun` is the root, and each other host runs a daemon. Both are a [`Relay`]: it starts the branches below it,
//! and forks a keeper, which runs the ranks of its own host as a one-node launcher would. Neighbours talk over a
//! [`Link`] on the pipes of the remote shell, so no port is opened and the job's secret is on no command line.
//!
//! To add a job-wide service, add its messages to [`Up`] and [`Down`]. A relay passes on what it does not know: up to
//! the root, or down to every keeper. [`Top`] answers for the whole job, on one node as on many.

mod agent;
mod branch;
mod exchange;
mod link;
mod message;
mod relay;
mod taps;

pub use agent::{Agent, DAEMON_FLAG};
pub use exchange::{Exchange, Top};
pub use link::Link;
pub use message::{Address, Batch, Down, Layout, Name, Piece, Setup, Up};
pub use relay::{Relay, SILENT_TICKS};
