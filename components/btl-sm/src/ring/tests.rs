//! loom runs the channel under every interleaving and reordering, and reports any unsynchronised access to a line.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

use super::*;

const GEOMETRY: Geometry = Geometry { slots: 2, bytes: 256, stride: 640 };
const LINES: usize = 2 * GEOMETRY.stride / LINE;

struct Model {
    /// The first two words of each line.
    words: Vec<AtomicU64>,
    accesses: Vec<UnsafeCell<()>>,
    bytes: std::cell::UnsafeCell<[u64; LINES * LINE / 8]>,
}

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for Model {}

impl Model {
    fn word(&self, at: usize) -> &AtomicU64 {
        &self.words[at / LINE * 2 + at % LINE / 8]
    }

    fn touch(&self, at: usize, len: usize, access: impl Fn(&UnsafeCell<()>)) -> *mut u8 {
        self.accesses[at / LINE..(at + len).div_ceil(LINE)].iter().for_each(access);
        self.bytes.get().cast::<u8>().wrapping_add(at)
    }
}

impl Memory for Arc<Model> {
    fn load(&self, at: usize, order: Ordering) -> u64 {
        self.word(at).load(order)
    }

    fn store(&self, at: usize, value: u64, order: Ordering) {
        self.word(at).store(value, order);
    }

    fn read(&self, at: usize, len: usize) -> *const u8 {
        self.touch(at, len, |line| line.with(drop))
    }

    fn write(&self, at: usize, len: usize) -> *mut u8 {
        self.touch(at, len, |line| line.with_mut(drop))
    }
}

#[derive(Clone, Copy)]
enum Step {
    Write(usize),
    Read(usize),
}

/// Each side numbers its frames, and checks that the other side's arrive whole and in order.
fn play(mut channel: Channel<Arc<Model>>, steps: &[Step]) {
    let frame = |number: u8, len| (Header { kind: number, words: [number.into(), len as u64] }, vec![number; len]);
    let (mut written, mut read) = (0, 0);
    for &step in steps {
        match step {
            Step::Write(len) => {
                written += 1;
                let (header, body) = frame(written, len);
                while !channel.write(header, &body[..]) {
                    loom::thread::yield_now();
                }
            }
            Step::Read(len) => {
                read += 1;
                while !channel.read(|header, body| assert_eq!((header, body.to_vec()), frame(read, len))) {
                    loom::thread::yield_now();
                }
                channel.release();
            }
        }
    }
}

fn check(first: &'static [Step], second: &'static [Step]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let memory = Arc::new(Model {
            words: (0..2 * LINES).map(|_| AtomicU64::new(0)).collect(),
            accesses: (0..LINES).map(|_| UnsafeCell::new(())).collect(),
            bytes: [0; _].into(),
        });
        let other = Channel::new(memory.clone(), GEOMETRY, 1);
        let thread = loom::thread::spawn(move || play(other, second));
        play(Channel::new(memory, GEOMETRY, 0), first);
        thread.join().unwrap();
    });
}

use Step::{Read, Write};

#[test]
fn a_stream_keeps_its_order_and_reuses_slots() {
    check(&[Write(8), Write(0), Write(INLINE), Write(1)], &[Read(8), Read(0), Read(INLINE), Read(1)]);
}

#[test]
fn long_bodies_wait_for_room_and_never_wrap() {
    check(&[Write(100), Write(41), Write(128)], &[Read(100), Read(41), Read(128)]);
}

#[test]
fn the_baton_goes_back_and_forth() {
    check(&[Write(8), Read(50), Write(2)], &[Read(8), Write(50), Read(2)]);
}

#[test]
fn a_baton_frame_keeps_its_place_between_slots() {
    check(&[Write(1), Read(2), Read(3), Read(4)], &[Write(2), Read(1), Write(3), Write(4)]);
}
