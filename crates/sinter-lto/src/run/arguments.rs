//! The command line of `sinter run`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sinter_plan::Policy;

use crate::cli;
use crate::files::response;

pub const HELP: &str = "\
Runs bitcode, compiling each function when it is first called and again once it is hot.

Usage: sinter run [OPTIONS] FILE... [-- ARGUMENT...]

A FILE is bitcode, text IR, an archive, a native object or a shared library. @FILE names a list.

Options:
  -l NAME                        Link the library libNAME
  -L DIR                         Look for libraries in DIR
  --load=LIBRARY                 Load a shared library
  --sinter-inline=trace|greedy|tiers
                                 How to decide what to inline [default: trace]
  --sinter-profile-generate=DIR  Save a profile of the run in DIR
  --sinter-profile-use=PATH      Start from a saved profile
  --sinter-stats=FILE            Write what was compiled, when and why, as JSON
  --sinter-perf-map              Write /tmp/perf-PID.map, as happens anyway under `perf record`
  --sinter-tiers=1|2             With 1, optimize nothing [default: 2]
  --sinter-stress=SEED           Replace code at random moments, to test Sinter
  -h, --help                     Print this help
";

pub enum Input {
    File(PathBuf),
    Library(OsString),
    Loaded(PathBuf),
}

#[derive(Default)]
pub struct Arguments {
    pub inputs: Vec<Input>,
    pub library_dirs: Vec<PathBuf>,
    pub policy: Policy,
    pub profile_generate: Option<PathBuf>,
    pub profile_use: Option<PathBuf>,
    pub stats: Option<PathBuf>,
    pub perf_map: bool,
    pub first_tier_only: bool,
    pub stress: Option<u64>,
    pub help: bool,
}

impl Arguments {
    /// Parses the words before `--`.
    pub fn parse(words: &[OsString]) -> Result<Self> {
        let mut parsed = Self::default();
        let mut words = response::expand(words.iter().cloned())?.into_iter();
        while let Some(word) = words.next() {
            let (name, attached) = match word.as_bytes() {
                [b'-', b'l', rest @ ..] if !rest.starts_with(b"oad=") && rest != b"oad" => {
                    (&b"l"[..], Some(rest))
                }
                [b'-', b'L', rest @ ..] => (&b"L"[..], Some(rest)),
                [b'-', b'-', option @ ..] | [b'-', option @ ..] if !option.is_empty() => {
                    let mut parts = option.splitn(2, |&byte| byte == b'=');
                    (parts.next().unwrap_or_default(), parts.next())
                }
                _ => {
                    // `lli` takes them right after the file.
                    ensure!(
                        parsed.inputs.is_empty() || !matches!(fs::exists(&word), Ok(false)),
                        "cannot read {}: no such file; the program's own arguments go after --",
                        word.display()
                    );
                    parsed.inputs.push(Input::File(word.into()));
                    continue;
                }
            };
            let attached = attached.filter(|value| name.len() > 1 || !value.is_empty());
            let value = || {
                let value = attached.map(|value| OsStr::from_bytes(value).to_owned());
                (value
                    .or_else(|| words.next())
                    .filter(|value| !value.is_empty()))
                .context("needs a value")
            };
            ensure!(
                name != b"sinter-perf-map" || attached.is_none(),
                "option {}: takes no value",
                word.display()
            );
            (parsed.set(name, value)).with_context(|| format!("option {}", word.display()))?;
        }
        ensure!(
            parsed.help || !parsed.inputs.is_empty(),
            "no input files; see sinter run --help"
        );
        Ok(parsed)
    }

    fn set(&mut self, name: &[u8], value: impl FnOnce() -> Result<OsString>) -> Result<()> {
        match name {
            b"l" => self.inputs.push(Input::Library(value()?)),
            b"L" => self.library_dirs.push(value()?.into()),
            b"load" => self.inputs.push(Input::Loaded(value()?.into())),
            b"sinter-inline" => {
                self.policy =
                    (value()?.to_string_lossy().parse()).map_err(|it: &str| anyhow!(it))?
            }
            b"sinter-profile-generate" => self.profile_generate = Some(value()?.into()),
            b"sinter-profile-use" => self.profile_use = Some(value()?.into()),
            b"sinter-stats" => self.stats = Some(value()?.into()),
            b"sinter-perf-map" => self.perf_map = true,
            b"sinter-tiers" => match value()?.as_bytes() {
                [count @ (b'1' | b'2')] => self.first_tier_only = *count == b'1',
                _ => bail!("expected 1 or 2"),
            },
            b"sinter-stress" => {
                self.stress = Some(
                    value()?
                        .to_string_lossy()
                        .parse()
                        .context("expected a number")?,
                )
            }
            b"h" | b"help" => self.help = true,
            _ => bail!(
                "unknown, and the program's own arguments go after --; {}",
                cli::advice(&String::from_utf8_lossy(name), HELP, "sinter run --help")
            ),
        }
        Ok(())
    }
}
