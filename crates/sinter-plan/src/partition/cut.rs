//! Cuts the sequence of clusters into pieces, at points that an edit elsewhere doesn't move.
//!
//! A run that is too large is cut at the best-ranked point in its middle half, and so on down.
//! Ranks come from names, so a change in size moves a cut only if it moves the edge of that
//! window past the winner, or makes a piece too large.

use super::clusters::Cluster;

/// `target` says how large a piece around a cluster may be. There is at least one piece.
pub fn cut(clusters: &[Cluster], target: impl Fn(&Cluster) -> u64) -> Vec<&[Cluster]> {
    let mut pieces = Vec::new();
    let may_join = |first: &Cluster, second: &Cluster| {
        !first.is_secluded && !second.is_secluded && first.kind == second.kind
    };
    for run in clusters.chunk_by(may_join) {
        let mut pending = vec![run];
        while let Some(run) = pending.pop() {
            match best_cut(run, target(&run[run.len() / 2])) {
                Some(at) => pending.extend([&run[at..], &run[..at]]),
                None => pieces.push(run),
            }
        }
    }
    if pieces.is_empty() {
        vec![clusters]
    } else {
        pieces
    }
}

fn best_cut(run: &[Cluster], target: u64) -> Option<usize> {
    let total: u64 = run.iter().map(|cluster| cluster.size).sum();
    if total <= target {
        return None;
    }
    let before = run.iter().scan(0, |sum, cluster| {
        Some(std::mem::replace(sum, *sum + cluster.size))
    });
    let points = before
        .zip(run)
        .enumerate()
        .filter(|(_, (before, _))| (1..total).contains(before));
    // If one huge cluster covers the window, the nearest point to it wins.
    let best = points.max_by_key(|&(_, (before, cluster))| {
        (
            before.min(total - before).min(total / 4),
            cluster.starts_file,
            cluster.rank,
        )
    });
    best.map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    fn contents(clusters: &[Cluster]) -> HashSet<Vec<u32>> {
        cut(clusters, |_| 4000)
            .iter()
            .map(|piece| piece.iter().map(|cluster| cluster.atoms[0]).collect())
            .collect()
    }

    #[test]
    fn pieces_are_bounded_and_an_edit_moves_few() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut clusters: Vec<Cluster> = (0..5000)
            .map(|atom| Cluster {
                atoms: vec![atom],
                size: random.u64(1..200),
                debug_file_size: 0,
                starts_file: atom % 30 == 0,
                is_secluded: false,
                kind: 0,
                rank: random.u64(..),
            })
            .collect();
        let pieces = cut(&clusters, |_| 4000);
        assert_eq!(
            pieces.iter().map(|piece| piece.len()).sum::<usize>(),
            clusters.len()
        );
        for piece in pieces {
            assert!((1000..=4000).contains(&piece.iter().map(|cluster| cluster.size).sum::<u64>()));
        }
        let mut moved = 0;
        for _ in 0..100 {
            let before = contents(&clusters);
            clusters[random.usize(..5000)].size += 20;
            moved += contents(&clusters).difference(&before).count();
        }
        assert!(
            moved <= 25,
            "100 edits changed the bounds of {moved} pieces"
        );
    }
}
