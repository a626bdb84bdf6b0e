//! The intrinsics that work on numbers, or on each lane of vectors.

use sinter_bitcode::codes::binary;
use sinter_plan::code::Instruction;

use super::arithmetic::TRUTH;
use super::{Lowering, Part, Parts};
use crate::ops::flags::*;
use crate::ops::{Alu, Comparison, Float, Kind, Shift};
use crate::types::Scalar;
use crate::{Result, require, unsupported, valid};

/// Those that the maths library has under the same name.
const UNARY_MATHS: [&str; 20] = [
    "acos",
    "asin",
    "atan",
    "ceil",
    "cos",
    "cosh",
    "exp",
    "exp2",
    "floor",
    "log",
    "log10",
    "log2",
    "nearbyint",
    "rint",
    "round",
    "sin",
    "sinh",
    "tan",
    "tanh",
    "trunc",
];

impl Lowering<'_, '_> {
    /// `None` for one that is not known here.
    pub(super) fn lanewise_intrinsic(
        &mut self,
        [name, more, _]: [&str; 3],
        call: &Instruction,
        result: Scalar,
    ) -> Result<Option<Parts>> {
        let parts = match name {
            "smax" | "smin" | "umax" | "umin" => {
                self.lanewise(call, |this, [a, b]| this.combine(name, a, b))
            }
            "uadd" | "usub" | "sadd" | "ssub" if more == "sat" => {
                self.lanewise(call, |this, [a, b]| this.saturating(name, a, b))
            }
            "scmp" | "ucmp" => self.lanewise(call, |this, [a, b]| {
                let orders = if name == "scmp" {
                    [GREATER, LESS]
                } else {
                    [ABOVE, BELOW]
                };
                let [more, less] = orders.map(|flags| Part {
                    scalar: result,
                    ..this.is(a, flags, b)
                });
                Ok(this.alu(Alu::Subtract, more, less))
            }),
            "abs" => self.lanewise(call, |this, [it]| {
                let negated = this.alu(Alu::Subtract, it.with(0), it);
                let is_negative = this.is(it, LESS, it.with(0));
                Ok(this.select(is_negative, negated, it))
            }),
            "fshl" | "fshr" => self.lanewise(call, |this, all| this.funnel(name == "fshl", all)),
            "bswap" => self.lanewise(call, |this, [it]| {
                let swapped = this.op(Kind::SwapBytes, 64, &[it.operand], Scalar::WORD);
                let operand = this
                    .shift_by(Shift::Right, swapped, 64 - it.scalar.bits)
                    .operand;
                Ok(Part { operand, ..it })
            }),
            "ctlz" | "cttz" => self.lanewise(call, |this, [it]| Ok(this.count_zeros(name, it))),
            "ctpop" => self.lanewise(call, |this, [it]| Ok(this.count_ones(it))),
            "ptrmask" => self.lanewise(call, |this, [a, b]| this.combine("and", a, b)),
            "is" if more == "fpclass" => self.lanewise(call, |this, [it, classes]| {
                Ok(this.is_of_class(it, valid(classes.known())?))
            }),
            "fabs" => self.lanewise(call, |this, [it]| Ok(this.copy_sign(it, it.with(0)))),
            "copysign" => self.lanewise(call, |this, [a, b]| Ok(this.copy_sign(a, b))),
            "sqrt" => self.lanewise(call, |this, [it]| Ok(this.float(Float::Root, it, it))),
            "fmuladd" if !self.attributes.may_fuse => self.lanewise(call, |this, [a, b, c]| {
                let product = this.float(Float::Multiply, a, b);
                Ok(this.float(Float::Add, product, c))
            }),
            "fma" => self.lanewise(call, |this, all: [Part; 3]| this.call_maths(name, &all)),
            "pow" | "atan2" => {
                self.lanewise(call, |this, all: [Part; 2]| this.call_maths(name, &all))
            }
            "minnum" | "maxnum" => self.lanewise(call, |this, [a, b]| {
                // The instruction gives its second operand unless the first is better.
                let how = if name == "minnum" {
                    Float::Least
                } else {
                    Float::Greatest
                };
                let (best, is_no_number) = (
                    this.float(how, b, a),
                    this.compare_floats(Comparison::Floats, 8, a, a)?,
                );
                Ok(this.select(is_no_number, b, best))
            }),
            _ if UNARY_MATHS.contains(&name) => {
                self.lanewise(call, |this, [it]| this.call_maths(name, &[it]))
            }
            _ => return Ok(None),
        };
        parts.map(Some)
    }

