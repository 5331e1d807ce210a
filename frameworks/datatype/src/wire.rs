//! A datatype as bytes, for another process.
//!
//! After a version byte come the derived datatypes, children first and each only once, then `END` and the root. A
//! datatype is named by a primitive's discriminant, or by `FIRST_DERIVED` plus its place in that list. Numbers are
//! LEB128, signed ones in zigzag form, and a list holds the differences of its displacements.

use std::collections::HashMap;

use rmpi_base::{Result, bail, error};

use crate::datatype::{Derived, Kind, Shape};
use crate::{Datatype, Primitive};

const VERSION: usize = 1;
const FIRST_DERIVED: usize = 96;
const _: () = assert!(Primitive::ALL.len() <= FIRST_DERIVED);

const END: usize = 0;
const STRIDED: usize = 1;
const INDEXED: usize = 2;
const STRUCTURE: usize = 3;
const RESIZED: usize = 4;

impl Datatype {
    /// Appends the description to `out`.
    pub fn serialize(&self, out: &mut Vec<u8>) {
        let mut writer = Writer { out, names: HashMap::new() };
        writer.unsigned(VERSION);
        writer.define(self);
        writer.unsigned(END);
        writer.name(self);
    }

    /// Reads what [`serialize`](Self::serialize) wrote at the start of `bytes`, and returns it with the bytes after it.
    /// It checks as much as the constructors do, in time and memory proportional to the input.
    pub fn deserialize(bytes: &[u8]) -> Result<(Datatype, &[u8])> {
        let mut reader = Reader { rest: bytes, known: Vec::new() };
        let datatype = reader.all().map_err(|error| error.context("cannot read a serialised datatype"))?;
        Ok((datatype, reader.rest))
    }
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    names: HashMap<*const Derived, usize>,
}

impl Writer<'_> {
    fn unsigned(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.out.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.out.push(number as u8);
    }

    fn signed(&mut self, number: isize) {
        self.unsigned(((number << 1) ^ (number >> (isize::BITS - 1))) as usize);
    }

    fn block(&mut self, length: usize, at: isize, previous: &mut isize) {
        self.unsigned(length);
        self.signed(at.wrapping_sub(std::mem::replace(previous, at)));
    }

    fn name(&mut self, datatype: &Datatype) {
        self.unsigned(match &datatype.0 {
            Kind::Predefined(primitive, _) => *primitive as usize,
            Kind::Derived(derived) => self.names[&(&raw const **derived)],
        });
    }

    fn define(&mut self, datatype: &Datatype) {
        if let Some(derived) = datatype.derived()
            && !self.names.contains_key(&(&raw const *derived))
        {
            for child in derived.shape.children() {
                self.define(child);
            }
            self.record(derived);
        }
    }

    #[inline(never)]
    fn record(&mut self, derived: &Derived) {
        let previous = &mut 0;
        match &derived.shape {
            Shape::Strided { count, length, stride, of } => {
                self.unsigned(STRIDED);
                self.unsigned(*count);
                self.unsigned(*length);
                self.signed(*stride);
                self.name(of);
            }
            Shape::Indexed { blocks, of } => {
                self.unsigned(INDEXED);
                self.unsigned(blocks.len());
                blocks.iter().for_each(|&(length, at)| self.block(length, at, previous));
                self.name(of);
            }
            Shape::Structure(fields) => {
                self.unsigned(STRUCTURE);
                self.unsigned(fields.len());
                for (length, at, of) in fields {
                    self.block(*length, *at, previous);
                    self.name(of);
                }
            }
            Shape::Resized { lb, extent, of } => {
                self.unsigned(RESIZED);
                self.signed(*lb);
                self.signed(*extent);
                self.name(of);
            }
        }
        self.names.insert(derived, FIRST_DERIVED + self.names.len());
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    known: Vec<Datatype>,
}

impl Reader<'_> {
    fn unsigned(&mut self) -> Result<usize> {
        let mut number = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let Some(&byte) = self.rest.split_off_first() else { bail!(Type, "it ends too early") };
            let bits = usize::from(byte & 0x7f);
            if bits.leading_zeros() < shift {
                break;
            }
            number |= bits << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        bail!(Type, "a number does not fit 64 bits")
    }

    fn signed(&mut self) -> Result<isize> {
        self.unsigned().map(|number| (number >> 1) as isize ^ -((number & 1) as isize))
    }

    fn named(&mut self) -> Result<Datatype> {
        let name = self.unsigned()?;
        let datatype = match name.checked_sub(FIRST_DERIVED) {
            Some(place) => self.known.get(place),
            None => Primitive::ALL.get(name).map(|&primitive| Datatype::predefined(primitive)),
        };
        datatype.cloned().ok_or_else(|| error!(Type, "it refers to the unknown datatype {name}"))
    }

    /// A list of blocks, each finished by `entry`. It grows as it is read, so a false count reserves no memory.
    fn list<T>(&mut self, entry: impl Fn(&mut Self, usize, isize) -> Result<T>) -> Result<Box<[T]>> {
        let mut at = 0isize;
        let entries = (0..self.unsigned()?).map(|_| {
            let length = self.unsigned()?;
            at = at.wrapping_add(self.signed()?);
            entry(self, length, at)
        });
        entries.collect()
    }

    fn all(&mut self) -> Result<Datatype> {
        let version = self.unsigned()?;
        if version != VERSION {
            bail!(Type, "its version is {version}, not {VERSION}");
        }
        loop {
            let shape = match self.unsigned()? {
                END => return self.named(),
                STRIDED => {
                    let (count, length) = (self.unsigned()?, self.unsigned()?);
                    Shape::Strided { count, length, stride: self.signed()?, of: self.named()? }
                }
                INDEXED => Shape::Indexed { blocks: self.list(|_, length, at| Ok((length, at)))?, of: self.named()? },
                STRUCTURE => Shape::Structure(self.list(|reader, length, at| Ok((length, at, reader.named()?)))?),
                RESIZED => Shape::Resized { lb: self.signed()?, extent: self.signed()?, of: self.named()? },
                other => bail!(Type, "it has the unknown constructor {other}"),
            };
            self.known.push(Datatype::derive(shape)?);
        }
    }
}
