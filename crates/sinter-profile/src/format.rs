//! A profile as a file: a header, and the [`Profile`] in postcard's encoding.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::ensure;
use crate::{Arrival, CONTEXT_DEPTH, Counts, Error, Function, FunctionId, Profile, Result};

const MAGIC: &[u8; 8] = b"SINTPROF";
const VERSION: u32 = 1;

/// Puts the magic, the version and a checksum before the encoding of `value`.
pub(crate) fn seal(magic: &[u8; 8], value: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_stdvec(value).expect("every length is known");
    let checksum = xxh3_64(&body).to_le_bytes();
    [&magic[..], &VERSION.to_le_bytes(), &checksum, &body].concat()
}

pub(crate) fn unseal<T: DeserializeOwned>(magic: &[u8; 8], bytes: &[u8]) -> Result<T> {
    let cut = || Error::Damaged("it ends early");
    let rest = bytes.strip_prefix(magic).ok_or(Error::Foreign)?;
    let (version, rest) = rest.split_first_chunk().ok_or_else(cut)?;
    let (checksum, body) = rest.split_first_chunk().ok_or_else(cut)?;
    match u32::from_le_bytes(*version) {
        0 => return Err(Error::Damaged("its version is 0")),
        VERSION => {}
        later => return Err(Error::TooNew(later)),
    }
    let is_intact = xxh3_64(body) == u64::from_le_bytes(*checksum);
    ensure(is_intact, "its checksum is wrong")?;
    match postcard::take_from_bytes(body) {
        Ok((value, [])) => Ok(value),
        _ => Err(Error::Damaged("its records can't be decoded")),
    }
}

impl Profile {
    pub fn to_bytes(&self) -> Vec<u8> {
        seal(MAGIC, self)
    }

    /// Every number in the result that names something is in range.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let profile: Self = unseal(MAGIC, bytes)?;
        profile.check()?;
        Ok(profile)
    }

    /// Checks that every function, variable, block, edge and site that is named exists.
    pub fn check(&self) -> Result<()> {
        let mut edge_counts = Vec::new();
        for function in &self.functions {
            let shape = &function.shape;
            ensure(shape.is_sound(), "a function's blocks don't fit together")?;
            edge_counts.push(shape.edges().count());
            let fits = is_below(&function.branches, shape.blocks.len())
                && (function.counts.iter())
                    .all(|it| self.fits(it, function, shape.edges().count()));
            ensure(fits, "a function counts something that it doesn't have")?;
        }
        for context in &self.contexts {
            let fits = self.function(context.function).is_some_and(|function| {
                let edges = edge_counts[context.function as usize];
                self.fits(&context.counts, function, edges)
            });
            let callers = &context.callers;
            let has_callers = callers.len() <= CONTEXT_DEPTH
                && callers.iter().all(|it| self.has_site(it.function, it.site));
            ensure(fits && has_callers, "a context names code that isn't there")?;
        }
        for trace in &self.traces {
            let has_blocks = trace.steps.iter().all(|step| {
                let function = self.function(step.function);
                function.is_some_and(|it| (step.block as usize) < it.shape.blocks.len())
                    && match step.arrival {
                        Arrival::Return(site) => self.has_site(step.function, site),
                        _ => true,
                    }
            });
            let has_calls = trace.steps.windows(2).all(|pair| match pair[1].arrival {
                Arrival::Call(site) => self.has_site(pair[0].function, site),
                _ => true,
            });
            let has_steps = !trace.steps.is_empty() && is_below(&trace.exits, trace.steps.len());
            let fits = has_blocks && has_calls && has_steps;
            ensure(fits, "a trace names code that isn't there")?;
        }
        self.samples.check()
    }

    fn function(&self, id: FunctionId) -> Option<&Function> {
        self.functions.get(id as usize)
    }

    fn has_site(&self, function: FunctionId, site: u32) -> bool {
        let function = self.function(function);
        function.is_some_and(|function| (site as usize) < function.shape.sites.len())
    }

    fn fits(&self, counts: &Counts, function: &Function, edges: usize) -> bool {
        let mut callees = counts.calls.values().flat_map(BTreeMap::keys);
        is_below(&counts.edges, edges)
            && is_below(&counts.calls, function.shape.sites.len())
            && callees.all(|callee| {
                callee.function.is_none_or(|id| self.function(id).is_some())
                    && (callee.vtable)
                        .is_none_or(|it| (it.variable as usize) < self.variables.len())
            })
    }
}

fn is_below<T>(map: &BTreeMap<u32, T>, end: usize) -> bool {
    (map.last_key_value()).is_none_or(|(&last, _)| (last as usize) < end)
}
