//! Picks abbreviations for records by their shape.
//!
//! Most of what an abbreviation saves is the code and the operand count. Ours fix those two and
//! leave the operands as VBR6, so one loop writes every record and any value fits.

use super::{Encoding, FIRST_ABBREVIATION, Writer};

const CODES: usize = 72;
const LENGTHS: usize = 32;

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    /// A record with this code and exactly this many operands.
    Exact(u32, usize),
    /// A record with this code, whose operands after the first `scalars` fit in `bits` bits.
    Text {
        code: u32,
        scalars: usize,
        bits: u32,
    },
}

/// The abbreviations of one kind of block.
#[derive(Debug)]
pub struct Shapes {
    shapes: &'static [Shape],
    exact: [[u8; LENGTHS]; CODES],
    has_text: [bool; CODES],
}

impl Shapes {
    pub const fn new(shapes: &'static [Shape]) -> Self {
        let mut exact = [[0; LENGTHS]; CODES];
        let mut has_text = [false; CODES];
        let mut index = 0;
        while index < shapes.len() {
            match shapes[index] {
                Shape::Exact(code, length) => {
                    exact[code as usize][length] = index as u8 + FIRST_ABBREVIATION as u8
                }
                Shape::Text { code, .. } => has_text[code as usize] = true,
            }
            index += 1;
        }
        Self {
            shapes,
            exact,
            has_text,
        }
    }

    /// The id of the first abbreviation defined after these.
    pub const fn next_id(&self) -> u32 {
        FIRST_ABBREVIATION + self.shapes.len() as u32
    }

    /// The width of abbreviation ids that holds these and [`Self::next_id`].
    pub const fn width(&self) -> u32 {
        self.next_id().ilog2() + 1
    }

    /// Defines the abbreviations, in their block or in the block info.
    pub fn define(&self, writer: &mut Writer) {
        for &shape in self.shapes {
            let (code, scalars, tail) = match shape {
                Shape::Exact(code, length) => (code, length, None),
                Shape::Text {
                    code,
                    scalars,
                    bits,
                } => (
                    code,
                    scalars,
                    Some([Encoding::Array, Encoding::Fixed(bits)]),
                ),
            };
            let mut encodings = vec![Encoding::Vbr(6); scalars + 1];
            encodings[0] = Encoding::Literal(code);
            encodings.extend(tail.iter().flatten());
            writer.define_abbreviation(&encodings);
        }
    }

    /// Writes a record with the first abbreviation that fits it, or with none.
    #[inline]
    pub fn write(&self, writer: &mut Writer, code: u32, operands: &[u64]) {
        match self
            .exact
            .get(code as usize)
            .and_then(|lengths| lengths.get(operands.len()))
        {
            Some(&id) if id != 0 => writer.abbreviated(id.into(), operands),
            _ if self.has_text.get(code as usize) == Some(&true) => {
                self.write_text(writer, code, operands)
            }
            _ => writer.record(code, operands),
        }
    }

    fn write_text(&self, writer: &mut Writer, wanted: u32, operands: &[u64]) {
        for (id, &shape) in (FIRST_ABBREVIATION..).zip(self.shapes) {
            if let Shape::Text {
                code,
                scalars,
                bits,
            } = shape
                && code == wanted
                && let Some((head, text)) = operands.split_at_checked(scalars)
                && text.iter().fold(0, |all, element| all | element) >> bits == 0
            {
                writer.abbreviated(id, head);
                return writer.narrow_array(text, bits);
            }
        }
        writer.record(wanted, operands);
    }
}
