//! What the world outside the bitcode may do with each symbol.

use crate::assembly::{Assembly, assembly_name};
use crate::fuel::{Decision, Fuel};
use crate::lists;
use crate::objects::Resolutions;
use crate::table::PerSymbol;
use hashbrown::HashSet;
use sinter_bitcode::schema::global::Linkage;
use sinter_link::Program;

#[derive(Debug, Default, Clone, Copy)]
pub struct Standing {
    /// It keeps its name and its linkage.
    pub is_external: bool,
    /// It has users that the bitcode doesn't show.
    pub is_root: bool,
    /// References bind inside the output.
    pub is_final: bool,
    /// References may get a definition that does something else.
    pub is_replaceable: bool,
    pub is_redefined: bool,
}

impl Standing {
    /// Whether this very definition is what all references get.
    pub fn is_exact(self) -> bool {
        (self.is_final || !self.is_external) && !self.is_redefined
    }
}

/// `keep` lists the names that something refers to in ways that the linker doesn't know of.
pub fn assess(
    program: &Program<'_>,
    resolutions: &Resolutions<'_>,
    keep: &[Vec<u8>],
    assembly: &Assembly,
    fuel: &mut Fuel,
) -> PerSymbol<Standing> {
    let keep: HashSet<&[u8]> = keep
        .iter()
        .chain(&assembly.words)
        .map(|name| assembly_name(name))
        .collect();
    let interposes = program
        .flag(b"SemanticInterposition")
        .and_then(|flag| program.metadata_integer(flag))
        .is_some_and(|on| on != 0);
    let mut standings = PerSymbol::compute(program, |id| {
        let symbol = program.symbol(id);
        if symbol.head.linkage.is_local() {
            return Standing {
                is_final: true,
                ..Standing::default()
            };
        }
        let known = resolutions[program.module(symbol.origin.module).input].get(symbol.name());
        let resolution = known.copied().unwrap_or_default();
        let is_external = known.is_none()
            || !symbol.head.provides_symbol()
            || resolution.visible_outside
            || resolution.redefined
            || keep.contains(assembly_name(symbol.name()));
        Standing {
            is_external,
            is_final: resolution.final_in_unit,
            is_redefined: resolution.redefined,
            ..Standing::default()
        }
    });
    for id in program.symbol_ids() {
        let (head, standing) = (program.symbol(id).head, &mut standings[id]);
        if !head.linkage.is_local() {
            standing.is_external = standing.is_external || !fuel.allows(Decision::Internalize, id);
        }
        standing.is_root = standing.is_external && head.provides_symbol();
        let is_weak = matches!(
            head.linkage,
            Linkage::Weak | Linkage::LinkOnce | Linkage::Common
        );
        let is_preemptible = interposes && !head.dso_local && !standing.is_final;
        standing.is_replaceable = !head.defined
            || standing.is_redefined
            || standing.is_external && (is_weak || is_preemptible);
    }
    for list in program
        .symbol_ids()
        .filter(|&id| lists::is_used_list(program.symbol(id)))
    {
        standings[list].is_root = false;
        lists::members(program, list).for_each(|(_, member)| standings[member].is_root = true);
    }
    assembly
        .local_symbols
        .iter()
        .for_each(|&id| standings[id].is_root = true);
    standings
}
