//! Chooses the pages that registers hold, once registers are allocated.
//!
//! A *holder* is an `ADRP`, old or new, into a register that nothing else needs between it and some
//! users that it dominates. Their own `ADRP`s then go. Since only idle registers are taken, nothing
//! is ever spilled for a page. Holders are chosen greedily by what they save in size and in time:
//! first those that need no new `ADRP`, then those hoisted to a common dominator. Both are repeated
//! for each further pair of callee-saved registers that repays its saving and restoring.

use std::collections::BinaryHeap;

use super::flow::{At, Flow, Role, Step, Web};

/// The search may visit each step and block this often, so that it is linear in huge functions.
const EFFORT: usize = 2000;

/// Savings are in instructions executed for each call of the function.
pub struct Prices {
    /// The worth of one instruction less in the code.
    pub size: f64,
    /// How far the frequencies of the instructions that go are believed.
    pub trust: f64,
    /// The cost of saving and restoring two more registers.
    pub pair: f64,
}

pub struct Registers {
    pub usable: u32,
    pub callee_saved: u32,
    /// The prologue saves an odd number of registers that are in no step.
    pub saves_odd: bool,
}

#[derive(Clone)]
struct State {
    flow: Flow,
    /// By class, in the order of their places.
    webs: Vec<Vec<Web>>,
}

/// A place for a holder: an `ADRP`'s step, or [`END`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    class: usize,
    at: At,
}

/// The step that stands for the end of a block, before its terminators.
const END: usize = usize::MAX;

struct Choice {
    register: u8,
    gain: f64,
    /// For each web of the class, whether the holder replaces it.
    replaces: Vec<bool>,
}

struct Search<'a> {
    state: State,
    prices: &'a Prices,
    callee_saved: u32,
    ends: Vec<usize>,
    /// For each block and step, the registers that may have lost the holder's page before it.
    lost: Vec<Vec<u32>>,
    /// The number of steps and blocks.
    size: usize,
    work_left: usize,
}

/// Changes the flow, and returns the webs that are left. Classes must be numbered densely.
pub fn choose(flow: &mut Flow, registers: &Registers, prices: &Prices) -> Vec<Web> {
    flow.find_liveness();
    let mut webs: Vec<Vec<Web>> = Vec::new();
    for web in flow.webs() {
        let class = flow.step(web.at).class;
        webs.resize(webs.len().max(class + 1), Vec::new());
        webs[class].push(web);
    }
    let steps = flow
        .blocks
        .iter()
        .flat_map(|block| block.steps.iter().chain([&block.exit]));
    let (size, written) = steps.fold((0, 0), |(size, defs), step| {
        (size + 1, defs | step.all_defs())
    });
    let mut search = Search {
        prices,
        callee_saved: registers.callee_saved,
        ends: flow.subtree_ends(),
        lost: vec![Vec::new(); flow.blocks.len()],
        size,
        work_left: size * EFFORT,
        state: State {
            flow: flow.clone(),
            webs,
        },
    };

    let saved = registers.usable & registers.callee_saved & written;
    let mut open = registers.usable & !registers.callee_saved | saved;
    let one_more = |open: u32| {
        let rest = registers.usable & !open;
        open | rest & rest.wrapping_neg()
    };
    // Registers are saved in pairs, so the odd one's partner is free.
    if (saved.count_ones() % 2 == 1) != registers.saves_odd {
        open = one_more(open);
    }
    search.take_all(open);
    while open != registers.usable && search.worth_left() > prices.pair {
        open = one_more(one_more(open));
        let before = search.state.clone();
        if search.take_all(open) <= prices.pair {
            search.state = before;
            break;
        }
    }
    *flow = search.state.flow;
    search.state.webs.concat()
}

