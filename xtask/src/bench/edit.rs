//! Incremental links: how fast they are, and that they equal fresh ones.

use anyhow::{Result, ensure};
use sinter_testkit::Run;
use std::path::Path;
use std::process::Command;

use super::Bench;
use super::link::{Link, Linker};
use super::measure::measure;
use super::race::Runs;
use super::report::{self, Goal, Unit};
use crate::files;
use crate::inputs::{Program, Variant};

/// Times a cached link after each edit, against cached ThinLTO and against full LTO.
pub fn relink(bench: &Bench) {
    bench.each_program(&[Program::Xalan], |program| {
        let (full, thin) = (
            links(bench, program, Variant::Full)?,
            links(bench, program, Variant::Thin)?,
        );
        if bench.options.prepare {
            return Ok(());
        }
        let edits = bench.options.edits;
        let [our_file, peer_file] = ["ours", "peer"].map(|name| bench.scratch(name));
        let thin_name = format!("{program} {edits} edits");
        let recorded = bench.recorded(&thin_name);
        let cache = tempfile::tempdir_in(&bench.scratch)?;
        let (mut ours, mut cached_thin) = (Runs(Vec::new()), Runs(Vec::new()));
        for (full, thin) in full.iter().zip(&thin) {
            let mut command = cached(bench, full, Linker::Sinter, cache.path(), &our_file)?;
            ours.0.push(measure(&mut command)?);
            bench.check_program(program, &our_file)?;
            if recorded.is_none() {
                let mut command = cached(bench, thin, Linker::Lld, cache.path(), &peer_file)?;
                cached_thin.0.push(measure(&mut command)?);
            }
        }
        let mut cached_thin = recorded.unwrap_or(cached_thin);
        bench.record(&thin_name, &cached_thin)?;
        // The first links only filled the caches.
        ours.0.remove(0);
        cached_thin.0.remove(0);
        // Full LTO does the same work after every edit.
        let (full_name, mut command) = full[0].peer(bench, program)?;
        let full_seconds = match bench.recorded(&full_name) {
            Some(runs) => report::median(&runs.seconds()),
            None => measure(&mut command)?.seconds,
        };

        let row = |what, ours: &[f64], peer: &[f64], bound| {
            report::row(
                &format!("{program}: {what}"),
                Unit::Seconds,
                ours,
                peer,
                Goal::Faster(bound),
            );
        };
        let total = [ours.total()];
        row(
            "each edit, cached ThinLTO",
            &ours.seconds(),
            &cached_thin.seconds(),
            None,
        );
        row(
            "all edits, cached ThinLTO",
            &total,
            &[cached_thin.total()],
            Some(2.0),
        );
        row(
            "all edits, full LTO",
            &total,
            &[full_seconds * edits as f64],
            Some(15.0),
        );
        Ok(())
    });
}

/// Checks that neither the cache nor the sources' folder shows in the output.
pub fn identity(bench: &Bench) {
    bench.each_program(&[Program::Xalan], |program| {
        let links = links(bench, program, Variant::Full)?;
        let moved = bench.link(program, Variant::Moved)?;
        if bench.options.prepare {
            return Ok(());
        }
        let [expected, actual] = ["expected", "actual"].map(|name| bench.scratch(name));
        let cache = tempfile::tempdir_in(&bench.scratch)?;
        cached(bench, &links[0], Linker::Sinter, cache.path(), &expected)?.try_run()?;
        moved.command(bench, Linker::Sinter, &actual)?.try_run()?;
        let same = |case: &str| {
            ensure!(
                files::are_equal(&expected, &actual)?,
                "{program}: {case} differs"
            );
            Ok(())
        };
        bench.attempt(same("the build in another folder").map(|()| {
            report::fact(&format!("{program}: built in another folder"), "equal");
        }));
        for (seed, link) in links.iter().enumerate().skip(1) {
            link.command(bench, Linker::Sinter, &expected)?.try_run()?;
            cached(bench, link, Linker::Sinter, cache.path(), &actual)?.try_run()?;
            same(&format!("the cached link after edit {seed}"))?;
        }
        report::fact(
            &format!("{program}: {} cached links", bench.options.edits),
            "equal",
        );
        Ok(())
    });
}

/// The link of the original program, then one for each edit.
fn links(bench: &Bench, program: Program, variant: Variant) -> Result<Vec<Link>> {
    let reference = bench.reference(program)?;
    let mut links = vec![bench.link(program, variant)?];
    for seed in 1..=bench.options.edits {
        let mut link = bench.link(program, variant)?;
        link.objects = bench.inputs.edited(program, variant, seed, &reference)?;
        links.push(link);
    }
    Ok(links)
}

fn cached(
    bench: &Bench,
    link: &Link,
    linker: Linker,
    caches: &Path,
    output: &Path,
) -> Result<Command> {
    let cache = caches.join(match linker {
        Linker::Sinter => "sinter",
        Linker::Lld => "lld",
    });
    let mut command = link.command(bench, linker, output)?;
    command.arg(files::flag("--thinlto-cache-dir=", &cache));
    Ok(command)
}
