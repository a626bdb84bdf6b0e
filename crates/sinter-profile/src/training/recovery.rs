//! Adds up the runs of one training build, and makes a profile of them.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use sinter_runtime::protocol::{Address, sum_slot};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::paths::{Decoder, Detail, Event};
use super::run::{Word, halves};
use super::samples::Samples;
use super::{Entry, Forest, Map, Probe, Run};
use crate::error::ensure;
use crate::{Callee, Counts, Function, FunctionId, Profile, Result, Vtable};

/// Past this many events, bursts are thinned out.
const EVENT_LIMIT: usize = 2 << 20;

#[derive(Debug)]
pub struct Recovery<'m> {
    map: &'m Map,
    first_slots: Vec<u32>,
    /// By slot, the function and the index of the probe that it belongs to.
    owners: Vec<Option<(FunctionId, u32)>>,
    counts: Vec<u64>,
    first_runs: Vec<Option<u32>>,
    /// By the slot of a site, about how many calls each callee had.
    callees: BTreeMap<u32, BTreeMap<Callee, u64>>,
    bursts: Vec<Burst>,
    event_count: usize,
    /// The mean number of probes between two of the kept bursts, in every run.
    spacing: u64,
}

#[derive(Debug)]
struct Burst {
    /// It is kept up to this spacing.
    tolerance: u64,
    events: Vec<Event>,
}

impl<'m> Recovery<'m> {
    /// The map must be one that [`Map::from_bytes`] would accept.
    pub fn new(map: &'m Map) -> Self {
        let first_slots = map.first_slots().expect("the map was checked");
        let slots = first_slots[map.functions.len()] as usize;
        let mut owners = vec![None; slots];
        for ((id, function), &first) in (0..).zip(&map.functions).zip(&first_slots) {
            for (index, (slot, _)) in (0..).zip(function.placement.slots(first)) {
                owners[slot as usize] = Some((id, index));
            }
        }
        Self {
            map,
            first_slots,
            owners,
            counts: vec![0; slots],
            first_runs: vec![None; map.functions.len()],
            callees: BTreeMap::new(),
            bursts: Vec::new(),
            event_count: 0,
            spacing: 1,
        }
    }

    pub fn add(&mut self, mut run: Run<'_>) -> Result<()> {
        let is_known = |entry: &Address| match entry.size {
            0 => (entry.number as usize) < self.map.functions.len(),
            _ => (entry.number as usize) < self.map.variables.len(),
        };
        let fits = run.addresses.iter().all(is_known)
            && (run.counts.iter()).all(|&(slot, _)| (slot as usize) < self.counts.len());
        ensure(fits, "it doesn't fit its map")?;

        let mut started = HashSet::new();
        for &(slot, count) in &run.counts {
            self.counts[slot as usize] = self.counts[slot as usize].saturating_add(count);
            if let Some((function, _)) = self.owners[slot as usize]
                && started.insert(function)
            {
                keep_earlier(
                    &mut self.first_runs[function as usize],
                    Some(started.len() as u32 - 1),
                );
            }
        }

        (run.addresses).sort_by_key(|entry| (entry.size > 0, entry.address, entry.number));
        let (functions, variables) =
            (run.addresses).split_at(run.addresses.partition_point(|entry| entry.size == 0));
        let mut callees = Vec::new();
        for raw in &run.callees {
            let callee = Callee {
                function: find(functions, raw.target).map(|(number, _)| number),
                vtable: find(variables, raw.vtable)
                    .map(|(variable, offset)| Vtable { variable, offset }),
            };
            callees.push(callee);
            if raw.calls > 0 {
                let calls = self
                    .callees
                    .entry(raw.slot)
                    .or_default()
                    .entry(callee)
                    .or_default();
                *calls = calls.saturating_add(raw.calls);
            }
        }

        self.thin_to(run.spacing);
        for (index, words) in (0u64..).zip(&run.bursts) {
            let luck = xxh3_64_with_seed(&index.to_le_bytes(), run.checksum) >> 32;
            let tolerance = (u128::from(run.spacing) << 32) / u128::from(luck + 1);
            let tolerance = tolerance.min(u128::from(u64::MAX - 1)) as u64;
            if tolerance >= self.spacing {
                let events = self.events(words, &callees);
                self.event_count += events.len();
                self.bursts.push(Burst { tolerance, events });
            }
        }
        while self.event_count > EVENT_LIMIT {
            self.thin_to(self.spacing.saturating_add(self.spacing / 2 + 1));
        }
        Ok(())
    }

    fn thin_to(&mut self, spacing: u64) {
        if spacing > self.spacing {
            self.spacing = spacing;
            self.bursts.retain(|burst| burst.tolerance >= spacing);
            self.event_count = self.bursts.iter().map(|burst| burst.events.len()).sum();
        }
    }

