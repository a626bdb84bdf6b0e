//! Finds the loops in which one version of a function can hand its work to another.
//!
//! Both versions run this on the function's input, and so agree on where each value is kept.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::llvm::ir::{Block, Opcode, Value};

/// These speak of the frame that they are called in.
const BOUND_TO_FRAME: [&str; 7] = [
    "llvm.va_start",
    "llvm.returnaddress",
    "llvm.addressofreturnaddress",
    "llvm.frameaddress",
    "llvm.localescape",
    "llvm.eh.dwarf.cfa",
    "llvm.eh.sjlj",
];

pub struct Loop<'m> {
    pub ordinal: u32,
    pub header: Block<'m>,
    pub phis: Vec<Value<'m>>,
    /// What is defined elsewhere and still needed when the header starts.
    pub live: Vec<Value<'m>>,
}

#[derive(Default)]
pub struct Loops<'m> {
    pub all: Vec<Loop<'m>>,
    /// The phis and live values of all loops, each once.
    pub values: Vec<Value<'m>>,
    pub fields: FxHashMap<Value<'m>, u32>,
}

struct Graph<'m> {
    blocks: Vec<Block<'m>>,
    ordinals: FxHashMap<Block<'m>, usize>,
    predecessors: Vec<Vec<usize>>,
    /// Every cycle has one.
    is_header: Vec<bool>,
}

impl<'m> Graph<'m> {
    fn new(function: Value<'m>) -> Self {
        let blocks = function.blocks();
        let ordinals: FxHashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let successors = |block: usize| blocks[block].terminator().successors().into_iter();
        let mut predecessors = vec![Vec::new(); blocks.len()];
        let (mut is_header, mut is_open) = (vec![false; blocks.len()], vec![false; blocks.len()]);
        let mut stack = vec![(0, successors(0))];
        while let Some((block, rest)) = stack.last_mut() {
            let Some(next) = rest.next().map(|next| ordinals[&next]) else {
                is_open[*block] = false;
                stack.pop();
                continue;
            };
            predecessors[next].push(*block);
            is_header[next] |= is_open[next];
            if predecessors[next].len() == 1 {
                is_open[next] = true;
                stack.push((next, successors(next)));
            }
        }
        Self {
            blocks,
            ordinals,
            predecessors,
            is_header,
        }
    }

    /// Walks against the edges. `enter` says whether to go on beyond a block.
    fn flood(&self, pending: &mut Vec<usize>, mut enter: impl FnMut(usize) -> bool) {
        while let Some(block) = pending.pop() {
            if enter(block) {
                pending.extend(&self.predecessors[block]);
            }
        }
    }
}

pub fn calls(instruction: Value, intrinsic: &str) -> bool {
    instruction.is_call()
        && instruction
            .callee()
            .name()
            .starts_with(intrinsic.as_bytes())
}

impl<'m> Loops<'m> {
    pub fn find(function: Value<'m>) -> Self {
        let graph = Graph::new(function);
        let mut loops = Self::default();
        if !graph.is_header.contains(&true) {
            return loops;
        }
        let code: Vec<Vec<Value>> = graph.blocks.iter().map(|it| it.instructions()).collect();
        let (is_barred, selectors) = (barred_blocks(&graph, &code), selectors(&code));
        let can_move = |value: &Value| {
            value.ty().is_sized()
                && value.opcode() != Some(Opcode::LLVMCallBr)
                && !calls(*value, "llvm.stacksave")
                && !selectors.contains(value)
        };
        for (block, live) in live_values(&graph, &code).into_iter().enumerate() {
            if !graph.is_header[block] || is_barred[block] {
                continue;
            }
            let is_phi = |it: &Value| it.opcode() == Some(Opcode::LLVMPHI);
            let phis: Vec<Value> = code[block].iter().copied().take_while(is_phi).collect();
            let is_pad = code[block][phis.len()].opcode() == Some(Opcode::LLVMLandingPad);
            if is_pad || !phis.iter().chain(&live).all(can_move) {
                continue;
            }
            for &value in phis.iter().chain(&live) {
                loops.fields.entry(value).or_insert_with(|| {
                    loops.values.push(value);
                    loops.values.len() as u32 - 1
                });
            }
            let (ordinal, header) = (block as u32, graph.blocks[block]);
            loops.all.push(Loop {
                ordinal,
                header,
                phis,
                live,
            });
        }
        loops
    }
}

