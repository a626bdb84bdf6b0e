//! How often each part of one copy of a body runs.
//!
//! Counters give a function's flow over all of its callers. Samples tell how its branches go under
//! particular callers, but there are fewer of them the more callers are named. So the odds start as
//! the counters', and each further caller moves them as far as its samples carry weight.

use super::Evidence;
use super::model::Model;
use crate::code::Code;
use crate::devirt::Seen;
use sinter_job::rewrite::{Heat, Weights};
use sinter_link::Id;
use sinter_profile::{CONTEXT_DEPTH, Callee, Caller, Counts};
use std::collections::BTreeMap;
use std::ops::Range;

/// The odds under fewer callers weigh as much as this many samples.
const PRIOR: f64 = 6.0;
/// The sum of the weights of one branch.
const WEIGHT_SCALE: f64 = (1 << 30) as f64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Destination {
    pub function: Option<Id>,
    pub vtable: Option<(Id, u64)>,
}

#[derive(Debug, Clone, Default)]
pub struct Flow {
    pub entries: f64,
    pub edges: Vec<f64>,
    pub blocks: Vec<f64>,
    /// By indirect site, the share of its calls that each destination gets.
    pub calls: BTreeMap<u32, Vec<(Destination, f64)>>,
}

fn edges_of(code: &Code, block: usize) -> Range<usize> {
    let edges = &code.blocks[block].edges;
    edges.start as usize..edges.end as usize
}

fn add_share(shares: &mut Vec<(Destination, f64)>, destination: Destination, more: f64) {
    match shares.iter_mut().find(|(known, _)| *known == destination) {
        Some((_, share)) => *share += more,
        None => shares.push((destination, more)),
    }
}

/// Moves shares that add up to one towards those of some samples.
fn blend<'s, T: 's>(shares: &'s mut [T], samples: &[f64], share: fn(&mut T) -> &mut f64) {
    let all = samples.iter().sum::<f64>() + PRIOR;
    for (share, samples) in shares.iter_mut().map(share).zip(samples) {
        *share = (samples + PRIOR * *share) / all;
    }
}

impl Evidence<'_> {
    /// How often each block of a function ran, over all of its callers.
    pub(crate) fn block_counts(&self, function: Id, code: &Code) -> Option<Vec<f64>> {
        Some(Flow::counted(self, code, self.counts(function)?).blocks)
    }
}

impl Flow {
    fn zero(code: &Code) -> Self {
        Self {
            edges: vec![0.0; code.edges.len()],
            blocks: vec![0.0; code.blocks.len()],
            ..Self::default()
        }
    }

