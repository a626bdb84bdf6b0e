//! Arithmetic, comparisons and choices.

use sinter_bitcode::codes::binary;

use super::{Lowering, Part, Parts};
use crate::ops::flags::*;
use crate::ops::{Alu, Comparison, Float, Kind, Operand, Shift, Test, ZERO};
use crate::types::{Form, Scalar};
use crate::{Result, require, valid};

/// The bitcode's comparisons of integers start at this number.
const FIRST_INTEGER_PREDICATE: u64 = 32;
const INTEGER_PREDICATES: [u8; 10] = [
    EQUAL,
    UNEQUAL,
    ABOVE,
    NOT_BELOW,
    BELOW,
    NOT_ABOVE,
    GREATER,
    NOT_LESS,
    LESS,
    NOT_GREATER,
];

pub const TRUTH: Scalar = Scalar::integer(1);

/// A test, with the width and the two values that it looks at.
pub type Question = (Test, u8, [Operand; 2]);

impl Lowering<'_, '_> {
    pub(super) fn binary(&mut self, operator: u64, left: &Parts, right: &Parts) -> Result<Parts> {
        match left.form {
            Form::Extended => self.extended_binary(operator, left, right),
            Form::Wide => self.wide_binary(operator, left, right),
            _ => self.zip([left, right], |this, [left, right]| {
                this.scalar_binary(operator, left, right)
            }),
        }
    }

    pub(super) fn scalar_binary(&mut self, operator: u64, left: Part, right: Part) -> Result<Part> {
        use binary::*;
        require(left.scalar == right.scalar, "invalid code")?;
        Ok(match (left.scalar.is_float, operator) {
            (true, ADD) => self.float(Float::Add, left, right),
            (true, SUBTRACT) => self.float(Float::Subtract, left, right),
            (true, MULTIPLY) => self.float(Float::Multiply, left, right),
            (true, DIVIDE_SIGNED) => self.float(Float::Divide, left, right),
            (true, REMAINDER_SIGNED) => self.call_maths("fmod", &[left, right])?,
            (false, ADD) => self.alu(Alu::Add, left, right),
            (false, SUBTRACT) => self.alu(Alu::Subtract, left, right),
            (false, AND) => self.alu(Alu::And, left, right),
            (false, OR) => self.alu(Alu::Or, left, right),
            (false, XOR) => self.alu(Alu::Xor, left, right),
            (false, MULTIPLY) => self.multiply(left, right),
            (false, SHIFT_LEFT) => self.shift(Shift::Left, left, right),
            (false, SHIFT_RIGHT) => self.shift(Shift::Right, left, right),
            (false, SHIFT_RIGHT_SIGNED) => self.shift(Shift::RightSigned, left, right),
            (false, DIVIDE..=REMAINDER_SIGNED) => {
                let is_signed = matches!(operator, DIVIDE_SIGNED | REMAINDER_SIGNED);
                let [a, b] = [left, right].map(|it| self.fill_register(it, is_signed));
                let kind = Kind::Divide {
                    is_signed,
                    is_remainder: operator >= REMAINDER,
                };
                self.wrapping(kind, &[a.operand, b.operand], left.scalar)
            }
            _ => return valid(None),
        })
    }

    /// An operation that may leave bits above those of its result.
    fn wrapping(&mut self, kind: Kind, inputs: &[Operand], scalar: Scalar) -> Part {
        let result = self.op(
            kind,
            scalar.width(),
            inputs,
            Scalar::integer(scalar.width()),
        );
        self.resize(result, scalar.bits, false)
    }

    pub(super) fn alu(&mut self, alu: Alu, left: Part, right: Part) -> Part {
        let inputs = [left.operand, right.operand];
        match alu {
            Alu::Or if left.operand == ZERO => right,
            Alu::Add | Alu::Subtract => self.wrapping(Kind::Alu(alu), &inputs, left.scalar),
            _ => self.op(Kind::Alu(alu), left.scalar.width(), &inputs, left.scalar),
        }
    }

