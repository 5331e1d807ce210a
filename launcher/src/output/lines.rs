//! Merges many streams into one file in whole lines. This touches no descriptor and no clock.
//!
//! An unfinished line, such as a prompt, is shown after a short pause. Its stream then has the floor: the others wait
//! until the line ends, or until they have waited too long and a line break is put in.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(2);
/// An unfinished line of this length is shown without a pause.
const LONG_LINE: usize = 64 << 10;
/// The most bytes that wait for the floor.
const HELD_LIMIT: usize = 64 << 20;

#[derive(Default)]
struct Stream {
    tag: String,
    held: Vec<u8>,
    /// When the unfinished line at the end of `held` is to be shown.
    due: Option<Instant>,
    queued: bool,
    ended: bool,
}

#[derive(Default)]
pub struct Lines {
    streams: Vec<Stream>,
    /// The streams with something to show, and since when.
    queue: VecDeque<(usize, Instant)>,
    /// The streams that hold an unfinished line, by `due`.
    timers: BTreeSet<(Instant, usize)>,
    held: usize,
    /// The stream whose line the file ends in.
    open: Option<usize>,
    /// Whether that stream may still finish the line.
    floor: bool,
    /// What is ready to be written.
    pub ready: Vec<u8>,
}

impl Lines {
    /// Adds a stream whose lines start with `tag`, and returns its number.
    pub fn add(&mut self, tag: String) -> usize {
        self.streams.push(Stream { tag, ..Stream::default() });
        self.streams.len() - 1
    }

    pub fn push(&mut self, id: usize, mut bytes: &[u8], now: Instant) {
        if self.open == Some(id) {
            let end = bytes.iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |at| at + 1);
            self.show(id, &bytes[..end]);
            bytes = &bytes[end..];
        }
        if !bytes.is_empty() {
            self.held += bytes.len();
            let stream = &mut self.streams[id];
            stream.held.extend(bytes);
            let (long, broken) = (stream.held.len() >= LONG_LINE, bytes.contains(&b'\n'));
            let due = if broken { None } else { stream.due };
            let due = (!bytes.ends_with(b"\n")).then(|| due.unwrap_or(now + PAUSE));
            self.set_due(id, due.filter(|_| broken || !long));
            if broken || long {
                self.enqueue(id, now);
            }
        }
        self.tick(now);
    }

    /// Stream `id` has ended.
    pub fn close(&mut self, id: usize, now: Instant) {
        self.floor &= self.open != Some(id);
        self.set_due(id, None);
        self.enqueue(id, now);
        self.streams[id].ended = true;
        self.tick(now);
    }

    /// When [`Lines::tick`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        let timer = self.timers.first().map(|&(due, _)| due);
        timer.into_iter().chain(self.queue.front().map(|&(_, since)| since + PATIENCE)).min()
    }

    pub fn tick(&mut self, now: Instant) {
        while let Some(&(_, id)) = self.timers.first().filter(|&&(due, _)| due <= now) {
            self.set_due(id, None);
            self.enqueue(id, now);
        }
        while let Some(&(id, since)) = self.queue.front() {
            if self.floor && now < since + PATIENCE && self.held <= HELD_LIMIT {
                break;
            }
            self.queue.pop_front();
            let stream = &mut self.streams[id];
            stream.queued = false;
            let mut text = std::mem::take(&mut stream.held);
            if stream.due.is_some() {
                stream.held = text.split_off(text.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
            }
            self.held -= text.len();
            self.show(id, &text);
        }
    }

    /// Whether the file ends in the middle of a line.
    pub fn mid_line(&self) -> bool {
        self.open.is_some()
    }

    fn set_due(&mut self, id: usize, due: Option<Instant>) {
        if let Some(old) = std::mem::replace(&mut self.streams[id].due, due) {
            self.timers.remove(&(old, id));
        }
        self.timers.extend(due.map(|due| (due, id)));
    }

    fn enqueue(&mut self, id: usize, now: Instant) {
        let stream = &mut self.streams[id];
        if !stream.held.is_empty() && !std::mem::replace(&mut stream.queued, true) {
            self.queue.push_back((id, now));
        }
    }

    fn show(&mut self, id: usize, text: &[u8]) {
        let Some(&last) = text.last() else { return };
        if self.open.take_if(|open| *open != id).is_some() {
            self.ready.push(b'\n');
        }
        let stream = &self.streams[id];
        if stream.tag.is_empty() {
            self.ready.extend(text);
        } else {
            for line in text.split_inclusive(|&byte| byte == b'\n') {
                if self.open.take().is_none() {
                    self.ready.extend(stream.tag.as_bytes());
                }
                self.ready.extend(line);
            }
        }
        self.open = (last != b'\n').then_some(id);
        self.floor = self.open.is_some() && !stream.ended;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tagged(streams: usize) -> Lines {
        let mut lines = Lines::default();
        (0..streams).for_each(|id| _ = lines.add(format!("{id}:")));
        lines
    }

    #[test]
    fn a_prompt_shows_at_once_and_holds_others_back_for_a_while() {
        let (mut lines, start) = (tagged(2), Instant::now());
        lines.push(0, b"name? ", start);
        assert_eq!(lines.deadline(), Some(start + PAUSE));
        lines.tick(start + PAUSE);
        lines.push(1, b"news\n", start + PAUSE);
        assert_eq!(lines.ready, b"0:name? ");
        lines.tick(lines.deadline().unwrap());
        lines.push(0, b"ok\n", start + 2 * PATIENCE);
        assert_eq!(lines.ready, b"0:name? \n1:news\n0:ok\n");
        assert_eq!(lines.deadline(), None);
    }

    #[test]
    fn lines_stay_whole_however_they_are_cut() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut lines, mut now) = (tagged(3), Instant::now());
            let mut sent = [const { String::new() }; 3];
            for _ in 0..60 {
                let id = random.usize(..3);
                let piece: String = (0..random.usize(1..6)).map(|_| ['a', 'b', 'c', '\n'][random.usize(..4)]).collect();
                now += Duration::from_millis(random.u64(..30));
                lines.push(id, piece.as_bytes(), now);
                sent[id] += &piece;
            }
            (0..3).for_each(|id| lines.close(id, now));
            let shown = String::from_utf8(lines.ready).unwrap();
            for (id, sent) in sent.iter().enumerate() {
                let own = shown.lines().filter_map(|line| line.strip_prefix(&format!("{id}:")));
                assert!(own.eq(sent.lines()), "seed {seed}: {shown}");
            }
        }
    }
}
