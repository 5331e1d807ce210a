//! The event loop: who has ended, what that means, and how the rest are ended.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::epoll;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use super::server::{Server, unfinished};
use super::signals::{Signals, describe};
use super::spawn::Process;
use super::{Failure, Plan, descendants, start};
use crate::events::{self, watch};
use crate::output::{Forwarder, Streams};
use crate::say;

/// How long each step of ending a job waits for the processes to go.
const GRACE: Duration = Duration::from_secs(1);
/// How long a wrapper has to pass on the status of a program that has ended.
const WRAPPER_GRACE: Duration = Duration::from_millis(500);
const TIMEOUT_STATUS: u8 = 110;

const SIGNALS: u64 = u64::MAX;
const LISTENER: u64 = SIGNALS - 1;
const OUTPUT: u64 = SIGNALS - 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Running,
    /// What is left may end by itself.
    Lingering,
    Terminating,
    Killing,
    /// Only output is left to deliver.
    Draining,
    Done,
}

struct Supervisor {
    poll: OwnedFd,
    signals: Signals,
    server: Server,
    output: Forwarder,
    processes: Vec<Process>,
    /// The rank of each process that has not ended.
    running: BTreeMap<i32, u32>,
    adopting: bool,
    /// The first rank that ended well. No fence can be passed after that.
    departed: Option<(u32, bool)>,
    failure: Option<Failure>,
    /// Whether the job was ended from outside, so that a reader who has stalled is not waited for.
    hurried: bool,
    /// Whether processes that had not failed were ended.
    stragglers: bool,
    phase: Phase,
    deadline: Option<Instant>,
    timeout: Option<(Instant, Duration)>,
}

/// Runs the plan to its end. The calling thread must be the only one.
pub fn run(plan: Plan) -> Result<(), Failure> {
    let descriptor_limit = start::reserve_descriptors(plan.seats.len())?;
    let signals = Signals::watch()?;
    let adopting = descendants::adopt_orphans();
    let server = Server::new(&plan)?;
    let mut streams = Streams::new(plan.style);
    let timeout = plan.timeout.map(|limit| (Instant::now() + limit, limit));
    let processes = start::ranks(&plan, &server.name, &signals.original, descriptor_limit, &mut streams)?;
    let output = streams.forward()?;
    let poll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    watch(&poll, &signals, SIGNALS)?;
    watch(&poll, server.listener(), LISTENER)?;
    watch(&poll, &output, OUTPUT)?;
    let mut supervisor = Supervisor {
        poll,
        signals,
        server,
        output,
        running: processes.iter().map(|process| process.pid.as_raw_pid()).zip(0..).collect(),
        processes,
        adopting,
        departed: None,
        failure: None,
        hurried: false,
        stragglers: false,
        phase: Phase::Running,
        deadline: None,
        timeout,
    };
    while supervisor.phase != Phase::Done {
        supervisor.step()?;
    }
    let Some(failure) = supervisor.failure else {
        if supervisor.stragglers && supervisor.output.clear_line() {
            say("rmpirun: warning", "ended processes that the ranks had left running");
        }
        return Ok(());
    };
    let speak = !failure.cause.is_empty() && supervisor.output.clear_line();
    Err(if speak { failure } else { Failure { cause: String::new(), ..failure } })
}

impl Supervisor {
    fn step(&mut self) -> Result<(), Failure> {
        let deadline = self.deadline.into_iter().chain(self.timeout.map(|(at, _)| at)).min();
        for source in events::wait(&self.poll, deadline)? {
            let outcome = match source {
                SIGNALS => self.signals.take().map_or(Ok(()), |signal| self.on_signal(signal)),
                LISTENER => self.accept(),
                OUTPUT => self.on_output_end(),
                connection => self.server.serve(connection as RawFd),
            };
            outcome.unwrap_or_else(|failure| self.fail(failure));
        }
        self.review();
        Ok(())
    }

    fn accept(&mut self) -> Result<(), Failure> {
        match self.server.accept() {
            Ok(None) => Ok(()),
            Ok(Some(socket)) => Ok(watch(&self.poll, socket, socket.as_raw_fd() as u64)?),
            Err(error) => {
                epoll::delete(&self.poll, self.server.listener())?;
                Err(error.into())
            }
        }
    }

    fn on_output_end(&mut self) -> Result<(), Failure> {
        epoll::delete(&self.poll, self.output.as_fd())?;
        self.output.join().map_err(|error| match error.kind() {
            std::io::ErrorKind::BrokenPipe => Failure { status: 128 + libc::SIGPIPE as u8, cause: String::new() },
            _ => Failure { status: 1, cause: format!("cannot write the job's output: {error}") },
        })
    }

