//! Gathers the facts of a function in one pass over its records.
//!
//! Each value gets a rough description. A use that this file doesn't understand lets the value
//! escape, and so does any use that comes before the value's definition.

use super::Gatherer;
use super::resumes::Resumes;
use crate::attributes::Effect;
use crate::intrinsics::{TYPE_TESTS, is_free};
use hashbrown::HashSet;
use sinter_bitcode::codes::{attribute, block, constant, inst, metadata};
use sinter_bitcode::schema::body::Visitor;
use sinter_bitcode::schema::global::Kind;
use sinter_bitcode::schema::{Space, signed};
use sinter_link::{Body, Id};

/// LLVM's inliner charges a call as this many more instructions.
pub const CALL_COST: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Value {
    Unknown,
    /// An integer, or the null value of any type.
    Integer(i64),
    /// An address inside one of the function's own `alloca`s.
    Stack,
    Symbol(Id),
    /// An address inside a symbol.
    Inside(Id),
    /// Some other constant of the module.
    Constant(Id),
    TypeTest,
}

pub(super) struct BodyFacts<'g, 'p> {
    gatherer: &'g mut Gatherer<'p>,
    body: Body<'p>,
    /// From the first argument on, as far as they have been defined.
    locals: Vec<Value>,
    used_early: HashSet<u32>,
    resumes: Resumes,
    /// The current record's values, its attributes, and the first type that it names.
    values: Vec<u32>,
    attributes: Option<Id>,
    ty: Option<Id>,
}

impl<'g, 'p> BodyFacts<'g, 'p> {
    pub fn new(gatherer: &'g mut Gatherer<'p>, body: Body<'p>) -> Self {
        Self {
            gatherer,
            body,
            locals: Vec::new(),
            used_early: HashSet::new(),
            resumes: Resumes::default(),
            values: Vec::new(),
            attributes: None,
            ty: None,
        }
    }

    pub fn finish(self) {
        self.gatherer.facts.may_unwind |= self.resumes.is_any_unprompted();
    }

    fn describe(&mut self, index: u32) -> Value {
        let Some(id) = self.body.id(Space::Value, index) else {
            return self
                .locals
                .get(index.wrapping_sub(self.body.first_argument()) as usize)
                .copied()
                .unwrap_or_else(|| {
                    self.used_early.insert(index);
                    Value::Unknown
                });
        };
        let (program, store) = (self.gatherer.program, self.gatherer.program.store());
        let Some(record) = store.get(id) else {
            if id == Id::ABSENT {
                return Value::Unknown;
            }
            self.gatherer.edge(id).was_visible |= self.body.module_defines(index);
            return Value::Symbol(id);
        };
        let mut parts = store.values_in(id);
        match (record.code, parts.next()) {
            (constant::GEP | constant::GEP_WITH_RANGE, Some(base))
                if program.as_symbol(base).is_some()
                    && parts.all(|offset| store.integer(offset).is_some()) =>
            {
                self.gatherer.edge(base);
                Value::Inside(base)
            }
            _ => store
                .integer(id)
                .map_or(Value::Constant(id), Value::Integer),
        }
    }

    fn escape(&mut self, value: Value) {
        match value {
            Value::Symbol(id) | Value::Inside(id) => self.gatherer.edge(id).escapes = true,
            Value::Constant(id) => {
                let size = self.gatherer.facts.size;
                self.gatherer.escape(id);
                self.gatherer.facts.size = size;
            }
            Value::TypeTest => self.gatherer.facts.checks_types = true,
            Value::Unknown | Value::Integer(_) | Value::Stack => {}
        }
    }

    /// Lets the current record's values escape, from the `first`th on.
    fn escape_from(&mut self, first: usize) {
        for at in first..self.values.len() {
            let value = self.describe(self.values[at]);
            self.escape(value);
        }
    }

    fn first_value(&mut self) -> Value {
        self.values
            .first()
            .copied()
            .map_or(Value::Unknown, |index| self.describe(index))
    }

    fn touch(&mut self, address: Value, effect: Effect) {
        if address != Value::Stack {
            self.gatherer.facts.effect = self.gatherer.facts.effect.max(effect);
        }
    }

