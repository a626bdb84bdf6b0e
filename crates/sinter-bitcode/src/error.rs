//! Why some bitcode can't be read. The caller adds the name of the file.

use std::fmt;

/// A fault in the bitcode. It is one word wide, so that results stay in registers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(clippy::box_collection, reason = "a thin pointer")]
pub struct Error(Box<String>);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(cause.to_string()))
    }

    /// The bitcode breaks the rules of the format in the way that `what` says.
    #[cold]
    pub fn malformed(what: impl fmt::Display) -> Self {
        Self::new(format_args!("malformed bitcode: {what}"))
    }

    #[cold]
    pub fn truncated() -> Self {
        Self::new("truncated bitcode: a block runs past the end of the data")
    }

    #[cold]
    pub fn unknown_record(table: &str, code: u32) -> Self {
        Self::malformed(format_args!("unknown {table} record {code}"))
    }

    #[cold]
    pub fn bad_record(table: &str, code: u32) -> Self {
        Self::malformed(format_args!("{table} record {code} has the wrong operands"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
