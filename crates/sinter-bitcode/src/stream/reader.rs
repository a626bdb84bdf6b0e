//! Reads the records of a block, in order or from remembered positions.

use super::{
    Abbreviations, BlockInfo, Cursor, DEFINE_ABBREVIATION, END_BLOCK, ENTER_BLOCK, Encoding,
    FIRST_ABBREVIATION, UNABBREVIATED,
};
use crate::{Error, Result};
use std::borrow::Cow;

const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

/// Where the contents of a block lie, in bits. Both ends are multiples of 32.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub id: u32,
    pub width: u32,
    pub start: u64,
    pub end: u64,
}

impl Extent {
    /// Reads the header that follows `ENTER_BLOCK` and moves past the whole block.
    pub(crate) fn read(cursor: &mut Cursor<'_>, limit: u64) -> Result<Self> {
        let id = cursor.vbr(8);
        let width = cursor.vbr(4);
        cursor.align();
        let words = cursor.fixed(32);
        let start = cursor.position;
        cursor.position += words * 32;
        if cursor.position > limit {
            return Err(Error::truncated());
        }
        match (u32::try_from(id), width) {
            (Ok(id), 2..=32) => Ok(Self {
                id,
                width: width as u32,
                start,
                end: cursor.position,
            }),
            _ => Err(Error::malformed("invalid block header")),
        }
    }

    pub fn bytes<'a>(&self, file: &'a [u8]) -> &'a [u8] {
        &file[(self.start / 8) as usize..(self.end / 8) as usize]
    }
}

/// The next thing in a block.
#[derive(Debug, Clone, Copy)]
pub enum Entry {
    End,
    /// A nested block, which the reader has already passed.
    Block(Extent),
    /// A record with this abbreviation id. Call [`Block::read`] or [`Block::skip`] next.
    Record(u32),
}

/// A reader for one block.
#[derive(Debug)]
pub struct Block<'a, 'i> {
    pub(super) cursor: Cursor<'a>,
    extent: Extent,
    inherited: &'i Abbreviations,
    own: Cow<'i, Abbreviations>,
    /// Where the last entry began.
    entry: u64,
    blob: &'a [u8],
}

/// The positions of a block's records, for decoding them later and in any order.
#[derive(Debug, Default)]
pub struct RecordIndex {
    extent: Extent,
    own: Abbreviations,
    pub positions: Vec<u64>,
}

impl RecordIndex {
    /// Indexes all records of a block.
    pub fn scan(bytes: &[u8], extent: Extent, info: &BlockInfo) -> Result<Self> {
        let mut block = Block::open(bytes, extent, info);
        let mut positions = Vec::new();
        while let Some(id) = block.next_record()? {
            positions.push(block.entry_position());
            block.skip(id)?;
        }
        Ok(block.into_index(positions))
    }

    /// Decodes the record at `positions[index]`, and returns its code.
    #[inline]
    pub fn read(
        &self,
        bytes: &[u8],
        info: &BlockInfo,
        index: usize,
        operands: &mut Vec<u64>,
    ) -> Result<u32> {
        let mut block = Block::open(bytes, self.extent, info);
        block.own = Cow::Borrowed(&self.own);
        let id = block.seek(self.positions[index])?;
        block.read(id, operands)
    }
}

impl<'a, 'i> Block<'a, 'i> {
    #[inline]
    pub fn open(bytes: &'a [u8], extent: Extent, info: &'i BlockInfo) -> Self {
        Self {
            cursor: Cursor::new(bytes, extent.start),
            extent,
            inherited: info.of(extent.id),
            own: Cow::Borrowed(Abbreviations::NONE),
            entry: extent.start,
            blob: &[],
        }
    }

    pub fn into_index(self, positions: Vec<u64>) -> RecordIndex {
        RecordIndex {
            extent: self.extent,
            own: self.own.into_owned(),
            positions,
        }
    }

    pub fn position(&self) -> u64 {
        self.cursor.position
    }

    /// Where the entry that [`Self::next_entry`] last returned begins.
    pub fn entry_position(&self) -> u64 {
        self.entry
    }

