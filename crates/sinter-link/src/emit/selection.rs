//! What to write, and in what form.

use crate::store::Store;
use crate::{Id, Program, Symbol};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamedMetadata {
    pub name: Vec<u8>,
    pub nodes: Vec<Id>,
}

impl NamedMetadata {
    pub const FLAGS: &[u8] = b"llvm.module.flags";
    pub const UNITS: &[u8] = b"llvm.dbg.cu";
}

/// A view of the program. The `store` that a method is given takes any new records it needs.
///
/// Metadata keeps no symbol alive: where it mentions one that nothing else in the output does, it
/// gets null, or poison in a debug record. Each compile unit that is reached gets listed.
pub trait Selection: Sync {
    /// The symbols to write first. Any other is written if something refers to it.
    fn roots(&self) -> &[Id];

    /// The roots whose names in the output are wanted. One that has no name gets one.
    fn named(&self) -> &[Id] {
        &[]
    }

    /// The form of a symbol in the output, if it isn't the program's. It may be a declaration.
    fn symbol(&self, _id: Id, _store: &mut Store<'_>) -> Option<Symbol<'_>> {
        None
    }

    /// The symbol that references to `id` go to. It must stand for itself.
    fn stand_in(&self, id: Id) -> Id {
        id
    }

    /// A distinct node to write in place of the distinct node `id`.
    fn revise(&self, _id: Id, _store: &mut Store<'_>) -> Option<Id> {
        None
    }

    fn named_metadata(&self, store: &mut Store<'_>) -> Vec<NamedMetadata>;

    fn assembly(&self) -> Vec<u8>;

    fn source_name(&self) -> &[u8];
}

/// The whole program, as it is.
#[derive(Debug)]
pub struct Everything<'p> {
    program: &'p Program<'p>,
    roots: Vec<Id>,
}

impl Program<'_> {
    pub fn everything(&self) -> Everything<'_> {
        Everything {
            program: self,
            roots: self
                .symbol_ids()
                .filter(|&id| !self.symbol(id).optional)
                .collect(),
        }
    }
}

impl Selection for Everything<'_> {
    fn roots(&self) -> &[Id] {
        &self.roots
    }

    fn named_metadata(&self, _: &mut Store<'_>) -> Vec<NamedMetadata> {
        self.program.named_metadata(self.program.loaded_modules())
    }

    fn assembly(&self) -> Vec<u8> {
        let mut text = Vec::new();
        self.program
            .loaded_modules()
            .for_each(|module| self.program.append_assembly(module, &mut text));
        text
    }

    /// LLVM derives the identity of local symbols in profiles from this, so it is `llvm-link`'s.
    fn source_name(&self) -> &[u8] {
        b"llvm-link"
    }
}
