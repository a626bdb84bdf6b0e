//! Makes a shared library of bitcode that the program passes to `dlopen`.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::inputs::Inputs;
use super::native::System;
use crate::files::contents::Contents;
use crate::ld::lld;

pub struct Libraries {
    pub system: System,
    pub folder: PathBuf,
}

impl Libraries {
    /// `None` for what isn't bitcode. One file always gets one library, so it is loaded only once.
    pub fn compile(&self, path: &Path) -> Result<Option<PathBuf>> {
        let Some(file) = fs::metadata(path).ok().filter(|it| it.is_file()) else {
            return Ok(None);
        };
        let mut start = [0; 4];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
        if read.is_err() || !sinter_bitcode::is_bitcode(&start) {
            return Ok(None);
        }
        let identity = [
            file.dev(),
            file.ino(),
            file.mtime() as u64,
            file.mtime_nsec() as u64,
        ];
        let library = (self.folder).join(identity.map(|it| format!("{it:x}.")).concat() + "so");
        if !library.exists() {
            let (mut inputs, object) = (Inputs::default(), library.with_extension("o"));
            inputs.add(
                &path.canonicalize()?,
                Box::leak(Box::new(Contents::open(path)?)),
                0,
            )?;
            fs::write(&object, sinter_jit::compile_library(inputs.link()?)?)?;
            let (lld, words) = (lld::find(), self.system.library_words(&object, &library)?);
            let output = lld::command(&lld, &words)?
                .output()
                .with_context(|| lld::cannot_run(&lld))?;
            let said = String::from_utf8_lossy(&output.stderr);
            ensure!(
                library.exists(),
                "{}",
                said.lines().next().unwrap_or("lld failed")
            );
        }
        Ok(Some(library))
    }
}
