//! Seeded one-function edits.
//!
//! An edit picks a function that is in the linked program, adds a line with a volatile store at
//! the start of its body, and compiles that file again. Each edit starts from the original sources.

use anyhow::{Result, bail};
use fastrand::Rng;
use serde_json::Value;
use sinter_testkit::Run;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Inputs, Program, Recipe, Variant};
use crate::files::{self, once};
use crate::tools::llvm;

const MARK: &str = "volatile int edited";

impl Inputs {
    /// A variant's objects after edit number `seed`. `linked` is any build of the program.
    pub fn edited(
        &self,
        program: Program,
        variant: Variant,
        seed: u64,
        linked: &Path,
    ) -> Result<Vec<PathBuf>> {
        let recipe = self.recipe(program)?;
        let edit = once(
            self.folder(program, format!("edits/{seed}/source")),
            |dir| {
                let (source, text) = choose(&recipe, linked, seed)?;
                fs::write(dir.join("edited"), text)?;
                files::write_arguments(&dir.join("path"), [source])
            },
        )?;
        let source: PathBuf = files::read_arguments(&edit.join("path"))?.remove(0);
        let name = Path::new(files::name(&source)).with_extension("o");
        let compiled = once(edit.with_file_name(variant.to_string()), |dir| {
            let mut remap = recipe.root.join(&source).into_os_string();
            remap.push(files::flag(";", &edit.join("edited")));
            let mut clang = recipe.compiler(variant, &source, &dir.join(&name))?;
            clang.args(["-Xclang", "-remap-file", "-Xclang"]).arg(remap);
            clang.try_run().map(drop)
        })?;
        let mut objects = self.objects(program, variant)?.paths()?;
        for object in objects.iter_mut().filter(|object| object.ends_with(&name)) {
            *object = compiled.join(&name);
        }
        Ok(objects)
    }
}

/// A source file, and its text after the edit.
fn choose(recipe: &Recipe, linked: &Path, seed: u64) -> Result<(PathBuf, String)> {
    let symbols = llvm("llvm-nm")?
        .arg("--defined-only")
        .arg(linked)
        .try_run()?;
    let mut addresses: Vec<&str> = symbols
        .lines()
        .filter_map(|line| line.split_once(" t ").or(line.split_once(" T ")))
        .map(|(address, _)| address)
        .collect();
    Rng::with_seed(seed).shuffle(&mut addresses);
    for address in addresses {
        let Some((source, line)) = definition(recipe, linked, address)? else {
            continue;
        };
        let text = files::read(&recipe.root.join(source))?;
        if let Some(edited) = insert_store(&text, line, seed) {
            return Ok((source.clone(), edited));
        }
    }
    bail!("found no function to edit in {}", linked.display())
}

/// The source file and line of the function at an address, unless it comes from a header.
fn definition<'a>(
    recipe: &'a Recipe,
    linked: &Path,
    address: &str,
) -> Result<Option<(&'a PathBuf, usize)>> {
    let answer = llvm("llvm-symbolizer")?
        .args(["--output-style=JSON", "--obj"])
        .arg(linked)
        .arg(format!("0x{address}"))
        .try_run()?;
    let answer: Value = serde_json::from_str(&answer)?;
    let outermost = answer[0]["Symbol"]
        .as_array()
        .and_then(|frames| frames.last());
    Ok(outermost.and_then(|frame| {
        let file = Path::new(frame["StartFileName"].as_str()?);
        let source = recipe
            .sources
            .iter()
            .find(|source| file.ends_with(source))?;
        Some((
            source,
            frame["StartLine"].as_u64().filter(|&line| line > 0)? as usize,
        ))
    }))
}

/// Adds a statement to the function that is declared at `line`, counted from 1.
fn insert_store(text: &str, line: usize, seed: u64) -> Option<String> {
    let start: usize = text
        .split_inclusive('\n')
        .take(line - 1)
        .map(str::len)
        .sum();
    let brace = start + text[start..].find(['{', ';', '#'])?;
    let (before, after) = text.split_at(brace + 1);
    let is_body = before.ends_with('{') && text[start..brace].contains(')');
    is_body.then(|| format!("{before}\n{MARK} = {seed};{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_function_bodies_are_edited() {
        let text = "int table[] = {1};\nint f(int);\nint g(int x)\n{\n  return x;\n}\n";
        assert_eq!(insert_store(text, 1, 7), None);
        assert_eq!(insert_store(text, 2, 7), None);
        let edited = insert_store(text, 3, 7).unwrap();
        assert!(edited.ends_with("g(int x)\n{\nvolatile int edited = 7;\n  return x;\n}\n"));
    }
}
