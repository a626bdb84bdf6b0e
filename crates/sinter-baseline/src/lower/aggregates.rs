//! Takes structs, arrays and vectors apart and puts them together, which rarely needs an operation.

use sinter_bitcode::codes::inst;
use sinter_plan::code::{Instruction, Value};
use smallvec::SmallVec;

use super::{Lowering, Part, Parts};
use crate::ops::flags::EQUAL;
use crate::types::Form;
use crate::{Result, require, valid};

impl Lowering<'_, '_> {
    pub(super) fn field_instruction(&mut self, at: u32) -> Result<Parts> {
        let instruction = &self.code.instructions[at as usize];
        let values = self.code.values(instruction);
        // A type follows each value that is defined later.
        let length =
            |value: &Value| 1 + usize::from(matches!(*value, Value::Instruction(it) if it >= at));
        let indexes = self.code.operands(instruction);
        let indexes = valid(indexes.get(values.iter().map(length).sum()..))?;
        let [mut whole] = self.values(values)?;
        let (mut form, mut start, mut count) = (whole.form, 0, 0);
        for index in indexes.iter().map(|&it| it as u32 as usize) {
            let outer = match form {
                Form::Aggregate(ty) => self.layout(Some(ty))?,
                _ => {
                    require(form == Form::Pair, "invalid code")?;
                    (form, start, count) = (Form::Scalar, index, 1);
                    continue;
                }
            };
            let field = outer.fields.get(index).map(|it| it.1);
            let inner = self.layout(outer.element.or(field))?;
            (form, count) = (inner.form, inner.parts()?.len());
            start += outer.element.map_or(0, |_| index * count);
            for &(_, earlier) in outer.fields.iter().take(index) {
                start += self.layout(Some(earlier))?.parts()?.len();
            }
        }
        let own = valid(whole.list.get_mut(start..start + count))?;
        let Some(&new) = values.get(1) else {
            let list = (&*own).into();
            return Ok(Parts { form, list });
        };
        (own.iter_mut().zip(self.value(new)?.list)).for_each(|(old, new)| *old = new);
        Ok(whole)
    }

    pub(super) fn lane_instruction(&mut self, instruction: &Instruction) -> Result<Parts> {
        match instruction.code {
            inst::EXTRACT_ELEMENT => {
                let [vector, index] = self.operands(instruction)?;
                let mut chosen = vector.lane(0)?;
                for (at, &lane) in (0..).zip(&vector.list).skip(1) {
                    chosen = self.if_lane(index.scalar()?, at, lane, chosen);
                }
                Ok(chosen.into())
            }
            inst::INSERT_ELEMENT => {
                let [mut vector, new, index] = self.operands(instruction)?;
                for (at, lane) in (0..).zip(&mut vector.list) {
                    *lane = self.if_lane(index.scalar()?, at, new.scalar()?, *lane);
                }
                Ok(vector)
            }
            _ => {
                let [left, right, mask] = self.operands(instruction)?;
                let (form, mut list) = (Form::Vector, SmallVec::new());
                for index in mask.list {
                    let mut both = left.list.iter().chain(&right.list);
                    list.push(*valid(both.nth(valid(index.known())? as usize))?);
                }
                Ok(Parts { form, list })
            }
        }
    }

    fn if_lane(&mut self, index: Part, at: u64, yes: Part, no: Part) -> Part {
        match index.known() {
            Some(known) if known == at => yes,
            Some(_) => no,
            None => {
                let index = Part::word(index.operand);
                let is_chosen = self.is(index, EQUAL, index.with(at));
                self.select(is_chosen, yes, no)
            }
        }
    }
}
