//! What goes into a worker and what comes out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::rewrite::{Frame, Name, Summary, Training};

/// One module to optimize and compile. With the link's [`Options`](crate::Options), it is all
/// that its [`Output`] depends on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    #[serde(with = "serde_bytes")]
    pub bitcode: Vec<u8>,
    pub plan: PlanSlice,
}

/// What the planner knows about a Job that its bitcode doesn't say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanSlice {
    /// Every body went through clang's whole `-flto` pipeline. ThinLTO, unified-LTO and rustc
    /// inputs did not, and still need the vectorizers and the passes around them.
    pub inputs_optimized: bool,
    /// This is the link's only Job, and it runs LLVM's own full-LTO pipeline, which lowers
    /// control-flow integrity checks and other users of type metadata.
    pub whole_program: bool,
    /// Function name, argument index and the bits that every caller passes there.
    pub constant_arguments: Vec<(Vec<u8>, u32, u64)>,
    /// Local symbols that must stay although no IR uses them, because assembly names them.
    pub retained: Vec<Vec<u8>>,
    /// Which globals may share a page, if the link merges globals.
    pub pages: Option<crate::pages::PageSlice>,
    /// Its assembly may read files, which its key doesn't cover. It is never cached.
    pub reads_files: bool,
    /// It is for `sinter run`: probes are calls, and no linker orders the functions.
    pub runs_in_place: bool,
    /// What to do to functions before any pass runs.
    pub rewrites: Vec<(Name, Frame<Name>)>,
    /// Of the profile that their weights come from.
    pub summary: Option<Summary>,
    /// The symbols that those name.
    pub names: Vec<Vec<u8>>,
    pub training: Option<Training>,
}

impl PlanSlice {
    /// Whether a profile of Sinter's tells how often its code runs.
    pub fn is_guided(&self) -> bool {
        self.rewrites
            .iter()
            .any(|(_, frame)| frame.weights.is_some())
    }
}

/// The result of a Job. A part that the options didn't ask for is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The object file, or what [`Options::emit`](crate::Options::emit) names instead.
    #[serde(with = "serde_bytes")]
    pub object: Vec<u8>,
    /// Split debug info, which belongs at [`Options::dwo_path`](crate::Options::dwo_path).
    #[serde(with = "serde_bytes")]
    pub dwo: Vec<u8>,
    /// Optimization remarks. Those of several Jobs can be concatenated if they are YAML.
    #[serde(with = "serde_bytes")]
    pub remarks: Vec<u8>,
    /// The module as code generation received it.
    #[serde(with = "serde_bytes")]
    pub optimized_bitcode: Vec<u8>,
    /// A Chrome trace, in JSON.
    #[serde(with = "serde_bytes")]
    pub time_trace: Vec<u8>,
    /// LLVM's statistics, in JSON.
    #[serde(with = "serde_bytes")]
    pub statistics: Vec<u8>,
    /// Warnings and remarks for the user. The cache keeps them too.
    pub diagnostics: Vec<Diagnostic>,
    pub var_locations: VarLocationCounts,
    pub inlinings: crate::Inlinings,
    /// The sets of globals that the object's code takes to be in one page each.
    pub ties: Vec<Vec<crate::pages::Tie>>,
    /// What the Job cost; `None` if it came from the cache.
    pub usage: Option<Usage>,
}

/// What Sinter's solver of variable locations did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VarLocationCounts {
    pub functions: u64,
    pub ranges: u64,
    /// The functions that it left to LLVM's pass.
    pub fallbacks: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
}

/// There is no severity for errors: they fail the Job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Severity {
    Warning,
    Remark,
}

/// Wall time by phase, CPU time and memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub parse: Duration,
    pub optimize: Duration,
    pub codegen: Duration,
    /// The part of `codegen` that went into finding variable locations.
    pub var_locations: Duration,
    /// CPU time for the whole Job; for a worker's first, its start too.
    pub cpu: Duration,
    /// The most memory that the worker has held since it started.
    pub peak_bytes: u64,
}
