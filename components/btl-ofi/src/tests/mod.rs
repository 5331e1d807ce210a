//! Jobs of threads, on a strict fake provider and on real TCP over loopback.

mod fake;
mod formats;
mod real;
mod scenarios;
mod strict;

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use rmpi_base::{Peer, Result};
use rmpi_boot::{Boot, Job, Neighbour};
use rmpi_btl::{Btl, Header, Post, Sink, Urgency};
use rmpi_mca::{Registry, Settings};

use crate::{COMPONENT, Ofi};

type Board = Mutex<HashMap<(Peer, String), Vec<u8>>>;

struct MockBoot {
    job: Job,
    shared: Arc<(Board, Barrier)>,
}

impl Boot for MockBoot {
    fn job(&self) -> &Job {
        &self.job
    }

    fn node_memory(&self) -> BorrowedFd<'_> {
        unreachable!("the transport shares no memory")
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<()> {
        self.shared.0.lock().unwrap().insert((self.job.me, key.to_owned()), value.to_vec());
        Ok(())
    }

    fn fence(&self, vote: u32) -> Result<u32> {
        self.shared.1.wait();
        Ok(vote)
    }

    fn lookup(&self, peer: Peer, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.shared.0.lock().unwrap().get(&(peer, key.to_owned())).cloned())
    }

    fn set_active(&self, _: bool) -> Result<()> {
        Ok(())
    }

    fn abort(&self, _: i32, cause: &str) -> ! {
        panic!("{cause}")
    }
}

/// The ranks of a job whose nodes are `node_of`.
fn boots(node_of: &[u32]) -> Vec<&'static mut MockBoot> {
    let shared = Arc::new((Board::default(), Barrier::new(node_of.len())));
    let ranks = || (0..).map(Peer).zip(node_of);
    let boot = |(me, node)| {
        let near = ranks().filter(|&(_, other)| other == node);
        let neighbours = near.map(|(peer, _)| Neighbour { peer, locality: Default::default() }).collect();
        let node_of = node_of.to_vec();
        let job = Job { me, node_of, neighbours, node_cpus: 2, numa_nodes: 1, app: 0, universe: 1, secret: [7; 16] };
        Box::leak(Box::new(MockBoot { job, shared: shared.clone() }))
    };
    ranks().map(boot).collect()
}

fn settings(pairs: &[(&str, &str)]) -> Settings {
    Settings::from_pairs(&Registry::new(&[&COMPONENT]), pairs).unwrap()
}

#[derive(Default)]
struct Inbox {
    frames: Vec<(Peer, Header, Vec<u8>)>,
    copies: Vec<(u64, Result<()>)>,
}

impl Sink for Inbox {
    fn frame(&mut self, from: Peer, header: Header, body: &[u8]) {
        self.frames.push((from, header, body.to_vec()));
    }

    fn copied(&mut self, token: u64, outcome: Result<()>) {
        self.copies.push((token, outcome));
    }
}

/// A rank under test.
struct Rank {
    ofi: Ofi,
    boot: &'static MockBoot,
    inbox: Inbox,
}

impl Rank {
    fn me(&self) -> u32 {
        self.boot.job.me.0
    }

    fn try_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) -> Result<()> {
        let start = Instant::now();
        while !done(self) {
            assert!(start.elapsed() < Duration::from_secs(60), "rank {} hangs", self.me());
            if !self.ofi.poll(&mut self.inbox)? {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
        Ok(())
    }

    fn until(&mut self, done: impl FnMut(&mut Self) -> bool) {
        self.try_until(done).unwrap();
    }

    fn send(&mut self, to: u32, header: Header, body: &[u8], urgency: Urgency) {
        self.until(|rank| rank.ofi.send(Peer(to), header, body, urgency).unwrap() != Post::Retry);
    }

    fn tell(&mut self, to: u32, body: &[u8]) {
        self.send(to, Header::default(), body, Urgency::Now);
    }

    fn hear(&mut self) -> Vec<u8> {
        self.until(|rank| !rank.inbox.frames.is_empty());
        self.inbox.frames.remove(0).2
    }

    fn drain(&mut self) {
        self.until(|rank| !rank.ofi.needs_poll());
    }
}

/// Runs `work` on a thread for each of `boots`.
fn run(
    boots: Vec<&'static mut MockBoot>,
    open: impl Fn(&'static MockBoot) -> Result<Ofi> + Sync,
    work: impl Fn(&mut Rank) + Sync,
) {
    std::thread::scope(|scope| {
        for boot in boots {
            scope.spawn(|| {
                let boot: &'static MockBoot = boot;
                let opened = open(boot);
                boot.fence(0).unwrap();
                work(&mut Rank { ofi: opened.unwrap(), boot, inbox: Inbox::default() });
            });
        }
    });
}
