//! The operands of each instruction and debug record.

use super::body::{Types, Visitor};
use super::{Space, encode_signed, signed};
use crate::codes::{inst, ty};
use crate::{Error, Result};

/// In an operand bundle, this comes before an operand that is metadata.
const BUNDLE_METADATA: u64 = 1 << 31;
/// The bit of a call's flags which says that fast-math flags follow.
const HAS_FAST_MATH: u64 = 1 << 17;

/// Steps through one record. Each step gives `None` if the record is too short.
pub(super) struct Instruction<'a, V> {
    operands: &'a mut Vec<u64>,
    at: usize,
    next_value: u32,
    visitor: &'a mut V,
    /// One more than the highest value used.
    pub(super) values_needed: u64,
}

impl<'a, V: Visitor> Instruction<'a, V> {
    #[inline(always)]
    pub(super) fn new(operands: &'a mut Vec<u64>, next_value: u32, visitor: &'a mut V) -> Self {
        Self {
            operands,
            at: 0,
            next_value,
            visitor,
            values_needed: 0,
        }
    }

    /// Visits the record's references, and says whether it defines a value.
    #[inline(always)]
    pub(super) fn visit(&mut self, code: u32, types: &impl Types) -> Result<bool> {
        self.steps(code, types)
            .ok_or_else(|| Error::bad_record("function", code))
    }

    #[inline(always)]
    fn steps(&mut self, code: u32, types: &impl Types) -> Option<bool> {
        match code {
            inst::DECLARE_BLOCKS | inst::UNREACHABLE | inst::LOCATION_AGAIN => return Some(false),
            inst::LOCATION => self
                .skip(2)?
                .optional(Space::Metadata)?
                .optional(Space::Metadata)?,
            inst::BINARY | inst::COMPARE => self.typed_value()?.value()?,
            inst::CAST | inst::LOAD => self.typed_value()?.index(Space::Type)?,
            inst::UNARY | inst::FREEZE | inst::EXTRACT_VALUE | inst::RESUME => {
                self.typed_value()?
            }
            inst::STORE | inst::EXTRACT_ELEMENT | inst::INSERT_VALUE => {
                self.typed_value()?.typed_value()?
            }
            inst::SELECT | inst::INSERT_ELEMENT => self.typed_value()?.value()?.typed_value()?,
            inst::SHUFFLE => self.typed_value()?.value()?.value()?,
            inst::GEP => self.skip(1)?.index(Space::Type)?.rest(Self::typed_value)?,
            inst::RETURN => self.rest(Self::typed_value)?,
            inst::BRANCH if self.operands.len() == 1 => self,
            inst::BRANCH => self.skip(2)?.value()?,
            inst::SWITCH => self
                .index(Space::Type)?
                .value()?
                .skip(1)?
                .rest(|case| case.absolute_value()?.skip(1))?,
            inst::INDIRECT_BRANCH => self.index(Space::Type)?.value()?,
            inst::PHI => self.phi()?,
            inst::ALLOCA => self
                .index(Space::Type)?
                .index(Space::Type)?
                .absolute_value()?,
            inst::VA_ARG => self.index(Space::Type)?.value()?.index(Space::Type)?,
            inst::LANDING_PAD => self
                .index(Space::Type)?
                .skip(2)?
                .rest(|clause| clause.skip(1)?.typed_value())?,
            inst::CLEANUP_RETURN | inst::CATCH_RETURN | inst::CATCH_SWITCH => self.value()?,
            inst::CATCH_PAD | inst::CLEANUP_PAD => {
                self.value()?.skip(1)?.rest(Self::typed_value)?
            }
            inst::FENCE => self.skip(1)?.index(Space::SyncScope)?,
            inst::ATOMIC_LOAD => self
                .typed_value()?
                .index(Space::Type)?
                .skip(3)?
                .index(Space::SyncScope)?,
            inst::ATOMIC_STORE | inst::ATOMIC_UPDATE => self
                .typed_value()?
                .typed_value()?
                .skip(3)?
                .index(Space::SyncScope)?,
            inst::COMPARE_EXCHANGE => self
                .typed_value()?
                .typed_value()?
                .value()?
                .skip(2)?
                .index(Space::SyncScope)?,
            inst::BUNDLE => self.index(Space::BundleTag)?.rest(Self::bundle_operand)?,
            inst::CALL | inst::INVOKE | inst::CALL_BRANCH => return self.call(code, types),
            inst::DEBUG_SIMPLE_VALUE => {
                self.index(Space::Metadata)?
                    .index(Space::Metadata)?
                    .index(Space::Metadata)?;
                self.relative(|visitor, index| visitor.debug_value(index))?
            }
            inst::DEBUG_VALUE
            | inst::DEBUG_DECLARE
            | inst::DEBUG_DECLARE_VALUE
            | inst::DEBUG_ASSIGN
            | inst::DEBUG_LABEL => self.rest(|record| record.index(Space::Metadata))?,
            inst::BLOCK_ADDRESS_USERS => {
                let visitor = &mut *self.visitor;
                self.operands.retain_mut(|user| {
                    visitor
                        .block_address_user(*user as u32)
                        .map(|new| *user = new.into())
                        .is_some()
                });
                self
            }
            _ => return None,
        };
        Some(DEFINES_VALUE >> code & 1 == 1)
    }