/// For each header, the values that are live at its start.
fn live_values<'m>(graph: &Graph<'m>, code: &[Vec<Value<'m>>]) -> Vec<Vec<Value<'m>>> {
    let mut positions: FxHashMap<Value, usize> = FxHashMap::default();
    let mut crossing: Vec<(Value, usize, Vec<usize>)> = Vec::new();
    for (block, instructions) in code.iter().enumerate() {
        for &user in instructions {
            for (at, value) in user.operands().into_iter().enumerate() {
                let home = match value.is_instruction() {
                    true => graph.ordinals[&value.block()],
                    false if value.is_parameter() => 0,
                    false => continue,
                };
                let used_in = match user.opcode() {
                    Some(Opcode::LLVMPHI) => graph.ordinals[&user.incoming_block(at)],
                    _ => block,
                };
                if used_in != home {
                    let position = *positions.entry(value).or_insert_with(|| {
                        crossing.push((value, home, Vec::new()));
                        crossing.len() - 1
                    });
                    crossing[position].2.push(used_in);
                }
            }
        }
    }
    let (mut live, mut last_seen) = (vec![Vec::new(); code.len()], vec![None; code.len()]);
    for (value, home, mut uses) in crossing {
        graph.flood(&mut uses, |block| {
            let is_new = block != home && last_seen[block].replace(value) != Some(value);
            if is_new && graph.is_header[block] {
                live[block].push(value);
            }
            is_new
        });
    }
    live
}

/// The blocks that lead to something which would go wrong in another function.
fn barred_blocks(graph: &Graph, code: &[Vec<Value>]) -> Vec<bool> {
    let with = |wanted: &dyn Fn(Value) -> bool| -> Vec<usize> {
        let has = |&block: &usize| code[block].iter().any(|&it| it.is_call() && wanted(it));
        (0..code.len()).filter(has).collect()
    };
    let is_bound = |call: Value| {
        let name = call.callee().name();
        call.must_be_tail_call()
            || (BOUND_TO_FRAME.iter()).any(|bound| name.starts_with(bound.as_bytes()))
            || name.starts_with(b"llvm.stackrestore")
                && !calls(call.operands()[0], "llvm.stacksave")
    };
    let mut is_barred = vec![false; code.len()];
    graph.flood(&mut with(&is_bound), |block| {
        !std::mem::replace(&mut is_barred[block], true)
    });
    // Each function numbers the types of exceptions in its own way.
    let is_pad =
        |block: usize| (code[block].iter()).any(|it| it.opcode() == Some(Opcode::LLVMLandingPad));
    graph.flood(
        &mut with(&|call| calls(call, "llvm.eh.typeid.for")),
        |block| !std::mem::replace(&mut is_barred[block], true) && !is_pad(block),
    );
    is_barred
}

/// The values that may hold such a number of a type.
fn selectors<'m>(code: &[Vec<Value<'m>>]) -> FxHashSet<Value<'m>> {
    use Opcode::*;
    let is_pad = |it: &Value| it.opcode() == Some(LLVMLandingPad);
    let mut pending: Vec<Value> = code.iter().flatten().copied().filter(is_pad).collect();
    let mut found = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if found.insert(value) {
            pending.extend(value.users().into_iter().filter(|user| {
                let copies = [
                    LLVMPHI,
                    LLVMSelect,
                    LLVMExtractValue,
                    LLVMInsertValue,
                    LLVMFreeze,
                ];
                !user.ty().is_pointer() && copies.map(Some).contains(&user.opcode())
            }));
        }
    }
    found
}
