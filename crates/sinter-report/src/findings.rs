//! Joins the Plan with what became of it in the Jobs.

use hashbrown::HashMap;
use rayon::prelude::*;
use sinter_link::Id;
use sinter_plan::explain::{self, Fate, name_digest};
use sinter_plan::{Plan, Stats};

use crate::calls::{self, Tally};
use crate::misses::{Comparison, Miss, Misses};
use crate::model::{CacheStory, Calls, Cause, Detail, Function, Job, Trace, Usage};
use crate::text::readable;
use crate::{Demangler, History, Watch, traces};

/// Of the symbols that one cause of one miss concerns.
const MOST_NAMED: usize = 40;
/// The file of code that no input has.
const GENERATED: &str = "(made during the link)";

/// All of the report that needs the Plan.
pub struct Findings {
    pub(crate) files: Vec<String>,
    pub(crate) functions: Vec<Function>,
    pub(crate) details: Vec<Detail>,
    pub(crate) calls: Calls,
    pub(crate) jobs: Vec<Job>,
    pub(crate) cache: CacheStory,
    pub(crate) traces: Vec<Trace>,
    pub(crate) plan_steps: Vec<(&'static str, f64)>,
    pub(crate) stats: Stats,
    pub(crate) census: Census,
}

/// The counts that advice rests on.
#[derive(Default)]
pub(crate) struct Census {
    pub compiled: usize,
    pub unoptimized: usize,
    pub with_lines: usize,
    pub roots: usize,
    pub assertions: usize,
    pub has_vtables: bool,
    pub has_type_tests: bool,
    pub calls: Tally,
}

/// The program's functions, in the page's order.
pub(crate) struct Roster<'p> {
    pub functions: Vec<explain::Function<'p>>,
    pub indexes: HashMap<Id, u32>,
}

/// Finds the function that has a name in one Job.
pub(crate) struct Lookup<'l>(HashMap<&'l [u8], u32>);

impl<'l> Lookup<'l> {
    fn new(plan: &'l Plan<'_>, job: usize, renamed: &'l [(Id, Vec<u8>)], roster: &Roster) -> Self {
        let renamed: HashMap<Id, &[u8]> = renamed.iter().map(|it| (it.0, &it.1[..])).collect();
        let names = plan
            .names(&plan.partitions()[job])
            .filter_map(|(name, id)| {
                let name = renamed.get(&id).copied().unwrap_or(name);
                // That byte tells LLVM to leave a name as it is, and is not in the object.
                Some((
                    name.strip_prefix(b"\x01").unwrap_or(name),
                    *roster.indexes.get(&id)?,
                ))
            });
        Self(names.collect())
    }

    /// Parts and copies of a function have its name with suffixes, such as `.cold`.
    pub fn find(&self, name: &[u8]) -> Option<u32> {
        let name = name.strip_prefix(b"\x01").unwrap_or(name);
        let ends = (0..name.len()).rev().filter(|&at| name[at] == b'.');
        ([name.len()].into_iter().chain(ends)).find_map(|end| self.0.get(&name[..end]).copied())
    }
}

impl Findings {
    /// There is no history if the link didn't use a cache.
    pub fn new(plan: &Plan, watch: &Watch, history: Option<&History>, demangle: Demangler) -> Self {
        let explainer = plan.explainer();
        let functions = explainer.functions();
        let roster = Roster {
            indexes: functions.iter().map(|it| it.id).zip(0..).collect(),
            functions,
        };
        let mut this = Self::list(plan, &roster, demangle);
        let mut choices = vec![Vec::new(); roster.functions.len()];
        let watched: Vec<_> = (0..plan.partitions().len())
            .map(|job| watch.job(job))
            .collect();
        for (index, job) in watched.iter().enumerate() {
            let lookup = Lookup::new(plan, index, &job.renamed, &roster);
            calls::sort_choices(&job.inlinings, &lookup, index, &roster, &mut choices);
            let sizes = job.code.iter().map(|code| {
                let function = lookup.find(&code.name);
                let function = function.unwrap_or_else(|| this.add_generated(&code.name, demangle));
                (function, code.bytes)
            });
            let is_alias = |function| {
                (roster.functions.get(function as usize)).is_some_and(|it| it.fate == Fate::Alias)
            };
            let sizes: Vec<(u32, u64)> = sizes.filter(|size| !is_alias(size.0)).collect();
            for &(function, bytes) in &sizes {
                this.functions[function as usize].2 += bytes;
            }
            this.jobs.push(Job {
                largest: sizes.iter().max_by_key(|size| size.1).map(|size| size.0),
                instructions: plan.partitions()[index].size,
                code_bytes: sizes.iter().map(|size| size.1).sum(),
                start: job.start.as_secs_f64(),
                seconds: job.end.saturating_sub(job.start).as_secs_f64(),
                usage: job.usage.map(|usage| Usage {
                    parse: usage.parse.as_secs_f64(),
                    optimize: usage.optimize.as_secs_f64(),
                    codegen: usage.codegen.as_secs_f64(),
                    peak_bytes: usage.peak_bytes,
                }),
                causes: Vec::new(),
            });
        }
        for (index, function) in roster.functions.iter().enumerate() {
            this.details[index].fate = fate(function.fate, this.functions[index].2);
        }
        (this.calls, this.census.calls) = calls::explain(&explainer, &roster, &choices);
        this.calls.rows.resize_with(this.functions.len(), Vec::new);
        let failure = (0..)
            .zip(&roster.functions)
            .find(|it| it.1.name == b"__assert_fail");
        let callees = this.calls.rows.iter().flatten().filter_map(|call| call.2);
        this.census.assertions = failure.map_or(0, |it| callees.filter(|&to| to == it.0).count());
        this.traces = traces::list(&explainer, &roster);
        if let Some(history) = history {
            let reads_files: Vec<bool> = watched.iter().map(|job| job.reads_files).collect();
            this.explain_misses(plan, &roster, history, &reads_files, demangle);
        }
        this
    }

