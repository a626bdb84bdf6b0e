//! Finds the odds of a function's branches that best explain where its samples fell.
//!
//! The odds determine how often a call visits each block. A block should get samples in proportion
//! to its visits times its cost, with Poisson's noise and an error in the cost. We look for the most
//! likely odds, held near a prior that weighs as much as a few samples. So a block without samples
//! counts as rare only as far as it would have had some, and the counts always conserve flow.
//!
//! One elimination pass over the blocks gives the visits, and also the slope of the likelihood in
//! every edge. The odds climb it by resilient propagation: each has its own step, which grows while
//! the slope keeps its sign and shrinks when it turns.

use std::ops::Range;

const ROUNDS: usize = 60;
const FIRST_STEP: f64 = 0.1;
const LARGEST_STEP: f64 = 1.0;
/// A smaller slope, in samples, is a rounding error.
const FLAT: f64 = 1e-7;
/// Costs are guesses, so however many samples a block has, they count only about as much as if each
/// unit of its cost had this many.
const TRUSTED_TICKS: f64 = 2.0;
const LEAST_ODDS: f64 = 1e-9;
/// A loop that never ends is taken to repeat this often.
const MOST_REPEATS: f64 = 1e8;
/// Of the earlier blocks that a block can lead back to, the likeliest are followed.
const MOST_WAYS_BACK: usize = 16;

/// A function's blocks and edges.
pub struct Network {
    /// The blocks that can run, in reverse postorder.
    pub order: Vec<u32>,
    /// By block.
    pub leaving: Vec<Range<usize>>,
    /// By edge.
    pub targets: Vec<u32>,
}

/// Samples that belong to one or another of some blocks.
pub struct Clue {
    pub ticks: f64,
    /// Each with the part of its cost that could have caused them.
    pub blocks: Vec<(u32, f64)>,
}

pub struct Observations {
    pub clues: Vec<Clue>,
    /// By block, the cost of all that would have left a clue.
    pub costs: Vec<f64>,
}

#[derive(Clone)]
pub struct Estimate {
    /// By edge, the share of its block's visits that take it.
    pub odds: Vec<f64>,
    /// By block, for each call.
    pub visits: Vec<f64>,
    /// The calls, if a sample is taken for each unit of cost.
    pub entries: f64,
}

/// A block once all later ones are eliminated. Other blocks are named by their place in the order.
#[derive(Default, Clone)]
struct Row {
    onward: Vec<(usize, f64)>,
    back: Vec<(usize, f64)>,
    repeats: f64,
}

struct Solver<'n> {
    network: &'n Network,
    ranks: Vec<usize>,
    rows: Vec<Row>,
}

pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter()
        .zip(right)
        .map(|(left, right)| left * right)
        .sum()
}

/// Makes weights add up to one.
pub fn normalize(weights: &mut [f64]) {
    let sum: f64 = weights.iter().sum();
    weights
        .iter_mut()
        .for_each(|weight| *weight = (*weight / sum).max(LEAST_ODDS));
}

impl Network {
    /// Each branch's `prior` odds weigh as much as `weight` samples.
    pub fn fit(&self, seen: &Observations, prior: &[f64], weight: f64) -> Estimate {
        let mut solver = Solver::new(self);
        let ticks: f64 = seen.clues.iter().map(|clue| clue.ticks).sum();
        let mut odds = prior.to_vec();
        // For each edge, its last step and that step's direction.
        let mut steps = vec![(FIRST_STEP, 0.0); odds.len()];
        for round in 0.. {
            let visits = solver.visits(&odds);
            let entries = ticks / dot(&visits, &seen.costs);
            if round == ROUNDS {
                return Estimate {
                    odds,
                    visits,
                    entries,
                };
            }
            let worth = solver.prospects(&seen.slopes(&visits, entries));
            let branches = self.order.iter().map(|&block| block as usize);
            for block in branches.filter(|&block| self.leaving[block].len() > 1) {
                let edges = self.leaving[block].clone();
                let after = |edge: usize| worth[solver.ranks[self.targets[edge] as usize]];
                let mean: f64 = edges.clone().map(|edge| odds[edge] * after(edge)).sum();
                for edge in edges.clone() {
                    let slope = visits[block] * odds[edge] * (after(edge) - mean)
                        + weight * (prior[edge] - odds[edge]);
                    odds[edge] *= climb(&mut steps[edge], slope);
                }
                normalize(&mut odds[edges]);
            }
        }
        unreachable!("the last round returns")
    }
}

