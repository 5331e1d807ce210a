//! Error codes as integers.

use rmpi_base::{Class, Error, Result, error};
use rmpi_runtime::errors::{Code, SENTENCES};

use crate::abi::Abi;

/// Codes with a sentence start here, above every ABI's classes, and stay below the standard ABI's last code.
const FIRST_FAILURE: i32 = 1024;
const CLASS_SPAN: i32 = 64;
const END_OF_FAILURES: i32 = FIRST_FAILURE + SENTENCES as i32 * CLASS_SPAN;
const _: () = assert!(Class::ALL.len() < CLASS_SPAN as usize);

pub(crate) fn write<A: Abi>(code: Code) -> i32 {
    match code {
        Code::Success => A::SUCCESS,
        // The standard has programs compare return values with these two classes themselves.
        Code::Failure(class @ (Class::InStatus | Class::Pending), _) | Code::Class(class) => A::CLASSES[class as usize],
        Code::Failure(class, _) if A::ERR_LASTCODE < END_OF_FAILURES - 1 => A::CLASSES[class as usize],
        Code::Failure(class, sentence) => FIRST_FAILURE + i32::from(sentence) * CLASS_SPAN + class as i32,
        Code::User(number) => A::ERR_LASTCODE + 1 + number as i32,
    }
}

pub(crate) fn read<A: Abi>(value: i32) -> Result<Code> {
    let code = if value == A::SUCCESS {
        Some(Code::Success)
    } else if value > A::ERR_LASTCODE {
        Some(Code::User((value - A::ERR_LASTCODE - 1) as u32))
    } else if (FIRST_FAILURE..END_OF_FAILURES).contains(&value) {
        let (sentence, class) = ((value - FIRST_FAILURE) / CLASS_SPAN, value % CLASS_SPAN);
        Class::ALL.get(class as usize).map(|&class| Code::Failure(class, sentence as u8))
    } else {
        A::CLASSES.iter().position(|&class| class == value).map(|class| Code::Class(Class::ALL[class]))
    };
    code.ok_or_else(|| error!(Arg, "{value} is not an error code"))
}

/// The outcome of the program's callback `what`, which returned `value`.
pub(crate) fn returned<A: Abi>(what: &str, value: i32) -> Result<()> {
    let failure = |class| Error::new(class, format_args!("{what} returned the error code {value}"));
    match read::<A>(value) {
        Ok(Code::Success) => Ok(()),
        Ok(Code::Class(class) | Code::Failure(class, _)) => Err(failure(class)),
        Ok(code @ Code::User(number)) if code.class().is_ok() => Err(failure(Class::Other).with_added_code(number)),
        _ => Err(failure(Class::Other)),
    }
}
