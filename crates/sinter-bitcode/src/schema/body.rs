//! The one decoder of function bodies.
//!
//! Instructions name values relative to the next value's number, and whether a call defines a
//! value depends on its type, so a table of operands is not enough. [`walk`] tracks the numbers,
//! shows each reference to a [`Visitor`] as an absolute index, and puts the visitor's answer back
//! in the record. Gathering references, renumbering and analysis are all visitors.

use super::instructions::Instruction;
use super::{Space, tables};
use crate::codes::{block, constant, metadata, misc};
use crate::stream::{Block, BlockInfo, Entry, Extent};
use crate::{Error, Result};

/// What the decoder must know of a function type.
#[derive(Debug, Clone, Copy)]
pub struct Signature<'a> {
    pub returns_value: bool,
    /// The types of the fixed parameters.
    pub parameters: &'a [u64],
    /// Whether any of them is `metadata` or `label`.
    pub has_special_parameters: bool,
}

/// The type table of the module that a body is in.
pub trait Types {
    fn signature(&self, ty: u32) -> Option<Signature<'_>>;
    fn code(&self, ty: u32) -> Option<u32>;
}

/// A body and its surroundings.
#[derive(Debug)]
pub struct Body<'a, T> {
    pub bytes: &'a [u8],
    pub extent: Extent,
    pub info: &'a BlockInfo,
    pub types: &'a T,
    /// The number of the module's values and the function's arguments.
    pub first_value: u32,
    /// Visitors see neither source locations nor debug records.
    pub hides_debug_info: bool,
}

/// Sees a body's references and records. Indexes are not checked against their tables.
pub trait Visitor {
    /// Whether to decode the names of local values, and the attachments of metadata.
    const NAMES: bool = false;
    const ATTACHMENTS: bool = true;

    /// A reference to anything but a value. Returns the index to put in its place.
    fn index(&mut self, space: Space, index: u32) -> u32;

    /// A use of a value. Local values must all move by [`Self::shift`].
    fn value(&mut self, index: u32) -> u32;

    /// A use of a value by a debug record, which must not keep it alive.
    fn debug_value(&mut self, index: u32) -> u32;

    /// A function that holds the address of one of this one's blocks. `None` drops it.
    fn block_address_user(&mut self, _index: u32) -> Option<u32> {
        None
    }

    /// What is added, with wrapping, to the numbers of local values.
    fn shift(&self) -> u32 {
        0
    }

    /// The function's own metadata block, which the walk doesn't enter.
    fn metadata_block(&mut self, _extent: Extent) -> Result<()> {
        Ok(())
    }

    fn enter(&mut self, _block: u32) {}

    fn leave(&mut self) {}

    /// A record of `block`, after its references were visited. `defines` is the value it makes.
    fn record(&mut self, _block: u32, _code: u32, _operands: &[u64], _defines: Option<u32>) {}
}

/// Decodes a body. `operands` is scratch space.
pub fn walk<T: Types, V: Visitor>(
    body: &Body<'_, T>,
    operands: &mut Vec<u64>,
    visitor: &mut V,
) -> Result<()> {
    let mut function = Block::open(body.bytes, body.extent, body.info);
    let mut next_value = body.first_value;
    let mut values_needed = 0;
    loop {
        match function.next_entry()? {
            Entry::Record(id) => {
                let code = function.read(id, operands)?;
                if body.hides_debug_info && is_debug_info(code) {
                    continue;
                }
                let mut instruction = Instruction::new(operands, next_value, visitor);
                let defines = instruction.visit(code, body.types)?.then_some(next_value);
                values_needed = values_needed.max(instruction.values_needed);
                visitor.record(block::FUNCTION, code, operands, defines);
                next_value = next_value.wrapping_add(defines.is_some().into());
            }
            Entry::Block(extent) => match extent.id {
                block::METADATA => visitor.metadata_block(extent)?,
                block::USE_LISTS => {}
                block::VALUE_NAMES if !V::NAMES => {}
                block::ATTACHMENTS if !V::ATTACHMENTS => {}
                block::CONSTANTS | block::VALUE_NAMES | block::ATTACHMENTS => {
                    next_value = walk_nested(body, extent, next_value, operands, visitor)?;
                }
                other => {
                    return Err(Error::malformed(format_args!(
                        "unknown block {other} in a function"
                    )));
                }
            },
            Entry::End if values_needed > next_value.into() => {
                return Err(Error::malformed(
                    "an instruction uses a value that is never defined",
                ));
            }
            Entry::End => return Ok(()),
        }
    }
}

fn is_debug_info(code: u32) -> bool {
    use crate::codes::inst::*;
    matches!(
        code,
        LOCATION
            | LOCATION_AGAIN
            | DEBUG_SIMPLE_VALUE
            | DEBUG_VALUE
            | DEBUG_DECLARE
            | DEBUG_DECLARE_VALUE
            | DEBUG_ASSIGN
            | DEBUG_LABEL
    )
}

/// Returns the number of the next value.
fn walk_nested<T, V: Visitor>(
    body: &Body<'_, T>,
    extent: Extent,
    mut next_value: u32,
    operands: &mut Vec<u64>,
    visitor: &mut V,
) -> Result<u32> {
    let mut nested = Block::open(body.bytes, extent, body.info);
    let mut fields = Vec::new();
    visitor.enter(extent.id);
    while let Some(code) = nested.read_next(operands)? {
        let mut defines = None;
        match (extent.id, code) {
            (block::CONSTANTS, constant::SET_TYPE) if operands.len() == 1 => {
                operands[0] = visitor.index(Space::Type, operands[0] as u32).into();
            }
            (block::CONSTANTS, _) => {
                tables::constant_fields(code, operands, |field| fields.push(field))?;
                for field in fields.drain(..) {
                    let index = operands[field.at] as u32;
                    operands[field.at] = match field.space {
                        Space::Value => visitor.value(index),
                        space => visitor.index(space, index),
                    }
                    .into();
                }
                defines = Some(next_value);
                next_value = next_value.wrapping_add(1);
            }
            (block::ATTACHMENTS, metadata::ATTACHMENT) => {
                // An odd record starts with the number of an instruction.
                for pair in operands.rchunks_exact_mut(2) {
                    pair[0] = visitor.index(Space::MetadataKind, pair[0] as u32).into();
                    pair[1] = visitor.index(Space::Metadata, pair[1] as u32).into();
                }
            }
            (block::VALUE_NAMES, misc::VALUE_NAME) if !operands.is_empty() => {
                operands[0] = (operands[0] as u32).wrapping_add(visitor.shift()).into();
            }
            (block::VALUE_NAMES, misc::BLOCK_NAME) => {}
            _ => return Err(Error::unknown_record("function", code)),
        }
        visitor.record(extent.id, code, operands, defines);
    }
    visitor.leave();
    Ok(next_value)
}
