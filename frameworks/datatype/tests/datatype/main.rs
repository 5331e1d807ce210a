//! Datatypes against a naive type map and against known values.

mod arrays;
mod bounds;
mod external32;
mod model;
mod packing;
mod scale;
mod wire;

use std::ops::ControlFlow;

use rmpi_datatype::{Buffer, Datatype, Primitive};

fn basic(primitive: Primitive) -> &'static Datatype {
    Datatype::predefined(primitive)
}

/// The runs of the packed bytes `offset..offset + len`.
fn runs(datatype: &Datatype, offset: usize, len: usize) -> Vec<(isize, usize)> {
    let mut runs = Vec::new();
    let _ = datatype.runs(offset, len, |at, len| {
        runs.push((at, len));
        ControlFlow::<()>::Continue(())
    });
    runs
}

/// The packed bytes of `count` items whose displacement zero is `memory[origin]`.
fn pack<T>(memory: &[T], origin: usize, count: usize, datatype: &Datatype) -> Vec<u8> {
    let (low, len) = datatype.span(count).unwrap();
    assert!((origin * size_of::<T>()).checked_add_signed(low).unwrap() + len <= size_of_val(memory));
    let mut packed = vec![0; count * datatype.size()];
    // SAFETY: the span lies in `memory`, which is only read.
    unsafe {
        let buffer = Buffer::new(memory.as_ptr().add(origin).cast_mut().cast(), count, datatype);
        buffer.pack(0, packed.as_mut_ptr(), packed.len());
    }
    packed
}
