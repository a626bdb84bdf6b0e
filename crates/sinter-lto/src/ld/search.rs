//! Finds the objects and archives that lld will open, by lld's rules for `-l`, `-L`, the sysroot,
//! linker scripts and `--remap-inputs`.
//!
//! A file that is missing or unreadable is passed over here, and reported by lld.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::args::{Arg, INPUT};
use super::script::{self, Command};
use crate::files::archive::is_archive;
use crate::files::contents::Contents;

/// How deep linker scripts are followed into each other.
const MAX_SCRIPT_DEPTH: usize = 64;

pub struct File {
    /// The path exactly as lld spells it.
    pub name: PathBuf,
    /// The file that is read for it, which differs only under `--remap-inputs`.
    pub path: PathBuf,
    pub contents: Contents,
    /// The argument that is this file's path, if it is an object named on the command line.
    pub arg: Option<usize>,
    /// Whether lld takes from it only what is referenced.
    pub lazy: bool,
}

/// A linker script that names files relative to its own place, and a copy that doesn't.
///
/// lld 22 frees the name of an archive that it finds beside a script, and reads it again when
/// it prepares for a distributor. So if such an archive holds bitcode, lld gets the copy.
pub struct Script {
    pub name: PathBuf,
    pub path: PathBuf,
    pub copy: Vec<u8>,
    /// The [`File::name`]s that depend on the script's place.
    pub inputs: Vec<PathBuf>,
}

#[derive(Clone, Copy, Default)]
struct Modes {
    only_static: bool,
    whole_archive: bool,
}

#[derive(Default)]
pub struct Search {
    pub files: Vec<File>,
    pub scripts: Vec<Script>,
    /// The output's name, if a linker script gives one.
    pub output: Option<PathBuf>,
    /// Whether the command line ends inside `--start-lib`.
    pub in_lib: bool,
    /// Whether a linker script has a `SECTIONS` command.
    pub places_sections: bool,
    folders: Vec<PathBuf>,
    sysroot: OsString,
    remaps: Vec<(OsString, PathBuf)>,
    ignore_search_dir: bool,
    binary: bool,
    modes: Modes,
    seen: HashSet<OsString>,
    script_depth: usize,
}

impl Search {
    pub fn run(args: &[Arg]) -> Self {
        let mut search = Self::default();
        args.iter().for_each(|arg| search.read_setting(arg));
        let open = |arg: &Arg| (arg.name == INPUT).then(|| search.open(arg.value.as_ref()))?;
        let opened: Vec<_> = args.par_iter().map(open).collect();

        let has = |name: &str| args.iter().any(|arg| arg.name == name);
        let relocatable = has("relocatable");
        search.modes.only_static = relocatable;
        let mut saved_modes = Vec::new();
        for (index, (arg, opened)) in args.iter().zip(opened).enumerate() {
            match arg.name.as_str() {
                INPUT => search.add_opened(arg.value.as_ref(), opened, Some(index)),
                "library" => search.add_library(&arg.value),
                "script" => search.add_script(arg.value.as_ref()),
                "default-script" if !has("script") => search.add_script(arg.value.as_ref()),
                "format" => search.binary = arg.value == "binary",
                "Bstatic" => search.modes.only_static = true,
                "Bdynamic" => search.modes.only_static = relocatable,
                "whole-archive" => search.modes.whole_archive = true,
                "no-whole-archive" => search.modes.whole_archive = false,
                "start-lib" => search.in_lib = true,
                "end-lib" => search.in_lib = false,
                "push-state" => saved_modes.push(search.modes),
                "pop-state" => search.modes = saved_modes.pop().unwrap_or(search.modes),
                _ => {}
            }
        }
        search
    }

    /// Adds the library that an object asks for with `#pragma comment(lib, ...)`.
    pub fn add_dependent_library(&mut self, specifier: &OsStr) {
        let found = self
            .find_library(specifier)
            .or_else(|| self.find_in_folders(&[specifier]));
        self.add(&found.unwrap_or_else(|| specifier.into()));
    }

