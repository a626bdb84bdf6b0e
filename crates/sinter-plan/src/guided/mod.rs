//! Inlines as a profile suggests, and gives each copy of a body the weights of its own context.
//!
//! Every function that ran is the root of a tree of inlined calls. Callers are planned before their
//! callees, and what they inline is taken out of the callee's counts, so the callee's own body is
//! planned for just the calls that still reach it. A call is inlined if the [`Policy`] values it
//! above one price for the whole program: the lowest at which the trees fit the budget.

mod account;
mod arguments;
mod evidence;
mod flow;
mod link;
mod model;
mod policy;
mod restart;
mod tree;

pub use account::Refusal;
pub(crate) use account::{Account, Entry, Outcome};
pub use evidence::Evidence;
pub use link::Stats;
pub(crate) use link::{code_bytes, follow_guesses, guide, weigh};
pub use policy::Policy;
pub(crate) use tree::GUARD_BYTES;

use crate::code::Code;
use crate::devirt::Seen;
use flow::Flow;
use hashbrown::{HashMap, HashSet};
use model::Model;
use rayon::prelude::*;
use sinter_job::rewrite::{Dispatch, Frame};
use sinter_link::{Id, Program};
use std::sync::Arc;
use tree::Tree;

/// Of the search for a price, which raises it by at least a step each time.
const MOST_ROUNDS: u32 = 64;
const PRICE_STEP: f64 = 1.02;
/// Other inputs may reach a body that training reached only through copies. So nothing is inlined
/// into it for their sake, but it is compiled as if this share of its runs had stayed with it.
const REMNANT: f64 = 0.03;

/// Raises a price to the next power of √2, so that few edits to the program change it.
pub(crate) fn round_price(price: f64) -> f64 {
    let power = f64::from_bits(price.max(f64::MIN_POSITIVE).to_bits() >> 52 << 52);
    let steps = [power, power * std::f64::consts::SQRT_2];
    (steps.into_iter().find(|&step| step > price)).unwrap_or(2.0 * power)
}

/// What only the link, or the running program, knows.
pub trait Rules {
    /// The function that a call of `symbol` reaches, if its body may be copied.
    fn callee(&self, symbol: Id) -> Option<Id>;

    /// Whether the function's own code goes away once one call of it is inlined.
    fn has_one_use(&self, _function: Id) -> bool {
        false
    }

    fn dispatches(&mut self, function: Id, code: &Code, seen: &[Seen]) -> Vec<Dispatch<Id>>;

    /// The last word on each inlining.
    fn allows(&mut self, _callee: Id) -> bool {
        true
    }
}

pub struct Guide<'g> {
    program: &'g Program<'g>,
    evidence: &'g Evidence<'g>,
    policy: Policy,
    models: HashMap<Id, Option<Arc<Model>>>,
}

/// The frames of the roots, and an estimate of the bytes that they add.
#[derive(Debug, Default)]
pub struct Round {
    pub frames: Vec<(Id, Frame<Id>)>,
    pub growth: u64,
    purchases: Vec<Purchase>,
    accounts: Vec<(Id, Account)>,
}

/// Some bytes, and the highest price at which they would still be spent.
#[derive(Debug, Clone, Copy)]
struct Purchase {
    value: f64,
    bytes: u32,
}

impl<'g> Guide<'g> {
    /// It reads only the bodies that planning comes to.
    pub fn new(program: &'g Program<'g>, evidence: &'g Evidence<'g>, policy: Policy) -> Self {
        Self {
            program,
            evidence,
            policy,
            models: HashMap::new(),
        }
    }

    fn read_all(&mut self, functions: &[Id]) {
        let read = |&id: &Id| (id, Model::read(self.program, self.evidence, id));
        let models: Vec<_> = functions.par_iter().map(read).collect();
        self.models.extend(models);
    }

    /// `None` unless the function ran.
    fn model(&mut self, function: Id) -> Option<Arc<Model>> {
        let read = || Model::read(self.program, self.evidence, function);
        self.models.entry(function).or_insert_with(read).clone()
    }

    /// The lowest price at which the roots grow by at most `budget` bytes.
    pub fn price(&mut self, roots: &[Id], budget: u64, rules: &mut impl Rules) -> f64 {
        self.price_from(self.policy.prices().0, roots, budget, rules)
    }

    fn price_from(
        &mut self,
        mut price: f64,
        roots: &[Id],
        budget: u64,
        rules: &mut impl Rules,
    ) -> f64 {
        let (_, highest) = self.policy.prices();
        // What is no longer inlined changes the counts of the rest, so one estimate may not do.
        for _ in 0..MOST_ROUNDS {
            let mut purchases = self.plan(roots, price, rules).purchases;
            purchases.sort_by(|left, right| right.value.total_cmp(&left.value));
            let mut spent = 0;
            let Some(too_much) = purchases.iter().find(|purchase| {
                spent += u64::from(purchase.bytes);
                spent > budget
            }) else {
                return price;
            };
            price = (too_much.value.max(price) * PRICE_STEP).min(highest);
        }
        highest
    }

    /// A root should come before those that it calls.
    pub fn plan(&mut self, roots: &[Id], price: f64, rules: &mut impl Rules) -> Round {
        let mut round = Round::default();
        let mut taken: HashMap<Id, Flow> = HashMap::new();
        for &root in roots {
            let Some(model) = self.model(root) else {
                continue;
            };
            let [flow, in_case] =
                [0.0, REMNANT].map(|remnant| model.flow.without(&model, taken.get(&root), remnant));
            let mut tree = Tree::grow(self, rules, price, model, flow);
            tree.add_flows(&mut taken);
            round.growth += (tree.purchases.iter())
                .map(|at| u64::from(at.bytes))
                .sum::<u64>();
            round.purchases.extend(&tree.purchases);
            round.accounts.push((root, tree.take_account(self)));
            round
                .frames
                .push((root, tree.into_frame(self, rules, in_case)));
        }
        round
    }

    /// Orders functions so that, cycles apart, each comes before those that it was seen to call.
    fn callers_first(&mut self, functions: &[Id], rules: &impl Rules) -> Vec<Id> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<(Option<Id>, Vec<Id>)> = vec![(None, functions.to_vec())];
        while let Some((function, callees)) = stack.last_mut() {
            let Some(next) = callees.pop() else {
                order.extend(*function);
                stack.pop();
                continue;
            };
            if let Some(model) = self.model(next).filter(|_| seen.insert(next)) {
                let callees = model.callees().into_iter();
                stack.push((
                    Some(next),
                    callees.filter_map(|id| rules.callee(id)).collect(),
                ));
            }
        }
        order.reverse();
        order
    }
}
