//! Turns a machine instruction into the solver's steps.

use sinter_varloc::{CallId, Cell, CellId, Label, Part, Step};
use smallvec::SmallVec;

use super::opcodes::{ALL, Opcode};
use super::read::{Home, Reader};
use super::registers::Member;
use crate::llvm::varloc::{Kind, MachineCode, Operand};

/// The operand index by which LLVM refers to what an instruction stores.
const MEMORY_OPERAND: u32 = 1_000_000;

/// The cells that an instruction has written so far.
type Written = SmallVec<[CellId; 4]>;

/// For each register of a transfer, the slot if it is followed, and how many bytes it has.
type Slots = SmallVec<[(Option<CellId>, u16); 2]>;

impl Reader {
    #[inline]
    pub fn instruction(&mut self, instruction: &MachineCode) {
        let opcode = self.opcodes.get(instruction.opcode);
        if instruction.is_meta {
            match opcode {
                Opcode::Phi => self.phi(&instruction.operands),
                Opcode::Undefined => {}
                _ if instruction.number == 0 => {}
                _ => self.name_results(instruction),
            }
            return;
        }
        if !instruction.is_bundled {
            self.function.push(Step::Instruction);
        }
        // A conditional tail call does nothing when it falls through.
        if instruction.is_return || opcode == Opcode::Bundle {
            return;
        }
        let mut written = Written::new();
        if instruction.is_call {
            self.call(instruction);
        } else if !instruction.is_bundled && (opcode != Opcode::Other || instruction.is_move) {
            self.copy(opcode, instruction, &mut written);
        }
        if instruction.may_store || !instruction.accesses.is_empty() {
            self.stores(opcode, instruction, &mut written);
        }
        for operand in instruction.operands.iter() {
            match operand.kind() {
                Kind::Def => self.define(operand.value() as u32, opcode, instruction, &mut written),
                Kind::Mask if !instruction.is_call => self.spoil(*operand),
                _ => {}
            }
        }
        if instruction.number != 0 {
            self.name_results(instruction);
        }
    }

    /// The stack pointer has none: it changes in ways that the code doesn't show.
    #[inline]
    pub(super) fn register_cell(&mut self, family: u16) -> Option<CellId> {
        self.family_cells[family as usize].or_else(|| self.new_register_cell(family))
    }

    #[cold]
    fn new_register_cell(&mut self, family: u16) -> Option<CellId> {
        let cell = &mut self.family_cells[family as usize];
        if family != self.registers.stack_pointer {
            let is_argument = self.registers.families[family as usize].is_argument;
            let kind = if is_argument {
                Cell::Argument
            } else {
                Cell::Register
            };
            *cell = Some(self.function.cells.push(kind));
            self.homes.push(Home::Family(family));
        }
        *cell
    }

    fn slot_cell(&mut self, index: usize) -> Option<CellId> {
        let cell = self.stack.cell(index, &mut self.function)?;
        if cell == self.homes.next_idx() {
            self.homes.push(Home::Object(index));
        }
        Some(cell)
    }

    fn member(&self, operand: Option<&Operand>) -> Option<Member> {
        let operand = operand.filter(|operand| matches!(operand.kind(), Kind::Use | Kind::Def))?;
        self.registers.member(operand.value() as u32)
    }

    pub(super) fn part(&mut self, operand: Option<&Operand>) -> Option<Part> {
        let Member {
            family,
            offset,
            bytes,
            ..
        } = self.member(operand)?;
        let cell = self.register_cell(family)?;
        Some(Part {
            cell,
            offset,
            bytes,
        })
    }

    fn low_part(&mut self, operand: Option<&Operand>) -> Option<Part> {
        self.part(operand).filter(|part| part.offset == 0)
    }

    fn call(&mut self, instruction: &MachineCode) {
        let operands = instruction.operands.iter();
        for operand in operands
            .clone()
            .filter(|operand| operand.kind() == Kind::Def)
        {
            if let Some(part) = self.part(Some(operand)) {
                self.function.push(Step::Clobber(part.cell));
            }
        }
        for &mask in operands.filter(|operand| operand.kind() == Kind::Mask) {
            let call = self.convention(mask);
            self.function.push(Step::Call(call));
        }
    }

