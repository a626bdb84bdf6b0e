//! Writes the tables of types, attributes, constants and names.

use super::Contents;
use super::bodies::CONSTANT_SHAPES;
use crate::Id;
use crate::intern::has_name;
use sinter_bitcode::codes::{block, constant, metadata, misc, ty};
use sinter_bitcode::schema::Space;
use sinter_bitcode::stream::{Shape, Shapes, Writer};

static TYPE_SHAPES: Shapes = Shapes::new(&[
    Shape::Text {
        code: ty::NAME,
        scalars: 0,
        bits: 7,
    },
    Shape::Exact(ty::ARRAY, 2),
]);

/// Passes each entry of a table to `write`, with its number, code and operands.
fn write_table(
    writer: &mut Writer,
    contents: &Contents<'_>,
    space: Space,
    mut write: impl FnMut(&mut Writer, u64, u32, &mut Vec<u64>),
) {
    let mut operands = Vec::new();
    for (number, &id) in (0..).zip(contents.table(space)) {
        let record = contents.record(id);
        contents.operands(record, &mut operands);
        write(writer, number, record.code, &mut operands);
    }
}

fn in_block(
    writer: &mut Writer,
    block: u32,
    width: u32,
    entries: &[Id],
    write: impl FnOnce(&mut Writer),
) {
    if !entries.is_empty() {
        let mark = writer.enter(block, width);
        write(writer);
        writer.leave(mark);
    }
}

pub(super) fn write_types(writer: &mut Writer, contents: &Contents<'_>) {
    let mark = writer.enter(block::TYPES, TYPE_SHAPES.width());
    TYPE_SHAPES.define(writer);
    writer.record(ty::COUNT, &[contents.table(Space::Type).len() as u64]);
    write_table(
        writer,
        contents,
        Space::Type,
        |writer, _, code, operands| {
            let mut operands = operands.as_slice();
            // LLVM adds a suffix to each name that it has already read.
            if has_name(code) {
                let name;
                (name, operands) = operands[1..].split_at(operands[0] as usize);
                if !name.is_empty() {
                    TYPE_SHAPES.write(writer, ty::NAME, name);
                }
            }
            TYPE_SHAPES.write(writer, code, operands);
        },
    );
    writer.leave(mark);
}

pub(super) fn write_attributes(writer: &mut Writer, contents: &Contents<'_>) {
    in_block(
        writer,
        block::ATTRIBUTE_GROUPS,
        2,
        contents.table(Space::AttributeGroup),
        |writer| {
            write_table(
                writer,
                contents,
                Space::AttributeGroup,
                |writer, number, code, operands| {
                    // A group with only its slot left can't be written, and LLVM takes a missing one as empty.
                    if operands.len() > 1 {
                        operands.insert(0, number + 1);
                        writer.record(code, operands);
                    }
                },
            );
        },
    );
    in_block(
        writer,
        block::ATTRIBUTE_LISTS,
        2,
        contents.table(Space::AttributeList),
        |writer| {
            write_table(
                writer,
                contents,
                Space::AttributeList,
                |writer, _, code, operands| writer.record(code, operands),
            );
        },
    );
}

pub(super) fn write_constants(writer: &mut Writer, contents: &Contents<'_>) {
    let mut current_type = None;
    in_block(
        writer,
        block::CONSTANTS,
        CONSTANT_SHAPES.width(),
        contents.table(Space::Value),
        |writer| {
            write_table(
                writer,
                contents,
                Space::Value,
                |writer, _, code, operands| {
                    if current_type.replace(operands[0]) != Some(operands[0]) {
                        CONSTANT_SHAPES.write(writer, constant::SET_TYPE, &operands[..1]);
                    }
                    CONSTANT_SHAPES.write(writer, code, &operands[1..]);
                },
            );
        },
    );
}

/// Always writes its block, so that what follows starts at a word boundary.
pub(super) fn write_metadata_kinds(writer: &mut Writer, contents: &Contents<'_>) {
    let mark = writer.enter(block::METADATA_KINDS, 2);
    write_table(
        writer,
        contents,
        Space::MetadataKind,
        |writer, number, _, operands| {
            operands.insert(0, number);
            writer.record(metadata::KIND, operands);
        },
    );
    writer.leave(mark);
}

/// Writes the tags of operand bundles and the names of sync scopes.
pub(super) fn write_names(writer: &mut Writer, contents: &Contents<'_>) {
    in_block(
        writer,
        block::BUNDLE_TAGS,
        2,
        contents.table(Space::BundleTag),
        |writer| {
            write_table(
                writer,
                contents,
                Space::BundleTag,
                |writer, _, code, operands| writer.record(code, operands),
            );
        },
    );
    let mark = writer.enter(block::SYNC_SCOPES, 2);
    writer.text_record(misc::SYNC_SCOPE, b"singlethread");
    writer.text_record(misc::SYNC_SCOPE, b"");
    write_table(
        writer,
        contents,
        Space::SyncScope,
        |writer, _, code, operands| writer.record(code, operands),
    );
    writer.leave(mark);
}
