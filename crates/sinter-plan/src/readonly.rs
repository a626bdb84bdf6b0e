//! Finds the variables that nothing ever writes.

use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use crate::table::PerSymbol;
use sinter_bitcode::schema::global::Kind;

/// A variable whose every use is a plain load keeps its initial value, and can be a constant.
/// One in a named section may be reached through the section's bounds.
pub fn find(analysis: &Analysis<'_>, fuel: &mut Fuel) -> PerSymbol<bool> {
    let Analysis {
        program, liveness, ..
    } = analysis;
    let mut never_written = PerSymbol::filled(program, false);
    for &id in &liveness.symbols {
        let symbol = program.symbol(id);
        never_written[id] = symbol.head.kind == Kind::Variable
            && symbol.head.provides_symbol()
            && !symbol.head.constant
            && !symbol.head.externally_initialized
            && symbol.head.sanitizer == 0
            && symbol.section.is_none()
            && symbol.attributes.is_none()
            && !liveness.escapes[id]
            && liveness.fellows(program, id).is_none()
            && fuel.allows(Decision::MakeReadOnly, id);
    }
    never_written
}
