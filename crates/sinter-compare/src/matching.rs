//! Walks two graphs in step, and notes where they part.

use std::cell::OnceCell;
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Options;
use crate::colour::colours;
use crate::graph::{Graph, Kind, NodeId};
use crate::report::{self, Report, SIDES};

/// A node of the expected graph and one of the actual graph.
pub type Pair = [NodeId; 2];

/// A pair that the walk reached, and from which step by which edge.
#[derive(Clone, Copy)]
pub struct Step {
    pub pair: Pair,
    pub from: Option<(usize, usize)>,
}

pub fn compare<'g>(expected: &'g Graph<'g>, actual: &'g Graph<'g>, options: Options) -> Report {
    let graphs = [expected, actual];
    let mut walk = Walk {
        graphs,
        members: (!options.same_members).then(Vec::new),
        partners: graphs.map(|graph| vec![None; graph.nodes.len()]),
        seen: FxHashSet::default(),
        steps: Vec::new(),
        checked: 0,
        colours: OnceCell::new(),
        excused: FxHashSet::default(),
        report: Report::default(),
    };
    if !options.same_definitions {
        walk.excuse_kept_definitions();
    }
    walk.match_names();
    for (name, elements) in &expected.lists {
        if let Some(others) = actual.lists.get(name) {
            walk.match_unordered(name, [elements.clone(), others.clone()]);
        }
    }
    // Functions go first: they tell apart the variables that look alike.
    walk.match_unreached_locals(true);
    walk.match_unreached_locals(false);
    walk.tally_members()
}

struct Walk<'g> {
    graphs: [&'g Graph<'g>; 2],
    /// Declarations of members that have been put off, unless they must be the same.
    members: Option<Vec<Step>>,
    /// For each local symbol and distinct node, its one counterpart.
    partners: [Vec<Option<NodeId>>; 2],
    seen: FxHashSet<Pair>,
    /// The queue of the breadth-first walk; those before `checked` are done.
    steps: Vec<Step>,
    checked: usize,
    colours: OnceCell<[Vec<u64>; 2]>,
    /// Nodes of the actual graph that need no counterpart.
    excused: FxHashSet<NodeId>,
    report: Report,
}

