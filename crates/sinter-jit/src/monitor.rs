//! Watches the program: what is hot, whether a debugger has come, and whether it has ended.

use std::time::{Duration, Instant};

use crate::engine::{Engine, First, State};
use crate::first::CERTAIN;
use crate::observers::is_traced;
use crate::profile::Probed;
use crate::second::Task;
use crate::stats::Reason;

const SHORTEST_TICK: Duration = Duration::from_millis(1);
/// Ticks grow to this while no probe runs.
const LONGEST_TICK: Duration = Duration::from_millis(32);
const DEBUGGER_CHECK: Duration = Duration::from_millis(250);
/// What has happened in this time counts as happening now.
const RECENT: Duration = Duration::from_millis(8);

/// Optimizing takes about as long as the first tier wastes in this many probes, and in this many
/// more for each instruction.
const COST_IN_PROBES: (u64, u64) = (500_000, 12_000);
/// With a processor to spare, that is spent once this fraction of it has been wasted.
const EAGERNESS: u64 = 24;
/// A hot function waits until bursts have logged this many more probes, or it would get no guards.
const LEAST_SAMPLED: u64 = 1500;
/// A large function keeps a worker from all others for long, so it waits until the program has run
/// for about half of the time that optimizing it takes.
const AGE_FOR_INSTRUCTION: Duration = Duration::from_micros(75);
const MOST_CONTINUATIONS: usize = 8;

/// What a function's probes have done.
#[derive(Debug, Default)]
pub struct Heat {
    total: u64,
    entries: u64,
    /// The total when it last got new code.
    paid: u64,
    /// Probes in a second, over the last few ticks.
    rate: f64,
    last_entry: Option<Instant>,
    /// How much had been sampled when it became hot, and its counts then.
    hot_since: Option<(u64, Vec<u64>)>,
}

impl Heat {
    /// Starts again, since new code may have taken the work over.
    pub fn cool(&mut self, probed: &Probed) {
        (self.paid, self.rate, self.hot_since) = (probed.total(), 0.0, None);
    }

    pub fn unpaid(&self) -> u64 {
        self.total.saturating_sub(self.paid)
    }
}

fn cost(probed: &Probed) -> u64 {
    COST_IN_PROBES.0 + COST_IN_PROBES.1 * u64::from(probed.instructions)
}

impl Engine {
    /// Returns when no process is left of the program.
    pub fn monitor(&self) {
        let mut random = fastrand::Rng::with_seed(self.settings.stress.unwrap_or(0));
        let (mut tick, mut last, mut last_check) = (SHORTEST_TICK, Instant::now(), Instant::now());
        while self.stubs.has_other_users() {
            std::thread::sleep(tick);
            let mut samples = self.samples.lock().expect("a panic ends the server");
            samples.take(self.arena, &self.probes.sites(), &mut random);
            let sampled = samples.events;
            drop(samples);
            let now = Instant::now();
            let mut state = self.state();
            state.sampled = sampled;
            let is_active = self.measure(&mut state, now, now - std::mem::replace(&mut last, now));
            // Looking at all the counters should take a small part of the time.
            let shortest = SHORTEST_TICK.max(now.elapsed() * 30);
            tick = if is_active { shortest } else { tick * 2 }.min(LONGEST_TICK);
            if self.settings.stress.is_some() {
                self.stress(&mut state, &mut random);
                tick = SHORTEST_TICK * random.u32(1..8);
            }
            if now - last_check > DEBUGGER_CHECK {
                (state.is_traced, last_check) = (is_traced(self.settings.process), now);
            }
        }
    }

