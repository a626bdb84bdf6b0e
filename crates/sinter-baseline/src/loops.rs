//! Finds the loops in which one version of a function can hand its work to another.

use hashbrown::HashSet;
use sinter_bitcode::codes::{inst, ty};
use sinter_link::Program;
use sinter_plan::code::{Code, Graph, Instruction, Value, parameters};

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

#[derive(Debug)]
pub struct Loop {
    pub header: u32,
    /// The header's phis, and what is defined elsewhere and still needed when it starts. Each has
    /// its number among the function's arguments and then the instructions that have a result.
    pub values: Vec<(u32, Value)>,
}

#[derive(Debug, Default)]
pub struct Loops {
    pub all: Vec<Loop>,
    /// How many values are numbered.
    pub value_count: u32,
}

struct Finder<'f> {
    program: &'f Program<'f>,
    code: &'f Code,
    graph: &'f Graph,
    arguments: usize,
}

impl Loops {
    pub fn find(
        program: &Program<'_>,
        function: sinter_link::Id,
        code: &Code,
        graph: &Graph,
    ) -> Self {
        // Every cycle has one.
        let is_header = |(block, ways): (u32, &Vec<(u32, u32)>)| {
            ways.iter().any(|way| graph.is_backward(way.0, block))
        };
        let mut is_open: Vec<bool> = (0..).zip(&graph.predecessors).map(is_header).collect();
        if !is_open.contains(&true) {
            return Self::default();
        }
        let finder = Finder {
            program,
            code,
            graph,
            arguments: parameters(program, function).count(),
        };
        finder.close_barred(&mut is_open);
        let (mut value_count, mut numbers) = (finder.arguments as u32, Vec::new());
        for instruction in &code.instructions {
            numbers.push(value_count);
            value_count += u32::from(finder.has_result(instruction));
        }
        let (selectors, mut all) = (finder.selectors(), Vec::new());
        let numbered = |value| match value {
            Value::Argument(position) => Some((position, value)),
            Value::Instruction(at) => {
                let instruction = &code.instructions[at as usize];
                let stays = instruction.code == inst::CALL_BRANCH
                    || finder.calls(instruction, "llvm.stacksave")
                    || selectors.contains(&at);
                (!stays).then_some((numbers[at as usize], value))
            }
            _ => None,
        };
        for (header, live) in (0..).zip(finder.live_values(&is_open)) {
            if is_open[header as usize] {
                let own = code.blocks[header as usize].instructions.clone();
                let phis = own.take_while(|&at| code.instructions[at as usize].code == inst::PHI);
                let values = phis.map(Value::Instruction).chain(live).map(numbered);
                let values: Option<Vec<_>> = values.collect();
                all.extend(values.map(|values| Loop { header, values }));
            }
        }
        Self { all, value_count }
    }
}

