//! The program's symbols, with their references interned.

use super::Program;
use crate::error::quoted;
use crate::intern::{FIRST_SYMBOL, symbol_id};
use crate::module::{NESTING_LIMIT, Origin};
use crate::resolve::{Part, Resolution, Resolved};
use crate::store::{Operand, Store};
use crate::{Error, Id, Result};
use rayon::prelude::*;
use sinter_bitcode::codes::{constant, ty};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Head, Kind, Linkage};
use std::borrow::Cow;

/// The most elements that all appending globals together may leave implicit, as zero or undefined.
const IMPLICIT_ELEMENT_LIMIT: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Symbol<'a> {
    name: Cow<'a, [u8]>,
    /// The number of the name in the inputs, unless it has been changed.
    pub(crate) name_number: Option<u32>,
    pub head: Head,
    pub origin: Origin,
    pub ty: Id,
    pub attributes: Option<Id>,
    pub section: Option<Id>,
    pub collector: Option<Id>,
    /// An index into [`Program::comdats`].
    pub comdat: Option<u32>,
    /// The initializer, aliasee or resolver; or a function's prologue, prefix and personality.
    pub operands: [Option<Id>; 3],
    /// Kinds and nodes. A defined function's are in its body instead.
    pub attachments: Box<[(Id, Id)]>,
    /// It is linked for its own sake, not because something needs it.
    pub(crate) root: bool,
    /// It is written only if something refers to it.
    pub(crate) optional: bool,
}

impl Symbol<'_> {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// The caller must see to it that no other symbol in the same output has this name.
    pub fn rename(&mut self, name: Vec<u8>) {
        (self.name, self.name_number) = (name.into(), None);
    }

    pub fn is_intrinsic(&self) -> bool {
        self.head.kind == Kind::Function && !self.head.defined && self.name.starts_with(b"llvm.")
    }

    /// Turns a definition into the declaration that other modules would use for it.
    pub fn declare(&mut self, store: &Store<'_>) {
        if let Kind::Alias | Kind::IFunc = self.head.kind {
            let is_function = store.get_as(self.ty, Space::Type, ty::FUNCTION).is_some();
            self.head.kind = if is_function {
                Kind::Function
            } else {
                Kind::Variable
            };
            self.attachments = Box::default();
        }
        (self.head.defined, self.head.linkage) = (false, Linkage::External);
        (self.operands, self.comdat) = ([None; 3], None);
    }
}

impl<'a> Program<'a> {
    pub(super) fn make_symbols(&mut self, resolution: &Resolution) -> Result<()> {
        self.symbols = resolution
            .symbols
            .par_iter()
            .map(|resolved| self.make_symbol(resolved))
            .collect();
        for (index, resolved) in resolution
            .symbols
            .iter()
            .enumerate()
            .filter(|(_, resolved)| resolved.head.defined)
        {
            if let (Kind::Alias | Kind::IFunc, Some(&copy)) = (
                resolved.head.kind,
                resolution.alias_targets.get(&resolved.origin),
            ) {
                self.retarget_alias(index, symbol_id(copy));
            }
        }
        let mut implicit_left = IMPLICIT_ELEMENT_LIMIT;
        for (symbol, parts) in &resolution.parts {
            self.join_parts(symbol_id(*symbol), parts, &mut implicit_left)?;
        }
        for &(first, second) in &resolution.must_match {
            if self.initializer(first) != self.initializer(second) {
                return Err(self.clash(
                    first,
                    second,
                    "its comdat needs an exact match, but the initializers differ",
                ));
            }
        }
        Ok(())
    }

