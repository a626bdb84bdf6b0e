//! Constants, and the addresses of symbols. Those that take operations get them at each use.

use sinter_bitcode::codes::constant;
use sinter_bitcode::schema::{Space, signed};
use sinter_link::Id;
use sinter_plan::code::{Value, is_constant_gep};
use smallvec::SmallVec;

use super::{Lowering, Part, Parts};
use crate::ops::{Alu, Kind, Operand};
use crate::types::{Form, Scalar};
use crate::{Result, Symbol, Target, require, unsupported, valid};

const MOST_DEPTH: u32 = 50;
/// Parts that are shared could otherwise make a small constant vast.
const MOST_OPS: usize = 1 << 22;

/// A constant, whether the function or its module has it.
struct Constant {
    code: u32,
    /// For an element's address, what is indexed.
    ty: Option<Id>,
    numbers: SmallVec<[u64; 4]>,
    values: SmallVec<[Value; 4]>,
}

impl Lowering<'_, '_> {
    fn read_constant(&self, value: Value) -> Option<Constant> {
        let program = self.compiler.program;
        match value {
            Value::Local(index) => {
                let local = &self.code.constants[index as usize];
                Some(Constant {
                    code: local.code,
                    ty: local.ty,
                    numbers: self.code.operands(local).into(),
                    values: self.code.values(local).into(),
                })
            }
            Value::Constant(id) => {
                let record = program
                    .store()
                    .get(id)
                    .filter(|it| it.space == Space::Value)?;
                let numbers = (1..record.operands().len()).map(|at| record.number(at).unwrap_or(0));
                let value = |id| match program.as_symbol(id) {
                    _ if id == Id::ABSENT => Value::Absent,
                    Some(_) => Value::Symbol(id),
                    None => Value::Constant(id),
                };
                Some(Constant {
                    code: record.code,
                    ty: record.reference(is_constant_gep(record.code).into()),
                    numbers: numbers.collect(),
                    values: program.store().values_in(id).map(value).collect(),
                })
            }
            _ => None,
        }
    }

    pub(super) fn constant(&mut self, value: Value, depth: u32) -> Result<Parts> {
        let is_small = depth < MOST_DEPTH && self.out.ops.len() < MOST_OPS;
        require(is_small, "a vast constant")?;
        match value {
            Value::Symbol(id) => {
                let symbol = self.symbol(id)?;
                Ok(self.symbol_address(symbol).into())
            }
            Value::Local(index) if let Some(known) = &self.constants[index as usize] => {
                Ok(known.clone())
            }
            _ => {
                let (constant, op_count) = (valid(self.read_constant(value))?, self.out.ops.len());
                let parts = self.compute_constant(&constant, depth + 1)?;
                if let (Value::Local(index), true) = (value, op_count == self.out.ops.len()) {
                    self.constants[index as usize] = Some(parts.clone());
                }
                Ok(parts)
            }
        }
    }

    fn compute_constant(&mut self, it: &Constant, depth: u32) -> Result<Parts> {
        use constant::*;
        let mut values = SmallVec::<[Parts; 2]>::new();
        for &value in it.values.iter().filter(|_| it.code != BLOCK_ADDRESS) {
            values.push(self.constant(value, depth)?);
        }
        if is_constant_gep(it.code) {
            return self.index_parts(it.ty, &values);
        }
        let (layout, mut numbers) = (self.layout(it.ty)?, it.numbers.clone());
        match (it.code, &values[..], &mut numbers[..]) {
            (FLOAT, _, &mut [upper, lowest]) => {
                numbers = [upper << 16 | lowest, upper >> 48][..].into()
            }
            (NULL | UNDEF | POISON | FLOAT | DATA | STRING | C_STRING, ..) => {}
            (INTEGER, _, [number]) => {
                let number = signed(*number);
                let lanes = layout.parts()?.iter().map(|_| number as u64);
                numbers = match layout.form {
                    Form::Wide => [number as u64, (number >> 63) as u64][..].into(),
                    _ => lanes.collect(),
                };
            }
            (WIDE_INTEGER, _, words) => words.iter_mut().for_each(|it| *it = signed(*it) as u64),
            // A label is known by its number, as it is in the other tiers.
            (BLOCK_ADDRESS, _, &mut [.., block]) => numbers = [block + 1][..].into(),
            (AGGREGATE, ..) => {
                let list = values.iter().flat_map(|it| it.list.clone()).collect();
                let form = layout.form;
                return Ok(Parts { form, list });
            }
            (CAST, [source], &mut [operator, ..]) => {
                return self.cast(operator, source.clone(), it.ty);
            }
            (BINARY, [left, right], &mut [operator, ..]) => {
                return self.binary(operator, left, right);
            }
            (NO_CFI, [function], _) => return Ok(function.clone()),
            _ => return unsupported("assembly or an unusual constant"),
        }
        // One number for a vector of floats is that of every lane.
        let step = usize::from(it.code != FLOAT || layout.form == Form::Extended);
        let mut at = 0;
        self.build(&layout, |_, _, scalar| {
            at += step;
            let number = numbers.get(at - step).copied();
            Ok(Part::number(scalar, number.unwrap_or(0)))
        })
    }

    pub(super) fn symbol(&self, id: Id) -> Result<Symbol> {
        let head = self.compiler.program.symbol(id).head;
        let symbol = self.compiler.names.symbol(id);
        valid(symbol.filter(|_| head.address_space == 0))
    }

    /// What a table refers to, through any casts. `None` is the null pointer.
    pub(super) fn absolute_target(&self, mut value: Value) -> Result<Option<Target>> {
        for _ in 0..MOST_DEPTH {
            if let Value::Symbol(id) = value {
                return match self.symbol(id)? {
                    Symbol::Stub(stub) => Ok(Some(Target::Stub(stub))),
                    Symbol::Near(slot) | Symbol::Far(slot) => Ok(Some(Target::Content(slot))),
                    Symbol::ThreadLocal(_) => valid(None),
                };
            }
            let it = valid(self.read_constant(value))?;
            match (it.code, &it.values[..]) {
                (constant::NULL, _) => return Ok(None),
                (constant::CAST, &[source]) => value = source,
                _ => break,
            }
        }
        unsupported("an unusual type of exception")
    }

    pub(super) fn symbol_address(&mut self, symbol: Symbol) -> Part {
        let mut content = |slot| self.load_word(Operand::Near(Target::Slot(slot), 0));
        match symbol {
            Symbol::Stub(stub) => Part::word(Operand::Near(Target::Stub(stub), 0)),
            Symbol::Near(slot) => Part::word(Operand::Near(Target::Content(slot), 0)),
            Symbol::Far(slot) => content(slot),
            Symbol::ThreadLocal(slot) => {
                let offset = content(slot);
                let thread = self.op(Kind::ThreadPointer, 64, &[], Scalar::WORD);
                self.alu(Alu::Add, thread, offset)
            }
        }
    }
}
