//! Takes Sinter's own options and lld's LTO options out of the command line.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use sinter_job::{BlockSections, Cache, CachePolicy, Emit, Relocation, Remarks, VarLocations};

use super::args::{Arg, INPUT};
use super::lld;
use super::remote::Remote;
use super::scratch::folder_of;
use crate::cli;

pub const VERSION: &str = concat!("Sinter ", env!("CARGO_PKG_VERSION"));

pub const HELP: &str = "\
Links in place of ld.lld, and optimizes LLVM bitcode as a whole program, in parallel.

Usage: clang -flto -fuse-ld=sinter [-Wl,OPTION]... FILE... -o OUTPUT
       sinter-ld [OPTIONS] FILE...

It takes all of lld's options, and these.

Options:
  --sinter-help           Print this help; --help prints lld's before it
  --sinter-stats=FILE     Write the link's times, memory and counts as JSON
  --sinter-report=FILE    Write a page that explains the link, as HTML
  --sinter-require-lto    Fail unless Sinter optimizes some bitcode in this link
  --sinter-use-lld[=PATH]
                          Hand the whole link to lld
  --sinter-verify         Run LLVM's verifier after optimizing, as well as before
  --sinter-var-locations=sinter|llvm
                          Whose solver finds where variables live, for debuggers
  --sinter-devirt=off|guarded|patch
                          The strongest way of making virtual calls direct
  --sinter-devirt-only=TECHNIQUE
                          Use no other of those that --sinter-stats counts
  --sinter-inline=trace|greedy|tiers
                          How a profile decides what to inline
  --sinter-profile-generate=DIR
                          Link a training build, whose runs write into DIR
  --sinter-profile-use=PATH
                          Optimize for the runs in this folder, or for this profile
  --sinter-global-merge=on|off
                          On AArch64, reach several globals from one ADRP
  --sinter-fuel=N         Make only the first N optimizing decisions, and print the last
  --sinter-partition-size=N
                          Aim for partitions of this size
  --sinter-remote-dir=DIR
                          Where Jobs wait for other machines [default: beside the output]
  --sinter-remote-timeout=SECONDS
                          Stop a distributor that delivers nothing for so long [default: 600]
  --thinlto-cache-dir=DIR
                          Keep compiled Jobs here, so that a relink compiles only what changed
  --thinlto-jobs=N        Run at most N workers
  --thinlto-distributor=PROGRAM
                          Send Jobs to other machines through this, such as sinter-slurm
  --thinlto-distributor-arg=ARGUMENT
                          Pass an argument to the distributor
  --thinlto-remote-compiler=PATH
                          Where sinter-llvm is on the other machines [default: as here]

Environment:
  SINTER_CACHE_DIR        The cache, unless --thinlto-cache-dir names one
  SINTER_LLD              The lld 22 to use
  SINTER_LLVM_HELPER      The sinter-llvm to use [default: the one beside sinter-ld]";

/// Options that ask for lld's own LTO, or change how it reads its arguments and files.
const NEED_LLD: [&str; 8] = [
    "chroot",
    "reproduce",
    "thinlto-emit-imports-files",
    "thinlto-emit-index-files",
    "thinlto-index-only",
    "thinlto-object-suffix-replace",
    "thinlto-prefix-replace",
    "thinlto-single-module",
];

/// Options of lld that Sinter takes away, and whose value can't be the next word.
const NEED_EQUALS: &str = "lto lto-aa-pipeline lto-basic-block-sections lto-cs-profile-file \
    lto-newpm-passes lto-obj-path lto-partitions lto-sample-profile thinlto-cache-dir \
    thinlto-distributor thinlto-jobs thinlto-remote-compiler";

#[derive(Default)]
pub struct Options {
    /// The arguments that lld gets when it links the stubs.
    pub args: Vec<Arg>,
    /// The command line for an lld that does the whole link.
    pub lld_words: Vec<OsString>,
    /// The lld that `--sinter-use-lld` chose.
    pub use_lld: Option<PathBuf>,
    /// An option that leaves the link to lld, as it was spelled.
    pub needs_lld: Option<String>,
    pub require_lto: bool,
    pub wants_own_help: bool,
    pub use_fat_objects: bool,
    pub job: sinter_job::Options,
    pub threads: Option<usize>,
    pub cache: Option<Cache>,
    pub remote: Remote,
    pub fuel: Option<u64>,
    pub devirt: sinter_plan::devirt::Options,
    pub inlining: sinter_plan::Policy,
    pub partition_size: Option<u64>,
    pub profile_generate: Option<PathBuf>,
    pub profile_use: Option<PathBuf>,
    pub keeps_globals_apart: bool,
    pub stats: Option<PathBuf>,
    pub report: Option<PathBuf>,
    /// An empty path stands for the default.
    pub time_trace: Option<PathBuf>,
    pub remarks: Option<PathBuf>,
    pub llvm_statistics: Option<PathBuf>,
    pub object_path: Option<PathBuf>,
    /// The stages that `--save-temps` names. An empty name stands for all.
    save_temps: Vec<OsString>,
}

