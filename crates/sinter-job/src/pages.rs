//! What the planner, the workers and the driver tell each other about merging globals on AArch64.
//!
//! An `ADRP` gives the address of a 4 KiB page, and the linker puts the rest of an address into the
//! instruction that uses it. So one `ADRP` serves all the globals in a page, and code need not know
//! their offsets. The planner promises which globals *can* share a page. A worker [`Tie`]s those
//! whose `ADRP`s it did share, and the driver then moves each tied set into one page.

use serde::{Deserialize, Serialize};

use crate::rewrite::Name;

pub const PAGE: u64 = 4096;
/// A global that is aligned to more is left alone: its author wants it apart from others.
pub const LARGEST_ALIGNMENT: u64 = 16;
/// Of a larger global, only this many bytes are reached from a shared page. It lies last there.
pub const HEAD: u64 = PAGE / 2;

/// Globals share pages only within one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Area {
    ReadOnly,
    Data,
    Zeroed,
}

impl Area {
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::Data, Self::Zeroed];

    /// How the sections start in which workers put the globals that the driver may move.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::ReadOnly => ".rodata.sinter.",
            Self::Data => ".data.sinter.",
            Self::Zeroed => ".bss.sinter.",
        }
    }
}

/// Follows [`Area::prefix`] in the name of a section that other Jobs know by that name.
pub const SHARED: &str = "shared.";

/// What some globals take of a page, in whatever order they come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub bytes: u64,
    /// How many of them are larger than [`HEAD`].
    pub tails: u32,
}

impl Load {
    /// The rest of a page is for aligning a tail and the last global.
    pub const CAPACITY: Self = Self {
        bytes: PAGE - 2 * LARGEST_ALIGNMENT,
        tails: 1,
    };

    /// `None` for a global that is not to be merged.
    pub fn of(size: u64, alignment: u64) -> Option<Self> {
        (size > 0 && (1..=LARGEST_ALIGNMENT).contains(&alignment)).then(|| Self {
            bytes: size.min(HEAD).next_multiple_of(alignment),
            tails: (size > HEAD).into(),
        })
    }

    /// What is left of this much room, if `load` fits into it.
    pub fn without(self, load: Self) -> Option<Self> {
        Some(Self {
            bytes: self.bytes.checked_sub(load.bytes)?,
            tails: self.tails.checked_sub(load.tails)?,
        })
    }

    pub fn fits(self) -> bool {
        Self::CAPACITY.without(self).is_some()
    }
}

impl std::ops::Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            tails: self.tails + other.tails,
        }
    }
}

/// One Job's view of the layout. It holds no offsets, and no global that the Job doesn't mention.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PageSlice {
    pub groups: Vec<Group>,
    /// External variables that no other Job uses. It may tie them as it does its local ones.
    pub movable: Vec<Name>,
    /// Variables that threads contend for, which each start a cache line and are never merged.
    pub contended: Vec<Name>,
    /// Functions that stay as LLVM makes them.
    pub skipped: Vec<Name>,
}

/// Globals that several Jobs use, and that fit into a page together with every Job's `room`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub area: Area,
    pub members: Vec<Name>,
    /// How much of its own the Job may tie to them.
    pub room: Load,
}

/// A global whose first `reach` bytes must be in the same page as the rest of its set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tie {
    pub section: Vec<u8>,
    pub reach: u64,
}
