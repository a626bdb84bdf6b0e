//! `sinter link`: merges bitcode into one module, with llvm-link's command line.

mod arguments;
mod helper;
mod sources;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use sinter_bitcode::llvm_major;
use sinter_link::{Input, Program};

use crate::cli;
use crate::files::{output, response};
use arguments::{Arguments, HELP};
use helper::Helpers;
use sources::Source;

/// The version whose dialect the helper writes.
const HELPER_LLVM: u32 = 22;
/// What LLVM's messages and text call the result.
const MODULE_NAME: &str = "llvm-link";

/// Runs the command. The process should end afterwards: to save time, little is freed.
pub fn run(words: impl IntoIterator<Item = OsString>) -> Result<()> {
    let arguments = ManuallyDrop::new(Arguments::parse(response::expand(words)?)?);
    if arguments.help {
        return Ok(io::stdout().write_all(HELP.as_bytes())?);
    }
    if arguments.version {
        let version = env!("CARGO_PKG_VERSION");
        let peer = "compatible with llvm-link";
        return Ok(writeln!(io::stdout(), "sinter {version} ({peer})")?);
    }
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(arguments.threads.map_or(0, usize::from))
        .use_current_thread();
    threads.build_global().context("cannot start threads")?;
    // A helper ends by itself when its requests do, and waiting for that would take milliseconds.
    let link = ManuallyDrop::new(Link {
        arguments: &arguments,
        helpers: Helpers::default(),
    });
    link.run()
}

struct Link<'a> {
    arguments: &'a Arguments,
    helpers: Helpers,
}

impl Link<'_> {
    fn run(&self) -> Result<()> {
        let arguments = self.arguments;
        if arguments.text || arguments.dump || arguments.verify {
            let started = self.helpers.prepare();
            started.context("cannot write text IR or verify")?;
        }
        let files = sources::open(arguments)?.leak();
        let members = sources::members(files)?.leak();
        let sources = sources::find(files, members, arguments.ignore_non_bitcode)?.leak();
        if arguments.verbose {
            sources
                .iter()
                .for_each(|source| say(format_args!("Linking in '{}'", source.name)));
        }
        self.assemble(sources)?;
        match Program::link(inputs(sources), &arguments.link) {
            Err(error) if error.needs_upgrade() => {}
            result => return self.finish(&ManuallyDrop::new(result?)),
        }
        self.upgrade(sources)?;
        let program = Program::link(inputs(sources), &arguments.link)?;
        self.finish(&ManuallyDrop::new(program))
    }

    fn assemble(&self, sources: &mut [Source]) -> Result<()> {
        sources::convert(
            sources,
            |source| source.is_text,
            |Source { name, bytes, .. }| {
                let bitcode = self.helpers.with(|tools| tools.assemble(name, bytes));
                bitcode.with_context(|| cli::not_text_ir(name))
            },
        )
    }

    fn upgrade(&self, sources: &mut [Source]) -> Result<()> {
        let is_other = |source: &Source| llvm_major(&source.bytes) != Some(HELPER_LLVM);
        let mut others = sources.iter().filter(|source| is_other(source));
        if let Some(first) = others.next() {
            let (count, name, origin) = (1 + others.count(), &first.name, origin(first));
            self.warn(format_args!(
                "upgrading {count} of {} inputs to LLVM {HELPER_LLVM}, which is slower; \
                 {name} is from {origin}",
                sources.len()
            ));
        }
        sources::convert(sources, is_other, |source| {
            let Source { name, bytes, .. } = source;
            let bitcode = self.helpers.with(|tools| tools.upgrade(name, bytes));
            bitcode.with_context(|| format!("{name}: cannot upgrade from {}", origin(source)))
        })
    }

    fn finish(&self, program: &Program) -> Result<()> {
        let arguments = self.arguments;
        for warning in program.warnings() {
            self.warn(warning);
        }
        self.explain_liveness(program)?;
        let bitcode = sinter_link::emit(program, &program.everything())?;
        if !(arguments.text || arguments.dump || arguments.verify) {
            let result = self.write(|out| bitcode.write_to(out));
            std::mem::forget(bitcode);
            return result;
        }
        let mut bytes = bitcode.into_vec();
        if arguments.verify {
            let verdict = self.helpers.with(|tools| tools.verify(MODULE_NAME, &bytes));
            verdict.context("the linked module is broken")?;
        }
        if arguments.text || arguments.dump {
            let text = (self.helpers).with(|tools| tools.disassemble(MODULE_NAME, &bytes))?;
            if arguments.dump {
                io::stderr().write_all(&text)?;
            }
            if arguments.text {
                bytes = text;
            }
        }
        self.write(|out| out.write_all(&bytes))
    }

    /// Prints to standard output, unless the module goes there.
    fn explain_liveness(&self, program: &Program) -> Result<()> {
        let mut out: Box<dyn Write> = match self.arguments.output {
            Some(_) => Box::new(io::stdout()),
            None => Box::new(io::stderr()),
        };
        for symbol in &self.arguments.why_live {
            let Some(chain) = program.why_live(symbol.as_bytes()) else {
                writeln!(out, "{} is not in the output", symbol.display())?;
                continue;
            };
            for (step, link) in chain.iter().rev().enumerate() {
                let lead = if step == 0 { "" } else { "  kept by " };
                writeln!(out, "{lead}{} ({})", link.symbol, link.file)?;
            }
        }
        Ok(())
    }

    fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let arguments = self.arguments;
        if arguments.verbose {
            say("Writing the module");
        }
        if let Some(path) = &arguments.output {
            return output::write(path, |file| fill(file));
        }
        let mut out = io::stdout().lock();
        if out.is_terminal() && !arguments.text && !arguments.force {
            self.warn("not writing bitcode to a terminal; use -o FILE, -S or -f");
            return Ok(());
        }
        (fill(&mut out).and_then(|()| out.flush())).context("cannot write to standard output")
    }

    fn warn(&self, message: impl Display) {
        if !self.arguments.suppress_warnings {
            say(format_args!("sinter: warning: {message}"));
        }
    }
}

fn inputs<'a>(sources: &'a [Source]) -> &'a [Input<'a>] {
    let inputs = sources.iter().map(|source| Input {
        name: source.name.clone(),
        bytes: &source.bytes,
        role: source.role,
    });
    inputs.collect::<Vec<_>>().leak()
}

fn origin(source: &Source) -> String {
    match llvm_major(&source.bytes) {
        Some(major) => format!("LLVM {major}"),
        None => "an unknown LLVM".to_owned(),
    }
}

/// A closed standard error is no reason to stop the link.
fn say(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
