//! A collective component's table as a [`Module`]. Only packed bytes cross, so other data is copied for the call.

use std::future::poll_fn;
use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll, Waker};

use rmpi_base::{Error, Result};
use rmpi_coll::{Blocks, Call, Form, Module, Outcome, Peers, Pending, Reduction, Root, Scratch, Team};
use rmpi_datatype::Buffer;
use rmpi_mca::Settings;
use slab::Slab;

use super::Plugin;
use crate::table::{self, Block, Opaque};

/// A loaded collective component.
pub struct Collective {
    plugin: &'static Plugin,
    table: &'static table::Coll,
    state: State,
}

/// A pointer of the component's own.
struct State(Opaque);

// SAFETY: the header lets any threads call a collective component.
unsafe impl Send for State {}
// SAFETY: as for `Send`.
unsafe impl Sync for State {}

impl Collective {
    /// Opens `plugin`, which is a coll.
    pub fn open(plugin: &'static Plugin, settings: &Settings) -> Result<Self> {
        let (table, mut state) = (plugin.coll.expect("the caller has selected a coll"), ptr::null_mut());
        // SAFETY: the loader has checked the table.
        plugin.answer("open", unsafe { (table.open)(plugin.host(settings), &mut state) }, &[()])?;
        Ok(Self { plugin, table, state: State(state) })
    }

    async fn run<T: Team>(&self, peers: Peers<'_, T>, call: &Call, form: Form) -> Result<Outcome> {
        let (mut stage, op) = (Stage::default(), call.reduction());
        let (root, in_place) = stage.fill(call, peers.rank(), peers.size())?;
        let node_of =
            peers.nodes().map(|nodes| Vec::from_iter((0..peers.size()).map(|rank| nodes.place(rank).0 as u32)));
        let mut services = Services { peers, op, messages: Slab::new(), failure: None };
        let lent = table::Call {
            function: call.function() as u32,
            form: table::number(table::FORMS, form) as u32,
            rank: peers.rank() as u32,
            size: peers.size() as u32,
            root: root.map_or(0, Root::index) as u32,
            in_place,
            commutative: op.is_some_and(Reduction::commutative),
            unit: op.map_or(0, Reduction::unit),
            send: stage.send.as_ptr(),
            recv: stage.recv.as_ptr(),
            send_count: stage.send.len(),
            recv_count: stage.recv.len(),
            node_of: node_of.as_ref().map_or(ptr::null(), Vec::as_ptr),
            context: (&raw mut services).cast(),
            start_send: start::<T, true>,
            start_recv: start::<T, false>,
            test: test::<T>,
            combine: combine::<T>,
        };
        let (mut state, mut has_waited) = (State(ptr::null_mut()), false);
        let outcome = poll_fn(|_| {
            let state = &mut state;
            // SAFETY: all that `lent` points to is a local variable, which stays where it is until the call has ended.
            let code = unsafe { (self.table.advance)(self.state.0, &lent, &mut state.0) };
            has_waited |= code == table::CALL_WAITS;
            if code == table::CALL_WAITS {
                return Poll::Pending;
            }
            Poll::Ready(self.plugin.answer("advance", code, &[Outcome::Done, Outcome::Declined]))
        })
        .await;

        let left_messages = !services.messages.is_empty();
        for message in services.messages.drain() {
            message.await;
        }
        match (outcome?, services.failure.take()) {
            (_, Some(failure)) => Err(failure),
            _ if left_messages => Err(self.plugin.fault("it ended a call before its messages")),
            (Outcome::Declined, _) if has_waited => Err(self.plugin.fault("it declined a call that it had begun")),
            (Outcome::Declined, _) => Ok(Outcome::Declined),
            (Outcome::Done, _) => {
                stage.results.iter().for_each(|(original, copy)| original.copy_from(copy));
                Ok(Outcome::Done)
            }
        }
    }
}

impl Module for Collective {
    async fn offer<T: Team>(&self, peers: Peers<'_, T>, call: &Call, form: Form) -> Result<Outcome> {
        if peers.is_inter() || self.table.functions & table::Coll::FUNCTIONS & 1 << call.function() as u32 == 0 {
            return Ok(Outcome::Declined);
        }
        Box::pin(self.run(peers, call, form)).await
    }
}

/// The blocks of one call.
#[derive(Default)]
struct Stage {
    send: Vec<Block>,
    recv: Vec<Block>,
    /// The buffers that the call writes, and the packed copies that stand for them.
    results: Vec<(Buffer, Buffer)>,
    #[expect(clippy::vec_box, reason = "a small copy lies inside its scratch, which must not move")]
    memory: Vec<Box<Scratch>>,
}

