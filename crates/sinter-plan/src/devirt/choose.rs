//! Picks the cheapest sound way to make one call.

use super::anchor::Anchors;
use super::bodies::Body;
use super::hierarchy::is_vtable;
use super::outlook::{Candidate, Certainty, Outlook};
use super::site::Site;
use super::{Devirtualizer, Refusal, Seen};
use crate::inlining;
use sinter_bitcode::codes::{attribute, inst};
use sinter_bitcode::schema::global::Kind;
use sinter_job::rewrite::{Anchor, Dispatch, Evidence, Table, Target, Test};
use sinter_link::Id;

const MOST_GUESSES: usize = 6;
/// A proof of more targets counts as a guess, so that only the likely ones are tested.
const MOST_PROVED: usize = 4;
/// Up to here a target is about as short inlined as its call was, and up to here it is small.
const TINY_COST: u32 = 10;
const SMALL_COST: u32 = 30;
/// A guess's weights are rounded to this many parts, so that few edits elsewhere change a Job.
const PARTS: u64 = 16;
/// What one part weighs against a fallback that no known class needs.
const PART_WEIGHT: u64 = 16;

impl Devirtualizer<'_> {
    /// For a call of which no profile tells. Under an objection it gets only what makes it shorter.
    pub(super) fn choose(
        &self,
        anchors: &Anchors<'_>,
        site: &Site,
        outlook: &Outlook,
        objection: Option<Refusal>,
    ) -> Result<Dispatch<Id>, Refusal> {
        let Outlook {
            targets,
            evidence,
            certainty,
        } = outlook;
        let body = anchors.body;
        let is_usable = |target: &Candidate| self.can_call(body, site, target.function);
        let is_sure = *certainty != Certainty::Guess
            && targets.len() <= MOST_PROVED
            && targets.iter().all(is_usable);
        let is_free = is_sure && *certainty == Certainty::Proof && targets.len() == 1;
        if let Some(refusal) = objection.filter(|_| !is_free) {
            return Err(refusal);
        } else if !targets.iter().any(is_usable) {
            return Err(Refusal::Uncallable);
        }
        let total: u64 = targets.iter().map(|target| target.weight).sum();
        let (mut chosen, mut rest) = (Vec::new(), total);
        for target in targets
            .iter()
            .filter(|target| is_usable(target))
            .take(2 * MOST_GUESSES)
        {
            if is_sure || chosen.len() < MOST_GUESSES && self.pays(site, target, rest) {
                rest -= target.weight;
                chosen.push(target.clone());
            }
        }
        let round = |weight: u64| (weight * PARTS).div_ceil(total.max(1)) * PART_WEIGHT + 1;
        let certainty = if is_sure {
            *certainty
        } else {
            Certainty::Guess
        };
        if chosen.is_empty() {
            return Err(Refusal::Unlikely);
        }
        let mut dispatch = (self.with_tests(anchors, site, &chosen, *evidence, certainty))
            .ok_or(Refusal::SharedAddresses)?;
        dispatch.fallback = if certainty == Certainty::Proof {
            0
        } else {
            round(rest)
        };
        let is_in_loop = body.graph.loop_depth(body.instruction(site.at).block) > 0;
        for target in &mut dispatch.targets {
            let (is_sole, is_likely) = (target.weight == total, target.weight * 2 >= total);
            target.may_inline = match self.cost(target.function) {
                _ if target.test == Test::Proved => true,
                cost if cost <= TINY_COST => true,
                cost if cost <= SMALL_COST => is_sole || is_likely && is_in_loop,
                _ => is_sole && is_in_loop,
            };
            target.weight = round(target.weight);
        }
        Ok(dispatch)
    }

    /// What inlining a function would add, with its own callees and guards.
    fn cost(&self, function: Id) -> u32 {
        let analysis = self.bodies.analysis;
        let guards = u32::from(analysis.facts[function].calls_indirectly) * TINY_COST;
        inlining::grown_cost(analysis, function, inlining::CLONE_DEPTH).saturating_add(guards)
    }

    /// Whether a test is likely to save more than it costs. `rest` weighs the calls that reach it.
    fn pays(&self, site: &Site, target: &Candidate, rest: u64) -> bool {
        let facts = &self.bodies.analysis.facts[target.function];
        let is_virtual = site.virtual_offset.is_some();
        let least_percent = match self.cost(target.function) {
            _ if facts
                .traits
                .has_any(&[attribute::NO_RETURN, attribute::COLD]) =>
            {
                return false;
            }
            cost if facts.traits.has(attribute::NO_INLINE) || cost > SMALL_COST => match is_virtual
            {
                true => 18,
                false => return false,
            },
            cost if cost > TINY_COST => 12,
            _ => 6,
        };
        target.weight > 0 && target.weight * 100 >= rest * least_percent
    }

    /// For a call that a profile has found to be hot.
    pub(super) fn choose_seen(
        &self,
        anchors: &Anchors<'_>,
        site: &Site,
        seen: &Seen,
    ) -> Option<Dispatch<Id>> {
        let (mut chosen, mut rest) = (Vec::new(), seen.calls);
        for &(function, weight) in seen.targets.iter().take(MOST_GUESSES) {
            if weight > rest / 8
                && weight > seen.calls / 100
                && self.can_call(anchors.body, site, function)
            {
                let leads_there = |&&(table, offset, _): &&(Id, u64, u64)| {
                    let at = site
                        .slot
                        .map(|slot| slot.offset.wrapping_add(offset as i64));
                    is_vtable(self.bodies.program, table)
                        && !self.bodies.users[table].is_empty()
                        && at.and_then(|at| self.bodies.initial_function(table, at))
                            == Some(function)
                };
                let tables = seen.vtables.iter().filter(leads_there).copied().collect();
                chosen.push(Candidate {
                    function,
                    weight,
                    tables,
                });
                rest = rest.saturating_sub(weight);
            }
        }
        let dispatch =
            self.with_tests(anchors, site, &chosen, Evidence::Profile, Certainty::Guess)?;
        Some(Dispatch {
            fallback: rest,
            ..dispatch
        })
    }

    /// Whether a direct call runs what an indirect one to that address would. The other phases may
    /// have changed a function whose address nothing takes.
    fn can_call(&self, body: &Body, site: &Site, function: Id) -> bool {
        let (symbol, call) = (
            self.bodies.program.symbol(function),
            body.instruction(site.at),
        );
        let flags = body.code.operands(call)[1];
        let convention = if call.code == inst::CALL {
            flags >> 1
        } else {
            flags
        } & 0x3ff;
        symbol.head.kind == Kind::Function
            && symbol.ty == site.ty
            && u64::from(symbol.head.calling_convention) == convention
            && self.bodies.is_exact(function)
            // LLVM would inline it even into a caller that lacks its target features.
            && !self.bodies.analysis.facts[function].traits.has(attribute::ALWAYS_INLINE)
            && self.bodies.analysis.liveness.escapes[function]
            && self.passes_alike(call.attributes, symbol.attributes)
    }

    fn passes_alike(&self, call: Option<Id>, callee: Option<Id>) -> bool {
        let holders =
            |list, kind| crate::attributes::holders(self.bodies.program.store(), list, kind);
        let kinds = [attribute::BY_VALUE, attribute::STRUCT_RETURN];
        kinds
            .into_iter()
            .all(|kind| holders(call, kind) == holders(callee, kind))
    }

    fn with_tests(
        &self,
        anchors: &Anchors<'_>,
        site: &Site,
        chosen: &[Candidate],
        evidence: Evidence,
        certainty: Certainty,
    ) -> Option<Dispatch<Id>> {
        let (_, others) = chosen.split_last()?;
        let (tested, untested) = match certainty {
            Certainty::Guess => (chosen, None),
            Certainty::ForNow => (others, Some(Test::Unpatched)),
            Certainty::Proof => (others, Some(Test::Proved)),
        };
        let by_class = self.class_tests(site, tested, certainty);
        if by_class.is_none() && !tested.is_empty() && !self.options.functions_are_distinct {
            return None;
        }
        let class = site
            .slot
            .and_then(|slot| slot.class)
            .filter(|_| certainty == Certainty::ForNow);
        let watched = match (class, &by_class) {
            (Some(class), _) => {
                let points = self
                    .hierarchy
                    .class(self.hierarchy.tested_class(class)?)
                    .points
                    .iter();
                let points = points.map(|&number| self.hierarchy.point(number));
                Some(
                    points
                        .map(|point| (point.table, point.offset as u64))
                        .collect(),
                )
            }
            (_, Some(tables)) if !tested.is_empty() => Some(tables.concat()),
            _ => None,
        };
        let table = site.slot.zip(watched).map(|(slot, tables)| Table {
            steps: slot.steps,
            is_fresh: slot.is_fresh,
            // Without a fallback, a test must also hold whenever it should.
            anchor: match certainty {
                Certainty::Proof => Anchor::Own,
                _ => anchors.choose(site, &tables, class),
            },
        });
        let tests: Vec<Test<Id>> = match by_class {
            Some(tables) => tables.into_iter().map(Test::Class).collect(),
            None => vec![Test::Method; tested.len()],
        };
        let target = |(candidate, test): (&Candidate, _)| Target {
            function: candidate.function,
            test,
            weight: candidate.weight,
            may_inline: true,
        };
        Some(Dispatch {
            site: site.number,
            targets: chosen
                .iter()
                .zip(tests.into_iter().chain(untested))
                .map(target)
                .collect(),
            fallback: 0,
            table,
            evidence,
        })
    }

    /// The vtables to test for each target, if that is cheaper than testing the method. A class
    /// test saves a load, and can be merged and hoisted, but it catches just one class.
    fn class_tests(
        &self,
        site: &Site,
        tested: &[Candidate],
        certainty: Certainty,
    ) -> Option<Vec<Vec<(Id, u64)>>> {
        site.slot.filter(|_| self.options.tables_are_distinct)?;
        let most = if self.options.functions_are_distinct {
            1
        } else {
            3
        };
        let tests = |target: &Candidate| {
            let tables = &target.tables[..most.min(target.tables.len())];
            let covered: u64 = tables.iter().map(|table| table.2).sum();
            let is_enough = match certainty {
                Certainty::Guess => covered >= target.weight - target.weight / 16 && covered > 0,
                _ => {
                    tables.len() == target.tables.len()
                        && covered == target.weight
                        && !tables.is_empty()
                }
            };
            (is_enough && tables.iter().all(|table| self.bodies.is_table(table.0)))
                .then(|| addresses(tables))
        };
        tested.iter().map(tests).collect()
    }
}

fn addresses(tables: &[(Id, u64, u64)]) -> Vec<(Id, u64)> {
    tables.iter().map(|&(id, offset, _)| (id, offset)).collect()
}
