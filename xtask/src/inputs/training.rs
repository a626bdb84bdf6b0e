//! What each program is trained on: a few runs that use its main features, on other data than the
//! run that is timed.

use anyhow::Result;
use fastrand::Rng;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use super::Program;
use super::workloads::{AMINO_ACIDS, family, words};

/// The arguments of each run, in order.
pub fn runs(program: Program) -> &'static [&'static str] {
    match program {
        Program::Xalan => &["library.xml catalog.xsl", "library.xml export.xsl"],
        Program::Spass => &[
            "-Loops=110 -PProblem=0 lattices.dfg",
            "-Loops=280 -PProblem=0 sets.dfg",
        ],
        Program::Mafft => &[
            "-L -P -b 45 -i enzymes.fasta",
            "-A -P -b 80 -i enzymes.fasta",
            "-N -D -i genes.fasta",
        ],
        Program::Sqlite => &[
            "--memdb --size 6 --testset orm,cte,fp",
            "--memdb --size 12 --without-rowid --notnull --pagesize 1024",
        ],
        Program::Lua => &["town.lua"],
        Program::Bzip2 => &[
            "--compress --keep --force server.log",
            "--compress --stdout -5 readings.bin",
            "--decompress --stdout server.log.bz2",
        ],
        Program::Cmark => &["-T -F -S -L manual.md", "manual.md"],
        Program::Troff => &["-R -Tascii -F../fonts -M../fonts minutes.tr"],
    }
}

/// Writes the files that the runs read.
pub fn write_data(program: Program, dir: &Path) -> Result<()> {
    let write = |name: &str, text: &str| Ok(fs::write(dir.join(name), text)?);
    macro_rules! copy {
        ($name:literal) => {
            write(
                $name,
                include_str!(concat!("../../workloads/training/", $name)),
            )
        };
    }
    let rng = &mut Rng::with_seed(10);
    match program {
        Program::Xalan => {
            copy!("catalog.xsl")?;
            copy!("export.xsl")?;
            write("library.xml", &library(rng)?)
        }
        Program::Spass => copy!("lattices.dfg").and(copy!("sets.dfg")),
        Program::Mafft => {
            let mut enzymes = family(rng, "short", AMINO_ACIDS, 12, 180)?;
            enzymes += &family(rng, "long", AMINO_ACIDS, 10, 620)?;
            write("enzymes.fasta", &enzymes)?;
            write("genes.fasta", &family(rng, "gene", b"acgt", 7, 900)?)
        }
        Program::Sqlite => Ok(()),
        Program::Lua => copy!("town.lua"),
        Program::Bzip2 => {
            write("server.log", &server_log(rng)?)?;
            Ok(fs::write(dir.join("readings.bin"), readings(rng))?)
        }
        Program::Cmark => write("manual.md", &manual(rng)?),
        Program::Troff => write("minutes.tr", &minutes(rng)?),
    }
}

fn library(rng: &mut Rng) -> Result<String> {
    const AUTHORS: usize = 700;
    let mut text = String::from("<library>\n");
    for id in 0..AUTHORS {
        writeln!(
            text,
            "<author id='a{id}'><name>{}</name></author>",
            words(rng, 2)
        )?;
    }
    for _ in 0..110 {
        writeln!(text, "<shelf subject='{}'>", words(rng, 2))?;
        for _ in 0..rng.usize(40..160) {
            let (by, year, rating) = (rng.usize(..AUTHORS), rng.u32(1900..2020), rng.u32(..11));
            let lent = if rng.u32(..7) == 0 { " lent='yes'" } else { "" };
            let cost = f64::from(rng.u32(50..900)) / 10.0;
            let lengths = [4, rng.usize(1..16), 2, 3];
            let [title, before, term, after] = lengths.map(|count| words(rng, count));
            writeln!(
                text,
                "<book by='a{by}' year='{year}' rating='{rating}'{lent}>\n \
                 <title>{title}</title><cost>{cost}</cost>\n \
                 <summary>{before} <term>{term}</term> &amp; {after}</summary>\n</book>"
            )?;
        }
        text += "</shelf>\n";
    }
    Ok(text + "</library>\n")
}

fn server_log(rng: &mut Rng) -> Result<String> {
    let pages: Vec<_> = (0..900).map(|_| words(rng, 3).replace(' ', "/")).collect();
    let (mut text, mut time) = (String::new(), 1_000_000);
    for _ in 0..90_000 {
        time += rng.u32(..40);
        let (host, bytes) = (rng.u8(..), rng.u32(..90_000));
        let page = &pages[rng.usize(..pages.len()).min(rng.usize(..pages.len()))];
        let status = [200, 200, 200, 304, 404][rng.usize(..5)];
        writeln!(text, "{time} host{host} \"GET /{page}\" {status} {bytes}")?;
    }
    Ok(text)
}

/// A random walk, as 32-bit numbers.
fn readings(rng: &mut Rng) -> Vec<u8> {
    let mut level = 0;
    let steps = (0..600_000).map(|_| {
        level += rng.i32(-20..21);
        level
    });
    steps.flat_map(i32::to_le_bytes).collect()
}

/// Markdown with its kinds of blocks in a random order.
fn manual(rng: &mut Rng) -> Result<String> {
    let mut text = String::new();
    for id in 0..200_000 {
        let lengths = [2, rng.usize(3..9), rng.usize(8..14), rng.usize(8..14)];
        let [name, short, first, second] = lengths.map(|count| words(rng, count));
        match rng.usize(..14) {
            0 => writeln!(text, "{} {short}", "#".repeat(rng.usize(1..5))),
            1 => writeln!(text, "{name}\n-----"),
            2 => writeln!(
                text,
                "* {short}\n* [x] _{name}_\n    * {first}\n* ~~{name}~~"
            ),
            3 => writeln!(text, "1. {first}\n\n2. `{name}` {second}"),
            4 => writeln!(text, "```c\nif (a && b) {{\n  say(\"{short}\");\n}}\n```"),
            5 => writeln!(text, "    {first}\n    {short}"),
            6 => writeln!(text, "> **{name}:** {first}\n> {second}"),
            7 => writeln!(
                text,
                "Key | Use | Since\n:--|---|--:\n`{id}` | {short} | 2\nx | {name} | 3"
            ),
            8 => writeln!(
                text,
                "{first} [{name}][r{id}][^{id}]\n\n[r{id}]: /{id}\n\n[^{id}]: {short}"
            ),
            9 => writeln!(text, "<div class=\"note\">\n{short}\n</div>"),
            10 => writeln!(
                text,
                "![{name}](figure{id}.png \"{short}\") &copy; <b>{name}</b> \\*"
            ),
            11 => writeln!(text, "{first}, see [{name}](#s{id}).\n{second} *{short}*."),
            _ => writeln!(text, "{first}\n{second}\n{short}."),
        }?;
        text.push('\n');
    }
    Ok(text)
}

fn minutes(rng: &mut Rng) -> Result<String> {
    let mut text = String::from(include_str!("../../workloads/training/minutes.tr"));
    for _ in 0..1_500 {
        let lengths = [2, rng.usize(5..70), 1];
        let [title, debate, mover] = lengths.map(|count| words(rng, count));
        let [ayes, noes] = [(); 2].map(|()| rng.u32(..40));
        writeln!(
            text,
            ".motion {title}\n{debate}.\n.vote {mover} {ayes} {noes}"
        )?;
    }
    Ok(text + ".finish\n")
}
