//! Turns a machine function into a [`Flow`], and what [`hold`] chose into edits.

use std::ops::Range;

use super::Sharer;
use super::flow::{self, At, Flow, Step};
use super::hold::{self, Prices, Registers};
use crate::llvm::pages::{Address, Block, Code, Instruction, Role};

/// `x0` to `x15` and `x19` to `x28`. Veneers, platforms and frames have uses for the rest.
const HOLDERS: u32 = 0xffff | 0x3ff << 19;

/// The worth of one instruction less in the code: in instructions for each call of a cold function
/// or one optimized for size, for each call of any other, and for a whole profiled run.
const SIZE_FIRST: f64 = 100.0;
const SIZE_BY_GUESS: f64 = 0.1;
const SIZE_BY_PROFILE: f64 = 10.0;
/// Without a profile, a branch to an error is often taken to be as likely as any other.
const TRUST_IN_GUESSES: f64 = 0.7;

/// Each block, and which instructions are in it.
pub fn blocks<'c>(code: &'c Code) -> impl Iterator<Item = (&'c Block, Range<usize>)> {
    code.blocks.iter().scan(0, |start, block| {
        let end = block.instructions_end as usize;
        Some((block, std::mem::replace(start, end)..end))
    })
}

fn names_address(instruction: &Instruction) -> bool {
    matches!(instruction.role, Role::Page | Role::Low | Role::Both)
}

pub fn hold_pages(sharer: &mut Sharer, code: &Code) {
    let named = code.instructions.iter().filter(|it| names_address(it));
    let classes = sharer.classify(code, named.map(|it| it.to));
    let (mut before, places) = read(code, classes);
    before.find_liveness();
    let registers = Registers {
        usable: HOLDERS & !code.reserved,
        callee_saved: code.callee_saved,
        saves_odd: code.saves_link_alone,
    };
    let mut after = before.clone();
    let mut webs = hold::choose(&mut after, &registers, &prices(code));
    webs.retain(|web| !web.replaced.is_empty());
    if webs.is_empty() {
        return;
    }

    let (mut tied, mut holders) = (Vec::new(), 0);
    for web in webs {
        let steps = web
            .users
            .iter()
            .chain([&web.at])
            .map(|&at| after.step(at).origin);
        let origins = steps.chain(web.replaced);
        let addresses: Vec<Address> = origins.map(|origin| code.instructions[origin].to).collect();
        if sharer.tie(code, &addresses) {
            tied.extend(addresses);
        }
        holders |= after.step(web.at).all_defs();
    }
    for ((block, old), new) in code.blocks.iter().zip(&before.blocks).zip(&after.blocks) {
        for step in new.steps[old.steps.len()..]
            .iter()
            .filter(|step| step.role == flow::Role::Page)
        {
            code.add_page(
                block,
                None,
                step.register,
                code.instructions[step.origin].to,
            );
        }
        code.set_live(
            block,
            new.live_in & !old.live_in,
            old.live_in & !new.live_in,
        );
    }
    for (origin, at) in places {
        edit(code, &code.instructions[origin], at, &after);
    }
    code.prolong(holders);
    sharer.leave_pool(code, &tied);
}

/// Brings an instruction into line with its steps, of which the first is `at`.
fn edit(code: &Code, instruction: &Instruction, at: At, flow: &Flow) {
    let step = flow.step(at);
    let is_gone = step.role == flow::Role::Other;
    if !is_gone && step.register == instruction.register {
        return;
    }
    if step.role == flow::Role::Page {
        code.add_page(
            &code.blocks[at.0],
            Some(instruction),
            step.register,
            instruction.to,
        );
    }
    match instruction.role {
        Role::Page => code.erase(instruction),
        Role::Both => code.rebase(instruction, flow.step((at.0, at.1 + 1)).register),
        _ => code.rebase(instruction, step.register),
    }
}