/// The factor by which to change some odds.
fn climb((step, direction): &mut (f64, f64), slope: f64) -> f64 {
    let wanted = if slope.abs() > FLAT {
        slope.signum()
    } else {
        0.0
    };
    if wanted * *direction < 0.0 {
        (*step, *direction) = (*step * 0.5, 0.0);
        return 1.0;
    }
    if wanted * *direction > 0.0 {
        *step = (*step * 1.2).min(LARGEST_STEP);
    }
    *direction = wanted;
    (1.0 + *step).powi(wanted as i32)
}

impl Observations {
    /// By block, how the logarithm of the likelihood changes with its visits.
    fn slopes(&self, visits: &[f64], mut entries: f64) -> Vec<f64> {
        let mut pulls = vec![0.0; visits.len()];
        for Clue { ticks, blocks } in &self.clues {
            let parts = blocks
                .iter()
                .map(|&(block, cost)| visits[block as usize] * cost);
            let expected = parts.sum::<f64>().max(1e-100);
            for &(block, cost) in blocks {
                pulls[block as usize] += ticks * cost / expected;
            }
        }
        let trust = |visits: f64, entries: f64| 1.0 / (1.0 + entries * visits / TRUSTED_TICKS);
        // The likeliest number of entries depends a little on the trust, and that on it.
        for _ in 0..3 {
            let trusted: Vec<f64> = visits.iter().map(|&it| it * trust(it, entries)).collect();
            entries = dot(&trusted, &pulls) / dot(&trusted, &self.costs);
        }
        let blocks = visits.iter().zip(pulls).zip(&self.costs);
        blocks
            .map(|((&visits, pull), cost)| trust(visits, entries) * (pull - entries * cost))
            .collect()
    }
}

impl<'n> Solver<'n> {
    fn new(network: &'n Network) -> Self {
        let mut ranks = vec![0; network.leaving.len()];
        for (rank, &block) in network.order.iter().enumerate() {
            ranks[block as usize] = rank;
        }
        let rows = vec![Row::default(); network.order.len()];
        Self {
            network,
            ranks,
            rows,
        }
    }

    fn eliminate(&mut self, odds: &[f64]) {
        let Network {
            order,
            leaving,
            targets,
        } = self.network;
        let mut shares = vec![0.0; order.len()];
        let mut pending = std::collections::BinaryHeap::new();
        for (rank, &block) in order.iter().enumerate().rev() {
            let (row, later) = self.rows[rank..].split_first_mut().expect("it has a row");
            row.onward.clear();
            row.back.clear();
            for edge in leaving[block as usize].clone() {
                let to = self.ranks[targets[edge] as usize];
                shares[to] += odds[edge];
                pending.push(to);
            }
            let mut again = 0.0;
            while let Some(to) = pending.pop() {
                let share = std::mem::take(&mut shares[to]);
                if share == 0.0 {
                } else if to > rank {
                    row.onward.push((to, share));
                    for &(earlier, part) in &later[to - rank - 1].back {
                        shares[earlier] += share * part;
                        pending.push(earlier);
                    }
                } else if to == rank {
                    again = share;
                } else {
                    row.back.push((to, share));
                }
            }
            row.repeats = 1.0 / (1.0 - again).max(1.0 / MOST_REPEATS);
            if row.back.len() > MOST_WAYS_BACK {
                row.back.sort_by(|left, right| right.1.total_cmp(&left.1));
                row.back.truncate(MOST_WAYS_BACK);
            }
            row.back
                .iter_mut()
                .for_each(|(_, share)| *share *= row.repeats);
        }
    }

