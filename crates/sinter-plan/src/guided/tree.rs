//! Grows one root's tree of inlined calls, with the most valuable call first.

use super::account::{Account, Entry, Outcome, Refusal};
use super::arguments::Arguments;
use super::flow::Flow;
use super::model::Model;
use super::policy::Offer;
use super::restart::Part;
use super::{Guide, Purchase, Rules};
use hashbrown::HashMap;
use sinter_job::rewrite::{Dispatch, Frame, Heat, Inline};
use sinter_link::Id;
use sinter_profile::Caller;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

const DEEPEST: usize = 12;
/// How often a function may be inlined into itself.
const MOST_REPEATS: usize = 1;
/// The bytes by which a root may grow, beyond half of its own size.
const ROOM: u32 = 12_000;
/// LLVM may still inline callees of up to these sizes, as it would with no profile. Training misses
/// much that other inputs run, and its inliner sees what a call simplifies to.
const LEFT_TO_LLVM: u32 = 600;
const LEFT_TO_LLVM_IF_UNREACHED: u32 = 96;
/// Such a callee would be compiled with less care in its caller than on its own.
const LEFT_TO_LLVM_IF_HOTTER: u32 = 48;
/// What a test of one target and its direct call take.
pub const GUARD_BYTES: u32 = 24;

/// One copy of a body.
struct Node {
    model: Arc<Model>,
    /// The node that it is inlined into, and the site there.
    parent: Option<(usize, u32)>,
    flow: Flow,
    part: Part,
    dispatches: Vec<Dispatch<Id>>,
    /// No other copy of it is left in the program.
    is_last: bool,
    stays_apart: bool,
    constants: Arguments,
    /// At a higher price it, or a node above it, would not be there.
    value: f64,
}

/// A node comes after its parent.
pub struct Tree {
    nodes: Vec<Node>,
    pub(super) purchases: Vec<Purchase>,
    entries: Vec<Entry>,
}

struct Grower<'a, 'g, R> {
    guide: &'a mut Guide<'g>,
    rules: &'a mut R,
    price: f64,
    tree: Tree,
    /// By value, whose bits sort as positive numbers do, and then by the place of their entries.
    offers: BTreeMap<(u64, Reverse<usize>), (Node, Offer)>,
}

impl Tree {
    pub fn grow(
        guide: &mut Guide<'_>,
        rules: &mut impl Rules,
        price: f64,
        model: Arc<Model>,
        flow: Flow,
    ) -> Self {
        let mut room = ROOM + model.size() / 2;
        let mut grower = Grower {
            guide,
            rules,
            price,
            tree: Self {
                nodes: Vec::new(),
                purchases: Vec::new(),
                entries: Vec::new(),
            },
            offers: BTreeMap::new(),
        };
        grower.add(Node {
            part: Part::whole(&model),
            model,
            parent: None,
            flow,
            dispatches: Vec::new(),
            is_last: true,
            stays_apart: false,
            constants: 0,
            value: f64::INFINITY,
        });
        while let Some(((_, Reverse(entry)), (node, offer))) = grower.offers.pop_last() {
            // Even a callee that adds nothing counts, or a tree of wrappers could grow without end.
            let bytes = offer.callee_bytes.saturating_sub(offer.call_bytes).max(1);
            let outcome = &mut grower.tree.entries[entry].outcome;
            if bytes > room {
                *outcome = Outcome::Refused(Refusal::NoRoom);
            } else if grower.rules.allows(node.model.function) {
                *outcome = Outcome::Inlined {
                    node: grower.tree.nodes.len() as u32,
                    bytes: offer.growth(),
                };
                room -= bytes;
                grower.tree.purchases.push(Purchase {
                    value: node.value,
                    bytes: offer.growth(),
                });
                grower.add(node);
            }
        }
        grower.tree
    }

    /// Adds to each inlined function's sum the flow that no longer reaches its own body.
    pub fn add_flows(&self, sums: &mut HashMap<Id, Flow>) {
        for Node {
            model, flow, part, ..
        } in &self.nodes[1..]
        {
            let sum = sums.entry(model.function).or_default();
            match part.restarts.is_empty() {
                true => flow.add_to(model, sum),
                false => part.completed(model, flow).add_to(model, sum),
            }
        }
    }

