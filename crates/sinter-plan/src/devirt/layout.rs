//! Reads addresses out of constants, with the layout that x86-64 and AArch64 share.

use sinter_bitcode::codes::{constant, ty};
use sinter_bitcode::schema::Space;
use sinter_link::Id;
use sinter_link::store::{Operand, Record, Store};
use std::cell::Cell;

pub const WORD: i64 = 8;

/// The most types that one question may look at.
const BUDGET: u32 = 1000;

/// Its type, its start and its end.
type Field = (Id, i64, i64);

/// Answers one question. Every answer is `None` for a type that is unusual or too large.
pub struct Layout<'s> {
    store: &'s Store<'s>,
    budget: Cell<u32>,
}

impl<'s> Layout<'s> {
    pub fn new(store: &'s Store<'s>) -> Self {
        let budget = Cell::new(BUDGET);
        Self { store, budget }
    }

    fn record(&self, ty: Id) -> Option<Record<'s>> {
        self.budget.set(self.budget.get().checked_sub(1)?);
        self.store.get(ty).filter(|it| it.space == Space::Type)
    }

    /// Whether a value of this type can hold an address.
    pub fn is_word(&self, ty: Id) -> bool {
        self.record(ty).is_some_and(|record| {
            matches!(
                (record.code, record.number(0)),
                (ty::POINTER, Some(0)) | (ty::INTEGER, Some(64))
            )
        })
    }

    /// The size and the alignment.
    pub fn extent(&self, ty: Id) -> Option<(i64, i64)> {
        let record = self.record(ty)?;
        let size = match (record.code, record.number(0)) {
            (ty::POINTER, Some(0)) | (ty::DOUBLE, _) => 8,
            (ty::FLOAT, _) => 4,
            (ty::INTEGER, Some(bits @ (1 | 8 | 16 | 32 | 64))) => bits.div_ceil(8) as i64,
            (ty::ARRAY, Some(length)) => {
                let (size, alignment) = self.extent(record.reference(1)?)?;
                return Some((size.checked_mul(length.try_into().ok()?)?, alignment));
            }
            _ => {
                let (fields, alignment) = self.fields(record)?;
                let end = fields.last().map_or(0, |&(_, _, end)| end);
                return Some((round_up(end, alignment)?, alignment));
            }
        };
        Some((size, size))
    }

    /// The fields of a struct, and its alignment.
    fn fields(&self, record: Record<'s>) -> Option<(Vec<Field>, i64)> {
        matches!(record.code, ty::STRUCT | ty::NAMED_STRUCT).then_some(())?;
        let numbers = record.operands().take_while(|it| it.id().is_none());
        let is_packed = numbers.last()? != Operand::NULL;
        let (mut fields, mut end, mut strictest) = (Vec::new(), 0, 1);
        for field in record.references() {
            let (size, alignment) = self.extent(field)?;
            let alignment = if is_packed { 1 } else { alignment };
            let start = round_up(end, alignment)?;
            (end, strictest) = (start.checked_add(size)?, strictest.max(alignment));
            fields.push((field, start, end));
        }
        Some((fields, strictest))
    }

    /// The bytes that a `getelementptr` adds.
    pub fn offset(
        &self,
        mut ty: Id,
        mut indexes: impl Iterator<Item = Option<i64>>,
    ) -> Option<i64> {
        let mut offset = indexes.next()??.checked_mul(self.extent(ty)?.0)?;
        for index in indexes {
            let (record, start);
            record = self.record(ty)?;
            if record.code == ty::ARRAY {
                ty = record.reference(1)?;
                start = index?.checked_mul(self.extent(ty)?.0)?;
            } else {
                (ty, start, _) = *self.fields(record)?.0.get(usize::try_from(index?).ok()?)?;
            }
            offset = offset.checked_add(start)?;
        }
        Some(offset)
    }

    /// The constant that fills the word at this offset of another, or the zeros around that word.
    pub fn word(&self, mut value: Id, mut offset: i64) -> Option<Id> {
        loop {
            let Some(whole) = self.store.get(value) else {
                return (offset == 0 && value != Id::ABSENT).then_some(value);
            };
            let ty = whole.reference(0)?;
            if whole.code != constant::AGGREGATE {
                let is_zeros = whole.code == constant::NULL;
                return (is_zeros || offset == 0 && self.is_word(ty)).then_some(value);
            }
            let record = self.record(ty)?;
            let (index, start) = if record.code == ty::ARRAY {
                let size = self.extent(record.reference(1)?)?.0;
                let index = offset.checked_div_euclid(size)?;
                (usize::try_from(index).ok()?, index * size)
            } else {
                let fields = self.fields(record)?.0;
                let index = (fields.iter()).position(|it| (it.1..it.2).contains(&offset))?;
                (index, fields[index].1)
            };
            (value, offset) = (whole.reference(1 + index)?, offset - start);
        }
    }
}

fn round_up(size: i64, alignment: i64) -> Option<i64> {
    Some(size.checked_add(alignment - 1)? / alignment * alignment)
}
