use rmpi_datatype::Datatype;

use crate::{model, runs};

fn bytes(datatype: &Datatype) -> Vec<u8> {
    let mut bytes = Vec::new();
    datatype.serialize(&mut bytes);
    bytes
}

pub fn round_trip(datatype: &Datatype) -> Datatype {
    let bytes = [bytes(datatype), vec![7]].concat();
    let (copy, rest) = Datatype::deserialize(&bytes).unwrap();
    assert_eq!(rest, [7]);
    copy
}

#[test]
fn a_copy_has_the_same_layout() {
    model::each(1000, |_, datatype, _| {
        let facts =
            |of: &Datatype| (of.lb(), of.extent(), of.uniform(), of.external32_size(), runs(of, 0, 2 * of.size()));
        assert_eq!(facts(&round_trip(datatype)), facts(datatype));
    });
}

#[test]
fn damaged_bytes_give_an_error_or_a_sound_datatype() {
    model::each(2000, |random, datatype, _| {
        let good = bytes(datatype);
        assert!(Datatype::deserialize(&good[..random.usize(..good.len())]).is_err());
        for _ in 0..20 {
            let mut damaged = good.clone();
            for _ in 0..random.usize(1..3) {
                let (at, continued) = (random.usize(..damaged.len()), [0, random.usize(..10)][random.usize(..2)]);
                let last = random.u8(..) >> random.u8(..8);
                damaged.splice(at..=at, (0..continued).map(|_| random.u8(128..)).chain([last]));
            }
            if let Ok((datatype, _)) = Datatype::deserialize(&damaged) {
                let offset = random.usize(..=datatype.size());
                let (low, span) = datatype.span(1).unwrap();
                for (at, len) in runs(&datatype, offset, 100.min(datatype.size() - offset)) {
                    assert!(at >= low && (at - low) as usize + len <= span);
                }
            }
        }
    });
}
