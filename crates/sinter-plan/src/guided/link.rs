//! Plans a whole link from a profile, or from a forecast that stands in for one.

use super::model::Model;
use super::{Evidence, Guide, Policy, Rules, round_price};
use crate::code::Code;
use crate::devirt::{Devirtualizer, Seen};
use crate::facts::Facts;
use crate::fuel::{Decision, Fuel};
use crate::inlining::ALWAYS_TAKEN_COST;
use crate::plan::Analysis;
use crate::rewrites::Rewrites;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::attribute::NO_INLINE;
use sinter_job::rewrite::{Dispatch, Frame, Weights};
use sinter_link::Id;

const BYTES_PER_INSTRUCTION: f64 = 3.5;
/// A forecast is often wrong, so it must promise much more than a profile.
const LOWEST_FORECAST_PRICE: f64 = 9e-7;

/// The bytes that a program may grow by. The larger it is, the less of it is hot: 100 kB may grow by
/// a quarter, and 2.5 MB or more by a twentieth.
fn budget(bytes: f64) -> u64 {
    (80.0 * bytes.sqrt()).max(bytes / 20.0) as u64
}

/// An estimate of the program's machine code.
pub(crate) fn code_bytes(analysis: &Analysis<'_>) -> f64 {
    let size = |id: Id| f64::from(analysis.facts[id].size) * BYTES_PER_INSTRUCTION;
    functions(analysis).into_iter().map(size).sum()
}

fn functions(analysis: &Analysis<'_>) -> Vec<Id> {
    let live = analysis.liveness.symbols.iter().copied();
    live.filter(|&id| analysis.program.body(id).is_some())
        .collect()
}

#[derive(Debug, Default, Clone, serde::Serialize)]
pub struct Stats {
    pub policy: Policy,
    pub inlined_calls: usize,
    /// Of those, the ones with only the hot part of the callee.
    pub partly_inlined_calls: usize,
    /// Of those, the ones where the copy stays a function of its own.
    pub specialized_calls: usize,
    pub dissolved_functions: usize,
    pub cold_functions: usize,
    /// Estimates, in bytes.
    pub budget: u64,
    pub growth: u64,
}

struct Link<'l> {
    analysis: &'l Analysis<'l>,
    stand_ins: &'l PerSymbol<Id>,
    devirtualizer: &'l Devirtualizer<'l>,
    /// Then the devirtualizer has made its guesses already, from the same knowledge.
    is_forecast: bool,
    /// How often each symbol is called in the program's text, or `None` if its body must stay put.
    calls: &'l PerSymbol<Option<u32>>,
    fuel: &'l mut Fuel,
}

impl Rules for Link<'_> {
    fn callee(&self, symbol: Id) -> Option<Id> {
        Some(self.stand_ins[symbol]).filter(|&id| self.calls[id].is_some())
    }

    fn has_one_use(&self, function: Id) -> bool {
        !self.is_forecast
            && self.calls[function] == Some(1)
            && self.analysis.may_lose_home(function)
    }

    fn dispatches(&mut self, function: Id, _: &Code, seen: &[Seen]) -> Vec<Dispatch<Id>> {
        let seen = Some(seen).filter(|_| !self.is_forecast);
        self.devirtualizer.dispatches(function, seen, self.fuel)
    }

    fn allows(&mut self, callee: Id) -> bool {
        self.fuel.allows(Decision::Inline, callee)
    }
}

/// What inlining is given in any link.
pub(crate) type Givens<'g> = (&'g Analysis<'g>, &'g PerSymbol<Id>, &'g Devirtualizer<'g>);

/// Plans from a real profile.
pub(crate) fn guide(
    givens: Givens<'_>,
    evidence: &Evidence<'_>,
    policy: Policy,
    fuel: &mut Fuel,
) -> Rewrites {
    let analysis = givens.0;
    let mut guide = Guide::new(analysis.program, evidence, policy);
    let budget = budget(code_bytes(analysis));
    let (mut rewrites, mut stats) = inline(givens, &mut guide, budget, false, fuel);
    for id in functions(analysis) {
        if evidence.counts(id).is_some()
            && guide.models[&id].is_none()
            && !analysis.facts[id].traits.forbids_optimization()
        {
            rewrites.frames.entry(id).or_default().weights = Some(Weights::default());
            stats.cold_functions += 1;
        }
    }
    Rewrites {
        summary: Some(evidence.summary()),
        guided: Some(stats),
        ..rewrites
    }
}

/// Plans from a forecast. Its counts are no better than LLVM's own guesses, and would change with
/// every edit, so the frames keep just the calls that were chosen.
pub(crate) fn follow_guesses(
    givens: Givens<'_>,
    evidence: &Evidence<'_>,
    budget: u64,
    fuel: &mut Fuel,
) -> Rewrites {
    let mut guide = Guide::new(givens.0.program, evidence, Policy::Trace);
    let (mut rewrites, stats) = inline(givens, &mut guide, budget, true, fuel);
    let mut frames: Vec<&mut Frame<Id>> = rewrites.frames.values_mut().collect();
    while let Some(frame) = frames.pop() {
        (frame.weights, frame.kept_calls) = (None, Vec::new());
        frames.extend(frame.inlines.iter_mut().map(|inline| &mut inline.frame));
    }
    Rewrites {
        forecast: Some(stats),
        ..rewrites
    }
}

