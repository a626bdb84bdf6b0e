//! The encoding of x86-64 instructions, and labels.

use crate::ops::{Alu, RBP, RSP, Register};
use crate::{Field, Relocation, Target};

/// A displacement can be patched only if no fetch of code sees just a part of it.
const FETCH_BLOCK: usize = 16;
const NOPS: [&[u8]; 4] = [&[], &[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0x00]];

pub const CALL: u8 = 0xe8;
pub const JUMP: u8 = 0xe9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// A base, an index with the logarithm of its factor, and an offset.
    At(Register, Option<(Register, u8)>, i32),
    Near(Target, i32),
    Label(Label),
}

impl Memory {
    pub fn frame(offset: i32) -> Self {
        Self::At(RBP, None, offset)
    }
}

/// The operand of an instruction that may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Register(Register),
    Memory(Memory),
}

/// An instruction without its operands.
#[derive(Clone, Copy)]
pub struct Opcode {
    prefix: Option<u8>,
    /// Of a general instruction. An SSE one has 64 only if it needs the wide form.
    bits: u8,
    /// With a high byte for those that have two.
    code: u16,
}

impl Opcode {
    pub fn new(bits: u8, code: u16) -> Self {
        let prefix = (bits == 16).then_some(0x66);
        Self { prefix, bits, code }
    }

    /// The form for bytes has an even code, and that for other widths the next one.
    pub fn sized(bits: u8, code: u16) -> Self {
        Self::new(bits, code + u16::from(bits > 8))
    }

    pub fn sse(prefix: u8, code: u8) -> Self {
        let (prefix, code) = ((prefix != 0).then_some(prefix), 0x0f00 | u16::from(code));
        let bits = 32;
        Self { prefix, bits, code }
    }

    /// One that works on a `float` or a `double`.
    pub fn float(bits: u8, code: u8) -> Self {
        Self::sse(if bits == 32 { 0xf3 } else { 0xf2 }, code)
    }

    pub fn wide(self) -> Self {
        Self { bits: 64, ..self }
    }
}

#[derive(Default)]
pub struct Assembler {
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
    labels: Vec<Option<u32>>,
    /// The places of four bytes that hold the distance of a label from some position.
    distances: Vec<(u32, Label, u32)>,
}

