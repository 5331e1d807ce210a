//! Puts what the ranks wait for into words, in a number of lines that does not depend on the size of the job.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use rmpi_boot::hang::{Goal, LISTED, Message, Picture, Transfer, Wait, list_ranks};

use super::{Scene, Silence};

/// The most groups of ranks that get a line: for their calls, and for their messages.
const CALLS: usize = 12;
const MESSAGES: usize = 6;
/// How many ranks a cycle is searched from.
const STARTS: usize = 16;

/// How much of a rank's own a line shows. Ranks whose lines are equal share one.
#[derive(Clone, Copy)]
enum Detail {
    Exact,
    /// Peers by their distance from this rank, round the job.
    Relative(u32),
    /// Neither peers nor tags.
    Coarse,
}

#[derive(Clone, Copy)]
struct View {
    detail: Detail,
    /// Of the job.
    size: u32,
}

/// The lines of the report, each after a line break. A cycle is searched from the first of `starts`.
pub fn write(size: u32, scene: &Scene, starts: impl Iterator<Item = u32>) -> String {
    let picture = |rank| scene.get(&rank)?.as_ref().ok();
    let call = |rank, view| match scene.get(&rank).unwrap_or(&Err(Silence::Busy)) {
        Ok(picture) => Some(calls(picture, view)),
        Err(silence) => Some(silence.words().into()),
    };
    let held = |rank, view| Some(near_miss(picture(rank)?.held.as_ref()?, &picture(rank)?.waits, view));
    let mut lines = grouped(size, CALLS, call);
    lines.extend(chain(scene, starts));
    lines.extend(grouped(size, MESSAGES, held));
    lines.iter().flat_map(|line| ["\n  ", line]).collect()
}

impl Silence {
    fn words(self) -> &'static str {
        match self {
            Self::Busy => "computing, polling, or in no long wait in MPI",
            Self::Stopped => "stopped by a signal or a debugger",
            Self::Early => "not in MPI yet",
            Self::Fencing => "in MPI_Init, MPI_Session_init or the end of MPI_Finalize, for the other ranks",
            Self::Finalized => "past MPI_Finalize",
            Self::Ended => "ended",
        }
    }
}

/// At most `most` lines and one more, each for the ranks of which `words` says the same.
fn grouped(size: u32, most: usize, words: impl Fn(u32, View) -> Option<String>) -> Vec<String> {
    let sort = |ranks: &[u32], detail: &dyn Fn(u32) -> Detail| {
        let mut groups = BTreeMap::<String, Vec<u32>>::new();
        for &rank in ranks {
            words(rank, View { detail: detail(rank), size })
                .into_iter()
                .for_each(|text| groups.entry(text).or_default().push(rank));
        }
        groups.into_iter().collect::<Vec<_>>()
    };
    let members = |groups: Vec<(String, Vec<u32>)>| {
        Vec::from_iter(groups.into_iter().flat_map(|(_, ranks)| ranks).collect::<BTreeSet<_>>())
    };
    let is_large = |(_, ranks): &(String, Vec<u32>)| ranks.len() > 2;
    let (mut groups, rest): (Vec<_>, _) =
        sort(&Vec::from_iter(0..size), &|_| Detail::Exact).into_iter().partition(is_large);
    let (alike, rest): (Vec<_>, _) =
        sort(&members(rest), &|rank| Detail::Relative(rank)).into_iter().partition(is_large);
    groups.extend(alike.into_iter().chain(sort(&members(rest), &|_| Detail::Exact)));
    if groups.len() > most {
        groups.sort_by_key(|(_, ranks)| (std::cmp::Reverse(ranks.len()), ranks[0]));
        let rest = members(groups.split_off(most / 2));
        groups.extend(sort(&rest, &|_| Detail::Coarse));
    }
    if groups.len() > most {
        let rest = members(groups.split_off(most));
        groups.push(("left out".into(), rest));
    }
    groups.sort_by_key(|(_, ranks)| ranks[0]);
    groups.iter().map(|(text, ranks)| format!("{}: {text}", list_ranks(ranks))).collect()
}

