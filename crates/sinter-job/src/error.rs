use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// What the closures given to [`Pool::run`](crate::Pool::run) may fail with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this needs Sinter's LLVM helper, and there is none at {}; install LLVM 22, then \
         `cargo install sinter-lto` with its default features",
        .0.display()
    )]
    HelperMissing(PathBuf),
    #[error("cannot start the LLVM helper {}: {reason}", path.display())]
    HelperUnusable { path: PathBuf, reason: String },
    /// LLVM refused an input or an option, in these words.
    #[error("{0}")]
    Llvm(String),
    #[error("LLVM ended with {status} while working on {name}")]
    Died { name: String, status: ExitStatus },
    #[error("{0}")]
    Crash(Box<Crash>),
    #[error("out of memory while compiling {0}, even with no other Job running")]
    OutOfMemory(String),
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot run the distributor {}: {cause}", path.display())]
    Distributor { path: PathBuf, cause: io::Error },
    #[error("{} is not UTF-8, so a distributor's JSON cannot name it", .0.display())]
    NotUnicode(PathBuf),
    #[error(
        "{} or its libLLVM is another build than the link's; install the same Sinter and LLVM \
         on both machines",
        .0.display()
    )]
    OtherBuild(PathBuf),
    #[error(
        "the Job in {} is damaged, or a file that its options name differs from the link's",
        .0.display()
    )]
    DamagedJob(PathBuf),
    #[error("invalid cache policy `{part}`: {reason}")]
    CachePolicy { part: String, reason: &'static str },
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Caller(BoxError),
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Read {
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Write {
            path: path.to_owned(),
            cause,
        }
    }
}

/// A worker died on a Job.
#[derive(Debug)]
pub struct Crash {
    pub name: String,
    pub status: ExitStatus,
    /// The functions that the Job defines.
    pub functions: Vec<String>,
    pub helper: PathBuf,
    /// A file that `sinter-llvm replay` runs, or why it couldn't be written.
    pub reproducer: io::Result<PathBuf>,
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 10;
        write!(f, "LLVM crashed ({}) on {}", self.status, self.name)?;
        for function in self.functions.iter().take(SHOWN) {
            write!(f, "\n>>> which defines {}", function.escape_debug())?;
        }
        if self.functions.len() > SHOWN {
            write!(f, "\n>>> and {} more", self.functions.len() - SHOWN)?;
        }
        match &self.reproducer {
            Ok(file) => {
                let quote = |path: &PathBuf| path.to_string_lossy().replace('\'', r"'\''");
                let (helper, file) = (quote(&self.helper), quote(file));
                write!(f, "\n>>> to reproduce it: '{helper}' replay '{file}'")
            }
            Err(cause) => write!(f, "\n>>> cannot write a reproducer: {cause}"),
        }
    }
}
