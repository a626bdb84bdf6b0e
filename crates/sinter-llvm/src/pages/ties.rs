//! Keeps the sets of globals that the Job has tied, each small enough for a page.
//!
//! A set with a member of one of the Plan's groups is charged to the Job's room in that group.
//! Any other set has a page's capacity to itself.

use std::cmp::Reverse;

use disjoint::DisjointSet;
use sinter_job::pages::{Area, Load, Tie};

#[derive(Clone, Copy)]
pub struct Set {
    pub area: Area,
    pub group: Option<usize>,
    /// Of no meaning in a group.
    pub load: Load,
}

#[derive(Default)]
pub struct Ties {
    /// What is left in each group.
    pub rooms: Vec<Load>,
    /// For each global. A reach of zero means that it isn't tied.
    pub globals: Vec<Tie>,
    /// Right only at the roots.
    sets: Vec<Set>,
    roots: DisjointSet,
}

impl Ties {
    /// Returns the global's number.
    pub fn add(&mut self, section: Vec<u8>, set: Set) -> usize {
        self.globals.push(Tie { section, reach: 0 });
        self.sets.push(set);
        self.roots.add_singleton()
    }

    /// Numbers classes for one function's uses of globals, such that all of the globals in each
    /// class can still be tied. Each number is that of some global.
    pub fn classify(&self, uses: &[usize]) -> Vec<usize> {
        let roots: Vec<usize> = uses
            .iter()
            .map(|&global| self.roots.root_of(global))
            .collect();
        let mut sorted = roots.clone();
        sorted.sort_unstable();
        let counted = sorted
            .chunk_by(|a, b| a == b)
            .map(|run| (run[0], run.len()));
        let mut counted: Vec<(usize, usize)> = counted.collect();
        counted.sort_by_key(|&(root, count)| (self.sets[root].area, Reverse(count)));
        let mut classes = rustc_hash::FxHashMap::default();
        for sets in counted.chunk_by(|a, b| self.sets[a.0].area == self.sets[b.0].area) {
            classes.extend(self.classify_area(sets));
        }
        roots.iter().map(|root| classes[root]).collect()
    }

    /// `sets` has roots and their numbers of uses, the most used first.
    fn classify_area(&self, sets: &[(usize, usize)]) -> Vec<(usize, usize)> {
        let (grouped, own): (Vec<_>, Vec<_>) =
            (sets.iter().copied()).partition(|&(root, _)| self.sets[root].group.is_some());
        let mut classes = Vec::new();
        // A class and what is left in it.
        let mut rooms: Vec<(usize, Load)> = Vec::new();
        for (root, _) in grouped {
            let group = self.sets[root].group;
            let known = rooms.iter().find(|room| self.sets[room.0].group == group);
            classes.push((root, known.map_or(root, |room| room.0)));
            if let (None, Some(group)) = (known, group) {
                rooms.push((root, self.rooms[group]));
            }
        }
        let all = (own.iter()).fold(Load::default(), |sum, own| sum + self.sets[own.0].load);
        if let Some(&(class, _)) = rooms.iter().find(|room| room.1.without(all).is_some()) {
            classes.extend(own.iter().map(|&(root, _)| (root, class)));
            return classes;
        }
        // Globals that are used once gain most from each other, so they aren't split over groups.
        let groups = rooms.len();
        for (root, count) in own {
            let load = self.sets[root].load;
            let mut open = rooms.iter_mut().skip(if count > 1 { 0 } else { groups });
            let found = open.find_map(|room| {
                room.1 = room.1.without(load)?;
                Some(room.0)
            });
            classes.push((root, found.unwrap_or(root)));
            if found.is_none() {
                rooms.extend(Load::CAPACITY.without(load).map(|left| (root, left)));
            }
        }
        classes
    }

    /// Ties globals of one class, each with the offset that is used.
    pub fn tie(&mut self, uses: &[(usize, u64)]) {
        for &(global, offset) in uses {
            let reach = &mut self.globals[global].reach;
            *reach = (*reach).max(offset + 1);
            let [first, second] = [uses[0].0, global].map(|one| self.sets[self.roots.root_of(one)]);
            if !self.roots.join(uses[0].0, global) {
                continue;
            }
            if let (Some(group), None, load, _) | (None, Some(group), _, load) =
                (first.group, second.group, second.load, first.load)
            {
                self.rooms[group] = (self.rooms[group].without(load)).expect("the class fits");
            }
            self.sets[self.roots.root_of(global)] = Set {
                area: first.area,
                group: first.group.or(second.group),
                load: first.load + second.load,
            };
        }
    }

    pub fn finish(self) -> Vec<Vec<Tie>> {
        let ties = |set: Vec<usize>| set.into_iter().map(|at| self.globals[at].clone()).collect();
        let sets = self.roots.sets().into_iter();
        sets.filter(|set| self.globals[set[0]].reach > 0)
            .map(ties)
            .collect()
    }
}
