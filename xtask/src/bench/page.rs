//! What `--sinter-report` costs a link, and how soon its page can be read.

use anyhow::{Context, Result};
use sinter_testkit::Run;
use sinter_testkit::browser::Browser;
use std::path::Path;
use std::process::Command;

use super::Bench;
use super::link::Linker;
use super::report::{self, Goal, Unit};
use crate::files;
use crate::inputs::{Program, Variant};

/// Each has twelve functions.
const MODULES: usize = 8400;
const OPENINGS: usize = 3;
const MOST_SECONDS: f64 = 2.0;

/// The report's work is the same in every link, so it shows most where all Jobs are cached.
pub fn programs(bench: &Bench) {
    bench.each_program(&[Program::Xalan], |program| {
        let link = bench.link(program, Variant::Full)?;
        if bench.options.prepare {
            return Ok(());
        }
        let (cache, page) = (
            tempfile::tempdir_in(&bench.scratch)?,
            bench.scratch("report.html"),
        );
        let cached = || {
            let mut command = link.command(bench, Linker::Sinter, &bench.scratch("ours"))?;
            command.arg(files::flag("--thinlto-cache-dir=", cache.path()));
            anyhow::Ok(command)
        };
        cached()?.try_run()?;
        let plain = (format!("{program} link without a report"), cached()?);
        let mut command = cached()?;
        command.arg(files::flag("--sinter-report=", &page));
        let (ours, [plain]) = bench.race(&mut command, [plain])?;
        bench.check_program(program, &bench.scratch("ours"))?;
        let what = format!("{program}: cached link, without a report");
        report::row(
            &what,
            Unit::Seconds,
            &ours.seconds(),
            &plain.seconds(),
            Goal::Share(None),
        );
        open(&program.to_string(), &page)
    });
}

/// The page of a shared library of generated modules.
pub fn scale(bench: &Bench) -> Result<()> {
    let (objects, page) = (
        bench.inputs.generated(MODULES)?,
        bench.scratch("report.html"),
    );
    let mut link = Command::new(bench.sinter.ld());
    link.args(["-shared", "-o"])
        .arg(bench.scratch("ours"))
        .arg(objects.argument());
    link.arg(files::flag(
        "--thinlto-cache-dir=",
        &objects.dir.join("cache"),
    ));
    link.arg(files::flag("--sinter-report=", &page)).try_run()?;
    match bench.options.prepare {
        true => Ok(()),
        false => open("generated", &page),
    }
}

/// Times a page from its request until its treemap is drawn, and then its slowest other views.
pub fn open(name: &str, page: &Path) -> Result<()> {
    let mut browser = Browser::start()?;
    let (mut opening, mut searching, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    let mut functions = String::new();
    let seconds = |milliseconds: serde_json::Value| {
        anyhow::Ok(milliseconds.as_f64().context("the page gave no time")? / 1e3)
    };
    for _ in 0..OPENINGS {
        browser.open(page)?;
        let drawn = "Number(document.querySelector('canvas')?.dataset.drawnAt)";
        opening.push(seconds(browser.wait_for(drawn)?)?);
        // Every function is found by a search for nothing.
        for (route, times) in [("#calls", &mut calls), ("#search/", &mut searching)] {
            let start = seconds(
                browser.evaluate(&format!("location.hash = '{route}', performance.now()"))?,
            )?;
            let shown = "document.querySelector('main').dataset.route === location.hash && performance.now()";
            times.push(seconds(browser.wait_for(shown)?)? - start);
        }
        let title = browser.evaluate("document.querySelector('h2').innerText")?;
        functions = title.as_str().unwrap_or_default().to_owned();
    }
    anyhow::ensure!(browser.complaints.is_empty(), "{:?}", browser.complaints);
    let megabytes = files::size(page)? as f64 / 1e6;
    report::fact(
        &format!("{name}: the page, with {functions}"),
        &format!("{megabytes:.1} MB"),
    );
    for (what, times) in [
        ("opening", opening),
        ("all calls", calls),
        ("the first search", searching),
    ] {
        let what = format!("{name}: {what}, against {MOST_SECONDS} s");
        report::row(
            &what,
            Unit::Seconds,
            &times,
            &[MOST_SECONDS],
            Goal::Share(Some(1.0)),
        );
    }
    Ok(())
}
