//! Decodes a body into [`Code`].

use super::{Block, Code, Instruction, Location, Value, parameters};
use sinter_bitcode::codes::{block, constant, inst};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::body::Visitor;
use sinter_link::{Body, Id, Program};

/// The blocks that an instruction leads to, in LLVM's order, if it ends a block.
pub fn jump_targets(code: u32, operands: &[u64]) -> Option<impl Iterator<Item = u64>> {
    let counted = |at: usize| operands.get(at).map_or(0, |&count| count as usize);
    // One operand that comes first, and then a run of them.
    let (first, skip, step, count) = match code {
        inst::BRANCH => (None, 0, 1, 2),
        inst::SWITCH => (None, 2, 2, usize::MAX),
        inst::INDIRECT_BRANCH => (None, 2, 1, usize::MAX),
        inst::INVOKE => (None, 2, 1, 2),
        inst::CALL_BRANCH => (Some(2), 4, 1, counted(3)),
        inst::CLEANUP_RETURN | inst::CATCH_RETURN => (None, 1, 1, 1),
        inst::CATCH_SWITCH => (Some(counted(1).saturating_add(2)), 2, 1, counted(1)),
        inst::RETURN | inst::UNREACHABLE | inst::RESUME => (None, 0, 1, 0),
        _ => return None,
    };
    let run = operands.iter().skip(skip).step_by(step).take(count);
    let first = first.and_then(|at| operands.get(at));
    Some(first.into_iter().chain(run).copied())
}

pub fn is_constant_gep(code: u32) -> bool {
    use constant::*;
    matches!(
        code,
        GEP | GEP_WITH_RANGE | GEP_WITH_INDEX | PLAIN_GEP | INBOUNDS_GEP
    )
}

impl Code {
    /// `None` if the symbol has no body, or one that LLVM is going to refuse.
    pub fn read(program: &Program<'_>, function: Id) -> Option<Self> {
        let body = program.body(function)?;
        let arguments = 0..parameters(program, function).count() as u32;
        let mut reader = Reader {
            body,
            code: Self::default(),
            locals: arguments.map(Value::Argument).collect(),
            indexes: Vec::new(),
            done: 0,
            types: [None; 2],
            attributes: None,
            metadata: None,
            constant_type: None,
            location: None,
            has_bundles: false,
        };
        body.walk(&mut Vec::new(), &mut reader).ok()?;
        reader.finish(program)
    }

    fn is_site(&self, program: &Program<'_>, call: &Instruction) -> bool {
        let is_assembly = |code| code == constant::INLINE_ASM;
        matches!(call.code, inst::CALL | inst::INVOKE)
            && match self.values(call)[0] {
                Value::Symbol(id) => !program.symbol(id).is_intrinsic(),
                Value::Local(index) => !is_assembly(self.constants[index as usize].code),
                Value::Constant(id) => {
                    !(program.store().get(id)).is_some_and(|record| is_assembly(record.code))
                }
                _ => true,
            }
    }
}

struct Reader<'p> {
    body: Body<'p>,
    code: Code,
    /// From the first argument on.
    locals: Vec<Value>,
    /// The values that records use, of which those from `done` on are the current record's.
    indexes: Vec<u32>,
    done: u32,
    /// The first and the last type that the current record names.
    types: [Option<Id>; 2],
    attributes: Option<Id>,
    metadata: Option<Id>,
    constant_type: Option<Id>,
    location: Option<Location>,
    has_bundles: bool,
}

