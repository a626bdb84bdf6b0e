//! A target machine, and the two things that need one: optimizing and generating code.

use std::ffi::OsString;

use llvm_sys::target_machine::{LLVMDisposeTargetMachine, LLVMTargetMachineRef};
use sinter_job::{BlockSections, Emit, Options, Relocation};

use super::Module;
use super::shim::{self, MachineSettings, PipelineSettings, Text, checked};
use crate::Result;
use crate::pages::Sharer;
use crate::varloc::Locator;

pub struct Machine<'a> {
    pub(super) raw: LLVMTargetMachineRef,
    options: &'a Options,
}

impl<'a> Machine<'a> {
    /// [`configure`](super::process::configure) must have run.
    pub fn new(
        module: &mut Module,
        options: &'a Options,
        dwo_path: Option<&OsString>,
    ) -> Result<Self> {
        let settings = MachineSettings {
            cpu: Text::new(&options.cpu),
            block_list: Text::path(match &options.block_sections {
                BlockSections::List(path) => Some(path),
                BlockSections::None | BlockSections::All => None,
            }),
            dwo_path: Text::path(dwo_path),
            level: options
                .codegen_level
                .unwrap_or(options.opt_level.max(2))
                .min(3),
            pic: options.relocation == Relocation::Pic,
            pic_from_module: options.relocation == Relocation::FromModule,
            function_sections: options.function_sections,
            data_sections: options.data_sections,
            all_block_sections: options.block_sections == BlockSections::All,
            block_address_map: options.block_address_map,
            unique_block_section_names: options.unique_block_section_names,
            assembly: options.emit == Emit::Assembly,
        };
        // SAFETY: the module is live, and the shim copies what it keeps of the settings.
        let raw =
            checked(|error| unsafe { shim::sinter_create_machine(module.raw, &settings, error) })?;
        Ok(Machine { raw, options })
    }

    /// Moves the blocks that a profile never saw run to sections of their own.
    pub fn split_cold_code(&self) {
        // SAFETY: the machine is live, and nothing is using it.
        unsafe { shim::sinter_split_cold_code(self.raw) }
    }

    /// `instrument` lets options such as `-print-after` and `-opt-bisect-limit` see each pass.
    pub fn optimize(&self, module: &mut Module, passes: &str, instrument: bool) -> Result<()> {
        let options = self.options;
        let plugins: Vec<Text> = options
            .pass_plugins
            .iter()
            .map(Some)
            .map(Text::path)
            .collect();
        let settings = PipelineSettings {
            passes: Text::new(passes),
            alias_analyses: Text::new(options.alias_analyses.as_deref().unwrap_or_default()),
            sample_profile: Text::path(options.sample_profile.as_ref()),
            cs_profile: Text::path(options.cs_profile.as_ref()),
            plugins: plugins.as_ptr(),
            plugin_count: plugins.len(),
            level: options.opt_level,
            cs_generate: options.cs_profile_generate,
            warn_mismatch: options.pgo_warn_mismatch,
            instrument,
            log_passes: options.debug_pass_manager,
        };
        // SAFETY: the module, the machine and the settings outlive the call.
        checked(|error| unsafe { shim::sinter_optimize(module.raw, self.raw, &settings, error) })?;
        module.context.check()
    }

    /// Returns the object or assembly, and the split debug info.
    pub fn generate_code(
        &self,
        module: Module,
        locator: &mut Locator,
        sharer: Option<&mut Sharer>,
    ) -> Result<(Vec<u8>, Vec<u8>)> {
        let (mut object, mut dwo) = (Vec::new(), Vec::new());
        let assembly = self.options.emit == Emit::Assembly;
        // SAFETY: all arguments outlive the call.
        checked(|error| unsafe {
            shim::sinter_generate_code(
                module.raw,
                self.raw,
                assembly,
                locator,
                sharer,
                &raw mut object,
                &raw mut dwo,
                error,
            );
        })?;
        module.context.check()?;
        Ok((object, dwo))
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing that used the machine outlives the call in which it did.
        unsafe { LLVMDisposeTargetMachine(self.raw) }
    }
}
