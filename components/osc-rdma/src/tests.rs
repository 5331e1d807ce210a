//! An origin and a server joined by a port that delivers at random moments.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use rmpi_base::{Class, Rank, Result};
use rmpi_btl::Direction;
use rmpi_datatype::{Buffer, Datatype, Operation, Primitive};
use rmpi_osc::{Access, Attempt, Control, Host, Lock, Place, Verb};

use crate::{Depth, Origin, Port, Server};

const ME: Rank = Rank(0);
const WORDS: usize = 40_000;
/// Words on both sides of the window, which must keep their value.
const GUARD: usize = 64;

type Ticket = Rc<Cell<bool>>;

#[repr(align(256))]
struct Words([Cell<u8>; 1024]);

struct Target {
    memory: Vec<Cell<u32>>,
    words: Box<Words>,
    server: RefCell<Server>,
    batches: RefCell<VecDeque<Vec<u8>>>,
    receives: RefCell<VecDeque<(Buffer, Ticket)>>,
    copies: Cell<usize>,
}

fn view(values: &mut [u32]) -> Buffer {
    // SAFETY: each test keeps its vectors until their accesses have ended.
    unsafe { Buffer::bytes(values.as_mut_ptr().cast(), size_of_val(values)) }
}

impl Target {
    fn new() -> Self {
        Self {
            memory: vec![Cell::new(0); WORDS + 2 * GUARD],
            words: Box::new(Words([const { Cell::new(0) }; 1024])),
            server: RefCell::default(),
            batches: RefCell::default(),
            receives: RefCell::default(),
            copies: Cell::new(0),
        }
    }

    fn base(&self) -> *mut u8 {
        self.memory[GUARD..].as_ptr().cast_mut().cast()
    }

    fn step(&self) {
        let mut server = self.server.borrow_mut();
        match self.batches.borrow_mut().pop_front() {
            Some(batch) => server.accept(self, ME, batch).unwrap(),
            None => server.retry(self).unwrap(),
        }
        for (_, mut answer) in server.answers() {
            let (buffer, ticket) = self.receives.borrow_mut().pop_front().unwrap();
            assert_eq!(buffer.len(), answer.len());
            // SAFETY: the answer outlives the copy.
            buffer.copy_from(&unsafe { Buffer::bytes(answer.as_mut_ptr(), answer.len()) });
            ticket.set(true);
        }
    }

    fn submit(&self, origin: &mut Origin<Ticket>, access: Access, place: Place<'_>) {
        origin.access(ME, access, place, 0);
        while !origin.has_room(self, Some(ME)).unwrap() {
            assert!(self.batches.borrow().iter().map(Vec::len).sum::<usize>() < 1 << 20);
            self.step();
        }
    }

    fn flush(&self, origin: &mut Origin<Ticket>) -> Result<()> {
        let mark = origin.ship(self, None)?;
        while !origin.has_reached(self, None, mark, Depth::Remote)? {
            self.step();
        }
        origin.report()
    }
}

impl Host for Target {
    fn memory(&self, place: Place<'_>) -> Result<Option<Buffer>> {
        // SAFETY: the span lies in the window.
        Ok(place.span().filter(|(start, len)| start + len <= 4 * WORDS).map(|_| unsafe { place.buffer(self.base()) }))
    }

    fn control(&self) -> &Control {
        // SAFETY: the words are aligned, long enough and zero at first.
        unsafe { Control::at(self.words.0.as_ptr().cast_mut().cast(), 1) }
    }

    fn wake(&self) {}
}

impl Port for Target {
    type Ticket = Ticket;

    fn send(&self, _: Rank, batch: &Buffer) -> Result<Ticket> {
        // SAFETY: a batch is contiguous.
        let bytes = unsafe { std::slice::from_raw_parts(batch.contiguous().unwrap(), batch.len()) };
        self.batches.borrow_mut().push_back(bytes.to_vec());
        Ok(Rc::new(Cell::new(true)))
    }

    fn receive(&self, _: Rank, answer: Buffer) -> Result<Ticket> {
        let ticket = Ticket::default();
        self.receives.borrow_mut().push_back((answer, ticket.clone()));
        Ok(ticket)
    }

    fn copies(&self, _: Rank, len: usize) -> bool {
        len >= 4096
    }

    fn copy(&self, _: Rank, direction: Direction, local: &Buffer, offset: usize) -> Result<Option<Ticket>> {
        assert_eq!(direction, Direction::Write);
        self.copies.set(self.copies.get() + 1);
        // SAFETY: the tests copy within the window.
        unsafe { Buffer::bytes(self.base().add(offset), local.len()) }.copy_from(local);
        Ok(Some(Rc::new(Cell::new(true))))
    }