impl Finder<'_> {
    fn callee_name(&self, call: &Instruction) -> &[u8] {
        match self.code.values(call).first() {
            Some(&Value::Symbol(id)) if call.is_call() => self.program.symbol(id).name(),
            _ => &[],
        }
    }

    fn calls(&self, call: &Instruction, intrinsic: &str) -> bool {
        self.callee_name(call).starts_with(intrinsic.as_bytes())
    }

    fn has_result(&self, instruction: &Instruction) -> bool {
        use inst::*;
        let store = self.program.store();
        let result = || store.get(store.get(instruction.ty?)?.references().next()?);
        match instruction.code {
            STORE | ATOMIC_STORE | FENCE | RETURN | BRANCH | SWITCH | INDIRECT_BRANCH | RESUME
            | UNREACHABLE => false,
            _ => !instruction.is_call() || result().is_some_and(|it| it.code != ty::VOID),
        }
    }

    fn is_pad(&self, block: u32) -> bool {
        let mut own = self.code.in_block(block).iter();
        (own.find(|it| it.code != inst::PHI)).is_some_and(|it| it.code == inst::LANDING_PAD)
    }

    /// Walks against the edges. `enter` says whether to go on beyond a block.
    fn flood(&self, pending: &mut Vec<u32>, mut enter: impl FnMut(u32) -> bool) {
        while let Some(block) = pending.pop() {
            if enter(block) {
                pending.extend(
                    self.graph.predecessors[block as usize]
                        .iter()
                        .map(|it| it.0),
                );
            }
        }
    }

    /// For each of the wanted blocks, the values that are live at its start.
    fn live_values(&self, is_wanted: &[bool]) -> Vec<Vec<Value>> {
        let code = self.code;
        let home = |value| match value {
            Value::Argument(position) => Some((position, 0)),
            Value::Instruction(at) => Some((
                self.arguments as u32 + at,
                code.instructions[at as usize].block,
            )),
            _ => None,
        };
        let mut crossing: Vec<(u32, u32, Value)> = Vec::new();
        for user in &code.instructions {
            let mut note = |(value, block): (Value, u32)| {
                let is_far = |it: &(u32, u32)| it.1 != block && (block as usize) < is_wanted.len();
                crossing.extend(home(value).filter(is_far).map(|it| (it.0, block, value)));
            };
            match user.code {
                inst::PHI => code.incoming(user).for_each(note),
                _ => (code.values(user).iter()).for_each(|&value| note((value, user.block))),
            }
        }
        crossing.sort_unstable_by_key(|it| it.0);
        let mut live = vec![Vec::new(); is_wanted.len()];
        let (mut last_seen, mut pending) = (vec![u32::MAX; is_wanted.len()], Vec::new());
        for (key, block, value) in crossing {
            let home = home(value).map(|it| it.1);
            pending.push(block);
            self.flood(&mut pending, |block| {
                let is_new = Some(block) != home
                    && std::mem::replace(&mut last_seen[block as usize], key) != key;
                if is_new && is_wanted[block as usize] {
                    live[block as usize].push(value);
                }
                is_new
            });
        }
        live
    }

    /// Closes the blocks that lead to something which would go wrong in another function.
    fn close_barred(&self, is_open: &mut [bool]) {
        let code = self.code;
        let is_saved = |value: Option<&Value>| {
            matches!(value, Some(&Value::Instruction(at))
                if self.calls(&code.instructions[at as usize], "llvm.stacksave"))
        };
        let (mut bound, mut typed) = (Vec::new(), Vec::new());
        for call in code.instructions.iter().filter(|it| it.is_call()) {
            let name = self.callee_name(call);
            if code.is_forced_tail_call(call)
                || (BOUND_TO_FRAME.iter()).any(|it| name.starts_with(it.as_bytes()))
                || name.starts_with(b"llvm.stackrestore") && !is_saved(code.values(call).get(1))
            {
                bound.push(call.block);
            } else if name.starts_with(b"llvm.eh.typeid.for") {
                typed.push(call.block);
            } else if call.has_bundles && name != b"llvm.assume" {
                // What a bundle uses is not known here.
                bound.push(call.block);
            }
        }
        let mut is_barred = vec![false; is_open.len()];
        let mut bar = |block: u32| !std::mem::replace(&mut is_barred[block as usize], true);
        self.flood(&mut bound, &mut bar);
        // Each function numbers the types of exceptions in its own way.
        self.flood(&mut typed, |block| bar(block) && !self.is_pad(block));
        for ((block, is_open), is_barred) in (0..).zip(is_open).zip(is_barred) {
            *is_open = *is_open && !is_barred && !self.is_pad(block);
        }
    }

    /// The instructions whose results may hold such a number of a type.
    fn selectors(&self) -> HashSet<u32> {
        use inst::*;
        let (code, mut found) = (self.code, HashSet::new());
        let may_copy = |instruction: &Instruction| match instruction.code {
            // A landing pad's first field is the exception itself.
            EXTRACT_VALUE => code.operands(instruction).last() != Some(&0),
            PHI | SELECT | INSERT_VALUE | FREEZE => true,
            _ => false,
        };
        let all = || (0..).zip(&code.instructions);
        let is_source =
            |it: &Instruction| it.code == LANDING_PAD || self.calls(it, "llvm.eh.typeid.for");
        let mut pending: Vec<u32> = all()
            .filter_map(|(at, it)| is_source(it).then_some(at))
            .collect();
        let mut copies: Vec<(u32, u32)> = Vec::new();
        for (at, copy) in all().filter(|it| !pending.is_empty() && may_copy(it.1)) {
            copies.extend(code.values(copy).iter().filter_map(|value| match *value {
                Value::Instruction(source) => Some((source, at)),
                _ => None,
            }));
        }
        copies.sort_unstable();
        while let Some(source) = pending.pop() {
            if found.insert(source) {
                let own = &copies[copies.partition_point(|it| it.0 < source)..];
                pending.extend(own.iter().take_while(|it| it.0 == source).map(|it| it.1));
            }
        }
        found
    }
}
