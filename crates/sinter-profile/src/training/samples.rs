//! Gathers contexts, the predictability of branches and the raw material of traces from moves.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::Map;
use super::paths::Move;
use super::traces::Stream;
use crate::{Arrival, Branch, CONTEXT_DEPTH, Caller, Context, FunctionId, Profile, Shape, Step};

/// The predictor knows this many branches, and so nothing more after as many turns of a loop.
const HISTORY: u64 = u8::BITS as u64;

pub(super) struct Samples<'m> {
    map: &'m Map,
    contexts: Vec<Context>,
    context_ids: HashMap<(FunctionId, Vec<Caller>), usize>,
    /// The context that a call leads to, by the caller's context, the site and the callee.
    calls: HashMap<(usize, u32, FunctionId), usize>,
    predictor: Predictor,
    /// For each function, whether each edge closes a cycle.
    backward_edges: HashMap<FunctionId, Vec<bool>>,
    stream: Stream,
}

impl<'m> Samples<'m> {
    pub fn new(map: &'m Map) -> Self {
        Self {
            map,
            contexts: Vec::new(),
            context_ids: HashMap::new(),
            calls: HashMap::new(),
            predictor: Predictor::default(),
            backward_edges: HashMap::new(),
            stream: Stream::default(),
        }
    }

    /// Takes the moves of a burst with this many events.
    pub fn take(&mut self, moves: &[Move], events: usize) {
        self.stream.begin_burst(events);
        let (mut context, mut outer) = (0, Vec::new());
        let step = |function, block, arrival| Step {
            function,
            block,
            arrival,
        };
        for &one in moves {
            match one {
                Move::Begin { function, block } => {
                    outer.clear();
                    context = self.context(function, Vec::new());
                    self.contexts[context].counts.entries += u64::from(block.is_none());
                    self.stream.cut();
                    // Elsewhere it may be in the middle of the block.
                    if block.is_none() {
                        self.stream
                            .push(step(function, 0, Arrival::Branch), false, 1);
                    }
                }
                Move::Edge { edge, ends, times } => {
                    let Context {
                        function, counts, ..
                    } = &mut self.contexts[context];
                    let count = counts.edges.entry(edge).or_default();
                    *count = count.saturating_add(times);
                    let shape = &self.map.functions[*function as usize].shape;
                    if let [first, _] = shape.blocks[ends.0 as usize].successors[..] {
                        self.predictor
                            .see((*function, ends.0), ends.1 == first, times);
                    }
                    let backward = self.backward_edges.entry(*function);
                    let is_backward =
                        backward.or_insert_with(|| backward_edges(shape))[edge as usize];
                    // Only the last turn of a loop is followed by what comes after the loop.
                    for times in [times - 1, 1].into_iter().filter(|&times| times > 0) {
                        self.stream.push(
                            step(*function, ends.1, Arrival::Branch),
                            is_backward,
                            times,
                        );
                    }
                }
                Move::Call {
                    site,
                    callee,
                    is_indirect,
                } => {
                    if is_indirect {
                        let callees = self.contexts[context].counts.calls.entry(site).or_default();
                        *callees.entry(callee).or_default() += 1;
                    }
                    if let Some(function) = callee.function {
                        outer.push((context, site));
                        context = self.called(context, site, function);
                        self.contexts[context].counts.entries += 1;
                        self.stream
                            .push(step(function, 0, Arrival::Call(site)), false, 1);
                    }
                }
                Move::Return => {
                    if let Some((caller, site)) = outer.pop() {
                        context = caller;
                        let function = self.contexts[context].function;
                        let block =
                            self.map.functions[function as usize].shape.sites[site as usize].block;
                        self.stream
                            .push(step(function, block, Arrival::Return(site)), false, 1);
                    }
                }
            }
        }
    }

    fn context(&mut self, function: FunctionId, callers: Vec<Caller>) -> usize {
        let entry = self.context_ids.entry((function, callers.clone()));
        *entry.or_insert_with(|| {
            self.contexts.push(Context {
                function,
                callers,
                ..Context::default()
            });
            self.contexts.len() - 1
        })
    }

    fn called(&mut self, from: usize, site: u32, callee: FunctionId) -> usize {
        if let Some(&known) = self.calls.get(&(from, site, callee)) {
            return known;
        }
        let Context {
            function, callers, ..
        } = &self.contexts[from];
        let function = *function;
        let callers = std::iter::once(Caller { function, site }).chain(callers.iter().copied());
        let context = self.context(callee, callers.take(CONTEXT_DEPTH).collect());
        self.calls.insert((from, site, callee), context);
        context
    }

    /// `probes` is how many ran in all.
    pub fn finish(self, profile: &mut Profile, probes: f64) {
        // A function can be in a burst and have no count if a run was saved as it started.
        for context in &self.contexts {
            let (function, id) = (
                &mut profile.functions[context.function as usize],
                context.function,
            );
            if function.shape.blocks.is_empty() {
                function.shape = self.map.functions[id as usize].shape.clone();
            }
        }
        for (&(function, block), &(branch, _)) in &self.predictor.branches {
            profile.functions[function as usize]
                .branches
                .insert(block, branch);
        }
        let contexts = self.contexts.into_iter();
        let sorted: BTreeMap<_, _> = contexts
            .map(|it| ((it.function, it.callers.clone()), it))
            .collect();
        profile.contexts = sorted.into_values().collect();
        profile.traces = self.stream.into_traces(probes);
    }
}

/// Two-bit counters by branch and history. A history that is new starts from the branch's own counter.
#[derive(Default)]
struct Predictor {
    history: u8,
    branches: HashMap<(FunctionId, u32), (Branch, u8)>,
    counters: HashMap<(FunctionId, u32, u8), u8>,
}

impl Predictor {
    fn see(&mut self, (function, block): (FunctionId, u32), is_taken: bool, times: u64) {
        let first = (Branch::default(), 1 + u8::from(is_taken));
        let (branch, own) = self.branches.entry((function, block)).or_insert(first);
        branch.samples = branch.samples.saturating_add(times);
        for _ in 0..times.min(2 * HISTORY) {
            let counter = self
                .counters
                .entry((function, block, self.history))
                .or_insert(*own);
            branch.misses += u64::from((*counter >= 2) != is_taken);
            for counter in [counter, &mut *own] {
                *counter = counter
                    .saturating_add_signed(if is_taken { 1 } else { -1 })
                    .min(3);
            }
            self.history = self.history << 1 | u8::from(is_taken);
        }
    }
}

/// Those that lead to a block which a depth-first search has not yet left.
fn backward_edges(shape: &Shape) -> Vec<bool> {
    let mut finished = vec![None; shape.blocks.len()];
    let successors = |block: u32| shape.blocks[block as usize].successors.iter();
    let (mut stack, mut time) = (vec![(0, successors(0))], 0);
    finished[0] = Some(0);
    while let Some((block, left)) = stack.last_mut() {
        if let Some(&next) = left.find(|&&next| finished[next as usize].is_none()) {
            finished[next as usize] = Some(0);
            stack.push((next, successors(next)));
        } else {
            time += 1;
            finished[*block as usize] = Some(time);
            stack.pop();
        }
    }
    let is_backward = |(from, to): (u32, u32)| finished[to as usize] >= finished[from as usize];
    shape.edges().map(is_backward).collect()
}
