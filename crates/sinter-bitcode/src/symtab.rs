//! The symbol table that LLVM stores in a bitcode file for linkers, and stubs made from it.
//!
//! The table is an array of little-endian words. It starts with a header, in which a pair of words
//! is either a string (offset and length in the string table) or a list (offset in bytes and
//! number of entries). Unlike the module's own records, it covers module assembly too.

use crate::codes::{block, module};
use crate::file::{self, File};
use crate::{Error, Result};

const VERSION: u32 = 3;

/// Positions in the header, in words.
mod header {
    pub const VERSION: usize = 0;
    pub const MODULES: usize = 3;
    pub const COMDATS: usize = 5;
    pub const SYMBOLS: usize = 7;
    pub const EXTRAS: usize = 9;
    pub const TRIPLE: usize = 11;
    pub const SOURCE: usize = 13;
    pub const COFF_OPTIONS: usize = 15;
    pub const LIBRARIES: usize = 17;
    pub const WORDS: usize = 19;
}

/// A symbol is its name, its IR name, the index of its comdat and these flags.
mod flag {
    /// The next entry of the list of extras is this symbol's.
    pub const HAS_EXTRA: u32 = 1 << 2;
    pub const UNDEFINED: u32 = 1 << 3;
    pub const USED: u32 = 1 << 7;
    pub const GLOBAL: u32 = 1 << 10;
    pub const INTERNAL_TO_LLVM: u32 = 1 << 11;
}

const SYMBOL_WORDS: usize = 6;
const IR_NAME_LENGTH: usize = 3;
const NO_COMDAT: u32 = u32::MAX;

/// The version record of a summary block, and a version that every reader of stubs knows.
const SUMMARY_VERSION: (u32, u64) = (10, 9);

#[derive(Debug, Clone, Default)]
pub struct SymbolTable<'a> {
    pub triple: &'a [u8],
    /// The name of the file that the first module was compiled from.
    pub source: &'a [u8],
    /// The symbols that a linker resolves, in the order in which it lists them.
    pub symbols: Vec<Symbol<'a>>,
    pub dependent_libraries: Vec<&'a [u8]>,
    raw: Raw<'a>,
}

#[derive(Debug, Clone, Copy)]
pub struct Symbol<'a> {
    /// As in an object file.
    pub name: &'a [u8],
    /// Empty for a symbol of module assembly.
    pub ir_name: &'a [u8],
    flags: u32,
}

impl Symbol<'_> {
    pub fn is_undefined(&self) -> bool {
        self.flags & flag::UNDEFINED != 0
    }

    /// It is in `llvm.used` or `llvm.compiler.used`, module assembly refers to it, or code
    /// generation may call it.
    pub fn is_used(&self) -> bool {
        self.flags & flag::USED != 0
    }

    pub fn is_assembly(&self) -> bool {
        self.ir_name.is_empty()
    }
}

impl<'a> SymbolTable<'a> {
    /// The table of a bitcode file, with every offset checked. It is `None` if the file has no
    /// table that covers all its modules in the format known here.
    pub fn read(bitcode: &'a [u8]) -> Result<Option<Self>> {
        let file = File::read(bitcode)?;
        let raw = Raw {
            table: file.symtab.unwrap_or_default(),
            strings: file.modules[0].strtab,
        };
        let header = raw.entries::<{ header::WORDS }>(0, 1);
        let Some(header) = header.and_then(|mut entries| entries.next()) else {
            return Ok(None);
        };
        if header[header::VERSION] != VERSION
            || header[header::MODULES + 1] as usize != file.modules.len()
        {
            return Ok(None);
        }
        let table = raw.parse(&header);
        let table = table.ok_or_else(|| Error::malformed("its symbol table is inconsistent"))?;
        Ok(Some(table))
    }

    /// A stub without symbols, for the same target.
    pub fn empty_stub(&self) -> Vec<u8> {
        let mut table = vec![0; 4 * header::WORDS];
        set_word(&mut table, 4 * header::VERSION, VERSION);
        set_word(
            &mut table,
            4 * (header::TRIPLE + 1),
            self.triple.len() as u32,
        );
        stub_file(table, 0, self.triple)
    }

