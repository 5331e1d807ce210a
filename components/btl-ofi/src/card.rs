//! What a rank publishes so that others can reach it.

use rmpi_base::{Result, bail};

/// A rank's address, with what both ends of a connection must agree on.
pub(crate) struct Card {
    /// The provider, kind of address, limits and wire version, in words.
    pub terms: String,
    /// The host and device, for messages.
    pub place: String,
    pub address: Vec<u8>,
}

impl Card {
    pub fn key(lane: usize) -> String {
        format!("btl.ofi.{lane}")
    }

    pub fn encode(&self) -> Vec<u8> {
        [self.terms.as_bytes(), self.place.as_bytes(), &self.address].join(&0)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let [terms, place, address] = bytes.splitn(3, |&byte| byte == 0).collect::<Vec<_>>()[..] else {
            bail!(Other, "its published address is cut short");
        };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(Self { terms: text(terms), place: text(place), address: address.to_vec() })
    }
}
