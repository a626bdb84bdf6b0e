//! Ten Xalans in one program. No job should take over ten times what it takes for one.
//!
//! The long links run once.

use anyhow::{Result, ensure};
use sinter_testkit::Run;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::link::{Linker, code_size};
use super::measure::measure;
use super::race::Runs;
use super::report::{self, Goal, Unit};
use super::{Bench, page};
use crate::inputs::workloads::Purpose;
use crate::inputs::{Program, Variant};
use crate::{files, sinter};

const TIMES: u8 = 10;
/// The name under which Sinter's cold link is recorded, for the areas that only add a peer.
const OUR_LINK: &str = "ten Xalans, Sinter's link";

/// A program of some copies of Xalan.
struct Xalans<'x> {
    bench: &'x Bench<'x>,
    count: u8,
}

/// Ten copies, and one.
struct Pair<'p>([Xalans<'p>; 2]);

/// Links with an empty cache, then with a full one, and then with a report too.
pub fn links(bench: &Bench) -> Result<()> {
    let (pair, turns) = (Pair::new(bench, Variant::Full)?, bench.options.pairs);
    if bench.options.prepare {
        return Ok(());
    }
    bench.record(
        OUR_LINK,
        &pair.compare("cold link", 1, Xalans::cached_link)?,
    )?;
    pair.check_links()?;
    let [ten, one] = &pair.0;
    let (phases, no_goal) = (one.phases()?, Goal::Multiple(None));
    for (name, seconds) in ten.phases()? {
        let what = format!("its phase `{name}`");
        report::row(&what, Unit::Seconds, &[seconds], &[phases[&name]], no_goal);
    }
    let code = [code_size(&ten.path("ours"))?, code_size(&one.path("ours"))?];
    report::row("code", Unit::Bytes, &code[..1], &code[1..], no_goal);
    pair.compare("cached link", turns, Xalans::cached_link)?;
    pair.compare("cached link with a report", turns, |it| {
        let mut command = it.cached_link()?;
        command.arg(files::flag("--sinter-report=", &it.path("report.html")));
        Ok(command)
    })?;
    pair.check_links()?;
    page::open("ten Xalans", &ten.path("report.html"))
}

/// Links with a profile, and without debug info.
pub fn guided(bench: &Bench) -> Result<()> {
    let pair = Pair::new(bench, Variant::Stripped)?;
    if bench.options.prepare {
        return pair.0.iter().try_for_each(|it| it.profile().map(drop));
    }
    pair.compare("link with a profile", 1, |it| {
        let mut command = it.link(Variant::Stripped, Linker::Sinter, &it.path("ours"))?;
        command.arg(files::flag("--sinter-profile-use=", &it.profile()?));
        Ok(command)
    })?;
    pair.check_links()
}

/// Merges with `sinter link`, and starts with `sinter run`.
pub fn tools(bench: &Bench) -> Result<()> {
    let (pair, turns) = (Pair::new(bench, Variant::Full)?, bench.options.pairs);
    Pair::new(bench, Variant::Stripped)?;
    if bench.options.prepare {
        return Ok(());
    }
    pair.compare("sinter link", turns, |it| {
        let objects = bench.inputs.xalans(it.count, Variant::Full)?;
        Ok(bench.sinter_link(&[objects.argument()], &it.path("merged.bc")))
    })?;
    let usage = bench.inputs.workload(Program::Xalan, Purpose::Usage)?;
    pair.compare("sinter run, to print the usage", turns, |it| {
        Ok(usage.command(&it.running()?))
    })?;
    // Running the merged module checks both tools.
    let ten = &pair.0[0];
    let mut words = ten.running()?;
    words[2] = ten.path("merged.bc").into();
    ten.check(&words)
}

/// Compares Sinter's cold link with lld's link of one variant.
pub fn against(bench: &Bench, variant: Variant) -> Result<()> {
    let xalans = Xalans {
        bench,
        count: TIMES,
    };
    let output = xalans.path("peer");
    let mut peer = xalans.link(variant, Linker::Lld, &output)?;
    if bench.options.prepare {
        return Ok(());
    }
    let ours = match bench.recorded(OUR_LINK) {
        Some(runs) => runs,
        None => Runs(vec![measure(&mut xalans.cached_link()?)?]),
    };
    let peer = Runs(vec![measure(&mut peer)?]);
    xalans.check(&[output.clone().into()])?;
    let faster = Goal::Faster(None);
    report::row(
        "time",
        Unit::Seconds,
        &ours.seconds(),
        &peer.seconds(),
        faster,
    );
    report::row(
        "CPU time",
        Unit::Seconds,
        &ours.cpu_seconds(),
        &peer.cpu_seconds(),
        faster,
    );
    report::row(
        "memory",
        Unit::Bytes,
        &ours.peak_bytes(),
        &peer.peak_bytes(),
        Goal::Share(None),
    );
    report::fact(
        "the peer's code",
        &format!("{:.1} MB", code_size(&output)? / 1e6),
    );
    Ok(())
}

