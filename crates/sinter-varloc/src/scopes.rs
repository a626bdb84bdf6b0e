//! Solves the lexical scopes one by one, and ejects each block once no scope needs it.

use index_vec::{IndexVec, index_vec};

use crate::binding::{Binding, Bindings};
use crate::emit::Emitter;
use crate::flow::{BlockBindings, Event, Flow};
use crate::graph::{Graph, Regions};
use crate::lists::Lists;
use crate::machine::Machine;
use crate::references::{self, Resolved};
use crate::{AssignmentId, BlockId, Function, Range, ScopeId, VariableId};

/// The order of the work. It changes the memory needed, and never the answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    /// Scopes go depth-first, and a block is ejected when its last scope is done.
    Ejecting,
    /// For debugging: scopes are shuffled with this seed, and all tables are kept to the end.
    Shuffled(u64),
}

/// Which variables belong together.
pub struct Members {
    pub of_scope: Lists<ScopeId, VariableId>,
    /// Each variable's index in its scope's tables.
    index: IndexVec<VariableId, u32>,
    /// The other fragments that an assignment to each variable ends.
    pub overlapping: Lists<VariableId, VariableId>,
}

impl Members {
    fn new(function: &Function) -> Members {
        let variables = &function.variables;
        let pairs = variables.iter_enumerated().map(|(id, one)| (one.scope, id));
        let of_scope = Lists::grouped(function.scopes.len(), pairs);
        let mut index = index_vec![0; variables.len()];
        for scope in function.scopes.indices() {
            for (position, &variable) in (0..).zip(&of_scope[scope]) {
                index[variable] = position;
            }
        }
        // Without fragments, each variable usually has the next source.
        let is_unshared = (variables.raw).is_sorted_by(|one, other| one.source < other.source);
        let mut sorted = Vec::from_iter(variables.indices().filter(|_| !is_unshared));
        sorted.sort_unstable_by_key(|&id| (variables[id].source, variables[id].bits.start, id));
        let mut overlaps = Vec::new();
        for (position, &id) in sorted.iter().enumerate() {
            let one = &variables[id];
            for &other in sorted[position + 1..].iter().take_while(|&&other| {
                variables[other].source == one.source && variables[other].bits.start < one.bits.end
            }) {
                overlaps.extend([(id, other), (other, id)]);
            }
        }
        Members {
            of_scope,
            index,
            overlapping: Lists::grouped(variables.len(), overlaps.iter().copied()),
        }
    }

    fn events(
        &self,
        function: &Function,
        resolved: &Resolved,
        assignments: &[AssignmentId],
        events: &mut Vec<Event>,
    ) {
        events.clear();
        for &assignment in assignments {
            let site = resolved.sites[assignment];
            let event = |variable: VariableId, binding| Event {
                block: site.block,
                variable: self.index[variable],
                binding,
                is_leading: site.is_leading,
            };
            let variable = function.assignments[assignment].variable;
            let ended = self.overlapping[variable].iter();
            events.extend(ended.map(|&other| event(other, Binding::NONE)));
            events.push(event(variable, resolved.bindings[assignment]));
        }
    }
}

/// Finds the function's ranges, and hands each to `emit` as soon as it ends.
///
/// A variable's ranges come in order, don't overlap, and each touches the variable's scope.
pub fn solve(function: &Function, schedule: Schedule, mut emit: impl FnMut(Range)) {
    solve_into(function, schedule, &mut emit);
}

