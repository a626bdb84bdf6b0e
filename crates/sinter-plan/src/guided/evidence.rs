//! A profile, seen from the program that it is used for.

use hashbrown::HashMap;
use sinter_job::rewrite::{Cutoff, Heat, Summary};
use sinter_link::Id;
use sinter_profile::{Caller, Context, Counts, Function, FunctionId, Profile};

/// Of all the blocks that ran.
const WARM_SHARE: f64 = 2e-6;
const HOT_SHARE: f64 = 1e-4;
/// The parts of a run, in millionths, that LLVM asks about.
const CUTOFFS: [u32; 7] = [1, 950_000, 990_000, 999_000, 999_950, 999_990, 999_999];

#[derive(Debug)]
pub struct Evidence<'p> {
    pub profile: &'p Profile,
    /// The functions whose bodies are the ones that were profiled.
    records: HashMap<Id, FunctionId>,
    /// The symbols that have the names of the profile's functions and variables.
    pub(super) functions: Vec<Option<Id>>,
    pub(super) variables: Vec<Option<Id>>,
    /// Sorted by function and callers, so that those with the same inner callers are together.
    contexts: Vec<&'p Context>,
    /// How many blocks ran in all.
    pub(super) total: f64,
}

impl<'p> Evidence<'p> {
    pub fn new(
        profile: &'p Profile,
        records: HashMap<Id, FunctionId>,
        functions: Vec<Option<Id>>,
        variables: Vec<Option<Id>>,
    ) -> Self {
        let mut contexts: Vec<&Context> = profile.contexts.iter().collect();
        contexts.sort_by_key(|&context| (context.function, &context.callers));
        Self {
            profile,
            records,
            functions,
            variables,
            contexts,
            total: all_counts(profile)
                .map(|count| count as f64)
                .sum::<f64>()
                .max(1.0),
        }
    }

    /// Of a profile that has a record for each of `functions`, and whose counts are guesses.
    pub(crate) fn imagined(profile: &'p Profile, functions: &[Id], total: f64) -> Self {
        let records = functions.iter().copied().zip(0..).collect();
        let functions = functions.iter().copied().map(Some).collect();
        Self {
            total,
            ..Self::new(profile, records, functions, Vec::new())
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        let mut counts: Vec<u64> = all_counts(self.profile).collect();
        counts.sort_unstable_by_key(|&count| std::cmp::Reverse(count));
        let (mut taken, mut sum) = (0, 0.0);
        let cutoff = |millionths: u32| {
            while taken < counts.len() && sum < self.total * f64::from(millionths) / 1e6 {
                (taken, sum) = (taken + 1, sum + counts[taken] as f64);
            }
            Cutoff {
                millionths,
                counts: taken as u32,
                least: counts[..taken].last().map_or(1, |&least| least.max(1)),
            }
        };
        Summary {
            total: self.total as u64,
            cutoffs: CUTOFFS.map(cutoff).into(),
        }
    }

    /// Of code in which this many blocks ran.
    pub(super) fn heat(&self, blocks: f64) -> Heat {
        match blocks / self.total {
            ..WARM_SHARE => Heat::Cold,
            HOT_SHARE.. => Heat::Hot,
            _ => Heat::Warm,
        }
    }

    pub(super) fn record(&self, function: Id) -> Option<(FunctionId, &'p Function)> {
        let record = *self.records.get(&function)?;
        Some((record, &self.profile.functions[record as usize]))
    }

    /// The function whose body a record describes.
    pub(crate) fn function(&self, record: FunctionId) -> Option<Id> {
        self.functions[record as usize].filter(|id| self.records.get(id) == Some(&record))
    }

    /// How often a function was entered, and its part of all the blocks that ran.
    pub(crate) fn work(&self, function: Id) -> Option<(u64, f64)> {
        let counts = self.counts(function)?;
        let blocks =
            (counts.edges.values()).fold(counts.entries, |sum, &it| sum.saturating_add(it));
        Some((counts.entries, self.share(blocks)))
    }

    pub(crate) fn share(&self, blocks: u64) -> f64 {
        blocks as f64 / self.total
    }

    pub(super) fn counts(&self, function: Id) -> Option<&'p Counts> {
        self.record(function)?.1.counts.as_ref()
    }

    /// The samples of a function whose callers start with these, from the innermost.
    pub(super) fn samples(&self, function: FunctionId, callers: &[Caller]) -> &[&'p Context] {
        let order = |context: &&Context| {
            let inner = &context.callers[..callers.len().min(context.callers.len())];
            (context.function, inner).cmp(&(function, callers))
        };
        let start = self.contexts.partition_point(|at| order(at).is_lt());
        let rest = &self.contexts[start..];
        &rest[..rest.partition_point(|at| order(at).is_eq())]
    }
}

fn all_counts(profile: &Profile) -> impl Iterator<Item = u64> {
    let counted = (profile.functions.iter()).filter_map(|function| function.counts.as_ref());
    counted.flat_map(|counts| counts.edges.values().copied().chain([counts.entries]))
}
