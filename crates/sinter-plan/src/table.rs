//! A side table with an entry for each symbol.

use rayon::prelude::*;
use sinter_link::{Id, Program};
use std::ops::{Index, IndexMut};

#[derive(Debug, Clone)]
pub struct PerSymbol<T> {
    first: usize,
    entries: Vec<T>,
}

impl<T> PerSymbol<T> {
    pub fn from_vec(program: &Program<'_>, entries: Vec<T>) -> Self {
        Self {
            first: program.symbol_end() - entries.len(),
            entries,
        }
    }

    pub fn filled(program: &Program<'_>, value: T) -> Self
    where
        T: Clone,
    {
        Self::from_vec(program, vec![value; program.symbol_ids().len()])
    }

    /// Computes the entries in parallel.
    pub fn compute(program: &Program<'_>, entry: impl Fn(Id) -> T + Sync + Send) -> Self
    where
        T: Send,
    {
        let ids: Vec<Id> = program.symbol_ids().collect();
        Self::from_vec(program, ids.into_par_iter().map(entry).collect())
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.entries
    }
}

impl<T> Index<Id> for PerSymbol<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        &self.entries[id.index() - self.first]
    }
}

impl<T> IndexMut<Id> for PerSymbol<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.entries[id.index() - self.first]
    }
}
