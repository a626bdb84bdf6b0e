//! Finds a function's indirect calls, and how each gets its callee.

use super::bodies::{Bodies, Body};
use super::tags::Tag;
use crate::code::Value;
use hashbrown::HashMap;
use sinter_bitcode::codes::{attribute, cast, inst};
use sinter_link::Id;

const MOST_STEPS: u8 = 4;
const MOST_TESTS: usize = 16;
/// How far a load may be from its call to count as next to it.
const MOST_BETWEEN: u32 = 16;

#[derive(Debug, Clone)]
pub struct Site {
    pub number: u32,
    pub at: u32,
    pub ty: Id,
    pub callee: Value,
    /// What a method would take for `this`.
    pub receiver: Option<Value>,
    pub slot: Option<Slot>,
    /// If this looks like a virtual call of C++, the offset of its slot.
    pub virtual_offset: Option<i64>,
    /// If this looks like a call through a pointer to a member, the first word of that.
    pub member: Option<Value>,
    /// It runs only when something has gone wrong.
    pub is_cold: bool,
}

/// The callee is loaded from a constant offset into a table.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub table: Value,
    pub offset: i64,
    pub steps: u8,
    /// Nothing is written between that load and the call.
    pub is_fresh: bool,
    /// What a type test that has always been assumed by then says of the table.
    pub class: Option<Id>,
    /// Otherwise the table need not be one that a C++ compiler made.
    pub is_hidden: bool,
}

struct TypeTest {
    assume: u32,
    class: Id,
    is_hidden: bool,
}

pub fn find(bodies: &Bodies<'_>, body: &Body) -> Vec<Site> {
    let (code, tests) = (&body.code, assumed_type_tests(bodies, body));
    let is_cold = cold_blocks(bodies, body);
    let read = |(number, &at): (u32, &u32)| {
        let call = body.instruction(at);
        // Bundles carry checks of the callee, which a direct call would lose.
        if !code.is_indirect(call) || call.has_bundles || !body.graph.can_run(call.block) {
            return None;
        }
        let (&callee, arguments) = body.values(at).split_first()?;
        let slot = read_slot(bodies, body, callee, at).map(|slot| {
            // The last test is the one that is nearest, and so the narrowest.
            let own = tests.get(&slot.table).map_or(&[][..], Vec::as_slice);
            let earlier = own[..own.partition_point(|test| test.assume < at)]
                .iter()
                .rev();
            let test = earlier
                .take(MOST_TESTS)
                .find(|test| body.precedes(test.assume, at));
            Slot {
                class: test.map(|test| test.class),
                is_hidden: test.is_some_and(|test| test.is_hidden),
                ..slot
            }
        });
        let receiver = arguments
            .get(bodies.this_position(call.attributes))
            .copied();
        let any_slot = slot.or_else(|| read_slot(bodies, body, choices(body, callee).next()?, at));
        let is_virtual = |slot: &Slot| {
            let mut loads = choices(body, slot.table).filter_map(|table| body.load(table));
            slot.class.is_some()
                || loads.any(
                    |(load, address)| match Tag::of(bodies.program, body, load) {
                        Some(tag) => tag.is_vtable_pointer(bodies.program),
                        None => Some(address) == receiver,
                    },
                )
        };
        let as_member = |value| {
            let at = body.definition(value, inst::CAST)?;
            let is_address =
                code.operator(body.instruction(at))? == cast::INTEGER_TO_POINTER.into();
            is_address.then(|| body.values(at)[0])
        };
        Some(Site {
            number,
            at,
            ty: call.ty?,
            callee,
            receiver,
            slot,
            virtual_offset: any_slot.filter(is_virtual).map(|slot| slot.offset),
            member: choices(body, callee).find_map(as_member),
            is_cold: is_cold[call.block as usize],
        })
    };
    (0..).zip(&code.sites).filter_map(read).collect()
}

/// The incoming values of a phi, or else the value itself.
fn choices(body: &Body, value: Value) -> impl Iterator<Item = Value> {
    let incoming = body.definition(value, inst::PHI).map(|at| body.values(at));
    let own = incoming.is_none().then_some(value);
    incoming.into_iter().flatten().copied().chain(own)
}

fn read_slot(bodies: &Bodies<'_>, body: &Body, callee: Value, call: u32) -> Option<Slot> {
    let (load, mut table) = body.load(callee)?;
    let (mut offset, mut steps) = (0i64, 0);
    while steps < MOST_STEPS
        && body.definition(table, inst::GEP).is_some()
        && let Some(step) = bodies.step(&body.code, table)
    {
        (table, offset, steps) = (step.base, offset.checked_add(step.offset)?, steps + 1);
    }
    let only_computes = |at: u32| match body.instruction(at) {
        own if own.code == inst::LOAD => body.code.is_plain_access(own),
        own => matches!(
            own.code,
            inst::GEP | inst::CAST | inst::BINARY | inst::COMPARE | inst::SELECT
        ),
    };
    Some(Slot {
        table,
        offset,
        steps,
        is_fresh: call.wrapping_sub(load) < MOST_BETWEEN && (load..call).all(only_computes),
        class: None,
        is_hidden: false,
    })
}

/// For each table, the type tests of it that are assumed to hold.
fn assumed_type_tests(bodies: &Bodies<'_>, body: &Body) -> HashMap<Value, Vec<TypeTest>> {
    let name = |at: u32| {
        let callee = bodies.callee(&body.code, body.instruction(at))?;
        Some(bodies.program.symbol(callee).name())
    };
    let read = |assume: u32| {
        (name(assume)? == b"llvm.assume").then_some(())?;
        let test = body.definition(*body.values(assume).get(1)?, inst::CALL)?;
        let is_hidden = name(test)? == b"llvm.type.test";
        (is_hidden || name(test)? == b"llvm.public.type.test").then_some(())?;
        let class = body.instruction(test).metadata?;
        Some((
            *body.values(test).get(1)?,
            TypeTest {
                assume,
                class,
                is_hidden,
            },
        ))
    };
    let mut tests: HashMap<Value, Vec<TypeTest>> = HashMap::new();
    for (table, test) in body.with_code(inst::CALL).filter_map(read) {
        tests.entry(table).or_default().push(test);
    }
    tests
}

/// The blocks that only an exception leads to, or that lead only to one or to the program's end.
fn cold_blocks(bodies: &Bodies<'_>, body: &Body) -> Vec<bool> {
    let (code, graph) = (&body.code, &body.graph);
    let mut is_cold = vec![false; code.blocks.len()];
    for &block in graph.order.iter().rev() {
        let mut next = code.successors(block).iter();
        is_cold[block as usize] =
            code.terminator(block).code != inst::RETURN && next.all(|&next| is_cold[next as usize]);
    }
    for &block in &graph.order {
        let mut own = code.in_block(block).iter();
        let is_pad = own.any(|it| it.code == inst::LANDING_PAD);
        let mut ways_in = graph.predecessors[block as usize].iter();
        is_cold[block as usize] |=
            is_pad || block > 0 && ways_in.all(|way| is_cold[way.0 as usize]);
    }
    let traits = bodies.analysis.facts[body.id].traits;
    if traits.has_any(&[
        attribute::COLD,
        attribute::OPTIMIZE_FOR_SIZE,
        attribute::MIN_SIZE,
    ]) {
        is_cold.fill(true);
    }
    is_cold
}
