//! The arcs of a function that have no probe. They form a forest, so the probes' counts determine
//! theirs, and there is at most one way along them from one probe to the next.

use super::placement::{end, exit, start};
use super::{Placement, Probe};
use crate::{Counts, Shape};

#[derive(Clone, Copy, Debug)]
enum Arc {
    Body(u32),
    Edge(u32),
    Exit,
}

#[derive(Clone, Copy, Debug)]
struct Link {
    node: usize,
    arc: Arc,
    /// The arc points to `node`.
    is_outward: bool,
}

/// Something that happens between two probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Passage {
    Site(u32),
    Edge(u32),
}

#[derive(Debug)]
pub struct Forest<'f> {
    shape: &'f Shape,
    probes: &'f [Probe],
    /// Where each edge starts and ends.
    pub(super) edges: Vec<(u32, u32)>,
    /// The number of each block's first edge.
    first_edges: Vec<u32>,
    /// The way from each node towards its root.
    parents: Vec<Option<Link>>,
    depths: Vec<u32>,
    /// The nodes, each after its parent.
    order: Vec<usize>,
    /// For each node with just one arc out of it, that arc, if it has no probe.
    only_ways: Vec<Option<Link>>,
}

impl<'f> Forest<'f> {
    pub fn new(shape: &'f Shape, placement: &'f Placement) -> Self {
        let nodes = exit(shape) + 1;
        let degrees = shape
            .blocks
            .iter()
            .map(|block| block.successors.len() as u32);
        let mut forest = Self {
            shape,
            probes: &placement.probes,
            edges: shape.edges().collect(),
            first_edges: degrees
                .scan(0, |next, n| Some(std::mem::replace(next, *next + n)))
                .collect(),
            parents: vec![None; nodes],
            depths: vec![u32::MAX; nodes],
            order: Vec::with_capacity(nodes),
            only_ways: vec![None; nodes],
        };
        let mut links = vec![Vec::new(); nodes];
        for (arc, from, to) in forest.arcs(placement) {
            let link = |node, is_outward| Link {
                node,
                arc,
                is_outward,
            };
            links[from].push(link(to, true));
            links[to].push(link(from, false));
            if from % 2 == 0 || shape.blocks[from / 2].successors.len() == 1 {
                forest.only_ways[from] = Some(link(to, true));
            }
        }
        // What enters a tree and never leaves it ends up at the root, so the exit must be one.
        // The entry is the next, and what leaves its tree is what entered.
        for root in std::iter::once(exit(shape)).chain(0..nodes) {
            forest.grow(root, &links);
        }
        forest
    }

    fn arcs(&self, placement: &Placement) -> Vec<(Arc, usize, usize)> {
        let mut is_whole = vec![true; self.shape.blocks.len()];
        let mut is_free = vec![true; self.edges.len()];
        for &edge in &placement.dead_edges {
            is_free[edge as usize] = false;
        }
        for &probe in self.probes {
            (probe.block(self.shape).iter()).for_each(|&block| is_whole[block as usize] = false);
            match probe {
                Probe::Edge(edge) => is_free[edge as usize] = false,
                Probe::Loop(block) => is_free[self.loop_edge(block) as usize] = false,
                _ => {}
            }
        }
        let mut arcs = Vec::new();
        for (block, data) in (0..).zip(&self.shape.blocks) {
            let body = (Arc::Body(block), start(block), end(block));
            arcs.extend(is_whole[block as usize].then_some(body));
            let leaving = (Arc::Exit, end(block), exit(self.shape));
            arcs.extend(data.successors.is_empty().then_some(leaving));
        }
        for (edge, &(from, to)) in (0..).zip(&self.edges) {
            arcs.extend(is_free[edge as usize].then_some((Arc::Edge(edge), end(from), start(to))));
        }
        arcs
    }

    fn grow(&mut self, root: usize, links: &[Vec<Link>]) {
        if self.depths[root] != u32::MAX {
            return;
        }
        self.depths[root] = 0;
        let mut next = self.order.len();
        self.order.push(root);
        while let Some(&node) = self.order.get(next) {
            next += 1;
            for link in &links[node] {
                if self.depths[link.node] == u32::MAX {
                    self.depths[link.node] = self.depths[node] + 1;
                    self.parents[link.node] = Some(Link {
                        node,
                        arc: link.arc,
                        is_outward: !link.is_outward,
                    });
                    self.order.push(link.node);
                }
            }
        }
    }

    /// The edge by which a block branches to itself.
    pub(super) fn loop_edge(&self, block: u32) -> u32 {
        let first = self.first_edges[block as usize];
        first + u32::from(self.edges[first as usize].1 != block)
    }

    /// Whether the probe at `index` is followed by another in its block.
    fn is_followed(&self, index: usize) -> bool {
        let block = |index: usize| self.probes.get(index)?.block(self.shape);
        block(index).is_some() && block(index) == block(index + 1)
    }

    /// The node that leads to a probe, unless another probe does.
    fn node_before(&self, index: usize) -> Option<usize> {
        match self.probes[index] {
            Probe::Edge(edge) => Some(end(self.edges[edge as usize].0)),
            _ if index > 0 && self.is_followed(index - 1) => None,
            probe => probe.block(self.shape).map(start),
        }
    }

