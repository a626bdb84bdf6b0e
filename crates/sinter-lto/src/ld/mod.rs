//! `sinter-ld`, the stand-in for `ld.lld`.
//!
//! lld resolves symbols and writes the output; Sinter does everything between. It finds the
//! bitcode ([`search`], [`inputs`]), has lld link [`stubs`] in its place, and keeps lld waiting
//! ([`handshake`]) while it plans and compiles ([`compile`]). [`link`] lists these phases.

mod args;
mod compile;
mod handshake;
mod inputs;
mod install;
mod link;
pub(crate) mod lld;
mod names;
mod options;
mod pages;
mod profiles;
mod remote;
mod report;
mod reports;
mod resolution;
mod runtime;
mod scratch;
mod script;
mod search;
mod stats;
mod stubs;
mod world;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use sinter_job::Jobserver;

use crate::files::response;
pub use install::install_links;
use link::Ending;
use options::{HELP, Options, VERSION};
use stats::Clock;

/// Runs the linker with these arguments, which don't include the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let result = match &arguments[..] {
        // A failure here is the driver's to explain.
        [first, folder, _] if first == handshake::DISTRIBUTOR => {
            return handshake::distribute(folder.as_ref()).unwrap_or(ExitCode::FAILURE);
        }
        _ => run(arguments),
    };
    result.unwrap_or_else(|error| {
        say("error", &format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    // Opening any file first could reuse the descriptors that make has named but closed.
    let jobserver = Jobserver::inherit();
    let clock = Clock::start();
    ensure!(
        !arguments.is_empty(),
        "no input files; link with clang -flto -fuse-ld=sinter, and see sinter-ld --sinter-help"
    );
    // To lld, `-h` is `--soname`, and needs a value.
    if arguments == ["-h"] {
        arguments[0] = "--sinter-help".into();
    }
    let options = Options::new(args::parse(response::expand(arguments)?))?;
    if options.wants_own_help {
        let _ = writeln!(io::stdout(), "{HELP}");
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(lld) = &options.use_lld {
        return lld::exec(lld, &options.lld_words);
    }
    if options.is_query() {
        return answer_query(&options);
    }
    if let Some(warning) = options.remote.warning().filter(|_| !options.is_quiet()) {
        say("warning", &warning);
    }
    let ending = link::run(&options, jobserver, clock);
    // Asking takes as long as a small link, so it waits until there is something to explain.
    if matches!(ending, Err(_) | Ok(Ending::Done(ExitCode::FAILURE))) {
        lld::check_version()?;
    }
    let reason = match ending? {
        Ending::Done(code) => return Ok(code),
        Ending::NoBitcode if options.profile_generate.is_some() => Some(link::NO_BITCODE.into()),
        Ending::NoBitcode => None,
        Ending::NeedsLld(reason) => Some(reason),
    };
    ensure!(
        !options.require_lto,
        "--sinter-require-lto: {}",
        reason.as_deref().unwrap_or(link::NO_BITCODE)
    );
    if let Some(reason) = reason.filter(|_| !options.is_quiet()) {
        say("warning", &format!("{reason}; lld does this link alone"));
    }
    lld::exec(&lld::find(), &options.lld_words)
}

/// lld answers first, since build systems take the first version that they see for the linker's.
fn answer_query(options: &Options) -> Result<ExitCode> {
    let lld = lld::find();
    let status = lld::command(&lld, &options.lld_words)?.status();
    let status = status.with_context(|| lld::cannot_run(&lld))?;
    let _ = match options.has("help") {
        true => writeln!(io::stdout(), "\nSINTER: {HELP}"),
        false => writeln!(io::stdout(), "{VERSION}"),
    };
    Ok(ExitCode::from(u8::from(!status.success())))
}

fn say(severity: &str, message: &str) {
    let _ = writeln!(io::stderr(), "sinter-ld: {severity}: {message}");
}
