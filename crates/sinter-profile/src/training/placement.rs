//! Chooses as few and as cold places for probes as will determine every count.
//!
//! Each block is two nodes, its start and its end, and one more node stands for leaving the function.
//! As much flows into a node as out of it, so the arcs of a spanning forest need no probe: the rest
//! determine them. The forest takes the hottest arcs first. [`Entry`] lists the ways to count entries.

use disjoint::DisjointSet;
use serde::{Deserialize, Serialize};
use sinter_runtime::protocol::sum_slot;

use crate::Shape;

/// A probe on an edge needs a block of its own, and often one more jump.
const EDGE_COST: f64 = 1.3;
/// A probe is cold if fewer than this share of the function's entries reach it.
const COLD_SHARE: f64 = 3e-4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probe {
    /// At the start of a block, so that it never comes after a tail call.
    Block(u32),
    /// Before an indirect call. It also reports the target and the vtable.
    Site(u32),
    /// After a block without calls that branches to itself or to one other. It also reports how
    /// often the block was repeated, so that the loop has no probe and can still be vectorized.
    Loop(u32),
    Edge(u32),
}

/// How a function's entries are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// By its first probe.
    #[default]
    Probed,
    /// As the sum of the probes that it can reach first. On the way to those it calls nothing that
    /// might run a probe or fail to return, so the sum is exact and a burst is unambiguous.
    Summed,
    /// As the sum of the blocks that call it. It has one path without probes, and the rest is cold.
    Silent,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub entry: Entry,
    /// Those within blocks come first, in the function's order.
    pub probes: Vec<Probe>,
    /// The edges that can't be taken.
    pub dead_edges: Vec<u32>,
}

/// What is expected of a function.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub entries: f64,
    /// How often each edge is taken, in the same unit. `None` promises that it never is.
    pub edges: Vec<Option<f64>>,
    /// Whether each site is indirect.
    pub indirect_sites: Vec<bool>,
    /// Whether each block ends in a computed jump, which leaves no room for the probe of a loop.
    pub indirect_branches: Vec<bool>,
}

pub(super) fn start(block: u32) -> usize {
    2 * block as usize
}

pub(super) fn end(block: u32) -> usize {
    2 * block as usize + 1
}

pub(super) fn exit(shape: &Shape) -> usize {
    2 * shape.blocks.len()
}

impl Placement {
    /// One whose first probe counts entries.
    pub fn new(shape: &Shape, estimate: &Estimate) -> Self {
        Self::with_costs(shape, estimate, None).0
    }

    /// One without a probe at the entry, if the function has just one path that isn't cold.
    pub(super) fn silent(shape: &Shape, estimate: &Estimate) -> Option<Self> {
        let (mut placement, costs) = Self::with_costs(shape, estimate, None);
        let is_silent = placement.probes.remove(0) == Probe::Block(0)
            && costs[1..]
                .iter()
                .all(|&cost| cost < COLD_SHARE * estimate.entries);
        placement.entry = Entry::Silent;
        is_silent.then_some(placement)
    }

    /// The cheapest in which each call of the function runs a probe. A site is *harmless* if its
    /// call always returns and runs no probe.
    pub(super) fn audible(shape: &Shape, estimate: &Estimate, harmless: &[bool]) -> Self {
        let [(probed, probed_costs), (summed, summed_costs)] =
            [None, Some(harmless)].map(|harmless| Self::with_costs(shape, estimate, harmless));
        let total = |costs: Vec<f64>| costs.into_iter().sum::<f64>();
        let starts_with_probe = summed.probes.first().and_then(|it| it.block(shape)) == Some(0);
        match total(summed_costs) < total(probed_costs) && !starts_with_probe {
            true => summed,
            false => probed,
        }
    }

