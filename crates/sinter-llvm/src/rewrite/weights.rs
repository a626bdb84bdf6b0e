//! Tells LLVM how often each part of a body runs.

use sinter_job::rewrite::Weights;

use super::{Bound, Rewriter};
use crate::Result;

impl<'m> Rewriter<'_, 'm> {
    pub(super) fn weigh(&self, bound: &Bound<'m>, weights: &Weights) -> Result<()> {
        let (ir, mut rest) = (self.ir, weights.edges.as_slice());
        for terminator in &bound.terminators {
            let own = rest.split_off(..terminator.successors().len());
            let own = own.ok_or_else(|| bound.misfit())?;
            // Where the profile never came, the compiler's guess is all there is.
            if own.len() > 1 && own.iter().any(|&count| count > 0) {
                terminator.set_metadata("prof", Some(ir.branch_weights(own)));
            }
        }
        let count = [
            ir.text("function_entry_count"),
            ir.integer(64, weights.entry),
        ];
        bound.function.set_metadata("prof", Some(ir.node(count)));
        Ok(())
    }
}
