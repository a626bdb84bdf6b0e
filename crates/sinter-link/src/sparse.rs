//! A side table whose cost follows the ids that are used, not the size of the program.

use crate::Id;

const PAGE: usize = 1024;

/// Maps ids to numbers. All start as zero.
#[derive(Debug, Default)]
pub struct SparseMap {
    pages: Vec<Option<Box<[u32; PAGE]>>>,
}

impl SparseMap {
    #[inline(always)]
    pub fn get(&self, id: Id) -> u32 {
        match self.pages.get(id.index() / PAGE) {
            Some(Some(page)) => page[id.index() % PAGE],
            _ => 0,
        }
    }

    #[inline]
    pub fn set(&mut self, id: Id, value: u32) {
        let page = id.index() / PAGE;
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, || None);
        }
        self.pages[page].get_or_insert_with(|| Box::new([0; PAGE]))[id.index() % PAGE] = value;
    }

    /// Uses the map as a set. Returns whether `id` is new to it.
    #[inline]
    pub fn insert(&mut self, id: Id) -> bool {
        let new = self.get(id) == 0;
        if new {
            self.set(id, 1);
        }
        new
    }
}
