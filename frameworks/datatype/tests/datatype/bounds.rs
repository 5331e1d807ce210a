use rmpi_datatype::Datatype;
use rmpi_datatype::Primitive::{self, *};

use crate::basic;
use crate::model::{self, TypeMap};

fn bounds(datatype: &Datatype) -> [isize; 4] {
    [datatype.lb(), datatype.extent(), datatype.true_lb(), datatype.true_extent()]
}

#[test]
fn bounds_and_elements_follow_the_type_map() {
    model::each(4000, |random, datatype, map| {
        let (bytes, (lb, ub, _)) = (map.bytes(), map.bounds());
        let (low, high) = (bytes.iter().min().map_or(0, |&at| at), bytes.iter().max().map_or(0, |at| at + 1));
        assert_eq!(bounds(datatype), [lb, ub - lb, low, high - low]);
        assert_eq!(datatype.size(), bytes.len());

        let entries = TypeMap::join([(2, 0, map)]).entries;
        let elements = random.usize(..=entries.len());
        let size = entries[..elements].iter().map(|entry| entry.1.size()).sum();
        assert_eq!((datatype.elements(size), datatype.bytes_of_elements(elements)), (Some(elements), Some(size)));
        if entries.get(elements).is_some_and(|next| next.1.size() > 1) {
            assert_eq!(datatype.elements(size + 1), None);
        }

        let mut signature = Vec::new();
        let _ = datatype.signature(2, &mut |primitive, count| {
            signature.extend(std::iter::repeat_n(primitive, count));
            std::ops::ControlFlow::<()>::Continue(())
        });
        let split = |whole: &Primitive| whole.parts().map_or(vec![*whole], |(value, index)| vec![value, index]);
        assert!(signature.iter().flat_map(split).eq(entries.iter().map(|entry| entry.1)));
        signature.dedup();
        assert_eq!(datatype.uniform(), (signature.len() == 1).then(|| signature[0]));
    });
}

#[test]
fn pairs_lie_as_in_c() {
    for (pair, size, extent, true_extent) in
        [(ShortInt, 6, 8, 8), (TwoInt, 8, 8, 8), (DoubleInt, 12, 16, 12), (LongDoubleInt, 20, 32, 20)]
    {
        assert_eq!((basic(pair).size(), bounds(basic(pair))), (size, [0, extent, 0, true_extent]));
    }
    assert_eq!((Primitive::pair(Long, Int), Primitive::pair(Int, Long)), (Some(LongInt), None));
}

#[test]
fn a_struct_is_padded_unless_its_bounds_are_explicit() {
    let padded = Datatype::structure([(1, 0, basic(Double)), (1, 8, basic(Char))]).unwrap();
    assert_eq!(bounds(&padded), [0, 16, 0, 9]);
    let marked = Datatype::structure([(1, -3, basic(Lb)), (1, 0, basic(Int)), (1, 6, basic(Ub))]).unwrap();
    assert_eq!(bounds(&Datatype::contiguous(2, &marked).unwrap()), [-3, 18, 0, 13]);
    assert_eq!(bounds(&Datatype::structure([(1, 0, &marked), (1, 40, basic(Double))]).unwrap()), [-3, 9, 0, 48]);
    assert_eq!(bounds(&Datatype::structure([(1, 10, basic(Lb))]).unwrap()), [10, -10, 0, 0]);
}

#[test]
fn negative_extents_repeat_downwards() {
    let backwards = Datatype::resized(basic(Int), 6, -9).unwrap();
    assert_eq!(bounds(&Datatype::contiguous(3, &backwards).unwrap()), [-12, 9, -18, 22]);
    assert_eq!(bounds(&Datatype::vector(3, 4, -5, &backwards).unwrap()), [-21, 108, -27, 121]);
}

#[test]
fn empty_blocks_move_no_bound() {
    let empty = Datatype::vector(4, 0, 9, basic(Double)).unwrap();
    assert_eq!((bounds(&empty), empty.elements(0), empty.elements(1)), ([0; 4], Some(0), None));
    let datatype = Datatype::structure([(1, -80, &empty), (1, 2, basic(Short)), (0, 80, basic(Double))]).unwrap();
    assert_eq!((bounds(&datatype), datatype.uniform()), ([2, 2, 2, 2], Some(Short)));
}

#[test]
fn overflow_is_an_error() {
    let int = basic(Int);
    for result in [
        Datatype::contiguous(1 << 61, int),
        Datatype::hvector(1 << 61, 1, 0, int),
        Datatype::vector(2, 1, isize::MAX / 2, int),
        Datatype::hindexed([(1, isize::MIN), (1, 0)], int),
        Datatype::indexed_block(1, [isize::MAX], int),
        Datatype::resized(int, 1, isize::MAX),
    ] {
        assert!(result.unwrap_err().to_string().contains("64 bits"));
    }
}
