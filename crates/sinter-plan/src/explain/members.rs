//! Digests of what is in a Job, by which a later link tells what has changed.
//!
//! They only explain. The cache's key is the hash of the Job itself, so a change that these miss
//! still misses the cache.

use crate::code::{Code, Value};
use crate::{Partition, Plan, matching};
use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use sinter_bitcode::codes::{constant, ty};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::Linkage;
use sinter_link::store::Operand;
use sinter_link::{Id, Program};
use std::hash::{Hash, Hasher};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// Of constants and types within each other.
const DEEPEST: u32 = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its [`name_digest`].
    pub name: u64,
    pub role: Role,
    /// Its body or initializer, its type and its attributes.
    pub code: u32,
    /// Where its instructions are in the source.
    pub lines: u32,
    /// What the Plan decided for it.
    pub decisions: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Own,
    Copy,
    /// The Job only declares it.
    Used,
}

/// The same in every link, and different for the `static` namesakes of two files.
pub fn name_digest(plan: &Plan<'_>, id: Id) -> u64 {
    digest(matching::name(plan.analysis.program, id))
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Plan<'_> {
    pub fn members(&self, partition: &Partition) -> Vec<Member> {
        let (program, facts) = (self.analysis.program, &self.analysis.facts);
        let mut copies: Vec<Id> = partition.copies.iter().copied().collect();
        copies.sort_by_key(|id| id.index());
        let defined = || partition.own.iter().chain(&copies);
        let used = defined().flat_map(|&id| &facts[id].edges);
        let all = (partition.own.iter().map(|&id| (id, Role::Own)))
            .chain(copies.iter().map(|&id| (id, Role::Copy)))
            .chain(used.map(|edge| (edge.target, Role::Used)));

        let mut contents = Contents {
            program,
            known: HashMap::new(),
        };
        let mut seen = HashSet::new();
        let all = all.filter(|&(id, _)| !is_literal(program, id) && seen.insert(id));
        let member = |(id, role)| {
            let symbol = program.symbol(id);
            let has_body = role != Role::Used;
            let operands = symbol.operands.into_iter().filter(|_| has_body);
            let parts = [Some(symbol.ty), symbol.attributes]
                .into_iter()
                .chain(operands);
            let parts: Vec<u64> = parts.flatten().map(|it| contents.of(it, 0)).collect();
            let code = has_body.then(|| Code::read(program, id)).flatten();
            let instructions = code.iter().flat_map(|code| &code.instructions);
            let lines = instructions.filter_map(|it| it.location.map(|it| (it.line, it.column)));
            Member {
                name: name_digest(self, id),
                role,
                lines: digest(lines.collect::<Vec<_>>()) as u32,
                code: digest((parts, code.map(|code| contents.of_code(&code)))) as u32,
                decisions: self.decisions(id, has_body) as u32,
            }
        };
        all.map(member).collect()
    }

    fn decisions(&self, id: Id, has_body: bool) -> u64 {
        let improvements = &self.improvements;
        let constants = &improvements.constants;
        let frame = improvements.rewrites.frames.get(&id).filter(|_| has_body);
        let decisions = (
            frame.map(|frame| frame.map(&mut |id| name_digest(self, id))),
            constants.arguments.get(&id).filter(|_| has_body),
            (constants.unchanged[id], constants.never_called[id]),
            (improvements.effects[id], self.analysis.standings[id]),
            self.layout.is_shared[id],
        );
        xxh3_64(format!("{decisions:?}").as_bytes())
    }
}

/// Its name is only a number, so it counts as a part of its users.
fn is_literal(program: &Program<'_>, id: Id) -> bool {
    let head = program.symbol(id).head;
    head.linkage == Linkage::Private && head.constant
}

/// Digests records by what they hold, since their ids differ from link to link.
struct Contents<'p> {
    program: &'p Program<'p>,
    known: HashMap<Id, u64>,
}

impl Contents<'_> {
    fn of(&mut self, id: Id, depth: u32) -> u64 {
        let program = self.program;
        if let Some(&known) = self.known.get(&id) {
            return known;
        }
        let found = match (program.as_symbol(id), program.store().get(id)) {
            _ if depth > DEEPEST => return 0,
            (Some(symbol), _) if !is_literal(program, id) => xxh3_64(symbol.name()),
            (Some(literal), _) => literal.operands[0].map_or(0, |it| self.of(it, depth + 1)),
            (_, Some(record)) => {
                // The compiler numbers the names of types.
                let has_name = record.is(Space::Type, ty::NAMED_STRUCT);
                let operands = record.operands().map(|operand| match operand {
                    Operand::Number(number) => (!has_name).then_some(number),
                    _ => Some(self.of(operand.id()?, depth + 1)),
                });
                digest((record.code, operands.flatten().collect::<Vec<_>>()))
            }
            (None, None) => 0,
        };
        self.known.insert(id, found);
        found
    }

    /// A profile's key, and the constants and types that it leaves out.
    fn of_code(&mut self, code: &Code) -> u64 {
        let mut words = vec![matching::key(self.program, code)];
        for instruction in code.instructions.iter().chain(&code.constants) {
            words.extend(instruction.ty.map(|ty| self.of(ty, 0)));
            for &value in code.values(instruction) {
                if let Value::Symbol(id) | Value::Constant(id) = value {
                    words.push(self.of(id, 0));
                }
            }
        }
        let is_data = |code| matches!(code, constant::FLOAT | constant::DATA | constant::STRING);
        let data = code.constants.iter().filter(|it| is_data(it.code));
        words.extend(data.flat_map(|it| code.operands(it)));
        digest(words)
    }
}