impl Search<'_> {
    fn worth_at(&self, frequency: f64) -> f64 {
        self.prices.size + self.prices.trust * frequency
    }

    fn worth(&self, web: &Web) -> f64 {
        self.worth_at(self.state.flow.blocks[web.at.0].frequency)
    }

    fn worth_left(&self) -> f64 {
        let shareable = self.state.webs.iter().filter(|webs| webs.len() > 1);
        shareable.flatten().map(|web| self.worth(web)).sum()
    }

    fn take_all(&mut self, open: u32) -> f64 {
        let places = |search: &Self, class: usize| {
            search.state.webs[class].iter().map(|web| web.at).collect()
        };
        self.take(open, places) + self.take(open, Self::common_dominators)
    }

    /// The ends of the blocks in which paths to a class's `ADRP`s part.
    fn common_dominators(&self, class: usize) -> Vec<At> {
        let blocks = &self.state.flow.blocks;
        let mut places = Vec::new();
        for pair in self.state.webs[class].windows(2) {
            let (mut above, below) = (pair[0].at.0, pair[1].at.0);
            while self.ends[above] <= below {
                above = blocks[above].dominator;
            }
            places.push((above, END));
            let higher = std::iter::successors(Some(above), |&at| Some(blocks[at].dominator));
            let is_colder = |&at: &usize| blocks[at].frequency < blocks[above].frequency;
            places.extend(higher.take(32).find(is_colder).map(|at| (at, END)));
        }
        places.sort_unstable();
        places.dedup();
        places
    }

    /// The webs that a place dominates, as a range of its class's.
    fn below(&self, Candidate { class, at }: Candidate) -> std::ops::Range<usize> {
        let webs = &self.state.webs[class];
        webs.partition_point(|web| web.at <= at)
            ..webs.partition_point(|web| web.at.0 < self.ends[at.0])
    }

    /// What a holder's own `ADRP` costs, if one that it replaces always follows it.
    fn least_cost(&self, at: At) -> f64 {
        match at.1 {
            END => self.worth_at(self.state.flow.blocks[at.0].frequency),
            _ => 0.0,
        }
    }

    /// The gain of hoisting `ADRP`s to the end of a block from which some path avoids them all.
    /// None is believed to run more often than that block: irreducible loops make such guesses wild.
    fn gamble<'w>(&self, block: usize, replaced: impl Iterator<Item = &'w Web>) -> f64 {
        let blocks = &self.state.flow.blocks;
        let frequency = |web: &Web| blocks[web.at.0].frequency.min(blocks[block].frequency);
        let worth: f64 = replaced.map(|web| self.worth_at(frequency(web))).sum();
        worth - self.prices.size - blocks[block].risk
    }

    /// Whether every path from the end of a block comes to one of some that it dominates.
    fn must_reach(&self, from: usize, goals: impl Iterator<Item = usize>) -> bool {
        let mut reaches = vec![false; self.ends[from] - from];
        goals.for_each(|goal| reaches[goal - from] = true);
        for (at, block) in self.state.flow.blocks[from..self.ends[from]]
            .iter()
            .enumerate()
            .rev()
        {
            let leads_there =
                |&next: &usize| next > from && reaches.get(next - from) == Some(&true);
            let goes_on = !block.successors.is_empty() && block.successors.iter().all(leads_there);
            reaches[at] |= block.is_dead_end || goes_on;
        }
        reaches[0]
    }

    /// Takes the best holder for as long as there is one, and returns the gain. A candidate waits
    /// under the most that it could gain, and is examined only when that is the highest.
    fn take(&mut self, open: u32, places: impl Fn(&Self, usize) -> Vec<At>) -> f64 {
        // Positive numbers are ordered as their bits are.
        let entry = |gain: f64, candidate| {
            (gain > 0.0).then(|| (gain.to_bits(), std::cmp::Reverse(candidate)))
        };
        let mut queue = BinaryHeap::new();
        for (class, webs) in self.state.webs.iter().enumerate() {
            let mut sums = vec![0.0];
            webs.iter()
                .for_each(|web| sums.push(sums[sums.len() - 1] + self.worth(web)));
            for at in places(self, class) {
                let candidate = Candidate { class, at };
                let below = self.below(candidate);
                queue.extend(entry(
                    sums[below.end] - sums[below.start] - self.least_cost(at),
                    candidate,
                ));
            }
        }
        let mut total = 0.0;
        while let Some((_, std::cmp::Reverse(candidate))) =
            queue.pop().filter(|_| self.work_left > 0)
        {
            let Some(choice) = self.examine(candidate, open) else {
                continue;
            };
            if queue
                .peek()
                .is_some_and(|next| next.0 > choice.gain.to_bits())
            {
                queue.extend(entry(choice.gain, candidate));
            } else {
                total += choice.gain;
                self.commit(candidate, &choice);
            }
        }
        total
    }

    /// Fills `lost` for the blocks that the candidate's dominates.
    fn spread(&mut self, Candidate { class, at }: Candidate, lost_at_once: u32) {
        let (blocks, region) = (&self.state.flow.blocks, at.0..self.ends[at.0]);
        let mut on_entry = vec![0; region.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for number in region.clone() {
                let (block, before) = (&blocks[number], &mut self.lost[number]);
                let is_first = number == at.0;
                let mut lost = match block.starts_clear || is_first {
                    true => u32::MAX,
                    false => on_entry[number - at.0],
                };
                before.clear();
                for (index, step) in block.steps.iter().enumerate() {
                    before.push(lost);
                    if (number, index) == at {
                        lost = lost_at_once;
                    } else if step.role != Role::Page || step.class != class {
                        lost |= step.all_defs();
                    }
                }
                lost = if is_first && at.1 == END {
                    lost_at_once
                } else {
                    lost
                } | block.exit.defs;
                for &next in block
                    .successors
                    .iter()
                    .filter(|&&next| next > at.0 && next < region.end)
                {
                    let known = &mut on_entry[next - at.0];
                    changed |= next <= number && lost & !*known != 0;
                    *known |= lost;
                }
                self.work_left = self.work_left.saturating_sub(block.steps.len() + 1);
            }
        }
    }

    /// The best register for a holder, if any gains.
    fn examine(&mut self, candidate: Candidate, open: u32) -> Option<Choice> {
        let (Candidate { class, at }, below) = (candidate, self.below(candidate));
        let flow = &self.state.flow;
        let block = &flow.blocks[at.0];
        let own = match at.1 {
            END => None,
            _ => Some(
                self.state.webs[class]
                    .binary_search_by_key(&at, |web| web.at)
                    .ok()?,
            ),
        };
        let own_register = own.map_or(0, |_| flow.step(at).all_defs());
        let after = (at.0, at.1.saturating_add(1).min(block.steps.len()));
        let unsaved = if block.has_frame {
            0
        } else {
            self.callee_saved
        };
        let mut idle = open & !unsaved & (!flow.live_before(after) | own_register);
        if below.is_empty() || idle == 0 {
            return None;
        }
        self.spread(candidate, !idle);

        let (flow, webs) = (&self.state.flow, &self.state.webs[class]);
        let holding = |(block, step): At| match (at.0..self.ends[at.0]).contains(&block) {
            true => !self.lost[block][step],
            false => 0,
        };
        let serving = |web: &Web| match web.is_pinned {
            true => 0,
            false => (web.users.iter()).fold(u32::MAX, |all, &user| all & holding(user)),
        };
        let allowed =
            |web: &Web| !(web.users.iter()).fold(0, |all, &user| all | flow.step(user).shuns);
        idle &= own.map_or(u32::MAX, |own| {
            serving(&webs[own]) & allowed(&webs[own]) | own_register
        });
        // An `ADRP` into a register that holds its page already can go, whoever reads it.
        let masks: Vec<u32> = (webs[below.clone()].iter())
            .map(|web| {
                (serving(web) | holding(web.at) & flow.step(web.at).all_defs()) & allowed(web)
            })
            .collect();
        let gain = |register: u8| {
            let served = webs[below.clone()].iter().zip(&masks);
            let served = served.filter(|(_, mask)| *mask >> register & 1 == 1);
            served.map(|(web, _)| self.worth(web)).sum::<f64>()
        };
        // Callee-saved registers are scarcer, and high ones are less often needed as scratch.
        let rank = |register: u8| {
            (
                self.callee_saved >> register & 1 == 0,
                own_register >> register & 1,
                register,
            )
        };
        let registers = (0..32).filter(|register| idle >> register & 1 == 1);
        let (gain, register) = (registers.map(|register| (gain(register), register)))
            .max_by(|a, b| a.0.total_cmp(&b.0).then(rank(a.1).cmp(&rank(b.1))))?;
        let mut replaces = vec![false; webs.len()];
        for (replaces, mask) in replaces[below].iter_mut().zip(masks) {
            *replaces = mask >> register & 1 == 1;
        }
        let replaced = webs
            .iter()
            .zip(&replaces)
            .filter(|(_, replaces)| **replaces);
        let replaced = replaced.map(|(web, _)| web);
        let gain = match at.1 != END || self.must_reach(at.0, replaced.clone().map(|web| web.at.0))
        {
            true => gain - self.least_cost(at),
            false => self.gamble(at.0, replaced),
        };
        (gain > 0.0).then_some(Choice {
            register,
            gain,
            replaces,
        })
    }

    fn commit(&mut self, Candidate { class, at }: Candidate, choice: &Choice) {
        let State { flow, webs } = &mut self.state;
        let (webs, register) = (&mut webs[class], choice.register);
        let mut replaces = choice.replaces.iter();
        let gone: Vec<Web> = webs
            .extract_if(.., |_| replaces.next() == Some(&true))
            .collect();
        let position = webs.partition_point(|web| web.at < at);
        if at.1 == END {
            let page = *flow.step(gone[0].at);
            let steps = &mut flow.blocks[at.0].steps;
            let web = Web {
                at: (at.0, steps.len()),
                users: Vec::new(),
                is_pinned: false,
                replaced: Vec::new(),
            };
            steps.push(Step {
                defs: 0,
                uses: 0,
                ..page
            });
            webs.insert(position, web);
        }
        let holder = &mut webs[position];
        if flow.step(holder.at).register != register {
            for &place in holder.users.iter().chain([&holder.at]) {
                flow.step_mut(place).register = register;
            }
        }
        for web in gone {
            let page = std::mem::take(flow.step_mut(web.at));
            if page.register != register {
                (web.users.iter()).for_each(|&user| flow.step_mut(user).register = register);
            }
            holder.is_pinned |= web.is_pinned;
            holder.users.extend(web.users);
            holder
                .replaced
                .extend(web.replaced.into_iter().chain([page.origin]));
        }
        flow.find_liveness();
        self.work_left = self.work_left.saturating_sub(3 * self.size);
    }
}

#[cfg(test)]
mod tests;