    /// A burst may have been overwritten while it was saved, so nonsense merely ends it.
    fn events(&self, words: &[Word], callees: &[Callee]) -> Vec<Event> {
        let mut words = words.iter().copied();
        let next = || {
            let (slot, stack) = halves(words.next()?);
            let (function, probe) = (*self.owners.get(slot as usize)?)?;
            let detail =
                match self.map.functions[function as usize].placement.probes[probe as usize] {
                    Probe::Loop(_) => Detail::Repeats(u64::from_le_bytes(words.next()?)),
                    Probe::Site(_) => {
                        let ordinal = halves(words.next()?).0 as usize;
                        Detail::Callee(
                            *callees
                                .get(ordinal.wrapping_sub(1))
                                .unwrap_or(&Callee::OUTSIDE),
                        )
                    }
                    _ => Detail::None,
                };
            Some(Event {
                function,
                probe,
                stack,
                detail,
            })
        };
        std::iter::from_fn(next).collect()
    }

    /// Its functions and variables have the numbers that they have in the map.
    pub fn finish(mut self) -> Profile {
        let mut profile = Profile {
            functions: self.functions(),
            variables: self.map.variables.clone(),
            ..Profile::default()
        };
        let (mut samples, mut decoder) = (Samples::new(self.map), Decoder::new(self.map));
        // This is a random order, and only the first bursts may find room among the traces.
        self.bursts.sort_by_key(|burst| burst.tolerance);
        for burst in &self.bursts {
            samples.take(&decoder.decode(&burst.events), burst.events.len());
        }
        let of_probes = self.counts.iter().zip(&self.owners);
        let probes = of_probes.filter(|(_, owner)| owner.is_some());
        samples.finish(&mut profile, probes.map(|(&count, _)| count as f64).sum());
        profile
    }

    fn functions(&self) -> Vec<Function> {
        let all = &self.map.functions;
        let mut functions = vec![Function::default(); all.len()];
        let (mut calls, mut first_runs) = (vec![0u64; all.len()], self.first_runs.clone());
        let is_silent = |id: usize| all[id].placement.entry == Entry::Silent;
        let silent = self
            .map
            .silent_functions()
            .into_iter()
            .map(|id| id as usize);
        for id in (0..all.len()).filter(|&id| !is_silent(id)).chain(silent) {
            let function = Function {
                first_run: first_runs[id],
                ..self.function(id, calls[id])
            };
            let blocks = function
                .counts
                .iter()
                .flat_map(|it| it.blocks(&function.shape));
            let blocks: Vec<u64> = blocks.collect();
            for (site, callee) in function.shape.sites.iter().zip(&all[id].callees) {
                if let (Some(callee), runs @ 1..) =
                    (callee.map(|id| id as usize), blocks[site.block as usize])
                    && is_silent(callee)
                {
                    calls[callee] = calls[callee].saturating_add(runs);
                    keep_earlier(&mut first_runs[callee], function.first_run);
                }
            }
            functions[id] = function;
        }
        functions
    }

    /// `calls` counts those of a silent function.
    fn function(&self, id: usize, calls: u64) -> Function {
        let instrumented = &self.map.functions[id];
        let mut function = Function {
            name: instrumented.name.clone(),
            key: instrumented.key,
            counts: Some(Counts::default()),
            ..Function::default()
        };
        let slots = || instrumented.placement.slots(self.first_slots[id]);
        let count = |slot: u32| self.counts[slot as usize];
        if calls == 0 && slots().all(|(slot, _)| count(slot) == 0) {
            return function;
        }
        let probes = slots().map(|(slot, probe)| match probe {
            Probe::Loop(_) => (count(slot), count(sum_slot(slot))),
            _ => (count(slot), 0),
        });
        let forest = Forest::new(&instrumented.shape, &instrumented.placement);
        let mut counts = forest.recover_with(calls, &probes.collect::<Vec<_>>());
        for (slot, probe) in slots().filter(|&(slot, _)| count(slot) > 0) {
            if let Probe::Site(site) = probe {
                counts
                    .calls
                    .insert(site, share(count(slot), self.callees.get(&slot)));
            }
        }
        (function.shape, function.file) = (instrumented.shape.clone(), instrumented.file.clone());
        function.counts = Some(counts);
        function
    }
}

fn keep_earlier(first_run: &mut Option<u32>, other: Option<u32>) {
    *first_run = first_run.iter().copied().chain(other).min();
}

/// The number of the entry that holds an address, and how far into it that is.
fn find(sorted: &[Address], address: u64) -> Option<(u32, u32)> {
    let entry = sorted[..sorted.partition_point(|entry| entry.address <= address)].last()?;
    let offset = address - entry.address;
    (offset < entry.size.max(1).into()).then_some((entry.number, offset as u32))
}

/// Divides a site's calls as its samples say. Each callee that was seen gets at least one.
fn share(calls: u64, samples: Option<&BTreeMap<Callee, u64>>) -> BTreeMap<Callee, u64> {
    let Some(samples) = samples else {
        return BTreeMap::from([(Callee::OUTSIDE, calls)]);
    };
    let mut calls_left = u128::from(calls.saturating_sub(samples.len() as u64));
    let mut weight_left: u128 = samples.values().map(|&weight| u128::from(weight - 1)).sum();
    let mut shares = BTreeMap::new();
    for (&callee, &weight) in samples {
        let weight = u128::from(weight - 1);
        let more = (calls_left * weight)
            .checked_div(weight_left)
            .unwrap_or(calls_left);
        (calls_left, weight_left) = (calls_left - more, weight_left - weight);
        shares.insert(callee, more as u64 + 1);
    }
    shares
}
