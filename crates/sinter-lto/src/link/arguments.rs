//! The command line, which is llvm-link's: one dash or two, and `=` or a space before a value.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::cli;

pub const HELP: &str = "\
Merges LLVM bitcode files, archives and objects with embedded bitcode into one module.

Usage: sinter link [OPTIONS] FILE... [-o OUTPUT]

A FILE of - is standard input, and @FILE reads more arguments from FILE.
Options take one dash or two, and = or a space before a value.

Options:
  -o OUTPUT                      Where to write [default: standard output]
  -S                             Write text IR
  -f                             Write bitcode even to a terminal
  -v                             Say what is being done
  -d                             Also print the result as text IR on standard error
  --only-needed                  After the first file, link only what is referred to
  --internalize                  Make what later files define internal
  --override FILE                Link FILE last, replacing earlier definitions
  --allow-multiple-definition    Keep the first of two strong definitions
  --lazy-archives                Load archive members on demand, as a native linker does
  --ignore-non-bitcode           Skip archive members that are not bitcode files
  --disable-debug-info-type-map  Don't merge debug info types by their ODR name
  --why-live SYMBOL              Print the chain of references that kept SYMBOL
  --verify                       Run LLVM's verifier on the result
  --suppress-warnings            Print no warnings
  --threads N                    Use N threads [default: one for each core]
  -h, --help                     Print this help
  --version                      Print the version
";

/// Switches of llvm-link, past and present, that change how it works but not what the result means.
const TUNING: [&str; 11] = [
    "color",
    "disable-lazy-loading",
    "disable-verify",
    "experimental-debuginfo-iterators",
    "opaque-pointers",
    "preserve-bc-uselistorder",
    "preserve-input-debuginfo-format",
    "preserve-ll-uselistorder",
    "try-experimental-debuginfo-iterators",
    "write-experimental-debuginfo",
    "write-experimental-debuginfo-iterators-to-bitcode",
];

#[derive(Default)]
pub struct Arguments {
    pub inputs: Vec<PathBuf>,
    pub overrides: Vec<PathBuf>,
    /// `None` is standard output.
    pub output: Option<PathBuf>,
    pub link: sinter_link::Options,
    pub why_live: Vec<OsString>,
    pub threads: Option<NonZeroUsize>,
    pub text: bool,
    pub force: bool,
    pub verbose: bool,
    pub dump: bool,
    pub verify: bool,
    pub ignore_non_bitcode: bool,
    pub suppress_warnings: bool,
    pub help: bool,
    pub version: bool,
}

impl Arguments {
    /// Parses arguments whose response files have been expanded.
    pub fn parse(words: Vec<OsString>) -> Result<Self> {
        let mut parsed = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            match word.as_bytes() {
                b"--" => parsed.inputs.extend(words.by_ref().map(PathBuf::from)),
                [b'-', b'-', option @ ..] | [b'-', option @ ..] if !option.is_empty() => parsed
                    .set(option, &mut words)
                    .with_context(|| format!("option {}", word.display()))?,
                _ => parsed.inputs.push(word.into()),
            }
        }
        ensure!(
            !parsed.inputs.is_empty() || parsed.help || parsed.version,
            "no input files; see sinter link --help"
        );
        Ok(parsed)
    }

    fn set(&mut self, option: &[u8], rest: &mut impl Iterator<Item = OsString>) -> Result<()> {
        let mut parts = option.splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let attached = parts.next();
        if let Some(switch) = self.switch(&name) {
            *switch = boolean(attached)?;
            return Ok(());
        }
        let mut value = || {
            attached
                .map(|value| OsStr::from_bytes(value).to_owned())
                .or_else(|| rest.next())
                .filter(|value| !value.is_empty())
                .context("needs a value")
        };
        match &*name {
            "o" => self.output = Some(value()?).filter(|path| path != "-").map(PathBuf::from),
            "override" => self.overrides.push(value()?.into()),
            "why-live" => self.why_live.push(value()?),
            "threads" => {
                let count = value()?.to_string_lossy().parse().ok();
                let count = count.filter(|count: &NonZeroUsize| count.get() <= MAX_THREADS);
                self.threads =
                    Some(count.with_context(|| format!("needs a number from 1 to {MAX_THREADS}"))?);
            }
            "import" | "summary-index" => {
                bail!("not supported: llvm-link has --{name} only to test ThinLTO's importing")
            }
            name if TUNING.contains(&name) => drop(boolean(attached)?),
            name => bail!("unknown; {}", cli::advice(name, HELP, "sinter link --help")),
        }
        Ok(())
    }

    fn switch(&mut self, name: &str) -> Option<&mut bool> {
        Some(match name {
            "S" => &mut self.text,
            "f" => &mut self.force,
            "v" => &mut self.verbose,
            "d" => &mut self.dump,
            "verify" => &mut self.verify,
            "only-needed" => &mut self.link.only_needed,
            "internalize" => &mut self.link.internalize,
            "allow-multiple-definition" => &mut self.link.allow_multiple_definition,
            "lazy-archives" => &mut self.link.lazy_archives,
            "disable-debug-info-type-map" => &mut self.link.disable_debug_info_type_map,
            "ignore-non-bitcode" => &mut self.ignore_non_bitcode,
            "suppress-warnings" => &mut self.suppress_warnings,
            "h" | "help" | "help-hidden" | "help-list" | "help-list-hidden" => &mut self.help,
            "version" => &mut self.version,
            _ => return None,
        })
    }
}

const MAX_THREADS: usize = 1024;

fn boolean(value: Option<&[u8]>) -> Result<bool> {
    match value.map(<[u8]>::to_ascii_lowercase).as_deref() {
        None | Some(b"" | b"1" | b"true") => Ok(true),
        Some(b"0" | b"false") => Ok(false),
        Some(_) => bail!("takes no value but true or false"),
    }
}
