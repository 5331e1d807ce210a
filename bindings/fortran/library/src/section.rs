//! Array sections with gaps, which `mpi_f08` passes as gfortran's descriptors.
//!
//! MPI sees such a section as its elements side by side. A blocking call gets a copy of them. A call that keeps the
//! buffer gets a datatype that skips the gaps, or is refused if it has no datatype of that buffer's own to change.

use std::ffi::CStr;

use crate::address::Address;
use crate::argument::{Argument, Kind, Usage};
use crate::call::{Call, How, Procedure};

#[repr(C)]
#[derive(Clone, Copy)]
struct Head {
    start: Address,
    offset: isize,
    element_bytes: usize,
    version: i32,
    rank: u8,
    category: u8,
    attribute: i16,
    /// The unit of strides, in bytes.
    span: isize,
}

/// A number of things, and the bytes from each to the next.
type Dimension = (usize, isize);

/// The address of a descriptor.
#[derive(Clone, Copy)]
pub struct Descriptor(pub Address);

impl Descriptor {
    #[inline(always)]
    pub fn start(self) -> Address {
        self.0.get::<Head>().start
    }

    /// The size of an element as `MPI_SIZEOF` gives it, for which a string is an array of characters.
    pub fn item_bytes(self) -> usize {
        const CHARACTER: u8 = 6;
        let head = self.0.get::<Head>();
        if head.category == CHARACTER { 1 } else { head.element_bytes }
    }

    /// The last dimension of an assumed-size array looks empty.
    #[inline(always)]
    fn dimensions(self) -> impl Iterator<Item = Dimension> {
        let head = self.0.get::<Head>();
        let span = if head.span == 0 { head.element_bytes as isize } else { head.span };
        (0..usize::from(head.rank)).map(move |index| {
            let [stride, lower, upper] = self.0.at::<Head>(1).at::<[isize; 3]>(index).get::<[isize; 3]>();
            ((upper - lower + 1).max(0) as usize, stride * span)
        })
    }

    #[inline(always)]
    pub fn is_contiguous(self) -> bool {
        let (mut bytes, mut has_gaps) = (self.0.get::<Head>().element_bytes, false);
        for (count, stride) in self.dimensions() {
            has_gaps |= count > 1 && stride != bytes as isize;
            bytes *= count;
        }
        !has_gaps || bytes == 0
    }

    /// The length of the runs without a gap, and the dimensions in which they repeat, innermost first.
    fn runs(self) -> (usize, Vec<Dimension>) {
        let (mut run, mut outer) = (self.0.get::<Head>().element_bytes, Vec::new());
        for (count, stride) in self.dimensions().filter(|&(count, _)| count != 1) {
            if outer.is_empty() && stride == run as isize { run *= count } else { outer.push((count, stride)) }
        }
        (run, outer)
    }

    fn bytes(self) -> usize {
        self.dimensions().fold(self.0.get::<Head>().element_bytes, |bytes, (count, _)| bytes * count)
    }

    /// Calls `visit` with each run, its place in the copy at `packed`, and its length.
    fn pair_with(self, mut packed: Address, visit: impl Fn(Address, Address, usize)) {
        fn walk(start: Address, outer: &[Dimension], visit: &mut impl FnMut(Address)) {
            let Some((&(count, stride), inner)) = outer.split_last() else { return visit(start) };
            let starts = (0..count as isize).map(|index| Address(start.0.wrapping_add_signed(index * stride)));
            if inner.is_empty() { starts.for_each(visit) } else { starts.for_each(|start| walk(start, inner, visit)) }
        }
        let (length, outer) = self.runs();
        walk(self.start(), &outer, &mut |run| {
            visit(run, packed, length);
            packed = packed.at::<u8>(length);
        });
    }
}

impl Call<'_> {
    #[cold]
    #[inline(never)]
    pub fn invoke_with_sections(&self, procedure: &Procedure) -> i32 {
        let sections = procedure.arguments.iter().enumerate().filter(|(at, _)| self.sections.get() >> at & 1 != 0);
        let mut types = Types { call: self, made: Vec::new() };
        for (at, &argument) in sections.clone() {
            let section = Descriptor(self.given[at]);
            let outcome = match argument {
                Argument::Buffer(Usage::Read | Usage::Written) => {
                    let copy = self.allocate(section.bytes());
                    section.pair_with(copy, |run, packed, length| packed.copy_from(run, length));
                    self.words[at].set(copy.0);
                    Ok(())
                }
                Argument::Buffer(Usage::Typed(count, datatype)) => types.describe(section, count, datatype),
                Argument::Buffer(Usage::Kept) => Err(Failure::Unfit(
                    c"the buffer is an array section with gaps, which this procedure cannot keep: pass a contiguous array",
                )),
                _ => Ok(()),
            };
            match outcome {
                Ok(()) => {}
                Err(Failure::Raised(code)) => return code,
                Err(Failure::Unfit(cause)) => return self.refuse(procedure, cause),
            }
        }
        let code = self.invoke_as_is(procedure, procedure.arguments.len());
        for (at, _) in sections.filter(|&(_, &argument)| argument == Argument::Buffer(Usage::Written)) {
            let copy = Address(self.words[at].get());
            Descriptor(self.given[at]).pair_with(copy, |run, packed, length| run.copy_from(packed, length));
        }
        code
    }

    fn refuse(&self, procedure: &Procedure, cause: &CStr) -> i32 {
        let [comm, win] = [Kind::Comm, Kind::Win].map(|kind| {
            procedure.arguments.iter().position(|&it| it == Argument::Handle(kind)).map(|at| self.words[at].get())
        });
        // SAFETY: both strings are terminated.
        unsafe {
            (self.library.support.refuse)(
                procedure.name(How::MPI).as_ptr(),
                cause.as_ptr(),
                comm.as_ref(),
                win.as_ref(),
            )
        }
    }
}

