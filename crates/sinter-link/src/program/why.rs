//! Explains why a symbol is in the program.

use super::Program;
use crate::{Id, SparseMap};
use hashbrown::HashMap;
use sinter_bitcode::schema::Space;
use std::collections::VecDeque;

/// One step in a chain of references.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub symbol: String,
    pub file: String,
}

impl Program<'_> {
    /// The symbols and constants that a symbol or a constant refers to directly.
    pub fn references(&self, id: Id) -> impl Iterator<Item = Id> {
        let symbol = self.as_symbol(id);
        let uses = symbol
            .and_then(|_| self.body(id))
            .into_iter()
            .flat_map(|body| body.uses());
        let in_body = uses
            .filter(|used| used.space == Space::Value && !used.is_weak)
            .map(|used| used.id);
        symbol
            .into_iter()
            .flat_map(|symbol| symbol.operands)
            .flatten()
            .chain(in_body)
            .chain(self.store.values_in(id))
    }

    /// A shortest chain from a symbol that is kept for its own sake to the one named, or `None`
    /// if the program has no such symbol. A comdat or an archive member is kept whole, so where no
    /// reference leads to a symbol, a step goes to it from one of its fellows.
    pub fn why_live(&self, name: &[u8]) -> Option<Vec<Link>> {
        let named = self
            .symbol_ids()
            .filter(|&id| self.symbol(id).name() == name);
        let goal = named.min_by_key(|&id| self.symbol(id).head.linkage.is_local())?;
        let mut comdats: HashMap<u32, Vec<Id>> = HashMap::new();
        let mut modules: HashMap<u32, Vec<Id>> = HashMap::new();
        for (id, symbol) in self
            .symbol_ids()
            .map(|id| (id, self.symbol(id)))
            .filter(|(_, symbol)| symbol.head.defined)
        {
            symbol
                .comdat
                .into_iter()
                .for_each(|comdat| comdats.entry(comdat).or_default().push(id));
            if !symbol.head.linkage.is_local() {
                modules.entry(symbol.origin.module).or_default().push(id);
            }
        }

        // Each id that is reached maps to the symbol that led to it. A root maps to itself.
        let mut referrers = SparseMap::default();
        let mut queue: VecDeque<(Id, Id)> = self
            .symbol_ids()
            .filter(|&id| self.symbol(id).root)
            .map(|id| (id, id))
            .collect();
        let mut fellows = VecDeque::new();
        while let Some((id, referrer)) = queue.pop_front().or_else(|| fellows.pop_front()) {
            if referrers.get(id) != 0 {
                continue;
            }
            referrers.set(id, referrer.index() as u32);
            let Some(symbol) = self.as_symbol(id) else {
                self.references(id)
                    .for_each(|inner| queue.push_front((inner, referrer)));
                continue;
            };
            queue.extend(self.references(id).map(|target| (target, id)));
            if symbol.head.defined {
                let groups = [
                    symbol.comdat.and_then(|comdat| comdats.remove(&comdat)),
                    modules.remove(&symbol.origin.module),
                ];
                fellows.extend(
                    groups
                        .into_iter()
                        .flatten()
                        .flatten()
                        .map(|fellow| (fellow, id)),
                );
            }
        }

        let referrer = |&id: &Id| Id::new(referrers.get(id)).filter(|&referrer| referrer != id);
        let link = |id: Id| {
            let symbol = self.symbol(id);
            Link {
                symbol: String::from_utf8_lossy(symbol.name()).into(),
                file: self.module(symbol.origin.module).name.into(),
            }
        };
        let mut chain: Vec<Link> = std::iter::successors(Some(goal), referrer)
            .map(link)
            .collect();
        chain.reverse();
        Some(chain)
    }
}
