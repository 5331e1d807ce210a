//! The transport over libfabric: InfiniBand, RoCE, EFA, Slingshot, Omni-Path and TCP.
//!
//! An [`Ofi`] owns one reliable connectionless endpoint. Frames are packed into registered slots, several to a fabric
//! message under load; large messages go by remote reads and writes, which further endpoints on other devices may
//! share. Each endpoint is a rail. It calls libfabric, the boot framework and the clock, and keeps these invariants:
//!
//! - Every receive slot is posted again as soon as its frames are delivered.
//! - A frame reaches the sink once, in its sender's order, and only if the job's secret vouches for it.
//! - Every operation ends in a completion, so an endpoint that needs no poll holds nothing.
//! - A registration outlasts its transfer only where the kernel reports every change to its pages.

mod cache;
mod card;
mod fabric;
mod guest;
mod link;
mod loan;
mod monitor;
mod open;
mod params;
mod pool;
mod progress;
mod remote;
mod select;
#[cfg(test)]
mod tests;
mod transport;
mod wire;

pub use params::COMPONENT;
pub use transport::Ofi;
