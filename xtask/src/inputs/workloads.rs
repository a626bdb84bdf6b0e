//! Short, repeatable runs of each program, with output that can be compared.

use anyhow::{Result, ensure};
use fastrand::Rng;
use sinter_testkit::Run;
use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Inputs, Program, training};
use crate::files::{self, once};
use crate::tools;

pub(super) const AMINO_ACIDS: &[u8] = b"ACDEFGHIKLMNPQRSTVWY";

/// What a workload is for.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// The one run whose result is checked and whose speed is measured.
    Timed,
    /// Gathering a profile.
    Training,
    /// Reaching almost no code. The run may end with a failure.
    Usage,
}

/// The arguments of a program's runs, and the folder of data that they run in.
pub struct Workload {
    program: Program,
    runs: Vec<String>,
    dir: PathBuf,
}

impl Inputs {
    /// Writes the data that a program runs on.
    pub fn workload(&self, program: Program, purpose: Purpose) -> Result<Workload> {
        if program == Program::Troff {
            once(self.folder(program, "fonts"), |dir| {
                write_troff_data(&self.recipe(program)?.root, dir)
            })?;
        }
        let dir = match purpose {
            Purpose::Training => once(self.folder(program, "training"), |dir| {
                training::write_data(program, dir)
            }),
            _ => once(self.folder(program, "workload"), |dir| {
                write_data(program, dir, 1)
            }),
        }?;
        let runs = match purpose {
            Purpose::Timed => timed_run(program),
            Purpose::Training => training::runs(program),
            Purpose::Usage => &["-?"],
        };
        let runs = runs.iter().map(|&run| run.to_owned()).collect();
        Ok(Workload { program, runs, dir })
    }

    /// The timed workload, made to take about so many times as long.
    pub fn longer_workload(&self, program: Program, times: usize) -> Result<Workload> {
        let usual = self.workload(program, Purpose::Timed)?;
        if times == 1 {
            return Ok(usual);
        }
        let folder = self.folder(program, format!("workload-{times}"));
        let dir = once(folder, |dir| write_data(program, dir, times))?;
        // Each further step of the proof search takes about a tenth longer.
        let steps = 55.0 + 9.5 * (times as f64).ln();
        let run = match program {
            Program::Spass => usual.runs[0].replace("=55", &format!("={steps:.0}")),
            Program::Sqlite => usual.runs[0].replace("15", &(15 * times).to_string()),
            _ => usual.runs[0].clone(),
        };
        Ok(Workload {
            program,
            runs: vec![run],
            dir,
        })
    }
}

fn write_data(program: Program, dir: &Path, times: usize) -> Result<()> {
    let write = |name: &str, text: &str| Ok(fs::write(dir.join(name), text)?);
    match program {
        Program::Xalan => {
            write("report.xsl", include_str!("../../workloads/report.xsl"))?;
            write("orders.xml", &orders(2500 * times)?)
        }
        Program::Spass => write("rings.dfg", include_str!("../../workloads/rings.dfg")),
        Program::Mafft => {
            let members = (28 * 28 * times).isqrt();
            let proteins = family(&mut Rng::with_seed(2), "protein", AMINO_ACIDS, members, 400)?;
            write("proteins.fasta", &proteins)
        }
        Program::Sqlite => Ok(()),
        Program::Lua => {
            let script = include_str!("../../workloads/mix.lua");
            match times {
                1 => write("mix.lua", script),
                _ => write("mix.lua", &format!("for _ = 1, {times} do\n{script}end\n")),
            }
        }
        Program::Bzip2 => write("text.md", &markdown(6_000 * times)?),
        Program::Cmark => write("text.md", &markdown(40_000 * times)?),
        Program::Troff => write("book.tr", &book(&mut Rng::with_seed(4), 2_000 * times)?),
    }
}