    pub(super) fn multiply(&mut self, left: Part, right: Part) -> Part {
        match right.known().filter(|it| it.is_power_of_two()) {
            Some(factor) => self.shift_by(Shift::Left, left, factor.ilog2() as u8),
            None => self.wrapping(Kind::Multiply, &[left.operand, right.operand], left.scalar),
        }
    }

    pub(super) fn multiply_high(&mut self, is_signed: bool, left: Part, right: Part) -> Part {
        let inputs = [left.operand, right.operand];
        self.op(Kind::MultiplyHigh { is_signed }, 64, &inputs, Scalar::WORD)
    }

    pub(super) fn shift(&mut self, shift: Shift, value: Part, count: Part) -> Part {
        if count.operand == ZERO {
            return value;
        }
        let filled = self.fill_register(value, shift == Shift::RightSigned);
        let (kind, inputs) = (Kind::Shift(shift), [filled.operand, count.operand]);
        match shift {
            Shift::Right => self.op(kind, value.scalar.width(), &inputs, value.scalar),
            _ => self.wrapping(kind, &inputs, value.scalar),
        }
    }

    pub(super) fn shift_by(&mut self, shift: Shift, value: Part, count: u8) -> Part {
        self.shift(shift, value, Part::number(Scalar::WORD, count.into()))
    }

    fn fill_register(&mut self, value: Part, is_signed: bool) -> Part {
        self.resize(value, value.scalar.width(), is_signed)
    }

    /// Truncates or extends an integer.
    pub(super) fn resize(&mut self, value: Part, bits: u8, is_signed: bool) -> Part {
        let (from, scalar) = (value.scalar.bits, Scalar::integer(bits));
        let unchanged = |it: Part| Part { scalar, ..it };
        let extend = |from, is_signed| Kind::Extend { is_signed, from };
        if let Some(number) = value.known_signed().filter(|_| is_signed || bits < from) {
            Part::number(scalar, number as u64)
        } else if bits == from || bits > from && !is_signed {
            unchanged(value)
        } else if bits < from && scalar.is_whole() {
            self.op(extend(bits, false), 32, &[value.operand], scalar)
        } else if bits < from {
            self.alu(Alu::And, unchanged(value), Part::number(scalar, u64::MAX))
        } else if value.scalar.is_whole() {
            self.wrapping(extend(from, true), &[value.operand], scalar)
        } else {
            let high = self.shift_by(Shift::Left, Part::word(value.operand), 64 - from);
            let full = self.shift_by(Shift::RightSigned, high, 64 - from);
            self.resize(full, bits, false)
        }
    }

    pub(super) fn float(&mut self, float: Float, left: Part, right: Part) -> Part {
        let inputs = [left.operand, right.operand];
        self.op(Kind::Float(float), left.scalar.bits, &inputs, left.scalar)
    }

    pub(super) fn negate(&mut self, value: Part) -> Part {
        let bits = self.bits_of(value);
        let flipped = self.alu(Alu::Xor, bits, bits.with(1 << (value.scalar.bits - 1)));
        self.reinterpret(flipped, value.scalar)
    }

    pub(super) fn compare(&mut self, predicate: u64, left: &Parts, right: &Parts) -> Result<Parts> {
        if left.form == Form::Extended {
            return self
                .extended_compare(predicate, left, right)
                .map(Parts::from);
        }
        let Some(position) = predicate.checked_sub(FIRST_INTEGER_PREDICATE) else {
            return self.zip([left, right], |this, [left, right]| {
                this.compare_floats(Comparison::Floats, predicate, left, right)
            });
        };
        let flags = *valid(INTEGER_PREDICATES.get(position as usize))?;
        match left.form {
            Form::Wide => self.wide_compare(flags, left, right).map(Parts::from),
            _ => self.zip([left, right], |this, [left, right]| {
                Ok(this.is(left, flags, right))
            }),
        }
    }

    fn set(&mut self, comparison: Comparison, flags: u8, left: Part, right: Part) -> Part {
        let (kind, inputs) = (Kind::Set(Test { comparison, flags }), [left, right]);
        self.op(
            kind,
            left.scalar.width(),
            &inputs.map(|it| it.operand),
            TRUTH,
        )
    }

