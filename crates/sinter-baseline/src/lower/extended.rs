//! `long double`. A value is two integers, and is on the x87's stack for just one operation.

use sinter_bitcode::codes::binary;
use smallvec::smallvec;

use super::casts::conversion::*;
use super::wide::halves;
use super::{Lowering, Part, Parts};
use crate::ops::{Alu, Comparison, Kind, Operand};
use crate::types::{Form, Scalar};
use crate::{Result, unsupported};

const LOAD: Kind = Kind::X87(0xdb, 5);
const STORE: Kind = Kind::X87(0xdb, 7);
const LOAD_INTEGER: Kind = Kind::X87(0xdf, 5);
const STORE_INTEGER: Kind = Kind::X87(0xdf, 7);
const LOAD_CONTROL: Kind = Kind::X87(0xd9, 5);
const STORE_CONTROL: Kind = Kind::X87(0xd9, 7);
/// In the control word.
const ROUND_TO_ZERO: u64 = 0xc00;
const UPPER: Scalar = Scalar::integer(16);
pub const SIGN: u64 = 0x8000;

/// The opcode that loads or stores a `float` or a `double`.
fn float_opcode(scalar: Scalar) -> u8 {
    if scalar.bits == 32 { 0xd9 } else { 0xdd }
}

impl Lowering<'_, '_> {
    /// Puts a value into a new place of the frame.
    fn put(&mut self, parts: &[Part]) -> Result<Operand> {
        let place = Operand::Frame(self.reserve(16, 8)?);
        for (offset, &part) in [0, 8].into_iter().zip(parts) {
            self.store(self.address(place), offset, part);
        }
        Ok(place)
    }

    fn push_x87(&mut self, load: Kind, parts: &[Part]) -> Result<()> {
        let place = self.put(parts)?;
        self.effect(load, &[place]);
        Ok(())
    }

    /// Returns the first part of what an instruction stores, and where that is.
    fn take_x87(&mut self, store: Kind, scalar: Scalar) -> Result<(Part, Operand)> {
        let place = self.put(&[])?;
        self.effect(store, &[place]);
        Ok((self.load(self.address(place), 0, scalar, false), place))
    }

    fn pop_extended(&mut self) -> Result<Parts> {
        let (significand, place) = self.take_x87(STORE, Scalar::WORD)?;
        let list = smallvec![significand, self.load(self.address(place), 8, UPPER, false)];
        let form = Form::Extended;
        Ok(Parts { form, list })
    }

    pub(super) fn extended_binary(
        &mut self,
        operator: u64,
        left: &Parts,
        right: &Parts,
    ) -> Result<Parts> {
        let code = match operator {
            binary::ADD => 0xc1,
            binary::MULTIPLY => 0xc9,
            binary::SUBTRACT => 0xe9,
            binary::DIVIDE_SIGNED => 0xf9,
            _ => return unsupported("a remainder of long doubles"),
        };
        self.push_x87(LOAD, &left.list)?;
        self.push_x87(LOAD, &right.list)?;
        self.effect(Kind::X87Stack([0xde, code]), &[]);
        self.pop_extended()
    }

    pub(super) fn extended_compare(
        &mut self,
        predicate: u64,
        left: &Parts,
        right: &Parts,
    ) -> Result<Part> {
        let places = [self.put(&left.list)?, self.put(&right.list)?].map(Part::word);
        self.compare_floats(Comparison::Extended, predicate, places[0], places[1])
    }

    pub(super) fn change_sign(&mut self, mut value: Parts, how: Alu, mask: u64) -> Result<Parts> {
        let [_, upper] = halves(&value)?;
        value.list[1] = self.alu(how, upper, upper.with(mask));
        Ok(value)
    }

    pub(super) fn make_extended(&mut self, conversion: u32, value: Part) -> Result<Parts> {
        let is_signed = conversion == SIGNED_TO_FLOAT;
        match conversion {
            WIDEN_FLOAT => self.push_x87(Kind::X87(float_opcode(value.scalar), 0), &[value])?,
            SIGNED_TO_FLOAT | UNSIGNED_TO_FLOAT if is_signed || value.scalar.bits < 64 => {
                let word = self.resize(value, 64, is_signed);
                self.push_x87(LOAD_INTEGER, &[word])?;
            }
            _ => return unsupported("an unusual conversion"),
        }
        self.pop_extended()
    }

    pub(super) fn convert_extended(
        &mut self,
        conversion: u32,
        value: &Parts,
        to: Scalar,
    ) -> Result<Part> {
        self.push_x87(LOAD, &value.list)?;
        match conversion {
            NARROW_FLOAT => Ok(self.take_x87(Kind::X87(float_opcode(to), 3), to)?.0),
            FLOAT_TO_SIGNED | FLOAT_TO_UNSIGNED
                if conversion == FLOAT_TO_SIGNED || to.bits < 64 =>
            {
                let (control, saved) = self.take_x87(STORE_CONTROL, UPPER)?;
                let truncating = self.alu(Alu::Or, control, control.with(ROUND_TO_ZERO));
                self.push_x87(LOAD_CONTROL, &[truncating])?;
                let (word, _) = self.take_x87(STORE_INTEGER, Scalar::WORD)?;
                self.effect(LOAD_CONTROL, &[saved]);
                Ok(self.resize(word, to.bits, false))
            }
            _ => unsupported("an unusual conversion"),
        }
    }
}
