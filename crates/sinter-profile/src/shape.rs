//! A function's control flow and calls, without its instructions.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Block 0 is the entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub blocks: Vec<Block>,
    pub sites: Vec<Site>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// In LLVM's order. A block may be listed several times.
    pub successors: Vec<u32>,
    /// Its first source line, or 0.
    pub line: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub block: u32,
    /// Its source line, or 0.
    pub line: u32,
}

impl Shape {
    /// Where each edge starts and ends, in the order of their numbers.
    pub fn edges(&self) -> impl Iterator<Item = (u32, u32)> {
        let blocks = (0..).zip(&self.blocks);
        blocks.flat_map(|(from, block)| block.successors.iter().map(move |&to| (from, to)))
    }

    /// Whether the two differ in nothing but lines.
    pub fn is_like(&self, other: &Self) -> bool {
        let block = |site: &Site| site.block;
        self.blocks.len() == other.blocks.len()
            && self.edges().eq(other.edges())
            && self
                .sites
                .iter()
                .map(block)
                .eq(other.sites.iter().map(block))
    }

    /// The numbers of a block's sites.
    pub fn sites_in(&self, block: u32) -> Range<u32> {
        let before = |block| self.sites.partition_point(|site| site.block < block) as u32;
        before(block)..before(block + 1)
    }

    pub(crate) fn is_sound(&self) -> bool {
        let is_block = |block: u32| (block as usize) < self.blocks.len();
        self.edges().all(|(_, to)| is_block(to))
            && self.sites.iter().all(|site| is_block(site.block))
            && self.sites.is_sorted_by_key(|site| site.block)
    }
}