/// Not generic, so that the solver is compiled once and as a whole.
fn solve_into(function: &Function, schedule: Schedule, emit: &mut dyn FnMut(Range)) {
    if function.assignments.is_empty() {
        return;
    }
    let block_count = function.blocks.len();
    let graph = Graph::new(function);
    let mut machine = Machine::solve(function, &graph);
    let bindings = Bindings::with_capacity(function.assignments.len());
    let mut flow = Flow::new(&graph, block_count, bindings);
    let mut finder = Regions::new(&graph);
    let resolved = references::resolve(function, &graph, &machine, &mut finder, &mut flow);
    let members = Members::new(function);
    let assignments = Lists::grouped(
        function.scopes.len(),
        (function.assignments.iter_enumerated())
            .map(|(id, one)| (function.variables[one.variable].scope, id)),
    );
    let block_of = function.instruction_blocks();
    let blocks_of = |scope: ScopeId| {
        let spans = function.scopes[scope].instructions.iter();
        (spans.filter(|span| !span.is_empty()))
            .flat_map(|span| block_of[span.start as usize]..block_of[span.end as usize - 1] + 1)
            .map(BlockId::from_raw)
    };
    let mut regions = Lists::with_capacity(function.scopes.len());
    let mut depths: IndexVec<BlockId, u32> = index_vec![0; block_count];
    for scope in function.scopes.indices() {
        // An assignment of nothing can end a value, but starts none.
        let sources = (assignments[scope].iter())
            .filter(|&&id| resolved.bindings[id] != Binding::NONE)
            .map(|&id| resolved.sites[id].block);
        let uses = blocks_of(scope).inspect(|&block| depths[block] += 1);
        let is_in =
            |block| (assignments[scope].iter()).all(|&id| resolved.sites[id].block == block);
        let region = match sources.clone().next() {
            None => &[],
            Some(only) if is_in(only) && graph.is_reachable(only) => finder.below(only, uses),
            Some(_) => finder.between(sources, uses),
        };
        regions.push(region.iter().copied());
    }

    let mut order = depth_first(function, &regions);
    let ejection = match schedule {
        Schedule::Ejecting => ejection_map(&order, &regions, block_count),
        Schedule::Shuffled(seed) => {
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
            index_vec![order.len().saturating_sub(1); block_count]
        }
    };

    let mut emitter = Emitter::new(function, &graph, &machine, &members, &resolved, emit);
    let mut solved: IndexVec<BlockId, Vec<(ScopeId, BlockBindings)>> =
        index_vec![Vec::new(); block_count];
    let mut last_scope: IndexVec<BlockId, Option<ScopeId>> = index_vec![None; block_count];
    let mut events = Vec::new();
    let mut waiting = function.blocks.indices().peekable();
    for (turn, &scope) in order.iter().enumerate() {
        blocks_of(scope).for_each(|block| last_scope[block] = Some(scope));
        members.events(function, &resolved, &assignments[scope], &mut events);
        let variables = members.of_scope[scope].len();
        flow.solve(
            &machine,
            &regions[scope],
            variables,
            &events,
            |block, tables| {
                if last_scope[block] == Some(scope) {
                    solved[block].reserve_exact(std::mem::take(&mut depths[block]) as usize);
                    solved[block].push((scope, tables));
                }
            },
        );
        // Blocks leave in the order of their addresses, so a range runs on from one to the next.
        while let Some(block) = waiting.next_if(|&block| ejection[block] <= turn) {
            let mut scopes = std::mem::take(&mut solved[block]);
            scopes.sort_unstable_by_key(|(scope, _)| *scope);
            emitter.block(block, scopes, &machine, &flow.bindings);
            machine.blocks[block] = Default::default();
        }
    }
    emitter.finish(&machine, &flow.bindings);
}

/// The scopes that have work. Siblings go in the order of the first block that each needs.
fn depth_first(function: &Function, regions: &Lists<ScopeId, BlockId>) -> Vec<ScopeId> {
    let scopes = &function.scopes;
    let mut first: IndexVec<ScopeId, _> = index_vec![usize::MAX; scopes.len()];
    for scope in scopes.indices() {
        let own = regions[scope]
            .iter()
            .min()
            .map_or(usize::MAX, |block| block.index());
        let mut ancestor = Some(scope);
        while let Some(scope) = ancestor.filter(|&scope| own < first[scope]) {
            first[scope] = own;
            ancestor = scopes[scope].parent;
        }
    }
    // The stack reverses this order.
    let mut sorted = Vec::from_iter(scopes.indices());
    sorted.sort_unstable_by_key(|&scope| std::cmp::Reverse((first[scope], scope)));
    let pairs = sorted
        .iter()
        .filter_map(|&id| Some((scopes[id].parent?, id)));
    let children = Lists::grouped(scopes.len(), pairs);
    let mut stack = sorted;
    stack.retain(|&scope| scopes[scope].parent.is_none());
    let mut order = Vec::new();
    while let Some(scope) = stack.pop() {
        if !regions[scope].is_empty() {
            order.push(scope);
        }
        stack.extend(&children[scope]);
    }
    order
}

/// For each block, the turn of the last scope that needs it.
fn ejection_map(
    order: &[ScopeId],
    regions: &Lists<ScopeId, BlockId>,
    blocks: usize,
) -> IndexVec<BlockId, usize> {
    let mut map = index_vec![0; blocks];
    for (turn, &scope) in order.iter().enumerate() {
        for &block in &regions[scope] {
            map[block] = turn;
        }
    }
    map
}
