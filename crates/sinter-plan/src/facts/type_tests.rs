//! Tells the type tests that check something from those that are only assumed.

use crate::code::{Code, Value};
use crate::intrinsics::TYPE_TESTS;
use hashbrown::HashMap;
use sinter_bitcode::codes::{binary, inst};
use sinter_link::{Id, Program};

/// LLVM merges the assumptions of two branches into one, of a phi or select of their tests. Taking
/// such a test for true only weakens what is assumed.
pub fn are_only_assumed(program: &Program<'_>, function: Id) -> bool {
    let Some(code) = Code::read(program, function) else {
        return false;
    };
    let calls = |at: u32, names: &[&[u8]]| {
        let own = Some(&code.instructions[at as usize]).filter(|own| own.is_call());
        let callee = own.and_then(|call| code.callee(program, call));
        callee.is_some_and(|id| names.contains(&program.symbol(id).name()))
    };
    let mut users: HashMap<u32, Vec<u32>> = HashMap::new();
    for (user, instruction) in (0..).zip(&code.instructions) {
        for &value in code.values(instruction) {
            if let Value::Instruction(at) = value {
                users.entry(at).or_default().push(user);
            }
        }
    }
    let is_test = |&at: &u32| calls(at, &TYPE_TESTS);
    let mut pending: Vec<u32> = (0..code.instructions.len() as u32)
        .filter(is_test)
        .collect();
    while let Some(at) = pending.pop() {
        for user in users.remove(&at).into_iter().flatten() {
            let own = &code.instructions[user as usize];
            match own.code {
                inst::PHI | inst::FREEZE => pending.push(user),
                inst::SELECT if code.values(own)[2] != Value::Instruction(at) => pending.push(user),
                inst::BINARY if matches!(code.operator(own), Some(binary::AND | binary::OR)) => {
                    pending.push(user)
                }
                _ if calls(user, &[b"llvm.assume"]) => {}
                _ => return false,
            }
        }
    }
    true
}
