//! Starting, ending and asking about the environment.

use std::sync::LazyLock;
use std::time::Instant;

use rmpi_base::Result;
use rmpi_runtime::info::Info;
pub(crate) use rmpi_runtime::life;
use rmpi_runtime::life::ThreadLevel;
use rmpi_runtime::memory::{Allocation, least_alignment};

use crate::abi::Abi;
use crate::convert::{Address, choices};

choices!(ThreadLevel, Arg: Single = THREAD_SINGLE, Funneled = THREAD_FUNNELED, Serialized = THREAD_SERIALIZED,
    Multiple = THREAD_MULTIPLE);

pub(crate) fn init(_argc: Address, _argv: Address) -> Result<()> {
    life::init(ThreadLevel::Single)
}

pub(crate) fn init_thread(_argc: Address, _argv: Address, required: ThreadLevel) -> Result<ThreadLevel> {
    life::init(required).map(|()| required)
}

pub(crate) fn initialized() -> Result<bool> {
    Ok(life::initialized())
}

pub(crate) fn finalized() -> Result<bool> {
    Ok(life::finalized())
}

/// The whole job ends, so the communicator does not matter, and need not be valid.
pub(crate) fn abort(_comm: usize, code: i32) -> Result<()> {
    life::abort(code, &format!("MPI_Abort was called with the error code {code}"))
}

pub(crate) fn query_thread() -> Result<ThreadLevel> {
    Ok(life::thread_level())
}

pub(crate) fn is_thread_main() -> Result<bool> {
    Ok(life::is_main_thread())
}

pub(crate) fn get_version<A: Abi>() -> Result<(i32, i32)> {
    Ok((A::VERSION, A::SUBVERSION))
}

pub(crate) fn get_library_version() -> Result<&'static str> {
    Ok(concat!("rmpi ", env!("CARGO_PKG_VERSION")))
}

pub(crate) fn get_processor_name() -> Result<String> {
    Ok(life::processor_name())
}

/// Counted from the first call, so that a double keeps every nanosecond.
pub(crate) fn wtime() -> f64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_secs_f64()
}

pub(crate) fn wtick() -> f64 {
    1e-9
}

/// The standard gives the levels above 1 no lasting effect.
pub(crate) fn pcontrol(level: i32) -> Result<()> {
    if let 0 | 1 = level {
        rmpi_runtime::profile::control(level == 1);
    }
    Ok(())
}

pub(crate) fn alloc_mem(size: usize, info: Option<&std::sync::Arc<Info>>) -> Result<Address> {
    let alignment = least_alignment(info.map(|info| &**info))?;
    Ok(Allocation::new(size, alignment)?.lend().cast())
}

pub(crate) fn free_mem(base: Address) -> Result<()> {
    if base.is_null() { Ok(()) } else { Allocation::reclaim(base.cast()).map(drop) }
}
