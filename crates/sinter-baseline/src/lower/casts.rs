//! Conversions between types.

use sinter_bitcode::codes::cast::{BITCAST, INTEGER_TO_POINTER, POINTER_TO_INTEGER};
use sinter_link::Id;

use super::wide::{halves, join};
use super::{Lowering, Part, Parts};
use crate::ops::flags::LESS;
use crate::ops::{Alu, Float, Kind, Operand, Shift};
use crate::types::{Form, Layout, Scalar};
use crate::{Result, unsupported, valid};

/// The bitcode's numbers for them.
pub mod conversion {
    pub const TRUNCATE: u32 = 0;
    pub const ZERO_EXTEND: u32 = 1;
    pub const SIGN_EXTEND: u32 = 2;
    pub const FLOAT_TO_UNSIGNED: u32 = 3;
    pub const FLOAT_TO_SIGNED: u32 = 4;
    pub const UNSIGNED_TO_FLOAT: u32 = 5;
    pub const SIGNED_TO_FLOAT: u32 = 6;
    pub const NARROW_FLOAT: u32 = 7;
    pub const WIDEN_FLOAT: u32 = 8;
}
use conversion::*;

impl Part {
    pub(super) fn with_float(self, number: f64) -> Self {
        self.with(match self.scalar.bits {
            32 => (number as f32).to_bits().into(),
            _ => number.to_bits(),
        })
    }
}

impl Lowering<'_, '_> {
    pub(super) fn cast(&mut self, operator: u64, source: Parts, ty: Option<Id>) -> Result<Parts> {
        let (layout, operator) = (self.layout(ty)?, operator as u32);
        let to = valid(layout.parts()?.first())?.1;
        match (operator, source.form, layout.form) {
            (_, Form::Scalar, Form::Extended) => self.make_extended(operator, source.scalar()?),
            (_, Form::Extended, Form::Scalar) => self
                .convert_extended(operator, &source, to)
                .map(Parts::from),
            (_, Form::Extended, _) | (_, _, Form::Extended) => unsupported("an unusual conversion"),
            (BITCAST, ..) => self.repack(&source, &layout),
            (TRUNCATE, Form::Wide, Form::Scalar) => {
                Ok(self.resize(halves(&source)?[0], to.bits, false).into())
            }
            (ZERO_EXTEND | SIGN_EXTEND, Form::Scalar, Form::Wide) => {
                let low = self.resize(source.scalar()?, 64, operator == SIGN_EXTEND);
                Ok(join(match operator {
                    SIGN_EXTEND => [low, self.shift_by(Shift::RightSigned, low, 63)],
                    _ => [low, low.with(0)],
                }))
            }
            (_, _, Form::Wide) => unsupported("a conversion to 128 bits"),
            _ => self.zip([&source], |this, [it]| this.convert(operator, it, to)),
        }
    }

    fn convert(&mut self, operator: u32, value: Part, to: Scalar) -> Result<Part> {
        Ok(match operator {
            TRUNCATE | ZERO_EXTEND | SIGN_EXTEND | POINTER_TO_INTEGER | INTEGER_TO_POINTER => {
                self.resize(value, to.bits, operator == SIGN_EXTEND)
            }
            FLOAT_TO_UNSIGNED if to.bits == 64 => {
                // What is too large for a signed word gives one with just its top bit set.
                let small = self.whole_part(value);
                let excess = self.float(Float::Subtract, value, value.with_float(2f64.powi(63)));
                let (excess, is_large) = (
                    self.whole_part(excess),
                    self.shift_by(Shift::RightSigned, small, 63),
                );
                let excess = self.alu(Alu::And, excess, is_large);
                self.alu(Alu::Or, small, excess)
            }
            // What is out of range then comes out as it does in the other tiers.
            FLOAT_TO_SIGNED if to.bits == 32 => {
                self.op(Kind::ToInteger(32), value.scalar.bits, &[value.operand], to)
            }
            FLOAT_TO_UNSIGNED | FLOAT_TO_SIGNED => {
                let word = self.whole_part(value);
                self.resize(word, to.bits, false)
            }
            UNSIGNED_TO_FLOAT if value.scalar.bits == 64 => {
                // The lowest bit stays, so that the half is rounded as the whole would be.
                let half = self.shift_by(Shift::Right, value, 1);
                let lowest = self.alu(Alu::And, value, value.with(1));
                let half = self.alu(Alu::Or, half, lowest);
                let [small, half] = [value, half].map(|it| self.nearest_float(it, to));
                let large = self.float(Float::Add, half, half);
                let is_large = self.is(value, LESS, value.with(0));
                self.select(is_large, large, small)
            }
            UNSIGNED_TO_FLOAT | SIGNED_TO_FLOAT => {
                let word = self.resize(value, 64, operator == SIGNED_TO_FLOAT);
                self.nearest_float(word, to)
            }
            NARROW_FLOAT | WIDEN_FLOAT => {
                let kind = Kind::Float(Float::Resize);
                self.op(kind, value.scalar.bits, &[value.operand; 2], to)
            }
            _ => return unsupported("an unusual conversion"),
        })
    }

    pub(super) fn whole_part(&mut self, value: Part) -> Part {
        self.op(
            Kind::ToInteger(64),
            value.scalar.bits,
            &[value.operand],
            Scalar::WORD,
        )
    }

    fn nearest_float(&mut self, word: Part, to: Scalar) -> Part {
        self.op(Kind::ToFloat, to.bits, &[word.operand], to)
    }

    /// The same bits as another type of that size.
    pub(super) fn reinterpret(&mut self, value: Part, scalar: Scalar) -> Part {
        match value.operand {
            _ if value.scalar == scalar => value,
            Operand::Number(number) => Part::number(scalar, number),
            operand if scalar.is_float => self.op(Kind::Copy, 64, &[operand], scalar),
            operand => {
                let word = self.op(Kind::Copy, 64, &[operand], Scalar::WORD);
                self.resize(word, scalar.bits, false)
            }
        }
    }

    pub(super) fn bits_of(&mut self, value: Part) -> Part {
        self.reinterpret(value, Scalar::integer(value.scalar.bits))
    }

    /// Deals the bits of some parts out to others, the lowest first.
    fn repack(&mut self, source: &Parts, layout: &Layout) -> Result<Parts> {
        let step = usize::from(valid(source.list.first())?.scalar.bits);
        let mut end = 0;
        self.build(layout, |this, _, scalar| {
            let start = end;
            end += usize::from(scalar.bits);
            if step == scalar.bits.into() {
                return Ok(this.reinterpret(*valid(source.list.get(start / step))?, scalar));
            }
            let mut all = Part::number(Scalar::WORD, 0);
            for at in start / step..end.div_ceil(step) {
                let piece = Part::word(this.bits_of(*valid(source.list.get(at))?).operand);
                let piece = match (at * step).checked_sub(start) {
                    Some(above) => this.shift_by(Shift::Left, piece, above as u8),
                    None => this.shift_by(Shift::Right, piece, (start - at * step) as u8),
                };
                all = this.alu(Alu::Or, all, piece);
            }
            let all = this.resize(all, scalar.bits, false);
            Ok(this.reinterpret(all, scalar))
        })
    }
}
