//! The phases of a Job.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use sinter_job::{Emit, Job, Options, Output, PlanSlice, Usage};

use crate::llvm::{Context, Machine, Module, process, with_inlinings};
use crate::pages::Sharer;
use crate::varloc::Locator;
use crate::{Result, pipeline, rewrite};

/// The name that lld gives its module. It shows in messages and must not vary with the Job's place.
const MODULE_NAME: &str = "ld-temp.o";

/// Fills in all of the output but the CPU time and memory, which belong to the process.
pub fn run(
    context: &Context,
    options: &Options,
    job: &Job,
    dwo_path: Option<&OsString>,
) -> Result<Output> {
    let mut arguments = options.llvm_args.clone();
    if options.is_guided {
        arguments.splice(0..0, pipeline::GUIDED_LAYOUT.map(OsString::from));
    }
    if !options.verify_input {
        // Otherwise reading a module with debug info runs the whole verifier.
        arguments.insert(0, "-disable-auto-upgrade-debug-info".into());
    }
    process::configure(&options.pass_plugins, &arguments)?;

    let ((result, statistics), time_trace) = process::with_time_trace(options.time_trace, || {
        process::with_statistics(options.statistics, || {
            context.with_remarks(options.remarks.as_ref(), || {
                compile(context, options, job, dwo_path)
            })
        })
    });
    process::print_timers();
    let (output, remarks) = result?;
    let diagnostics = context.take_diagnostics();
    Ok(Output {
        remarks,
        time_trace,
        statistics,
        diagnostics,
        ..output
    })
}

fn compile(
    context: &Context,
    options: &Options,
    job: &Job,
    dwo_path: Option<&OsString>,
) -> Result<Output> {
    let mut clock = Instant::now();
    let mut lap = || -> Duration { std::mem::replace(&mut clock, Instant::now()).elapsed() };
    let (mut output, mut usage) = (Output::default(), Usage::default());

    let mut module = context.parse_bitcode(MODULE_NAME, &job.bitcode)?;
    // The reader has verified a module with debug info, and dropped that with a warning if it is bad.
    if options.verify_input && !module.has_flag("Debug Info Version") {
        module.verify()?;
    }
    usage.parse = lap();

    let machine = Machine::new(&mut module, options, dwo_path)?;
    let mut sharer = Sharer::new(&mut module, &job.plan);
    apply_plan(&mut module, &machine, &job.plan, options)?;
    let passes = pipeline::choose(&module, &job.plan, options);
    let optimize = || machine.optimize(&mut module, &passes, pipeline::is_watched(options));
    let (optimized, inlinings) = with_inlinings(options, optimize);
    optimized?;
    output.inlinings = inlinings;
    rewrite::finish(module.ir(), &machine, &job.plan);
    rewrite::patch::lower(module.ir());
    if options.verify_output {
        module.verify()?;
    }
    if let Some(ident) = &options.ident {
        module.add_ident(ident);
    }
    if options.save_temps {
        output.optimized_bitcode = module.to_bitcode();
    }
    usage.optimize = lap();

    let mut locator = Locator::new(options, &module.ir().triple());
    (output.object, output.dwo) = match options.emit {
        Emit::Object | Emit::Assembly => {
            machine.generate_code(module, &mut locator, sharer.as_mut())?
        }
        Emit::Bitcode => (module.to_bitcode(), Vec::new()),
    };
    (output.var_locations, usage.var_locations) = locator.finish()?;
    output.ties = sharer.map(Sharer::finish).unwrap_or_default();
    usage.codegen = lap();
    output.usage = Some(usage);
    Ok(output)
}

pub fn apply_plan(
    module: &mut Module,
    machine: &Machine,
    plan: &PlanSlice,
    options: &Options,
) -> Result<()> {
    for (function, index, bits) in &plan.constant_arguments {
        module.set_argument(function, *index, *bits)?;
    }
    rewrite::apply(module.ir(), machine, plan, options)?;
    module.retain(&plan.retained);
    module.rename_library_namesakes(&plan.retained);
    if options.opt_level > 0 && !plan.whole_program {
        module.remove_stores_to_constants();
    }
    if plan.whole_program {
        module.settle_visibility(options.whole_program_visibility);
    } else if !module.drop_type_hints() || module.uses_function("llvm.type.checked.load") {
        return Err(
            "type checks, such as those of -fsanitize=cfi, need the whole program in one Job"
                .to_owned(),
        );
    }
    Ok(())
}
