//! Propagates constants through the whole program.
//!
//! The search is optimistic. At first only the functions with unknown callers run, and every
//! variable keeps its initial value. Running through a function, along the branches that its known
//! values allow, shows which calls it makes with what, and which variables it changes. Whatever
//! that contradicts is given up, and the functions that relied on it are looked at again. What is
//! left at the end holds in every execution, so each finding may be used without the others.

mod evaluate;
mod flow;

use std::collections::VecDeque;

use hashbrown::HashMap;
use rayon::prelude::*;
use sinter_bitcode::codes::ty;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::Kind;
use sinter_link::{Id, Program};

use crate::code::{number, parameters};
use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use crate::table::PerSymbol;
use crate::{Result, readonly};
use evaluate::{Evaluation, Known};
use flow::{Event, Flow, Step};

/// After this many visits nothing is assumed in a function, which keeps the work linear.
const MOST_VISITS: u8 = 32;

/// For some functions, the position and the bits of each argument that is always the same.
pub type ConstantArguments = HashMap<Id, Vec<(u32, u64)>>;

#[derive(Debug)]
pub struct Constants {
    pub arguments: ConstantArguments,
    /// Variables that keep their initial value. A Job removes the stores to them.
    pub unchanged: PerSymbol<bool>,
    /// Functions whose calls all stand in blocks that never run.
    pub never_called: PerSymbol<bool>,
}

pub fn find(
    analysis: &Analysis<'_>,
    stand_ins: &PerSymbol<Id>,
    fuel: &mut Fuel,
) -> Result<Constants> {
    let Analysis {
        program, liveness, ..
    } = analysis;
    let mut constants = Constants {
        arguments: HashMap::new(),
        unchanged: PerSymbol::filled(program, false),
        never_called: PerSymbol::filled(program, false),
    };
    if fuel.is_spent() {
        return Ok(constants);
    }

    let mut is_tracked = readonly::candidates(analysis);
    for &id in &liveness.symbols {
        let head = program.symbol(id).head;
        is_tracked[id] |= head.kind == Kind::Function
            && head.provides_symbol()
            && !liveness.escapes[id]
            && liveness.fellows(program, id).is_none();
    }
    let tracked = PerSymbol::compute(program, |id| {
        Some(stand_ins[id]).filter(|&id| is_tracked[id])
    });
    let flows = liveness.symbols.par_iter().filter_map(|&id| {
        let count = parameters(program, id).count() as u32;
        Some(Flow::read(program, program.body(id)?, count, &tracked).map(|flow| (id, flow)))
    });
    let flows: Vec<(Id, Flow)> = flows.collect::<Result<_>>()?;
    let solver = Solver::solve(program, &flows, &is_tracked);

    for &id in liveness.symbols.iter().filter(|&&id| is_tracked[id]) {
        if program.symbol(id).head.kind == Kind::Variable {
            constants.unchanged[id] =
                !solver.is_changed[id] && fuel.allows(Decision::MakeReadOnly, id);
        } else if let Some(arguments) = &solver.arguments[id] {
            if analysis.facts[id].traits.forbids_optimization() {
                continue;
            }
            for ((position, ty), value) in (0..).zip(parameters(program, id)).zip(arguments) {
                if let Some(bits) = value.and_then(|value| bits(program, ty, value))
                    && fuel.allows(Decision::FixArgument, id)
                {
                    constants
                        .arguments
                        .entry(id)
                        .or_default()
                        .push((position, bits));
                }
            }
        } else {
            constants.never_called[id] = fuel.allows(Decision::DropUncalled, id);
        }
    }
    Ok(constants)
}

/// A number as a scalar of this type.
fn bits(program: &Program<'_>, ty: Id, number: i64) -> Option<u64> {
    let ty = program
        .store()
        .get(ty)
        .filter(|ty| ty.space == Space::Type)?;
    match (ty.code, number) {
        (ty::INTEGER, _) => {
            let width = ty.number(0).filter(|width| (1..=64).contains(width))?;
            Some(number as u64 & u64::MAX >> (64 - width))
        }
        (ty::POINTER | ty::FLOAT | ty::DOUBLE, 0) => Some(0),
        _ => None,
    }
}

