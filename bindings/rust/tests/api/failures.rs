//! A rank that gives up ends the job and says why, while the others wait for it.

use rmpi::Result;
use rmpi::prelude::*;

#[rmpi::test(ranks = 4)]
#[should_panic(expected = "rank two has had enough")]
fn a_panic(world: &Comm) -> Result<()> {
    assert!(world.rank() != 2, "rank two has had enough");
    world.barrier()
}

/// The launcher names the rank only if that is what ended the job, and not the time limit or a deadlock.
#[rmpi::test(ranks = 2, timeout = 60)]
#[should_panic(expected = "rmpirun: rank 1 on")]
fn a_panic_while_the_others_compute(world: &Comm) {
    assert_eq!(world.rank(), 0);
    std::thread::sleep(std::time::Duration::MAX);
}

#[rmpi::test(ranks = 2)]
#[should_panic(expected = "there is no rank 2")]
fn an_error(world: &Comm) -> Result<()> {
    world.recv(&mut 0, 2 * world.rank(), 0).map(drop)
}

#[rmpi::test(ranks = 2)]
#[should_panic(expected = "panicked with an operation in flight")]
fn a_panic_in_a_scope(world: &Comm) -> Result<()> {
    world.scope(|scope| {
        let request = scope.send_synchronous(&0, 1 - world.rank(), 0)?;
        assert!(world.rank() == 0);
        request.wait().map(drop)
    })
}

#[rmpi::test(ranks = 2)]
#[should_panic(expected = "a reduction's closure panicked")]
fn a_panic_in_a_reduction(world: &Comm) -> Result<()> {
    world.all_reduce_one(0, |a: i32, b: i32| a / b).map(drop)
}

#[rmpi::test(ranks = 1, timeout = 1)]
#[should_panic(expected = "time limit")]
fn a_job_that_never_ends(world: &Comm) {
    _ = world.recv(&mut 0, 0, 0);
}

#[rmpi::test(ranks = 1)]
#[should_panic(expected = "not all 1 ranks ran")]
fn a_rank_that_leaves_early(world: &Comm) {
    rmpi::finalize().unwrap();
    assert_eq!(world.barrier().unwrap_err().to_string(), "MPI was already finalized");
    std::process::exit(0);
}

#[rmpi::test(ranks = 2, timeout = 60)]
#[should_panic(expected = "there is no rank 2")]
fn an_error_with_a_window_and_a_file_open(world: &Comm) -> Result<()> {
    let (_window, _file) = (world.window::<u8>(1)?, rmpi::File::<u8>::open(world, "Cargo.toml")?);
    world.recv(&mut 0, 2 * world.rank(), 0).map(drop)
}

#[rmpi::test(ranks = 2, timeout = 60)]
#[should_panic(expected = "a window's epoch has failed and waits for other ranks: argument source: there is no rank 2")]
fn an_error_in_an_epoch_that_cannot_end(world: &Comm) -> Result<()> {
    world.window::<u8>(1)?.fence(|_| world.recv(&mut 0, 2 * world.rank(), 0).map(drop))
}

#[rmpi::test(ranks = 1, timeout = 60)]
#[should_panic(expected = "a scope has failed and waits for other ranks: argument dest: there is no rank 2")]
fn an_error_in_a_scope_that_cannot_end(world: &Comm) -> Result<()> {
    world.scope(|scope| scope.send_synchronous(&0, 0, 0).and(scope.send(&0, 2, 0)).map(drop))
}

#[rmpi::test(ranks = 2, timeout = 60)]
#[should_panic(expected = "deadlock")]
fn a_wait_for_any_of_what_nobody_sends(world: &Comm) -> Result<()> {
    let (mut first, mut second) = (0, 0);
    world.scope(|scope| {
        rmpi::Request::wait_any(&[scope.recv(&mut first, 0, 0)?, scope.recv(&mut second, 1, 0)?]);
        Ok(())
    })
}