enum Failure {
    /// The code of a C function, whose handler has run.
    Raised(i32),
    Unfit(&'static CStr),
}

/// Calls a C function unseen by profilers.
macro_rules! c {
    ($name:literal, $($word:expr),*) => {{
        static PROCEDURE: Procedure = Procedure::new($name, &[]);
        match PROCEDURE.call(How::PMPI, &[$($word),*]) {
            0 => Ok(()),
            code => Err(Failure::Raised(code)),
        }
    }};
}

/// The datatypes that one call makes, as the addresses of their handles. An operation outlives their freeing.
struct Types<'a> {
    call: &'a Call<'a>,
    made: Vec<Address>,
}

impl Types<'_> {
    fn are_ints(&self) -> bool {
        self.call.library.shares(Kind::Datatype)
    }

    fn make(&mut self, construct: impl FnOnce(usize) -> Result<(), Failure>) -> Result<usize, Failure> {
        let variable = self.call.scratch(1);
        construct(variable.0)?;
        self.made.push(variable);
        Ok(if self.are_ints() { variable.get::<u32>() as usize } else { variable.get() })
    }

    fn repeat(&mut self, (count, stride): Dimension, item: usize) -> Result<usize, Failure> {
        if i32::try_from(count).is_err() {
            return Err(Failure::Unfit(c"a dimension of the array section has more than 2147483647 items"));
        }
        self.make(|new| c!(c"PMPI_Type_create_hvector", count, 1, stride as usize, item, new))
    }

    /// Replaces the call's count and datatype by one item that covers the same data in `section`.
    fn describe(&mut self, section: Descriptor, count_at: u8, datatype_at: u8) -> Result<(), Failure> {
        let (call, mut left) = (self.call, self.call.count(count_at));
        if left == 0 {
            return Ok(());
        }
        let (datatype, bounds) = (call.words[usize::from(datatype_at)].get(), call.scratch(4));
        let bound = |index| bounds.at::<isize>(index).0;
        c!(c"PMPI_Type_get_extent", datatype, bound(0), bound(1))?;
        c!(c"PMPI_Type_get_true_extent", datatype, bound(2), bound(3))?;
        let ([_, extent, first, length], (run, mut dimensions)) = (bounds.get::<[isize; 4]>(), section.runs());
        if extent <= 0 || first < 0 || first + length > extent || run % extent as usize != 0 {
            return Err(Failure::Unfit(
                c"the datatype reaches across the gaps of the array section: pass a contiguous array",
            ));
        }
        if left > section.bytes() / extent as usize {
            return Err(Failure::Unfit(c"the array section has fewer items than the count"));
        }

        // Each level is a datatype and the items in it: one item, a run, a column of runs and so on.
        dimensions.insert(0, (run / extent as usize, extent));
        let mut levels = vec![(datatype, 1)];
        for (index, &dimension) in dimensions[..dimensions.len() - 1].iter().enumerate() {
            let (inner, items) = levels[index];
            levels.push((self.repeat(dimension, inner)?, items * dimension.0));
        }
        // The count is so many of the largest level, then so many of the next.
        let (mut parts, mut places, mut place) = (Vec::new(), Vec::new(), 0);
        for (&(level, items), &(_, stride)) in levels.iter().zip(&dimensions).rev() {
            if left >= items {
                parts.push(self.repeat((left / items, stride), level)?);
                places.push(place);
                place += (left / items) as isize * stride;
                left %= items;
            }
        }
        let (ones, narrow) = (vec![1i32; parts.len()], Vec::from_iter(parts.iter().map(|&part| part as u32)));
        let handles = if self.are_ints() { Address::of(narrow.as_ptr()) } else { Address::of(parts.as_ptr()) };
        let whole = self.make(|new| {
            let (ones, places) = (Address::of(ones.as_ptr()), Address::of(places.as_ptr()));
            c!(c"PMPI_Type_create_struct", parts.len(), ones.0, places.0, handles.0, new)
        })?;
        c!(c"PMPI_Type_commit", self.made[self.made.len() - 1].0)?;
        call.words[usize::from(count_at)].set(1);
        call.words[usize::from(datatype_at)].set(whole);
        Ok(())
    }
}

impl Drop for Types<'_> {
    fn drop(&mut self) {
        for variable in &self.made {
            _ = c!(c"PMPI_Type_free", variable.0);
        }
    }
}
