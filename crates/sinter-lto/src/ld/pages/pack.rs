//! Gives tied sets of globals their offsets, so that none crosses the end of a page.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};
use disjoint::DisjointSet;
use sinter_job::pages::{Area, LARGEST_ALIGNMENT, PAGE};

/// What matters about a global here.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub area: Area,
    pub size: u64,
    pub alignment: u64,
    /// Its bytes, if it may be one with an equal global.
    pub contents: Option<&'a [u8]>,
}

/// The pages of one area.
pub struct Block {
    pub area: Area,
    pub alignment: u64,
    pub size: u64,
    pub padding: u64,
    /// Globals and their offsets.
    pub offsets: Vec<(usize, u64)>,
}

/// Room for a global, and for those in its set that are equal to it.
#[derive(Clone, Copy)]
struct Place {
    original: usize,
    size: u64,
    alignment: u64,
    reach: u64,
}

/// A set with its places in order.
#[derive(Default)]
struct Run {
    /// Originals, or in the end all globals, and their offsets.
    offsets: Vec<(usize, u64)>,
    alignment: u64,
    /// The bytes that must be in one page. The last place may go on after them.
    reach: u64,
    size: u64,
    padding: u64,
}

pub struct Packer {
    areas: Vec<Area>,
    /// For each global. Its original is the first that is equal to it.
    places: Vec<Place>,
    sets: DisjointSet,
}

impl Packer {
    pub fn new(shapes: &[Shape<'_>]) -> Self {
        let mut firsts = HashMap::new();
        let places = shapes.iter().enumerate().map(|(at, shape)| Place {
            original: shape
                .contents
                .map_or(at, |bytes| *firsts.entry(bytes).or_insert(at)),
            size: shape.size,
            alignment: shape.alignment,
            reach: 0,
        });
        Self {
            areas: shapes.iter().map(|shape| shape.area).collect(),
            places: places.collect(),
            sets: DisjointSet::with_len(shapes.len()),
        }
    }

    /// Takes globals, each with the bytes of it that must be in the page.
    pub fn tie(&mut self, set: &[(usize, u64)]) {
        for &(global, reach) in set {
            self.places[global].reach = self.places[global].reach.max(reach);
            self.sets.join(set[0].0, global);
        }
    }

    /// Returns also the number of sets. Globals that need not move are left out.
    pub fn pack(mut self) -> Result<(Vec<Block>, usize)> {
        let places = self.join_equals();
        let mut sets = self.sets.sets();
        sets.retain(|set| set.iter().any(|&global| self.places[global].reach > 0));
        let mut runs: BTreeMap<Area, Vec<Run>> = BTreeMap::new();
        for set in &sets {
            let (mut run, area) = (
                arrange(&places[self.sets.root_of(set[0])]),
                self.areas[set[0]],
            );
            ensure!(
                run.reach <= PAGE && set.iter().all(|&global| self.areas[global] == area),
                "{} tied globals don't fit into a page",
                set.len()
            );
            let offsets: HashMap<usize, u64> = run.offsets.into_iter().collect();
            run.offsets = set
                .iter()
                .map(|&global| (global, offsets[&self.places[global].original]))
                .collect();
            runs.entry(area).or_default().push(run);
        }
        let blocks = runs.into_iter().map(|(area, runs)| {
            // A smaller page takes less padding before the block, and may take more inside it.
            // Only in `.data` is the former part of the section.
            let least = runs
                .iter()
                .map(|run| run.reach)
                .fold(LARGEST_ALIGNMENT, u64::max);
            let pages = (least.next_power_of_two().ilog2()..=PAGE.ilog2())
                .map(|log| fill(area, &runs, 1 << log));
            let weight = if area == Area::Data { 1 } else { 16 };
            let best = pages.min_by_key(|block| block.alignment + weight * block.size);
            best.expect("every run fits into the largest page")
        });
        Ok((blocks.collect(), sets.len()))
    }

    /// Joins the sets that hold equal globals, where they fit, so that those are stored once. The
    /// planner has left room for that among strings, which so come first. Returns each root's places.
    fn join_equals(&mut self) -> Vec<Vec<Place>> {
        let mut places = vec![Vec::new(); self.places.len()];
        for (global, &place) in self.places.iter().enumerate() {
            places[self.sets.root_of(global)].push(place);
        }
        let mut places: Vec<Vec<Place>> = places.into_iter().map(distinct).collect();
        let mut copies: Vec<usize> = (0..places.len()).collect();
        copies.sort_by_key(|&copy| self.places[copy].alignment);
        for copy in copies {
            let [first, second] =
                [self.places[copy].original, copy].map(|global| self.sets.root_of(global));
            if first == second {
                continue;
            }
            let both = distinct([&places[first][..], &places[second]].concat());
            if arrange(&both).reach <= PAGE {
                (places[first], places[second]) = Default::default();
                self.sets.join(first, second);
                places[self.sets.root_of(copy)] = both;
            }
        }
        places
    }
}

/// Leaves one place for each original.
fn distinct(mut places: Vec<Place>) -> Vec<Place> {
    places.sort_by_key(|place| place.original);
    places.dedup_by(|later, kept| {
        let is_equal = later.original == kept.original;
        if is_equal {
            kept.alignment = kept.alignment.max(later.alignment);
            kept.reach = kept.reach.max(later.reach);
        }
        is_equal
    });
    places
}

fn arrange(places: &[Place]) -> Run {
    // The one with the most bytes that needn't be in the page goes last, if that is worth aligning it.
    let beyond = |place: &&Place| place.size.saturating_sub(place.reach);
    let last = places
        .iter()
        .max_by_key(beyond)
        .filter(|place| beyond(place) > LARGEST_ALIGNMENT);
    let mut order = places.to_vec();
    order.sort_by_key(|place| {
        let is_last = last.is_some_and(|last| last.original == place.original);
        (
            is_last,
            Reverse(place.alignment),
            place.size % place.alignment != 0,
        )
    });
    let mut run = Run::default();
    for place in order {
        let offset = run.size.next_multiple_of(place.alignment);
        run.offsets.push((place.original, offset));
        run.padding += offset - run.size;
        (run.size, run.reach) = (offset + place.size, offset + place.reach.max(1));
        run.alignment = run.alignment.max(place.alignment);
    }
    run
}

/// Takes the largest run that fits into what is left of the page, and goes on to the next if none does.
fn fill(area: Area, runs: &[Run], page: u64) -> Block {
    let mut block = Block {
        area,
        alignment: page,
        size: 0,
        padding: 0,
        offsets: Vec::new(),
    };
    // For each alignment, by reach.
    let mut waiting: BTreeMap<u64, BTreeSet<(u64, usize)>> = BTreeMap::new();
    for (at, run) in runs.iter().enumerate() {
        waiting
            .entry(run.alignment)
            .or_default()
            .insert((run.reach, at));
    }
    let mut end = 0u64;
    while waiting.values().any(|runs| !runs.is_empty()) {
        let next_page = (end + 1).next_multiple_of(page);
        let fitting = waiting.iter().filter_map(|(&alignment, runs)| {
            let start = end.next_multiple_of(alignment);
            let &(reach, at) = runs
                .range(..=(next_page.saturating_sub(start), usize::MAX))
                .next_back()?;
            Some((
                reach.saturating_sub(8 * (start - end)),
                alignment,
                at,
                start,
            ))
        });
        let Some((_, alignment, at, start)) = fitting.max() else {
            end = next_page;
            continue;
        };
        let run = &runs[at];
        waiting
            .entry(alignment)
            .or_default()
            .remove(&(run.reach, at));
        block.offsets.extend(
            run.offsets
                .iter()
                .map(|&(global, offset)| (global, start + offset)),
        );
        block.padding += start - block.size + run.padding;
        block.alignment = block.alignment.max(alignment);
        end = start + run.size;
        block.size = end;
    }
    block
}

#[cfg(test)]
mod tests {
    use super::*;
    use sinter_job::pages::{HEAD, Load};

