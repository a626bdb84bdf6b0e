//! What `--sinter-report` asks of the driver.

use std::io::{BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use sinter_report::{Findings, Setup};
use sinter_runtime::system_files::is_system_file;

use super::inputs::Inputs;
use super::options::Options;
use super::stats::{self, Clock};
use crate::files::output;

pub fn write(
    options: &Options,
    inputs: &Inputs,
    linked: &Path,
    clock: &Clock,
    findings: Option<&Findings>,
) -> Result<()> {
    let (Some(path), Some(findings)) = (&options.report, findings) else {
        return Ok(());
    };
    let natives = inputs.natives.iter().map(|file| file.path.as_path());
    let mut natives: Vec<&Path> =
        (natives.filter(|path| !is_system_file(path.as_os_str().as_bytes()))).collect();
    // Objects and archives come before shared libraries.
    natives.sort_by_key(|path| !matches!(path.extension(), Some(it) if it == "o" || it == "a"));
    let compression = options.last("compress-debug-sections");
    let setup = Setup {
        output: linked.to_owned(),
        opt_level: options.job.opt_level,
        devirt: options.devirt.mode,
        is_library: options.has("shared") || options.has("relocatable"),
        exports_all: options.is_on("export-dynamic"),
        has_cache: options.cache.is_some(),
        splits_debug_info: options.job.dwo_dir.is_some(),
        compresses_debug_info: compression.is_some_and(|kind| kind != "none"),
        cpus: stats::cpus(),
        threads: options.threads,
        native_inputs: natives.iter().map(|it| it.display().to_string()).collect(),
    };
    let measures = clock.measures()?;
    output::write(path, |file| {
        let mut file = BufWriter::new(file);
        sinter_report::write(findings, &setup, &measures, &mut file)?;
        file.flush()
    })
}
