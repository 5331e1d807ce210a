//! Scopes, transfers, futures and persistent operations.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use rmpi::prelude::*;
use rmpi::{Class, Error, Request, Result};

use crate::class;

const LONG: usize = 1 << 20;

/// An executor that sleeps until it is woken.
fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(std::thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}

#[rmpi::test(ranks = 2)]
fn a_scope_waits_for_forgotten_requests(world: &Comm) -> Result<()> {
    let (peer, sent, mut arrived) = (1 - world.rank(), vec![world.rank(); LONG], vec![9; LONG]);
    world.scope(|scope| {
        std::mem::forget((scope.recv(&mut arrived, peer, 0)?, scope.send(&sent, peer, 0)?));
        Ok(())
    })?;
    assert!(arrived == vec![peer; LONG]);
    Ok(())
}

#[rmpi::test(ranks = 1)]
fn receives_are_withdrawn_and_lose_no_message(world: &Comm) -> Result<()> {
    let (mut first, mut second) = (0, 0);
    let failed = world.scope(|scope| {
        assert!(scope.recv(&mut first, 0, 0)?.cancel()?.cancelled);
        scope.recv(&mut second, 0, 0)?;
        Err::<(), _>(Error::new(Class::Other, "gave up"))
    });
    assert_eq!(class(failed), Class::Other);
    drop(world.start(0, |plan, buffer| plan.recv(buffer, 0, 0))?);
    world.persistent(0, 0, |plan, _, buffer| plan.recv(buffer, 0, 0))?.start()?;
    world.send_recv(&5, 0, &mut first, 0, 0)?;
    assert_eq!((first, second), (5, 0));
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn wait_any_finds_the_request_that_has_ended(world: &Comm) -> Result<()> {
    if world.rank() == 1 {
        world.send(&7, 0, 1)?;
        world.barrier()?;
        return world.send(&8, 0, 0);
    }
    let [mut late, mut early] = [0; 2];
    world.scope(|scope| {
        let mut requests = vec![scope.recv(&mut late, 1, 0)?, scope.recv(&mut early, 1, 1)?];
        assert_eq!(Request::wait_any(&requests), Some(1));
        assert_eq!(requests.remove(1).wait()?.tag, 1);
        assert!(!requests[0].test());
        world.barrier()
    })?;
    assert_eq!((late, early), (8, 7));
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn dropped_and_forgotten_transfers_keep_their_buffers(world: &Comm) -> Result<()> {
    if world.rank() == 0 {
        for value in 0..8u8 {
            let transfer = world.start(vec![value; LONG], |plan, data| plan.send(data, 1, 0))?;
            if value % 2 == 0 {
                drop(transfer)
            } else {
                std::mem::forget(transfer)
            }
            std::hint::black_box(vec![0xffu8; LONG]);
        }
    }
    world.barrier()?;
    for value in (0..8).filter(|_| world.rank() == 1) {
        assert!(world.recv_vec::<u8>(0, 0)?.0 == vec![value; LONG]);
    }
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn futures_wake_an_executor_that_sleeps(world: &Comm) -> Result<()> {
    let comm = world.duplicate()?;
    for pause in [0, 30, 0, 30].map(Duration::from_millis) {
        if comm.rank() == 0 {
            std::thread::sleep(pause);
        }
        let transfer = comm.start(vec![comm.rank() + 1; 3], |plan, sums| plan.all_reduce_in_place(sums, Sum))?;
        assert_eq!(std::thread::spawn(|| block_on(transfer)).join().unwrap()?.0, [3; 3]);
        if comm.rank() == 0 {
            std::thread::sleep(pause);
            comm.send(&vec![1u8; LONG], 1, 4)?;
        } else {
            let mut arrived = vec![0u8; LONG];
            assert_eq!(comm.scope(|scope| block_on(scope.recv(&mut arrived, 0, 4)?))?.bytes, LONG);
        }
    }
    Ok(())
}

#[rmpi::test(ranks = 2)]
fn persistent_buffers_are_out_of_reach_during_a_round(world: &Comm) -> Result<()> {
    let mut request = world.persistent([0; 2], [0; 2], |plan, send, recv| match world.rank() {
        0 => plan.send(send, 1, 0),
        _ => plan.recv(recv, 0, 0),
    })?;
    for round in 0..3 {
        request.buffers()?.0.fill(round);
        request.start()?;
        assert_eq!((class(request.buffers()), class(request.start())), (Class::Request, Class::Request));
        request.wait()?;
        assert_eq!(request.buffers()?.1, [round * world.rank(); 2]);
    }
    assert_eq!(class(world.persistent([0], [0], |plan, send, _| plan.send(send, 2, 0))), Class::Rank);
    assert_eq!(class(world.persistent([0], [0], |plan, _, recv| plan.recv(recv, 2, 0))), Class::Rank);
    Ok(())
}
