//! What each link with a cache notes of itself, whether or not it makes a report, so that the next
//! one can tell what has changed.
//!
//! Only the Jobs that differ from the last link's are examined. The others keep their notes.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hashbrown::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sinter_job::{Cache, Job, Options, Stamp};
use sinter_plan::explain::Member;
use sinter_plan::{Plan, PlanOptions};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::Watch;
use crate::text::readable;

/// The flags that set those fields of a Job's options whose names don't tell.
const FLAGS: [(&str, &str); 9] = [
    ("opt_level", "--lto-O"),
    ("codegen_level", "--lto-CGO"),
    ("cpu", "-mcpu"),
    ("relocation", "The kind of code (-pie, -shared, -r)"),
    ("llvm_args", "-mllvm"),
    ("ident", "Sinter's version"),
    ("is_guided", "--sinter-profile-use"),
    ("verify_output", "--sinter-verify"),
    ("var_locations", "--sinter-var-locations"),
];

/// Hashes of a Job, and of the parts of it that belong to no one symbol.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Print {
    pub whole: u128,
    pub profile: u64,
    pub pages: u64,
    pub probes: u64,
}

/// Names and values.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// They are in every Job's key.
    pub(crate) of_jobs: Vec<(String, String)>,
    /// They change only the Jobs for which they change a decision.
    pub(crate) of_planner: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub output: String,
    pub settings: Settings,
    /// The path, the digest, and whether it is a tool.
    pub files: Vec<(String, [u8; 32], bool)>,
    pub jobs: Vec<(Print, Vec<Member>)>,
}

/// This link's note, and the one that it is compared with.
pub struct History {
    pub(crate) now: Note,
    pub(crate) before: Option<Note>,
}

impl Print {
    pub fn new(job: &Job) -> Self {
        fn hash(part: &impl Serialize) -> u64 {
            xxh3_64(&postcard::to_stdvec(part).expect("a Job can be sent"))
        }
        Self {
            whole: xxh3_128_with_seed(&job.bitcode, hash(&job.plan)),
            profile: hash(&job.plan.summary),
            pages: hash(&job.plan.pages),
            probes: hash(&job.plan.training),
        }
    }
}

impl Settings {
    pub fn new(jobs: &Options, planner: &PlanOptions) -> Self {
        let Ok(Value::Object(fields)) = serde_json::to_value(jobs) else {
            unreachable!("the options are a structure");
        };
        let of_jobs = fields.iter().map(|(field, value)| {
            let flag = FLAGS.iter().find(|flag| flag.0 == field);
            let name = flag.map_or_else(|| format!("The option {field}"), |flag| flag.1.into());
            (name, spell(value))
        });
        let word = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
        let of_planner = [
            ("--sinter-devirt", word(&planner.devirt.mode)),
            (
                "--sinter-devirt-only",
                spell(&serde_json::json!(planner.devirt.only)),
            ),
            ("--sinter-inline", word(&planner.inlining)),
            ("--sinter-fuel", spell(&planner.fuel.into())),
            (
                "--sinter-partition-size",
                spell(&planner.partition_size.into()),
            ),
            (
                "--sinter-profile-generate",
                spell(&planner.training.is_some().into()),
            ),
            (
                "--sinter-global-merge",
                spell(&planner.merge_globals.is_some().into()),
            ),
        ];
        Self {
            of_jobs: of_jobs.collect(),
            of_planner: of_planner.map(|(name, value)| (name.into(), value)).into(),
        }
    }
}

fn spell(value: &Value) -> String {
    let joined = |parts: Vec<String>| match parts.is_empty() {
        true => "nothing".into(),
        false => parts.join(" "),
    };
    match value {
        // That is how an `OsString` comes.
        _ if let Ok(bytes) = Vec::<u8>::deserialize(&value["Unix"]) => readable(&bytes),
        Value::Null => joined(Vec::new()),
        Value::Bool(is_on) => if *is_on { "on" } else { "off" }.into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => joined(text.split_whitespace().map(Into::into).collect()),
        Value::Array(values) => joined(values.iter().map(spell).collect()),
        Value::Object(fields) => joined(
            (fields
                .iter()
                .map(|(name, it)| format!("{name}={}", spell(it))))
            .collect(),
        ),
    }
}

impl History {
    /// Reads the last link's note and makes this one's. `stamps` are the pool's.
    pub fn new(
        cache: &Cache,
        output: &Path,
        settings: Settings,
        stamps: &[Stamp],
        (plan, watch): (&Plan<'_>, &Watch),
    ) -> Self {
        let before: Option<Note> = cache.note(output).or_else(|| cache.newest_note());
        let known = before.iter().flat_map(|note| &note.jobs);
        let known: HashMap<u128, &Vec<Member>> = known.map(|job| (job.0.whole, &job.1)).collect();
        let job = |(index, partition)| {
            let print = watch.job(index).print;
            let members = known.get(&print.whole).map(|&members| members.clone());
            (print, members.unwrap_or_else(|| plan.members(partition)))
        };
        let name = |path: &Path| readable(path.as_os_str().as_bytes());
        let now = Note {
            output: name(output),
            settings,
            files: (stamps
                .iter()
                .map(|it| (name(&it.path), it.digest, it.is_tool)))
            .collect(),
            jobs: plan.partitions().par_iter().enumerate().map(job).collect(),
        };
        drop(known);
        Self { now, before }
    }

    pub fn save(&self, cache: &Cache, output: &Path) {
        // The pool has warned of a cache that takes nothing, and one that is read-only still serves.
        let _ = cache.leave_note(output, &self.now);
    }
}
