//! The code of the operations that compute values or access memory.
//!
//! A result may have the register of any input that is not needed afterwards. `rax` and `rcx` are free.

use super::Emitter;
use super::assembler::{Location, Memory, Opcode};
use super::moves::{SPARE_FLOATS, Source, immediate, in_register};
use crate::ops::*;

const LOCK: u8 = 0xf0;
/// `fucomip %st(1), %st` and `fstp %st`
const COMPARE_AND_POP_BOTH: [u8; 4] = [0xdf, 0xe9, 0xdd, 0xd8];
/// `mov %fs:0, %rax`
const LOAD_THREAD_POINTER: [u8; 9] = [0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0];

impl Emitter<'_> {
    /// Returns the register in which it has left the result, if there is one.
    pub(super) fn compute(&mut self, op: &Op, result: Option<Location>) -> Option<Register> {
        let (inputs, bits) = (self.function.inputs(op), op.bits);
        let input = |at: usize| {
            inputs
                .get(at)
                .map_or(Source::Number(0), |&it| self.source(it))
        };
        let (a, b, c, d) = (input(0), input(1), input(2), input(3));
        // Where to compute the result, if it is an integer and if it is not.
        let (to, float) = match result {
            Some(Location::Register(own @ XMM0..)) => (RAX, own),
            Some(Location::Register(own)) => (own, SPARE_FLOATS[0]),
            _ => (RAX, SPARE_FLOATS[0]),
        };
        Some(match op.kind {
            Kind::Copy => return result.map(|it| self.copy(it, a, RAX)).and(None),
            Kind::Alu(alu) => self.alu(alu, bits, to, a, b),
            Kind::Multiply => self.multiply(bits, to, a, b),
            Kind::MultiplyHigh { is_signed } => {
                self.with_rax(4 + u8::from(is_signed), bits, a, b);
                RDX
            }
            Kind::Divide {
                is_signed,
                is_remainder,
            } => {
                self.set(RAX, a, RAX);
                match is_signed {
                    true => self.code.raw(&[0x48, 0x99][usize::from(bits == 32)..]),
                    false => self.code.number(RDX, 0),
                }
                self.with_rax(6 + u8::from(is_signed), bits, in_register(RAX), b);
                if is_remainder { RDX } else { RAX }
            }
            Kind::Shift(shift) => {
                let (code, count) = match b {
                    Source::Number(count) => (0xc1, &[count as u8][..]),
                    _ => {
                        self.set(RCX, b, RCX);
                        (0xd3, &[][..])
                    }
                };
                self.set(to, a, RAX);
                (self.code).op_with(
                    Opcode::new(bits, code),
                    shift as u8,
                    Location::Register(to),
                    count,
                );
                to
            }
            Kind::Extend { is_signed, from } => {
                let value = self.operand(a, RAX);
                self.extend(to, value, [from, bits], is_signed)
            }
            Kind::LowestBit | Kind::HighestBit => {
                let (code, value) = (
                    0x0fbc + u16::from(op.kind == Kind::HighestBit),
                    self.operand(a, RAX),
                );
                self.code.op(Opcode::new(64, code), to, value);
                to
            }
            Kind::SwapBytes => {
                self.set(RAX, a, RAX);
                self.code.raw(&[0x48, 0x0f, 0xc8]);
                RAX
            }
            Kind::Float(how) => {
                let float = if b == in_register(float) && a != b {
                    SPARE_FLOATS[0]
                } else {
                    float
                };
                self.set(float, a, RAX);
                let right = self.operand(b, SPARE_FLOATS[1]);
                self.code.op(Opcode::float(bits, how as u8), float, right);
                float
            }
            Kind::ToFloat => {
                let value = self.operand(a, RAX);
                self.set(float, Source::Number(0), RAX);
                self.code.op(Opcode::float(bits, 0x2a).wide(), float, value);
                float
            }
            Kind::ToInteger(width) => {
                let value = self.operand(a, SPARE_FLOATS[1]);
                let narrow = Opcode::float(bits, 0x2c);
                let opcode = if width == 64 { narrow.wide() } else { narrow };
                self.code.op(opcode, to, value);
                to
            }
            Kind::Set(test) => {
                self.test(test, bits, a, b);
                let rax = Location::Register(RAX);
                self.code
                    .op(Opcode::new(32, 0x0f90 | u16::from(test.flags)), 0, rax);
                self.extend(to, rax, [8, 32], false)
            }
            Kind::Select(test) => {
                self.test(test, bits, a, b);
                let (flags, yes, no) = match c == in_register(to) {
                    true => (test.flags ^ 1, d, c),
                    false => (test.flags, c, d),
                };
                let yes = self.operand(yes, RCX);
                self.set(to, no, RAX);
                self.code
                    .op(Opcode::new(64, 0x0f40 | u16::from(flags)), to, yes);
                to
            }
            Kind::Address(indexing) => {
                let memory = self.memory(a, b, indexing);
                self.code.address(to, memory);
                to
            }
            Kind::Load(indexing) | Kind::VolatileLoad(indexing) => {
                let from = Location::Memory(self.memory(a, b, indexing));
                if result != Some(Location::Register(float)) {
                    return Some(self.extend(to, from, [bits; 2], false));
                }
                self.code.op(Opcode::float(bits, 0x10), float, from);
                float
            }
            Kind::Store(indexing) => {
                let to = self.memory(a, b, indexing);
                self.write(to, bits, c, RCX);
                return None;
            }
            Kind::ThreadPointer => {
                self.code.raw(&LOAD_THREAD_POINTER);
                RAX
            }
            Kind::Reserve => {
                let size = self.operand(a, RAX);
                self.code.alu(Alu::Subtract, 64, RSP, size);
                self.code
                    .address(to, Memory::At(RSP, None, self.function.outgoing_size));
                to
            }
            Kind::SaveStack => RSP,
            Kind::RestoreStack => {
                self.set(RSP, a, RAX);
                return None;
            }
            _ => self.atomic(op, [a, b, c]),
        })
    }

    /// Reads the lowest `from` bits of a value, and widens them to `bits`.
    pub(super) fn extend(
        &mut self,
        to: Register,
        value: Location,
        [from, bits]: [u8; 2],
        is_signed: bool,
    ) -> Register {
        let is_odd_byte = from == 8 && matches!(value, Location::Register(RSP..=RDI));
        let opcode = match (from, is_signed) {
            (8 | 16, _) => {
                let code = 0x0fb6 + u16::from(from / 16) + 8 * u16::from(is_signed);
                match is_signed && bits == 64 {
                    true => Opcode::new(64, code),
                    false => Opcode::new(if is_odd_byte { 8 } else { 32 }, code),
                }
            }
            (32, true) => Opcode::new(64, 0x63),
            _ => Opcode::new(from, 0x8b),
        };
        self.code.op(opcode, to, value);
        to
    }

    fn alu(
        &mut self,
        alu: Alu,
        bits: u8,
        mut to: Register,
        mut a: Source,
        mut b: Source,
    ) -> Register {
        if b == in_register(to) && a != b {
            match alu {
                Alu::Subtract => to = RAX,
                _ => (a, b) = (b, a),
            }
        }
        let number = immediate(b, bits);
        if let (Alu::Add, Source::At(Location::Register(base @ ..XMM0)), Some(offset)) =
            (alu, a, number)
            && base != to
        {
            let sum = Location::Memory(Memory::At(base, None, offset));
            self.code.op(Opcode::new(bits, 0x8d), to, sum);
            return to;
        }
        self.set(to, a, RAX);
        self.apply(alu, bits, to, b);
        to
    }

    pub(super) fn apply(&mut self, alu: Alu, bits: u8, to: Register, right: Source) {
        match immediate(right, bits) {
            Some(number) => self
                .code
                .alu_with(alu, bits, Location::Register(to), number),
            None => {
                let right = self.operand(right, RCX);
                self.code.alu(alu, bits, to, right);
            }
        }
    }

    fn multiply(&mut self, bits: u8, to: Register, a: Source, b: Source) -> Register {
        if let Some(factor) = immediate(b, bits) {
            let value = self.operand(a, RAX);
            (self.code).op_with(Opcode::new(bits, 0x69), to, value, &factor.to_le_bytes());
            return to;
        }
        let (a, b) = if b == in_register(to) { (b, a) } else { (a, b) };
        self.set(to, a, RAX);
        let factor = self.operand(b, RCX);
        self.code.op(Opcode::new(bits, 0x0faf), to, factor);
        to
    }

    /// One of the instructions that work on `rax` and `rdx`.
    fn with_rax(&mut self, which: u8, bits: u8, a: Source, b: Source) {
        self.set(RAX, a, RAX);
        let right = self.operand(b, RCX);
        self.code.op(Opcode::new(bits, 0xf7), which, right);
    }

    pub(super) fn x87(&mut self, opcode: u8, number: u8, address: Source) {
        let memory = self.memory(
            address,
            Source::Number(0),
            Indexing {
                scale: 0,
                offset: 0,
            },
        );
        self.code.op(
            Opcode::new(32, opcode.into()),
            number,
            Location::Memory(memory),
        );
    }

    /// Sets the flags.
    pub(super) fn test(&mut self, test: Test, bits: u8, a: Source, b: Source) {
        match (test.comparison, immediate(b, bits)) {
            (Comparison::Extended, _) => {
                [b, a].into_iter().for_each(|it| self.x87(0xdb, 5, it));
                self.code.raw(&COMPARE_AND_POP_BOTH);
            }
            (Comparison::Floats, _) => {
                let (left, right) = (
                    self.register(a, SPARE_FLOATS[0]),
                    self.operand(b, SPARE_FLOATS[1]),
                );
                self.code.op(
                    Opcode::sse(if bits == 32 { 0 } else { 0x66 }, 0x2e),
                    left,
                    right,
                );
            }
            (Comparison::Integers, Some(number)) => match self.operand(a, RAX) {
                left @ Location::Register(own) if number == 0 => {
                    self.code.op(Opcode::new(bits, 0x85), own, left)
                }
                left => self.code.alu_with(Alu::Compare, bits, left, number),
            },
            (Comparison::Bits, Some(number)) => {
                let left = self.operand(a, RAX);
                (self.code).op_with(Opcode::new(bits, 0xf7), 0, left, &number.to_le_bytes());
            }
            (comparison, None) => {
                let (left, right) = (self.register(a, RAX), self.operand(b, RCX));
                let code = if comparison == Comparison::Bits {
                    0x85
                } else {
                    0x3b
                };
                self.code.op(Opcode::new(bits, code), left, right);
            }
        }
    }

    /// The address goes to `rdx`, which holds no input.
    fn atomic(&mut self, op: &Op, [address, value, expected]: [Source; 3]) -> Register {
        let (bits, memory) = (op.bits, Location::Memory(Memory::At(RDX, None, 0)));
        self.set(RDX, address, RAX);
        self.set(RCX, value, RAX);
        let locked = |this: &mut Self, code| {
            this.code.raw(&[LOCK]);
            this.code.op(Opcode::sized(bits, code), RCX, memory);
        };
        let old = match op.kind {
            Kind::FetchAnd(alu @ (Alu::Add | Alu::Subtract)) => {
                if alu == Alu::Subtract {
                    self.code
                        .op(Opcode::new(64, 0xf7), 3, Location::Register(RCX));
                }
                locked(self, 0x0fc0);
                RCX
            }
            Kind::FetchAnd(alu) => {
                self.extend(RAX, memory, [bits; 2], false);
                let again = self.code.here();
                self.set(RCX, value, RCX);
                self.code.alu(alu, 64, RCX, Location::Register(RAX));
                locked(self, 0x0fb0);
                self.code.jump(Some(flags::UNEQUAL), again);
                RAX
            }
            Kind::CompareExchange => {
                self.set(RAX, expected, RAX);
                locked(self, 0x0fb0);
                RAX
            }
            _ => {
                locked(self, 0x86);
                RCX
            }
        };
        self.extend(RAX, Location::Register(old), [bits; 2], false)
    }
}
