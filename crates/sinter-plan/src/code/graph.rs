//! The predecessors, dominators and natural loops of a function's blocks.

use super::Code;

const NONE: u32 = u32::MAX;

#[derive(Debug)]
pub struct Graph {
    /// For each block, the block and the edge of each way into it from a block that can run.
    pub predecessors: Vec<Vec<(u32, u32)>>,
    /// The blocks that can run, in reverse postorder.
    pub order: Vec<u32>,
    /// Each block's position in `order`.
    rank: Vec<u32>,
    dominators: Vec<u32>,
    /// The blocks that each dominates take these positions in a preorder of the dominator tree.
    spans: Vec<(u32, u32)>,
    /// For each block, the header of the innermost loop around it. A header has the next loop out.
    enclosing: Vec<u32>,
    is_header: Vec<bool>,
    depths: Vec<u32>,
}

impl Graph {
    pub fn new(code: &Code) -> Self {
        let count = code.blocks.len();
        let mut graph = Self {
            predecessors: vec![Vec::new(); count],
            order: reverse_postorder(code),
            rank: vec![NONE; count],
            dominators: vec![NONE; count],
            spans: vec![(NONE, 1); count],
            enclosing: vec![NONE; count],
            is_header: vec![false; count],
            depths: vec![0; count],
        };
        for (rank, &block) in (0..).zip(&graph.order) {
            graph.rank[block as usize] = rank;
            for edge in code.blocks[block as usize].edges.clone() {
                graph.predecessors[code.edges[edge as usize] as usize].push((block, edge));
            }
        }
        graph.find_dominators();
        graph.find_loops();
        graph
    }

    pub fn can_run(&self, block: u32) -> bool {
        self.rank[block as usize] != NONE
    }

    /// Whether an edge closes a cycle, be it a natural loop or not.
    pub fn is_backward(&self, from: u32, to: u32) -> bool {
        self.rank[to as usize] <= self.rank[from as usize]
    }

    /// A block dominates itself. One that can't run dominates nothing.
    pub fn dominates(&self, above: u32, below: u32) -> bool {
        let (start, length) = self.spans[above as usize];
        start != NONE && self.spans[below as usize].0.wrapping_sub(start) < length
    }

    /// The headers of the natural loops that hold a block, from the innermost.
    pub fn loops(&self, block: u32) -> impl Iterator<Item = u32> {
        let outer = |&block: &u32| Some(self.enclosing[block as usize]).filter(|&at| at != NONE);
        std::iter::successors(Some(block), outer).filter(|&block| self.is_header[block as usize])
    }

    pub fn loop_depth(&self, block: u32) -> u32 {
        self.depths[block as usize]
    }

    fn find_dominators(&mut self) {
        self.dominators[0] = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.order[1..] {
                let known = self.predecessors[block as usize].iter().rev();
                let common = known
                    .map(|&(from, _)| from)
                    .filter(|&from| self.dominators[from as usize] != NONE)
                    .reduce(|left, right| self.common_dominator(left, right))
                    .unwrap_or(NONE);
                changed |=
                    std::mem::replace(&mut self.dominators[block as usize], common) != common;
            }
        }
        for &block in self.order[1..].iter().rev() {
            self.spans[self.dominators[block as usize] as usize].1 += self.spans[block as usize].1;
        }
        let mut next_free = vec![1; self.spans.len()];
        self.spans[0].0 = 0;
        for &block in &self.order[1..] {
            let (block, above) = (block as usize, self.dominators[block as usize] as usize);
            self.spans[block].0 = next_free[above];
            next_free[block] = next_free[above] + 1;
            next_free[above] += self.spans[block].1;
        }
    }

    fn common_dominator(&self, mut left: u32, mut right: u32) -> u32 {
        while left != right {
            if self.rank[left as usize] > self.rank[right as usize] {
                left = self.dominators[left as usize];
            } else {
                right = self.dominators[right as usize];
            }
        }
        left
    }

    /// Inner loops come first, and each then counts as its header alone.
    fn find_loops(&mut self) {
        let mut outermost: Vec<u32> = (0..self.rank.len() as u32).collect();
        for &header in self.order.iter().rev() {
            let sources = |block: u32| self.predecessors[block as usize].iter().map(|way| way.0);
            let mut pending: Vec<u32> = sources(header)
                .filter(|&from| self.dominates(header, from))
                .collect();
            self.is_header[header as usize] = !pending.is_empty();
            while let Some(mut block) = pending.pop() {
                while outermost[block as usize] != block {
                    let next = outermost[block as usize];
                    outermost[block as usize] = outermost[next as usize];
                    block = next;
                }
                if block != header {
                    (outermost[block as usize], self.enclosing[block as usize]) = (header, header);
                    pending.extend(sources(block));
                }
            }
        }
        for block in self.order.iter().map(|&block| block as usize) {
            let around = self
                .depths
                .get(self.enclosing[block] as usize)
                .unwrap_or(&0);
            self.depths[block] = around + u32::from(self.is_header[block]);
        }
    }
}

fn reverse_postorder(code: &Code) -> Vec<u32> {
    let mut is_seen = vec![false; code.blocks.len()];
    is_seen[0] = true;
    let (mut order, mut stack) = (Vec::new(), vec![(0, code.successors(0).iter())]);
    while let Some((block, successors)) = stack.last_mut() {
        match successors.find(|&&next| !std::mem::replace(&mut is_seen[next as usize], true)) {
            Some(&next) => stack.push((next, code.successors(next).iter())),
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}