    #[inline(always)]
    fn call(&mut self, code: u32, types: &impl Types) -> Option<bool> {
        self.optional(Space::AttributeList)?;
        let before_type = match code {
            inst::CALL => 1 + usize::from(self.operands.get(1)? & HAS_FAST_MATH != 0),
            inst::INVOKE => 3,
            _ => usize::try_from(*self.operands.get(3)?)
                .ok()?
                .checked_add(3)?,
        };
        let signature = types.signature(self.skip(before_type)?.peek()? as u32)?;
        self.index(Space::Type)?.typed_value()?;
        for &parameter in signature.parameters {
            match signature
                .has_special_parameters
                .then(|| types.code(parameter as u32))
                .flatten()
            {
                Some(ty::METADATA) => self.relative_metadata()?,
                Some(ty::LABEL) => self.skip(1)?,
                _ => self.value()?,
            };
        }
        self.rest(Self::typed_value)?;
        Some(signature.returns_value)
    }

    fn phi(&mut self) -> Option<&mut Self> {
        self.index(Space::Type)?;
        // An odd operand at the end holds fast-math flags.
        while self.at + 1 < self.operands.len() {
            let index = self.next_value.wrapping_sub(signed(self.peek()?) as u32);
            self.need(index);
            let distance = self
                .new_next_value()
                .wrapping_sub(self.visitor.value(index));
            self.replace(encode_signed((distance as i32).into()))
                .skip(1)?;
        }
        Some(self)
    }

    fn bundle_operand(&mut self) -> Option<&mut Self> {
        if self.peek()? == BUNDLE_METADATA {
            self.skip(1)?.relative_metadata()
        } else {
            self.typed_value()
        }
    }

    #[inline(always)]
    fn peek(&self) -> Option<u64> {
        self.operands.get(self.at).copied()
    }

    #[inline(always)]
    fn replace(&mut self, operand: u64) -> &mut Self {
        self.operands[self.at] = operand;
        self.at += 1;
        self
    }

    #[inline(always)]
    fn skip(&mut self, count: usize) -> Option<&mut Self> {
        self.at = self
            .at
            .checked_add(count)
            .filter(|&end| end <= self.operands.len())?;
        Some(self)
    }

    #[inline(always)]
    fn rest(&mut self, step: impl Fn(&mut Self) -> Option<&mut Self>) -> Option<&mut Self> {
        while self.at < self.operands.len() {
            step(self)?;
        }
        Some(self)
    }

    #[inline(always)]
    fn index(&mut self, space: Space) -> Option<&mut Self> {
        let new = self.visitor.index(space, self.peek()? as u32);
        Some(self.replace(new.into()))
    }

    #[inline(always)]
    fn optional(&mut self, space: Space) -> Option<&mut Self> {
        let new = match self.peek()? as u32 {
            0 => 0,
            index => u64::from(self.visitor.index(space, index - 1)) + 1,
        };
        Some(self.replace(new))
    }

    #[inline(always)]
    fn new_next_value(&self) -> u32 {
        self.next_value.wrapping_add(self.visitor.shift())
    }

    #[inline(always)]
    fn need(&mut self, value: u32) {
        self.values_needed = self.values_needed.max(u64::from(value) + 1);
    }

    #[inline(always)]
    fn relative(&mut self, visit: impl FnOnce(&mut V, u32) -> u32) -> Option<&mut Self> {
        let index = self.next_value.wrapping_sub(self.peek()? as u32);
        let distance = self
            .new_next_value()
            .wrapping_sub(visit(self.visitor, index));
        Some(self.replace(distance.into()))
    }

    fn relative_metadata(&mut self) -> Option<&mut Self> {
        self.relative(|visitor, index| visitor.index(Space::Metadata, index))
    }

    #[inline(always)]
    fn value(&mut self) -> Option<&mut Self> {
        self.need(self.next_value.wrapping_sub(self.peek()? as u32));
        self.relative(|visitor, index| visitor.value(index))
    }

    /// A value, followed by its type if it is defined later.
    #[inline(always)]
    fn typed_value(&mut self) -> Option<&mut Self> {
        let forward = self.next_value.wrapping_sub(self.peek()? as u32) >= self.next_value;
        self.value()?;
        if forward {
            self.index(Space::Type)
        } else {
            Some(self)
        }
    }

    fn absolute_value(&mut self) -> Option<&mut Self> {
        let index = self.peek()? as u32;
        self.need(index);
        let new = self.visitor.value(index);
        Some(self.replace(new.into()))
    }
}

/// A bit for each code, other than a call's, that defines a value.
const DEFINES_VALUE: u128 = {
    use inst::*;
    let codes = [
        BINARY,
        CAST,
        EXTRACT_ELEMENT,
        INSERT_ELEMENT,
        SHUFFLE,
        PHI,
        ALLOCA,
        LOAD,
        VA_ARG,
        EXTRACT_VALUE,
        INSERT_VALUE,
        COMPARE,
        SELECT,
        LANDING_PAD,
        ATOMIC_LOAD,
        GEP,
        COMPARE_EXCHANGE,
        CATCH_PAD,
        CLEANUP_PAD,
        CATCH_SWITCH,
        UNARY,
        FREEZE,
        ATOMIC_UPDATE,
    ];
    let (mut bits, mut at) = (0, 0);
    while at < codes.len() {
        bits |= 1 << codes[at];
        at += 1;
    }
    bits
};
