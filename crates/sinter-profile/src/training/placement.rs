//! Chooses as few and as cold places for probes as will determine every count.
//!
//! Each block is two nodes, its start and its end, and one more node stands for leaving the function.
//! As much flows into a node as out of it, so the arcs of a spanning forest need no probe: the rest
//! determine them. The forest takes the hottest arcs first.

use disjoint::DisjointSet;
use serde::{Deserialize, Serialize};
use sinter_runtime::protocol::sum_slot;

use crate::Shape;

/// A probe on an edge needs a block of its own, and often one more jump.
const EDGE_COST: f64 = 1.3;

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// Those within blocks come first, in the function's order. The very first counts entries.
    pub probes: Vec<Probe>,
    /// The edges that can't be taken.
    pub dead_edges: Vec<u32>,
}

/// What is expected of a function.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    /// How often each edge is taken, in any unit. `None` promises that it never is.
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
    pub fn new(shape: &Shape, estimate: &Estimate) -> Self {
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
        for (_, (_, to), runs) in live() {
            ways_in[to as usize] += 1;
            runs_of[to as usize] += runs;
        }

        let mut probes = Vec::new();
        let mut joined = DisjointSet::with_len(exit(shape) + 1);
        let mut arcs: Vec<(f64, Probe, usize, usize)> = Vec::new();
        for block in 0..count as u32 {
            let (before, sites) = (probes.len(), shape.sites_in(block));
            let is_indirect = |site: &u32| estimate.indirect_sites[*site as usize];
            if block == 0 && !sites.clone().next().is_some_and(|site| is_indirect(&site)) {
                probes.push(Probe::Block(0));
            }
            probes.extend(sites.filter(is_indirect).map(Probe::Site));
            probes.extend(is_loop[block as usize].then_some(Probe::Loop(block)));
            if probes.len() == before {
                let runs = runs_of[block as usize];
                arcs.push((runs, Probe::Block(block), start(block), end(block)));
            }
            if shape.blocks[block as usize].successors.is_empty() {
                joined.join(end(block), exit(shape));
            }
        }
        for (edge, (from, to), runs) in live() {
            // Such an edge is in line with a block, which is the better place for a probe.
            let is_only_way_out = ways_out[from as usize] == 1 || is_loop[from as usize];
            if is_only_way_out || ways_in[to as usize] == 1 {
                joined.join(end(from), start(to));
            } else {
                arcs.push((runs * EDGE_COST, Probe::Edge(edge), end(from), start(to)));
            }
        }
        arcs.sort_by(|left, right| right.0.total_cmp(&left.0));
        arcs.retain(|&(_, _, from, to)| !joined.join(from, to));
        probes.extend(arcs.iter().map(|&(_, probe, ..)| probe));
        probes.sort_by_key(|&probe| probe.rank(shape));
        let dead_edges = all().filter(|(_, runs)| runs.is_none());
        Self {
            probes,
            dead_edges: dead_edges.map(|((edge, _), _)| edge).collect(),
        }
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
            && self.probes.first().and_then(|probe| probe.block(shape)) == Some(0)
            && self.dead_edges.iter().all(|&edge| (edge as usize) < edges)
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
