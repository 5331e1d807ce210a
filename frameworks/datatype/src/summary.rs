//! What a type map amounts to: its size and bounds, worked out from those of its parts.

use crate::Primitive;

/// One end of a datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bound {
    pub at: isize,
    /// Set by resizing or by a marker. Such a bound is sticky: data beyond it no longer moves it.
    pub explicit: bool,
}

impl Bound {
    fn outer(self, other: Self, pick: fn(isize, isize) -> isize) -> Self {
        match (self.explicit, other.explicit) {
            (true, false) => self,
            (false, true) => other,
            _ => Self { at: pick(self.at, other.at), ..self },
        }
    }
}

/// Every method that returns an `Option` gives `None` where a figure would not fit an `isize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub size: usize,
    pub lb: Bound,
    pub ub: Bound,
    pub true_lb: isize,
    pub true_ub: isize,
    /// The basic elements, of which a pair has two.
    pub elements: usize,
    pub external32_size: usize,
    pub alignment: u8,
    pub uniform: Option<Primitive>,
    /// The data of one item is a single run of bytes, in order.
    pub contiguous: bool,
    /// So is the data of any number of items.
    pub dense: bool,
    /// Each element lies wholly above those before it.
    pub ascending: bool,
}

impl Summary {
    pub const EMPTY: Self = Self {
        size: 0,
        lb: Bound { at: 0, explicit: false },
        ub: Bound { at: 0, explicit: false },
        true_lb: 0,
        true_ub: 0,
        elements: 0,
        external32_size: 0,
        alignment: 1,
        uniform: None,
        contiguous: true,
        dense: true,
        ascending: true,
    };

    pub const fn of(primitive: Primitive) -> Self {
        let size = primitive.size();
        let (elements, end) = match primitive.parts() {
            Some((_, index)) => (2, primitive.index_offset() + index.size()),
            None => ((size > 0) as usize, size),
        };
        Self {
            size,
            lb: Bound { at: 0, explicit: matches!(primitive, Primitive::Lb) },
            ub: Bound { at: primitive.extent() as isize, explicit: matches!(primitive, Primitive::Ub) },
            true_lb: 0,
            true_ub: end as isize,
            elements,
            external32_size: primitive.external32_size(),
            alignment: primitive.alignment() as u8,
            uniform: if size > 0 { Some(primitive) } else { None },
            contiguous: size == end,
            dense: size == primitive.extent(),
            ascending: true,
        }
    }

    #[inline]
    pub const fn extent(&self) -> isize {
        self.ub.at - self.lb.at
    }

    /// Whether the type map has no entry, neither data nor a bound.
    fn is_void(&self) -> bool {
        self.size == 0 && !self.lb.explicit && !self.ub.explicit
    }

    /// `count` copies, the first displaced by `at` and each `stride` bytes after the one before.
    pub fn repeat(mut self, at: isize, count: usize, stride: isize) -> Option<Self> {
        if count == 0 || self.is_void() {
            return Some(Self::EMPTY);
        }
        let last = isize::try_from(count - 1).ok()?.checked_mul(stride)?.checked_add(at)?;
        let (low, high) = (at.min(last), at.max(last));
        self.lb.at = self.lb.at.checked_add(low)?;
        self.ub.at = self.ub.at.checked_add(high)?;
        if self.size > 0 {
            self.ascending &= count == 1 || stride >= self.true_ub.saturating_sub(self.true_lb);
            self.true_lb = self.true_lb.checked_add(low)?;
            self.true_ub = self.true_ub.checked_add(high)?;
            self.contiguous &= count == 1 || stride == self.size as isize;
            self.size = self.size.checked_mul(count)?;
            self.elements *= count;
            self.external32_size *= count;
        }
        Some(self)
    }

    /// `count` copies in an array that starts at `at`.
    pub fn block(&self, at: isize, count: usize) -> Option<Self> {
        self.repeat(at, count, self.extent())
    }

    /// This type map followed by `next`.
    pub fn then(self, next: Self) -> Option<Self> {
        if self.is_void() || next.is_void() {
            return Some(if self.is_void() { next } else { self });
        }
        let data = match (self.size, next.size) {
            (0, _) => next,
            (_, 0) => self,
            _ => Self {
                size: self.size.checked_add(next.size)?,
                true_lb: self.true_lb.min(next.true_lb),
                true_ub: self.true_ub.max(next.true_ub),
                elements: self.elements + next.elements,
                external32_size: self.external32_size + next.external32_size,
                alignment: self.alignment.max(next.alignment),
                uniform: self.uniform.filter(|_| self.uniform == next.uniform),
                contiguous: self.contiguous && next.contiguous && self.true_ub == next.true_lb,
                ascending: self.ascending && next.ascending && self.true_ub <= next.true_lb,
                ..self
            },
        };
        Some(Self { lb: self.lb.outer(next.lb, isize::min), ub: self.ub.outer(next.ub, isize::max), ..data })
    }

    pub fn resize(self, lb: isize, extent: isize) -> Option<Self> {
        let ub = Bound { at: lb.checked_add(extent)?, explicit: true };
        Some(Self { lb: Bound { at: lb, explicit: true }, ub, ..self })
    }

    /// Rounds the extent up to the alignment unless the upper bound is explicit, and checks the ranges.
    pub fn finish(mut self) -> Option<Self> {
        if self.size == 0 && !self.ub.explicit {
            self.ub.at = 0;
        } else if !self.ub.explicit {
            let padding = self.lb.at.wrapping_sub(self.ub.at).rem_euclid(self.alignment.into());
            self.ub.at = self.ub.at.checked_add(padding)?;
        }
        self.true_ub.checked_sub(self.true_lb)?;
        let (size, extent) = (isize::try_from(self.size).ok()?, self.ub.at.checked_sub(self.lb.at)?);
        self.dense = size == 0 || (self.contiguous && size == extent);
        Some(self)
    }
}
