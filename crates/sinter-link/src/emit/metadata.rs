//! Encodes the module's metadata block, which holds every node that is not local to a function.

use super::{Contents, MODULE_WIDTH, SIZE_LIMIT};
use crate::{Error, Id, Result};
use rayon::prelude::*;
use sinter_bitcode::codes::block;
use sinter_bitcode::codes::metadata::*;
use sinter_bitcode::schema::Space;
use sinter_bitcode::stream::Shape::{Exact, Text};
use sinter_bitcode::stream::{Encoding, Shapes, Writer};

/// The commonest nodes, at the lengths that LLVM 22 gives them.
static SHAPES: Shapes = Shapes::new(&[
    Exact(LOCATION, 5),
    Exact(LOCATION, 8),
    Exact(LOCAL_VARIABLE, 10),
    Exact(SUBPROGRAM, 21),
    Exact(DERIVED_TYPE, 15),
    Exact(SUBROUTINE_TYPE, 4),
    Exact(LEXICAL_BLOCK, 5),
    Exact(TUPLE, 1),
    Exact(TUPLE, 2),
    Exact(TUPLE, 3),
    Text {
        code: NAME,
        scalars: 0,
        bits: 8,
    },
]);

const PER_TASK: usize = 1024;
const STRINGS_PER_TASK: usize = 256;

/// Returns the whole block, which starts and ends at a word boundary.
pub(super) fn encode(contents: &Contents<'_>) -> Result<Vec<Vec<u8>>> {
    let letters: Vec<Letters> = contents
        .strings
        .par_chunks(STRINGS_PER_TASK)
        .map(|strings| copy_strings(contents, strings))
        .collect();
    let mut writer = Writer::new(MODULE_WIDTH);
    let mark = writer.enter(block::METADATA, SHAPES.width());
    SHAPES.define(&mut writer);
    if !letters.is_empty() {
        write_strings(&mut writer, contents.strings.len(), letters)?;
    }
    // Pieces end at any bit and have to be shifted into place. Waves keep few of them in memory.
    for wave in contents
        .table(Space::Metadata)
        .chunks(PER_TASK * 32 * rayon::current_num_threads())
    {
        let pieces: Vec<Writer> = wave
            .par_chunks(PER_TASK)
            .map(|nodes| encode_nodes(contents, nodes))
            .collect();
        for piece in pieces {
            writer.append(&piece);
            writer.seal();
        }
    }

    let mut operands: Vec<u64> = Vec::new();
    for list in &contents.named {
        SHAPES.write(
            &mut writer,
            NAME,
            &list
                .name
                .iter()
                .map(|&letter| letter.into())
                .collect::<Vec<u64>>(),
        );
        writer.record(
            NAMED,
            &list
                .nodes
                .iter()
                .map(|&node| contents.number(node).into())
                .collect::<Vec<u64>>(),
        );
    }
    for (id, symbol) in contents
        .symbols
        .iter()
        .filter(|(_, symbol)| !symbol.attachments.is_empty())
    {
        let ids = symbol
            .attachments
            .iter()
            .flat_map(|&(kind, node)| [kind, node]);
        operands.clear();
        operands.extend(
            [*id]
                .into_iter()
                .chain(ids)
                .map(|id| u64::from(contents.number(id))),
        );
        writer.record(GLOBAL_ATTACHMENT, &operands);
    }
    writer.leave(mark);
    Ok(writer.into_segments())
}

/// The lengths of some strings, and their letters.
struct Letters(Writer, Vec<u8>);

fn copy_strings(contents: &Contents<'_>, strings: &[Id]) -> Letters {
    let texts: Vec<&[u8]> = strings
        .iter()
        .map(|&id| contents.program.string(id).expect("it is a string"))
        .collect();
    let mut lengths = Writer::new(0);
    lengths.vbr6s(
        &texts
            .iter()
            .map(|text| text.len() as u64)
            .collect::<Vec<u64>>(),
    );
    Letters(lengths, texts.concat())
}

fn write_strings(writer: &mut Writer, count: usize, letters: Vec<Letters>) -> Result<()> {
    let mut lengths = Writer::new(0);
    letters.iter().for_each(|piece| lengths.append(&piece.0));
    lengths.align();
    let offset = lengths.size();
    let mut parts = lengths.into_segments();
    parts.extend(letters.into_iter().map(|piece| piece.1));
    if parts.iter().map(Vec::len).sum::<usize>() >= SIZE_LIMIT {
        return Err(Error::new(
            "the metadata strings take more than the limit of 4 GiB",
        ));
    }
    writer.define_abbreviation(&[
        Encoding::Literal(STRINGS),
        Encoding::Vbr(6),
        Encoding::Vbr(6),
        Encoding::Blob,
    ]);
    writer.abbreviated(SHAPES.next_id(), &[count as u64, offset as u64]);
    writer.blob(parts);
    Ok(())
}

fn encode_nodes(contents: &Contents<'_>, nodes: &[Id]) -> Writer {
    let mut writer = Writer::with_capacity(SHAPES.width(), nodes.len() * 32);
    let mut operands = Vec::new();
    for &id in nodes {
        let record = contents.record(id);
        contents.operands(record, &mut operands);
        let kept = if record.code == LOCATION {
            without_defaults(&operands, 5)
        } else {
            &operands
        };
        SHAPES.write(&mut writer, record.code, kept);
    }
    writer
}

/// Drops the operands after the first `needed`, if all are zero, which readers then assume.
#[inline]
pub(super) fn without_defaults(operands: &[u64], needed: usize) -> &[u64] {
    match operands.split_at_checked(needed) {
        Some((head, rest)) if rest.iter().all(|&operand| operand == 0) => head,
        _ => operands,
    }
}
