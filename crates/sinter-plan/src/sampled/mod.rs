//! Estimates, from sampled call stacks, the counts that a training run would have given.
//!
//! The stacks are located in the inputs and tallied by function. Each function's counts are fitted
//! to its own samples, which tells what a call of it costs. They are then fitted again, now also to
//! the samples in its callees, and once more for each chain of callers that has enough samples.

mod body;
mod clues;
mod fit;
mod guess;
mod locate;
mod tally;

use crate::matching::describe;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use crate::{Error, Result};
use clues::{Clues, Price};
use fit::{Estimate, dot};
use hashbrown::HashMap;
use locate::{Call, CallId, Locator};
use rayon::prelude::*;
use sinter_link::Id;
use sinter_profile::{
    Callee, Caller, Context, Counts, Function, FunctionId, Merger, Profile, Samples,
};
use std::borrow::Cow;
use tally::{Sightings, Tally};

/// The work between two samples, in additions. It only scales the counts.
const WORK_PER_SAMPLE: f64 = 1e6;
/// The guessed odds of a branch weigh as much as this many samples.
const GUESS_WEIGHT: f64 = 1.0;
/// So do its odds over all callers, against those in one context.
const WHOLE_WEIGHT: f64 = 4.0;

/// Where the samples of a profile ended up.
#[derive(Debug, Default, Clone, Copy, serde::Serialize)]
pub struct Stats {
    pub samples: u64,
    /// Those that were taken in the own code of the program's functions.
    pub in_functions: u64,
    /// Of those, the ones whose source line was found, in a function that has not been edited.
    pub at_lines: u64,
    /// Of those in functions, the ones whose call was found.
    pub with_callers: u64,
}

struct Estimator<'e> {
    analysis: &'e Analysis<'e>,
    clues: Clues<'e>,
    records: HashMap<Id, FunctionId>,
}

/// The profile with counts and contexts in the place of its samples.
pub(crate) fn resolve<'p>(
    analysis: &Analysis<'_>,
    stand_ins: &PerSymbol<Id>,
    given: &'p Profile,
) -> Result<(Cow<'p, Profile>, Option<Stats>)> {
    if given.samples.stacks.is_empty() {
        return Ok((Cow::Borrowed(given), None));
    }
    let (estimated, stats) = estimate(analysis, stand_ins, &given.samples);
    let mut merger = Merger::default();
    for part in [given, &estimated] {
        merger.add(part, 1).map_err(Error::new)?;
    }
    let profile = Profile {
        samples: Samples::default(),
        ..merger.finish()
    };
    Ok((Cow::Owned(profile), Some(stats)))
}

/// Lists only the functions that are on some stack. The others may well have run.
fn estimate(
    analysis: &Analysis<'_>,
    stand_ins: &PerSymbol<Id>,
    samples: &Samples,
) -> (Profile, Stats) {
    let mut locator = Locator::new(analysis, stand_ins, samples);
    locator.learn_targets();
    let mut tallies = Vec::from_iter(tally::count(&mut locator, samples));
    tallies.sort_by_key(|(id, _)| id.index());
    let mut clues = Clues {
        analysis,
        stand_ins,
        locator: &locator,
        prices: None,
    };
    let price = |(id, tally): &(Id, Tally)| {
        let body = locator.known_body(*id);
        let seen = clues.observe(*id, &tally.whole());
        let alone = body.network.fit(&seen, &body.prior, GUESS_WEIGHT);
        let price = Price {
            cost: dot(&alone.visits, &body.costs),
            traced: (tally.called + 1.0) / (tally.own + 1.0),
        };
        (*id, price)
    };
    clues.prices = Some(HashMap::from_iter(
        tallies.par_iter().map(price).collect::<Vec<_>>(),
    ));

    let estimator = Estimator {
        analysis,
        clues,
        records: tallies.iter().map(|(id, _)| *id).zip(0..).collect(),
    };
    let records = tallies
        .par_iter()
        .map(|(id, tally)| estimator.record(*id, tally));
    let (functions, contexts): (Vec<_>, Vec<_>) = records.unzip();
    let profile = Profile {
        functions,
        contexts: contexts.concat(),
        ..Profile::default()
    };
    let sum = |part: fn(&Tally) -> f64| tallies.iter().map(|(_, it)| part(it)).sum::<f64>() as u64;
    let stats = Stats {
        samples: samples.total(),
        in_functions: sum(|it| it.own),
        at_lines: sum(|it| if it.is_edited() { 0.0 } else { it.located }),
        with_callers: sum(|it| it.called),
    };
    (profile, stats)
}

impl Estimator<'_> {
    fn record(&self, function: Id, tally: &Tally) -> (Function, Vec<Context>) {
        let locator = self.clues.locator;
        let body = locator.known_body(function);
        let fit = |sightings: &Sightings, prior: &[f64], weight| {
            let seen = self.clues.observe(function, sightings);
            let estimate = body.network.fit(&seen, prior, weight);
            (self.counts(function, &estimate, sightings), estimate.odds)
        };
        let (counts, odds) = fit(&tally.whole(), &body.prior, GUESS_WEIGHT);
        let caller = |&call: &CallId| {
            let Call { caller, sites, .. } = &locator.calls[call as usize];
            Caller {
                function: self.records[caller],
                site: sites[0],
            }
        };
        let context = |(callers, sightings): (Vec<CallId>, Sightings)| Context {
            function: self.records[&function],
            callers: callers.iter().map(caller).collect(),
            counts: fit(&sightings, &odds, WHOLE_WEIGHT).0,
        };
        let mut record = Function {
            counts: Some(counts),
            ..describe(self.analysis, function, &body.code)
        };
        // What was sampled is then another body, of which only the name is known.
        if tally.is_edited() {
            record.key = !record.key;
        }
        (record, tally.contexts().into_iter().map(context).collect())
    }

    /// No edge that can run gets 0, since samples can't show that it didn't.
    fn counts(&self, function: Id, estimate: &Estimate, sightings: &Sightings) -> Counts {
        let body = self.clues.locator.known_body(function);
        let runs = |block: u32, share: f64| {
            let visits = estimate.visits[block as usize] * estimate.entries;
            ((visits * share * WORK_PER_SAMPLE).round() as u64).max(1)
        };
        let mut counts = Counts {
            entries: runs(0, 1.0),
            ..Counts::default()
        };
        for &block in &body.network.order {
            for edge in body.network.leaving[block as usize].clone() {
                counts
                    .edges
                    .insert(edge as u32, runs(block, estimate.odds[edge]));
            }
        }
        for (site, targets) in self.clues.targets(function, sightings) {
            let all: f64 = targets.iter().map(|target| target.calls).sum();
            for target in targets.iter().filter(|target| target.is_likely) {
                let callee = Callee {
                    function: self.records.get(&target.function).copied(),
                    vtable: None,
                };
                let count = runs(body.code.site(site).block, target.calls / all);
                let sum = counts
                    .calls
                    .entry(site)
                    .or_default()
                    .entry(callee)
                    .or_default();
                *sum = sum.saturating_add(count);
            }
        }
        counts
    }
}
