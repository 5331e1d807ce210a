//! A joint of the tree: it starts its branches, merges what they report and spreads what they are told.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{self, Pid, Resource, Rlimit};
use rustix::stdio;

use super::branch::Branch;
use super::taps::Taps;
use super::{Down, Exchange, Link, Piece, Setup, Up};
use crate::events;
use crate::failure::Failure;
use crate::signals::Signals;

/// Neighbours say that they are alive this many times within the time limit. Counting ticks instead of seconds keeps a
/// process that was itself held up from blaming the other side.
pub const SILENT_TICKS: u32 = 4;
/// The output that may be under way on one link.
const WINDOW: usize = 256 << 10;

/// What a keeper does, given its position among the hosts of the setup.
pub type Keep = fn(&Setup, usize, &mut Link);

pub struct Relay {
    signals: Signals,
    /// In the order of their nodes.
    branches: Vec<Branch>,
    taps: Option<Taps>,
    exchange: Exchange,
    /// Output that waits for credit, with the branch that it came through.
    queue: VecDeque<(Option<usize>, Piece)>,
    credit: isize,
    patience: Duration,
    /// The next tick; there is none while the job is stopped.
    tick: Option<Instant>,
    told_departure: bool,
    ending: bool,
}

/// Cuts `count` hosts into subtrees: `local` by itself, and about `degree` of consecutive others.
fn subtrees(count: usize, local: Option<usize>, degree: usize) -> Vec<Range<usize>> {
    let size = (count - usize::from(local.is_some())).div_ceil(degree).max(1);
    let stretches = local.map_or([0..count, 0..0, 0..0], |at| [0..at, at..at + 1, at + 1..count]);
    let cut = |Range { start, end }| (start..end).step_by(size).map(move |first: usize| first..end.min(first + size));
    stretches.into_iter().flat_map(cut).collect()
}

fn fork_keeper(setup: &Setup, at: usize, keep: Keep) -> io::Result<(Branch, Taps)> {
    let node = setup.first + at as u32;
    let link = |socket: UnixStream| socket.try_clone().map(|copy| Link::new(copy.into(), socket.into()));
    let ((taps, streams), (ours, theirs)) = (Taps::open(node)?, UnixStream::pair()?);
    let (ours, mut theirs) = (link(ours)?.without_waiting()?, link(theirs)?);
    // SAFETY: this is the only thread.
    match unsafe { libc::fork() } {
        0 => {
            drop((taps, ours));
            let adopt = |[input, output, errors]: [OwnedFd; 3]| {
                process::setsid()?;
                stdio::dup2_stdin(input).and(stdio::dup2_stdout(output)).and(stdio::dup2_stderr(errors))
            };
            let kept =
                adopt(streams).is_ok() && catch_unwind(AssertUnwindSafe(|| keep(setup, at, &mut theirs))).is_ok();
            rmpi_boot::exit_now(u8::from(!kept))
        }
        pid => {
            let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
            Ok((Branch::keeper(node, &setup.hosts[at].name, pid, ours), taps))
        }
    }
}

impl Relay {
    /// Starts a keeper for the host at `local`, and daemons for the others. The calling thread must be the only one.
    pub fn start(mut setup: Setup, local: Option<usize>, keep: Keep) -> Result<Self, Failure> {
        let (mut keeper, taps) = local.map(|at| fork_keeper(&setup, at, keep)).transpose()?.unzip();
        let signals = Signals::watch()?;
        let limit = process::getrlimit(Resource::Nofile);
        process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
        let hosts = std::mem::take(&mut setup.hosts);
        let branch = |span: Range<usize>| match keeper.take_if(|_| Some(span.start) == local) {
            Some(keeper) => Ok(keeper),
            None => {
                let (first, hosts) = (setup.first + span.start as u32, hosts[span].to_vec());
                Branch::daemon(Setup { first, hosts, ..setup.clone() }, signals.original)
            }
        };
        Ok(Self {
            branches: subtrees(hosts.len(), local, setup.degree).into_iter().map(branch).collect::<Result<_, _>>()?,
            signals,
            taps,
            exchange: Exchange::default(),
            queue: VecDeque::new(),
            credit: WINDOW as isize,
            patience: setup.patience,
            tick: Some(Instant::now() + setup.patience / SILENT_TICKS),
            told_departure: false,
            ending: false,
        })
    }

    /// Takes a message from above.
    pub fn order(&mut self, order: Down) {
        match &order {
            Down::Setup(_) | Down::Alive => return,
            Down::Credit(bytes) => return self.credit = self.credit.saturating_add_unsigned(*bytes),
            Down::Value(name, value) => {
                let askers = self.exchange.learn(name, value);
                return askers.into_iter().for_each(|asker| self.branches[asker as usize].send(&order));
            }
            Down::Input { node, bytes } => {
                return match self.taps.as_mut().filter(|taps| taps.node == *node) {
                    Some(taps) => taps.give(bytes),
                    None => {
                        self.branches.iter_mut().filter(|it| it.nodes.contains(node)).for_each(|it| it.send(&order))
                    }
                };
            }
            Down::Run(layout) => {
                let used = layout.map.node_count();
                self.exchange.members = self.branches.partition_point(|branch| branch.nodes.start < used);
            }
            Down::Fenced(_) => self.exchange.pass(),
            Down::Signal(libc::SIGSTOP) => self.tick = None,
            Down::Signal(libc::SIGCONT) => self.tick = Some(Instant::now() + self.patience / SILENT_TICKS),
            Down::End { .. } => {
                self.ending = true;
                self.branches.iter_mut().for_each(Branch::cancel);
            }
            _ => {}
        }
        self.branches.iter_mut().for_each(|branch| branch.send(&order));
    }

