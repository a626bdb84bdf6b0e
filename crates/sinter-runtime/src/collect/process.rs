//! What all threads share: the list of them, the callees of indirect sites, and the bursts.

use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};

use super::system::{self, place, reserve};
use super::thread::Thread;
use super::{__sinter_setup, Event, Setup, pair};
use crate::protocol::{Address, RUN_MAGIC, RUN_VERSION, record};

const THREAD_LIMIT: usize = 1 << 18;
/// How many threads a new one looks at, to take over the memory of one that has ended.
const THREAD_TRIES: usize = 8;
const CALLEE_LIMIT: usize = 1 << 18;
/// Past this many callees, a site's vtables are no longer told apart; past twice as many, nothing.
const SITE_CALLEE_LIMIT: usize = 512;
const BURST_LIMIT: usize = 4096;
const BURST_WORDS: usize = 511;

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(null_mut());
static PERIOD: AtomicU32 = AtomicU32::new(1 << 19);

/// Sets the mean number of probes from the end of one burst to the start of the next.
pub fn set_period(period: u32) {
    PERIOD.store(period.clamp(1, 1 << 24), Relaxed);
}

pub fn period() -> u64 {
    PERIOD.load(Relaxed).into()
}

pub struct Process {
    pub id: usize,
    /// Tells it from other processes with the same id.
    pub nonce: u64,
    constants: Range<u64>,
    threads: &'static [AtomicPtr<Thread>],
    thread_count: AtomicUsize,
    next_to_try: AtomicUsize,
    /// By slot, what signal handlers counted while their thread was in a trap.
    aside: &'static [AtomicU64],
    has_aside: AtomicBool,
    /// By slot, the ordinal of a site's latest callee. Ordinals start at 1.
    latest_callees: &'static [AtomicU32],
    callees: &'static [Callee],
    callee_count: AtomicUsize,
    bursts: &'static [Burst],
    bursts_offered: AtomicU64,
}

struct Callee {
    slot: AtomicU32,
    earlier: AtomicU32,
    target: AtomicU64,
    vtable: AtomicU64,
    calls: AtomicU64,
}

pub struct Burst {
    is_open: AtomicBool,
    length: AtomicU32,
    words: [AtomicU64; BURST_WORDS],
}

impl Burst {
    /// Returns whether there is room for another event.
    pub fn log(&self, event: u64, value: Option<u64>) -> bool {
        let mut length = self.length.load(Relaxed) as usize;
        if let Some([first, second]) = self.words.get(length..length + 2) {
            first.store(event, Relaxed);
            second.store(value.unwrap_or(0), Relaxed);
            length += 1 + usize::from(value.is_some());
            self.length.store(length as u32, Release);
        }
        length + 2 <= BURST_WORDS
    }

    pub fn close(&self) {
        self.is_open.store(false, Release);
    }
}

