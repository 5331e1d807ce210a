//! Where the bytes of a view lie in the file. An *index* counts the bytes of the view, an *offset* those of the file.

use std::ops::{ControlFlow, Range};

use rmpi_datatype::{Buffer, Datatype};

/// How many runs stand for their neighbourhood when a method is chosen.
const SAMPLE: usize = 32;

/// Copies of `tile` without end, from the offset `origin`.
#[derive(Clone)]
pub(super) struct Map {
    pub origin: usize,
    pub tile: Datatype,
}

/// The first runs of a range of indices.
pub(super) struct Sample {
    pub runs: usize,
    pub bytes: usize,
    /// The offset after the last.
    pub end: usize,
}

impl Map {
    /// Whether all indices below `end` have an offset that a file can have. The other methods take only those.
    pub fn reaches(&self, end: usize) -> bool {
        let fits = |tiles| {
            let (lowest, len) = self.tile.span(tiles)?;
            isize::try_from(self.origin).ok()?.checked_add(lowest)?.checked_add_unsigned(len)
        };
        end == 0 || (self.tile.size() > 0 && fits(end.div_ceil(self.tile.size())).is_some())
    }

    /// Visits the offset and length of each run.
    pub fn runs<B>(
        &self,
        indices: Range<usize>,
        mut visit: impl FnMut(usize, usize) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.tile.runs(indices.start, indices.len(), |at, len| visit(self.origin.wrapping_add_signed(at), len))
    }

    pub fn offset(&self, index: usize) -> usize {
        self.runs(index..index + 1, |offset, _| ControlFlow::Break(offset)).break_value().unwrap_or(self.origin)
    }

    /// Whether the offsets of `indices`, of which there are some, rise with them.
    pub fn ascends(&self, indices: &Range<usize>) -> bool {
        let tile = &self.tile;
        tile.is_ascending()
            && (tile.extent() >= tile.true_extent() || indices.start / tile.size() == (indices.end - 1) / tile.size())
    }

    /// The offsets from the lowest of `indices`, of which there are some, to the highest; or more, unless they ascend.
    pub fn span(&self, indices: &Range<usize>) -> Range<usize> {
        if self.ascends(indices) {
            return self.offset(indices.start)..self.offset(indices.end - 1) + 1;
        }
        let (lowest, len) = self.tile.span(indices.end.div_ceil(self.tile.size())).unwrap_or_default();
        self.origin + lowest as usize..self.origin + lowest as usize + len
    }

    /// The end of those of the ascending `indices` that lie before the offset `limit`.
    pub fn before(&self, limit: usize, indices: Range<usize>) -> usize {
        let Range { mut start, mut end } = indices;
        if start >= end || self.offset(end - 1) < limit {
            return end;
        }
        end = end.min(start.saturating_add(limit.saturating_sub(self.offset(start))));
        while start < end {
            let middle = start.midpoint(end);
            if self.offset(middle) < limit { start = middle + 1 } else { end = middle }
        }
        start
    }

    pub fn sample(&self, indices: Range<usize>) -> Sample {
        let mut sample = Sample { runs: 0, bytes: 0, end: 0 };
        let _ = self.runs(indices, |offset, len| {
            sample = Sample { runs: sample.runs + 1, bytes: sample.bytes + len, end: offset + len };
            if sample.runs < SAMPLE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        sample
    }

    /// The ascending `indices`, of which there are some, in `image`: a contiguous copy of the file from `offset`.
    pub fn within(&self, indices: Range<usize>, image: &Buffer, offset: usize) -> Buffer {
        let span = self.span(&indices);
        assert!(self.ascends(&indices) && span.start >= offset && span.end - offset <= image.len());
        let base = image.contiguous().expect("an image is contiguous").wrapping_add(self.origin).wrapping_sub(offset);
        // SAFETY: the bytes that remain after slicing lie in `image`, whose promise carries over.
        unsafe { Buffer::new(base, indices.end.div_ceil(self.tile.size()), &self.tile) }.range(indices)
    }
}
