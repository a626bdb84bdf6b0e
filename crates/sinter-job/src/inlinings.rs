//! What LLVM's inliner made of a Job's calls. Every Job notes it, so that the cache has it too.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inlinings {
    /// Symbols' names, and LLVM's reasons.
    pub texts: Vec<ByteBuf>,
    /// In the order in which the inliner came to them. It may come to one call twice.
    pub calls: Vec<Inlining>,
}

/// Texts are indexes into [`Inlinings::texts`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inlining {
    pub caller: u32,
    pub callee: u32,
    /// In the innermost function that the call was written in, or zero.
    pub line: u32,
    pub column: u32,
    pub is_inlined: bool,
    pub ground: Ground<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ground<Text> {
    /// LLVM stops counting once the cost is past the threshold.
    Cost { cost: i32, threshold: i32 },
    /// It must be inlined whatever it costs, or can't be.
    Rule(Text),
}

impl Inlinings {
    pub fn text(&self, index: u32) -> &[u8] {
        self.texts.get(index as usize).map_or(&[], |text| text)
    }
}
