//! The component's side: the table of a type that implements a framework's trait.

mod btl;
mod coll;

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::OnceLock;

use rmpi_base::Result;
use rmpi_mca::{Component, Registry, Settings, Shape};

pub use btl::{Job, LoadableBtl, btl_table};
pub use coll::{HostTeam, LoadableColl, coll_table};

use crate::table::{self, lasting};

/// Exports a [`LoadableBtl`](crate::LoadableBtl) from a `cdylib`.
#[macro_export]
macro_rules! export_btl {
    ($transport:ty) => {
        $crate::export_table!($crate::export::btl_table::<$transport>());
    };
}

/// Exports a [`LoadableColl`](crate::LoadableColl) from a `cdylib`. Its futures must be `Send`, since the progress
/// thread polls them too.
#[macro_export]
macro_rules! export_coll {
    ($module:ty) => {
        const _: () = {
            use $crate::coll::{Call, Form, Module, Peers};
            fn _is_send<'a>(
                module: &'a $module,
                peers: Peers<'a, $crate::export::HostTeam>,
                call: &'a Call,
            ) -> impl Send {
                Module::offer(module, peers, call, Form::Blocking)
            }
        };
        // SAFETY: that has shown that the futures are `Send`.
        $crate::export_table!(unsafe { $crate::export::coll_table::<$module>() });
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_table {
    ($table:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn rmpi_component() -> &'static $crate::table::Component {
            static TABLE: ::std::sync::LazyLock<$crate::table::Component> = ::std::sync::LazyLock::new(|| $table);
            &TABLE
        }
    };
}

static HOST: OnceLock<&'static table::Host> = OnceLock::new();

/// The part of a table that describes `component`.
fn describe(component: &Component) -> table::Component {
    let param = |spec: rmpi_mca::Spec| {
        let (kind, min, max) = match spec.shape {
            Shape::Bool => (table::PARAM_BOOL, 0, 0),
            Shape::Int(min, max) => (table::PARAM_INT, min, max),
            // `settings` checks the names of a choice.
            _ => (table::PARAM_TEXT, 0, 0),
        };
        let default_value = lasting(&spec.shape.show(&spec.default));
        table::Param { name: lasting(&spec.name), help: lasting(&spec.help), default_value, kind, min, max }
    };
    table::Component {
        version: table::VERSION,
        priority: component.priority,
        name: lasting(component.name),
        about: lasting(component.about),
        params: Vec::from_iter(component.params.iter().map(|it| param(it.spec()))).leak().as_ptr(),
        param_count: component.params.len(),
        btl: ptr::null(),
        coll: ptr::null(),
    }
}

/// The values of the parameters of `component`.
///
/// # Safety
/// `host` is what rmpi has opened that component with.
unsafe fn settings(host: &'static table::Host, component: &'static Component) -> Result<Settings> {
    HOST.get_or_init(|| host);
    // SAFETY: it has a string for each parameter.
    let values = unsafe {
        Vec::from_iter(table::items(host.values, component.params.len()).iter().map(|&it| table::string(it)))
    };
    let names = Vec::from_iter(component.params.iter().map(|param| param.spec().name));
    let pairs = Vec::from_iter(names.iter().zip(&values).map(|(name, value)| (name.as_str(), value.as_str())));
    Settings::from_pairs(&Registry { params: component.params.to_vec(), ..Registry::default() }, &pairs)
}

/// Runs the body of one of the table's functions, and reports its failure or its panic.
fn guard(body: impl FnOnce() -> Result<c_int>) -> c_int {
    let cause = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(code)) => return code,
        Ok(Err(failure)) => failure.to_string(),
        Err(_) => "it panicked".to_owned(),
    };
    // SAFETY: the function copies the string.
    HOST.get().map_or(-1, |host| unsafe { (host.fail)(table::c_string(&cause).as_ptr()) })
}
