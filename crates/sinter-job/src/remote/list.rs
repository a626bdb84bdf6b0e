//! The JSON file that a distributor reads, in LLVM's schema.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct JobList {
    pub common: Common,
    pub jobs: Vec<ListedJob>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Common {
    pub linker_output: String,
    /// The start of every command, the program first.
    pub args: Vec<String>,
    /// The files that every command reads.
    pub inputs: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedJob {
    /// The rest of its command.
    pub args: Vec<String>,
    /// Its bitcode, and then what LLVM calls its index.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}
