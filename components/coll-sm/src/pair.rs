//! The smallest collectives of two ranks, in two cache lines that they swap.

use std::mem::MaybeUninit;

use rmpi_coll::Call;

use crate::area::{Area, PAIR_BYTES};

/// Whether both ranks know that a call which suits the component is short enough.
#[inline(always)]
pub(crate) fn takes(call: &Call, me: usize) -> bool {
    !matches!(call, Call::Gather(..) | Call::Gatherv(..) | Call::Scatter(..) | Call::Scatterv(..))
        && call.bytes(me, 2) <= PAIR_BYTES
}

/// Runs a call that it [`takes`].
#[inline(always)]
pub(crate) async fn run(area: &mut Area, call: &Call) {
    let (me, other, len) = (area.me, 1 - area.me, call.bytes(area.me, 2));
    let (step, room) = area.next_in_pair(len);
    room.await;
    let reads = match call {
        Call::Bcast(data, root) if root.index() == me => {
            area.write(step, 0, data, 0, len);
            false
        }
        Call::Allreduce(args) | Call::Reduce(args, _) => {
            area.write(step, 0, args.input(), 0, len);
            !matches!(call, Call::Reduce(_, root) if root.index() != me)
        }
        Call::Allgather(args) => {
            area.write(step, 0, &args.own(me), 0, len);
            true
        }
        Call::Alltoall(args) => {
            area.write(step, 0, &args.send.as_ref().unwrap_or(&args.recv).block(other), 0, len);
            true
        }
        _ => true,
    };
    area.post(step, [other]);
    if !reads {
        return;
    }
    area.posted(step, other).await;
    match call {
        Call::Bcast(data, _) => area.read(step, other, 0, data, 0, len),
        Call::Allreduce(args) | Call::Reduce(args, _) => {
            let kernel = args.op.kernel().expect("the call suits the component");
            let mut room = MaybeUninit::<[u8; PAIR_BYTES]>::uninit();
            let (own, theirs) = (room.as_mut_ptr().cast(), area.data(step, other));
            let (left, right) = if me == 0 { (own, theirs) } else { (theirs, own) };
            // SAFETY: both operands and the receive buffer have `len` bytes.
            unsafe {
                args.input().pack(0, own, len);
                kernel.apply(left, right, own, usize::from(len as u8 / args.op.unit() as u8));
                args.recv.unpack(0, own, len);
            }
        }
        Call::Allgather(args) => {
            area.read(step, other, 0, &args.recv.block(other), 0, len);
            args.keep_own(me);
        }
        Call::Alltoall(args) => {
            area.read(step, other, 0, &args.recv.block(other), 0, len);
            args.send.iter().for_each(|send| args.recv.block(me).copy_from(&send.block(me)));
        }
        _ => {}
    }
}
