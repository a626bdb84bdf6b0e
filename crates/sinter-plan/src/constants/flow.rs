//! A function reduced to what decides its calls, its stores to variables and its branches.

use sinter_bitcode::codes::{binary, block, cast, constant, inst};
use sinter_bitcode::schema::body::Visitor;
use sinter_bitcode::schema::{Space, signed};
use sinter_link::{Body, Id, Program};

use crate::Result;
use crate::code::{jump_targets, number};
use crate::table::PerSymbol;

/// A number is a sign-extended integer, or 0 for the null value of any type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Unknown,
    Number(i64),
    Argument(u32),
    /// The result of an earlier step.
    Step(u32),
}

#[derive(Debug)]
pub enum Step {
    Load {
        variable: Id,
        ty: Id,
    },
    Compare {
        predicate: u64,
        operands: [Operand; 2],
    },
    And([Operand; 2]),
    Or([Operand; 2]),
    Select {
        condition: Operand,
        choices: [Operand; 2],
    },
    /// A zero or sign extension.
    Widen(Operand),
    /// A truncation, which is how a `bool` is read.
    Narrow(Operand),
    Phi(Box<[Operand]>),
}

#[derive(Debug)]
pub enum Event {
    Call {
        callee: Id,
        arguments: Box<[Operand]>,
    },
    Store {
        variable: Id,
        value: Operand,
    },
}

/// It leads to the case that equals `condition`, or else to all of `otherwise`.
#[derive(Debug)]
pub struct Block {
    pub events: Vec<Event>,
    pub condition: Operand,
    pub cases: Vec<(Operand, u64)>,
    pub otherwise: Vec<u64>,
}

#[derive(Debug, Default)]
pub struct Flow {
    pub steps: Vec<Step>,
    pub blocks: Vec<Block>,
}

impl Flow {
    /// `tracked` gives the symbol that stands for each one, if its calls or contents matter.
    pub fn read(
        program: &Program<'_>,
        body: Body<'_>,
        parameters: u32,
        tracked: &PerSymbol<Option<Id>>,
    ) -> Result<Self> {
        let mut reader = Reader {
            program,
            body,
            tracked,
            flow: Flow::default(),
            events: Vec::new(),
            locals: (0..parameters).map(Operand::Argument).collect(),
            values: Vec::new(),
            ty: None,
        };
        body.walk(&mut Vec::new(), &mut reader)?;
        Ok(reader.flow)
    }
}

struct Reader<'r> {
    program: &'r Program<'r>,
    body: Body<'r>,
    tracked: &'r PerSymbol<Option<Id>>,
    flow: Flow,
    events: Vec<Event>,
    /// From the first argument on, as far as they have been defined.
    locals: Vec<Operand>,
    /// The current record's values, and the first type that it names.
    values: Vec<u32>,
    ty: Option<Id>,
}

