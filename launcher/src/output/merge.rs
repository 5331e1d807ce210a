//! Merges the output of many nodes into the launcher's own.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};

use super::{Forwarder, Streams, Style};
use crate::tree::Piece;

/// Starts the thread, which ends with its sender. The eventfd counts the cost of the pieces that it has dealt with.
pub fn merge() -> io::Result<(Sender<Piece>, OwnedFd, Forwarder)> {
    let (sender, pieces) = mpsc::channel();
    let credit = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    let counter = credit.try_clone()?;
    let forwarder =
        Streams::new(Style::default(), None).spawn(None, move |streams| streams.merge(&pieces, &counter))?;
    Ok((sender, credit, forwarder))
}

impl Streams {
    fn merge(&mut self, pieces: &Receiver<Piece>, credit: &OwnedFd) -> io::Result<()> {
        let mut open = BTreeMap::new();
        loop {
            let deadline = self.sinks.iter().filter_map(|(_, lines)| lines.deadline()).min();
            let first =
                pieces.recv_timeout(deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now())));
            let (ended, now, mut cost) = (matches!(first, Err(RecvTimeoutError::Disconnected)), Instant::now(), 0);
            for piece in first.into_iter().chain(pieces.try_iter()) {
                cost += piece.cost() as u64;
                let sink = if piece.is_error { self.sinks.len() - 1 } else { 0 };
                let lines = &mut self.sinks[sink].1;
                let &mut (_, id) =
                    open.entry((piece.node, piece.is_error)).or_insert_with(|| (sink, lines.add(String::new())));
                if piece.bytes.is_empty() { lines.close(id, now) } else { lines.push(id, &piece.bytes, now) }
            }
            if ended {
                open.into_values().for_each(|(sink, id)| self.sinks[sink].1.close(id, now));
                return self.flush();
            }
            self.sinks.iter_mut().for_each(|(_, lines)| lines.tick(now));
            self.flush()?;
            rustix::io::write(credit, &cost.to_ne_bytes())?;
        }
    }
}
