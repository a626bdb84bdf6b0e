//! The daemons, and their configuration.

use anyhow::{Context, Result, ensure};
use sinter_testkit::Run;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};
use tempfile::TempDir;

use crate::files;

/// Slurm resolves no name, not even `localhost`, while 127.0.0.1 is the only address.
const NETWORK: &str = "hostname localhost; ip link set lo up; ip address add 127.0.0.2/8 dev lo";

const DAEMONS: [&str; 3] = ["munged", "slurmctld-wlm", "slurmd-wlm"];

/// Dropping it stops the daemons and removes their state.
pub struct Cluster {
    variables: Vec<(&'static str, OsString)>,
    daemons: Vec<Child>,
    state: TempDir,
}

impl Cluster {
    /// Returns once the node takes jobs. Commands search Slurm's folders and then `path`.
    pub fn start(unpacked: &Path, path: &OsStr) -> Result<Cluster> {
        ensure!(
            std::os::unix::process::parent_id() == 1,
            "the cluster must have its own namespaces"
        );
        let state = tempfile::tempdir()?;
        let dir = state.path().to_owned();
        let plugins = unpacked.join(format!("usr/lib/{}-linux-gnu/slurm-wlm", env::consts::ARCH));
        fs::write(dir.join("slurm.conf"), configuration(&dir, &plugins)?)?;
        fs::create_dir(dir.join("node"))?;
        let programs = ["usr/bin", "usr/sbin"].map(|folder| unpacked.join(folder));
        let path = env::join_paths(programs.into_iter().chain(env::split_paths(path)))?;
        let mut cluster = Cluster {
            variables: vec![
                ("PATH", path),
                ("LD_LIBRARY_PATH", plugins.into()),
                ("SLURM_CONF", dir.join("slurm.conf").into()),
            ],
            daemons: Vec::new(),
            state,
        };
        cluster.command("sh").args(["-ec", NETWORK]).try_run()?;

        let key = files::flag("--keyfile=", &dir.join("key"));
        cluster.command("mungekey").arg(key).try_run()?;
        let mut munge: Vec<OsString> = vec!["--foreground".into(), "--force".into()];
        for (option, name) in [
            ("--key-file=", "key"),
            ("--socket=", "munge"),
            ("--pid-file=", "munge.pid"),
            ("--seed-file=", "munge.seed"),
        ] {
            munge.push(files::flag(option, &dir.join(name)));
        }
        cluster.add_daemon(DAEMONS[0], &munge)?;
        wait_until("munge is ready", || Ok(dir.join("munge").exists()))?;
        cluster.add_daemon(DAEMONS[1], &["-D".into()])?;
        let step = unpacked.join("usr/sbin/slurmstepd-wlm");
        cluster.add_daemon(DAEMONS[2], &["-D".into(), "-d".into(), step.into()])?;
        let is_idle = || {
            let mut sinfo = cluster.command("sinfo");
            let states = sinfo.args(["--noheader", "--format=%T"]).try_run();
            Ok(states.is_ok_and(|states| states.trim() == "idle"))
        };
        wait_until("the node is idle", is_idle).inspect_err(|_| cluster.print_logs())?;
        Ok(cluster)
    }

    /// A command that reaches this cluster.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Shows what the daemons have said.
    pub fn print_logs(&self) {
        for daemon in DAEMONS {
            let log = files::read(&self.log(daemon)).unwrap_or_default();
            eprintln!("--- {daemon}\n{log}");
        }
    }

    fn add_daemon(&mut self, name: &str, arguments: &[OsString]) -> Result<()> {
        let log = File::create(self.log(name))?;
        let mut command = self.command(name);
        command.args(arguments).stdout(log.try_clone()?).stderr(log);
        let daemon = command
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        self.daemons.push(daemon);
        Ok(())
    }

    fn log(&self, daemon: &str) -> PathBuf {
        self.state.path().join(format!("{daemon}.log"))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill();
            let _ = daemon.wait();
        }
    }
}

fn configuration(state: &Path, plugins: &Path) -> Result<String> {
    let cpus = thread::available_parallelism()?;
    let (state, plugins) = (state.display(), plugins.display());
    Ok(format!(
        r#"ClusterName=sinter
SlurmctldHost=localhost
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo="socket={state}/munge"
PluginDir="{plugins}"
StateSaveLocation="{state}/controller"
SlurmdSpoolDir="{state}/node"
SlurmctldPidFile="{state}/controller.pid"
SlurmdPidFile="{state}/node.pid"
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName=localhost CPUs={cpus}
PartitionName=main Nodes=localhost Default=YES
"#
    ))
}

/// Waits for something that takes seconds at most.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds()? {
        ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
