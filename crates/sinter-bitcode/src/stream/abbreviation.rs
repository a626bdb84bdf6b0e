//! Abbreviations: the layouts that a stream defines for its own records.

use super::{Block, Cursor, DEFINE_ABBREVIATION, END_BLOCK, Extent, UNABBREVIATED};
use crate::codes::misc::INFO_TARGET;
use crate::{Error, Result};

const MAX_OPERANDS: u64 = 64;
/// By how many the literal operands may outnumber the others. They cost no bits, so this bounds
/// how much a record can expand.
const MAX_EXTRA_LITERALS: usize = 4;
const BLOCK_IDS: usize = 32;

/// How one operand is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Literal(u32),
    Fixed(u32),
    Vbr(u32),
    /// A count, then that many of the next encoding, which is the last.
    Array,
    Char6,
    Blob,
}

/// The abbreviations of one block, in order.
#[derive(Debug, Default, Clone)]
pub struct Abbreviations {
    encodings: Vec<Encoding>,
    ends: Vec<u32>,
}

impl Abbreviations {
    pub(super) const NONE: &'static Self = &Self {
        encodings: Vec::new(),
        ends: Vec::new(),
    };

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&[Encoding]> {
        let end = *self.ends.get(index)? as usize;
        let start = index
            .checked_sub(1)
            .map_or(0, |last| self.ends[last] as usize);
        Some(&self.encodings[start..end])
    }

    pub(super) fn define(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let bad = || Error::malformed("invalid abbreviation");
        let count = cursor.vbr(5);
        if !(1..=MAX_OPERANDS).contains(&count) {
            return Err(bad());
        }
        let start = self.encodings.len();
        for _ in 0..count {
            let encoding = read_encoding(cursor).ok_or_else(bad)?;
            self.encodings.push(encoding);
        }
        let scalars = match &self.encodings[start..] {
            [
                scalars @ ..,
                Encoding::Array,
                Encoding::Fixed(_) | Encoding::Vbr(_) | Encoding::Char6,
            ]
            | [scalars @ .., Encoding::Blob]
            | scalars => scalars,
        };
        let literals = scalars
            .iter()
            .filter(|e| matches!(e, Encoding::Literal(_)))
            .count();
        if scalars.is_empty()
            || 2 * literals > scalars.len() + MAX_EXTRA_LITERALS
            || scalars
                .iter()
                .any(|e| matches!(e, Encoding::Array | Encoding::Blob))
        {
            return Err(bad());
        }
        self.ends
            .push(u32::try_from(self.encodings.len()).map_err(|_| bad())?);
        Ok(())
    }
}

fn read_encoding(cursor: &mut Cursor<'_>) -> Option<Encoding> {
    if cursor.fixed(1) == 1 {
        return cursor.vbr(8).try_into().ok().map(Encoding::Literal);
    }
    match cursor.fixed(3) {
        kind @ (1 | 2) => match (kind, cursor.vbr(5)) {
            (_, 0) => Some(Encoding::Literal(0)),
            (1, width @ 1..=32) => Some(Encoding::Fixed(width as u32)),
            (2, width @ 2..=32) => Some(Encoding::Vbr(width as u32)),
            _ => None,
        },
        3 => Some(Encoding::Array),
        4 => Some(Encoding::Char6),
        5 => Some(Encoding::Blob),
        _ => None,
    }
}

/// The abbreviations that every block of a kind starts with.
#[derive(Debug, Default)]
pub struct BlockInfo(Vec<Abbreviations>);

impl BlockInfo {
    pub const NONE: &'static Self = &Self(Vec::new());

    pub fn read(bytes: &[u8], extent: Extent) -> Result<Self> {
        let mut block = Block::open(bytes, extent, Self::NONE);
        let mut info = vec![Abbreviations::default(); BLOCK_IDS];
        let mut target = None;
        let mut operands = Vec::new();
        loop {
            match block.abbreviation_id()? {
                END_BLOCK => return Ok(Self(info)),
                DEFINE_ABBREVIATION => target
                    .and_then(|id: u64| info.get_mut(id as usize))
                    .ok_or_else(|| Error::malformed("an abbreviation for no known block"))?
                    .define(&mut block.cursor)?,
                UNABBREVIATED => {
                    if block.read(UNABBREVIATED, &mut operands)? == INFO_TARGET {
                        target = operands.first().copied();
                    }
                }
                _ => return Err(Error::malformed("invalid block info")),
            }
        }
    }

    pub(super) fn of(&self, block: u32) -> &Abbreviations {
        self.0.get(block as usize).unwrap_or(Abbreviations::NONE)
    }
}
