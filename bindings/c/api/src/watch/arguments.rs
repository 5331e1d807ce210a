//! The arguments of a call on its detour, converted on demand.

use std::marker::PhantomData;
use std::sync::Arc;

use rmpi_base::{Class, Rank, Result, Tag, error};
use rmpi_datatype::Datatype;
use rmpi_runtime::comm::Comm;
use rmpi_runtime::request::{Request, Source};
use rmpi_runtime::watch::{Data, Manner, Transfer};
use rmpi_runtime::window::Window;

use super::{Argument, Function};
use crate::abi::{Abi, Kind};
use crate::convert::status::Status;
use crate::convert::{Address, buffers, envelope, memory, number, objects};

/// They keep the contract of `convert`, which is what makes these methods safe.
pub(super) struct Arguments<'a, A> {
    pub function: &'static Function,
    pub large: bool,
    words: &'a [usize],
    abi: PhantomData<A>,
}

impl<'a, A: Abi> Arguments<'a, A> {
    /// # Safety
    /// That of [`detour`](super::detour).
    pub unsafe fn new(function: &'static Function, large: bool, words: &'a [usize]) -> Self {
        Self { function, large, words, abi: PhantomData }
    }

    pub fn has(&self, argument: Argument) -> bool {
        self.function.places[argument as usize] != u8::MAX
    }

    pub fn word(&self, argument: Argument) -> Result<usize> {
        let word = self.words.get(usize::from(self.function.places[argument as usize]));
        word.copied().ok_or_else(|| error!(Intern, "there is no such argument"))
    }

    pub fn address(&self, argument: Argument) -> Result<Address> {
        self.word(argument).map(std::ptr::with_exposed_provenance_mut)
    }

    /// The address of a variable of the program's.
    pub fn variable(&self, argument: Argument) -> Result<Address> {
        memory::non_null(self.address(argument)?)
    }

    pub fn int(&self, argument: Argument) -> Result<i32> {
        Ok(self.word(argument)? as i32)
    }

    pub fn count(&self, argument: Argument) -> Result<usize> {
        number::natural(self.word(argument)? as i64, Class::Count)
    }

    pub fn datatype(&self, argument: Argument) -> Result<&'a Datatype> {
        // SAFETY: the contract of `convert`.
        unsafe { buffers::datatype::<A>(self.word(argument)?) }
    }

    pub fn comm(&self) -> Result<&'a Arc<Comm>> {
        // SAFETY: the contract of `convert`.
        unsafe { objects::borrow::<A, Comm>(Kind::Comm, self.word(Argument::Comm)?) }
    }

    pub fn window(&self) -> Result<&'a Arc<Window>> {
        // SAFETY: the contract of `convert`.
        unsafe { objects::borrow::<A, Window>(Kind::Win, self.word(Argument::Window)?) }
    }

    pub fn dest(&self) -> Result<Option<Rank>> {
        envelope::dest::<A>(self.int(Argument::Dest)?)
    }

    /// The source and the tag that a receive or probe asks for.
    pub fn pattern(&self) -> Result<(Source, Option<Tag>)> {
        Ok((envelope::source::<A>(self.int(Argument::Source)?)?, envelope::any_tag::<A>(self.int(Argument::RecvTag)?)?))
    }

    pub fn status(&self) -> Result<Status<A>> {
        let address = self.address(Argument::Status).unwrap_or(std::ptr::without_provenance_mut(A::STATUS_IGNORE));
        // SAFETY: the contract of `convert`.
        unsafe { Status::ignorable(address) }
    }

    /// The id in the program's variable at position `at`, or 0.
    pub fn handle_at(&self, kind: Kind, at: u8) -> u32 {
        let variable = memory::non_null(std::ptr::with_exposed_provenance_mut(self.words[usize::from(at)]));
        // SAFETY: the contract of `convert`.
        variable.map_or(0, |variable| A::id(kind, unsafe { memory::load_handle::<A>(kind, variable, 0) }))
    }

    /// Sets the program's variable, if it has passed one.
    pub fn store_handle(&self, argument: Argument, kind: Kind, id: u32) {
        // SAFETY: the contract of `convert`.
        self.variable(argument).into_iter().for_each(|at| unsafe { memory::store_handle::<A>(kind, at, 0, id) });
    }

    /// Those of the first `count` requests that are not null, after a call that has succeeded.
    pub fn requests(&self, count: usize) -> impl Iterator<Item = Request> {
        // SAFETY: the call has found so many.
        let load = |array, at| A::id(Kind::Request, unsafe { memory::load_handle::<A>(Kind::Request, array, at) });
        let array = self.variable(Argument::Request).into_iter();
        array.flat_map(move |array| (0..count).filter_map(move |at| Request::from_id(load(array, at))))
    }

    fn data(&self, [buffer, count, datatype]: [Argument; 3]) -> Result<Data> {
        let count = self.count(count)?;
        // SAFETY: the contract of `convert`.
        unsafe {
            let datatype = buffers::item::<A>(self.word(datatype)?, count)?;
            Ok(Data {
                buffer: buffers::buffer::<A>(self.address(buffer)?, count, datatype)?,
                datatype: datatype.clone(),
            })
        }
    }

    pub fn incoming(&self) -> Result<Data> {
        self.data([Argument::RecvBuffer, Argument::RecvCount, Argument::RecvType])
    }

    pub fn transfer(&self, manner: Manner) -> Result<Transfer> {
        let send = || {
            let data = self.data([Argument::SendBuffer, Argument::SendCount, Argument::SendType])?;
            Ok((data, self.dest()?, envelope::tag(self.int(Argument::SendTag)?)?))
        };
        let recv = || self.pattern().and_then(|(from, tag)| Ok((self.incoming()?, from, tag)));
        let place = |argument: Argument| self.function.places[argument as usize];
        Ok(Transfer {
            send: self.has(Argument::Dest).then(send).transpose()?,
            recv: self.has(Argument::Source).then(recv).transpose()?,
            manner,
            replaces: place(Argument::SendBuffer) == place(Argument::RecvBuffer),
        })
    }
}
