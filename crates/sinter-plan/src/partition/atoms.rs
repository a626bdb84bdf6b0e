//! Groups the definitions that must be in one object file.

use crate::inlining::Travel;
use crate::lists;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use disjoint::DisjointSet;
use hashbrown::HashMap;
use sinter_bitcode::schema::global::Kind;
use sinter_link::Id;

/// This many operands of an initializer take about as long to compile as one instruction.
const DATA_PER_INSTRUCTION: u64 = 64;

#[derive(Debug, Default)]
pub struct Atom {
    pub symbols: Vec<Id>,
    /// The module whose assembly and named metadata are in it.
    pub module: Option<u32>,
    pub has_code: bool,
    /// In instructions.
    pub size: u64,
}

#[derive(Debug)]
pub struct Atoms {
    /// In input order, each module's own atom before its symbols'.
    pub list: Vec<Atom>,
    pub of_symbol: PerSymbol<Option<u32>>,
    pub of_module: Vec<u32>,
}

impl Atoms {
    pub fn find(analysis: &Analysis<'_>, travels: &PerSymbol<Travel>, relocatable: bool) -> Self {
        let Analysis {
            program,
            facts,
            liveness,
            ..
        } = analysis;
        let needs_home =
            |&id: &Id| program.symbol(id).head.provides_symbol() && travels[id] != Travel::AsClone;
        let symbols: Vec<Id> = liveness
            .symbols
            .iter()
            .copied()
            .filter(needs_home)
            .collect();
        let sets = join(analysis, &symbols, relocatable);

        let mut atoms = Self {
            list: Vec::new(),
            of_symbol: PerSymbol::filled(program, None),
            of_module: Vec::new(),
        };
        let mut numbers = vec![None; sets.len()];
        let mut number = |list: &mut Vec<Atom>, element: usize| {
            *numbers[sets.root_of(element)].get_or_insert_with(|| {
                list.push(Atom::default());
                list.len() as u32 - 1
            })
        };
        let mut symbols = symbols.into_iter().peekable();
        for module in 0..program.module_count() {
            let own = number(&mut atoms.list, program.symbol_end() + module as usize);
            atoms.list[own as usize].module.get_or_insert(module);
            atoms.of_module.push(own);
            while let Some(id) = symbols.next_if(|&id| program.symbol(id).origin.module == module) {
                let number = number(&mut atoms.list, id.index());
                atoms.of_symbol[id] = Some(number);
                let atom = &mut atoms.list[number as usize];
                atom.symbols.push(id);
                if program.symbol(id).head.kind == Kind::Function {
                    (atom.has_code, atom.size) = (true, atom.size + u64::from(facts[id].size));
                } else {
                    atoms.list[own as usize].size +=
                        u64::from(facts[id].size) / DATA_PER_INSTRUCTION;
                }
            }
        }
        atoms
    }

    pub fn total_size(&self) -> u64 {
        self.list.iter().map(|atom| atom.size).sum()
    }
}

/// The elements are the indexes of the symbols, and after them one for each module.
fn join(analysis: &Analysis<'_>, symbols: &[Id], relocatable: bool) -> DisjointSet {
    let Analysis {
        program,
        facts,
        liveness,
        assembly,
        ..
    } = analysis;
    let mut sets = DisjointSet::with_len(program.symbol_end() + program.module_count() as usize);
    let mut sections: HashMap<Id, Id> = HashMap::new();
    for &id in symbols {
        let symbol = program.symbol(id);
        let is_alias = matches!(symbol.head.kind, Kind::Alias | Kind::IFunc);
        let mut partners: Vec<Id> = facts[id]
            .edges
            .iter()
            .filter(|edge| edge.is_tied || is_alias)
            .map(|edge| edge.target)
            .collect();
        // Programs walk a section of their own as an array, in input order.
        if let (Kind::Variable, Some(section), None, true) = (
            symbol.head.kind,
            symbol.section,
            symbol.comdat,
            partners.is_empty(),
        ) {
            partners.push(*sections.entry(section).or_insert(id));
        }
        partners.extend(liveness.fellows(program, id).map(|fellows| fellows[0]));
        if relocatable && lists::is_constructor_list(symbol) {
            partners.extend(lists::constructors(program, id).filter_map(|(_, key)| key));
        }
        for partner in partners
            .into_iter()
            .filter(|&partner| program.symbol(partner).head.provides_symbol())
        {
            sets.join(id.index(), partner.index());
        }
        if assembly.bound.contains(&id) {
            sets.join(
                id.index(),
                program.symbol_end() + symbol.origin.module as usize,
            );
        }
    }
    sets
}
