//! A datatype's description, and the questions that it answers.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rmpi_base::{Result, bail};

use crate::Primitive;
use crate::plan::{self, Plan};
use crate::summary::Summary;

/// How deep datatypes may nest. A subarray or a distributed array counts three levels for each dimension.
pub const MAX_DEPTH: usize = 2048;

/// An immutable type map. A clone shares the description and the compiled plan.
#[derive(Clone)]
pub struct Datatype(pub(crate) Kind);

#[derive(Clone)]
pub(crate) enum Kind {
    Predefined(Primitive, &'static Summary),
    Derived(Arc<Derived>),
}

pub(crate) struct Derived {
    summary: Summary,
    depth: usize,
    pub shape: Shape,
    pub plan: OnceLock<Arc<Plan>>,
    /// The datatype in whose extents the shape's displacements were given, unless they were given in bytes.
    pub unit: Option<Datatype>,
}

/// The four forms to which every constructor comes down. Displacements and strides are in bytes.
pub(crate) enum Shape {
    Strided { count: usize, length: usize, stride: isize, of: Datatype },
    Indexed { blocks: Box<[(usize, isize)]>, of: Datatype },
    Structure(Box<[(usize, isize, Datatype)]>),
    Resized { lb: isize, extent: isize, of: Datatype },
}

impl Shape {
    fn summarise(&self) -> Option<Summary> {
        match self {
            Self::Strided { count: 0, .. } => Summary::EMPTY,
            Self::Strided { count, length, stride, of } => {
                of.summary().block(0, *length)?.repeat(0, *count, *stride)?
            }
            Self::Indexed { blocks, of } => blocks
                .iter()
                .try_fold(Summary::EMPTY, |sum, &(length, at)| sum.then(of.summary().block(at, length)?))?,
            Self::Structure(fields) => fields
                .iter()
                .try_fold(Summary::EMPTY, |sum, (length, at, of)| sum.then(of.summary().block(*at, *length)?))?,
            Self::Resized { lb, extent, of } => of.summary().resize(*lb, *extent)?,
        }
        .finish()
    }

    /// The datatypes that this one is made of.
    pub fn children(&self) -> impl Iterator<Item = &Datatype> {
        let (single, fields) = match self {
            Self::Strided { of, .. } | Self::Indexed { of, .. } | Self::Resized { of, .. } => (Some(of), &[][..]),
            Self::Structure(fields) => (None, &fields[..]),
        };
        single.into_iter().chain(fields.iter().map(|field| &field.2))
    }
}

const PRIMITIVES: usize = Primitive::ALL.len();

static SUMMARIES: [Summary; PRIMITIVES] = {
    let mut table = [Summary::EMPTY; PRIMITIVES];
    let mut i = 0;
    while i < PRIMITIVES {
        table[i] = Summary::of(Primitive::ALL[i]);
        i += 1;
    }
    table
};

static PREDEFINED: [Datatype; PRIMITIVES] = {
    let mut table = [const { Datatype(Kind::Predefined(Primitive::Byte, &Summary::EMPTY)) }; PRIMITIVES];
    let mut i = 0;
    while i < PRIMITIVES {
        // An assignment would drop the old entry, which a constant cannot do.
        let entry = Datatype(Kind::Predefined(Primitive::ALL[i], &SUMMARIES[i]));
        std::mem::forget(std::mem::replace(&mut table[i], entry));
        i += 1;
    }
    table
};

impl Datatype {
    /// The datatype of `primitive`.
    #[inline]
    pub const fn predefined(primitive: Primitive) -> &'static Datatype {
        &PREDEFINED[primitive as usize]
    }

    pub(crate) fn derive(shape: Shape) -> Result<Self> {
        let depth = 1 + shape.children().filter_map(Self::derived).map(|child| child.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            bail!(Type, "the datatype nests deeper than the limit of {MAX_DEPTH} levels");
        }
        let Some(summary) = shape.summarise() else {
            bail!(Arg, "the size or the bounds of the datatype do not fit 64 bits");
        };
        Ok(Self(Kind::Derived(Arc::new(Derived { summary, depth, shape, plan: OnceLock::new(), unit: None }))))
    }

    pub(crate) fn derived(&self) -> Option<&Derived> {
        match &self.0 {
            Kind::Predefined(..) => None,
            Kind::Derived(derived) => Some(derived),
        }
    }

    #[inline]
    pub(crate) fn summary(&self) -> &Summary {
        match &self.0 {
            Kind::Predefined(_, summary) => summary,
            Kind::Derived(derived) => &derived.summary,
        }
    }

    /// Compiles the plan for packing, unless that is done. The first use of a datatype does the same.
    pub fn commit(&self) {
        if !self.is_dense() {
            plan::of(self);
        }
    }

    /// Which predefined datatype this is, if it is one.
    #[inline]
    pub fn primitive(&self) -> Option<Primitive> {
        match self.0 {
            Kind::Predefined(primitive, _) => Some(primitive),
            Kind::Derived(_) => None,
        }
    }

    /// The predefined datatype of all the data, if there is data and it has only one. A pair counts as one.
    #[inline]
    pub fn uniform(&self) -> Option<Primitive> {
        self.summary().uniform
    }

    /// The bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        self.summary().size
    }

    /// The lower bound.
    #[inline]
    pub fn lb(&self) -> isize {
        self.summary().lb.at
    }

    /// The upper bound.
    #[inline]
    pub fn ub(&self) -> isize {
        self.summary().ub.at
    }

    /// The distance between neighbours in an array. It may be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.summary().extent()
    }

    /// The displacement of the lowest byte of data.
    #[inline]
    pub fn true_lb(&self) -> isize {
        self.summary().true_lb
    }

    /// The bytes from the lowest byte of data to the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.summary().true_ub - self.summary().true_lb
    }

    /// Whether the data of any number of items is a single run of bytes, in order, from the true lower bound.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.summary().dense
    }

    /// Whether each element of one item lies wholly above those before it.
    pub fn is_ascending(&self) -> bool {
        self.summary().ascending
    }

    /// The lowest displacement that the data of `count` items has, and the bytes from there to its end: what a
    /// temporary copy needs, and what must lie inside a window. `None` if that does not fit 64 bits.
    pub fn span(&self, count: usize) -> Option<(isize, usize)> {
        let all = self.summary().block(0, count)?;
        Some((all.true_lb, all.true_ub.checked_sub(all.true_lb)? as usize))
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.primitive() {
            Some(primitive) => f.write_str(primitive.name()),
            None => write!(f, "derived datatype (size {}, lb {}, extent {})", self.size(), self.lb(), self.extent()),
        }
    }
}