impl Walk<'_> {
    /// Finds the discardable definitions that only the actual module kept, and all they bring.
    fn excuse_kept_definitions(&mut self) {
        let [expected, actual] = self.graphs;
        let mut pending = Vec::new();
        for (name, &id) in &actual.named {
            if let Some(&other) = expected.named.get(name)
                && is_kept(expected.nodes[other].source, actual.nodes[id].source)
            {
                self.report.kept.push((*name).to_owned());
                self.seen.insert([other, id]);
                pending.push(id);
            }
        }
        let mut members: FxHashMap<NodeId, Vec<NodeId>> = FxHashMap::default();
        for id in 0..actual.nodes.len() {
            for &target in actual.edges(id) {
                if actual.nodes[target].name.starts_with('$') {
                    members.entry(target).or_default().push(id);
                }
            }
        }
        while let Some(id) = pending.pop() {
            if self.excused.insert(id) {
                let reached = actual.edges(id).iter();
                let reached = reached.chain(members.get(&id).into_iter().flatten());
                pending.extend(reached.filter(|&&target| {
                    let node = &actual.nodes[target];
                    node.kind != Kind::Named || !expected.named.contains_key(node.name)
                }));
            }
        }
    }

    fn match_names(&mut self) {
        let [expected, actual] = self.graphs;
        for (name, &id) in &expected.named {
            match actual.named.get(name) {
                Some(&other) => self.reach([id, other], None),
                None => self.unmatched(0, id, ""),
            }
        }
        for (name, &id) in &actual.named {
            if !expected.named.contains_key(name) {
                self.unmatched(1, id, "");
            }
        }
        self.run();
    }

    fn match_unreached_locals(&mut self, functions: bool) {
        let locals = [0, 1].map(|side| {
            let nodes = self.graphs[side].nodes.iter().enumerate();
            let unreached = nodes.filter(|&(id, node)| {
                node.kind == Kind::Local
                    && node.source.starts_with("define ") == functions
                    && self.partners[side][id].is_none()
            });
            unreached.map(|(id, _)| id).collect()
        });
        self.match_unordered("", locals);
    }

    /// Pairs up two sets of nodes: by the partners that they refer to, then by colour, and the
    /// rest by their own text and their name, so that the walk can show where they differ.
    fn match_unordered(&mut self, list: &str, mut sets: [Vec<NodeId>; 2]) {
        if !list.is_empty() {
            self.pair_by(&mut sets, Self::known_target);
        }
        self.pair_by(&mut sets, |walk, side, id| {
            Some(walk.colours.get_or_init(|| colours(walk.graphs))[side][id])
        });
        self.pair_by(&mut sets, |walk, side, id| {
            let graph = walk.graphs[side];
            let targets = graph.edges(id).iter().map(|&id| graph.nodes[id].hash);
            Some(targets.fold(graph.nodes[id].hash, |hash, next| {
                hash.rotate_left(5) ^ next
            }))
        });
        self.pair_by(&mut sets, |walk, side, id| {
            Some(walk.graphs[side].nodes[id].stem.to_owned())
        });
        for (side, set) in sets.iter().enumerate() {
            for &id in set {
                if self.partners[side][id].is_none() {
                    self.unmatched(side, id, list);
                }
            }
        }
    }

    /// For an element that refers to a node with a partner, the expected one of the two.
    fn known_target(&self, side: usize, element: NodeId) -> Option<NodeId> {
        let mut targets = self.graphs[side].edges(element).iter();
        targets.find_map(|&target| {
            let partner = self.partners[side][target]?;
            Some(if side == 0 { target } else { partner })
        })
    }

    /// Walks from the nodes whose keys are equal, taken in order, and leaves the rest in `sets`.
    fn pair_by<K: Eq + std::hash::Hash>(
        &mut self,
        sets: &mut [Vec<NodeId>; 2],
        key: impl Fn(&Self, usize, NodeId) -> Option<K>,
    ) {
        let mut candidates: FxHashMap<K, VecDeque<NodeId>> = FxHashMap::default();
        for &id in &sets[1] {
            if let Some(key) = key(self, 1, id) {
                candidates.entry(key).or_default().push_back(id);
            }
        }
        let mut taken = FxHashSet::default();
        sets[0].retain(|&id| {
            if self.partners[0][id].is_some() {
                return false;
            }
            let Some(queue) = key(self, 0, id).and_then(|key| candidates.get_mut(&key)) else {
                return true;
            };
            let mut queue = std::iter::from_fn(|| queue.pop_front());
            let Some(other) = queue.find(|&other| self.partners[1][other].is_none()) else {
                return true;
            };
            taken.insert(other);
            self.reach([id, other], None);
            self.run();
            false
        });
        sets[1].retain(|id| !taken.contains(id));
    }

    fn unmatched(&mut self, side: usize, id: NodeId, list: &str) {
        if side == 0 || !self.excused.contains(&id) {
            let graph = self.graphs[side];
            self.report.add(|| {
                let what = report::summary(graph, id);
                format!("only in the {} module: {list} {what}", SIDES[side])
            });
        }
    }

    fn reach(&mut self, pair: Pair, from: Option<(usize, usize)>) {
        let [expected, actual] = [0, 1].map(|side| &self.graphs[side].nodes[pair[side]]);
        let step = Step { pair, from };
        let named = expected.kind == Kind::Named || actual.kind == Kind::Named;
        if named && (expected.name != actual.name || expected.kind != actual.kind) {
            return self.differ("a reference leads to another symbol", step);
        }
        if (named && from.is_some()) || !self.seen.insert(pair) {
            return;
        }
        if matches!(expected.kind, Kind::Local | Kind::Distinct) && expected.kind == actual.kind {
            if (0..2).any(|side| self.partners[side][pair[side]].is_some()) {
                return self.differ("one module shares a node where the other has two", step);
            }
            self.partners[0][pair[0]] = Some(pair[1]);
            self.partners[1][pair[1]] = Some(pair[0]);
        }
        self.steps.push(step);
    }

    fn run(&mut self) {
        let [expected, actual] = self.graphs;
        while let Some(&step) = self.steps.get(self.checked) {
            let [one, other] = step.pair;
            let mut targets = expected.edges(one).len();
            if let Some(members) = &mut self.members
                && is_same_member(self.graphs, step.pair)
            {
                members.push(step);
                targets = 1;
            } else if expected.nodes[one].hash != actual.nodes[other].hash {
                self.differ("the text differs", step);
                targets = 0;
            }
            for edge in 0..targets {
                let pair = [expected.edges(one)[edge], actual.edges(other)[edge]];
                self.reach(pair, Some((self.checked, edge)));
            }
            self.checked += 1;
        }
    }

    /// Compares the declarations of members last, and only counts the differences.
    fn tally_members(mut self) -> Report {
        let mut report = std::mem::take(&mut self.report);
        self.steps.extend(self.members.take().unwrap_or_default());
        self.run();
        report.in_members = self.report.count;
        report
    }

    fn differ(&mut self, what: &str, step: Step) {
        self.report
            .add(|| report::explain(what, self.graphs, step, &self.steps));
    }
}

/// Whether both nodes declare a member of one name in a class with an ODR identifier, which is
/// their first reference. LLVM takes such nodes for one whatever else they say, and keeps the first
/// that it reads. So two right links may keep those of different modules.
fn is_same_member(graphs: [&Graph; 2], pair: Pair) -> bool {
    let [names, others] = [0, 1].map(|side| {
        let (graph, node) = (graphs[side], graphs[side].nodes[pair[side]].source);
        let is_member = node.starts_with("!DIDerivedType(tag: DW_TAG_member, name:")
            || node.starts_with("!DISubprogram(") && node.contains("linkageName:");
        let (names, _) = is_member.then(|| node.split_once(", scope: !"))??;
        let scope = graph.nodes[*graph.edges(pair[side]).first()?].source;
        scope.contains("identifier: ").then_some(names)
    });
    names.is_some() && names == others
}

/// Whether a discardable definition stands where the expected module leaves the symbol undefined.
fn is_kept(expected: &str, actual: &str) -> bool {
    let starts = |source: &str, words: &[&str]| {
        let source = source.strip_prefix("define ").unwrap_or(source);
        words.iter().any(|word| source.starts_with(word))
    };
    const COPY: &str = "available_externally ";
    let is_declared = starts(expected, &["declare ", "external ", "extern_weak "]);
    is_declared && starts(actual, &[COPY])
        || (is_declared || starts(expected, &[COPY])) && starts(actual, &["linkonce"])
}
