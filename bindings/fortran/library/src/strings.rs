//! Fortran's strings, which are padded with blanks, and C's, which are terminated.

use std::ffi::CStr;

use crate::address::Address;
use crate::call::Call;

/// C fills at most this much of a string, in any ABI.
const LONGEST: usize = 8192;
/// The first byte of a string that C has not filled. UTF-8 has no such byte.
const UNSET: u8 = 0xff;

fn trim(text: &[u8], leading: bool) -> &[u8] {
    let end = text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    &text[text[..end].iter().take_while(|&&byte| leading && byte == b' ').count()..end]
}

impl Call<'_> {
    /// The hidden length at `at`. Some compilers pass only 32 bits.
    fn size(&self, at: u8) -> usize {
        self.given[usize::from(at)].0 as u32 as usize
    }

    fn terminated(&self, text: &[u8]) -> Address {
        let copy = self.scratch(text.len() / size_of::<usize>() + 1);
        copy.copy_from(Address::of(text.as_ptr()), text.len());
        copy.at::<u8>(text.len()).set(0u8);
        copy
    }

    /// An array of pointers that ends with null.
    fn list(&self, items: impl Iterator<Item = Address>) -> Address {
        let items = Vec::from_iter(items.chain([Address::NULL]));
        let list = self.scratch(items.len());
        list.copy_from(Address::of(items.as_ptr()), size_of_val(&*items));
        list
    }

    pub fn text(&self, given: Address, length: u8, trims_start: bool) -> Address {
        self.terminated(trim(given.bytes(self.size(length)), trims_start))
    }

    pub fn text_room(&self, length: u8) -> Address {
        let room = self.allocate(self.size(length).max(LONGEST) + 1);
        room.set([UNSET, 0]);
        room
    }

    /// Cuts or pads what C has put in `room`, if anything.
    pub fn fill_text(&self, given: Address, length: u8, room: Address) {
        // SAFETY: `text_room` has terminated the string, and so does C.
        let mut text = unsafe { CStr::from_ptr(room.pointer()) }.to_bytes().to_vec();
        if text != [UNSET] {
            text.resize(self.size(length), b' ');
            given.copy_from(Address::of(text.as_ptr()), text.len());
        }
    }

    /// Every `step`th string of an array, up to the first blank one.
    pub fn words_of(&self, given: Address, length: u8, step: usize) -> Address {
        let size = self.size(length);
        let words = (0..).map(|index| trim(given.at::<u8>(index * step * size).bytes(size), true));
        self.list(words.take_while(|word| !word.is_empty()).map(|word| self.terminated(word)))
    }

    pub fn commands(&self, given: Address, length: u8) -> Address {
        self.list((0..self.count(0)).map(|index| self.text(given.at::<u8>(index * self.size(length)), length, true)))
    }

    pub fn word_table(&self, given: Address, length: u8) -> Address {
        let rows = self.count(0);
        self.list((0..rows).map(|row| self.words_of(given.at::<u8>(row * self.size(length)), length, rows)))
    }
}