    /// Fills in what the Plan alone tells.
    fn list(plan: &Plan, roster: &Roster, demangle: Demangler) -> Self {
        let mut files: HashMap<&[u8], u32> = HashMap::from([(GENERATED.as_bytes(), 0)]);
        let mut census = Census::default();
        for function in &roster.functions {
            let next = files.len() as u32;
            files.entry(function.source.file).or_insert(next);
            if matches!(function.fate, Fate::Compiled | Fate::Cloned) {
                census.compiled += 1;
                census.unoptimized += usize::from(function.is_unoptimized);
                census.with_lines += usize::from(function.source.line > 0);
                census.roots += usize::from(function.is_root);
            }
        }
        for (_, name) in plan.symbols() {
            census.has_vtables |= name.starts_with(b"_ZTV");
            census.has_type_tests |= name.starts_with(b"llvm.") && name.ends_with(b".type.test");
        }
        let describe = |function: &explain::Function| {
            let detail = Detail {
                symbol: readable(function.name),
                line: function.source.line,
                job: function.host,
                fate: "",
                stand_in: match function.fate {
                    Fate::StandsFor(other) => roster.indexes.get(&other).copied(),
                    _ => None,
                },
                work: function.work.map(|it| (it.entries, it.own_share as f32)),
            };
            let name = readable(&demangle(function.name));
            let heat = function.work.map(|work| work.compiled_share as f32);
            (Function(name, files[function.source.file], 0, heat), detail)
        };
        let (functions, details) = roster.functions.par_iter().map(describe).unzip();
        let mut files = Vec::from_iter(files);
        files.sort_unstable_by_key(|&(_, index)| index);
        Self {
            files: files.into_iter().map(|(name, _)| readable(name)).collect(),
            functions,
            details,
            calls: Calls::default(),
            jobs: Vec::new(),
            cache: CacheStory {
                summary: "This link used no cache. It has none, or an option such as \
                          --time-trace bypasses it."
                    .into(),
                changes: Vec::new(),
            },
            traces: Vec::new(),
            plan_steps: plan
                .steps
                .iter()
                .map(|it| (it.0, it.1.as_secs_f64()))
                .collect(),
            stats: plan.stats(),
            census,
        }
    }

    fn add_generated(&mut self, name: &[u8], demangle: Demangler) -> u32 {
        (self.functions).push(Function(readable(&demangle(name)), 0, 0, None));
        self.details.push(Detail {
            symbol: readable(name),
            ..Detail::default()
        });
        self.functions.len() as u32 - 1
    }

    fn explain_misses(
        &mut self,
        plan: &Plan,
        roster: &Roster,
        history: &History,
        reads_files: &[bool],
        demangle: Demangler,
    ) {
        let comparison = Comparison::new(history);
        self.cache = comparison.story();
        let symbols = plan
            .symbols()
            .map(|(id, name)| (name_digest(plan, id), (id, name)));
        let symbols: HashMap<u64, (Id, &[u8])> = symbols.collect();
        let symbol = |digest: &u64| {
            let (id, name) = symbols.get(digest)?;
            Some((readable(&demangle(name)), roster.indexes.get(id).copied()))
        };
        let cause = |(miss, names): (Miss, Vec<u64>)| Cause {
            text: miss.text(),
            symbols: names.iter().filter_map(symbol).take(MOST_NAMED).collect(),
            count: names.len(),
        };
        let jobs = self.jobs.par_iter_mut().enumerate();
        jobs.filter(|(_, job)| job.usage.is_some())
            .for_each(|(index, job)| {
                let misses = match reads_files[index] {
                    true => Misses::from([(Miss::ReadsFiles, Vec::new())]),
                    false => comparison.misses(index),
                };
                job.causes = misses.into_iter().map(cause).collect();
            });
    }
}

fn fate(fate: Fate, bytes: u64) -> &'static str {
    match fate {
        Fate::Cloned if bytes > 0 => {
            "Each Job that calls it has a copy, and the size is their sum."
        }
        _ if bytes > 0 => "",
        Fate::Compiled | Fate::Cloned => "LLVM inlined or removed every call of it.",
        Fate::Dissolved => "The planner inlined every call of it.",
        Fate::StandsFor(_) => "It is identical to, or an alias of,",
        Fate::Alias => "It is an alias.",
        Fate::Unused => "Nothing uses it, so it was removed.",
        Fate::NeverCalled => "No call of it can run, so it was removed.",
        Fate::Outside => "It is defined outside the bitcode.",
    }
}
