//! Chooses the definitions that travel to other partitions, so that LLVM can inline or fold them.
//!
//! A call that the compiler could have inlined, and didn't, is not offered again: the same inliner
//! would only refuse once more, and the copy would cost time and tie two Jobs in the cache.

use crate::facts::{CALL_COST, Edge};
use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use crate::rewrites::Rewrites;
use crate::table::PerSymbol;
use sinter_bitcode::codes::attribute::*;
use sinter_bitcode::schema::global::{Kind, Linkage};
use sinter_link::{Id, Pipeline};

/// LLVM inlines up to about here, and twice as much where arguments let it simplify.
pub const ALWAYS_TAKEN_COST: u32 = 45;
const COST_LIMIT: u32 = 2 * ALWAYS_TAKEN_COST;
const HINTED_COST_LIMIT: u32 = 130;
/// With a profile, LLVM hints the hot functions and takes much larger ones at hot calls.
const HOT_COST_LIMIT: u32 = 600;
/// Up to here a function is inlined nearly everywhere.
const CLONE_COST_LIMIT: u32 = 35;
pub const COLD_COST_LIMIT: u32 = 10;
/// How many levels of calls count towards that.
pub const CLONE_DEPTH: u32 = 3;
/// The most operands in the initializer of a constant that travels.
const CONSTANT_SIZE_LIMIT: u32 = 256;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Travel {
    #[default]
    Never,
    /// As an `available_externally` copy, to users that were compiled without seeing it.
    ToNewUsers,
    /// The same, to all users, since more is known than when they were compiled.
    ToAllUsers,
    /// It has no home. Each user's partition gets an internal copy, which goes once it is inlined.
    AsClone,
}

impl Travel {
    /// Whether an edge from an own definition, or else from a copy, brings its target along.
    pub fn follows(self, analysis: &Analysis<'_>, user: Id, edge: &Edge, from_copy: bool) -> bool {
        let is_function = analysis.program.symbol(edge.target).head.kind == Kind::Function;
        match self {
            Self::Never => false,
            Self::AsClone => true,
            _ if edge.is_distant || is_function && edge.calls == 0 => false,
            _ if analysis.facts[user].never_ran
                && analysis.facts[edge.target].inline_cost > 2 * COLD_COST_LIMIT =>
            {
                false
            }
            Self::ToAllUsers => true,
            // Inlining the copy may give a constant's loads known offsets.
            Self::ToNewUsers => !edge.was_visible || from_copy && !is_function,
        }
    }
}

pub fn choose(
    analysis: &Analysis<'_>,
    never_written: &PerSymbol<bool>,
    rewrites: &Rewrites,
    fuel: &mut Fuel,
) -> PerSymbol<Travel> {
    let Analysis {
        program,
        facts,
        standings,
        liveness,
        assembly,
    } = analysis;
    let has_profile = program.flag(b"ProfileSummary").is_some();
    // A call that never ran is inlined only if that adds no code.
    let clone_limit = if rewrites.summary.is_some() {
        COLD_COST_LIMIT
    } else {
        CLONE_COST_LIMIT
    };
    let mut is_tied = PerSymbol::filled(program, false);
    let mut was_refused = PerSymbol::filled(program, false);
    let mut users = PerSymbol::filled(program, 0u32);
    for &id in &liveness.symbols {
        let is_cold = facts[id]
            .traits
            .has_any(&[OPTIMIZE_NONE, OPTIMIZE_FOR_SIZE, MIN_SIZE]);
        for edge in &facts[id].edges {
            is_tied[id] |= edge.is_tied;
            is_tied[edge.target] |= edge.is_tied;
            was_refused[edge.target] |=
                edge.was_visible || edge.calls == 0 || is_cold || edge.target == id;
            users[edge.target] += 1;
        }
    }

    let mut travels = PerSymbol::filled(program, Travel::Never);
    for &id in liveness
        .symbols
        .iter()
        .filter(|&&id| users[id] > 0 && !is_tied[id] && !standings[id].is_replaceable)
    {
        let (symbol, own) = (program.symbol(id), &facts[id]);
        let travel = match symbol.head.kind {
            _ if assembly.bound.contains(&id) || symbol.head.linkage == Linkage::Appending => {
                continue;
            }
            Kind::Variable
                if own.size > CONSTANT_SIZE_LIMIT || symbol.head.externally_initialized =>
            {
                continue;
            }
            Kind::Variable if never_written[id] => Travel::ToAllUsers,
            Kind::Variable if symbol.head.constant => Travel::ToNewUsers,
            Kind::Function if obstacle(analysis, id, has_profile).is_some() => continue,
            Kind::Function => {
                if analysis.may_lose_home(id)
                    && grown_cost(analysis, id, CLONE_DEPTH) <= clone_limit
                    && users[id] > 1
                    && !was_refused[id]
                    && !own.traits.has(COLD)
                {
                    Travel::AsClone
                } else if has_profile || !was_inlined_from(analysis, id) {
                    Travel::ToAllUsers
                } else {
                    Travel::ToNewUsers
                }
            }
            _ => continue,
        };
        if fuel.allows(Decision::OfferForInlining, id) {
            travels[id] = travel;
        }
    }
    for &id in &rewrites.dissolved {
        travels[id] = Travel::AsClone;
    }
    travels
}

