//! Re-encodes function bodies with the output's numbers.

use super::metadata::without_defaults;
use super::{Contents, MODULE_WIDTH};
use crate::error::in_order;
use crate::intern::LOCAL;
use crate::module::FIXED_SYNC_SCOPES;
use crate::{Body, Id, Result};
use rayon::prelude::*;
use sinter_bitcode::codes::inst::*;
use sinter_bitcode::codes::{block, constant, metadata, misc};
use sinter_bitcode::schema::body::Visitor;
use sinter_bitcode::schema::{Space, tables};
use sinter_bitcode::stream::Shape::{Exact, Text};
use sinter_bitcode::stream::{Extent, Mark, Shapes, Writer};

#[rustfmt::skip]
static INSTRUCTION_SHAPES: Shapes = Shapes::new(&[
    Exact(LOCATION, 4), Exact(LOCATION, 7), Exact(LOCATION_AGAIN, 0), Exact(DEBUG_SIMPLE_VALUE, 4), Exact(DEBUG_VALUE, 4),
    Exact(LOAD, 4), Exact(STORE, 4), Exact(GEP, 4), Exact(GEP, 5), Exact(ALLOCA, 4),
    Exact(BINARY, 3), Exact(BINARY, 4), Exact(COMPARE, 3), Exact(CAST, 3), Exact(CAST, 4), Exact(SELECT, 3),
    Exact(BRANCH, 1), Exact(BRANCH, 3), Exact(PHI, 5), Exact(RETURN, 0), Exact(RETURN, 1), Exact(UNREACHABLE, 0),
    Exact(CALL, 5), Exact(CALL, 6), Exact(CALL, 7), Exact(CALL, 8), Exact(DECLARE_BLOCKS, 1),
]);

pub(super) static CONSTANT_SHAPES: Shapes = Shapes::new(&[
    Exact(constant::SET_TYPE, 1),
    Exact(constant::INTEGER, 1),
    Exact(constant::NULL, 0),
    Exact(constant::POISON, 0),
    Exact(constant::CAST, 3),
    Text {
        code: constant::C_STRING,
        scalars: 0,
        bits: 7,
    },
    Text {
        code: constant::C_STRING,
        scalars: 0,
        bits: 8,
    },
    Text {
        code: constant::STRING,
        scalars: 0,
        bits: 8,
    },
]);

static NAME_SHAPES: Shapes = Shapes::new(&[
    Text {
        code: misc::VALUE_NAME,
        scalars: 1,
        bits: 7,
    },
    Text {
        code: misc::BLOCK_NAME,
        scalars: 1,
        bits: 7,
    },
]);

static ATTACHMENT_SHAPES: Shapes = Shapes::new(&[
    Exact(metadata::ATTACHMENT, 3),
    Exact(metadata::ATTACHMENT, 2),
]);

/// Input bytes that one thread encodes at a time.
const BATCH_BYTES: usize = 128 << 10;

#[inline(always)]
fn shapes(block: u32) -> &'static Shapes {
    match block {
        block::FUNCTION => &INSTRUCTION_SHAPES,
        block::CONSTANTS => &CONSTANT_SHAPES,
        block::VALUE_NAMES => &NAME_SHAPES,
        _ => &ATTACHMENT_SHAPES,
    }
}

pub(super) fn write_block_info(writer: &mut Writer) {
    let mark = writer.enter(block::INFO, 2);
    for block in [
        block::FUNCTION,
        block::CONSTANTS,
        block::VALUE_NAMES,
        block::ATTACHMENTS,
    ] {
        writer.record(misc::INFO_TARGET, &[block.into()]);
        shapes(block).define(writer);
    }
    writer.leave(mark);
}

