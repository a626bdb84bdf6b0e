//! Gathers what the analyses know of where one call can go.

use super::bodies::Body;
use super::guess::Guesser;
use super::hierarchy::{Class, Point, is_trap, is_vtable};
use super::mangling;
use super::site::Site;
use super::{Devirtualizer, Mode, World};
use crate::code::Value;
use sinter_job::rewrite::Evidence;
use sinter_link::Id;

/// A class with more points than this is not looked through for a proof.
const MOST_POINTS: usize = 512;
/// What each table that reaches a call weighs.
const FLOW_WEIGHT: u64 = 4;

#[derive(Debug, Clone)]
pub struct Outlook {
    /// The likeliest comes first.
    pub targets: Vec<Candidate>,
    pub evidence: Evidence,
    pub certainty: Certainty,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    Guess,
    /// There are no other targets until unknown code is loaded.
    ForNow,
    Proof,
}

#[derive(Debug, Clone)]
pub struct Candidate {
    pub function: Id,
    pub weight: u64,
    /// The vtables that lead to it, each with its share of the weight. The heaviest comes first.
    pub tables: Vec<(Id, u64, u64)>,
}

/// A function, the address of the table that it is in, and a weight.
type Way = (Id, Option<(Id, i64)>, u64);

impl Outlook {
    fn new(
        ways: impl IntoIterator<Item = Way>,
        evidence: Evidence,
        certainty: Certainty,
    ) -> Option<Self> {
        let mut ways: Vec<Way> = ways.into_iter().collect();
        // Symbols are numbered in input order.
        ways.sort_by_key(|&(function, _, weight)| (function.index(), !weight));
        let candidate = |ways: &[Way]| Candidate {
            function: ways[0].0,
            weight: ways.iter().map(|way| way.2).sum(),
            tables: (ways.iter())
                .filter_map(|&(_, table, weight)| {
                    Some((table?.0, table?.1.try_into().ok()?, weight))
                })
                .collect(),
        };
        let mut targets: Vec<Candidate> = ways.chunk_by(|a, b| a.0 == b.0).map(candidate).collect();
        targets.sort_by_key(|target| !target.weight);
        (!targets.is_empty()).then_some(Self {
            targets,
            evidence,
            certainty,
        })
    }
}