impl Reader<'_> {
    fn finish(mut self, program: &Program<'_>) -> Option<Code> {
        let resolve = |&index: &u32| match self.body.id(Space::Value, index) {
            Some(Id::ABSENT) => Value::Absent,
            Some(id) if program.as_symbol(id).is_some() => Value::Symbol(id),
            Some(id) => Value::Constant(id),
            None => {
                let local = index.wrapping_sub(self.body.first_argument()) as usize;
                self.locals.get(local).copied().unwrap_or(Value::Absent)
            }
        };
        self.code.values = self.indexes.iter().map(resolve).collect();
        let mut code = self.code;
        code.sites = ((0..).zip(&code.instructions))
            .filter_map(|(at, call)| code.is_site(program, call).then_some(at))
            .collect();
        code.attachments.sort_by_key(|&(at, ..)| at);
        let is_whole = code.blocks.last()?.instructions.end as usize == code.instructions.len();
        let is_block = |&block: &u32| (block as usize) < code.blocks.len();
        (is_whole && code.edges.iter().all(is_block)).then_some(code)
    }

    fn take(&mut self, code: u32, operands: &[u64], ty: Option<Id>) -> Instruction {
        let start = self.code.operands.len() as u32;
        self.code.operands.extend(operands);
        let own = self.body.first_argument() as usize + self.locals.len();
        let first = self.indexes.get(self.done as usize);
        Instruction {
            code,
            block: self.code.blocks.len() as u32,
            ty,
            attributes: self.attributes,
            metadata: self.metadata,
            location: None,
            has_bundles: std::mem::take(&mut self.has_bundles),
            is_forward: first.is_some_and(|&value| value as usize >= own),
            values: std::mem::replace(&mut self.done, self.indexes.len() as u32)..self.done,
            operands: start..self.code.operands.len() as u32,
        }
    }

    fn node(&self, reference: u64) -> Option<Id> {
        (self.body).id(Space::Metadata, (reference as u32).checked_sub(1)?)
    }

    fn locate(&mut self) {
        if let Some(last) = self.code.instructions.last_mut() {
            last.location = self.location;
        }
    }

    fn instruction(&mut self, code: u32, operands: &[u64]) {
        let is_last = matches!(code, inst::LOAD | inst::ATOMIC_LOAD | inst::CAST);
        let instruction = self.take(code, operands, self.types[usize::from(is_last)]);
        let Code {
            instructions,
            blocks,
            edges,
            ..
        } = &mut self.code;
        instructions.push(instruction);
        if let Some(targets) = jump_targets(code, operands) {
            let first_edge = edges.len() as u32;
            edges.extend(targets.map(|block| block.min(u32::MAX.into()) as u32));
            let start = blocks.last().map_or(0, |block| block.instructions.end);
            blocks.push(Block {
                instructions: start..instructions.len() as u32,
                edges: first_edge..edges.len() as u32,
            });
        }
    }
}

impl Visitor for Reader<'_> {
    fn index(&mut self, space: Space, index: u32) -> u32 {
        match space {
            Space::AttributeList => self.attributes = self.body.id(space, index),
            Space::Metadata => self.metadata = self.body.id(space, index),
            Space::Type => {
                let ty = self.body.id(space, index);
                self.types = [self.types[0].or(ty), ty];
            }
            _ => {}
        }
        index
    }

    fn value(&mut self, index: u32) -> u32 {
        self.indexes.push(index);
        index
    }

    fn debug_value(&mut self, index: u32) -> u32 {
        index
    }

    fn record(&mut self, block: u32, code: u32, operands: &[u64], defines: Option<u32>) {
        match (block, code, operands) {
            (block::CONSTANTS, constant::SET_TYPE, _) => self.constant_type = self.types[0],
            (block::CONSTANTS, ..) => {
                let indexed = self.types[0].filter(|_| is_constant_gep(code));
                let constant = self.take(code, operands, indexed.or(self.constant_type));
                let index = self.code.constants.len() as u32;
                self.code.constants.push(constant);
                self.locals.push(Value::Local(index));
            }
            // An odd record starts with the number of an instruction.
            (block::ATTACHMENTS, _, &[at, ref pairs @ ..]) if pairs.len().is_multiple_of(2) => {
                let body = self.body;
                self.code
                    .attachments
                    .extend(pairs.chunks(2).filter_map(|pair| {
                        let kind = body.id(Space::MetadataKind, pair[0] as u32)?;
                        Some((at as u32, kind, body.id(Space::Metadata, pair[1] as u32)?))
                    }));
            }
            (block::ATTACHMENTS, ..) => {}
            (_, inst::LOCATION, &[line, column, scope, inlined_at, ..]) => {
                self.location = Some(Location {
                    line: line as u32,
                    column: column as u32,
                    scope: self.node(scope),
                    inlined_at: self.node(inlined_at),
                });
                self.locate();
            }
            (_, inst::LOCATION_AGAIN, _) => self.locate(),
            (_, inst::BUNDLE, _) => self.has_bundles = true,
            (_, inst::DECLARE_BLOCKS | inst::BLOCK_ADDRESS_USERS, _) => {}
            (_, inst::DEBUG_VALUE..=inst::DEBUG_DECLARE_VALUE, _) => {}
            _ => {
                let own = Value::Instruction(self.code.instructions.len() as u32);
                self.instruction(code, operands);
                self.locals.extend(defines.map(|_| own));
            }
        }
        self.indexes.truncate(self.done as usize);
        (self.types, self.attributes, self.metadata) = ([None; 2], None, None);
    }
}
