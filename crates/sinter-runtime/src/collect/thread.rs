//! One thread's counters. Only it changes them, but any thread may read them at any time.

use core::ptr::null_mut;
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};

use super::process::{Burst, Process, period};
use super::system::{self, place, reserve};
use super::{Event, pair};
use crate::protocol::SITE;

/// Marks a credit while its counter is refilled. The other bits then hold the count itself.
const REFILLING: u64 = 1 << 63;
/// Marks the credit of a counter that was refilled, so that a trap means that it has run out.
const FILLED: u64 = 1 << 62;
const AMOUNT: u64 = FILLED - 1;

/// A site's mean credit is its count so far divided by the first of these, up to the second.
const SITE_SAMPLES: u64 = 8;
const SITE_CREDIT_LIMIT: u64 = 2048;

pub struct Thread {
    process: &'static Process,
    owner: AtomicUsize,
    counters: &'static [AtomicI32],
    /// The base during a burst.
    zeros: &'static [AtomicI32],
    credits: &'static [AtomicU64],
    /// The probes that have run.
    used: &'static [AtomicU32],
    used_count: AtomicUsize,
    burst: AtomicPtr<Burst>,
    random: AtomicU64,
}

impl Thread {
    pub fn new(process: &'static Process, slots: usize, id: usize) -> Option<&'static Self> {
        // SAFETY: the arrays hold only atomics.
        Some(place()?.write(unsafe {
            Self {
                process,
                owner: AtomicUsize::new(id),
                counters: reserve(slots)?,
                zeros: reserve(slots)?,
                credits: reserve(slots)?,
                used: reserve(slots)?,
                used_count: AtomicUsize::new(0),
                burst: AtomicPtr::new(null_mut()),
                random: AtomicU64::new(process.nonce ^ (id as u64) << 32),
            }
        }))
    }

    /// Gives the counters to a new thread if their own has ended. It adds to what they hold.
    pub fn take_over(&self, id: usize) -> bool {
        let owner = self.owner.load(Relaxed);
        let is_free = owner == id || system::has_ended(self.process.id, owner);
        let is_taken = is_free && (self.owner.compare_exchange(owner, id, AcqRel, Relaxed)).is_ok();
        if is_taken {
            self.end_burst();
        }
        is_taken
    }

    pub fn owns(&self, base: *const AtomicI32) -> bool {
        base == self.counters.as_ptr()
    }

    /// Returns the thread's base from now on. `is_own` says whether the probe used `counters`.
    pub(super) fn trap(&self, event: Event, is_own: bool) -> *mut AtomicI32 {
        let credit = self.credits[event.slot()].load(Relaxed);
        if credit == 0 {
            let count = self.used_count.load(Relaxed);
            if let Some(entry) = self.used.get(count) {
                entry.store(event.probe, Relaxed);
                self.used_count.store(count + 1, Release);
            }
        }
        // How many executions of the probe this trap stands for.
        let weight = if is_own {
            self.refill(event, credit)
        } else {
            self.credits[event.slot()].store(credit + 1, Relaxed);
            1
        };
        let value = if let Some(slot) = event.sum_slot() {
            self.sum(slot).fetch_add(event.value, Relaxed);
            Some(event.value)
        } else {
            (event.probe & SITE != 0).then(|| self.process.note_callee(event, weight).into())
        };
        if self.burst().is_none()
            && ((self.next_random() >> 32) * period()) >> 32 < weight
            && let Some(burst) = self.process.open_burst(self.next_random())
        {
            self.burst.store((&raw const *burst).cast_mut(), Relaxed);
        }
        match self.burst() {
            Some(burst) if burst.log(pair(event.slot() as u32, event.stack), value) => self.zeros,
            _ => {
                self.end_burst();
                self.counters
            }
        }
        .as_ptr()
        .cast_mut()
    }

    /// Returns the mean length of the stretch that has just ended.
    fn refill(&self, event: Event, credit: u64) -> u64 {
        let (counter, credits) = (&self.counters[event.slot()], &self.credits[event.slot()]);
        let left = counter.load(Relaxed);
        // A signal handler's trap may have come between the probe and this one.
        if left >= 0 {
            return 1;
        }
        let count = count(credit, left);
        let mean = match event.probe & SITE {
            0 => period(),
            _ => (count / SITE_SAMPLES)
                .clamp(1, SITE_CREDIT_LIMIT)
                .min(period()),
        };
        let more = self.exponential(mean - 1);
        credits.store(count | REFILLING, Release);
        counter.store(more as i32, Release);
        credits.store((count + more) | FILLED, Release);
        if credit & FILLED == 0 { 1 } else { mean }
    }

    fn burst(&self) -> Option<&'static Burst> {
        // SAFETY: it is null or came from `Process::open_burst`.
        unsafe { self.burst.load(Relaxed).as_ref() }
    }

    fn end_burst(&self) {
        if let Some(burst) = self.burst() {
            self.burst.store(null_mut(), Relaxed);
            burst.close();
        }
    }

    fn sum(&self, slot: usize) -> &AtomicU64 {
        // SAFETY: the slot is even, and nothing uses the two apart.
        unsafe { &*self.counters[slot..slot + 2].as_ptr().cast() }
    }

    fn next_random(&self) -> u64 {
        let state = (self.random.load(Relaxed)).wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.random.store(state, Relaxed);
        let product = u128::from(state) * u128::from(state ^ 0xd1b5_4a32_d192_ed03);
        (product >> 64) as u64 ^ product as u64
    }

    /// At most 22 times `mean`. The logarithm is taken as straight between powers of two, which
    /// gives it a mean of 1.5.
    fn exponential(&self, mean: u64) -> u64 {
        let bits = self.next_random();
        let logarithm = u64::from((bits as u32).leading_zeros()) << 16 | bits >> 48;
        (mean * logarithm + (3 << 14)) / (3 << 15)
    }

    pub fn for_each_count(&self, put: &mut impl FnMut(u32, u64)) {
        for probe in self.used.iter().take(self.used_count.load(Acquire)) {
            let event = Event {
                probe: probe.load(Relaxed),
                value: 0,
                vtable: 0,
                stack: 0,
            };
            let (counter, credits) = (&self.counters[event.slot()], &self.credits[event.slot()]);
            let (credit, left) = loop {
                let (credit, left) = (credits.load(Acquire), counter.load(Acquire));
                if credits.load(Relaxed) == credit {
                    break (credit, left);
                }
            };
            put(event.slot() as u32, count(credit, left));
            if let Some(slot) = event.sum_slot() {
                put(slot as u32, self.sum(slot).load(Relaxed));
            }
        }
    }
}

fn count(credit: u64, left: i32) -> u64 {
    match credit & REFILLING {
        0 => (credit & AMOUNT).saturating_add_signed(-i64::from(left)),
        _ => credit & AMOUNT,
    }
}