impl Stage {
    /// Returns the call's root, and whether it is in place.
    fn fill(&mut self, call: &Call, rank: usize, size: usize) -> Result<(Option<Root>, bool)> {
        let each = |blocks: &Blocks| match blocks {
            Blocks::Listed(listed) => listed.clone(),
            _ => (0..size).map(|rank| blocks.block(rank)).collect(),
        };
        let one = |buffer: &Buffer| vec![buffer.clone()];
        let (send, recv) = match call {
            Call::Bcast(data, _) => (Some(Vec::new()), Some(one(data))),
            Call::Allgather(args) | Call::Allgatherv(args) | Call::Gather(args, _) | Call::Gatherv(args, _) => {
                (args.send.as_ref().map(one), Some(each(&args.recv)))
            }
            Call::Scatter(args, _) | Call::Scatterv(args, _) => (Some(each(&args.send)), args.recv.as_ref().map(one)),
            Call::Alltoall(args) | Call::Alltoallv(args) | Call::Alltoallw(args) => {
                (args.send.as_ref().map(each), Some(each(&args.recv)))
            }
            Call::Allreduce(args) | Call::Reduce(args, _) | Call::Scan(args) | Call::Exscan(args) => {
                (args.send.as_ref().map(one), Some(one(&args.recv)))
            }
            Call::ReduceScatter(args) | Call::ReduceScatterBlock(args) => {
                let whole = self.packed(&args.send, false)?;
                (Some(each(&Blocks::cut(&whole, &args.cuts, size))), Some(one(&args.recv)))
            }
            _ => (Some(Vec::new()), Some(Vec::new())),
        };
        let root = match *call {
            Call::Bcast(_, root) | Call::Reduce(_, root) => Some(root),
            Call::Gather(_, root) | Call::Gatherv(_, root) | Call::Scatter(_, root) | Call::Scatterv(_, root) => {
                Some(root)
            }
            _ => None,
        };
        let in_place = send.is_none() || recv.is_none();
        self.send = self.blocks(send, false)?;
        // The root of a broadcast may give read-only memory.
        self.recv = self.blocks(recv, !matches!(call, Call::Bcast(_, root) if root.index() == rank))?;
        Ok((root, in_place))
    }

    fn blocks(&mut self, buffers: Option<Vec<Buffer>>, written: bool) -> Result<Vec<Block>> {
        let block = |packed: Buffer| Block { bytes: packed.contiguous().unwrap_or_default(), len: packed.len() };
        buffers.iter().flatten().map(|buffer| self.packed(buffer, written).map(block)).collect()
    }

    fn packed(&mut self, buffer: &Buffer, written: bool) -> Result<Buffer> {
        if buffer.contiguous().is_some() {
            return Ok(buffer.clone());
        }
        let copy = self.memory.push_mut(Box::default()).bytes(buffer.len())?;
        copy.copy_from(buffer);
        self.results.extend(written.then(|| (buffer.clone(), copy.clone())));
        Ok(copy)
    }
}

/// The context of a [`table::Call`].
struct Services<'a, T: Team> {
    peers: Peers<'a, T>,
    op: Option<&'a Reduction>,
    /// A message's number is its key plus one.
    messages: Slab<Pending<'a, T>>,
    failure: Option<Error>,
}

fn has_ended<T: Team>(message: &mut Pending<'_, T>) -> bool {
    Pin::new(message).poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

unsafe extern "C" fn start<T: Team, const SENDS: bool>(services: Opaque, rank: u32, bytes: *mut u8, len: usize) -> u64 {
    // SAFETY: the component passes its call's context, and memory that lasts until the message has ended.
    let (services, data) = unsafe { (&mut *services.cast::<Services<T>>(), Buffer::bytes(bytes, len)) };
    let (peers, rank) = (services.peers, rank as usize);
    if rank >= peers.size() {
        services.failure =
            Some(rmpi_base::error!(Rank, "a loaded coll component named rank {rank} of {}", peers.size()));
        return 0;
    }
    let mut message = if SENDS { peers.send(rank, &data) } else { peers.recv(rank, &data) };
    if has_ended(&mut message) { 0 } else { services.messages.insert(message) as u64 + 1 }
}

unsafe extern "C" fn test<T: Team>(services: Opaque, number: u64) -> bool {
    // SAFETY: as in `start`.
    let (messages, key) = (unsafe { &mut (*services.cast::<Services<T>>()).messages }, number.wrapping_sub(1) as usize);
    let ended = messages.get_mut(key).is_none_or(has_ended);
    if ended {
        drop(messages.try_remove(key));
    }
    ended
}

unsafe extern "C" fn combine<T: Team>(services: Opaque, input: *const u8, inout: *mut u8, len: usize) {
    // SAFETY: as in `start`; the input is only read.
    let (services, input, inout) = unsafe {
        (&mut *services.cast::<Services<T>>(), Buffer::bytes(input.cast_mut(), len), Buffer::bytes(inout, len))
    };
    let outcome = match services.op {
        Some(op) if len.is_multiple_of(op.unit()) => combine_packed(op, &input, &inout),
        _ => Err(rmpi_base::error!(
            Op,
            "a loaded coll component combined {len} bytes, which are no operands of its call"
        )),
    };
    services.failure = services.failure.take().or(outcome.err());
}

/// A program's own operation gets its operands laid out as its datatype says.
fn combine_packed(op: &Reduction, input: &Buffer, inout: &Buffer) -> Result<()> {
    if op.kernel().is_some() {
        op.combine(input, inout);
        return Ok(());
    }
    let (mut first, mut second) = (Scratch::new(), Scratch::new());
    let (left, right) = (op.scratch(&mut first, input.len())?, op.scratch(&mut second, inout.len())?);
    left.copy_from(input);
    right.copy_from(inout);
    op.combine(&left, &right);
    inout.copy_from(&right);
    Ok(())
}