    /// Compares integers.
    pub(super) fn is(&mut self, left: Part, flags: u8, right: Part) -> Part {
        if let (EQUAL | UNEQUAL, ZERO, Some((op, &[a, b], true))) =
            (flags, right.operand, self.maker(left.operand))
            && op.kind == Kind::Alu(Alu::And)
        {
            let scalar = Scalar::integer(op.bits);
            let [a, b] = [a, b].map(|operand| Part { operand, scalar });
            return self.set(Comparison::Bits, flags, a, b);
        }
        let [left, right] = [left, right].map(|it| self.fill_register(it, flags >= LESS));
        self.set(Comparison::Integers, flags, left, right)
    }

    /// The predicate has a bit each for equal, greater, less and unordered.
    pub(super) fn compare_floats(
        &mut self,
        how: Comparison,
        predicate: u64,
        left: Part,
        right: Part,
    ) -> Result<Part> {
        let mut set = |flags, left, right| self.set(how, flags, left, right);
        Ok(match predicate {
            0 | 15 => Part::number(TRUTH, predicate),
            1 => {
                let both = [EQUAL, ORDERED].map(|flags| set(flags, left, right));
                self.alu(Alu::And, both[0], both[1])
            }
            14 => {
                let either = [UNEQUAL, UNORDERED].map(|flags| set(flags, left, right));
                self.alu(Alu::Or, either[0], either[1])
            }
            2 => set(ABOVE, left, right),
            3 => set(NOT_BELOW, left, right),
            4 => set(ABOVE, right, left),
            5 => set(NOT_BELOW, right, left),
            6 => set(UNEQUAL, left, right),
            7 => set(ORDERED, left, right),
            8 => set(UNORDERED, left, right),
            9 => set(EQUAL, left, right),
            10 => set(BELOW, right, left),
            11 => set(NOT_ABOVE, right, left),
            12 => set(BELOW, left, right),
            13 => set(NOT_ABOVE, left, right),
            _ => return valid(None),
        })
    }

    /// How to find out whether a truth value holds.
    pub(super) fn question(&self, condition: Part) -> Question {
        let test = |comparison| Test {
            comparison,
            flags: UNEQUAL,
        };
        match self.maker(condition.operand) {
            Some((op, &[a, b], true)) if let Kind::Set(test) = op.kind => (test, op.bits, [a, b]),
            Some((op, &[a, b], true)) if op.kind == Kind::Alu(Alu::And) => {
                (test(Comparison::Bits), op.bits, [a, b])
            }
            _ => (test(Comparison::Integers), 32, [condition.operand, ZERO]),
        }
    }

    pub(super) fn select(&mut self, condition: Part, yes: Part, no: Part) -> Part {
        let (test, bits, [left, right]) = self.question(condition);
        let choices = [yes.operand, no.operand];
        let is_order = (test.comparison, test.flags) == (Comparison::Floats, ABOVE)
            && (yes.scalar.is_float, yes.scalar.bits) == (true, bits);
        match (condition.known(), choices) {
            (Some(0), _) => no,
            (Some(_), _) => yes,
            _ if is_order && choices == [left, right] => self.float(Float::Greatest, yes, no),
            _ if is_order && choices == [right, left] => self.float(Float::Least, yes, no),
            (_, [_, ZERO]) if yes.scalar == TRUTH => self.alu(Alu::And, condition, yes),
            (_, [Operand::Number(1), _]) if yes.scalar == TRUTH => self.alu(Alu::Or, condition, no),
            _ => {
                let inputs = [left, right, yes.operand, no.operand];
                self.op(Kind::Select(test), bits, &inputs, yes.scalar)
            }
        }
    }

    pub(super) fn select_parts(
        &mut self,
        condition: &Parts,
        mut yes: Parts,
        no: &Parts,
    ) -> Result<Parts> {
        for (at, (yes, &no)) in yes.list.iter_mut().zip(&no.list).enumerate() {
            *yes = self.select(condition.lane(at)?, *yes, no);
        }
        Ok(yes)
    }
}
