//! What instructions do beyond defining registers, by their names in LLVM.
//!
//! An instruction that is missing here costs coverage, never correctness: its results are new
//! values, and so is whatever it stores in a stack slot.

use super::Target;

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

pub fn classify(target: Target, name: &str) -> Opcode {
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
