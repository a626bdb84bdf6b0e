//! What instructions do beyond defining registers, by their names in LLVM.
//!
//! An instruction that is missing here costs coverage, never correctness: its results are new
//! values, and so is whatever it stores in a stack slot.

use super::Target;
use crate::llvm::varloc::Subtarget;

/// More bytes than any register has.
pub const ALL: u16 = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opcode {
    Other,
    Phi,
    /// A bundle's first instruction, whose operands repeat those of the rest.
    Bundle,
    /// It pretends to define a register.
    Undefined,
    /// Operand 0 becomes operand 1.
    Move,
    /// AArch64's `orr`: a move if it has the zero register and no shift.
    OrShifted,
    /// AArch64's vector `orr`: a move if its two inputs are one.
    OrVector,
    /// Moves `count` registers, from operand `first` on, to or from consecutive memory. It moves
    /// at most `bytes` of each.
    Transfer {
        is_store: bool,
        first: u8,
        count: u8,
        bytes: u16,
    },
    /// Adds this to x86's stack pointer.
    Push(i8),
    /// Adds operand 2, times this, to operand 1.
    AddImmediate(i8),
    LoadAddress,
    /// AArch64's `add`, which is how it copies its stack pointer.
    AddUnsigned,
}

/// The opcodes met so far. Each takes one byte, as the table is out of the cache for each function.
pub struct Opcodes {
    target: Target,
    subtarget: Subtarget,
    /// An index in `kinds`, plus one.
    by_number: Vec<u8>,
    kinds: Vec<Opcode>,
}

impl Opcodes {
    pub fn new(target: Target, subtarget: Subtarget) -> Opcodes {
        Opcodes {
            target,
            subtarget,
            by_number: Vec::new(),
            kinds: Vec::new(),
        }
    }

    #[inline]
    pub fn get(&mut self, number: u32) -> Opcode {
        match self.by_number.get(number as usize) {
            Some(&kind @ 1..) => self.kinds[usize::from(kind - 1)],
            _ => self.learn(number),
        }
    }

    #[cold]
    fn learn(&mut self, number: u32) -> Opcode {
        let opcode = classify(self.target, &self.subtarget.opcode_name(number));
        let known = self.kinds.iter().position(|&kind| kind == opcode);
        let index = known.unwrap_or_else(|| {
            self.kinds.push(opcode);
            self.kinds.len() - 1
        });
        let number = number as usize;
        (self.by_number).resize(self.by_number.len().max(number + 1), 0);
        self.by_number[number] = index as u8 + 1;
        opcode
    }
}

fn classify(target: Target, name: &str) -> Opcode {
    match (name, target) {
        ("DBG_PHI", _) => Opcode::Phi,
        ("BUNDLE", _) => Opcode::Bundle,
        ("IMPLICIT_DEF", _) => Opcode::Undefined,
        (_, Target::X86) => x86(name).unwrap_or(Opcode::Other),
        (_, Target::AArch64) => aarch64(name).unwrap_or(Opcode::Other),
    }
}

fn x86(name: &str) -> Option<Opcode> {
    Some(match name {
        "PUSH64r" | "PUSH64i8" | "PUSH64i32" | "PUSH64rmm" | "PUSHF64" => Opcode::Push(-8),
        "POP64r" | "POPF64" => Opcode::Push(8),
        "ADD64ri8" | "ADD64ri32" => Opcode::AddImmediate(1),
        "SUB64ri8" | "SUB64ri32" => Opcode::AddImmediate(-1),
        "LEA64r" => Opcode::LoadAddress,
        "MOV64toSDrr" | "MOVSDto64rr" | "MOVDI2SSrr" | "MOVSS2DIrr" => Opcode::Move,
        // Narrow reloads are widened, to spare the processor a merge.
        "MOVZX32rm8" | "MOVZX32rm16" => Opcode::Transfer {
            is_store: false,
            first: 0,
            count: 1,
            bytes: if name.ends_with('8') { 1 } else { 2 },
        },
        _ => return x86_transfer(name),
    })
}

fn x86_transfer(name: &str) -> Option<Opcode> {
    let name = name.split('_').next()?;
    let (stem, is_store) = match name.strip_suffix("mr") {
        Some(stem) => (stem, true),
        None => (name.strip_suffix("rm")?, false),
    };
    let stem = stem.trim_start_matches('V').strip_prefix("MOV")?;
    let bytes = match stem.split(['Y', 'Z']).next()? {
        "8" | "16" | "32" | "64" => ALL,
        "SH" => 2,
        "SS" => 4,
        "SD" => 8,
        "APS" | "APD" | "UPS" | "UPD" | "DQA" | "DQU" => ALL,
        "DQA32" | "DQA64" | "DQU8" | "DQU16" | "DQU32" | "DQU64" => ALL,
        _ => return None,
    };
    // An address takes five operands.
    let first = if is_store { 5 } else { 0 };
    Some(Opcode::Transfer {
        is_store,
        first,
        count: 1,
        bytes,
    })
}

fn aarch64(name: &str) -> Option<Opcode> {
    match name {
        "ORRWrs" | "ORRXrs" => return Some(Opcode::OrShifted),
        "ADDXri" => return Some(Opcode::AddUnsigned),
        "ORRv8i8" | "ORRv16i8" => return Some(Opcode::OrVector),
        "FMOVHr" | "FMOVSr" | "FMOVDr" | "FMOVWSr" | "FMOVSWr" | "FMOVXDr" | "FMOVDXr" => {
            return Some(Opcode::Move);
        }
        _ => {}
    }
    let forms = [
        ("LDR", "ui"),
        ("STR", "ui"),
        ("LDUR", "i"),
        ("STUR", "i"),
        ("LDP", "i"),
        ("STP", "i"),
    ];
    forms.into_iter().find_map(|(stem, ending)| {
        let size = name.strip_prefix(stem)?.strip_suffix(ending)?;
        matches!(size, "B" | "H" | "S" | "D" | "Q" | "W" | "X").then_some(Opcode::Transfer {
            is_store: stem.starts_with("ST"),
            first: 0,
            count: if stem.ends_with('P') { 2 } else { 1 },
            bytes: ALL,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_loads_and_stores_are_transfers() {
        let bytes = |target, name| match classify(target, name) {
            Opcode::Transfer { count, bytes, .. } => Some((count, bytes)),
            _ => None,
        };
        assert_eq!(bytes(Target::X86, "MOV64mr"), Some((1, ALL)));
        assert_eq!(bytes(Target::X86, "VMOVAPSZ256rm"), Some((1, ALL)));
        assert_eq!(bytes(Target::X86, "MOVSDrm_alt"), Some((1, 8)));
        assert_eq!(bytes(Target::X86, "MOVZX32rm8"), Some((1, 1)));
        for name in [
            "MOVHPSrm",
            "MOVDDUPrm",
            "VMOVAPSZrmk",
            "ADD64mr",
            "MOV64mi32",
            "MOVBE32rm",
        ] {
            assert_eq!(bytes(Target::X86, name), None, "{name}");
        }
        assert_eq!(bytes(Target::AArch64, "STURXi"), Some((1, ALL)));
        assert_eq!(bytes(Target::AArch64, "LDPQi"), Some((2, ALL)));
        for name in ["LDPSWi", "STPXpre", "LDRSWui", "STRBBui", "LDRXroX"] {
            assert_eq!(bytes(Target::AArch64, name), None, "{name}");
        }
    }
}
