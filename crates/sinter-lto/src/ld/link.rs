//! The phases of one link.

use std::ffi::OsString;
use std::fs;
use std::io::{self, IsTerminal};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use sinter_job::{Emit, Helper, Jobserver, Tools};

use super::compile::{Compiled, Compiler};
use super::handshake::Lld;
use super::inputs::{Bitcode, Inputs};
use super::names::Names;
use super::options::Options;
use super::reports::{self, Reports};
use super::resolution::{self, Resolved, Unforeseen};
use super::scratch::{Scratch, with_suffix};
use super::search::Search;
use super::stats::{self, Clock};
use super::{lld, pages, report, runtime, stubs, world};
use crate::files::output;

pub const NO_BITCODE: &str = "no LLVM bitcode takes part in this link; compile with -flto";

/// The architectures that Sinter optimizes for, as triples start.
const TARGETS: [&[u8]; 2] = [b"x86_64-", b"aarch64-"];

pub enum Ending {
    Done(ExitCode),
    NoBitcode,
    /// Sinter can't do this link, for this reason.
    NeedsLld(String),
}

pub fn run(options: &Options, jobserver: Option<Jobserver>, mut clock: Clock) -> Result<Ending> {
    if let Some(option) = &options.needs_lld {
        return Ok(Ending::NeedsLld(format!("{option} is only for lld's LTO")));
    }
    if let Some(threads) = options.threads.filter(|&threads| threads < stats::cpus()) {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        pool.build_global()?;
    }
    let mut search = Search::run(&options.args);
    let inputs = Inputs::load(&mut search, options.use_fat_objects, &upgrader())?;
    if inputs.bitcode.is_empty() {
        return Ok(Ending::NoBitcode);
    }
    let is_supported = |input: &Bitcode| TARGETS.iter().any(|t| input.table.triple.starts_with(t));
    if !inputs.bitcode.iter().any(is_supported) {
        let target = String::from_utf8_lossy(inputs.bitcode[0].table.triple);
        return Ok(Ending::NeedsLld(format!(
            "Sinter doesn't optimize for {target}"
        )));
    }
    clock.lap("find");

    let output = (options.last("output").map(PathBuf::from))
        .or(search.output)
        .unwrap_or_else(|| "a.out".into());
    let compiler = Compiler::start(options, &inputs, jobserver, &output)?;
    let scratch = Scratch::new(&output, compiler.stopper())?;
    let reports = Reports::new(options, &scratch);
    let merging = pages::wanted(options, &inputs, search.places_sections);
    let mut words = lld_words(options, &inputs, search.in_lib, &reports, &scratch)?;
    if merging.is_some() {
        words.extend(pages::lld_words(options, &scratch)?);
    }
    let link = Link {
        options,
        inputs: &inputs,
        output: &output,
        scratch: &scratch,
        words,
    };
    let slots = link.guess_slots(merging.is_some());
    let mut lld = link.start_lld(slots)?;
    clock.lap("stubs");

    let mut resolved = match link.resolve(&mut lld)? {
        Ok(resolved) => resolved,
        Err(Unforeseen(name)) => {
            let reason = format!("lld found bitcode that Sinter didn't, {name}");
            link.ensure_repeatable(&reason)?;
            return Ok(Ending::NeedsLld(reason));
        }
    };
    clock.lap("resolve");
    let lacks_lto = options.require_lto && resolved.linked.is_empty();

    let mut compiled = Compiled::default();
    if lld.is_waiting() {
        ensure!(!lacks_lto, "--sinter-require-lto: {NO_BITCODE}");
        compiled = compiler.compile(&resolved.linked, merging, &scratch, &mut clock)?;
        if options.job.emit != Emit::Object {
            return Ok(Ending::Done(ExitCode::SUCCESS));
        }
        let missing = compiled.objects().saturating_sub(resolved.places.len());
        if missing > 0 {
            link.ensure_repeatable("the program has more partitions than Sinter expected")?;
            drop(lld);
            lld = link.start_lld(slots + missing)?;
            resolved.places = link.resolve(&mut lld)?.unwrap_or_default().places;
        }
        lld.resume(&resolved.places, compiled.objects())?;
    }
    let outcome = lld.finish()?;
    let names = Names::new(
        &inputs,
        &scratch,
        &output,
        &resolved.places,
        &compiled.origins,
    );
    let code = reports.deliver(&outcome, &names, &output)?;
    ensure!(
        !lacks_lto || !outcome.status.success(),
        "--sinter-require-lto: {NO_BITCODE}"
    );
    clock.lap("write");

    stats::write_trace(
        options,
        &output,
        &clock,
        &compiled,
        &reports::trace_path(&scratch),
    )?;
    let findings = compiled
        .findings
        .as_ref()
        .filter(|_| outcome.status.success());
    report::write(options, &inputs, &output, &clock, findings)?;
    stats::write(options, &clock, &inputs, &resolved.linked, &compiled)?;
    Ok(Ending::Done(code))
}

