//! A function's body as plain data, for the analyses that need more than one pass over it.
//!
//! Blocks, edges and sites are numbered as [`sinter_job::rewrite`] describes, so a worker finds the
//! same ones. Symbols are the input's own: callers apply stand-ins.

mod graph;
mod read;
mod runs;

pub use graph::Graph;
pub use read::{is_constant_gep, jump_targets};
pub use runs::{Runs, TURNS};

use sinter_bitcode::codes::{constant, inst};
use sinter_bitcode::schema::{Space, signed};
use sinter_link::{Id, Program};
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Value {
    Argument(u32),
    /// An index into [`Code::instructions`].
    Instruction(u32),
    Symbol(Id),
    /// A constant in the program's store.
    Constant(Id),
    /// An index into [`Code::constants`].
    Local(u32),
    /// Something that the link left out.
    Absent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub line: u32,
    pub column: u32,
    pub scope: Option<Id>,
    pub inlined_at: Option<Id>,
}

/// An instruction, or a constant that only this function has.
#[derive(Debug, Clone)]
pub struct Instruction {
    /// One of `codes::inst`, or for a constant of `codes::constant`.
    pub code: u32,
    pub block: u32,
    /// What a GEP indexes or an `alloca` holds; what a load, cast, phi or other constant gives; or
    /// the function type of a call.
    pub ty: Option<Id>,
    pub attributes: Option<Id>,
    /// A call's last argument that is metadata.
    pub metadata: Option<Id>,
    pub location: Option<Location>,
    /// Of a call: it carries operand bundles.
    pub has_bundles: bool,
    /// Its first value is defined later, so that a type follows it in the record.
    is_forward: bool,
    values: Range<u32>,
    operands: Range<u32>,
}

impl Instruction {
    pub fn is_call(&self) -> bool {
        matches!(self.code, inst::CALL | inst::INVOKE | inst::CALL_BRANCH)
    }
}

#[derive(Debug, Clone)]
pub struct Block {
    pub instructions: Range<u32>,
    /// Those that leave it.
    pub edges: Range<u32>,
}

#[derive(Debug, Default)]
pub struct Code {
    /// Debug records and operand bundles are not among them.
    pub instructions: Vec<Instruction>,
    pub constants: Vec<Instruction>,
    pub blocks: Vec<Block>,
    /// The block that each edge leads to.
    pub edges: Vec<u32>,
    /// The instruction of each site.
    pub sites: Vec<u32>,
    /// Instruction, kind and node, in the order of the instructions.
    attachments: Vec<(u32, Id, Id)>,
    values: Vec<Value>,
    operands: Vec<u64>,
}

fn part<'a, T>(all: &'a [T], range: &Range<u32>) -> &'a [T] {
    &all[range.start as usize..range.end as usize]
}

impl Code {
    /// In the record's order: a call's callee comes first, and so does a store's address. A select
    /// has its condition last.
    pub fn values(&self, instruction: &Instruction) -> &[Value] {
        part(&self.values, &instruction.values)
    }

    /// The record as it is in the input, where references mean nothing outside their module.
    pub fn operands(&self, instruction: &Instruction) -> &[u64] {
        part(&self.operands, &instruction.operands)
    }

    /// The opcode of a binary operation or a cast, or the predicate of a comparison.
    pub fn operator(&self, instruction: &Instruction) -> Option<u64> {
        let at = 2 + usize::from(instruction.is_forward);
        self.operands(instruction).get(at).copied()
    }

    /// Whether it is a load or a store that is neither volatile nor atomic.
    pub fn is_plain_access(&self, instruction: &Instruction) -> bool {
        matches!(instruction.code, inst::LOAD | inst::STORE)
            && self.operands(instruction).last() == Some(&0)
    }

    /// The values of a phi, each with the block that it comes from.
    pub fn incoming(&self, phi: &Instruction) -> impl Iterator<Item = (Value, u32)> {
        let blocks = self.operands(phi).iter().skip(2).step_by(2);
        (self.values(phi).iter().copied()).zip(blocks.map(|&block| block as u32))
    }

    pub fn in_block(&self, block: u32) -> &[Instruction] {
        part(
            &self.instructions,
            &self.blocks[block as usize].instructions,
        )
    }

    pub fn terminator(&self, block: u32) -> &Instruction {
        &self.instructions[self.blocks[block as usize].instructions.end as usize - 1]
    }

    pub fn successors(&self, block: u32) -> &[u32] {
        part(&self.edges, &self.blocks[block as usize].edges)
    }

    pub fn site(&self, site: u32) -> &Instruction {
        &self.instructions[self.sites[site as usize] as usize]
    }

    /// The symbol that a call names, if the two agree on the function's type.
    pub fn callee(&self, program: &Program<'_>, call: &Instruction) -> Option<Id> {
        match self.values(call).first()? {
            &Value::Symbol(id) if Some(program.symbol(id).ty) == call.ty => Some(id),
            _ => None,
        }
    }

    /// Whether a call must reuse its caller's stack frame.
    pub fn is_forced_tail_call(&self, call: &Instruction) -> bool {
        const MUST_TAIL: u64 = 1 << 14;
        call.code == inst::CALL && self.operands(call)[1] & MUST_TAIL != 0
    }

    /// Whether a call gets its callee from an argument or an instruction.
    pub fn is_indirect(&self, call: &Instruction) -> bool {
        let callee = self.values(call).first();
        matches!(callee, Some(Value::Argument(_) | Value::Instruction(_)))
    }

    /// A sign-extended integer constant, or 0 for the null value of any type.
    pub fn number(&self, program: &Program<'_>, value: Value) -> Option<i64> {
        match value {
            Value::Constant(id) => number(program, id),
            Value::Local(index) => {
                let local = &self.constants[index as usize];
                match (local.code, self.operands(local)) {
                    (constant::INTEGER, &[bits]) => Some(signed(bits)),
                    (constant::NULL, _) => Some(0),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The node of an instruction's metadata of a kind such as `tbaa`.
    pub fn attachment(&self, program: &Program<'_>, instruction: u32, kind: &[u8]) -> Option<Id> {
        let first = (self.attachments).partition_point(|&(at, ..)| at < instruction);
        let is_kind = |id| program.store().is_named(id, kind);
        let own = self.attachments[first..].iter();
        own.take_while(|&&(at, ..)| at == instruction)
            .find_map(|&(_, id, node)| is_kind(id).then_some(node))
    }
}

/// The number that a constant of the module is.
pub fn number(program: &Program<'_>, id: Id) -> Option<i64> {
    let store = program.store();
    let null = || store.get_as(id, Space::Value, constant::NULL).map(|_| 0);
    store.integer(id).or_else(null)
}

pub fn parameters(program: &Program<'_>, function: Id) -> impl Iterator<Item = Id> {
    // A function type's references are its result and then its parameters.
    let ty = program.store().get(program.symbol(function).ty);
    ty.into_iter().flat_map(|ty| ty.references().skip(1))
}