struct Solver<'s> {
    program: &'s Program<'s>,
    /// `None` for a function that hasn't been called.
    arguments: PerSymbol<Option<Vec<Known>>>,
    is_changed: PerSymbol<bool>,
    /// The functions that load each variable.
    readers: HashMap<Id, Vec<Id>>,
    queue: VecDeque<Id>,
    is_queued: PerSymbol<bool>,
}

impl<'s> Solver<'s> {
    fn solve(program: &'s Program<'s>, flows: &[(Id, Flow)], is_tracked: &PerSymbol<bool>) -> Self {
        let mut solver = Solver {
            program,
            arguments: PerSymbol::filled(program, None),
            is_changed: PerSymbol::filled(program, false),
            readers: HashMap::new(),
            queue: VecDeque::new(),
            is_queued: PerSymbol::filled(program, false),
        };
        let mut flow_of = PerSymbol::filled(program, None);
        for (id, flow) in flows {
            flow_of[*id] = Some(flow);
            for step in &flow.steps {
                if let Step::Load { variable, .. } = step {
                    solver.readers.entry(*variable).or_default().push(*id);
                }
            }
            if !is_tracked[*id] {
                solver.call(*id, Vec::new());
            }
        }
        let mut visits = PerSymbol::filled(program, 0);
        while let Some(id) = solver.queue.pop_front() {
            solver.is_queued[id] = false;
            if let Some(flow) = flow_of[id].filter(|_| visits[id] < MOST_VISITS) {
                visits[id] += 1;
                solver.visit(id, flow, visits[id] < MOST_VISITS);
            }
        }
        solver
    }

    fn visit(&mut self, id: Id, flow: &Flow, assumes: bool) {
        let arguments = self.arguments[id]
            .clone()
            .filter(|_| assumes)
            .unwrap_or_default();
        let evaluation = Evaluation::new(flow, &arguments, |variable, ty| {
            // Zeros read the same as any type.
            self.initial_value(variable).filter(|&value| {
                assumes
                    && !self.is_changed[variable]
                    && (value == 0 || ty == self.program.symbol(variable).ty)
            })
        });
        for event in evaluation.events() {
            match *event {
                Event::Call {
                    callee,
                    ref arguments,
                } => {
                    self.call(
                        callee,
                        arguments
                            .iter()
                            .map(|&operand| evaluation.value(operand))
                            .collect(),
                    );
                }
                Event::Store { variable, value } => {
                    if (self.initial_value(variable), evaluation.value(value)) != (Some(0), Some(0))
                    {
                        self.change(variable);
                    }
                }
            }
        }
    }

    fn initial_value(&self, variable: Id) -> Known {
        let symbol = Some(self.program.symbol(variable))
            .filter(|symbol| symbol.head.kind == Kind::Variable)?;
        number(self.program, symbol.operands[0]?)
    }

    fn call(&mut self, callee: Id, passed: Vec<Known>) {
        let agreed = match &self.arguments[callee] {
            None => passed,
            Some(before) => (before.iter().zip(passed))
                .map(|(&before, now)| now.filter(|_| now == before))
                .collect(),
        };
        if self.arguments[callee].as_ref() != Some(&agreed) {
            self.arguments[callee] = Some(agreed);
            self.enqueue(callee);
        }
    }

    fn change(&mut self, variable: Id) {
        self.is_changed[variable] = true;
        for reader in self.readers.remove(&variable).into_iter().flatten() {
            if self.arguments[reader].is_some() {
                self.enqueue(reader);
            }
        }
    }

    fn enqueue(&mut self, function: Id) {
        if !std::mem::replace(&mut self.is_queued[function], true) {
            self.queue.push_back(function);
        }
    }
}
