//! The transport between processes of different jobs, and the ports at which such processes meet.
//!
//! A process opens one [`Door`], which listens on a Unix socket without a file and, only if asked, on TCP. Whoever has
//! its [`Address`] can send it frames through [`Sockets`], or [`watch`] for its end. This crate calls only the btl and
//! boot frameworks and the kernel.
//!
//! Invariants:
//! - Nothing is read from a caller but its hello until that has shown a secret. Unix sockets serve one user.
//! - A door answers on threads of its own, so a caller never waits for the program behind it.
//! - A stream carries frames one way, so closing it loses nothing, and two processes may call each other at once.

mod address;
mod call;
mod door;
mod streams;
mod talk;
#[cfg(test)]
mod tests;

pub use address::Address;
pub use call::{Watch, await_end, connect, watch};
pub use door::Door;
pub use streams::Sockets;
pub use talk::exchange;
