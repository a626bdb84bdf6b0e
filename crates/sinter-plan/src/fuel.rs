//! Counts the Plan's decisions, and refuses those past a limit.
//!
//! Decisions are asked for in a fixed order, and refusing any of them is sound. So a miscompile
//! can be narrowed to one decision by bisecting the limit.

use sinter_link::{Id, Program};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Internalize,
    BypassAlias,
    Fold,
    MakeReadOnly,
    FixArgument,
    DropUncalled,
    InferEffects,
    Devirtualize,
    Inline,
    OfferForInlining,
    MergeGlobals,
}

#[derive(Debug)]
pub struct Fuel {
    limit: Option<u64>,
    taken: [u64; 32],
    last: Option<(Decision, Id)>,
}

impl Fuel {
    pub fn new(limit: Option<u64>) -> Self {
        Self {
            limit,
            taken: [0; 32],
            last: None,
        }
    }

    /// Whether the decision may be taken.
    pub fn allows(&mut self, decision: Decision, symbol: Id) -> bool {
        let allowed = !self.is_spent();
        if allowed {
            self.taken[decision as usize] += 1;
            self.last = Some((decision, symbol));
        }
        allowed
    }

    pub fn is_spent(&self) -> bool {
        self.limit.is_some_and(|limit| self.total() >= limit)
    }

    pub fn taken(&self, decision: Decision) -> u64 {
        self.taken[decision as usize]
    }

    pub fn total(&self) -> u64 {
        self.taken.iter().sum()
    }

    pub fn describe_last(&self, program: &Program<'_>) -> Option<String> {
        let (decision, id) = self.last?;
        let what = match decision {
            Decision::Internalize => "make internal, or remove if unused,",
            Decision::BypassAlias => "bypass the alias",
            Decision::Fold => "fold into an identical function",
            Decision::MakeReadOnly => "make read-only the never-changed",
            Decision::FixArgument => "fix an argument that is the same at all calls of",
            Decision::DropUncalled => "remove, since no call of it can run,",
            Decision::InferEffects => "infer the effects of",
            Decision::Devirtualize => "call a target directly in",
            Decision::Inline => "inline, as a profile or a forecast suggests, a call of",
            Decision::OfferForInlining => "copy into other partitions",
            Decision::MergeGlobals => "reach globals from shared pages in",
        };
        let symbol = program.symbol(id);
        let name = String::from_utf8_lossy(symbol.name());
        Some(format!(
            "{}: {what} '{}' from {}",
            self.total(),
            name.escape_debug(),
            program.module(symbol.origin.module).name
        ))
    }
}
