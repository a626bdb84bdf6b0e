//! The code for entering and leaving a function, and for calls.
//!
//! Below the frame pointer are the registers that the function must keep, its variables, the values
//! that got no register, and at the bottom the arguments of its calls.

use super::assembler::{CALL, JUMP, Label, Location, Memory, Opcode};
use super::moves::{Moves, Source, in_register};
use super::{Aside, Emitter};
use crate::Target;
use crate::ops::*;

const PAGE: i32 = 4096;
const PUSH_RBP: u8 = 0x55;
const LEAVE: u8 = 0xc9;
const RETURN: u8 = 0xc3;

impl<'a> Emitter<'a> {
    /// The registers that the function must keep for its caller, each with its place.
    fn kept_registers(&self) -> impl Iterator<Item = (Register, i32)> + use<> {
        let used = self.allocation.used;
        let all = CALLEE_SAVED.into_iter().zip((1..).map(|it| -8 * it));
        all.filter(move |it| used >> it.0 & 1 == 1)
    }

    pub(super) fn enter(&mut self, op: &Op, transfer: &Transfer) {
        self.code.raw(&[PUSH_RBP]);
        self.unwinding.pushed_frame_pointer(self.code.position());
        self.set(RBP, in_register(RSP), RAX);
        self.unwinding.set_frame_pointer(self.code.position());
        let size = (self.allocation.frame_size + self.function.outgoing_size + 15) & !15;
        // No page is skipped, so that an overflow of the stack comes to its guard.
        for _ in 0..size / PAGE {
            self.apply(Alu::Subtract, 64, RSP, Source::Number(PAGE as u64));
            self.write(Memory::At(RSP, None, 0), 8, in_register(RAX), RAX);
        }
        self.apply(Alu::Subtract, 64, RSP, Source::Number((size % PAGE) as u64));
        for (register, place) in self.kept_registers() {
            self.write(Memory::frame(place), 64, in_register(register), RAX);
        }
        (self.unwinding).saved(self.code.position(), self.kept_registers());
        if let Some(mut place) = self.function.saved_arguments {
            for register in ARGUMENTS.into_iter().chain(XMM0..XMM0 + FLOAT_ARGUMENTS) {
                let (opcode, size) = match register {
                    XMM0.. => (Opcode::sse(0, 0x11), 16),
                    _ => (Opcode::new(64, 0x89), 8),
                };
                self.code
                    .op(opcode, register, Location::Memory(Memory::frame(place)));
                place += size;
            }
        }
        self.receive(op, transfer, RAX);
    }

    fn receive(&mut self, op: &Op, transfer: &Transfer, spare: Register) {
        let results = op.results.clone().zip(&transfer.results);
        let moves = results.filter_map(|(to, &from)| Some((self.location(to)?, in_register(from))));
        self.copy_all(moves.collect(), spare);
    }

    /// The moves of an operation's last inputs to their registers.
    fn handed(&self, op: &Op, transfer: &Transfer) -> Moves {
        let pairs = transfer
            .inputs
            .iter()
            .rev()
            .zip(self.function.inputs(op).iter().rev());
        pairs
            .map(|(&to, &from)| (Location::Register(to), self.source(from)))
            .collect()
    }

    /// Takes the frame down, and then has `last` leave the function.
    fn close_frame(&mut self, last: impl FnOnce(&mut Self)) {
        for (register, place) in self.kept_registers() {
            self.set(
                register,
                Source::At(Location::Memory(Memory::frame(place))),
                RAX,
            );
        }
        self.code.raw(&[LEAVE]);
        let start = self.code.position();
        last(self);
        self.unwinding.without_frame(start..self.code.position());
    }

    fn return_now(&mut self) {
        if let Some(place) = self.function.result_address {
            self.set(RAX, Source::At(Location::Memory(Memory::frame(place))), RAX);
        }
        self.close_frame(|this| this.code.raw(&[RETURN]));
    }

    pub(super) fn leave(&mut self, op: &Op, transfer: &Transfer) {
        self.copy_all(self.handed(op, transfer), RCX);
        self.return_now();
    }

