//! Runs through one function's [`Flow`] with what is known of its arguments and of variables.

use sinter_link::Id;

use super::flow::{Event, Flow, Operand, Step};

/// `None` if it may vary.
pub type Known = Option<i64>;

pub struct Evaluation<'e> {
    flow: &'e Flow,
    arguments: &'e [Known],
    steps: Vec<Known>,
}

impl<'e> Evaluation<'e> {
    /// `load` gives what reading a variable as some type gives.
    pub fn new(flow: &'e Flow, arguments: &'e [Known], load: impl Fn(Id, Id) -> Known) -> Self {
        let steps = Vec::with_capacity(flow.steps.len());
        let mut this = Self {
            flow,
            arguments,
            steps,
        };
        for step in &flow.steps {
            let result = this.step(step, &load);
            this.steps.push(result);
        }
        this
    }

    pub fn value(&self, operand: Operand) -> Known {
        match operand {
            Operand::Unknown => None,
            Operand::Number(number) => Some(number),
            Operand::Argument(position) => *self.arguments.get(position as usize)?,
            Operand::Step(position) => self.steps[position as usize],
        }
    }

    fn agreed(&self, operands: &[Operand]) -> Known {
        let mut values = operands.iter().map(|&operand| self.value(operand));
        values
            .next()?
            .filter(|&first| values.all(|other| other == Some(first)))
    }

    fn step(&self, step: &Step, load: impl Fn(Id, Id) -> Known) -> Known {
        let both = |operands: [Operand; 2]| operands.map(|operand| self.value(operand));
        match *step {
            Step::Load { variable, ty } => load(variable, ty),
            Step::Compare {
                predicate,
                operands,
            } => {
                let [left, right] = both(operands);
                compare(predicate, left?, right?).map(|holds| -i64::from(holds))
            }
            Step::And(operands) => match both(operands) {
                [Some(0), _] | [_, Some(0)] => Some(0),
                [left, right] => Some(left? & right?),
            },
            Step::Or(operands) => match both(operands) {
                [Some(-1), _] | [_, Some(-1)] => Some(-1),
                [left, right] => Some(left? | right?),
            },
            Step::Select { condition, choices } => match self.value(condition) {
                Some(condition) => self.value(choices[usize::from(condition == 0)]),
                None => self.agreed(&choices),
            },
            Step::Widen(operand) => self.value(operand).filter(|&number| number >= 0),
            Step::Narrow(operand) => self.value(operand).filter(|&number| number == 0),
            Step::Phi(ref operands) => self.agreed(operands),
        }
    }

    /// The calls and stores in the blocks that can run.
    pub fn events(&self) -> Vec<&'e Event> {
        let blocks = &self.flow.blocks;
        let (mut events, mut seen, mut pending) = (Vec::new(), vec![false; blocks.len()], vec![0]);
        while let Some(number) = pending.pop() {
            let Some(block) = blocks.get(number as usize) else {
                continue;
            };
            if std::mem::replace(&mut seen[number as usize], true) {
                continue;
            }
            events.extend(&block.events);
            let mut is_decided = false;
            for &(case, target) in &block.cases {
                let matches = self
                    .value(block.condition)
                    .zip(self.value(case))
                    .map(|(a, b)| a == b);
                is_decided |= matches == Some(true);
                pending.extend((matches != Some(false)).then_some(target));
            }
            if !is_decided {
                pending.extend(&block.otherwise);
            }
        }
        events
    }
}

/// `predicate` is LLVM's number for an `fcmp` or an `icmp`.
fn compare(predicate: u64, left: i64, right: i64) -> Option<bool> {
    // Sign extension keeps the unsigned order.
    let (signed, unsigned) = (left.cmp(&right), (left as u64).cmp(&(right as u64)));
    Some(match predicate {
        // The only floating-point number known is zero, and the odd predicates hold for equals.
        0..=15 => predicate % 2 == 1,
        32 => signed.is_eq(),
        33 => signed.is_ne(),
        34 => unsigned.is_gt(),
        35 => unsigned.is_ge(),
        36 => unsigned.is_lt(),
        37 => unsigned.is_le(),
        38 => signed.is_gt(),
        39 => signed.is_ge(),
        40 => signed.is_lt(),
        41 => signed.is_le(),
        _ => return None,
    })
}
