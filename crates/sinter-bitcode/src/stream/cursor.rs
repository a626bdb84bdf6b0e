//! Reads fixed and variable-width integers at any bit position.
//!
//! Reading past the end gives zeros. Callers check the position once per record, which keeps
//! error handling out of the loops over operands.

use super::VBR6_MORE;

#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a> {
    pub(super) bytes: &'a [u8],
    /// In bits from the start of `bytes`.
    pub position: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], position: u64) -> Self {
        Self { bytes, position }
    }

    /// The next bits, of which at least 57 are valid.
    #[inline(always)]
    fn window(&self) -> u64 {
        let byte = (self.position >> 3) as usize;
        let word = match self.bytes.get(byte..byte + 8) {
            Some(word) => u64::from_le_bytes(word.try_into().expect("eight bytes")),
            None => last_word(self.bytes, byte),
        };
        word >> (self.position & 7)
    }

    /// Reads `width` bits, at most 32.
    #[inline(always)]
    pub fn fixed(&mut self, width: u32) -> u64 {
        let value = self.window() & ((1 << width) - 1);
        self.position += u64::from(width);
        value
    }

    /// Reads chunks of `width` bits, from 2 to 32, whose top bit says that another follows.
    #[inline(always)]
    pub fn vbr(&mut self, width: u32) -> u64 {
        let more = 1 << (width - 1);
        let mut chunk = self.fixed(width);
        let mut value = chunk & (more - 1);
        let mut shift = width - 1;
        while chunk & more != 0 && shift < 64 {
            chunk = self.fixed(width);
            value |= (chunk & (more - 1)) << shift;
            shift += width - 1;
        }
        value
    }

    /// `vbr(6)`, which most operands use, with no branch on the length up to 40 bits.
    #[inline(always)]
    pub fn vbr6(&mut self) -> u64 {
        let window = self.window();
        let ends = !window & VBR6_MORE & ((1 << 48) - 1);
        if ends == 0 {
            let (value, position) = long_vbr6(*self);
            self.position = position;
            return value;
        }
        self.position += u64::from(ends.trailing_zeros() + 1);
        gather(window & (ends ^ (ends - 1)))
    }

    /// Fills `values` with VBR6 integers. Each load must wait for the position that the one before
    /// gives, so taking two from it halves the wait.
    #[inline(always)]
    pub(super) fn vbr6s(&mut self, values: &mut [u64]) {
        let (pairs, rest) = values.as_chunks_mut::<2>();
        for pair in pairs {
            let window = self.window();
            let ends = !window & VBR6_MORE & ((1 << 54) - 1);
            let later = ends & ends.wrapping_sub(1);
            if later == 0 {
                *pair = [self.vbr6(), self.vbr6()];
                continue;
            }
            self.position += u64::from(later.trailing_zeros() + 1);
            let second = (window & (later ^ (later - 1))) >> (ends.trailing_zeros() + 1);
            *pair = [gather(window & (ends ^ (ends - 1))), gather(second)];
        }
        if let [last] = rest {
            *last = self.vbr6();
        }
    }

    /// Passes `count` VBR6 integers by counting their last chunks, nine chunks at a time.
    #[inline]
    pub(super) fn skip_vbr6(&mut self, mut count: u64) {
        while count > 0 {
            let mut ends = !self.window() & VBR6_MORE & ((1 << 54) - 1);
            let found = (ends >> 5).wrapping_mul(VBR6_MORE >> 5) >> 48 & 0x3f;
            if found >= count {
                for _ in 1..count {
                    ends &= ends - 1;
                }
                self.position += u64::from(ends.trailing_zeros() + 1);
                return;
            }
            count -= found;
            self.position += 54;
        }
    }

    pub fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }
}

/// Joins the low five bits of each of eight 6-bit chunks.
#[inline(always)]
fn gather(chunks: u64) -> u64 {
    let pairs = chunks & 0x01f0_1f01_f01f | (chunks & 0x7c07_c07c_07c0) >> 1;
    let fours = pairs & 0x0003_ff00_03ff | (pairs & 0x3ff0_003f_f000) >> 2;
    fours & 0xf_ffff | (fours >> 24) << 20
}

#[cold]
fn last_word(bytes: &[u8], byte: usize) -> u64 {
    let rest = bytes.get(byte..).unwrap_or_default();
    let mut word = [0; 8];
    word[..rest.len()].copy_from_slice(rest);
    u64::from_le_bytes(word)
}

#[inline(never)]
fn long_vbr6(mut cursor: Cursor<'_>) -> (u64, u64) {
    (cursor.vbr(6), cursor.position)
}
