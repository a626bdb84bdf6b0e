//! Writes a selection of the program, and just what it reaches, as one module.
//!
//! One pass finds and numbers everything in the order in which it is reached, so the bytes depend
//! on the selection's contents alone. Then tables, metadata and bodies are encoded in parallel.

mod bodies;
mod contents;
mod globals;
mod metadata;
mod reach;
mod selection;
mod tables;

pub use selection::{Everything, NamedMetadata, Selection};

use crate::{Error, Program, Result};
use contents::Contents;
use sinter_bitcode::codes::{block, module};
use sinter_bitcode::stream::Writer;
use sinter_bitcode::{VERSIONS, file};
use std::io::{IoSlice, Write};

/// The width of abbreviation ids in the module block.
const MODULE_WIDTH: u32 = globals::SHAPES.width();
/// A block's length is a 32-bit count of words, and a wrapper's one of bytes.
const SIZE_LIMIT: usize = u32::MAX as usize;

/// A finished file.
#[derive(Debug)]
pub struct Bitcode {
    /// As it was encoded.
    pieces: Vec<Vec<u8>>,
    /// What became of the names of [`Selection::named`], since local symbols may share one.
    pub names: Vec<Vec<u8>>,
    /// The symbols that had to take another name.
    pub renamed: Vec<(crate::Id, Vec<u8>)>,
}

impl Bitcode {
    pub fn write_to(&self, mut output: impl Write) -> std::io::Result<()> {
        let mut slices: Vec<IoSlice<'_>> = self
            .pieces
            .iter()
            .filter(|piece| !piece.is_empty())
            .map(|piece| IoSlice::new(piece))
            .collect();
        let mut rest = slices.as_mut_slice();
        while !rest.is_empty() {
            match output.write_vectored(rest) {
                Ok(0) => return Err(std::io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn into_vec(self) -> Vec<u8> {
        self.pieces.concat()
    }
}

pub fn emit(program: &Program<'_>, selection: &impl Selection) -> Result<Bitcode> {
    let contents = Contents::gather(program, selection)?;
    let ((head, metadata), bodies) = rayon::join(
        || {
            rayon::join(
                || write_head(&contents, selection),
                || metadata::encode(&contents),
            )
        },
        || bodies::encode(&contents),
    );
    let (mut writer, mark, strtab) = head?;
    writer.splice(metadata?);
    tables::write_names(&mut writer, &contents);
    writer.splice(bodies?);
    if writer.size() / 4 > SIZE_LIMIT {
        return Err(Error::new(
            "the output is larger than the 16 GiB that a bitcode module can hold",
        ));
    }
    writer.leave(mark);
    file::write_table(&mut writer, block::STRTAB, strtab.table);

    let size = u32::try_from(writer.size());
    let mut segments = writer.into_segments();
    if let (Some(cpu_type), Ok(size)) = (program.target.wrapper_cpu_type(), size) {
        let (header, padding) = file::wrapper(size, cpu_type);
        segments.insert(0, header);
        segments.push(padding);
    }
    Ok(Bitcode {
        pieces: segments,
        names: strtab.wanted,
        renamed: strtab.renamed,
    })
}

/// Everything before the metadata. Returns the open module block and the string table too.
fn write_head(
    contents: &Contents<'_>,
    selection: &impl Selection,
) -> Result<(Writer, sinter_bitcode::stream::Mark, globals::Names)> {
    let program = contents.program;
    // The producer tells readers, and later links, which dialect the records are in.
    let producer = program.modules.first().map_or_else(
        || format!("LLVM{}.0.0", VERSIONS.end()),
        |module| module.producer.clone(),
    );
    let mut writer = file::begin(&producer);
    let mark = writer.enter(block::MODULE, MODULE_WIDTH);
    writer.record(module::VERSION, &[2]);
    bodies::write_block_info(&mut writer);
    tables::write_types(&mut writer, contents);
    tables::write_attributes(&mut writer, contents);
    let assembly = selection.assembly();
    let texts = [
        (module::TRIPLE, program.target.triple.as_slice()),
        (module::DATA_LAYOUT, &program.target.data_layout),
        (module::ASM, &assembly),
        (module::SOURCE_NAME, selection.source_name()),
    ];
    texts
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .for_each(|(code, text)| writer.text_record(*code, text));
    let strtab = globals::write(&mut writer, contents, selection.named())?;
    tables::write_constants(&mut writer, contents);
    tables::write_metadata_kinds(&mut writer, contents);
    Ok((writer, mark, strtab))
}
