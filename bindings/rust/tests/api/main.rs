//! The Rust API as a program uses it. What must not compile is shown in the documentation's tests.

mod building;
mod collectives;
mod communicators;
mod data;
mod failures;
mod files;
mod messages;
mod requests;
mod windows;

#[allow(dead_code)]
#[path = "../../examples/sort.rs"]
mod sort;
#[allow(dead_code)]
#[path = "../../examples/stencil.rs"]
mod stencil;
#[allow(dead_code)]
#[path = "../../examples/workers.rs"]
mod workers;

/// The class of the error that `result` must be.
#[track_caller]
fn class<T>(result: rmpi::Result<T>) -> rmpi::Class {
    result.err().expect("the call fails").class()
}
