//! Functions and constants as the other analyses see them. A body is decoded when first asked for.

use super::layout::Layout;
use crate::attributes;
use crate::code::{Code, Graph, Instruction, Value, is_constant_gep, parameters};
use crate::plan::Analysis;
use crate::table::PerSymbol;
use sinter_bitcode::codes::{attribute, cast, constant, inst};
use sinter_bitcode::schema::global::Kind;
use sinter_link::{Id, Program};
use std::sync::OnceLock;

/// Longer chains of casts and offsets are not followed.
const MOST_STEPS: u8 = 8;

#[derive(Debug)]
pub struct Body {
    pub id: Id,
    pub code: Code,
    pub graph: Graph,
}

/// A value as some bytes past another, which is no constant expression.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub base: Value,
    pub offset: i64,
}

#[derive(Debug)]
pub struct Bodies<'a> {
    pub analysis: &'a Analysis<'a>,
    pub program: &'a Program<'a>,
    stand_ins: &'a PerSymbol<Id>,
    /// The live definitions that refer to each symbol, in input order.
    pub users: PerSymbol<Vec<Id>>,
    decoded: PerSymbol<OnceLock<Option<Box<Body>>>>,
}

impl Body {
    pub fn instruction(&self, at: u32) -> &Instruction {
        &self.code.instructions[at as usize]
    }

    pub fn values(&self, at: u32) -> &[Value] {
        self.code.values(self.instruction(at))
    }

    /// The instruction that gives a value, if it has this code.
    pub fn definition(&self, value: Value, code: u32) -> Option<u32> {
        match value {
            Value::Instruction(at) if self.instruction(at).code == code => Some(at),
            _ => None,
        }
    }

    /// The plain load that gives a value, and its address.
    pub fn load(&self, value: Value) -> Option<(u32, Value)> {
        let at = self.definition(value, inst::LOAD)?;
        (self.code.is_plain_access(self.instruction(at))).then(|| (at, self.values(at)[0]))
    }

    /// Whether one instruction has always run by the time that another does.
    pub fn precedes(&self, first: u32, second: u32) -> bool {
        match [first, second].map(|at| self.instruction(at).block) {
            [above, below] if above == below => first < second,
            [above, below] => self.graph.dominates(above, below),
        }
    }

    pub fn with_code(&self, code: u32) -> impl Iterator<Item = u32> {
        let all = (0..).zip(&self.code.instructions);
        all.filter_map(move |(at, instruction)| (instruction.code == code).then_some(at))
    }
}

impl<'a> Bodies<'a> {
    pub fn new(analysis: &'a Analysis<'a>, stand_ins: &'a PerSymbol<Id>) -> Self {
        let program = analysis.program;
        let mut users = PerSymbol::filled(program, Vec::new());
        for &id in &analysis.liveness.symbols {
            for edge in &analysis.facts[id].edges {
                let known = &mut users[edge.target];
                known.extend((known.last() != Some(&id)).then_some(id));
            }
        }
        Self {
            analysis,
            program,
            stand_ins,
            users,
            decoded: PerSymbol::compute(program, |_| OnceLock::new()),
        }
    }

    pub fn get(&self, id: Id) -> Option<&Body> {
        let read = || {
            let code = Code::read(self.program, id)?;
            let graph = Graph::new(&code);
            Some(Box::new(Body { id, code, graph }))
        };
        self.decoded[id].get_or_init(read).as_deref()
    }

