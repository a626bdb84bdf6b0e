//! Collects the pieces of appending globals, such as the list of constructors.

use super::Resolver;
use crate::Result;
use crate::module::Origin;
use sinter_bitcode::schema::global::{Kind, Linkage, UnnamedAddress};

/// One input's piece of an appending global.
#[derive(Debug, Clone)]
pub struct Part {
    pub origin: Origin,
    /// The positions of the elements that are left out, in order.
    pub dropped: Vec<usize>,
}

impl Resolver<'_, '_> {
    pub(super) fn check_appending(&self, placed: Option<u32>, entry: u32) -> Result<()> {
        let properties = |entry: u32| {
            let super::Entry { head, origin, .. } = *self.entry(entry);
            let module = self.module(origin);
            let section = module.globals[origin.index as usize]
                .section
                .checked_sub(1)
                .map(|at| &module.sections[at as usize]);
            let unnamed = head.unnamed_address == UnnamedAddress::Everywhere;
            (
                head.linkage,
                (
                    head.constant,
                    head.alignment,
                    head.visibility,
                    unnamed,
                    head.address_space,
                    section,
                ),
            )
        };
        if self.entry(entry).head.kind != Kind::Variable {
            return Err(self.conflict(
                placed.unwrap_or(entry),
                entry,
                "only a variable can be appended to",
            ));
        }
        let Some(placed) = placed.filter(|&placed| self.entry(placed).head.defined) else {
            return Ok(());
        };
        match (properties(placed), properties(entry)) {
            ((Linkage::Appending, old), (Linkage::Appending, new)) if old == new => Ok(()),
            ((Linkage::Appending, _), (Linkage::Appending, _)) => Err(self.conflict(
                placed,
                entry,
                "appending variables differ in constness, alignment, visibility, unnamed_addr, address space or section",
            )),
            _ => Err(self.conflict(placed, entry, "only one of them has appending linkage")),
        }
    }

    /// Adds the pieces of `entry`, which has been placed or merged, and requires their contents.
    pub(super) fn append(&mut self, entry: u32, origin: Origin) -> Result<()> {
        let slot = self.current(entry);
        let mut parts = self.parts.remove(&entry).unwrap_or_else(|| {
            vec![Part {
                origin,
                dropped: Vec::new(),
            }]
        });
        let name = self.names.text(self.entry(slot).name);
        for part in &mut parts {
            let (number, module) = (part.origin.module, self.module(part.origin));
            let Some(initializer) =
                module.globals[part.origin.index as usize].operands[0].checked_sub(1)
            else {
                continue;
            };
            // What was dropped inside an archive stays out when the archive is linked.
            let dropped_before = std::mem::take(&mut part.dropped);
            for (position, &element) in module.parts_of(initializer).iter().enumerate() {
                if dropped_before.binary_search(&position).is_ok() {
                    part.dropped.push(position);
                    continue;
                }
                // A constructor with a key runs only if the key's definition beside it is linked.
                if matches!(name, b"llvm.global_ctors" | b"llvm.global_dtors")
                    && let Some(key) = module
                        .parts_of(element)
                        .get(2)
                        .and_then(|&key| module.base_global(key))
                    && (!module.globals[key as usize].head.defined
                        || self.require_own_definition(number, key)?.is_some())
                {
                    part.dropped.push(position);
                    continue;
                }
                let went_with_its_group = |global: u32| {
                    let entry = self.entry(self.entry_of(number, global));
                    entry.barred && entry.head.linkage.is_local()
                };
                if matches!(name, b"llvm.used" | b"llvm.compiler.used")
                    && module.base_global(element).is_some_and(went_with_its_group)
                {
                    part.dropped.push(position);
                    continue;
                }
                self.require_value(number, element)?;
                if let (b"llvm.used", Some(global)) = (name, module.base_global(element)) {
                    let used = self.current(self.entry_of(number, global));
                    self.entry_mut(used).used = true;
                }
            }
        }
        self.parts.entry(slot).or_default().append(&mut parts);
        Ok(())
    }
}
