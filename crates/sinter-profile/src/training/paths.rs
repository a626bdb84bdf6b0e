//! Works out from a burst of probes every branch, call and return that lay between them.
//!
//! First each event is paired with the next one in the same frame, for which stack pointers tell
//! recursive frames apart. Only one path joins the two, and the calls on it say whose first event must
//! come next in the burst. A frame with no further event is taken to have returned.
//!
//! What doesn't fit, such as a callback from a library or a signal handler, is a *cut*: whatever no
//! later event has confirmed is taken back, and decoding starts afresh with no callers known.

use std::rc::Rc;

use hashbrown::HashMap;

use super::forest::Passage;
use super::{Entry, Forest, Map, Probe};
use crate::{Callee, FunctionId};

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub function: FunctionId,
    /// An index into the function's probes.
    pub probe: u32,
    pub stack: u32,
    pub detail: Detail,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Detail {
    None,
    Repeats(u64),
    Callee(Callee),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    /// The first move after a cut. `block` is `None` at the function's entry.
    Begin {
        function: FunctionId,
        block: Option<u32>,
    },
    Edge {
        edge: u32,
        ends: (u32, u32),
        times: u64,
    },
    /// Only an indirect call may go to something that is not in the map.
    Call {
        site: u32,
        callee: Callee,
        is_indirect: bool,
    },
    Return,
}

/// A call of a silent function is decoded without an event, so there must be some end to it.
const UNCONFIRMED_LIMIT: usize = 4096;

type Path = Rc<[Passage]>;

pub(super) struct Decoder<'m> {
    map: &'m Map,
    forests: HashMap<FunctionId, Forest<'m>>,
    paths: HashMap<(FunctionId, Option<u32>, Option<u32>), Option<Path>>,
}

/// How an event stands to the others of its frame.
#[derive(Clone, Copy, Default)]
struct Pairing {
    is_first: bool,
    next: Option<usize>,
}

/// A stretch of one call of a function, up to its next event or its exit.
struct Frame {
    function: FunctionId,
    /// Where its first call goes, if that is indirect.
    callee: Option<Callee>,
    path: Path,
    passed: usize,
    next: Option<usize>,
    /// The path is all of the stretch, and not only its start.
    is_whole: bool,
}

/// Whether a stack pointer is that of a frame further out than another's.
fn is_above(stack: u32, other: u32) -> bool {
    stack.wrapping_sub(other).cast_signed() > 0
}

impl<'m> Decoder<'m> {
    pub fn new(map: &'m Map) -> Self {
        Self {
            map,
            forests: HashMap::new(),
            paths: HashMap::new(),
        }
    }

