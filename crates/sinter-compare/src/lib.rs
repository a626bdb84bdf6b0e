//! Tells whether two modules are the same, apart from order and numbering.
//!
//! It reads the text that `llvm-dis` prints, so it shares nothing with the linker that it checks.
//! Each module becomes a graph: a node for every global, type, attribute group and metadata node,
//! holding its text with the references cut out. The two graphs are then walked in step from the
//! things that have a fixed name. Local symbols and distinct metadata must match one to one.
//!
//! Ignored: the order of globals, of named metadata's operands, of `llvm.used` and of attachments;
//! all numbering; the numeric suffixes of local symbols; the source file name; use-list orders.

mod colour;
mod graph;
mod matching;

mod report;
mod template;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use graph::Graph;
pub use report::Report;

/// How strict to be. The default overlooks the three ways in which `sinter link` means to differ
/// from `llvm-link` on ordinary input.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Compare the names of struct types, less their numeric suffix, and not only their bodies.
    pub type_names: bool,
    /// Count it as a difference when the actual module defines a `linkonce` or
    /// `available_externally` symbol that the expected one only declares.
    pub same_definitions: bool,
    /// Count it as a difference when the debug info has another module's declaration of a member
    /// of a C++ class.
    pub same_members: bool,
}

impl Options {
    pub const STRICT: Self = Self {
        type_names: true,
        same_definitions: true,
        same_members: true,
    };
}

/// Compares two modules as `llvm-dis` printed them. Text in any other layout is an error.
pub fn compare(expected: &str, actual: &str, options: Options) -> Result<Report> {
    let (expected, actual) = both(expected, actual, |text| Graph::parse(text, options));
    let expected = expected.context("the expected module")?;
    let actual = actual.context("the actual module")?;
    Ok(matching::compare(&expected, &actual, options))
}

/// Compares two bitcode files. One whose name ends in `.ll` is taken to be disassembled already.
pub fn compare_files(
    llvm_dis: &Path,
    expected: &Path,
    actual: &Path,
    options: Options,
) -> Result<Report> {
    let (expected, actual) = both(expected, actual, |file| {
        if file.extension().is_some_and(|extension| extension == "ll") {
            std::fs::read(file)
                .map(text)
                .with_context(|| format!("{}", file.display()))
        } else {
            disassemble(llvm_dis, file)
        }
    });
    compare(&expected?, &actual?, options)
}

/// Runs `llvm-dis`. A warning is an error here: it means that debug info was thrown away.
pub fn disassemble(llvm_dis: &Path, file: &Path) -> Result<String> {
    let output = Command::new(llvm_dis)
        .arg(file)
        .args(["-o", "-"])
        .output()
        .with_context(|| format!("cannot run {}", llvm_dis.display()))?;
    ensure!(
        output.status.success() && output.stderr.is_empty(),
        "{} rejects {} ({}):\n{}",
        llvm_dis.display(),
        file.display(),
        output.status,
        String::from_utf8_lossy(&output.stderr[..output.stderr.len().min(4000)])
    );
    Ok(text(output.stdout))
}

/// `llvm-dis` escapes every byte but those of attribute keys, which may be anything.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let chunks = error.as_bytes().utf8_chunks();
        chunks
            .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
            .collect()
    })
}

fn both<T: Send, R: Send>(first: T, second: T, work: impl Fn(T) -> R + Sync) -> (R, R) {
    std::thread::scope(|scope| {
        let first = scope.spawn(|| work(first));
        let second = work(second);
        (first.join().expect("the work does not panic"), second)
    })
}
