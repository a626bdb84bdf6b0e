//! What one output holds, and the number that each thing has in it.

use super::NamedMetadata;
use crate::store::{Operand, Record, Store};
use crate::{Body, Id, Program, SparseMap, Symbol};
use sinter_bitcode::schema::Space;
use std::ops::Deref;

/// In the map of numbers, marks a value that is missing: nodes get null in its place.
pub(super) const MISSING: u32 = 1 << 31;

/// A symbol as it is written.
pub(super) enum Form<'p> {
    Same(&'p Symbol<'p>),
    Changed(Box<Symbol<'p>>),
}

impl<'p> Deref for Form<'p> {
    type Target = Symbol<'p>;

    fn deref(&self) -> &Symbol<'p> {
        match self {
            Self::Same(symbol) => symbol,
            Self::Changed(symbol) => symbol,
        }
    }
}

/// What goes into one output, in order.
pub(super) struct Contents<'p> {
    pub program: &'p Program<'p>,
    pub store: Store<'p>,
    pub symbols: Vec<(Id, Form<'p>)>,
    pub bodies: Vec<Body<'p>>,
    /// For values this has the constants, and for metadata the nodes.
    pub tables: [Vec<Id>; Space::ALL.len()],
    pub strings: Vec<Id>,
    pub named: Vec<NamedMetadata>,
    /// One more than each thing's number. Until all is found, one for what has been seen.
    pub numbers: SparseMap,
}

impl<'p> Contents<'p> {
    pub fn new(program: &'p Program<'p>, symbols: usize) -> Self {
        Self {
            program,
            store: program.store().layer(),
            symbols: Vec::with_capacity(symbols),
            bodies: Vec::new(),
            tables: Default::default(),
            strings: Vec::new(),
            named: Vec::new(),
            numbers: SparseMap::default(),
        }
    }

    pub fn table(&self, space: Space) -> &[Id] {
        &self.tables[space as usize]
    }

    #[inline(always)]
    pub fn record(&self, id: Id) -> Record<'_> {
        self.store.get(id).expect("tables hold records")
    }

    #[inline(always)]
    pub fn number(&self, id: Id) -> u32 {
        (self.numbers.get(id) & !MISSING).wrapping_sub(1)
    }

    /// The number plus one, or zero for none.
    pub fn optional(&self, id: Option<Id>) -> u32 {
        id.map_or(0, |id| self.numbers.get(id))
    }

    /// Fills `operands` with a record's, as they are written.
    #[inline]
    pub fn operands(&self, record: Record<'_>, operands: &mut Vec<u64>) {
        operands.clear();
        operands.extend(record.words().iter().map(|&word| {
            match record.decode(word) {
                Operand::Number(number) => number,
                Operand::Required(id) => self.number(id).into(),
                Operand::Optional(id) => Some(self.numbers.get(id))
                    .filter(|number| number & MISSING == 0)
                    .unwrap_or(0)
                    .into(),
            }
        }));
    }
}
