//! Links of the example on the cluster, and what happens to them when things go wrong.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sinter_testkit::Run;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use super::cluster::{Cluster, wait_until};
use crate::{demo, files};

const LINK: &str = "clang++ -O2 -flto=thin -fuse-ld=sinter main.o parse.o powers.o shapes.o \
    -Wl,--sinter-partition-size=30,--sinter-stats=stats.json";
const REMOTE: &str = "-fthinlto-distributor=sinter-slurm -o remote";

struct Checks<'a> {
    cluster: &'a Cluster,
    dir: &'a Path,
}

/// Runs all checks, and prints a line for each.
pub fn run(cluster: &Cluster) -> Result<()> {
    let dir = tempfile::Builder::new()
        .prefix("it's \"$odd\" ")
        .tempdir()?;
    let dir = dir.path();
    demo::copy_example(dir)?;
    let checks = Checks { cluster, dir };
    checks.run("clang++ -std=c++20 -O2 -g -flto=thin -c *.cpp")?;
    checks.run(&format!("{LINK} -o local"))?;
    demo::check_output(dir, &checks.run("./local")?)?;
    let jobs = checks.stats()?["count"].as_u64().unwrap_or(0);
    ensure!(jobs > 2, "the example has only {jobs} Jobs");

    checks.run(&format!(
        "{LINK} {REMOTE} -Xthinlto-distributor=--array-size=2"
    ))?;
    checks.expect("A link on the cluster", [jobs, 0, 0])?;

    let mut link = checks.start_held(&format!("{LINK} {REMOTE}"))?;
    checks.run("scancel $(squeue --noheader --array --format=%i | head -n 1)")?;
    checks.run("scontrol update PartitionName=main State=UP")?;
    ensure!(link.wait()?.success(), "the link failed");
    checks.expect("A Job that Slurm cancels runs again", [jobs, 1, 0])?;

    checks.run(&format!("{LINK} {REMOTE} -Wl,--sinter-use-lld"))?;
    demo::check_output(dir, &checks.run("./remote && rm remote")?)?;
    println!("lld's own ThinLTO runs on the cluster: ok");

    let mut link = checks.start_held(&format!("{LINK} {REMOTE}"))?;
    checks.run(&format!("kill -INT -{}", link.id()))?;
    ensure!(!link.wait()?.success(), "the link went on");
    checks.expect_nothing_left()?;
    println!("An interrupt cancels the cluster's jobs: ok");

    checks.run(&format!("{LINK} {REMOTE} -Wl,--sinter-remote-timeout=1"))?;
    checks.expect("Jobs that never start run locally", [jobs; 3])
}

impl Checks<'_> {
    fn shell(&self, script: &str) -> Command {
        let mut shell = self.cluster.command("sh");
        shell.current_dir(self.dir).args(["-ec", script]);
        shell
    }

    fn run(&self, script: &str) -> Result<String> {
        self.shell(script).try_run()
    }

    /// Stops the cluster from starting jobs, and returns when a link has submitted its own.
    fn start_held(&self, link: &str) -> Result<Child> {
        self.run("scontrol update PartitionName=main State=DOWN")?;
        let link = self.shell(link).process_group(0).spawn()?;
        wait_until("jobs are queued", || Ok(!self.is_queue_empty()?))?;
        Ok(link)
    }

    fn is_queue_empty(&self) -> Result<bool> {
        Ok(self.run("squeue --noheader")?.is_empty())
    }

    fn stats(&self) -> Result<Value> {
        let mut stats: Value = serde_json::from_slice(&fs::read(self.dir.join("stats.json"))?)?;
        Ok(stats["jobs"].take())
    }

    fn expect(&self, what: &str, [sent, retried, failed]: [u64; 3]) -> Result<()> {
        let counts = self.stats()?["remote"].take();
        let expected = json!({"sent": sent, "retried": retried, "failed": failed});
        ensure!(counts == expected, "{what}: {counts}, not {expected}");
        let (local, remote) = (self.dir.join("local"), self.dir.join("remote"));
        ensure!(
            files::are_equal(&local, &remote)?,
            "{what}: the file differs"
        );
        fs::remove_file(remote)?;
        self.expect_nothing_left()?;
        println!("{what}: ok, {sent} Jobs, and the file equals the local link's");
        Ok(())
    }

    fn expect_nothing_left(&self) -> Result<()> {
        wait_until("no job or temporary file is left", || {
            Ok(self.is_queue_empty()? && self.run("find . -name 'sinter-*'")?.is_empty())
        })
    }
}
