//! Why a link failed, in words that name the files at fault.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    message: String,
    needs_upgrade: bool,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self {
            message: message.to_string(),
            needs_upgrade: false,
        }
    }

    #[cold]
    pub fn in_file(file: &str, cause: impl fmt::Display) -> Self {
        Self::new(format_args!("{file}: {cause}"))
    }

    pub(crate) fn upgrade(message: String) -> Self {
        Self {
            message,
            needs_upgrade: true,
        }
    }

    /// Whether the link would work if LLVM first rewrote the inputs in its current dialect.
    pub fn needs_upgrade(&self) -> bool {
        self.needs_upgrade
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// A name from an input, quoted and with control characters escaped.
pub(crate) fn quoted(name: &[u8]) -> String {
    format!("'{}'", String::from_utf8_lossy(name).escape_debug())
}

/// Collects parallel results, so that the error reported is the first in input order.
pub(crate) fn in_order<T: Send>(
    results: impl rayon::iter::ParallelIterator<Item = Result<T>>,
) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}
