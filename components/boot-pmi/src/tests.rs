//! Whole jobs of threads against a model of a PMI launcher.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use rmpi_base::Peer;
use rmpi_boot::Boot;

use crate::Guest;
use crate::mapping;
use crate::text::{Pmi, Version, receive};

const MAPPING: &str = "(vector,(5,3,2))";

/// Answers one rank. It refuses what real launchers refuse: a key twice, a missing one, a long value.
fn serve(mut socket: UnixStream, values: &Mutex<HashMap<String, String>>, barrier: &Barrier) {
    let (mut commands, mut version) = (BufReader::new(socket.try_clone().unwrap()), Version::One);
    while let Ok(command) = receive(version, &mut commands) {
        let fields: HashMap<_, _> =
            command.trim().split([' ', ';']).filter_map(|field| field.split_once('=')).collect();
        let answer = match (fields["cmd"], fields.get("key")) {
            (_, Some(&"PMI_process_mapping")) => format!("value={MAPPING}"),
            ("put" | "kvs-put", Some(&key)) => {
                assert!(key.len() < 64 && fields["value"].len() < 1024);
                assert_eq!(values.lock().unwrap().insert(key.into(), fields["value"].into()), None);
                "rc=0".into()
            }
            ("get" | "kvs-get", Some(&key)) => format!("value={}", values.lock().unwrap()[key]),
            ("barrier_in" | "kvs-fence", _) => format!("leader={}", barrier.wait().is_leader()),
            _ => "appnum=7".into(),
        };
        match version {
            Version::One => writeln!(socket, "cmd=answer {answer}"),
            Version::Two => write!(socket, "{:6}cmd=answer;{answer};", answer.len() + 12),
        }
        .unwrap();
        if fields.get("pmi_version") == Some(&"2") {
            version = Version::Two;
        }
    }
}

fn be_rank(boot: &Guest) {
    let job = boot.job();
    let (me, size) = (job.me.0, job.size() as u32);
    assert!(job.app == 7 && job.node_of.iter().copied().eq((0..size).map(|rank| rank / 2 % 3)));
    let next = (me + 1) % size;
    let value = |rank: u32, round: u32| [&job.secret[..], &vec![rank as u8; 500 * round as usize]].concat();
    assert_eq!(boot.lookup(Peer(next), "card"), Ok(None));
    let memory = File::from(boot.node_memory().try_clone_to_owned().unwrap());
    memory.write_all_at(&[1], me.into()).unwrap();
    for round in 0..3 {
        boot.publish("card", &value(me, round)).unwrap();
        assert_eq!(boot.fence(9 + (me + round) % size), Ok(9));
        assert_eq!(boot.lookup(Peer(next), "card"), Ok(Some(value(next, round))));
        assert_eq!(boot.lookup(Peer(next), "absent"), Ok(None));
    }
    for rank in 0..size {
        let mut byte = [0];
        memory.read_at(&mut byte, rank.into()).unwrap();
        assert_eq!(byte == [1], job.local_index(Peer(rank)).is_some());
    }
}

#[test]
fn jobs_of_both_versions_share_votes_values_and_memory() {
    for (size, job) in [(1, None), (7, Some("1.0")), (35, None)] {
        let (values, barrier) = (&Mutex::default(), &Barrier::new(size as usize));
        thread::scope(|scope| {
            for rank in 0..size {
                let (ours, theirs) = UnixStream::pair().unwrap();
                scope.spawn(move || serve(theirs, values, barrier));
                scope.spawn(move || {
                    let (pmi, identity) = Pmi::greet(ours, rank, size, job.map(String::from)).unwrap();
                    be_rank(&Guest::join(Arc::new(pmi), identity).unwrap());
                });
            }
        });
    }
}

#[test]
fn mappings() {
    assert_eq!(mapping::parse("(vector,(0,2,2),(2,1,1))", 6), Some(vec![0, 0, 1, 1, 2, 0]));
    assert_eq!(mapping::parse("(vector,4,[(0,1,2),1]x2,(2,1,2),3)", 10), Some(vec![4, 0, 0, 1, 0, 0, 1, 2, 2, 3]));
    assert_eq!(mapping::parse("(vector,(0,0,2))", 2), None);
}

#[test]
fn random_text_is_refused_or_read_whole() {
    let words = ["(", ")", "[", "]x", "(0,2,1)", ",", "0", "3", "4294967295", "-", " ", "\n", ";", "é"];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..12)).map(|_| words[random.usize(..words.len())]).collect();
        assert!(mapping::parse(&format!("(vector,{text}"), 5).is_none_or(|nodes| nodes.len() == 5));
        for version in [Version::One, Version::Two] {
            assert!(receive(version, &mut text.as_bytes()).ok().is_none_or(|reply| text.contains(&reply)));
        }
    }
}
