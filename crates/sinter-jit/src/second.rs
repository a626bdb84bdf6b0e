//! The second tier: workers optimize what is hot, as its profile suggests, and swap it in.

use std::mem::{replace, take};
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sinter_job::rewrite::Frame;
use sinter_link::Id;
use sinter_llvm::jit::Optimizer;
use sinter_plan::guided::Evidence;
use sinter_plan::running::{Advice, Advisor};
use sinter_profile::Profile;

use crate::engine::{Engine, First, State};
use crate::faults::{Work, blaming};
use crate::first::CERTAIN;
use crate::generate::Generator;
use crate::jobs::{self, Copies};
use crate::loader::Loaded;
use crate::profile::Snapshot;
use crate::stats::{Event, Reason, Tier};
use crate::tiny;

/// One snapshot of the profile serves functions of about this many instructions.
const BATCH_INSTRUCTIONS: u32 = 2000;
/// What any function costs, in instructions.
const OVERHEAD: u32 = 40;
/// The program counts as waiting for this long after it last did.
const WAITING: Duration = Duration::from_millis(2);
/// A saved profile makes a function hot if this many blocks ran for each byte of its bitcode.
const WARM_BLOCKS_PER_BYTE: u64 = 100;

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub stub: u32,
    /// The loop to make a continuation for. Without one, the code is for calls.
    pub header: Option<u32>,
    pub reason: Reason,
}

impl Engine {
    pub fn work(&self) -> ! {
        let (mut compiler, mut optimizer) = (Generator::new(self.symbols), Optimizer::default());
        let mut state = self.state();
        loop {
            state = self.relieve(state, &mut compiler);
            let tasks = self.claim_tasks(&mut state);
            state = if !tasks.is_empty() {
                drop(state);
                self.optimize_batch(&mut compiler, &mut optimizer, &tasks);
                self.state()
            } else if let Some(stub) = state.next_guess() {
                self.compile_quickly(state, &mut compiler, stub, Reason::Expected)
            } else {
                self.has_work.wait(state).expect("a panic ends the server")
            };
        }
    }