    pub fn layout(&self) -> Layout<'a> {
        Layout::new(self.program.store())
    }

    /// Whether every reference to the symbol gets this very definition, which is no alias.
    pub fn is_exact(&self, id: Id) -> bool {
        let (head, standing) = (self.program.symbol(id).head, self.analysis.standings[id]);
        head.provides_symbol()
            && matches!(head.kind, Kind::Function | Kind::Variable)
            && standing.is_exact()
            && !standing.is_replaceable
    }

    /// Whether a variable always holds its initializer.
    pub fn is_table(&self, id: Id) -> bool {
        let head = self.program.symbol(id).head;
        head.constant && !head.externally_initialized && head.thread_local == 0 && self.is_exact(id)
    }

    /// The word that a variable starts with at this offset.
    pub fn initial_word(&self, variable: Id, offset: i64) -> Option<Pointer> {
        let symbol =
            Some(self.program.symbol(variable)).filter(|it| it.head.kind == Kind::Variable)?;
        let word = self.layout().word(symbol.operands[0]?, offset)?;
        Some(self.pointer(&Code::default(), self.value_of(word)))
    }

    pub fn initial_function(&self, variable: Id, offset: i64) -> Option<Id> {
        self.function(self.initial_word(variable, offset)?)
    }

    /// The function, or the alias of one, that a pointer is.
    pub fn function(&self, pointer: Pointer) -> Option<Id> {
        match (pointer.base, pointer.offset) {
            (Value::Symbol(id), 0) if self.program.symbol(id).head.kind != Kind::Variable => {
                Some(id)
            }
            _ => None,
        }
    }

    pub fn callee(&self, code: &Code, call: &Instruction) -> Option<Id> {
        Some(self.stand_ins[code.callee(self.program, call)?])
    }

    pub fn value_of(&self, id: Id) -> Value {
        match self.program.as_symbol(id) {
            Some(_) => Value::Symbol(id),
            None if id == Id::ABSENT => Value::Absent,
            None => Value::Constant(id),
        }
    }

    /// Looks through constant offsets, and through casts that keep all bits.
    pub fn pointer(&self, code: &Code, value: Value) -> Pointer {
        let (mut base, mut offset) = (value, 0i64);
        for _ in 0..MOST_STEPS {
            let Some(inner) = self.step(code, base) else {
                break;
            };
            (base, offset) = (inner.base, offset.wrapping_add(inner.offset));
        }
        if let Value::Symbol(id) = &mut base {
            *id = self.stand_ins[*id];
        }
        Pointer { base, offset }
    }

    /// The operand of a cast that keeps all bits, or of a `getelementptr` with constant indexes.
    pub fn step(&self, code: &Code, value: Value) -> Option<Pointer> {
        let offset = |ty: Option<Id>, values: &[Value]| {
            let (&base, indexes) = values.split_first()?;
            let indexes = indexes
                .iter()
                .map(|&index| code.number(self.program, index));
            let offset = self.layout().offset(ty?, indexes)?;
            Some(Pointer { base, offset })
        };
        let recast = |opcode: Option<u64>, ty: Option<Id>, values: &[Value]| {
            let opcode = u32::try_from(opcode?).ok()?;
            let keeps_bits = matches!(opcode, cast::POINTER_TO_INTEGER | cast::INTEGER_TO_POINTER)
                && self.layout().is_word(ty?);
            let base = *values.first()?;
            keeps_bits.then_some(Pointer { base, offset: 0 })
        };
        match value {
            Value::Instruction(at) => {
                let own = &code.instructions[at as usize];
                match own.code {
                    inst::GEP => offset(own.ty, code.values(own)),
                    inst::CAST => recast(code.operator(own), own.ty, code.values(own)),
                    _ => None,
                }
            }
            Value::Local(at) => {
                let own = &code.constants[at as usize];
                match own.code {
                    constant::CAST => recast(
                        code.operands(own).first().copied(),
                        own.ty,
                        code.values(own),
                    ),
                    other if is_constant_gep(other) => offset(own.ty, code.values(own)),
                    _ => None,
                }
            }
            Value::Constant(id) => {
                let record = self.program.store().get(id)?;
                let parts = self.program.store().values_in(id);
                let values = || parts.map(|id| self.value_of(id)).collect::<Vec<_>>();
                match record.code {
                    constant::CAST => recast(record.number(1), record.reference(0), &values()),
                    other if is_constant_gep(other) => offset(record.reference(1), &values()),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The type of a value, where its record tells.
    pub fn type_of(&self, body: &Body, value: Value) -> Option<Id> {
        let store = self.program.store();
        match value {
            Value::Argument(at) => parameters(self.program, body.id).nth(at as usize),
            Value::Constant(id) => store.get(id)?.reference(0),
            Value::Local(at) => {
                let own = &body.code.constants[at as usize];
                own.ty.filter(|_| !is_constant_gep(own.code))
            }
            Value::Instruction(at) => match body.instruction(at) {
                own if own.is_call() => store.get(own.ty?)?.references().next(),
                own => own
                    .ty
                    .filter(|_| matches!(own.code, inst::LOAD | inst::CAST | inst::PHI)),
            },
            Value::Symbol(_) | Value::Absent => None,
        }
    }

    /// Which argument is `this`, under these attributes. A result in memory comes before it.
    pub fn this_position(&self, attributes: Option<Id>) -> usize {
        let results =
            attributes::holders(self.program.store(), attributes, attribute::STRUCT_RETURN);
        results.iter().filter(|&&(slot, _)| slot == 1).count()
    }
}
