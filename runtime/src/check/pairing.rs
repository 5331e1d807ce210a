//! Puts completed receives back into the order in which they took their messages.
//!
//! The notes on messages travel beside them, and in the same order for each envelope. Of two receives that took
//! messages with one envelope, the one that was posted first took the earlier. So a receive can have its note once
//! every earlier receive that may have taken such a message has ended.

use std::collections::BTreeSet;

use rmpi_pml::{Envelope, Pattern, Shape};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Names a receive. Later ones have higher numbers.
pub(super) type Ticket = u64;

struct Receive<T> {
    pattern: Pattern,
    /// What it took, once it has ended.
    taken: Option<(Envelope, T)>,
    /// The receives that have ended, and that wait to learn about this one.
    followers: Vec<Ticket>,
}

pub(super) struct Pairing<T> {
    receives: FxHashMap<Ticket, Receive<T>>,
    by_pattern: BTreeSet<([u64; 2], Ticket)>,
    last: Ticket,
}

impl<T> Pairing<T> {
    pub const fn new() -> Self {
        Self { receives: FxHashMap::with_hasher(FxBuildHasher), by_pattern: BTreeSet::new(), last: 0 }
    }

    /// Notes a receive. Calls come in the order of the receives themselves.
    pub fn post(&mut self, pattern: Pattern) -> Ticket {
        self.last += 1;
        self.receives.insert(self.last, Receive { pattern, taken: None, followers: Vec::new() });
        self.by_pattern.insert((pattern.words(), self.last));
        self.last
    }

    /// Notes what a receive has taken, if anything. Returns the receives whose turn has come, in order.
    pub fn end(&mut self, ticket: Ticket, taken: Option<(Envelope, T)>) -> Vec<(Envelope, T)> {
        let Some(Receive { followers: mut due, .. }) = self.remove(ticket) else { return Vec::new() };
        if let Some((envelope, _)) = taken {
            let pattern = envelope.pattern(Shape::EXACT);
            self.receives.insert(ticket, Receive { pattern, taken, followers: Vec::new() });
            self.by_pattern.insert((pattern.words(), ticket));
            due.push(ticket);
        }
        let mut ready = Vec::new();
        while let Some(next) = due.pop() {
            match self.leader(next).and_then(|leader| self.receives.get_mut(&leader)) {
                Some(leader) => leader.followers.push(next),
                None => self.remove(next).into_iter().for_each(|receive| {
                    ready.extend(receive.taken);
                    due.extend(receive.followers);
                }),
            }
        }
        ready
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Receive<T>> {
        let receive = self.receives.remove(&ticket)?;
        self.by_pattern.remove(&(receive.pattern.words(), ticket));
        Some(receive)
    }

    /// The last receive before `ticket` that may have taken a message like its own.
    fn leader(&self, ticket: Ticket) -> Option<Ticket> {
        let (envelope, _) = self.receives.get(&ticket)?.taken.as_ref()?;
        let patterns = Shape::ALL.into_iter().map(|shape| envelope.pattern(shape).words());
        patterns.filter_map(|words| Some(self.by_pattern.range((words, 0)..(words, ticket)).next_back()?.1)).max()
    }
}

#[cfg(test)]
mod tests {
    use rmpi_base::{ContextId, Rank, Tag};

    use super::*;

    #[test]
    fn receives_of_one_envelope_come_out_in_the_order_of_posting() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..2000 {
            let (mut pairing, mut out) = (Pairing::new(), Vec::new());
            let post = |_| {
                let envelope = Envelope::new(ContextId(4), Rank(rng.u32(..2)), Tag(rng.u32(..2)));
                let ticket = pairing.post(envelope.pattern(Shape::ALL[rng.usize(..4)]));
                (ticket, (rng.u32(..5) > 0).then_some((envelope, ticket)))
            };
            let mut receives: Vec<_> = (0..12).map(post).collect();
            let mut expected: Vec<_> = receives.iter().filter_map(|receive| receive.1).collect();
            rng.shuffle(&mut receives);
            receives.into_iter().for_each(|(ticket, taken)| out.extend(pairing.end(ticket, taken)));
            [&mut out, &mut expected].into_iter().for_each(|list| list.sort_by_key(|it| it.0.words()));
            assert!(out == expected && pairing.receives.is_empty() && pairing.by_pattern.is_empty());
        }
    }
}