impl Reader<'_> {
    /// The current record's `at`th value.
    fn operand(&self, at: usize) -> Operand {
        let known = || {
            let index = *self.values.get(at)?;
            match self.body.id(Space::Value, index) {
                Some(id) => number(self.program, id).map(Operand::Number),
                None => {
                    let local = index.checked_sub(self.body.first_argument())?;
                    self.locals.get(local as usize).copied()
                }
            }
        };
        known().unwrap_or(Operand::Unknown)
    }

    fn operands(&self, first: usize) -> Box<[Operand]> {
        (first..self.values.len())
            .map(|at| self.operand(at))
            .collect()
    }

    /// The tracked symbol that is the current record's first value.
    fn symbol(&self) -> Option<Id> {
        let id = self.body.id(Space::Value, *self.values.first()?)?;
        self.program.as_symbol(id).and_then(|_| self.tracked[id])
    }

    fn note_event(&mut self, code: u32) {
        let event = match code {
            inst::CALL | inst::INVOKE | inst::CALL_BRANCH => self.symbol().map(|callee| {
                let arguments = self.operands(1);
                Event::Call { callee, arguments }
            }),
            inst::STORE => self.symbol().map(|variable| {
                let value = self.operand(1);
                Event::Store { variable, value }
            }),
            _ => None,
        };
        self.events.extend(event);
    }

    fn note_exit(&mut self, code: u32, operands: &[u64]) {
        let Some(targets) = jump_targets(code, operands) else {
            return;
        };
        let mut otherwise: Vec<u64> = targets.collect();
        // The first target is the one for true, or a switch's default.
        let values = match code {
            inst::BRANCH => [Operand::Number(0)].into(),
            inst::SWITCH => self.operands(1),
            _ => Box::default(),
        };
        let first_case = otherwise.len().saturating_sub(values.len()).max(1);
        let targets = otherwise.split_off(first_case.min(otherwise.len()));
        self.flow.blocks.push(Block {
            events: std::mem::take(&mut self.events),
            condition: self.operand(0),
            cases: values.into_iter().zip(targets).collect(),
            otherwise,
        });
    }

    /// `own` is the number of the instruction's own value.
    fn step(&self, code: u32, operands: &[u64], own: u32) -> Option<Step> {
        // A forward reference is followed by its type, which moves the operands after it.
        if self.values.iter().any(|&value| value >= own) {
            return None;
        }
        let pair = || {
            Some([self.operand(0), self.operand(1)]).filter(|pair| *pair != [Operand::Unknown; 2])
        };
        let known = |at| Some(self.operand(at)).filter(|&operand| operand != Operand::Unknown);
        Some(match (code, operands) {
            (inst::LOAD, _) => Step::Load {
                variable: self.symbol()?,
                ty: self.ty?,
            },
            (inst::COMPARE, &[_, _, predicate, ..]) => Step::Compare {
                predicate,
                operands: [known(0)?, known(1)?],
            },
            (inst::BINARY, [_, _, binary::AND, ..]) => Step::And(pair()?),
            (inst::BINARY, [_, _, binary::OR, ..]) => Step::Or(pair()?),
            (inst::CAST, &[_, _, opcode, ..]) => match opcode as u32 {
                cast::ZERO_EXTEND | cast::SIGN_EXTEND => Step::Widen(known(0)?),
                cast::TRUNCATE => Step::Narrow(known(0)?),
                _ => return None,
            },
            (inst::SELECT, _) => Step::Select {
                condition: self.operand(2),
                choices: pair()?,
            },
            (inst::PHI, _) => Step::Phi((0..self.values.len()).map(known).collect::<Option<_>>()?),
            _ => return None,
        })
    }

    fn instruction(&mut self, code: u32, operands: &[u64], defines: Option<u32>) -> Operand {
        self.note_event(code);
        self.note_exit(code, operands);
        let Some(step) = defines.and_then(|own| self.step(code, operands, own)) else {
            return Operand::Unknown;
        };
        self.flow.steps.push(step);
        Operand::Step(self.flow.steps.len() as u32 - 1)
    }
}

impl Visitor for Reader<'_> {
    const ATTACHMENTS: bool = false;

    fn index(&mut self, space: Space, index: u32) -> u32 {
        if space == Space::Type && self.ty.is_none() {
            self.ty = self.body.id(space, index);
        }
        index
    }

    fn value(&mut self, index: u32) -> u32 {
        self.values.push(index);
        index
    }

    fn debug_value(&mut self, index: u32) -> u32 {
        index
    }

    fn record(&mut self, block: u32, code: u32, operands: &[u64], defines: Option<u32>) {
        let value = match (block, code, operands) {
            (block::FUNCTION, ..) => self.instruction(code, operands, defines),
            (block::CONSTANTS, constant::INTEGER, &[bits]) => Operand::Number(signed(bits)),
            (block::CONSTANTS, constant::NULL, _) => Operand::Number(0),
            _ => Operand::Unknown,
        };
        if let Some(index) = defines {
            let local = index.saturating_sub(self.body.first_argument());
            self.locals.resize(local as usize, Operand::Unknown);
            self.locals.push(value);
        }
        self.values.clear();
        self.ty = None;
    }
}
