//! A module's constants: where each is, its type, and the values that it is made of.

use sinter_bitcode::codes::constant;
use sinter_bitcode::schema::{Space, tables};
use sinter_bitcode::stream::{Block, RecordIndex};
use sinter_bitcode::{Error, Result};

#[derive(Debug, Default)]
pub struct Constants {
    pub index: RecordIndex,
    /// Each constant's type, and where its part of `values` ends.
    entries: Vec<(u32, u32)>,
    values: Vec<u32>,
}

impl Constants {
    pub(super) fn read(mut reader: Block<'_, '_>, operands: &mut Vec<u64>) -> Result<Self> {
        let (mut positions, mut entries, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let narrow = |operand: u64| u32::try_from(operand).unwrap_or(u32::MAX);
        let mut ty = None;
        while let Some(id) = reader.next_record()? {
            let position = reader.entry_position();
            if tables::is_plain_constant(reader.peek(id)?) {
                reader.skip(id)?;
            } else {
                let code = reader.read(id, operands)?;
                tables::constant_fields(code, operands, |field| {
                    values
                        .extend((field.space == Space::Value).then(|| narrow(operands[field.at])));
                })?;
                if code == constant::SET_TYPE {
                    ty = Some(narrow(operands[0]));
                    continue;
                }
            }
            positions.push(position);
            let ty = ty.ok_or_else(|| Error::malformed("a constant has no type"))?;
            entries.push((
                ty,
                u32::try_from(values.len())
                    .map_err(|_| Error::new("the constants are too large"))?,
            ));
        }
        Ok(Self {
            index: reader.into_index(positions),
            entries,
            values,
        })
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn type_of(&self, index: usize) -> u32 {
        self.entries[index].0
    }

    pub(super) fn values_in(&self, index: usize) -> &[u32] {
        let start = index.checked_sub(1).map_or(0, |last| self.entries[last].1);
        &self.values[start as usize..self.entries[index].1 as usize]
    }

    pub(super) fn all_values(&self) -> &[u32] {
        &self.values
    }
}
