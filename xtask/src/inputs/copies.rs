//! A large program: copies of Xalan that share no definition, and a `main` that runs them all.
//!
//! A copy is Xalan's bitcode with its namespace, its other external names and its folder replaced
//! by names of the same length, so nothing is compiled again.

use anyhow::{Result, ensure};
use memchr::memmem;
use rayon::prelude::*;
use sinter_testkit::Run;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Inputs, Objects, Program, Variant};
use crate::files::{self, once};
use crate::tools::llvm;

const NAMESPACE: &str = "xalanc_1_12";
const FOLDER: &str = "src/xalanc/";
const MAIN_SOURCE: &str = "src/xalanc/XalanExe/XalanExe.cpp";
/// What Xalan's `main` is compiled as. In its symbol, `_Z9copyXmainiPPc`, the X is eighth.
const ENTRY: &str = "copyXmain";

impl Inputs {
    /// Up to ten copies.
    pub fn xalans(&self, count: u8, variant: Variant) -> Result<Objects> {
        ensure!(count <= 10, "a copy is marked with one digit");
        let name = format!("{variant}-copies-{count}");
        let dir = once(self.folder(Program::Xalan, name), |dir| {
            let originals = self.objects(Program::Xalan, variant)?;
            let mut paths = originals.paths()?;
            let main = dir.join("XalanExe.o");
            let is_main = |path: &&mut PathBuf| files::name(path) == files::name(&main);
            paths
                .iter_mut()
                .filter(is_main)
                .for_each(|path| path.clone_from(&main));
            let entry = format!("-Dmain={ENTRY}");
            self.compile_like_xalan(variant, MAIN_SOURCE.as_ref(), &main, &entry)?;

            let names = names_outside_namespace(&paths)?;
            let folders = Vec::from_iter((0..count).map(|digit| dir.join(digit.to_string())));
            folders.iter().try_for_each(fs::create_dir)?;
            paths
                .par_iter()
                .try_for_each(|object| write_copies(object, &names, &folders))?;
            let in_folder = |folder: &PathBuf| {
                Vec::from_iter(paths.iter().map(|object| folder.join(files::name(object))))
            };
            let copies: Vec<_> = folders.iter().map(in_folder).collect();
            if variant == Variant::Thin {
                (folders.par_iter().zip(&copies)).try_for_each(|(dir, it)| rehash(dir, it))?;
            }
            let (source, caller) = (dir.join("main.cpp"), dir.join("main.o"));
            fs::write(&source, caller_text(count))?;
            self.compile_like_xalan(variant, &source, &caller, "-w")?;
            fs::copy(originals.dir.join("link.rsp"), dir.join("link.rsp"))?;
            let objects = copies.into_iter().flatten().chain([caller]);
            files::write_arguments(&dir.join("objects.rsp"), objects)
        })?;
        Ok(Objects { dir })
    }

    fn compile_like_xalan(
        &self,
        variant: Variant,
        source: &Path,
        to: &Path,
        flag: &str,
    ) -> Result<()> {
        let mut clang = self.recipe(Program::Xalan)?.compiler(variant, source, to)?;
        clang
            .arg(flag)
            .args((variant == Variant::Stripped).then_some("-g0"));
        clang.try_run().map(drop)
    }
}

/// The definitions that two copies could not both have.
fn names_outside_namespace(objects: &[PathBuf]) -> Result<BTreeSet<String>> {
    let mut nm = llvm("llvm-nm")?;
    let listing = nm
        .args(["--defined-only", "--extern-only"])
        .args(objects)
        .try_run()?;
    let strong = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, "T" | "D" | "B" | "R", name] if !name.contains(NAMESPACE) => Some(name.to_owned()),
        _ => None,
    };
    Ok(listing.lines().filter_map(strong).collect())
}

/// Writes one object into the folder of each copy.
fn write_copies(object: &Path, names: &BTreeSet<String>, folders: &[PathBuf]) -> Result<()> {
    let mut bytes = fs::read(object)?;
    let words = names.iter().map(String::as_str).chain([NAMESPACE, FOLDER]);
    let places: Vec<usize> = words
        .flat_map(|word| memmem::find_iter(&bytes, word))
        .collect();
    for (digit, folder) in (b'0'..).zip(folders) {
        // The eighth letter is inside an identifier in each of those words.
        places.iter().for_each(|at| bytes[at + 7] = digit);
        fs::write(folder.join(files::name(object)), &bytes)?;
    }
    Ok(())
}

/// ThinLTO names shared locals after their module's hash, so each copy needs its own.
fn rehash(dir: &Path, objects: &[PathBuf]) -> Result<()> {
    let mut clang = llvm("clang")?;
    // With no passes at all it would write no summary, and lld would do full LTO.
    clang.args("-cc1 -x ir -flto=thin -emit-llvm-bc -O0".split(' '));
    clang.args(objects).current_dir(dir).try_run()?;
    for object in objects {
        fs::rename(object.with_extension("bc"), object)?;
    }
    Ok(())
}

/// Xalan fails after it has printed its usage, which this program doesn't count as a failure.
fn caller_text(count: u8) -> String {
    let each = |text: &str| {
        String::from_iter((0..count).map(|digit| text.replace('X', &digit.to_string())))
    };
    format!(
        "{}int main(int argc, char **argv) {{\n  int status = 0;\n{}  return argc > 2 && status;\n}}\n",
        each(&format!("int {ENTRY}(int, char **);\n")),
        each(&format!("  status |= {ENTRY}(argc, argv);\n")),
    )
}