    /// One step of a reduction.
    pub(super) fn combine(&mut self, how: &str, left: Part, right: Part) -> Result<Part> {
        let flags = match how {
            "add" | "fadd" => return self.scalar_binary(binary::ADD, left, right),
            "mul" | "fmul" => return self.scalar_binary(binary::MULTIPLY, left, right),
            "and" => return self.scalar_binary(binary::AND, left, right),
            "or" => return self.scalar_binary(binary::OR, left, right),
            "xor" => return self.scalar_binary(binary::XOR, left, right),
            "smax" => GREATER,
            "smin" => LESS,
            "umax" => ABOVE,
            "umin" => BELOW,
            _ => return unsupported("an unusual reduction"),
        };
        let is_better = self.is(left, flags, right);
        Ok(self.select(is_better, left, right))
    }

    /// The wrapped result of something like `sadd` or `umul`, and whether that is not the true one.
    pub(super) fn overflowing(&mut self, how: &str, a: Part, b: Part) -> Result<[Part; 2]> {
        let (sign, how) = how.split_at_checked(1).unwrap_or_default();
        let operator = match how {
            "add" => binary::ADD,
            "sub" => binary::SUBTRACT,
            _ => binary::MULTIPLY,
        };
        let (is_signed, result) = (sign == "s", self.scalar_binary(operator, a, b)?);
        let overflows = match (is_signed, operator, a.scalar.bits) {
            (false, binary::ADD, _) => self.is(result, BELOW, a),
            (false, binary::SUBTRACT, _) => self.is(a, BELOW, b),
            (true, binary::ADD | binary::SUBTRACT, _) => {
                let falls = if how == "add" { LESS } else { GREATER };
                let (should_fall, fell) = (self.is(b, falls, b.with(0)), self.is(result, LESS, a));
                self.alu(Alu::Xor, should_fall, fell)
            }
            (_, _, ..=32) => {
                let [a, b, wrapped] = [a, b, result].map(|it| self.resize(it, 64, is_signed));
                let exact = self.multiply(a, b);
                self.is(exact, UNEQUAL, wrapped)
            }
            (_, _, 64) => {
                let high = self.multiply_high(is_signed, a, b);
                let expected = match is_signed {
                    true => self.shift_by(Shift::RightSigned, result, 63),
                    false => result.with(0),
                };
                self.is(high, UNEQUAL, expected)
            }
            _ => return unsupported("an unusual checked multiplication"),
        };
        Ok([result, overflows])
    }

    fn saturating(&mut self, how: &str, a: Part, b: Part) -> Result<Part> {
        let [result, overflows] = self.overflowing(how, a, b)?;
        let limit = match how {
            "uadd" => a.with(u64::MAX),
            "usub" => a.with(0),
            _ => {
                let signs = self.shift_by(Shift::RightSigned, a, a.scalar.bits - 1);
                self.alu(Alu::Xor, signs, a.with(a.scalar.mask() >> 1))
            }
        };
        Ok(self.select(overflows, limit, result))
    }

