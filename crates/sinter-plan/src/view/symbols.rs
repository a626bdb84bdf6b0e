//! The form that each symbol has in a partition.

use super::View;
use crate::inlining::Travel;
use crate::plan::{Analysis, Improvements};
use crate::{Plan, attributes, lists};
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Kind, Linkage, UnnamedAddress, Visibility};
use sinter_link::store::{Operand, Store};
use sinter_link::{Id, Symbol};

impl View<'_> {
    pub(super) fn form(&self, id: Id, store: &mut Store<'_>) -> Symbol<'_> {
        let mut symbol = self.plan.analysis.program.symbol(id).clone();
        if symbol.head.linkage == Linkage::Appending {
            self.revise_list(id, &mut symbol, store);
            return symbol;
        }
        if self.plan.improvements.constants.never_called[id] {
            make_absent(&mut symbol, store);
            return symbol;
        }
        self.apply_decisions(id, &mut symbol, store);
        if symbol.head.defined && self.plan.layout.homes[id] != Some(self.partition.number) {
            self.make_foreign(id, &mut symbol, store);
        }
        symbol
    }

    /// Gives a symbol the name, linkage and attributes that it has in all partitions.
    fn apply_decisions(&self, id: Id, symbol: &mut Symbol<'_>, store: &mut Store<'_>) {
        let Plan {
            analysis:
                Analysis {
                    program,
                    facts,
                    standings,
                    liveness,
                    ..
                },
            improvements,
            layout,
            ..
        } = self.plan;
        let Improvements {
            constants,
            effects,
            travels,
            ..
        } = improvements;
        let (standing, head) = (standings[id], &mut symbol.head);
        head.dso_local |= standing.is_final;
        head.constant |= constants.unchanged[id];
        if standing.is_redefined && head.kind == Kind::Function {
            symbol.attributes = attributes::without_inferred(store, symbol.attributes);
        }
        if !head.provides_symbol() {
            return;
        } else if standing.is_external {
            head.linkage = match head.linkage {
                _ if standing.is_redefined => Linkage::Weak,
                Linkage::LinkOnce => Linkage::Weak,
                Linkage::LinkOnceOdr => Linkage::WeakOdr,
                other => other,
            };
        } else {
            if head.unnamed_address == UnnamedAddress::InModule && !standing.is_root {
                head.unnamed_address = UnnamedAddress::Everywhere;
            }
            if layout.is_shared[id] && travels[id] != Travel::AsClone {
                (
                    head.linkage,
                    head.visibility,
                    head.dso_local,
                    head.dll_storage,
                ) = (Linkage::External, Visibility::Hidden, true, 0);
            } else if head.linkage != Linkage::Private {
                head.make_local(Linkage::Internal);
            }
        }
        // The linker has chosen among groups, so one with a single member has nothing left to say.
        if !self.plan.relocatable && liveness.fellows(program, id).is_none() {
            symbol.comdat = None;
        }
        if let Some(name) = self.plan.promoted.get(&id) {
            symbol.rename(name.clone());
        } else if head.linkage == Linkage::Private
            && head.constant
            && !standing.is_root
            && symbol.comdat.is_none()
        {
            // Literals are numbered through their file, and an edit would renumber them.
            symbol.rename(Vec::new());
        }
        if let Some(effects) = effects[id] {
            symbol.attributes = Some(effects.apply(store, symbol.attributes, &facts[id].traits));
        }
    }

    fn revise_list(&self, id: Id, symbol: &mut Symbol<'_>, store: &mut Store<'_>) {
        let program = self.plan.analysis.program;
        if let Some((_, elements)) = self.plan.used_lists[self.partition.number as usize]
            .iter()
            .find(|(list, _)| *list == id)
        {
            lists::set_elements(store, symbol, elements);
        } else if lists::is_constructor_list(symbol) {
            let element = |(element, key): (Id, Option<Id>)| match key {
                Some(key) if !program.symbol(key).head.provides_symbol() => None,
                Some(_) if !self.plan.relocatable => lists::without_key(store, element),
                _ => Some(element),
            };
            let elements: Vec<Id> = lists::constructors(program, id)
                .filter_map(element)
                .collect();
            lists::set_elements(store, symbol, &elements);
            // Otherwise LLVM runs the constructors that it can at link time, ahead of earlier ones
            // whose code is in other partitions.
            symbol.head.externally_initialized |= self.plan.partitions().len() > 1;
        }
    }

    /// Makes a definition from elsewhere a copy or a declaration.
    fn make_foreign(&self, id: Id, symbol: &mut Symbol<'_>, store: &mut Store<'_>) {
        let Plan {
            analysis,
            improvements,
            debug_info,
            promoted,
            ..
        } = self.plan;
        symbol.comdat = None;
        if self.binds_only_at_home(id) {
            symbol.head.dso_local = false;
        }
        symbol.attachments = symbol
            .attachments
            .iter()
            .copied()
            .filter(|&(_, node)| debug_info.follows_declaration(node))
            .collect();
        if !self.partition.copies.contains(&id) {
            symbol.declare(store);
            if let (Kind::Function, Some(subprogram), false) = (
                symbol.head.kind,
                analysis.facts[id].subprogram,
                promoted.contains_key(&id),
            ) {
                symbol.attachments = debug_info
                    .declare_function(subprogram, store)
                    .into_iter()
                    .collect();
            }
        } else if improvements.travels[id] != Travel::AsClone {
            symbol.head.linkage = Linkage::AvailableExternally;
            if symbol.head.kind == Kind::Variable {
                forbid_merging(symbol, store);
            }
        }
    }

    /// With `-fno-semantic-interposition`, code reaches an exported definition through a local
    /// label, which other objects don't have.
    fn binds_only_at_home(&self, id: Id) -> bool {
        let Analysis {
            program, standings, ..
        } = &self.plan.analysis;
        let head = program.symbol(id).head;
        let may_be_library = || {
            !self.plan.relocatable
                || self.plan.analysis.has_flag(b"PIC Level") && !self.plan.layout.is_pie
        };
        standings[id].is_external
            && !standings[id].is_final
            && head.provides_symbol()
            && head.visibility == Visibility::Default
            && may_be_library()
    }
}

/// LLVM removes most calls that can't run, and the linker resolves the rest to nothing.
fn make_absent(symbol: &mut Symbol<'_>, store: &mut Store<'_>) {
    symbol.declare(store);
    symbol.rename([symbol.name(), b".never_called"].concat());
    symbol.attachments = Box::default();
    let head = &mut symbol.head;
    (head.linkage, head.visibility) = (Linkage::ExternalWeak, Visibility::Hidden);
    (head.dso_local, head.dll_storage, symbol.comdat) = (false, 0, None);
}

/// LLVM would replace an equal constant with the copy, and raise the alignment of the copy alone.
/// It leaves alone a constant with metadata that it doesn't know.
fn forbid_merging(copy: &mut Symbol<'_>, store: &mut Store<'_>) {
    let name = b"sinter.copy".map(|letter| Operand::Number(letter.into()));
    let mark = (
        store.add(Space::MetadataKind, metadata::KIND, &name),
        store.add_tuple([]),
    );
    copy.attachments = copy.attachments.iter().copied().chain([mark]).collect();
}