    /// A use that only reads what an address points to. Code that is read may be run as a copy.
    fn read_through(&mut self, address: Value) {
        match address {
            Value::Symbol(id) | Value::Inside(id)
                if self.gatherer.program.symbol(id).head.kind == Kind::Variable => {}
            _ => self.escape(address),
        }
    }

    fn offset(&mut self) -> Value {
        self.escape_from(1);
        match self.first_value() {
            Value::Symbol(id) | Value::Inside(id) => Value::Inside(id),
            Value::Stack => Value::Stack,
            other => {
                self.escape(other);
                Value::Unknown
            }
        }
    }

    fn constant(&mut self, code: u32, operands: &[u64]) -> Value {
        match (code, operands, self.first_value()) {
            (constant::INTEGER, &[bits], _) => return Value::Integer(signed(bits)),
            (constant::NULL, _, _) => return Value::Integer(0),
            (constant::GEP | constant::GEP_WITH_RANGE, _, _) => return self.offset(),
            (constant::BLOCK_ADDRESS, _, Value::Symbol(function)) => self.gatherer.tie(function),
            (constant::INLINE_ASM, [_, _, length, rest @ ..], _) => {
                self.gatherer.facts.inline_assembly.push(
                    rest.iter()
                        .take(*length as usize)
                        .map(|&letter| letter as u8)
                        .collect(),
                );
            }
            _ => {}
        }
        self.escape_from(0);
        Value::Unknown
    }

    fn instruction(&mut self, code: u32, operands: &[u64]) -> Value {
        self.resumes.note(code, operands);
        // Of a plain load or store, the last operand says whether it is volatile.
        let is_plain = operands.last() == Some(&0);
        let (mut cost, mut result) = (1, Value::Unknown);
        match code {
            inst::DECLARE_BLOCKS
            | inst::LOCATION
            | inst::LOCATION_AGAIN
            | inst::BLOCK_ADDRESS_USERS
            | inst::DEBUG_VALUE..=inst::DEBUG_DECLARE_VALUE => {
                return result;
            }
            inst::CALL | inst::INVOKE | inst::CALL_BRANCH => return self.call(),
            inst::LOAD if is_plain => {
                let address = self.first_value();
                self.read_through(address);
                self.touch(address, Effect::Read);
            }
            inst::STORE if is_plain => {
                let address = self.first_value();
                self.touch(address, Effect::Write);
                match address {
                    Value::Symbol(id) => self.gatherer.edge(id).is_stored = true,
                    other => self.escape(other),
                }
                self.escape_from(1);
            }
            inst::GEP => {
                result = self.offset();
                cost = (1..self.values.len())
                    .any(|at| !matches!(self.describe(self.values[at]), Value::Integer(_)))
                    .into();
            }
            _ => {
                self.escape_from(0);
                match code {
                    inst::ALLOCA => (cost, result) = (0, Value::Stack),
                    inst::PHI
                    | inst::RETURN
                    | inst::UNREACHABLE
                    | inst::EXTRACT_VALUE
                    | inst::FREEZE => cost = 0,
                    inst::BRANCH => cost = self.values.len() as u32,
                    inst::LOAD
                    | inst::STORE
                    | inst::ATOMIC_LOAD
                    | inst::ATOMIC_STORE
                    | inst::ATOMIC_UPDATE
                    | inst::COMPARE_EXCHANGE
                    | inst::FENCE
                    | inst::VA_ARG
                    | inst::CATCH_PAD
                    | inst::CATCH_RETURN => self.touch(Value::Unknown, Effect::Write),
                    // Bundles can give a call effects that its callee doesn't have.
                    inst::BUNDLE => self.touch(Value::Unknown, Effect::Write),
                    _ => {}
                }
            }
        }
        self.count(cost);
        result
    }

    fn count(&mut self, cost: u32) {
        let facts = &mut self.gatherer.facts;
        (facts.size, facts.inline_cost) = (
            facts.size.saturating_add(1),
            facts.inline_cost.saturating_add(cost),
        );
    }