fn inline(
    (analysis, stand_ins, devirtualizer): Givens<'_>,
    guide: &mut Guide<'_>,
    budget: u64,
    is_forecast: bool,
    fuel: &mut Fuel,
) -> (Rewrites, Stats) {
    let (functions, calls) = (functions(analysis), count_calls(analysis));
    let mut rehearsal = Link {
        analysis,
        stand_ins,
        devirtualizer,
        is_forecast,
        calls: &calls,
        fuel: &mut Fuel::new(None),
    };
    guide.read_all(&functions);
    let mut roots = guide.callers_first(&functions, &rehearsal);
    // LLVM inlines a small function everywhere, as long as it stays small.
    let is_taken =
        |facts: &Facts| facts.inline_cost <= ALWAYS_TAKEN_COST && !facts.traits.has(NO_INLINE);
    roots.retain(|&id| !(is_forecast && is_taken(&analysis.facts[id])));
    let price = match is_forecast {
        true => {
            round_price(guide.price_from(LOWEST_FORECAST_PRICE, &roots, budget, &mut rehearsal))
        }
        false => guide.price(&roots, budget, &mut rehearsal),
    };
    let round = guide.plan(&roots, price, &mut Link { fuel, ..rehearsal });

    let mut frames: HashMap<Id, Frame<Id>> = round.frames.into_iter().collect();
    let dissolved = find_dissolved(analysis, stand_ins, guide, &frames);
    frames.retain(|id, _| !dissolved.contains(id));
    let inlines: Vec<_> = frames.values().flat_map(Frame::all_inlines).collect();
    let stats = Stats {
        policy: guide.policy,
        inlined_calls: inlines.len(),
        partly_inlined_calls: inlines
            .iter()
            .filter(|at| !at.frame.restarts.is_empty())
            .count(),
        specialized_calls: inlines.iter().filter(|at| at.stays_apart).count(),
        dissolved_functions: dissolved.len(),
        cold_functions: 0,
        budget,
        growth: round.growth,
    };
    let rewrites = Rewrites {
        frames,
        dissolved,
        accounts: round.accounts.into_iter().collect(),
        ..Rewrites::default()
    };
    (rewrites, stats)
}

/// The frames that only say how often each function's parts ran.
pub(crate) fn weigh(analysis: &Analysis<'_>, evidence: &Evidence<'_>) -> HashMap<Id, Frame<Id>> {
    let frame = |&id: &Id| {
        evidence
            .counts(id)
            .filter(|_| !analysis.facts[id].traits.forbids_optimization())?;
        let model = Model::read(analysis.program, evidence, id);
        let weights = model.map(|model| model.flow.weights(&model, model.heat));
        let frame = Frame {
            weights: Some(weights.unwrap_or_default()),
            ..Frame::default()
        };
        Some((id, frame))
    };
    analysis.liveness.symbols.iter().filter_map(frame).collect()
}

/// A second copy of such assembly would define the label twice. Numbered labels may repeat.
fn may_define_label(assembly: &[u8]) -> bool {
    let is_name = |letter: &u8| letter.is_ascii_alphanumeric() || b"_.".contains(letter);
    let before_colons = assembly.split(|&letter| letter == b':').rev().skip(1);
    before_colons
        .filter_map(|text| text.rsplit(|letter| !is_name(letter)).next()?.first())
        .any(|first| !first.is_ascii_digit())
}

fn count_calls(analysis: &Analysis<'_>) -> PerSymbol<Option<u32>> {
    let Analysis {
        program,
        facts,
        liveness,
        standings,
        assembly,
    } = analysis;
    let mut calls = PerSymbol::filled(program, None);
    for &id in &liveness.symbols {
        let stays = standings[id].is_replaceable
            || assembly.bound.contains(&id)
            || facts[id]
                .inline_assembly
                .iter()
                .any(|text| may_define_label(text));
        calls[id] = (!stays && program.body(id).is_some()).then_some(0u32);
    }
    for &id in &liveness.symbols {
        for edge in &facts[id].edges {
            calls[edge.target] = calls[edge.target].map(|count| count.saturating_add(edge.calls));
            if edge.is_tied {
                (calls[id], calls[edge.target]) = (None, None);
            }
        }
    }
    calls
}

/// Follows the calls that are not inlined, from the functions that must stay.
fn find_dissolved(
    analysis: &Analysis<'_>,
    stand_ins: &PerSymbol<Id>,
    guide: &Guide<'_>,
    frames: &HashMap<Id, Frame<Id>>,
) -> HashSet<Id> {
    let inlines = frames.values().flat_map(Frame::all_inlines);
    let mut dissolved: HashSet<Id> = inlines.map(|inline| inline.callee).collect();
    dissolved.retain(|&id| analysis.may_lose_home(id));
    let own = |id: Id| (id, frames.get(&id));
    let staying = analysis
        .liveness
        .symbols
        .iter()
        .filter(|&id| !dissolved.contains(id));
    let mut copies: Vec<(Id, Option<&Frame<Id>>)> = staying.map(|&id| own(id)).collect();
    while let Some((id, frame)) = copies.pop() {
        let mut called: Vec<Id> = Vec::new();
        match (frame, guide.models.get(&id)) {
            (Some(frame), Some(Some(model))) => {
                let is_inlined = |site| {
                    frame
                        .inlines
                        .binary_search_by_key(&site, |at| at.site)
                        .is_ok()
                };
                let left = (0..)
                    .zip(&model.sites)
                    .filter(|&(site, _)| !is_inlined(site));
                called.extend(left.filter_map(|(_, site)| Some(stand_ins[site.callee?])));
                called.extend((!frame.restarts.is_empty()).then_some(id));
                copies.extend(frame.inlines.iter().map(|at| (at.callee, Some(&at.frame))));
            }
            _ => called.extend(analysis.facts[id].edges.iter().map(|edge| edge.target)),
        }
        copies.extend(
            called
                .into_iter()
                .filter(|id| dissolved.remove(id))
                .map(own),
        );
    }
    dissolved
}
