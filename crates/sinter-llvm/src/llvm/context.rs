//! A context, the diagnostics that it collects, and the ways to read a module into it.

use std::cell::RefCell;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use llvm_sys::LLVMDiagnosticSeverity::*;
use llvm_sys::bit_reader::{LLVMGetBitcodeModuleInContext2, LLVMParseBitcodeInContext2};
use llvm_sys::core::*;
use llvm_sys::ir_reader::LLVMParseIRInContext2;
use llvm_sys::prelude::*;
use sinter_job::{Diagnostic, Remarks, Severity};

use super::shim::{self, Text, checked};
use super::{Module, printable, take_message};
use crate::Result;

pub struct Context {
    pub(super) raw: LLVMContextRef,
    // Boxed, since LLVM holds its address.
    log: Box<RefCell<Log>>,
}

#[derive(Default)]
struct Log {
    errors: Vec<String>,
    others: Vec<Diagnostic>,
}

extern "C" fn record(info: LLVMDiagnosticInfoRef, log: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the log that `Context::new` gave it.
    let (message, severity, log) = unsafe {
        let message = take_message(LLVMGetDiagInfoDescription(info));
        (
            printable(&message),
            LLVMGetDiagInfoSeverity(info),
            &*log.cast::<RefCell<Log>>(),
        )
    };
    let severity = match severity {
        LLVMDSError => return log.borrow_mut().errors.push(message),
        LLVMDSWarning => Severity::Warning,
        LLVMDSRemark | LLVMDSNote => Severity::Remark,
    };
    log.borrow_mut()
        .others
        .push(Diagnostic { severity, message });
}

/// A view of bytes that the caller keeps alive for as long as LLVM has it.
fn view(name: &str, bytes: &[u8]) -> LLVMMemoryBufferRef {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: LLVM copies the name, and doesn't read the bytes yet.
    unsafe {
        LLVMCreateMemoryBufferWithMemoryRange(bytes.as_ptr().cast(), bytes.len(), name.as_ptr(), 0)
    }
}

impl Context {
    pub fn new(keep_value_names: bool) -> Context {
        let log = Box::<RefCell<Log>>::default();
        // SAFETY: the log lives at this address until after the context is disposed of.
        let raw = unsafe {
            let raw = LLVMContextCreate();
            LLVMContextSetDiscardValueNames(raw, (!keep_value_names).into());
            shim::sinter_handle_diagnostics(raw, Some(record), (&raw const *log).cast_mut().cast());
            raw
        };
        Context { raw, log }
    }

    /// Fails if LLVM has reported errors since the last call.
    pub fn check(&self) -> Result<()> {
        let errors = std::mem::take(&mut self.log.borrow_mut().errors);
        if errors.is_empty() {
            Ok(())
        } else {
            Err(errors.join("\n"))
        }
    }

    pub fn take_diagnostics(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.log.borrow_mut().others)
    }

    pub fn parse_bitcode(&self, name: &str, bitcode: &[u8]) -> Result<Module<'_>> {
        let (buffer, mut raw) = (view(name, bitcode), null_mut());
        // SAFETY: a module that is read in full keeps no reference to its buffer.
        unsafe {
            LLVMParseBitcodeInContext2(self.raw, buffer, &mut raw);
            LLVMDisposeMemoryBuffer(buffer);
        }
        self.adopt(raw)
    }

    /// Reads no function's body, and so survives more than `parse_bitcode` does.
    pub fn parse_symbols<'a>(&'a self, name: &str, bitcode: &'a [u8]) -> Result<Module<'a>> {
        let mut raw = null_mut();
        // SAFETY: the module takes the buffer, and doesn't outlive its bytes.
        unsafe { LLVMGetBitcodeModuleInContext2(self.raw, view(name, bitcode), &mut raw) };
        self.adopt(raw)
    }

    pub fn parse_text(&self, name: &str, text: &[u8]) -> Result<Module<'_>> {
        // The lexer stops at a zero after the end.
        let terminated = [text, &[0]].concat();
        let buffer = view(name, &terminated[..text.len()]);
        let (mut raw, mut message) = (null_mut(), null_mut());
        // SAFETY: the module keeps no reference to the buffer, and the message is ours.
        let message = unsafe {
            LLVMParseIRInContext2(self.raw, buffer, &mut raw, &mut message);
            LLVMDisposeMemoryBuffer(buffer);
            take_message(message)
        };
        if raw.is_null() {
            Err(printable(&message))
        } else {
            self.adopt(raw)
        }
    }

    fn adopt(&self, raw: LLVMModuleRef) -> Result<Module<'_>> {
        let module = (!raw.is_null()).then_some(Module { raw, context: self });
        self.check()?;
        module.ok_or_else(|| "LLVM cannot read the module".to_owned())
    }

    /// Verifies every module of a bitcode file.
    pub fn verify_file(&self, name: &str, bitcode: &[u8]) -> Result<()> {
        self.reread(name, bitcode, None)
    }

    /// Writes every module of a bitcode file again.
    pub fn upgrade_file(&self, name: &str, bitcode: &[u8]) -> Result<Vec<u8>> {
        let mut upgraded = Vec::new();
        self.reread(name, bitcode, Some(&mut upgraded))?;
        Ok(upgraded)
    }

    fn reread(&self, name: &str, bitcode: &[u8], into: Option<&mut Vec<u8>>) -> Result<()> {
        let (bitcode, name) = (Text::new(bitcode), Text::new(name));
        let into = into.map_or(null_mut(), std::ptr::from_mut);
        // SAFETY: all arguments outlive the call.
        checked(|error| unsafe { shim::sinter_reread(self.raw, bitcode, name, into, error) })?;
        self.check()
    }

    /// Runs `work`, and returns its optimization remarks if they are wanted.
    pub fn with_remarks<T>(
        &self,
        wanted: Option<&Remarks>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Vec<u8>)> {
        let Some(wanted) = wanted else {
            return Ok((work()?, Vec::new()));
        };
        let mut remarks = Vec::new();
        let (passes, format) = (Text::new(&wanted.passes), Text::new(&wanted.format));
        let threshold = wanted.hotness_threshold.as_ref();
        // SAFETY: LLVM writes to `remarks` until it is told to finish, below.
        let started = checked(|error| unsafe {
            shim::sinter_start_remarks(
                self.raw,
                passes,
                format,
                wanted.with_hotness,
                threshold,
                &raw mut remarks,
                error,
            );
        });
        let result = started.and_then(|()| work());
        // SAFETY: the context is live.
        unsafe { shim::sinter_finish_remarks(self.raw) };
        Ok((result?, remarks))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every module borrows its context, so none is in use.
        unsafe { LLVMContextDispose(self.raw) }
    }
}
