//! rmpi's side: finds and checks the libraries, and makes each table look like a built-in component.

mod btl;
mod coll;
mod load;

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::path::PathBuf;

use rmpi_base::{Result, error};
use rmpi_mca::{Component, Settings};

pub use btl::Transport;
pub use coll::Collective;
pub use load::{PATH, load};

use crate::table;

/// A component in a shared library.
pub struct Plugin {
    /// What it is selected and listed by.
    pub component: &'static Component,
    /// The library.
    pub file: PathBuf,
    btl: Option<&'static table::Btl>,
    coll: Option<&'static table::Coll>,
}

thread_local!(static CAUSE: Cell<Option<String>> = const { Cell::new(None) });

/// Keeps the cause of the failure that the component is about to return.
fn failed(cause: String) -> c_int {
    _ = CAUSE.try_with(|kept| kept.set(Some(cause)));
    -1
}

unsafe extern "C" fn fail(cause: *const c_char) -> c_int {
    // SAFETY: the header asks for a string.
    failed(unsafe { table::string(cause) })
}

impl Plugin {
    fn host(&self, settings: &Settings) -> &'static table::Host {
        let specs = self.component.params.iter().map(|param| param.spec());
        let values: Vec<_> = specs.map(|spec| table::lasting(&spec.shape.show(settings.value(&spec)))).collect();
        Box::leak(Box::new(table::Host { values: values.leak().as_ptr(), fail }))
    }

    /// What a function of the component meant by `code`, where `answers` holds the meanings from zero on.
    fn answer<T: Copy>(&self, function: &str, code: c_int, answers: &[T]) -> Result<T> {
        usize::try_from(code).ok().and_then(|code| answers.get(code).copied()).ok_or_else(|| {
            let cause = CAUSE.try_with(Cell::take).ok().flatten().filter(|_| code < 0);
            self.fault(cause.unwrap_or_else(|| format!("its function {function} returned {code}")))
        })
    }

    #[cold]
    fn fault(&self, cause: impl std::fmt::Display) -> rmpi_base::Error {
        error!(Other, "{:?} ({}): {cause}", self.component, self.file.display())
    }
}