    fn convention(&mut self, mask: Operand) -> CallId {
        let known = self.masks.position(|&known| known == mask);
        known.unwrap_or_else(|| self.masks.push(mask))
    }

    #[cold]
    fn spoil(&mut self, mask: Operand) {
        for family in 0..self.registers.families.len() as u16 {
            if self.registers.kept(family, mask).is_some()
                && let Some(cell) = self.register_cell(family)
            {
                self.function.push(Step::Clobber(cell));
            }
        }
    }

    /// The index of the operand that the instruction moves to operand 0.
    fn moved_operand(&self, opcode: Opcode, instruction: &MachineCode) -> Option<usize> {
        let operands = &*instruction.operands;
        match opcode {
            // The zero register is in no family.
            Opcode::OrShifted => (self.member(operands.get(1)).is_none()
                && operands.get(3)?.value() == 0)
                .then_some(2),
            Opcode::OrVector => (operands.get(1) == operands.get(2)).then_some(1),
            Opcode::Move => Some(1),
            Opcode::Other => {
                (instruction.is_move && self.target == super::Target::X86).then_some(1)
            }
            _ => None,
        }
    }

    fn copy(
        &mut self,
        opcode: Opcode,
        instruction: &MachineCode,
        written: &mut Written,
    ) -> Option<()> {
        let operands = &*instruction.operands;
        if let Opcode::Transfer {
            is_store,
            first,
            count,
            bytes,
        } = opcode
        {
            let slots = self.transferred_slots(instruction, count)?;
            for (operand, (slot, size)) in (first as usize..).zip(slots) {
                let (Some(slot), Some(register)) = (slot, self.low_part(operands.get(operand)))
                else {
                    continue;
                };
                let bytes = bytes.min(register.bytes).min(size);
                let (to, from) = if is_store {
                    (slot, register.cell)
                } else {
                    (register.cell, slot)
                };
                self.function.push(Step::Copy { to, from, bytes });
                written.push(to);
            }
            return Some(());
        }
        let source = self.moved_operand(opcode, instruction)?;
        let (to, from) = (
            self.low_part(operands.first())?,
            self.low_part(operands.get(source))?,
        );
        let (to, from, bytes) = (to.cell, from.cell, to.bytes.min(from.bytes));
        self.function.push(Step::Copy { to, from, bytes });
        written.push(to);
        Some(())
    }

    fn transferred_slots(&mut self, instruction: &MachineCode, count: u8) -> Option<Slots> {
        if !instruction.accesses.first()?.is_object
            || instruction.in_prologue
            || instruction.in_epilogue
        {
            return None;
        }
        let mut places = SmallVec::<[_; 2]>::new();
        for access in instruction.accesses.iter() {
            let index = self.stack.index(access.object.into());
            let object = self.stack.object(index).filter(|_| access.is_object)?;
            let bytes = access.bytes.min(ALL.into()) as u16;
            places.push((
                object.base,
                object.offset + access.offset,
                access.offset,
                index,
                bytes,
            ));
        }
        // Merged code lists an access twice, and a pair lists its two in any order.
        places.sort_unstable();
        places.dedup();
        if places.len() != count as usize {
            return None;
        }
        if let [low, high] = places[..] {
            let stride = self
                .member(instruction.operands.first())
                .or(self.member(instruction.operands.get(1)))?;
            if (low.0, low.1 + i64::from(stride.bytes)) != (high.0, high.1) {
                return None;
            }
        }
        let slots = places.into_iter().map(|(_, _, within, index, bytes)| {
            (
                self.slot_cell(index).filter(|_| within == 0 && bytes > 0),
                bytes,
            )
        });
        Some(slots.collect())
    }