impl Devirtualizer<'_> {
    /// The surest of what flow, hierarchy and signature say.
    pub(super) fn outlook(
        &self,
        body: &Body,
        site: &Site,
        guesser: &Guesser<'_>,
    ) -> Option<Outlook> {
        let flow = self.by_flow(body, site);
        if flow
            .as_ref()
            .is_some_and(|it| it.certainty == Certainty::Proof)
        {
            return flow;
        }
        let guess = || {
            let offset = site.virtual_offset?;
            let named = site.slot.and_then(|slot| slot.class);
            let evidence = named.map_or(Evidence::Signature, |_| Evidence::Hierarchy);
            Outlook::new(
                ways(guesser.points(site, offset), offset),
                evidence,
                Certainty::Guess,
            )
        };
        (self.by_closed_class(site).or(flow))
            .or_else(|| self.by_member_pointer(body, site, guesser))
            .or_else(guess)
    }

    fn search(&self, body: &Body, site: &Site, value: Value) -> Option<super::flow::Found> {
        self.flow
            .search(&self.bodies, &self.writers, body, site.at, value)
    }

    fn by_flow(&self, body: &Body, site: &Site) -> Option<Outlook> {
        let bodies = &self.bodies;
        let certainty = |is_proved| {
            if is_proved {
                Certainty::Proof
            } else {
                Certainty::Guess
            }
        };
        let by_table = || {
            let slot = site.slot?;
            let found = self.search(body, site, slot.table)?;
            let class = slot
                .class
                .and_then(|class| self.hierarchy.tested_class(class));
            let is_of_class = |&&(table, offset): &&(Id, i64)| {
                let point = self
                    .hierarchy
                    .point_at(table, offset)
                    .filter(|_| bodies.is_table(table));
                point
                    .zip(class)
                    .is_none_or(|(point, class)| point.classes.contains(&class))
            };
            let is_proved = found.is_proved
                && found
                    .addresses
                    .iter()
                    .all(|it| bodies.is_table(it.0) && (slot.is_hidden || is_of_class(&it)));
            let mut ways = Vec::new();
            for &(table, offset) in found.addresses.iter().filter(is_of_class) {
                let function = bodies.initial_function(table, offset.checked_add(slot.offset)?)?;
                // A guess is about finished objects.
                let point = self.hierarchy.point_at(table, offset);
                if is_proved || point.is_none_or(|point| point.weight > 0) {
                    ways.push((
                        function,
                        is_vtable(bodies.program, table).then_some((table, offset)),
                        FLOW_WEIGHT,
                    ));
                }
            }
            Outlook::new(ways, Evidence::Flow, certainty(is_proved))
        };
        let by_callee = || {
            let found = self.search(body, site, site.callee)?;
            let way = |&(id, offset): &(Id, i64)| (offset == 0).then_some((id, None, FLOW_WEIGHT));
            let ways: Vec<Way> = found.addresses.iter().map(way).collect::<Option<_>>()?;
            Outlook::new(ways, Evidence::Flow, certainty(found.is_proved))
        };
        by_table().or_else(|| site.virtual_offset.is_none().then(by_callee)?)
    }

    /// The pointer is a method's address, or the offset of its slot with or without a low bit.
    fn by_member_pointer(
        &self,
        body: &Body,
        site: &Site,
        guesser: &Guesser<'_>,
    ) -> Option<Outlook> {
        let found = self.search(body, site, site.member?)?;
        let methods = found
            .addresses
            .iter()
            .map(|&(id, _)| (id, None, FLOW_WEIGHT));
        let slots = found.numbers.iter().map(|number| number & !1);
        let virtuals = slots.flat_map(|offset| ways(guesser.points(site, offset), offset));
        Outlook::new(methods.chain(virtuals), Evidence::Flow, Certainty::Guess)
    }

    fn by_closed_class(&self, site: &Site) -> Option<Outlook> {
        let slot = site.slot?;
        let class = self
            .hierarchy
            .class(self.hierarchy.tested_class(slot.class?)?);
        let certainty = self
            .closure(class, slot.is_hidden)
            .filter(|_| class.points.len() <= MOST_POINTS)?;
        let points = class
            .points
            .iter()
            .map(|&number| self.hierarchy.point(number));
        let is_known =
            |point: &Point| self.bodies.is_table(point.table) && point.slot(slot.offset).is_some();
        points.clone().all(is_known).then_some(())?;
        let ways = ways(points, slot.offset).filter(|way| !is_trap(&self.bodies, way.0));
        let outlook = Outlook::new(ways, Evidence::Hierarchy, certainty)?;
        (outlook.targets.len() == 1 || certainty == Certainty::Proof && outlook.targets.len() <= 3)
            .then_some(outlook)
    }

    /// How sure it is that the program has all the vtables of a class.
    fn closure(&self, class: &Class<'_>, is_hidden: bool) -> Option<Certainty> {
        // The C++ library derives from its own classes, and from nobody else's.
        let is_standard = |name: &[u8]| {
            let namespace = mangling::path(name).next();
            !name.starts_with(b"_ZTS")
                || namespace.is_none_or(|it| it == b"std" || it.starts_with(b"__"))
        };
        match (class.name.map(is_standard), self.world) {
            _ if class.is_incomplete => None,
            (None, _) => Some(Certainty::Proof),
            (Some(false), World::Sealed) if is_hidden => Some(Certainty::Proof),
            (Some(false), World::Watched) if self.options.mode == Mode::Patch => {
                Some(Certainty::ForNow)
            }
            _ => None,
        }
    }
}

fn ways<'p>(points: impl IntoIterator<Item = &'p Point>, offset: i64) -> impl Iterator<Item = Way> {
    points.into_iter().filter_map(move |point| {
        Some((
            point.slot(offset)?,
            Some((point.table, point.offset)),
            point.weight.into(),
        ))
    })
}
