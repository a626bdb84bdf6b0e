//! What the slots and numbers in the runs of one training build mean.

use serde::{Deserialize, Serialize};
use sinter_runtime::protocol::SLOT_LIMIT;
use xxhash_rust::xxh3::xxh3_64;

use super::Placement;
use crate::error::ensure;
use crate::format::{seal, unseal};
use crate::{FunctionId, Name, Result, Shape};

const MAGIC: &[u8; 8] = b"SINTRMAP";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Map {
    /// Their probes take the slots in this order.
    pub functions: Vec<Instrumented>,
    pub variables: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instrumented {
    pub name: Name,
    pub key: u64,
    pub shape: Shape,
    #[serde(with = "serde_bytes")]
    pub file: Vec<u8>,
    pub placement: Placement,
    /// For each site, the function of the map that it calls directly.
    pub callees: Vec<Option<FunctionId>>,
}

impl Map {
    /// The first slot of each function and then the number of slots, unless there are too many.
    pub fn first_slots(&self) -> Option<Vec<u32>> {
        let mut firsts = vec![0];
        for function in &self.functions {
            let placement = &function.placement;
            let fits = placement.probes.len() < SLOT_LIMIT as usize;
            let end = fits.then(|| placement.end(firsts[firsts.len() - 1]));
            firsts.push(end.filter(|&end| end <= SLOT_LIMIT)?);
        }
        Some(firsts)
    }

    /// What runs call the map with these bytes.
    pub fn id(bytes: &[u8]) -> u64 {
        xxh3_64(bytes)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        seal(MAGIC, self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let map: Self = unseal(MAGIC, bytes)?;
        let exists = |&id: &FunctionId| (id as usize) < map.functions.len();
        for function in &map.functions {
            let fits = function.shape.is_sound()
                && function.placement.fits(&function.shape)
                && function.callees.len() == function.shape.sites.len()
                && function.callees.iter().flatten().all(exists);
            ensure(fits, "a function's probes don't fit its blocks")?;
        }
        ensure(map.first_slots().is_some(), "it has too many probes")?;
        Ok(map)
    }
}
