//! The settings that all Jobs of a link share.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// lld's LTO configuration, with lld's defaults except for `verify_output`.
///
/// Paths are `OsString`s because those serialize even when they aren't UTF-8.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// `--lto-O`, 0 to 3.
    pub opt_level: u8,
    /// `--lto-CGO`, 0 to 3. `None` means `opt_level`, but at least 2.
    pub codegen_level: Option<u8>,
    /// `-plugin-opt=mcpu=`; empty for the target's default.
    pub cpu: String,
    /// `-mllvm -relocation-model` overrides it.
    pub relocation: Relocation,
    pub function_sections: bool,
    pub data_sections: bool,
    /// `-mllvm` values and every `-plugin-opt=-…`, in order.
    pub llvm_args: Vec<OsString>,
    pub emit: Emit,
    /// Added to each object's `.comment` section.
    pub ident: Option<String>,
    /// Runs LLVM's verifier first, since invalid IR can crash or hang the passes.
    pub verify_input: bool,
    /// Runs it after optimization too.
    pub verify_output: bool,
    /// The link has a profile of Sinter's.
    pub is_guided: bool,
    /// `-plugin-opt=dwo_dir=`: turns on split DWARF.
    pub dwo_dir: Option<OsString>,
    pub remarks: Option<Remarks>,
    /// `--lto-sample-profile`.
    pub sample_profile: Option<OsString>,
    /// `--lto-cs-profile-generate`.
    pub cs_profile_generate: bool,
    /// `--lto-cs-profile-file`: read, or written by the program under `cs_profile_generate`.
    pub cs_profile: Option<OsString>,
    /// `--lto-pgo-warn-mismatch`.
    pub pgo_warn_mismatch: bool,
    /// Fills [`Output::optimized_bitcode`](crate::Output::optimized_bitcode).
    pub save_temps: bool,
    /// Fills [`Output::time_trace`](crate::Output::time_trace), with this granularity in µs.
    pub time_trace: Option<u32>,
    /// Fills [`Output::statistics`](crate::Output::statistics).
    pub statistics: bool,
    /// `--load-pass-plugin`.
    pub pass_plugins: Vec<OsString>,
    /// `--lto-newpm-passes`: replaces the optimization pipeline.
    pub passes: Option<String>,
    /// `--lto-aa-pipeline`.
    pub alias_analyses: Option<String>,
    /// `--lto-debug-pass-manager`.
    pub debug_pass_manager: bool,
    /// `--lto-whole-program-visibility`. Only a whole-program Job makes use of it.
    pub whole_program_visibility: bool,
    /// `--lto-basic-block-sections`.
    pub block_sections: BlockSections,
    /// `--lto-basic-block-address-map`.
    pub block_address_map: bool,
    /// `--lto-unique-basic-block-section-names`.
    pub unique_block_section_names: bool,
    /// `--sinter-var-locations`.
    pub var_locations: VarLocations,
}

/// Who finds where source variables live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum VarLocations {
    #[default]
    Sinter,
    Llvm,
    /// As `Sinter`, but scopes are solved in a shuffled order and no block is ejected.
    Unejected,
    /// As `Sinter`, and the Job fails unless `Unejected` agrees and the checker confirms.
    Checked,
    /// Nobody: the baseline against which the others' costs are measured.
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Relocation {
    /// An executable at a fixed address.
    #[default]
    Static,
    /// `-pie` or `-shared`.
    Pic,
    /// `-r`: as the module's `PIC Level` flag says.
    FromModule,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Emit {
    #[default]
    Object,
    /// `--lto-emit-asm`.
    Assembly,
    /// `--lto-emit-llvm`: the optimized module.
    Bitcode,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum BlockSections {
    #[default]
    None,
    All,
    /// The blocks that this file lists.
    List(OsString),
}

/// lld's `--opt-remarks-*` options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remarks {
    /// A regular expression for the names of passes; empty for all.
    pub passes: String,
    /// `yaml` or `bitstream`; empty means `yaml`.
    pub format: String,
    pub with_hotness: bool,
    /// Leaves out colder remarks. `None` is `auto`: the profile's hot threshold.
    pub hotness_threshold: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            opt_level: 2,
            codegen_level: None,
            cpu: String::new(),
            relocation: Relocation::default(),
            function_sections: true,
            data_sections: true,
            llvm_args: Vec::new(),
            emit: Emit::default(),
            ident: None,
            verify_input: true,
            verify_output: false,
            is_guided: false,
            dwo_dir: None,
            remarks: None,
            sample_profile: None,
            cs_profile_generate: false,
            cs_profile: None,
            pgo_warn_mismatch: true,
            save_temps: false,
            time_trace: None,
            statistics: false,
            pass_plugins: Vec::new(),
            passes: None,
            alias_analyses: None,
            debug_pass_manager: false,
            whole_program_visibility: false,
            block_sections: BlockSections::default(),
            block_address_map: false,
            unique_block_section_names: false,
            var_locations: VarLocations::default(),
        }
    }
}

impl Options {
    /// Where the object of the link's Job number `index` says that its split debug info is.
    pub fn dwo_path(&self, index: usize) -> Option<PathBuf> {
        let folder = Path::new(self.dwo_dir.as_ref()?);
        Some(folder.join(format!("{index}.dwo")))
    }

    /// The files that a worker reads.
    pub(crate) fn input_files(&self) -> impl Iterator<Item = &Path> {
        let cs_profile = self.cs_profile.iter().filter(|_| !self.cs_profile_generate);
        let block_list = match &self.block_sections {
            BlockSections::List(path) => Some(path),
            BlockSections::None | BlockSections::All => None,
        };
        (self.sample_profile.iter())
            .chain(cs_profile)
            .chain(block_list)
            .chain(&self.pass_plugins)
            .map(Path::new)
            .chain(self.files_in_arguments())
    }

    /// Many of LLVM's options name a file to read, as `-name=FILE`, `-name FILE` or `@FILE`.
    fn files_in_arguments(&self) -> impl Iterator<Item = &Path> {
        let values = (self.llvm_args.iter()).filter_map(|argument| match argument.as_bytes() {
            option @ [b'-', ..] => option.splitn(2, |&byte| byte == b'=').nth(1),
            [b'@', file @ ..] | file => Some(file),
        });
        values
            .map(|value| Path::new(OsStr::from_bytes(value)))
            .filter(|path| path.is_file())
    }

    /// Whether the code is for whatever CPU a worker finds itself on.
    pub(crate) fn asks_the_cpu(&self) -> bool {
        (self.llvm_args.iter())
            .any(|word| word == "native" || word.as_bytes().ends_with(b"=native"))
    }

    /// Whether the user wants to watch LLVM work, which a cached result wouldn't show.
    pub(crate) fn observes_llvm(&self) -> bool {
        self.time_trace.is_some() || self.statistics || self.debug_pass_manager
    }
}
