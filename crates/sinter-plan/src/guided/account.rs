//! Why each call in a tree was inlined or not.

use sinter_link::Id;

#[derive(Debug, Default)]
pub struct Account {
    /// The tree's part of all the blocks that ran.
    pub share: f64,
    /// Sorted by node and site. A call that never ran has none.
    entries: Vec<Entry>,
}

/// One call in one copy of a body.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    /// The root is zero.
    pub node: u32,
    pub site: u32,
    /// `None` for an indirect call as a whole.
    pub callee: Option<Id>,
    pub runs: f64,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Copy)]
pub enum Outcome {
    /// With the copy's number, and an estimate of the code that it adds.
    Inlined {
        node: u32,
        bytes: u32,
    },
    Refused(Refusal),
}

/// Why a profile did not lead to inlining a call. Sizes are estimates for the callee.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Refusal {
    NeverRan,
    /// The callee has no body that may be copied.
    NoBody,
    /// The profile doesn't describe the callee, or that must not be optimized.
    NoCounts,
    Immovable,
    CallForbids,
    /// It is cold, or optimized for size.
    CallerStaysSmall,
    TooDeep,
    Recursive,
    RunsLong,
    TooLarge {
        bytes: u32,
    },
    /// It is worth only this much of the price.
    TooRare {
        bytes: u32,
        percent: u8,
    },
    /// The root has grown as much as one function may.
    NoRoom,
    NoFuel,
}

impl Account {
    pub(super) fn new(share: f64, mut entries: Vec<Entry>) -> Self {
        entries.sort_by_key(|entry| (entry.node, entry.site));
        Self { share, entries }
    }

    /// The site's own entry comes before those of its targets.
    pub fn at(&self, node: u32, site: u32) -> &[Entry] {
        let before = |site| (self.entries).partition_point(|it| (it.node, it.site) < (node, site));
        &self.entries[before(site)..before(site + 1)]
    }
}