    fn make_symbol(&self, resolved: &Resolved) -> Symbol<'a> {
        let Resolved {
            head,
            origin,
            name,
            comdat,
            root,
            optional,
            is_copy,
        } = *resolved;
        let (module, map) = (
            &self.modules[origin.module as usize],
            &self.maps[origin.module as usize],
        );
        let global = &module.globals[origin.index as usize];
        let attachments = module
            .attachments_of(origin.index)
            .iter()
            .filter(|_| !is_copy && head.kind != Kind::Alias);
        let mut symbol = Symbol {
            name: self.names.text(name).into(),
            name_number: Some(name),
            head,
            origin,
            ty: map.id(Space::Type, global.ty),
            attributes: map.optional(Space::AttributeList, global.attributes),
            section: map.optional(Space::Section, global.section),
            collector: map.optional(Space::Collector, global.collector),
            comdat: comdat.filter(|_| matches!(head.kind, Kind::Variable | Kind::Function)),
            operands: global
                .operands
                .map(|operand| map.optional(Space::Value, if head.defined { operand } else { 0 })),
            attachments: attachments
                .map(|it| {
                    (
                        map.id(Space::MetadataKind, it.kind),
                        map.id(Space::Metadata, it.node),
                    )
                })
                .collect(),
            root,
            optional,
        };
        if global.head.defined && !head.defined {
            symbol.declare(&self.store);
        }
        symbol
    }

    /// Makes an alias name `copy`, with the same casts and offsets.
    fn retarget_alias(&mut self, index: usize, copy: Id) {
        let origin = self.symbols[index].origin;
        let module = &self.modules[origin.module as usize];
        let base = module
            .base_global(module.globals[origin.index as usize].operands[0] - 1)
            .expect("it has a copy");
        let old_target = self.maps[origin.module as usize].id(Space::Value, base);
        let inner = |&id: &Id| self.store.values_in(id).next().filter(|_| id != old_target);
        let chain: Vec<Id> = std::iter::successors(self.symbols[index].operands[0], inner)
            .take(NESTING_LIMIT)
            .collect();
        let rebuilt = chain.windows(2).rev().fold(copy, |new, pair| {
            self.store.add_changed(pair[0], |operands| {
                operands
                    .iter_mut()
                    .filter(|operand| operand.id() == Some(pair[1]))
                    .for_each(|operand| *operand = Operand::Required(new));
            })
        });
        self.symbols[index].operands[0] = Some(rebuilt);
    }

    fn initializer(&self, origin: Origin) -> Option<Id> {
        let operand =
            self.modules[origin.module as usize].globals[origin.index as usize].operands[0];
        self.maps[origin.module as usize].optional(Space::Value, operand)
    }

    fn clash(&self, first: Origin, second: Origin, cause: &str) -> Error {
        let [old, new] = [first, second].map(|origin| &self.modules[origin.module as usize]);
        let name = old.globals[first.index as usize].name.of(old.strtab);
        Error::new(format_args!(
            "{} in {} and {}: {cause}",
            quoted(name),
            old.name,
            new.name
        ))
    }

    /// Gives an appending symbol the elements of all its pieces.
    fn join_parts(&mut self, symbol: Id, parts: &[Part], implicit_left: &mut u64) -> Result<()> {
        let mut element_type = None;
        let mut elements = Vec::new();
        for Part { origin, dropped } in parts {
            let global = &self.modules[origin.module as usize].globals[origin.index as usize];
            let array = self.store.get_as(
                self.maps[origin.module as usize].id(Space::Type, global.ty),
                Space::Type,
                ty::ARRAY,
            );
            let shape = array.and_then(|array| {
                Some((
                    array.number(0)?,
                    array.reference(1)?,
                    self.initializer(*origin)?,
                ))
            });
            let (length, element, initializer) = shape.ok_or_else(|| {
                self.error_in(origin.module, "an appending global is not an array")
            })?;
            if *element_type.get_or_insert(element) != element {
                return Err(self.clash(
                    parts[0].origin,
                    *origin,
                    "appending variables have different element types",
                ));
            }
            let all =
                split_array(&mut self.store, initializer, element, length, implicit_left).ok_or_else(|| {
                    self.error_in(
                        origin.module,
                        format_args!("an appending global is not a list, or is past the limit of {IMPLICIT_ELEMENT_LIMIT} implicit elements"),
                    )
                })?;
            elements.extend(
                all.into_iter()
                    .enumerate()
                    .filter(|(at, _)| dropped.binary_search(at).is_err())
                    .map(|(_, id)| id),
            );
        }
        if let Some(element_type) = element_type {
            let (ty, initializer) = self.store.add_array(element_type, &elements);
            let symbol = &mut self.symbols[symbol.index() - FIRST_SYMBOL];
            (symbol.ty, symbol.operands[0]) = (ty, Some(initializer));
        }
        Ok(())
    }
}

/// The elements of an array constant, each as a constant of its own.
fn split_array(
    store: &mut Store<'_>,
    array: Id,
    element_type: Id,
    length: u64,
    implicit_left: &mut u64,
) -> Option<Vec<Id>> {
    let record = store.get(array)?;
    let (code, rest) = (record.code, record.operands().skip(1).collect::<Vec<_>>());
    let is_integer = store
        .get_as(element_type, Space::Type, ty::INTEGER)
        .is_some();
    match code {
        constant::AGGREGATE => rest.into_iter().map(Operand::id).collect(),
        constant::NULL | constant::UNDEF | constant::POISON => {
            *implicit_left = implicit_left.checked_sub(length)?;
            Some(vec![
                store.add(
                    Space::Value,
                    code,
                    &[Operand::Required(element_type)]
                );
                length as usize
            ])
        }
        constant::DATA | constant::STRING | constant::C_STRING => {
            let element = |operand| match operand {
                Operand::Number(bits) if is_integer => store.add_integer(element_type, bits as i64),
                _ => store.add(
                    Space::Value,
                    constant::FLOAT,
                    &[Operand::Required(element_type), operand],
                ),
            };
            Some(
                rest.into_iter()
                    .chain((code == constant::C_STRING).then_some(Operand::NULL))
                    .map(element)
                    .collect(),
            )
        }
        _ => None,
    }
}
