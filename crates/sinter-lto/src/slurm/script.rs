//! The batch script of one job array.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use shlex::bytes::{try_join, try_quote};
use sinter_job::remote::{Common, ListedJob};

/// The extensions of the files that a job leaves, under its number.
pub const LOG: &str = "log";
pub const STATUS: &str = "status";

/// Writes a script whose task N runs `jobs[N]` in this process's working folder. Its files get the
/// number `first + N`, and its status appears all at once.
pub fn write(
    folder: &Path,
    array: usize,
    first: usize,
    common: &Common,
    jobs: &[ListedJob],
) -> Result<PathBuf> {
    let quote = |path: &Path| try_quote(path.as_os_str().as_bytes()).map(Vec::from);
    let join = |words: &[String]| try_join(words.iter().map(String::as_bytes));
    let mut text = [
        &b"#!/bin/sh\nstart() {\ncd "[..],
        &quote(&env::current_dir()?)?,
        b" && exec ",
        &join(&common.args)?,
        b" \"$@\"\n}\njob=",
        &quote(folder)?,
        format!("/$(({first} + SLURM_ARRAY_TASK_ID))\ncase $SLURM_ARRAY_TASK_ID in\n").as_bytes(),
    ]
    .concat();
    for (task, job) in jobs.iter().enumerate() {
        text.extend(format!("{task}) set -- ").bytes());
        text.extend(join(&job.args)?);
        text.extend(b" ;;\n");
    }
    let end = format!(
        "esac\n(start \"$@\") >\"$job.{LOG}\" 2>&1\nstatus=$?\n\
         echo $status >\"$job\" && mv \"$job\" \"$job.{STATUS}\"\nexit $status\n"
    );
    text.extend(end.bytes());
    let path = folder.join(format!("array-{array}.sh"));
    fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
