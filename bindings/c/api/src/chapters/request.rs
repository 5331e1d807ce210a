//! Completing requests.

use std::mem::MaybeUninit;

use rmpi_base::{Error, Result, error};
use rmpi_runtime::comm::Comm;
use rmpi_runtime::errors::Code;
use rmpi_runtime::handle::Handle;
pub(crate) use rmpi_runtime::request::Request;
use rmpi_runtime::request::{self, Completion, Slot};

use crate::abi::Abi;
use crate::call::Failure;
use crate::convert::requests::Variable;
use crate::convert::status::{Status, Statuses};
use crate::convert::{Address, arrays, codes, memory};

/// An output of the program's.
pub(crate) type Int = MaybeUninit<i32>;

#[inline(always)]
pub(crate) unsafe fn integer<'a>(address: Address) -> Result<&'a mut Int> {
    // SAFETY: the program passes an `int`.
    Ok(unsafe { &mut *memory::non_null(address)?.cast() })
}

pub(crate) unsafe fn integers<'a>(array: Address, length: usize) -> Result<&'a mut [Int]> {
    // SAFETY: the program passes `length` `int`s.
    unsafe { arrays::view(array, length) }
}

/// Fills an array of statuses in order. Their error fields are set only if some operation has failed.
pub(crate) struct Reports<A> {
    statuses: Statuses<A>,
    filled: usize,
    failure: Option<Failure>,
}

impl<A: Abi> Reports<A> {
    #[inline(always)]
    pub(crate) fn new(statuses: Statuses<A>) -> Self {
        Self { statuses, filled: 0, failure: None }
    }

    /// Adds the completion of the request at `index`.
    #[inline(always)]
    pub(crate) fn add(&mut self, index: usize, completion: Completion) {
        self.statuses.at(self.filled).fill(&completion.status);
        if completion.error.is_some() || self.failure.is_some() {
            self.add_error(index, completion.error, completion.comm);
        }
        self.filled += 1;
    }

    #[cold]
    #[inline(never)]
    fn add_error(&mut self, index: usize, error: Option<Error>, comm: Option<Handle<Comm>>) {
        let code = error.as_ref().map_or(Code::Success, Code::of);
        self.statuses.at(self.filled).set_field(A::F_ERROR, codes::write::<A>(code));
        if let (Some(error), None) = (error, &self.failure) {
            (0..self.filled).for_each(|earlier| self.statuses.at(earlier).set_field(A::F_ERROR, A::SUCCESS));
            let summary = error!(InStatus, "request {index} failed with {}: {error}", error.class().name());
            self.failure = Some(Failure::on(summary, comm));
        }
    }

    #[inline(always)]
    pub(crate) fn finish(self) -> Result<(), Failure> {
        self.failure.map_or(Ok(()), Err)
    }
}

#[inline(always)]
pub(crate) fn wait<A: Abi>(request: &mut Variable<A>, status: Status<A>) -> Result<(), Failure> {
    if request.is_null() {
        status.empty();
        return Ok(());
    }
    status.report(request.update(Request::wait)?)
}

#[inline(always)]
pub(crate) fn test<A: Abi>(request: &mut Variable<A>, flag: &mut Int, status: Status<A>) -> Result<(), Failure> {
    if request.is_null() {
        status.empty();
    }
    let completion = request.update(Request::test)?;
    flag.write(completion.is_some().into());
    completion.map_or(Ok(()), |completion| status.report(completion))
}

#[inline(always)]
pub(crate) fn waitall<A: Abi>(requests: &mut [Variable<A>], statuses: Statuses<A>) -> Result<(), Failure> {
    let mut reports = Reports::new(statuses);
    request::wait_all(requests, |index, completion| reports.add(index, completion))?;
    reports.finish()
}

pub(crate) fn testall<A: Abi>(
    requests: &mut [Variable<A>],
    flag: &mut Int,
    statuses: Statuses<A>,
) -> Result<(), Failure> {
    let mut reports = Reports::new(statuses);
    flag.write(request::test_all(requests, |index, completion| reports.add(index, completion))?.into());
    reports.finish()
}

/// What the runtime calls with the position and the completion of each request that has ended.
type Done<'a> = &'a mut dyn FnMut(usize, Completion);

