//! Counts and samples what probes report.
//!
//! A probe loads its thread's *base*, takes one from a counter there, and *traps* into this code if
//! the result is negative. A trap gives the counter a random credit, so a probe's count is all its
//! credit less what is left. These all follow from that one test:
//!
//! - A new thread's base is an array of zeros, so its first probe traps and gets it its own array.
//! - Each counter's first use traps, so the used ones can be listed without a search.
//! - A credit that runs out starts a *burst*: the base becomes another array of zeros, and every
//!   probe traps and is logged until the log is full. Credits are exponentially distributed, so
//!   a burst is as likely to start at any probe that runs as at any other.
//! - Indirect calls get small credits, and each trap notes where the call goes.
//!
//! A trap may come in the middle of anything: in `malloc`, in a signal handler, with vector registers
//! live. So it takes no lock and calls no library, not even `memcpy`. That needs optimization on.
//!
//! The program defines `__sinter_zeros`, with four zero bytes for each slot, and `__sinter_setup`.

mod process;
pub(crate) mod system;
mod thread;

use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize, Ordering::*, compiler_fence};

use crate::protocol::{self, Address, LOOP, SLOT_LIMIT};
pub(crate) use process::Process;
pub use process::set_period;
use thread::Thread;

assembly!();

/// What `__sinter_setup` returns. It is called in a trap.
#[repr(C)]
pub struct Setup {
    pub slots: u32,
    /// The start and the end of where vtables lie.
    pub constants: [u64; 2],
}

unsafe extern "C" {
    safe fn __sinter_setup() -> Setup;
    #[allow(improper_ctypes)]
    safe fn __sinter_find_local() -> &'static Local;
    /// What probes call. Neither follows C's calling convention.
    pub fn __sinter_probe();
    pub fn __sinter_probe_values();
}

/// The thread-local `__sinter_local`.
#[repr(C)]
struct Local {
    base: AtomicPtr<AtomicI32>,
    thread: AtomicPtr<Thread>,
    /// The frame of the trap that the thread is in, or zero.
    trap: AtomicUsize,
    zeros: *mut AtomicI32,
}

/// What a probe leaves on the stack.
#[repr(C)]
struct Frame {
    probe: u32,
    base: *const AtomicI32,
}

/// One execution of a probe.
#[derive(Clone, Copy)]
struct Event {
    probe: u32,
    /// A loop's iterations, or a site's target.
    value: u64,
    vtable: u64,
    stack: u32,
}

impl Event {
    fn slot(self) -> usize {
        (self.probe % SLOT_LIMIT) as usize
    }

    fn sum_slot(self) -> Option<usize> {
        (self.probe & LOOP != 0).then(|| protocol::sum_slot(self.slot() as u32) as usize)
    }
}

#[unsafe(no_mangle)]
extern "C" fn __sinter_trap(local: &Local, frame: &Frame, value: u64, vtable: u64, stack: usize) {
    let event = Event {
        probe: frame.probe,
        value,
        vtable,
        stack: stack as u32,
    };
    // SAFETY: the probe has just used this counter, and no array of counters is ever unmapped.
    let counter = unsafe { &*frame.base.add(event.slot()) };
    // SAFETY: it is null or came from `Process::attach`.
    let thread = unsafe { local.thread.load(Relaxed).as_ref() };
    let is_own = thread.is_some_and(|thread| thread.owns(frame.base));
    if !is_own {
        counter.store(0, Relaxed);
    }
    // A trap whose frame is no higher than this one was left by a signal handler's `longjmp`.
    if local.trap.load(Relaxed) > stack {
        counter.fetch_add(is_own.into(), Relaxed);
        if let Some(process) = Process::get() {
            process.count_aside(event);
        }
        return;
    }
    local.trap.store(stack, Relaxed);
    compiler_fence(SeqCst);
    // A signal handler may have attached the thread in the meantime.
    // SAFETY: as above.
    let thread = unsafe { local.thread.load(Relaxed).as_ref() };
    if let Some(thread) = thread.or_else(|| Process::get()?.attach()) {
        local.thread.store((&raw const *thread).cast_mut(), Relaxed);
        local.base.store(thread.trap(event, is_own), Relaxed);
    }
    compiler_fence(SeqCst);
    local.trap.store(0, Relaxed);
}

/// Starts from nothing. The process must have only this thread, as after `fork`.
pub fn forget() {
    let local = __sinter_find_local();
    local.base.store(local.zeros, Relaxed);
    local.thread.store(core::ptr::null_mut(), Relaxed);
    Process::forget();
}

/// Passes the words of a run to `put`, while other threads go on. Returns false, having passed none,
/// if no probe has run.
pub fn snapshot(map_id: u64, addresses: &[Address], mut put: impl FnMut(u64)) -> bool {
    let Some(process) = Process::existing() else {
        return false;
    };
    let mut sum = 0;
    process.write(map_id, addresses, &mut |word| {
        sum = protocol::checksum(sum, word);
        put(word);
    });
    put(sum);
    true
}

/// Whether some counts are missing, because there was no memory for them.
pub fn is_incomplete() -> bool {
    system::RAN_OUT.load(Relaxed)
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}
