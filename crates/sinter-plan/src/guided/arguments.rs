//! Finds the work that a constant argument would save a function.

use crate::code::{Code, Value};
use sinter_bitcode::codes::{binary, inst};
use sinter_link::Program;

/// A set of a function's first 64 arguments.
pub type Arguments = u64;

/// What goes from a block once some arguments are constant, in blocks' worth of time.
#[derive(Debug)]
pub struct Saving {
    pub needs: Arguments,
    pub block: u32,
    pub worth: f64,
}

/// For each instruction, the arguments from which alone it is computed, if it is.
#[derive(Debug)]
pub struct Dependence(Vec<Option<Arguments>>);

impl Dependence {
    pub fn new(code: &Code) -> Self {
        let mut known = Self(Vec::with_capacity(code.instructions.len()));
        for instruction in &code.instructions {
            let folds = matches!(
                instruction.code,
                inst::BINARY | inst::CAST | inst::COMPARE | inst::SELECT | inst::FREEZE
            );
            let mut values = code.values(instruction).iter();
            let needs =
                folds.then(|| values.try_fold(0, |all, &value| Some(all | known.of(value)?)));
            known.0.push(needs.flatten());
        }
        known
    }

    /// The empty set for a constant.
    pub fn of(&self, value: Value) -> Option<Arguments> {
        match value {
            Value::Argument(position) => 1u64.checked_shl(position),
            Value::Instruction(at) => *self.0.get(at as usize)?,
            _ => Some(0),
        }
    }

    pub fn savings(&self, program: &Program<'_>, code: &Code) -> Vec<Saving> {
        let is_copy = |callee| program.symbol(callee).name().starts_with(b"llvm.mem");
        let mut savings = Vec::new();
        for instruction in &code.instructions {
            let (operand, worth) = match instruction.code {
                inst::BRANCH | inst::SWITCH => (0, 0.5),
                inst::BINARY
                    if code
                        .operator(instruction)
                        .is_some_and(|at| binary::DIVISIONS.contains(&at)) =>
                {
                    (1, 3.0)
                }
                inst::CALL if code.callee(program, instruction).is_some_and(is_copy) => (3, 3.0),
                inst::CALL | inst::INVOKE => (0, 1.0),
                _ => continue,
            };
            let needs = code
                .values(instruction)
                .get(operand)
                .and_then(|&value| self.of(value));
            savings.extend(needs.filter(|&needs| needs != 0).map(|needs| Saving {
                needs,
                block: instruction.block,
                worth,
            }));
        }
        savings
    }
}
