//! Makes up programs and runs them, noting both what they do and what their probes would report.

use std::collections::BTreeMap;

use fastrand::Rng;
use sinter_profile::training::protocol::{self, record};
use sinter_profile::training::{Estimate, Instrumented, Map, Probe};
use sinter_profile::{Arrival, Block, CONTEXT_DEPTH, Callee, Caller, Counts, Name, Site, Step};

const FUNCTIONS: u32 = 8;
/// Only these are called indirectly. The last one calls nothing.
const TARGETS: [u32; 3] = [0, 2, FUNCTIONS - 1];

pub struct Program {
    pub map: Map,
    estimates: Vec<Estimate>,
}

/// Even blocks form a spine that leads to the exit, and call only later functions. So a run ends if
/// it keeps to the spine. With `misleading`, some edges are expected to be cold and are not.
pub fn generate(rng: &mut Rng, misleading: bool) -> Program {
    let (mut map, mut estimates) = (Map::default(), Vec::new());
    for id in 0..FUNCTIONS {
        let (mut function, mut estimate) = (Instrumented::default(), Estimate::default());
        function.name = Name {
            symbol: format!("f{id}").into(),
            unit: Vec::new(),
        };
        let last = if rng.u8(..4) == 0 {
            0
        } else {
            2 * rng.u32(1..5)
        };
        let calls = if id == FUNCTIONS - 1 || rng.u8(..4) == 0 {
            1
        } else {
            3
        };
        for block in 0..=last {
            let mut successors = Vec::new();
            if block < last && (block % 2 == 0 || rng.u8(..6) > 0) {
                successors.push((block + 2) & !1);
                successors.extend((0..rng.u8(..3)).map(|_| rng.u32(1..=last)));
                rng.shuffle(&mut successors);
            }
            for _ in &successors {
                let is_cold = misleading && rng.bool();
                estimate
                    .edges
                    .push(Some(if is_cold { 1e-6 } else { 0.01 + rng.f64() }));
            }
            estimate.indirect_branches.push(rng.u8(..8) == 0);
            function.shape.blocks.push(Block {
                successors,
                line: 0,
            });
            for _ in 0..rng.u8(..calls) {
                let is_indirect = block % 2 == 1 && rng.u8(..3) == 0;
                let first = if block % 2 == 1 { 0 } else { id + 1 };
                function.shape.sites.push(Site { block, line: 0 });
                function
                    .callees
                    .push((!is_indirect && rng.u8(..5) > 0).then(|| rng.u32(first..FUNCTIONS)));
                estimate.indirect_sites.push(is_indirect);
            }
        }
        estimate.entries = 0.5 + rng.f64();
        map.functions.push(function);
        estimates.push(estimate);
    }
    let is_enclosed: Vec<bool> = (0..FUNCTIONS).map(|id| !TARGETS.contains(&id)).collect();
    map.place(&estimates, &is_enclosed);
    Program { map, estimates }
}

pub struct Machine<'p> {
    program: &'p Program,
    rng: Rng,
    fuel: u32,
    callers: Vec<Caller>,
    first_slots: Vec<u32>,
    slots: BTreeMap<u32, u64>,
    /// The slot, the target and the count.
    callees: Vec<(u32, u32, u64)>,
    /// The words of each event.
    pub events: Vec<Vec<u64>>,
    pub counts: Vec<Counts>,
    pub contexts: BTreeMap<(u32, Vec<Caller>), Counts>,
    pub steps: Vec<Step>,
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn address(function: u32) -> u64 {
    0x1000 + 64 * u64::from(function)
}

impl<'p> Machine<'p> {
    /// Runs the last function, then the first several times, and then the last again.
    pub fn run(program: &'p Program, rng: &mut Rng) -> Self {
        let mut machine = Self {
            program,
            rng: rng.fork(),
            fuel: 0,
            callers: Vec::new(),
            first_slots: program.map.first_slots().unwrap(),
            slots: BTreeMap::new(),
            callees: Vec::new(),
            events: Vec::new(),
            counts: vec![Counts::default(); FUNCTIONS as usize],
            contexts: BTreeMap::new(),
            steps: Vec::new(),
        };
        for function in [FUNCTIONS - 1, 0, 0, 0, FUNCTIONS - 1] {
            machine.fuel = 150;
            machine.call(function, Arrival::Branch);
        }
        machine
    }

