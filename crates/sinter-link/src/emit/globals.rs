//! Writes the records of comdats and globals, and builds the string table of their names.

use super::Contents;
use crate::names::UNNAMED;
use crate::{Error, Id, Result, SparseMap, Symbol};
use hashbrown::HashMap;
use sinter_bitcode::codes::module;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Global, Text};
use sinter_bitcode::stream::{Shape, Shapes, Writer};
use std::io::Write;

pub(super) const SHAPES: Shapes = Shapes::new(&[
    Shape::Exact(module::FUNCTION, 21),
    Shape::Exact(module::VARIABLE, 20),
    Shape::Exact(module::COMDAT, 3),
]);

struct Strtab<'c> {
    contents: &'c Contents<'c>,
    bytes: Vec<u8>,
    /// For each name that a symbol has taken, one more than its offset.
    taken: SparseMap,
    last_suffix: u64,
}

impl Strtab<'_> {
    fn add(&mut self, text: &[u8]) -> Text {
        let offset = if text.is_empty() {
            0
        } else {
            self.bytes.len() as u32
        };
        self.bytes.extend_from_slice(text);
        Text {
            offset,
            length: text.len() as u32,
        }
    }

    /// Adds a symbol's name, with a new suffix if another symbol has taken it.
    fn add_name(&mut self, symbol: &Symbol<'_>) -> Text {
        let mut text = self.add(symbol.name());
        let Some(key) = symbol
            .name_number
            .filter(|&number| number != UNNAMED)
            .and_then(Id::new)
        else {
            return text;
        };
        if self.taken.get(key) == 0 {
            self.taken.set(key, text.offset.wrapping_add(1));
            return text;
        }
        let (start, stem_end) = (self.bytes.len() - symbol.name().len(), self.bytes.len());
        while self.bytes.len() == stem_end
            || self
                .contents
                .program
                .names
                .find(&self.bytes[start..])
                .is_some()
        {
            self.bytes.truncate(stem_end);
            self.last_suffix += 1;
            write!(self.bytes, ".{}", self.last_suffix).expect("a vector takes any bytes");
        }
        text.length = (self.bytes.len() - start) as u32;
        text
    }

    /// Adds a comdat's name, unless a symbol has it too.
    fn share(&mut self, number: u32, text: &[u8]) -> Text {
        match Id::new(number).and_then(|key| self.taken.get(key).checked_sub(1)) {
            Some(offset) => Text {
                offset,
                length: text.len() as u32,
            },
            None => self.add(text),
        }
    }
}

pub(super) struct Names {
    pub table: Vec<u8>,
    pub wanted: Vec<Vec<u8>>,
    pub renamed: Vec<(Id, Vec<u8>)>,
}

pub(super) fn write(writer: &mut Writer, contents: &Contents<'_>, wanted: &[Id]) -> Result<Names> {
    let program = contents.program;
    SHAPES.define(writer);
    for (space, code) in [
        (Space::Section, module::SECTION),
        (Space::Collector, module::GC),
    ] {
        contents
            .table(space)
            .iter()
            .for_each(|&name| writer.text_record(code, &contents.record(name).letters()));
    }

    let bytes = Vec::with_capacity(
        contents
            .symbols
            .iter()
            .map(|(_, symbol)| symbol.name().len() + 8)
            .sum(),
    );
    let mut strtab = Strtab {
        contents,
        bytes,
        taken: SparseMap::default(),
        last_suffix: 0,
    };
    let mut names = vec![Text::default(); contents.symbols.len()];
    // External symbols must keep their names, so they choose first.
    for local in [false, true] {
        for (name, (_, symbol)) in names
            .iter_mut()
            .zip(&contents.symbols)
            .filter(|(_, (_, symbol))| symbol.head.linkage.is_local() == local)
        {
            *name = strtab.add_name(symbol);
        }
    }

    let wanted = (wanted.iter().enumerate())
        .map(|(position, &id)| {
            let name = &mut names[contents.number(id) as usize];
            if name.length == 0 {
                *name = strtab.add(format!("sinter.unnamed.{position}").as_bytes());
            }
            name.of(&strtab.bytes).to_vec()
        })
        .collect();

    let renamed = (contents.symbols.iter().zip(&names))
        .filter(|((_, symbol), name)| name.length as usize != symbol.name().len())
        .map(|((id, _), name)| (*id, name.of(&strtab.bytes).to_vec()))
        .collect();

    let mut comdats: HashMap<u32, u32> = HashMap::new();
    let mut record = Vec::new();
    let shapes = &const { SHAPES };
    for ((_, symbol), name) in contents.symbols.iter().zip(names) {
        let next_comdat = comdats.len() as u32 + 1;
        let comdat = symbol.comdat.map_or(0, |index| {
            *comdats.entry(index).or_insert_with(|| {
                let comdat = program.comdats()[index as usize];
                let name = strtab.share(comdat.name_number, comdat.name);
                shapes.write(
                    writer,
                    module::COMDAT,
                    &[name.offset.into(), name.length.into(), comdat.kind as u64],
                );
                next_comdat
            })
        });
        let source = &program.modules[symbol.origin.module as usize];
        let global = Global {
            head: symbol.head,
            name,
            partition: strtab.add(
                source.globals[symbol.origin.index as usize]
                    .partition
                    .of(source.strtab),
            ),
            ty: contents.number(symbol.ty),
            attributes: contents.optional(symbol.attributes),
            section: contents.optional(symbol.section),
            collector: contents.optional(symbol.collector),
            comdat,
            operands: symbol.operands.map(|operand| contents.optional(operand)),
        };
        let code = global.encode(&mut record);
        shapes.write(writer, code, &record);
    }
    if strtab.bytes.len() >= super::SIZE_LIMIT {
        return Err(Error::new(
            "the names of the symbols take more than the limit of 4 GiB",
        ));
    }
    Ok(Names {
        table: strtab.bytes,
        wanted,
        renamed,
    })
}
