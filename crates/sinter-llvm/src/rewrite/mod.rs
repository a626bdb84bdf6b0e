//! Carries out the Plan's frames. See [`sinter_job::rewrite`].

mod dispatch;
mod inline;
pub mod patch;
mod predicate;
mod probes;
mod weights;

use std::collections::HashMap;

use sinter_job::rewrite::{Frame, Name};
use sinter_job::{Options, PlanSlice};

use crate::Result;
use crate::llvm::Machine;
use crate::llvm::ir::{Block, Ir, Value};

/// Tells the pipeline that the compiler never optimized this body.
pub const REWRITTEN: &str = "sinter-rewritten";

/// The parts of a function under the names that the planner has for them.
struct Bound<'m> {
    function: Value<'m>,
    /// A block that is split keeps its start.
    blocks: Vec<Block<'m>>,
    terminators: Vec<Value<'m>>,
    sites: Vec<Value<'m>>,
}

impl<'m> Bound<'m> {
    fn new(function: Value<'m>) -> Self {
        let blocks = function.blocks();
        let instructions = blocks.iter().flat_map(|block| block.instructions());
        Self {
            function,
            terminators: blocks.iter().map(|block| block.terminator()).collect(),
            sites: instructions.filter(|call| call.is_site()).collect(),
            blocks,
        }
    }

    fn site(&self, site: u32) -> Result<Value<'m>> {
        (self.sites.get(site as usize).copied()).ok_or_else(|| self.misfit())
    }

    fn misfit(&self) -> String {
        let name = self.function.name();
        format!("the plan does not fit the body of {}", name.escape_ascii())
    }
}

/// The direct calls that dispatching made, by site and callee.
type DirectCalls<'m> = HashMap<(u32, Name), Vec<Value<'m>>>;

struct Rewriter<'r, 'm> {
    ir: Ir<'m>,
    machine: &'r Machine<'r>,
    symbols: Vec<Value<'m>>,
    /// How probes are written, in a training build.
    style: Option<probes::Style>,
    /// The input bodies of the functions that are inlined somewhere.
    originals: HashMap<Name, Value<'m>>,
}

pub fn apply(ir: Ir<'_>, machine: &Machine, plan: &PlanSlice, options: &Options) -> Result<()> {
    let find = |name: &Vec<u8>| {
        let missing = || format!("the plan names {}, which is absent", name.escape_ascii());
        ir.symbol(name).ok_or_else(missing)
    };
    let mut rewriter = Rewriter {
        ir,
        machine,
        symbols: plan.names.iter().map(find).collect::<Result<_>>()?,
        style: probes::Style::choose(ir, plan, options),
        originals: HashMap::new(),
    };
    for inline in plan
        .rewrites
        .iter()
        .flat_map(|(_, frame)| frame.all_inlines())
    {
        let callee = rewriter.symbol(inline.callee);
        (rewriter.originals.entry(inline.callee)).or_insert_with(|| callee.draft());
    }
    for (name, frame) in &plan.rewrites {
        let function = rewriter.symbol(*name);
        rewriter.rewrite(function, function, frame)?;
        rewriter.hoist_guards(function, frame)?;
        if !frame.dispatches.is_empty() || !frame.inlines.is_empty() {
            function.add_attribute(REWRITTEN);
        }
    }
    if let Some(training) = &plan.training {
        rewriter.finish_training(training);
    }
    (rewriter.originals.into_values()).for_each(Value::erase_function);
    if let Some(summary) = &plan.summary {
        weights::summarize(ir, summary);
    }
    Ok(())
}

/// What is left to do with a profile once the module is optimized.
pub fn finish(ir: Ir<'_>, machine: &Machine, plan: &PlanSlice) {
    let mut functions = ir.functions();
    functions.retain(|function| !function.is_declaration() && function.is_marked(weights::RAN));
    for &function in functions.iter().filter(|at| at.is_marked(weights::HOT)) {
        predicate::predicate(ir, function);
    }
    if plan.summary.is_some() {
        weights::list_for_ordering(ir, &functions);
        ir.functions()
            .into_iter()
            .for_each(weights::keep_labels_together);
        machine.split_cold_code();
    }
}

impl<'m> Rewriter<'_, 'm> {
    fn symbol(&self, name: Name) -> Value<'m> {
        self.symbols[name.0 as usize]
    }

    /// `function` is `original` or a copy of it.
    fn rewrite(&self, function: Value<'m>, original: Value<'m>, frame: &Frame<Name>) -> Result<()> {
        let bound = Bound::new(function);
        if let Some(weights) = &frame.weights {
            self.weigh(&bound, weights)?;
        }
        for &site in &frame.kept_calls {
            inline::keep(bound.site(site)?);
        }
        self.restart(&bound, original, frame);
        self.probe(&bound, &frame.probes)?;
        let direct_calls = self.dispatch(&bound, &frame.dispatches)?;
        self.inline(&bound, &direct_calls, &frame.inlines)
    }
}
