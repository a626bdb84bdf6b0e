//! Which operations are needed, and where each virtual register holds a value that will be used.
//!
//! Operation *n* reads its inputs at *position* 2*n*, and sets its results at 2*n* + 1.

use std::ops::Range;

use sinter_plan::code::Graph;
use smallvec::SmallVec;

use crate::ops::{Function, Kind, Operand, Virtual, span};
use crate::{Result, require};

/// The work of allocating grows with the sum of all lifetimes.
const MOST_POSITIONS: u64 = 1 << 29;

/// Positions in rising order. Two ranges may touch.
pub type Lifetime = SmallVec<[Range<u32>; 2]>;

pub struct Liveness {
    /// By operation.
    pub is_needed: Vec<bool>,
    /// These two are by register. One that is never set has no ranges.
    pub lifetimes: Vec<Lifetime>,
    /// How often it is guessed to be read or set.
    pub weights: Vec<f32>,
}

pub fn registers<'o>(
    operands: impl IntoIterator<Item = &'o Operand>,
) -> impl Iterator<Item = Virtual> {
    operands.into_iter().filter_map(|operand| match *operand {
        Operand::Virtual(register) => Some(register),
        _ => None,
    })
}

/// By operation, whether it has an effect or a used result; and by register, whether it is used.
fn find_needed(function: &Function) -> (Vec<bool>, Vec<bool>) {
    let mut is_needed: Vec<bool> = function.ops.iter().map(|it| !it.kind.is_pure()).collect();
    let mut is_used = vec![false; function.definitions.len()];
    let mut last_move = vec![u32::MAX; is_used.len()];
    let link =
        |(at, it): (u32, &(Virtual, _))| std::mem::replace(&mut last_move[it.0 as usize], at);
    let earlier_move: Vec<u32> = (0..).zip(&function.moves).map(link).collect();
    let effects = function.ops.iter().filter(|it| !it.kind.is_pure());
    let mut pending: Vec<Virtual> = registers(effects.flat_map(|it| function.inputs(it))).collect();
    while let Some(register) = pending.pop().map(|it| it as usize) {
        if std::mem::replace(&mut is_used[register], true) {
            continue;
        }
        if let Some(op) = function.definitions[register].op
            && !std::mem::replace(&mut is_needed[op as usize], true)
        {
            pending.extend(registers(function.inputs(&function.ops[op as usize])));
        }
        let mut at = last_move[register] as usize;
        while let Some((_, source)) = function.moves.get(at) {
            pending.extend(registers([source]));
            at = earlier_move[at] as usize;
        }
    }
    (is_needed, is_used)
}

impl Liveness {
    pub fn find(function: &Function, graph: &Graph) -> Result<Self> {
        let (is_needed, is_used) = find_needed(function);
        let mut weights = vec![0.0; is_used.len()];
        // Where each ends in its own block, and its uses in others.
        let (mut ends, mut far_uses) = (vec![0; is_used.len()], Vec::new());
        for &number in &graph.order {
            let block = &function.blocks[number as usize];
            let mut note = |register: Virtual, end: u32, weight: f32| {
                weights[register as usize] += weight;
                match function.definitions[register as usize].block == number {
                    true => ends[register as usize] = end.max(ends[register as usize]),
                    false => far_uses.push((register, number, end)),
                }
            };
            for at in block.ops.clone().filter(|&at| is_needed[at as usize]) {
                let op = &function.ops[at as usize];
                let is_rare = matches!(op.kind, Kind::Probe(_) | Kind::Exit(_));
                let weight = if is_rare { 0.0 } else { block.weight };
                registers(function.inputs(op)).for_each(|it| note(it, 2 * at + 1, weight));
                let results = op.results.clone().filter(|&it| is_used[it as usize]);
                results.for_each(|it| note(it, 2 * at + 2, weight));
            }
            for edge in &function.edges[span(&block.edges)] {
                let moves = function.moves(edge).iter();
                let sources = moves.filter(|it| is_used[it.0 as usize]).map(|it| &it.1);
                registers(sources).for_each(|it| note(it, 2 * block.ops.end, 0.0));
            }
        }
        far_uses.sort_unstable_by_key(|it| it.0);

        let mut lifetimes = vec![Lifetime::new(); is_used.len()];
        let (mut far_uses, mut total) = (far_uses.into_iter().peekable(), 0);
        let (mut end_in, mut touched) = (vec![0; function.blocks.len()], Vec::new());
        let mut pending: Vec<(u32, u32)> = Vec::new();
        for (register, definition) in (0..).zip(&function.definitions) {
            let (own, mut own_end) = (&mut lifetimes[register as usize], ends[register as usize]);
            while let Some((_, block, end)) = far_uses.next_if(|it| it.0 == register) {
                pending.push((block, end));
            }
            while let Some((block, end)) = pending.pop() {
                if block == definition.block {
                    own_end = own_end.max(end);
                    continue;
                }
                let known = &mut end_in[block as usize];
                if std::mem::replace(known, end.max(*known)) == 0 {
                    touched.push(block);
                    let whole =
                        |way: &(u32, u32)| (way.0, 2 * function.blocks[way.0 as usize].ops.end);
                    pending.extend(graph.predecessors[block as usize].iter().map(whole));
                }
            }
            let start_of = |block: u32| 2 * function.blocks[block as usize].ops.start;
            let start = (definition.op).map_or(start_of(definition.block), |op| 2 * op + 1);
            own.extend(is_used[register as usize].then_some(start..own_end));
            touched.sort_unstable_by_key(|&block| start_of(block));
            for block in touched.drain(..) {
                let range = start_of(block)..std::mem::take(&mut end_in[block as usize]);
                // A definition comes before all that it dominates.
                require(range.start >= own_end, "invalid code")?;
                total += range.len() as u64;
                match own.last_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ => own.push(range),
                }
            }
            require(total < MOST_POSITIONS, "a vast function")?;
        }
        Ok(Self {
            is_needed,
            lifetimes,
            weights,
        })
    }
}
