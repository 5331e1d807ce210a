use rmpi_datatype::{Datatype, MAX_DEPTH, Primitive};

use crate::wire::round_trip;
use crate::{basic, pack, runs};

#[test]
fn a_million_blocks() {
    let blocks = || (0..1_000_000).map(|i| (1 + i % 3, 4 * i as isize));
    let datatype = round_trip(&Datatype::indexed(blocks(), basic(Primitive::Byte)).unwrap());
    let memory: Vec<u8> = (0..4_000_000u32).map(|i| (i % 251) as u8).collect();
    assert!(pack(&memory, 0, 1, &datatype).iter().eq(blocks().flat_map(|(len, at)| &memory[at as usize..][..len])));
    assert_eq!(runs(&datatype, datatype.size() - 2, 2), [(3_999_994, 1), (3_999_996, 1)]);
}

#[test]
fn memory_follows_the_description() {
    let row = Datatype::vector(1 << 25, 1, 2, basic(Primitive::Double)).unwrap();
    let plane = Datatype::hvector(1 << 25, 1, 1 << 30, &row).unwrap();
    assert_eq!((plane.size(), plane.elements(1 << 53)), (1 << 53, Some(1 << 50)));
    assert_eq!(runs(&plane, (1 << 52) + 3, 9), [((1 << 54) + 3, 5), ((1 << 54) + 16, 4)]);
}

#[test]
fn a_shared_child_is_handled_once() {
    let mut datatype = basic(Primitive::ShortInt).clone();
    for _ in 0..55 {
        datatype = Datatype::structure([(1, 0, &datatype), (1, 16, &datatype)]).unwrap();
    }
    assert_eq!(runs(&round_trip(&datatype), datatype.size() - 4, 4), [(55 * 16 + 4, 4)]);
}

#[test]
fn the_deepest_nesting_fits_a_small_stack() {
    let check = || {
        let deeper = |of: &Datatype| Datatype::structure([(1, 2, of), (1, 0, basic(Primitive::Byte))]);
        let datatype = (0..MAX_DEPTH).fold(basic(Primitive::Char).clone(), |of, _| deeper(&of).unwrap());
        assert!(deeper(&datatype).unwrap_err().to_string().contains("nests deeper"));
        let memory: Vec<u8> = (0..=2 * MAX_DEPTH).map(|i| (i % 251) as u8).collect();
        assert!(pack(&memory, 0, 1, &round_trip(&datatype)).iter().eq(memory.iter().rev().step_by(2)));
        assert_eq!((runs(&datatype, 0, 1), datatype.elements(1)), (vec![(2 * MAX_DEPTH as isize, 1)], Some(1)));
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}
