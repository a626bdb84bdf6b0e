//! The first tier: code that is made at once, with probes, and guesses at what is needed next.

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use sinter_llvm::jit::Exit;

use crate::engine::{Engine, First, State};
use crate::generate::{Generator, Unlinked};
use crate::profile::Body;
use crate::stats::{Event, Reason, Tier};
use crate::symbols::show;

/// The chance of what is sure to be called.
pub const CERTAIN: u32 = 1 << 16;
/// A smaller chance is not worth even an idle processor.
const LEAST_CHANCE: u32 = CERTAIN / 32;

/// In bytes of bitcode.
const LARGE_BODY: usize = 8 << 10;

/// A function that may be called soon. The greatest is compiled first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Guess {
    /// Chances that are within a factor of two are alike.
    class: u32,
    /// Among those the latest wins, since the program goes depth first too.
    order: usize,
    stub: u32,
}

/// Code that is not linked yet.
pub struct Quick {
    code: Unlinked,
    exits: Vec<Exit>,
    reason: Reason,
    started: Instant,
    took: Duration,
}

impl State {
    pub fn guess(&mut self, stub: u32, chance: u32) {
        let function = self.function(stub);
        if chance >= LEAST_CHANCE
            && chance > function.chance
            && matches!(function.first, First::Absent)
        {
            function.chance = chance;
            self.stats.guesses += 1;
            let (class, order) = ((chance - 1).ilog2(), self.stats.guesses);
            self.guesses.push(Guess { class, order, stub });
        }
    }

    pub fn next_guess(&mut self) -> Option<u32> {
        loop {
            let stub = self.guesses.pop().filter(|_| !self.is_traced)?.stub;
            let function = self.function(stub);
            if matches!(function.first, First::Absent) && function.optimized.is_none() {
                return Some(stub);
            }
        }
    }
}

impl Engine {
    /// Returns once calls of the stub reach code.
    pub fn demand(&self, compiler: &mut Generator, stub: u32) -> Result<()> {
        let mut state = self.state();
        if let Some(spare) = (stub as usize).checked_sub(state.functions.len()) {
            let continuation = state.spare_stubs.get(spare).copied();
            state.loader().set_entry(stub, continuation);
            return Ok(());
        }
        state.function(stub).chance = CERTAIN;
        state.last_demand = Some(Instant::now());
        while state.function(stub).code().is_none() {
            state = match &state.function(stub).first {
                First::Failed(cause) => {
                    let name = self.symbols.program.symbol(self.symbols.function(stub));
                    bail!("cannot compile {}: {cause}", show(name))
                }
                First::Absent => self.compile_quickly(state, compiler, stub, Reason::Called),
                _ => self.compiled.wait(state).expect("a panic ends the server"),
            };
        }
        state.publish(stub, true);
        state.last_demand = Some(Instant::now());
        Ok(())
    }

    /// Lets go of the state while it works.
    pub fn compile_quickly<'e>(
        &'e self,
        mut state: MutexGuard<'e, State>,
        compiler: &mut Generator,
        stub: u32,
        reason: Reason,
    ) -> MutexGuard<'e, State> {
        state.function(stub).first = First::Compiling;
        drop(state);
        let started = Instant::now();
        let compiled = compiler.generate(self, stub);
        let mut state = self.state();
        match compiled {
            Ok((code, exits)) => {
                let took = started.elapsed();
                self.install(
                    &mut state,
                    stub,
                    Quick {
                        code,
                        exits,
                        reason,
                        started,
                        took,
                    },
                );
            }
            Err(error) => self.give_up(&mut state, stub, format!("{error:#}")),
        }
        state
    }

    /// Notes what a function is likely to call.
    pub fn guess_callees(&self, stub: u32, body: &Body) {
        if self.has_spare_cpu {
            let callees = body.likely_callees(self.symbols, self.symbols.function(stub));
            let mut state = self.state();
            state.function(stub).likely_callees = callees;
            self.pass_chance_on(&mut state, stub);
        }
    }

    pub fn pass_chance_on(&self, state: &mut State, stub: u32) {
        let own = state.function(stub).chance as f32;
        for (callee, chance) in state
            .function(stub)
            .likely_callees
            .clone()
            .into_iter()
            .rev()
        {
            // A wrong guess at a large function would keep a worker from the hot ones for long.
            let body = self.symbols.program.body(self.symbols.function(callee));
            let is_large = body.is_some_and(|body| body.size() > LARGE_BODY);
            state.guess(
                callee,
                (own * chance / if is_large { 2.0 } else { 1.0 }) as u32,
            );
        }
        if !state.guesses.is_empty() {
            self.has_work.notify_one();
        }
    }

    pub fn install(&self, state: &mut State, stub: u32, quick: Quick) {
        let Some(loader) = &mut state.loader else {
            return state.waiting.push((stub, quick));
        };
        let (id, linking) = (self.symbols.function(stub), Instant::now());
        let (loaded, needs_llvm) = match quick.code {
            Unlinked::Own(code) => (loader.load_own(code, id, quick.exits.len()), None),
            Unlinked::Object(object, cause) => {
                (loader.load(object, id, quick.exits.len()), Some(cause.0))
            }
        };
        let code = match loaded {
            Ok(code) => code,
            Err(error) => return self.give_up(state, stub, format!("{error:#}")),
        };
        let took = quick.took + linking.elapsed();
        let event = Event::new(self, stub, Tier::First, quick.reason, quick.started, took);
        state.stats.record(Event {
            code_bytes: code.size,
            needs_llvm,
            ..event
        });
        state.function(stub).first = First::Ready(code, quick.exits);
        state.loaded.push(stub);
        state.publish(stub, false);
        self.compiled.notify_all();
    }

    /// It is an error only if the function is ever called.
    pub fn give_up(&self, state: &mut State, stub: u32, cause: String) {
        state.function(stub).first = First::Failed(cause);
        self.compiled.notify_all();
    }
}
