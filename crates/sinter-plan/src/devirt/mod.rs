//! Chooses the direct calls that stand for indirect ones.

use crate::code::Code;
use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use sinter_job::rewrite::{Dispatch, Target};
use sinter_link::Id;

const MOST_TARGETS: usize = 3;

/// What a profile saw at an indirect site, in one context. The most frequent come first.
#[derive(Debug, Default, Clone)]
pub struct Seen {
    pub site: u32,
    /// All of them, to wherever they went.
    pub calls: u64,
    pub targets: Vec<(Id, u64)>,
    /// A variable, an offset into it, and a count.
    pub vtables: Vec<(Id, u64, u64)>,
}

#[derive(Debug)]
pub struct Devirtualizer<'a> {
    analysis: &'a Analysis<'a>,
}

impl<'a> Devirtualizer<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        Self { analysis }
    }

    /// `seen` is `None` if no profile tells of the function. Otherwise it lists, in order, the
    /// indirect sites that are hot in this copy of it, and the others are not worth any code.
    pub fn dispatches(
        &self,
        function: Id,
        code: &Code,
        seen: Option<&[Seen]>,
        fuel: &mut Fuel,
    ) -> Vec<Dispatch<Id>> {
        let guard = |seen: &Seen| {
            let mut dispatch = Dispatch {
                site: seen.site,
                targets: Vec::new(),
                fallback: seen.calls,
            };
            for &(target, weight) in seen.targets.iter().take(MOST_TARGETS) {
                if Some(self.analysis.program.symbol(target).ty) == code.site(seen.site).ty
                    && weight > dispatch.fallback / 4
                    && weight > seen.calls / 20
                    && fuel.allows(Decision::Devirtualize, function)
                {
                    dispatch.fallback = dispatch.fallback.saturating_sub(weight);
                    dispatch.targets.push(Target {
                        function: target,
                        weight,
                    });
                }
            }
            (!dispatch.targets.is_empty()).then_some(dispatch)
        };
        seen.into_iter().flatten().filter_map(guard).collect()
    }
}
