//! Receives that wait for a message.

use std::collections::VecDeque;

use rmpi_pml::{Envelope, Pattern, Shape};

use super::index::Index;

/// Every indexed receive is older than every fresh one.
#[derive(Default)]
pub(crate) struct Posted {
    fresh: VecDeque<(Pattern, u32)>,
    /// Receives without a wildcard.
    exact: Index,
    wild: Index,
    /// By id: the order in which the indexed receives were posted.
    age: Vec<u64>,
    indexed: u64,
}

impl Posted {
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, id: u32) {
        self.fresh.push_back((pattern, id));
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.exact.is_empty() && self.wild.is_empty()
    }

    /// Removes and returns the oldest receive that accepts `envelope`.
    #[inline(always)]
    pub fn take(&mut self, envelope: Envelope) -> Option<u32> {
        if !self.wild.is_empty() {
            if let Some(id) = self.take_among_wildcards(envelope) {
                return Some(id);
            }
        } else if !self.exact.is_empty()
            && let Some(id) = self.exact.pop(envelope.pattern(Shape::EXACT))
        {
            return Some(id);
        }
        let (pattern, id) = self.fresh.pop_front()?;
        if pattern.matches(envelope) { Some(id) } else { self.search_fresh(pattern, id, envelope) }
    }

    /// Removes a receive that was posted with `pattern` and has not matched.
    pub fn remove(&mut self, pattern: Pattern, id: u32) {
        while let Some((pattern, id)) = self.fresh.pop_front() {
            self.file(pattern, id);
        }
        self.index_of(pattern.shape()).remove(id);
    }

    #[inline(never)]
    fn search_fresh(&mut self, mut pattern: Pattern, mut id: u32, envelope: Envelope) -> Option<u32> {
        while !pattern.matches(envelope) {
            self.file(pattern, id);
            (pattern, id) = self.fresh.pop_front()?;
        }
        Some(id)
    }

    #[inline(never)]
    fn take_among_wildcards(&mut self, envelope: Envelope) -> Option<u32> {
        let candidates = Shape::ALL.map(|shape| Some((self.index_of(shape).first(envelope.pattern(shape))?, shape)));
        let (id, shape) = candidates.into_iter().flatten().min_by_key(|&(id, _)| self.age[id as usize])?;
        self.index_of(shape).remove(id);
        Some(id)
    }

    #[inline(always)]
    fn file(&mut self, pattern: Pattern, id: u32) {
        if id as usize >= self.age.len() {
            self.age.resize((id as usize + 1).next_power_of_two(), 0);
        }
        self.indexed += 1;
        self.age[id as usize] = self.indexed;
        self.index_of(pattern.shape()).push(pattern, id);
    }

    #[inline]
    fn index_of(&mut self, shape: Shape) -> &mut Index {
        if shape == Shape::EXACT { &mut self.exact } else { &mut self.wild }
    }
}
