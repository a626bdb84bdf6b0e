//! What `--sinter-profile-generate` and `--sinter-profile-use` ask of the driver.

use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::{path, thread};

use anyhow::{Result, ensure};
use sinter_plan::{Share, TrainingOptions};
use sinter_profile::Profile;

use super::options::Options;
use super::say;

/// The profile is read while lld resolves symbols.
pub struct Loading(std::sync::Mutex<Receiver<Result<Profile>>>);

impl Loading {
    pub fn start(options: &Options) -> Self {
        let (sender, receiver) = channel();
        if let Some(path) = options.profile_use.clone() {
            thread::spawn(move || sender.send(crate::profile::load(&path)).is_ok());
        }
        Self(receiver.into())
    }

    pub fn wait(&self) -> Result<Option<Arc<Profile>>> {
        let receiver = self.0.lock().expect("its holders don't panic");
        Ok(receiver.recv().ok().transpose()?.map(Arc::new))
    }
}

pub fn training(options: &Options) -> Result<Option<TrainingOptions>> {
    let Some(folder) = &options.profile_generate else {
        return Ok(None);
    };
    ensure!(
        !options.has("relocatable"),
        "--sinter-profile-generate needs an executable or a shared library, not -r"
    );
    Ok(Some(TrainingOptions {
        folder: path::absolute(folder)?.into_os_string().into_vec(),
        is_library: options.has("shared"),
    }))
}

/// Says how much of the program the profile describes. If nothing, it is another program's.
pub fn report(options: &Options, share: Option<Share>) -> Result<()> {
    let Some(path) = options.profile_use.as_deref().map(path::Path::display) else {
        return Ok(());
    };
    let Some(share) = share else {
        anyhow::bail!("cannot read {path}");
    };
    let Share {
        matched_functions: matched,
        changed_functions: changed,
        unknown_functions: unknown,
        sampled,
    } = share;
    let all = matched + changed + unknown;
    ensure!(
        matched > 0 || all == 0,
        "{path} matches none of the {all} functions: it is the profile of another program, or \
         of one that was compiled with other options"
    );
    if !options.is_quiet() && all > 0 {
        // Rounding down keeps 100% for a perfect match.
        let percent = (1000 * matched / all) as f64 / 10.0;
        let message = format!(
            "{path} matches {matched} of {all} functions ({percent}%); {changed} changed, \
             {unknown} unknown"
        );
        say("note", &message);
        if let Some(it) = sampled {
            let message = format!(
                "{path} has {} samples, and {} in those functions: {} with a line, {} with a caller",
                it.samples, it.in_functions, it.at_lines, it.with_callers
            );
            say("note", &message);
        }
    }
    Ok(())
}
