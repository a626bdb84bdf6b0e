//! Brings values from wherever they are to where an instruction needs them. Nothing here changes the flags.

use smallvec::SmallVec;

use super::Emitter;
use super::assembler::{Location, Memory, Opcode};
use crate::allocate::Place;
use crate::ops::*;

/// Two registers of SSE that are never allocated.
pub const SPARE_FLOATS: [Register; 2] = [XMM0 + 14, XMM0 + 15];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    At(Location),
    Number(u64),
    Address(Memory),
}

pub fn in_register(register: Register) -> Source {
    Source::At(Location::Register(register))
}

pub type Moves = SmallVec<[(Location, Source); 8]>;

/// The immediate for a number, if an instruction of this width has one.
pub fn immediate(source: Source, bits: u8) -> Option<i32> {
    match source {
        Source::Number(number) if bits < 64 => Some(number as i32),
        Source::Number(number) => (number as i64).try_into().ok(),
        _ => None,
    }
}

impl Emitter<'_> {
    /// `None` for what is never used.
    pub(super) fn location(&self, register: Virtual) -> Option<Location> {
        match self.allocation.places[register as usize] {
            Place::Nowhere => None,
            Place::Register(register) => Some(Location::Register(register)),
            Place::Stack(offset) => Some(Location::Memory(Memory::frame(offset))),
        }
    }

    pub(super) fn source(&self, operand: Operand) -> Source {
        match operand {
            Operand::Virtual(register) => self
                .location(register)
                .map_or(Source::Number(0), Source::At),
            Operand::Number(number) => Source::Number(number),
            Operand::Frame(offset) => Source::Address(Memory::frame(offset)),
            Operand::Outgoing(offset) => Source::Address(Memory::At(RSP, None, offset)),
            Operand::Near(target, offset) => Source::Address(Memory::Near(target, offset)),
        }
    }

    /// Sets a register of either kind to all 64 bits of a value. It may change `spare`.
    pub(super) fn set(&mut self, to: Register, from: Source, spare: Register) {
        let (code, is_float) = (&mut self.code, to >= XMM0);
        match from {
            _ if from == in_register(to) => {}
            Source::At(from @ Location::Register(XMM0..)) if is_float => {
                code.op(Opcode::sse(0, 0x28), to, from)
            }
            Source::At(Location::Register(from @ XMM0..)) => {
                code.op(Opcode::sse(0x66, 0x7e).wide(), from, Location::Register(to))
            }
            Source::At(from) if is_float => code.op(Opcode::sse(0x66, 0x6e).wide(), to, from),
            Source::At(from) => code.op(Opcode::new(64, 0x8b), to, from),
            Source::Number(0) if is_float => {
                code.op(Opcode::sse(0, 0x57), to, Location::Register(to))
            }
            _ if is_float => {
                self.set(spare, from, spare);
                self.set(to, in_register(spare), spare);
            }
            Source::Number(number) => code.number(to, number),
            Source::Address(memory) => code.address(to, memory),
        }
    }

    /// Writes the lowest bits of a value. It may change `spare`.
    pub(super) fn write(&mut self, to: Memory, bits: u8, from: Source, spare: Register) {
        let to = Location::Memory(to);
        if let Some(number) = immediate(from, bits) {
            let bytes = &number.to_le_bytes()[..usize::from(bits / 8).min(4)];
            self.code.op_with(Opcode::sized(bits, 0xc6), 0, to, bytes);
        } else if let (Source::At(Location::Register(from @ XMM0..)), 32..) = (from, bits) {
            self.code.op(Opcode::float(bits, 0x11), from, to);
        } else {
            let from = self.register(from, spare);
            self.code.op(Opcode::sized(bits, 0x88), from, to);
        }
    }

    pub(super) fn copy(&mut self, to: Location, from: Source, spare: Register) {
        match to {
            _ if Source::At(to) == from => {}
            Location::Register(to) => self.set(to, from, spare),
            Location::Memory(to) => self.write(to, 64, from, spare),
        }
    }

    /// The register that a value is in, if it is of the kind of `spare`. Else it is put into that.
    pub(super) fn register(&mut self, value: Source, spare: Register) -> Register {
        match value {
            Source::At(Location::Register(own)) if (own >= XMM0) == (spare >= XMM0) => own,
            _ => {
                self.set(spare, value, RAX);
                spare
            }
        }
    }

    /// The same, but a value in memory stays there.
    pub(super) fn operand(&mut self, value: Source, spare: Register) -> Location {
        match value {
            Source::At(memory @ Location::Memory(_)) => memory,
            _ => Location::Register(self.register(value, spare)),
        }
    }

    /// The memory at a base and an index. It may change `rax` and `rcx`, but is not left in need of `rcx`.
    pub(super) fn memory(&mut self, base: Source, index: Source, indexing: Indexing) -> Memory {
        let Indexing { scale, offset } = indexing;
        let index = (index != Source::Number(0)).then(|| (self.register(index, RCX), scale));
        let memory = match (base, index) {
            (Source::Address(Memory::At(base, None, start)), _) => {
                Memory::At(base, index, start + offset)
            }
            (Source::Address(Memory::Near(target, start)), None) => {
                Memory::Near(target, start + offset)
            }
            _ => Memory::At(self.register(base, RAX), index, offset),
        };
        if index.is_some_and(|it| it.0 == RCX) {
            self.code.address(RAX, memory);
            return Memory::At(RAX, None, 0);
        }
        memory
    }

    /// Does moves as if at once. None of them may involve `spare`.
    pub(super) fn copy_all(&mut self, mut moves: Moves, spare: Register) {
        moves.retain(|&mut (to, from)| Source::At(to) != from);
        while !moves.is_empty() {
            let is_free =
                |it: &(Location, _)| moves.iter().all(|other| other.1 != Source::At(it.0));
            if let Some(position) = moves.iter().position(is_free) {
                let (to, from) = moves.swap_remove(position);
                self.copy(to, from, spare);
                continue;
            }
            // All that is left goes round in cycles.
            let (old, aside) = (Source::At(moves[0].0), SPARE_FLOATS[1]);
            self.set(aside, old, spare);
            let readers = moves.iter_mut().filter(|it| it.1 == old);
            readers.for_each(|it| it.1 = in_register(aside));
        }
    }
}
