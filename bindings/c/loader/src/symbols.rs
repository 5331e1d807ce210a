//! Looks a name up in a loaded object's GNU hash table. `dlsym` cannot be used while the loader is at work.

use core::ffi::c_char;

use crate::{after, bytes};

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The public start of the loader's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    pub(crate) name: *const c_char,
    dynamic: *const [usize; 2],
}

/// `Elf64_Sym`.
#[repr(C)]
struct Symbol {
    name: u32,
    _kind: u16,
    /// Zero for a symbol that the object only uses.
    section: u16,
    _place: [u64; 2],
}

impl LinkMap {
    /// The table that the dynamic section lists under `tag`.
    unsafe fn table<T>(&self, tag: usize) -> Option<*const T> {
        // SAFETY: the section, if there is one, ends in the tag 0.
        let entries = (0..).map_while(|at| unsafe { self.dynamic.wrapping_add(at).as_ref() });
        let &[_, address] = entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?;
        // The loader has added the base itself, unless the section is read-only.
        Some(core::ptr::with_exposed_provenance(if address < self.base {
            address.wrapping_add(self.base)
        } else {
            address
        }))
    }

    /// Whether the object, which is mapped, exports `name`.
    pub(crate) unsafe fn defines(&self, name: &[u8]) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.find(name) }.is_some_and(|symbol| symbol.section != 0)
    }

    unsafe fn find(&self, name: &[u8]) -> Option<&Symbol> {
        let hash = name.iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: these are the tables that the loader itself is about to use, read in the same way.
        unsafe {
            let (symbols, strings) = (self.table::<Symbol>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
            let table = self.table::<u32>(DT_GNU_HASH)?;
            let [count, first, filter] = table.cast::<[u32; 3]>().read().map(|word| word as usize);
            let buckets = table.add(4).byte_add(filter * size_of::<usize>());
            let start = buckets.add((hash as usize).checked_rem(count)?).read() as usize;
            for at in Some(start).filter(|&start| start != 0)?.. {
                let symbol = &*symbols.add(at);
                if after(bytes(strings.add(symbol.name as usize)), name).is_some_and(<[u8]>::is_empty) {
                    return Some(symbol);
                }
                if buckets.add(count + at - first).read() & 1 == 1 {
                    break;
                }
            }
        }
        None
    }
}
