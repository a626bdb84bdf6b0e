//! A module's type table.

use sinter_bitcode::codes::ty;
use sinter_bitcode::schema::body::{Signature, Types};
use sinter_bitcode::schema::tables::type_fields;
use sinter_bitcode::stream::Block;
use sinter_bitcode::{Error, Result};

#[derive(Debug, Default)]
pub struct TypeTable {
    entries: Vec<Entry>,
    operands: Vec<u64>,
    names: Vec<u8>,
    pub has_typed_pointers: bool,
    pub has_opaque_pointers: bool,
}

#[derive(Debug, Default, Clone, Copy)]
struct Entry {
    code: u8,
    returns_value: bool,
    has_special_parameters: bool,
    operands: (u32, u32),
    name: (u32, u32),
}

#[derive(Debug, Clone, Copy)]
pub struct Type<'t> {
    pub code: u32,
    pub operands: &'t [u64],
    /// For a struct, this lacks the numbers that LLVM appends to keep names apart.
    pub name: &'t [u8],
}

impl Type<'_> {
    pub fn is_named_struct(&self) -> bool {
        matches!(self.code, ty::OPAQUE | ty::NAMED_STRUCT)
    }
}

impl TypeTable {
    pub(super) fn read(mut reader: Block<'_, '_>, operands: &mut Vec<u64>) -> Result<Self> {
        let mut table = Self::default();
        let mut name_start = 0;
        let mut forward = Vec::new();
        while let Some(code) = reader.read_next(operands)? {
            match code {
                ty::COUNT => table.entries.reserve(
                    operands
                        .first()
                        .map_or(0, |&count| count.min(1 << 16) as usize),
                ),
                ty::NAME => table
                    .names
                    .extend(operands.iter().map(|&letter| letter as u8)),
                _ => {
                    let count = table.entries.len() as u64;
                    type_fields(code, operands, |field| {
                        forward.extend(Some(operands[field.at]).filter(|&ty| ty >= count))
                    })?;
                    if code != ty::TARGET {
                        table.names.truncate(
                            name_start + without_suffixes(&table.names[name_start..]).len(),
                        );
                    }
                    table.push(code, operands, name_start)?;
                    name_start = table.names.len();
                }
            }
        }
        // So every cycle of types passes through a named struct.
        if !forward
            .iter()
            .all(|&index| index < table.len() as u64 && table.get(index as usize).is_named_struct())
        {
            return Err(Error::malformed(
                "a type refers to a later one that is not a named struct",
            ));
        }
        Ok(table)
    }

    fn push(&mut self, code: u32, operands: &[u64], name_start: usize) -> Result<()> {
        let place =
            |at: usize| u32::try_from(at).map_err(|_| Error::new("the type table is too large"));
        let is = |ty: &u64, codes: &[u32]| {
            self.code(*ty as u32)
                .is_some_and(|code| codes.contains(&code))
        };
        let entry = Entry {
            code: code as u8,
            returns_value: code == ty::FUNCTION && !is(&operands[1], &[ty::VOID]),
            has_special_parameters: code == ty::FUNCTION
                && operands[2..]
                    .iter()
                    .any(|ty| is(ty, &[ty::METADATA, ty::LABEL])),
            operands: (
                place(self.operands.len())?,
                place(self.operands.len() + operands.len())?,
            ),
            name: (place(name_start)?, place(self.names.len())?),
        };
        self.entries.push(entry);
        self.operands.extend_from_slice(operands);
        self.has_typed_pointers |= code == ty::TYPED_POINTER;
        self.has_opaque_pointers |= code == ty::POINTER;
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, index: usize) -> Type<'_> {
        let Entry {
            code,
            operands,
            name,
            ..
        } = self.entries[index];
        Type {
            code: code.into(),
            operands: &self.operands[operands.0 as usize..operands.1 as usize],
            name: &self.names[name.0 as usize..name.1 as usize],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Type<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl Types for TypeTable {
    #[inline]
    fn signature(&self, ty: u32) -> Option<Signature<'_>> {
        let entry = self
            .entries
            .get(ty as usize)
            .filter(|entry| u32::from(entry.code) == ty::FUNCTION)?;
        Some(Signature {
            returns_value: entry.returns_value,
            parameters: &self.operands[entry.operands.0 as usize + 2..entry.operands.1 as usize],
            has_special_parameters: entry.has_special_parameters,
        })
    }

    fn code(&self, ty: u32) -> Option<u32> {
        self.entries.get(ty as usize).map(|entry| entry.code.into())
    }
}

fn without_suffixes(mut name: &[u8]) -> &[u8] {
    loop {
        let digits = name
            .iter()
            .rev()
            .take_while(|letter| letter.is_ascii_digit())
            .count();
        match name[..name.len() - digits].strip_suffix(b".") {
            Some(stem) if digits > 0 && !stem.is_empty() => name = stem,
            _ => return name,
        }
    }
}
