//! The portable representation: big-endian, with fixed sizes, and binary128 for `long double`.

use std::ops::ControlFlow;

use rmpi_base::{Result, bail};

use crate::float::{binary128_to_x87, x87_to_binary128};
use crate::primitive::Scalar;
use crate::{Buffer, Datatype, Primitive, TypeClass};

const _: () = assert!(cfg!(target_endian = "little"));

/// The packed bytes that are converted at a time.
const STAGE: usize = 4096;

impl Datatype {
    /// The bytes of one item in external32.
    pub fn external32_size(&self) -> usize {
        self.summary().external32_size
    }

    /// Converts `data`, which holds items of this datatype, to the start of `out`, and returns the bytes written.
    /// A `long` or a wide character that its shorter external form cannot hold is an error.
    pub fn pack_external32(&self, data: &Buffer, out: &mut [u8]) -> Result<usize> {
        let needed = self.items(data) * self.external32_size();
        if out.len() < needed {
            bail!(Truncate, "the data takes {needed} bytes in external32, but there is room for {}", out.len());
        }
        let (mut stage, mut offset, mut rest) = ([0; STAGE], 0, out);
        let flow = self.pieces(self.items(data), |primitive, count| {
            let native = &mut stage[..count * primitive.size()];
            // SAFETY: the pieces add up to no more than `data`.
            unsafe { data.pack(offset, native.as_mut_ptr(), native.len()) };
            offset += native.len();
            let external = rest.split_off_mut(..count * primitive.external32_size()).unwrap_or_default();
            encode(primitive, native, external).map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        flow.break_value().map_or(Ok(needed), Err)
    }

    /// Converts the start of `external` into `data`, which holds items of this datatype, and returns the packed bytes
    /// that it filled. If `external` is short, as at the end of a file, those are its whole elements.
    pub fn unpack_external32(&self, mut external: &[u8], data: &Buffer) -> usize {
        let (mut stage, mut offset) = ([0; STAGE], 0);
        let _ = self.pieces(self.items(data), |primitive, wanted| {
            let count = wanted.min(external.len() / primitive.external32_size());
            let native = &mut stage[..count * primitive.size()];
            decode(primitive, external.split_off(..count * primitive.external32_size()).unwrap_or_default(), native);
            // SAFETY: the pieces add up to no more than `data`.
            unsafe { data.unpack(offset, native.as_ptr(), native.len()) };
            offset += native.len();
            if count < wanted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        offset
    }

    fn items(&self, data: &Buffer) -> usize {
        data.len().checked_div(self.size()).unwrap_or(0)
    }

    /// The signature in runs that fit the stage, with pairs taken apart.
    fn pieces<B>(&self, items: usize, mut visit: impl FnMut(Primitive, usize) -> ControlFlow<B>) -> ControlFlow<B> {
        self.signature(items, &mut |primitive, count| match primitive.parts() {
            Some((value, index)) => (0..count).try_for_each(|_| {
                visit(value, 1)?;
                visit(index, 1)
            }),
            None => {
                let most = STAGE / primitive.size();
                (0..count).step_by(most).try_for_each(|done| visit(primitive, most.min(count - done)))
            }
        })
    }
}

fn encode(primitive: Primitive, native: &[u8], external: &mut [u8]) -> Result<()> {
    let mut lost = None;
    let mut check = |value: i128, fits: bool| lost = lost.or((!fits).then_some(value));
    match primitive {
        Primitive::Long => map(native, external, |bytes| {
            let value = i64::from_ne_bytes(bytes);
            check(value.into(), i32::try_from(value).is_ok());
            (value as i32).to_be_bytes()
        }),
        Primitive::UnsignedLong => map(native, external, |bytes| {
            let value = u64::from_ne_bytes(bytes);
            check(value.into(), u32::try_from(value).is_ok());
            (value as u32).to_be_bytes()
        }),
        Primitive::Wchar => map(native, external, |bytes| {
            let value = u32::from_ne_bytes(bytes);
            check(value.into(), u16::try_from(value).is_ok());
            (value as u16).to_be_bytes()
        }),
        _ if primitive.scalar() == Scalar::F80 => {
            map(native, external, |bytes| x87_to_binary128(u128::from_ne_bytes(bytes)).to_be_bytes());
        }
        _ => swap(primitive.scalar(), native, external),
    }
    if let Some(value) = lost {
        let (name, size) = (primitive.name(), primitive.external32_size());
        bail!(Conversion, "the value {value} does not fit the {size} bytes that {name} has in external32");
    }
    Ok(())
}

fn decode(primitive: Primitive, external: &[u8], native: &mut [u8]) {
    match primitive {
        Primitive::Long => map(external, native, |bytes| i64::from(i32::from_be_bytes(bytes)).to_ne_bytes()),
        Primitive::UnsignedLong => map(external, native, |bytes| u64::from(u32::from_be_bytes(bytes)).to_ne_bytes()),
        Primitive::Wchar => map(external, native, |bytes| u32::from(u16::from_be_bytes(bytes)).to_ne_bytes()),
        _ if primitive.scalar() == Scalar::F80 => {
            map(external, native, |bytes| binary128_to_x87(u128::from_be_bytes(bytes)).to_ne_bytes());
        }
        // Whatever is not zero is true in external32, but compilers rely on true being one.
        _ if primitive.class() == TypeClass::Logical => {
            native.fill(0);
            for (from, to) in external.chunks(primitive.size()).zip(native.chunks_mut(primitive.size())) {
                to[0] = from.iter().any(|&byte| byte != 0).into();
            }
        }
        _ => swap(primitive.scalar(), external, native),
    }
}

fn swap(scalar: Scalar, from: &[u8], to: &mut [u8]) {
    match scalar.size() {
        1 => to.copy_from_slice(from),
        2 => map(from, to, |bytes| u16::from_ne_bytes(bytes).to_be_bytes()),
        4 => map(from, to, |bytes| u32::from_ne_bytes(bytes).to_be_bytes()),
        8 => map(from, to, |bytes| u64::from_ne_bytes(bytes).to_be_bytes()),
        _ => map(from, to, |bytes| u128::from_ne_bytes(bytes).to_be_bytes()),
    }
}

fn map<const A: usize, const B: usize>(from: &[u8], to: &mut [u8], mut convert: impl FnMut([u8; A]) -> [u8; B]) {
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        *to = convert(*from);
    }
}
