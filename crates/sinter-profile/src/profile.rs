//! A profile in memory. The order and the types of these fields are the file format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Samples, Shape};

/// An index into [`Profile::functions`].
pub type FunctionId = u32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// One name occurs several times if the profiles of several versions were merged.
    pub functions: Vec<Function>,
    /// The variables that hold vtables.
    pub variables: Vec<Name>,
    /// Each sample is in just one of these: the one with all the callers that were known for it.
    pub contexts: Vec<Context>,
    /// The most often started comes first.
    pub traces: Vec<Trace>,
    pub samples: Samples,
}

/// A symbol's name, which is the same in every checkout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    #[serde(with = "serde_bytes")]
    pub symbol: Vec<u8>,
    /// For a local symbol, the last part of its source file's name. Otherwise it is empty.
    #[serde(with = "serde_bytes")]
    pub unit: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub name: Name,
    /// A hash of the body, without debug info, numbering or private names.
    pub key: u64,
    /// It may be empty if nothing in the profile names a block, edge or site of the function.
    pub shape: Shape,
    /// The source file that the shape's lines are in, if there was debug info.
    #[serde(with = "serde_bytes")]
    pub file: Vec<u8>,
    /// What counters counted. There are none in a profile that was only sampled, where a function
    /// without samples may well have run.
    pub counts: Option<Counts>,
    /// By block, the two-way branches that were sampled.
    pub branches: BTreeMap<u32, Branch>,
    /// How many other functions had started when this one first did.
    pub first_run: Option<u32>,
}

/// What is missing from a map is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub entries: u64,
    /// By edge.
    pub edges: BTreeMap<u32, u64>,
    /// By site, where its calls went, if they are indirect.
    pub calls: BTreeMap<u32, BTreeMap<Callee, u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Callee {
    /// `None` stands for everything outside the program's bitcode.
    pub function: Option<FunctionId>,
    /// What the address was loaded from, if that is a constant of the program.
    pub vtable: Option<Vtable>,
}

/// An address that objects hold, which is usually some way into a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Vtable {
    /// An index into [`Profile::variables`].
    pub variable: u32,
    /// In bytes.
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    pub samples: u64,
    /// How many of those a predictor got wrong that knows the last few branches.
    pub misses: u64,
}

/// What was sampled in a function under some callers. Only the ratios of its counts mean anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    pub function: FunctionId,
    /// From the innermost outward, as far as they are known, and at most [`CONTEXT_DEPTH`].
    pub callers: Vec<Caller>,
    pub counts: Counts,
}

pub const CONTEXT_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Caller {
    pub function: FunctionId,
    pub site: u32,
}

/// A path that often runs. Its counts are estimates for the whole of the training.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub steps: Vec<Step>,
    pub starts: u64,
    /// By step, how often the program went elsewhere after it.
    pub exits: BTreeMap<u32, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    pub function: FunctionId,
    pub block: u32,
    pub arrival: Arrival,
}

/// How the program gets to a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Arrival {
    Branch,
    /// By a call at this site of the caller.
    Call(u32),
    /// By a return to this site of the step's function, in the middle of the block.
    Return(u32),
}

impl Trace {
    /// How many blocks ran on it. A return goes on with a block that has been counted.
    pub fn blocks_run(&self) -> u64 {
        let (mut left, mut blocks) = (self.starts, 0u64);
        for (index, step) in (0..).zip(&self.steps) {
            if !matches!(step.arrival, Arrival::Return(_)) {
                blocks = blocks.saturating_add(left);
            }
            left = left.saturating_sub(self.exits.get(&index).copied().unwrap_or(0));
        }
        blocks
    }

    /// For each step, how many calls it is below the outermost one.
    pub fn depths(&self) -> impl Iterator<Item = usize> {
        let depths = self.steps.iter().scan(0isize, |depth, step| {
            *depth += match step.arrival {
                Arrival::Branch => 0,
                Arrival::Call(_) => 1,
                Arrival::Return(_) => -1,
            };
            Some(*depth)
        });
        let outermost = depths.clone().min().unwrap_or(0);
        depths.map(move |depth| depth.abs_diff(outermost))
    }

    /// How often the last step is reached.
    pub fn completions(&self) -> u64 {
        (self.exits.values()).fold(self.starts, |left, &exits| left.saturating_sub(exits))
    }
}

impl Counts {
    pub fn edge(&self, edge: u32) -> u64 {
        self.edges.get(&edge).copied().unwrap_or(0)
    }

    /// How often each block was entered.
    pub fn blocks(&self, shape: &Shape) -> Vec<u64> {
        let mut blocks = vec![0u64; shape.blocks.len()];
        if let Some(entry) = blocks.first_mut() {
            *entry = self.entries;
        }
        for (edge, (_, to)) in (0..).zip(shape.edges()) {
            blocks[to as usize] = blocks[to as usize].saturating_add(self.edge(edge));
        }
        blocks
    }
}

impl Callee {
    pub const OUTSIDE: Self = Self::direct(None);

    pub const fn direct(function: Option<FunctionId>) -> Self {
        Self {
            function,
            vtable: None,
        }
    }
}