    /// Gives a new value to each slot that the instruction writes other than by copying.
    fn stores(&mut self, opcode: Opcode, instruction: &MachineCode, written: &mut Written) {
        for access in instruction.accesses.iter() {
            if !(access.is_store && access.is_object) || instruction.in_prologue {
                continue;
            }
            let index = self.stack.index(access.object.into());
            if self.stack.fixed().contains(&index) {
                self.clobber_slots(self.stack.fixed());
            } else if let Some(cell) = self.slot_cell(index) {
                self.write(cell, instruction, written);
            }
        }
        // LLVM may drop an instruction's accesses, and then it could write any slot.
        if instruction.may_store
            && instruction.accesses.is_empty()
            && !(instruction.is_call
                || instruction.in_prologue
                || matches!(opcode, Opcode::Push(_)))
            && instruction.operands.iter().any(|operand| {
                self.member(Some(operand)).is_some_and(|member| {
                    member.family == self.registers.stack_pointer
                        || self.stack.frame_of(member.family).is_some()
                })
            })
        {
            self.clobber_slots(self.stack.all());
        }
    }

    #[cold]
    fn clobber_slots(&mut self, indices: std::ops::Range<usize>) {
        for index in indices {
            if let Some(cell) = self.slot_cell(index) {
                self.function.push(Step::Clobber(cell));
            }
        }
    }

    #[inline(always)]
    fn write(&mut self, cell: CellId, instruction: &MachineCode, written: &mut Written) {
        if !written.contains(&cell) {
            written.push(cell);
            // A bundle's later instructions may be a call, which nothing new can come before.
            let step = if instruction.is_bundled {
                Step::Clobber
            } else {
                Step::Define
            };
            self.function.push(step(cell));
        }
    }

    #[inline]
    fn define(
        &mut self,
        register: u32,
        opcode: Opcode,
        instruction: &MachineCode,
        written: &mut Written,
    ) {
        let Some(Member { family, .. }) = self.registers.member(register) else {
            for index in 0..self.registers.overlapped(register).len() {
                let family = self.registers.overlapped(register)[index];
                if let Some(cell) = self.register_cell(family) {
                    self.write(cell, instruction, written);
                }
            }
            return;
        };
        if let Some(cell) = self.register_cell(family) {
            self.write(cell, instruction, written);
        }
        let stack_pointer = self.registers.stack_pointer;
        if let Some(frame) = self.stack.frame_of(family)
            && !(instruction.is_call && family == stack_pointer)
        {
            let source = self.member(instruction.operands.get(1));
            let is_from_stack_pointer = family != stack_pointer
                && source.is_some_and(|source| source.family == stack_pointer)
                && (instruction.in_prologue || opcode == Opcode::AddUnsigned);
            let function = &mut self.function;
            self.stack
                .change(frame, opcode, instruction, is_from_stack_pointer, function);
        }
    }

    fn name_results(&mut self, instruction: &MachineCode) {
        for (index, operand) in (0..).zip(instruction.operands.iter()) {
            if operand.kind() == Kind::Def
                && let Some(part) = self.part(Some(operand))
            {
                self.function.name(Label(instruction.number, index), part);
            }
        }
        if let [access] = *instruction.accesses
            && access.is_object
            && access.is_store
            && access.offset == 0
            && let Some(part) = self.slot_part(access.object.into(), access.bytes)
        {
            self.function
                .name(Label(instruction.number, MEMORY_OPERAND), part);
        }
    }

    fn slot_part(&mut self, object: i64, bytes: u64) -> Option<Part> {
        Some(Part {
            cell: self.slot_cell(self.stack.index(object))?,
            offset: 0,
            bytes: bytes.min(ALL.into()) as u16,
        })
    }

    fn phi(&mut self, operands: &[Operand]) {
        let part = match *operands {
            [object, _, bits] if object.kind() == Kind::Object => {
                self.slot_part(object.value(), bits.value() as u64 / 8)
            }
            _ => self.part(operands.first()),
        };
        // A name of nothing still counts: it hides the label's other names on its paths.
        let nothing = Part {
            cell: CellId::new(0),
            offset: 0,
            bytes: 0,
        };
        self.function.name(
            Label(operands[1].value() as u32, 0),
            part.unwrap_or(nothing),
        );
    }
}
