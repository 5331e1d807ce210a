//! The benchmarks of collectives. As in OSU's, each call is timed alone, with a barrier between two.

mod case;
mod table;

use std::time::{Duration, Instant};

use rmpi::prelude::*;
use rmpi::tuning::Function;

pub use case::{Runnable, Style, case, unit};

use crate::Result;
use crate::options::{Options, Rounds, Sizes};
use crate::report::{ITERATIONS, Report};
use crate::timing::Spread;

const ROUNDS: [Rounds; 2] = [Rounds { warmup: 100, timed: 1000 }, Rounds { warmup: 10, timed: 100 }];
const LARGEST: usize = 1 << 20;
/// By default, sizes end before a buffer with a block for each rank grows beyond this.
const LARGEST_BUFFER: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Benchmark {
    function: Function,
    style: Style,
}

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let styles = [Style::Blocking, Style::Nonblocking, Style::Persistent].into_iter();
    styles.flat_map(|style| Function::ALL.iter().map(move |&function| Benchmark { function, style }))
}

/// The message sizes of `function` on `ranks` ranks.
pub fn sizes(function: Function, ranks: usize, wanted: Option<Sizes>) -> Vec<usize> {
    if function == Function::Barrier {
        return vec![0];
    }
    let [send, recv] = (table::kind(function).lens)(table::Place { rank: table::ROOT, ranks, n: ranks });
    let blocks = send.max(recv) / ranks;
    wanted.unwrap_or_default().list(unit(function), LARGEST.min(LARGEST_BUFFER / blocks))
}

impl Benchmark {
    pub fn name(self) -> String {
        match (self.style, self.function.name()) {
            (Style::Blocking, name) => name.into(),
            (Style::Nonblocking, name) => format!("i{name}"),
            (Style::Persistent, name) => format!("{name}_persistent"),
        }
    }

    pub fn title(self) -> String {
        let style = match self.style {
            Style::Blocking => "",
            Style::Nonblocking => "Non-blocking ",
            Style::Persistent => "Persistent ",
        };
        let (first, rest) = self.function.name().split_at(1);
        format!("{style}{}{rest} Latency Test", first.to_uppercase())
    }

    pub fn run(self, world: &Comm, options: &Options) -> Result<()> {
        let columns = if self.style == Style::Nonblocking {
            let extras: &[_] = if options.full { &["Coll. Init(us)", "MPI_Wait(us)", ITERATIONS] } else { &[] };
            [&["Overall(us)", "Compute(us)", "Pure Comm.(us)", "Overlap(%)"], extras].concat()
        } else {
            [&["Avg Latency(us)"], Spread::headings(options)].concat()
        };
        let mut report = Report::new(world, options, &self.name(), &self.title(), &columns)?;
        let ring = case::is_among_neighbors(self.function).then(|| world.grid([world.size()], [true])).transpose()?;
        let comm = ring.as_deref().unwrap_or(world);
        for size in sizes(self.function, world.size(), options.message_size) {
            let values = self.measure(comm, options, size);
            report.row(size, values.map_err(|cause| format!("{} of {size} bytes: {cause}", self.name()))?)?;
        }
        report.finish()
    }

    fn measure(self, comm: &Comm, options: &Options, size: usize) -> Result<Vec<f64>> {
        let mut case = case(comm, self.function, self.style, size, options.memory)?;
        let mut series = Series { comm, case: &mut *case, rounds: options.rounds(size, ROUNDS), options, next: 0 };
        let [own] = series.mean(|case| {
            let start = Instant::now();
            case.run(comm).map(|()| [start.elapsed()])
        })?;
        let (latency, timed) = (Spread::of(comm, own)?, series.rounds.timed);
        if self.style != Style::Nonblocking {
            return Ok([vec![latency.mean], latency.extras(options, timed)].concat());
        }
        let mut times = series.mean(|case| case.overlap(comm, Duration::from_secs_f64(own / 1e6)))?;
        comm.all_reduce_in_place(&mut times, Sum)?;
        let [start, compute, wait] = times.map(|sum| sum / comm.size() as f64);
        let overlap = (100.0 * (1.0 - (start + wait) / latency.mean)).max(0.0);
        let extras = [start, wait, timed.into()].into_iter().filter(|_| options.full);
        Ok([start + compute + wait, compute, latency.mean, overlap].into_iter().chain(extras).collect())
    }
}

/// The iterations at one size.
struct Series<'a> {
    comm: &'a Comm,
    case: &'a mut dyn Runnable,
    rounds: Rounds,
    options: &'a Options,
    /// Numbers the rounds, so that no two validate the same data.
    next: u32,
}

impl Series<'_> {
    /// This rank's mean of each time that `round` takes, in microseconds.
    fn mean<const N: usize>(
        &mut self,
        mut round: impl FnMut(&mut dyn Runnable) -> rmpi::Result<[Duration; N]>,
    ) -> Result<[f64; N]> {
        let mut sums = [Duration::ZERO; N];
        for iteration in 0..self.rounds.warmup.saturating_add(self.rounds.timed) {
            self.next = self.next.wrapping_add(1);
            if self.options.validation {
                self.case.fill(self.next)?;
            }
            self.comm.barrier()?;
            let times = round(self.case)?;
            if iteration >= self.rounds.warmup {
                sums.iter_mut().zip(times).for_each(|(sum, time)| *sum += time);
            }
            if self.options.validation {
                self.case.verify(self.next)?;
            }
        }
        Ok(sums.map(|sum| sum.as_secs_f64() * 1e6 / f64::from(self.rounds.timed)))
    }
}
