//! Sorts the samples by function, and within a function by its callers.

use super::body::SpotId;
use super::locate::{CallId, Locator};
use hashbrown::HashMap;
use sinter_link::Id;
use sinter_profile::Samples;
use std::collections::BTreeMap;

/// Samples are too few to tell longer chains of callers apart.
const CALLERS: usize = 3;
/// A context is estimated by itself if it has this many samples, and this share of its function's.
const LEAST_TICKS: f64 = 40.0;
const LEAST_SHARE: f64 = 0.03;
/// A function has been edited if this share of its samples names lines where it has nothing.
/// Code generation makes up a few locations, so it takes more than one.
const EDITED_SHARE: f64 = 0.3;

/// What a sample says about a function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Sighting {
    /// It was taken in the function's own code.
    At(SpotId),
    Anywhere,
    /// It was taken in the callee's own code.
    InCallee(CallId),
    BeneathCallee(CallId),
}

pub type Sightings = BTreeMap<Sighting, f64>;

/// The samples of one function.
#[derive(Default)]
pub struct Tally {
    /// By the calls that led to it, from the innermost. Each of those has just one site.
    by_callers: BTreeMap<Vec<CallId>, Sightings>,
    /// Those that were taken in its own code.
    pub own: f64,
    /// Of those, the ones whose caller is known.
    pub called: f64,
    /// The ones whose line was found, and those whose line was not.
    pub located: f64,
    astray: f64,
}

pub fn count(locator: &mut Locator<'_>, samples: &Samples) -> HashMap<Id, Tally> {
    let mut tallies = HashMap::<Id, Tally>::new();
    for (stack, &ticks) in samples.stacks.iter().filter(|(_, ticks)| **ticks > 0) {
        let (path, ticks) = (locator.path(stack), ticks as f64);
        let call = |id: CallId| &locator.calls[id as usize];
        let note = |tally: &mut Tally, above: &[Option<CallId>], sighting| {
            let certain = above
                .iter()
                .rev()
                .map_while(|id| id.filter(|&id| call(id).sites.len() == 1));
            let sightings = tally.by_callers.entry(certain.take(CALLERS).collect());
            *sightings.or_default().entry(sighting).or_default() += ticks;
        };
        if let Some(end) = path.end {
            let tally = tallies.entry(end.function).or_default();
            note(
                tally,
                &path.calls,
                end.spot.map_or(Sighting::Anywhere, Sighting::At),
            );
            tally.own += ticks;
            tally.called += if let Some(Some(_)) = path.calls.last() {
                ticks
            } else {
                0.0
            };
            tally.located += if end.spot.is_some() { ticks } else { 0.0 };
            tally.astray += if end.is_astray { ticks } else { 0.0 };
        }
        for (depth, id) in path.calls.iter().enumerate() {
            let Some(id) = *id else { continue };
            let sighting = match path.end.is_some() && depth + 1 == path.calls.len() {
                true => Sighting::InCallee(id),
                false => Sighting::BeneathCallee(id),
            };
            note(
                tallies.entry(call(id).caller).or_default(),
                &path.calls[..depth],
                sighting,
            );
        }
    }
    tallies
}

type Entry<'t> = (&'t Vec<CallId>, &'t Sightings);

impl Tally {
    pub fn is_edited(&self) -> bool {
        self.astray > (EDITED_SHARE * self.own).max(1.0)
    }

    pub fn whole(&self) -> Sightings {
        sum(self.by_callers.iter())
    }

    /// Divides the samples among the chains of callers that have enough of them. Each goes to the
    /// longest that fits it. There are none if that would tell no two samples apart.
    pub fn contexts(&self) -> Vec<(Vec<CallId>, Sightings)> {
        let all: Vec<Entry<'_>> = self.by_callers.iter().collect();
        let least = LEAST_TICKS.max(LEAST_SHARE * weight(&all));
        let mut contexts = Vec::new();
        let mut pending = vec![(0, &all[..])];
        while let Some((depth, entries)) = pending.pop() {
            let mut rest = Vec::new();
            for group in entries.chunk_by(|left, right| left.0.get(depth) == right.0.get(depth)) {
                match group[0].0.len() > depth && weight(group) >= least {
                    true => pending.push((depth + 1, group)),
                    false => rest.extend(group),
                }
            }
            if let Some((callers, _)) = rest.first() {
                contexts.push((callers[..depth].to_vec(), sum(rest.into_iter())));
            }
        }
        if contexts.len() == 1 {
            contexts.clear();
        }
        contexts.retain(|(callers, _)| !callers.is_empty());
        contexts
    }
}

fn sum<'t>(entries: impl Iterator<Item = Entry<'t>>) -> Sightings {
    let mut sum = Sightings::new();
    for (&sighting, ticks) in entries.flat_map(|(_, sightings)| sightings) {
        *sum.entry(sighting).or_default() += ticks;
    }
    sum
}

/// The samples that say how often something runs, and not just that it does.
fn weight(entries: &[Entry<'_>]) -> f64 {
    let sightings = entries.iter().flat_map(|(_, sightings)| *sightings);
    let telling = sightings.filter(|(it, _)| !matches!(it, Sighting::BeneathCallee(_)));
    telling.map(|(_, ticks)| ticks).sum()
}
