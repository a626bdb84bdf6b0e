//! Passes on what lld prints and reports, once the user's file names are back in it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::handshake::Outcome;
use super::names::Names;
use super::options::Options;
use super::scratch::Scratch;
use crate::files::output;

/// The options whose value is a file in which lld names inputs.
const REPORTS: [&str; 4] = ["Map", DEPENDENCIES, "print-gc-sections", "why-extract"];
const DEPENDENCIES: &str = "dependency-file";

pub struct Reports<'a> {
    scratch: &'a Scratch,
    /// Each option that was given, with the user's path. lld writes to the scratch folder.
    files: Vec<(&'static str, &'a Path)>,
    traces: bool,
}

impl<'a> Reports<'a> {
    pub fn new(options: &'a Options, scratch: &'a Scratch) -> Self {
        let file = |name| {
            let path = options.last(name)?;
            (!path.is_empty() && path != "-").then_some((name, path.as_ref()))
        };
        Self {
            scratch,
            files: REPORTS.into_iter().filter_map(file).collect(),
            traces: options.time_trace.is_some(),
        }
    }

    /// Options that override the user's.
    pub fn lld_words(&self) -> impl Iterator<Item = OsString> {
        let names = self.files.iter().map(|file| file.0);
        names
            .chain(self.traces.then_some("time-trace"))
            .map(|name| {
                let mut word = OsString::from(format!("--{name}="));
                word.push(self.scratch.folder().join(name));
                word
            })
    }

    pub fn deliver(&self, outcome: &Outcome, names: &Names, output: &Path) -> Result<ExitCode> {
        let _creating = self.scratch.creating();
        // As for lld, a reader that has gone away is no reason to fail.
        let _ = io::stderr().write_all(&names.in_text(&outcome.stderr));
        let _ = io::stdout().write_all(&names.in_text(&outcome.stdout));
        for &(name, path) in &self.files {
            // An error may have stopped lld before it wrote this one.
            if let Ok(text) = fs::read(self.scratch.folder().join(name)) {
                let text = match name {
                    DEPENDENCIES => names.in_makefile(&text),
                    _ => names.in_text(&text),
                };
                output::write(path, |file| file.write_all(&text))?;
            }
        }
        let status = outcome.status;
        let code = status
            .code()
            .with_context(|| format!("lld ended with {status}"))?;
        if status.success() && self.scratch.lld_output() != output {
            let mut linked = File::open(self.scratch.lld_output())?;
            let device = if output == "-" {
                "/dev/stdout".as_ref()
            } else {
                output
            };
            output::write(device, |file| {
                if file.metadata()?.is_file() && !device.is_symlink() {
                    file.set_permissions(linked.metadata()?.permissions())?;
                }
                io::copy(&mut linked, file).map(drop)
            })?;
        }
        Ok(ExitCode::from(code as u8))
    }
}

/// Where lld writes its own time trace.
pub fn trace_path(scratch: &Scratch) -> PathBuf {
    scratch.folder().join("time-trace")
}
