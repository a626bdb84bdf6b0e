//! Turns indirect calls into direct ones, with the tests that the planner chose.

use std::collections::HashMap;

use sinter_job::rewrite::{Anchor, Dispatch, Frame, Name, Table, Target, Test};

use super::{Bound, DirectCalls, Rewriter, patch};
use crate::Result;
use crate::llvm::ir::{Builder, Opcode, Predicate, Value};

/// Moves the tests of one table out of loops, and gives each outcome its own copy of the loop.
const UNSWITCH: &str = "loop-mssa(licm,simple-loop-unswitch<nontrivial>)";

/// The instructions by which a call gets its callee from a table.
struct Lookup<'m> {
    table: Value<'m>,
    /// The load of the callee, and then the steps back to the table.
    chain: Vec<Value<'m>>,
}

impl<'m> Lookup<'m> {
    fn of(bound: &Bound<'m>, site: u32, steps: u8) -> Result<Self> {
        let mut lookup = Self {
            table: bound.site(site)?.callee(),
            chain: Vec::new(),
        };
        let geps = std::iter::repeat_n(Opcode::LLVMGetElementPtr, steps.into());
        for opcode in std::iter::once(Opcode::LLVMLoad).chain(geps) {
            if lookup.table.opcode() != Some(opcode) {
                return Err(bound.misfit());
            }
            lookup.chain.push(lookup.table);
            lookup.table = lookup.table.operands()[0];
        }
        Ok(lookup)
    }

    /// Leaves to the fallback what only it needs.
    fn sink(&self, call: Value<'m>) {
        let mut user = call;
        for &step in &self.chain {
            if step.users() != [user] {
                break;
            }
            step.move_before(user);
            user = step;
        }
    }
}

/// The loads of vtables that were added, by their place and their object.
type EarlyLoads<'m> = HashMap<(Anchor, Value<'m>), Value<'m>>;

impl<'m> Rewriter<'_, 'm> {
    pub(super) fn dispatch(
        &self,
        bound: &Bound<'m>,
        dispatches: &[Dispatch<Name>],
    ) -> Result<DirectCalls<'m>> {
        // Guards change calls and blocks, so all that is named is found first.
        let (mut early_loads, mut lookups) = (EarlyLoads::new(), Vec::new());
        for dispatch in dispatches {
            let look_up = |table| find_table(bound, dispatch.site, table, &mut early_loads);
            lookups.push(dispatch.table.map(look_up).transpose()?);
        }
        let mut direct_calls = DirectCalls::new();
        for (dispatch, lookup) in dispatches.iter().zip(lookups) {
            let call = bound.site(dispatch.site)?;
            let table = lookup.as_ref().map(|lookup| lookup.table);
            for (at, target) in dispatch.targets.iter().enumerate() {
                let later = dispatch.targets[at + 1..].iter().map(|later| later.weight);
                let rest = later.fold(dispatch.fallback, u64::saturating_add);
                // A later target may be proved only because this one is tested.
                let Some(direct) = self.call_directly(call, table, target, rest) else {
                    break;
                };
                if !target.may_inline {
                    direct.add_attribute("noinline");
                }
                let key = (dispatch.site, target.function);
                (direct_calls.entry(key).or_default()).push(direct);
            }
            let is_fresh = dispatch.table.is_some_and(|table| table.is_fresh);
            lookup
                .iter()
                .filter(|_| is_fresh)
                .for_each(|it| it.sink(call));
        }
        Ok(direct_calls)
    }

    /// Returns the direct call. Unless the target is proved, `call` stays as the fallback.
    fn call_directly(
        &self,
        call: Value<'m>,
        table: Option<Value<'m>>,
        target: &Target<Name>,
        other_weight: u64,
    ) -> Option<Value<'m>> {
        let function = Some(self.symbol(target.function)).filter(|it| it.is_function())?;
        let (head, builder) = (call.block(), Builder::before(call));
        let condition = match &target.test {
            Test::Proved => {
                call.set_callee(function);
                call.set_metadata("prof", None);
                call.set_metadata("callees", None);
                return Some(call);
            }
            Test::Method => {
                function.make_address_significant();
                builder.compare(Predicate::LLVMIntEQ, call.callee(), function)
            }
            Test::Class(addresses) => {
                let table = table?;
                let compare = |&(variable, offset): &(Name, u64)| {
                    let variable = self.symbol(variable);
                    variable.make_address_significant();
                    builder.compare(
                        Predicate::LLVMIntEQ,
                        table,
                        self.ir.inside(variable, offset),
                    )
                };
                let tests = addresses.iter().map(compare);
                tests.reduce(|left, right| builder.either(left, right))?
            }
            Test::Unpatched => builder.call(patch::marker(self.ir), &[table?]),
        };
        let weights = self.ir.branch_weights(&[target.weight, other_weight]);
        let direct = call.guard(function, weights)?;
        // LLVM's utility has made a method test of its own.
        let branch = head.terminator();
        let replaced = branch.operands()[0];
        branch.set_operand(0, condition);
        if replaced.is_instruction() {
            replaced.erase();
        }
        Some(direct)
    }

    pub(super) fn hoist_guards(&self, function: Value<'m>, frame: &Frame<Name>) -> Result<()> {
        let inlined = frame.all_inlines().into_iter().map(|inline| &inline.frame);
        let dispatches = inlined.chain([frame]).flat_map(|frame| &frame.dispatches);
        let mut tables = dispatches.filter_map(|dispatch| dispatch.table);
        if tables.any(|table| matches!(table.anchor, Anchor::Entry | Anchor::Loop(..))) {
            function.run_passes(UNSWITCH, self.machine)?;
        }
        Ok(())
    }
}

/// The site's lookup, with the table that its tests use.
fn find_table<'m>(
    bound: &Bound<'m>,
    site: u32,
    Table { steps, anchor, .. }: Table,
    early_loads: &mut EarlyLoads<'m>,
) -> Result<Lookup<'m>> {
    let own = Lookup::of(bound, site, steps)?;
    let table = match anchor {
        Anchor::Own => own.table,
        Anchor::Site(earlier, steps) => Lookup::of(bound, earlier, steps)?.table,
        Anchor::Loop(..) | Anchor::Entry => {
            load_early(bound, own.table, anchor, early_loads).ok_or_else(|| bound.misfit())?
        }
    };
    Ok(Lookup { table, ..own })
}

fn load_early<'m>(
    bound: &Bound<'m>,
    load: Value<'m>,
    anchor: Anchor,
    early_loads: &mut EarlyLoads<'m>,
) -> Option<Value<'m>> {
    let object = (load.opcode()? == Opcode::LLVMLoad).then(|| load.operands()[0])?;
    if let Some(&earlier) = early_loads.get(&(anchor, object)) {
        return Some(earlier);
    }
    let place = match anchor {
        Anchor::Loop(block, successor) => {
            let terminator = bound.terminators.get(block as usize)?;
            terminator.split_edge(successor)?.terminator()
        }
        _ => {
            let mut first = bound.function.blocks().first()?.instructions().into_iter();
            first.find(|it| it.opcode() != Some(Opcode::LLVMAlloca))?
        }
    };
    let early = Builder::before(place).load(load.ty(), object);
    early.set_metadata("tbaa", load.metadata("tbaa"));
    early_loads.insert((anchor, object), early);
    Some(early)
}
