//! Starts a Slurm cluster of one node, links on it, and stops it.
//!
//! Debian's packages are unpacked, not installed, so the system gets no service, user or key. The
//! cluster has its own namespaces: its only network is a loopback, and when the first process
//! ends, however that happens, the kernel ends all others.

mod checks;
mod cluster;

use anyhow::Result;
use sinter_testkit::Run;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::sinter::{Choice, Sinter};
use crate::{files, setup, tools};
use cluster::Cluster;

const PACKAGES: &str = "munge slurm-wlm-basic-plugins slurm-client slurmctld slurmd";

/// The options of `cargo xtask slurm`.
#[derive(clap::Args)]
pub struct Options {
    /// Runs this beside the cluster instead of the checks, with Slurm and Sinter on PATH
    #[arg(last = true)]
    command: Vec<OsString>,
    /// The unpacked packages, for the run inside the namespaces
    #[arg(long, hide = true)]
    unpacked: Option<PathBuf>,
    #[command(flatten)]
    sinter: Choice,
}

/// Runs the checks, or the user's command.
pub fn run(options: &Options) -> Result<()> {
    let Some(unpacked) = &options.unpacked else {
        return enter_namespaces(options);
    };
    let (path, _links) = Sinter::get(&options.sinter)?.search_path()?;
    let cluster = Cluster::start(unpacked, &path)?;
    match options.command.split_first() {
        Some((program, arguments)) => tools::show(cluster.command(program).args(arguments)),
        None => checks::run(&cluster).inspect_err(|_| cluster.print_logs()),
    }
}

fn enter_namespaces(options: &Options) -> Result<()> {
    setup::for_slurm()?;
    let sinter = Sinter::get(&options.sinter)?;
    let unpacked = files::once(files::target()?.join("slurm"), |dir| {
        let mut apt = Command::new("apt-get");
        apt.arg("download").args(PACKAGES.split(' '));
        apt.current_dir(dir).try_run()?;
        for package in files::with_extension(dir, "deb")? {
            let mut dpkg = Command::new("dpkg-deb");
            dpkg.arg("--extract").arg(package).arg(dir).try_run()?;
        }
        Ok(())
    })?;
    let mut xtask = tools::isolated(&["--net", "--uts", "--mount-proc"], r#""$@"; exit"#)?;
    xtask.arg(std::env::current_exe()?).arg("slurm");
    xtask.arg("--unpacked").arg(unpacked);
    xtask.arg("--bin-dir").arg(sinter.path().with_file_name(""));
    tools::show(xtask.arg("--").args(&options.command))
}