fn prices(code: &Code) -> Prices {
    let size = match code.entry_count {
        _ if code.is_for_size => SIZE_FIRST,
        ..0 => SIZE_BY_GUESS,
        calls => SIZE_BY_PROFILE / (calls as f64).max(1.0),
    };
    let returns = code.blocks.iter().filter(|block| block.restores).count();
    let returns = if returns > 0 {
        returns
    } else {
        code.blocks.iter().filter(|block| block.returns).count()
    };
    let saves = code.blocks.iter().find(|block| block.saves);
    Prices {
        size,
        trust: if code.entry_count < 0 {
            TRUST_IN_GUESSES
        } else {
            1.0
        },
        pair: size * (1 + returns) as f64 + 2.0 * saves.map_or(1.0, |block| block.frequency),
    }
}

/// Returns also the number and the first step of each instruction that names an address.
fn read(code: &Code, classes: Vec<usize>) -> (Flow, Vec<(usize, At)>) {
    let (mut flow, mut places) = (Flow { blocks: Vec::new() }, Vec::new());
    let (mut classes, mut first_successor) = (classes.into_iter(), 0);
    for (block, range) in blocks(code) {
        let end = block.successors_end as usize;
        let successors = &code.successors[std::mem::replace(&mut first_successor, end)..end];
        let mut new = flow::Block {
            successors: successors.iter().map(|&next| next as usize).collect(),
            dominator: block.dominator as usize,
            frequency: block.frequency,
            risk: match code.entry_count < 0 && block.in_loop {
                true => block.frequency.max(1.0),
                false => block.frequency,
            },
            is_dead_end: successors.is_empty() && !block.returns,
            starts_clear: block.is_pad || block.saves,
            ..flow::Block::default()
        };
        let mut has_ended = false;
        for (origin, instruction) in range.clone().zip(&code.instructions[range]) {
            let &Instruction {
                defs,
                uses,
                register,
                role,
                ..
            } = instruction;
            let other = Step {
                defs,
                uses,
                ..Step::default()
            };
            has_ended |= role == Role::Terminator;
            let Some(class) = names_address(instruction).then(|| classes.next()).flatten() else {
                if has_ended {
                    new.exit.append(&other)
                } else {
                    new.push(other)
                }
                continue;
            };
            places.push((origin, (flow.blocks.len(), new.steps.len())));
            let page = Step {
                role: flow::Role::Page,
                register,
                class,
                origin,
                ..other
            };
            let user = Step {
                role: flow::Role::User,
                ..page
            };
            match role {
                Role::Page => new.push(page),
                Role::Low => new.push(user),
                _ => new.steps.extend([
                    Step {
                        defs: 0,
                        uses: 0,
                        ..page
                    },
                    Step {
                        defs: page.all_defs(),
                        // lld turns `adrp x; ldr x, [x]` of the GOT into other code. A load of
                        // that form could be merged with it, and would then get the wrong page.
                        shuns: u32::from(instruction.to.in_got) << register,
                        ..user
                    },
                ]),
            }
        }
        flow.blocks.push(new);
    }
    mark_frame(code, &mut flow);
    (flow, places)
}

/// Prologues and epilogues come later, and no page may be held across one.
fn mark_frame(code: &Code, flow: &mut Flow) {
    let saving = || (0..code.blocks.len()).filter(|&at| code.blocks[at].saves);
    let mut pending: Vec<usize> = saving().collect();
    pending.extend(pending.is_empty().then_some(0));
    let (start, ends) = (pending[0], flow.subtree_ends());
    while let Some(at) = pending.pop() {
        let block = &mut flow.blocks[at];
        if !(start..ends[start]).contains(&at) || std::mem::replace(&mut block.has_frame, true) {
            continue;
        }
        let successors = block.successors.clone();
        if code.blocks[at].restores {
            (successors.into_iter()).for_each(|next| flow.blocks[next].starts_clear = true);
        } else {
            pending.extend(successors);
        }
    }
}
