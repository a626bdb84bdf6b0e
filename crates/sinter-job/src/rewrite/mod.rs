//! What a worker does to a function before any pass runs.
//!
//! Parts of a function are named by their place in its input, which the planner and the worker
//! both see:
//!
//! - a *block* by its ordinal;
//! - an *edge* by its ordinal among the successors of all blocks, in LLVM's order;
//! - a *site* by its ordinal among the calls and invokes whose callee is neither an intrinsic nor
//!   inline assembly.
//!
//! `S` is how symbols are named: by id in the planner, and by [`Name`] in a Job.

mod dispatch;
mod probes;

pub use dispatch::{Anchor, Dispatch, Evidence, PATCH_SECTION, Table, Target, Technique, Test};

pub use probes::{Probe, Setup, Training, protocol};

use serde::{Deserialize, Serialize};

/// An index into [`PlanSlice::names`](crate::PlanSlice::names).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name(pub u32);

/// One copy of a function's body: the function's own, or one made for a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame<S> {
    /// Each with its slot.
    pub probes: Vec<(u32, Probe)>,
    pub weights: Option<Weights>,
    /// In order, the edges that lead to a call of the whole function, and not to their blocks.
    /// Nothing on the way to them has an effect.
    pub restarts: Vec<u32>,
    pub dispatches: Vec<Dispatch<S>>,
    pub inlines: Vec<Inline<S>>,
    /// The sites that the planner chose not to inline, so that LLVM must not either.
    pub kept_calls: Vec<u32>,
}

/// How often one copy of a body runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weights {
    /// If this is zero, the function never ran, and the rest is empty.
    pub entry: u64,
    /// By edge. They compare only within a block, and are all zero in one that never ran.
    pub edges: Vec<u32>,
    /// The blocks whose branches a processor would often guess wrong, and how often in a hundred.
    pub unpredictable: Vec<(u32, u8)>,
    pub heat: Heat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Heat {
    /// Its size matters more than its speed.
    #[default]
    Cold,
    Warm,
    /// It is worth every optimization.
    Hot,
}

/// How a profile's counts are spread, which says what is hot and what is cold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub total: u64,
    /// From the smallest part.
    pub cutoffs: Vec<Cutoff>,
}

/// The highest counts that make up a part of the total.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    pub millionths: u32,
    /// How many they are, and the lowest of them.
    pub counts: u32,
    pub least: u64,
}

/// Replaces a call of `callee` by a copy of its input body, rewritten as `frame` says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inline<S> {
    /// A direct call, or one that a [`Dispatch`] has made direct.
    pub site: u32,
    pub callee: S,
    /// The copy becomes a function of its own, as it also does where LLVM can't inline it.
    pub stays_apart: bool,
    pub frame: Frame<S>,
}

impl<S> Default for Frame<S> {
    fn default() -> Self {
        Self {
            probes: Vec::new(),
            weights: None,
            restarts: Vec::new(),
            kept_calls: Vec::new(),
            dispatches: Vec::new(),
            inlines: Vec::new(),
        }
    }
}

impl<S: Copy + PartialEq> Frame<S> {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The frame without its inlined calls, with its symbols named in another way.
    pub fn map_shallow<T>(&self, name: &mut impl FnMut(S) -> T) -> Frame<T> {
        Frame {
            probes: self.probes.clone(),
            weights: self.weights.clone(),
            restarts: self.restarts.clone(),
            kept_calls: self.kept_calls.clone(),
            dispatches: self.dispatches.iter().map(|at| at.map(name)).collect(),
            inlines: Vec::new(),
        }
    }

    pub fn map<T>(&self, name: &mut impl FnMut(S) -> T) -> Frame<T> {
        let mut frame = self.map_shallow(name);
        frame
            .inlines
            .extend(self.inlines.iter().map(|inline| Inline {
                site: inline.site,
                callee: name(inline.callee),
                stays_apart: inline.stays_apart,
                frame: inline.frame.map(name),
            }));
        frame
    }

    /// The calls that are inlined, at any depth.
    pub fn all_inlines(&self) -> Vec<&Inline<S>> {
        let mut all: Vec<&Inline<S>> = self.inlines.iter().collect();
        let mut position = 0;
        while let Some(&inline) = all.get(position) {
            position += 1;
            all.extend(&inline.frame.inlines);
        }
        all
    }
}
