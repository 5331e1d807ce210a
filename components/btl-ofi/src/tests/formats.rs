//! The decoders, under seeded random input.

use fastrand::Rng;
use rmpi_base::Peer;
use rmpi_btl::Header;

use super::Inbox;
use crate::card::Card;
use crate::link::Link;
use crate::wire::{self, ENVELOPE, Message, Seal, Target};

#[test]
fn only_a_whole_message_for_this_endpoint_opens() {
    let (header, body) = (Header { kind: 3, words: [1, 2] }, &b"thirteen byte"[..]);
    let mut message = vec![0; ENVELOPE + wire::footprint(body.len())];
    wire::write_frame(&mut message[ENVELOPE..], header, &body);
    Seal::new(&[1; 16], Peer(4), 2).close(&mut message, Peer(5), 9);

    let receiver = Seal::new(&[1; 16], Peer(5), 2);
    let opened = receiver.open(&message).unwrap();
    assert_eq!((opened.from, opened.sequence), (Peer(4), 9));
    assert_eq!(wire::frames(opened.contents).collect::<Vec<_>>(), [(header, body)]);
    for other in [Seal::new(&[2; 16], Peer(5), 2), Seal::new(&[1; 16], Peer(6), 2), Seal::new(&[1; 16], Peer(5), 1)] {
        assert!(other.open(&message).is_none());
    }
    assert!((0..message.len()).all(|len| receiver.open(&message[..len]).is_none()));
    assert!(receiver.open(&[&message[..], &[0]].concat()).is_none());
    for bit in 0..8 * ENVELOPE {
        let mut altered = message.clone();
        altered[bit / 8] ^= 1 << (bit % 8);
        assert!(receiver.open(&altered).is_none());
    }
}

#[test]
fn random_bytes_are_decoded_within_bounds() {
    let (mut rng, seal) = (Rng::with_seed(5), Seal::new(&[1; 16], Peer(0), 0));
    let mut decoded = 0;
    for _ in 0..20_000 {
        let bytes: Vec<_> = (0..rng.usize(..200)).map(|_| if rng.u8(..8) == 0 { rng.u8(..) } else { 0 }).collect();
        assert!(seal.open(&bytes).is_none());
        let used: usize = wire::frames(&bytes).map(|(_, body)| wire::footprint(body.len())).sum();
        assert!(used <= bytes.len());
        decoded += used;
        assert!(Card::decode(&bytes).ok().is_none_or(|card| card.addresses.concat().len() < bytes.len()));
    }
    assert!(decoded > 0);
}

#[test]
fn shuffled_and_replayed_messages_come_out_once_and_in_order() {
    let mut order: Vec<u32> = (0..300).chain(0..300).collect();
    Rng::with_seed(6).shuffle(&mut order);
    let (mut link, mut inbox) = (Link::default(), Inbox::default());
    for sequence in order {
        let mut contents = [0; wire::footprint(0)];
        wire::write_frame(&mut contents, Header { kind: 0, words: [sequence.into(), 0] }, &&[][..]);
        link.accept(Message { from: Peer(1), sequence, contents: &contents }, &mut inbox).unwrap();
    }
    assert!(inbox.frames.iter().map(|frame| frame.1.words[0]).eq(0..300));
}

#[test]
fn the_keys_of_all_rails_survive_the_journey() {
    let mut rng = Rng::with_seed(7);
    for (key_bytes, rails) in [(4, 1), (4, 2), (4, 3), (4, 4), (8, 1), (8, 2)] {
        let keys: Vec<_> = (0..rails).map(|_| rng.u64(..) >> (64 - 8 * key_bytes)).collect();
        let target = Target::decode(Target::encode(9, keys.iter().copied(), key_bytes), key_bytes);
        assert_eq!((target.address, &target.keys[..target.rails]), (9, &keys[..]));
    }
}
