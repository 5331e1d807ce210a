//! The tool information interface. The bodies take C's arguments as they are, under the contract of `convert`.

#![allow(clippy::too_many_arguments, reason = "they are the standard's")]

use std::sync::LazyLock;
use std::time::Instant;

use rmpi_datatype::Primitive;
use rmpi_runtime::datatype::Type;
use rmpi_runtime::handle::Handle;
use rmpi_runtime::info::Info;
pub(crate) use rmpi_runtime::tools::{Action, CATEGORIES, CONTROLS, METERS, Refusal};
use rmpi_runtime::tools::{Answer, Category, Control, MeterClass, Representation, Tools, Value, at};

use crate::abi::{Abi, Kind};
use crate::convert::{Address, memory, strings};

fn refusals<A: Abi>() -> [(Refusal, i32, &'static str); 10] {
    use Refusal::*;
    [
        (CannotInit, A::T_ERR_CANNOT_INIT, "MPI_T_ERR_CANNOT_INIT: the parameters cannot be read"),
        (NotInitialized, A::T_ERR_NOT_INITIALIZED, "MPI_T_ERR_NOT_INITIALIZED: call MPI_T_init_thread first"),
        (Invalid, A::T_ERR_INVALID, "MPI_T_ERR_INVALID: a pointer is null, or a value is not allowed"),
        (InvalidIndex, A::T_ERR_INVALID_INDEX, "MPI_T_ERR_INVALID_INDEX: nothing has this index"),
        (InvalidName, A::T_ERR_INVALID_NAME, "MPI_T_ERR_INVALID_NAME: nothing has this name"),
        (InvalidHandle, A::T_ERR_INVALID_HANDLE, "MPI_T_ERR_INVALID_HANDLE: the handle was freed or never existed"),
        (InvalidSession, A::T_ERR_INVALID_SESSION, "MPI_T_ERR_INVALID_SESSION: the session was freed or never existed"),
        (CvarSetNever, A::T_ERR_CVAR_SET_NEVER, "MPI_T_ERR_CVAR_SET_NEVER: parameters are fixed once MPI has started"),
        (PvarNoWrite, A::T_ERR_PVAR_NO_WRITE, "MPI_T_ERR_PVAR_NO_WRITE: the variable can only be read"),
        (PvarNoStartstop, A::T_ERR_PVAR_NO_STARTSTOP, "MPI_T_ERR_PVAR_NO_STARTSTOP: the variable always runs"),
    ]
}

pub(crate) fn error_text<A: Abi>(code: i32) -> &'static str {
    refusals::<A>().iter().find(|row| row.1 == code).map_or("an error of the tool interface, MPI_T", |row| row.2)
}

fn code<A: Abi>(answer: Answer<()>) -> i32 {
    refusals::<A>().iter().find(|row| Err(row.0) == answer).map_or(A::SUCCESS, |row| row.1)
}

fn answer<A: Abi>(body: impl FnOnce(&mut Tools) -> Answer<()>) -> i32 {
    code::<A>(Tools::get().and_then(|mut tools| body(&mut tools)))
}

fn given(address: Address) -> Answer<Address> {
    if address.is_null() { Err(Refusal::Invalid) } else { Ok(address) }
}

fn get<T>(variable: Address) -> Answer<T> {
    // SAFETY: the module's contract.
    Ok(unsafe { memory::load(given(variable)?, 0) })
}

fn text<'a>(string: Address) -> Answer<&'a str> {
    // SAFETY: the module's contract.
    unsafe { strings::text(string) }.map_err(|_| Refusal::Invalid)
}

/// Stores an output that the program must ask for.
fn put<T>(variable: Address, value: T) -> Answer<()> {
    // SAFETY: the module's contract.
    given(variable).map(|variable| unsafe { memory::store(variable, 0, value) })
}

/// Stores an output unless its address is null.
fn offer<T>(variable: Address, value: T) {
    let _unwanted = put(variable, value);
}

fn offer_handle<A: Abi>(kind: Kind, variable: Address, id: u32) {
    if !variable.is_null() {
        // SAFETY: the module's contract.
        unsafe { memory::store_handle::<A>(kind, variable, 0, id) }
    }
}