    fn funnel(&mut self, is_left: bool, [high, low, count]: [Part; 3]) -> Result<Part> {
        let bits = high.scalar.bits;
        require(high.scalar.is_whole(), "an unusual funnel shift")?;
        if high == low && bits >= 32 {
            let shift = if is_left {
                Shift::RotateLeft
            } else {
                Shift::RotateRight
            };
            return Ok(self.shift(shift, high, count));
        }
        let (last, directions) = (count.with((bits - 1).into()), [Shift::Left, Shift::Right]);
        let (count, [own, other]) = (
            self.alu(Alu::And, count, last),
            [!is_left, is_left].map(usize::from),
        );
        let rest = self.alu(Alu::Xor, count, last);
        let kept = self.shift(directions[own], [high, low][own], count);
        let crossing = self.shift_by(directions[other], [high, low][other], 1);
        let crossing = self.shift(directions[other], crossing, rest);
        Ok(self.alu(Alu::Or, kept, crossing))
    }

    fn count_zeros(&mut self, name: &str, value: Part) -> Part {
        let (bits, inputs) = (u64::from(value.scalar.bits), [value.operand]);
        let count = match name {
            "cttz" => self.op(Kind::LowestBit, 64, &inputs, value.scalar),
            _ => {
                let highest = self.op(Kind::HighestBit, 64, &inputs, value.scalar);
                self.alu(Alu::Subtract, value.with(bits - 1), highest)
            }
        };
        let is_zero = self.is(value, EQUAL, value.with(0));
        self.select(is_zero, value.with(bits), count)
    }

    /// Not every x86-64 has an instruction for it, so neighbouring fields are added up.
    fn count_ones(&mut self, value: Part) -> Part {
        let mut sums = Part::word(value.operand);
        let each_byte = |byte: u8| Part::number(Scalar::WORD, u64::from_le_bytes([byte; 8]));
        for (width, mask) in [(1, 0x55), (2, 0x33), (4, 0x0f)] {
            let upper = self.shift_by(Shift::Right, sums, width);
            let [lower, upper] = [sums, upper].map(|it| self.alu(Alu::And, it, each_byte(mask)));
            sums = self.alu(Alu::Add, lower, upper);
        }
        let total = self.multiply(sums, each_byte(1));
        let operand = self.shift_by(Shift::Right, total, 56).operand;
        Part { operand, ..value }
    }

    /// The mask has a bit for each kind of NaN, and then for each class from the lowest numbers up.
    fn is_of_class(&mut self, value: Part, mask: u64) -> Part {
        let (bits, sign) = (self.bits_of(value), 1 << (value.scalar.bits - 1));
        let normal = 1u64 << if value.scalar.bits == 32 { 23 } else { 52 };
        let infinite = sign - normal;
        // Where zero, the subnormal, the normal, infinity and the two kinds of NaN start.
        let starts = [
            0,
            1,
            normal,
            infinite,
            infinite + 1,
            infinite + normal / 2,
            sign,
        ];
        let mut any = Part::number(TRUTH, 0);
        for (sign, classes) in [(0, [6, 7, 8, 9, 0, 1]), (sign, [5, 4, 3, 2, 0, 1])] {
            for (range, _) in starts
                .windows(2)
                .zip(classes)
                .filter(|it| mask >> it.1 & 1 == 1)
            {
                let offset = self.alu(Alu::Subtract, bits, bits.with(sign + range[0]));
                let is_inside = self.is(offset, BELOW, bits.with(range[1] - range[0]));
                any = self.alu(Alu::Or, any, is_inside);
            }
        }
        any
    }

    fn copy_sign(&mut self, size: Part, sign: Part) -> Part {
        let [size_bits, mut sign_bits] = [size, sign].map(|it| self.bits_of(it));
        let rest = size.scalar.mask() >> 1;
        if sign.known() != Some(0) {
            sign_bits = self.alu(Alu::And, sign_bits, sign_bits.with(!rest));
        }
        let size_bits = self.alu(Alu::And, size_bits, size_bits.with(rest));
        let both = self.alu(Alu::Or, sign_bits, size_bits);
        self.reinterpret(both, size.scalar)
    }
}
