//! What planning needs to know of a function that ran: its size, its calls and its counts.

use super::Evidence;
use super::arguments::{Arguments, Dependence, Saving};
use super::flow::Flow;
use super::restart;
use crate::attributes::Traits;
use crate::code::{Code, Graph, Instruction, Value};
use crate::intrinsics::is_free;
use sinter_bitcode::codes::attribute::*;
use sinter_bitcode::codes::{inst, ty};
use sinter_job::rewrite::Heat;
use sinter_link::{Id, Program};
use sinter_profile::{Branch, FunctionId};
use std::sync::Arc;

/// Fewer samples say nothing of how well a branch is guessed.
const LEAST_SAMPLES: u64 = 48;
const LEAST_MISSES: f64 = 0.04;

#[derive(Debug)]
pub struct Model {
    pub function: Id,
    pub record: FunctionId,
    pub code: Code,
    pub graph: Graph,
    /// An estimate of each block's machine code.
    pub bytes: Vec<u32>,
    pub sites: Vec<Site>,
    pub savings: Vec<Saving>,
    /// The blocks whose branches are often guessed wrong, and how often in a hundred.
    pub unpredictable: Vec<(u32, u8)>,
    /// Over all of its callers.
    pub flow: Flow,
    pub heat: Heat,
    /// For each block, whether the function can have changed nothing when it leaves it.
    pub is_pure: Vec<bool>,
    /// It can be put into another function.
    pub is_movable: bool,
    /// Other functions may be put into it.
    pub may_grow: bool,
}

#[derive(Debug)]
pub struct Site {
    pub block: u32,
    pub callee: Option<Id>,
    /// Of the call and the passing of its arguments.
    pub bytes: u32,
    /// For each argument, the caller's own arguments that would make it constant, if any would.
    pub arguments: Vec<Option<Arguments>>,
    pub forbids_inlining: bool,
}

impl Model {
    pub fn read(program: &Program<'_>, evidence: &Evidence<'_>, function: Id) -> Option<Arc<Self>> {
        let counts = evidence.counts(function)?;
        let symbol = program.symbol(function);
        let traits = Traits::read(program.store(), symbol.attributes);
        if counts.entries == 0 && counts.edges.is_empty() || traits.forbids_optimization() {
            return None;
        }
        let code = Code::read(program, function)?;
        let (graph, dependence) = (Graph::new(&code), Dependence::new(&code));
        let (record, profiled) = evidence.record(function)?;
        let is_unpredictable = |branch: &Branch| {
            branch.samples >= LEAST_SAMPLES
                && branch.misses as f64 >= LEAST_MISSES * branch.samples as f64
        };
        let call_traits = |call: &Instruction| Traits::read(program.store(), call.attributes);
        let site = |&at: &u32| {
            let call = &code.instructions[at as usize];

            Site {
                block: call.block,
                callee: code.callee(program, call),
                bytes: bytes(program, &code, call),
                arguments: code.values(call)[1..]
                    .iter()
                    .map(|&at| dependence.of(at))
                    .collect(),
                forbids_inlining: call.has_bundles
                    || code.is_forced_tail_call(call)
                    || call_traits(call).has(NO_INLINE),
            }
        };
        let is_bound_to_frame = |instruction: &Instruction| match instruction.code {
            inst::INDIRECT_BRANCH | inst::CALL_BRANCH => true,
            // The caller's stack would grow with each call, where now it shrinks again.
            inst::ALLOCA => {
                instruction.block > 0 || code.number(program, code.values(instruction)[0]).is_none()
            }
            inst::CALL | inst::INVOKE => call_traits(instruction).has(RETURNS_TWICE),
            _ => false,
        };
        let flow = Flow::counted(evidence, &code, counts);
        let heat = evidence.heat(flow.blocks.iter().sum());
        let signature = program.store().get(symbol.ty)?;
        let is_variadic = signature.code != ty::FUNCTION || signature.number(0) != Some(0);
        let block_bytes = |block| {
            code.in_block(block)
                .iter()
                .map(|at| bytes(program, &code, at))
                .sum()
        };
        Some(Arc::new(Self {
            function,
            record,
            savings: dependence.savings(program, &code),
            unpredictable: (profiled.branches.iter())
                .filter(|&(&block, branch)| {
                    (block as usize) < code.blocks.len() && is_unpredictable(branch)
                })
                .map(|(&block, branch)| {
                    (
                        block,
                        (100.0 * branch.misses as f64 / branch.samples as f64) as u8,
                    )
                })
                .collect(),
            bytes: (0..code.blocks.len() as u32).map(block_bytes).collect(),
            sites: code.sites.iter().map(site).collect(),
            flow,
            heat,
            is_pure: restart::find_pure_blocks(program, &code, &graph),
            is_movable: !is_variadic
                && !traits.has_any(&[NO_INLINE, NO_DUPLICATE, RETURNS_TWICE])
                && !code.instructions.iter().any(is_bound_to_frame),
            may_grow: heat > Heat::Cold && !traits.has_any(&[OPTIMIZE_FOR_SIZE, MIN_SIZE]),
            code,
            graph,
        }))
    }

    pub fn size(&self) -> u32 {
        self.bytes.iter().sum()
    }

    /// The time that constant arguments save in a copy with this flow.
    pub fn saved_by(&self, constants: Arguments, flow: &Flow) -> f64 {
        let met = self
            .savings
            .iter()
            .filter(|saving| saving.needs & !constants == 0);
        met.map(|saving| saving.worth * flow.blocks[saving.block as usize])
            .sum()
    }

    /// The symbols that it was seen to call.
    pub fn callees(&self) -> Vec<Id> {
        let ran = |site: &&Site| self.flow.blocks[site.block as usize] > 0.0;
        let direct = self.sites.iter().filter(ran).filter_map(|site| site.callee);
        let indirect = self.flow.calls.values().flatten();
        direct
            .chain(indirect.filter_map(|call| call.0.function))
            .collect()
    }
}

impl Site {
    /// The callee's arguments that are constant where those of the caller are.
    pub fn constants(&self, of_caller: Arguments) -> Arguments {
        let is_constant =
            |needs: &Option<Arguments>| needs.is_some_and(|needs| needs & !of_caller == 0);
        (self.arguments.iter().zip(0..Arguments::BITS)).fold(0, |all, (needs, at)| {
            all | u64::from(is_constant(needs)) << at
        })
    }
}

/// About what an instruction comes to on x86-64, and not far from that on AArch64.
fn bytes(program: &Program<'_>, code: &Code, instruction: &Instruction) -> u32 {
    let values = code.values(instruction);
    let count = values.len() as u32;
    match instruction.code {
        inst::CALL | inst::INVOKE => match code.callee(program, instruction) {
            Some(callee) if is_free(program, callee) => 0,
            Some(callee) if program.symbol(callee).is_intrinsic() => 3 * count,
            _ => 4 + 4 * count,
        },
        inst::ALLOCA | inst::UNREACHABLE | inst::EXTRACT_VALUE | inst::INSERT_VALUE => 0,
        inst::FREEZE | inst::RETURN => 0,
        inst::GEP
            if values[1..]
                .iter()
                .all(|&at| code.number(program, at).is_some()) =>
        {
            0
        }
        inst::PHI => count.min(8),
        inst::CAST | inst::GEP => 2,
        inst::BRANCH => 1 + 4 * count,
        inst::SWITCH => 4 + 5 * count,
        inst::SELECT => 6,
        inst::LOAD | inst::STORE if matches!(values[0], Value::Symbol(_)) => 7,
        _ => 4,
    }
}