/// `length` holds the room, and gets the bytes stored with the terminator; or, if there is no room, those needed.
fn offer_text(buffer: Address, length: Address, text: &str) {
    let Ok(room) = get::<i32>(length) else { return };
    // SAFETY: the module's contract.
    let copy = || unsafe { strings::copy(buffer, room as usize, text.as_bytes()) };
    offer(length, if room > 0 && !buffer.is_null() { copy() } else { text.len() } as i32 + 1);
}

fn put_index(variable: Address, index: Option<usize>) -> Answer<()> {
    put(variable, index.ok_or(Refusal::InvalidName)? as i32)
}

pub(crate) fn init_thread<A: Abi>(required: i32, provided: Address) -> i32 {
    let known = [A::THREAD_SINGLE, A::THREAD_FUNNELED, A::THREAD_SERIALIZED, A::THREAD_MULTIPLE].contains(&required);
    code::<A>(if known { put(provided, required).and_then(|()| Tools::init()) } else { Err(Refusal::Invalid) })
}

pub(crate) fn finalize<A: Abi>() -> i32 {
    code::<A>(Tools::get().map(|mut tools| tools.finalize()))
}

pub(crate) fn count<A: Abi>(count: usize, variable: Address) -> i32 {
    answer::<A>(|_| put(variable, count as i32))
}

