//! Error codes, which carry an error's class and sentence through an integer.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rmpi_base::{Class, Error, Result, bail, error};

use crate::sync::lock;

/// How many sentences of each class are kept. After that, a new one takes the code of the oldest.
pub const SENTENCES: u8 = 240;

/// An error code. Each ABI packs it into an integer in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// No error.
    Success,
    /// A predefined class.
    Class(Class),
    /// One failure of a predefined class, with the number of its sentence, below [`SENTENCES`].
    Failure(Class, u8),
    /// A class or code that the program added, numbered from 0.
    User(u32),
}

struct Ring {
    sentences: Vec<String>,
    next: u8,
}

struct Added {
    /// The class of a code; `None` for a class.
    class: Option<Code>,
    text: Option<String>,
}

static RINGS: Mutex<[Ring; Class::ALL.len()]> = Mutex::new([const { Ring { sentences: Vec::new(), next: 0 } }; _]);
static ADDED: Mutex<BTreeMap<u32, Added>> = Mutex::new(BTreeMap::new());

impl Code {
    /// The code that reports `error`.
    pub fn of(error: &Error) -> Self {
        if let Some(number) = error.added_code() {
            return Self::User(number);
        }
        let sentence = error.to_string();
        let ring = &mut lock(&RINGS)[error.class() as usize];
        if let Some(known) = ring.sentences.iter().position(|known| *known == sentence) {
            return Self::Failure(error.class(), known as u8);
        }
        let number = ring.next;
        ring.next = (number + 1) % SENTENCES;
        match ring.sentences.get_mut(usize::from(number)) {
            Some(oldest) => *oldest = sentence,
            None => ring.sentences.push(sentence),
        }
        Self::Failure(error.class(), number)
    }

    /// The code's class.
    pub fn class(self) -> Result<Code> {
        Ok(match self {
            Self::Success | Self::Class(_) => self,
            Self::Failure(class, _) => Self::Class(class),
            Self::User(_) => self.added(&mut lock(&ADDED))?.class.unwrap_or(self),
        })
    }

    /// What `MPI_Error_string` says.
    pub fn text(self) -> Result<String> {
        Ok(match self {
            Self::Success => "MPI_SUCCESS: no error".to_owned(),
            Self::Class(class) => format!("{}: {}", class.name(), class.meaning()),
            Self::Failure(class, number) => {
                let rings = lock(&RINGS);
                let sentence = rings[class as usize].sentences.get(usize::from(number));
                format!("{}: {}", class.name(), sentence.map_or(class.meaning(), String::as_str))
            }
            Self::User(_) => self.added(&mut lock(&ADDED))?.text.clone().unwrap_or_default(),
        })
    }

    /// Adds an error class.
    pub fn add_class() -> Code {
        Self::add(None)
    }

    /// Adds an error code to this class.
    pub fn add_code(self) -> Result<Code> {
        if self == Self::Success || self.class()? != self {
            bail!(Arg, "a new error code needs an error class");
        }
        Ok(Self::add(Some(self)))
    }

    /// Sets the text of an added class or code.
    pub fn set_text(self, text: &str) -> Result<()> {
        self.added(&mut lock(&ADDED))?.text = Some(text.to_owned());
        Ok(())
    }

    /// Removes the text of an added class or code.
    pub fn remove_text(self) -> Result<()> {
        let text = self.added(&mut lock(&ADDED))?.text.take();
        text.map(drop).ok_or_else(|| error!(Arg, "the error code has no string"))
    }

    /// Removes an added class that has no codes and no text left.
    pub fn remove_class(self) -> Result<()> {
        self.remove(true)
    }

    /// Removes an added code that has no text left.
    pub fn remove_code(self) -> Result<()> {
        self.remove(false)
    }

    /// The highest class that the program has added, for `MPI_LASTUSEDCODE`.
    pub fn last_added_class() -> Option<Code> {
        lock(&ADDED).iter().rfind(|(_, added)| added.class.is_none()).map(|(&number, _)| Self::User(number))
    }

    fn add(class: Option<Code>) -> Code {
        let mut all = lock(&ADDED);
        let number = all.last_key_value().map_or(0, |(last, _)| last + 1);
        all.insert(number, Added { class, text: None });
        Self::User(number)
    }

    fn remove(self, is_class: bool) -> Result<()> {
        let mut all = lock(&ADDED);
        let added = self.added(&mut all)?;
        if added.class.is_none() != is_class {
            bail!(Arg, "this is an error {}", if is_class { "code, not a class" } else { "class, not a code" });
        }
        if added.text.is_some() {
            bail!(Arg, "its error string must be removed first");
        }
        if is_class && all.values().any(|added| added.class == Some(self)) {
            bail!(Arg, "the codes of the error class must be removed first");
        }
        if let Self::User(number) = self {
            all.remove(&number);
        }
        Ok(())
    }

    fn added(self, all: &mut BTreeMap<u32, Added>) -> Result<&mut Added> {
        let Self::User(number) = self else { bail!(Arg, "predefined error classes and codes cannot be changed") };
        all.get_mut(&number).ok_or_else(|| error!(Arg, "the error code was removed or never added"))
    }
}
