//! The order of the blocks, their dominators, and the part of the graph that a problem needs.

use index_vec::{IndexVec, index_vec};

use crate::lists::Lists;
use crate::{BlockId, Function};

const UNREACHED: u32 = u32::MAX;
pub const ENTRY: BlockId = BlockId::from_raw_unchecked(0);

pub struct Graph {
    /// The reachable blocks in reverse postorder: only an edge that closes a cycle points back.
    pub order: Vec<BlockId>,
    rank: IndexVec<BlockId, u32>,
    pub successors: Lists<BlockId, BlockId>,
    /// The reachable ones, by rank.
    predecessors: Lists<BlockId, BlockId>,
    /// How many of a block's predecessors rank before it.
    forward: IndexVec<BlockId, u32>,
    dominator: IndexVec<BlockId, BlockId>,
    /// A block's number in a preorder of the dominator tree, and the size of its subtree.
    subtree: IndexVec<BlockId, (u32, u32)>,
}

impl Graph {
    pub fn new(function: &Function) -> Graph {
        let count = function.blocks.len();
        let successors = Lists::grouped(count, function.edges.iter().copied());
        let order = reverse_postorder(&successors, count);
        let mut rank = index_vec![UNREACHED; count];
        for (position, &block) in order.iter().enumerate() {
            rank[block] = position as u32;
        }
        let mut edges = Vec::with_capacity(function.edges.len());
        for &from in &order {
            edges.extend(successors[from].iter().map(|&to| (to, from)));
        }
        let predecessors = Lists::grouped(count, edges.iter().copied());
        let forward = (function.blocks.indices())
            .map(|block| {
                predecessors[block].partition_point(|&from| rank[from] < rank[block]) as u32
            })
            .collect();
        let mut graph = Graph {
            order,
            rank,
            successors,
            predecessors,
            forward,
            dominator: index_vec![ENTRY; count],
            subtree: index_vec![(UNREACHED, 1); count],
        };
        graph.find_dominators();
        graph.number_subtrees();
        graph
    }

    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.rank[block] != UNREACHED
    }

    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block]
    }

    /// The predecessors that come earlier in [`order`](Self::order).
    pub fn earlier(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block][..self.forward[block] as usize]
    }

    /// The predecessors whose edges close cycles.
    pub fn later(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block][self.forward[block] as usize..]
    }

    /// Whether every path to `block` passes `dominator`, which must be reachable.
    pub fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        let (first, size) = self.subtree[dominator];
        self.subtree[block].0.wrapping_sub(first) < size
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        for round in 0.. {
            let has_cycles = || {
                self.order
                    .iter()
                    .any(|&block| !self.later(block).is_empty())
            };
            let mut changed = false;
            let needs_more = round == 0 && has_cycles();
            for &block in &self.order[1..] {
                let known = match round {
                    0 => self.earlier(block),
                    _ => self.predecessors(block),
                };
                // From the last, so that many edges out of one chain cost one walk up it.
                let found = (known.iter().rev().copied()).reduce(|mut one, mut other| {
                    while one != other {
                        if self.rank[one] > self.rank[other] {
                            one = self.dominator[one];
                        } else {
                            other = self.dominator[other];
                        }
                    }
                    one
                });
                let found = found.unwrap_or(ENTRY);
                changed |= std::mem::replace(&mut self.dominator[block], found) != found;
            }
            if !(needs_more || changed && round > 0) {
                return;
            }
        }
    }

    fn number_subtrees(&mut self) {
        for &block in self.order[1..].iter().rev() {
            self.subtree[self.dominator[block]].1 += self.subtree[block].1;
        }
        let mut next: IndexVec<BlockId, u32> = index_vec![1; self.rank.len()];
        self.subtree[ENTRY].0 = 0;
        for &block in &self.order[1..] {
            let first = next[self.dominator[block]];
            next[self.dominator[block]] += self.subtree[block].1;
            self.subtree[block].0 = first;
            next[block] = first + 1;
        }
    }

    fn common_dominator(&self, blocks: impl Iterator<Item = BlockId> + Clone) -> Option<BlockId> {
        let blocks = blocks.filter(|&block| self.is_reachable(block));
        let last = blocks.clone().max_by_key(|&block| self.subtree[block].0)?;
        let mut found = blocks.min_by_key(|&block| self.subtree[block].0)?;
        while !self.dominates(found, last) {
            found = self.dominator[found];
        }
        Some(found)
    }
}

fn reverse_postorder(successors: &Lists<BlockId, BlockId>, count: usize) -> Vec<BlockId> {
    let mut order = Vec::with_capacity(count);
    let mut seen: IndexVec<BlockId, bool> = index_vec![false; count];
    seen[ENTRY] = true;
    let mut stack = vec![(ENTRY, successors[ENTRY].iter())];
    while let Some((block, rest)) = stack.last_mut() {
        match rest.find(|&&next| !seen[next]) {
            Some(&next) => {
                seen[next] = true;
                stack.push((next, successors[next].iter()));
            }
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

/// Finds regions, and keeps its scratch space between them.
pub struct Regions<'a> {
    graph: &'a Graph,
    taken: IndexVec<BlockId, bool>,
    blocks: Vec<BlockId>,
}

impl<'a> Regions<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Regions {
            graph,
            taken: index_vec![false; graph.rank.len()],
            blocks: Vec::new(),
        }
    }

    /// The blocks through which what is assigned in `sources` can reach `uses`, in the graph's order.
    ///
    /// The first dominates the sources, so nothing is assigned on some path to it and nothing is
    /// known at its start. Every predecessor of the others is in the region.
    pub fn between(
        &mut self,
        sources: impl Iterator<Item = BlockId> + Clone,
        uses: impl Iterator<Item = BlockId>,
    ) -> &[BlockId] {
        let graph = self.graph;
        let Some(head) = graph.common_dominator(sources) else {
            return &[];
        };
        self.below(head, uses);
        let mut next = 1;
        while let Some(&block) = self.blocks.get(next) {
            next += 1;
            for &predecessor in graph.predecessors(block) {
                self.take(predecessor);
            }
        }
        if self.blocks.len() * 8 > graph.order.len().max(32) {
            self.blocks.clear();
            let all = graph.order.iter();
            self.blocks.extend(all.filter(|&&block| self.taken[block]));
        } else {
            self.blocks.sort_unstable_by_key(|&block| graph.rank[block]);
        }
        &self.blocks
    }

    /// `head`, which must be reachable, and then the `uses` that it dominates, in any order.
    pub fn below(&mut self, head: BlockId, uses: impl Iterator<Item = BlockId>) -> &[BlockId] {
        let graph = self.graph;
        for block in self.blocks.drain(..) {
            self.taken[block] = false;
        }
        self.take(head);
        (uses.filter(|&block| graph.dominates(head, block))).for_each(|block| self.take(block));
        &self.blocks
    }

    fn take(&mut self, block: BlockId) {
        if !std::mem::replace(&mut self.taken[block], true) {
            self.blocks.push(block);
        }
    }
}
