//! The flags that would gain more. Each is named only where this link shows a reason for it.

use std::path::PathBuf;

use sinter_plan::devirt::Mode;

use crate::Findings;
use crate::findings::Census;
use crate::model::{Advice, Measures};
use crate::sizes::DEBUG_INFO;
use crate::text::{counted, percent};

const SPEED: &str = "Faster program";
const SIZE: &str = "Smaller file";
const LINK: &str = "Faster link";
const REPORT: &str = "Fuller report";

/// How the link was asked for.
pub struct Setup {
    pub output: PathBuf,
    pub opt_level: u8,
    pub devirt: Mode,
    /// It makes a shared library or a relocatable object.
    pub is_library: bool,
    pub exports_all: bool,
    pub has_cache: bool,
    pub splits_debug_info: bool,
    pub compresses_debug_info: bool,
    /// The CPUs that the link may use, and those that `--threads` or `--thinlto-jobs` allow.
    pub cpus: usize,
    pub threads: Option<usize>,
    /// The objects and archives without bitcode, apart from the system's.
    pub native_inputs: Vec<String>,
}

#[derive(Default)]
struct List(Vec<Advice>);

impl List {
    fn add(&mut self, is_due: bool, gain: &'static str, flags: &'static str, text: String) {
        self.0
            .extend(is_due.then_some(Advice { gain, flags, text }));
    }
}

pub fn give(
    findings: &Findings,
    setup: &Setup,
    measures: &Measures,
    sections: &[(&str, u64)],
) -> Vec<Advice> {
    let mut list = List::default();
    for_optimizing(&mut list, findings, setup);
    for_calls(&mut list, &findings.census, setup);
    for_linking(&mut list, findings, setup, measures);
    for_size(&mut list, &findings.census, setup, sections);
    let Census {
        compiled,
        with_lines,
        ..
    } = findings.census;
    let text = "Most functions have no line tables, so calls and traces show no source lines.";
    list.add(
        with_lines < compiled.div_ceil(2),
        REPORT,
        "-gline-tables-only",
        text.into(),
    );
    list.0
}

fn for_optimizing(list: &mut List, findings: &Findings, setup: &Setup) {
    let Findings { census, stats, .. } = findings;
    let text = format!(
        "The link ran at level {}, which skips most of its work.",
        setup.opt_level
    );
    list.add(setup.opt_level < 2, SPEED, "--lto-O2", text);
    let text = format!(
        "Of {}, {} came from the compiler marked optnone, as at -O0. The link leaves those as they are.",
        counted(census.compiled, "function"),
        percent(census.unoptimized as f64 / census.compiled as f64),
    );
    list.add(
        20 * census.unoptimized > census.compiled,
        SPEED,
        "-O2",
        text,
    );

    let text = format!(
        "The program checks assertions: it has {} of __assert_fail.",
        counted(census.assertions, "call")
    );
    list.add(census.assertions > 0, SPEED, "-DNDEBUG", text);

    const PROFILE: &str = "--sinter-profile-generate=DIR\n--sinter-profile-use=DIR";
    let Some(share) = stats.profile else {
        let text = format!(
            "This link had no profile. One would tell which are hot of the {} that size kept from \
             being inlined, and where {} go. Nothing needs recompiling.",
            counted(census.calls.too_costly, "call"),
            counted(
                census.calls.indirect + census.calls.guarded,
                "indirect call"
            ),
        );
        return list.add(stats.training.is_none(), SPEED, PROFILE, text);
    };
    let missing = share.changed_functions + share.unknown_functions;
    let text = format!(
        "Train again: the profile doesn't describe {}, which have changed or are new.",
        counted(missing, "function")
    );
    list.add(20 * missing > share.matched_functions, SPEED, PROFILE, text);
}

