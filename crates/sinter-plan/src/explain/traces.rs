//! A profile's hottest traces, as lines of today's sources.

use super::Explainer;
use crate::code::Code;
use crate::guided::Evidence;
use crate::matching;
use hashbrown::HashMap;
use sinter_link::Id;
use sinter_profile::Arrival;
use std::cmp::Reverse;

#[derive(Debug)]
pub struct Trace {
    pub starts: u64,
    pub completions: u64,
    /// Its part of all the blocks that ran.
    pub share: f64,
    pub stretches: Vec<Stretch>,
}

/// What runs of one block, up to a call that the trace follows.
#[derive(Debug)]
pub struct Stretch {
    pub function: Id,
    pub block: u32,
    /// Of calls, from the outermost function of the trace.
    pub depth: u32,
    /// In the function's file, in order. There are none without debug info.
    pub lines: Vec<u32>,
    /// How often the program leaves the trace after it.
    pub exits: u64,
}

impl Explainer<'_> {
    /// Leaves out those that run through a function which has changed since.
    pub fn traces(&self, most: usize) -> Vec<Trace> {
        let Some(evidence) = &self.evidence else {
            return Vec::new();
        };
        let mut traces: Vec<_> = evidence.profile.traces.iter().collect();
        traces.sort_by_cached_key(|trace| Reverse(trace.blocks_run()));
        let mut codes = HashMap::new();
        (traces.into_iter())
            .filter_map(|trace| self.trace(evidence, trace, &mut codes))
            .take(most)
            .collect()
    }

    fn trace(
        &self,
        evidence: &Evidence<'_>,
        trace: &sinter_profile::Trace,
        codes: &mut HashMap<Id, Option<Code>>,
    ) -> Option<Trace> {
        let mut stretches = Vec::new();
        for ((index, step), depth) in (0..).zip(&trace.steps).zip(trace.depths()) {
            let function = evidence.function(step.function)?;
            let read = || Code::read(self.program, function);
            let code = codes.entry(function).or_insert_with(read).as_ref()?;
            let mut range = code.blocks.get(step.block as usize)?.instructions.clone();
            if let Arrival::Return(site) = step.arrival {
                range.start = *code.sites.get(site as usize)?;
            }
            if let Some(Arrival::Call(site)) = trace.steps.get(index + 1).map(|it| it.arrival) {
                range.end = code.sites.get(site as usize)? + 1;
            }
            let instructions = code
                .instructions
                .get(range.start as usize..range.end as usize)?;
            let lines = (instructions.iter()).filter_map(|it| matching::line(self.program, it));
            let mut lines: Vec<u32> = lines.collect();
            // The compiler has shuffled the instructions within a block.
            lines.sort_unstable();
            lines.dedup();
            stretches.push(Stretch {
                function,
                block: step.block,
                depth: depth as u32,
                lines,
                exits: trace.exits.get(&(index as u32)).copied().unwrap_or(0),
            });
        }
        Some(Trace {
            starts: trace.starts,
            completions: trace.completions(),
            share: evidence.share(trace.blocks_run()),
            stretches,
        })
    }
}