    /// By block, how often one call gets there.
    fn visits(&mut self, odds: &[f64]) -> Vec<f64> {
        self.eliminate(odds);
        let order = &self.network.order;
        let mut visits = vec![0.0; self.ranks.len()];
        visits[0] = 1.0;
        for (row, &block) in self.rows.iter().zip(order) {
            let count = (visits[block as usize] * row.repeats).min(MOST_REPEATS.powi(2));
            visits[block as usize] = count;
            for &(to, share) in &row.onward {
                visits[order[to] as usize] += count * share;
            }
        }
        visits
    }

    /// By place in the order, the sum of `gains` that a call can expect from a block on.
    fn prospects(&self, gains: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.rows.len()];
        let over = |ways: &[(usize, f64)], sums: &[f64]| -> f64 {
            ways.iter().map(|&(to, share)| share * sums[to]).sum()
        };
        for (rank, row) in self.rows.iter().enumerate().rev() {
            let own = gains[self.network.order[rank] as usize];
            sums[rank] = row.repeats * (own + over(&row.onward, &sums));
        }
        for (rank, row) in self.rows.iter().enumerate() {
            sums[rank] += over(&row.back, &sums);
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block leads to the next, so their numbers are a reverse postorder.
    fn network(successors: &[Vec<u32>]) -> Network {
        let mut end = 0;
        let range = |own: &Vec<u32>| {
            end += own.len();
            end - own.len()..end
        };
        Network {
            order: (0..successors.len() as u32).collect(),
            leaving: successors.iter().map(range).collect(),
            targets: successors.concat(),
        }
    }

    fn odds(network: &Network, mut weight: impl FnMut() -> f64) -> Vec<f64> {
        let mut odds: Vec<f64> = network.targets.iter().map(|_| weight()).collect();
        (network.leaving.iter()).for_each(|edges| normalize(&mut odds[edges.clone()]));
        odds
    }

    fn observe(ticks: &[f64], costs: Vec<f64>) -> Observations {
        let clue = |(block, &ticks)| Clue {
            ticks,
            blocks: vec![(block, 1.0)],
        };
        Observations {
            clues: (0..).zip(ticks).map(clue).collect(),
            costs,
        }
    }

    #[test]
    fn ample_samples_give_the_true_counts_in_any_graph() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let count = rng.u32(3..12);
            let mut successors = vec![vec![1]];
            for next in 2..count {
                let others = (0..rng.u32(..3)).map(|_| rng.u32(1..count));
                successors.push(others.chain([next]).collect());
            }
            successors.push(Vec::new());
            let network = network(&successors);
            let truth = odds(&network, || 0.1 + rng.f64());

            let mut visits = vec![0.0; count as usize];
            let mut walkers = visits.clone();
            walkers[0] = 1.0;
            while let Some(block) = walkers.iter().position(|&share| share > 1e-9) {
                let share = std::mem::take(&mut walkers[block]);
                visits[block] += share;
                for edge in network.leaving[block].clone() {
                    walkers[network.targets[edge] as usize] += share * truth[edge];
                }
            }
            let solved = Solver::new(&network).visits(&truth);
            let is_near = |found: f64, exact: f64, error| (found / exact - 1.0).abs() < error;
            assert!(
                (solved.iter().zip(&visits)).all(|(&a, &b)| is_near(a, b, 1e-4)),
                "{seed}"
            );

            let costs: Vec<f64> = visits.iter().map(|_| f64::from(rng.u32(1..20))).collect();
            let ticks: Vec<f64> = (visits.iter().zip(&costs))
                .map(|(a, b)| 1e4 * a * b)
                .collect();
            let fit = network.fit(&observe(&ticks, costs), &odds(&network, || 1.0), 0.01);
            for (found, exact) in fit.visits.iter().zip(&visits) {
                assert!(is_near(found * fit.entries, 1e4 * exact, 0.1), "{seed}");
            }
        }
    }

    #[test]
    fn a_block_without_samples_is_only_as_rare_as_the_evidence_says() {
        let network = network(&[vec![1, 2], vec![2], vec![]]);
        let taken = |ticks| {
            let seen = observe(&[ticks, 0.0, ticks], vec![1.0; 3]);
            network.fit(&seen, &[0.5, 0.5, 1.0], 1.0).odds[0]
        };
        assert!((0.4..0.5).contains(&taken(0.1)));
        assert!((1e-5..1e-2).contains(&taken(1000.0)));
    }
}
