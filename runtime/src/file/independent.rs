//! One rank's access: a system call for each run, except where a read takes many small runs from one large one.

use std::ops::{ControlFlow, Range};

use rmpi_base::Result;

use super::access::Access;
use super::{Direction, File};
use crate::sync::lock;

/// Reading this many bytes more costs less than one more system call.
const WORTH_A_CALL: usize = 16 << 10;

impl File {
    /// Returns the bytes that moved, which are fewer than asked for only at the end of the file.
    pub(super) fn independently(&self, direction: Direction, access: &Access) -> Result<usize> {
        let (map, indices) = (&access.view.map, &access.indices);
        let transfer = || {
            let sieves = direction == Direction::Read && !map.tile.is_dense() && map.ascends(indices);
            if sieves { self.sieve(access) } else { self.run_by_run(direction, access, indices.clone()) }
        };
        match indices.len() {
            0 => Ok(0),
            _ if self.is_atomic() => self.disk.locked(direction, map.span(indices), transfer),
            _ => transfer(),
        }
    }

    fn run_by_run(&self, direction: Direction, access: &Access, indices: Range<usize>) -> Result<usize> {
        let (bytes, mut done) = (part(access, &indices), 0);
        let flow = access.view.map.runs(indices, |offset, len| {
            let moved = self.disk.transfer(direction, offset, &bytes.slice(done, len));
            done += moved.as_ref().unwrap_or(&0);
            if moved == Ok(len) { ControlFlow::Continue(()) } else { ControlFlow::Break(moved) }
        });
        flow.break_value().transpose().map(|_| done)
    }

    fn sieve(&self, access: &Access) -> Result<usize> {
        let (map, most, mut rest) = (&access.view.map, lock(&self.hints).sieve, access.indices.clone());
        while !rest.is_empty() {
            let (first, sample) = (map.offset(rest.start), map.sample(rest.clone()));
            let dense = sample.runs > 1 && (sample.end - first) / sample.runs <= WORTH_A_CALL;
            let now =
                rest.start..if dense { map.before(first + most, rest.clone()) } else { rest.start + sample.bytes };
            let moved = if dense {
                self.pick(access, now.clone())
            } else {
                self.run_by_run(Direction::Read, access, now.clone())
            }?;
            rest.start += moved;
            if moved < now.len() {
                break;
            }
        }
        Ok(rest.start - access.indices.start)
    }

    /// Reads `indices` with all that lies between them.
    fn pick(&self, access: &Access, indices: Range<usize>) -> Result<usize> {
        let (map, span) = (&access.view.map, access.view.map.span(&indices));
        self.disk.with_scratch(span.len(), |image| {
            let end = span.start + self.disk.transfer(Direction::Read, span.start, &image)?;
            let found = map.before(end, indices.clone()) - indices.start;
            part(access, &indices).copy_from(&map.within(indices, &image, span.start).slice(0, found));
            Ok(found)
        })
    }
}

/// The bytes of `access` that belong at `indices`.
pub(super) fn part(access: &Access, indices: &Range<usize>) -> rmpi_datatype::Buffer {
    access.bytes.slice(indices.start - access.indices.start, indices.len())
}