    /// Also gives how often each probe should run, with that of the entry first. Entries are summed
    /// if it is told which sites are harmless.
    fn with_costs(
        shape: &Shape,
        estimate: &Estimate,
        harmless: Option<&[bool]>,
    ) -> (Self, Vec<f64>) {
        let count = shape.blocks.len();
        let all = || (0u32..).zip(shape.edges()).zip(&estimate.edges);
        let live = || all().filter_map(|((edge, ends), &runs)| Some((edge, ends, runs?)));
        let (mut ways_in, mut ways_out) = (vec![0u32; count], vec![0u32; count]);
        for (_, (from, _), _) in live() {
            ways_out[from as usize] += 1;
        }
        let is_loop: Vec<bool> = (0..count as u32)
            .map(|block| {
                ways_out[block as usize] == 2
                    && !estimate.indirect_branches[block as usize]
                    && is_simple_loop(shape, block)
            })
            .collect();
        let live = || live().filter(|&(_, (from, to), _)| from != to || !is_loop[from as usize]);
        let mut runs_of = vec![0.0; count];
        runs_of[0] = estimate.entries;
        for (_, (_, to), runs) in live() {
            ways_in[to as usize] += 1;
            runs_of[to as usize] += runs;
        }

        let mut trees = Trees::new(shape);
        let mut probes: Vec<(f64, Probe)> = Vec::new();
        let mut arcs: Vec<(f64, Probe, usize, usize)> = Vec::new();
        for (block, runs) in (0..).zip(runs_of) {
            let (before, sites) = (probes.len(), shape.sites_in(block));
            let is_indirect = |site: &u32| estimate.indirect_sites[*site as usize];
            let may_harm = |site: u32| !harmless.is_some_and(|it| it[site as usize]);
            let first_indirect = sites.clone().find(is_indirect);
            let calls_first = first_indirect.is_some_and(|site| (sites.start..site).any(may_harm));
            let counts_entries = harmless.is_none() || first_indirect.is_some();
            if block == 0 && counts_entries && first_indirect != Some(sites.start) {
                probes.push((runs, Probe::Block(0)));
            }
            probes.extend(
                sites
                    .clone()
                    .filter(is_indirect)
                    .map(|site| (runs, Probe::Site(site))),
            );
            probes.extend(is_loop[block as usize].then_some((runs, Probe::Loop(block))));
            if probes.len() == before {
                arcs.push((runs, Probe::Block(block), start(block), end(block)));
            }
            trees.is_remote[start(block)] = calls_first && block > 0;
            trees.is_remote[end(block)] = sites.clone().any(may_harm);
        }
        for (block, data) in (0..).zip(&shape.blocks) {
            if data.successors.is_empty() {
                trees.join(end(block), exit(shape));
            }
        }
        for (edge, (from, to), runs) in live() {
            // Such an edge is in line with a block, which is the better place for a probe.
            let is_only_way_out = ways_out[from as usize] == 1 || is_loop[from as usize];
            if is_only_way_out || ways_in[to as usize] == 1 {
                trees.join(end(from), start(to));
            } else {
                arcs.push((runs * EDGE_COST, Probe::Edge(edge), end(from), start(to)));
            }
        }
        arcs.sort_by(|left, right| right.0.total_cmp(&left.0));
        arcs.retain(|&(_, _, from, to)| !trees.join(from, to));
        probes.extend(arcs.iter().map(|&(runs, probe, ..)| (runs, probe)));
        probes.sort_by_key(|&(_, probe)| probe.rank(shape));
        let (costs, probes) = probes.into_iter().unzip();
        let dead_edges = all().filter(|(_, runs)| runs.is_none());
        let placement = Self {
            entry: harmless.map_or(Entry::Probed, |_| Entry::Summed),
            probes,
            dead_edges: dead_edges.map(|((edge, _), _)| edge).collect(),
        };
        (placement, costs)
    }

    /// Each probe with its slot, if the function's slots start at `first`.
    pub fn slots(&self, first: u32) -> impl Iterator<Item = (u32, Probe)> {
        self.probes.iter().scan(first, |next, &probe| {
            Some((std::mem::replace(next, probe.next_slot(*next)), probe))
        })
    }

    /// The first slot after those of the function.
    pub fn end(&self, first: u32) -> u32 {
        (self.probes.iter()).fold(first, |slot, probe| probe.next_slot(slot))
    }

    pub(super) fn fits(&self, shape: &Shape) -> bool {
        let (blocks, edges) = (shape.blocks.len(), shape.edges().count());
        let exists = |&probe: &Probe| match probe {
            Probe::Block(block) => (block as usize) < blocks,
            Probe::Loop(block) => (block as usize) < blocks && is_simple_loop(shape, block),
            Probe::Site(site) => (site as usize) < shape.sites.len(),
            Probe::Edge(edge) => (edge as usize) < edges,
        };
        self.probes.iter().all(exists)
            && self
                .probes
                .is_sorted_by(|left, right| left.rank(shape) < right.rank(shape))
            && blocks > 0
            && self.dead_edges.iter().all(|&edge| (edge as usize) < edges)
    }
}

/// The forest so far.
struct Trees {
    sets: DisjointSet,
    /// By root, whether a tree holds the exit or a call that may do harm. The entry can't join it.
    is_remote: Vec<bool>,
}

impl Trees {
    fn new(shape: &Shape) -> Self {
        Self {
            sets: DisjointSet::with_len(exit(shape) + 1),
            is_remote: (0..=exit(shape)).map(|node| node == exit(shape)).collect(),
        }
    }

    /// Returns whether an arc between these nodes may go without a probe.
    fn join(&mut self, from: usize, to: usize) -> bool {
        let roots = [from, to].map(|node| self.sets.root_of(node));
        let is_remote = roots.iter().any(|&root| self.is_remote[root]);
        if is_remote && roots.contains(&self.sets.root_of(start(0))) || !self.sets.join(from, to) {
            return false;
        }
        self.is_remote[self.sets.root_of(from)] = is_remote;
        true
    }
}

fn is_simple_loop(shape: &Shape, block: u32) -> bool {
    matches!(shape.blocks[block as usize].successors[..], [a, b] if (a == block) != (b == block))
        && shape.sites_in(block).is_empty()
}

impl Probe {
    pub(super) fn block(self, shape: &Shape) -> Option<u32> {
        match self {
            Self::Block(block) | Self::Loop(block) => Some(block),
            Self::Site(site) => Some(shape.sites[site as usize].block),
            Self::Edge(_) => None,
        }
    }

    fn rank(self, shape: &Shape) -> (u32, u32) {
        match self {
            Self::Block(block) | Self::Loop(block) => (block, 0),
            Self::Site(site) => (shape.sites[site as usize].block, site + 1),
            Self::Edge(edge) => (u32::MAX, edge),
        }
    }

    fn next_slot(self, slot: u32) -> u32 {
        match self {
            Self::Loop(_) => sum_slot(slot) + 2,
            _ => slot + 1,
        }
    }
}