    /// Sets the arguments, and returns the callee: a direct one, or where its address is.
    fn prepare_call(&mut self, op: &Op, transfer: &Transfer) -> Result<Target, Location> {
        let (mut moves, callee) = (self.handed(op, transfer), self.function.inputs(op)[0]);
        let callee = match callee {
            Operand::Near(slot, 0) if transfer.is_through_slot => {
                Err(Location::Memory(Memory::Near(slot, 0)))
            }
            Operand::Near(target, 0) => Ok(target),
            _ => {
                moves.push((Location::Register(R11), self.source(callee)));
                Err(Location::Register(R11))
            }
        };
        self.copy_all(moves, RAX);
        transfer
            .float_count
            .inspect(|&count| self.code.number(RAX, count.into()));
        callee
    }

    fn go_to(&mut self, operation: u8, callee: Result<Target, Location>) {
        match callee {
            Ok(target) => self.code.branch(operation, target),
            Err(place) => self.code.op(
                Opcode::new(32, 0xff),
                if operation == CALL { 2 } else { 4 },
                place,
            ),
        }
    }

    pub(super) fn tail_call(&mut self, op: &Op, transfer: &Transfer) {
        let callee = self.prepare_call(op, transfer);
        self.close_frame(|this| this.go_to(JUMP, callee));
    }

    /// The registers that a call would destroy, each with where it is kept meanwhile.
    fn saves(&self, call: u32) -> impl Iterator<Item = (Register, Memory)> + use<'a> {
        let all = &self.allocation.saves;
        let own = all[all.partition_point(|it| it.0 < call)..].iter();
        own.take_while(move |it| it.0 == call)
            .map(|it| (it.1, Memory::frame(it.2)))
    }

    fn restore(&mut self, call: u32) {
        for (register, place) in self.saves(call) {
            self.set(register, Source::At(Location::Memory(place)), RAX);
        }
    }

    pub(super) fn call(&mut self, at: u32, transfer: &Transfer) {
        let op = &self.function.ops[at as usize];
        for (register, place) in self.saves(at) {
            self.write(place, 64, in_register(register), RAX);
        }
        let (callee, start) = (self.prepare_call(op, transfer), self.code.position());
        self.go_to(CALL, callee);
        if let Some(edge) = transfer.unwinds_to {
            let landing = self.set_aside(Aside::Landing(at, edge));
            let pad = self.function.edges[edge as usize].to;
            (self.unwinding).catch(start..self.code.position(), landing, pad);
        }
        self.receive(op, transfer, RCX);
        self.restore(at);
    }

    /// What comes between an exception from a call and its landing pad.
    pub(super) fn land(&mut self, call: u32) {
        if let Some(place) = self.function.exception {
            self.write(Memory::frame(place), 64, in_register(RAX), RAX);
            self.write(Memory::frame(place + 8), 64, in_register(RDX), RAX);
        }
        self.restore(call);
    }

    /// Calls a loop's continuation and returns its result, unless it has just been taken away.
    pub(super) fn hand_over(&mut self, op: &Op, number: u32, back: Label) {
        let (record, word) = (
            &self.function.records[number as usize],
            Memory::Near(Target::Exit(number), 0),
        );
        self.set(RCX, Source::At(Location::Memory(word)), RAX);
        self.apply(Alu::Compare, 64, RCX, Source::Number(0));
        self.code.jump(Some(flags::EQUAL), back);
        self.apply(
            Alu::Subtract,
            64,
            RSP,
            Source::Number((record.size as u64 + 15) & !15),
        );
        for (&value, &(offset, bits)) in self.function.inputs(op).iter().zip(&record.fields) {
            self.write(Memory::At(RSP, None, offset), bits, self.source(value), RAX);
        }
        self.set(RDI, in_register(RSP), RAX);
        self.go_to(CALL, Err(Location::Register(RCX)));
        if let Widening::Signed(bits) | Widening::Unsigned(bits) = self.function.widening {
            let back = match self.function.widening {
                Widening::Signed(_) => Shift::RightSigned,
                _ => Shift::Right,
            };
            for shift in [Shift::Left, back] {
                let rax = Location::Register(RAX);
                (self.code).op_with(Opcode::new(32, 0xc1), shift as u8, rax, &[32 - bits]);
            }
        }
        self.return_now();
    }
}
