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

pub use dispatch::{Dispatch, Target};

use serde::{Deserialize, Serialize};

/// An index into [`PlanSlice::names`](crate::PlanSlice::names).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name(pub u32);

/// One copy of a function's body: the function's own, or one made for a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame<S> {
    pub weights: Option<Weights>,
    pub dispatches: Vec<Dispatch<S>>,
    pub inlines: Vec<Inline<S>>,
}

/// How often one copy of a body runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weights {
    pub entry: u64,
    pub edges: Vec<u64>,
}

/// Replaces a call of `callee` by a copy of its input body, rewritten as `frame` says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inline<S> {
    /// A direct call, or one that a [`Dispatch`] has made direct.
    pub site: u32,
    pub callee: S,
    pub frame: Frame<S>,
}

impl<S> Default for Frame<S> {
    fn default() -> Self {
        Self {
            weights: None,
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
            weights: self.weights.clone(),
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