    /// A file with the same symbols, whose only module is an empty ThinLTO module.
    ///
    /// A linker can resolve it, as long as it trusts the table and leaves the compiling to others.
    /// The symbols lose their IR names, which spares the linker the hashing of them.
    pub fn stub(&self) -> Vec<u8> {
        let mut table = self.raw.table.to_vec();
        let (offset, count) = self.raw.list(header::SYMBOLS);
        for index in 0..count as usize {
            let word = index * SYMBOL_WORDS + IR_NAME_LENGTH;
            set_word(&mut table, offset as usize + 4 * word, 0);
        }
        stub_file(table, count, self.raw.strings)
    }
}

/// Gives the table one module that holds all its symbols, and wraps it in a file.
fn stub_file(mut table: Vec<u8>, symbols: u32, strings: &[u8]) -> Vec<u8> {
    let modules = table.len() as u32;
    table.extend([0, symbols, 0].map(u32::to_le_bytes).as_flattened());
    set_word(&mut table, 4 * header::MODULES, modules);
    set_word(&mut table, 4 * (header::MODULES + 1), 1);

    let mut writer = file::begin("Sinter");
    let module = writer.enter(block::MODULE, 3);
    writer.record(module::VERSION, &[2]);
    let summary = writer.enter(block::THIN_SUMMARY, 3);
    writer.record(SUMMARY_VERSION.0, &[SUMMARY_VERSION.1]);
    writer.leave(summary);
    writer.leave(module);
    file::write_table(&mut writer, block::SYMTAB, table);
    file::write_table(&mut writer, block::STRTAB, strings.to_vec());
    writer.into_segments().concat()
}

fn set_word(table: &mut [u8], offset: usize, word: u32) {
    table[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
}

/// The table's bytes, and the strings that it points into.
#[derive(Debug, Clone, Copy, Default)]
struct Raw<'a> {
    table: &'a [u8],
    strings: &'a [u8],
}

impl<'a> Raw<'a> {
    /// lld checks nothing in a table, so this also checks the parts that only lld reads.
    fn parse(self, header: &[u32; header::WORDS]) -> Option<SymbolTable<'a>> {
        let string = |at: usize| self.string(header[at], header[at + 1]);
        string(header::COFF_OPTIONS)?;
        let mut comdats = 0;
        for [offset, length, _] in self.listed(header::COMDATS)? {
            self.string(offset, length)?;
            comdats += 1;
        }
        let mut extras = self.listed(header::EXTRAS)?;
        let mut symbols = Vec::new();
        for [name, length, ir_name, ir_length, comdat, flags] in self.listed(header::SYMBOLS)? {
            if comdat != NO_COMDAT && comdat >= comdats {
                return None;
            }
            if flags & flag::HAS_EXTRA != 0 {
                let [_, _, fallback, fallback_length, section, section_length] = extras.next()?;
                self.string(fallback, fallback_length)?;
                self.string(section, section_length)?;
            }
            let symbol = Symbol {
                name: self.string(name, length)?,
                ir_name: self.string(ir_name, ir_length)?,
                flags,
            };
            if flags & (flag::GLOBAL | flag::INTERNAL_TO_LLVM) == flag::GLOBAL {
                symbols.push(symbol);
            }
        }
        Some(SymbolTable {
            triple: string(header::TRIPLE)?,
            source: string(header::SOURCE)?,
            symbols,
            dependent_libraries: (self.listed(header::LIBRARIES)?)
                .map(|[offset, length]| self.string(offset, length))
                .collect::<Option<_>>()?,
            raw: self,
        })
    }

    /// The offset and length that the header holds at `position`.
    fn list(self, position: usize) -> (u32, u32) {
        let pair = self.entries(4 * position as u32, 1);
        let pair = pair.and_then(|mut pairs| pairs.next());
        pair.unwrap_or([0, 0]).into()
    }

    /// A list that overlaps the header is refused, since a stub rewrites both.
    fn listed<const N: usize>(self, position: usize) -> Option<impl Iterator<Item = [u32; N]>> {
        let (offset, count) = self.list(position);
        let entries = self.entries(offset, count);
        entries.filter(|_| count == 0 || offset as usize >= 4 * header::WORDS)
    }

    fn entries<const N: usize>(
        self,
        offset: u32,
        count: u32,
    ) -> Option<impl Iterator<Item = [u32; N]>> {
        let (words, _) = self.table.get(offset as usize..)?.as_chunks::<4>();
        let entries = words.as_chunks::<N>().0.get(..count as usize)?;
        Some(entries.iter().map(|entry| entry.map(u32::from_le_bytes)))
    }

    fn string(self, offset: u32, length: u32) -> Option<&'a [u8]> {
        self.strings.get(offset as usize..)?.get(..length as usize)
    }
}
