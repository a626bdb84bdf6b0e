//! Archives, objects with embedded bitcode, and a bitcode file's top level and symbol table.
#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use sinter_bitcode::symtab::SymbolTable;
use sinter_lto::files::{archive, embedded};

fuzz_target!(|bytes: &[u8]| {
    // A thin archive is left out: it would open whatever files it names.
    if bytes.starts_with(b"!<arch>\n") {
        for member in archive::members(Path::new("a"), bytes).unwrap_or_default() {
            look_inside(&member);
        }
    }
    look_inside(bytes);
});

fn look_inside(bytes: &[u8]) {
    let section = embedded::section(bytes, &embedded::BITCODE_SECTIONS);
    let section = section.ok().flatten().unwrap_or(bytes);
    let files = embedded::split_joined(section);
    let content = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte != 0).count();
    let kept: usize = files.iter().map(|file| content(file)).sum();
    assert_eq!(kept, content(section), "only padding may be dropped");
    for file in files {
        sinter_bitcode::llvm_major(file);
        if let Ok(Some(table)) = SymbolTable::read(file) {
            table.stub();
        }
    }
}
