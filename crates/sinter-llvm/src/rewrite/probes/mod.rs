//! Makes a Job part of a training build.

mod assembly;

use std::collections::HashSet;

pub(super) use assembly::Style;
use sinter_job::rewrite::{Probe, Training};
use sinter_job::{Options, PlanSlice};

use super::{Bound, Rewriter};
use crate::Result;
use crate::llvm::ir::{Block, Builder, Ir, Opcode, Predicate, Value};
use assembly::Architecture;

/// In the `memory` attribute, reading and writing what the module can't address.
const INACCESSIBLE_MEMORY: u64 = 0b1100;

/// After these no destructor runs, so the profile is written before them.
const LAST_CALLS: [&str; 12] = [
    "_Exit",
    "_exit",
    "execl",
    "execle",
    "execlp",
    "execv",
    "execve",
    "execveat",
    "execvp",
    "execvpe",
    "fexecve",
    "quick_exit",
];

impl Style {
    pub fn choose(ir: Ir<'_>, plan: &PlanSlice, options: &Options) -> Option<Self> {
        let is_call = plan.runs_in_place;
        let is_library = !is_call && plan.training.as_ref()?.is_library;
        let architecture = if ir.is_x86() {
            Architecture::X86
        } else {
            // Any function may be inlined into any other.
            let functions = ir.functions();
            let is_specific = |cpu: &[u8]| !matches!(cpu, b"" | b"generic");
            let may_use_sve = |function: &Value| {
                let features = function.text_attribute("target-features");
                is_specific(&function.text_attribute("target-cpu"))
                    || features
                        .windows(4)
                        .any(|it| matches!(it, b"+sve" | b"+sme"))
            };
            let blocks = functions.iter().flat_map(|function| function.blocks());
            let bytes: usize = blocks
                .map(|block| 100 + 8 * block.instructions().len())
                .sum();
            Architecture::Arm {
                may_use_sve: is_specific(options.cpu.as_bytes())
                    || functions.iter().any(may_use_sve),
                is_vast: bytes > 1 << 19,
            }
        };
        Some(Self {
            architecture,
            is_library,
            is_call,
        })
    }
}

