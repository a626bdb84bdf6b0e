//! Says which blocks a function's samples point to, and what running each block would have shown.
//!
//! A sample in a callee's own code tells how often the call is made, once the callee's cost is known.
//! One from further down shows only that the call is made at all.

use super::fit::{Clue, Observations};
use super::locate::{CallId, Locator, definition};
use super::tally::{Sighting, Sightings};
use crate::plan::Analysis;
use crate::table::PerSymbol;
use hashbrown::HashMap;
use sinter_link::Id;
use std::collections::BTreeMap;

/// Having been on a stack weighs as much as this many samples.
const PRESENCE: f64 = 0.3;
/// The most that a function without samples is taken to cost. It may always return early.
const UNSEEN_COST: u32 = 15;
/// A target that could be that of more sites than this is counted for none.
const MOST_SITES_OF_TARGET: usize = 2;

#[derive(Clone, Copy)]
pub struct Price {
    /// Of the function's own code, for each call.
    pub cost: f64,
    /// The share of the samples in it that have a caller.
    pub traced: f64,
}

/// Where an indirect site leads.
pub struct Target {
    pub function: Id,
    ticks: f64,
    /// If a sample is taken for each unit of cost.
    pub calls: f64,
    pub is_likely: bool,
}

pub struct Clues<'c> {
    pub analysis: &'c Analysis<'c>,
    pub stand_ins: &'c PerSymbol<Id>,
    pub locator: &'c Locator<'c>,
    /// Of the sampled functions. Until they are known, no call is counted.
    pub prices: Option<HashMap<Id, Price>>,
}

impl Clues<'_> {
    pub fn observe(&self, function: Id, sightings: &Sightings) -> Observations {
        let body = self.locator.known_body(function);
        let block = |site: u32| body.code.site(site).block;
        let mut seen = Observations {
            clues: Vec::new(),
            costs: body.costs.clone(),
        };
        for (&sighting, &ticks) in sightings {
            let blocks = match sighting {
                // A spot where the compiler inlined a call may have no instruction of its own.
                Sighting::At(spot) if !body.spots[spot as usize].blocks.is_empty() => {
                    body.spots[spot as usize].blocks.clone()
                }
                Sighting::At(_) | Sighting::Anywhere => {
                    (0..).zip(body.costs.iter().copied()).collect()
                }
                Sighting::InCallee(_) | Sighting::BeneathCallee(_) => continue,
            };
            seen.clues.push(Clue { ticks, blocks });
        }
        let mut is_seen = vec![false; body.code.sites.len()];
        for (call, ticks) in self.calls(sightings) {
            let sites = &self.locator.calls[call as usize].sites;
            sites.iter().for_each(|&site| is_seen[site as usize] = true);
            let blocks = sites.iter().map(|&site| (block(site), 1.0)).collect();
            seen.clues.push(Clue { ticks, blocks });
        }
        if self.prices.is_none() {
            return seen;
        }
        // Without debug info, a call may be on no stack because it was inlined.
        let shows_all_calls = sightings.keys().any(|it| matches!(it, Sighting::At(_)));
        for site in (0..is_seen.len() as u32).filter(|&it| shows_all_calls || is_seen[it as usize])
        {
            let symbol = body
                .code
                .callee(self.analysis.program, body.code.site(site));
            if let Some(callee) =
                symbol.and_then(|it| definition(self.analysis, self.stand_ins, it))
            {
                seen.costs[block(site) as usize] += self.traced_cost(callee);
            }
        }
        for (site, targets) in self.targets(function, sightings) {
            let sum = |part: fn(&Target) -> f64| targets.iter().map(part).sum::<f64>();
            seen.costs[block(site) as usize] += sum(|it| it.ticks) / sum(|it| it.calls);
        }
        seen
    }

    /// The calls that were seen, and the samples that count for each.
    fn calls(&self, sightings: &Sightings) -> BTreeMap<CallId, f64> {
        let mut calls = BTreeMap::new();
        for (&sighting, &ticks) in sightings {
            if let Sighting::InCallee(call) | Sighting::BeneathCallee(call) = sighting {
                let counts = self.prices.is_some() && sighting == Sighting::InCallee(call);
                *calls.entry(call).or_insert(PRESENCE) += if counts { ticks } else { 0.0 };
            }
        }
        calls
    }

    /// The part of a call's cost whose samples would be traced to that call.
    fn traced_cost(&self, callee: Id) -> f64 {
        match self.prices.as_ref().and_then(|prices| prices.get(&callee)) {
            Some(price) => price.cost * price.traced,
            None => self.analysis.facts[callee]
                .size
                .clamp(1, UNSEEN_COST)
                .into(),
        }
    }

    /// By indirect site, the functions that it was seen to call.
    pub fn targets(&self, function: Id, sightings: &Sightings) -> BTreeMap<u32, Vec<Target>> {
        let code = &self.locator.known_body(function).code;
        let mut targets = BTreeMap::<u32, Vec<Target>>::new();
        for (call, ticks) in self.calls(sightings) {
            let call = &self.locator.calls[call as usize];
            let Some(function) = call.callee else {
                continue;
            };
            let ticks = ticks / call.sites.len() as f64;
            for &site in call
                .sites
                .iter()
                .filter(|&&it| code.is_indirect(code.site(it)))
            {
                targets.entry(site).or_default().push(Target {
                    function,
                    ticks,
                    calls: ticks / self.traced_cost(function),
                    is_likely: call.sites.len() <= MOST_SITES_OF_TARGET,
                });
            }
        }
        targets
    }
}
