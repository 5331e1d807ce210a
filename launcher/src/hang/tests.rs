use rmpi_boot::hang::{Goal, Message, Transfer, Wait};

use super::*;

fn receives(from: u32, tag: u32) -> Picture {
    let transfer = Transfer {
        sends: None,
        is_partitioned: false,
        peer: Some((from, from)),
        tag: Some(tag),
        context: 0,
        comm: "C".into(),
    };
    let needs = Some(std::iter::once(from..from + 1).collect());
    let wait = Wait { call: "MPI_Recv".into(), goal: Goal::Transfers(vec![transfer], 0), needs, is_forsaken: false };
    Picture { stuck: Some(1), waits: vec![wait], ..Picture::default() }
}

fn finalizes() -> Picture {
    let wait = Wait { call: "MPI_Finalize".into(), goal: Goal::Finalize, needs: None, is_forsaken: false };
    Picture { stuck: Some(1), waits: vec![wait], ..Picture::default() }
}

/// The verdict on a job whose first ranks have said that they are stuck. `reply` may change what they answer.
fn verdict(size: u32, pictures: &[Picture], reply: impl Fn(u32, Notice) -> Vec<Notice>) -> Option<String> {
    let (mut inquest, mut now) = (Inquest { size, ..Inquest::default() }, Instant::now());
    (0..).zip(pictures).for_each(|(rank, it)| inquest.hear(rank, Sign::Said(Notice::Stuck(it.clone())), now));
    for _ in 0..20 {
        now += RETRY;
        match inquest.step(false, now) {
            Some(Action::Fail(failure)) => return Some(failure.cause),
            Some(Action::Ask(Question { round, .. })) => {
                for (rank, picture) in (0..).zip(pictures) {
                    let notices = reply(rank, Notice::Answer(round, picture.clone()));
                    notices.into_iter().for_each(|notice| inquest.hear(rank, Sign::Said(notice), now));
                }
            }
            other => assert!(other.is_none(), "{other:?}"),
        }
    }
    None
}

fn faithful(_: u32, answer: Notice) -> Vec<Notice> {
    vec![answer]
}

#[test]
fn a_verdict_needs_every_suspect_in_every_round() {
    let pair = [receives(1, 0), receives(0, 0)];
    assert!(verdict(2, &pair, faithful).unwrap().contains("cycle: 0 -> 1 -> 0"));
    assert!(verdict(3, &pair, faithful).unwrap().contains("ranks 0-1 can never go on"));
    for failing in 1..=ROUNDS {
        let old = Notice::Answer(failing - 1, receives(0, 0));
        let changed = Notice::Answer(failing, Picture { stuck: Some(2), ..receives(0, 0) });
        for instead in [vec![], vec![Notice::Moving], vec![old], vec![changed]] {
            let reply = |rank, answer| match answer {
                Notice::Answer(round, _) if (rank, round) == (1, failing) => instead.clone(),
                answer => vec![answer],
            };
            assert_eq!(verdict(2, &pair, reply), None, "{instead:?}");
        }
    }
}

#[test]
fn a_frame_in_flight_prevents_a_verdict() {
    let sender = |picture| Picture { balance: 1, traffic: 1, ..picture };
    assert_eq!(verdict(2, &[receives(1, 0), sender(receives(0, 0))], faithful), None);
    assert_eq!(verdict(3, &[receives(1, 0), sender(finalizes())], faithful), None);
    let has_received = Picture { balance: 4, traffic: -1, ..receives(1, 0) };
    let report = verdict(3, &[has_received, sender(finalizes())], faithful).unwrap();
    assert!(report.contains("rank 0 waits for rank 1, which has called MPI_Finalize"), "{report}");
    assert_eq!(verdict(3, &[receives(2, 0), finalizes()], faithful), None);
}

#[test]
fn a_knot_is_what_no_free_rank_can_reach() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut stuck = BTreeMap::new();
        for rank in 0..8 {
            let mut picture = if random.u8(..8) == 0 { finalizes() } else { receives(0, 0) };
            let ends = [random.u32(..8), random.u32(..8)].map(|start| start..8.min(start + 1 + random.u32(..5) / 3));
            let needs = (random.u8(..10) > 0).then(|| ends[..random.usize(..3)].to_vec());
            picture.waits[0].needs = needs.filter(|_| !knot::finalizes(&picture));
            stuck.extend((random.u8(..8) > 0).then_some((rank, picture)));
        }
        let mut left = Vec::from_iter(stuck.keys().copied());
        for _ in 0..8 {
            let before = left.clone();
            let is_closed = |needs: &Vec<Range<u32>>| needs.iter().cloned().flatten().all(|it| before.contains(&it));
            left.retain(|rank| knot::finalizes(&stuck[rank]) || stuck[rank].waits[0].needs.iter().any(is_closed));
        }
        let expected = left.iter().any(|rank| !knot::finalizes(&stuck[rank])).then_some(left);
        assert_eq!(knot::find(&stuck), expected);
    }
    let pipeline = (1..100_000).map(|rank| (rank, receives(rank - 1, 0))).collect();
    assert_eq!(knot::find(&pipeline), None);
}

#[test]
fn any_signs_in_any_order_give_a_short_report_or_nothing() {
    let (mut random, mut reports) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..1000 {
        let (mut inquest, mut now) = (Inquest { size: 3, ..Inquest::default() }, Instant::now());
        for _ in 0..60 {
            let mut picture = if random.bool() { finalizes() } else { receives(random.u32(..5), random.u32(..)) };
            let (start, end) = (random.u32(..5), random.u32(..5));
            picture.waits[0].needs.iter_mut().for_each(|needs| needs.push(start..end));
            picture.held = Some(Message { from: random.u32(..), tag: 0, context: 0 });
            picture.waits.truncate(random.usize(..8));
            let sign = match random.u8(..12) {
                0 => Sign::Said(Notice::Stuck(picture)),
                1 => Sign::Silent(Silence::Stopped),
                2 if random.bool() => Sign::Ended(0),
                _ => Sign::Said(Notice::Answer(inquest.round - random.u32(..8).min(inquest.round) / 7, picture)),
            };
            now += GATHER;
            inquest.hear(random.u32(..3), sign, now);
            if let Some(Action::Tell(report) | Action::Fail(Failure { cause: report, .. })) =
                inquest.step(random.u8(..30) == 0, now)
            {
                assert!((2..12).contains(&report.lines().count()), "{report}");
                reports += 1;
            }
        }
    }
    assert!(reports > 1000);
}

#[test]
fn ten_thousand_ranks_fit_on_a_screen() {
    const SIZE: u32 = 10_000;
    let report = |wait: fn(u32) -> Picture| verdict(SIZE, &Vec::from_iter((0..SIZE).map(wait)), faithful).unwrap();
    assert_eq!(
        report(|rank| receives((rank + SIZE - 1) % SIZE, 5)),
        "deadlock: no rank can go on\n  ranks 0-9999: in MPI_Recv from its rank-1 with tag 5 on C\n  \
         cycle: 0 -> 9999 -> 9998 -> 9997 -> 9996 -> 9995 -> ... (10000 ranks) -> 0"
    );
    assert!(report(|_| receives(7, 5)).contains("ranks 0-9999: in MPI_Recv from rank 7 with tag 5"));
    let unlike = report(|rank| if rank == 4321 { finalizes() } else { receives(rank * 7 % SIZE, rank) });
    assert!(unlike.lines().count() < 24 && unlike.contains("rank 4321: in MPI_Finalize"), "{unlike}");
}
