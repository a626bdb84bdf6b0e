//! Inlines only the hot part of a function.
//!
//! Many functions test for a common case first, and change nothing until they know. Where such a
//! test fails, the inlined copy can call the whole function with the same arguments, and so needs
//! none of the code that follows.

use super::flow::Flow;
use super::model::Model;
use crate::attributes::{Effect, Traits};
use crate::code::{Code, Graph, Instruction};
use crate::intrinsics::is_free;
use sinter_bitcode::codes::attribute::{NO_UNWIND, WILL_RETURN};
use sinter_bitcode::codes::inst;
use sinter_link::Program;

/// The share of its calls that a copy may hand back.
const MOST_RESTARTS: f64 = 0.2;
/// Edges that are taken at most this often for each call are tried, in turn.
const RARITIES: [f64; 3] = [0.2, 0.02, 0.0];
const RESTART_BYTES: u32 = 24;

/// The part of a body that a copy has.
#[derive(Debug)]
pub struct Part {
    /// The edges that lead to a call of the whole function instead.
    pub restarts: Vec<u32>,
    pub bytes: u32,
}

/// For each block, whether nothing on any way from the entry to its end has an effect.
pub fn find_pure_blocks(program: &Program<'_>, code: &Code, graph: &Graph) -> Vec<bool> {
    let is_harmless = |callee| {
        let traits = Traits::read(program.store(), program.symbol(callee).attributes);
        is_free(program, callee)
            || program.symbol(callee).is_intrinsic()
                && traits.effect(true) == Effect::None
                && traits.has(NO_UNWIND)
                && traits.has(WILL_RETURN)
    };
    let is_pure = |instruction: &Instruction| match instruction.code {
        inst::LOAD => code.is_plain_access(instruction),
        inst::CALL => code.callee(program, instruction).is_some_and(is_harmless),
        inst::ALLOCA | inst::BINARY | inst::UNARY | inst::CAST | inst::COMPARE | inst::SELECT => {
            true
        }
        inst::GEP | inst::PHI | inst::FREEZE | inst::BRANCH | inst::SWITCH => true,
        inst::EXTRACT_VALUE | inst::INSERT_VALUE => true,
        inst::EXTRACT_ELEMENT | inst::INSERT_ELEMENT | inst::SHUFFLE => true,
        _ => false,
    };
    let mut pure = vec![true; code.blocks.len()];
    let mut pending: Vec<u32> = (0..code.blocks.len() as u32)
        .filter(|&block| !graph.can_run(block) || !code.in_block(block).iter().all(is_pure))
        .collect();
    while let Some(block) = pending.pop() {
        if std::mem::take(&mut pure[block as usize]) {
            pending.extend(code.successors(block));
        }
    }
    pure
}

impl Part {
    pub fn whole(model: &Model) -> Self {
        Self {
            restarts: Vec::new(),
            bytes: model.size(),
        }
    }

    /// Also takes what the part lacks out of `flow`.
    pub fn hot(model: &Model, flow: &mut Flow) -> Self {
        let code = &model.code;
        for rarity in RARITIES {
            let (mut is_kept, mut pending) = (vec![false; code.blocks.len()], vec![0]);
            let (mut restarts, mut bytes) = (Vec::new(), RESTART_BYTES);
            while let Some(block) = pending.pop() {
                if std::mem::replace(&mut is_kept[block as usize], true) {
                    continue;
                }
                bytes += model.bytes[block as usize];
                for edge in code.blocks[block as usize].edges.clone() {
                    let target = code.edges[edge as usize];
                    let is_rare = flow.blocks[target as usize] <= rarity * flow.entries;
                    let is_cheap = code.successors(target).is_empty()
                        && model.bytes[target as usize] < RESTART_BYTES;
                    match model.is_pure[block as usize] && is_rare && !is_cheap {
                        true => restarts.push(edge),
                        false => pending.push(target),
                    }
                }
            }
            restarts.retain(|&edge| !is_kept[code.edges[edge as usize] as usize]);
            let handed_back: f64 = restarts.iter().map(|&edge| flow.edges[edge as usize]).sum();
            if bytes + 2 * RESTART_BYTES > model.size() {
                break;
            } else if handed_back <= MOST_RESTARTS * flow.entries {
                for block in (0..code.blocks.len()).filter(|&block| !is_kept[block]) {
                    flow.blocks[block] = 0.0;
                    (code.blocks[block].edges.clone())
                        .for_each(|edge| flow.edges[edge as usize] = 0.0);
                }
                restarts.sort_unstable();
                return Self { restarts, bytes };
            }
        }
        Self::whole(model)
    }

    /// The flow that the function's own body is spared: that of the calls which don't restart.
    pub fn completed(&self, model: &Model, flow: &Flow) -> Flow {
        let mut flow = flow.clone();
        let Model { code, graph, .. } = model;
        let mut surplus = vec![0.0; code.edges.len()];
        (self.restarts.iter()).for_each(|&edge| surplus[edge as usize] = flow.edges[edge as usize]);
        // Each block hands what restarts after it to the ways into it, by their shares.
        for &block in graph
            .order
            .iter()
            .rev()
            .filter(|&&block| model.is_pure[block as usize])
        {
            let leaving = code.blocks[block as usize].edges.clone();
            let restarting: f64 = leaving.map(|edge| surplus[edge as usize]).sum();
            let ways = || {
                (graph.predecessors[block as usize].iter())
                    .filter(|way| !graph.is_backward(way.0, block))
            };
            let arriving: f64 = ways().map(|way| flow.edges[way.1 as usize]).sum();
            for &(_, edge) in ways().filter(|_| arriving > 0.0) {
                surplus[edge as usize] = restarting * flow.edges[edge as usize] / arriving;
            }
            if block == 0 {
                flow.entries = (flow.entries - restarting).max(0.0);
            }
        }
        (flow.edges.iter_mut().zip(surplus))
            .for_each(|(count, surplus)| *count = (*count - surplus).max(0.0));
        flow
    }
}