    /// While the program keeps waiting for first code, that is what holds it up.
    fn relieve<'e>(
        &'e self,
        mut state: MutexGuard<'e, State>,
        compiler: &mut Generator,
    ) -> MutexGuard<'e, State> {
        while state.last_demand.is_some_and(|it| it.elapsed() < WAITING)
            && let Some(stub) = state.next_guess()
        {
            state = self.compile_quickly(state, compiler, stub, Reason::Expected);
        }
        state
    }

    fn claim_tasks(&self, state: &mut State) -> Vec<Task> {
        let (mut tasks, mut size) = (Vec::new(), 0);
        while size < BATCH_INSTRUCTIONS && state.loader.as_ref().is_some_and(|it| !it.is_crowded())
        {
            let task = match state.whims.pop_front() {
                Some(whim) => Some(whim),
                None if let Some(stub) = state.hot.pop() => self.choose_task(state, stub),
                None => break,
            };
            if let Some(task) = task
                && !state.function(task.stub).is_busy
            {
                size += OVERHEAD + self.probes.known(task.stub).map_or(0, |it| it.instructions);
                tasks.push(task);
            }
        }
        tasks
    }

    fn optimize_batch(&self, compiler: &mut Generator, optimizer: &mut Optimizer, tasks: &[Task]) {
        let mut started = Instant::now();
        let stubs: Vec<u32> = tasks.iter().map(|task| task.stub).collect();
        let snapshot = Snapshot::for_planning(self, &stubs);
        let profile = snapshot.profile().unwrap_or_default();
        let evidence = (!profile.functions.is_empty()).then(|| snapshot.evidence(&profile));
        for &task in tasks {
            let mut state = self.state();
            let function = state.function(task.stub);
            // Another worker may have come to it meanwhile.
            let is_done = match task.header {
                Some(header) => function.continued.contains(&header),
                None => function.optimized.is_some() || function.cannot_be_optimized,
            };
            if is_done && task.reason != Reason::Stress || replace(&mut function.is_busy, true) {
                continue;
            }
            drop(state);
            self.optimize(optimizer, task, evidence.as_ref(), started);
            drop(self.relieve(self.state(), compiler));
            started = Instant::now();
        }
    }

    pub fn advisor(&self) -> &Advisor {
        self.advisor.get_or_init(|| {
            let (symbols, mut state) = (self.symbols, self.state());
            let loader = &*state.loader();
            let is_replaced = |id| {
                let own = symbols
                    .stub_behind(id)
                    .map(|stub| loader.stub_address(stub));
                symbols.may_be_replaced(id)
                    && (own.is_none() && !symbols.program.symbol(id).head.linkage.is_odr()
                        || own.is_some() && own != loader.address(id))
            };
            Advisor::new(symbols.program, |id| symbols.stand_in(id), is_replaced)
        })
    }

    fn plan(&self, task: Task, evidence: Option<&Evidence>, is_trusting: bool) -> Advice {
        let (id, policy) = (self.symbols.function(task.stub), self.settings.policy);
        let plan = |evidence| self.advisor().plan(evidence, policy, id, is_trusting);
        let mut advice = evidence.map(plan).unwrap_or_default();
        if self.settings.saves_profile {
            // The counts stay exact if every function keeps its own probes.
            let weights = take(&mut advice).frame.weights;
            advice.frame.weights = weights;
            advice.frame.probes = self
                .probes
                .of(task.stub)
                .map_or_else(Vec::new, |it| it.slots());
        }
        self.add_tiny_calls(id, &mut advice.frame);
        advice
    }

    fn add_tiny_calls(&self, function: Id, frame: &mut Frame<Id>) {
        for inline in &mut frame.inlines {
            self.add_tiny_calls(inline.callee, &mut inline.frame);
        }
        let probed = self
            .symbols
            .entry(function)
            .stub
            .and_then(|stub| self.probes.of(stub));
        probed.inspect(|it| tiny::add_to(frame, &it.tiny_calls));
    }

    /// The function must be marked as busy.
    fn optimize(
        &self,
        optimizer: &mut Optimizer,
        task: Task,
        evidence: Option<&Evidence>,
        started: Instant,
    ) {
        let (id, was_trusting) = (self.symbols.function(task.stub), self.state().is_trusting);
        let Advice {
            frame,
            preexisting_calls,
        } = self.plan(task, evidence, was_trusting);
        let exit = match &self.state().function(task.stub).first {
            First::Ready(_, exits) => exits
                .iter()
                .find(|it| Some(it.header) == task.header)
                .cloned(),
            _ => None,
        };
        let object = blaming(Work::Second(task), || {
            let job = jobs::write(self.symbols, id, &frame, Copies::Inlined)?;
            (optimizer.compile(job, self.symbols.name(id), exit.as_ref()))
                .map_err(anyhow::Error::msg)
        });
        let mut state = self.state();
        if was_trusting && !state.is_trusting {
            drop(state);
            return self.optimize(optimizer, task, evidence, started);
        }
        let inlines = frame.all_inlines();
        let frames = inlines.iter().map(|it| &it.frame).chain([&frame]);
        let mut event = Event {
            probes: state.function(task.stub).heat.unpaid(),
            inlined_calls: inlines.len(),
            devirtualized_calls: frames.map(|it| it.dispatches.len()).sum(),
            preexisting_calls,
            ..self.event(task, started)
        };
        let installed =
            object.and_then(|object| self.swap_in(&mut state, task, object, &mut event));
        event.error = installed.err().map(|error| format!("{error:#}"));
        self.conclude(&mut state, task, event);
    }

    fn event(&self, task: Task, started: Instant) -> Event {
        let tier = task.header.map_or(Tier::Second, |_| Tier::Continuation);
        Event::new(
            self,
            task.stub,
            tier,
            task.reason,
            started,
            started.elapsed(),
        )
    }

    fn conclude(&self, state: &mut State, task: Task, event: Event) {
        let function = state.function(task.stub);
        function.is_busy = false;
        function.continued.extend(task.header);
        function.cannot_be_optimized |= event.error.is_some() && task.header.is_none();
        (self.probes.known(task.stub)).inspect(|probed| function.heat.cool(probed));
        state.stats.record(event);
    }

    /// The worker that had this task has crashed.
    pub fn abandon(&self, task: Task, cause: &str) {
        let event = Event {
            error: Some(cause.to_owned()),
            ..self.event(task, Instant::now())
        };
        self.conclude(&mut self.state(), task, event);
    }

    fn swap_in(
        &self,
        state: &mut State,
        task: Task,
        object: Vec<u8>,
        event: &mut Event,
    ) -> Result<()> {
        let code = state
            .loader()
            .load(object, self.symbols.function(task.stub), 0)?;
        let sites = state.loader().make_sites_idle(&code);
        (event.code_bytes, event.patch_sites) = (code.size, sites.len());
        let assumptions = &mut state.function(task.stub).assumptions;
        assumptions.preexisting_calls += event.preexisting_calls;
        assumptions.sites.extend(sites);
        match task.header {
            Some(header) => {
                continue_at(state, task.stub, header, &code).context("it has no such loop")?
            }
            None => {
                state.function(task.stub).optimized = Some(code);
                state.publish(task.stub, false);
            }
        }
        Ok(())
    }

    /// Sends later calls of a function to its first tier, and keeps its loops there. Invocations
    /// that are in optimized code lose their patchable sites.
    pub fn discard(&self, state: &mut State, stub: u32, reason: Reason) {
        let State {
            functions,
            loader: Some(loader),
            ..
        } = state
        else {
            return;
        };
        let function = &mut functions[stub as usize];
        if let First::Ready(code, headers) = &function.first {
            (0..headers.len()).for_each(|number| loader.set_exit(code, number, None));
        }
        (function.assumptions.sites.iter()).for_each(|&site| loader.patch_site(site));
        let (assumed, continued) = (
            take(&mut function.assumptions),
            take(&mut function.continued),
        );
        if function.optimized.take().is_some() || !continued.is_empty() {
            state.publish(stub, false);
            state.stats.record(Event {
                preexisting_calls: assumed.preexisting_calls,
                patch_sites: assumed.sites.len(),
                ..Event::new(
                    self,
                    stub,
                    Tier::Discarded,
                    reason,
                    Instant::now(),
                    Duration::ZERO,
                )
            });
        }
    }

    /// Compiles ahead what an earlier run called, and optimizes what was hot there.
    pub fn warm_up(&self, profile: &Profile) {
        let Ok(Some(matched)) = self.advisor().match_profile(profile) else {
            return;
        };
        let (symbols, mut ran) = (self.symbols, Vec::new());
        for (stub, id) in (0..)
            .zip(&symbols.functions)
            .filter_map(|(stub, id)| Some((stub, (*id)?)))
        {
            let counts = matched.counts(id).filter(|it| it.entries > 0);
            let size = symbols
                .program
                .body(id)
                .map_or(1, |body| body.size().max(1)) as u64;
            let blocks = |counts: &sinter_profile::Counts| {
                counts
                    .edges
                    .values()
                    .fold(counts.entries, |sum, &it| sum.saturating_add(it))
            };
            ran.extend(counts.map(|counts| (blocks(counts) / size, stub)));
        }
        ran.sort_unstable_by_key(|&(heat, stub)| (!heat, stub));
        let mut state = self.state();
        state.stats.profile = Some(matched.share);
        (ran.iter().filter(|_| self.has_spare_cpu))
            .for_each(|&(_, stub)| state.guess(stub, CERTAIN / 2));
        drop(state);
        self.has_work.notify_all();
        let (evidence, optimizer) = (matched.evidence(), &mut Optimizer::default());
        let hot = ran
            .iter()
            .filter(|it| it.0 >= WARM_BLOCKS_PER_BYTE && self.settings.optimizes);
        for &(_, stub) in hot.filter(|it| self.probes.of(it.1).is_some()) {
            let mut state = self.state();
            let is_wanted =
                !state.loader().is_crowded() && state.function(stub).optimized.is_none();
            if is_wanted && !replace(&mut state.function(stub).is_busy, true) {
                drop(state);
                let task = Task {
                    stub,
                    header: None,
                    reason: Reason::Profile,
                };
                self.optimize(optimizer, task, Some(&evidence), Instant::now());
            }
        }
    }
}

fn continue_at(state: &mut State, stub: u32, header: u32, continuation: &Loaded) -> Option<()> {
    let loader = state.loader.as_mut()?;
    let First::Ready(code, headers) = &state.functions[stub as usize].first else {
        return None;
    };
    let (mut address, spare) = (
        continuation.address,
        (state.functions.len() + state.spare_stubs.len()) as u32,
    );
    if state.is_traced && spare < loader.stub_count() {
        state
            .spare_stubs
            .push(replace(&mut address, loader.stub_address(spare)));
    }
    loader.set_exit(
        code,
        headers.iter().position(|it| it.header == header)?,
        Some(address),
    );
    Some(())
}
