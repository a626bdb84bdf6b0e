//! What the native linker tells the planner.

use crate::{Plan, Policy, Result, TrainingOptions};
use hashbrown::HashMap;
use rayon::prelude::*;
use sinter_link::{Input, Program, Role, Verdict};
use sinter_profile::Profile;
use std::sync::Arc;

/// What the linker decided about one symbol of one object.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Resolution {
    /// This object's definition is the one that the output gets.
    pub prevailing: bool,
    /// Nothing can preempt the symbol at run time.
    pub final_in_unit: bool,
    /// Native code, a linker script or the dynamic symbol table needs it.
    pub visible_outside: bool,
    /// `--wrap` or `--defsym` makes references mean something else.
    pub redefined: bool,
}

/// A bitcode file that is part of the link.
#[derive(Debug, Clone)]
pub struct Object<'a> {
    pub name: String,
    pub bytes: &'a [u8],
    /// By name in the IR. A file with several modules may list a name twice.
    pub resolutions: Vec<(&'a [u8], Resolution)>,
    /// The symbols that its module assembly defines and that lost.
    pub discarded_asm: Vec<&'a [u8]>,
}

#[derive(Debug, Default, Clone)]
pub struct PlanOptions {
    pub opt_level: u8,
    /// Hand the whole program to LLVM's own pipeline.
    pub one_job: bool,
    /// The output will be linked again.
    pub relocatable: bool,
    /// The output is a shared library.
    pub shared: bool,
    /// Names that must stay external: library calls, and names in assembly.
    pub keep: Vec<Vec<u8>>,
    /// Take only this many decisions, to bisect a miscompile.
    pub fuel: Option<u64>,
    pub devirt: crate::devirt::Options,
    /// The most instructions in a partition, where it can be split.
    pub partition_size: Option<u64>,
    /// Lay out globals in shared pages.
    pub merge_globals: Option<crate::MergeOptions>,
    /// What to inline where there is a profile.
    pub inlining: Policy,
    pub profile: Option<Arc<Profile>>,
    /// Makes it a training build.
    pub training: Option<TrainingOptions>,
}

/// For each object, the resolutions by name.
pub(crate) type Resolutions<'a> = [HashMap<&'a [u8], Resolution>];

/// Links and plans `objects`, which are in link order, and passes the Plan to `then`.
pub fn with_plan<R>(
    objects: &[Object<'_>],
    options: &PlanOptions,
    then: impl FnOnce(&Plan<'_>) -> R,
) -> Result<R> {
    let inputs: Vec<Input<'_>> = objects
        .iter()
        .map(|object| Input {
            name: object.name.clone(),
            bytes: object.bytes,
            role: Role::File,
        })
        .collect();
    let resolutions: Vec<HashMap<&[u8], Resolution>> = objects.par_iter().map(by_name).collect();
    let program = Program::with_verdicts(&inputs, |input, name| {
        resolutions[input].get(name).map(|resolution| {
            if resolution.prevailing {
                Verdict::Prevails
            } else {
                Verdict::Loses
            }
        })
    })?;
    let plan = Plan::new(&program, objects, &resolutions, options)?;
    let result = then(&plan);
    // The link is about to end, and freeing all this would only delay it.
    std::mem::forget(plan);
    std::mem::forget(program);
    Ok(result)
}

fn by_name<'a>(object: &Object<'a>) -> HashMap<&'a [u8], Resolution> {
    let mut resolutions: HashMap<&[u8], Resolution> =
        HashMap::with_capacity(object.resolutions.len());
    for &(name, new) in &object.resolutions {
        let all = resolutions.entry(name).or_default();
        all.prevailing |= new.prevailing;
        all.final_in_unit |= new.final_in_unit;
        all.visible_outside |= new.visible_outside;
        all.redefined |= new.redefined;
    }
    resolutions
}
