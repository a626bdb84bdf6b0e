//! Writes the counts and bursts as a training build would, so that the same code can read them.

use anyhow::{Context, Result};
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::schema::global::Kind;
use sinter_link::Id;
use sinter_plan::code::Code;
use sinter_plan::guided::Evidence;
use sinter_plan::matching;
use sinter_profile::Profile;
use sinter_profile::training::protocol::{self, record};
use sinter_profile::training::{Instrumented, Map, Recovery, Run};

use super::Probed;
use super::samples::{Event, Samples};
use crate::engine::Engine;
use crate::loader::Loader;

/// A function that ran fewer probes is not worth a place in a plan.
const LEAST_PROBES: u64 = 16;
/// Decoding more would take a fair part of the time that compiling does.
const MOST_DECODED_BURSTS: usize = 48;
/// No vtable is thought to be larger.
const LARGEST_TABLE: u64 = 1 << 16;

pub struct Snapshot {
    pub map: Map,
    /// By their numbers in the map.
    functions: Vec<Id>,
    variables: Vec<Id>,
    records: Vec<u64>,
    spacing: u64,
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

impl Snapshot {
    /// With just what planning these functions needs.
    pub fn for_planning(engine: &Engine, roots: &[u32]) -> Self {
        let mut stubs = engine.state().loaded.clone();
        let ran = |stub: &u32| {
            engine
                .probes
                .known(*stub)
                .is_some_and(|it| it.total() >= LEAST_PROBES)
        };
        stubs.retain(|stub| ran(stub) || roots.contains(stub));
        let slots = |it: &Probed| it.first_slot..it.first_slot + it.counters.len() as u32;
        let wanted: HashSet<u32> = roots
            .iter()
            .filter_map(|&root| engine.probes.known(root))
            .flat_map(slots)
            .collect();
        Self::new(engine, &stubs, MOST_DECODED_BURSTS, |burst| {
            burst.iter().any(|it| wanted.contains(&it.slot))
        })
    }

    /// With every function, and what a later link needs to know each again.
    pub fn for_saving(engine: &Engine) -> Self {
        let (symbols, program) = (engine.symbols, engine.symbols.program);
        let mut stubs = engine.state().loaded.clone();
        let loaded: HashSet<u32> = stubs.iter().copied().collect();
        stubs.extend((0..symbols.functions.len() as u32).filter(|stub| !loaded.contains(stub)));
        let mut snapshot = Self::new(engine, &stubs, usize::MAX, |_| true);
        for (function, &id) in snapshot.map.functions.iter_mut().zip(&snapshot.functions) {
            function.name = matching::name(program, id);
            function.key = Code::read(program, id).map_or(0, |code| matching::key(program, &code));
        }
        snapshot
    }

    fn new(
        engine: &Engine,
        stubs: &[u32],
        most_bursts: usize,
        is_wanted: impl Fn(&[Event]) -> bool,
    ) -> Self {
        let probed: Vec<(u32, &Probed)> = stubs
            .iter()
            .filter_map(|&stub| Some((stub, engine.probes.of(stub)?)))
            .collect();
        let numbers: HashMap<u32, u32> = probed.iter().map(|it| it.0).zip(0..).collect();
        let mut this = Self {
            map: Map::default(),
            functions: probed
                .iter()
                .map(|it| engine.symbols.function(it.0))
                .collect(),
            variables: Vec::new(),
            records: Vec::new(),
            spacing: 1,
        };
        // The map numbers slots in its own way.
        let mut slots = vec![
            None;
            engine
                .probes
                .next_slot
                .load(std::sync::atomic::Ordering::Relaxed)
        ];
        let (mut next, mut total) = (0, 0u64);
        for &(_, function) in &probed {
            for (slot, count) in (function.first_slot..).zip(function.counts()) {
                slots[slot as usize] = Some(next);
                this.records.extend(
                    [pair(record::COUNT, next), count]
                        .into_iter()
                        .filter(|_| count > 0),
                );
                (next, total) = (next + 1, total.saturating_add(count));
            }
            let callees = function.callees.iter();
            this.map.functions.push(Instrumented {
                shape: function.shape.clone(),
                placement: function.placement.clone(),
                callees: callees
                    .map(|callee| numbers.get(&(*callee)?).copied())
                    .collect(),
                ..Instrumented::default()
            });
        }
        let slot = |old: u32| slots.get(old as usize).copied().flatten();
        let samples = engine.samples.lock().expect("a panic ends the server");
        let bursts = samples.bursts.iter().rev().filter(|burst| is_wanted(burst));
        this.add_samples(&samples, bursts.take(most_bursts), slot);
        this.spacing = (total / samples.bursts.len().max(1) as u64).max(1);
        let vtables: Vec<u64> = samples.callees.iter().map(|it| it.vtable).collect();
        drop(samples);
        let mut state = engine.state();
        for (number, &(stub, _)) in (0..).zip(&probed) {
            this.records.extend([
                pair(record::ADDRESS, number),
                state.loader().stub_address(stub),
                0,
            ]);
        }
        this.add_tables(engine, state.loader(), vtables);
        this
    }