    fn blocks_run(&self) -> f64 {
        self.nodes.iter().flat_map(|node| &node.flow.blocks).sum()
    }

    pub fn take_account(&mut self, guide: &Guide<'_>) -> Account {
        let share = self.blocks_run() / guide.evidence.total;
        Account::new(share, std::mem::take(&mut self.entries))
    }

    /// The root gets its weights from `root_flow`.
    pub fn into_frame(
        self,
        guide: &mut Guide<'_>,
        rules: &impl Rules,
        root_flow: Flow,
    ) -> Frame<Id> {
        let heat = guide
            .evidence
            .heat(self.blocks_run())
            .max(self.nodes[0].model.heat.min(Heat::Warm));

        let mut inlines: Vec<Vec<Inline<Id>>> = vec![Vec::new(); self.nodes.len()];
        for (at, node) in self.nodes.into_iter().enumerate().rev() {
            let mut own = std::mem::take(&mut inlines[at]);
            own.sort_by_key(|inline| inline.site);
            let mut kept_calls = node.calls_to_keep(guide, rules, heat);
            kept_calls.retain(|site| own.binary_search_by_key(site, |at| at.site).is_err());
            let flow = if at == 0 { &root_flow } else { &node.flow };
            let frame = Frame {
                weights: Some(flow.weights(&node.model, heat)),
                restarts: node.part.restarts,
                dispatches: node.dispatches,
                inlines: own,
                kept_calls,
                ..Frame::default()
            };
            let Some((parent, site)) = node.parent else {
                return frame;
            };
            inlines[parent].push(Inline {
                site,
                callee: node.model.function,
                stays_apart: node.stays_apart,
                frame,
            });
        }
        unreachable!("a tree has a root")
    }
}

impl Node {
    /// The sites that LLVM must not inline if the planner doesn't. `heat` is that of the tree.
    fn calls_to_keep(&self, guide: &mut Guide<'_>, rules: &impl Rules, heat: Heat) -> Vec<u32> {
        let model = &self.model;
        let mut is_kept = |site: u32| {
            let callee = guide.model(rules.callee(model.sites[site as usize].callee?)?)?;
            let most = match self.flow.at_site(model, site) {
                _ if callee.heat > heat => LEFT_TO_LLVM_IF_HOTTER,
                1.0.. => LEFT_TO_LLVM,
                _ => LEFT_TO_LLVM_IF_UNREACHED,
            };
            Some(callee.size() > most)
        };
        (0..model.sites.len() as u32)
            .filter(|&site| model.flow.at_site(model, site) > 0.0 && is_kept(site) == Some(true))
            .collect()
    }
}

impl<R: Rules> Grower<'_, '_, R> {
    /// Adds a node, and offers the calls in it.
    fn add(&mut self, mut node: Node) {
        let model = node.model.clone();
        let may_inline = model.may_grow || node.parent.is_some();
        // An indirect call has no callee here, and gets one more entry for each of its targets.
        let mut calls: Vec<(u32, Option<Id>, f64, bool)> = ((0..).zip(&model.sites))
            .map(|(at, site)| (at, site.callee, node.flow.at_site(&model, at), may_inline))
            .collect();

        let is_worth_guards = |count: f64| {
            count >= 1.0
                && self
                    .guide
                    .policy
                    .guard_value(count / self.guide.evidence.total)
                    >= self.price
        };
        let seen: Vec<_> = (node.flow.calls.keys())
            .filter(|&&site| is_worth_guards(node.flow.at_site(&model, site)))
            .map(|&site| node.flow.seen(&model, site))
            .collect();
        node.dispatches = self.rules.dispatches(model.function, &model.code, &seen);
        for dispatch in &node.dispatches {
            let count = node.flow.at_site(&model, dispatch.site);
            let weights = dispatch.targets.iter().map(|target| target.weight as f64);
            let all = (weights.sum::<f64>() + dispatch.fallback as f64).max(1.0);
            for target in &dispatch.targets {
                let runs = count * target.weight as f64 / all;
                calls.push((dispatch.site, Some(target.function), runs, model.may_grow));
                let value = self
                    .guide
                    .policy
                    .guard_value(count / self.guide.evidence.total)
                    .min(node.value);
                if model.may_grow && value >= self.price {
                    self.tree.purchases.push(Purchase {
                        value,
                        bytes: GUARD_BYTES,
                    });
                }
            }
        }
        let at = self.tree.nodes.len();
        self.tree.nodes.push(node);
        for (site, callee, runs, may_inline) in calls.into_iter().filter(|call| call.2 > 0.0) {
            let refusal = match callee {
                None => Refusal::NoBody,
                Some(_) if !may_inline => Refusal::CallerStaysSmall,
                Some(symbol) => match self.offer(at, site, symbol, runs) {
                    Ok((value, node, offer)) => {
                        let age = Reverse(self.tree.entries.len());
                        self.offers.insert((value.to_bits(), age), (node, offer));
                        // Until its turn comes, which nothing else can deny it.
                        Refusal::NoFuel
                    }
                    Err(refusal) => refusal,
                },
            };
            self.tree.entries.push(Entry {
                node: at as u32,
                site,
                callee: callee.map(|symbol| self.rules.callee(symbol).unwrap_or(symbol)),
                runs,
                outcome: Outcome::Refused(refusal),
            });
        }
    }

