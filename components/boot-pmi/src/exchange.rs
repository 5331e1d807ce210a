//! Fences with a vote, and values that may be absent or replaced, on a store that has neither.
//!
//! At each fence a rank puts all of its values under a new key, so a lookup never asks for a key that is missing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rmpi_base::{Result, error};
use rmpi_boot::frame;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Store, lock};

/// The most votes that a rank reads after one barrier.
const GROUP: usize = 32;

type Values = BTreeMap<String, Vec<u8>>;

pub struct Exchange {
    pub store: Arc<dyn Store>,
    rank: u32,
    size: u32,
    values: Mutex<Values>,
    /// How many fences have been passed.
    passed: AtomicU32,
}

impl Exchange {
    pub fn new(store: Arc<dyn Store>, rank: u32, size: u32) -> Self {
        Self { store, rank, size, values: Mutex::default(), passed: AtomicU32::new(0) }
    }

    pub fn publish(&self, key: &str, value: &[u8]) {
        lock(&self.values).insert(key.to_owned(), value.to_vec());
    }

    /// The least vote climbs a tree of groups, one level for each barrier.
    pub fn fence(&self, mut least: u32) -> Result<u32> {
        let values = lock(&self.values);
        let (fence, rank, size) = (self.passed.load(SeqCst) + 1, self.rank as usize, self.size as usize);
        self.put(&format!("values{fence}"), &*values)?;
        let mut stride = 1;
        loop {
            let (key, span) = (format!("vote{fence}.{stride}"), stride * GROUP);
            if rank.is_multiple_of(stride) {
                self.put(&key, &least)?;
            }
            self.store.barrier()?;
            if span >= size || rank.is_multiple_of(span) {
                let first = rank - rank % span;
                for voter in (first..size.min(first + span)).step_by(stride) {
                    least = least.min(self.get(voter as u32, &key)?);
                }
            }
            if span >= size {
                self.passed.store(fence, SeqCst);
                return Ok(least);
            }
            stride = span;
        }
    }

    pub fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
        match self.passed.load(SeqCst) {
            fence if fence == 0 || rank >= self.size => Ok(None),
            fence => Ok(self.get::<Values>(rank, &format!("values{fence}"))?.remove(key)),
        }
    }

    fn put(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.store.put(key, &frame::encode(value).map_err(|cause| error!(Intern, "cannot encode {key}: {cause}"))?)
    }

    fn get<T: DeserializeOwned>(&self, rank: u32, key: &str) -> Result<T> {
        match frame::decode(&self.store.get(rank, key)?, usize::MAX) {
            Ok(Some((value, _))) => Ok(value),
            _ => Err(error!(Other, "the launcher has damaged what rank {rank} published")),
        }
    }
}
