//! The first tier: code that is made at once, with probes, and guesses at what is needed next.

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use sinter_job::rewrite::Frame;
use sinter_llvm::jit::QuickCompiler;

use crate::engine::{Engine, First, State};
use crate::jobs::{self, Copies};
use crate::stats::{Event, Reason, Tier};
use crate::symbols::show;

/// The chance of what is sure to be called.
pub const CERTAIN: u32 = 1 << 16;
/// A smaller chance is not worth even an idle processor.
const LEAST_CHANCE: u32 = CERTAIN / 8;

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

/// An object that is not linked yet.
pub struct Quick {
    object: Vec<u8>,
    headers: Vec<u32>,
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
    pub fn demand(&self, compiler: &mut QuickCompiler, stub: u32) -> Result<()> {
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
        compiler: &mut QuickCompiler,
        stub: u32,
        reason: Reason,
    ) -> MutexGuard<'e, State> {
        state.function(stub).first = First::Compiling;
        drop(state);
        let started = Instant::now();
        let compiled = crate::server::blaming(stub, || self.generate(compiler, stub));
        let mut state = self.state();
        match compiled {
            Ok((object, headers)) => {
                let took = started.elapsed();
                self.install(
                    &mut state,
                    stub,
                    Quick {
                        object,
                        headers,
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

    fn generate(&self, compiler: &mut QuickCompiler, stub: u32) -> Result<(Vec<u8>, Vec<u32>)> {
        let (symbols, id) = (self.symbols, self.symbols.function(stub));
        let probed = self.probes.of(stub);
        self.guess_callees(&mut self.state(), stub);
        let counts = self.settings.optimizes || self.settings.saves_profile;
        let frame = Frame {
            probes: probed
                .filter(|_| counts)
                .map_or_else(Vec::new, |it| it.slots()),
            ..Frame::default()
        };
        let has_exits = probed.is_some() && self.settings.optimizes;
        let mut compile = |copies| {
            let job = jobs::write(symbols, id, &frame, copies)?;
            (compiler.compile(&job, symbols.name(id), has_exits))
                .map_err(|message| anyhow!(message))
        };
        compile(Copies::None).or_else(|first| compile(Copies::Named).map_err(|_| first))
    }

    /// Passes a function's chance on to what it calls.
    pub fn guess_callees(&self, state: &mut State, stub: u32) {
        let Some(probed) = self.probes.known(stub).filter(|_| self.has_spare_cpu) else {
            return;
        };
        let own = state.function(stub).chance as f32;
        for &(callee, chance) in probed.likely_callees.iter().rev() {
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
        let code = match loader.load(quick.object, id, quick.headers.len()) {
            Ok(code) => code,
            Err(error) => return self.give_up(state, stub, format!("{error:#}")),
        };
        let took = quick.took + linking.elapsed();
        let event = Event::new(self, stub, Tier::First, quick.reason, quick.started, took);
        state.stats.record(Event {
            code_bytes: code.size,
            ..event
        });
        state.function(stub).first = First::Ready(code, quick.headers);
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
