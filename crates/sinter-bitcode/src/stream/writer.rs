//! Writes bits, records and blocks.
//!
//! The result is a list of word-aligned segments, so that pieces encoded on other threads join
//! it without being copied.

use super::{DEFINE_ABBREVIATION, END_BLOCK, ENTER_BLOCK, Encoding, UNABBREVIATED};

/// Bytes that one operand can take: thirteen 6-bit chunks.
const OPERAND_BYTES: usize = 10;
/// Bytes for a record's header, and for the eight-byte store that ends it.
const SLACK: usize = 32;
/// Allocators pack blocks of one modest size with the least waste.
const SEGMENT_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub struct Writer {
    sealed: Vec<Vec<u8>>,
    sealed_bytes: usize,
    buffer: Vec<u8>,
    tail: Tail,
    /// The width of abbreviation ids in the current block.
    width: u32,
}

/// The end of the written bits: `used` whole bytes, then the low `pending` bits of `bits`.
#[derive(Debug, Default, Clone, Copy)]
struct Tail {
    used: usize,
    pending: u32,
    bits: u64,
}

impl Tail {
    /// Appends up to 56 bits with one unconditional store.
    #[inline(always)]
    fn put(&mut self, buffer: &mut [u8], value: u64, width: u32) {
        self.bits |= value << self.pending;
        buffer[self.used..self.used + 8].copy_from_slice(&self.bits.to_le_bytes());
        let total = self.pending + width;
        self.used += (total >> 3) as usize;
        self.bits >>= total & !7;
        self.pending = total & 7;
    }

    #[inline(always)]
    fn put_vbr6(&mut self, buffer: &mut [u8], mut value: u64) {
        while value >> 20 != 0 {
            self.put(buffer, unfinished_chunks(value as usize), 24);
            value >>= 20;
        }
        // With no branch on the length: the high half is empty, or the low half goes on into it.
        let (low, high) = (CHUNKS[value as usize % 1024], CHUNKS[value as usize / 1024]);
        let long = u64::from(low.unfinished) | u64::from(high.bits) << 12;
        let (bits, width) = std::hint::select_unpredictable(
            value < 1024,
            (low.bits.into(), low.width),
            (long, high.width + 12),
        );
        self.put(buffer, bits, width);
    }
}

/// A ten-bit number as VBR6, and as two chunks that more will follow.
#[derive(Clone, Copy)]
struct Chunks {
    bits: u16,
    unfinished: u16,
    width: u32,
}

static CHUNKS: [Chunks; 1024] = {
    let mut table = [Chunks {
        bits: 0,
        unfinished: 0,
        width: 6,
    }; 1024];
    let mut value = 0;
    while value < 1024 {
        let both = value & 31 | 32 | (value >> 5) << 6;
        let (bits, width) = if value < 32 { (value, 6) } else { (both, 12) };
        table[value as usize] = Chunks {
            bits,
            unfinished: both | 32 << 6,
            width,
        };
        value += 1;
    }
    table
};

/// The low twenty bits of a longer number.
#[inline(always)]
fn unfinished_chunks(value: usize) -> u64 {
    u64::from(CHUNKS[value % 1024].unfinished)
        | u64::from(CHUNKS[value / 1024 % 1024].unfinished) << 12
}

/// An open block, to be passed to [`Writer::leave`].
#[derive(Debug)]
#[must_use]
pub struct Mark {
    /// Where the contents start, just after the word that holds their length.
    start: usize,
    outer_width: u32,
}

impl Writer {
    /// A writer inside a block whose abbreviation ids have `width` bits.
    pub fn new(width: u32) -> Self {
        Self::with_capacity(width, 0)
    }

    pub fn with_capacity(width: u32, bytes: usize) -> Self {
        let buffer = Vec::with_capacity(bytes);
        Self {
            sealed: Vec::new(),
            sealed_bytes: 0,
            buffer,
            tail: Tail::default(),
            width,
        }
    }

    /// The number of whole bytes written.
    pub fn size(&self) -> usize {
        self.sealed_bytes + self.tail.used
    }

    /// Moves the whole words so far into segments, and reuses the buffer.
    pub fn seal(&mut self) {
        self.reserve(0);
        let whole = self.tail.used / 4 * 4;
        self.sealed.extend(
            self.buffer[..whole]
                .chunks(SEGMENT_BYTES)
                .map(<[u8]>::to_vec),
        );
        self.sealed_bytes += whole;
        self.buffer.copy_within(whole..whole + 8, 0);
        self.tail.used -= whole;
    }

    #[inline(always)]
    fn reserve(&mut self, bytes: usize) {
        let needed = self.tail.used + bytes + SLACK;
        if needed > self.buffer.len() {
            self.buffer.resize(needed + 1024, 0);
        }
    }

    /// Writes the low `width` bits, at most 56, of a value that has no others set.
    #[inline]
    pub fn fixed(&mut self, value: u64, width: u32) {
        self.reserve(0);
        self.tail.put(&mut self.buffer, value, width);
    }

