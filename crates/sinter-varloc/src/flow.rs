//! Carries variables' bindings through a region of blocks.
//!
//! Where paths bring different values, a variable survives if one cell holds the right value on
//! each: it then has that cell's merged value. Cycles are solved in rounds, as in `machine`. A
//! variable is first assumed to pass around a cycle unchanged, then to follow a merged cell, and
//! if that fails too it has no value at the cycle's head.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use crate::binding::{Binding, Bindings, Slice, Term, Terms};
use crate::graph::Graph;
use crate::machine::{Content, Contents, Machine};
use crate::table::Table;
use crate::{BlockId, CellId};

/// Each variable's [`Binding`].
pub type Bound = Table<4>;

/// An assignment to the variable with this index in the problem.
#[derive(Clone, Copy)]
pub struct Event {
    pub block: BlockId,
    pub variable: u32,
    pub binding: Binding,
    /// No instruction of the block comes before it.
    pub is_leading: bool,
}

impl Bound {
    #[inline]
    fn after(&self, events: &[Event]) -> Bound {
        let mut table = self.clone();
        for event in events {
            table.set(event.variable as usize, event.binding.0);
        }
        table
    }
}

/// What is assumed of a variable that a cycle changes.
#[derive(Clone, Copy, PartialEq)]
enum Carried {
    /// It follows merged cells. In the last round this came around the cycle, as a hint to which.
    Merged(Binding),
    Lost,
}

#[derive(Clone, Default)]
pub struct BlockBindings {
    pub start: Bound,
    pub end: Bound,
}

#[derive(Clone, Default)]
struct State {
    tables: BlockBindings,
    events: std::ops::Range<usize>,
    /// By variable.
    carried: Vec<(u32, Carried)>,
}

/// Solves one problem after another in the same scratch space.
pub struct Flow<'a> {
    graph: &'a Graph,
    pub bindings: Bindings,
    states: IndexVec<BlockId, State>,
    unsettled: Vec<u32>,
}

impl<'a> Flow<'a> {
    pub fn new(graph: &'a Graph, blocks: usize, bindings: Bindings) -> Self {
        Flow {
            graph,
            bindings,
            states: index_vec![State::default(); blocks],
            unsettled: Vec::new(),
        }
    }

    /// Hands out the tables of each block of a region from [`Regions`](crate::graph::Regions).
    /// `events` are in the order of their steps.
    pub fn solve(
        &mut self,
        machine: &Machine,
        region: &[BlockId],
        variables: usize,
        events: &[Event],
        mut take: impl FnMut(BlockId, BlockBindings),
    ) {
        // What only the first block assigns holds in all the others, whatever lies between.
        if let [head, ref rest @ ..] = *region
            && events.iter().all(|event| event.block == head)
        {
            let start = Bound::new(variables);
            let end = start.after(events);
            for &block in rest {
                let [start, end] = [end.clone(), end.clone()];
                take(block, BlockBindings { start, end });
            }
            return take(head, BlockBindings { start, end });
        }
        let mut first = 0;
        for group in events.chunk_by(|one, other| one.block == other.block) {
            self.states[group[0].block].events = first..first + group.len();
            first += group.len();
        }
        loop {
            for (position, &block) in region.iter().enumerate() {
                let own = &events[self.states[block].events.clone()];
                let start = match position {
                    0 => Bound::new(variables),
                    _ => self.join(machine, block, own),
                };
                let end = start.after(own);
                self.states[block].tables = BlockBindings { start, end };
            }
            let mut revised = false;
            for &block in region.iter().skip(1) {
                revised |= !self.graph.later(block).is_empty() && self.revise(machine, block);
            }
            if !revised {
                break;
            }
        }
        for &block in region {
            take(block, std::mem::take(&mut self.states[block]).tables);
        }
        for event in events {
            self.states[event.block].events = 0..0;
        }
    }

    fn end(&self, block: BlockId) -> &Bound {
        &self.states[block].tables.end
    }

    fn arriving(&self, from: BlockId, variable: u32) -> Binding {
        Binding(self.end(from).get(variable as usize))
    }

    fn join(&mut self, machine: &Machine, block: BlockId, events: &[Event]) -> Bound {
        let earlier = self.graph.earlier(block);
        let mut start = self.end(earlier[0]).clone();
        if self.graph.predecessors(block).len() == 1 {
            return start;
        }
        // What is assigned again at once needs no merging, and no further round.
        for event in events.iter().take_while(|event| event.is_leading) {
            start.set(event.variable as usize, Binding::NONE.0);
        }
        let mut unsettled = std::mem::take(&mut self.unsettled);
        for pair in earlier.windows(2) {
            let (one, other) = (self.end(pair[0]), self.end(pair[1]));
            one.differences(other, |variable, one, other| {
                if one == Binding::NONE.0 || other == Binding::NONE.0 {
                    start.set(variable, Binding::NONE.0);
                } else {
                    unsettled.push(variable as u32);
                }
            });
        }
        unsettled.extend(self.states[block].carried.iter().map(|entry| entry.0));
        unsettled.sort_unstable();
        unsettled.dedup();
        for variable in unsettled.drain(..) {
            if start.get(variable as usize) != Binding::NONE.0 {
                let merged = self.merge(machine, block, variable);
                start.set(variable as usize, merged.unwrap_or(Binding::NONE).0);
            }
        }
        self.unsettled = unsettled;
        start
    }

