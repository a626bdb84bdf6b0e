//! The solver's input. It serializes, so a function can be saved and replayed.

use std::ops;

use index_vec::{IndexVec, define_index_type};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

define_index_type! { pub struct BlockId = u32; }
define_index_type! { pub struct CellId = u32; }
define_index_type! { pub struct FrameId = u8; }
define_index_type! { pub struct CallId = u32; }
define_index_type! { pub struct NameId = u32; }
define_index_type! { pub struct AssignmentId = u32; }
define_index_type! { pub struct ScopeId = u32; }
define_index_type! { pub struct VariableId = u32; }

/// A stack pointer, a frame pointer and a base pointer.
pub const MAX_FRAMES: usize = 3;

/// Finished machine code, with what it says about source variables.
///
/// The solver trusts its caller: an id or span that is out of bounds makes it panic.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Function {
    pub cells: IndexVec<CellId, Cell>,
    /// For each register that addresses stack slots, how far it is on entry from the value that
    /// their offsets are counted from.
    pub frames: IndexVec<FrameId, Option<i32>>,
    /// For each calling convention, the cells that it spoils and how many low bytes each keeps.
    pub calls: IndexVec<CallId, Vec<(CellId, u16)>>,
    /// In the order of their addresses, the entry first.
    pub blocks: IndexVec<BlockId, Block>,
    pub edges: Vec<(BlockId, BlockId)>,
    pub steps: Vec<Step>,
    /// In the order of their steps.
    pub names: IndexVec<NameId, Name>,
    /// In the order of their steps.
    pub assignments: IndexVec<AssignmentId, Assignment>,
    pub operands: Vec<Operand>,
    pub substitutions: Vec<Substitution>,
    pub scopes: IndexVec<ScopeId, Scope>,
    pub variables: IndexVec<VariableId, Variable>,
}

/// A register with all its subregisters, or a stack slot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    Register,
    /// A register whose value on entry a debugger can recover from the caller.
    Argument,
    Slot(FrameId),
}

/// Some bytes of a cell, counted from the least significant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Part {
    pub cell: CellId,
    pub offset: u16,
    pub bytes: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub steps: ops::Range<u32>,
    /// The numbers of its [`Step::Instruction`]s, counted through the function.
    pub instructions: ops::Range<u32>,
    /// It need not follow the block before it in memory, so no range may span the two.
    pub starts_section: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// A machine instruction begins. Its effects follow.
    Instruction,
    /// The cell gets a new value.
    Define(CellId),
    /// The cell gets a value that no variable has.
    Clobber(CellId),
    /// The low bytes of `to` become those of `from`, and the rest unknown: a move, spill or reload.
    Copy {
        to: CellId,
        from: CellId,
        bytes: u16,
    },
    /// The callee runs. Only clobbers may come before this in its instruction.
    Call(CallId),
    Frame(FrameId, FrameChange),
    Name(NameId),
    Assign(AssignmentId),
}

/// What happens to a register that addresses stack slots.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrameChange {
    /// It gets the value that slots' offsets are counted from.
    Establish,
    /// This is added to it.
    Move(i32),
    Lose,
}

/// An instruction's number and the index of one of its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Label(pub u32, pub u32);

/// Labels what a cell holds at this step: an instruction's result, or a `DBG_PHI`.
///
/// Duplicated code has several names with one label, and the last that ran counts.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Name {
    pub label: Label,
    pub part: Part,
}

/// Says that what was `from` is now `to`, or the `(offset, bytes)` of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Substitution {
    pub from: Label,
    pub to: Label,
    pub narrowed: Option<(u16, u16)>,
}

/// From here on, the variable is an expression over operands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub variable: VariableId,
    /// The solver only compares it.
    pub expression: u32,
    /// A span of [`Function::operands`]. It is empty if the variable has no known value.
    pub operands: ops::Range<u32>,
    /// The expression looks at no more than this many low bytes of an operand.
    pub bytes: u16,
    /// The only operand may be given as a [`Place::Entry`](crate::Place::Entry).
    pub allows_entry_value: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operand {
    /// The solver only compares it.
    Constant(u32),
    /// What the cell holds at the assignment.
    Cell(Part),
    /// A named value. An instruction's result may be assigned before it is computed.
    Reference(Label),
    /// The address that the frame's offsets are counted from.
    Frame(FrameId),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    pub parent: Option<ScopeId>,
    /// Its instructions and its children's, in order. Only a scope with variables needs them.
    pub instructions: SmallVec<[ops::Range<u32>; 2]>,
}

/// A source variable, or a fragment of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub scope: ScopeId,
    /// Fragments of one source variable share this number and their scope.
    pub source: u32,
    /// An assignment ends the values of the fragments that overlap these.
    pub bits: ops::Range<u64>,
}

impl Function {
    pub(crate) fn steps_of(&self, block: BlockId) -> impl Iterator<Item = (usize, Step)> {
        let span = widen(&self.blocks[block].steps);
        span.clone().zip(self.steps[span].iter().copied())
    }

    pub(crate) fn operands_of(&self, assignment: &Assignment) -> &[Operand] {
        &self.operands[widen(&assignment.operands)]
    }

    /// The block of each instruction.
    pub(crate) fn instruction_blocks(&self) -> Vec<u32> {
        let mut blocks = vec![0; self.instruction_count() as usize + 1];
        for block in &self.blocks {
            blocks[block.instructions.end as usize] += 1;
        }
        let mut ended = 0;
        for entry in &mut blocks {
            ended += *entry;
            *entry = ended;
        }
        blocks
    }
}

pub(crate) fn widen(span: &ops::Range<u32>) -> ops::Range<usize> {
    span.start as usize..span.end as usize
}

/// Building a function, in the order of its addresses.
impl Function {
    /// Empties the function, and keeps its allocations for the next.
    pub fn clear(&mut self) {
        self.cells.clear();
        self.frames.clear();
        self.calls.clear();
        self.blocks.clear();
        self.edges.clear();
        self.steps.clear();
        self.names.clear();
        self.assignments.clear();
        self.operands.clear();
        self.substitutions.clear();
        self.scopes.clear();
        self.variables.clear();
    }

    pub fn start_block(&mut self, starts_section: bool) -> BlockId {
        let (step, instruction) = (self.steps.len() as u32, self.instruction_count());
        self.blocks.push(Block {
            steps: step..step,
            instructions: instruction..instruction,
            starts_section,
        })
    }

    pub fn instruction_count(&self) -> u32 {
        self.blocks.last().map_or(0, |block| block.instructions.end)
    }

    /// Adds a step to the last block.
    #[inline]
    pub fn push(&mut self, step: Step) {
        let block = self.blocks.last_mut().expect("a block was started");
        block.steps.end += 1;
        block.instructions.end += u32::from(matches!(step, Step::Instruction));
        self.steps.push(step);
    }

    #[inline]
    pub fn name(&mut self, label: Label, part: Part) {
        let name = self.names.push(Name { label, part });
        self.push(Step::Name(name));
    }

    /// Returns the span for an [`Assignment`].
    pub fn add_operands(&mut self, operands: impl IntoIterator<Item = Operand>) -> ops::Range<u32> {
        let first = self.operands.len() as u32;
        self.operands.extend(operands);
        first..self.operands.len() as u32
    }

    #[inline]
    pub fn assign(&mut self, assignment: Assignment) {
        let assignment = self.assignments.push(assignment);
        self.push(Step::Assign(assignment));
    }
}
