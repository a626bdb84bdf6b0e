//! Colour refinement: hashes that are equal for nodes that look alike to a great depth.
//!
//! Colours only suggest which nodes to pair where no name or position says so. The walk checks
//! each pair, so a poor colour can cause a false alarm but never hides a difference.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashSet, FxHasher};

use crate::graph::{Graph, Kind};

const MAX_ROUNDS: usize = 24;

/// Refines both graphs by the same number of rounds, until no class splits any more.
pub fn colours(graphs: [&Graph; 2]) -> [Vec<u64>; 2] {
    let mut colours = graphs.map(initial);
    let mut classes = 0;
    for _ in 0..MAX_ROUNDS {
        let distinct: FxHashSet<u64> = colours.iter().flatten().copied().collect();
        if distinct.len() == classes {
            break;
        }
        classes = distinct.len();
        colours = [0, 1].map(|side| refine(graphs[side], &colours[side]));
    }
    colours
}

fn initial(graph: &Graph) -> Vec<u64> {
    let colours = graph.nodes.iter().map(|node| match node.kind {
        Kind::Named => {
            let mut hasher = FxHasher::default();
            node.name.hash(&mut hasher);
            hasher.finish()
        }
        _ => node.hash,
    });
    colours.collect()
}

/// A named node keeps its colour, so that a difference in it does not spread to its users.
fn refine(graph: &Graph, colours: &[u64]) -> Vec<u64> {
    let refined = graph.nodes.iter().enumerate().map(|(id, node)| {
        if node.kind == Kind::Named {
            return colours[id];
        }
        let mut hasher = FxHasher::default();
        hasher.write_u64(node.hash);
        for &target in graph.edges(id) {
            hasher.write_u64(colours[target]);
        }
        hasher.finish()
    });
    refined.collect()
}
