//! Reads a profile, or a folder that training runs wrote into.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sinter_profile::training::protocol::{MAP_EXTENSION, RUN_EXTENSION};
use sinter_profile::training::{Map, Recovery, Run};
use sinter_profile::{Merger, Profile};

use crate::files::contents::Contents;

/// An error names the file at fault.
pub fn load(path: &Path) -> Result<Profile> {
    let runs = if path.is_dir() {
        runs_in(path).with_context(|| format!("cannot read {}", path.display()))?
    } else if is_run(path) {
        vec![path.to_owned()]
    } else {
        return Profile::from_bytes(&Contents::open(path)?).with_context(named(path));
    };
    ensure!(
        !runs.is_empty(),
        "{} holds no .{RUN_EXTENSION} file; run a program that was linked with \
         --sinter-profile-generate",
        path.display()
    );
    // A run's name starts with that of its map.
    let mut builds: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for run in runs {
        let name = run.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.split(['-', '.']).next().unwrap_or_default();
        let map = run.with_file_name(format!("{stem}.{MAP_EXTENSION}"));
        builds.entry(map).or_default().push(run);
    }
    let mut merger = Merger::default();
    for (map, runs) in &builds {
        merger
            .add(&recover(map, runs)?, 1)
            .with_context(named(map))?;
    }
    Ok(merger.finish())
}

fn named(path: &Path) -> impl Fn() -> String {
    || path.display().to_string()
}

fn is_run(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == RUN_EXTENSION)
}

fn runs_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths: Vec<PathBuf> = paths.collect::<std::io::Result<_>>()?;
    paths.retain(|path| is_run(path));
    paths.sort();
    Ok(paths)
}

fn recover(map_path: &Path, runs: &[PathBuf]) -> Result<Profile> {
    let bytes =
        Contents::open(map_path).with_context(|| format!("{} needs its map", runs[0].display()))?;
    let (map, id) = (
        Map::from_bytes(&bytes).with_context(named(map_path))?,
        Map::id(&bytes),
    );
    let mut recovery = Recovery::new(&map);
    for path in runs {
        let bytes = Contents::open(path)?;
        let run = Run::from_bytes(&bytes).with_context(named(path))?;
        ensure!(
            run.map_id == id,
            "{} is not from the build that {} describes",
            path.display(),
            map_path.display()
        );
        recovery.add(run).with_context(named(path))?;
    }
    Ok(recovery.finish())
}
