//! Guesses how often edges are taken. A bad guess makes training slower, and no less exact.

use crate::attributes::Traits;
use crate::code::{Code, Graph};
use sinter_bitcode::codes::attribute::COLD;
use sinter_bitcode::codes::inst;
use sinter_link::Program;
use sinter_profile::Counts;
use sinter_profile::training::Estimate;

/// How often a loop is taken to turn.
const TURNS: f64 = 8.0;
/// The odds of an edge to code that throws, aborts or is marked cold.
const COLD_ODDS: f64 = 1e-4;
/// Guesses only settle what the counts of a profile leave open.
const COUNT_WEIGHT: f64 = 1e9;

/// `counts` are those of an earlier profile.
pub fn estimate(program: &Program<'_>, code: &Code, counts: Option<&Counts>) -> Estimate {
    let graph = Graph::new(code);
    let is_cold = cold_blocks(program, code, &graph);
    let mut runs_of = vec![0.0; code.blocks.len()];
    let mut edges = vec![None; code.edges.len()];
    runs_of[0] = 1.0;
    for &block in &graph.order {
        let mut ways_in = graph.predecessors[block as usize].iter();
        let is_loop = ways_in.any(|&(from, _)| graph.is_backward(from, block));
        let runs = f64::min(
            runs_of[block as usize] * if is_loop { TURNS } else { 1.0 },
            1e30,
        );
        let successors = code.successors(block);
        let guess = |&to: &u32| match is_cold[to as usize] {
            true => COLD_ODDS,
            false if graph.loop_depth(to) < graph.loop_depth(block) => 1.0 / (TURNS - 1.0),
            false => 1.0,
        };
        let odds = stated_odds(program, code, block)
            .unwrap_or_else(|| successors.iter().map(guess).collect());
        let all: f64 = odds.iter().sum();
        let mut seen = hashbrown::HashSet::new();
        for ((edge, &to), odds) in code.blocks[block as usize]
            .edges
            .clone()
            .zip(successors)
            .zip(odds)
        {
            // An indirect branch that lists a block twice takes the first of those edges.
            let is_repeat =
                code.terminator(block).code == inst::INDIRECT_BRANCH && !seen.insert(to);
            if !is_repeat && code.in_block(to)[0].code != inst::UNREACHABLE {
                let counted = counts.map_or(0.0, |counts| counts.edge(edge) as f64 * COUNT_WEIGHT);
                edges[edge as usize] = Some(runs * odds / all + counted);
                runs_of[to as usize] += runs * odds / all;
            }
        }
    }
    let sites = 0..code.sites.len() as u32;
    Estimate {
        entries: 1.0 + counts.map_or(0.0, |counts| counts.entries as f64 * COUNT_WEIGHT),
        edges,
        indirect_branches: (0..code.blocks.len() as u32)
            .map(|block| code.terminator(block).code == inst::INDIRECT_BRANCH)
            .collect(),
        indirect_sites: sites
            .map(|site| code.is_indirect(code.site(site)))
            .collect(),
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
        .filter_map(|node| crate::code::number(program, store.wrapped_value(node)?))
        .map(|weight| f64::from(weight as u32) + 1e-3)
        .collect();
    (odds.len() == code.successors(block).len()).then_some(odds)
}