    /// The blob of the last record that had one.
    pub fn blob(&self) -> &'a [u8] {
        self.blob
    }

    /// Goes on from a [`Self::position`] that lay between two entries.
    pub fn resume(&mut self, position: u64) {
        self.cursor.position = position;
    }

    /// Moves to the record that begins at `position`, and returns its abbreviation id.
    #[inline]
    pub fn seek(&mut self, position: u64) -> Result<u32> {
        self.cursor.position = position.max(self.extent.start);
        self.abbreviation_id()
    }

    #[inline(always)]
    pub(super) fn abbreviation_id(&mut self) -> Result<u32> {
        if self.cursor.position >= self.extent.end {
            return Err(overrun());
        }
        self.entry = self.cursor.position;
        Ok(self.cursor.fixed(self.extent.width) as u32)
    }

    #[inline(always)]
    pub fn next_entry(&mut self) -> Result<Entry> {
        loop {
            match self.abbreviation_id()? {
                END_BLOCK => return self.finish(),
                ENTER_BLOCK => {
                    return Extent::read(&mut self.cursor, self.extent.end).map(Entry::Block);
                }
                DEFINE_ABBREVIATION => self.own.to_mut().define(&mut self.cursor)?,
                id => return Ok(Entry::Record(id)),
            }
        }
    }

    fn finish(&mut self) -> Result<Entry> {
        self.cursor.align();
        if self.cursor.position != self.extent.end {
            return Err(Error::malformed("a block ends before its stated length"));
        }
        Ok(Entry::End)
    }

    /// The abbreviation id of the next record, passing over nested blocks.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<u32>> {
        loop {
            match self.next_entry()? {
                Entry::End => return Ok(None),
                Entry::Block(_) => {}
                Entry::Record(id) => return Ok(Some(id)),
            }
        }
    }

    /// Decodes the next record into `operands` and returns its code, passing over nested blocks.
    #[inline]
    pub fn read_next(&mut self, operands: &mut Vec<u64>) -> Result<Option<u32>> {
        self.next_record()?
            .map(|id| self.read(id, operands))
            .transpose()
    }

    #[inline(always)]
    fn encodings(&self, id: u32) -> Result<&[Encoding]> {
        let index = id.wrapping_sub(FIRST_ABBREVIATION) as usize;
        self.inherited
            .get(index)
            .or_else(|| self.own.get(index - self.inherited.len()))
            .ok_or_else(|| Error::malformed("undefined abbreviation"))
    }

    /// Reads a length, and checks that so many items of `bits` bits fit in the block.
    #[inline(always)]
    fn length(&self, cursor: &mut Cursor<'a>, bits: u32) -> Result<u64> {
        let length = cursor.vbr6();
        let room = self.extent.end.saturating_sub(cursor.position);
        if length.saturating_mul(bits.into()) > room {
            return Err(overrun());
        }
        Ok(length)
    }

    /// The code of the record just announced, without consuming it.
    #[inline]
    pub fn peek(&self, id: u32) -> Result<u32> {
        let mut cursor = self.cursor;
        Ok(narrow(match id {
            UNABBREVIATED => cursor.vbr(6),
            _ => scalar(&mut cursor, self.encodings(id)?[0]),
        }))
    }

    /// Decodes the record just announced into `operands`, and returns its code.
    #[inline(always)]
    pub fn read(&mut self, id: u32, operands: &mut Vec<u64>) -> Result<u32> {
        operands.clear();
        let mut cursor = self.cursor;
        let code;
        if id == UNABBREVIATED {
            code = cursor.vbr6();
            let count = self.length(&mut cursor, 6)?;
            operands.resize(count as usize, 0);
            cursor.vbr6s(operands);
        } else {
            let encodings = self.encodings(id)?;
            code = scalar(&mut cursor, encodings[0]);
            for &encoding in &encodings[1..] {
                match encoding {
                    Encoding::Array => {
                        let element = encodings[encodings.len() - 1];
                        for _ in 0..self.length(&mut cursor, least_bits(element))? {
                            operands.push(scalar(&mut cursor, element));
                        }
                        break;
                    }
                    Encoding::Blob => {
                        self.blob = self.read_blob(&mut cursor)?;
                        break;
                    }
                    _ => operands.push(scalar(&mut cursor, encoding)),
                }
            }
        }
        self.cursor.position = cursor.position;
        if cursor.position > self.extent.end {
            return Err(overrun());
        }
        Ok(narrow(code))
    }

    /// Passes the record just announced, faster than [`Self::read`] would.
    #[inline]
    pub fn skip(&mut self, id: u32) -> Result<()> {
        let mut cursor = self.cursor;
        if id == UNABBREVIATED {
            cursor.vbr6();
            let count = self.length(&mut cursor, 6)?;
            cursor.skip_vbr6(count);
        } else {
            let encodings = self.encodings(id)?;
            for &encoding in encodings {
                match encoding {
                    Encoding::Array => {
                        let element = encodings[encodings.len() - 1];
                        let count = self.length(&mut cursor, least_bits(element))?;
                        match element {
                            Encoding::Vbr(width) => (0..count).for_each(|_| _ = cursor.vbr(width)),
                            _ => cursor.position += count * u64::from(least_bits(element)),
                        }
                        break;
                    }
                    Encoding::Blob => _ = self.read_blob(&mut cursor)?,
                    _ => _ = scalar(&mut cursor, encoding),
                }
            }
        }
        self.cursor.position = cursor.position;
        Ok(())
    }

    #[inline(always)]
    fn read_blob(&self, cursor: &mut Cursor<'a>) -> Result<&'a [u8]> {
        let length = self.length(cursor, 8)?;
        cursor.align();
        let start = (cursor.position / 8) as usize;
        cursor.position += length * 8;
        cursor.align();
        cursor
            .bytes
            .get(start..start + length as usize)
            .ok_or_else(overrun)
    }
}

#[inline(always)]
fn scalar(cursor: &mut Cursor<'_>, encoding: Encoding) -> u64 {
    match encoding {
        Encoding::Literal(value) => value.into(),
        Encoding::Fixed(width) => cursor.fixed(width),
        Encoding::Vbr(6) => cursor.vbr6(),
        Encoding::Vbr(width) => cursor.vbr(width),
        Encoding::Char6 => CHAR6[cursor.fixed(6) as usize].into(),
        Encoding::Array | Encoding::Blob => unreachable!("checked when it was defined"),
    }
}

fn least_bits(element: Encoding) -> u32 {
    match element {
        Encoding::Fixed(width) | Encoding::Vbr(width) => width,
        _ => 6,
    }
}

/// No table has a record with the largest code, so an oversized one is reported as unknown.
fn narrow(code: u64) -> u32 {
    code.try_into().unwrap_or(u32::MAX)
}

#[cold]
fn overrun() -> Error {
    Error::malformed("a record runs past the end of its block")
}
