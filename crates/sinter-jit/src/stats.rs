//! What was compiled, when and why. `docs/sinter-run.md` explains the fields.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Serialize;
use sinter_plan::Share;

use crate::engine::Engine;
use crate::symbols::show;

/// Stress could otherwise fill the memory.
const MOST_EVENTS: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    First,
    Second,
    Continuation,
    Discarded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Called,
    Expected,
    Hot,
    HotLoop,
    Profile,
    LibraryLoaded,
    Stress,
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub function: String,
    pub tier: Tier,
    pub reason: Reason,
    pub start_ms: f64,
    pub compile_ms: f64,
    pub code_bytes: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub probes: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub inlined_calls: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub devirtualized_calls: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub preexisting_calls: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub patch_sites: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_llvm: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Total {
    count: usize,
    compile_ms: f64,
    code_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Stats {
    pub(crate) functions: usize,
    /// When each step of the start was done.
    pub(crate) start_ms: BTreeMap<&'static str, f64>,
    pub(crate) end_ms: f64,
    pub(crate) sampled_probes: u64,
    pub(crate) profile: Option<Share>,
    totals: BTreeMap<Tier, Total>,
    events: Vec<Event>,
    #[serde(skip)]
    pub(crate) guesses: usize,
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

impl Event {
    pub fn new(
        engine: &Engine,
        stub: u32,
        tier: Tier,
        reason: Reason,
        started: Instant,
        took: Duration,
    ) -> Self {
        Self {
            function: show(engine.symbols.program.symbol(engine.symbols.function(stub))),
            tier,
            reason,
            start_ms: milliseconds(started - engine.settings.started),
            compile_ms: milliseconds(took),
            code_bytes: 0,
            probes: 0,
            inlined_calls: 0,
            devirtualized_calls: 0,
            preexisting_calls: 0,
            patch_sites: 0,
            needs_llvm: None,
            error: None,
        }
    }
}

impl Stats {
    pub(crate) fn record(&mut self, event: Event) {
        let total = self.totals.entry(event.tier).or_default();
        total.count += 1;
        total.compile_ms += event.compile_ms;
        total.code_bytes += event.code_bytes;
        if self.events.len() < MOST_EVENTS {
            self.events.push(event);
        }
    }
}