    /// Options that hold for the whole command line, wherever they stand.
    fn read_setting(&mut self, arg: &Arg) {
        match arg.name.as_str() {
            "library-path" => self.folders.push(arg.value.clone().into()),
            "sysroot" => self.sysroot = arg.value.clone(),
            "nostdlib" => self.ignore_search_dir = true,
            "remap-inputs" => self.add_remap(arg.value.as_bytes()),
            "remap-inputs-file" => {
                let text = fs::read(&arg.value).unwrap_or_default();
                for line in text.split(|&byte| byte == b'\n') {
                    let rule = line.split(|&byte| byte == b'#').next();
                    self.add_remap(rule.unwrap_or_default().trim_ascii());
                }
            }
            _ => {}
        }
    }

    fn add_remap(&mut self, rule: &[u8]) {
        if let Some(at) = memchr::memchr(b'=', rule) {
            let (from, to) = (path_of(&rule[..at]), path_of(&rule[at + 1..]));
            self.remaps.push((from.into(), to.into()));
        }
    }

    /// The last rule that is this very name wins, else the first pattern that matches.
    fn remapped<'a>(&'a self, name: &'a Path) -> &'a Path {
        let matches = |pattern: &OsStr| {
            glob::Pattern::new(&pattern.to_string_lossy())
                .is_ok_and(|pattern| pattern.matches(&name.to_string_lossy()))
        };
        let exact = self.remaps.iter().rfind(|rule| rule.0 == name.as_os_str());
        let rule = exact.or_else(|| self.remaps.iter().find(|rule| matches(&rule.0)));
        rule.map_or(name, |rule| &rule.1)
    }

    /// A pipe is left unread, since it can be read only once.
    fn open(&self, name: &Path) -> Option<Contents> {
        let path = self.remapped(name);
        path.is_file().then(|| Contents::open(path).ok())?
    }

    fn add(&mut self, name: &Path) {
        if !self.seen.contains(name.as_os_str()) {
            self.add_opened(name, self.open(name), None);
        }
    }

    fn add_opened(&mut self, name: &Path, contents: Option<Contents>, arg: Option<usize>) {
        let Some(contents) = contents.filter(|_| !self.binary) else {
            return;
        };
        let path = self.remapped(name).to_owned();
        let archive = is_archive(&contents);
        if !archive && !contents.starts_with(b"\x7fELF") && !sinter_bitcode::is_bitcode(&contents) {
            return self.read_script(name, &contents);
        }
        let arg = arg.filter(|_| !archive);
        if arg.is_some() || self.seen.insert(name.into()) {
            self.files.push(File {
                name: name.to_owned(),
                path,
                contents,
                arg,
                lazy: if archive {
                    !self.modes.whole_archive
                } else {
                    self.in_lib
                },
            });
        }
    }

    fn add_library(&mut self, name: &OsStr) {
        let found = match name.as_bytes().strip_prefix(b":") {
            Some(file) => self.find_in_folders(&[OsStr::from_bytes(file)]),
            None => self.find_library(name),
        };
        if let Some(path) = found {
            self.add(&path);
        }
    }

    fn add_script(&mut self, name: &Path) {
        if let Some(path) = self.find_here_or_in_folders(name)
            && let Some(contents) = self.open(&path)
        {
            self.read_script(&path, &contents);
        }
    }

    fn read_script(&mut self, name: &Path, text: &[u8]) {
        if self.script_depth == MAX_SCRIPT_DEPTH || !self.seen.insert(name.into()) {
            return;
        }
        self.script_depth += 1;
        let script = self.remapped(name).to_owned();
        let mut relative = Vec::new();
        for command in script::commands(text) {
            match command {
                Command::Input(name) => match self.find_relative_to(&script, name) {
                    Some(path) => {
                        self.add(&path);
                        relative.push((name, path));
                    }
                    None => self.add_from_script(name),
                },
                Command::Include(name) => self.add_script(path_of(name)),
                Command::SearchDir(_) if self.ignore_search_dir => {}
                Command::SearchDir(folder) => self.folders.push(path_of(folder).into()),
                Command::Output(name) => _ = self.output.get_or_insert(path_of(name).into()),
                Command::Binary(binary) => self.binary = binary,
                Command::Sections => self.places_sections = true,
            }
        }
        self.script_depth -= 1;
        if !relative.is_empty() {
            self.scripts.push(Script {
                name: name.to_owned(),
                path: script,
                copy: script::with_inputs(text, &relative),
                inputs: relative.into_iter().map(|(_, path)| path).collect(),
            });
        }
    }

