//! Reads sizes from Jobs' objects, which have symbols even if the output is stripped, and from the
//! output's sections.

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SectionKind};

pub const CODE: &str = "Code";
pub const DEBUG_INFO: &str = "Debug info";
const KINDS: [&str; 7] = [
    CODE,
    "Constants",
    "Data",
    "Unwinding",
    DEBUG_INFO,
    "Symbols",
    "Other",
];

/// A function or a part of one. An alias is listed like the code that it names.
pub struct Code {
    pub name: Vec<u8>,
    pub bytes: u64,
}

pub fn functions(object: &[u8]) -> Vec<Code> {
    let Ok(file) = object::File::parse(object) else {
        return Vec::new();
    };
    let code = |symbol: object::Symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        (section.kind() == SectionKind::Text && symbol.size() > 0).then_some(Code {
            name: symbol.name_bytes().ok()?.to_vec(),
            bytes: symbol.size(),
        })
    };
    file.symbols().filter_map(code).collect()
}

/// The bytes of the output by kind. There are none if it isn't a file that can be read again.
pub fn sections(output: &Path) -> Vec<(&'static str, u64)> {
    let Some(file) = output.is_file().then(|| File::open(output).ok()).flatten() else {
        return Vec::new();
    };
    let contents = ReadCache::new(file);
    let mut sums = KINDS.map(|kind| (kind, 0));
    let Ok(file) = object::File::parse(&contents) else {
        return Vec::new();
    };
    for section in file.sections() {
        let name = section.name().unwrap_or_default();
        let kind = match section.kind() {
            _ if name.starts_with(".debug") || name == ".gdb_index" => DEBUG_INFO,
            _ if name.starts_with(".eh_frame") || name == ".gcc_except_table" => "Unwinding",
            _ if [".symtab", ".strtab", ".dynsym", ".dynstr"].contains(&name) => "Symbols",
            SectionKind::Text => CODE,
            SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => "Constants",
            SectionKind::Data | SectionKind::Tls => "Data",
            _ => "Other",
        };
        if let Some((_, sum)) = sums.iter_mut().find(|sum| sum.0 == kind) {
            *sum += section.file_range().map_or(0, |(_, bytes)| bytes);
        }
    }
    sums.into_iter().filter(|&(_, bytes)| bytes > 0).collect()
}