    fn merge(&mut self, machine: &Machine, block: BlockId, variable: u32) -> Option<Binding> {
        let earlier = self.graph.earlier(block);
        let carried = &self.states[block].carried;
        let hint = match carried.binary_search_by_key(&variable, |entry| entry.0) {
            Ok(at) => match carried[at].1 {
                Carried::Merged(hint) => Some(self.bindings.get(hint).1),
                Carried::Lost => return None,
            },
            Err(_) => None,
        };
        let (form, first) = self.bindings.get(self.arriving(earlier[0], variable));
        let mut paths: SmallVec<[_; 4]> = SmallVec::new();
        for &from in earlier {
            let (other_form, terms) = self.bindings.get(self.arriving(from, variable));
            if other_form != form || terms.len() != first.len() {
                return None;
            }
            paths.push((&machine.blocks[from].end, terms));
        }
        let mut merged = Terms::from_slice(first);
        for (index, term) in merged.iter_mut().enumerate() {
            let agree = paths.iter().all(|(_, terms)| terms[index] == *term);
            let around = hint.and_then(|terms| terms.get(index));
            if agree && (hint.is_none() || around == Some(term)) {
                continue;
            }
            let Term::Slice(slice) = *term else {
                if agree {
                    continue;
                }
                return None;
            };
            let mut cells = machine.merged_cells(block).iter().copied().filter(|&cell| {
                (paths.iter()).all(|(end, terms)| holds(end, cell, terms[index], slice))
            });
            let hinted = around.and_then(|&around| {
                let latch = &machine.blocks[self.graph.later(block)[0]].end;
                cells
                    .clone()
                    .find(|&cell| holds(latch, cell, around, slice))
            });
            let cell = hinted.or_else(|| cells.next())?;
            let content = Content::of(&machine.blocks[block].start, cell);
            *term = Term::Slice(Slice::of(content, slice.offset, slice.bytes)?);
        }
        drop(paths);
        if merged[..] == *first {
            return Some(self.arriving(earlier[0], variable));
        }
        Some(self.bindings.intern(form, &merged))
    }

    /// Weakens the assumptions at a cycle's head that didn't hold, and says whether there were any.
    fn revise(&mut self, machine: &Machine, block: BlockId) -> bool {
        let mut carried = std::mem::take(&mut self.states[block].carried);
        let start = &self.states[block].tables.start;
        let mut failed = Vec::new();
        let later = self.graph.later(block);
        for &latch in later {
            start.differences(self.end(latch), |variable, assumed, arriving| {
                let (assumed, arriving) = (Binding(assumed), Binding(arriving));
                if assumed != Binding::NONE
                    && !self.arrives(machine, latch, block, assumed, arriving)
                {
                    failed.push(variable as u32);
                }
            });
        }
        // A merged value that comes around unchanged is right only if it is still in its cell.
        let around = carried.iter().map(|entry| entry.0);
        let mut merged_here = Vec::from_iter(around);
        for pair in self.graph.earlier(block).windows(2) {
            let (one, other) = (self.end(pair[0]), self.end(pair[1]));
            one.differences(other, |variable, _, _| merged_here.push(variable as u32));
        }
        failed.extend(merged_here.into_iter().filter(|&variable| {
            let assumed = Binding(start.get(variable as usize));
            let arrives = |&latch| {
                self.arrives(
                    machine,
                    latch,
                    block,
                    assumed,
                    self.arriving(latch, variable),
                )
            };
            assumed != Binding::NONE && !later.iter().all(arrives)
        }));
        failed.sort_unstable();
        failed.dedup();
        let known = carried.len();
        for &variable in &failed {
            match carried[..known].binary_search_by_key(&variable, |entry| entry.0) {
                Ok(at) => carried[at].1 = Carried::Lost,
                Err(_) => {
                    carried.push((variable, Carried::Merged(self.arriving(later[0], variable))))
                }
            }
        }
        carried.sort_unstable_by_key(|entry| entry.0);
        self.states[block].carried = carried;
        !failed.is_empty()
    }

    /// Whether `arriving`, at the end of `from`, is `assumed` at the start of `block`.
    fn arrives(
        &self,
        machine: &Machine,
        from: BlockId,
        block: BlockId,
        assumed: Binding,
        arriving: Binding,
    ) -> bool {
        let (form, assumed) = self.bindings.get(assumed);
        let (other_form, arriving) = self.bindings.get(arriving);
        let same = |(&assumed, &arriving): (&Term, &Term)| {
            if let Term::Slice(slice) = assumed
                && let Some(cell) = machine.merging_cell(block, slice.value)
            {
                return holds(&machine.blocks[from].end, cell, arriving, slice);
            }
            assumed == arriving
        };
        form == other_form
            && assumed.len() == arriving.len()
            && assumed.iter().zip(arriving).all(same)
    }
}

/// Whether the cell holds the term, in the bytes that `shape` has.
fn holds(table: &Contents, cell: CellId, term: Term, shape: Slice) -> bool {
    matches!(term, Term::Slice(slice) if slice.is_in(Content::of(table, cell))
        && (slice.offset, slice.bytes) == (shape.offset, shape.bytes))
}