    /// The file that a script's input names, if that depends on where the script is.
    fn find_relative_to(&self, script: &Path, name: &[u8]) -> Option<PathBuf> {
        match name {
            [b'/', ..] => self
                .is_under_sysroot(script)
                .then(|| self.in_sysroot(b"", name)),
            [b'=', ..] | [b'-', b'l', ..] => None,
            _ => {
                // `Path::parent` would drop a last `.`, which lld keeps in the name.
                let script = script.as_os_str().as_bytes();
                let mut folder = &script[..=memchr::memrchr(b'/', script)?];
                while folder.ends_with(b"//") {
                    folder = &folder[..folder.len() - 1];
                }
                Some(path_of(&join(folder, name)).to_owned()).filter(|beside| beside.exists())
            }
        }
    }

    fn add_from_script(&mut self, name: &[u8]) {
        let found = match name {
            [b'/', ..] => Some(path_of(name).into()),
            [b'=', rest @ ..] if self.sysroot.is_empty() => Some(path_of(rest).into()),
            [b'=', rest @ ..] => Some(self.in_sysroot(b"/", rest)),
            [b'-', b'l', library @ ..] => return self.add_library(OsStr::from_bytes(library)),
            _ => self.find_here_or_in_folders(path_of(name)),
        };
        if let Some(path) = found {
            self.add(&path);
        }
    }

    fn in_sysroot(&self, separator: &[u8], rest: &[u8]) -> PathBuf {
        path_of(&[self.sysroot.as_bytes(), separator, rest].concat()).into()
    }

    fn is_under_sysroot(&self, script: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let root = identity(self.sysroot.as_ref());
        root.is_some() && script.ancestors().any(|folder| identity(folder) == root)
    }

    fn find_library(&self, name: &OsStr) -> Option<PathBuf> {
        let file = |suffix: &str| OsString::from_iter(["lib".as_ref(), name, suffix.as_ref()]);
        let (shared, archive) = (file(".so"), file(".a"));
        self.find_in_folders(&[&*shared, &*archive][usize::from(self.modes.only_static)..])
    }

    fn find_here_or_in_folders(&self, name: &Path) -> Option<PathBuf> {
        let here = name.exists().then(|| name.to_owned());
        here.or_else(|| self.find_in_folders(&[name.as_os_str()]))
    }

    fn find_in_folders(&self, names: &[&OsStr]) -> Option<PathBuf> {
        let candidate = |folder: &Path, name: &OsStr| {
            let folder = folder.as_os_str().as_bytes();
            let folder = match folder.strip_prefix(b"=") {
                Some(rest) => join(self.sysroot.as_bytes(), rest),
                None => folder.to_owned(),
            };
            path_of(&join(&folder, name.as_bytes())).to_owned()
        };
        let mut candidates = (self.folders.iter())
            .flat_map(|folder| names.iter().map(move |name| candidate(folder, name)));
        candidates.find(|path| path.exists())
    }
}

/// Joins paths to the same bytes as LLVM does: an absolute `rest` does not replace `folder`.
fn join(folder: &[u8], mut rest: &[u8]) -> Vec<u8> {
    while folder.ends_with(b"/") && rest.starts_with(b"/") {
        rest = &rest[1..];
    }
    let separated = folder.is_empty() || folder.ends_with(b"/") || rest.starts_with(b"/");
    [folder, if separated { b"" } else { b"/" }, rest].concat()
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