    /// The node that a probe leads to, unless it leads to another probe.
    fn node_after(&self, index: usize) -> Option<usize> {
        match self.probes[index] {
            Probe::Edge(edge) => Some(start(self.edges[edge as usize].1)),
            _ if self.is_followed(index) => None,
            probe => probe.block(self.shape).map(end),
        }
    }

    /// Entries and edges, from what each probe counted and, for that of a loop, what it added up.
    ///
    /// A frame that was abandoned, or is still live, counts as if it had finished along the forest.
    /// That may be against an arc, so a count can be one too low as well as one too high.
    pub fn recover(&self, probes: &[(u64, u64)]) -> Counts {
        self.recover_with(0, probes)
    }

    /// The same, with the calls of a silent function.
    pub(super) fn recover_with(&self, calls: u64, probes: &[(u64, u64)]) -> Counts {
        let mut edges = vec![0i128; self.edges.len()];
        let mut surplus = vec![0i128; self.parents.len()];
        surplus[start(0)] = calls.into();
        for (index, &(count, repeats)) in probes.iter().enumerate() {
            let count = i128::from(count);
            (self.node_before(index).iter()).for_each(|&node| surplus[node] -= count);
            (self.node_after(index).iter()).for_each(|&node| surplus[node] += count);
            match self.probes[index] {
                Probe::Edge(edge) => edges[edge as usize] = count,
                Probe::Loop(block) => edges[self.loop_edge(block) as usize] = repeats.into(),
                _ => {}
            }
        }
        for &node in self.order.iter().rev() {
            if let Some(link) = self.parents[node] {
                let flow = surplus[node];
                surplus[link.node] += flow;
                if let Arc::Edge(edge) = link.arc {
                    edges[edge as usize] = if link.is_outward { flow } else { -flow };
                }
            }
        }
        let clamp = |count: i128| count.clamp(0, u64::MAX.into()) as u64;
        let taken = (0..).zip(edges).filter(|&(_, count)| count > 0);
        Counts {
            entries: match self.parents[start(0)] {
                Some(_) => calls,
                None => clamp(i128::from(calls) - surplus[start(0)]),
            },
            edges: taken.map(|(edge, count)| (edge, clamp(count))).collect(),
            ..Counts::default()
        }
    }

    /// What lies between two probes, if the one can lead straight to the other. `None` stands for the
    /// function's entry and for its exit.
    pub(super) fn path(&self, from: Option<usize>, to: Option<usize>) -> Option<Vec<Passage>> {
        let mut path = from.map_or(Vec::new(), |from| self.sites_after(from));
        let Some(mut first) = from.map_or(Some(start(0)), |from| self.node_after(from)) else {
            return (to == from.map(|from| from + 1)).then_some(path);
        };
        let mut last = to.map_or(Some(exit(self.shape)), |to| self.node_before(to))?;
        let mut backwards = Vec::new();
        while first != last {
            if self.depths[first] >= self.depths[last] {
                let link = self.parents[first].filter(|link| link.is_outward)?;
                self.pass(link.arc, &mut path);
                first = link.node;
            } else {
                let link = self.parents[last].filter(|link| !link.is_outward)?;
                backwards.push(link.arc);
                last = link.node;
            }
        }
        (backwards.iter().rev()).for_each(|&arc| self.pass(arc, &mut path));
        if let Some(Probe::Site(site)) = to.map(|to| self.probes[to]) {
            let block = self.shape.sites[site as usize].block;
            path.extend((self.shape.sites_in(block).start..site).map(Passage::Site));
        }
        path.extend(to.and_then(|to| match self.probes[to] {
            Probe::Edge(edge) => Some(Passage::Edge(edge)),
            _ => None,
        }));
        Some(path)
    }

    /// What comes after a probe whichever way the function goes.
    pub(super) fn certain_path(&self, from: usize) -> Vec<Passage> {
        let mut path = self.sites_after(from);
        let first = self.node_after(from).and_then(|node| self.only_ways[node]);
        let links = std::iter::successors(first, |link| self.only_ways[link.node]);
        (links.take(self.parents.len())).for_each(|link| self.pass(link.arc, &mut path));
        path
    }

    /// The sites from a probe to the next one in its block, or to the block's end.
    fn sites_after(&self, index: usize) -> Vec<Passage> {
        let Some(block) = self.probes[index].block(self.shape) else {
            return Vec::new();
        };
        let mut sites = self.shape.sites_in(block);
        if let Probe::Site(site) = self.probes[index] {
            sites.start = site;
        }
        if let (true, Some(&Probe::Site(site))) =
            (self.is_followed(index), self.probes.get(index + 1))
        {
            sites.end = site;
        }
        sites.map(Passage::Site).collect()
    }

    fn pass(&self, arc: Arc, path: &mut Vec<Passage>) {
        match arc {
            Arc::Body(block) => path.extend(self.shape.sites_in(block).map(Passage::Site)),
            Arc::Edge(edge) => path.push(Passage::Edge(edge)),
            Arc::Exit => {}
        }
    }
}
