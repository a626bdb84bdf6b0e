//! Finds the variables that may be moved into a shared page.

use crate::assembly::assembly_name;
use crate::lists;
use crate::partition::Layout;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::{constant, ty};
use sinter_bitcode::schema::global::{Kind, Linkage, UnnamedAddress};
use sinter_job::pages::{Area, Load};
use sinter_link::store::Store;
use sinter_link::{Id, Symbol};

/// A variable, or all the equal strings that the linker would make one.
#[derive(Debug, Clone)]
pub struct Item {
    pub area: Area,
    pub load: Load,
    /// The partition that alone has it, and so can decide about it after optimizing.
    pub private_to: Option<u32>,
    /// The partition of its first definition.
    pub home: u32,
}

#[derive(Debug)]
pub struct Items {
    pub list: Vec<Item>,
    numbers: PerSymbol<Option<u32>>,
}

impl Items {
    pub fn find(analysis: &Analysis<'_>, unchanged: &PerSymbol<bool>, layout: &Layout) -> Self {
        let Analysis {
            program, liveness, ..
        } = analysis;
        let mut fixed: HashSet<Id> = HashSet::new();
        for id in program.symbol_ids() {
            if lists::is_used_list(program.symbol(id)) {
                fixed.extend(lists::members(program, id).map(|(_, member)| member));
            }
            let tied = analysis.facts[id].edges.iter().filter(|edge| edge.is_tied);
            fixed.extend(tied.map(|edge| edge.target));
        }

        let mut items = Self {
            list: Vec::new(),
            numbers: PerSymbol::filled(program, None),
        };
        let mut strings: HashMap<Id, usize> = HashMap::new();
        for &id in liveness
            .symbols
            .iter()
            .filter(|&&id| !fixed.contains(&id) && can_move(analysis, id))
        {
            let symbol = program.symbol(id);
            let alignment = symbol
                .head
                .alignment
                .checked_sub(1)
                .and_then(|log| 1u64.checked_shl(log.into()));
            let load = alignment.and_then(|alignment| Load::of(program.size_of(id), alignment));
            let (Some(load), Some(home), Some(initializer)) =
                (load, layout.homes[id], symbol.operands[0])
            else {
                continue;
            };
            let area = match symbol.head.constant || unchanged[id] {
                true => Area::ReadOnly,
                false if is_blank(program.store(), initializer) => Area::Zeroed,
                false => Area::Data,
            };
            let private_to = (!layout.is_shared[id]).then_some(home);
            let next = items.list.len();
            let number = match is_literal(program.store(), symbol, load) {
                true => *strings.entry(initializer).or_insert(next),
                false => next,
            };
            match items.list.get_mut(number) {
                Some(item) => {
                    item.load.bytes = item.load.bytes.max(load.bytes);
                    item.private_to = private_to.filter(|_| item.private_to == private_to);
                }
                None => items.list.push(Item {
                    area,
                    load,
                    private_to,
                    home,
                }),
            }
            items.numbers[id] = Some(number as u32);
        }
        items
    }

    pub fn of(&self, id: Id) -> Option<usize> {
        self.numbers[id].map(|number| number as usize)
    }

    /// Their items stay in the list, but stand for nothing and take no room.
    pub fn remove(&mut self, variables: &HashSet<Id>) {
        for number in variables.iter().filter_map(|&id| self.numbers[id].take()) {
            self.list[number as usize].load = Load::default();
        }
    }
}

fn can_move(analysis: &Analysis<'_>, id: Id) -> bool {
    let Analysis {
        program,
        facts,
        standings,
        assembly,
        ..
    } = analysis;
    let (symbol, standing) = (program.symbol(id), standings[id]);
    let head = symbol.head;
    // A weak definition could still lose to one that code generation pulls out of an archive.
    let is_firm =
        matches!(head.linkage, Linkage::External | Linkage::Common) && standing.is_exact();
    head.kind == Kind::Variable
        && head.provides_symbol()
        && (is_firm || !standing.is_external)
        && head.linkage != Linkage::Appending
        && !head.externally_initialized
        && (head.thread_local, head.sanitizer, head.code_model, head.address_space) == (0, 0, 0, 0)
        && symbol.section.is_none()
        && symbol.attributes.is_none()
        && symbol.comdat.is_none()
        && !symbol.name().contains(&0)
        // Addresses in it would need relocations against other objects' local symbols.
        && facts[id].edges.is_empty()
        && !assembly.local_symbols.contains(&id)
        && !assembly.words.contains(assembly_name(symbol.name()))
        && !assembly.bound.contains(&id)
}

/// Whether LLVM puts it where the linker merges equal strings.
fn is_literal(store: &Store<'_>, symbol: &Symbol<'_>, load: Load) -> bool {
    let code = symbol.operands[0].and_then(|initializer| Some(store.get(initializer)?.code));
    let is_array = store
        .get(symbol.ty)
        .is_some_and(|record| record.code == ty::ARRAY);
    symbol.head.constant
        && symbol.head.linkage == Linkage::Private
        && symbol.head.unnamed_address == UnnamedAddress::Everywhere
        && (code == Some(constant::C_STRING)
            || code == Some(constant::NULL) && is_array && load.bytes == 1)
}

/// Whether it holds only zeros and undefined values.
fn is_blank(store: &Store<'_>, initializer: Id) -> bool {
    let (mut pending, mut seen) = (vec![initializer], HashSet::new());
    while let Some(id) = pending.pop() {
        match store.get(id).map(|record| record.code) {
            Some(constant::NULL | constant::UNDEF | constant::POISON) => {}
            Some(constant::AGGREGATE) => {
                pending.extend(store.values_in(id).filter(|&part| seen.insert(part)))
            }
            _ => return false,
        }
    }
    true
}