/// Settings that take effect only once the whole command line is read.
#[derive(Default)]
struct Pending {
    remarks: Remarks,
    cache_folder: Option<OsString>,
    cache_policy: CachePolicy,
    jobs: Option<usize>,
    granularity: Option<u32>,
    fat_objects: Option<bool>,
    has_llvm_plugin: bool,
    validate_vtables: bool,
    pie: bool,
}

impl Options {
    pub fn new(args: Vec<Arg>) -> Result<Self> {
        let mut options = Self::default();
        let mut pending = Pending::default();
        pending.remarks.hotness_threshold = Some(0);
        for arg in args {
            let culprit = || arg.spelling();
            if let Some(name) = arg.name.strip_prefix("sinter-") {
                options.take_own(name, &arg).with_context(culprit)?;
                continue;
            }
            ensure!(
                !NEED_EQUALS.split(' ').any(|name| name == arg.name)
                    || arg
                        .words
                        .iter()
                        .any(|word| word.as_encoded_bytes().contains(&b'=')),
                "{}: expected = and a value",
                culprit()
            );
            if options.remote.take(&arg) {
                continue;
            }
            options.lld_words.extend_from_slice(&arg.words);
            let is_taken = take_for_jobs(&mut options.job, &arg).with_context(culprit)?
                || options.take(&arg, &mut pending).with_context(culprit)?;
            if !is_taken {
                options.args.push(arg);
            }
        }
        options.settle(pending);
        Ok(options)
    }