fn timed_run(program: Program) -> &'static [&'static str] {
    match program {
        Program::Xalan => &["orders.xml report.xsl"],
        Program::Spass => &["-Loops=55 -PStatistic=0 -PProblem=0 rings.dfg"],
        Program::Mafft => &["-L -P -b 62 -i proteins.fasta"],
        Program::Sqlite => &["--memdb --size 15 --verify"],
        Program::Lua => &["mix.lua"],
        Program::Bzip2 => &["--compress --stdout text.md"],
        Program::Cmark => &["--enable-tables text.md"],
        Program::Troff => &["-R -Tascii -F../fonts -M../fonts book.tr"],
    }
}

impl Workload {
    /// The command of each run. `words` ends with the program's executable.
    pub fn commands(&self, words: &[OsString]) -> Vec<Command> {
        let command = |arguments: &String| {
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).args(arguments.split(' '));
            command.current_dir(&self.dir);
            command
        };
        self.runs.iter().map(command).collect()
    }

    /// The command of the first run.
    pub fn command(&self, words: &[OsString]) -> Command {
        self.commands(words).swap_remove(0)
    }

    /// What an executable computes, without the times that some programs print.
    pub fn result(&self, executable: &Path) -> Result<Vec<u8>> {
        self.result_through(&[], executable)
    }

    /// The same, for an executable that another program runs.
    pub fn result_through(&self, runner: &[OsString], executable: &Path) -> Result<Vec<u8>> {
        self.result_of(&[runner, &[executable.into()]].concat())
    }

    /// The same, for a command line up to the program's arguments.
    pub fn result_of(&self, words: &[OsString]) -> Result<Vec<u8>> {
        let printed = self.command(words).try_output()?.stdout;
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
        ensure!(!result.is_empty(), "{words:?} gave no result");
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

pub(super) fn words(rng: &mut Rng, count: usize) -> String {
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

fn orders(count: usize) -> Result<String> {
    let mut rng = Rng::with_seed(1);
    let mut text = String::from("<orders>\n");
    for id in 0..count {
        writeln!(text, "<order id='{id}' region='r{}'>", rng.usize(..40))?;
        for _ in 0..rng.usize(1..9) {
            let price = rng.usize(..10_000);
            writeln!(text, "<item price='{price}'>{}</item>", words(&mut rng, 5))?;
        }
        text += "</order>\n";
    }
    Ok(text + "</orders>\n")
}

/// Mutated copies of one sequence, in FASTA format.
pub(super) fn family(
    rng: &mut Rng,
    name: &str,
    letters: &[u8],
    members: usize,
    length: usize,
) -> Result<String> {
    let letter = |rng: &mut Rng| char::from(letters[rng.usize(..letters.len())]);
    let ancestor: Vec<char> = (0..length).map(|_| letter(rng)).collect();
    let mut text = String::new();
    for id in 0..members {
        writeln!(text, ">{name}{id}")?;
        for &inherited in &ancestor {
            match rng.usize(..20) {
                0 => {}
                1..5 => text.push(letter(rng)),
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

fn book(rng: &mut Rng, chapters: usize) -> Result<String> {
    let mut text = String::from(include_str!("../../workloads/book.tr"));
    for _ in 0..chapters {
        writeln!(text, ".heading {}", words(rng, 3))?;
        for _ in 0..rng.usize(1..4) {
            let [body, stressed, more] = [30, 2, 12].map(|count| words(rng, count));
            match rng.usize(..4) {
                0 => writeln!(text, ".item\n{more}\n.item\n{body}\n.in 0"),
                1 => writeln!(text, ".note\n{body}\n.end-note"),
                _ => writeln!(text, ".paragraph\n{body}\n\\fI{stressed}\\fP, {more}."),
            }?;
        }
    }
    Ok(text)
}

/// Copies the fonts and hyphenation patterns that troff reads.
fn write_troff_data(root: &Path, dir: &Path) -> Result<()> {
    tools::copy_tree(&root.join("font/devascii"), &dir.join("devascii"))?;
    fs::copy(root.join("tmac/hyphen.us"), dir.join("hyphen.us"))?;
    Ok(())
}