    /// Leaves the calls as counts, and the blocks at zero.
    fn sum<'c>(
        evidence: &Evidence<'_>,
        code: &Code,
        all: impl Iterator<Item = &'c Counts>,
    ) -> Self {
        let destination = |callee: &Callee| Destination {
            function: callee
                .function
                .and_then(|id| evidence.functions[id as usize]),
            vtable: callee.vtable.and_then(|vtable| {
                let variable = evidence.variables[vtable.variable as usize]?;
                Some((variable, vtable.offset.into()))
            }),
        };
        let is_indirect =
            |site: u32| (site as usize) < code.sites.len() && code.is_indirect(code.site(site));
        let mut flow = Self::zero(code);
        for counts in all {
            flow.entries += counts.entries as f64;
            for (&edge, &count) in counts.edges.range(..code.edges.len() as u32) {
                flow.edges[edge as usize] += count as f64;
            }
            for (&site, callees) in counts.calls.iter().filter(|(site, _)| is_indirect(**site)) {
                for (callee, &count) in callees.iter().filter(|(_, count)| **count > 0) {
                    add_share(
                        flow.calls.entry(site).or_default(),
                        destination(callee),
                        count as f64,
                    );
                }
            }
        }
        flow
    }

    pub fn counted(evidence: &Evidence<'_>, code: &Code, counts: &Counts) -> Self {
        let mut flow = Self::sum(evidence, code, std::iter::once(counts));
        flow.count_blocks(code);
        flow.calls.values_mut().for_each(|calls| normalize(calls));
        flow
    }

    fn count_blocks(&mut self, code: &Code) {
        self.blocks.fill(0.0);
        self.blocks[0] = self.entries;
        for (&to, count) in code.edges.iter().zip(&self.edges) {
            self.blocks[to as usize] += count;
        }
    }

    /// The flow of `entries` calls that come through `callers`, of which the innermost is first.
    pub fn in_context(
        evidence: &Evidence<'_>,
        model: &Model,
        callers: &[Caller],
        entries: f64,
    ) -> Self {
        let (code, whole) = (&model.code, &model.flow);
        let mut flow = whole.clone();
        let levels = (1..=callers.len().min(CONTEXT_DEPTH))
            .map(|depth| evidence.samples(model.record, &callers[..depth]))
            .take_while(|contexts| !contexts.is_empty());
        let mut levels: Vec<_> = levels.collect();
        // The same samples must not count twice.
        levels.dedup_by_key(|contexts| contexts.len());
        let is_only_caller = entries >= 0.99 * whole.entries;
        if levels.is_empty() || is_only_caller {
            flow.scale((entries / whole.entries).min(1.0));
            return flow;
        }

        let mut odds = whole.odds(code);
        for contexts in levels {
            let sampled = Self::sum(evidence, code, contexts.iter().map(|at| &at.counts));
            for edges in (0..code.blocks.len()).map(|block| edges_of(code, block)) {
                blend(&mut odds[edges.clone()], &sampled.edges[edges], |odds| odds);
            }
            for (site, seen) in sampled.calls {
                let shares = flow.calls.entry(site).or_default();
                (seen.iter()).for_each(|&(destination, _)| add_share(shares, destination, 0.0));
                let count = |(to, _): &(Destination, f64)| {
                    seen.iter().find(|at| at.0 == *to).map_or(0.0, |at| at.1)
                };
                let samples: Vec<f64> = shares.iter().map(count).collect();
                blend(shares, &samples, |(_, share)| share);
            }
        }
        flow.entries = entries;
        flow.solve(model, &odds);
        flow
    }

    /// For each edge, the share of its block's runs that take it.
    fn odds(&self, code: &Code) -> Vec<f64> {
        let mut odds = self.edges.clone();
        for block in 0..code.blocks.len() {
            let own = &mut odds[edges_of(code, block)];
            let all = own.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            own.iter_mut().for_each(|count| *count /= all);
        }
        odds
    }

    /// Sends the entries through the blocks. Each loop is first run once alone, from the innermost,
    /// to find how often it repeats. No block gets more than it has over all callers.
    fn solve(&mut self, model: &Model, odds: &[f64]) {
        let Model { code, graph, .. } = model;
        let mut members: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        for &block in &graph.order {
            (graph.loops(block)).for_each(|header| members.entry(header).or_default().push(block));
        }
        let mut repeats = vec![1.0; code.blocks.len()];
        let run =
            |flow: &mut Self, blocks: &[u32], entries: f64, repeats: &[f64], is_last: bool| {
                for &block in blocks {
                    let forward = (graph.predecessors[block as usize].iter())
                        .filter(|&&(from, _)| !graph.is_backward(from, block))
                        .map(|&(_, edge)| flow.edges[edge as usize]);
                    let arrivals = if block == blocks[0] {
                        entries
                    } else {
                        forward.sum()
                    };
                    let mut count = arrivals * repeats[block as usize];
                    if is_last {
                        count = count.min(model.flow.blocks[block as usize]);
                    }
                    flow.blocks[block as usize] = count;
                    edges_of(code, block as usize)
                        .for_each(|edge| flow.edges[edge] = count * odds[edge]);
                }
            };
        for header in graph.order.iter().rev() {
            if let Some(blocks) = members.get(header) {
                run(self, blocks, 1.0, &repeats, false);
                let backward = (graph.predecessors[*header as usize].iter())
                    .filter(|&&(from, _)| graph.dominates(*header, from))
                    .map(|&(_, edge)| self.edges[edge as usize]);
                repeats[*header as usize] = 1.0 / (1.0 - backward.sum::<f64>()).max(1e-9);
            }
        }
        run(self, &graph.order, self.entries, &repeats, true);
    }

    fn scale(&mut self, factor: f64) {
        let counts = self.edges.iter_mut().chain(&mut self.blocks);
        counts
            .chain([&mut self.entries])
            .for_each(|count| *count *= factor);
    }

    /// Adds another copy's flow to a sum, in which calls are counts and blocks are left out.
    pub fn add_to(&self, model: &Model, sum: &mut Self) {
        sum.edges.resize(self.edges.len(), 0.0);
        sum.entries += self.entries;
        (sum.edges.iter_mut().zip(&self.edges)).for_each(|(sum, count)| *sum += count);
        for (&site, shares) in &self.calls {
            let count = self.at_site(model, site);
            for &(destination, share) in shares {
                add_share(
                    sum.calls.entry(site).or_default(),
                    destination,
                    share * count,
                );
            }
        }
    }

    /// What is left of the flow after a sum of copies, but at least the share `remnant` of it.
    pub fn without(&self, model: &Model, taken: Option<&Self>, remnant: f64) -> Self {
        let mut flow = self.clone();
        let Some(taken) = taken else {
            return flow;
        };
        let rest = |count: f64, taken: f64| (count - taken).max(count * remnant);
        flow.entries = rest(self.entries, taken.entries);
        for (count, &taken) in flow.edges.iter_mut().zip(&taken.edges) {
            *count = rest(*count, taken);
        }
        // Errors in the estimates would otherwise leave busy blocks in a function that few calls reach.
        let odds = flow.odds(&model.code);
        flow.count_blocks(&model.code);
        let most = flow.blocks.clone();
        flow.solve(model, &odds);
        (flow.blocks.iter_mut().zip(most)).for_each(|(count, most)| *count = count.min(most));
        for (site, taken) in &taken.calls {
            let count = self.at_site(model, *site);
            let shares = flow.calls.entry(*site).or_default();
            for (destination, share) in shares.iter_mut() {
                let taken = taken.iter().find(|at| at.0 == *destination);
                *share = rest(*share * count, taken.map_or(0.0, |at| at.1));
            }
            normalize(shares);
        }
        flow
    }

    pub fn at_site(&self, model: &Model, site: u32) -> f64 {
        self.blocks[model.sites[site as usize].block as usize]
    }

    /// Where the calls of an indirect site go, with the most frequent first.
    pub fn seen(&self, model: &Model, site: u32) -> Seen {
        let count = self.at_site(model, site);
        let mut seen = Seen {
            site,
            calls: count.ceil() as u64,
            ..Seen::default()
        };
        for &(destination, share) in self.calls.get(&site).into_iter().flatten() {
            let weight = (share * count) as u64;
            match seen
                .targets
                .iter_mut()
                .find(|at| Some(at.0) == destination.function)
            {
                Some((_, sum)) => *sum += weight,
                None => seen
                    .targets
                    .extend(destination.function.map(|id| (id, weight))),
            }
            seen.vtables
                .extend(destination.vtable.map(|(id, offset)| (id, offset, weight)));
        }
        seen.targets
            .sort_by_key(|target| std::cmp::Reverse(target.1));
        seen.vtables
            .sort_by_key(|vtable| std::cmp::Reverse(vtable.2));
        seen
    }

    pub fn weights(&self, model: &Model, heat: Heat) -> Weights {
        let odds = self.odds(&model.code).into_iter();
        Weights {
            entry: (self.entries.ceil() as u64).max(1),
            edges: odds
                .map(|odds| (odds * WEIGHT_SCALE).ceil() as u32)
                .collect(),
            unpredictable: model.unpredictable.clone(),
            heat,
        }
    }
}

fn normalize(shares: &mut [(Destination, f64)]) {
    let all = shares
        .iter()
        .map(|at| at.1)
        .sum::<f64>()
        .max(f64::MIN_POSITIVE);
    shares.iter_mut().for_each(|(_, share)| *share /= all);
}