impl View {
    fn rank(self, peer: u32) -> String {
        match self.detail {
            _ if peer >= self.size => "another job".into(),
            Detail::Exact => format!("rank {peer}"),
            Detail::Relative(own) => {
                let size = i64::from(self.size);
                let ahead = (i64::from(peer) - i64::from(own)).rem_euclid(size);
                format!("its rank{:+}", if 2 * ahead > size { ahead - size } else { ahead })
            }
            Detail::Coarse => "some rank".into(),
        }
    }

    fn tag(self, tag: Option<u32>) -> String {
        match (self.detail, tag) {
            (_, None) => "any tag".into(),
            (Detail::Coarse, _) => "some tag".into(),
            (_, Some(tag)) => format!("tag {tag}"),
        }
    }

    fn peer(self, transfer: &Transfer) -> String {
        match (self.detail, transfer.peer) {
            (_, None) => "any rank".into(),
            (Detail::Exact, Some((peer, there))) if peer >= self.size => format!("rank {there} of another job"),
            (Detail::Exact, Some((peer, there))) if peer != there => {
                format!("rank {peer} ({there} in the communicator)")
            }
            (_, Some((peer, _))) => self.rank(peer),
        }
    }

    fn transfer(self, transfer: &Transfer) -> String {
        let way = match (self.detail, transfer.sends) {
            (_, None) => "from".into(),
            (Detail::Coarse, _) => "to".into(),
            (_, Some(bytes)) => format!("of {bytes} bytes to"),
        };
        format!("{way} {} with {} on {}", self.peer(transfer), self.tag(transfer.tag), transfer.comm)
    }
}

fn calls(picture: &Picture, view: View) -> String {
    let mut threads: Vec<_> = picture.waits.iter().map(|wait| call(wait, view)).collect();
    threads.sort();
    threads.dedup();
    threads.truncate(LISTED);
    threads.join("; another thread ")
}

fn call(Wait { call, goal, is_forsaken, .. }: &Wait, view: View) -> String {
    let mut text = format!("in {call}");
    _ = match goal {
        Goal::Transfers(transfers, others) => {
            let item = |transfer: &Transfer| {
                let kind = if transfer.is_partitioned { "a partitioned" } else { "a" };
                match (call.starts_with("MPI_Wait") || call == "MPI_Sendrecv", transfer.sends) {
                    (false, _) => view.transfer(transfer),
                    (true, None) => format!("for {kind} receive {}", view.transfer(transfer)),
                    (true, Some(_)) => format!("for {kind} send {}", view.transfer(transfer)),
                }
            };
            let others = (*others > 0).then(|| format!("for {others} request{}", if *others == 1 { "" } else { "s" }));
            write!(text, " {}", transfers.iter().map(item).chain(others).collect::<Vec<_>>().join(", or "))
        }
        Goal::Collective { comm, turn: (_, number), root } => {
            let root = root.map(|root| format!(" with root {root}")).unwrap_or_default();
            write!(text, "{root} on {comm}, as collective number {number} there")
        }
        Goal::At(what, rank) => write!(text, " for {what} at {}", view.rank(*rank)),
        Goal::Other(what) => write!(text, " for {what}"),
        Goal::Finalize => Ok(()),
    };
    text + if *is_forsaken { "; the other job has finalized or died" } else { "" }
}

fn near_miss(message: &Message, waits: &[Wait], view: View) -> String {
    let holds = format!("holds a message from {} with {}", view.rank(message.from), view.tag(Some(message.tag)));
    match message.nearest(waits) {
        Some((receive, [false, false, true])) => format!("{holds}; it waits for {}", view.tag(receive.tag)),
        Some((receive, [false, true, false])) => format!("{holds}; it waits for {}", view.peer(receive)),
        Some((receive, [true, false, false])) => format!("{holds} on another communicator than {}", receive.comm),
        _ => format!("{holds} that no receive has matched"),
    }
}

