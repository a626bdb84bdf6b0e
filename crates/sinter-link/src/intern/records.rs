//! Decodes one entry of a module's tables into a record whose references are slots.

use super::ModuleMap;
use crate::module::{MetadataBlock, Module};
use crate::store::{push_numbers, tag};
use sinter_bitcode::codes::{attribute, block, metadata, misc};
use sinter_bitcode::schema::attributes::{self, form};
use sinter_bitcode::schema::{Field, Space, tables};
use sinter_bitcode::stream::RecordIndex;
use sinter_bitcode::{Error, Result};

/// The tables that parsing passed over, and the code of their records.
const UNREAD: [(Space, u32, u32); 5] = [
    (
        Space::AttributeGroup,
        block::ATTRIBUTE_GROUPS,
        misc::ATTRIBUTE_GROUP,
    ),
    (
        Space::AttributeList,
        block::ATTRIBUTE_LISTS,
        misc::ATTRIBUTE_LIST,
    ),
    (Space::MetadataKind, block::METADATA_KINDS, metadata::KIND),
    (Space::BundleTag, block::BUNDLE_TAGS, misc::BUNDLE_TAG),
    (Space::SyncScope, block::SYNC_SCOPES, misc::SYNC_SCOPE),
];

pub struct Decoder<'m, 'a> {
    module: &'m Module<'a>,
    number: u32,
    unread: [RecordIndex; UNREAD.len()],
    /// The metadata of the body being walked, and its slots.
    pub body: Option<&'m MetadataBlock>,
    pub body_slots: (u32, u32),
}

pub enum Decoded<'a> {
    String(&'a [u8]),
    Distinct,
    Uniqued,
}

pub fn out_of_range() -> Error {
    Error::malformed("a reference lies outside its table")
}

impl<'m, 'a> Decoder<'m, 'a> {
    pub fn new(module: &'m Module<'a>, number: u32) -> Result<Self> {
        let mut unread: [RecordIndex; UNREAD.len()] = Default::default();
        for (index, (_, block, _)) in unread.iter_mut().zip(UNREAD) {
            if let Some(&extent) = module.unread.iter().find(|extent| extent.id == block) {
                *index = RecordIndex::scan(module.bytes, extent, &module.info)?;
            }
        }
        Ok(Self {
            module,
            number,
            unread,
            body: None,
            body_slots: (0, 0),
        })
    }

    fn unread(&self, space: Space) -> (&RecordIndex, u32) {
        let at = UNREAD
            .iter()
            .position(|table| table.0 == space)
            .expect("the other tables were parsed");
        (&self.unread[at], UNREAD[at].2)
    }

    pub fn table_length(&self, space: Space) -> usize {
        match space {
            Space::Type => self.module.types.len(),
            Space::Value => self.module.value_count(),
            Space::Metadata => self.module.metadata.end(),
            Space::Section => self.module.sections.len(),
            Space::Collector => self.module.collectors.len(),
            _ => self.unread(space).0.positions.len(),
        }
    }

