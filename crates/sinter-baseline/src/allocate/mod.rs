//! Gives each virtual register one place for all of its life.
//!
//! A phi first joins those of its inputs that don't live at the same time, so that no move is needed
//! between them. Then the groups choose in the order of how often they are used. Each takes what
//! costs it least: a register that calls keep, one that is saved around each call, or a stack slot.

mod live;

use sinter_plan::code::Graph;

use crate::Result;
use crate::ops::*;
use live::{Lifetime, Liveness, registers};

const fn set_of(registers: &[Register]) -> u32 {
    match registers {
        [] => 0,
        [first, rest @ ..] => 1 << *first | set_of(rest),
    }
}

/// The emitter keeps `rax`, `rcx`, `xmm14` and `xmm15` for itself.
const GENERAL: u32 = set_of(&[RDX, RSI, RDI, 8, 9, 10, R11]);
const FLOATS: u32 = 0x3fff << XMM0;
const KEPT_BY_CALLS: u32 = set_of(&CALLEE_SAVED);
/// Joining two lifetimes copies them.
const MOST_JOINED_RANGES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The value is never used.
    Nowhere,
    Register(Register),
    /// Relative to the frame pointer.
    Stack(i32),
}

pub struct Allocation {
    /// By operation.
    pub is_needed: Vec<bool>,
    /// By virtual register.
    pub places: Vec<Place>,
    /// In the order of the calls: each register that one would destroy, and where to keep it.
    pub saves: Vec<(u32, Register, i32)>,
    /// A bit for each register.
    pub used: u32,
    pub frame_size: i32,
}

#[derive(Clone, Copy)]
enum Hint {
    None,
    Register(Register),
    Like(Virtual),
}

struct Allocator<'a> {
    function: &'a Function,
    live: Liveness,
    /// A group has its lifetime, weight and place under its leader's number.
    leaders: Vec<Virtual>,
    hints: Vec<Hint>,
    /// By position, the registers that are taken.
    taken: Vec<u32>,
    /// The operations that are calls, and by position how many of them come before.
    calls: Vec<u32>,
    calls_before: Vec<u32>,
    /// How often all the calls before each run.
    call_weights: Vec<f64>,
}

pub fn allocate(function: &Function, graph: &Graph) -> Result<Allocation> {
    let count = function.definitions.len();
    let mut allocator = Allocator {
        function,
        live: Liveness::find(function, graph)?,
        leaders: (0..count as u32).collect(),
        hints: vec![Hint::None; count],
        taken: vec![0; 2 * function.ops.len()],
        calls: Vec::new(),
        calls_before: Vec::with_capacity(function.ops.len() + 1),
        call_weights: vec![0.0],
    };
    allocator.join_phis();
    allocator.survey(graph);
    Ok(allocator.choose_all())
}

fn join(mut both: [Lifetime; 2]) -> Lifetime {
    both.sort_unstable_by_key(Lifetime::len);
    let [short, mut long] = both;
    for range in short {
        long.insert(long.partition_point(|it| it.start < range.start), range);
    }
    long
}

fn overlap(left: &Lifetime, right: &Lifetime) -> bool {
    let (short, long) = if left.len() < right.len() {
        (left, right)
    } else {
        (right, left)
    };
    short.iter().any(|range| {
        let next = long.partition_point(|it| it.end <= range.start);
        long.get(next).is_some_and(|it| it.start < range.end)
    })
}

