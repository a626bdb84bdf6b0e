//! Chooses a Job's optimization passes.

use sinter_job::{Options, PlanSlice};

use crate::llvm::Module;

pub fn choose(_module: &Module, plan: &PlanSlice, options: &Options) -> String {
    let level = options.opt_level;
    match &options.passes {
        Some(passes) => passes.clone(),
        None if plan.whole_program || plan.inputs_optimized => format!("lto<O{level}>"),
        None => format!("thinlto<O{level}>"),
    }
}

/// Whether something may want to see each pass run.
pub fn is_watched(options: &Options) -> bool {
    options.debug_pass_manager || options.time_trace.is_some() || !options.llvm_args.is_empty()
}
