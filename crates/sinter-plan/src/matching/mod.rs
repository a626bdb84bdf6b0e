//! Finds the functions of a profile in the program.
//!
//! A record describes a function if their names and keys agree. A local function whose file was
//! renamed is found by its symbol and key alone. The records of functions that were folded are added
//! up, so that the one that stays has the counts of all.

mod describe;

pub(crate) use describe::{describe, line};
pub use describe::{key, name, shape};

use crate::code::Code;
use crate::guided::Evidence;
use crate::plan::Analysis;
use crate::table::PerSymbol;
use crate::{Error, Result, sampled};
use hashbrown::HashMap;
use rayon::prelude::*;
use sinter_bitcode::schema::global::Kind;
use sinter_link::Id;
use sinter_profile::{Counts, Function, FunctionId, Merger, Name, Profile};

#[derive(Debug)]
pub struct Matched {
    /// Its numbers are not those of the profile that was given.
    pub profile: Profile,
    pub share: Share,
    records: HashMap<Id, FunctionId>,
    /// The live function with the name of each record, even if its body has changed.
    functions: Vec<Option<Id>>,
    variables: Vec<Option<Id>>,
}

/// How the program's live functions stand to the profile.
#[derive(Debug, Default, Clone, Copy, serde::Serialize)]
pub struct Share {
    pub matched_functions: usize,
    /// The profile has their names, but for other bodies.
    pub changed_functions: usize,
    pub unknown_functions: usize,
    pub sampled: Option<sampled::Stats>,
}

impl Matched {
    /// The counts of a live function, if the profile describes today's body.
    pub fn counts(&self, id: Id) -> Option<&Counts> {
        self.profile.functions[*self.records.get(&id)? as usize]
            .counts
            .as_ref()
    }

    pub fn evidence(&self) -> Evidence<'_> {
        let (functions, variables) = (self.functions.clone(), self.variables.clone());
        Evidence::new(&self.profile, self.records.clone(), functions, variables)
    }

    pub(crate) fn new(
        analysis: &Analysis<'_>,
        stand_ins: &PerSymbol<Id>,
        given: &Profile,
    ) -> Result<Self> {
        let (given, sampled) = sampled::resolve(analysis, stand_ins, given)?;
        let (given, program) = (&*given, analysis.program);
        let mut is_live = PerSymbol::filled(program, false);
        (analysis.liveness.symbols.iter()).for_each(|&id| is_live[id] = true);
        let defined = |kind| -> Vec<Id> {
            let is_wanted = |&id: &Id| {
                let head = program.symbol(id).head;
                head.kind == kind && head.provides_symbol() && is_live[stand_ins[id]]
            };
            program.symbol_ids().filter(is_wanted).collect()
        };
        let functions = defined(Kind::Function);
        let mut namesakes: HashMap<&[u8], Vec<FunctionId>> = HashMap::new();
        for (number, function) in (0..).zip(&given.functions) {
            namesakes
                .entry(&function.name.symbol)
                .or_default()
                .push(number);
        }
        let candidates = |id: Id| namesakes.get(program.symbol(id).name());
        let found: Vec<Option<FunctionId>> = (functions.par_iter())
            .map(|&id| find(analysis, id, given, candidates(id)?))
            .collect();

        // Records that get one name become one record.
        let mut renamed = given.clone();
        let mut leaders: HashMap<Id, FunctionId> = HashMap::new();
        let mut share = Share {
            sampled,
            ..Share::default()
        };
        for (&id, &number) in functions.iter().zip(&found) {
            let Some(number) = number else {
                share.changed_functions += usize::from(candidates(id).is_some());
                share.unknown_functions += usize::from(candidates(id).is_none());
                continue;
            };
            share.matched_functions += 1;
            let leader = *leaders.entry(stand_ins[id]).or_insert(number);
            let Function { name, key, .. } = &renamed.functions[leader as usize];
            let identity = (name.clone(), *key);
            let function = &mut renamed.functions[number as usize];
            (function.name, function.key) = identity;
        }
        let mut merger = Merger::default();
        let numbers = merger.add(&renamed, 1).map_err(Error::new)?;
        let profile = merger.finish();

        let by_name = |ids: &[Id]| -> HashMap<Name, Id> {
            (ids.iter()
                .rev()
                .map(|&id| (name(program, id), stand_ins[id])))
            .collect()
        };
        let (named, variables) = (by_name(&functions), by_name(&defined(Kind::Variable)));
        let mut matched = Self {
            share,
            records: HashMap::new(),
            functions: (profile
                .functions
                .iter()
                .map(|it| named.get(&it.name).copied()))
            .collect(),
            variables: (profile
                .variables
                .iter()
                .map(|it| variables.get(it).copied()))
            .collect(),
            profile,
        };
        for &id in functions.iter().rev() {
            if let Some(number) = leaders.get(&id).map(|&number| numbers[number as usize]) {
                matched.records.insert(id, number);
                matched.functions[number as usize] = Some(id);
            }
        }
        Ok(matched)
    }
}

fn find(
    analysis: &Analysis<'_>,
    id: Id,
    profile: &Profile,
    namesakes: &[FunctionId],
) -> Option<FunctionId> {
    let program = analysis.program;
    let code = Code::read(program, id)?;
    let (key, unit) = (key(program, &code), name(program, id).unit);
    let record = |number: &FunctionId| &profile.functions[*number as usize];
    let number = (namesakes.iter())
        .filter(|number| record(number).key == key)
        .min_by_key(|number| record(number).name.unit != unit)?;
    let known = &record(number).shape;
    (known.blocks.is_empty() || known.is_like(&shape(program, &code))).then_some(*number)
}
