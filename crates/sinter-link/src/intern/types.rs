//! Merges the types of all modules.
//!
//! Two types are one if their records agree and their operands are one; a named struct's name
//! counts, less its numeric suffix. An opaque struct is the first struct defined with its name.
//! That is a single bottom-up pass, unless types can be recursive (they can with typed pointers).
//! Then references to named structs use the classes of the round before, starting from one class,
//! and rounds repeat until no class splits.

use crate::module::{Module, Type};
use crate::store::{Operand, Store};
use crate::{Error, Id, Result};
use hashbrown::HashMap;
use rayon::prelude::*;
use sinter_bitcode::codes::ty;
use sinter_bitcode::schema::{Space, tables};
use xxhash_rust::xxh3::xxh3_128;

const ROUND_LIMIT: usize = 250;

/// A module and one of its types.
type Place = (usize, usize);

#[derive(Debug, Default)]
pub struct Classes {
    /// For each module, the class of each type.
    pub of_module: Vec<Vec<u32>>,
    first_of_class: Vec<Place>,
}

pub fn classify(modules: &[Module<'_>], loaded: &[bool]) -> Result<Classes> {
    let definitions = definitions_of_opaque(modules, loaded);
    let definition = |ty: Type<'_>| {
        (ty.code == ty::OPAQUE)
            .then(|| *definitions.get(ty.name)?)
            .flatten()
    };
    let recursive = modules.iter().any(|module| module.types.has_typed_pointers);
    let mut classes = Classes::default();
    for _ in 0..ROUND_LIMIT {
        let class_before = |(module, index): Place| {
            classes
                .of_module
                .get(module)
                .map_or(0, |classes| classes[index])
        };
        let digest_module = |(number, module): (usize, &Module<'_>)| {
            let mut digests: Vec<u128> = Vec::with_capacity(module.types.len());
            let mut key: Vec<u8> = Vec::with_capacity(256);
            let mut lagged = false;
            for ty in module.types.iter().filter(|_| loaded[number]) {
                key.clear();
                key.extend(
                    [
                        ty.code as u64,
                        ty.name.len() as u64,
                        ty.operands.len() as u64,
                    ]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
                );
                key.extend(ty.name);
                for operand in operands(ty) {
                    match operand {
                        Err(number) => key.extend(number.to_le_bytes()),
                        Ok(index) => {
                            let target = module.types.get(index);
                            let lags = index >= digests.len()
                                || target.code == ty::OPAQUE
                                || recursive && target.is_named_struct();
                            lagged |= lags;
                            let digest = if lags {
                                class_before(definition(target).unwrap_or((number, index))).into()
                            } else {
                                digests[index]
                            };
                            key.extend(digest.to_le_bytes());
                        }
                    }
                }
                digests.push(xxh3_128(&key));
            }
            (digests, lagged)
        };
        let (digests, lagged): (Vec<Vec<u128>>, Vec<bool>) =
            modules.par_iter().enumerate().map(digest_module).unzip();
        let count_before = classes.first_of_class.len();
        classes = number(digests);
        if !lagged.contains(&true) || classes.first_of_class.len() == count_before {
            let merged = |&(module, index): &Place| definition(modules[module].types.get(index));
            let redirects: Vec<Option<u32>> = classes
                .first_of_class
                .iter()
                .map(|first| merged(first).map(|(module, index)| classes.of_module[module][index]))
                .collect();
            for class in classes.of_module.iter_mut().flatten() {
                *class = redirects[*class as usize].unwrap_or(*class);
            }
            return Ok(classes);
        }
    }
    let deepest = classes.first_of_class.last().map_or(0, |place| place.0);
    Err(Error::in_file(
        modules[deepest].name,
        format_args!("struct types differ only deeper than the limit of {ROUND_LIMIT} levels"),
    ))
}

/// Each operand of a type: the index of another type, or else a plain number.
fn operands(ty: Type<'_>) -> impl Iterator<Item = std::result::Result<usize, u64>> {
    let (mut first, mut count) = (usize::MAX, 0);
    tables::type_fields(ty.code, ty.operands, |field| {
        (first, count) = (first.min(field.at), count + 1)
    })
    .expect("checked when parsed");
    ty.operands.iter().enumerate().map(move |(at, &operand)| {
        if at >= first && at - first < count {
            Ok(operand as usize)
        } else {
            Err(operand)
        }
    })
}

/// For each name that some opaque struct has, the first struct defined with it.
fn definitions_of_opaque<'m>(
    modules: &'m [Module<'_>],
    loaded: &[bool],
) -> HashMap<&'m [u8], Option<Place>> {
    let named = |code: u32| {
        let modules = modules
            .iter()
            .enumerate()
            .filter(|(number, _)| loaded[*number]);
        let types = modules.flat_map(|(number, module)| {
            module
                .types
                .iter()
                .enumerate()
                .map(move |(index, ty)| (ty, (number, index)))
        });
        types.filter(move |(ty, _)| ty.code == code && !ty.name.is_empty())
    };
    let mut definitions: HashMap<&[u8], Option<Place>> =
        named(ty::OPAQUE).map(|(ty, _)| (ty.name, None)).collect();
    if !definitions.is_empty() {
        for (ty, place) in named(ty::NAMED_STRUCT) {
            definitions
                .get_mut(ty.name)
                .map(|first| first.get_or_insert(place));
        }
    }
    definitions
}

fn number(digests: Vec<Vec<u128>>) -> Classes {
    let mut numbers: HashMap<u128, u32> = HashMap::new();
    let mut classes = Classes::default();
    for (module, digests) in digests.into_iter().enumerate() {
        let class = |(index, &digest): (usize, &u128)| {
            *numbers.entry(digest).or_insert_with(|| {
                classes.first_of_class.push((module, index));
                classes.first_of_class.len() as u32 - 1
            })
        };
        let of_module = digests.iter().enumerate().map(class).collect();
        classes.of_module.push(of_module);
    }
    classes
}

impl Classes {
    /// Stores each class, and returns the id of each module's types.
    pub fn into_store(mut self, modules: &[Module<'_>], store: &mut Store<'_>) -> Vec<Vec<u32>> {
        let first_id = store.end() as u32;
        self.of_module
            .iter_mut()
            .flatten()
            .for_each(|class| *class += first_id);
        let mut record = Vec::new();
        for (module, index) in self.first_of_class {
            let ty = modules[module].types.get(index);
            record.clear();
            if has_name(ty.code) {
                record.push(Operand::Number(ty.name.len() as u64));
                record.extend(ty.name.iter().map(|&letter| Operand::Number(letter.into())));
            }
            let reference =
                |index: usize| Operand::Required(Id::at(self.of_module[module][index] as usize));
            record.extend(
                operands(ty).map(|operand| operand.map_or_else(Operand::Number, reference)),
            );
            store.add(Space::Type, ty.code, &record);
        }
        self.of_module
    }
}

pub fn has_name(code: u32) -> bool {
    matches!(code, ty::OPAQUE | ty::NAMED_STRUCT | ty::TARGET)
}