    fn forest(&mut self, id: FunctionId) -> &Forest<'m> {
        let function = &self.map.functions[id as usize];
        let new = || Forest::new(&function.shape, &function.placement);
        self.forests.entry(id).or_insert_with(new)
    }

    fn path(&mut self, function: FunctionId, from: Option<u32>, to: Option<u32>) -> Option<Path> {
        if let Some(known) = self.paths.get(&(function, from, to)) {
            return known.clone();
        }
        let index = |probe: u32| probe as usize;
        let path = self.forest(function).path(from.map(index), to.map(index));
        self.paths
            .entry((function, from, to))
            .or_insert(path.map(Rc::from))
            .clone()
    }

    fn entry(&self, function: FunctionId) -> Entry {
        self.map.functions[function as usize].placement.entry
    }

    fn pair(&mut self, events: &[Event]) -> Vec<Pairing> {
        let mut pairings = vec![Pairing::default(); events.len()];
        // The first stack pointer and the latest event of each frame that may still be live.
        let mut frames: HashMap<FunctionId, Vec<(u32, usize)>> = HashMap::new();
        for (index, event) in events.iter().enumerate() {
            let (function, probe) = (event.function, Some(event.probe));
            let frames = frames.entry(function).or_default();
            let may_be_first =
                self.entry(function) != Entry::Silent && self.path(function, None, probe).is_some();
            while frames
                .pop_if(|&mut (stack, _)| is_above(event.stack, stack))
                .is_some()
            {}
            // No call lies between an event and one that could also be the first.
            if let Some((_, latest)) = frames.last_mut()
                && (!may_be_first || *latest + 1 == index)
                && self
                    .path(function, Some(events[*latest].probe), probe)
                    .is_some()
            {
                pairings[std::mem::replace(latest, index)].next = Some(index);
                continue;
            }
            frames.pop_if(|&mut (stack, _)| stack == event.stack && may_be_first);
            frames.push((event.stack, index));
            pairings[index].is_first = may_be_first;
        }
        pairings
    }

    pub fn decode(&mut self, events: &[Event]) -> Vec<Move> {
        let pairings = self.pair(events);
        let (mut moves, mut done) = (Vec::new(), 0);
        while done < events.len() {
            done = self.decode_to_cut(events, &pairings, done, &mut moves);
        }
        moves
    }

    /// Returns the first event that it has not used.
    fn decode_to_cut(
        &mut self,
        events: &[Event],
        pairings: &[Pairing],
        first: usize,
        moves: &mut Vec<Move>,
    ) -> usize {
        let Event {
            function,
            probe,
            mut stack,
            ..
        } = events[first];
        let (mut frames, mut upcoming) = (Vec::new(), first);
        // Some probe of the same frame may have come just before the burst.
        if pairings[first].is_first && (first > 0 || self.entry(function) == Entry::Probed) {
            moves.push(Move::Begin {
                function,
                block: None,
            });
            frames.extend(self.enter(function, Some((first, probe))));
        } else {
            let instrumented = &self.map.functions[function as usize];
            let block = match instrumented.placement.probes[probe as usize] {
                Probe::Edge(edge) => Some(self.forest(function).edges[edge as usize].1),
                probe => probe.block(&instrumented.shape),
            };
            moves.push(Move::Begin { function, block });
            frames.push(self.resume(events, pairings, first, moves));
            upcoming += 1;
        }
        let mut confirmed = moves.len();
        while let Some(frame) = frames
            .last_mut()
            .filter(|_| moves.len() < confirmed + UNCONFIRMED_LIMIT)
        {
            frame.passed += 1;
            match frame.path.get(frame.passed - 1) {
                Some(&Passage::Edge(edge)) => moves.push(self.edge(frame.function, edge, 1)),
                Some(&Passage::Site(site)) => {
                    let direct = self.map.functions[frame.function as usize].callees[site as usize];
                    let (callee, is_indirect) = match frame.callee.take() {
                        Some(callee) => (callee, true),
                        None if direct.is_none() => continue,
                        None => (Callee::direct(direct), false),
                    };
                    moves.push(Move::Call {
                        site,
                        callee,
                        is_indirect,
                    });
                    let Some(callee) = callee.function else {
                        continue;
                    };
                    let first_event = match events.get(upcoming) {
                        _ if self.entry(callee) == Entry::Silent => None,
                        Some(event) if event.function == callee && pairings[upcoming].is_first => {
                            Some((upcoming, event.probe))
                        }
                        _ => break,
                    };
                    let Some(called) = self.enter(callee, first_event) else {
                        break;
                    };
                    frames.push(called);
                }
                None if frame.next == Some(upcoming) => {
                    *frame = self.resume(events, pairings, upcoming, moves);
                    if frames.len() == 1 {
                        stack = events[upcoming].stack;
                    }
                    (upcoming, confirmed) = (upcoming + 1, moves.len());
                }
                None if frame.next.is_some() || !frame.is_whole => break,
                None => {
                    frames.pop();
                    moves.push(Move::Return);
                    let is_outside = |later: &Event| !is_above(stack, later.stack);
                    if frames.is_empty() && events.get(upcoming).is_some_and(is_outside) {
                        confirmed = moves.len();
                    }
                }
            }
        }
        moves.truncate(confirmed);
        upcoming.max(first + 1)
    }

    /// A frame at its entry, given the index and the probe of its first event.
    fn enter(&mut self, function: FunctionId, first: Option<(usize, u32)>) -> Option<Frame> {
        Some(Frame {
            function,
            callee: None,
            path: self.path(function, None, first.map(|(_, probe)| probe))?,
            passed: 0,
            next: first.map(|(index, _)| index),
            is_whole: true,
        })
    }

    /// The frame of an event, just after it.
    fn resume(
        &mut self,
        events: &[Event],
        pairings: &[Pairing],
        index: usize,
        moves: &mut Vec<Move>,
    ) -> Frame {
        let Event {
            function,
            probe,
            detail,
            ..
        } = events[index];
        let kind = self.map.functions[function as usize].placement.probes[probe as usize];
        if let (Probe::Loop(block), Detail::Repeats(times @ 1..)) = (kind, detail) {
            let edge = self.forest(function).loop_edge(block);
            moves.push(self.edge(function, edge, times));
        }
        let next = pairings[index].next;
        let path = self.path(function, Some(probe), next.map(|next| events[next].probe));
        Frame {
            function,
            callee: match detail {
                Detail::Callee(callee) => Some(callee),
                _ => None,
            },
            is_whole: path.is_some(),
            path: path.unwrap_or_else(|| self.forest(function).certain_path(probe as usize).into()),
            passed: 0,
            next,
        }
    }

    fn edge(&mut self, function: FunctionId, edge: u32, times: u64) -> Move {
        let ends = self.forest(function).edges[edge as usize];
        Move::Edge { edge, ends, times }
    }
}
