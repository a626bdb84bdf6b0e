//! Binds each input global to its symbol, through a cast where their pointer types differ.

use super::types::Classes;
use super::{Seeds, symbol_id};
use crate::Id;
use crate::module::{Module, Origin};
use crate::names::Names;
use crate::resolve::{Resolution, Resolved};
use crate::store::{Operand, Store};
use hashbrown::HashMap;
use rayon::prelude::*;
use sinter_bitcode::codes::{cast, constant, ty};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::Kind;

/// An intrinsic can't be cast. If one name is declared with two types, because a struct's name is
/// part of it, each gets a symbol. LLVM gives them their proper names when it reads them.
pub fn split_intrinsics(
    modules: &[Module<'_>],
    names: &Names<'_>,
    classes: &Classes,
    resolution: &mut Resolution,
) {
    let class = |origin: Origin| {
        let module = origin.module as usize;
        classes.of_module[module][modules[module].globals[origin.index as usize].ty as usize]
    };
    let Resolution {
        symbols, bindings, ..
    } = resolution;
    let is_intrinsic = |symbol: &Resolved| {
        !symbol.head.defined
            && symbol.head.kind == Kind::Function
            && names.text(symbol.name).starts_with(b"llvm.")
    };
    let intrinsics: Vec<bool> = symbols.iter().map(is_intrinsic).collect();
    let mut variants = HashMap::new();
    for (module, bindings) in (0..).zip(bindings) {
        for (index, binding) in (0..).zip(bindings.iter_mut().flatten()) {
            let origin = Origin { module, index };
            if let Some(symbol) = binding.filter(|&symbol| intrinsics[symbol as usize])
                && class(origin) != class(symbols[symbol as usize].origin)
            {
                *binding = Some(*variants.entry((symbol, class(origin))).or_insert_with(|| {
                    symbols.push(Resolved {
                        origin,
                        optional: true,
                        ..symbols[symbol as usize]
                    });
                    symbols.len() as u32 - 1
                }));
            }
        }
    }
}

pub fn bind_globals(
    modules: &[Module<'_>],
    resolution: &Resolution,
    seeds: &mut [Seeds],
    store: &mut Store<'_>,
) {
    let typed = modules.iter().any(|module| module.types.has_typed_pointers);
    // The pointee, if pointers have one, and the address space.
    let pointer = |origin: Origin| {
        let global = &modules[origin.module as usize].globals[origin.index as usize];
        (
            typed.then(|| seeds[origin.module as usize].types[global.ty as usize]),
            global.head.address_space,
        )
    };
    let all_plain = !typed
        && modules.par_iter().all(|module| {
            module
                .globals
                .iter()
                .all(|global| global.head.address_space == 0)
        });
    let mut casts = HashMap::new();
    let mut bind = |origin: Origin, symbol: Option<u32>| {
        let Some(symbol) = symbol else {
            return Id::ABSENT;
        };
        if all_plain {
            return symbol_id(symbol);
        }
        let (wanted, actual) = (
            pointer(origin),
            pointer(resolution.symbols[symbol as usize].origin),
        );
        if wanted == actual {
            return symbol_id(symbol);
        }
        *casts.entry((symbol, wanted)).or_insert_with(|| {
            let [to, from] = [wanted, actual].map(|(pointee, space)| {
                let space = Operand::Number(space.into());
                Operand::Required(match pointee {
                    Some(pointee) => store.add(
                        Space::Type,
                        ty::TYPED_POINTER,
                        &[Operand::Required(Id::at(pointee as usize)), space],
                    ),
                    None => store.add(Space::Type, ty::POINTER, &[space]),
                })
            });
            let opcode = if wanted.1 == actual.1 {
                cast::BITCAST
            } else {
                cast::ADDRESS_SPACE
            };
            store.add(
                Space::Value,
                constant::CAST,
                &[
                    to,
                    Operand::Number(opcode.into()),
                    from,
                    Operand::Required(symbol_id(symbol)),
                ],
            )
        })
    };
    let mut bind_module = |module: u32, bindings: &[Option<u32>]| -> Vec<u32> {
        (0..)
            .zip(bindings)
            .map(|(index, &symbol)| bind(Origin { module, index }, symbol).index() as u32)
            .collect()
    };
    let bound: Vec<Vec<u32>> = (0..)
        .zip(&resolution.bindings)
        .map(|(module, bindings)| bind_module(module, bindings.as_deref().unwrap_or_default()))
        .collect();
    seeds
        .iter_mut()
        .zip(bound)
        .for_each(|(seeds, globals)| seeds.globals = globals);
}
