//! Visits the runs of a plan.

use super::{Form, Node, Plan, seek};

/// Gives `visit` the displacement and length of each run of the packed bytes `offset..offset + len`, until it returns
/// false. Runs that touch are given as one.
pub(crate) fn runs(plan: &Plan, offset: usize, len: usize, visit: &mut dyn FnMut(isize, usize) -> bool) {
    let (mut start, mut held) = (0isize, 0);
    let mut merge = |at, len| {
        if at == start.wrapping_add_unsigned(held) {
            held += len;
            return true;
        }
        let go_on = held == 0 || visit(start, held);
        (start, held) = (at, len);
        go_on
    };
    if len > 0 && plan.array.runs(0, offset, len, &mut merge) {
        visit(start, held);
    }
}

impl Node {
    /// Visits the packed bytes `offset..offset + len`, at least one, and returns whether the visitor let it finish.
    pub(super) fn runs(
        &self,
        base: isize,
        offset: usize,
        len: usize,
        visit: &mut impl FnMut(isize, usize) -> bool,
    ) -> bool {
        let base = base.wrapping_add(self.at);
        let place = |at: isize, skip| base.wrapping_add(at).wrapping_add_unsigned(skip);
        match &self.form {
            Form::Run => visit(place(0, offset), len),
            Form::Loop { stride, body, .. } => repeats(body.size, offset, len, |i, skip, len| {
                body.runs(base.wrapping_add(stride.wrapping_mul(i as isize)), skip, len, visit)
            }),
            Form::Even { len: each, places } => {
                repeats(*each, offset, len, |i, skip, len| visit(place(places[i], skip), len))
            }
            Form::Uneven(parts) => entries(parts, offset, len, |&at, skip, len| visit(place(at, skip), len)),
            Form::List(parts) => entries(parts, offset, len, |node, skip, len| node.runs(base, skip, len, visit)),
        }
    }
}

/// Cuts `offset..offset + len` at the multiples of `size`, into pieces of `(index, offset, length)`.
#[inline(always)]
fn repeats(size: usize, offset: usize, mut len: usize, mut piece: impl FnMut(usize, usize, usize) -> bool) -> bool {
    let (mut index, mut skip) = if offset < size { (0, offset) } else { (offset / size, offset % size) };
    while len > 0 {
        let now = len.min(size - skip);
        if !piece(index, skip, now) {
            return false;
        }
        (index, skip, len) = (index + 1, 0, len - now);
    }
    true
}

/// Cuts `offset..offset + len` at the ends of `parts`, into pieces of `(entry, offset, length)`.
#[inline(always)]
pub(super) fn entries<T>(
    parts: &[super::Part<T>],
    mut offset: usize,
    len: usize,
    mut piece: impl FnMut(&T, usize, usize) -> bool,
) -> bool {
    let (parts, mut start) = seek(parts, offset);
    let end = offset + len;
    for part in parts {
        if !piece(&part.what, offset - start, part.end.min(end) - offset) {
            return false;
        }
        if part.end >= end {
            break;
        }
        (start, offset) = (part.end, part.end);
    }
    true
}
