//! lld's command line for the image, which is what a compiler's driver would write.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sinter_jit::Objects;

const SYSTEM_DIRS: [&str; 6] = [
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/lib64",
    "/usr/lib",
];
const GCC_START_FILES: &str = "/usr/lib*/gcc/x86_64-*/*/crtbeginS.o";

/// Where libraries are looked for.
pub struct System {
    own: Vec<PathBuf>,
    dirs: Vec<PathBuf>,
}

impl System {
    pub fn new(own: &[PathBuf]) -> Result<Self> {
        let version = |file: &PathBuf| {
            let folder = file.parent()?.file_name()?.to_str()?;
            folder.split('.').next()?.parse::<u32>().ok()
        };
        let gcc = glob::glob(GCC_START_FILES)?.flatten().max_by_key(version);
        let mut dirs: Vec<PathBuf> = gcc
            .map(|file| file.with_file_name(""))
            .into_iter()
            .collect();
        dirs.extend(
            std::env::var_os("LIBRARY_PATH")
                .iter()
                .flat_map(std::env::split_paths),
        );
        dirs.extend(SYSTEM_DIRS.map(PathBuf::from));
        let own = own
            .iter()
            .map(std::path::absolute)
            .collect::<Result<_, _>>()?;
        Ok(Self { own, dirs })
    }

    fn file(&self, name: &str) -> Result<OsString> {
        let found = self
            .dirs
            .iter()
            .map(|dir| dir.join(name))
            .find(|path| path.is_file());
        found.map(Into::into).with_context(|| {
            format!("cannot find {name}: install the C library's and GCC's files for linking (libc6-dev and libgcc-dev on Debian), or set LIBRARY_PATH")
        })
    }

    /// `kind` makes an executable or a library. `inputs` come between the start and end files.
    fn words(
        &self,
        kind: &[&str],
        output: &Path,
        inputs: Vec<OsString>,
        may_be_cxx: bool,
    ) -> Result<Vec<OsString>> {
        let common = [
            "-m",
            "elf_x86_64",
            "--eh-frame-hdr",
            "--hash-style=gnu",
            "-O0",
            "--threads=1",
            "--no-demangle",
            "-o",
        ];
        let mut words: Vec<OsString> = kind.iter().chain(&common).map(Into::into).collect();
        words.push(output.into());
        for dir in &self.own {
            words.extend(["-L".into(), dir.into(), "-rpath".into(), dir.into()]);
        }
        words.extend(self.dirs.iter().flat_map(|dir| ["-L".into(), dir.into()]));
        words.extend([self.file("crti.o")?, self.file("crtbeginS.o")?]);
        words.extend(inputs);
        // Code that is yet to be compiled may call into the first two.
        words.extend(["-lm", "-l:libgcc_s.so.1", "--as-needed"].map(Into::into));
        // Reading its symbols takes lld a while.
        words.extend(self.file("libstdc++.so").ok().filter(|_| may_be_cxx));
        words.extend([
            "-lc".into(),
            "-lgcc".into(),
            self.file("crtendS.o")?,
            self.file("crtn.o")?,
        ]);
        Ok(words)
    }

    pub fn library_words(&self, object: &Path, library: &Path) -> Result<Vec<OsString>> {
        self.words(&["-shared"], library, vec![object.into()], true)
    }

    /// Writes the objects into the folder of `image`.
    pub fn image_words(
        &self,
        objects: Objects,
        natives: &[OsString],
        image: &Path,
    ) -> Result<Vec<OsString>> {
        let mut inputs = vec![self.file("Scrt1.o")?];
        for (end, bytes) in [("stubs.o", objects.stubs), ("data.o", objects.data)] {
            let path = image.with_added_extension(end);
            std::fs::write(&path, bytes)
                .with_context(|| format!("cannot write {}", path.display()))?;
            inputs.push(path.into());
        }
        // `-u` would make the references strong.
        let wanted = objects
            .wanted
            .into_iter()
            .filter(|name| !name.iter().any(|it| b"*?[\\".contains(it)));
        inputs
            .extend(wanted.flat_map(|name| ["--undefined-glob".into(), OsString::from_vec(name)]));
        inputs.extend(objects.exports_all.then(|| "--export-dynamic".into()));
        inputs.extend(
            objects
                .exports
                .iter()
                .map(|name| format!("--export-dynamic-symbol={name}").into()),
        );
        inputs.extend_from_slice(natives);
        self.words(
            &["-pie", "-dynamic-linker", "/lib64/ld-linux-x86-64.so.2"],
            image,
            inputs,
            objects.may_be_cxx,
        )
    }
}
