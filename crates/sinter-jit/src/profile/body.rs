//! A decoded function, and what is guessed of it before it has run.

use hashbrown::HashMap;
use sinter_baseline::Inlined;
use sinter_link::{Id, Program};
use sinter_plan::code::{Code, Graph};
use sinter_plan::running;
use sinter_profile::training::Estimate;

use crate::jobs::named_in;
use crate::symbols::Symbols;
use crate::tiny::Tiny;

/// The chance that a function is called soon after something takes its address.
const CHANCE_OF_ADDRESS: f32 = 0.2;

pub struct Body {
    pub code: Code,
    pub graph: Graph,
    pub estimate: Estimate,
    pub tiny_calls: Vec<Inlined<'static>>,
}

impl Body {
    pub fn read(program: &Program<'_>, function: Id, tiny: Option<&Tiny>) -> Option<Self> {
        let code = Code::read(program, function)?;
        let (graph, mut estimate) = (Graph::new(&code), running::estimate(program, &code, None));
        // A probe after a loop would never tell of a loop that doesn't end.
        estimate.indirect_branches.fill(true);
        let tiny = tiny.filter(|_| running::may_optimize(program, function));
        Some(Self {
            tiny_calls: tiny.map_or_else(Vec::new, |it| it.calls_in(&code)),
            code,
            graph,
            estimate,
        })
    }

    /// For each site, the stub that it calls, unless that is tiny.
    pub fn callees<'b>(&'b self, symbols: &'b Symbols) -> impl Iterator<Item = Option<u32>> + 'b {
        (0..self.code.sites.len() as u32).map(|site| {
            let callee = self.code.callee(symbols.program, self.code.site(site))?;
            let is_called = self
                .tiny_calls
                .binary_search_by_key(&site, |it| it.site)
                .is_err();
            symbols
                .entry(symbols.stand_in(callee))
                .stub
                .filter(|_| is_called)
        })
    }

    /// Stubs in the order in which they are likely to be called, each with the chance that it is.
    pub fn likely_callees(&self, symbols: &Symbols, function: Id) -> Vec<(u32, f32)> {
        let code = &self.code;
        let (mut runs, mut ranks) = (vec![0.0; code.blocks.len()], vec![0; code.blocks.len()]);
        runs[0] = 1.0;
        for (&to, guess) in code.edges.iter().zip(&self.estimate.edges) {
            runs[to as usize] += guess.unwrap_or(0.0) as f32;
        }
        (0..)
            .zip(&self.graph.order)
            .for_each(|(rank, &block)| ranks[block as usize] = rank);
        let mut calls: Vec<(u32, u32, f32)> = Vec::new();
        for (site, callee) in (0..).zip(self.callees(symbols)) {
            let block = code.site(site).block as usize;
            calls.extend(callee.map(|callee| (ranks[block], callee, runs[block])));
        }
        calls.sort_by_key(|call| call.0);
        let mut totals: HashMap<u32, f32> = HashMap::new();
        (calls.iter()).for_each(|&(_, callee, runs)| *totals.entry(callee).or_default() += runs);
        let mut stubs: Vec<u32> = calls.into_iter().map(|call| call.1).collect();
        (self
            .tiny_calls
            .iter()
            .filter_map(|it| symbols.entry(it.callee).stub))
        .for_each(|stub| _ = totals.entry(stub).or_insert(0.0));
        for named in named_in(symbols, function)
            .into_iter()
            .filter_map(|id| symbols.entry(id).stub)
        {
            totals.entry(named).or_insert(CHANCE_OF_ADDRESS);
            stubs.push(named);
        }
        let first_use = |stub| Some((stub, totals.remove(&stub)?.min(1.0)));
        stubs.into_iter().filter_map(first_use).collect()
    }
}
