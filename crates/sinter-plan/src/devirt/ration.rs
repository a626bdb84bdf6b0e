//! Keeps the guesses that a budget of code allows: those that are expected to hold most often.

use super::{Calls, Devirtualizer, Refusal};
use crate::forecast::Forecast;
use crate::guided::{self, GUARD_BYTES};
use sinter_job::rewrite::{Dispatch, Test};
use sinter_link::Id;

/// Guesses may add this share to a program's code, or this much to a small one's.
const SHARE: f64 = 1.0 / 9.0;
const LEAST_BYTES: f64 = 16384.0;
/// How many of a call's targets share its runs in a forecast.
const MOST_LIKELY: usize = 32;
/// A test that leads to inlining saves this many times more than one that leads to a call.
const INLINING_GAIN: f64 = 4.0;

/// Whether each test can go alone, as it can't if a later target is proved.
fn is_guess(dispatch: &Dispatch<Id>) -> bool {
    let is_tested = |test: &Test<Id>| matches!(test, Test::Class(_) | Test::Method);
    (dispatch.targets.last()).is_some_and(|last| is_tested(&last.test))
}

/// What each test of a call is worth.
fn values(dispatch: &Dispatch<Id>, runs: f64) -> Vec<f64> {
    let weights = dispatch.targets.iter().map(|target| target.weight);
    let all = (weights.sum::<u64>() + dispatch.fallback) as f64;
    let values = dispatch.targets.iter().map(|target| {
        let gain = if target.may_inline {
            INLINING_GAIN
        } else {
            1.0
        };
        runs * gain * target.weight as f64 / all
    });
    values.collect()
}

impl Calls {
    fn guesses(&self) -> impl Iterator<Item = &Dispatch<Id>> {
        self.choices.iter().flatten().filter(|it| is_guess(it))
    }
}

impl Devirtualizer<'_> {
    /// Where an indirect call may go, each with its share, if anything is known.
    pub fn likely_targets(
        &self,
        function: Id,
        site: u32,
    ) -> Option<impl Iterator<Item = (Id, f32)>> {
        let calls = self.functions.get(&function)?;
        let at = calls.sites.binary_search_by_key(&site, |it| it.number);
        let targets = &calls.outlooks[at.ok()?].as_ref()?.targets;
        let all = targets.iter().map(|it| it.weight).sum::<u64>().max(1) as f32;
        let likely = targets.iter().take(MOST_LIKELY);
        Some(likely.map(move |it| (it.function, it.weight as f32 / all)))
    }

    /// About how much code the guesses take that no profile has led to.
    pub fn guessed_bytes(&self) -> u64 {
        let guesses = self.functions.values().flat_map(Calls::guesses);
        guesses.map(|it| it.targets.len() as u64).sum::<u64>() * u64::from(GUARD_BYTES)
    }

    /// Drops the least valuable of those guesses, until the rest suit a program of this size.
    pub fn ration(&mut self, forecast: &Forecast, code_bytes: f64) {
        let mut all: Vec<f64> = Vec::new();
        for (&function, calls) in &self.functions {
            for guess in calls.guesses() {
                all.extend(values(guess, forecast.site_runs(function, guess.site)));
            }
        }
        let room = ((code_bytes * SHARE).max(LEAST_BYTES) / f64::from(GUARD_BYTES)) as usize;
        if all.len() <= room {
            return;
        }
        let (_, &mut first_left_out, _) = all.select_nth_unstable_by(room, |a, b| b.total_cmp(a));
        let price = guided::round_price(first_left_out);
        for (&function, calls) in &mut self.functions {
            for choice in &mut calls.choices {
                let Some(guess) = choice.as_mut().ok().filter(|it| is_guess(it)) else {
                    continue;
                };
                let mut values = values(guess, forecast.site_runs(function, guess.site));
                values.reverse();
                let dropped = guess.targets.extract_if(.., |_| values.pop() < Some(price));
                guess.fallback += dropped.map(|target| target.weight).sum::<u64>();
                if guess.targets.is_empty() {
                    *choice = Err(Refusal::Rare);
                }
            }
        }
    }
}
