//! Call stacks that a sampler saw in an ordinary build.
//!
//! That build has been optimized, and its bitcode is not at hand. So code is named as symbols and
//! debug info name it, and only a link can tell which blocks and sites are meant.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Name, Result};

/// The most frames that a stack has.
pub const STACK_DEPTH: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Samples {
    /// A symbol may have a suffix from the link. The unit is there if debug info gave it.
    pub names: Vec<Name>,
    /// Each is an address, as its function and then the functions that are inlined there, from
    /// the outermost. An empty one is code of which nothing is known.
    pub frames: Vec<Vec<Place>>,
    /// How often each stack was seen. It lists its frames from the innermost.
    pub stacks: BTreeMap<Vec<u32>, u64>,
}

/// A position in a function's source. What is not known is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// An index into [`Samples::names`].
    pub name: u32,
    /// The line on which the function starts, which tells how far an edit has moved it.
    pub start: u32,
    pub line: u32,
    pub column: u32,
}

impl Samples {
    pub fn total(&self) -> u64 {
        (self.stacks.values()).fold(0, |sum, &ticks| sum.saturating_add(ticks))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let mut places = self.frames.iter().flatten();
        let has_names = places.all(|place| (place.name as usize) < self.names.len());
        let has_frames = self.stacks.keys().all(|stack| {
            (1..=STACK_DEPTH).contains(&stack.len())
                && (stack.iter()).all(|&frame| (frame as usize) < self.frames.len())
        });
        ensure(
            has_names && has_frames,
            "a stack names code that isn't there",
        )
    }
}

/// Gathers [`Samples`], with each name and each frame once.
#[derive(Debug, Default)]
pub struct SamplesBuilder {
    samples: Samples,
    names: HashMap<Name, u32>,
    frames: HashMap<Vec<Place>, u32>,
}

impl SamplesBuilder {
    pub fn name(&mut self, name: Name) -> u32 {
        *self.names.entry(name).or_insert_with_key(|name| {
            self.samples.names.push(name.clone());
            self.samples.names.len() as u32 - 1
        })
    }

    pub fn frame(&mut self, places: Vec<Place>) -> u32 {
        *self.frames.entry(places).or_insert_with_key(|places| {
            self.samples.frames.push(places.clone());
            self.samples.frames.len() as u32 - 1
        })
    }

    pub fn stack(&mut self, frames: Vec<u32>, ticks: u64) {
        let sum = self.samples.stacks.entry(frames).or_default();
        *sum = sum.saturating_add(ticks);
    }

    pub(crate) fn add(&mut self, samples: &Samples, weight: u64) {
        let names = samples.names.iter().map(|name| self.name(name.clone()));
        let names: Vec<_> = names.collect();
        let rename = |place: &Place| Place {
            name: names[place.name as usize],
            ..*place
        };
        let frames = samples.frames.iter();
        let frames = frames.map(|places| self.frame(places.iter().map(rename).collect()));
        let frames: Vec<_> = frames.collect();
        for (stack, &ticks) in &samples.stacks {
            let stack = stack.iter().map(|&frame| frames[frame as usize]);
            self.stack(stack.collect(), ticks.saturating_mul(weight));
        }
    }

    pub fn finish(self) -> Samples {
        self.samples
    }
}
