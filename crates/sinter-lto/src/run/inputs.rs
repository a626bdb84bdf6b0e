//! Sorts the inputs into bitcode, which is linked here, and the rest, which lld gets.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rayon::prelude::*;
use sinter_bitcode::{is_bitcode, llvm_major};
use sinter_link::{Program, Role};
use sinter_llvm::jit;

use super::arguments::{Arguments, Input};
use crate::cli;
use crate::files::archive;
use crate::files::contents::Contents;

const OUR_LLVM: u32 = 22;
const ELF: &[u8] = b"\x7fELF";
/// The low byte of an ELF file's type, and its value in a shared library.
const SHARED_TYPE: (usize, u8) = (16, 3);

#[derive(Default)]
pub struct Inputs {
    bitcode: Vec<sinter_link::Input<'static>>,
    /// For lld.
    pub words: Vec<OsString>,
    pub has_native_objects: bool,
}

enum Found {
    File(PathBuf),
    Words(Vec<OsString>),
}

/// A static library in one of the user's folders may be bitcode. lld finds the others.
fn find(input: &Input, dirs: &[PathBuf]) -> Found {
    let flag = |start: &str, name: &std::ffi::OsStr| {
        Found::Words(vec![[start.as_ref(), name].join("".as_ref())])
    };
    match input {
        Input::File(path) if path.as_os_str() == "-" => Found::File("/dev/stdin".into()),
        Input::Loaded(path) if !path.exists() && !path.as_os_str().as_bytes().contains(&b'/') => {
            flag("-l:", path.as_ref())
        }
        Input::File(path) | Input::Loaded(path) => Found::File(path.clone()),
        Input::Library(name) => {
            let file =
                |end: &str| ["lib".as_ref(), name.as_os_str(), end.as_ref()].join("".as_ref());
            let mut paths = dirs
                .iter()
                .flat_map(|dir| [".so", ".a"].map(|end| dir.join(file(end))));
            match paths.find(|path| path.is_file()) {
                Some(path) if path.extension().is_some_and(|it| it == "a") => Found::File(path),
                _ => flag("-l", name),
            }
        }
    }
}

impl Inputs {
    /// Nothing that it reads is ever freed.
    pub fn read(arguments: &Arguments) -> Result<Self> {
        let found: Vec<Found> = arguments
            .inputs
            .iter()
            .map(|it| find(it, &arguments.library_dirs))
            .collect();
        let open = |found: &Found| match found {
            Found::File(path) => Contents::open(path).map(Some),
            Found::Words(_) => Ok(None),
        };
        let opened: Vec<Result<Option<Contents>>> = found.par_iter().map(open).collect();
        let mut inputs = Self::default();
        for ((number, found), contents) in (0..).zip(found).zip(opened) {
            match (found, contents?) {
                (Found::File(path), Some(contents)) => {
                    inputs.add(&path, Box::leak(Box::new(contents)), number)?
                }
                (Found::Words(words), _) => inputs.words.extend(words),
                (Found::File(_), None) => {}
            }
        }
        Ok(inputs)
    }

    pub fn add(&mut self, path: &Path, bytes: &'static [u8], number: u32) -> Result<()> {
        let name = path.display().to_string();
        let mut add =
            |name, bytes, role| self.bitcode.push(sinter_link::Input { name, bytes, role });
        if is_bitcode(bytes) {
            add(name, bytes, Role::File);
        } else if archive::is_archive(bytes) {
            for member in &*archive::members(path, bytes)?.leak() {
                match is_bitcode(member) {
                    true => add(member.label(path), member, Role::Member { archive: number }),
                    false => self.has_native_objects |= !member.is_rust_metadata(),
                }
            }
            // Native code may need members that the bitcode doesn't.
            self.words.push(std::path::absolute(path)?.into());
        } else if bytes.starts_with(ELF) {
            let path = std::path::absolute(path)?;
            match bytes.get(SHARED_TYPE.0) == Some(&SHARED_TYPE.1) {
                true => self
                    .words
                    .extend(["-rpath".into(), path.with_file_name("").into()]),
                false => self.has_native_objects = true,
            }
            self.words.push(path.into());
        } else if bytes.is_empty() {
            bail!("{name}: the file is empty");
        } else {
            ensure!(
                !bytes[..bytes.len().min(1024)].contains(&0),
                "{name}: not bitcode, an archive or an ELF file"
            );
            let bitcode = jit::assemble(&name, bytes).map_err(|message| anyhow!(message));
            let bitcode = bitcode.with_context(|| cli::not_text_ir(&name))?;
            add(name, bitcode.leak(), Role::File);
        }
        Ok(())
    }

    pub fn link(&self) -> Result<&'static Program<'static>> {
        ensure!(
            !self.bitcode.is_empty(),
            "no input is bitcode; compile with -flto or -emit-llvm"
        );
        let program = match Program::for_running(self.bitcode.clone().leak()) {
            Err(error) if error.needs_upgrade() => {
                let upgraded: Vec<Result<_>> = self.bitcode.par_iter().map(upgrade).collect();
                Program::for_running(upgraded.into_iter().collect::<Result<Vec<_>>>()?.leak())
            }
            linked => linked,
        };
        Ok(Box::leak(Box::new(program?)))
    }
}

fn upgrade(input: &sinter_link::Input<'static>) -> Result<sinter_link::Input<'static>> {
    let mut input = input.clone();
    if llvm_major(input.bytes) != Some(OUR_LLVM) {
        let upgraded = jit::upgrade(&input.name, input.bytes);
        input.bytes = upgraded
            .map_err(|message| anyhow!("{}: {message}", input.name))?
            .leak();
    }
    Ok(input)
}
