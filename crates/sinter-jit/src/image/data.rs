//! The module that has the program's variables, its assembly and our runtime, but no function.

use anyhow::Result;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::{constant, ty};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Kind, Linkage, Visibility};
use sinter_link::store::{Operand, Store};
use sinter_link::{Id, NamedMetadata, Selection, Symbol};
use sinter_plan::lists;

use crate::jobs::{module_flags, renamed};
use crate::symbols::Symbols;

const INTEGER_TO_POINTER: u64 = 10;
/// In a block address, after its type and its function's type and name.
const BLOCK: usize = 3;

struct Data<'d> {
    symbols: &'d Symbols,
    roots: Vec<Id>,
    runtime: &'d str,
}

/// `runtime` is assembly.
pub fn data_module(symbols: &Symbols, runtime: &str) -> Result<Vec<u8>> {
    let roots = symbols.live().filter(|&id| is_data(symbols, id)).collect();
    Ok(sinter_link::emit(
        symbols.program,
        &Data {
            symbols,
            roots,
            runtime,
        },
    )?
    .into_vec())
}

fn is_data(symbols: &Symbols, id: Id) -> bool {
    symbols.program.symbol(id).head.provides_symbol() && symbols.stub_behind(id).is_none()
}

impl Selection for Data<'_> {
    fn roots(&self) -> &[Id] {
        &self.roots
    }

    fn symbol(&self, id: Id, store: &mut Store<'_>) -> Option<Symbol<'_>> {
        let (symbols, program) = (self.symbols, self.symbols.program);
        let mut symbol = renamed(symbols, id);
        let head = &mut symbol.head;
        if head.linkage == Linkage::Appending {
            let element = |(element, key): (Id, Option<Id>)| match key {
                Some(key) if !program.symbol(key).head.provides_symbol() => None,
                Some(key) if !is_data(symbols, key) => lists::without_key(store, element),
                _ => Some(element),
            };
            let elements: Vec<Id> = lists::constructors(program, id)
                .filter_map(element)
                .collect();
            lists::set_elements(store, &mut symbol, &elements);
            return Some(symbol);
        } else if head.linkage.is_local() {
            (head.linkage, head.visibility) = (Linkage::External, Visibility::Hidden);
        } else if head.linkage.is_link_once() {
            head.linkage = Linkage::Weak;
        }
        let is_dropped = |name: Id| {
            store
                .get(name)
                .is_some_and(|it| it.letters() == b"llvm.metadata")
        };
        symbol.section = symbol.section.filter(|&name| !is_dropped(name));
        if !is_data(symbols, id) {
            symbol.declare(store);
            symbol.attributes = None;
            if symbols.may_be_missing(id) {
                symbol.head.linkage = Linkage::ExternalWeak;
            }
        } else if symbols.has_labels_in_data && symbol.head.kind == Kind::Variable {
            let initializer = symbol.operands[0];
            symbol.operands[0] =
                initializer.map(|it| number_labels(store, it, &mut HashMap::new()));
        }
        Some(symbol)
    }

    fn named_metadata(&self, _: &mut Store<'_>) -> Vec<NamedMetadata> {
        module_flags(self.symbols.program)
    }

    fn assembly(&self) -> Vec<u8> {
        let (symbols, program) = (self.symbols, self.symbols.program);
        let mut own = Vec::new();
        (program.loaded_modules()).for_each(|module| program.append_assembly(module, &mut own));
        // Code will be in other objects than the labels that it knows from its module's assembly.
        let words: HashSet<&[u8]> = own
            .split(|&it| !it.is_ascii_alphanumeric() && !b"_.$".contains(&it))
            .collect();
        let mut text = self.runtime.as_bytes().to_vec();
        for slot in symbols
            .slots
            .iter()
            .filter(|slot| words.contains(&*slot.name))
        {
            if slot
                .id
                .is_some_and(|id| symbols.is_import(id) && !symbols.may_be_missing(id))
            {
                text.extend([b".globl ", &*slot.name, b"\n"].concat());
            }
        }
        [&text[..], &own].concat()
    }

    fn source_name(&self) -> &[u8] {
        b"sinter-run"
    }
}

/// Replaces the address of each label by the number that compiled code has for it.
fn number_labels(store: &mut Store<'_>, value: Id, done: &mut HashMap<Id, Id>) -> Id {
    if let Some(&known) = done.get(&value) {
        return known;
    }
    let label = store.get_as(value, Space::Value, constant::BLOCK_ADDRESS);
    if let Some((pointer, block)) = label.and_then(|it| it.reference(0).zip(it.number(BLOCK))) {
        let word = store.add(Space::Type, ty::INTEGER, &[Operand::Number(64)]);
        let number = store.add_integer(word, block as i64 + 1);
        let [pointer, word, number] = [pointer, word, number].map(Operand::Required);
        let operands = [pointer, Operand::Number(INTEGER_TO_POINTER), word, number];
        return store.add(Space::Value, constant::CAST, &operands);
    }
    let parts: Vec<Id> = store.values_in(value).collect();
    let changes = parts
        .into_iter()
        .map(|part| (part, number_labels(store, part, done)));
    let changes: HashMap<Id, Id> = changes.filter(|(old, new)| old != new).collect();
    let change = |operands: &mut Vec<Operand>| {
        for operand in operands {
            if let Some(&new) = operand.id().and_then(|old| changes.get(&old)) {
                *operand = Operand::Required(new);
            }
        }
    };
    let result = if changes.is_empty() {
        value
    } else {
        store.add_changed(value, change)
    };
    done.insert(value, result);
    result
}