impl Allocator<'_> {
    fn leader(&mut self, mut register: Virtual) -> usize {
        while self.leaders[register as usize] != register {
            let above = self.leaders[self.leaders[register as usize] as usize];
            (self.leaders[register as usize], register) = (above, above);
        }
        register as usize
    }

    fn join_phis(&mut self) {
        let function = self.function;
        let mut edges: Vec<&Edge> = function
            .edges
            .iter()
            .filter(|it| !it.moves.is_empty())
            .collect();
        edges.sort_by(|left, right| right.weight.total_cmp(&left.weight));
        for edge in edges {
            for &(phi, source) in function.moves(edge) {
                let to = self.leader(phi);
                let from = registers([&source]).next().map(|it| self.leader(it));
                let Liveness {
                    lifetimes, weights, ..
                } = &mut self.live;
                if from == Some(to) || lifetimes[to].is_empty() {
                    continue;
                }
                // After `longjmp`, a value must still be what it was at `setjmp`.
                let may_join = |&from: &usize| {
                    !function.is_reentered
                        && function.definitions[from].is_float == function.definitions[to].is_float
                        && lifetimes[from].len() + lifetimes[to].len() < MOST_JOINED_RANGES
                        && !overlap(&lifetimes[from], &lifetimes[to])
                };
                if let Some(from) = from.filter(may_join) {
                    let parts = [from, to].map(|it| std::mem::take(&mut lifetimes[it]));
                    lifetimes[to] = join(parts);
                    weights[to] += weights[from];
                    self.leaders[from] = to as u32;
                } else {
                    weights[to] += edge.weight;
                    from.inspect(|&from| weights[from] += edge.weight);
                }
            }
        }
    }

    /// Finds the calls, and what the operations would like.
    fn survey(&mut self, graph: &Graph) {
        let function = self.function;
        for block in graph.order.iter().map(|&it| &function.blocks[it as usize]) {
            for at in span(&block.ops) {
                let op = &function.ops[at];
                self.calls_before.push(self.calls.len() as u32);
                if !self.live.is_needed[at] {
                    continue;
                }
                if op.kind.changes_rdx() {
                    self.taken[2 * at..][..2].fill(1 << RDX);
                } else if let Kind::Call(_) = op.kind {
                    let before = self.call_weights[self.calls.len()];
                    self.call_weights.push(before + f64::from(block.weight));
                    self.calls.push(at as u32);
                }
                self.note_hints(op);
            }
        }
        self.calls_before.push(self.calls.len() as u32);
    }

    fn note_hints(&mut self, op: &Op) {
        let (function, inputs) = (self.function, self.function.inputs(op));
        let mut hint = |register: Virtual, hint| {
            let group = self.leader(register);
            if !matches!(self.hints[group], Hint::Register(_)) {
                self.hints[group] = hint;
            }
        };
        if let Some(transfer) = function.transfer(op) {
            for (input, &wanted) in inputs.iter().rev().zip(transfer.inputs.iter().rev()) {
                registers([input]).for_each(|it| hint(it, Hint::Register(wanted)));
            }
            let results = op.results.clone().zip(&transfer.results);
            (results.filter(|it| *it.1 != RAX)).for_each(|it| hint(it.0, Hint::Register(*it.1)));
        } else if let (
            Kind::Alu(_) | Kind::Shift(_) | Kind::Float(_) | Kind::Multiply,
            [first, ..],
        )
        | (Kind::Select(_), [.., first]) = (op.kind, inputs)
        {
            registers([first]).for_each(|it| hint(op.results.start, Hint::Like(it)));
        }
    }

    /// The calls that a lifetime goes on through, as ranges of [`Self::calls`].
    fn crossed<'l>(&'l self, lifetime: &'l Lifetime) -> impl Iterator<Item = [usize; 2]> + 'l {
        let before = |op: u32| self.calls_before[op as usize] as usize;
        let calls =
            move |it: &std::ops::Range<u32>| [before(it.start.div_ceil(2)), before(it.end / 2)];
        lifetime.iter().map(calls).filter(|it| it[0] < it[1])
    }

    fn choose_all(mut self) -> Allocation {
        let Liveness {
            lifetimes, weights, ..
        } = &self.live;
        let groups = (0..lifetimes.len()).filter(|&it| !lifetimes[it].is_empty());
        // The bits of numbers that aren't negative are in their order.
        let mut order: Vec<u64> = groups
            .map(|it| u64::from(!weights[it].to_bits()) << 32 | it as u64)
            .collect();
        order.sort_unstable();
        let mut all = Allocation {
            is_needed: std::mem::take(&mut self.live.is_needed),
            places: vec![Place::Nowhere; self.leaders.len()],
            saves: Vec::new(),
            used: 0,
            frame_size: (self.function.frame_size + 7) & !7,
        };
        for group in order.into_iter().map(|it| it as u32 as usize) {
            all.places[group] = self.choose(group, &mut all);
        }
        for register in 0..all.places.len() {
            all.places[register] = all.places[self.leader(register as u32)];
        }
        all.saves.sort_unstable();
        all
    }

    fn choose(&mut self, group: usize, all: &mut Allocation) -> Place {
        let hint = self.hints[group];
        let hinted = match hint {
            Hint::Register(register) => 1 << register,
            Hint::Like(other) if let Place::Register(register) = all.places[self.leader(other)] => {
                1 << register
            }
            _ => 0,
        };
        let (lifetime, weight) = (&self.live.lifetimes[group], self.live.weights[group]);
        let taken = |range| self.taken[span(range)].iter().fold(0, |all, it| all | it);
        let free = !lifetime.iter().fold(0, |all, range| all | taken(range));
        let (plain, kept) = match self.function.definitions[group].is_float {
            true => (free & FLOATS, 0),
            false => (free & GENERAL, free & KEPT_BY_CALLS),
        };
        let runs = |[first, end]: [usize; 2]| self.call_weights[end] - self.call_weights[first];
        let saving = self.crossed(lifetime).map(runs).reduce(|all, it| all + it);
        // Each cost is a number of accesses to memory in one call of the function.
        let options = [
            (plain, 2.0 * saving.unwrap_or(0.0) as f32),
            (kept & all.used, 0.0),
            (kept, 2.0),
        ];
        let options = options.into_iter().filter(|it| it.0 != 0 && it.1 <= weight);
        let best = options.reduce(|best, it| if it.1 < best.1 { it } else { best });
        let mut new_slot = || {
            all.frame_size += 8;
            -all.frame_size
        };
        let Some((choices, _)) = best else {
            return Place::Stack(new_slot());
        };
        let chosen = if choices & hinted == 0 {
            choices
        } else {
            hinted
        };
        let register = chosen.trailing_zeros() as Register;
        if saving.is_some() && 1 << register & KEPT_BY_CALLS == 0 {
            let slot = new_slot();
            let calls = self
                .crossed(lifetime)
                .flat_map(|[first, end]| &self.calls[first..end]);
            all.saves.extend(calls.map(|&call| (call, register, slot)));
        }
        for range in lifetime {
            (self.taken[span(range)].iter_mut()).for_each(|it| *it |= 1 << register);
        }
        all.used |= 1 << register;
        Place::Register(register)
    }
}