    fn call(&mut self) -> Value {
        let program = self.gatherer.program;
        let site = self.gatherer.traits(self.attributes);
        let callee = self.first_value();
        let arguments: Vec<Value> = (1..self.values.len())
            .map(|at| self.describe(self.values[at]))
            .collect();
        let reaches_out = !arguments
            .iter()
            .all(|argument| matches!(argument, Value::Stack | Value::Integer(0)));
        let mut intrinsic: &[u8] = b"";
        match callee {
            Value::Symbol(id) if Some(program.symbol(id).ty) == self.ty => {
                let symbol = program.symbol(id);
                intrinsic = if symbol.is_intrinsic() {
                    symbol.name()
                } else {
                    b""
                };
                let effect = site
                    .effect(reaches_out)
                    .min(self.gatherer.traits(symbol.attributes).effect(reaches_out));
                let edge = self.gatherer.edge(id);
                edge.calls = edge.calls.saturating_add(1);
                edge.may_unwind |= !site.has(attribute::NO_UNWIND);
                edge.effect = edge.effect.max(effect);
            }
            _ => {
                self.escape(callee);
                self.gatherer.facts.calls_indirectly = true;
                self.touch(Value::Unknown, site.effect(reaches_out));
                self.gatherer.facts.may_unwind |= !site.has(attribute::NO_UNWIND);
            }
        }
        // Passing memory by value reads it, whatever the callee does.
        if site.has_by_value && reaches_out {
            self.touch(Value::Unknown, Effect::Read);
        }

        let is_assume = intrinsic == b"llvm.assume";
        let copies =
            intrinsic.starts_with(b"llvm.memcpy.p") || intrinsic.starts_with(b"llvm.memmove.p");
        for (at, &argument) in arguments.iter().enumerate() {
            match argument {
                Value::TypeTest if is_assume => {}
                _ if copies && at == 1 && arguments.get(3) == Some(&Value::Integer(0)) => {
                    self.read_through(argument)
                }
                _ => self.escape(argument),
            }
        }
        self.count(match intrinsic {
            _ if matches!(callee, Value::Symbol(id) if is_free(program, id)) => 0,
            b"" => CALL_COST + self.values.len() as u32,
            _ => 1,
        });
        if TYPE_TESTS.contains(&intrinsic) {
            Value::TypeTest
        } else {
            Value::Unknown
        }
    }

    fn define(&mut self, index: u32, value: Value) {
        self.locals.resize(
            index.saturating_sub(self.body.first_argument()) as usize,
            Value::Unknown,
        );
        self.locals.push(value);
        if value != Value::Unknown && self.used_early.contains(&index) {
            self.escape(value);
        }
    }
}

impl Visitor for BodyFacts<'_, '_> {
    #[inline]
    fn index(&mut self, space: Space, index: u32) -> u32 {
        match space {
            Space::AttributeList => self.attributes = self.body.id(space, index),
            Space::Type if self.ty.is_none() => self.ty = self.body.id(space, index),
            _ => {}
        }
        index
    }

    #[inline]
    fn value(&mut self, index: u32) -> u32 {
        self.values.push(index);
        index
    }

    fn debug_value(&mut self, index: u32) -> u32 {
        index
    }

    #[inline]
    fn record(&mut self, block: u32, code: u32, operands: &[u64], defines: Option<u32>) {
        let value = match block {
            block::FUNCTION => self.instruction(code, operands),
            block::CONSTANTS => self.constant(code, operands),
            _ => {
                // The even record holds the function's own attachments.
                if operands.len().is_multiple_of(2) {
                    let mut nodes = operands
                        .chunks(2)
                        .filter_map(|pair| self.body.id(Space::Metadata, pair[1] as u32));
                    let store = self.gatherer.program.store();
                    self.gatherer.facts.subprogram = nodes.find(|&node| {
                        store
                            .get_as(node, Space::Metadata, metadata::SUBPROGRAM)
                            .is_some()
                    });
                }
                Value::Unknown
            }
        };
        if let Some(index) = defines {
            self.define(index, value);
        }
        self.values.clear();
        (self.attributes, self.ty) = (None, None);
    }
}
