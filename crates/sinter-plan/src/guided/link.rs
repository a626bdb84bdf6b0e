//! Plans a whole link from a profile.

use super::model::Model;
use super::{Evidence, Guide, Policy, Rules};
use crate::code::Code;
use crate::devirt::{Devirtualizer, Seen};
use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use crate::rewrites::Rewrites;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use sinter_job::rewrite::{Dispatch, Frame, Weights};
use sinter_link::Id;

const BYTES_PER_INSTRUCTION: f64 = 3.5;

/// The larger a program is, the less of it is hot: 100 kB may grow by a quarter, and 2.5 MB or more
/// by a twentieth.
fn budget(bytes: f64) -> u64 {
    (80.0 * bytes.sqrt()).max(bytes / 20.0) as u64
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
    /// How often each symbol is called in the program's text, or `None` if its body must stay put.
    calls: &'l PerSymbol<Option<u32>>,
    fuel: &'l mut Fuel,
}

impl Rules for Link<'_> {
    fn callee(&self, symbol: Id) -> Option<Id> {
        Some(self.stand_ins[symbol]).filter(|&id| self.calls[id].is_some())
    }

    fn has_one_use(&self, function: Id) -> bool {
        self.calls[function] == Some(1) && self.analysis.may_lose_home(function)
    }

    fn dispatches(&mut self, function: Id, _: &Code, seen: &[Seen]) -> Vec<Dispatch<Id>> {
        (self.devirtualizer).dispatches(function, Some(seen), self.fuel)
    }

    fn allows(&mut self, callee: Id) -> bool {
        self.fuel.allows(Decision::Inline, callee)
    }
}

pub(crate) fn guide(
    analysis: &Analysis<'_>,
    stand_ins: &PerSymbol<Id>,
    devirtualizer: &Devirtualizer<'_>,
    evidence: &Evidence<'_>,
    policy: Policy,
    fuel: &mut Fuel,
) -> Rewrites {
    let Analysis {
        program,
        facts,
        liveness,
        ..
    } = analysis;
    let has_body = |&id: &Id| program.body(id).is_some();
    let functions: Vec<Id> = liveness.symbols.iter().copied().filter(has_body).collect();
    let size: f64 = functions.iter().map(|&id| f64::from(facts[id].size)).sum();
    let budget = budget(size * BYTES_PER_INSTRUCTION);

    let calls = count_calls(analysis);
    let mut rehearsal = Link {
        analysis,
        stand_ins,
        devirtualizer,
        calls: &calls,
        fuel: &mut Fuel::new(None),
    };
    let mut guide = Guide::new(program, evidence, policy);
    guide.read_all(&functions);
    let roots = guide.callers_first(&functions, &rehearsal);
    let price = guide.price(&roots, budget, &mut rehearsal);
    let mut link = Link { fuel, ..rehearsal };
    let round = guide.plan(&roots, price, &mut link);

    let mut frames: HashMap<Id, Frame<Id>> = round.frames.into_iter().collect();
    let dissolved = find_dissolved(analysis, stand_ins, &guide, &frames);
    frames.retain(|id, _| !dissolved.contains(id));
    let inlines: Vec<_> = frames.values().flat_map(Frame::all_inlines).collect();
    let never_ran = |&id: &Id| {
        evidence.counts(id).is_some()
            && guide.models[&id].is_none()
            && !facts[id].traits.forbids_optimization()
    };
    let cold: Vec<Id> = functions.into_iter().filter(never_ran).collect();
    let stats = Stats {
        policy,
        inlined_calls: inlines.len(),
        partly_inlined_calls: inlines
            .iter()
            .filter(|at| !at.frame.restarts.is_empty())
            .count(),
        specialized_calls: inlines.iter().filter(|at| at.stays_apart).count(),
        dissolved_functions: dissolved.len(),
        cold_functions: cold.len(),
        budget,
        growth: round.growth,
    };
    for id in cold {
        frames.entry(id).or_default().weights = Some(Weights::default());
    }
    Rewrites {
        frames,
        dissolved,
        accounts: round.accounts.into_iter().collect(),
        summary: Some(evidence.summary()),
        guided: Some(stats),
        ..Rewrites::default()
    }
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
