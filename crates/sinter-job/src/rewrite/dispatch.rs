//! How an indirect call becomes direct ones.

use serde::{Deserialize, Serialize};

/// Tests for each target in turn, and falls back to the indirect call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch<S> {
    pub site: u32,
    pub targets: Vec<Target<S>>,
    /// The weight of the calls that go to none of them.
    pub fallback: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target<S> {
    pub function: S,
    pub weight: u64,
}

impl<S: Copy> Dispatch<S> {
    pub fn map<T>(&self, name: &mut impl FnMut(S) -> T) -> Dispatch<T> {
        let target = |target: &Target<S>| Target {
            function: name(target.function),
            weight: target.weight,
        };
        Dispatch {
            site: self.site,
            targets: self.targets.iter().map(target).collect(),
            fallback: self.fallback,
        }
    }
}
