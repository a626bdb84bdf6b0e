//! Runs random functions before and after holders are chosen, along the same random paths.

use std::collections::BTreeSet;

use disjoint::DisjointSet;
use fastrand::Rng;

use super::super::flow::Block;
use super::*;

const CALLEE_SAVED: u32 = 0b11_1100_0000;
const REGISTERS: u8 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    /// That of the address which an instruction names.
    Page(usize),
    Written(At),
    Garbage,
}

fn page(register: u8, class: usize, origin: usize) -> Step {
    Step {
        role: Role::Page,
        register,
        class,
        origin,
        ..Step::default()
    }
}

fn user(register: u8, class: usize, origin: usize) -> Step {
    Step {
        role: Role::User,
        ..page(register, class, origin)
    }
}

fn call() -> Step {
    Step {
        defs: !CALLEE_SAVED,
        ..Step::default()
    }
}

fn block(steps: Vec<Step>, successors: Vec<usize>, dominator: usize, frequency: f64) -> Block {
    Block {
        steps,
        successors,
        dominator,
        frequency,
        risk: frequency,
        has_frame: true,
        ..Block::default()
    }
}

fn hold(flow: &mut Flow, size: f64, pair: f64) -> Vec<Web> {
    let registers = Registers {
        usable: (1 << REGISTERS) - 1,
        callee_saved: CALLEE_SAVED,
        saves_odd: false,
    };
    choose(
        flow,
        &registers,
        &Prices {
            size,
            trust: 0.7,
            pair,
        },
    )
}

/// Every block has an edge from its dominator, and further ones only from what that dominates.
/// The origin of an address is its global, and global `n` is of class `n % 3`.
fn generate(random: &mut Rng) -> Flow {
    let (mut flow, mut path) = (Flow { blocks: Vec::new() }, vec![0]);
    for at in 0..random.usize(1..14) {
        path.truncate(random.usize(1..=path.len()));
        let dominator = path[path.len() - 1];
        path.extend((at > 0).then_some(at));
        flow.blocks
            .push(block(Vec::new(), Vec::new(), dominator, random.f64() * 2.0));
        flow.blocks[dominator]
            .successors
            .extend((at > 0).then_some(at));
        flow.blocks[at].starts_clear = random.u8(..12) == 0;
    }
    let ends = flow.subtree_ends();
    for to in 1..flow.blocks.len() {
        let dominator = flow.blocks[to].dominator;
        for _ in 0..random.usize(..3) {
            flow.blocks[random.usize(dominator..ends[dominator])]
                .successors
                .push(to);
        }
    }
    for block in &mut flow.blocks {
        for _ in 0..random.usize(..6) {
            // Few choices make pages meet users in other blocks.
            let (global, other) = (random.usize(..6), 1 << random.u8(..REGISTERS));
            let register = [global as u8 % 3, global as u8 % 3 + 6][random.usize(..2)];
            let (page, user) = (
                page(register, global % 3, global),
                user(register, global % 3, global),
            );
            match random.u8(..10) {
                0 | 1 => block.steps.push(call()),
                2 => block.steps.push(Step {
                    uses: other,
                    ..Step::default()
                }),
                3 => block.steps.push(Step {
                    defs: other,
                    ..Step::default()
                }),
                4 => block.steps.push(page),
                5 => block.steps.push(user),
                _ => block.steps.extend([
                    page,
                    Step {
                        defs: other,
                        ..user
                    },
                ]),
            }
        }
    }
    flow
}

/// What each step reads along a path, and how many `ADRP`s run.
fn run(flow: &Flow, original: &Flow, path: &[usize]) -> (Vec<Content>, usize) {
    let (mut registers, mut read, mut pages) =
        ([Content::Garbage; REGISTERS as usize], Vec::new(), 0);
    for &number in path {
        let block = &flow.blocks[number];
        if block.starts_clear {
            let kept = original.blocks[number].live_in;
            (0..REGISTERS)
                .filter(|at| kept >> at & 1 == 0)
                .for_each(|at| registers[at as usize] = Content::Garbage);
        }
        for (index, step) in block.steps.iter().enumerate() {
            let each = |mask: u32| (0..REGISTERS as usize).filter(move |at| mask >> at & 1 == 1);
            read.extend(each(step.uses).map(|at| registers[at]));
            match step.role {
                Role::User => read.push(registers[step.register as usize]),
                Role::Page => {
                    (registers[step.register as usize], pages) =
                        (Content::Page(step.origin), pages + 1)
                }
                Role::Other => {}
            }
            each(step.defs).for_each(|at| registers[at] = Content::Written((number, index)));
        }
    }
    (read, pages)
}

