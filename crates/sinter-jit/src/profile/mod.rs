//! Where each function's probes are, and what they have counted.
//!
//! Probes are placed and decoded as in a training build. Only the way in which they report differs:
//! each calls a routine that adds to a word of the arena, and logs it while a *burst* is on.

mod body;
mod run;
mod samples;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

use hashbrown::HashSet;
use sinter_baseline::Inlined;
use sinter_link::Id;
use sinter_plan::{matching, running};
use sinter_profile::Shape;
use sinter_profile::training::{Forest, Placement, Probe};

pub use body::Body;
pub use run::Snapshot;
pub use samples::Samples;

use crate::layout::{COUNTERS, VARIABLES};
use crate::shared::Segment;
use crate::symbols::Symbols;
use crate::tiny::Tiny;

/// A loop that turns less often in each call gets no continuation.
const LEAST_TURNS: u64 = 100;

pub struct Probes {
    symbols: &'static Symbols,
    counters: &'static [AtomicU64],
    /// Absent if every call must stay one.
    tiny: Option<Tiny>,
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
    pub tiny_calls: Vec<Inlined<'static>>,
}

impl Probes {
    pub fn new(symbols: &'static Symbols, arena: Segment, tiny: Option<Tiny>) -> Self {
        Self {
            tiny,
            symbols,
            counters: arena.words(COUNTERS, (VARIABLES - COUNTERS) / 8),
            next_slot: AtomicUsize::new(0),
            functions: symbols.functions.iter().map(|_| OnceLock::new()).collect(),
            sites: Mutex::default(),
            variables: OnceLock::new(),
        }
    }

    pub fn read(&self, function: Id) -> Option<Body> {
        Body::read(self.symbols.program, function, self.tiny.as_ref())
    }

    /// `None` for a function that must not be optimized, and when the counters have run out.
    pub fn of(&self, stub: u32) -> Option<&Probed> {
        let id = self.symbols.functions[stub as usize]?;
        let place = || self.place(id, &self.read(id)?);
        self.functions[stub as usize].get_or_init(place).as_deref()
    }

    /// The same, for a body that has been read.
    pub fn of_body(&self, stub: u32, body: &Body) -> Option<&Probed> {
        let place = || self.place(self.symbols.function(stub), body);
        self.functions[stub as usize].get_or_init(place).as_deref()
    }

    /// The same, if it has been asked before.
    pub fn known(&self, stub: u32) -> Option<&Probed> {
        self.functions[stub as usize].get()?.as_deref()
    }

    pub fn sites(&self) -> MutexGuard<'_, HashSet<u32>> {
        self.sites.lock().expect("a panic ends the server")
    }

    fn place(&self, id: Id, body: &Body) -> Option<Box<Probed>> {
        let (program, code) = (self.symbols.program, &body.code);
        let shape = running::may_optimize(program, id).then(|| matching::shape(program, code))?;
        let placement = Placement::new(&shape, &body.estimate);
        let first_slot = self.next_slot.fetch_add(placement.probes.len(), Relaxed);
        let is_site = |(slot, probe)| matches!(probe, Probe::Site(_)).then_some(slot);
        (self.sites()).extend(placement.slots(first_slot as u32).filter_map(is_site));
        Some(Box::new(Probed {
            first_slot: first_slot as u32,
            counters: (self.counters).get(first_slot..first_slot + placement.probes.len())?,
            loop_depths: (0..code.blocks.len() as u32)
                .map(|it| body.graph.loop_depth(it))
                .collect(),
            instructions: code.instructions.len() as u32,
            callees: body.callees(self.symbols).collect(),
            tiny_calls: body.tiny_calls.clone(),
            shape,
            placement,
        }))
    }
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