/// Returns the function blocks, in pieces that start and end at word boundaries.
pub(super) fn encode(contents: &Contents<'_>) -> Result<Vec<Vec<u8>>> {
    let mut size = 0;
    let ends_batch = |body: &Body<'_>| {
        size = if size < BATCH_BYTES { size } else { 0 } + body.size();
        size >= BATCH_BYTES
    };
    let batches: Vec<&[Body<'_>]> = contents.bodies.split_inclusive(ends_batch).collect();
    let encoded = in_order(batches.into_par_iter().with_max_len(1).map(|batch| {
        let mut writer = Writer::with_capacity(MODULE_WIDTH, 2 * BATCH_BYTES);
        let mut operands = Vec::new();
        for body in batch {
            let mark = writer.enter(block::FUNCTION, INSTRUCTION_SHAPES.width());
            body.walk(
                &mut operands,
                &mut Encoder::new(contents, *body, &mut writer),
            )?;
            writer.leave(mark);
        }
        Ok(writer.into_segments())
    }))?;
    Ok(encoded.into_iter().flatten().collect())
}

struct Encoder<'e> {
    contents: &'e Contents<'e>,
    body: Body<'e>,
    writer: &'e mut Writer,
    open: Option<Mark>,
    module_values: u32,
    shift: u32,
}

impl<'e> Encoder<'e> {
    fn new(contents: &'e Contents<'e>, body: Body<'e>, writer: &'e mut Writer) -> Self {
        let output_values = (contents.symbols.len() + contents.table(Space::Value).len()) as u32;
        let module_values = body.first_argument();
        Self {
            contents,
            body,
            writer,
            open: None,
            module_values,
            shift: output_values.wrapping_sub(module_values),
        }
    }
}

impl Visitor for Encoder<'_> {
    const NAMES: bool = true;

    #[inline(always)]
    fn index(&mut self, space: Space, index: u32) -> u32 {
        match self.body.raw(space, index) {
            _ if space == Space::SyncScope && index < FIXED_SYNC_SCOPES => index,
            raw if space == Space::Metadata && raw & LOCAL != 0 => {
                (self.contents.strings.len() + self.contents.table(Space::Metadata).len()) as u32
                    + (raw & !LOCAL)
            }
            raw => self
                .contents
                .number(Id::new(raw).expect("the scan saw this use")),
        }
    }

    #[inline(always)]
    fn value(&mut self, index: u32) -> u32 {
        if index < self.module_values {
            self.index(Space::Value, index)
        } else {
            index.wrapping_add(self.shift)
        }
    }

    #[inline(always)]
    fn debug_value(&mut self, index: u32) -> u32 {
        self.value(index)
    }

    fn block_address_user(&mut self, index: u32) -> Option<u32> {
        let number = self.contents.number(self.body.id(Space::Value, index)?);
        let (id, symbol) = self.contents.symbols.get(number as usize)?;
        (symbol.head.defined && self.contents.program.body(*id).is_some()).then_some(number)
    }

    #[inline(always)]
    fn shift(&self) -> u32 {
        self.shift
    }

    fn metadata_block(&mut self, _: Extent) -> sinter_bitcode::Result<()> {
        let Some(source) = self
            .body
            .scan
            .metadata
            .as_deref()
            .filter(|source| !source.locals.is_empty())
        else {
            return Ok(());
        };
        let module = self.body.module;
        let mark = self.writer.enter(block::METADATA, 2);
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for &number in &source.locals {
            let code = source.nodes.read(
                module.bytes,
                &module.info,
                number as usize - source.first_node(),
                &mut old,
            )?;
            new.clone_from(&old);
            tables::metadata_fields(code, &old, |field| {
                let index = old[field.at] as u32;
                new[field.at] = match field.space {
                    Space::Value => index.wrapping_add(self.shift),
                    space => self.index(space, index),
                }
                .into();
            })?;
            self.writer.record(code, &new);
        }
        self.writer.leave(mark);
        Ok(())
    }

    fn enter(&mut self, block: u32) {
        self.open = Some(self.writer.enter(block, shapes(block).width()));
    }

    fn leave(&mut self) {
        self.writer
            .leave(self.open.take().expect("a block was entered"));
    }

    #[inline(always)]
    fn record(&mut self, block: u32, code: u32, operands: &[u64], _: Option<u32>) {
        match (block, code) {
            (block::FUNCTION, BLOCK_ADDRESS_USERS) if operands.is_empty() => {}
            (block::FUNCTION, LOCATION) => {
                INSTRUCTION_SHAPES.write(self.writer, code, without_defaults(operands, 4))
            }
            _ => shapes(block).write(self.writer, code, operands),
        }
    }
}
