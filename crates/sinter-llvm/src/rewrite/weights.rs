//! Tells LLVM and the linker how often each part of a body runs.

use sinter_job::rewrite::Weights;

use super::{Bound, Rewriter};
use crate::Result;
use crate::llvm::ir::{Linkage, Value};

/// The pipeline spends more time on a function with this attribute.
const HOT: &str = "sinter-hot";

pub fn tune(name: &str) -> Option<String> {
    let all = std::env::var("SINTER_TUNE").unwrap_or_default();
    all.split(',')
        .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

impl<'m> Rewriter<'_, 'm> {
    pub(super) fn weigh(&self, bound: &Bound<'m>, weights: &Weights) -> Result<()> {
        let (ir, function) = (self.ir, bound.function);
        if weights.entry == 0 {
            // With no count, LLVM compiles it for speed like any other, in case it does run.
            let prefix = [ir.text("section_prefix"), ir.text("unlikely")];
            function.set_metadata("section_prefix", Some(ir.node(prefix)));
            if let Some(limit) = tune("cold") {
                (bound.sites.iter())
                    .for_each(|call| call.add_text_attribute("function-inline-threshold", &limit));
            }
            return Ok(());
        }
        let mut rest = weights.edges.as_slice();
        for terminator in &bound.terminators {
            let own = rest.split_off(..terminator.successors().len());
            let own: Vec<u64> = own
                .ok_or_else(|| bound.misfit())?
                .iter()
                .map(|&at| at.into())
                .collect();
            // Where the profile never came, the compiler's guess is all there is.
            if own.len() > 1 && own.iter().any(|&weight| weight > 0) {
                terminator.set_metadata("prof", Some(ir.branch_weights(&own)));
            }
        }
        for &block in &weights.unpredictable {
            let terminator = bound.terminators.get(block as usize);
            (terminator.ok_or_else(|| bound.misfit())?)
                .set_metadata("unpredictable", Some(ir.node([])));
        }
        let count = [
            ir.text("function_entry_count"),
            ir.integer(64, weights.entry),
        ];
        function.set_metadata("prof", Some(ir.node(count)));
        if weights.is_hot {
            function.add_attribute(HOT);
        }
        Ok(())
    }

    /// The linker puts first, and together, the functions that the call graph lists. One that is
    /// only called through pointers would have no edge there, so each gets one to itself.
    pub(super) fn order(&self, function: Value<'m>, weights: Option<&Weights>) {
        let is_own = function.linkage() != Linkage::LLVMAvailableExternallyLinkage;
        if let Some(weights) = weights.filter(|weights| is_own && weights.entry > 0) {
            let edge = [function, function, self.ir.integer(64, weights.entry)];
            self.call_graph.borrow_mut().push(self.ir.node(edge));
        }
    }
}