impl<'p> Pair<'p> {
    fn new(bench: &'p Bench<'p>, variant: Variant) -> Result<Self> {
        let xalans = |count| {
            bench.inputs.xalans(count, variant)?;
            anyhow::Ok(Xalans { bench, count })
        };
        Ok(Self([xalans(TIMES)?, xalans(1)?]))
    }

    /// Prints the time and memory of a command for both, and returns the runs for ten.
    fn compare(
        &self,
        what: &str,
        turns: u16,
        command: impl Fn(&Xalans<'p>) -> Result<Command>,
    ) -> Result<Runs> {
        let mut runs = [(); 2].map(|()| Runs(Vec::new()));
        for side in (0..turns).flat_map(|_| [0, 1]) {
            runs[side].0.push(measure(&mut command(&self.0[side])?)?);
        }
        let [ten, one] = runs;
        let row = |figure: &str, unit, of: fn(&Runs) -> Vec<f64>| {
            let goal = Goal::Growth(TIMES.into());
            report::row(
                &format!("{what}: {figure}"),
                unit,
                &of(&ten),
                &of(&one),
                goal,
            );
        };
        row("time", Unit::Seconds, Runs::seconds);
        row("memory", Unit::Bytes, Runs::peak_bytes);
        Ok(ten)
    }

    fn check_links(&self) -> Result<()> {
        self.0.iter().try_for_each(|it| {
            sinter::check_stamp(&it.path("ours"))?;
            it.check(&[it.path("ours").into()])
        })
    }
}

impl Xalans<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.bench.scratch(&format!("{}-{name}", self.count))
    }

    fn link(&self, variant: Variant, linker: Linker, output: &Path) -> Result<Command> {
        let mut link = self.bench.link(Program::Xalan, variant)?;
        link.objects = self.bench.inputs.xalans(self.count, variant)?.paths()?;
        link.command(self.bench, linker, output)
    }

    /// The first one fills the cache.
    fn cached_link(&self) -> Result<Command> {
        let mut command = self.link(Variant::Full, Linker::Sinter, &self.path("ours"))?;
        command.arg(files::flag("--thinlto-cache-dir=", &self.path("cache")));
        command.arg(files::flag("--sinter-stats=", &self.path("stats.json")));
        Ok(command)
    }

    /// The seconds of each phase of the last such link.
    fn phases(&self) -> Result<BTreeMap<String, f64>> {
        let mut stats: serde_json::Value =
            serde_json::from_str(&files::read(&self.path("stats.json"))?)?;
        Ok(serde_json::from_value(stats["phase_seconds"].take())?)
    }

    /// It is kept among the inputs, since a training build takes as long as any link.
    fn profile(&self) -> Result<PathBuf> {
        let inputs = &self.bench.inputs;
        let name = format!("profile-copies-{}", self.count);
        files::once(inputs.folder(Program::Xalan, name), |dir| {
            let trainee = self.path("trainee");
            let mut link = self.link(Variant::Stripped, Linker::Sinter, &trainee)?;
            link.arg(files::flag(
                "--sinter-profile-generate=",
                &self.path("runs"),
            ))
            .try_run()?;
            let training = inputs.workload(Program::Xalan, Purpose::Training)?;
            for mut run in training.commands(&[trainee.into()]) {
                run.try_output()?;
            }
            let mut merge = self.bench.sinter.profile();
            merge
                .arg("merge")
                .arg(self.path("runs"))
                .arg("-o")
                .arg(dir.join("profile"));
            merge.try_run().map(drop)
        })
        .map(|dir| dir.join("profile"))
    }

    /// The command line of `sinter run`, up to the program's arguments.
    fn running(&self) -> Result<Vec<OsString>> {
        let objects = self.bench.inputs.xalans(self.count, Variant::Stripped)?;
        let start = [
            self.bench.sinter.path().into(),
            "run".into(),
            objects.argument(),
        ];
        Ok([&start[..], &objects.libraries()?, &["--".into()]].concat())
    }

    /// Each copy must print what lld's build of the plain Xalan does.
    fn check(&self, words: &[OsString]) -> Result<()> {
        let workload = self.bench.inputs.workload(Program::Xalan, Purpose::Timed)?;
        let once = workload.result(&self.bench.reference(Program::Xalan)?)?;
        ensure!(
            workload.result_of(words)? == once.repeat(self.count.into()),
            "{words:?} computes another result than lld's build of Xalan"
        );
        Ok(())
    }
}
