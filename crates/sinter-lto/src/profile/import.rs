//! `sinter profile import`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use sinter_profile::Profile;

use super::Arguments;
use crate::files::{contents::Contents, output};

pub fn run(arguments: Arguments) -> Result<()> {
    let (mut output, mut paths) = (None, Vec::new());
    for (name, value) in arguments {
        match name.as_str() {
            "" => paths.push(PathBuf::from(value)),
            "-o" => output = Some(value),
            _ => bail!("sinter profile import has no option {name}"),
        }
    }
    let (recording, chosen) = paths
        .split_first()
        .context("sinter profile import needs a recording")?;
    let output = output.context("sinter profile import needs -o OUTPUT")?;
    let import = sinter_perf::import(&Contents::open(recording)?, chosen)
        .with_context(|| recording.display().to_string())?;
    let profile = Profile {
        samples: import.samples,
        ..Profile::default()
    };
    output::write(Path::new(&output), |file| {
        file.write_all(&profile.to_bytes())
    })?;

    let mut messages = io::stderr().lock();
    for (path, ticks) in &import.files {
        writeln!(
            messages,
            "sinter: {ticks} of {} samples are in {}",
            import.recorded,
            path.display()
        )?;
    }
    for warning in &import.warnings {
        writeln!(messages, "sinter: warning: {warning}")?;
    }
    Ok(())
}
