//! Takes bursts of probes from the program.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hashbrown::{HashMap, HashSet};

use crate::layout::{BURST_LOG, BURST_OWNER, BURST_ROOM};
use crate::shared::Segment;

const BURST_LENGTH: usize = 512;
const EVENT_WORDS: usize = 3;
/// Past this many, a new burst takes the place of a random one.
const MOST_BURSTS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Event {
    pub slot: u32,
    pub stack: u32,
    /// For an indirect call, an index into [`Samples::callees`].
    pub callee: Option<u32>,
}

pub struct Callee {
    pub slot: u32,
    pub target: u64,
    pub vtable: u64,
    pub calls: u64,
}

#[derive(Default)]
pub struct Samples {
    pub bursts: Vec<Vec<Event>>,
    pub callees: Vec<Callee>,
    positions: HashMap<(u32, u64, u64), u32>,
    /// How many events were seen in all.
    pub events: u64,
    is_on: bool,
}

impl Samples {
    /// Takes what the burst has logged, and starts another. Other threads and processes may be
    /// writing, so a burst can hold nonsense, at which the decoder stops.
    pub fn take(&mut self, arena: Segment, sites: &HashSet<u32>, random: &mut fastrand::Rng) {
        let room = arena.half(BURST_ROOM);
        if std::mem::replace(&mut self.is_on, true) {
            let left = (room.load(Acquire) as usize).min(BURST_LENGTH);
            if left == BURST_LENGTH {
                return arena.word(BURST_OWNER).store(0, Relaxed);
            }
            room.store(0, Relaxed);
            let log = arena
                .words(BURST_LOG, BURST_LENGTH * EVENT_WORDS)
                .as_chunks::<EVENT_WORDS>()
                .0;
            let event = |words: &[_; EVENT_WORDS]| {
                let [place, target, vtable] = words
                    .each_ref()
                    .map(|it: &std::sync::atomic::AtomicU64| it.load(Relaxed));
                let (slot, stack) = (place as u32, (place >> 32) as u32);
                let callee = sites
                    .contains(&slot)
                    .then(|| self.note(slot, target, vtable));
                Event {
                    slot,
                    stack,
                    callee,
                }
            };
            let burst: Vec<Event> = log[left..].iter().rev().map(event).collect();
            self.events += burst.len() as u64;
            if self.bursts.len() == MOST_BURSTS {
                self.bursts.swap_remove(random.usize(..MOST_BURSTS));
            }
            self.bursts.push(burst);
        }
        arena.word(BURST_OWNER).store(0, Relaxed);
        room.store(BURST_LENGTH as u32, Release);
    }

    fn note(&mut self, slot: u32, target: u64, vtable: u64) -> u32 {
        // What an address is loaded through is often an object on the heap, far from any table.
        let vtable = if vtable.abs_diff(target) < 1 << 28 {
            vtable
        } else {
            0
        };
        let position = *self
            .positions
            .entry((slot, target, vtable))
            .or_insert_with(|| {
                self.callees.push(Callee {
                    slot,
                    target,
                    vtable,
                    calls: 0,
                });
                self.callees.len() as u32 - 1
            });
        self.callees[position as usize].calls += 1;
        position
    }
}
