//! The point-to-point benchmarks. Rank `r` of the first half is paired with rank `r` of the second.

use std::time::{Duration, Instant};

use rmpi::Buf;
use rmpi::prelude::*;

use crate::Result;
use crate::memory::{Store, pattern, verify};
use crate::options::{Buffers, Options, Rounds};
use crate::report::{ITERATIONS, Report};
use crate::timing::Spread;

pub const LARGEST: usize = 4 << 20;
pub const LATENCY_ROUNDS: [Rounds; 2] = [Rounds { warmup: 100, timed: 10_000 }, Rounds { warmup: 10, timed: 1000 }];
pub const BANDWIDTH_ROUNDS: [Rounds; 2] = [Rounds { warmup: 10, timed: 100 }, Rounds { warmup: 2, timed: 20 }];
pub const TWO_RANKS: &str = "exactly 2 ranks";
const DATA: u32 = 1;
const ANSWER: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Traffic {
    /// One message there and one back.
    PingPong,
    /// A window of messages from the first rank, then a short answer.
    Stream,
    /// A window of messages each way.
    BothWays,
}

pub struct Benchmark {
    pub name: &'static str,
    pub title: &'static str,
    traffic: Traffic,
    many_pairs: bool,
}

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "latency", title: "Latency Test", traffic: Traffic::PingPong, many_pairs: false },
    Benchmark { name: "bw", title: "Bandwidth Test", traffic: Traffic::Stream, many_pairs: false },
    Benchmark { name: "bibw", title: "Bi-Directional Bandwidth Test", traffic: Traffic::BothWays, many_pairs: false },
    Benchmark {
        name: "mbw_mr",
        title: "Multiple Bandwidth / Message Rate Test",
        traffic: Traffic::Stream,
        many_pairs: true,
    },
    Benchmark { name: "multi_lat", title: "Multi Latency Test", traffic: Traffic::PingPong, many_pairs: true },
];

impl Benchmark {
    pub fn need(&self) -> &'static str {
        if self.many_pairs { "an even number of ranks" } else { TWO_RANKS }
    }

    pub fn runs_on(&self, ranks: usize) -> bool {
        if self.many_pairs { ranks.is_multiple_of(2) } else { ranks == 2 }
    }

    pub fn run(&self, world: &Comm, options: &Options) -> Result<()> {
        let ping_pong = self.traffic == Traffic::PingPong;
        let mut columns = match (ping_pong, self.many_pairs) {
            (true, _) => [&["Avg Latency(us)"], Spread::headings(options)].concat(),
            (false, false) => vec!["Bandwidth (MB/s)"],
            (false, true) => vec!["MB/s", "Messages/s"],
        };
        columns.extend((options.full && !ping_pong).then_some(ITERATIONS));
        let mut report = Report::new(world, options, self.name, self.title, &columns)?;

        let (sizes, half) = (options.message_size.unwrap_or_default().list(1, LARGEST), world.size() / 2);
        let window = if ping_pong { 1 } else { options.window_size as usize };
        let slots = if options.buffer_num == Buffers::Multiple { window } else { 1 };
        let room = slots * sizes.last().unwrap_or(&0);
        let (mut send, mut recv) = (Store::new(options.memory, b'a', room)?, Store::new(options.memory, b'b', room)?);
        for size in sizes {
            let (send, recv) = (&mut send.items_mut()[..slots * size], &mut recv.items_mut()[..slots * size]);
            let (peer, leads) = ((world.rank() + half) % world.size(), world.rank() < half);
            let mut pair = Pair { world, peer, leads, traffic: self.traffic, size, window, send, recv };
            let rounds = options.rounds(size, if ping_pong { LATENCY_ROUNDS } else { BANDWIDTH_ROUNDS });
            let time = if options.validation { pair.time_validated(rounds) } else { pair.time(rounds) };
            let seconds = time.map_err(|cause| format!("{} of {size} bytes: {cause}", self.name))?.as_secs_f64();
            let round = seconds / f64::from(rounds.timed);
            let values = if ping_pong {
                let latency = Spread::of(world, round / 2.0 * 1e6)?;
                [vec![latency.mean], latency.extras(options, rounds.timed)].concat()
            } else {
                // Only the first half sees the answers that end each window.
                let round = world.all_reduce_one(if leads { round } else { 0.0 }, Sum)? / half as f64;
                let ways = if self.traffic == Traffic::BothWays { 2 } else { 1 };
                let rate = (ways * half * window) as f64 / round;
                let figures = [Some(rate * size as f64 / 1e6), self.many_pairs.then_some(rate)];
                figures.into_iter().flatten().chain(options.full.then_some(rounds.timed.into())).collect()
            };
            report.row(size, values)?;
        }
        report.finish()
    }
}

/// This rank's side of a pair, at one size. The buffers hold one message, or one for each of the window.
struct Pair<'a> {
    world: &'a Comm,
    peer: usize,
    leads: bool,
    traffic: Traffic,
    size: usize,
    window: usize,
    send: &'a mut [u8],
    recv: &'a mut [u8],
}

impl Pair<'_> {
    fn time(&mut self, rounds: Rounds) -> Result<Duration> {
        self.world.barrier()?;
        self.exchange(rounds.warmup)?;
        let start = Instant::now();
        self.exchange(rounds.timed)?;
        Ok(start.elapsed())
    }

    fn time_validated(&mut self, rounds: Rounds) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for round in 0..rounds.warmup.saturating_add(rounds.timed) {
            self.send.iter_mut().enumerate().for_each(|(at, byte)| *byte = pattern(self.world.rank(), round, at));
            let time = self.time(Rounds { warmup: 0, timed: 1 })?;
            total += if round < rounds.warmup { Duration::ZERO } else { time };
            if self.traffic != Traffic::Stream || !self.leads {
                verify(self.recv, |at| pattern(self.peer, round, at))?;
            }
        }
        Ok(total)
    }

    #[inline(never)]
    fn exchange(&mut self, rounds: u32) -> rmpi::Result<()> {
        let (world, peer) = (self.world, self.peer);
        for _ in 0..rounds {
            match (self.traffic, self.leads) {
                (Traffic::PingPong, true) => {
                    world.send(self.send, peer, DATA)?;
                    world.recv(self.recv, peer, DATA)?;
                }
                (Traffic::PingPong, false) => {
                    world.recv(self.recv, peer, DATA)?;
                    world.send(self.send, peer, DATA)?;
                }
                (Traffic::Stream, true) => {
                    self.window(0, self.window)?;
                    world.recv(&mut 0u32, peer, ANSWER)?;
                }
                (Traffic::Stream, false) => {
                    self.window(self.window, 0)?;
                    world.send(&0u32, peer, ANSWER)?;
                }
                (Traffic::BothWays, _) => self.window(self.window, self.window)?,
            }
        }
        Ok(())
    }

    fn window(&mut self, receives: usize, sends: usize) -> rmpi::Result<()> {
        let (size, peer, send, recv) = (self.size, self.peer, &*self.send, self.recv.as_mut_ptr());
        let stride = if send.len() > size { size } else { 0 };
        self.world.scope(|scope| {
            for at in 0..receives {
                let slot = std::ptr::slice_from_raw_parts_mut(recv.wrapping_add(at * stride), size);
                // SAFETY: the slot is in the buffer, which is borrowed and not read until the scope has ended. With
                // a single buffer the receives overlap, as in OSU's benchmarks, and all write the same bytes.
                unsafe { scope.recv_raw(slot, peer, DATA) }?;
            }
            for at in 0..sends {
                scope.send(&send[at * stride..][..size], peer, DATA)?;
            }
            Ok(())
        })
    }
}
