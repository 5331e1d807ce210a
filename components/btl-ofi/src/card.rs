//! What a rank publishes so that others can reach it.

use rmpi_base::{Result, bail};

/// A rank's addresses, with what both ends of a connection must agree on.
pub(crate) struct Card {
    /// The provider, kind of address, limits and wire version, in words.
    pub terms: String,
    /// The host and device, for messages.
    pub place: String,
    /// One for each rail, and at least one.
    pub addresses: Vec<Vec<u8>>,
}

impl Card {
    pub fn key(lane: usize) -> String {
        format!("btl.ofi.{lane}")
    }

    /// Each field follows its length.
    pub fn encode(&self) -> Vec<u8> {
        let fields = [self.terms.as_bytes(), self.place.as_bytes()].into_iter();
        let fields = fields.chain(self.addresses.iter().map(Vec::as_slice));
        fields.flat_map(|field| [&(field.len() as u16).to_le_bytes(), field].concat()).collect()
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self> {
        let mut fields = Vec::new();
        while let Some((&len, rest)) = bytes.split_first_chunk()
            && let Some((field, rest)) = rest.split_at_checked(u16::from_le_bytes(len).into())
        {
            fields.push(field.to_vec());
            bytes = rest;
        }
        if fields.len() < 3 || !bytes.is_empty() {
            bail!(Other, "its published address is cut short");
        }
        let text = |field: usize| String::from_utf8_lossy(&fields[field]).into_owned();
        Ok(Self { terms: text(0), place: text(1), addresses: fields.split_off(2) })
    }
}
