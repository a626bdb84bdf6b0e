//! Many small modules, to show how merging scales.
//!
//! Modules come in batches and call only into their own batch or earlier ones. So each whole
//! number of batches is a closed program, and the small sets are the beginnings of the large.

use anyhow::{Result, ensure};
use fastrand::Rng;
use rayon::prelude::*;
use sinter_testkit::Run;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Inputs, Objects};
use crate::files::{self, once};
use crate::tools::llvm;

const BATCH: usize = 200;
const FUNCTIONS: usize = 12;
const CALLED_MODULES: usize = 8;
const STRUCTS: usize = 2000;
const TRIPLE: &str = "x86_64-pc-linux-gnu";

impl Inputs {
    /// The first `count` generated modules.
    pub fn generated(&self, count: usize) -> Result<Objects> {
        ensure!(
            count.is_multiple_of(BATCH),
            "modules come in batches of {BATCH}"
        );
        let dir = once(self.dir.join(format!("modules/{count}")), |dir| {
            let pool = self.dir.join("modules/pool");
            let batches = (0..count / BATCH).into_par_iter();
            let batches = batches.map(|batch| assemble(&pool, batch));
            let paths = batches.collect::<Result<Vec<_>>>()?.concat();
            files::write_arguments(&dir.join("objects.rsp"), paths)
        })?;
        Ok(Objects { dir })
    }
}

fn assemble(pool: &Path, batch: usize) -> Result<Vec<PathBuf>> {
    let modules = batch * BATCH..(batch + 1) * BATCH;
    let dir = once(pool.join(batch.to_string()), |dir| {
        // Unlike llvm-as and clang's driver, this takes many inputs in one process.
        let mut clang = llvm("clang")?;
        clang.args([
            "-cc1",
            "-triple",
            TRIPLE,
            "-emit-llvm-bc",
            "-disable-llvm-passes",
        ]);
        for module in modules.clone() {
            let name = format!("m{module}.ll");
            fs::write(dir.join(&name), text(module, modules.end)?)?;
            clang.arg(name);
        }
        clang.current_dir(dir).try_run()?;
        let mut texts = files::with_extension(dir, "ll")?.into_iter();
        Ok(texts.try_for_each(fs::remove_file)?)
    })?;
    Ok(modules
        .map(|module| dir.join(format!("m{module}.bc")))
        .collect())
}

fn text(module: usize, reachable: usize) -> Result<String> {
    let mut rng = Rng::with_seed(module as u64);
    let structs = distinct(FUNCTIONS, || Some(rng.usize(..STRUCTS)));
    let called = distinct(CALLED_MODULES, || {
        Some(rng.usize(..reachable)).filter(|&other| other != module)
    });
    let mut text = format!("target triple = \"{TRIPLE}\"\n");
    for id in &structs {
        writeln!(
            text,
            "%struct.S{id} = type {{ i32, ptr, [{} x i8] }}",
            id + 1
        )?;
    }
    writeln!(
        text,
        "@.str = private unnamed_addr constant [9 x i8] c\"m{module:07}\\00\""
    )?;
    for (function, id) in structs.iter().enumerate() {
        let result = match called.get(function) {
            Some(other) => {
                let callee = format!("@m{other}_f{}", function + 1);
                writeln!(text, "declare i32 {callee}(ptr, i32)")?;
                format!("call i32 {callee}(ptr %0, i32 %4)")
            }
            None => format!("add i32 %4, {function}"),
        };
        writeln!(
            text,
            "define i32 @m{module}_f{function}(ptr %0, i32 %1) {{
               %3 = getelementptr %struct.S{id}, ptr %0, i32 0, i32 1
               store ptr @.str, ptr %3
               %4 = mul i32 %1, {id}
               %5 = {result}
               ret i32 %5
             }}"
        )?;
    }
    Ok(text)
}

fn distinct(count: usize, mut draw: impl FnMut() -> Option<usize>) -> Vec<usize> {
    let mut drawn = BTreeSet::new();
    while drawn.len() < count {
        drawn.extend(draw());
    }
    drawn.into_iter().collect()
}
