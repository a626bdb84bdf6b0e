//! Calls of LLVM's own functions.

use sinter_bitcode::codes::binary;
use sinter_plan::code::Instruction;

use super::arithmetic::TRUTH;
use super::extended::SIGN;
use super::{Lowering, Part, Parts};
use crate::ops::{Alu, Kind, Operand};
use crate::types::Scalar;
use crate::{Result, Unsupported, require, valid};

/// The size of a `va_list`.
const VARIADIC_LIST: u64 = 24;

impl Lowering<'_, '_> {
    /// One that only serves the optimizer gives no value, so any real use of it is left to LLVM.
    pub(super) fn intrinsic(&mut self, name: &[u8], call: &Instruction) -> Result<Option<Parts>> {
        let name = valid(str::from_utf8(name).ok())?;
        let mut words = name.split('.').skip(1);
        let words = [(); 3].map(|()| words.next().unwrap_or_default());
        let arguments = &self.code.values(call)[1..];
        match words {
            [
                "lifetime" | "dbg" | "assume" | "invariant" | "donothing" | "sideeffect",
                ..,
            ]
            | ["prefetch" | "va_end" | "pseudoprobe", ..]
            | ["fake", "use", _]
            | ["var", "annotation", _]
            | ["experimental", "noalias", _]
            | ["type", "test", _]
            | ["public", "type", "test"] => {}
            // The `inline` ones must not call the library, which they may be a part of.
            [function @ ("memcpy" | "memmove"), kind, _] if kind.starts_with('p') => {
                let operands = self.scalars(call)?;
                self.copy_memory(function, operands)?;
            }
            ["memset", kind, _] if kind.starts_with("p0") => {
                let operands = self.scalars(call)?;
                self.fill_memory(operands)?;
            }
            ["va_start", ..] => {
                let [list] = self.scalars(call)?;
                self.start_variadic(list)?;
            }
            ["va_copy", ..] => {
                let [to, from] = self.scalars(call)?;
                self.copy_memory("memcpy", [to, from, to.with(VARIADIC_LIST)])?;
            }
            ["stackrestore", ..] => {
                let [saved] = self.scalars(call)?;
                self.effect(Kind::RestoreStack, &[saved.operand]);
            }
            [which @ ("trap" | "ubsantrap" | "debugtrap"), ..] => {
                // An attribute may name a function to call instead.
                self.compiler.attributes.get(call.attributes)?;
                match which {
                    "debugtrap" => self.effect(Kind::Breakpoint, &[]),
                    _ => self.effect(Kind::Trap, &[]),
                }
            }
            ["expect", ..]
            | ["threadlocal", "address", _]
            | ["launder" | "strip", "invariant", _] => {
                return self.value(*valid(arguments.first())?).map(Some);
            }
            _ => {
                let unknown = || Unsupported(name.to_owned().into());
                return self
                    .valued_intrinsic(words, call)?
                    .ok_or_else(unknown)
                    .map(Some);
            }
        }
        Ok(None)
    }

    fn scalars<const N: usize>(&mut self, call: &Instruction) -> Result<[Part; N]> {
        let mut all = [Part::number(TRUTH, 0); N];
        for (at, part) in (1..).zip(&mut all) {
            *part = self.scalar(self.code.values(call).get(at))?;
        }
        Ok(all)
    }

    /// `None` for one that is not known here.
    fn valued_intrinsic(&mut self, words: [&str; 3], call: &Instruction) -> Result<Option<Parts>> {
        let signature = valid(self.compiler.program.store().get(valid(call.ty)?))?;
        let result = self.layout(signature.references().next())?;
        let Some(&(_, scalar)) = result.parts()?.first() else {
            return Ok(None);
        };
        let arguments = &self.code.values(call)[1..];
        let part = match words {
            ["is", "constant", _] => Part::number(scalar, 0),
            ["objectsize", ..] => {
                let [_, wants_least] = self.scalars(call)?;
                Part::number(scalar, valid(wants_least.known())?.wrapping_sub(1))
            }
            ["fabs", "f80", _] => {
                let [value] = self.values(arguments)?;
                return self.change_sign(value, Alu::And, !SIGN).map(Some);
            }
            ["fmuladd", "f80", _] => {
                let [a, b, c] = self.values(arguments)?;
                let product = self.binary(binary::MULTIPLY, &a, &b)?;
                return self.binary(binary::ADD, &product, &c).map(Some);
            }
            ["stacksave", ..] => self.op(Kind::SaveStack, 64, &[], Scalar::WORD),
            [which @ ("returnaddress" | "frameaddress"), ..] => {
                let [depth] = self.scalars(call)?;
                require(depth.known() == Some(0), "a look at a caller's frame")?;
                match which {
                    "frameaddress" => Part::word(Operand::Frame(0)),
                    _ => self.load_word(Operand::Frame(8)),
                }
            }
            ["eh", "typeid", _] => {
                Part::number(scalar, self.type_number(*valid(arguments.first())?)?.into())
            }
            ["load", "relative", _] => {
                let [table, offset] = self.scalars(call)?;
                let offset = self.resize(offset, 64, true);
                let place = self.scalar_binary(binary::ADD, table, offset)?;
                let distance =
                    self.load(self.address(place.operand), 0, Scalar::integer(32), false);
                let distance = self.resize(distance, 64, true);
                self.scalar_binary(binary::ADD, table, distance)?
            }
            ["vector", "reduce", how] => {
                let vector = self.value(*valid(arguments.last())?)?;
                let mut lanes = vector.list.into_iter();
                let mut total = match arguments {
                    [start, _] => self.scalar(Some(start))?,
                    _ => valid(lanes.next())?,
                };
                for lane in lanes {
                    total = self.combine(how, total, lane)?;
                }
                total
            }
            [how, "with", "overflow"] => {
                let [left, right] = self.scalars(call)?;
                let list = self.overflowing(how, left, right)?.into();
                let form = result.form;
                return Ok(Some(Parts { form, list }));
            }
            _ => return self.lanewise_intrinsic(words, call, scalar),
        };
        Ok(Some(part.into()))
    }
}
