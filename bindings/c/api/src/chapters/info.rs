//! Info objects.

use rmpi_base::{Class, Result, bail};
use rmpi_runtime::handle::Handle;
use rmpi_runtime::info::Info;

use crate::abi::Abi;
use crate::convert::{Address, arrays, memory, strings};

pub(crate) unsafe fn read_key<'a, A: Abi>(key: Address) -> Result<&'a str> {
    // SAFETY: the program passes a string.
    match unsafe { strings::short_text(key, A::MAX_INFO_KEY, Class::InfoKey) }? {
        "" => bail!(InfoKey, "the key is empty"),
        key => Ok(key),
    }
}

/// The words of a command line. A null array has none.
pub(crate) unsafe fn read_arguments(array: Address, count: usize) -> Result<Vec<String>> {
    // SAFETY: the program passes `count` strings.
    let word = |index| Ok(String::from_utf8_lossy(unsafe { strings::bytes(memory::load(array, index)) }?).into_owned());
    arrays::read(array, if array.is_null() { 0 } else { count }, word)
}

pub(crate) fn info_create() -> Result<Handle<Info>> {
    Handle::new(Info::new())
}

pub(crate) fn info_create_env(words: Vec<String>) -> Result<Handle<Info>> {
    let info = Info::environment();
    info.set_command(&words);
    Handle::new(info)
}

pub(crate) fn info_dup(info: &Info) -> Result<Handle<Info>> {
    Handle::new(info.clone())
}

pub(crate) fn info_free(info: Handle<Info>) -> Result<()> {
    if info.is_predefined() {
        bail!(Info, "MPI_INFO_ENV cannot be freed");
    }
    info.remove().map(drop)
}

pub(crate) fn info_set(info: &Info, key: &str, value: &str) -> Result<()> {
    info.set(key, value);
    Ok(())
}

pub(crate) fn info_delete(info: &Info, key: &str) -> Result<()> {
    info.delete(key)
}

pub(crate) fn info_get(info: &Info, key: &str) -> Result<(Option<String>, bool)> {
    Ok(info.get(key).map_or((None, false), |value| (Some(value), true)))
}

pub(crate) fn info_get_valuelen(info: &Info, key: &str) -> Result<(Option<usize>, bool)> {
    info_get(info, key).map(|(value, found)| (value.map(|value| value.len()), found))
}

pub(crate) fn info_get_nkeys(info: &Info) -> Result<usize> {
    Ok(info.key_count())
}

pub(crate) fn info_get_nthkey(info: &Info, n: usize) -> Result<String> {
    info.key(n)
}