    /// The value of the last option of this name among [`Self::args`].
    pub fn last(&self, name: &str) -> Option<&OsString> {
        let arg = self.args.iter().rfind(|arg| arg.name == name);
        arg.map(|arg| &arg.value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.last(name).is_some()
    }

    /// Whether the command line asks a question and links nothing.
    pub fn is_query(&self) -> bool {
        self.has("help") || self.has("version") || (self.has("v") && !self.has(INPUT))
    }

    pub fn is_quiet(&self) -> bool {
        self.has("no-warnings") || self.has("w")
    }

    /// Whether an option is given, and not followed by its `--no-` form.
    pub fn is_on(&self, name: &str) -> bool {
        let is_choice = |arg: &&Arg| arg.name.trim_start_matches("no-") == name;
        (self.args.iter().rfind(is_choice)).is_some_and(|arg| arg.name == name)
    }

    pub fn warnings_are_fatal(&self) -> bool {
        self.is_on("fatal-warnings") && !self.is_quiet()
    }

    pub fn saves(&self, stage: &str) -> bool {
        (self.save_temps.iter()).any(|name| name.is_empty() || name == stage)
    }

    /// Whether the user asked for something that can't be put together from parts.
    pub fn needs_one_job(&self) -> bool {
        let job = &self.job;
        let is_yaml = |remarks: &Remarks| matches!(&*remarks.format, "" | "yaml");
        job.emit == Emit::Bitcode
            || job.passes.is_some()
            || !job.pass_plugins.is_empty()
            || !job.remarks.as_ref().is_none_or(is_yaml)
    }

    fn take_own(&mut self, name: &str, arg: &Arg) -> Result<()> {
        match name {
            "stats" => self.stats = Some(file_to_write(arg)?),
            "report" => self.report = Some(file_to_write(arg)?),
            "require-lto" | "verify" if !arg.value.is_empty() => bail!("takes no value"),
            "require-lto" => self.require_lto = true,
            "verify" => self.job.verify_output = true,
            "use-lld" => self.use_lld = Some(path(arg).unwrap_or_else(lld::find)),
            "var-locations" => {
                self.job.var_locations = match arg.value.to_str() {
                    Some("sinter") => VarLocations::Sinter,
                    Some("llvm") => VarLocations::Llvm,
                    Some("unejected") => VarLocations::Unejected,
                    Some("checked") => VarLocations::Checked,
                    Some("none") => VarLocations::None,
                    _ => bail!("expected sinter, llvm, unejected, checked or none"),
                }
            }
            "devirt" => self.devirt.mode = choice(arg)?,
            "devirt-only" => self.devirt.only = choice(arg)?,
            "inline" => self.inlining = text(arg)?.parse().map_err(anyhow::Error::msg)?,
            "profile-generate" => self.profile_generate = Some(path(arg).context("expected =DIR")?),
            "profile-use" => {
                self.profile_use = Some(path(arg).context("expected =PATH")?);
                self.job.is_guided = true;
            }
            "global-merge" => {
                ensure!(
                    arg.value == "on" || arg.value == "off",
                    "expected on or off"
                );
                self.keeps_globals_apart = arg.value == "off";
            }
            "fuel" => self.fuel = Some(number(arg)?),
            "partition-size" => self.partition_size = Some(positive(arg)? as u64),
            "remote-dir" => self.remote.folder = Some(path(arg).context("expected =DIR")?),
            "remote-timeout" => {
                self.remote.patience = Some(Duration::from_secs(positive(arg)? as u64));
            }
            "help" => self.wants_own_help = true,
            _ => {
                let advice = cli::advice(name, HELP, "sinter-ld --sinter-help");
                bail!("unknown option; {advice}")
            }
        }
        Ok(())
    }

    /// Returns whether lld is to go without the argument.
    fn take(&mut self, arg: &Arg, pending: &mut Pending) -> Result<bool> {
        match arg.name.as_str() {
            "thinlto-cache-dir" => pending.cache_folder = Some(arg.value.clone()),
            "thinlto-cache-policy" => pending.cache_policy = text(arg)?.parse()?,
            "thinlto-jobs" if arg.value == "all" || arg.value == "0" || arg.value.is_empty() => {
                pending.jobs = Some(usize::MAX);
            }
            "thinlto-jobs" => pending.jobs = Some(positive(arg)?),
            "lto-partitions" => _ = positive(arg)?,
            "lto" => ensure!(
                matches!(&*text(arg)?, "thin" | "full" | "default"),
                "expected thin, full or default"
            ),
            "lto-obj-path" => self.object_path = path(arg),
            "stats-file" if arg.is_plugin_option() => self.llvm_statistics = path(arg),
            "opt-remarks-filename" => self.remarks = path(arg),
            "opt-remarks-passes" => pending.remarks.passes = text(arg)?,
            "opt-remarks-format" => pending.remarks.format = text(arg)?,
            "opt-remarks-with-hotness" => pending.remarks.with_hotness = true,
            "opt-remarks-hotness-threshold" => {
                let threshold = (arg.value != "auto").then(|| number(arg));
                pending.remarks.hotness_threshold = threshold.transpose()?;
            }
            "save-temps" => {
                const STAGES: &str = "resolution preopt promote internalize import opt \
                                      precodegen prelink combinedindex";
                let is_known = STAGES.split(' ').any(|stage| arg.value == stage);
                ensure!(is_known || arg.value.is_empty(), "expected one of {STAGES}");
                self.save_temps.push(arg.value.clone());
            }
            "time-trace" => self.time_trace = Some(arg.value.clone().into()),
            "fat-lto-objects" => pending.fat_objects = Some(true),
            "no-fat-lto-objects" => pending.fat_objects = Some(false),
            "lto-validate-all-vtables-have-type-infos" => pending.validate_vtables = true,
            "no-lto-validate-all-vtables-have-type-infos" => pending.validate_vtables = false,
            "plugin" => pending.has_llvm_plugin |= arg.spelling().contains("LLVMgold"),
            "plugin-ignored" => {}
            _ => {
                self.note(arg, pending)?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads the options that matter to lld and Sinter alike.
    fn note(&mut self, arg: &Arg, pending: &mut Pending) -> Result<()> {
        match arg.name.as_str() {
            "threads" => self.threads = Some(positive(arg)?),
            "time-trace-granularity" => pending.granularity = Some(number(arg)?),
            "pie" => pending.pie = true,
            "no-pie" => pending.pie = false,
            "rsp-quoting" if arg.value != "posix" => self.needs_lld = Some(arg.spelling()),
            "missing-value" => bail!("missing argument"),
            name if NEED_LLD.contains(&name) => self.needs_lld = Some(arg.spelling()),
            _ => {}
        }
        Ok(())
    }

    fn settle(&mut self, pending: Pending) {
        // clang passes --fat-lto-objects only to a linker that it knows as lld. To any other it
        // passes its plugin, whenever the link has -flto.
        self.use_fat_objects = pending.fat_objects.unwrap_or(pending.has_llvm_plugin);
        if self.use_fat_objects {
            self.lld_words.insert(0, "--fat-lto-objects".into());
        }
        self.lld_words.extend(self.remote.lld_words());
        self.threads = pending.jobs.or(self.threads);
        let folder = (pending.cache_folder).or_else(|| env::var_os("SINTER_CACHE_DIR"));
        self.cache = folder.filter(|name| !name.is_empty()).map(|name| Cache {
            folder: name.into(),
            policy: pending.cache_policy,
        });
        self.job.relocation = if self.has("relocatable") {
            Relocation::FromModule
        } else if pending.pie || self.has("shared") {
            Relocation::Pic
        } else {
            Relocation::Static
        };
        self.job.ident = Some(VERSION.into());
        self.job.remarks = self.remarks.is_some().then_some(pending.remarks);
        self.job.statistics = self.llvm_statistics.is_some();
        self.job.save_temps = self.saves("opt") || self.saves("precodegen");
        self.job.time_trace =
            (self.time_trace.is_some()).then_some(pending.granularity.unwrap_or(500));
        // lld doesn't tell the result of that validation, so assume that it failed.
        self.job.whole_program_visibility &= !pending.validate_vtables;
    }
}

/// Returns whether the argument was one that sets how LLVM optimizes and compiles.
fn take_for_jobs(job: &mut sinter_job::Options, arg: &Arg) -> Result<bool> {
    let file = || path(arg).map(OsString::from);
    let level = || number(arg).ok().filter(|&level: &u8| level <= 3);
    let level = || level().context("expected a level from 0 to 3");
    let is_on = !arg.name.starts_with("no-");
    match arg.name.as_str() {
        "lto-O" => job.opt_level = level()?,
        "lto-CGO" => job.codegen_level = Some(level()?),
        "mcpu" if arg.is_plugin_option() => job.cpu = text(arg)?,
        "dwo_dir" if arg.is_plugin_option() => job.dwo_dir = file(),
        "mllvm" => job.llvm_args.push(arg.value.clone()),
        "disable-verify" => (job.verify_input, job.verify_output) = (false, false),
        "load-pass-plugin" => job.pass_plugins.extend(file()),
        "lto-emit-asm" => job.emit = Emit::Assembly,
        "lto-emit-llvm" => job.emit = Emit::Bitcode,
        "lto-sample-profile" => job.sample_profile = file(),
        "lto-cs-profile-generate" => job.cs_profile_generate = true,
        "lto-cs-profile-file" => job.cs_profile = file(),
        "lto-newpm-passes" => job.passes = Some(text(arg)?).filter(|text| !text.is_empty()),
        "lto-aa-pipeline" => job.alias_analyses = Some(text(arg)?),
        "lto-debug-pass-manager" => job.debug_pass_manager = true,
        "lto-basic-block-sections" => match arg.value.to_str() {
            Some("" | "none") => job.block_sections = BlockSections::None,
            Some("all") => job.block_sections = BlockSections::All,
            Some("labels") => job.block_address_map = true,
            _ => job.block_sections = BlockSections::List(arg.value.clone()),
        },
        name => match name.strip_prefix("no-").unwrap_or(name) {
            "lto-pgo-warn-mismatch" => job.pgo_warn_mismatch = is_on,
            "lto-whole-program-visibility" => job.whole_program_visibility = is_on,
            "lto-basic-block-address-map" => job.block_address_map = is_on,
            "lto-unique-basic-block-section-names" => job.unique_block_section_names = is_on,
            _ => return Ok(false),
        },
    }
    Ok(true)
}

fn path(arg: &Arg) -> Option<PathBuf> {
    (!arg.value.is_empty()).then(|| arg.value.clone().into())
}

fn text(arg: &Arg) -> Result<String> {
    Ok(arg.value.to_str().context("expected UTF-8 text")?.into())
}

/// One of the names that serde gives an enum's variants.
fn choice<T: DeserializeOwned>(arg: &Arg) -> Result<T> {
    serde_json::from_value(text(arg)?.into()).map_err(|error| {
        let error = error.to_string();
        anyhow!("{}", &error[error.rfind("expected").unwrap_or(0)..])
    })
}

/// A file that the link writes at its end. A wrong folder shouldn't cost the whole link.
fn file_to_write(arg: &Arg) -> Result<PathBuf> {
    let file = path(arg).context("expected =FILE")?;
    ensure!(folder_of(&file).is_dir(), "there is no such folder");
    Ok(file)
}

fn number<T: FromStr>(arg: &Arg) -> Result<T> {
    text(arg)?.parse().map_err(|_| anyhow!("expected a number"))
}

fn positive(arg: &Arg) -> Result<usize> {
    let number = number(arg).ok().filter(|&number| number > 0);
    number.context("expected a positive number")
}
