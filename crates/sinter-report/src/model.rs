//! What the page gets, as JSON. `page/data.js` has the same types.
//!
//! What a program has by the hundred thousand is a tuple, which is far shorter than an object.

use serde::Serialize;

/// The driver's own figures. Times count from the start of the link.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measures {
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    pub phases: Vec<Phase>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Phase {
    pub name: &'static str,
    pub start: f64,
    pub seconds: f64,
    /// The most that the driver has held by its end.
    pub peak_bytes: u64,
}

/// What the page needs to open.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview<'o> {
    pub output: String,
    pub version: &'static str,
    pub measures: &'o Measures,
    pub plan_steps: &'o [(&'static str, f64)],
    pub jobs: &'o [Job],
    pub cache: &'o CacheStory,
    pub sections: &'o [(&'static str, u64)],
    pub advice: &'o [Advice],
    pub has_profile: bool,
    pub traces: &'o [Trace],
    pub files: &'o [String],
    pub functions: &'o [Function],
}

/// The name, the file's index, the bytes of code, and that code's share of the profile's run.
#[derive(Debug, Serialize)]
pub struct Function(pub String, pub u32, pub u64, pub Option<f32>);

/// For the function of the same index.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    pub symbol: String,
    pub line: u32,
    pub job: Option<u32>,
    /// Why it has no code, if it has none.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub fate: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stand_in: Option<u32>,
    /// How often it was entered, and its own blocks' share of the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<(u64, f32)>,
}

#[derive(Debug, Default, Serialize)]
pub struct Calls {
    pub reasons: Vec<Reason>,
    /// For the function of the same index.
    pub rows: Vec<Vec<Call>>,
}

/// The depth, the line, the callee's index, the runs, and the reason's index.
#[derive(Debug, Serialize)]
pub struct Call(pub u8, pub u32, pub Option<u32>, pub Option<u64>, pub u32);

#[derive(Debug, Serialize)]
pub struct Reason {
    pub outcome: Outcome,
    /// A few words, by which calls are grouped.
    pub cause: String,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Inlined,
    Specialized,
    Called,
    Devirtualized,
    Indirect,
    Removed,
    Unknown,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// The index of its largest function.
    pub largest: Option<u32>,
    pub instructions: u64,
    pub code_bytes: u64,
    pub start: f64,
    pub seconds: f64,
    /// `None` if it came from the cache.
    pub usage: Option<Usage>,
    /// Why it didn't.
    pub causes: Vec<Cause>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub parse: f64,
    pub optimize: f64,
    pub codegen: f64,
    pub peak_bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Cause {
    pub text: &'static str,
    /// The first of the symbols that it concerns, each with its index if it is a function.
    pub symbols: Vec<(String, Option<u32>)>,
    /// How many it concerns.
    pub count: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct CacheStory {
    pub summary: String,
    /// Of options and tools, since the link that this one is compared with.
    pub changes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub gain: &'static str,
    pub flags: &'static str,
    pub text: String,
}

#[derive(Debug, Serialize)]
pub struct Trace {
    pub starts: u64,
    pub completions: u64,
    pub share: f64,
    pub lines: Vec<TraceLine>,
}

#[derive(Debug, Serialize)]
pub struct TraceLine {
    pub function: u32,
    pub depth: u32,
    /// Without debug info, or in what the compiler made, there is only the block.
    pub line: Option<u32>,
    pub block: u32,
    /// Empty if the file can't be read.
    pub source: String,
    pub exits: u64,
}
