use rmpi_base::{Class, Result};
use rmpi_datatype::Primitive::{self, *};
use rmpi_datatype::{Buffer, Datatype};

use crate::basic;

fn buffer(bytes: &mut [u8]) -> Buffer {
    // SAFETY: every use ends before the bytes do.
    unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }
}

fn encode(datatype: &Datatype, native: &[u8]) -> Result<Vec<u8>> {
    let mut external = vec![0xee; native.len()];
    let len = datatype.pack_external32(&buffer(&mut native.to_vec()), &mut external)?;
    Ok(external[..len].to_vec())
}

fn decode(datatype: &Datatype, external: &[u8], count: usize) -> Vec<u8> {
    let mut native = vec![0xee; count * datatype.size()];
    let len = datatype.unpack_external32(external, &buffer(&mut native));
    native[..len].to_vec()
}

fn both_ways(primitive: Primitive, native: &[u8], external: &[u8]) {
    // Enough copies to need several stages.
    let (native, external) = (native.repeat(5000), external.repeat(5000));
    assert!(encode(basic(primitive), &native).unwrap() == external, "{primitive:?}");
    assert!(decode(basic(primitive), &external, 5000) == native, "{primitive:?}");
}

#[test]
fn known_values() {
    both_ways(Char, b"a", b"a");
    both_ways(CBool, &[1], &[1]);
    both_ways(Short, &0x0102i16.to_ne_bytes(), &[1, 2]);
    both_ways(Wchar, &0xfb01u32.to_ne_bytes(), &[0xfb, 1]);
    both_ways(Long, &(-2i64).to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    both_ways(UnsignedLong, &0xffff_fffeu64.to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    both_ways(Double, &(-1.5f64).to_ne_bytes(), &[0xbf, 0xf8, 0, 0, 0, 0, 0, 0]);
    both_ways(Complex, [1f32, 2.].map(f32::to_ne_bytes).as_flattened(), &[0x3f, 0x80, 0, 0, 0x40, 0, 0, 0]);
    both_ways(Integer16, &5i128.to_ne_bytes(), &5i128.to_be_bytes());
    both_ways(LongInt, &[&3i64.to_ne_bytes()[..], &4i32.to_ne_bytes()].concat(), &[0, 0, 0, 3, 0, 0, 0, 4]);
    assert_eq!(decode(basic(Logical), &[0x80, 0, 0, 0], 1), 1i32.to_ne_bytes());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn long_double_is_binary128() {
    for (x87, quad) in [
        (0x3fff_8000_0000_0000_0000u128, 0x3fffu128 << 112),
        (0xc000_c000_0000_0000_0001, 0xc000_8000_0000_0000_0002 << 48),
        (1, 1 << 49),
        (0x7fff_8000_0000_0000_0000, 0x7fff << 112),
    ] {
        both_ways(LongDouble, &x87.to_ne_bytes(), &quad.to_be_bytes());
    }
    for (quad, x87) in [
        (0x3fffu128 << 112 | 1 << 48, 0x3fff_8000_0000_0000_0000u128),
        (0x3fff << 112 | 3 << 48, 0x3fff_8000_0000_0000_0002),
        ((0x7fff << 112) - 1, 0x7fff_8000_0000_0000_0000),
        (0x7fff << 112 | 1, 0x7fff_c000_0000_0000_0000),
    ] {
        assert_eq!(decode(basic(LongDouble), &quad.to_be_bytes(), 1), x87.to_ne_bytes());
    }
}

#[test]
fn a_struct_is_converted_field_by_field() {
    let datatype = Datatype::structure([(1, 0, basic(Char)), (1, 8, basic(Long))]).unwrap();
    let native = [&[7][..], &8i64.to_ne_bytes()].concat().repeat(2);
    let external = [7, 0, 0, 0, 8].repeat(2);
    assert_eq!((datatype.external32_size(), &encode(&datatype, &native).unwrap()), (5, &external));
    assert_eq!(decode(&datatype, &external, 2), native);
    assert_eq!(decode(&datatype, &external[..8], 2), native[..10]);
}

#[test]
fn nothing_is_lost_silently() {
    let error = encode(basic(Long), &(1i64 << 31).to_ne_bytes()).unwrap_err();
    assert!(error.class() == Class::Conversion && error.to_string().contains("2147483648"));
    assert_eq!(basic(Int).pack_external32(&buffer(&mut [0; 4]), &mut [0; 3]).unwrap_err().class(), Class::Truncate);
}

#[test]
fn any_bytes_decode_to_whole_elements_that_survive_a_round_trip() {
    let mut random = fastrand::Rng::with_seed(1);
    let with_data = Primitive::ALL.iter().filter(|primitive| primitive.size() > 0);
    for &primitive in with_data.flat_map(|primitive| [primitive; 200]) {
        let (datatype, count) = (basic(primitive), random.usize(..5));
        let noise = Vec::from_iter((0..random.usize(..150)).map(|_| [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)]));
        let (native, whole) = (decode(datatype, &noise, count), count.min(noise.len() / datatype.external32_size()));
        assert_eq!(native.len() / datatype.size(), whole, "{primitive:?}");
        let native = &native[..whole * datatype.size()];
        assert_eq!(decode(datatype, &encode(datatype, native).unwrap(), whole), native, "{primitive:?}");
    }
}