    fn hear(&mut self, from: usize, report: Up) {
        match report {
            Up::Alive => {}
            Up::Ready(capacities) => {
                self.branches[from].capacities = Some(capacities);
                if !self.ending && self.branches.iter().all(|branch| branch.capacities.is_some()) {
                    let all = self.branches.iter_mut().filter_map(|branch| branch.capacities.take()).flatten();
                    self.exchange.reports.push(Up::Ready(all.collect()));
                }
            }
            Up::Waiting(rank) => self.exchange.announce(rank),
            Up::Arrived(batch) => self.exchange.arrive(from as u32, batch),
            Up::Lookup(name) => {
                if let Some(value) = self.exchange.lookup(from as u32, &name) {
                    self.branches[from].send(&Down::Value(name, value));
                }
            }
            Up::Departed(_) if std::mem::replace(&mut self.told_departure, true) => {}
            Up::Output(piece) => self.queue.push_back((Some(from), piece)),
            report => self.exchange.reports.push(report),
        }
    }

    /// Waits until something happens here, or to one of `others`, or until `deadline`. Returns the reports for the
    /// level above, with an [`Up::Alive`] for each tick, and a signal that has arrived.
    pub fn step<'a>(
        &mut self,
        others: impl IntoIterator<Item = (BorrowedFd<'a>, PollFlags)>,
        deadline: Option<Instant>,
    ) -> io::Result<(Vec<Up>, Option<c_int>)> {
        let reading = self.queue.iter().all(|(from, _)| from.is_some());
        let mut interests = vec![(self.signals.as_fd(), PollFlags::IN)];
        others.into_iter().for_each(|other| interests.push(other));
        interests.extend(self.branches.iter().flat_map(Branch::interests));
        interests.extend(self.taps.iter().flat_map(|taps| taps.interests(reading)));
        let at_once = (self.credit > 0 && !self.queue.is_empty()).then(Instant::now);
        let held = self.taps.as_ref().filter(|_| reading).and_then(Taps::deadline);
        let branches = self.branches.iter().map(|branch| branch.deadline);
        let ready = events::poll(&interests, branches.chain([deadline, self.tick, at_once, held]).flatten().min())?;

        let signal = self.signals.take();
        let now = Instant::now();
        let tick =
            self.tick.as_mut().filter(|at| **at <= now).map(|at| *at = now + self.patience / SILENT_TICKS).is_some();
        for from in 0..self.branches.len() {
            if self.branches[from].interests().any(|(file, _)| ready.contains(&file.as_raw_fd())) {
                self.branches[from].exchange().into_iter().for_each(|report| self.hear(from, report));
            }
            let branch = &mut self.branches[from];
            if signal == Some(libc::SIGCHLD) || branch.deadline.is_some() {
                branch.reap();
            }
            if tick && !branch.is_keeper {
                branch.send(&Down::Alive);
                branch.silence += 1;
                if branch.silence > SILENT_TICKS {
                    branch.give_up(self.patience);
                }
            }
            self.exchange.reports.extend(branch.review(now).map(|failure| Up::Failed { failure, gently: false }));
        }
        self.carry_streams(reading, now);
        let mut reports = std::mem::take(&mut self.exchange.reports);
        reports.extend(tick.then_some(Up::Alive));
        if self.branches.iter().all(Branch::is_gone) && self.taps.iter().all(Taps::have_ended) && self.queue.is_empty()
        {
            reports.push(Up::Done);
        }
        Ok((reports, signal.filter(|&signal| signal != libc::SIGCHLD)))
    }

    fn carry_streams(&mut self, reading: bool, now: Instant) {
        if let Some(taps) = &mut self.taps {
            self.exchange.reports.extend(taps.write().then_some(Up::Fed));
            self.queue.extend(reading.then(|| taps.read(now)).into_iter().flatten().map(|piece| (None, piece)));
        }
        while let Some((from, piece)) = self.queue.pop_front_if(|_| self.credit > 0) {
            self.credit -= piece.cost() as isize;
            from.into_iter().for_each(|from| self.branches[from].send(&Down::Credit(piece.cost())));
            self.exchange.reports.push(Up::Output(piece));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::subtrees;

    #[test]
    fn subtrees_cover_each_host_once_and_stay_shallow() {
        for (count, degree) in (1..70).flat_map(|count| [(count, 2), (count, 32)]) {
            for local in (0..count).map(Some).chain([None]) {
                let spans = subtrees(count, local, degree);
                assert!(spans.len() <= degree + 2 && spans.iter().cloned().flatten().eq(0..count));
                assert!(local.is_none_or(|at| spans.contains(&(at..at + 1))));
            }
        }
        let largest = |&count: &usize| (count > 1).then(|| subtrees(count, Some(0), 32)[1].len());
        assert_eq!(std::iter::successors(Some(10_000), largest).collect::<Vec<_>>(), [10_000, 313, 10, 1]);
    }
}
