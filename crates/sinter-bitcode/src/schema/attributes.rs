//! The attributes inside an attribute group.

use super::range_length;
use crate::{Error, Result};
use std::ops::Range;

/// The slot of a group that applies to the function. Slot 0 is the result, and the rest are parameters.
pub const FUNCTION_SLOT: u64 = u32::MAX as u64;

/// The first operand of each attribute says how it is stored.
pub mod form {
    pub const FLAG: u64 = 0;
    pub const INTEGER: u64 = 1;
    pub const KEY: u64 = 3;
    pub const KEY_AND_VALUE: u64 = 4;
    pub const NO_TYPE: u64 = 5;
    /// The form, the kind, and a type.
    pub const TYPE: u64 = 6;
    pub const RANGE: u64 = 7;
    pub const RANGES: u64 = 8;
}

/// Splits a group's operands, after its id and slot, into attributes.
pub fn split(operands: &[u64]) -> impl Iterator<Item = Result<Range<usize>>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = operands.get(start..).filter(|rest| !rest.is_empty())?;
        let length = length(rest).filter(|&length| length <= rest.len());
        let range = start..start + length.unwrap_or(rest.len());
        start = range.end;
        Some(
            length
                .map(|_| range)
                .ok_or_else(|| Error::malformed("invalid attribute")),
        )
    })
}

fn length(attribute: &[u64]) -> Option<usize> {
    let past_text =
        |from: usize| Some(from + attribute.get(from..)?.iter().position(|&c| c == 0)? + 1);
    let past_range = |from: usize, bits| Some(from + range_length(bits, *attribute.get(from)?));
    match *attribute {
        [form::FLAG | form::NO_TYPE, ..] => Some(2),
        [form::INTEGER | form::TYPE, ..] => Some(3),
        [form::KEY, ..] => past_text(1),
        [form::KEY_AND_VALUE, ..] => past_text(past_text(1)?),
        [form::RANGE, _, bits, ..] => past_range(3, bits),
        [form::RANGES, _, count, bits, ..] => {
            (0..count).try_fold(4, |from, _| past_range(from, bits))
        }
        _ => None,
    }
}
