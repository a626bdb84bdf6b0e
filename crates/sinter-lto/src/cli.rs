//! What all commands do alike.
//!
//! A command's help is the one description of its options. Suggestions for a misspelt word come
//! from it here, and `cargo xtask manuals` makes manual pages and shell completions of it. That
//! takes entries which are indented by two spaces, with two more or a new line before their text.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

/// The least Jaro-Winkler similarity of a word and its misspelling.
const SIMILAR: f64 = 0.85;

/// Reports the error, if there is one.
pub fn finish(program: &str, result: Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    // A reader that has seen enough, such as `head`, needs no message.
    let cause = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if cause != Some(io::ErrorKind::BrokenPipe) {
        let _ = writeln!(io::stderr(), "{program}: error: {error:#}");
    }
    ExitCode::FAILURE
}

pub fn print(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}

pub fn print_version(program: &str) -> Result<()> {
    print(&format!("{program} {}\n", env!("CARGO_PKG_VERSION")))
}

/// What to tell a user who typed a word that `help` doesn't list: the entry that is most like it,
/// or else the command that prints that help.
pub fn advice(word: &str, help: &str, help_command: &str) -> String {
    let bare = |name: &str| {
        let name = name.trim_start_matches('-');
        name.replace("sinter-", "").replace("thinlto-", "")
    };
    let word = bare(word.split('=').next().unwrap_or(word));
    let entries = help.lines().filter_map(|line| line.strip_prefix("  "));
    let names = entries.flat_map(|entry| entry.split("  ").next().unwrap_or(entry).split(", "));
    let names = names.filter_map(|name| name.split([' ', '=', '[']).next());
    let scored = names.map(|name| (strsim::jaro_winkler(&word, &bare(name)), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= SIMILAR && word.len() > 1 => {
            format!("did you mean {name}?")
        }
        _ => format!("see {help_command}"),
    }
}

/// The error for an input that LLVM's assembler refused.
pub fn not_text_ir(name: &str) -> String {
    const SOURCES: [&str; 6] = [".c", ".cc", ".cpp", ".cxx", ".C", ".rs"];
    match SOURCES.iter().any(|ending| name.ends_with(ending)) {
        true => format!("{name}: not bitcode; compile it first, as `clang -O2 -flto -c` does"),
        false => format!("{name}: not bitcode, and not readable as text IR"),
    }
}

#[cfg(test)]
mod tests {
    use super::advice;

    #[test]
    fn only_a_close_entry_is_suggested() {
        let help =
            "Usage: x\n\n  link FILE  Link\n  -h, --help  Help\n  --sinter-stats=FILE\n      Why";
        for (word, expected) in [
            ("lnik", "did you mean link?"),
            ("--hlep", "did you mean --help?"),
            ("--stats=a.json", "did you mean --sinter-stats?"),
            ("--sinter-nonsense", "see x --help"),
            ("why", "see x --help"),
            ("", "see x --help"),
        ] {
            assert_eq!(advice(word, help, "x --help"), expected, "{word}");
        }
    }
}
