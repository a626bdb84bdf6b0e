//! Merging of globals on AArch64, against lld's full LTO and against merging switched off.

use anyhow::{Result, ensure};
use sinter_testkit::Run;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::Bench;
use super::link::{Linker, code_size, section_bytes};
use super::report::{self, Goal, Unit};
use crate::inputs::workloads::Purpose;
use crate::inputs::{Program, Variant};
use crate::tools::{self, llvm};
use crate::{files, sinter};

const C_PROGRAMS: [Program; 5] = [
    Program::Bzip2,
    Program::Lua,
    Program::Mafft,
    Program::Spass,
    Program::Sqlite,
];
const BEST_FLAGS: &str = "-Wl,-mllvm,-aarch64-enable-global-merge,-mllvm,-global-merge-on-const,\
    -mllvm,-global-merge-all-const";
const QEMU: [&str; 3] = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"];

/// Links each program in each way, and runs it under QEMU.
pub fn programs(bench: &Bench) {
    let mut shares = Vec::new();
    bench.each_program(&C_PROGRAMS, |program| {
        bench.inputs.objects(program, Variant::AArch64Stripped)?;
        if !bench.options.prepare {
            shares.push(compare(bench, program)?);
        }
        Ok(())
    });
    if !shares.is_empty() {
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        report::ratio("mean: ADRPs, lld", &[mean], Goal::Share(Some(0.7)));
    }
}

/// Returns the share of lld's `ADRP`s that is left.
fn compare(bench: &Bench, program: Program) -> Result<f64> {
    let link = bench.link(program, Variant::AArch64Stripped)?;
    let build = |linker, output: PathBuf, flags: &[&str]| {
        let flags = [flags, &["-Wl,--no-relax"]].concat();
        link.command_with(bench, linker, &output, &flags)?
            .try_run()?;
        anyhow::Ok(output)
    };
    let peer = |name, flags| match bench.kept(program, name)? {
        kept if bench.options.reuse_peers && kept.exists() => Ok(kept),
        kept => build(Linker::Lld, kept, flags),
    };
    let (lld, best) = (
        peer("aarch64-lld", &[])?,
        peer("aarch64-lld-best", &[BEST_FLAGS])?,
    );
    let on = build(Linker::Sinter, bench.scratch("on"), &[])?;
    let off = build(
        Linker::Sinter,
        bench.scratch("off"),
        &["-Wl,--sinter-global-merge=off"],
    )?;

    let (ours, without) = (count(bench, program, &on)?, count(bench, program, &off)?);
    if !bench.options.unchecked {
        sinter::check_stamp(&on)?;
        let workload = bench.inputs.workload(program, Purpose::Timed)?;
        let run = |file: &Path| workload.result_through(&QEMU.map(Into::into), file);
        let expected = run(&lld)?;
        ensure!(
            ours.1 == expected,
            "{program} computes another result than lld's build"
        );
        // These two have most Jobs in common.
        let cache = format!(
            "-Wl,--thinlto-cache-dir={}",
            bench.scratch("cache").display()
        );
        for kind in ["-no-pie", "-static"] {
            let file = build(Linker::Sinter, bench.scratch("other"), &[kind, &cache])?;
            ensure!(
                run(&file)? == expected,
                "{program} computes another result with {kind}"
            );
        }
        report::fact(
            &format!("{program}: output as PIE, non-PIE and static"),
            "right",
        );
    }

    let row = |what, ours, peer, bound| {
        report::row(
            &format!("{program}: {what}"),
            Unit::Exact,
            &[ours],
            &[peer],
            Goal::Share(bound),
        );
    };
    let data_size = |file| section_bytes(file, &[".rodata", ".data", ".bss", ".got"]);
    let (left, before) = (adrps(&on)?, adrps(&lld)?);
    row("ADRPs, lld", left, before, None);
    row("ADRPs, LLVM's best flags", left, adrps(&best)?, Some(1.0));
    row("ADRPs, merging off", left, adrps(&off)?, None);
    row(
        "bytes of code, lld",
        code_size(&on)?,
        code_size(&lld)?,
        Some(1.0),
    );
    row(
        "bytes of code, merging off",
        code_size(&on)?,
        code_size(&off)?,
        Some(1.0),
    );
    row(
        "bytes of data, lld",
        data_size(&on)?,
        data_size(&lld)?,
        Some(1.02),
    );
    row(
        "bytes of the file, merging off",
        files::size(&on)? as f64,
        files::size(&off)? as f64,
        None,
    );
    row(
        "executed instructions, merging off",
        ours.0,
        without.0,
        Some(1.0),
    );
    Ok(left / before)
}

fn adrps(executable: &Path) -> Result<f64> {
    let code = llvm("llvm-objdump")?.arg("-d").arg(executable).try_run()?;
    Ok(code.matches("\tadrp\t").count() as f64)
}

/// The instructions that the workload executes, and its result.
fn count(bench: &Bench, program: Program, executable: &Path) -> Result<(f64, Vec<u8>)> {
    let [plugin, log, copy] = ["count.so", "count.log", "counted"].map(|name| bench.scratch(name));
    if !plugin.exists() {
        fs::write(
            bench.scratch("count.c"),
            include_str!("count_instructions.c"),
        )?;
        tools::shell(
            bench.scratch.path(),
            "clang -O2 -shared -fPIC count.c -o count.so",
        )?
        .try_run()?;
    }
    // The length of its name would move the stack.
    fs::copy(executable, &copy)?;
    let mut runner: Vec<OsString> = QEMU
        .iter()
        .chain(&["-d", "plugin", "-plugin"])
        .map(Into::into)
        .collect();
    runner.extend([plugin.into(), "-D".into(), log.clone().into()]);
    let workload = bench.inputs.workload(program, Purpose::Timed)?;
    let result = workload.result_through(&runner, &copy)?;
    Ok((files::read(&log)?.trim().parse()?, result))
}
