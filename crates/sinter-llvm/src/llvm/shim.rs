//! The declarations of `shim/`. Structures match their C++ namesakes field for field.

use std::ffi::{OsString, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;

use llvm_sys::LLVMDiagnosticHandler;
use llvm_sys::prelude::{LLVMContextRef, LLVMModuleRef};
use llvm_sys::target_machine::LLVMTargetMachineRef;

use crate::Result;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text<'a> {
    data: *const u8,
    size: usize,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> Text<'a> {
    pub fn new(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        let bytes = bytes.as_ref();
        Text {
            data: bytes.as_ptr(),
            size: bytes.len(),
            borrow: PhantomData,
        }
    }

    pub fn bytes(self) -> &'a [u8] {
        match self.size {
            0 => &[],
            // SAFETY: these are the bytes that it was made from, here or in the shim.
            size => unsafe { std::slice::from_raw_parts(self.data, size) },
        }
    }

    /// Empty for `None`.
    pub fn path(path: Option<&'a OsString>) -> Self {
        Text::new(path.map_or(&[][..], |path| path.as_bytes()))
    }
}

/// C++ sees only a pointer, which it hands back to [`sinter_append`].
type Bytes = *mut Vec<u8>;

#[unsafe(no_mangle)]
unsafe extern "C" fn sinter_append(to: Bytes, data: *const u8, size: usize) {
    if size > 0 {
        // SAFETY: the shim passes a vector that Rust lent it, and `size` readable bytes.
        unsafe { (*to).extend_from_slice(std::slice::from_raw_parts(data, size)) }
    }
}

/// Calls a function of the shim that fails by appending to its last argument.
pub fn checked<T>(call: impl FnOnce(Bytes) -> T) -> Result<T> {
    let mut error = Vec::new();
    let value = call(&raw mut error);
    if error.is_empty() {
        Ok(value)
    } else {
        Err(super::printable(&error))
    }
}

#[repr(C)]
pub struct MachineSettings<'a> {
    pub cpu: Text<'a>,
    pub block_list: Text<'a>,
    pub dwo_path: Text<'a>,
    pub level: u8,
    pub pic: bool,
    pub pic_from_module: bool,
    pub function_sections: bool,
    pub data_sections: bool,
    pub all_block_sections: bool,
    pub block_address_map: bool,
    pub unique_block_section_names: bool,
    pub assembly: bool,
}

#[repr(C)]
pub struct PipelineSettings<'a> {
    pub passes: Text<'a>,
    pub alias_analyses: Text<'a>,
    pub sample_profile: Text<'a>,
    pub cs_profile: Text<'a>,
    pub plugins: *const Text<'a>,
    pub plugin_count: usize,
    pub level: u8,
    pub cs_generate: bool,
    pub warn_mismatch: bool,
    pub instrument: bool,
    pub log_passes: bool,
}

#[expect(improper_ctypes, reason = "C++ never looks inside `Bytes`")]
unsafe extern "C" {
    pub safe fn sinter_exit_when_out_of_memory(status: c_int);
    pub fn sinter_initialize_targets();
    pub fn sinter_parse_options(count: c_int, arguments: *const *const c_char, error: Bytes);
    pub fn sinter_load_plugin(path: Text, error: Bytes);
    pub safe fn sinter_print_timers();

    pub fn sinter_retain(module: LLVMModuleRef, names: *const Text, count: usize);
    pub fn sinter_find_library_calls(
        module: LLVMModuleRef,
        names: *const Text,
        count: usize,
        found: *mut bool,
    );
    pub fn sinter_reread(
        context: LLVMContextRef,
        file: Text,
        name: Text,
        upgraded: Bytes,
        error: Bytes,
    );
    pub fn sinter_symbol_table(file: Text, name: Text, symtab: Bytes, strtab: Bytes, error: Bytes);

    pub fn sinter_handle_diagnostics(
        context: LLVMContextRef,
        handler: LLVMDiagnosticHandler,
        state: *mut c_void,
    );
    pub fn sinter_start_remarks(
        context: LLVMContextRef,
        passes: Text,
        format: Text,
        with_hotness: bool,
        threshold: Option<&u64>,
        remarks: Bytes,
        error: Bytes,
    );
    pub fn sinter_finish_remarks(context: LLVMContextRef);
    pub fn sinter_start_time_trace(granularity: c_uint);
    pub fn sinter_finish_time_trace(json: Bytes);
    pub safe fn sinter_start_statistics();
    pub fn sinter_finish_statistics(json: Bytes);

    pub fn sinter_create_machine(
        module: LLVMModuleRef,
        settings: &MachineSettings,
        error: Bytes,
    ) -> LLVMTargetMachineRef;
    pub fn sinter_split_cold_code(machine: LLVMTargetMachineRef);
    pub fn sinter_generate_code(
        module: LLVMModuleRef,
        machine: LLVMTargetMachineRef,
        assembly: bool,
        locator: &mut crate::varloc::Locator,
        sharer: Option<&mut crate::pages::Sharer>,
        object: Bytes,
        dwo: Bytes,
        error: Bytes,
    );

    pub fn sinter_optimize(
        module: LLVMModuleRef,
        machine: LLVMTargetMachineRef,
        settings: &PipelineSettings,
        error: Bytes,
    );
    pub fn sinter_settle_visibility(module: LLVMModuleRef, whole_program_visibility: bool);
}
