//! Finds in LLVM's form of a function the loops that the caller has found in its bitcode.

use crate::llvm::ir::{Block, Opcode, Value};

/// A loop in which one version of a function can hand its work to another.
#[derive(Clone, Debug)]
pub struct Exit {
    pub header: u32,
    /// How many arguments and instructions with a result the function has.
    pub value_count: u32,
    /// The header's phis and all else that is live there: the number of each among those values,
    /// and its offset in the record that a continuation gets.
    pub fields: Vec<(u32, u32)>,
}

pub struct Loop<'m> {
    pub header: Block<'m>,
    /// In the order of [`Exit::fields`].
    pub values: Vec<Value<'m>>,
}

/// A function's parts, while nothing has changed it.
pub struct Numbering<'m> {
    blocks: Vec<Block<'m>>,
    values: Vec<Value<'m>>,
}

impl<'m> Numbering<'m> {
    pub fn new(function: Value<'m>) -> Self {
        let (blocks, mut values) = (function.blocks(), function.parameters());
        let instructions = blocks.iter().flat_map(|block| block.instructions());
        values.extend(instructions.filter(|it| !it.ty().is_void()));
        Self { blocks, values }
    }

    /// `None` if a value can't be kept in memory, or if LLVM has rewritten old bitcode as it read it.
    pub fn find(&self, exit: &Exit) -> Option<Loop<'m>> {
        let value = |it: &(u32, u32)| {
            self.values
                .get(it.0 as usize)
                .filter(|it| it.ty().is_sized())
        };
        let values = exit.fields.iter().map(|it| value(it).copied());
        let found = Loop {
            header: *self.blocks.get(exit.header as usize)?,
            values: values.collect::<Option<_>>()?,
        };
        (self.values.len() == exit.value_count as usize).then_some(found)
    }
}

impl<'m> Loop<'m> {
    pub fn is_own_phi(&self, value: Value<'m>) -> bool {
        value.opcode() == Some(Opcode::LLVMPHI) && value.block() == self.header
    }
}