/// What in a function itself keeps it from travelling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Obstacle {
    Unoptimized,
    /// It is `noinline` or `noduplicate`, or returns twice.
    Attribute,
    Variadic,
    Cost {
        cost: u32,
        limit: u32,
    },
}

/// `has_profile` says that the compiler had one.
pub fn obstacle(analysis: &Analysis<'_>, function: Id, has_profile: bool) -> Option<Obstacle> {
    let own = &analysis.facts[function];
    let limit = match own.traits.has(INLINE_HINT) {
        _ if own.traits.has(ALWAYS_INLINE) => u32::MAX,
        true if has_profile => HOT_COST_LIMIT,
        true => HINTED_COST_LIMIT,
        false => COST_LIMIT,
    };
    let cost = own.inline_cost;
    if own.traits.forbids_optimization() {
        Some(Obstacle::Unoptimized)
    } else if (own.traits).has_any(&[NO_INLINE, NO_DUPLICATE, RETURNS_TWICE]) {
        Some(Obstacle::Attribute)
    } else if cost > limit {
        Some(Obstacle::Cost { cost, limit })
    } else {
        reads_variable_arguments(analysis, function).then_some(Obstacle::Variadic)
    }
}

/// LLVM never inlines such a function.
fn reads_variable_arguments(analysis: &Analysis<'_>, id: Id) -> bool {
    let mut targets = analysis.facts[id].edges.iter().map(|edge| edge.target);
    targets.any(|target| {
        analysis
            .program
            .symbol(target)
            .name()
            .starts_with(b"llvm.va_start")
    })
}

/// The function's cost once LLVM has inlined its own callees into it, which it does first. A clone
/// that grows too large to inline would stay in every partition.
pub fn grown_cost(analysis: &Analysis<'_>, id: Id, depth: u32) -> u32 {
    let facts = &analysis.facts[id];
    if depth == 0 || facts.inline_cost > CLONE_COST_LIMIT {
        return facts.inline_cost;
    }
    let inlined = facts.edges.iter().filter(|edge| {
        let callee = &analysis.facts[edge.target];
        edge.calls > 0
            && !edge.was_visible
            && analysis.program.body(edge.target).is_some()
            && callee.inline_cost <= COST_LIMIT
            && !callee.traits.has(NO_INLINE)
    });
    let added = inlined.map(|edge| {
        edge.calls * grown_cost(analysis, edge.target, depth - 1).saturating_sub(CALL_COST)
    });
    facts.inline_cost + added.sum::<u32>()
}

/// Whether the function's compiler is known to have run an inliner. Bitcode with no summary may
/// come from anywhere.
fn was_inlined_from(analysis: &Analysis<'_>, id: Id) -> bool {
    analysis
        .program
        .module(analysis.program.symbol(id).origin.module)
        .pipeline
        != Pipeline::Unknown
}
