//! Counts the indirect calls that an executable makes, from callgrind's record of every call.

use anyhow::{Context, Result};
use sinter_testkit::Run;
use std::collections::HashSet;
use std::path::Path;

use super::Bench;
use super::speed::callgrind;
use crate::inputs::workloads::Workload;
use crate::tools::llvm;

/// Calls and tail calls through a register or a table. Those through the GOT are left out.
#[derive(Clone, Copy, Default)]
pub struct IndirectCalls {
    pub into_program: f64,
    pub into_libraries: f64,
    pub instructions: f64,
}

impl IndirectCalls {
    pub fn count(bench: &Bench, workload: &Workload, executable: &Path) -> Result<Self> {
        let sites = indirect_sites(executable)?;
        let plain_text = [
            "--dump-instr=yes",
            "--compress-strings=no",
            "--compress-pos=no",
        ];
        let (record, instructions) = callgrind(bench, workload, executable, &plain_text)?;
        let program = record.lines().find_map(|line| line.strip_prefix("cmd:"));
        let program = program.and_then(|command| command.split_whitespace().next());
        let mut counts = Self {
            instructions,
            ..Self::default()
        };
        let (mut caller, mut callee) = (None, None);
        let mut lines = record.lines();
        while let Some(line) = lines.next() {
            match line.split_once('=') {
                Some(("ob", object)) => caller = Some(object),
                Some(("cob", object)) => callee = Some(object),
                Some(("calls", rest)) => {
                    let site = lines
                        .next()
                        .and_then(|next| address(next.strip_prefix("0x")?));
                    let calls: f64 = rest.split(' ').next().unwrap_or_default().parse()?;
                    let callee = callee.take().or(caller);
                    if caller != program || !sites.contains(&site.context("a call has no site")?) {
                        continue;
                    } else if callee == program {
                        counts.into_program += calls;
                    } else {
                        counts.into_libraries += calls;
                    }
                }
                _ => {}
            }
        }
        Ok(counts)
    }

    pub fn all(self) -> f64 {
        self.into_program + self.into_libraries
    }
}

fn indirect_sites(executable: &Path) -> Result<HashSet<u64>> {
    let code = llvm("llvm-objdump")?
        .args(["--disassemble", "--no-show-raw-insn", "--section=.text"])
        .arg(executable)
        .try_run()?;
    let is_indirect = |line: &&str| line.contains("q\t*") && !line.contains("%rip");
    Ok(code
        .lines()
        .filter(is_indirect)
        .filter_map(address)
        .collect())
}

/// The hexadecimal number that starts a line.
fn address(line: &str) -> Option<u64> {
    u64::from_str_radix(line.trim_start().split([' ', ':']).next()?, 16).ok()
}
