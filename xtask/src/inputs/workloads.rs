//! A short, repeatable run of each program, with output that can be compared.

use anyhow::{Result, ensure};
use fastrand::Rng;
use sinter_testkit::Run;
use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Inputs, Program};
use crate::files::{self, once};

/// A program's arguments, and the folder of data that it runs in.
pub struct Workload {
    program: Program,
    dir: PathBuf,
}

impl Inputs {
    /// Writes the data that a program runs on.
    pub fn workload(&self, program: Program) -> Result<Workload> {
        let dir = once(self.folder(program, "workload"), |dir| {
            let write = |name: &str, text: &str| Ok(fs::write(dir.join(name), text)?);
            match program {
                Program::Xalan => {
                    write("report.xsl", include_str!("../../workloads/report.xsl"))?;
                    write("orders.xml", &orders()?)
                }
                Program::Spass => write("rings.dfg", include_str!("../../workloads/rings.dfg")),
                Program::Mafft => write("proteins.fasta", &proteins()?),
                Program::Sqlite => Ok(()),
                Program::Lua => write("mix.lua", include_str!("../../workloads/mix.lua")),
                Program::Bzip2 => write("text.md", &markdown(6_000)?),
                Program::Cmark => write("text.md", &markdown(40_000)?),
            }
        })?;
        Ok(Workload { program, dir })
    }
}

impl Workload {
    fn arguments(&self) -> &'static str {
        match self.program {
            Program::Xalan => "orders.xml report.xsl",
            Program::Spass => "-Loops=55 -PStatistic=0 -PProblem=0 rings.dfg",
            Program::Mafft => "-L -P -b 62 -i proteins.fasta",
            Program::Sqlite => "--memdb --size 15 --verify",
            Program::Lua => "mix.lua",
            Program::Bzip2 => "--compress --stdout text.md",
            Program::Cmark => "--enable-tables text.md",
        }
    }

    /// The command that runs the workload. `words` ends with the program's executable.
    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(self.arguments().split(' '));
        command.current_dir(&self.dir);
        command
    }

    /// What an executable computes, without the times that some programs print.
    pub fn result(&self, executable: &Path) -> Result<Vec<u8>> {
        let printed = self.command(&[executable.into()]).try_output()?.stdout;
        let result = match self.program {
            Program::Mafft => {
                let file = self.dir.join("hat3");
                let alignments = files::read(&file)?;
                fs::remove_file(file)?;
                alignments.into_bytes()
            }
            Program::Sqlite => lines_with(&printed, "Verification Hash"),
            Program::Spass => lines_with(&printed, "Given clause"),
            _ => printed,
        };
        ensure!(
            !result.is_empty(),
            "{} gave no result",
            executable.display()
        );
        Ok(result)
    }
}

fn lines_with(printed: &[u8], mark: &str) -> Vec<u8> {
    let text = String::from_utf8_lossy(printed);
    let lines = text
        .split_inclusive('\n')
        .filter(|line| line.contains(mark));
    lines.collect::<String>().into_bytes()
}

fn words(rng: &mut Rng, count: usize) -> String {
    const SYLLABLES: [&str; 12] = [
        "ka", "ro", "min", "te", "sul", "a", "ven", "di", "op", "lu", "shi", "bra",
    ];
    let mut word = || -> String {
        let length = rng.usize(1..4);
        (0..length)
            .map(|_| SYLLABLES[rng.usize(..SYLLABLES.len())])
            .collect()
    };
    (0..count).map(|_| word()).collect::<Vec<_>>().join(" ")
}

fn orders() -> Result<String> {
    let mut rng = Rng::with_seed(1);
    let mut text = String::from("<orders>\n");
    for id in 0..2500 {
        writeln!(text, "<order id='{id}' region='r{}'>", rng.usize(..40))?;
        for _ in 0..rng.usize(1..9) {
            let price = rng.usize(..10_000);
            writeln!(text, "<item price='{price}'>{}</item>", words(&mut rng, 5))?;
        }
        text += "</order>\n";
    }
    Ok(text + "</orders>\n")
}

/// Mutated copies of one sequence.
fn proteins() -> Result<String> {
    const ACIDS: &[u8] = b"ACDEFGHIKLMNPQRSTVWY";
    let mut rng = Rng::with_seed(2);
    let acid = |rng: &mut Rng| char::from(ACIDS[rng.usize(..ACIDS.len())]);
    let ancestor: Vec<char> = (0..400).map(|_| acid(&mut rng)).collect();
    let mut text = String::new();
    for id in 0..28 {
        writeln!(text, ">protein{id}")?;
        for &inherited in &ancestor {
            match rng.usize(..20) {
                0 => {}
                1..5 => text.push(acid(&mut rng)),
                _ => text.push(inherited),
            }
        }
        text.push('\n');
    }
    Ok(text)
}

fn markdown(sections: usize) -> Result<String> {
    let mut rng = Rng::with_seed(3);
    let mut text = String::new();
    for id in 0..sections {
        let [title, body, more] = [3, 30, 8].map(|count| words(&mut rng, count));
        writeln!(
            text,
            "## {title}\n\n{body} *{title}* `{id}` [{more}](/page/{id})\n"
        )?;
        match id % 3 {
            0 => writeln!(text, "- {more}\n  1. **{title}** &amp; more\n"),
            1 => writeln!(text, "| a | b |\n|---|---|\n| {title} | {more} |\n"),
            _ => writeln!(text, "> {more}\n\n```\n{title} < {id}\n```\n"),
        }?;
    }
    Ok(text)
}
