//! A function's stack objects, and the registers that address them.

use index_vec::IndexVec;
use sinter_varloc::{Cell, CellId, FrameChange, FrameId, Function, Step};

use super::Target;
use super::opcodes::Opcode;
use super::registers::Registers;
use crate::llvm::varloc::{Header, Kind, MachineCode, StackObject};

pub struct Frame {
    pub register: u32,
    family: u16,
    is_stack_pointer: bool,
    /// Each change from the function's entry on is known, so the prologue is no special case.
    is_counted: bool,
    /// The step that established it last.
    established: Option<usize>,
}

#[derive(Default)]
pub struct Stack {
    objects: Vec<(StackObject, Option<CellId>)>,
    fixed_objects: usize,
    pub frames: IndexVec<FrameId, Frame>,
    follows_pushes: bool,
}

impl Stack {
    pub fn begin(
        &mut self,
        target: Target,
        header: &Header,
        registers: &Registers,
        function: &mut Function,
    ) {
        self.objects.clear();
        self.objects
            .extend(header.objects.iter().map(|&object| (object, None)));
        self.fixed_objects = header.fixed_objects as usize;
        self.follows_pushes = target == Target::X86 && !header.callees_pop;
        self.frames.clear();
        for object in header.objects.iter() {
            if let Some(base) = registers.member(object.base)
                && self.frame_of(base.family).is_none()
            {
                // x86's prologue may be merged with the first call's adjustment, and lose its mark.
                let is_counted = self.follows_pushes && !header.has_frame_pointer;
                let on_entry = if is_counted { header.stack_size } else { 0 };
                function.frames.push(on_entry.try_into().ok());
                self.frames.push(Frame {
                    register: object.base,
                    family: base.family,
                    is_stack_pointer: base.family == registers.stack_pointer,
                    is_counted,
                    established: None,
                });
            }
        }
    }

    #[inline]
    pub fn frame_of(&self, family: u16) -> Option<FrameId> {
        self.frames.position(|frame| frame.family == family)
    }

    /// Turns LLVM's frame index into an index of ours.
    pub fn index(&self, object: i64) -> usize {
        self.fixed_objects.wrapping_add_signed(object as isize)
    }

    pub fn object(&self, index: usize) -> Option<StackObject> {
        let (object, _) = self.objects.get(index)?;
        (object.base != 0).then_some(*object)
    }

    pub fn has_spills(&self) -> bool {
        self.objects.iter().any(|(object, _)| object.is_spill)
    }

    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.objects.len()
    }

    /// The arguments' objects. A tail call writes its own over them, under other indices.
    pub fn fixed(&self) -> std::ops::Range<usize> {
        0..self.fixed_objects
    }

    /// The cell of an object that only instructions which name it can change.
    pub fn cell(&mut self, index: usize, function: &mut Function) -> Option<CellId> {
        let (object, cell) = self.objects.get_mut(index)?;
        if cell.is_none() && (object.is_spill || object.is_immutable) {
            let frame = self
                .frames
                .position(|frame| frame.register == object.base)?;
            *cell = Some(function.cells.push(Cell::Slot(frame)));
        }
        *cell
    }

    /// Adds the step for an instruction that writes the frame's register.
    pub fn change(
        &mut self,
        id: FrameId,
        opcode: Opcode,
        instruction: &MachineCode,
        is_from_stack_pointer: bool,
        function: &mut Function,
    ) {
        let frame = &mut self.frames[id];
        let moved = movement(opcode, instruction, frame);
        let change = if instruction.in_epilogue || instruction.is_bundled {
            FrameChange::Lose
        } else if frame.is_counted || !instruction.in_prologue && !is_from_stack_pointer {
            match moved {
                Some(by) if self.follows_pushes => FrameChange::Move(by),
                _ => FrameChange::Lose,
            }
        } else {
            function.frames[id] = None;
            let block = function
                .blocks
                .last()
                .map_or(0, |block| block.steps.start as usize);
            if let Some(earlier) = frame.established.filter(|&step| step >= block) {
                function.steps[earlier] = Step::Frame(id, FrameChange::Lose);
            }
            frame.established = Some(function.steps.len());
            // After x86 realigns its stack, only the subtraction that follows completes the frame.
            let is_realigning = self.follows_pushes && frame.is_stack_pointer && moved.is_none();
            if is_realigning {
                FrameChange::Lose
            } else {
                FrameChange::Establish
            }
        };
        function.push(Step::Frame(id, change));
    }
}

/// What the instruction adds to the register, if it does no more.
fn movement(opcode: Opcode, instruction: &MachineCode, frame: &Frame) -> Option<i32> {
    let (register, is_stack_pointer) = (frame.register, frame.is_stack_pointer);
    let operand = |index: usize, kind| {
        let operand = instruction.operands.get(index)?;
        (operand.kind() == kind).then_some(operand.value())
    };
    let is_own = |index, kind| operand(index, kind) == Some(register.into());
    let by = match opcode {
        Opcode::Push(by) if is_stack_pointer => by.into(),
        Opcode::AddImmediate(sign) if is_own(1, Kind::Use) => {
            operand(2, Kind::Integer)? * i64::from(sign)
        }
        Opcode::LoadAddress if is_own(1, Kind::Use) && operand(3, Kind::Use) == Some(0) => {
            operand(4, Kind::Integer)?
        }
        _ => return None,
    };
    by.try_into().ok()
}
