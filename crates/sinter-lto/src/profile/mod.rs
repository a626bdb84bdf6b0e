//! `sinter profile`, and the loading of profiles for links.

mod import;
mod load;
mod show;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use load::load;
use sinter_profile::Merger;

use crate::cli;
use crate::files::output;

const HELP: &str = "\
Reads, merges and imports profiles.

Usage: sinter profile show [--top N] [--function NAME] PROFILE
       sinter profile merge [--weight N] PROFILE... -o OUTPUT
       sinter profile import PERF.DATA [EXECUTABLE...] -o OUTPUT

A PROFILE is a file, or a folder that training runs wrote into.

Commands:
  show             Print what was hottest
  merge            Add profiles up into one file
  import           Take the samples that `perf record` made of the named executables and
                   libraries, or else of all that Sinter linked

Options:
  --top N          List the N hottest functions, indirect calls and traces [default: 10]
  --function NAME  List everything about the functions of this name instead
  --weight N       Count the next PROFILE N times
  -o OUTPUT        Where to write
  -h, --help       Print this help
";

const OPTIONS: [&str; 4] = ["--top", "--function", "--weight", "-o"];

pub fn run(arguments: impl Iterator<Item = OsString>) -> Result<()> {
    let arguments: Vec<OsString> = arguments.collect();
    if arguments
        .iter()
        .any(|word| word == "-h" || word == "--help")
    {
        return Ok(io::stdout().write_all(HELP.as_bytes())?);
    }
    let mut words = arguments.into_iter();
    match words.next().as_ref().and_then(|command| command.to_str()) {
        Some("show") => show(parse(words)?),
        Some("merge") => merge(parse(words)?),
        Some("import") => import::run(parse(words)?),
        Some(word) if !word.starts_with('-') => bail!("unknown command {word}; {}", advice(word)),
        _ => bail!("expected a command\n\n{}", HELP.trim_end()),
    }
}

fn advice(word: &str) -> String {
    cli::advice(word, HELP, "sinter profile --help")
}

/// Each option's name and value. An argument that is no option has an empty name.
type Arguments = Vec<(String, OsString)>;

fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Arguments> {
    let mut arguments = Vec::new();
    while let Some(word) = words.next() {
        let option = word.to_str().filter(|word| word.starts_with('-'));
        arguments.push(
            match option.map(|option| (option, option.split_once('='))) {
                None => (String::new(), word),
                Some((option, split)) if !OPTIONS.contains(&split.map_or(option, |it| it.0)) => {
                    bail!("unknown option {option}; {}", advice(option))
                }
                Some((_, Some((name, value)))) => (name.to_owned(), value.into()),
                Some((name, None)) => {
                    let value = words
                        .next()
                        .with_context(|| format!("{name} needs a value"))?;
                    (name.to_owned(), value)
                }
            },
        );
    }
    Ok(arguments)
}

fn positive(name: &str, value: &OsString) -> Result<u64> {
    let number = value.to_str().and_then(|text| text.parse().ok());
    (number.filter(|&number| number > 0))
        .with_context(|| format!("{name} needs a positive whole number"))
}

fn show(arguments: Arguments) -> Result<()> {
    let (mut top, mut function, mut paths) = (10, None, Vec::new());
    for (name, value) in arguments {
        match name.as_str() {
            "" => paths.push(PathBuf::from(value)),
            "--top" => top = positive(&name, &value)? as usize,
            "--function" => function = Some(value),
            _ => bail!("sinter profile show has no option {name}"),
        }
    }
    let [path] = &paths[..] else {
        bail!("sinter profile show takes one profile");
    };
    let (profile, mut out) = (load(path)?, BufWriter::new(io::stdout().lock()));
    match function {
        None => show::summary(&profile, top, &mut out)?,
        Some(name) => ensure!(
            show::functions(&profile, name.as_encoded_bytes(), &mut out)?,
            "{} has no function {}",
            path.display(),
            name.display()
        ),
    }
    Ok(out.flush()?)
}

fn merge(arguments: Arguments) -> Result<()> {
    let (mut weight, mut output, mut inputs) = (None, None, Vec::new());
    for (name, value) in arguments {
        match name.as_str() {
            "" => inputs.push((PathBuf::from(value), weight.take().unwrap_or(1))),
            "--weight" => weight = Some(positive(&name, &value)?),
            "-o" => output = Some(value),
            _ => bail!("sinter profile merge has no option {name}"),
        }
    }
    ensure!(weight.is_none(), "--weight must come before its profile");
    ensure!(!inputs.is_empty(), "sinter profile merge needs a profile");
    let output = output.context("sinter profile merge needs -o OUTPUT")?;
    let mut merger = Merger::default();
    for (path, weight) in inputs {
        (merger.add(&load(&path)?, weight)).with_context(|| path.display().to_string())?;
    }
    let bytes = merger.finish().to_bytes();
    output::write(Path::new(&output), |file| file.write_all(&bytes))
}
