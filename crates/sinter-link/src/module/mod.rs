//! One input module, decoded only as far as resolution needs. The rest is indexed by position.

mod constants;
mod load;
mod metadata;
mod parse;
mod scan;
mod sizes;
mod types;

pub use constants::Constants;
pub use load::load;
pub use metadata::MetadataBlock;
pub use scan::{FIXED_SYNC_SCOPES, Scan};
pub use types::{Type, TypeTable};

use crate::Error;
use sinter_bitcode::schema::global::{ComdatKind, Global, Kind, Text};
use sinter_bitcode::stream::{BlockInfo, Extent};
use std::sync::{Arc, OnceLock};

/// No table of one module may have more entries.
pub const TABLE_LIMIT: usize = 1 << 28;

/// Many records can refer to one long name or list. These limits keep a small file from standing
/// for a huge program: how many times its size a module's names may take, and how many appending
/// globals it may have.
const NAME_EXPANSION_LIMIT: usize = 64;
const APPENDING_LIMIT: usize = 64;

/// A global of an input: which module, and which of its globals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub module: u32,
    pub index: u32,
}

/// The pipeline that the compiler ran, as far as the module's summary tells.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Pipeline {
    #[default]
    Unknown,
    FullLto,
    ThinLto,
}

#[derive(Debug, Default)]
pub struct Module<'a> {
    pub name: &'a str,
    /// Which of the inputs holds the module.
    pub input: usize,
    pub bytes: &'a [u8],
    pub strtab: &'a [u8],
    pub producer: String,
    pub pipeline: Pipeline,
    /// See [`Program::for_running`](crate::Program::for_running).
    pub hides_debug_info: bool,
    pub info: Arc<BlockInfo>,
    pub triple: Vec<u8>,
    pub data_layout: Vec<u8>,
    pub assembly: Vec<u8>,
    pub source_name: Vec<u8>,
    pub sections: Vec<Vec<u8>>,
    pub collectors: Vec<Vec<u8>>,
    pub types: TypeTable,
    pub comdats: Vec<(Text, ComdatKind)>,
    pub globals: Vec<Global>,
    /// How many globals are definitions.
    pub definitions: usize,
    /// In the order of [`Self::names`], until the names are numbered.
    pub name_hashes: Vec<u32>,
    pub constants: Constants,
    pub metadata: MetadataBlock,
    pub named_metadata: Vec<(Vec<u8>, Vec<u32>)>,
    /// Sorted by global.
    pub attachments: Vec<Attachment>,
    /// The blocks of attributes and names, which only interning reads.
    pub unread: Vec<Extent>,
    /// Sorted by global.
    pub bodies: Vec<FunctionBlock>,
    sizes: OnceLock<Vec<sizes::Size>>,
}

/// Metadata on a variable, an ifunc or a declared function.
#[derive(Debug, Clone, Copy)]
pub struct Attachment {
    pub global: u32,
    pub kind: u32,
    pub node: u32,
}

#[derive(Debug)]
pub struct FunctionBlock {
    pub global: u32,
    pub extent: Extent,
    scan: OnceLock<sinter_bitcode::Result<Scan>>,
}

impl<'a> Module<'a> {
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::in_file(self.name, cause)
    }

    /// The names of the globals, then those of the comdats.
    pub fn names(&self) -> impl Iterator<Item = &'a [u8]> {
        let texts = self
            .globals
            .iter()
            .map(|global| global.name)
            .chain(self.comdats.iter().map(|comdat| comdat.0));
        texts.map(|text| text.of(self.strtab))
    }

    /// Frees what only interning needs, so that the store can grow into that memory.
    pub fn release_indexes(&mut self) {
        self.metadata = MetadataBlock::default();
        self.constants.index = Default::default();
        let scans = self
            .bodies
            .iter_mut()
            .filter_map(|body| body.scan.get_mut()?.as_mut().ok());
        for scan in scans {
            scan.metadata.take_if(|block| block.locals.is_empty());
        }
    }

    pub fn value_count(&self) -> usize {
        self.globals.len() + self.constants.len()
    }

    /// Which of [`Self::bodies`] belongs to a global.
    pub fn body_index(&self, global: u32) -> Option<usize> {
        if self.globals[global as usize].head.kind != Kind::Function {
            return None;
        }
        self.bodies
            .binary_search_by_key(&global, |body| body.global)
            .ok()
    }

    pub fn attachments_of(&self, global: u32) -> &[Attachment] {
        let rest = &self.attachments[self
            .attachments
            .partition_point(|other| other.global < global)..];
        &rest[..rest
            .iter()
            .take_while(|other| other.global == global)
            .count()]
    }

    /// The values that a value is made of, which for a global are none.
    pub fn parts_of(&self, value: u32) -> &[u32] {
        (value as usize)
            .checked_sub(self.globals.len())
            .map_or(&[], |index| self.constants.values_in(index))
    }

    /// The global that a value names, seen through casts and offsets.
    pub fn base_global(&self, mut value: u32) -> Option<u32> {
        for _ in 0..NESTING_LIMIT {
            if (value as usize) < self.globals.len() {
                return Some(value);
            }
            value = *self.parts_of(value).first()?;
        }
        None
    }

    /// The variable or function that a global is, or is an alias of.
    pub fn base_object(&self, mut global: u32) -> Option<u32> {
        for _ in 0..NESTING_LIMIT {
            let record = &self.globals[global as usize];
            if record.head.kind != Kind::Alias {
                return Some(global);
            }
            global = self.base_global(record.operands[0] - 1)?;
        }
        None
    }
}

/// The longest chain of aliases, counting the expressions in their aliasees.
pub const NESTING_LIMIT: usize = 1000;
