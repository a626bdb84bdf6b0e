//! Finds the variables that could be constants, if no store turns out to change them.

use crate::plan::Analysis;
use crate::table::PerSymbol;
use sinter_bitcode::schema::global::{Kind, Linkage};

/// Every use of such a variable is a plain load, or a plain store to its very address.
/// One in a named section may be reached through the section's bounds.
pub fn candidates(analysis: &Analysis<'_>) -> PerSymbol<bool> {
    let Analysis {
        program,
        facts,
        standings,
        liveness,
        ..
    } = analysis;
    let mut candidates = PerSymbol::filled(program, false);
    for &id in &liveness.symbols {
        let symbol = program.symbol(id);
        candidates[id] = symbol.head.kind == Kind::Variable
            && symbol.head.provides_symbol()
            && symbol.head.linkage != Linkage::Appending
            && !symbol.head.constant
            && !symbol.head.externally_initialized
            && symbol.head.sanitizer == 0
            && symbol.section.is_none()
            && symbol.attributes.is_none()
            && !standings[id].is_root
            && liveness.fellows(program, id).is_none();
    }
    for edge in liveness.symbols.iter().flat_map(|&id| &facts[id].edges) {
        candidates[edge.target] &= !edge.escapes;
    }
    candidates
}
