//! Finds LLVM 22, or says what is wrong with what there is.
//!
//! `llvm-sys` could search too, but it takes later versions, whose C++ differs, and remembers a
//! failure even after LLVM is installed.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The variable that names LLVM's folder, as it does for `llvm-sys`.
pub const PREFIX: &str = "LLVM_SYS_221_PREFIX";

const NAMES: [&str; 3] = ["llvm-config-22", "llvm-config22", "llvm-config"];

/// The `llvm-config` of an LLVM that has all that the build needs.
pub struct Llvm(pub PathBuf);

impl Llvm {
    /// Looks under `prefix`, or else on `PATH`. The error has two lines.
    pub fn locate(prefix: Option<&Path>) -> Result<Llvm, String> {
        let folder = prefix.map(|prefix| prefix.join("bin")).unwrap_or_default();
        let mut problem = match prefix {
            Some(_) => format!("there is no llvm-config in {}", folder.display()),
            None => "there is no llvm-config-22 on PATH".to_owned(),
        };
        // The first name says most, so its problem is the one to stay.
        for llvm in NAMES.map(|name| Llvm(folder.join(name))).into_iter().rev() {
            let Some(version) = llvm.ask(&["--version"]) else {
                continue;
            };
            match llvm.lack(&version) {
                Some(lack) => problem = format!("{} {lack}", llvm.0.display()),
                None => return Ok(llvm),
            }
        }
        Err(format!(
            "Sinter needs LLVM 22, but {problem}\n\
             install llvm-22-dev, clang-22, lld-22 and g++ (Debian's names), or set {PREFIX} to \
             LLVM's folder; --no-default-features builds `sinter link` without LLVM"
        ))
    }

    fn lack(&self, version: &str) -> Option<String> {
        let headers = PathBuf::from(self.ask(&["--includedir"]).unwrap_or_default());
        if !version.starts_with("22.") {
            Some(format!("is of LLVM {version}"))
        } else if !headers.join("llvm/IR/Module.h").is_file() {
            Some(format!("has no headers in {}", headers.display()))
        } else if self.libraries().is_none() {
            Some("has no shared library".to_owned())
        } else {
            None
        }
    }

    /// The linker's flags for the shared library.
    pub fn libraries(&self) -> Option<String> {
        self.ask(&["--link-shared", "--libs"])
    }

    pub fn ask(&self, question: &[&str]) -> Option<String> {
        let answer = Command::new(&self.0).args(question).output().ok()?;
        let text = String::from_utf8(answer.stdout).ok()?;
        answer.status.success().then(|| text.trim().to_owned())
    }
}
