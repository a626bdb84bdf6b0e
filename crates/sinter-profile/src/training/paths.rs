//! Works out from a burst of probes every branch, call and return that lay between them.
//!
//! First each event is paired with the next one in the same frame, for which stack pointers tell
//! recursive frames apart. Only one path joins the two, and the calls on it say whose entry must come
//! next in the burst. A frame with no further event is taken to have returned.
//!
//! What doesn't fit, such as a callback from a library or a signal handler, is a *cut*: whatever no
//! later event has confirmed is taken back, and decoding starts afresh with no callers known.

use std::rc::Rc;

use hashbrown::HashMap;

use super::forest::Passage;
use super::{Forest, Map, Probe};
use crate::{Callee, FunctionId};

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub function: FunctionId,
    /// An index into the function's probes. Probe 0 is its entry.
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

type Path = Rc<[Passage]>;

pub(super) struct Decoder<'m> {
    map: &'m Map,
    forests: HashMap<FunctionId, Forest<'m>>,
    paths: HashMap<(FunctionId, u32, Option<u32>), Option<Path>>,
}

struct Frame {
    /// Its latest event.
    event: usize,
    path: Path,
    passed: usize,
    /// The path ends at the frame's next event or at its exit.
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

    fn path(&mut self, from: &Event, to: Option<&Event>) -> Option<Path> {
        let to = to.map(|event| event.probe);
        let key = (from.function, from.probe, to);
        if let Some(known) = self.paths.get(&key) {
            return known.clone();
        }
        let forest = self.forest(from.function);
        let path = forest.path(from.probe as usize, to.map(|to| to as usize));
        self.paths.entry(key).or_insert(path.map(Rc::from)).clone()
    }

    /// For each event, the next one in its frame.
    fn pair(&mut self, events: &[Event]) -> Vec<Option<usize>> {
        let mut next = vec![None; events.len()];
        // The first stack pointer and the latest event of each frame that may still be live.
        let mut frames: HashMap<FunctionId, Vec<(u32, usize)>> = HashMap::new();
        for (index, event) in events.iter().enumerate() {
            let frames = frames.entry(event.function).or_default();
            let has_ended = |&mut (stack, _): &mut (u32, usize)| match event.probe {
                0 => !is_above(stack, event.stack),
                _ => is_above(event.stack, stack),
            };
            while frames.pop_if(has_ended).is_some() {}
            match frames.last_mut().filter(|_| event.probe > 0) {
                Some((_, latest)) if self.path(&events[*latest], Some(event)).is_some() => {
                    next[std::mem::replace(latest, index)] = Some(index);
                }
                _ => frames.push((event.stack, index)),
            }
        }
        next
    }

    pub fn decode(&mut self, events: &[Event]) -> Vec<Move> {
        let next = self.pair(events);
        let (mut moves, mut done) = (Vec::new(), 0);
        while done < events.len() {
            done = self.decode_to_cut(events, &next, done, &mut moves);
        }
        moves
    }

    /// Returns the first event that it has not used.
    fn decode_to_cut(
        &mut self,
        events: &[Event],
        next: &[Option<usize>],
        first: usize,
        moves: &mut Vec<Move>,
    ) -> usize {
        let Event {
            function, probe, ..
        } = events[first];
        let instrumented = &self.map.functions[function as usize];
        let block = match instrumented.placement.probes[probe as usize] {
            _ if probe == 0 => None,
            Probe::Edge(edge) => Some(self.forest(function).edges[edge as usize].1),
            probe => probe.block(&instrumented.shape),
        };
        moves.push(Move::Begin { function, block });
        let mut frames = vec![self.resume(events, next, first, moves)];
        let (mut upcoming, mut confirmed) = (first + 1, moves.len());
        while let Some(frame) = frames.last_mut() {
            let (event, successor) = (&events[frame.event], next[frame.event]);
            let passage = frame.path.get(frame.passed).copied();
            frame.passed += 1;
            match passage {
                Some(Passage::Edge(edge)) => {
                    moves.push(self.edge(event.function, edge, 1));
                    continue;
                }
                Some(Passage::Site(site)) => {
                    let direct = self.map.functions[event.function as usize].callees[site as usize];
                    let (callee, is_indirect) = match event.detail {
                        Detail::Callee(callee) if frame.passed == 1 => (callee, true),
                        _ if direct.is_none() => continue,
                        _ => (Callee::direct(direct), false),
                    };
                    moves.push(Move::Call {
                        site,
                        callee,
                        is_indirect,
                    });
                    let Some(callee) = callee.function else {
                        continue;
                    };
                    if events
                        .get(upcoming)
                        .is_none_or(|it| (it.function, it.probe) != (callee, 0))
                    {
                        break;
                    }
                }
                None if successor == Some(upcoming) => _ = frames.pop(),
                None if successor.is_some() || !frame.is_whole => break,
                None => {
                    frames.pop();
                    moves.push(Move::Return);
                    let is_outside = |later: &Event| !is_above(event.stack, later.stack);
                    if frames.is_empty() && events.get(upcoming).is_some_and(is_outside) {
                        confirmed = moves.len();
                    }
                    continue;
                }
            }
            frames.push(self.resume(events, next, upcoming, moves));
            (upcoming, confirmed) = (upcoming + 1, moves.len());
        }
        moves.truncate(confirmed);
        upcoming
    }

    /// The frame of an event, just after it.
    fn resume(
        &mut self,
        events: &[Event],
        next: &[Option<usize>],
        index: usize,
        moves: &mut Vec<Move>,
    ) -> Frame {
        let event = &events[index];
        let probe =
            self.map.functions[event.function as usize].placement.probes[event.probe as usize];
        if let (Probe::Loop(block), Detail::Repeats(times @ 1..)) = (probe, event.detail) {
            let edge = self.forest(event.function).loop_edge(block);
            moves.push(self.edge(event.function, edge, times));
        }
        let path = self.path(event, next[index].map(|next| &events[next]));
        let is_whole = path.is_some();
        let certain = || {
            self.forest(event.function)
                .certain_path(event.probe as usize)
                .into()
        };
        Frame {
            event: index,
            path: path.unwrap_or_else(certain),
            passed: 0,
            is_whole,
        }
    }

    fn edge(&mut self, function: FunctionId, edge: u32, times: u64) -> Move {
        let ends = self.forest(function).edges[edge as usize];
        Move::Edge { edge, ends, times }
    }
}
