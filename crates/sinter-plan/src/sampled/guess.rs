//! What is assumed of a function before any sample is seen: its instructions' costs, and its odds.

use super::fit::normalize;
use crate::code::{Code, Graph, Instruction, Value};
use crate::intrinsics::is_free;
use sinter_bitcode::codes::{binary, inst, predicate};
use sinter_link::{Id, Program};

/// The weights of edges, against an ordinary one's.
const FAILURE: f64 = 1e-4;
const LOOP_EXIT: f64 = 0.1;
const EQUALITY: f64 = 0.6;

/// About how long an instruction takes, where an addition takes 1.
pub fn cost(program: &Program<'_>, code: &Code, instruction: &Instruction) -> f64 {
    match instruction.code {
        inst::CALL | inst::INVOKE => match code.callee(program, instruction) {
            Some(callee) if is_free(program, callee) => 0.0,
            Some(callee) if program.symbol(callee).is_intrinsic() => 2.0,
            _ => 4.0,
        },
        inst::ALLOCA | inst::PHI | inst::FREEZE | inst::EXTRACT_VALUE | inst::INSERT_VALUE => 0.1,
        inst::CAST | inst::GEP => 0.3,
        inst::LOAD => 3.0,
        inst::SWITCH | inst::INDIRECT_BRANCH => 5.0,
        inst::BINARY
            if code
                .operator(instruction)
                .is_some_and(|it| binary::DIVISIONS.contains(&it)) =>
        {
            6.0
        }
        inst::ATOMIC_UPDATE | inst::COMPARE_EXCHANGE | inst::FENCE => 30.0,
        _ => 1.0,
    }
}

/// By edge, the share of its block's visits that take it.
pub fn odds(program: &Program<'_>, code: &Code, graph: &Graph) -> Vec<f64> {
    // From such a block, the function can only throw or end the program.
    let mut fails = vec![false; code.blocks.len()];
    for &block in graph.order.iter().rev() {
        let own = code.in_block(block);
        fails[block as usize] = own.iter().any(|it| it.code == inst::LANDING_PAD)
            || code.terminator(block).code != inst::RETURN
                && code.successors(block).iter().all(|&to| fails[to as usize]);
    }
    let mut odds = Vec::with_capacity(code.edges.len());
    for block in 0..code.blocks.len() as u32 {
        let (start, innermost) = (odds.len(), graph.loops(block).next());
        let unlikely = edge_of_equality(code, block);
        let weight = |(index, &to): (usize, &u32)| {
            let leaves = innermost.is_some_and(|header| !graph.loops(to).any(|it| it == header));
            match () {
                () if fails[to as usize] => FAILURE,
                () if leaves => LOOP_EXIT,
                () if unlikely == Some(index) => EQUALITY,
                () => 1.0,
            }
        };
        match stated_weights(program, code, block) {
            Some(weights) => odds.extend(weights),
            None => odds.extend(code.successors(block).iter().enumerate().map(weight)),
        }
        normalize(&mut odds[start..]);
    }
    odds
}

/// Which way a block goes if the two values that it compares are equal.
fn edge_of_equality(code: &Code, block: u32) -> Option<usize> {
    let branch = code.terminator(block);
    let (inst::BRANCH, &[Value::Instruction(at)]) = (branch.code, code.values(branch)) else {
        return None;
    };
    let condition = code.instructions.get(at as usize)?;
    match (condition.code, code.operator(condition)?) {
        (inst::COMPARE, predicate::EQUAL) => Some(0),
        (inst::COMPARE, predicate::NOT_EQUAL) => Some(1),
        _ => None,
    }
}

/// The weights that the input has, as from `__builtin_expect`.
fn stated_weights(program: &Program<'_>, code: &Code, block: u32) -> Option<Vec<f64>> {
    let last = code.blocks[block as usize].instructions.end - 1;
    let node = program
        .store()
        .tuple(code.attachment(program, last, b"prof")?)?;
    let weight = |id: Id| Some(f64::from(program.metadata_integer(id)? as u32).max(1.0));
    let weights: Vec<f64> = node.references().filter_map(weight).collect();
    (weights.len() == code.successors(block).len()).then_some(weights)
}