impl Process {
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: it is null or came from `create`.
        unsafe { PROCESS.load(Acquire).as_ref() }
    }

    pub fn get() -> Option<&'static Self> {
        Self::existing().or_else(Self::create)
    }

    pub fn forget() {
        PROCESS.store(null_mut(), Release);
    }

    #[cold]
    fn create() -> Option<&'static Self> {
        if super::is_incomplete() {
            return None;
        }
        let Setup { slots, constants } = __sinter_setup();
        // SAFETY: the arrays hold only atomics.
        let process = place()?.write(unsafe {
            Self {
                id: system::process_id(),
                nonce: system::random(),
                constants: constants[0]..constants[1],
                threads: reserve(THREAD_LIMIT)?,
                thread_count: AtomicUsize::new(0),
                next_to_try: AtomicUsize::new(0),
                aside: reserve(slots as usize)?,
                has_aside: AtomicBool::new(false),
                latest_callees: reserve(slots as usize)?,
                callees: reserve(CALLEE_LIMIT)?,
                callee_count: AtomicUsize::new(0),
                bursts: reserve(BURST_LIMIT)?,
                bursts_offered: AtomicU64::new(0),
            }
        });
        // Whoever comes second has lost only address space.
        _ = PROCESS.compare_exchange(null_mut(), process, AcqRel, Acquire);
        Self::existing()
    }

    fn thread(&self, index: usize) -> Option<&'static Thread> {
        // SAFETY: it is null or came from `Thread::new`.
        unsafe { self.threads.get(index)?.load(Acquire).as_ref() }
    }

    /// Finds counters for the calling thread.
    #[cold]
    pub fn attach(&'static self) -> Option<&'static Thread> {
        if super::is_incomplete() {
            return None;
        }
        let (id, count) = (system::thread_id(), self.thread_count.load(Relaxed));
        for _ in 0..count.min(THREAD_TRIES) {
            let thread = self.thread(self.next_to_try.fetch_add(1, Relaxed) % count);
            if thread.is_some_and(|thread| thread.take_over(id)) {
                return thread;
            }
        }
        let Some(entry) = self.threads.get(self.thread_count.fetch_add(1, Relaxed)) else {
            system::RAN_OUT.store(true, Relaxed);
            return None;
        };
        let thread = Thread::new(self, self.aside.len(), id)?;
        entry.store((&raw const *thread).cast_mut(), Release);
        Some(thread)
    }

    pub(super) fn count_aside(&self, event: Event) {
        self.has_aside.store(true, Relaxed);
        self.aside[event.slot()].fetch_add(1, Relaxed);
        if let Some(slot) = event.sum_slot() {
            self.aside[slot].fetch_add(event.value, Relaxed);
        }
    }

    /// Notes that about `calls` calls of a site went where this one goes. Returns the callee's
    /// ordinal, or 0 if there is no room for it.
    pub(super) fn note_callee(&self, event: Event, calls: u64) -> u32 {
        let latest = &self.latest_callees[event.slot()];
        let vtable = Some(event.vtable).filter(|address| self.constants.contains(address));
        let mut vtable = vtable.unwrap_or(0);
        let (mut ordinal, mut seen, mut without_vtable) = (latest.load(Acquire), 0, 0);
        while let Some(callee) = self.callees.get((ordinal as usize).wrapping_sub(1)) {
            if callee.target.load(Relaxed) == event.value {
                match callee.vtable.load(Relaxed) {
                    known if known == vtable => return self.add_calls(ordinal, calls),
                    0 => without_vtable = ordinal,
                    _ => {}
                }
            }
            (ordinal, seen) = (callee.earlier.load(Relaxed), seen + 1);
        }
        if seen >= SITE_CALLEE_LIMIT {
            if without_vtable != 0 {
                return self.add_calls(without_vtable, calls);
            } else if seen >= 2 * SITE_CALLEE_LIMIT {
                return 0;
            }
            vtable = 0;
        }
        let index = self.callee_count.fetch_add(1, Relaxed);
        let Some(callee) = self.callees.get(index) else {
            return 0;
        };
        callee.slot.store(event.slot() as u32, Relaxed);
        callee.target.store(event.value, Relaxed);
        callee.vtable.store(vtable, Relaxed);
        // Two threads may list the same callee, and the reader adds them up.
        _ = latest.try_update(Release, Acquire, |earlier| {
            callee.earlier.store(earlier, Relaxed);
            Some(index as u32 + 1)
        });
        self.add_calls(index as u32 + 1, calls)
    }

    fn add_calls(&self, ordinal: u32, calls: u64) -> u32 {
        (self.callees[ordinal as usize - 1].calls).fetch_add(calls, Release);
        ordinal
    }

    /// Once all logs are used, a burst replaces a random one or is refused, so that every burst
    /// that was ever offered has the same chance of being kept.
    pub fn open_burst(&self, random: u64) -> Option<&'static Burst> {
        let offered = self.bursts_offered.fetch_add(1, Relaxed);
        let index = match offered < BURST_LIMIT as u64 {
            true => offered,
            false => random % offered.saturating_add(1),
        };
        let burst = self.bursts.get(index as usize)?;
        if burst.is_open.swap(true, Acquire) {
            return None;
        }
        burst.length.store(0, Relaxed);
        Some(burst)
    }

    pub fn write(&self, map_id: u64, addresses: &[Address], put: &mut impl FnMut(u64)) {
        let offered = self.bursts_offered.load(Relaxed).max(1);
        let kept = offered.min(BURST_LIMIT as u64);
        let spacing = period().saturating_mul(offered) / kept;
        let mut put_all = |words: &[u64]| words.iter().for_each(|&word| put(word));
        put_all(&[RUN_MAGIC, RUN_VERSION, map_id, spacing]);

        let mut put_count = |slot, count| put_all(&[pair(record::COUNT, slot), count]);
        let threads = 0..self.thread_count.load(Relaxed);
        for thread in threads.filter_map(|index| self.thread(index)) {
            thread.for_each_count(&mut put_count);
        }
        if self.has_aside.load(Relaxed) {
            let counts = (0..).zip(self.aside.iter().map(|count| count.load(Relaxed)));
            (counts.filter(|&(_, count)| count > 0))
                .for_each(|(slot, count)| put_count(slot, count));
        }
        let callees = self.callees.iter().take(self.callee_count.load(Relaxed));
        let has_callees = callees.len() > 0;
        for callee in callees {
            // It has no calls until the rest is there.
            let calls = callee.calls.load(Acquire);
            let head = pair(record::CALLEE, callee.slot.load(Relaxed));
            let [target, vtable] = [&callee.target, &callee.vtable].map(|it| it.load(Relaxed));
            put_all(&[head, target, vtable, calls]);
        }
        for entry in addresses.iter().filter(|_| has_callees) {
            let head = pair(record::ADDRESS, entry.number);
            put_all(&[head, entry.address, entry.size.into()]);
        }
        for burst in self.bursts.iter().take(kept as usize) {
            let length = burst.length.load(Acquire);
            put_all(&[pair(record::BURST, length)]);
            (burst.words.iter().take(length as usize))
                .for_each(|word| put_all(&[word.load(Relaxed)]));
        }
    }
}
