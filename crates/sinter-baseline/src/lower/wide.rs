//! Integers of 128 bits, as two halves.

use sinter_bitcode::codes::binary::*;
use smallvec::smallvec;

use super::{Lowering, Part, Parts};
use crate::ops::flags::*;
use crate::ops::{Alu, Shift};
use crate::types::{Form, Scalar};
use crate::{Result, valid};

pub fn join([low, high]: [Part; 2]) -> Parts {
    let (form, list) = (Form::Wide, smallvec![low, high]);
    Parts { form, list }
}

pub fn halves(value: &Parts) -> Result<[Part; 2]> {
    valid(value.list[..].try_into().ok())
}

impl Lowering<'_, '_> {
    pub(super) fn wide_binary(
        &mut self,
        operator: u64,
        left: &Parts,
        right: &Parts,
    ) -> Result<Parts> {
        let ([a, a_high], [b, b_high]) = (halves(left)?, halves(right)?);
        let mut library = |name: &str, arguments: &[Part]| {
            halves(&self.call_library(name, arguments, &[Scalar::WORD; 2])?)
        };
        Ok(join(match (operator, b.known()) {
            (ADD | SUBTRACT, _) => {
                let low = self.scalar_binary(operator, a, b)?;
                let carry = match operator {
                    ADD => self.is(low, BELOW, a),
                    _ => self.is(a, BELOW, b),
                };
                let high = self.scalar_binary(operator, a_high, b_high)?;
                let carry = Part::word(carry.operand);
                [low, self.scalar_binary(operator, high, carry)?]
            }
            (MULTIPLY, _) => {
                let mut high = self.multiply_high(false, a, b);
                for (left, right) in [(a, b_high), (b, a_high)] {
                    let product = self.multiply(left, right);
                    high = self.alu(Alu::Add, high, product);
                }
                [self.multiply(a, b), high]
            }
            (AND | OR | XOR, _) => [
                self.scalar_binary(operator, a, b)?,
                self.scalar_binary(operator, a_high, b_high)?,
            ],
            (SHIFT_LEFT..=SHIFT_RIGHT_SIGNED, Some(count)) => {
                self.wide_shift(operator, [a, a_high], count as u8 % 128)
            }
            (SHIFT_LEFT, _) => library("__ashlti3", &[a, a_high, b])?,
            (SHIFT_RIGHT, _) => library("__lshrti3", &[a, a_high, b])?,
            (SHIFT_RIGHT_SIGNED, _) => library("__ashrti3", &[a, a_high, b])?,
            (DIVIDE, _) => library("__udivti3", &[a, a_high, b, b_high])?,
            (DIVIDE_SIGNED, _) => library("__divti3", &[a, a_high, b, b_high])?,
            (REMAINDER, _) => library("__umodti3", &[a, a_high, b, b_high])?,
            (REMAINDER_SIGNED, _) => library("__modti3", &[a, a_high, b, b_high])?,
            _ => return valid(None),
        }))
    }

    fn wide_shift(&mut self, operator: u64, [low, high]: [Part; 2], count: u8) -> [Part; 2] {
        // Bits go from the first half to the second, and the third comes in behind them.
        let (along, back, [first, second]) = match operator {
            SHIFT_LEFT => (Shift::Left, Shift::Right, [low, high]),
            _ => (Shift::Right, Shift::Left, [high, low]),
        };
        let (own, fill) = match operator {
            SHIFT_RIGHT_SIGNED => (
                Shift::RightSigned,
                self.shift_by(Shift::RightSigned, high, 63),
            ),
            _ => (along, low.with(0)),
        };
        let moved = self.shift_by(own, first, count % 64);
        let [first, second] = match count {
            0 => [first, second],
            1..64 => {
                let kept = self.shift_by(along, second, count);
                let crossing = self.shift_by(back, first, 64 - count);
                [moved, self.alu(Alu::Or, kept, crossing)]
            }
            _ => [fill, moved],
        };
        match operator {
            SHIFT_LEFT => [first, second],
            _ => [second, first],
        }
    }

    pub(super) fn wide_compare(&mut self, flags: u8, left: &Parts, right: &Parts) -> Result<Part> {
        let ([a, a_high], [b, b_high]) = (halves(left)?, halves(right)?);
        let unsigned = match flags {
            LESS => BELOW,
            NOT_LESS => NOT_BELOW,
            GREATER => ABOVE,
            NOT_GREATER => NOT_ABOVE,
            other => other,
        };
        let (by_low, by_high) = (self.is(a, unsigned, b), self.is(a_high, flags, b_high));
        let is_tie = self.is(a_high, EQUAL, b_high);
        Ok(self.select(is_tie, by_low, by_high))
    }
}
