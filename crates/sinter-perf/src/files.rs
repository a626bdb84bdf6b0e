//! The files that a recording names, and which files on disk they are.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::binary::Binary;

pub type FileId = usize;

enum State {
    /// No stack has reached it.
    Untouched,
    Imported(Binary),
    /// It serves only to unwind stacks.
    Foreign(Binary),
    Unusable(String),
}

pub struct File {
    path: PathBuf,
    /// Empty if the recording has none for it.
    build_id: Vec<u8>,
    state: State,
    /// The samples that were taken in it.
    pub ticks: u64,
}

pub struct Files {
    chosen: Vec<Binary>,
    files: Vec<File>,
    ids: HashMap<(Vec<u8>, Vec<u8>), FileId>,
}

fn hex(id: &[u8]) -> String {
    match id {
        [] => "none".into(),
        _ => id.iter().map(|byte| format!("{byte:02x}")).collect(),
    }
}

impl File {
    pub fn imported(&self) -> Option<&Binary> {
        match &self.state {
            State::Imported(binary) => Some(binary),
            _ => None,
        }
    }

    pub fn binary(&self) -> Option<&Binary> {
        match &self.state {
            State::Imported(binary) | State::Foreign(binary) => Some(binary),
            _ => None,
        }
    }

    fn is_namesake(&self, binary: &Binary) -> bool {
        self.path.file_name() == binary.path.file_name()
    }

    fn is(&self, binary: &Binary) -> bool {
        match &self.build_id[..] {
            [] => self.is_namesake(binary),
            id => binary.has_build_id(id),
        }
    }

    fn mismatch(&self, binary: &Binary) -> String {
        format!(
            "{} is not the build that was recorded: its build ID is {}, and not {}; name that \
             build after the recording",
            binary.path.display(),
            hex(&binary.build_id),
            hex(&self.build_id)
        )
    }

    /// The kernel gives other names to memory that is no file's.
    fn is_on_disk(&self) -> bool {
        self.path.is_absolute() && !self.path.as_os_str().as_bytes().starts_with(b"//")
    }
}

impl Files {
    pub fn new(chosen: &[PathBuf]) -> Result<Self> {
        let open = |path: &PathBuf| {
            Binary::open(path).with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(Self {
            chosen: chosen.iter().map(open).collect::<Result<_>>()?,
            files: Vec::new(),
            ids: HashMap::new(),
        })
    }

    pub fn id(&mut self, path: &[u8], build_id: &[u8]) -> FileId {
        *self
            .ids
            .entry((path.into(), build_id.into()))
            .or_insert_with(|| {
                self.files.push(File {
                    path: OsStr::from_bytes(path).into(),
                    build_id: build_id.into(),
                    state: State::Untouched,
                    ticks: 0,
                });
                self.files.len() - 1
            })
    }

    pub fn get(&self, id: FileId) -> &File {
        &self.files[id]
    }

    pub fn all(&self) -> impl Iterator<Item = &File> {
        self.files.iter()
    }

    /// Looks for the file on disk, the first time.
    pub fn touch(&mut self, id: FileId) -> Result<&mut File> {
        if let State::Untouched = self.files[id].state {
            self.files[id].state = self.find(&self.files[id])?;
        }
        Ok(&mut self.files[id])
    }

    fn find(&self, file: &File) -> Result<State> {
        if let Some(binary) = self.chosen.iter().find(|binary| file.is(binary)) {
            return Ok(State::Imported(binary.clone()));
        }
        if !file.is_on_disk() {
            return Ok(State::Unusable("not a file".into()));
        }
        let binary = match Binary::open(&file.path) {
            Ok(binary) => binary,
            Err(error) => return Ok(State::Unusable(format!("{error:#}"))),
        };
        let is_wanted = binary.is_linked_by_sinter && self.chosen.is_empty();
        Ok(match (file.is(&binary), is_wanted) {
            (true, true) => State::Imported(binary),
            (true, false) => State::Foreign(binary),
            (false, true) => bail!(file.mismatch(&binary)),
            (false, false) => State::Unusable("it has changed since".into()),
        })
    }

    pub fn ensure_chosen_ran(&self) -> Result<()> {
        for binary in &self.chosen {
            let reached = || {
                self.all()
                    .filter(|file| !matches!(file.state, State::Untouched))
            };
            if reached().any(|file| file.is(binary)) {
                continue;
            }
            if let Some(namesake) = reached().find(|file| file.is_namesake(binary)) {
                bail!(namesake.mismatch(binary));
            }
            let (name, id) = (binary.path.display(), hex(&binary.build_id));
            bail!(
                "no sample is in {name}, whose build ID is {id}{}",
                self.busiest()
            );
        }
        Ok(())
    }

    pub fn warnings(&self) -> Vec<String> {
        let imported = self.all().filter(|file| file.imported().is_some());
        let imported: u64 = imported.map(|file| file.ticks).sum();
        let warning = |file: &File| match &file.state {
            State::Imported(binary) if file.build_id.is_empty() => Some(format!(
                "{}: the recording has no build ID for it, so it may not be the build that ran; \
                 link with --build-id, and record without -B",
                binary.path.display()
            )),
            State::Unusable(why) if file.is_on_disk() && self.chosen.is_empty() => Some(format!(
                "{}: its samples are left out: {why}",
                file.path.display()
            )),
            State::Foreign(_) if file.ticks > imported && self.chosen.is_empty() => Some(format!(
                "{}: its {} samples are left out, since nothing says that Sinter linked it; if it \
                 was stripped, name the whole file after the recording",
                file.path.display(),
                file.ticks
            )),
            _ => None,
        };
        self.all()
            .filter(|file| file.ticks > 0)
            .filter_map(warning)
            .collect()
    }

    /// The end of a sentence that says where the samples are.
    pub fn busiest(&self) -> String {
        let mut files: Vec<_> = self.all().filter(|file| file.ticks > 0).collect();
        files.sort_by_key(|file| Reverse(file.ticks));
        let describe = |file: &&File| format!("\n  {} in {}", file.ticks, file.path.display());
        let list: String = files.iter().take(5).map(describe).collect();
        if list.is_empty() {
            list
        } else {
            format!("; the recording has{list}")
        }
    }
}
