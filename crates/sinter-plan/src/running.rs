//! Plans single functions of a program that is already running, for `sinter run`.
//!
//! Nothing here looks at the whole program until a plan needs that, so the program can start first.

use crate::assembly::Assembly;
use crate::attributes::Traits;
use crate::code::Code;
use crate::devirt::{self, Devirtualizer, Mode, Seen, World};
use crate::fuel::Fuel;
use crate::guided::{Evidence, Guide, Policy, Rules};
use crate::liveness::Liveness;
use crate::matching::Matched;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use crate::{Resolution, Result, facts, standing};
use hashbrown::HashMap;
use sinter_bitcode::codes::attribute::{NO_INLINE, PRESPLIT_COROUTINE, RETURNS_TWICE};
use sinter_job::rewrite::{self, Anchor, Dispatch, Frame, Heat, Target, Test};
use sinter_link::{Id, Program};
use sinter_profile::Profile;
use std::sync::OnceLock;

pub use crate::training::estimate;

/// A function may grow by this many times its own bitcode, and by this many bytes more.
const GROWTH: (u64, u64) = (1, 2048);

/// No way out of a block weighs more than this many times another.
const MOST_BIAS: u32 = 100;

/// An indirect call gets at most this many guards, each for this share of the calls that are left.
const GUARDS: (usize, f64) = (2, 0.3);

/// Whether a function may have probes, and be optimized by what they count.
pub fn may_optimize(program: &Program<'_>, function: Id) -> bool {
    let traits = Traits::read(program.store(), program.symbol(function).attributes);
    !traits.forbids_optimization() && !traits.has(PRESPLIT_COROUTINE)
}

/// Whether a copy of a body can stand for a call of it, by the attributes of the function or the call.
pub fn may_copy(program: &Program<'_>, attributes: Option<Id>) -> bool {
    let traits = Traits::read(program.store(), attributes);
    !traits.forbids_optimization()
        && !traits.has_by_value
        && !traits.has_any(&[NO_INLINE, RETURNS_TWICE])
}

#[derive(Debug, Default)]
pub struct Advice {
    pub frame: Frame<Id>,
    /// The calls that are direct only because their receivers were there when the function started.
    pub preexisting_calls: usize,
}

/// What it makes is never freed.
pub struct Advisor {
    program: &'static Program<'static>,
    stand_ins: &'static PerSymbol<Id>,
    /// The definitions that lost to native ones.
    is_replaced: PerSymbol<bool>,
    analysis: OnceLock<Option<&'static Analysis<'static>>>,
    devirtualizer: OnceLock<Option<Devirtualizer<'static>>>,
}

impl Advisor {
    pub fn new(
        program: &'static Program<'static>,
        stand_in: impl Fn(Id) -> Id + Sync + Send,
        is_replaced: impl Fn(Id) -> bool + Sync + Send,
    ) -> Self {
        Self {
            program,
            stand_ins: Box::leak(Box::new(PerSymbol::compute(program, stand_in))),
            is_replaced: PerSymbol::compute(program, is_replaced),
            analysis: OnceLock::new(),
            devirtualizer: OnceLock::new(),
        }
    }

    /// Native code may use every symbol that isn't local. `None` if some body is invalid.
    fn analysis(&self) -> Option<&'static Analysis<'static>> {
        let program = self.program;
        let analyse = || {
            let mut resolutions: Vec<HashMap<&[u8], Resolution>> = Vec::new();
            for id in program.symbol_ids() {
                let symbol = program.symbol(id);
                let input = program.module(symbol.origin.module).input;
                resolutions.resize_with(resolutions.len().max(input + 1), HashMap::new);
                let resolution = Resolution {
                    prevailing: true,
                    final_in_unit: symbol.head.provides_symbol(),
                    visible_outside: true,
                    redefined: self.is_replaced[id],
                };
                if !symbol.head.linkage.is_local() {
                    resolutions[input].insert(symbol.name(), resolution);
                }
            }
            let mut facts = facts::gather(program).ok()?;
            let assembly = Assembly::examine(program, &facts);
            let mut no_fuel = Fuel::new(Some(0));
            let standings = standing::assess(program, &resolutions, &[], &assembly, &mut no_fuel);
            facts.retarget(self.stand_ins);
            let liveness = Liveness::find(program, &facts, &standings);
            Some(&*Box::leak(Box::new(Analysis {
                program,
                facts,
                assembly,
                standings,
                liveness,
            })))
        };
        *self.analysis.get_or_init(analyse)
    }

