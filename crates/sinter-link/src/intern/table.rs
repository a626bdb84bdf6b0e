//! The table of digests that all walks share, and the supply of ids.

use crate::{Id, Result};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

pub type Digest = [u32; 4];

const SHARDS: usize = 64;
const IDS_AT_ONCE: usize = 1024;

#[derive(Debug, Default)]
#[repr(align(128))]
struct Shard(Mutex<HashTable<(Digest, u32)>>);

#[derive(Debug)]
pub struct Table {
    shards: Vec<Shard>,
    next_id: AtomicUsize,
}

fn hash(digest: &Digest) -> u64 {
    u64::from(digest[0]) << 32 | u64::from(digest[1])
}

impl Table {
    pub fn new(first_id: usize) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Shard::default()).collect(),
            next_id: first_id.into(),
        }
    }

    /// One more than the highest id given out.
    pub fn end(&self) -> usize {
        self.next_id.load(Ordering::Relaxed)
    }

    /// Takes an id from a thread's own `supply`, which is refilled when it runs out.
    #[inline]
    pub fn fresh_id(&self, supply: &mut Range<u32>) -> Result<u32> {
        if Range::is_empty(supply) {
            let first = self.next_id.fetch_add(IDS_AT_ONCE, Ordering::Relaxed);
            if first >= Id::LIMIT / 2 {
                return Err(super::too_large());
            }
            *supply = first as u32..(first + IDS_AT_ONCE) as u32;
        }
        supply.start += 1;
        Ok(supply.start - 1)
    }

    /// Finds or adds each digest, locking each shard once, and reports the position that came with
    /// it, its id and whether it is new. Leaves the batch empty.
    pub fn resolve(
        &self,
        batch: &mut Batch,
        supply: &mut Range<u32>,
        mut report: impl FnMut(u32, u32, bool),
    ) -> Result<()> {
        for (shard, digests) in self
            .shards
            .iter()
            .zip(&mut batch.0)
            .filter(|(_, digests)| !digests.is_empty())
        {
            let mut shard = shard.0.lock().expect("no walk panics");
            for (digest, position) in digests.drain(..) {
                match shard.entry(
                    hash(&digest),
                    |entry| entry.0 == digest,
                    |entry| hash(&entry.0),
                ) {
                    Entry::Occupied(entry) => report(position, entry.get().1, false),
                    Entry::Vacant(entry) => report(
                        position,
                        entry.insert((digest, self.fresh_id(supply)?)).get().1,
                        true,
                    ),
                }
            }
        }
        Ok(())
    }
}

/// Digests to look up, by shard.
#[derive(Debug)]
pub struct Batch([Vec<(Digest, u32)>; SHARDS]);

impl Default for Batch {
    fn default() -> Self {
        Self([const { Vec::new() }; SHARDS])
    }
}

impl Batch {
    #[inline]
    pub fn push(&mut self, digest: Digest, position: u32) {
        self.0[digest[2] as usize % SHARDS].push((digest, position));
    }
}
