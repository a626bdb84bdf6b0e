//! Tells LLVM and the linker how often each part of a body runs.

use sinter_job::rewrite::{Heat, Summary, Weights};

use super::predicate::MISSES;
use super::{Bound, Rewriter};
use crate::Result;
use crate::llvm::ir::{Block, Ir, Opcode, Value};

/// The pipeline spends more time on a function with this attribute.
pub(super) const HOT: &str = "sinter-hot";
/// A line of the instruction cache.
const HOT_ALIGNMENT: u32 = 64;
pub(super) const RAN: &str = "sinter-ran";

impl<'m> Rewriter<'_, 'm> {
    pub(super) fn weigh(&self, bound: &Bound<'m>, weights: &Weights) -> Result<()> {
        let (ir, function) = (self.ir, bound.function);
        let count = [
            ir.text("function_entry_count"),
            ir.integer(64, weights.entry),
        ];
        function.set_metadata("prof", Some(ir.node(count)));
        match weights.heat {
            Heat::Cold => function.add_attribute("optsize"),
            Heat::Warm => {}
            Heat::Hot => {
                function.add_attribute(HOT);
                function.raise_alignment(HOT_ALIGNMENT);
            }
        }
        if weights.entry == 0 {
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
        for &(block, misses) in &weights.unpredictable {
            let terminator = bound.terminators.get(block as usize);
            (terminator.ok_or_else(|| bound.misfit())?)
                .set_metadata(MISSES, Some(ir.node([ir.integer(8, misses.into())])));
        }
        function.add_attribute(RAN);
        Ok(())
    }
}

/// Tells LLVM which counts are high and which are low, in the form that its own profiles have.
pub(super) fn summarize(ir: Ir<'_>, summary: &Summary) {
    let field = |name: &str, value| ir.node([ir.text(name), value]);
    let number = |name: &str, value: u64| field(name, ir.integer(64, value));
    let cutoffs = summary.cutoffs.iter().map(|cutoff| {
        let [millionths, counts] =
            [cutoff.millionths, cutoff.counts].map(|at| ir.integer(32, at.into()));
        ir.node([millionths, ir.integer(64, cutoff.least), counts])
    });
    let highest = summary.cutoffs.first().map_or(0, |cutoff| cutoff.least);
    let counts = summary.cutoffs.last().map_or(0, |cutoff| cutoff.counts);
    let fields = [
        field("ProfileFormat", ir.text("InstrProf")),
        number("TotalCount", summary.total),
        number("MaxCount", highest),
        number("MaxInternalCount", highest),
        number("MaxFunctionCount", highest),
        number("NumCounts", counts.into()),
        number("NumFunctions", 0),
        field("DetailedSummary", ir.node(cutoffs)),
    ];
    ir.set_flag(c"ProfileSummary", ir.node(fields));
}

/// The linker puts first, and together, the functions that the call graph lists. One that is only
/// called through pointers would have no edge there, so each that ran gets one to itself.
pub(super) fn list_for_ordering<'m>(ir: Ir<'m>, functions: &[Value<'m>]) {
    let loops = functions
        .iter()
        .map(|&at| ir.node([at, at, ir.integer(64, 1)]));
    ir.append_flag(c"CG Profile", loops.collect());
}

/// A difference of labels, or a short jump in `asm goto`, can't reach from one section to another.
/// LLVM splits only the functions that have a count.
pub(super) fn keep_labels_together(function: Value<'_>) {
    let is_bound = |block: Block| {
        block.has_address_in_expression() || block.terminator().opcode() == Some(Opcode::LLVMCallBr)
    };
    if function.blocks().into_iter().any(is_bound) {
        function.set_metadata("prof", None);
    }
}