    fn note(&mut self, function: u32, change: impl Fn(&mut Counts)) {
        let callers = self.callers.iter().rev().take(CONTEXT_DEPTH).copied();
        change(
            self.contexts
                .entry((function, callers.collect()))
                .or_default(),
        );
        change(&mut self.counts[function as usize]);
    }

    fn slot(&self, function: u32, probe: Probe) -> Option<u32> {
        let placement = &self.program.map.functions[function as usize].placement;
        let mut slots = placement.slots(self.first_slots[function as usize]);
        slots.find_map(|(slot, placed)| (placed == probe).then_some(slot))
    }

    fn pass(&mut self, function: u32, probe: Probe, value: Option<u64>) {
        if let Some(slot) = self.slot(function, probe) {
            *self.slots.entry(slot).or_default() += 1;
            // Its low bits wrap around.
            let stack = 64u32.wrapping_sub(32 * self.callers.len() as u32);
            self.events
                .push([pair(slot, stack)].into_iter().chain(value).collect());
            if let (Probe::Loop(_), Some(repeats)) = (probe, value) {
                *self.slots.entry(protocol::sum_slot(slot)).or_default() += repeats;
            }
        }
    }

    fn call(&mut self, function: u32, mut arrival: Arrival) {
        let shape = &self.program.map.functions[function as usize].shape;
        let (mut block, mut repeats) = (0, 0);
        self.note(function, |counts| counts.entries += 1);
        loop {
            self.steps.push(Step {
                function,
                block,
                arrival,
            });
            self.pass(function, Probe::Block(block), None);
            shape
                .sites_in(block)
                .for_each(|site| self.site(function, block, site));
            let successors = &shape.blocks[block as usize].successors;
            let Some(spine) = successors.iter().position(|&to| to == (block + 2) & !1) else {
                return;
            };
            self.fuel = self.fuel.saturating_sub(1);
            let choice = if self.fuel > 0 {
                self.rng.usize(..successors.len())
            } else {
                spine
            };
            let edge = (shape.edges().filter(|&(from, _)| from < block).count() + choice) as u32;
            self.note(function, |counts| {
                *counts.edges.entry(edge).or_default() += 1
            });
            if successors[choice] == block {
                repeats += 1;
            } else {
                self.pass(
                    function,
                    Probe::Loop(block),
                    Some(std::mem::take(&mut repeats)),
                );
            }
            self.pass(function, Probe::Edge(edge), None);
            (block, arrival) = (successors[choice], Arrival::Branch);
        }
    }

    fn site(&mut self, function: u32, block: u32, site: u32) {
        let mut callee = self.program.map.functions[function as usize].callees[site as usize];
        if self.program.estimates[function as usize].indirect_sites[site as usize] {
            callee = TARGETS.get(self.rng.usize(..=TARGETS.len())).copied();
            let key = (
                self.slot(function, Probe::Site(site)).unwrap(),
                callee.unwrap_or(FUNCTIONS),
            );
            let known = self
                .callees
                .iter()
                .position(|&(slot, target, _)| (slot, target) == key);
            let index = known.unwrap_or(self.callees.len());
            self.callees
                .extend(known.is_none().then_some((key.0, key.1, 0)));
            self.callees[index].2 += 1;
            self.pass(function, Probe::Site(site), Some(index as u64 + 1));
            self.note(function, |counts| {
                *counts
                    .calls
                    .entry(site)
                    .or_default()
                    .entry(Callee::direct(callee))
                    .or_default() += 1
            });
        }
        if let Some(callee) = callee {
            self.callers.push(Caller { function, site });
            self.call(callee, Arrival::Call(site));
            self.callers.pop();
            let arrival = Arrival::Return(site);
            self.steps.push(Step {
                function,
                block,
                arrival,
            });
        }
    }

    /// A run file with these bursts.
    pub fn save<'e>(&self, bursts: impl Iterator<Item = &'e [Vec<u64>]>) -> Vec<u8> {
        let mut words = vec![protocol::RUN_MAGIC, protocol::RUN_VERSION, 0, 1];
        for (&slot, &count) in &self.slots {
            words.extend([pair(record::COUNT, slot), count]);
        }
        for &(slot, target, calls) in &self.callees {
            words.extend([pair(record::CALLEE, slot), address(target), 0, calls]);
        }
        for target in TARGETS {
            words.extend([pair(record::ADDRESS, target), address(target), 0]);
        }
        for burst in bursts.map(|events| events.concat()) {
            words.push(pair(record::BURST, burst.len() as u32));
            words.extend(burst);
        }
        words.push(words.iter().copied().fold(0, protocol::checksum));
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }
}