/// An enumeration's handle is one more than the index of its control variable.
fn enumeration(handle: Address) -> Answer<(&'static str, &'static [(&'static str, i64)])> {
    let control = CONTROLS.get(handle.addr().wrapping_sub(1)).ok_or(Refusal::InvalidHandle)?;
    Ok((&control.0.name, control.choices().ok_or(Refusal::InvalidHandle)?))
}

pub(crate) fn enum_get_info<A: Abi>(handle: Address, count: Address, name: Address, name_len: Address) -> i32 {
    answer::<A>(|_| {
        let (title, items) = enumeration(handle)?;
        offer(count, items.len() as i32);
        offer_text(name, name_len, title);
        Ok(())
    })
}

pub(crate) fn enum_get_item<A: Abi>(handle: Address, index: i32, value: Address, name: Address, len: Address) -> i32 {
    answer::<A>(|_| {
        let &(title, number) = at(enumeration(handle)?.1, index)?;
        offer(value, number as i32);
        offer_text(name, len, title);
        Ok(())
    })
}

pub(crate) fn cvar_get_index<A: Abi>(name: Address, index: Address) -> i32 {
    answer::<A>(|_| text(name).and_then(|name| put_index(index, CONTROLS.iter().position(|it| it.0.is_called(name)))))
}

pub(crate) fn cvar_get_info<A: Abi>(
    index: i32,
    name: Address,
    name_len: Address,
    verbosity: Address,
    datatype: Address,
    enumeration: Address,
    help: Address,
    help_len: Address,
    bind: Address,
    scope: Address,
) -> i32 {
    answer::<A>(|_| {
        let control = at(&CONTROLS, index)?;
        let primitive = match control.representation() {
            Representation::Int => Primitive::Int,
            Representation::Count => Primitive::Count,
            Representation::Unsigned => Primitive::UnsignedLongLong,
            Representation::Text => Primitive::Char,
        };
        offer_text(name, name_len, &control.0.name);
        offer(verbosity, if control.is_for_tuners() { A::T_VERBOSITY_TUNER_BASIC } else { A::T_VERBOSITY_USER_BASIC });
        offer_handle::<A>(Kind::Datatype, datatype, Type::handle_of(primitive).id());
        offer(enumeration, control.choices().map_or(A::T_ENUM_NULL, |_| index as usize + 1));
        offer_text(help, help_len, &control.0.help);
        offer(bind, A::T_BIND_NO_OBJECT);
        offer(scope, if Control::are_writable() { A::T_SCOPE_ALL_EQ } else { A::T_SCOPE_READONLY });
        Ok(())
    })
}

pub(crate) fn cvar_handle_alloc<A: Abi>(index: i32, _object: Address, handle: Address, count: Address) -> i32 {
    answer::<A>(|tools| {
        let (new, elements) = given(handle).and(given(count)).and_then(|_| tools.bind_control(index))?;
        put(handle, new).and(put(count, elements as i32))
    })
}

pub(crate) fn cvar_handle_free<A: Abi>(handle: Address) -> i32 {
    answer::<A>(|tools| tools.free_control(get(handle)?).and_then(|()| put(handle, A::T_CVAR_HANDLE_NULL)))
}

pub(crate) fn cvar_read<A: Abi>(handle: Address, buffer: Address) -> i32 {
    answer::<A>(|tools| {
        let (control, room) = tools.control(handle.addr())?;
        match control.read() {
            Value::Bool(flag) => put(buffer, i32::from(flag)),
            Value::Int(number) if control.representation() == Representation::Int => put(buffer, number as i32),
            Value::Int(number) => put(buffer, number),
            // SAFETY: the module's contract.
            Value::Text(text) => unsafe { strings::store(given(buffer)?, room, &text) }.or(Err(Refusal::Invalid)),
        }
    })
}

pub(crate) fn cvar_write<A: Abi>(handle: Address, buffer: Address) -> i32 {
    answer::<A>(|tools| {
        let (control, room) = tools.control(handle.addr())?;
        control.write(&match control.representation() {
            Representation::Int => Value::Int(get::<i32>(buffer)?.into()),
            Representation::Count | Representation::Unsigned => Value::Int(get(buffer)?),
            Representation::Text if text(buffer)?.len() >= room => return Err(Refusal::Invalid),
            Representation::Text => Value::Text(text(buffer)?.to_owned()),
        })
    })
}

fn class<A: Abi>(class: MeterClass) -> i32 {
    match class {
        MeterClass::Level => A::T_PVAR_CLASS_LEVEL,
        MeterClass::Counter => A::T_PVAR_CLASS_COUNTER,
        MeterClass::Aggregate => A::T_PVAR_CLASS_AGGREGATE,
    }
}

pub(crate) fn pvar_get_index<A: Abi>(name: Address, wanted: i32, index: Address) -> i32 {
    answer::<A>(|_| {
        let name = text(name)?;
        put_index(index, METERS.iter().position(|meter| meter.name == name && class::<A>(meter.class) == wanted))
    })
}

pub(crate) fn pvar_get_info<A: Abi>(
    index: i32,
    name: Address,
    name_len: Address,
    verbosity: Address,
    var_class: Address,
    datatype: Address,
    enumeration: Address,
    help: Address,
    help_len: Address,
    bind: Address,
    readonly: Address,
    continuous: Address,
    atomic: Address,
) -> i32 {
    answer::<A>(|_| {
        let meter = at(METERS, index)?;
        offer_text(name, name_len, meter.name);
        offer(verbosity, A::T_VERBOSITY_USER_BASIC);
        offer(var_class, class::<A>(meter.class));
        offer_handle::<A>(Kind::Datatype, datatype, Type::handle_of(Primitive::UnsignedLongLong).id());
        offer(enumeration, A::T_ENUM_NULL);
        offer_text(help, help_len, meter.help);
        offer(bind, A::T_BIND_NO_OBJECT);
        let level = meter.class == MeterClass::Level;
        for (variable, flag) in [(readonly, level), (continuous, level), (atomic, !level)] {
            offer(variable, i32::from(flag));
        }
        Ok(())
    })
}

pub(crate) fn pvar_session_create<A: Abi>(session: Address) -> i32 {
    answer::<A>(|tools| put(given(session)?, tools.open_session()))
}

pub(crate) fn pvar_session_free<A: Abi>(session: Address) -> i32 {
    answer::<A>(|tools| tools.close_session(get(session)?).and_then(|()| put(session, A::T_PVAR_SESSION_NULL)))
}

pub(crate) fn pvar_handle_alloc<A: Abi>(
    session: Address,
    index: i32,
    _object: Address,
    handle: Address,
    count: Address,
) -> i32 {
    answer::<A>(|tools| put(count, 1).and_then(|()| put(given(handle)?, tools.bind_meter(session.addr(), index)?)))
}

pub(crate) fn pvar_handle_free<A: Abi>(session: Address, handle: Address) -> i32 {
    answer::<A>(|tools| {
        tools.free_meter(session.addr(), get(handle)?).and_then(|()| put(handle, A::T_PVAR_HANDLE_NULL))
    })
}

pub(crate) fn apply<A: Abi>(action: Action, session: Address, handle: Address) -> i32 {
    answer::<A>(|tools| match handle.addr() {
        all if all == A::T_PVAR_ALL_HANDLES => tools.apply_to_all(session.addr(), action),
        one => tools.measure(session.addr(), one, Some(action)).map(drop),
    })
}

pub(crate) fn measure<A: Abi>(action: Option<Action>, session: Address, handle: Address, buffer: Address) -> i32 {
    answer::<A>(|tools| put(given(buffer)?, tools.measure(session.addr(), handle.addr(), action)?))
}

pub(crate) fn pvar_write<A: Abi>(session: Address, handle: Address, buffer: Address) -> i32 {
    answer::<A>(|tools| tools.measure(session.addr(), handle.addr(), Some(Action::Set(get(buffer)?))).map(drop))
}

pub(crate) fn category_get_index<A: Abi>(name: Address, index: Address) -> i32 {
    answer::<A>(|_| text(name).and_then(|name| put_index(index, CATEGORIES.iter().position(|it| it.name == name))))
}

pub(crate) fn category_get_info<A: Abi>(
    index: i32,
    name: Address,
    name_len: Address,
    help: Address,
    help_len: Address,
    controls: Address,
    meters: Address,
    children: Address,
) -> i32 {
    answer::<A>(|_| {
        let category = at(&CATEGORIES, index)?;
        offer_text(name, name_len, &category.name);
        offer_text(help, help_len, &category.help);
        offer(controls, category.controls.len() as i32);
        offer(meters, category.meters.len() as i32);
        offer(children, category.children.len() as i32);
        Ok(())
    })
}

pub(crate) fn category_get_num_events<A: Abi>(index: i32, events: Address) -> i32 {
    answer::<A>(|_| at(&CATEGORIES, index).and_then(|_| put(events, 0)))
}

pub(crate) fn members<A: Abi>(list: fn(&Category) -> &[usize], index: i32, room: i32, array: Address) -> i32 {
    answer::<A>(|_| {
        let (members, room) = (list(at(&CATEGORIES, index)?), usize::try_from(room).or(Err(Refusal::Invalid))?);
        let mut wanted = members.iter().take(room).enumerate();
        wanted.try_for_each(|(place, &member)| {
            put(given(array)?.wrapping_byte_add(place * size_of::<i32>()), member as i32)
        })
    })
}

/// The name and the description of each source.
const SOURCES: [(&str, &str); 1] = [("clock", "The process's monotonic clock, in nanoseconds from its first reading.")];

pub(crate) fn source_get_info<A: Abi>(
    index: i32,
    name: Address,
    name_len: Address,
    help: Address,
    help_len: Address,
    ordering: Address,
    ticks_per_second: Address,
    max_ticks: Address,
    info: Address,
) -> i32 {
    answer::<A>(|_| {
        let (title, description) = at(&SOURCES, index)?;
        offer_text(name, name_len, title);
        offer_text(help, help_len, description);
        offer(ordering, A::T_SOURCE_ORDERED);
        offer(ticks_per_second, 1_000_000_000i64);
        offer(max_ticks, i64::MAX);
        if !info.is_null() {
            offer_handle::<A>(Kind::Info, info, Handle::new(Info::new()).map_or(0, Handle::<Info>::id));
        }
        Ok(())
    })
}

pub(crate) fn source_get_timestamp<A: Abi>(index: i32, timestamp: Address) -> i32 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    answer::<A>(|_| at(&SOURCES, index).and_then(|_| put(timestamp, START.elapsed().as_nanos() as i64)))
}

/// Defines bodies that give a refusal, for functions with these numbers of arguments.
macro_rules! refusing {
    ($($name:ident($($argument:tt)*))*) => {$(
        pub(crate) fn $name<A: Abi>(refusal: Refusal, $($argument: impl Sized),*) -> i32 {
            answer::<A>(|_| Err(refusal))
        }
    )*};
}

refusing!(refuse_2(_ _) refuse_3(_ _ _) refuse_4(_ _ _ _) refuse_5(_ _ _ _ _) refuse_12(_ _ _ _ _ _ _ _ _ _ _ _));