    pub fn vbr(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value & (more - 1) | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    pub fn align(&mut self) {
        let position = (self.tail.used % 4) as u32 * 8 + self.tail.pending;
        self.fixed(0, (32 - position) % 32);
    }

    pub fn enter(&mut self, block: u32, width: u32) -> Mark {
        self.fixed(ENTER_BLOCK.into(), self.width);
        self.vbr(block.into(), 8);
        self.vbr(width.into(), 4);
        self.align();
        self.fixed(0, 32);
        let outer_width = std::mem::replace(&mut self.width, width);
        Mark {
            start: self.size(),
            outer_width,
        }
    }

    /// Ends a block. Its length must be below 16 GiB, the limit of the format.
    pub fn leave(&mut self, mark: Mark) {
        self.fixed(END_BLOCK.into(), self.width);
        self.align();
        let words = ((self.size() - mark.start) / 4) as u32;
        let (position, mut segment_start) = (mark.start - 4, self.sealed_bytes);
        let (mut segment, mut earlier) = (&mut self.buffer, self.sealed.iter_mut());
        while segment_start > position {
            segment = earlier
                .next_back()
                .expect("the block was entered in this writer");
            segment_start -= segment.len();
        }
        segment[position - segment_start..][..4].copy_from_slice(&words.to_le_bytes());
        self.width = mark.outer_width;
    }

    pub fn define_abbreviation(&mut self, encodings: &[Encoding]) {
        self.fixed(DEFINE_ABBREVIATION.into(), self.width);
        self.vbr(encodings.len() as u64, 5);
        for &encoding in encodings {
            let (kind, width) = match encoding {
                Encoding::Literal(value) => {
                    self.fixed(1, 1);
                    self.vbr(value.into(), 8);
                    continue;
                }
                Encoding::Fixed(width) => (1, Some(width)),
                Encoding::Vbr(width) => (2, Some(width)),
                Encoding::Array => (3, None),
                Encoding::Char6 => (4, None),
                Encoding::Blob => (5, None),
            };
            self.fixed(kind << 1, 4);
            if let Some(width) = width {
                self.vbr(width.into(), 5);
            }
        }
    }

    /// Writes an unabbreviated record.
    #[inline]
    pub fn record(&mut self, code: u32, operands: &[u64]) {
        self.abbreviated(UNABBREVIATED, &[code.into(), operands.len() as u64]);
        self.vbr6s(operands);
    }

    /// Writes an unabbreviated record with one operand for each byte.
    pub fn text_record(&mut self, code: u32, text: &[u8]) {
        self.abbreviated(UNABBREVIATED, &[code.into(), text.len() as u64]);
        text.iter().for_each(|&byte| self.vbr6s(&[byte.into()]));
    }

    /// Writes an abbreviation id, then VBR6 operands.
    #[inline(always)]
    pub fn abbreviated(&mut self, id: u32, operands: &[u64]) {
        self.reserve(operands.len() * OPERAND_BYTES);
        let mut tail = self.tail;
        let buffer = self.buffer.as_mut_slice();
        tail.put(buffer, id.into(), self.width);
        operands
            .iter()
            .for_each(|&operand| tail.put_vbr6(buffer, operand));
        self.tail = tail;
    }

    #[inline]
    pub fn vbr6s(&mut self, operands: &[u64]) {
        for run in operands.chunks(1024) {
            self.reserve(run.len() * OPERAND_BYTES);
            let mut tail = self.tail;
            let buffer = self.buffer.as_mut_slice();
            run.iter()
                .for_each(|&operand| tail.put_vbr6(buffer, operand));
            self.tail = tail;
        }
    }

    /// Writes an array operand whose elements have `width` bits, at most 8.
    pub(super) fn narrow_array(&mut self, elements: &[u64], width: u32) {
        self.vbr6s(&[elements.len() as u64]);
        for run in elements.chunks(7) {
            let packed = run
                .iter()
                .rev()
                .fold(0, |packed, element| packed << width | element);
            self.fixed(packed, run.len() as u32 * width);
        }
    }

    /// Writes a blob operand that is the concatenation of `parts`.
    pub fn blob(&mut self, mut parts: Vec<Vec<u8>>) {
        let length: usize = parts.iter().map(Vec::len).sum();
        self.vbr6s(&[length as u64]);
        self.align();
        parts.push(vec![0; length.wrapping_neg() % 4]);
        self.splice(parts);
    }

    /// Adds bytes that make whole words. The writer must be at a word boundary.
    pub fn splice(&mut self, segments: impl IntoIterator<Item = Vec<u8>>) {
        assert!(
            self.tail.pending == 0 && self.tail.used.is_multiple_of(4),
            "not at a word boundary"
        );
        self.seal();
        for segment in segments {
            self.sealed_bytes += segment.len();
            self.sealed.push(segment);
        }
    }

    /// Adds the bits of a writer that holds only records, at any position.
    pub fn append(&mut self, other: &Self) {
        assert!(other.sealed.is_empty(), "the records hold a blob");
        self.reserve(other.tail.used);
        let mut tail = self.tail;
        for offset in (0..other.tail.used).step_by(7) {
            let bits = (other.tail.used - offset).min(7) as u32 * 8;
            let word = u64::from_le_bytes(
                other.buffer[offset..offset + 8]
                    .try_into()
                    .expect("eight bytes"),
            );
            tail.put(&mut self.buffer, word & ((1 << bits) - 1), bits);
        }
        tail.put(&mut self.buffer, other.tail.bits, other.tail.pending);
        self.tail = tail;
    }

    pub fn into_segments(mut self) -> Vec<Vec<u8>> {
        self.splice([]);
        self.sealed
    }
}