impl Assembler {
    pub fn position(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = Some(self.position());
    }

    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    pub fn place_of(&self, label: Label) -> Option<u32> {
        self.labels[label.0 as usize]
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn align(&mut self, alignment: usize) {
        self.bytes
            .resize(self.bytes.len().next_multiple_of(alignment), 0);
    }

    pub fn distance(&mut self, label: Label, from: u32) {
        self.distances.push((self.position(), label, from));
        self.raw(&[0; 4]);
    }

    pub fn relocate(&mut self, field: Field, target: Target, addend: i32) {
        self.relocations.push(Relocation {
            at: self.position(),
            field,
            target,
            addend,
        });
        self.raw(&[0; 8][..if field == Field::Absolute { 8 } else { 4 }]);
    }

    /// `None` if some label was never bound.
    pub fn resolve_labels(&mut self) -> Option<()> {
        for &(at, label, from) in &self.distances {
            let distance = self.labels[label.0 as usize]?.wrapping_sub(from);
            self.bytes[at as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        }
        Some(())
    }

    /// `register` is the other operand, or a part of the opcode.
    pub fn op(&mut self, opcode: Opcode, register: Register, location: Location) {
        self.op_with(opcode, register, location, &[]);
    }

    pub fn op_with(
        &mut self,
        opcode: Opcode,
        register: Register,
        location: Location,
        immediate: &[u8],
    ) {
        let (base, index) = match location {
            Location::Register(base) => (base, None),
            Location::Memory(Memory::At(base, index, _)) => (base, index),
            Location::Memory(_) => (0, None),
        };
        let high = |register: Register| register >> 3 & 1;
        let extension = u8::from(opcode.bits == 64) << 3
            | high(register) << 2
            | index.map_or(0, |it| high(it.0)) << 1
            | high(base);
        self.bytes.extend(opcode.prefix);
        // Without the prefix, some of the registers for bytes would be others.
        if extension != 0 || opcode.bits == 8 {
            self.bytes.push(0x40 | extension);
        }
        self.raw(&opcode.code.to_be_bytes()[usize::from(opcode.code < 0x100)..]);
        let fields = |top: u8, middle: u8, low: u8| top << 6 | (middle & 7) << 3 | low & 7;
        let after = immediate.len() as u32;
        match location {
            Location::Register(_) => self.bytes.push(fields(3, register, base)),
            Location::Memory(Memory::At(_, _, offset)) => {
                let (mode, length) = match offset {
                    0 if base & 7 != RBP => (0, 0),
                    -128..128 => (1, 1),
                    _ => (2, 4),
                };
                match index.or((base & 7 == RSP).then_some((RSP, 0))) {
                    Some((index, scale)) => {
                        self.raw(&[fields(mode, register, RSP), fields(scale, index, base)]);
                    }
                    None => self.bytes.push(fields(mode, register, base)),
                }
                self.raw(&offset.to_le_bytes()[..length]);
            }
            Location::Memory(Memory::Near(target, offset)) => {
                self.bytes.push(fields(0, register, RBP));
                self.relocate(Field::Relative, target, offset - after as i32);
            }
            Location::Memory(Memory::Label(label)) => {
                self.bytes.push(fields(0, register, RBP));
                self.distance(label, self.position() + 4 + after);
            }
        }
        self.raw(immediate);
    }

    pub fn alu_with(&mut self, alu: Alu, bits: u8, location: Location, number: i32) {
        let (code, length) = if i8::try_from(number).is_ok() {
            (0x83, 1)
        } else {
            (0x81, 4)
        };
        let immediate = &number.to_le_bytes()[..length];
        self.op_with(Opcode::new(bits, code), alu as u8, location, immediate);
    }

    pub fn alu(&mut self, alu: Alu, bits: u8, to: Register, from: Location) {
        self.op(Opcode::new(bits, (alu as u16) << 3 | 3), to, from);
    }

    pub fn address(&mut self, to: Register, memory: Memory) {
        self.op(Opcode::new(64, 0x8d), to, Location::Memory(memory));
    }

    /// It leaves the flags alone.
    pub fn number(&mut self, to: Register, number: u64) {
        if let Ok(small @ ..0) = i32::try_from(number as i64) {
            let to = Location::Register(to);
            return self.op_with(Opcode::new(64, 0xc7), 0, to, &small.to_le_bytes());
        }
        let is_wide = number > u32::MAX.into();
        let extension = u8::from(is_wide) << 3 | to >> 3;
        self.bytes
            .extend((extension != 0).then_some(0x40 | extension));
        self.bytes.push(0xb8 | to & 7);
        self.raw(&number.to_le_bytes()[..if is_wide { 8 } else { 4 }]);
    }

    /// With no flags it is always taken.
    pub fn jump(&mut self, flags: Option<u8>, to: Label) {
        let back = self
            .place_of(to)
            .map(|it| i64::from(it) - i64::from(self.position()) - 2);
        match (back.and_then(|it| i8::try_from(it).ok()), flags) {
            (Some(back), _) => return self.raw(&[flags.map_or(0xeb, |it| 0x70 | it), back as u8]),
            (None, Some(flags)) => self.raw(&[0x0f, 0x80 | flags]),
            (None, None) => self.raw(&[JUMP]),
        }
        self.distance(to, self.position() + 4);
    }

    /// A direct call or jump that can be patched.
    pub fn branch(&mut self, operation: u8, target: Target) {
        let left = FETCH_BLOCK - (self.bytes.len() + 1) % FETCH_BLOCK;
        self.raw(NOPS.get(left).unwrap_or(&NOPS[0]));
        self.bytes.push(operation);
        self.relocate(Field::Branch, target, 0);
    }
}
