//! The helper's part of `sinter run`, up to the moment when the program can start.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use sinter_jit::{Host, Report, Server, Settings};
use sinter_profile::training::protocol::{MAP_EXTENSION, RUN_EXTENSION};

use super::arguments::{Arguments, Input};
use super::inputs::Inputs;
use super::launch::{close_inherited, inherited};
use super::libraries::Libraries;
use super::native::System;
use crate::files::{output, response};

/// `words` are the launcher's process, the pipes to and from lld, and the user's options.
pub fn serve(words: &[OsString]) -> Result<()> {
    let started = Instant::now();
    let launched = || {
        let ([process, to_lld, from_lld], words) = words.split_first_chunk()?;
        let pipes = [inherited(to_lld)?.into(), inherited(from_lld)?.into()];
        Some((process.to_str()?.parse().ok()?, pipes, words))
    };
    let (process, pipes, words) = launched().context("only `sinter run` can use this command")?;
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        hook(panic);
        sinter_jit::survive(&panic.to_string());
        leave(1)
    }));
    if let Err(error) = run(started, process, pipes, words) {
        eprintln!("sinter: error: {error:#}");
    }
    leave(0)
}

/// LLVM's destructors must not run under the threads that are using it.
fn leave(status: i32) -> ! {
    sinter_llvm::jit::exit_now(status)
}

fn run(started: Instant, process: u32, pipes: [File; 2], words: &[OsString]) -> Result<()> {
    let arguments = Arguments::parse(words)?;
    let threads = rayon::ThreadPoolBuilder::new().use_current_thread();
    threads.build_global().context("cannot start threads")?;
    sinter_jit::initialize()?;
    let inputs = Inputs::read(&arguments)?;
    let program = inputs.link()?;
    let outputs = Outputs::prepare(&arguments, process)?;
    let server = Server::new(
        program,
        Settings {
            process,
            started,
            has_native_objects: inputs.has_native_objects,
            policy: arguments.policy,
            profile: arguments
                .profile_use
                .as_deref()
                .map(crate::profile::load)
                .transpose()?,
            saves_profile: outputs.profile.is_some(),
            saves_stats: outputs.stats.is_some(),
            // `perf record` sets this for the command that it runs.
            writes_perf_map: arguments.perf_map || std::env::var_os("PERF_BUILDID_DIR").is_some(),
            optimizes: !arguments.first_tier_only,
            stress: arguments.stress,
        },
    )?;

    let first_file = arguments.inputs.iter().find_map(|input| match input {
        Input::File(path) => Some(path.as_path()),
        _ => None,
    });
    let name = first_file.unwrap_or(Path::new("program"));
    let folder = tempfile::Builder::new().prefix("sinter-run-").tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    let image =
        std::path::absolute(folder.path())?.join(name.file_stem().unwrap_or("program".as_ref()));
    let system = System::new(&arguments.library_dirs)?;
    let words = system.image_words(server.objects()?, &inputs.words, &image)?;
    link_image(server, pipes, &words, &image)?;

    let (ended, has_ended) = mpsc::channel();
    let libraries = Libraries {
        system,
        folder: image.with_file_name(""),
    };
    server.serve(
        &image,
        Box::leak(Box::new(Services {
            outputs,
            libraries,
            ended,
        })),
    )?;
    io::stderr().write_all(
        &[
            b"",
            image.as_os_str().as_bytes(),
            name.as_os_str().as_bytes(),
        ]
        .join(&0),
    )?;
    close_inherited()?;
    Ok(has_ended.recv()?)
}

fn link_image(
    server: Server,
    [mut to_lld, mut from_lld]: [File; 2],
    words: &[OsString],
    image: &Path,
) -> Result<()> {
    to_lld
        .write_all(&response::quote(words))
        .context("cannot run lld")?;
    drop(to_lld);
    let mut said = Vec::new();
    from_lld.read_to_end(&mut said)?;
    if image.exists() {
        return Ok(());
    }
    let mut causes = Vec::new();
    for line in said.lines() {
        let line = line.strip_prefix(b"ld.lld: error: ").unwrap_or(line);
        let kinds = [
            "undefined symbol: ",
            "undefined hidden symbol: ",
            "undefined protected symbol: ",
        ];
        match kinds
            .iter()
            .find_map(|kind| line.strip_prefix(kind.as_bytes()))
        {
            Some(b"main") => bail!("no input defines the function main"),
            Some(name) if let Some(user) = server.describe_user(name) => {
                let (name, readable) = (name.to_str_lossy(), demangle(name));
                causes.push(format!(
                    "unresolved symbol {name}{readable}, needed by {user}"
                ));
            }
            _ => {}
        }
    }
    if causes.is_empty() {
        bail!(
            "cannot link the program's data and native code:\n{}",
            said.trim_ascii_end().to_str_lossy()
        );
    }
    bail!(
        "{}\nadd the file that defines it, or its library with -l or --load",
        causes.join("\nsinter: error: ")
    )
}

fn demangle(name: &[u8]) -> String {
    let symbol = cpp_demangle::Symbol::new(name)
        .ok()
        .filter(|_| name.starts_with(b"_Z"));
    let readable = symbol.and_then(|symbol| symbol.demangle().ok());
    readable.map_or_else(String::new, |readable| format!(" ({readable})"))
}

struct Services {
    outputs: Outputs,
    libraries: Libraries,
    ended: mpsc::Sender<()>,
}

impl Host for Services {
    fn report(&self, report: Report) -> Result<()> {
        self.outputs.write(report)
    }

    fn compile_library(&self, path: &Path) -> Result<Option<PathBuf>> {
        self.libraries.compile(path)
    }

    fn end(&self) {
        let _ = self.ended.send(());
    }
}

/// The files that a run writes when it ends.
struct Outputs {
    process: u32,
    stats: Option<PathBuf>,
    profile: Option<PathBuf>,
}

impl Outputs {
    /// Fails now, rather than after the run, if there is no place for them.
    fn prepare(arguments: &Arguments, process: u32) -> Result<Self> {
        let absolute = |path: &Option<PathBuf>| path.as_ref().map(std::path::absolute).transpose();
        let (stats, profile) = (
            absolute(&arguments.stats)?,
            absolute(&arguments.profile_generate)?,
        );
        if let Some(folder) = &profile {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
        }
        if let Some(path) = stats
            .as_ref()
            .filter(|path| !path.with_file_name("").is_dir())
        {
            bail!("cannot write {}: there is no such folder", path.display());
        }
        Ok(Self {
            process,
            stats,
            profile,
        })
    }

    fn write(&self, report: Report) -> Result<()> {
        let write = |path: &Path, bytes: &[u8]| output::write(path, |file| file.write_all(bytes));
        if let (Some(folder), Some((id, map, run))) = (&self.profile, report.training) {
            let now = std::time::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_nanos();
            write(&folder.join(format!("{id:016x}.{MAP_EXTENSION}")), &map)?;
            write(
                &folder.join(format!(
                    "{id:016x}-{}-{now:x}.{RUN_EXTENSION}",
                    self.process
                )),
                &run,
            )?;
        }
        match &self.stats {
            Some(path) => write(path, &serde_json::to_vec_pretty(&report.stats)?),
            None => Ok(()),
        }
    }
}
