//! Chooses a Job's optimization passes.
//!
//! LLVM's link-time pipelines optimize every function again, though the compiler has already done
//! what can be done within one. Ours runs the passes that work across functions, and then repeats
//! the costly ones only where those changed something. Inputs that the compiler left unfinished
//! get the finishing passes everywhere. Whatever is out of the ordinary gets LLVM's own pipeline.
//!
//! Pipelines are text in the language of `opt -passes`, with the additions of `shim/selective.h`.

use std::os::unix::ffi::OsStrExt;

use sinter_job::{Options, PlanSlice};

use crate::llvm::Module;

const COMBINE: &str = "instcombine<no-verify-fixpoint>";
const HOIST: &str = "loop-mssa(licm<allowspeculation>)";
const SIMPLIFY_BRANCHES: &str = "simplifycfg<forward-switch-cond;switch-range-to-icmp;\
    switch-to-arithmetic;switch-to-lookup;no-keep-loops;hoist-common-insts;sink-common-insts>";
const TIDY_BRANCHES: &str = "simplifycfg<switch-range-to-icmp;switch-to-arithmetic;\
    hoist-common-insts;speculate-unpredictables>";

/// What compiler drivers pass on their own. Each concerns code generation alone.
const ROUTINE_OPTIONS: [&str; 12] = [
    "code-model",
    "crash-diagnostics-dir",
    "data-sections",
    "debugger-tune",
    "emulated-tls",
    "enable-tlsdesc",
    "function-sections",
    "generate-arange-section",
    "mattr",
    "mcpu",
    "relocation-model",
    "stack-size-section",
];

/// LLVM's options for laying out blocks by their counts, and starting hot loops on 32 bytes.
pub const GUIDED_LAYOUT: [&str; 3] = [
    "-enable-ext-tsp-block-placement",
    "-ext-tsp-apply-without-profile=false",
    "-x86-experimental-pref-innermost-loop-alignment=5",
];

pub fn choose(module: &Module, plan: &PlanSlice, options: &Options) -> String {
    let level = options.opt_level;
    if let Some(passes) = &options.passes {
        passes.clone()
    } else if plan.whole_program {
        format!("lto<O{level}>")
    } else if !needs_llvms_pipeline(module, plan, options) {
        own_pipeline(level, plan)
    } else if plan.inputs_optimized {
        format!("lto<O{level}>")
    } else {
        format!("thinlto<O{level}>")
    }
}

/// Whether something may want to see each pass run.
pub fn is_watched(options: &Options) -> bool {
    options.debug_pass_manager || options.time_trace.is_some() || tunes_llvm(options)
}

/// Such an option may add a pass to LLVM's pipelines, or name one.
fn tunes_llvm(options: &Options) -> bool {
    !options.llvm_args.iter().all(|argument| {
        let mut words = argument.as_bytes().split(|&byte| byte == b'=');
        let name = words.next().unwrap_or_default();
        let name = &name[name.iter().take_while(|&&byte| byte == b'-').count()..];
        ROUTINE_OPTIONS
            .iter()
            .any(|routine| routine.as_bytes() == name)
    })
}

fn needs_llvms_pipeline(module: &Module, plan: &PlanSlice, options: &Options) -> bool {
    let has_profile = options.sample_profile.is_some()
        || options.cs_profile.is_some()
        || options.cs_profile_generate
        || module.has_flag("ProfileSummary") && plan.summary.is_none();
    options.opt_level < 2
        || has_profile
        || !options.pass_plugins.is_empty()
        || tunes_llvm(options)
        || module.uses_function("llvm.coro.")
        || module.has_flag("openmp")
}

fn own_pipeline(level: u8, plan: &PlanSlice) -> String {
    // LLVM's own threshold at -O2 is 225. But a copy from another Job lacks the callees that full
    // LTO would have inlined into it, so it looks cheaper, and would be taken more often.
    let threshold = if level == 2 { 180 } else { 250 };
    let (tidy_hot, simplify_hot, finish) = match plan.is_guided() {
        true => (
            format!(
                "require<profile-summary>,function<eager-inv>(if-hot(if-changed(sroa<modify-cfg>,early-cse,{COMBINE},simplifycfg))),"
            ),
            format!("if-hot({}),", simplification()),
            // Hoisting ignores counts, and may have moved work to where it runs more often.
            match plan.runs_in_place {
                true => "function(if-hot(if-loops(loop-sink))),",
                false => "function(if-hot(if-loops(loop-sink))),cg-profile,",
            },
        ),
        false => Default::default(),
    };
    // The copies go right after the inliner, so that no time is spent on them.
    let across_functions = format!(
        "remember,{tidy_hot}memprof-remove-attributes,globaldce,inferattrs,\
         cgscc(function-attrs,argpromotion,function(sroa<modify-cfg>)),\
         ipsccp,rpo-function-attrs,globalopt,constmerge,deadargelim,\
         link-time-inline<{threshold}>,elim-avail-extern,globalopt,globaldce,cgscc(argpromotion),\
         function<eager-inv>(if-changed({COMBINE},jump-threading,sroa<modify-cfg>,tailcallelim)),\
         cgscc(function-attrs),require<globals-aa>,function(invalidate<aa>)"
    );
    let scalar =
        format!("{HOIST},gvn,memcpyopt,dse,if-loops(loop(indvars,loop-deletion,loop-unroll-full))");
    let loops = format!(
        "loop-distribute,loop-vectorize,loop-unroll<O{level}>,transform-warning,sroa<preserve-cfg>"
    );
    let clean = format!("drop-unnecessary-assumes,{COMBINE},{SIMPLIFY_BRANCHES}");
    let pack = "slp-vectorizer,vector-combine";
    let last = format!("infer-alignment,if-loops({HOIST}),jump-threading,div-rem-pairs");
    let within_functions = if plan.inputs_optimized {
        // Packing is slow on long functions, and the compiler has done it to each of their parts.
        format!("if-changed({scalar},if-loops({loops}),{clean},if-shorter<1000>({pack}),{last})")
    } else {
        format!(
            "if-changed({scalar}),float2int,lower-constant-intrinsics,\
             if-loops(loop(loop-rotate,loop-deletion),inject-tli-mappings,loop-load-elim,{loops}),\
             {clean},{pack},if-loops({COMBINE}),{last},tailcallelim"
        )
    };
    format!(
        "{across_functions},function<eager-inv>({simplify_hot}{within_functions},{TIDY_BRANCHES}),\
         alloc-token,globaldce,{finish}rel-lookup-table-converter,function(annotation-remarks)"
    )
}

/// What a compiler does after inlining, of which a link can afford all only where it pays.
fn simplification() -> String {
    format!(
        "early-cse<memssa>,jump-threading,correlated-propagation,simplifycfg,{COMBINE},\
         aggressive-instcombine,reassociate,constraint-elimination,\
         if-loops(loop-mssa(loop-instsimplify,loop-simplifycfg,licm<no-allowspeculation>,\
         loop-rotate,licm<allowspeculation>,simple-loop-unswitch<nontrivial;trivial>),\
         simplifycfg,{COMBINE},loop(loop-idiom,indvars,loop-deletion,loop-unroll-full)),\
         sroa<modify-cfg>,mldst-motion,gvn,sccp,bdce,{COMBINE},jump-threading,\
         correlated-propagation,adce,simplifycfg"
    )
}
