//! What the command line and the native inputs allow devirtualization to assume.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use sinter_plan::devirt::{self, Mode, World};
use sinter_runtime::system_files::is_system_file;

use super::args::INPUT;
use super::inputs::Inputs;
use super::options::Options;
use super::runtime;
use super::scratch::Scratch;

/// The runtime's definitions that libraries must find.
const HOOKS: [&str; 3] = ["dlopen", "dlmopen", "__gmon_start__"];

pub fn assess(options: &Options, inputs: &Inputs) -> devirt::Options {
    // Nothing is known of the link that a relocatable output goes into.
    let folds_all =
        options.has("relocatable") || options.last("icf").is_some_and(|level| level == "all");
    devirt::Options {
        world: world(options, inputs),
        functions_are_distinct: !folds_all && !options.has("ignore-function-address-equality"),
        tables_are_distinct: !options.has("ignore-data-address-equality"),
        ..options.devirt
    }
}

/// A subclass can be compiled so that nothing in its file shows it. So any native code but the
/// system's leaves every class open.
fn world(options: &Options, inputs: &Inputs) -> World {
    let paths = || inputs.natives.iter().map(|file| file.path.as_path());
    let has = |name: &str| paths().any(|path| path.ends_with(name));
    let is_shared = |path: &Path| !matches!(path.extension(), Some(it) if it == "a" || it == "o");
    // Changing the protection of code would switch those checks off.
    let checks_branches = options
        .args
        .iter()
        .any(|arg| arg.name == "zforce-bti" || arg.name == "z" && arg.value == "force-bti");
    let mut unread = options.args.iter().filter(|arg| arg.name == INPUT);
    if ["shared", "relocatable", "just-symbols"]
        .iter()
        .any(|name| options.has(name))
        || !paths().all(|path| is_system_file(path.as_os_str().as_bytes()))
        || unread.any(|arg| !Path::new(&arg.value).is_file())
    {
        World::Open
    } else if has("libc.a") && !paths().any(is_shared) {
        World::Sealed
    } else if has("libc.so.6")
        && options.devirt.mode == Mode::Patch
        && options.job.opt_level > 0
        && !checks_branches
    {
        World::Watched
    } else {
        World::Open
    }
}

/// What lld needs for a program whose calls may be patched.
pub fn lld_words(options: &Options, inputs: &Inputs, scratch: &Scratch) -> Result<Vec<OsString>> {
    if options.devirt.mode != Mode::Patch || world(options, inputs) != World::Watched {
        return Ok(Vec::new());
    }
    let exports = HOOKS.map(|name| format!("--export-dynamic-symbol={name}").into());
    let object = runtime::PATCH.write(inputs, scratch)?.into();
    Ok(exports.into_iter().chain([object]).collect())
}