    fn devirtualizer(&self) -> Option<&Devirtualizer<'static>> {
        let options = devirt::Options {
            mode: Mode::Patch,
            world: World::Watched,
            ..Default::default()
        };
        let new = || {
            Some(Devirtualizer::new(
                self.analysis()?,
                self.stand_ins,
                options,
            ))
        };
        self.devirtualizer.get_or_init(new).as_ref()
    }

    pub fn match_profile(&self, profile: &Profile) -> Result<Option<Matched>> {
        let matched = |analysis| Matched::new(analysis, self.stand_ins, profile);
        self.analysis().map(matched).transpose()
    }

    /// What to inline into one function, and with what weights. `is_trusting` says that no library
    /// can have added a class yet, and that the code will get no more calls once one may.
    pub fn plan(
        &self,
        evidence: &Evidence<'_>,
        policy: Policy,
        function: Id,
        is_trusting: bool,
    ) -> Advice {
        let size = self.program.body(function).map_or(0, |body| body.size());
        let mut guide = Guide::new(self.program, evidence, policy);
        let mut rules = Running {
            advisor: self,
            is_trusting,
        };
        let price = guide.price(&[function], GROWTH.0 * size as u64 + GROWTH.1, &mut rules);
        let mut frames = guide.plan(&[function], price, &mut rules).frames;
        let mut frame = frames.pop().map(|(_, frame)| frame).unwrap_or_default();
        let mut preexisting_calls = 0;
        for dispatch in frame.dispatches.iter_mut().filter(|_| is_trusting) {
            if let (Some(table), [target]) = (dispatch.table, &mut dispatch.targets[..])
                && (table.anchor, &target.test) == (Anchor::Entry, &Test::Unpatched)
            {
                (target.test, dispatch.table) = (Test::Proved, None);
                preexisting_calls += 1;
            }
        }
        self.temper(function, &mut frame);
        Advice {
            frame,
            preexisting_calls,
        }
    }

    /// A profile of a few milliseconds doesn't show that anything is rare.
    fn temper(&self, function: Id, frame: &mut Frame<Id>) {
        if let (Some(weights), Some(code)) =
            (&mut frame.weights, Code::read(self.program, function))
        {
            weights.heat = if frame.inlines.is_empty() && weights.unpredictable.is_empty() {
                Heat::Warm
            } else {
                Heat::Hot
            };
            for block in &code.blocks {
                let own = &mut weights.edges[block.edges.start as usize..block.edges.end as usize];
                let least = own.iter().max().map_or(0, |most| most / MOST_BIAS);
                own.iter_mut()
                    .for_each(|weight| *weight = least.max(*weight));
            }
        }
        for inline in &mut frame.inlines {
            self.temper(inline.callee, &mut inline.frame);
        }
    }
}

struct Running<'r> {
    advisor: &'r Advisor,
    is_trusting: bool,
}

impl Running<'_> {
    /// Tests for a call's usual callees, which takes no knowledge of the rest of the program.
    fn guards(&self, code: &Code, seen: &Seen) -> Option<Dispatch<Id>> {
        let (mut targets, mut rest) = (Vec::new(), seen.calls);
        for &(function, weight) in seen.targets.iter().take(GUARDS.0) {
            if weight as f64 > GUARDS.1 * rest as f64
                && self.callee(function) == Some(function)
                && Some(self.advisor.program.symbol(function).ty) == code.site(seen.site).ty
            {
                rest = rest.saturating_sub(weight);
                targets.push(Target {
                    function,
                    test: Test::Method,
                    weight,
                    may_inline: true,
                });
            }
        }
        let is_possible = !targets.is_empty() && !code.is_forced_tail_call(code.site(seen.site));
        is_possible.then_some(Dispatch {
            site: seen.site,
            targets,
            fallback: rest,
            table: None,
            evidence: rewrite::Evidence::Profile,
        })
    }
}

impl Rules for Running<'_> {
    fn callee(&self, symbol: Id) -> Option<Id> {
        let Advisor {
            program,
            stand_ins,
            is_replaced,
            ..
        } = self.advisor;
        let is_own = |&id: &Id| {
            program.symbol(id).head.provides_symbol()
                && !is_replaced[id]
                && program.body(id).is_some()
        };
        Some(stand_ins[symbol]).filter(is_own)
    }

    /// A look at the whole program takes long, and pays only where it can remove guards.
    fn dispatches(&mut self, function: Id, code: &Code, seen: &[Seen]) -> Vec<Dispatch<Id>> {
        let is_needed = self.is_trusting && !seen.is_empty();
        match is_needed.then(|| self.advisor.devirtualizer()).flatten() {
            Some(whole) => whole.dispatches(function, Some(seen), &mut Fuel::new(None)),
            None => seen.iter().filter_map(|it| self.guards(code, it)).collect(),
        }
    }
}