    /// The value of inlining a call, and the copy that it would make.
    fn offer(
        &mut self,
        parent: usize,
        site: u32,
        symbol: Id,
        count: f64,
    ) -> Result<(f64, Node, Offer), Refusal> {
        let (evidence, policy) = (self.guide.evidence, self.guide.policy);
        let callee = self.rules.callee(symbol).ok_or(Refusal::NoBody)?;
        let model = self.guide.model(callee).ok_or(Refusal::NoCounts)?;
        if !model.is_movable {
            return Err(Refusal::Immovable);
        }
        let nodes = &self.tree.nodes;
        let chain = std::iter::successors(Some((parent, site)), |&(at, _)| nodes[at].parent);
        let caller = |(at, site): (usize, u32)| Caller {
            function: nodes[at].model.record,
            site,
        };
        let callers: Vec<Caller> = chain.map(caller).collect();
        let repeats = callers
            .iter()
            .filter(|at| at.function == model.record)
            .count();
        let (from, call) = (&nodes[parent], &nodes[parent].model.sites[site as usize]);
        if call.forbids_inlining {
            return Err(Refusal::CallForbids);
        } else if callers.len() > DEEPEST {
            return Err(Refusal::TooDeep);
        } else if repeats > MOST_REPEATS {
            return Err(Refusal::Recursive);
        }

        let all_copies =
            from.model.flow.at_site(&from.model, site) / from.flow.at_site(&from.model, site);
        let constants = call.constants(from.constants);
        let mut offer = Offer {
            share: count / evidence.total,
            site_share: count * all_copies / evidence.total,
            call_bytes: call.bytes,
            callee_bytes: model.size(),
            saved_share: model.saved_by(constants, &model.flow) / evidence.total,
            blocks_per_call: 0.0,
            is_last: from.is_last && call.callee.is_some() && self.rules.has_one_use(callee),
        };
        // No part of the callee is smaller than its entry, so most calls need no closer look.
        let at_best = Offer {
            callee_bytes: model.bytes[0],
            ..offer
        };
        if policy.value(&at_best).max(policy.value_apart(&at_best)) < self.price {
            return Err(policy.refusal(&offer, self.price));
        }
        let known = if policy.follows_contexts() {
            &callers[..]
        } else {
            &[]
        };
        let mut flow = Flow::in_context(evidence, &model, known, count);
        let part = match policy.follows_contexts() && !offer.is_last {
            true => Part::hot(&model, &mut flow),
            false => Part::whole(&model),
        };
        offer.callee_bytes = part.bytes;
        offer.blocks_per_call = flow.blocks.iter().sum::<f64>() / count;
        offer.saved_share = model.saved_by(constants, &flow) / evidence.total;
        let stays_apart = policy.value(&offer) < self.price;
        let value = match stays_apart {
            true => policy.value_apart(&offer),
            false => policy.value(&offer),
        };
        if value < self.price {
            return Err(policy.refusal(&offer, self.price));
        }
        let node = Node {
            model,
            parent: Some((parent, site)),
            flow,
            part,
            dispatches: Vec::new(),
            is_last: offer.is_last,
            stays_apart,
            constants,
            value: value.min(from.value),
        };
        Ok((value, node, offer))
    }
}
