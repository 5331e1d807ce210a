//! The names that programs give to communicators, datatypes and windows.

use crate::sync::Sparse;

/// An object's name, as the bytes that the program gave. It allocates nothing until set.
#[derive(Debug, Default)]
pub struct Name(Sparse<Vec<u8>>);

impl Name {
    /// No name yet.
    pub const fn new() -> Self {
        Self(Sparse::new())
    }

    /// Sets the name. Trailing blanks are not part of it.
    pub fn set(&self, name: impl AsRef<[u8]>) {
        let name = name.as_ref();
        let length = name.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        *self.0.write() = name[..length].to_vec();
    }

    /// The name, or `None` if none was ever set.
    pub fn get(&self) -> Option<Vec<u8>> {
        self.0.existing().map(|name| name.clone())
    }
}
