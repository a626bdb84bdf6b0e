//! The sizes of a module's types, which decide among common symbols and some comdats.

use super::Module;
use super::types::Type;
use sinter_bitcode::codes::ty;

#[derive(Debug, Clone, Copy)]
pub(super) struct Size {
    bits: u64,
    /// In bytes.
    alignment: u64,
}

impl Size {
    const NONE: Self = Self {
        bits: 0,
        alignment: 1,
    };

    fn allocated(self) -> u64 {
        round_up(self.bits.div_ceil(8), self.alignment)
    }
}

fn round_up(bytes: u64, alignment: u64) -> u64 {
    bytes
        .checked_next_multiple_of(alignment)
        .unwrap_or(u64::MAX)
}

/// A data layout's entries for types: a letter, a width or address space, and numbers of bits.
struct Layout(Vec<(u8, u64, Vec<u64>)>);

impl Layout {
    const DEFAULTS: &'static str = "p:64:64-i8:8-i16:16-i32:32-i64:32-a:0";

    fn parse(text: &str) -> Self {
        let entry = |entry: &str| {
            let mut numbers = entry
                .get(1..)?
                .split(':')
                .map(|number| number.parse().unwrap_or(0));
            Some((entry.as_bytes()[0], numbers.next()?, numbers.collect()))
        };
        Self(
            text.split('-')
                .chain(Self::DEFAULTS.split('-'))
                .filter_map(entry)
                .collect(),
        )
    }

    fn find(&self, letter: u8, key: u64, at: usize) -> Option<u64> {
        self.0
            .iter()
            .find(|entry| (entry.0, entry.1) == (letter, key))?
            .2
            .get(at)
            .copied()
    }

    /// An integer is aligned as the next wider one that is listed, or else as the widest.
    fn integer_alignment(&self, bits: u64) -> Option<u64> {
        let widths = self
            .0
            .iter()
            .filter(|entry| entry.0 == b'i')
            .map(|entry| entry.1);
        self.find(
            b'i',
            widths
                .clone()
                .filter(|&width| width >= bits)
                .min()
                .or(widths.max())?,
            0,
        )
    }

    fn size(&self, ty: Type<'_>, earlier: &[Size]) -> Size {
        let of = |index: u64| earlier.get(index as usize).copied().unwrap_or(Size::NONE);
        let aligned = |bits: u64, alignment: Option<u64>| {
            let natural = bits.div_ceil(8).checked_next_power_of_two().unwrap_or(1);
            Size {
                bits,
                alignment: alignment.map_or(natural, |bits| bits / 8).max(1),
            }
        };
        let listed = |letter, bits| aligned(bits, self.find(letter, bits, 0));
        match (ty.code, ty.operands) {
            (ty::INTEGER, &[bits]) => aligned(bits, self.integer_alignment(bits)),
            (ty::HALF | ty::BFLOAT, _) => listed(b'f', 16),
            (ty::FLOAT, _) => listed(b'f', 32),
            (ty::DOUBLE, _) => listed(b'f', 64),
            (ty::X86_FP80, _) => listed(b'f', 80),
            (ty::FP128 | ty::PPC_FP128, _) => listed(b'f', 128),
            (ty::X86_MMX, _) => listed(b'v', 64),
            (ty::POINTER | ty::TYPED_POINTER, &[.., space]) => {
                let entry = |at| self.find(b'p', space, at).or(self.find(b'p', 0, at));
                aligned(entry(0).unwrap_or(64), entry(1))
            }
            (ty::VECTOR, &[count, element, ..]) => {
                listed(b'v', of(element).bits.saturating_mul(count))
            }
            (ty::ARRAY, &[count, element]) => Size {
                bits: of(element)
                    .allocated()
                    .saturating_mul(count)
                    .saturating_mul(8),
                ..of(element)
            },
            (ty::STRUCT | ty::NAMED_STRUCT, &[packed, ref fields @ ..]) => {
                let (mut bytes, mut widest) = (0, 1);
                for &field in fields {
                    let alignment = if packed == 0 { of(field).alignment } else { 1 };
                    bytes = round_up(bytes, alignment).saturating_add(of(field).allocated());
                    widest = widest.max(alignment);
                }
                let least = if packed == 0 {
                    self.find(b'a', 0, 0).unwrap_or(0) / 8
                } else {
                    1
                };
                Size {
                    bits: round_up(bytes, widest).saturating_mul(8),
                    alignment: widest.max(least),
                }
            }
            _ => Size::NONE,
        }
    }
}

impl Module<'_> {
    /// The bytes that a variable takes.
    pub fn size_of(&self, global: u32) -> u64 {
        let sizes = self.sizes.get_or_init(|| {
            let layout = Layout::parse(&String::from_utf8_lossy(&self.data_layout));
            let mut sizes = Vec::with_capacity(self.types.len());
            for ty in self.types.iter() {
                sizes.push(layout.size(ty, &sizes));
            }
            sizes
        });
        sizes[self.globals[global as usize].ty as usize].allocated()
    }
}
