//! Guesses, from a body alone, how often its parts run for each call of it.

use super::{Code, Graph};
use crate::attributes::Traits;
use sinter_bitcode::codes::attribute::COLD;
use sinter_bitcode::codes::inst;
use sinter_link::Program;

/// How often a loop is taken to turn.
pub const TURNS: f64 = 8.0;
/// The odds of an edge to code that throws, aborts or is marked cold.
const COLD_ODDS: f64 = 1e-4;

#[derive(Debug)]
pub struct Runs {
    pub blocks: Vec<f64>,
    pub edges: Vec<f64>,
}

impl Runs {
    pub fn guess(program: &Program<'_>, code: &Code, graph: &Graph) -> Self {
        let is_cold = cold_blocks(program, code, graph);
        let (mut blocks, mut edges) = (vec![0.0; code.blocks.len()], vec![0.0; code.edges.len()]);
        for &block in &graph.order {
            let ways_in = &graph.predecessors[block as usize];
            let is_loop = ways_in.iter().any(|way| graph.is_backward(way.0, block));
            let arrivals: f64 = match block {
                0 => 1.0,
                _ => ways_in.iter().map(|way| edges[way.1 as usize]).sum(),
            };
            let runs = f64::min(arrivals * if is_loop { TURNS } else { 1.0 }, 1e30);
            let guess = |&to: &u32| match is_cold[to as usize] {
                true => COLD_ODDS,
                false if graph.loop_depth(to) < graph.loop_depth(block) => 1.0 / (TURNS - 1.0),
                false => 1.0,
            };
            let odds = stated_odds(program, code, block)
                .unwrap_or_else(|| code.successors(block).iter().map(guess).collect());
            let all: f64 = odds.iter().sum();
            for (edge, odds) in code.blocks[block as usize].edges.clone().zip(odds) {
                edges[edge as usize] = runs * odds / all;
            }
            blocks[block as usize] = runs;
        }
        Self { blocks, edges }
    }
}

fn cold_blocks(program: &Program<'_>, code: &Code, graph: &Graph) -> Vec<bool> {
    let is_marked = |list| Traits::read(program.store(), list).has(COLD);
    let mut is_cold = vec![false; code.blocks.len()];
    for &block in graph.order.iter().rev() {
        let successors = code.successors(block);
        let has_cold_part = code.in_block(block).iter().any(|part| match part.code {
            inst::LANDING_PAD | inst::UNREACHABLE | inst::RESUME => true,
            _ => part.is_call() && is_marked(part.attributes),
        });
        is_cold[block as usize] = has_cold_part
            || !successors.is_empty() && successors.iter().all(|&to| is_cold[to as usize]);
    }
    is_cold
}

/// What `__builtin_expect` or the compiler's profile says of a block's edges.
fn stated_odds(program: &Program<'_>, code: &Code, block: u32) -> Option<Vec<f64>> {
    let store = program.store();
    let terminator = code.blocks[block as usize].instructions.end - 1;
    let weights = store
        .tuple(code.attachment(program, terminator, b"prof")?)?
        .references();
    let odds: Vec<f64> = weights
        .filter_map(|node| super::number(program, store.wrapped_value(node)?))
        .map(|weight| f64::from(weight as u32) + 1e-3)
        .collect();
    (odds.len() == code.successors(block).len()).then_some(odds)
}