struct Link<'a> {
    options: &'a Options,
    inputs: &'a Inputs,
    output: &'a Path,
    scratch: &'a Scratch,
    /// lld's command line, without the slots.
    words: Vec<OsString>,
}

impl<'a> Link<'a> {
    /// Enough for the partitions of nearly any program of this size, whose number grows with its
    /// square root. Too few slots cost a second start of lld.
    fn guess_slots(&self, merges_globals: bool) -> usize {
        let bitcode = || self.inputs.bitcode.iter();
        // lld extracts the members that define library calls once it has any bitcode, and a slot
        // would count as such.
        let mut symbols = bitcode().flat_map(|input| &input.table.symbols);
        if bitcode().all(|input| self.inputs.is_lazy(input))
            && symbols.any(|symbol| symbol.is_used() && !symbol.is_undefined())
        {
            return 0;
        }
        let bytes: usize = bitcode().map(|input| input.bytes.len()).sum();
        let partitions = 2 + (bytes >> 13).min(bytes.isqrt() / 12).max(bytes >> 21);
        let is_place = |input: &&Bitcode| input.member.is_none() && !self.inputs.is_lazy(input);
        (partitions + usize::from(merges_globals))
            .saturating_sub(bitcode().filter(is_place).count())
    }

    fn start_lld(&self, slots: usize) -> Result<Lld<'a>> {
        let paths = stubs::write_slots(self.inputs, slots, self.scratch)?;
        let words = self
            .words
            .iter()
            .cloned()
            .chain(paths.into_iter().map(Into::into));
        Lld::start(&lld::find(), words.collect(), self.scratch)
    }

    /// Nothing is resolved if lld has ended without asking for any compiling.
    fn resolve(&self, lld: &mut Lld) -> Result<Result<Resolved<'a>, Unforeseen>> {
        let resolved = resolution::parse(&lld.resolutions()?, self.scratch.token(), self.inputs);
        if let Ok(Resolved { linked, .. }) = &resolved
            && self.options.saves("resolution")
        {
            let path = with_suffix(self.output, ".resolution.txt");
            output::write(&path, |file| resolution::write(linked, file))?;
        }
        Ok(resolved)
    }

    /// A second lld would find a pipe empty, and might link without the script that was in it.
    fn ensure_repeatable(&self, reason: &str) -> Result<()> {
        for arg in &self.options.args {
            let is_pipe = fs::metadata(&arg.value).is_ok_and(|file| file.file_type().is_fifo());
            ensure!(
                !is_pipe || arg.name == "output",
                "{reason}, so lld must start again, but it can't read the pipe {} twice; \
                 use a file",
                arg.value.display()
            );
        }
        Ok(())
    }
}

/// Writes the stubs, and returns the user's command line changed to link them.
fn lld_words(
    options: &Options,
    inputs: &Inputs,
    ends_in_lib: bool,
    reports: &Reports,
    scratch: &Scratch,
) -> Result<Vec<OsString>> {
    let mut args: Vec<_> = options.args.iter().map(|arg| arg.words.clone()).collect();
    let mut added = stubs::write_scripts(inputs, scratch)?;
    for (container, stand_in) in inputs.containers.iter().zip(stubs::write(inputs, scratch)?) {
        match container.file.arg {
            Some(index) => args[index] = vec![stand_in.into()],
            // Under its own name, an archive still matches --exclude-libs and linker scripts.
            None => added.push(stubs::remap_option(&container.file.name, &stand_in)),
        }
    }
    added.extend(reports.lld_words());
    added.extend(["-o".into(), scratch.lld_output().into()]);
    // The slots follow, and must be read as ordinary objects.
    added.extend(ends_in_lib.then(|| "--end-lib".into()));
    added.push("--format=elf".into());
    if options.profile_generate.is_some() {
        added.push(runtime::TRAIN.write(inputs, scratch)?.into());
    }
    added.extend(world::lld_words(options, inputs, scratch)?);
    let colour = io::stderr()
        .is_terminal()
        .then(|| "--color-diagnostics".into());
    let args = args.into_iter().flatten();
    Ok(colour.into_iter().chain(args).chain(added).collect())
}

/// Starts a helper for each thread that meets bitcode to upgrade.
fn upgrader() -> impl Fn(&str, &[u8]) -> Result<Vec<u8>> + Sync {
    let idle = Mutex::new(Vec::new());
    move |name, bitcode| {
        let tools = idle.lock().expect("its holders don't panic").pop();
        let mut tools = tools.map_or_else(|| Tools::start(&Helper::find()?), Ok)?;
        let upgraded = tools.upgrade(name, bitcode)?;
        idle.lock().expect("its holders don't panic").push(tools);
        Ok(upgraded)
    }
}
