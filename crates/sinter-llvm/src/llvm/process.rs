//! What LLVM keeps for the whole process.

use std::ffi::{CStr, CString, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use llvm_sys::error_handling::{LLVMEnablePrettyStackTrace, LLVMInstallFatalErrorHandler};
use sinter_job::SymbolTable;
use sinter_job::protocol::EXIT_OUT_OF_MEMORY;

use super::printable;
use super::shim::{self, Text, checked};
use crate::Result;

static ON_FATAL_ERROR: OnceLock<fn(String) -> !> = OnceLock::new();

pub fn handle_fatal_errors(on_fatal_error: fn(String) -> !) {
    extern "C" fn handle(message: *const c_char) {
        // SAFETY: LLVM passes a terminated string.
        let message = printable(unsafe { CStr::from_ptr(message) }.to_bytes());
        ON_FATAL_ERROR.wait()(message)
    }
    ON_FATAL_ERROR.get_or_init(|| on_fatal_error);
    shim::sinter_exit_when_out_of_memory(EXIT_OUT_OF_MEMORY);
    // SAFETY: only one thread uses LLVM.
    unsafe { LLVMInstallFatalErrorHandler(Some(handle)) }
}

/// After this, a crash prints the pass and the function that LLVM was working on.
pub fn initialize(on_fatal_error: fn(String) -> !) {
    handle_fatal_errors(on_fatal_error);
    // SAFETY: these take no pointers, and only one thread uses LLVM.
    unsafe {
        LLVMEnablePrettyStackTrace();
        shim::sinter_initialize_targets();
    }
}

/// Loads the plugins and parses LLVM's options, which can happen only once.
pub fn configure(plugins: &[OsString], arguments: &[OsString]) -> Result<()> {
    static CONFIGURED: OnceLock<(Vec<OsString>, Result<()>)> = OnceLock::new();
    let (first, result) =
        CONFIGURED.get_or_init(|| (arguments.to_vec(), parse(plugins, arguments)));
    if first != arguments {
        return Err("one worker cannot run Jobs with different -mllvm options".to_owned());
    }
    result.clone()
}

fn parse(plugins: &[OsString], arguments: &[OsString]) -> Result<()> {
    for plugin in plugins {
        // SAFETY: the path outlives the call.
        checked(|error| unsafe { shim::sinter_load_plugin(Text::path(Some(plugin)), error) })?;
    }
    let mut pointers = vec![c"-mllvm".as_ptr()];
    for argument in arguments {
        let argument = CString::new(argument.as_bytes()).map_err(|cause| cause.to_string())?;
        pointers.push(argument.into_raw());
    }
    // SAFETY: the strings are terminated and never freed, so LLVM may keep them.
    checked(|error| unsafe {
        shim::sinter_parse_options(pointers.len() as _, pointers.as_ptr(), error)
    })
}

pub fn print_timers() {
    shim::sinter_print_timers();
}

/// Runs `work`, and returns LLVM's time trace of it if there is a granularity.
pub fn with_time_trace<T>(granularity: Option<u32>, work: impl FnOnce() -> T) -> (T, Vec<u8>) {
    let Some(granularity) = granularity else {
        return (work(), Vec::new());
    };
    let mut json = Vec::new();
    // SAFETY: no other trace is running, since this function ends each one that it starts.
    unsafe { shim::sinter_start_time_trace(granularity) };
    let result = work();
    // SAFETY: the trace was started above, and `json` outlives the call.
    unsafe { shim::sinter_finish_time_trace(&raw mut json) };
    (result, json)
}

/// Runs `work`, and returns LLVM's statistics of it if they are wanted.
pub fn with_statistics<T>(wanted: bool, work: impl FnOnce() -> T) -> (T, Vec<u8>) {
    if !wanted {
        return (work(), Vec::new());
    }
    let mut json = Vec::new();
    shim::sinter_start_statistics();
    let result = work();
    // SAFETY: `json` outlives the call.
    unsafe { shim::sinter_finish_statistics(&raw mut json) };
    (result, json)
}

pub fn symbol_table(name: &str, bitcode: &[u8]) -> Result<SymbolTable> {
    let (mut symtab, mut strtab) = (Vec::new(), Vec::new());
    let (bitcode, name) = (Text::new(bitcode), Text::new(name));
    // SAFETY: all arguments outlive the call.
    checked(|error| unsafe {
        shim::sinter_symbol_table(bitcode, name, &raw mut symtab, &raw mut strtab, error)
    })?;
    Ok(SymbolTable { symtab, strtab })
}

/// Ends the process without running LLVM's destructors, under which another thread may be working.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: it takes no pointers and doesn't return.
    unsafe { libc::_exit(status) }
}
