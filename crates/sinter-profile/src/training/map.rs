//! What the slots and numbers in the runs of one training build mean.

use serde::{Deserialize, Serialize};
use sinter_runtime::protocol::SLOT_LIMIT;
use xxhash_rust::xxh3::xxh3_64;

use super::{Entry, Estimate, Placement};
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
    /// Chooses the functions' placements. `is_enclosed` says whether a function is only ever called
    /// directly, by functions of the map.
    pub fn place(&mut self, estimates: &[Estimate], is_enclosed: &[bool]) {
        for (id, function) in self.functions.iter_mut().enumerate() {
            let silent = || Placement::silent(&function.shape, &estimates[id]);
            function.placement = is_enclosed[id].then(silent).flatten().unwrap_or_default();
        }
        let mut is_silent = vec![false; self.functions.len()];
        let mut is_harmless = is_silent.clone();
        let is_harmless_site = |is_harmless: &[bool], callee: &Option<FunctionId>| {
            callee.is_some_and(|id| is_harmless[id as usize])
        };
        for id in self
            .silent_functions()
            .into_iter()
            .rev()
            .map(|id| id as usize)
        {
            let Instrumented {
                placement, callees, ..
            } = &self.functions[id];
            is_silent[id] = true;
            is_harmless[id] = placement.probes.is_empty()
                && callees.iter().all(|it| is_harmless_site(&is_harmless, it));
        }
        for (id, function) in self
            .functions
            .iter_mut()
            .enumerate()
            .filter(|&(id, _)| !is_silent[id])
        {
            let sites = function.callees.iter();
            let harmless: Vec<bool> = sites.map(|it| is_harmless_site(&is_harmless, it)).collect();
            function.placement = Placement::audible(&function.shape, &estimates[id], &harmless);
        }
    }

    /// Each comes after those that call it, so those that recursion leads to are left out.
    pub(super) fn silent_functions(&self) -> Vec<FunctionId> {
        let function = |id: FunctionId| &self.functions[id as usize];
        let is_silent = |&id: &FunctionId| function(id).placement.entry == Entry::Silent;
        let callees = |id| {
            function(id)
                .callees
                .iter()
                .flatten()
                .copied()
                .filter(is_silent)
        };
        let mut order: Vec<FunctionId> =
            (0..self.functions.len() as u32).filter(is_silent).collect();
        let mut waiting = vec![0u32; self.functions.len()];
        (order.iter().flat_map(|&id| callees(id))).for_each(|id| waiting[id as usize] += 1);
        order.retain(|&id| waiting[id as usize] == 0);
        let mut next = 0;
        while let Some(&caller) = order.get(next) {
            next += 1;
            for id in callees(caller) {
                waiting[id as usize] -= 1;
                order.extend((waiting[id as usize] == 0).then_some(id));
            }
        }
        order
    }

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