/// Real code gives each user a page that its own address is in.
fn is_sound(flow: &Flow, at: At) -> bool {
    let (user, mut seen) = (flow.step(at), BTreeSet::new());
    let mut pending = vec![at];
    while let Some((number, end)) = pending.pop() {
        let mut before = flow.blocks[number].steps[..end].iter();
        match before.rfind(|step| step.all_defs() >> user.register & 1 == 1) {
            Some(step)
                if (step.role, step.origin) == (Role::Page, user.origin)
                    && step.register == user.register => {}
            None if number > 0 => {
                let sources = flow
                    .blocks
                    .iter()
                    .enumerate()
                    .filter(|(_, from)| from.successors.contains(&number));
                pending.extend(
                    sources
                        .filter(|(at, _)| seen.insert(*at))
                        .map(|(at, from)| (at, from.steps.len())),
                );
            }
            _ => return false,
        }
    }
    true
}

#[test]
fn every_step_reads_what_it_did_or_a_tied_page() {
    let (mut random, mut removed) = (Rng::with_seed(8), 0);
    for _ in 0..3000 {
        let mut before = generate(&mut random);
        let users = before
            .places()
            .filter(|&at| before.step(at).role == Role::User);
        for at in Vec::from_iter(users.filter(|&at| !is_sound(&before, at))) {
            before.step_mut(at).role = Role::Other;
        }
        before.find_liveness();
        let mut after = before.clone();
        let webs = hold(&mut after, random.f64() * 2.0, random.f64());
        let mut tied = DisjointSet::with_len(6);
        for web in &webs {
            let users = web.users.iter().map(|&at| after.step(at).origin);
            for origin in users.chain(web.replaced.iter().copied()) {
                assert_eq!(origin % 3, after.step(web.at).class);
                tied.join(after.step(web.at).origin, origin);
            }
        }
        assert!(webs.len() <= before.webs().len());
        removed += before.webs().len() - webs.len();
        for _ in 0..8 {
            let next = |&at: &usize| random.choice(&before.blocks[at].successors).copied();
            let path: Vec<usize> = std::iter::successors(Some(0), next).take(25).collect();
            let [old, new] = [&before, &after].map(|flow| run(flow, &before, &path).0);
            for pair in old.into_iter().zip(new) {
                match pair {
                    (Content::Page(old), Content::Page(new)) => {
                        assert!(tied.is_joined(old, new), "{before:#?}")
                    }
                    (old, new) => assert_eq!(old, new, "{before:#?}"),
                }
            }
        }
    }
    assert!(removed > 10_000, "only {removed} went");
}

/// `if (..) a; else b; end`, with one more way straight to the end if `may_skip`.
fn branches(may_skip: bool) -> Flow {
    let side = |global| {
        block(
            vec![page(0, 0, global), user(0, 0, global)],
            vec![3],
            0,
            if may_skip { 0.3 } else { 0.5 },
        )
    };
    let first = block(
        Vec::new(),
        if may_skip { vec![1, 2, 3] } else { vec![1, 2] },
        0,
        1.0,
    );
    Flow {
        blocks: vec![
            first,
            side(0),
            side(3),
            block(Vec::new(), Vec::new(), 0, 1.0),
        ],
    }
}

#[test]
fn a_page_is_hoisted_only_where_no_path_pays_for_it() {
    assert_eq!(hold(&mut branches(false), 0.1, 2.0).len(), 1);
    assert_eq!(hold(&mut branches(true), 0.1, 2.0).len(), 2);
    assert_eq!(hold(&mut branches(true), 100.0, 2.0).len(), 1);
}

#[test]
fn registers_are_saved_only_if_that_pays() {
    let calls = |count| {
        let steps = (0..count).flat_map(|_| [page(0, 0, 0), user(0, 0, 0), call()]);
        Flow {
            blocks: vec![block(steps.collect(), Vec::new(), 0, 1.0)],
        }
    };
    assert_eq!(hold(&mut calls(3), 0.1, 2.2).len(), 3);
    assert_eq!(hold(&mut calls(5), 0.1, 2.2).len(), 1);
    let mut unsaved = calls(5);
    unsaved.blocks[0].has_frame = false;
    assert_eq!(hold(&mut unsaved, 0.1, 2.2).len(), 5);
}

#[test]
fn no_user_gets_a_register_that_it_shuns() {
    for shunned in 0..REGISTERS {
        let load = |register: u8| {
            let own = 1 << register;
            let user = Step {
                defs: own,
                shuns: own,
                ..user(register, 0, 0)
            };
            [page(register, 0, 0), user]
        };
        let mut flow = Flow {
            blocks: vec![block([load(0), load(shunned)].concat(), Vec::new(), 0, 1.0)],
        };
        assert_eq!(hold(&mut flow, 0.1, 2.0).len(), 1);
        assert_ne!(flow.step((0, 3)).register, shunned);
    }
}