/// Stores what `search` finds: one request, none yet (`false`), or none that is active (`None`).
fn report_any<A: Abi>(
    (index, flag, status): (&mut Int, &mut Int, Status<A>),
    search: impl FnOnce(Done) -> Result<Option<bool>>,
) -> Result<(), Failure> {
    let mut found = (A::UNDEFINED, Completion::default());
    let outcome = search(&mut |at, completion| found = (at as i32, completion))?;
    index.write(found.0);
    flag.write(outcome.unwrap_or(true).into());
    match outcome {
        Some(true) => status.report(found.1),
        Some(false) => Ok(()),
        None => {
            status.empty();
            Ok(())
        }
    }
}

/// Stores the requests that `search` finds.
fn report_some<A: Abi>(
    (count, indices, statuses): (&mut Int, &mut [Int], Statuses<A>),
    search: impl FnOnce(Done) -> Result<Option<usize>>,
) -> Result<(), Failure> {
    let mut reports = Reports::new(statuses);
    let found = search(&mut |index, completion| {
        indices[reports.filled].write(index as i32);
        reports.add(index, completion);
    })?;
    count.write(found.map_or(A::UNDEFINED, |found| found as i32));
    reports.finish()
}

pub(crate) fn waitany<A: Abi>(requests: &mut [Variable<A>], index: &mut Int, status: Status<A>) -> Result<(), Failure> {
    report_any((index, &mut Int::uninit(), status), |done| Ok(request::wait_any(requests, done)?.then_some(true)))
}

pub(crate) fn testany<A: Abi>(
    requests: &mut [Variable<A>],
    index: &mut Int,
    flag: &mut Int,
    status: Status<A>,
) -> Result<(), Failure> {
    report_any((index, flag, status), |done| request::test_any(requests, done))
}

pub(crate) fn some<A: Abi>(
    waits: bool,
    requests: &mut [Variable<A>],
    count: &mut Int,
    indices: &mut [Int],
    statuses: Statuses<A>,
) -> Result<(), Failure> {
    report_some((count, indices, statuses), |done| {
        if waits { request::wait_some(requests, done) } else { request::test_some(requests, done) }
    })
}

pub(crate) fn request_get_status<A: Abi>(
    request: Option<Request>,
    flag: &mut Int,
    status: Status<A>,
) -> Result<(), Failure> {
    report_any((&mut Int::uninit(), flag, status), |done| request::peek_any(&[request], done))
}

pub(crate) fn request_get_status_any<A: Abi>(
    requests: &[Variable<A>],
    index: &mut Int,
    flag: &mut Int,
    status: Status<A>,
) -> Result<(), Failure> {
    report_any((index, flag, status), |done| request::peek_any(requests, done))
}

pub(crate) fn request_get_status_all<A: Abi>(
    requests: &[Variable<A>],
    flag: &mut Int,
    statuses: Statuses<A>,
) -> Result<(), Failure> {
    let mut reports = Reports::new(statuses);
    flag.write(request::peek_all(requests, |index, completion| reports.add(index, completion))?.into());
    reports.finish()
}

pub(crate) fn request_get_status_some<A: Abi>(
    requests: &[Variable<A>],
    count: &mut Int,
    indices: &mut [Int],
    statuses: Statuses<A>,
) -> Result<(), Failure> {
    report_some((count, indices, statuses), |done| request::peek_some(requests, done))
}

/// Runs `action` on `request`, whose communicator gets the error.
#[inline]
pub(crate) fn on_request<T>(request: Request, action: impl FnOnce(Request) -> Result<T>) -> Result<T, Failure> {
    action(request).map_err(|error| Failure::on(error, request.comm()))
}

pub(crate) fn start(request: Request) -> Result<(), Failure> {
    on_request(request, Request::start)
}

pub(crate) fn startall<A: Abi>(requests: &[Variable<A>]) -> Result<(), Failure> {
    requests.iter().enumerate().try_for_each(|(index, variable)| {
        let name = |error| arrays::at(error, index).context("argument array_of_requests");
        on_request(variable.given().map_err(name)?, |request| request.start().map_err(name))
    })
}

pub(crate) fn request_free<A: Abi>(request: &mut Variable<A>) -> Result<(), Failure> {
    on_request(request.given()?, Request::free)?;
    request.clear();
    Ok(())
}

pub(crate) fn cancel(request: Request) -> Result<(), Failure> {
    on_request(request, Request::cancel)
}
