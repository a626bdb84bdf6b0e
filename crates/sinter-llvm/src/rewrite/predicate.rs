//! Removes the branches that traces show to be unpredictable, by running both of their arms.
//!
//! LLVM does that only for arms that are harmless anywhere. Here a load or a store may be in an arm
//! too: when its arm is not the chosen one, it goes to a spare slot of the stack instead. This runs
//! after all other passes, which would not see through such addresses.

use crate::llvm::ir::{Block, Builder, Ir, Opcode, Scalar, Value};

/// The kind of metadata that holds how many of a branch's runs in a hundred are guessed wrong.
pub(super) const MISSES: &str = "sinter.misses";
/// What a wrong guess costs, in the instructions that could have run meanwhile.
const PENALTY: f64 = 96.0;
/// What it costs to wait for the condition, in the same unit.
const DELAY: f64 = 2.0;
/// What it costs when a pointer waits for it, since a guess would have started the loads early.
const LATE_ADDRESS: f64 = 16.0;
const LONGEST_ARM: usize = 16;
const SLOT_BYTES: u32 = 8;

/// A branch whose ways meet again after at most one block each.
struct Fork<'m> {
    branch: Value<'m>,
    /// For true and for false.
    arms: [Option<Block<'m>>; 2],
    join: Block<'m>,
}

pub fn predicate(ir: Ir<'_>, function: Value<'_>) {
    let mut slot = None;
    let ends = function.blocks().into_iter().map(Block::terminator);
    let mut branches: Vec<Value> = ends.filter(|end| end.metadata(MISSES).is_some()).collect();
    // Removing an inner branch can leave the outer one with simple arms.
    loop {
        let before = branches.len();
        branches.retain(|&branch| match Fork::at(branch).filter(Fork::is_worth_it) {
            Some(fork) => {
                fork.flatten(ir, &mut slot);
                false
            }
            None => true,
        });
        if branches.len() == before {
            break;
        }
    }
}