    fn has_ended(&self, ticket: &mut Ticket) -> Result<bool> {
        Ok(ticket.get())
    }
}

fn word() -> &'static Datatype {
    Datatype::predefined(Primitive::Uint32)
}

/// Makes random atomic accesses, and returns what each fetched beside what a serial model says.
fn random_accesses(target: &Target, origin: &mut Origin<Ticket>, rounds: usize, most: usize) -> Vec<[Vec<u32>; 2]> {
    let (mut random, mut model) = (fastrand::Rng::with_seed(7), vec![0u32; WORDS]);
    let access = |_| {
        let limit = if random.bool() { 8 } else { most };
        let (count, stride) = (random.usize(1..limit), random.usize(1..3));
        let first = random.usize(..WORDS - count * stride);
        let operation = [Operation::Sum, Operation::Replace, Operation::NoOp][random.usize(..3)];
        let mut data: Vec<u32> = (0..count).map(|_| random.u32(..1000)).collect();
        let update = |(at, new): (usize, &u32)| {
            let old = model[first + at * stride];
            model[first + at * stride] = match operation {
                Operation::Sum => old + new,
                Operation::Replace => *new,
                _ => old,
            };
            old
        };
        let (expected, mut result) = (data.iter().enumerate().map(update).collect(), vec![0; count]);
        let verb = Verb::Combine(operation, Primitive::Uint32);
        let data = if verb.writes() { view(&mut data) } else { Buffer::empty() };
        let datatype = Datatype::vector(count, 1, stride as isize, word()).unwrap();
        let place = Place { offset: 4 * first, count: 1, datatype: &datatype };
        target.submit(origin, Access { verb, data, result: view(&mut result) }, place);
        [result, expected]
    };
    (0..rounds).map(access).collect()
}

#[test]
fn atomic_accesses_keep_their_order_across_batches() {
    let (target, mut origin) = (Target::new(), Origin::default());
    let fetched = random_accesses(&target, &mut origin, 300, WORDS / 2 - 1);
    target.flush(&mut origin).unwrap();
    assert!(fetched.iter().all(|[result, expected]| result == expected) && origin.is_idle());
}

#[test]
fn rdma_waits_for_the_lock() {
    let (target, mut origin, mut data) = (Target::new(), Origin::default(), vec![5; 2000]);
    assert!(Attempt::new(Lock::Exclusive).poll(target.control(), || ()));
    origin.lock(ME, Lock::Shared);
    let put = Access { verb: Verb::Put, data: view(&mut data), result: Buffer::empty() };
    origin.access(ME, put, Place { offset: 0, count: 2000, datatype: word() }, 0);
    for _ in 0..5 {
        assert!(!origin.has_room(&target, None).unwrap() && target.copies.get() == 0);
        target.step();
    }
    assert!(target.control().unlock(Lock::Exclusive));
    target.step();
    assert!(origin.has_room(&target, None).unwrap());
    assert_eq!((target.copies.get(), target.memory[GUARD + 1999].get()), (1, 5));
}

#[test]
fn an_access_outside_the_window_is_reported_once() {
    let (target, mut origin, mut data) = (Target::new(), Origin::default(), [1, 2]);
    let put = Access { verb: Verb::Put, data: view(&mut data), result: Buffer::empty() };
    target.submit(&mut origin, put, Place { offset: 4 * WORDS - 4, count: 2, datatype: word() });
    assert_eq!(target.flush(&mut origin).unwrap_err().class(), Class::RmaRange);
    assert!(target.flush(&mut origin).is_ok() && target.memory.iter().all(|word| word.get() == 0));
}

#[test]
fn damaged_batches_stay_inside_the_window() {
    let (source, mut origin) = (Target::new(), Origin::default());
    origin.lock(ME, Lock::Shared);
    let _buffers = random_accesses(&source, &mut origin, 6, 9);
    origin.unlock(ME);
    origin.has_room(&source, None).and_then(|_| origin.ship(&source, None)).unwrap();
    let (good, target, mut random) = (source.batches.borrow()[0].clone(), Target::new(), fastrand::Rng::with_seed(1));
    let refused = (0..20_000).filter(|_| {
        let mut batch = good.clone();
        for _ in 0..random.usize(1..4) {
            let limit = if random.bool() { 12 } else { 255 };
            batch[random.usize(..good.len())] = random.u8(..=limit);
        }
        batch.truncate(random.usize(..8 * good.len()));
        target.words.0.iter().for_each(|byte| byte.set(0));
        Server::default().accept(&target, ME, batch).is_err()
    });
    assert!((2000..18_000).contains(&refused.count()));
    assert!(target.memory[..GUARD].iter().chain(&target.memory[GUARD + WORDS..]).all(|word| word.get() == 0));
}
