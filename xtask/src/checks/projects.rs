//! Builds real projects by changing only their flags, and runs their own test suites.

use anyhow::{Result, ensure};
use sinter_testkit::{Run, path_with};
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use crate::inputs::{Inputs, Location};
use crate::sinter::{self, Choice, Sinter};
use crate::{setup, tools};

/// The options of `cargo xtask projects`.
#[derive(clap::Args)]
pub struct Options {
    /// The projects to build [default: all]
    #[arg(value_parser = PROJECTS.map(|project| project.package))]
    names: Vec<String>,
    /// Links with lld instead, to see whether a failure is Sinter's
    #[arg(long)]
    lld: bool,
    #[command(flatten)]
    sinter: Choice,
    #[command(flatten)]
    location: Location,
}

struct Project {
    /// Debian's source package.
    package: &'static str,
    about: &'static str,
    /// Runs once, in the fetched sources.
    prepare: &'static str,
    /// Builds and tests, with `CC`, `CXX` and `LDFLAGS` set.
    script: &'static str,
    /// What Sinter must have optimized.
    product: &'static str,
}

const PROJECTS: [Project; 5] = [
    Project {
        package: "zlib",
        about: "make, full LTO, an archive and a shared library with a version script",
        prepare: "",
        // Its version script names a symbol that doesn't exist, which lld refuses by default.
        script: "export LDFLAGS=\"$LDFLAGS -Wl,--undefined-version\"
            CFLAGS='-O2 -g -flto' AR=llvm-ar RANLIB=llvm-ranlib ./configure
            make -j$(nproc) test",
        product: "libz.so",
    },
    Project {
        package: "cjson",
        about: "CMake, ThinLTO, two shared libraries",
        prepare: "",
        script: "cmake -B out -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo \
                -DCMAKE_POLICY_DEFAULT_CMP0069=NEW \
                -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON -DENABLE_CJSON_UTILS=ON \
                -DENABLE_CUSTOM_COMPILER_FLAGS=OFF
            ninja -C out
            ctest --test-dir out --output-on-failure --no-tests=error",
        product: "out/libcjson.so",
    },
    Project {
        package: "jansson",
        about: "Autotools with libtool, full LTO, a shared library",
        prepare: "autoreconf --install --force",
        // With glibc it would pass --default-symver, which lld lacks.
        script: "./configure --disable-static CFLAGS='-O2 -g -flto' NM=llvm-nm \
                ac_cv_have_decl___GLIBC__=no
            make -j$(nproc)
            make -j$(nproc) check",
        product: "src/.libs/libjansson.so",
    },
    Project {
        package: "libjsoncpp",
        about: "Meson, full LTO, C++ with exceptions that cross a shared library",
        prepare: "",
        script: "meson setup out --buildtype=debugoptimized -Db_lto=true
            meson test -C out --print-errorlogs --timeout-multiplier=0",
        product: "out/libjsoncpp.so",
    },
    Project {
        package: "pcre2",
        about: "CMake, ThinLTO, archives, a JIT compiler",
        prepare: "",
        script: "cmake -B out -G Ninja -DCMAKE_BUILD_TYPE=Release -DPCRE2_SUPPORT_JIT=ON \
                -DCMAKE_POLICY_DEFAULT_CMP0069=NEW \
                -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON
            ninja -C out
            ctest --test-dir out --output-on-failure --no-tests=error",
        product: "out/pcre2test",
    },
];

/// Builds and tests the chosen projects.
pub fn run(options: &Options) -> Result<()> {
    setup::for_projects()?;
    let inputs = Inputs::open(&options.location)?;
    let (linker, (path, _links)) = match options.lld {
        true => (
            "lld",
            (path_with([tools::llvm_dir()?]), tempfile::tempdir()?),
        ),
        false => ("sinter", Sinter::get(&options.sinter)?.search_path()?),
    };
    let mut failures = 0;
    for project in &PROJECTS {
        if !options.names.is_empty() && !options.names.iter().any(|name| name == project.package) {
            continue;
        }
        let dir = inputs
            .dir
            .join("projects")
            .join(linker)
            .join(project.package);
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        tools::copy_tree(&inputs.sources(project.package, project.prepare)?, &dir)?;
        match project.check(&dir, linker, &path) {
            Ok(()) => println!("{} passes its tests ({})", project.package, project.about),
            Err(error) => {
                println!("{} FAILS in {}: {error:#}", project.package, dir.display());
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of the projects failed");
    Ok(())
}

impl Project {
    fn check(&self, dir: &Path, linker: &str, path: &OsStr) -> Result<()> {
        let output = tools::shell(dir, self.script)?
            .env("PATH", path)
            .envs([("CC", "clang"), ("CXX", "clang++")])
            .env("LDFLAGS", format!("-fuse-ld={linker}"))
            .try_output()?;
        fs::write(
            dir.join("check.log"),
            [output.stdout, output.stderr].concat(),
        )?;
        match linker {
            "sinter" => sinter::check_stamp(&dir.join(self.product)),
            _ => Ok(()),
        }
    }
}