    /// Appends the record of `slot` to `words`. Types and globals are never asked for.
    #[inline]
    pub fn decode(
        &self,
        map: &ModuleMap,
        slot: u32,
        operands: &mut Vec<u64>,
        words: &mut Vec<u32>,
    ) -> Result<Decoded<'a>> {
        let within = |(first, length): (u32, u32)| {
            slot.checked_sub(first)
                .filter(|&index| index < length)
                .map(|index| index as usize)
        };
        if let Some(index) = within(map.tables[Space::Metadata as usize]) {
            return self.decode_metadata(
                map,
                &self.module.metadata,
                index,
                (0, 0),
                operands,
                words,
            );
        } else if let (Some(index), Some(block)) = (within(self.body_slots), self.body) {
            return self.decode_metadata(
                map,
                block,
                block.first + index,
                self.body_slots,
                operands,
                words,
            );
        }
        let (space, index) = Space::ALL
            .into_iter()
            .find_map(|space| Some((space, within(map.tables[space as usize])?)))
            .ok_or_else(out_of_range)?;
        let mut fields = Vec::new();
        let code = self.read_other(space, index, operands, &mut fields)?;
        let start = push_numbers(words, space, code, operands);
        for field in fields {
            words[start + field.at] =
                reference(map, field, operands[field.at], (0, 0)).ok_or_else(out_of_range)?;
        }
        Ok(Decoded::Uniqued)
    }

    #[inline]
    fn decode_metadata(
        &self,
        map: &ModuleMap,
        block: &MetadataBlock,
        number: usize,
        body: (u32, u32),
        operands: &mut Vec<u64>,
        words: &mut Vec<u32>,
    ) -> Result<Decoded<'a>> {
        if let Some(range) = block.string(number) {
            push_numbers(
                words,
                Space::Metadata,
                metadata::STRINGS,
                &[self.number.into(), range.start as u64, range.len() as u64],
            );
            return Ok(Decoded::String(&self.module.bytes[range]));
        }
        let code = block.nodes.read(
            self.module.bytes,
            &self.module.info,
            number - block.first_node(),
            operands,
        )?;
        let start = push_numbers(words, Space::Metadata, code & 0xff, operands);
        let is_cut = self.module.hides_debug_info && describes_source(code);
        let mut sound = true;
        tables::metadata_fields(code, operands, |field| {
            match reference(map, field, operands[field.at], body) {
                Some(_) if is_cut && field.optional => words[start + field.at] = 0,
                Some(word) => words[start + field.at] = word,
                None => sound = false,
            }
        })?;
        match (sound, tables::is_distinct(code, operands.first().copied())) {
            (false, _) => Err(out_of_range()),
            (true, true) => Ok(Decoded::Distinct),
            (true, false) => Ok(Decoded::Uniqued),
        }
    }

    /// Leaves the operands as they are stored, and returns the code.
    fn read_other(
        &self,
        space: Space,
        index: usize,
        operands: &mut Vec<u64>,
        fields: &mut Vec<Field>,
    ) -> Result<u32> {
        let module = self.module;
        if space == Space::Value {
            let constant = index - module.globals.len();
            let code =
                module
                    .constants
                    .index
                    .read(module.bytes, &module.info, constant, operands)?;
            fields.push(Field {
                at: 0,
                space: Space::Type,
                optional: false,
            });
            tables::constant_fields(code, operands, |field| {
                fields.push(Field {
                    at: field.at + 1,
                    ..field
                })
            })?;
            operands.insert(0, module.constants.type_of(constant).into());
            return Ok(code);
        } else if let Space::Section | Space::Collector = space {
            let name = if space == Space::Section {
                &module.sections[index]
            } else {
                &module.collectors[index]
            };
            operands.clear();
            operands.extend(name.iter().map(|&letter| u64::from(letter)));
            return Ok(0);
        }
        let (records, expected) = self.unread(space);
        let code = records.read(module.bytes, &module.info, index, operands)?;
        // These records start with their own number. LLVM writes them in order.
        let own_number = match space {
            Space::AttributeGroup => Some(index as u64 + 1),
            Space::MetadataKind => Some(index as u64),
            _ => None,
        };
        if code != expected
            || own_number.is_some()
                && (operands.len() < 2 || Some(operands.remove(0)) != own_number)
        {
            return Err(Error::bad_record("attribute or name", code));
        }
        match space {
            Space::AttributeGroup => read_attributes(operands, fields)?,
            Space::AttributeList => fields.extend((0..operands.len()).map(|at| Field {
                at,
                space: Space::AttributeGroup,
                optional: true,
            })),
            _ => {}
        }
        Ok(code)
    }
}

/// Whether a node is debug info, other than the locations that loops' metadata holds.
fn describes_source(code: u32) -> bool {
    use metadata::*;
    !matches!(
        code,
        TUPLE | DISTINCT_TUPLE | LOCATION | LEXICAL_BLOCK | LEXICAL_BLOCK_FILE
    )
}

/// Finds the types in a group, and takes out `nocallback`: it promises that a callee never calls
/// into the caller's module, which linking can make false. LLVM puts it back on intrinsics.
fn read_attributes(operands: &mut Vec<u64>, fields: &mut Vec<Field>) -> Result<()> {
    let mut no_callback = None;
    for range in attributes::split(&operands[1..]) {
        let at = range?.start + 1;
        match operands[at..] {
            [form::TYPE, ..] => fields.push(Field {
                at: at + 2 - no_callback.map_or(0, |_| 2),
                space: Space::Type,
                optional: false,
            }),
            [form::FLAG, kind, ..] if kind == attribute::NO_CALLBACK.into() => {
                _ = no_callback.get_or_insert(at)
            }
            _ => {}
        }
    }
    if let Some(at) = no_callback {
        operands.drain(at..at + 2);
    }
    Ok(())
}

#[inline(always)]
fn reference(map: &ModuleMap, field: Field, operand: u64, body: (u32, u32)) -> Option<u32> {
    match (field.optional, operand) {
        (true, 0) => Some(0),
        (true, _) => Some(tag::OPTIONAL | map.slot(field.space, operand - 1, body)?),
        (false, _) => Some(tag::REFERENCE | map.slot(field.space, operand, body)?),
    }
}
