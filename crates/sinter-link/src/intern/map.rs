//! What each index of a module stands for in the program.

use crate::Id;
use sinter_bitcode::schema::Space;

/// Marks a metadata node that stays in its function. The rest is its position among such nodes.
pub const LOCAL: u32 = 1 << 31;

/// One slot for each entry of each table, with the metadata of the linked bodies at the end.
#[derive(Debug, Default)]
pub struct ModuleMap {
    pub(super) slots: Vec<u32>,
    /// The first slot and the length of each table.
    pub(super) tables: [(u32, u32); Space::ALL.len()],
    /// The same for the metadata of each body.
    pub(super) bodies: Vec<(u32, u32)>,
}

impl ModuleMap {
    /// The slot of an index, as seen from a body whose metadata has the slots `body`.
    #[inline(always)]
    pub(super) fn slot(&self, space: Space, index: u64, body: (u32, u32)) -> Option<u32> {
        let (first, length) = self.tables[space as usize];
        match index.checked_sub(length.into()) {
            None => Some(first + index as u32),
            Some(beyond) if space == Space::Metadata && beyond < body.1.into() => {
                Some(body.0 + beyond as u32)
            }
            Some(_) => None,
        }
    }

    pub fn body(&self, index: usize) -> (u32, u32) {
        self.bodies[index]
    }

    /// An id, a [`LOCAL`] node, or zero for what nothing reaches.
    #[inline(always)]
    pub fn raw(&self, space: Space, index: u32, body: (u32, u32)) -> u32 {
        self.slot(space, index.into(), body)
            .map_or(0, |slot| self.slots[slot as usize])
    }

    /// The id of a module-level entry that the program reaches.
    pub fn id(&self, space: Space, index: u32) -> Id {
        Id::new(self.raw(space, index, (0, 0))).expect("interning reached it")
    }

    /// The same, for a reference that holds the index plus one.
    pub fn optional(&self, space: Space, reference: u32) -> Option<Id> {
        reference.checked_sub(1).map(|index| self.id(space, index))
    }
}
