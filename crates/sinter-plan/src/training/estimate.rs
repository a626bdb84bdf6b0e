//! Guesses how often edges are taken. A bad guess makes training slower, and no less exact.

use crate::code::{Code, Graph, Runs};
use sinter_bitcode::codes::inst;
use sinter_link::Program;
use sinter_profile::Counts;
use sinter_profile::training::Estimate;

/// Guesses only settle what the counts of a profile leave open.
const COUNT_WEIGHT: f64 = 1e9;

/// `counts` are those of an earlier profile.
pub fn estimate(program: &Program<'_>, code: &Code, counts: Option<&Counts>) -> Estimate {
    let graph = Graph::new(code);
    let runs = Runs::guess(program, code, &graph);
    let mut edges = vec![None; code.edges.len()];
    for &block in &graph.order {
        let mut seen = hashbrown::HashSet::new();
        for edge in code.blocks[block as usize].edges.clone() {
            let to = code.edges[edge as usize];
            // An indirect branch that lists a block twice takes the first of those edges.
            let is_repeat =
                code.terminator(block).code == inst::INDIRECT_BRANCH && !seen.insert(to);
            if !is_repeat && code.in_block(to)[0].code != inst::UNREACHABLE {
                let counted = counts.map_or(0.0, |counts| counts.edge(edge) as f64 * COUNT_WEIGHT);
                edges[edge as usize] = Some(runs.edges[edge as usize] + counted);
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
