//! The state that lanes share: the tasks left, the memory in use and the first error.

use std::cmp::Reverse;
use std::sync::{Condvar, Mutex, MutexGuard};

use super::{POLL, Task};
use crate::Error;
use crate::helper::Handle;

pub(super) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    sizes: Vec<u64>,
    memory: u64,
}

#[derive(Default)]
struct State {
    /// The largest is last.
    waiting: Vec<usize>,
    /// Taken, and neither finished nor given back.
    open: usize,
    postponed: Vec<usize>,
    finished_size: u64,
    reserved: u64,
    workers: Vec<Handle>,
    error: Option<Error>,
}

/// Memory set aside for a running Job.
pub(super) struct Reservation<'a> {
    queue: &'a Queue,
    bytes: u64,
}

impl Queue {
    pub fn new(tasks: &[Task], memory: u64) -> Queue {
        let queue = Queue {
            state: Mutex::new(State {
                postponed: (0..tasks.len()).collect(),
                ..State::default()
            }),
            changed: Condvar::new(),
            sizes: tasks.iter().map(|task| task.size).collect(),
            memory,
        };
        queue.requeue_postponed();
        queue
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn close(&self, record: impl FnOnce(&mut State)) {
        let mut state = self.state();
        state.open -= 1;
        record(&mut state);
        self.changed.notify_all();
    }

    pub fn take(&self) -> Option<usize> {
        let mut state = self.state();
        if state.error.is_some() {
            return None;
        }
        let index = state.waiting.pop()?;
        state.open += 1;
        Some(index)
    }

    /// Like `take`, but outwaits other lanes, which may yet give a task back.
    pub fn take_or_wait(&self) -> Option<usize> {
        loop {
            if let Some(index) = self.take() {
                return Some(index);
            }
            let state = self.state();
            if state.error.is_some() || (state.open == 0 && state.waiting.is_empty()) {
                return None;
            } else if state.waiting.is_empty() {
                drop(self.changed.wait(state));
            }
        }
    }

    pub fn has_waiting(&self) -> bool {
        let state = self.state();
        state.error.is_none() && !state.waiting.is_empty()
    }

    pub fn finish(&self, index: usize) {
        self.close(|state| state.finished_size += self.sizes[index]);
    }

    pub fn give_back(&self, index: usize) {
        self.close(|state| state.waiting.push(index));
    }

    /// Sets a task aside until all others are done.
    pub fn postpone(&self, index: usize) {
        self.close(|state| state.postponed.push(index));
    }

    /// Notes that a postponed task was done elsewhere.
    pub fn finish_postponed(&self, index: usize) {
        let mut state = self.state();
        state.postponed.retain(|&other| other != index);
        state.finished_size += self.sizes[index];
    }

    /// Returns how many there were.
    pub fn requeue_postponed(&self) -> usize {
        let mut state = self.state();
        state.waiting = std::mem::take(&mut state.postponed);
        (state.waiting).sort_by_key(|&index| (self.sizes[index], Reverse(index)));
        state.waiting.len()
    }

    pub fn finished_size(&self) -> u64 {
        self.state().finished_size
    }

    /// Waits until the bytes fit beside the running Jobs, or none is running.
    pub fn reserve(&self, bytes: u64) -> Reservation<'_> {
        let crowded =
            |state: &mut State| state.reserved > 0 && state.reserved + bytes > self.memory;
        self.changed
            .wait_while(self.state(), crowded)
            .unwrap()
            .reserved += bytes;
        Reservation { queue: self, bytes }
    }

    /// Sleeps briefly, and no longer than until another lane has news.
    pub fn pause(&self) {
        drop(self.changed.wait_timeout(self.state(), POLL));
    }

    /// Has a worker killed when the link fails.
    pub fn watch(&self, worker: Handle) {
        let mut state = self.state();
        if state.error.is_some() {
            worker.kill();
        }
        state.workers.push(worker);
    }

    /// Ends all work. Only the first error counts: later ones are its effects.
    pub fn fail(&self, error: Error) {
        let mut state = self.state();
        state.error.get_or_insert(error);
        for worker in state.workers.drain(..) {
            worker.kill();
        }
        self.changed.notify_all();
    }

    pub fn has_failed(&self) -> bool {
        self.state().error.is_some()
    }

    pub fn into_result(self) -> Result<(), Error> {
        self.state.into_inner().unwrap().error.map_or(Ok(()), Err)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.queue.state().reserved -= self.bytes;
        self.queue.changed.notify_all();
    }
}
