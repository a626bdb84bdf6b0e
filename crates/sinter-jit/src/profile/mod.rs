//! Where each function's probes are, and what they have counted.
//!
//! Probes are placed and decoded as in a training build. Only the way in which they report differs:
//! each calls a routine that adds to a word of the arena, and logs it while a *burst* is on.

mod run;
mod samples;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

use hashbrown::{HashMap, HashSet};
use sinter_link::Id;
use sinter_plan::code::{Code, Graph};
use sinter_plan::{matching, running};
use sinter_profile::Shape;
use sinter_profile::training::{Estimate, Forest, Placement, Probe};

pub use run::Snapshot;
pub use samples::Samples;

use crate::jobs::named_in;
use crate::layout::{COUNTERS, VARIABLES};
use crate::shared::Segment;
use crate::symbols::Symbols;

/// The chance that a function is called soon after something takes its address.
const CHANCE_OF_ADDRESS: f32 = 0.2;

/// A loop that turns less often in each call gets no continuation.
const LEAST_TURNS: u64 = 100;

pub struct Probes {
    symbols: &'static Symbols,
    counters: &'static [AtomicU64],
    next_slot: AtomicUsize,
    /// By stub.
    functions: Vec<OnceLock<Option<Box<Probed>>>>,
    /// The slots of the probes before indirect calls.
    sites: Mutex<HashSet<u32>>,
    /// By address.
    variables: OnceLock<Vec<(u64, Id)>>,
}

pub struct Probed {
    first_slot: u32,
    pub counters: &'static [AtomicU64],
    shape: Shape,
    placement: Placement,
    /// For each site, the stub that it calls.
    callees: Vec<Option<u32>>,
    loop_depths: Vec<u32>,
    pub instructions: u32,
    /// Stubs in the order in which they are likely to be called, each with the chance that it is.
    pub likely_callees: Vec<(u32, f32)>,
}

impl Probes {
    pub fn new(symbols: &'static Symbols, arena: Segment) -> Self {
        Self {
            symbols,
            counters: arena.words(COUNTERS, (VARIABLES - COUNTERS) / 8),
            next_slot: AtomicUsize::new(0),
            functions: symbols.functions.iter().map(|_| OnceLock::new()).collect(),
            sites: Mutex::default(),
            variables: OnceLock::new(),
        }
    }

    /// `None` for a function that must not be optimized, and when the counters have run out.
    pub fn of(&self, stub: u32) -> Option<&Probed> {
        let place = || {
            self.place(self.symbols.functions[stub as usize]?)
                .map(Box::new)
        };
        self.functions[stub as usize].get_or_init(place).as_deref()
    }

    /// The same, if it has been asked before.
    pub fn known(&self, stub: u32) -> Option<&Probed> {
        self.functions[stub as usize].get()?.as_deref()
    }

    pub fn sites(&self) -> MutexGuard<'_, HashSet<u32>> {
        self.sites.lock().expect("a panic ends the server")
    }

    fn place(&self, id: Id) -> Option<Probed> {
        let (symbols, program) = (self.symbols, self.symbols.program);
        let code = running::may_optimize(program, id).then(|| Code::read(program, id))??;
        let (shape, mut estimate) = (
            matching::shape(program, &code),
            running::estimate(program, &code, None),
        );
        // A probe after a loop would never tell of a loop that doesn't end.
        estimate.indirect_branches.fill(true);
        let placement = Placement::new(&shape, &estimate);
        let first_slot = self.next_slot.fetch_add(placement.probes.len(), Relaxed);
        let is_site = |(slot, probe)| matches!(probe, Probe::Site(_)).then_some(slot);
        (self.sites()).extend(placement.slots(first_slot as u32).filter_map(is_site));
        let stub = |id| symbols.entry(symbols.stand_in(id)).stub;
        let sites = 0..code.sites.len() as u32;
        let callees: Vec<_> = sites
            .map(|site| stub(code.callee(program, code.site(site))?))
            .collect();
        let graph = Graph::new(&code);
        let mut likely_callees = likely_callees(&code, &graph, &estimate, &callees);
        let named = named_in(symbols, id).into_iter().filter_map(stub);
        let called: HashSet<u32> = callees.iter().flatten().copied().collect();
        likely_callees.extend(
            named
                .filter(|it| !called.contains(it))
                .map(|it| (it, CHANCE_OF_ADDRESS)),
        );
        Some(Probed {
            first_slot: first_slot as u32,
            counters: self
                .counters
                .get(first_slot..first_slot + placement.probes.len())?,
            loop_depths: (0..code.blocks.len() as u32)
                .map(|it| graph.loop_depth(it))
                .collect(),
            instructions: code.instructions.len() as u32,
            shape,
            placement,
            callees,
            likely_callees,
        })
    }
}

fn likely_callees(
    code: &Code,
    graph: &Graph,
    estimate: &Estimate,
    callees: &[Option<u32>],
) -> Vec<(u32, f32)> {
    let mut runs = vec![0.0; code.blocks.len()];
    runs[0] = 1.0;
    for (&to, guess) in code.edges.iter().zip(&estimate.edges) {
        runs[to as usize] += guess.unwrap_or(0.0);
    }
    let ranks: HashMap<u32, usize> = graph.order.iter().copied().zip(0..).collect();
    let mut calls: Vec<(usize, u32, f64)> = Vec::new();
    for (site, &callee) in (0..).zip(callees) {
        let block = code.site(site).block;
        calls.extend(
            ranks
                .get(&block)
                .zip(callee)
                .map(|(&rank, callee)| (rank, callee, runs[block as usize])),
        );
    }
    calls.sort_by_key(|call| call.0);
    let mut totals: HashMap<u32, f64> = HashMap::new();
    (calls.iter()).for_each(|&(_, callee, runs)| *totals.entry(callee).or_default() += runs);
    let first_call = |(_, callee, _)| Some((callee, totals.remove(&callee)?.min(1.0) as f32));
    calls.into_iter().filter_map(first_call).collect()
}

impl Probed {
    pub fn slots(&self) -> Vec<(u32, Probe)> {
        self.placement.slots(self.first_slot).collect()
    }

    pub fn entries(&self) -> u64 {
        self.counters[0].load(Relaxed)
    }

    /// How many probes have run.
    pub fn total(&self) -> u64 {
        (self.counters.iter()).fold(0, |sum, it| sum.wrapping_add(it.load(Relaxed)))
    }

    pub fn counts(&self) -> Vec<u64> {
        self.counters.iter().map(|it| it.load(Relaxed)).collect()
    }

    /// The outermost of these loops that has been turning since the counts were `earlier`.
    pub fn running_loop(&self, earlier: &[u64], headers: impl Iterator<Item = u32>) -> Option<u32> {
        let earlier = earlier.iter().copied().chain(std::iter::repeat(0));
        let since = |(now, then): (u64, u64)| (now.saturating_sub(then), 0);
        let probes: Vec<(u64, u64)> = self.counts().into_iter().zip(earlier).map(since).collect();
        let blocks = Forest::new(&self.shape, &self.placement)
            .recover(&probes)
            .blocks(&self.shape);
        // Each invocation that is under way can put the counts off by one, and a short one will
        // soon be followed by one of the new code.
        let least = 2 + probes[0].0.saturating_mul(LEAST_TURNS);
        let turning = headers.filter(|&header| blocks[header as usize] > least);
        turning.min_by_key(|&header| (self.loop_depths[header as usize], !blocks[header as usize]))
    }
}
