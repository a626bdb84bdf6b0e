//! LLVM's own appending lists: of constructors and destructors, and of symbols to keep.

use sinter_bitcode::codes::constant;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::Linkage;
use sinter_link::store::{Operand, Store};
use sinter_link::{Id, Program, Symbol};

/// In an element of a list of constructors, after its type, priority and function.
const KEY: usize = 3;

pub fn is_used_list(symbol: &Symbol<'_>) -> bool {
    symbol.head.linkage == Linkage::Appending
        && matches!(symbol.name(), b"llvm.used" | b"llvm.compiler.used")
}

pub fn is_constructor_list(symbol: &Symbol<'_>) -> bool {
    symbol.head.linkage == Linkage::Appending
        && matches!(symbol.name(), b"llvm.global_ctors" | b"llvm.global_dtors")
}

fn elements<'p>(program: &'p Program<'_>, list: Id) -> impl Iterator<Item = Id> + 'p {
    program.symbol(list).operands[0]
        .into_iter()
        .flat_map(|array| program.store().values_in(array))
}

/// The symbol that a value names, seen through a cast.
fn named_symbol(program: &Program<'_>, value: Id) -> Option<Id> {
    let id = program.store().values_in(value).next().unwrap_or(value);
    program.as_symbol(id).map(|_| id)
}

/// Each element of a list of used symbols, and the symbol that it names.
pub fn members<'p>(program: &'p Program<'_>, list: Id) -> impl Iterator<Item = (Id, Id)> + 'p {
    elements(program, list).filter_map(|element| Some((element, named_symbol(program, element)?)))
}

/// Each element of a list of constructors, and the symbol without which it is not to run.
pub fn constructors<'p>(
    program: &'p Program<'_>,
    list: Id,
) -> impl Iterator<Item = (Id, Option<Id>)> + 'p {
    let key = |element: Id| named_symbol(program, program.store().get(element)?.reference(KEY)?);
    elements(program, list).map(move |element| (element, key(element)))
}

/// Adds an element like `element` with no key. LLVM skips one whose key is in another object.
pub fn without_key(store: &mut Store<'_>, element: Id) -> Option<Id> {
    // A literal struct's operands are whether it is packed, then its fields.
    let key_type = store
        .get(store.get(element)?.reference(0)?)?
        .reference(KEY)?;
    let null = store.add(Space::Value, constant::NULL, &[Operand::Required(key_type)]);
    Some(store.add_changed(element, |operands| operands[KEY] = Operand::Required(null)))
}

/// Gives an appending symbol these elements in place of its own.
pub fn set_elements(store: &mut Store<'_>, symbol: &mut Symbol<'_>, elements: &[Id]) {
    if let Some(element_type) = store.get(symbol.ty).and_then(|array| array.reference(1)) {
        let (ty, array) = store.add_array(element_type, elements);
        (symbol.ty, symbol.operands[0]) = (ty, Some(array));
    }
}
