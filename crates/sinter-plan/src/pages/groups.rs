//! Joins items into groups that fit into a page.
//!
//! What only one function uses starts as one group, since it gains only as a whole. In each region,
//! the most used group attracts the others. Attractions are summed over the program and followed in
//! order of weight for each byte, so small and hot items come first when a page fills up.

use super::items::Item;
use super::uses::{Region, summed};
use disjoint::DisjointSet;
use hashbrown::HashMap;
use sinter_job::pages::Load;
use std::cmp::Reverse;

/// Added to sizes, so that differences between tiny items don't outweigh their uses.
const SMALL: u64 = 16;

/// A larger item joins a group only by its own attractions.
const BUNDLE_LIMIT: u64 = 256;

struct Groups<'i> {
    items: &'i [Item],
    roots: DisjointSet,
    /// Right only at the roots.
    loads: Vec<Load>,
}

impl Groups<'_> {
    /// Joins the groups of two items, if they fit together.
    fn join(&mut self, first: usize, second: usize) {
        let [first, second] = [first, second].map(|item| self.roots.root_of(item));
        let load = self.loads[first] + self.loads[second];
        if first != second && self.items[first].area == self.items[second].area && load.fits() {
            self.roots.join(first, second);
            self.loads[self.roots.root_of(first)] = load;
        }
    }

    /// Joins each item to the one before it with the same key, while they fit.
    fn join_runs<K: Eq + std::hash::Hash>(&mut self, key: impl Fn(usize) -> Option<K>) {
        let mut last = HashMap::new();
        for item in 0..self.items.len() {
            let earlier = key(item).and_then(|key| last.insert((key, self.items[item].area), item));
            if let Some(earlier) = earlier {
                self.join(earlier, item);
            }
        }
    }
}

/// Returns a number for each item's group. `functions` has their regions, the whole body first.
pub fn form(items: &[Item], functions: &[Vec<Region>]) -> Vec<usize> {
    let mut groups = Groups {
        items,
        roots: DisjointSet::with_len(items.len()),
        loads: items.iter().map(|item| item.load).collect(),
    };
    let mut users = vec![(0, 0); items.len()];
    for (function, regions) in functions.iter().enumerate() {
        (regions[0].iter()).for_each(|&(item, _)| users[item] = (users[item].0 + 1, function));
    }
    let is_small = |item: usize| items[item].load.bytes <= BUNDLE_LIMIT;
    groups.join_runs(|item| (users[item].0 == 1 && is_small(item)).then_some(users[item].1));

    let mut attractions = Vec::new();
    for region in functions.iter().flatten() {
        let mut used = summed(
            region
                .iter()
                .map(|&(item, weight)| (groups.roots.root_of(item), weight))
                .collect(),
        );
        used.sort_by_key(|&(root, weight)| {
            (items[root].area, Reverse(weight), groups.loads[root].bytes)
        });
        for area in used.chunk_by(|a, b| items[a.0].area == items[b.0].area) {
            for pair in area.windows(2) {
                // Neighbours attract too, in case the leader's page has no room for them.
                for leader in [area[0].0, pair[0].0] {
                    attractions.push(((leader.min(pair[1].0), leader.max(pair[1].0)), pair[1].1));
                }
            }
        }
    }
    let mut attractions = summed(attractions);
    attractions.sort_by_key(|&((first, second), weight)| {
        let bytes = groups.loads[first].bytes + groups.loads[second].bytes;
        Reverse(weight * 4096 / (bytes + SMALL))
    });
    for ((first, second), _) in attractions {
        groups.join(first, second);
    }
    // Inlining brings together much else that is in one partition.
    groups.join_runs(|item| is_small(item).then_some(items[item].home));
    (0..items.len())
        .map(|item| groups.roots.root_of(item))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use sinter_job::pages::Area;

    fn item(size: u64, home: u32) -> Item {
        let load = Load::of(size, 8).unwrap();
        Item {
            area: Area::Zeroed,
            load,
            private_to: None,
            home,
        }
    }

    /// Item 0 is used with each of the others, of which only one fits beside it.
    fn partner(sizes: [u64; 2], weights: [u64; 2]) -> usize {
        let items = [item(2000, 0), item(sizes[0], 1), item(sizes[1], 2)];
        let function = |other: usize| vec![vec![(0, 100), (other, weights[other - 1])]];
        let groups = form(&items, &[function(1), function(2)]);
        assert_ne!(groups[1], groups[2]);
        (1..3).find(|&other| groups[other] == groups[0]).unwrap()
    }

    #[test]
    fn a_full_page_prefers_hot_and_small_items() {
        assert_eq!(partner([1500, 1500], [1, 9]), 2);
        assert_eq!(partner([1500, 1500], [9, 1]), 1);
        assert_eq!(partner([2048, 400], [9, 9]), 2);
    }

    #[test]
    fn every_group_fits_into_a_page() {
        let mut random = fastrand::Rng::with_seed(8);
        let mut items = Vec::new();
        for _ in 0..3000 {
            let (largest, area) = (2 << random.u32(..13), Area::ALL[random.usize(..3)]);
            items.push(Item {
                area,
                ..item(random.u64(1..largest), random.u32(..20))
            });
        }
        let mut region = |_| {
            summed(
                (0..12)
                    .map(|_| (random.usize(..3000), random.u64(1..9)))
                    .collect(),
            )
        };
        let functions: Vec<Vec<Region>> = (0..500).map(|function| vec![region(function)]).collect();
        let groups = form(&items, &functions);
        let mut loads = vec![Load::default(); items.len()];
        for (item, &group) in items.iter().zip(&groups) {
            assert_eq!(item.area, items[group].area);
            loads[group] = loads[group] + item.load;
        }
        assert!(loads.iter().all(|load| load.fits()));
        assert!(loads.iter().filter(|load| load.bytes > 3500).count() > 50);
    }
}
