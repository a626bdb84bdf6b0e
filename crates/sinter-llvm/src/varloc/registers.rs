//! Groups a target's registers into families, each of which is one cell to the solver.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Target;
use crate::llvm::varloc::{Operand, Subtarget, preserves};

/// Some bytes of a family.
#[derive(Clone, Copy, Default)]
pub struct Member {
    pub register: u16,
    pub family: u16,
    pub offset: u16,
    pub bytes: u16,
}

pub struct Family {
    /// The smallest first.
    members: Vec<Member>,
    pub is_argument: bool,
    /// It brings a landing pad the exception or its type.
    pub is_exception: bool,
}

pub struct Registers {
    subtarget: Subtarget,
    pub families: Vec<Family>,
    /// By register. One that is no member has no bytes.
    members: Vec<Member>,
    /// The families that tuples and scalable vectors overlap; filled in as they are met.
    overlaps: FxHashMap<u32, SmallVec<[u16; 4]>>,
    pub stack_pointer: u16,
}

/// The size of the family whose largest register has this name, and whether it passes arguments.
fn family_named(target: Target, name: &str) -> Option<(u16, bool)> {
    let letters = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let number = name[letters.len()..].parse::<u8>().ok();
    Some(match (target, letters, number) {
        (Target::X86, "RDI" | "RSI" | "RDX" | "RCX", None) => (8, true),
        (Target::X86, "RAX" | "RBX" | "RBP" | "RSP", None) => (8, false),
        (Target::X86, "R", Some(number)) => (8, number < 10),
        (Target::X86, "ZMM", Some(number)) => (64, number < 8),
        (Target::X86, "K", Some(_)) => (8, false),
        (Target::AArch64, "X", Some(number)) => (8, number <= 8),
        (Target::AArch64, "FP" | "LR" | "SP", None) => (8, false),
        (Target::AArch64, "Q", Some(number)) => (16, number < 8),
        _ => return None,
    })
}

impl Registers {
    pub fn new(target: Target, subtarget: Subtarget, count: u32) -> Registers {
        let mut registers = Registers {
            subtarget,
            families: Vec::new(),
            members: vec![Member::default(); count as usize],
            overlaps: FxHashMap::default(),
            stack_pointer: 0,
        };
        for register in 1..count {
            let name = subtarget.register_name(register);
            let name = str::from_utf8(&name).unwrap_or_default();
            let Some((bytes, is_argument)) = family_named(target, name) else {
                continue;
            };
            let family = registers.families.len() as u16;
            let mut members = vec![Member {
                register: register as u16,
                family,
                offset: 0,
                bytes,
            }];
            members.extend(subtarget.subregisters(register).iter().map(|part| Member {
                register: part.register as u16,
                family,
                offset: (part.offset_bits / 8) as u16,
                bytes: (part.bits / 8) as u16,
            }));
            members.sort_by_key(|member| member.bytes);
            for member in &members {
                registers.members[usize::from(member.register)] = *member;
            }
            if matches!(name, "RSP" | "SP") {
                registers.stack_pointer = family;
            }
            registers.families.push(Family {
                members,
                is_argument,
                is_exception: matches!(name, "RAX" | "RDX" | "X0" | "X1"),
            });
        }
        registers
    }

    /// `None` for a register that is no part of one family.
    #[inline]
    pub fn member(&self, register: u32) -> Option<Member> {
        let member = *self.members.get(register as usize)?;
        (member.bytes > 0).then_some(member)
    }

    /// The families that a write changes, for a register that is not a [`member`](Self::member).
    #[inline]
    pub fn overlapped(&mut self, register: u32) -> &[u16] {
        self.overlaps.entry(register).or_insert_with(|| {
            if !(1..self.members.len()).contains(&(register as usize)) {
                return SmallVec::new();
            }
            let parts = self.subtarget.subregisters(register);
            let members = parts
                .iter()
                .map(|part| self.members[part.register as usize]);
            let mut families: SmallVec<_> = (members.filter(|member| member.bytes > 0))
                .map(|member| member.family)
                .collect();
            families.sort_unstable();
            families.dedup();
            families
        })
    }

    /// The smallest register that starts at `offset` and has these bytes.
    pub fn holding(&self, family: u16, offset: u16, bytes: u16) -> Option<u32> {
        let mut members = self.families[family as usize].members.iter().copied();
        let found = members.find(|member| member.offset == offset && member.bytes >= bytes)?;
        Some(found.register.into())
    }

    /// How many low bytes of the family survive a call. `None` if all do.
    pub fn kept(&self, family: u16, mask: Operand) -> Option<u16> {
        let members = &self.families[family as usize].members;
        let low = members.iter().rev().filter(|member| member.offset == 0);
        match low
            .enumerate()
            .find(|(_, member)| preserves(mask, member.register.into()))
        {
            Some((0, _)) => None,
            Some((_, member)) => Some(member.bytes),
            None => Some(0),
        }
    }
}
