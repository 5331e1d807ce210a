//! One call: its arguments on their way to C, and its results on their way back.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::mem::{MaybeUninit, transmute};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rmpi_fortran_contract::{Caller, Place};

use crate::address::Address;
use crate::argument::{Argument, Flow, Kind, Length, Root, Width};
use crate::callbacks;
use crate::library::{Library, die, symbol};
use crate::section::Descriptor;
use crate::sentinels::Sentinels;

/// No C function has more parameters.
pub const MOST: usize = 13;
/// Words of scratch memory that need no allocation: enough for 64 requests.
const NEAR: usize = 128;
/// `MPI_UNDEFINED` in every ABI.
pub const UNDEFINED: i32 = -32766;
/// What stands in an output that C has not set. It is no handle.
const UNSET: usize = usize::MAX;

/// Which of a procedure's names was called.
#[derive(Clone, Copy)]
pub struct How(u8);

impl How {
    pub const MPI: Self = Self(0);
    pub const PMPI: Self = Self(1);
    pub const MPI_F08: Self = Self(2);
    pub const PMPI_F08: Self = Self(3);

    /// Whether buffers come as descriptors.
    #[inline(always)]
    pub fn is_f08(self) -> bool {
        self.0 & 2 != 0
    }
}

/// A C function, and the way to its arguments.
pub struct Procedure {
    /// The name that starts with `PMPI_`.
    name: &'static CStr,
    pub arguments: &'static [Argument],
    /// The addresses of `MPI_X` and `PMPI_X`, once known.
    entries: [AtomicUsize; 2],
}

impl Procedure {
    pub const fn new(name: &'static CStr, arguments: &'static [Argument]) -> Self {
        assert!(arguments.len() <= MOST);
        Self { name, arguments, entries: [const { AtomicUsize::new(0) }; 2] }
    }

    /// `given` holds an address for each of C's parameters, then `ierror`, then the lengths of the strings.
    #[inline(never)]
    pub fn run(&self, how: How, given: &[Address]) {
        let mut near = MaybeUninit::uninit();
        let call = Call::new(how, given, &mut near);
        self.arguments.iter().enumerate().for_each(|(at, &argument)| call.enter(at, argument));
        let code = call.invoke(self);
        self.arguments.iter().enumerate().for_each(|(at, &argument)| call.leave(at, argument));
        finish(given[self.arguments.len()], code);
    }

    pub fn name(&self, how: How) -> &'static CStr {
        &self.name[usize::from(!how.0 & 1)..]
    }

    #[inline(always)]
    pub fn entry(&self, how: How) -> Address {
        match self.entries[usize::from(how.0 & 1)].load(Relaxed) {
            0 => self.find(how),
            entry => Address(entry),
        }
    }

    #[cold]
    fn find(&self, how: How) -> Address {
        Library::get();
        let name = self.name(how);
        let entry = symbol(name).unwrap_or_else(|| die(&format!("the C library has no {}", name.to_string_lossy())));
        self.entries[usize::from(how.0 & 1)].store(entry.0, Relaxed);
        entry
    }

    /// Calls the C function. Every parameter takes one register or one word of stack, which the caller clears, so a
    /// function never sees the words beyond its own.
    #[inline(always)]
    pub fn call(&self, how: How, words: &[usize]) -> i32 {
        type W = usize;
        type Short = extern "C" fn(W, W, W, W, W, W, W) -> i32;
        type Long = extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> i32;
        let (entry, w) = (self.entry(how), |at: usize| words.get(at).copied().unwrap_or(0));
        // SAFETY: the entry is a function with integer and pointer parameters, for which there are words.
        let (short, long) = unsafe { (transmute::<Address, Short>(entry), transmute::<Address, Long>(entry)) };
        if words.len() <= 7 {
            return short(w(0), w(1), w(2), w(3), w(4), w(5), w(6));
        }
        long(w(0), w(1), w(2), w(3), w(4), w(5), w(6), w(7), w(8), w(9), w(10), w(11), w(12))
    }
}

/// Stores the error code, which `mpi_f08` need not take.
#[inline(always)]
pub fn finish(ierror: Address, code: i32) {
    if ierror != Address::NULL {
        ierror.set(code);
    }
}

/// The state of one call.
pub struct Call<'a> {
    pub library: &'static Library,
    pub how: How,
    pub given: &'a [Address],
    /// C's arguments.
    pub words: [Cell<usize>; MOST],
    /// A bit for each buffer that is an array section with gaps.
    pub sections: Cell<u16>,
    caller: Cell<Option<Caller>>,
    used: Cell<usize>,
    near: Address,
    far: RefCell<Vec<Vec<u128>>>,
}

