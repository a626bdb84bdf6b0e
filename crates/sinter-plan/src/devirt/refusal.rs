//! Why an indirect call stays as it is.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Refusal {
    NoCandidate,
    Unlikely,
    Uncallable,
    Cold,
    Rare,
    SharedAddresses,
    CompilerProfile,
    /// This one is never recorded, since it differs between the copies of a function.
    Profile,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoCandidate => "nothing in the program suggests a target",
            Self::Unlikely => "no target is likely enough, for its size, to repay a test",
            Self::Uncallable => "its targets can be interposed, or differ from it in type",
            Self::Cold => "it is in cold code, or in code that is optimized for size",
            Self::Rare => "it seems to run too rarely to repay a test",
            Self::SharedAddresses => "--icf=all or -r may give its target another's address",
            Self::CompilerProfile => "it is left to LLVM, which has the compiler's profile",
            Self::Profile => {
                "the profile saw it too rarely, or saw no frequent target in the program"
            }
        })
    }
}