    /// Returns whether first-tier code has done much since the last time.
    fn measure(&self, state: &mut State, now: Instant, elapsed: Duration) -> bool {
        let kept = (-elapsed.div_duration_f64(RECENT)).exp();
        let (mut hot, mut all, sampled) = (Vec::new(), 0, state.sampled);
        for position in 0..state.loaded.len() {
            let stub = state.loaded[position];
            let Some(probed) = self.probes.known(stub) else {
                continue;
            };
            let function = state.function(stub);
            let (heat, total, entries) = (&mut function.heat, probed.total(), probed.entries());
            let more = total.saturating_sub(std::mem::replace(&mut heat.total, total));
            all += more;
            heat.rate = heat.rate * kept + (1.0 - kept) * more as f64 / elapsed.as_secs_f64();
            if std::mem::replace(&mut heat.entries, entries) != entries {
                heat.last_entry = Some(now);
            }
            let eagerness = if self.has_spare_cpu { EAGERNESS } else { 1 };
            if heat.unpaid() * eagerness >= cost(probed)
                && now - self.settings.started >= AGE_FOR_INSTRUCTION * probed.instructions
                && !function.is_busy
                && !function.cannot_be_optimized
            {
                heat.hot_since
                    .get_or_insert_with(|| (sampled, probed.counts()));
                // What was busy once may well be so again, but what is busy now comes first.
                let past = heat.unpaid() as f64 / (now - self.settings.started).as_secs_f64();
                hot.push(((heat.rate + past / 4.0) / cost(probed) as f64, stub));
            }
            if entries > 0 && std::mem::replace(&mut function.chance, CERTAIN) < CERTAIN {
                self.pass_chance_on(state, stub);
            }
        }
        hot.sort_by(|left, right| left.0.total_cmp(&right.0));
        state.hot = hot.into_iter().map(|(_, stub)| stub).collect();
        if !state.hot.is_empty() {
            self.has_work.notify_all();
        }
        all > 1000
    }

    /// Which new code would help a hot function: for its next call, or for a loop that it is in.
    pub fn choose_task(&self, state: &mut State, stub: u32) -> Option<Task> {
        let sampled = state.sampled;
        let (probed, function) = (self.probes.known(stub)?, state.function(stub));
        let (since, earlier) = function.heat.hot_since.as_ref()?;
        let First::Ready(_, headers) = &function.first else {
            return None;
        };
        let task = |header, reason| {
            Some(Task {
                stub,
                header,
                reason,
            })
        };
        let is_entered = function
            .heat
            .last_entry
            .is_some_and(|it| it.elapsed() < RECENT);
        let is_new = function.optimized.is_none();
        if function.is_busy || !self.settings.optimizes || sampled - since < LEAST_SAMPLED {
            return None;
        } else if is_new && probed.entries() > 2 && is_entered {
            return task(None, Reason::Hot);
        } else if sampled - since < 2 * LEAST_SAMPLED {
            return None;
        }
        let open = headers
            .iter()
            .map(|it| it.header)
            .filter(|it| !function.continued.contains(it));
        let may_continue =
            function.continued.len() < MOST_CONTINUATIONS && function.heat.rate > 1e4;
        match may_continue
            .then(|| probed.running_loop(earlier, open))
            .flatten()
        {
            Some(header) => task(Some(header), Reason::HotLoop),
            None if is_new && probed.entries() > 1 => task(None, Reason::Hot),
            None => {
                function.heat.cool(probed);
                None
            }
        }
    }

    /// Asks for new code for some function, or takes away what one has.
    fn stress(&self, state: &mut State, random: &mut fastrand::Rng) {
        let mut stubs = state.loaded.clone();
        let is_running = |stub: &u32| {
            let function = &state.functions[*stub as usize];
            function.heat.rate > 1.0 || function.optimized.is_some()
        };
        if random.bool() && stubs.iter().any(is_running) {
            stubs.retain(is_running);
        }
        let Some(stub) = random
            .choice(stubs)
            .filter(|&it| self.probes.known(it).is_some())
        else {
            return;
        };
        if random.u8(..3) == 0 {
            self.discard(state, stub, Reason::Stress);
        } else if let (First::Ready(_, headers), ..4) =
            (&state.functions[stub as usize].first, state.whims.len())
        {
            let header = random
                .choice(headers)
                .map(|it| it.header)
                .filter(|_| random.bool());
            state.whims.push_back(Task {
                stub,
                header,
                reason: Reason::Stress,
            });
            self.has_work.notify_one();
        }
    }
}
