//! Getting bytes in and out: response files, inputs, containers and outputs.

pub mod archive;
pub mod contents;
pub mod embedded;
pub mod output;
pub mod response;
