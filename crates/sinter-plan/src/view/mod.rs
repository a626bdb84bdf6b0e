//! The program as one partition sees it, with the Plan's decisions applied.

mod assembly;
mod symbols;

use crate::{Partition, Plan};
use sinter_link::store::Store;
use sinter_link::{Id, NamedMetadata, Selection, Symbol};

/// Named metadata that describes code, and so goes wherever its module's code does.
const FOLLOWS_CODE: [&[u8]; 3] = [b"llvm.ident", b"llvm.errno.tbaa", b"llvm.pseudo_probe_desc"];

pub struct View<'v> {
    pub plan: &'v Plan<'v>,
    pub partition: &'v Partition,
    pub roots: Vec<Id>,
    /// The symbols that the worker must find.
    pub named: Vec<Id>,
}

impl Selection for View<'_> {
    fn roots(&self) -> &[Id] {
        &self.roots
    }

    fn named(&self) -> &[Id] {
        &self.named
    }

    fn symbol(&self, id: Id, store: &mut Store<'_>) -> Option<Symbol<'_>> {
        Some(self.form(id, store))
    }

    fn stand_in(&self, id: Id) -> Id {
        self.plan.improvements.stand_ins[id]
    }

    fn revise(&self, id: Id, store: &mut Store<'_>) -> Option<Id> {
        self.plan
            .debug_info
            .revise(self.plan.analysis.program, self.partition.number, id, store)
    }

    fn named_metadata(&self, _: &mut Store<'_>) -> Vec<NamedMetadata> {
        let program = self.plan.analysis.program;
        let origins = self
            .partition
            .own
            .iter()
            .chain(&self.partition.copies)
            .map(|&id| program.symbol(id).origin.module);
        let mut with_code: Vec<u32> = origins
            .chain(self.partition.modules.iter().copied())
            .collect();
        with_code.sort_unstable();
        with_code.dedup();

        let follows_code = |list: &NamedMetadata| FOLLOWS_CODE.contains(&list.name.as_slice());
        let mut lists = program.named_metadata(self.partition.modules.iter().copied());
        lists.retain(|list| {
            !follows_code(list)
                && ![NamedMetadata::FLAGS, NamedMetadata::UNITS].contains(&&list.name[..])
        });
        lists.extend(
            program
                .named_metadata(with_code.into_iter())
                .into_iter()
                .filter(follows_code),
        );
        let units = &self.plan.debug_info.rooted_units[self.partition.number as usize];
        for (name, nodes) in [
            (NamedMetadata::FLAGS, &self.partition.flags),
            (NamedMetadata::UNITS, units),
        ] {
            lists.extend((!nodes.is_empty()).then(|| NamedMetadata {
                name: name.to_vec(),
                nodes: nodes.clone(),
            }));
        }
        lists
    }

    fn assembly(&self) -> Vec<u8> {
        self.module_assembly()
    }

    fn source_name(&self) -> &[u8] {
        b"ld-temp.o"
    }
}