    /// Any sets that the workers' budget allows are placed without overlap, each within a page.
    #[test]
    fn sets_within_the_budget_stay_within_a_page() {
        let mut random = fastrand::Rng::with_seed(8);
        let strings: Vec<Vec<u8>> = (1..40).map(|length| vec![b'a'; length]).collect();
        for _ in 0..200 {
            let (mut shapes, mut sets) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(1..12) {
                let (mut set, mut total) = (Vec::new(), Load::default());
                for _ in 0..1 << random.usize(..8) {
                    let contents = random
                        .bool()
                        .then(|| &strings[random.usize(..strings.len())][..]);
                    let largest = 2 << random.u32(..13);
                    let size = contents.map_or(random.u64(1..largest), |bytes| bytes.len() as u64);
                    let alignment = 1 << random.u32(..5);
                    let load = total + Load::of(size, alignment).unwrap();
                    if load.fits() {
                        total = load;
                        set.push((shapes.len(), random.u64(1..=size.min(HEAD))));
                        shapes.push(Shape {
                            area: Area::ReadOnly,
                            size,
                            alignment,
                            contents,
                        });
                    }
                }
                sets.push(set);
            }
            let mut packer = Packer::new(&shapes);
            sets.iter().for_each(|set| packer.tie(set));
            let block = &packer.pack().unwrap().0[0];
            let offsets: BTreeMap<usize, u64> = block.offsets.iter().copied().collect();
            for set in &sets {
                let ends = set
                    .iter()
                    .flat_map(|(global, reach)| [offsets[global], offsets[global] + reach - 1]);
                assert_eq!(
                    BTreeSet::from_iter(ends.map(|at| at / block.alignment)).len(),
                    1
                );
            }
            let mut order = block.offsets.clone();
            order.sort_by_key(|&(_, offset)| offset);
            assert!(
                order
                    .iter()
                    .all(|&(global, at)| at % shapes[global].alignment == 0)
            );
            for pair in order.windows(2) {
                let [first, second] = [pair[0].0, pair[1].0].map(|global| shapes[global]);
                let is_shared = pair[0].1 == pair[1].1
                    && first.contents.is_some()
                    && first.contents == second.contents;
                assert!(is_shared || pair[0].1 + first.size <= pair[1].1);
            }
        }
    }

    #[test]
    fn a_set_that_is_too_large_is_an_error() {
        let shape = Shape {
            area: Area::Data,
            size: 2000,
            alignment: 8,
            contents: None,
        };
        let mut packer = Packer::new(&[shape; 3]);
        packer.tie(&[(0, 2000), (1, 2000), (2, 2000)]);
        assert!(packer.pack().is_err());
    }
}
