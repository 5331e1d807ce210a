//! Data representations: the standard's three, and those that the program registers.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use rmpi_base::{Result, bail, error};
use rmpi_datatype::{Buffer, Datatype, Primitive};

use super::{Data, Direction, disk};
use crate::sync::lock;

/// The elements that one call of a converter gets, unless a single item has more.
const MOST_ELEMENTS: usize = 1 << 30;

/// The program's conversion. It takes the address and the datatype's id that the program gave, a number of elements,
/// their bytes in the file's form, and the number of the first.
pub type Converter = Box<dyn Fn(*mut u8, u32, usize, *mut u8, usize) -> Result<()> + Send + Sync>;

/// A representation of the program's own.
pub struct Conversion {
    /// Its name.
    pub name: String,
    /// The converters for reading and for writing. Without one, the bytes are copied.
    pub converters: [Option<Converter>; 2],
    /// The bytes that an element takes in the file.
    pub extent: Box<dyn Fn(Primitive) -> Result<usize> + Send + Sync>,
}

#[derive(Clone)]
pub(super) enum Representation {
    Native,
    Internal,
    External32,
    Registered(Arc<Conversion>),
}

const STANDARD: [Representation; 3] = [Representation::Native, Representation::Internal, Representation::External32];
static REGISTERED: Mutex<Vec<Representation>> = Mutex::new(Vec::new());

/// Adds a representation for the rest of the process's life.
pub fn register(conversion: Conversion) -> Result<()> {
    let mut registered = lock(&REGISTERED);
    if STANDARD.iter().chain(&*registered).any(|known| known.name() == conversion.name) {
        bail!(DupDatarep, "the data representation {:?} exists already", conversion.name);
    }
    registered.push(Representation::Registered(Arc::new(conversion)));
    Ok(())
}

impl Representation {
    pub fn named(name: &str) -> Result<Self> {
        let registered = lock(&REGISTERED);
        let standard = STANDARD.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        let found = registered.iter().find(|known| known.name() == name).cloned().or(standard);
        found.ok_or_else(|| error!(UnsupportedDatarep, "{name:?} is not native, internal, external32 or registered"))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::Registered(conversion) => &conversion.name,
        }
    }

    /// The layout of `datatype` in the file.
    pub fn stored(&self, datatype: &Datatype) -> Result<Datatype> {
        match self {
            Self::Native | Self::Internal => Ok(datatype.clone()),
            Self::External32 => datatype.stored(&|primitive| Ok(primitive.external32_size())),
            Self::Registered(conversion) => datatype.stored(&conversion.extent),
        }
    }

    /// `data` in the file's form, or room for that if it is to be read. `None` if it needs no conversion.
    pub fn stage(&self, data: &Data) -> Result<Option<Vec<u8>>> {
        let item = match self {
            Self::External32 => data.datatype.external32_size(),
            Self::Registered(_) if !data.buffer.is_empty() => self.stored(&data.datatype)?.size(),
            _ => return Ok(None),
        };
        let mut staged = Vec::new();
        disk::grow(&mut staged, data.items().saturating_mul(item))?;
        match self {
            _ if data.direction == Direction::Read => {}
            Self::Registered(conversion) => drop(conversion.run(data, &mut staged, item)?),
            _ => drop(data.datatype.pack_external32(&data.buffer, &mut staged)?),
        }
        Ok(Some(staged))
    }

    /// Fills `data` from the first `len` bytes of what [`Self::stage`] made room for. Returns the bytes filled.
    pub fn unstage(&self, data: &Data, staged: &mut [u8], len: usize) -> Result<usize> {
        match self {
            Self::Registered(conversion) => {
                let item = staged.len() / data.items();
                conversion.run(data, &mut staged[..len], item)
            }
            _ => Ok(data.datatype.unpack_external32(&staged[..len], &data.buffer)),
        }
    }
}

impl Conversion {
    /// Converts the whole elements of `staged`, where an item takes `item` bytes. Returns their bytes in memory.
    fn run(&self, data: &Data, staged: &mut [u8], item: usize) -> Result<usize> {
        let (datatype, address) = (&data.datatype, data.buffer.address(&data.datatype));
        let per_item = datatype.elements(datatype.size()).unwrap_or(0).max(1);
        let whole = staged.len().checked_div(item).unwrap_or(0);
        let elements = whole * per_item + self.elements_in(datatype, staged.len() - whole * item)?;
        let filled = datatype.bytes_of_elements(elements).unwrap_or(0);
        let Some(convert) = &self.converters[data.direction as usize] else {
            if item != datatype.size() {
                bail!(
                    Conversion,
                    "{:?} has no function to convert items of {} bytes to {item}",
                    self.name,
                    datatype.size()
                );
            }
            // SAFETY: the buffer ends with this block.
            let staged = unsafe { Buffer::bytes(staged.as_mut_ptr(), filled) };
            if data.direction == Direction::Read {
                data.buffer.copy_from(&staged)
            } else {
                staged.copy_from(&data.buffer)
            }
            return Ok(filled);
        };
        let step = (MOST_ELEMENTS / per_item).max(1) * per_item;
        for first in (0..elements).step_by(step) {
            let bytes = staged[first / per_item * item..].as_mut_ptr();
            convert(address, data.id, step.min(elements - first), bytes, first)?;
        }
        Ok(filled)
    }

    /// The whole elements in the first `bytes` of one item in the file.
    fn elements_in(&self, datatype: &Datatype, mut bytes: usize) -> Result<usize> {
        let mut elements = 0;
        let mut take = |primitive, count: usize| {
            let size =
                (self.extent)(primitive).map_or_else(|error| ControlFlow::Break(Err(error)), ControlFlow::Continue)?;
            let taken = count.min(bytes.checked_div(size).unwrap_or(count));
            (elements, bytes) = (elements + taken, bytes - taken * size);
            if taken < count { ControlFlow::Break(Ok(())) } else { ControlFlow::Continue(()) }
        };
        let flow = datatype.signature(1, &mut |primitive, count| match primitive.parts() {
            Some((value, index)) => {
                (0..count).try_for_each(|_| [value, index].into_iter().try_for_each(|it| take(it, 1)))
            }
            None => take(primitive, count),
        });
        flow.break_value().unwrap_or(Ok(())).map(|()| elements)
    }
}
