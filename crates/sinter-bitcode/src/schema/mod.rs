//! Which operand of which record refers to what.
//!
//! Everything that follows, renumbers or hashes references reads these tables. A record that they
//! don't describe is an error, because copying it would silently keep stale numbers.

pub mod attributes;
pub mod body;
pub mod global;
mod instructions;
pub mod tables;

/// The separately numbered tables of a module.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Space {
    Type,
    AttributeGroup,
    AttributeList,
    /// Globals, then constants, and inside a function its arguments, constants and instructions.
    Value,
    /// Strings, then nodes, and inside a function its own.
    Metadata,
    MetadataKind,
    BundleTag,
    SyncScope,
    Section,
    Collector,
}

impl Space {
    pub const ALL: [Self; 10] = [
        Self::Type,
        Self::AttributeGroup,
        Self::AttributeList,
        Self::Value,
        Self::Metadata,
        Self::MetadataKind,
        Self::BundleTag,
        Self::SyncScope,
        Self::Section,
        Self::Collector,
    ];
}

/// An operand that refers to a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field {
    /// The operand's place in its record.
    pub at: usize,
    pub space: Space,
    /// The operand holds the index plus one, and zero means none.
    pub optional: bool,
}

/// Decodes an integer whose lowest bit is its sign.
pub fn signed(encoded: u64) -> i64 {
    match encoded {
        1 => i64::MIN,
        _ if encoded & 1 == 0 => (encoded >> 1) as i64,
        _ => -((encoded >> 1) as i64),
    }
}

pub fn encode_signed(value: i64) -> u64 {
    value.unsigned_abs() << 1 | u64::from(value < 0)
}

/// How many operands hold a range of `bits`-bit integers, given the first of them.
fn range_length(bits: u64, first: u64) -> usize {
    if bits > 64 {
        1 + (first >> 32) as usize + first as u32 as usize
    } else {
        2
    }
}
