//! Groups a target's registers into families, each of which is one cell to the solver.

use smallvec::SmallVec;

use super::Target;
use crate::llvm::varloc::{Operand, Subtarget, preserves};

/// Some bytes of a family.
#[derive(Clone, Copy)]
pub struct Member {
    pub register: u32,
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

#[derive(Clone)]
pub enum Class {
    Member(Member),
    /// A tuple, a scalable vector or a register that holds no variables, and what it overlaps.
    Other(SmallVec<[u16; 4]>),
}

pub struct Registers {
    subtarget: Subtarget,
    pub families: Vec<Family>,
    /// By register; filled in as they are met.
    classes: Vec<Option<Class>>,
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
            classes: vec![None; count as usize],
            stack_pointer: 0,
        };
        registers.classes[0] = Some(Class::Other(SmallVec::new()));
        for register in 1..count {
            let name = subtarget.register_name(register);
            let name = str::from_utf8(&name).unwrap_or_default();
            let Some((bytes, is_argument)) = family_named(target, name) else {
                continue;
            };
            let family = registers.families.len() as u16;
            let mut members = vec![Member {
                register,
                family,
                offset: 0,
                bytes,
            }];
            members.extend(subtarget.subregisters(register).iter().map(|part| Member {
                register: part.register,
                family,
                offset: (part.offset_bits / 8) as u16,
                bytes: (part.bits / 8) as u16,
            }));
            members.sort_by_key(|member| member.bytes);
            for member in &members {
                registers.classes[member.register as usize] = Some(Class::Member(*member));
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
        match self.classes.get(register as usize)? {
            Some(Class::Member(member)) => Some(*member),
            _ => None,
        }
    }

    /// The families that a write changes, for a register that is not a [`member`](Self::member).
    #[inline]
    pub fn overlapped(&mut self, register: u32) -> &[u16] {
        if let Some(None) = self.classes.get(register as usize) {
            self.classify(register);
        }
        match self.classes.get(register as usize) {
            Some(Some(Class::Other(families))) => families,
            _ => &[],
        }
    }

    #[cold]
    fn classify(&mut self, register: u32) {
        let parts = self.subtarget.subregisters(register);
        let members = parts.iter().filter_map(|part| self.member(part.register));
        let mut families: SmallVec<_> = members.map(|member| member.family).collect();
        families.sort_unstable();
        families.dedup();
        self.classes[register as usize] = Some(Class::Other(families));
    }

    /// The smallest register that starts at `offset` and has these bytes.
    pub fn holding(&self, family: u16, offset: u16, bytes: u16) -> Option<Member> {
        let mut members = self.families[family as usize].members.iter().copied();
        members.find(|member| member.offset == offset && member.bytes >= bytes)
    }

    /// How many low bytes of the family survive a call. `None` if all do.
    pub fn kept(&self, family: u16, mask: Operand) -> Option<u16> {
        let members = &self.families[family as usize].members;
        let low = members.iter().rev().filter(|member| member.offset == 0);
        match low
            .enumerate()
            .find(|(_, member)| preserves(mask, member.register))
        {
            Some((0, _)) => None,
            Some((_, member)) => Some(member.bytes),
            None => Some(0),
        }
    }
}
