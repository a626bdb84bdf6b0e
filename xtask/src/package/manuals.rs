//! Makes manual pages and shell completions from what the commands say for `--help`.

use anyhow::{Context, Result};
use clap_complete::Shell;
use sinter_testkit::Run;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::help;
use crate::sinter::{Choice, Sinter};

/// The executables that are installed, and the option that prints only each one's own help.
pub const PROGRAMS: [(&str, &str); 4] = [
    ("sinter", "--help"),
    ("sinter-ld", "--sinter-help"),
    ("sinter-llvm", "--help"),
    ("sinter-slurm", "--help"),
];

/// The options of `cargo xtask manuals`.
#[derive(clap::Args)]
pub struct Options {
    /// Where to write, such as ~/.local/share
    share: PathBuf,
    #[command(flatten)]
    sinter: Choice,
}

/// Writes them for the build that the user chose.
pub fn run(options: &Options) -> Result<()> {
    write(&Sinter::get(&options.sinter)?, &options.share)?;
    println!(
        "Wrote manual pages and completions under {}",
        options.share.display()
    );
    Ok(())
}

/// Writes them under a folder that is laid out as Debian's `/usr/share`.
pub fn write(sinter: &Sinter, share: &Path) -> Result<()> {
    for (name, flag) in PROGRAMS {
        let program = || Command::new(sinter.path().with_file_name(name));
        let help_of = |command: &str| program().args([command, flag]).try_run();
        let mut command = help::parse(name, &program().arg(flag).try_run()?, &help_of)
            .with_context(|| format!("cannot read the help of {name}"))?;
        for (shell, path) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Zsh, format!("zsh/vendor-completions/_{name}")),
            (
                Shell::Fish,
                format!("fish/vendor_completions.d/{name}.fish"),
            ),
        ] {
            clap_complete::generate(shell, &mut command, name, &mut create(&share.join(path))?);
        }
        write_pages(&command, share)?;
    }
    Ok(())
}

fn write_pages(command: &clap::Command, share: &Path) -> Result<()> {
    let page = clap_mangen::Man::new(command.clone());
    let page = page.source(concat!("Sinter ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)?;
    let text = String::from_utf8(text)?.replace(".SH EXTRA", ".SH ENVIRONMENT");
    create(&share.join("man/man1").join(page.get_filename()))?.write_all(text.as_bytes())?;
    (command.get_subcommands()).try_for_each(|command| write_pages(command, share))
}

fn create(path: &Path) -> Result<File> {
    let file = fs::create_dir_all(path.with_file_name("")).and_then(|()| File::create(path));
    file.with_context(|| format!("cannot write {}", path.display()))
}