impl<'m> Rewriter<'_, 'm> {
    pub(super) fn probe(&self, bound: &Bound<'m>, probes: &[(u32, Probe)]) -> Result<()> {
        let Some(style) = self.style else {
            return Ok(());
        };
        let successors =
            |&branch: &Value<'m>| (0..branch.successors().len()).map(move |at| (branch, at));
        let edges: Vec<(Value, usize)> = bound.terminators.iter().flat_map(successors).collect();
        let block =
            |block: u32| (bound.blocks.get(block as usize).copied()).ok_or_else(|| bound.misfit());
        for &(slot, probe) in probes {
            let (before, values) = match probe {
                Probe::Block(number) => (start_of(block(number)?), Vec::new()),
                Probe::Site(site) => {
                    let call = bound.site(site)?;
                    let values = std::iter::once(call.callee()).chain(vtable_of(call.callee()));
                    (call, values.collect())
                }
                Probe::Loop(number) => {
                    let (repeats, after) = self
                        .count_repeats(block(number)?)
                        .ok_or_else(|| bound.misfit())?;
                    (after, vec![repeats])
                }
                Probe::Edge(edge) => {
                    let &(branch, at) = edges.get(edge as usize).ok_or_else(|| bound.misfit())?;
                    (self.place_on_edge(branch, at), Vec::new())
                }
            };
            if style.is_call {
                crate::jit::call_probe(self.ir, before, slot, &values);
                continue;
            }
            let (text, constraints) =
                style.probe(slot, probe, values.len(), !bound.sites.is_empty());
            let scratch = self.ir.integer_type(64);
            let call = Builder::before(before).assembly(scratch, &text, &constraints, &values);
            ["nounwind", "willreturn", "nocallback"]
                .into_iter()
                .for_each(|it| call.add_attribute(it));
            call.set_number_attribute("memory", INACCESSIBLE_MEMORY);
            call.set_call_text_attribute("call-inline-cost", "0");
        }
        Ok(())
    }

    /// Returns how often a block has branched to itself, and a place where the loop is left.
    fn count_repeats(&self, block: Block<'m>) -> Option<(Value<'m>, Value<'m>)> {
        let branch = block.terminator();
        let exit = branch.successors().iter().position(|&to| to != block)?;
        let [zero, one] = [0, 1].map(|number| self.ir.integer(64, number));
        let repeats = Builder::before(block.instructions()[0]).phi(zero.ty());
        let next = Builder::before(branch).add(repeats, one);
        for from in block.predecessors() {
            repeats.add_incoming(if from == block { next } else { zero }, from);
        }
        Some((repeats, self.place_on_edge(branch, exit)))
    }

    /// An instruction that runs just when a branch goes to its successor at this position.
    fn place_on_edge(&self, branch: Value<'m>, position: usize) -> Value<'m> {
        if let Some(block) = branch.split_edge(position as u32) {
            return block.terminator();
        }
        // A block whose address is taken must ask where the program came from.
        let target = branch.successors()[position];
        let [no, yes] = [0, 1].map(|number| self.ir.integer(32, number));
        let origin = Builder::before(target.instructions()[0]).phi(no.ty());
        for from in target.predecessors() {
            origin.add_incoming(if from == branch.block() { yes } else { no }, from);
        }
        let rest = start_of(target).split_block();
        target.terminator().erase();
        let (detour, builder) = (target.function().append_block(), Builder::at_end(target));
        builder.branch(
            builder.compare(Predicate::LLVMIntEQ, origin, yes),
            detour,
            rest,
        );
        Builder::at_end(detour).jump(rest)
    }

    /// Does what concerns the Job as a whole, once its functions have their probes.
    pub(super) fn finish_training(&self, training: &Training) {
        let ir = self.ir;
        let probed: HashSet<Value> = training.probed.iter().map(|&it| self.symbol(it)).collect();
        let runs_no_probe = |callee: Value| {
            callee.is_function() && callee.is_declaration() && !probed.contains(&callee)
        };
        for function in ir.functions().into_iter().filter(|&it| !runs_no_probe(it)) {
            admit_probes(function);
            let instructions = function.blocks().into_iter().flat_map(Block::instructions);
            for call in instructions.filter(|call| call.is_site()) {
                let callee = call.callee();
                if !runs_no_probe(callee) {
                    admit_probes(call);
                } else if LAST_CALLS
                    .iter()
                    .any(|name| name.as_bytes() == callee.name())
                {
                    Builder::before(call).call(ir.declare_procedure("__sinter_dump"), &[]);
                }
            }
        }

        let entry = |&(name, number): &(_, u32)| {
            let symbol = self.symbol(name);
            let size = if symbol.is_function() {
                0
            } else {
                ir.size_of_variable(symbol).max(1)
            };
            ir.structure(&[symbol, ir.integer(32, number.into()), ir.integer(32, size)])
        };
        let addresses: Vec<Value> = training.addresses.iter().map(entry).collect();
        if !addresses.is_empty() {
            ir.keep_in_section("sinter_addresses", ir.structure(&addresses));
        }
        if let Some(setup) = &training.setup {
            ir.define_hidden("__sinter_training", ir.bytes(&setup.bytes), true);
            ir.define_hidden(
                "__sinter_zeros",
                ir.zero_bytes(4 * u64::from(setup.slots) + 4),
                false,
            );
        }
    }
}

/// The first place in a block where any instruction may go.
fn start_of(block: Block<'_>) -> Value<'_> {
    let is_leading = |it: &Value| {
        matches!(
            it.opcode(),
            Some(Opcode::LLVMPHI | Opcode::LLVMLandingPad | Opcode::LLVMAlloca)
        )
    };
    let first = block.instructions().into_iter().find(|it| !is_leading(it));
    first.expect("a block has a terminator")
}

/// The pointer that a callee is loaded through, at a constant offset.
fn vtable_of(callee: Value<'_>) -> Option<Value<'_>> {
    let address = (callee.opcode() == Some(Opcode::LLVMLoad)).then(|| callee.operands()[0])?;
    let operands =
        (address.opcode() == Some(Opcode::LLVMGetElementPtr)).then(|| address.operands());
    match operands.as_deref() {
        Some([base, indexes @ ..]) => indexes.iter().all(|it| it.is_constant()).then_some(*base),
        _ => Some(address),
    }
    .filter(|vtable| vtable.ty() == callee.ty())
}

/// Otherwise LLVM would merge, move or delete calls that have no other effect.
fn admit_probes(function_or_call: Value<'_>) {
    function_or_call.remove_attribute("speculatable");
    if let Some(memory) = function_or_call.number_attribute("memory") {
        function_or_call.set_number_attribute("memory", memory | INACCESSIBLE_MEMORY);
    }
}
