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
use sinter_bitcode::codes::attribute::PRESPLIT_COROUTINE;
use sinter_job::rewrite::{Anchor, Dispatch, Frame, Heat, Test};
use sinter_link::{Id, Program};
use sinter_profile::Profile;
use std::sync::OnceLock;

pub use crate::training::estimate;

/// A function may grow by this many times its own bitcode, and by this many bytes more.
const GROWTH: (u64, u64) = (1, 2048);

/// No way out of a block weighs more than this many times another.
const MOST_BIAS: u32 = 100;

/// Whether a function may have probes, and be optimized by what they count.
pub fn may_optimize(program: &Program<'_>, function: Id) -> bool {
    let traits = Traits::read(program.store(), program.symbol(function).attributes);
    !traits.forbids_optimization() && !traits.has(PRESPLIT_COROUTINE)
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
        let (mut guide, mut rules) = (Guide::new(self.program, evidence, policy), self);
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
        self.temper(function, &mut frame, is_trusting);
        Advice {
            frame,
            preexisting_calls,
        }
    }

    /// A profile of a few milliseconds doesn't show that anything is rare.
    fn temper(&self, function: Id, frame: &mut Frame<Id>, is_trusting: bool) {
        if let (Some(weights), Some(code)) =
            (&mut frame.weights, Code::read(self.program, function))
        {
            weights.heat = if frame.inlines.is_empty() {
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
        let targets = frame.dispatches.iter_mut().flat_map(|it| &mut it.targets);
        for target in targets.filter(|it| !is_trusting && it.test == Test::Unpatched) {
            target.test = Test::Method;
        }
        for inline in &mut frame.inlines {
            self.temper(inline.callee, &mut inline.frame, is_trusting);
        }
    }
}

impl Rules for &Advisor {
    fn callee(&self, symbol: Id) -> Option<Id> {
        let is_own = |&id: &Id| {
            let head = self.program.symbol(id).head;
            head.provides_symbol() && !self.is_replaced[id] && self.program.body(id).is_some()
        };
        Some(self.stand_ins[symbol]).filter(is_own)
    }

    fn dispatches(&mut self, function: Id, _: &Code, seen: &[Seen]) -> Vec<Dispatch<Id>> {
        let devirtualizer = (!seen.is_empty()).then(|| self.devirtualizer()).flatten();
        devirtualizer.map_or_else(Vec::new, |it| {
            it.dispatches(function, Some(seen), &mut Fuel::new(None))
        })
    }
}