/// A rank that `rank` waits for. In a collective, that is a member which is not in the same one.
fn awaited(rank: u32, scene: &Scene) -> Option<u32> {
    let waits = |rank| scene.get(&rank).and_then(|seen| seen.as_ref().ok()).map_or(&[][..], |it| &it.waits);
    let is_alike = |one: &Wait, other: &Wait| match (&one.goal, &other.goal) {
        (Goal::Collective { turn, root, .. }, Goal::Collective { turn: their_turn, root: their_root, .. }) => {
            (&one.call, turn, root) == (&other.call, their_turn, their_root)
        }
        _ => false,
    };
    waits(rank).iter().find_map(|wait| {
        let named = wait.transfers().iter().find_map(|transfer| transfer.peer).map(|(peer, _)| peer);
        let mut members = wait.needs.iter().flatten().cloned().flatten();
        // Of a window's or a file's members, any may be the one.
        let is_clear =
            matches!(wait.goal, Goal::Collective { .. } | Goal::Transfers(..)) || members.clone().count() == 1;
        named.or_else(|| members.find(|&member| is_clear && !waits(member).iter().any(|theirs| is_alike(wait, theirs))))
    })
}

/// A cycle of ranks that wait for each other, or else a rank that waits for one which is done with MPI.
fn chain(scene: &Scene, starts: impl Iterator<Item = u32>) -> Vec<String> {
    let all_waits = |rank, test: fn(&Wait) -> bool| {
        scene.get(&rank).is_some_and(|seen| seen.as_ref().is_ok_and(|picture| picture.waits.iter().all(test)))
    };
    let (mut visited, mut dead_end) = (BTreeSet::new(), None);
    for start in starts.filter(|&rank| all_waits(rank, |wait| wait.goal != Goal::Finalize)).take(STARTS) {
        let (mut path, mut next) = (Vec::new(), Some(start));
        while let Some(rank) = next.filter(|&rank| visited.insert(rank)) {
            path.push(rank);
            next = awaited(rank, scene);
        }
        if let Some(at) = path.iter().position(|&rank| Some(rank) == next) {
            let cycle = &path[at..];
            let steps: Vec<_> = cycle.iter().take(LISTED).map(u32::to_string).collect();
            let more = if cycle.len() > LISTED { format!(" -> ... ({} ranks)", cycle.len()) } else { String::new() };
            let mut lines = vec![format!("cycle: {}{more} -> {}", steps.join(" -> "), cycle[0])];
            if cycle.iter().all(|&rank| all_waits(rank, |wait| wait.call == "MPI_Send")) {
                lines.push("MPI_Send may wait for its receive: use MPI_Sendrecv, or post the receive first".into());
            }
            return lines;
        }
        if let [.., waiter, last] = path[..] {
            let how = match scene.get(&last) {
                Some(Err(Silence::Ended)) => Some("ended"),
                _ => all_waits(last, |wait| wait.goal == Goal::Finalize).then_some("called MPI_Finalize"),
            };
            dead_end = dead_end.or(how.map(|how| format!("rank {waiter} waits for rank {last}, which has {how}")));
        }
    }
    dead_end.into_iter().collect()
}

/// The rank to blame for a deadlock that buffering would resolve: the last that lingers on the way from `start`.
/// There is none if that way leads into a cycle of other waits.
pub fn culprit(start: u32, scene: &Scene) -> Option<u32> {
    let (mut visited, mut path, mut next) = (BTreeSet::new(), Vec::new(), Some(start));
    while let Some(rank) = next.filter(|&rank| visited.insert(rank)) {
        path.push(rank);
        next = awaited(rank, scene);
    }
    let cycle = path.iter().position(|&rank| Some(rank) == next).unwrap_or(0);
    path[cycle..].iter().copied().rfind(|rank| matches!(scene.get(rank), Some(Ok(picture)) if picture.lingers))
}
