//! How each C and C++ benchmark program is compiled.

use anyhow::{Result, bail};
use serde::Deserialize;
use std::path::{Path, PathBuf};

use super::{Inputs, Program};
use crate::files;

/// The sources of a program, and what it takes to build them.
pub struct Recipe {
    pub root: PathBuf,
    /// Relative to `root`, in link order.
    pub sources: Vec<PathBuf>,
    pub flags: &'static str,
    pub libraries: &'static str,
}

const XALAN_SCRIPT: &str = "
    cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
        -DBUILD_SHARED_LIBS=OFF -Dtranscoder=default -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
        -DCMAKE_CXX_FLAGS=-fdelayed-template-parsing
    ninja -C build locale";
const XALAN_FLAGS: &str = "-std=gnu++14 -fdelayed-template-parsing -DXALAN_INMEM_MSG_LOADER=1
    -D_FILE_OFFSET_BITS=64 -D_THREAD_SAFE=1 -Isrc -Ibuild/src -Ibuild/src/xalanc/PlatformSupport
    -Ibuild/src/xalanc/NLS/include";
const XALAN_TARGETS: [&str; 3] = ["/xalanMsg.dir/", "/xalan-c.dir/", "/Xalan.dir/"];

const SPASS_SCRIPT: &str = "make iaparser.c iascanner.c tptpparser.c tptpscanner.c";
const SPASS: &str = "misc memory strings stack list clock vector hashmap symbol term context unify
    subst st clause sharing cmdline order kbo rpos subsumption condensing component defs ras eml
    description array foldfg cnf resolution renaming rules-inf rules-split rules-ur terminator
    rules-red rules-sort analyze graph sort doc-proof search flags dfg_diagnostic dfg_string_table
    dfg_token dfgparser dfglexer tptpparser tptpscanner iaparser iascanner proofcheck tableau
    closure partition table top";

const MAFFT: &str = "mtxutl io mltaln9 tddis constants partSalignmm Lalignmm rna Salignmm Dalignmm
    Falign MSalignmm Galign11 Lalign11 genalign11 MSalign11 suboptalign11 SAalignmm
    pairlocalalignmain pairlocalalign defs fft fftFunctions";

const SQLITE_SCRIPT: &str = "./configure --disable-tcl; make sqlite3.c";

const LUA_SCRIPT: &str =
    r#"echo '#define DEB_HOST_MULTIARCH "linux-gnu"' > src/lua5.4-deb-multiarch.h"#;
const LUA: &str = "lapi lauxlib lbaselib lcode lcorolib lctype ldblib ldebug ldo ldump lfunc lgc
    linit liolib llex lmathlib lmem loadlib lobject lopcodes loslib lparser lstate lstring lstrlib
    ltable ltablib ltm lua lundump lutf8lib lvm lzio";

const BZIP2: &str = "blocksort huffman crctable randtable compress decompress bzlib bzip2";

const TROFF_SCRIPT: &str = "
    ./configure CC=clang CXX=clang++ --without-x --with-doc=no
    make --old-file=Makefile defs.h src/roff/troff/majorminor.cpp src/libs/libgroff/version.cpp \
        font/devascii/DESC font/devascii/R font/devascii/I font/devascii/B font/devascii/BI";
const TROFF: &str = "dictionary div env input majorminor mtsm node number reg";
const LIBGROFF: &str = "assert cmap color cset curtime device errarg fatal filename font
    fontfile geometry glyphuni hypot invalid lineno macropath maxpathname new paper
    ptable relocate searchpath string strsave symbol unicode uniglyph uniuni version";
const LIBGROFF_C: &str = "getopt getopt1 iftoa itoa progname";

impl Inputs {
    /// Fetches a program's sources, and generates those that its own build would.
    pub fn recipe(&self, program: Program) -> Result<Recipe> {
        Ok(match program {
            Program::Xalan => {
                let root = self.sources("xalan", XALAN_SCRIPT)?;
                Recipe {
                    sources: xalan_sources(&root)?,
                    root,
                    flags: XALAN_FLAGS,
                    libraries: "-lxerces-c -lstdc++ -lm -lpthread",
                }
            }
            Program::Spass => Recipe {
                root: self.sources("spass", SPASS_SCRIPT)?,
                sources: c_files("", SPASS),
                flags: "-std=gnu99 -fcommon",
                libraries: "-lm",
            },
            Program::Mafft => Recipe {
                root: self.sources("mafft", "")?,
                sources: c_files("core/", MAFFT),
                flags: "-std=gnu99 -Denablemultithread",
                libraries: "-lm -lpthread",
            },
            Program::Sqlite => Recipe {
                root: self.sources("sqlite3", SQLITE_SCRIPT)?,
                sources: c_files("", "sqlite3 test/speedtest1"),
                flags: "-I. -DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION",
                libraries: "-lm",
            },
            Program::Lua => Recipe {
                root: self.sources("lua5.4", LUA_SCRIPT)?,
                sources: c_files("src/", LUA),
                // A fixed seed for its hash tables makes counts of instructions repeatable.
                flags: "-std=gnu99 -DLUA_USE_LINUX -Dluai_makeseed(L)=0",
                libraries: "-lm -ldl",
            },
            Program::Bzip2 => Recipe {
                root: self.sources("bzip2", "")?,
                sources: c_files("", BZIP2),
                flags: "-D_FILE_OFFSET_BITS=64",
                libraries: "",
            },
            Program::Troff => Recipe {
                root: self.sources("groff", TROFF_SCRIPT)?,
                sources: [
                    source_files("src/roff/troff/", TROFF, "cpp"),
                    source_files("src/libs/libgroff/", LIBGROFF, "cpp"),
                    c_files("src/libs/libgroff/", LIBGROFF_C),
                ]
                .concat(),
                flags: "-DHAVE_CONFIG_H -D__GETOPT_PREFIX=groff_ -I. -Isrc/include",
                libraries: "-lstdc++ -lm",
            },
            Program::Cmark => bail!("{program} is built by rustc, not clang"),
        })
    }
}

fn c_files(folder: &str, stems: &str) -> Vec<PathBuf> {
    source_files(folder, stems, "c")
}

fn source_files(folder: &str, stems: &str, extension: &str) -> Vec<PathBuf> {
    let stems = stems.split_whitespace();
    stems
        .map(|stem| format!("{folder}{stem}.{extension}").into())
        .collect()
}

fn xalan_sources(root: &Path) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Compilation {
        command: String,
        file: PathBuf,
    }
    let all = files::read(&root.join("build/compile_commands.json"))?;
    serde_json::from_str::<Vec<Compilation>>(&all)?
        .into_iter()
        .filter(|one| XALAN_TARGETS.iter().any(|dir| one.command.contains(dir)))
        .map(|one| Ok(one.file.strip_prefix(root)?.to_owned()))
        .collect()
}