    fn on_signal(&mut self, signal: c_int) -> Result<(), Failure> {
        match signal {
            libc::SIGCHLD => self.reap(),
            libc::SIGUSR1 => self.signal_ranks(Signal::USR1),
            libc::SIGUSR2 => self.signal_ranks(Signal::USR2),
            libc::SIGCONT => self.signal_ranks(Signal::CONT),
            libc::SIGTSTP => {
                self.signal_ranks(Signal::STOP);
                process::kill_process(process::getpid(), Signal::STOP)?;
            }
            // A second Ctrl-C cuts the grace short. A second SIGTERM is often the same one, sent to a group too.
            libc::SIGINT if self.hurried => self.deadline = Some(Instant::now()),
            _ => self.interrupt(128 + signal as u8, format!("the job was ended by {}", describe(signal))),
        }
        Ok(())
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            let Some(&rank) = self.running.get(&pid.as_raw_pid()) else { continue };
            match status.stopping_signal() {
                Some(libc::SIGTTIN | libc::SIGTTOU) => {
                    self.fail(Failure::of_rank(
                        rank,
                        1,
                        " opened the terminal; a rank can use only its standard streams",
                    ));
                }
                Some(_) => {}
                None => {
                    self.running.remove(&pid.as_raw_pid());
                    self.judge(rank, status).unwrap_or_else(|failure| self.fail(failure));
                }
            }
        }
    }

    fn judge(&mut self, rank: u32, status: WaitStatus) -> Result<(), Failure> {
        let member = self.server.retire(rank)?;
        if let Some(signal) = status.terminating_signal() {
            return Err(Failure::of_rank(
                rank,
                128 + signal as u8,
                format_args!(" was killed by {}", describe(signal)),
            ));
        }
        match status.exit_status().unwrap_or(1) as u8 {
            0 if member.active => return Err(unfinished(rank)),
            0 => _ = self.departed.get_or_insert((rank, member.joined > 0)),
            code => {
                let failure = Failure::of_rank(rank, code, format_args!(" exited with status {code}"));
                if member.active || member.joined == 0 {
                    return Err(failure);
                }
                // The others have finalized too, and may still be writing their results.
                self.failure.get_or_insert(failure);
                self.advance(Phase::Lingering);
            }
        }
        Ok(())
    }

    /// Acts on deadlines, and on what the last events add up to.
    fn review(&mut self) {
        let now = Instant::now();
        if let Some((_, limit)) = self.timeout.take_if(|(at, _)| *at <= now) {
            self.interrupt(TIMEOUT_STATUS, format!("the job was ended at its time limit of {limit:?}"));
        }
        if self.phase == Phase::Running {
            if let Some((rank, joined)) = self.departed
                && let Some(waiter) = self.server.waiter()
            {
                let how = if joined { "ended" } else { "ended without calling MPI_Init" };
                self.fail(Failure::of_rank(rank, 1, format_args!(" {how}, and rank {waiter} waits for it")));
            } else if self.server.lost.is_some() {
                self.deadline.get_or_insert(now + WRAPPER_GRACE);
            }
        }
        if self.deadline.take_if(|at| *at <= now).is_some() {
            match self.phase {
                Phase::Running => self.server.lost.into_iter().for_each(|rank| self.fail(unfinished(rank))),
                Phase::Lingering => {
                    self.stragglers = true;
                    self.advance(Phase::Terminating);
                }
                Phase::Terminating => self.advance(Phase::Killing),
                Phase::Killing => self.advance(Phase::Draining),
                Phase::Draining | Phase::Done => self.advance(Phase::Done),
            }
        }
        if self.running.is_empty() {
            let leftovers = if self.adopting { descendants::any() } else { !self.output.joined() };
            self.advance(if leftovers { Phase::Lingering } else { Phase::Draining });
        }
        match self.phase {
            // Killing a parent can uncover a child that it had just forked.
            Phase::Killing => self.signal_all(Signal::KILL),
            Phase::Draining if self.output.joined() => self.phase = Phase::Done,
            _ => {}
        }
    }

    fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.advance(Phase::Terminating);
    }

    fn interrupt(&mut self, status: u8, cause: String) {
        self.hurried = true;
        self.fail(Failure { status, cause });
        self.deadline.get_or_insert(Instant::now() + GRACE);
    }

    fn advance(&mut self, phase: Phase) {
        if phase <= self.phase {
            return;
        }
        self.phase = phase;
        self.deadline = (phase != Phase::Draining || self.hurried).then(|| Instant::now() + GRACE);
        match phase {
            Phase::Terminating => {
                self.signal_all(Signal::TERM);
                self.signal_ranks(Signal::CONT);
            }
            Phase::Draining => {
                self.processes.clear();
                self.output.finish();
            }
            _ => {}
        }
    }

    /// The groups of ranks that have ended are left out: their numbers may be in use again.
    fn signal_ranks(&self, signal: Signal) {
        self.leaders().for_each(|group| _ = process::kill_process_group(group, signal));
    }

    fn signal_all(&self, signal: Signal) {
        let others = if self.adopting { descendants::of([process::getpid()]) } else { descendants::of(self.leaders()) };
        self.signal_ranks(signal);
        for (pid, _) in others.into_iter().filter(|(_, group)| !self.running.contains_key(&group.as_raw_pid())) {
            _ = process::kill_process(pid, signal);
        }
    }

    fn leaders(&self) -> impl Iterator<Item = Pid> {
        self.running.values().filter_map(|&rank| Some(self.processes.get(rank as usize)?.pid))
    }
}