    fn add_samples<'s>(
        &mut self,
        samples: &Samples,
        bursts: impl Iterator<Item = &'s Vec<Event>>,
        slot: impl Fn(u32) -> Option<u32>,
    ) {
        for callee in &samples.callees {
            let (slot, calls) = slot(callee.slot).map_or((0, 0), |slot| (slot, callee.calls));
            self.records.extend([
                pair(record::CALLEE, slot),
                callee.target,
                callee.vtable,
                calls,
            ]);
        }
        for burst in bursts {
            let mut words = Vec::new();
            for (event, slot) in burst
                .iter()
                .filter_map(|event| Some((event, slot(event.slot)?)))
            {
                words.push(pair(slot, event.stack));
                words.extend(event.callee.map(|position| u64::from(position) + 1));
            }
            self.records.push(pair(record::BURST, words.len() as u32));
            self.records.extend(words);
        }
    }

    /// Lists the constants that these addresses point into. Each is taken to reach to the next.
    fn add_tables(&mut self, engine: &Engine, loader: &Loader, addresses: Vec<u64>) {
        let program = engine.symbols.program;
        let variables = engine.probes.variables.get_or_init(|| {
            let is_variable = |&id: &Id| {
                let head = program.symbol(id).head;
                head.kind == Kind::Variable && head.thread_local == 0
            };
            let ids = engine.symbols.live().filter(is_variable);
            let mut all: Vec<(u64, Id)> = ids
                .filter_map(|id| Some((loader.address(id)?, id)))
                .collect();
            all.sort_by_key(|it| it.0);
            all
        });
        let mut seen = HashSet::new();
        for address in addresses {
            let after = variables.partition_point(|it| it.0 <= address);
            let Some(&(start, id)) = variables[..after].last() else {
                continue;
            };
            let size = variables
                .get(after)
                .map_or(u64::MAX, |next| next.0 - start)
                .min(LARGEST_TABLE);
            let head = program.symbol(id).head;
            if head.constant && head.provides_symbol() && address - start < size && seen.insert(id)
            {
                self.records.extend([
                    pair(record::ADDRESS, self.variables.len() as u32),
                    start,
                    size,
                ]);
                self.variables.push(id);
                self.map.variables.push(matching::name(program, id));
            }
        }
    }

    /// The contents of a run's file.
    pub fn run(&self, map_id: u64) -> Vec<u8> {
        let head = [
            protocol::RUN_MAGIC,
            protocol::RUN_VERSION,
            map_id,
            self.spacing,
        ];
        let words = || head.iter().chain(&self.records).copied();
        let checksum = words().fold(0, protocol::checksum);
        words()
            .chain([checksum])
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    pub fn profile(&self) -> Result<Profile> {
        self.map
            .first_slots()
            .context("there are too many probes")?;
        let mut recovery = Recovery::new(&self.map);
        recovery.add(Run::from_bytes(&self.run(0))?)?;
        Ok(recovery.finish())
    }

    pub fn evidence<'p>(&self, profile: &'p Profile) -> Evidence<'p> {
        let known = |ids: &[Id]| ids.iter().copied().map(Some).collect();
        let records = self.functions.iter().copied().zip(0..).collect();
        Evidence::new(
            profile,
            records,
            known(&self.functions),
            known(&self.variables),
        )
    }
}
