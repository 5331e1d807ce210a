use rmpi_boot::hang::{Transfer, Wait};

use super::*;

fn receives(from: u32, tag: u32) -> Picture {
    let transfer = Transfer { sends: None, peer: Some((from, from)), tag: Some(tag), context: 0, comm: "C".into() };
    let needs = Some(std::iter::once(from..from + 1).collect());
    let wait = Wait { call: "MPI_Recv".into(), goal: Goal::Transfers(vec![transfer], 0), needs };
    Picture { stuck: Some(1), waits: vec![wait], ..Picture::default() }
}

fn finalizes() -> Picture {
    let wait = Wait { call: "MPI_Finalize".into(), goal: Goal::Finalize, needs: None };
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
    assert_eq!(verdict(3, &pair, faithful), None);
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
    let sender = |picture| Picture { balance: 1, traffic: vec![(0, 1)], ..picture };
    assert_eq!(verdict(2, &[receives(1, 0), sender(receives(0, 0))], faithful), None);
    assert_eq!(verdict(3, &[receives(1, 0), sender(finalizes())], faithful), None);
    let has_received = Picture { balance: -1, traffic: vec![(1, -1), (2, 5)], ..receives(1, 0) };
    let report = verdict(3, &[has_received, sender(finalizes())], faithful).unwrap();
    assert!(report.contains("rank 0 waits for rank 1, which has called MPI_Finalize"), "{report}");
    assert_eq!(verdict(3, &[receives(2, 0), finalizes()], faithful), None);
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
