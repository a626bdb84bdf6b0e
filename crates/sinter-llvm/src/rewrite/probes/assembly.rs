//! The machine code of a probe. `sinter_runtime::collect` is its other half.
//!
//! It is one statement of inline assembly, so that no pass sees a branch or a call in it. The call
//! lies after the function, and changes no register.

use std::fmt::Write;

use sinter_job::rewrite::{Probe, protocol};

#[derive(Clone, Copy)]
pub enum Architecture {
    X86,
    Arm {
        /// The runtime can't preserve the registers of SVE.
        may_use_sve: bool,
        /// A conditional branch may not reach the end of the function.
        is_vast: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Style {
    pub architecture: Architecture,
    pub is_library: bool,
    /// Each probe is an ordinary call instead, which takes far less time to compile.
    pub is_call: bool,
}

const TRAP: &str = ".Lsinter_trap${:uid}";
const DONE: &str = ".Lsinter_done${:uid}";

impl Style {
    /// The text and the constraints. Operand 0 is scratch, and the probe's `values` follow it.
    pub fn probe(
        self,
        slot: u32,
        probe: Probe,
        values: usize,
        has_calls: bool,
    ) -> (String, String) {
        let (number, sum) = match probe {
            Probe::Site(_) => (slot | protocol::SITE, None),
            Probe::Loop(_) => (slot | protocol::LOOP, Some(4 * protocol::sum_slot(slot))),
            _ => (slot, None),
        };
        let mut constraints = format!("=&r{}", ",r".repeat(values));
        let text = match self.architecture {
            Architecture::X86 => {
                constraints += ",~{flags}";
                self.x86(4 * slot, number, sum, values)
            }
            Architecture::Arm {
                may_use_sve,
                is_vast,
            } => {
                constraints += ",~{x16},~{x17},~{cc}";
                // This puts every probe inside the frame, so that recursion moves the stack pointer.
                constraints += if has_calls { ",~{lr}" } else { "" };
                for register in (0..32).filter(|_| may_use_sve) {
                    _ = write!(constraints, ",~{{z{register}}}");
                    if register < 16 {
                        _ = write!(constraints, ",~{{p{register}}}");
                    }
                }
                self.arm(4 * slot, number, sum, values, is_vast)
            }
        };
        (text, constraints)
    }

    fn x86(self, offset: u32, number: u32, sum: Option<u32>, values: usize) -> String {
        let base = match self.is_library {
            true => "movq __sinter_local@gottpoff(%rip), $0; movq %fs:($0), $0",
            false => "movq %fs:__sinter_local@tpoff, $0",
        };
        let add = sum.map_or(String::new(), |sum| format!("addq $1, {sum}($0)"));
        let (push, entry) = match values {
            0 => ("", "__sinter_probe"),
            1 => ("pushq $$0; pushq $1", "__sinter_probe_values"),
            _ => ("pushq $2; pushq $1", "__sinter_probe_values"),
        };
        format!(
            "{base}; decl {offset}($0); js {TRAP}; {add}\n{DONE}:\n.subsection 1\n{TRAP}:\n\
             leaq -128(%rsp), %rsp; {push}; pushq $0; pushq $${number}; call {entry}; jmp {DONE}\n\
             .subsection 0"
        )
    }

    fn arm(
        self,
        offset: u32,
        number: u32,
        sum: Option<u32>,
        values: usize,
        is_vast: bool,
    ) -> String {
        let base = match self.is_library {
            true => {
                "adrp x16, :gottprel:__sinter_local; \
                     ldr x16, [x16, :gottprel_lo12:__sinter_local]; ldr x17, [x17, x16]"
            }
            false => {
                "add x17, x17, :tprel_hi12:__sinter_local; \
                      ldr x17, [x17, :tprel_lo12_nc:__sinter_local]"
            }
        };
        let (reach, counter) = arm_address(offset);
        let count = format!(
            "mrs x17, tpidr_el0; {base}; {reach}ldr ${{0:w}}, {counter}; \
             subs ${{0:w}}, ${{0:w}}, #1; str ${{0:w}}, {counter}"
        );
        let add = sum.map(arm_address).map_or(String::new(), |(reach, sum)| {
            format!("{reach}ldr $0, {sum}; add $0, $0, $1; str $0, {sum}")
        });
        let store = ["", "stp $1, xzr, [sp, #16]", "stp $1, $2, [sp, #16]"][values];
        let trap = format!(
            "{}stp x16, x17, [sp, #-48]!; {store}; str x30, [sp, #32]; bl __sinter_probe; \
             ldr x30, [sp, #32]; add sp, sp, #48; b {DONE}",
            arm_constant(number)
        );
        let text = match is_vast {
            true => format!("{count}; b.pl {TRAP}; {trap}; {TRAP}: {add}; {DONE}:"),
            false => format!(
                "{count}; b.mi {TRAP}; {add}; {DONE}:; .subsection 1; {TRAP}: {trap}; .subsection 0"
            ),
        };
        text.replace("; ", "\n")
    }
}

/// The instructions that lead up to an operand for this offset from x17, and the operand.
fn arm_address(offset: u32) -> (String, String) {
    match (offset >> 12, offset & 0xfff) {
        (0, low) => (String::new(), format!("[x17, #{low}]")),
        (high @ ..0x1000, low) => (
            format!("add x16, x17, #{high}, lsl #12; "),
            format!("[x16, #{low}]"),
        ),
        _ => (arm_constant(offset), "[x17, x16]".to_owned()),
    }
}

fn arm_constant(value: u32) -> String {
    format!(
        "movz x16, #{}; movk x16, #{}, lsl #16; ",
        value & 0xffff,
        value >> 16
    )
}
