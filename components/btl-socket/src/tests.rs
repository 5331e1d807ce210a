use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use rmpi_base::{Peer, Result};
use rmpi_btl::{Btl, Header, Post, Sink, Urgency};

use crate::streams::deliver;
use crate::talk::MAGIC;
use crate::{Address, Door, Sockets, connect, exchange, watch};

#[derive(Default)]
struct Frames(Vec<(Header, Vec<u8>)>);

impl Sink for Frames {
    fn frame(&mut self, from: Peer, header: Header, body: &[u8]) {
        assert_eq!(from, Peer(7));
        self.0.push((header, body.to_vec()));
    }

    fn copied(&mut self, _: u64, _: Result<()>) {
        unreachable!("sockets make no copies");
    }
}

fn door(host: u64, number: u64) -> &'static Door {
    let door = Door::open(host, number, || ()).unwrap();
    door.open_to_network(&["lo".into()]).unwrap();
    door
}

fn noise(random: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    std::iter::repeat_with(|| random.u8(..)).take(len).collect()
}

#[test]
fn frames_arrive_whole_and_in_order_even_before_the_introduction() {
    let mut random = fastrand::Rng::with_seed(1);
    for other_host in [0, 1] {
        let doors = [door(0, 10), door(other_host, 11)];
        let [mut sender, mut receiver] = doors.map(|door| Sockets::new(door, Peer(7)).unwrap());
        let to = sender.introduce(11, doors[1].address()).unwrap();
        let (mut sent, mut arrived) = (Vec::new(), Frames::default());
        while sent.len() < 400 {
            let header = Header { kind: random.u8(..), words: [random.u64(..), sent.len() as u64] };
            let len = (64 << 10) >> random.u32(..18);
            let (body, urgency) = (noise(&mut random, len), if random.bool() { Urgency::Now } else { Urgency::Soon });
            if sender.send(to, header, &body[..], urgency).unwrap() != Post::Retry {
                sent.push((header, body));
                continue;
            }
            receiver.introduce(10, doors[0].address()).unwrap();
            receiver.poll(&mut arrived).unwrap();
            sender.poll(&mut Frames::default()).unwrap();
        }
        receiver.introduce(10, doors[0].address()).unwrap();
        while arrived.0.len() < sent.len() || !sender.is_drained() {
            sender.poll(&mut Frames::default()).unwrap();
            receiver.poll(&mut arrived).unwrap();
        }
        assert!(arrived.0 == sent);
    }
}

#[test]
fn a_port_takes_only_callers_that_have_its_secret_and_still_wait() {
    let (server, mut random) = (door(0, 1), fastrand::Rng::with_seed(2));
    let port = server.open_port().unwrap();
    let _silent = TcpStream::connect(port.tcp().next().unwrap()).unwrap();
    for len in 0..64 {
        let mut stray = TcpStream::connect(port.tcp().next().unwrap()).unwrap();
        stray.read_exact(&mut [0; 16]).unwrap();
        stray.write_all(&noise(&mut random, len)).unwrap();
        let _ = stray.shutdown(Shutdown::Write);
        assert_eq!(stray.read(&mut [0]).unwrap_or(0), 0);
    }
    assert!(!server.has_streams());
    for client in [door(0, 2), door(1, 3)] {
        assert!(connect(client, &Address { secret: [0; 16], ..port }, None).is_err());
        assert!(connect(client, &server.address(), None).is_err());
        assert!(watch(client, &port).is_err());
        assert_eq!(connect(client, &port, Some(Duration::ZERO)).unwrap_err().kind(), ErrorKind::TimedOut);
        let caller = thread::spawn(move || exchange(connect(client, &port, None).unwrap().as_fd(), &[5; 300_000]));
        assert!(exchange(server.accept(&port).unwrap().as_fd(), &[6; 200_000]).unwrap() == [5; 300_000]);
        assert!(caller.join().unwrap().unwrap() == [6; 200_000]);
    }
    let watched = watch(door(0, 4), &server.address()).unwrap();
    server.leave();
    watched.wait().unwrap();
    assert!(connect(server, &port, None).is_err() && server.accept(&port).is_none());
}

#[test]
fn decoders_survive_noise() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let address: Address = bytemuck::pod_read_unaligned(&noise(&mut random, size_of::<Address>()));
        let mut text = address.to_string();
        assert!(text.len() < 256 && Address::parse(&format!("{text}\r\n")) == Some(address));
        text.truncate(random.usize(..text.len() - 1));
        text.push(random.char(..));
        assert!(Address::parse(&text).is_none());

        let len = random.usize(..200);
        let bytes = Vec::from_iter(noise(&mut random, len).into_iter().map(|byte| if byte < 20 { byte } else { 0 }));
        let mut frames = Frames::default();
        if let Ok(rest) = deliver(Peer(7), &bytes, &mut frames) {
            assert_eq!(frames.0.iter().map(|frame| 24 + frame.1.len()).sum::<usize>() + rest.len(), len);
        }

        let (near, mut far) = UnixStream::pair().unwrap();
        let head = [MAGIC ^ u64::from(random.bool()), random.u64(100..) >> random.u32(..48) | 64];
        far.write_all(&[bytemuck::bytes_of(&head), &bytes].concat()).unwrap();
        far.shutdown(Shutdown::Write).unwrap();
        assert!(exchange(near.as_fd(), &[1]).is_err());
    }
}