impl<'a> Call<'a> {
    /// The scratch memory `near` is no field, because the compiler would then clear it with the others.
    #[inline(always)]
    pub fn new(how: How, given: &'a [Address], near: &'a mut MaybeUninit<[usize; NEAR]>) -> Self {
        Self {
            library: Library::get(),
            how,
            given,
            words: [const { Cell::new(0) }; MOST],
            sections: Cell::new(0),
            caller: Cell::new(None),
            used: Cell::new(0),
            near: Address::of(near.as_mut_ptr()),
            far: RefCell::new(Vec::new()),
        }
    }

    /// Makes C's argument at `at`. Inlined with a constant `argument`, only that arm remains.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn enter(&self, at: usize, argument: Argument) {
        let (given, support, sentinels) = (self.given[at], &self.library.support, self.sentinels());
        self.words[at].set(match argument {
            Argument::Integer => given.get::<i32>() as usize,
            Argument::Wide => given.get(),
            Argument::Pointer => given.0,
            Argument::Status if given == sentinels.status || given == sentinels.statuses => support.status_ignore,
            Argument::Status => given.0,
            Argument::Handle(kind) => self.library.c_handle(kind, given.get()),
            Argument::Handles(kind, ..) if self.library.shares(kind) => given.0,
            Argument::Handles(kind, flow, length) => self.widen(given, kind, flow, self.length(length)).0,
            Argument::Buffer(_) => self.buffer(at),
            _ => self.enter_rare(given, argument),
        });
    }

    /// Brings back what C has left in its argument at `at`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn leave(&self, at: usize, argument: Argument) {
        let (given, word) = (self.given[at], Address(self.words[at].get()));
        match argument {
            Argument::Handles(kind, _, length @ (Length::One | Length::Count(_))) if !self.library.shares(kind) => {
                let count = self.length(length);
                for index in 0..count {
                    let handle = word.at::<usize>(index).get();
                    if handle != word.at::<usize>(count + index).get() {
                        given.at::<i32>(index).set(self.library.fortran_handle(kind, handle));
                    }
                }
            }
            Argument::Index => count_from_one(given, 1),
            Argument::Indices(count) => count_from_one(given, self.given[usize::from(count)].get()),
            Argument::TextResult(length) => self.fill_text(given, length, word),
            Argument::Room => given.set(word.get::<i32>() - i32::from(word.get::<i32>() > 0)),
            Argument::AttributeResult(Width::Narrow) => given.set(word.get::<isize>() as i32),
            Argument::Detached if self.how.is_f08() && word.get::<usize>() != UNSET => {
                let is_automatic = word.get::<usize>() == self.library.support.automatic;
                given.set(if is_automatic { self.sentinels().automatic } else { word.get() });
            }
            _ => {}
        }
    }

    /// Whether [`Call::invoke_as_is`] is all that is left to do.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.sections.get() == 0 && self.caller.get().is_none()
    }

    fn invoke(&self, procedure: &Procedure) -> i32 {
        let count = procedure.arguments.len();
        if self.sections.get() != 0 {
            return self.invoke_with_sections(procedure);
        }
        let Some(caller) = self.caller.get() else { return self.invoke_as_is(procedure, count) };
        (self.library.support.announce)(Some(&caller));
        let code = self.invoke_as_is(procedure, count);
        (self.library.support.announce)(None);
        code
    }

    /// Calls C with the first `count` words.
    #[inline(always)]
    pub fn invoke_as_is(&self, procedure: &Procedure, count: usize) -> i32 {
        procedure.call(self.how, &self.words.each_ref().map(Cell::get)[..count])
    }

    #[inline(always)]
    pub fn sentinels(&self) -> &'static Sentinels {
        &self.library.sentinels[usize::from(self.how.is_f08())]
    }

    /// Room for `words` words until the call ends.
    #[inline(always)]
    pub fn scratch(&self, words: usize) -> Address {
        let used = self.used.get();
        if words > NEAR - used {
            return self.allocate(words * size_of::<usize>());
        }
        self.used.set(used + words);
        self.near.at::<usize>(used)
    }

    /// Room for `bytes` bytes of any type until the call ends.
    pub fn allocate(&self, bytes: usize) -> Address {
        let mut room = Vec::<u128>::with_capacity(bytes.div_ceil(size_of::<u128>()));
        let address = Address::of(room.as_mut_ptr());
        self.far.borrow_mut().push(room);
        address
    }

    pub fn is_root(&self, Root(root, comm): Root) -> bool {
        self.given[usize::from(root)].get::<i32>() as usize == self.place(comm).rank
    }

    /// The value of the argument at `at`, which has been entered. C reports a negative one.
    #[inline(always)]
    pub fn count(&self, at: u8) -> usize {
        usize::try_from(self.words[usize::from(at)].get() as isize).unwrap_or(0)
    }

    fn place(&self, comm: u8) -> Place {
        (self.library.support.place)(self.library.c_handle(Kind::Comm, self.given[usize::from(comm)].get()))
    }

    #[inline(always)]
    fn length(&self, length: Length) -> usize {
        match length {
            Length::One => 1,
            Length::Count(count) => self.count(count),
            Length::CountAtRoot(root) => self.count(0) * usize::from(self.is_root(root)),
            Length::SentBlocks(_) if self.words[0].get() == self.library.support.in_place => 0,
            Length::Peers(comm) | Length::SentBlocks(comm) => self.place(comm).peers,
            Length::Sources(comm) => self.place(comm).sources,
            Length::Destinations(comm) => self.place(comm).destinations,
        }
    }

    /// C's handles, and after them a copy that shows which ones C changes. The others may be constants in Fortran.
    #[inline(always)]
    fn widen(&self, given: Address, kind: Kind, flow: Flow, count: usize) -> Address {
        let handles = self.scratch(2 * count);
        for index in 0..count {
            let handle =
                if flow == Flow::In { self.library.c_handle(kind, given.at::<i32>(index).get()) } else { UNSET };
            handles.at::<usize>(index).set(handle);
            handles.at::<usize>(count + index).set(handle);
        }
        handles
    }

    #[inline(always)]
    fn buffer(&self, at: usize) -> usize {
        let (mut start, sentinels) = (self.given[at], self.sentinels());
        if self.how.is_f08() {
            let descriptor = Descriptor(start);
            if !descriptor.is_contiguous() {
                self.sections.set(self.sections.get() | 1 << at);
            }
            start = descriptor.start();
        }
        match start {
            _ if start == sentinels.in_place => self.library.support.in_place,
            _ if start == sentinels.bottom => 0,
            _ if start == sentinels.automatic => self.library.support.automatic,
            _ => start.0,
        }
    }

    fn enter_rare(&self, given: Address, argument: Argument) -> usize {
        let (support, sentinels) = (&self.library.support, self.sentinels());
        let announce =
            |change: &dyn Fn(Caller) -> Caller| self.caller.set(Some(change(self.caller.get().unwrap_or_default())));
        let variable = |first: &dyn Fn(Address)| {
            let variable = self.scratch(1);
            first(variable);
            variable.0
        };
        match argument {
            Argument::Integers if given == sentinels.unweighted => support.unweighted,
            Argument::Integers if given == sentinels.weights_empty => support.weights_empty,
            Argument::Integers if given == sentinels.errcodes => 0,
            Argument::Integers => given.0,
            Argument::Detached => variable(&|it| it.set(UNSET)),
            Argument::Index => {
                given.set(UNDEFINED);
                given.0
            }
            Argument::Indices(count) => {
                self.given[usize::from(count)].set(UNDEFINED);
                given.0
            }
            Argument::Text(length) => self.text(given, length, true).0,
            Argument::Label(length) => self.text(given, length, false).0,
            Argument::TextResult(length) => self.text_room(length).0,
            Argument::Room => {
                variable(&|it| it.set(given.get::<i32>().saturating_add(i32::from(given.get::<i32>() > 0))))
            }
            Argument::Words(length, root) if self.is_root(root) && given != sentinels.argv => {
                self.words_of(given, length, 1).0
            }
            Argument::Commands(length, root) if self.is_root(root) => self.commands(given, length).0,
            Argument::WordTable(length, root) if self.is_root(root) && given != sentinels.argvs => {
                self.word_table(given, length).0
            }
            // MPICH's predefined keys are one more in Fortran than in C, where they are odd.
            Argument::Key if support.int_handles && given.get::<u32>() >> 26 == 0x19 => {
                ((given.get::<u32>() - 1) | 1) as usize
            }
            Argument::Key => given.get::<i32>() as usize,
            Argument::Attribute(width) => {
                announce(&|caller| Caller { narrow: width == Width::Narrow, ..caller });
                if width == Width::Narrow { given.get::<i32>() as usize } else { given.get() }
            }
            Argument::AttributeResult(width) => {
                announce(&|caller| caller);
                if width == Width::Narrow { variable(&|it| it.set(given.get::<i32>() as isize)) } else { given.0 }
            }
            Argument::Callback(kind) => {
                announce(&|caller| Caller { to_fortran: self.library.to_fortran[kind as usize], ..caller });
                given.0
            }
            Argument::RequestState => callbacks::wrap_request(&self.words[..3], given),
            Argument::DatarepState(large) => callbacks::wrap_datarep(&self.words[1..4], given, large),
            _ => 0,
        }
    }
}

fn count_from_one(indices: Address, count: i32) {
    for index in (0..count).map(|at| indices.at::<i32>(at as usize)) {
        if index.get::<i32>() >= 0 {
            index.set(index.get::<i32>() + 1);
        }
    }
}