fn for_calls(list: &mut List, census: &Census, setup: &Setup) {
    let calls = &census.calls;
    let text = format!(
        "Devirtualization is off, with {}.",
        counted(calls.indirect, "indirect call")
    );
    let is_off = setup.devirt == Mode::Off;
    list.add(
        is_off && calls.indirect > 0,
        SPEED,
        "--sinter-devirt=guarded",
        text,
    );

    let is_open = !is_off && census.has_vtables && calls.indirect + calls.guarded > 0;
    let text = format!(
        "No virtual call names its class, which hides what it can reach. The program is left with \
         {} and {}.",
        counted(calls.indirect, "indirect call"),
        counted(calls.guarded, "guarded call"),
    );
    list.add(
        is_open && !census.has_type_tests,
        SPEED,
        "-fwhole-program-vtables",
        text,
    );

    let may_patch = setup.devirt == Mode::Guarded && !setup.is_library;
    let text = format!(
        "The program has {}. Where a class has one such method so far, patching needs no guard, \
         provided that the only native libraries are the system's.",
        counted(calls.guarded, "guarded call")
    );
    let is_due = may_patch && census.has_type_tests && calls.guarded > 0;
    list.add(
        is_due && setup.native_inputs.is_empty(),
        SPEED,
        "--sinter-devirt=patch",
        text,
    );

    let text = format!(
        "Another definition could replace the callee at run time, which keeps {} from being inlined.",
        counted(calls.replaceable, "call")
    );
    let flags = "-fvisibility=hidden\n-Bsymbolic-functions";
    list.add(
        setup.is_library && calls.replaceable > 0,
        SPEED,
        flags,
        text,
    );

    let text = format!(
        "LLVM refused {} between functions with different target features or sanitizers. Compile \
         all files alike.",
        counted(calls.other_features, "call")
    );
    list.add(calls.other_features > 0, SPEED, "-march=…", text);

    let text = format!(
        "Nothing can be inlined from {} without bitcode, such as {}.",
        counted(setup.native_inputs.len(), "input"),
        setup.native_inputs.first().map_or("", String::as_str),
    );
    let is_static = |name: &String| name.ends_with(".o") || name.ends_with(".a");
    list.add(
        setup.native_inputs.first().is_some_and(is_static),
        SPEED,
        "-flto",
        text,
    );
}

fn for_linking(list: &mut List, findings: &Findings, setup: &Setup, measures: &Measures) {
    let compiling = measures
        .phases
        .iter()
        .filter(|phase| phase.name == "compile");
    let share = compiling.map(|phase| phase.seconds).sum::<f64>() / measures.wall_seconds;
    let jobs = findings.jobs.len();
    let took = format!(
        "Compiling {} took {} of this link.",
        counted(jobs, "Job"),
        percent(share)
    );
    let text = format!("{took} With a cache, the next one compiles only those that change.");
    list.add(!setup.has_cache, LINK, "--thinlto-cache-dir=DIR", text);

    let threads = setup.threads.unwrap_or(setup.cpus);
    let text = format!(
        "{took} It was allowed {threads} of {}.",
        counted(setup.cpus, "CPU")
    );
    list.add(
        threads < setup.cpus.min(jobs),
        LINK,
        "--thinlto-jobs=all",
        text,
    );

    if let Some(reason) = findings.stats.one_job_reason {
        let text = format!("The whole program is one Job, on one core. The reason: {reason}.");
        list.add(true, LINK, "", text);
    }
}

fn for_size(list: &mut List, census: &Census, setup: &Setup, sections: &[(&str, u64)]) {
    let text = format!(
        "The executable exports {}, so none of them can be removed. List only those that plugins use.",
        counted(census.roots, "function")
    );
    let is_due = setup.exports_all && !setup.is_library && census.roots > 1;
    list.add(is_due, SIZE, "--dynamic-list=FILE", text);

    let debug_info = sections
        .iter()
        .find(|it| it.0 == DEBUG_INFO)
        .map_or(0, |it| it.1);
    let share = debug_info as f64 / sections.iter().map(|it| it.1).sum::<u64>() as f64;
    let text = format!("Debug info is {} of the output.", percent(share));
    let is_plain = !setup.splits_debug_info && !setup.compresses_debug_info;
    let flags = "-gsplit-dwarf\n--compress-debug-sections=zlib";
    list.add(is_plain && share > 0.5, SIZE, flags, text);
}
