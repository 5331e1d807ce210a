//! Values of any size and shape, through serde. They travel in postcard's format.

use std::any::type_name;

use rmpi_base::{Result, bail, error};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Collectives, Comm, PointToPoint, Source, Status};

/// The length that a rank announces if it could not encode its value, so that the others do not wait for it.
const FAILED: usize = usize::MAX;

fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    postcard::to_allocvec(value).map_err(|cause| error!(Conversion, "cannot encode a {}: {cause}", type_name::<T>()))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        Ok((_, rest)) => {
            bail!(Conversion, "the message is no {}: {} bytes are left over", type_name::<T>(), rest.len())
        }
        Err(cause) => bail!(Conversion, "the message is no {}: {cause}", type_name::<T>()),
    }
}

impl Comm {
    /// Sends a value for [`recv_value`](Self::recv_value).
    pub fn send_value(&self, value: &(impl Serialize + ?Sized), to: impl Into<Option<usize>>, tag: u32) -> Result<()> {
        self.send(&encode(value)?, to, tag)
    }

    /// Receives what [`send_value`](Self::send_value) sent.
    pub fn recv_value<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.recv_vec(from, tag)?;
        Ok((decode(&bytes)?, status))
    }

    /// The value of `root`, on every rank. The other ranks may pass `None`.
    pub fn broadcast_value<T: Serialize + DeserializeOwned>(&self, value: Option<T>, root: usize) -> Result<T> {
        if self.rank() == root {
            let value = value.ok_or_else(|| error!(Arg, "the root of a broadcast has no value"));
            let bytes = value.as_ref().map_err(Clone::clone).and_then(encode);
            self.broadcast(&mut bytes.as_ref().map_or(FAILED, Vec::len), root)?;
            self.broadcast(&mut bytes?, root)?;
            return value;
        }
        let mut len = 0;
        self.broadcast(&mut len, root)?;
        if len == FAILED {
            bail!(Conversion, "the root of the broadcast had no value that it could encode");
        }
        let mut bytes = vec![0; len];
        self.broadcast(&mut bytes, root)?;
        decode(&bytes)
    }

    /// The values of all ranks, in rank order, at `root`. The other ranks get none.
    pub fn gather_values<T: Serialize + DeserializeOwned>(&self, value: &T, root: usize) -> Result<Vec<T>> {
        let (own, mut lens) = self.announce(value)?;
        if self.rank() != root {
            lens.clear();
        }
        let mut all = vec![0; lens.iter().sum()];
        self.gather_v(&own, &mut all, &lens, root)?;
        decode_each(&all, &lens)
    }

    /// The values of all ranks, in rank order.
    pub fn all_gather_values<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let (own, lens) = self.announce(value)?;
        let mut all = vec![0; lens.iter().sum()];
        self.all_gather_v(&own, &mut all, &lens)?;
        decode_each(&all, &lens)
    }

    /// The encoded value, and the length of every rank's. Fails on all ranks or on none.
    fn announce(&self, value: &impl Serialize) -> Result<(Vec<u8>, Vec<usize>)> {
        let own = encode(value);
        let lens = self.all_gather_one(own.as_ref().map_or(FAILED, Vec::len))?;
        match (own?, lens.iter().position(|&len| len == FAILED)) {
            (_, Some(rank)) => bail!(Conversion, "rank {rank} could not encode its value"),
            (own, None) => Ok((own, lens)),
        }
    }
}

fn decode_each<T: DeserializeOwned>(mut all: &[u8], lens: &[usize]) -> Result<Vec<T>> {
    lens.iter().map(|&len| decode(all.split_off(..len).expect("the lengths add up"))).collect()
}