fn body(arm: Block<'_>) -> Vec<Value<'_>> {
    let mut instructions = arm.instructions();
    instructions.pop();
    instructions
}

fn is_on_stack(mut address: Value<'_>) -> bool {
    while address.opcode() == Some(Opcode::LLVMGetElementPtr) {
        address = address.operands()[0];
    }
    address.opcode() == Some(Opcode::LLVMAlloca)
}

/// What it costs to run an instruction in vain, if that can be done.
fn cost(instruction: Value<'_>) -> Option<f64> {
    let opcode = instruction.opcode()?;
    // A later load would look safe by a promise that holds only in the arm.
    let promises = ["dereferenceable", "dereferenceable_or_null", "align"];
    if promises
        .iter()
        .any(|kind| instruction.metadata(kind).is_some())
    {
        return None;
    } else if !instruction.is_speculatable() {
        let address = instruction.operands()[instruction.plain_address(SLOT_BYTES)?];
        // Debug info follows a variable on the stack by the stores that name it.
        let cost = if instruction.ty().is_plain_pointer() {
            3.0 + LATE_ADDRESS
        } else {
            3.0
        };
        return (opcode == Opcode::LLVMLoad || !is_on_stack(address)).then_some(cost);
    }
    match opcode {
        Opcode::LLVMGetElementPtr | Opcode::LLVMTrunc | Opcode::LLVMZExt => Some(0.5),
        Opcode::LLVMFDiv | Opcode::LLVMFRem => None,
        Opcode::LLVMUDiv | Opcode::LLVMSDiv | Opcode::LLVMURem | Opcode::LLVMSRem => Some(5.0),
        Opcode::LLVMCall => {
            let name = instruction.callee().name();
            let cheap = [
                "threadlocal.",
                "smin.",
                "smax.",
                "umin.",
                "umax.",
                "abs.",
                "fabs.",
                "fmuladd.",
            ];
            let rest = name.strip_prefix(b"llvm.")?;
            cheap
                .iter()
                .any(|start| rest.starts_with(start.as_bytes()))
                .then_some(1.0)
        }
        _ => Some(1.0),
    }
}

impl<'m> Fork<'m> {
    fn at(branch: Value<'m>) -> Option<Self> {
        let head = branch.block();
        let &[yes, no] = branch.successors().as_slice() else {
            return None;
        };
        let next = |arm: Block<'m>| {
            let end = arm.terminator();
            let is_simple = end.opcode() == Some(Opcode::LLVMBr)
                && arm.predecessors() == [head]
                && !arm.has_address_taken();
            match end.successors()[..] {
                [next] if is_simple => Some(next),
                _ => None,
            }
        };
        let (arms, join) = match (next(yes), next(no)) {
            _ if branch.opcode() != Some(Opcode::LLVMBr) || yes == no => return None,
            (Some(join), Some(other)) if join == other => ([Some(yes), Some(no)], join),
            (Some(join), _) if join == no => ([Some(yes), None], join),
            (_, Some(join)) if join == yes => ([None, Some(no)], join),
            _ => return None,
        };
        Some(Self { branch, arms, join })
    }

    /// The join's phis, each with its values for true and for false.
    fn merges(&self) -> Vec<(Value<'m>, [Value<'m>; 2])> {
        let sources = self.arms.map(|arm| arm.unwrap_or(self.branch.block()));
        let phis = self.join.instructions().into_iter();
        phis.take_while(|phi| phi.opcode() == Some(Opcode::LLVMPHI))
            .map(|phi| {
                (
                    phi,
                    sources.map(|from| phi.incoming_from(from).expect("the block leads there")),
                )
            })
            .collect()
    }

    fn is_extremum(&self, [yes, no]: [Value<'m>; 2]) -> bool {
        let condition = self.branch.operands()[0];
        condition.is_strict_float_order()
            && [[yes, no], [no, yes]]
                .iter()
                .any(|pair| condition.operands() == pair)
    }

    fn is_worth_it(&self) -> bool {
        self.gain().is_some_and(|gain| gain > 0.0)
    }

    fn gain(&self) -> Option<f64> {
        let &[yes, no] = self.branch.metadata("prof")?.numbers().as_slice() else {
            return None;
        };
        let odds = [yes, no].map(|weight| weight as f64 / (yes + no).max(1) as f64);
        // The misses are those of all copies, and this one may nearly always go one way.
        let misses = *self.branch.metadata(MISSES)?.numbers().first()? as f64 / 100.0;
        let mut gain = misses.min(2.0 * odds[0] * odds[1]) * PENALTY - DELAY;
        for (arm, odds) in self.arms.iter().zip(odds) {
            let instructions = arm.map(body).unwrap_or_default();
            if instructions.len() > LONGEST_ARM {
                return None;
            }
            gain -= (1.0 - odds) * instructions.into_iter().map(cost).sum::<Option<f64>>()?;
        }
        for (phi, values) in self.merges().into_iter().filter(|(_, [yes, no])| yes != no) {
            gain -= match phi.ty().scalar()? {
                Scalar::Float { .. } if !self.is_extremum(values) => 6.0,
                _ if phi.ty().is_plain_pointer() => 1.0 + LATE_ADDRESS,
                _ => 1.0,
            };
        }
        Some(gain)
    }

    fn flatten(self, ir: Ir<'m>, slot: &mut Option<Value<'m>>) {
        let (head, condition) = (self.branch.block(), self.branch.operands()[0]);
        let choose = |builder: &Builder<'m>, values| {
            let choice = builder.choose(condition, values);
            // Otherwise code generation may make a branch of it again.
            if choice.is_instruction() {
                choice.set_metadata("unpredictable", Some(ir.node([])));
            }
            choice
        };
        let new_slot = || {
            let start = head.function().blocks()[0].instructions()[0];
            Builder::before(start).stack_slot(ir.integer_type(8 * SLOT_BYTES), SLOT_BYTES)
        };
        for (side, arm) in self.arms.into_iter().enumerate() {
            let Some(arm) = arm else { continue };
            for access in body(arm).into_iter().filter(|at| !at.is_speculatable()) {
                let at = access.plain_address(SLOT_BYTES).expect("it had a cost");
                let mut addresses = [*slot.get_or_insert_with(new_slot); 2];
                addresses[side] = access.operands()[at];
                access.set_operand(at, choose(&Builder::before(access), addresses));
            }
            arm.hoist(self.branch);
        }

        let builder = Builder::before(self.branch);
        for (phi, values) in self.merges() {
            let merged = match phi.ty().scalar() {
                _ if values[0] == values[1] => values[0],
                // x86-64 has no other conditional move between floating-point registers.
                Some(Scalar::Float { bits }) if !self.is_extremum(values) => {
                    let integers =
                        values.map(|value| builder.same_bits(value, ir.integer_type(bits)));
                    builder.same_bits(choose(&builder, integers), phi.ty())
                }
                _ => choose(&builder, values),
            };
            phi.set_incoming(head, merged);
        }
        let jump = builder.jump(self.join);
        jump.set_metadata("llvm.loop", self.branch.metadata("llvm.loop"));
        self.branch.erase();
        self.arms.into_iter().flatten().for_each(Block::erase);
        self.join.merge_into_predecessor();
    }
}
