//! The options that send Jobs to other machines: lld's for DTLTO, and two of Sinter's.
//!
//! lld never sees these while it links the stubs, since its distributor is then our own.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sinter_job::remote::Distributor;

use super::args::Arg;
use super::scratch::{folder_of, lld_can_work_beside};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Remote {
    program: Option<PathBuf>,
    arguments: Vec<OsString>,
    compiler: Option<PathBuf>,
    compiler_start: Vec<OsString>,
    /// The first option that is meant for a remote clang, as it was spelled.
    ignored: Option<String>,
    /// All of lld's options among these.
    words: Vec<OsString>,
    pub folder: Option<PathBuf>,
    pub patience: Option<Duration>,
}

impl Remote {
    /// Returns whether the argument is one of lld's options for DTLTO.
    pub fn take(&mut self, arg: &Arg) -> bool {
        let path = || (!arg.value.is_empty()).then(|| PathBuf::from(&arg.value));
        match arg.name.as_str() {
            "thinlto-distributor" => self.program = path().map(locate),
            "thinlto-distributor-arg" => self.arguments.push(arg.value.clone()),
            "thinlto-remote-compiler" => self.compiler = path(),
            "thinlto-remote-compiler-prepend-arg" => self.compiler_start.push(arg.value.clone()),
            "thinlto-remote-compiler-arg" => _ = self.ignored.get_or_insert(arg.spelling()),
            _ => return false,
        }
        self.words.extend_from_slice(&arg.words);
        true
    }

    /// clang names itself as the remote compiler, unasked, and can't run a Job. In a toolchain
    /// that is one executable, its name is the first argument instead.
    fn compiler_is_clang(&self) -> bool {
        let is_clang = |word: &OsStr| {
            let name = Path::new(word).file_name().unwrap_or_default();
            name.to_string_lossy().contains("clang")
        };
        self.compiler.iter().any(|path| is_clang(path.as_ref()))
            || self.compiler_start.iter().any(|word| is_clang(word))
    }

    /// What lld gets of these options when it links alone: it can distribute only to clang.
    pub fn lld_words(&self) -> Vec<OsString> {
        let Some(program) = self.program.as_ref().filter(|_| self.compiler_is_clang()) else {
            return Vec::new();
        };
        // lld doesn't search for it.
        let found = OsString::from_iter(["--thinlto-distributor=".as_ref(), program.as_os_str()]);
        [&self.words[..], &[found]].concat()
    }

    pub fn warning(&self) -> Option<String> {
        if self.program.is_none() {
            let is_meant = self.folder.is_some() || self.patience.is_some();
            return is_meant
                .then(|| "no Job leaves this machine without --thinlto-distributor".into());
        }
        let option = self.ignored.as_ref()?;
        Some(format!(
            "{option} has no effect: a Job has the link's own options on every machine"
        ))
    }

    pub fn distributor(&self, output: &Path) -> Option<Distributor> {
        let program = self.program.clone()?;
        let (helper, helper_arguments) = match self.compiler_is_clang() {
            true => Default::default(),
            false => (self.compiler.clone(), self.compiler_start.clone()),
        };
        let beside = lld_can_work_beside(output).then(|| folder_of(output));
        Some(Distributor {
            program,
            arguments: self.arguments.clone(),
            helper,
            helper_arguments,
            folder: (self.folder.as_deref().or(beside))
                .unwrap_or(Path::new("."))
                .to_owned(),
            output: output.to_owned(),
            patience: self.patience.unwrap_or(DEFAULT_PATIENCE),
            to_json: |list| serde_json::to_vec_pretty(list).expect("the list is all text"),
        })
    }
}

/// Looks for a bare name on `PATH`, and then beside this executable, where `sinter-slurm` is.
fn locate(program: PathBuf) -> PathBuf {
    if program.file_name() != Some(program.as_os_str()) {
        return program;
    }
    let folders = env::var_os("PATH").unwrap_or_default();
    let ours = env::current_exe().map(|this| this.with_file_name(""));
    let mut paths = (env::split_paths(&folders).chain(ours)).map(|folder| folder.join(&program));
    paths.find(|path| path.is_file()).unwrap_or(program)
}
