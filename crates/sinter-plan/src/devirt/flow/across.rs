//! The part of a search that leaves a function: for callees, callers, and whoever stores.

use super::{Flow, MOST_CALLS, MOST_SOURCES, Place, Search};
use crate::code::Value;
use crate::devirt::bodies::{Bodies, Body, Pointer};
use crate::devirt::tags::Tag;
use hashbrown::HashMap;
use sinter_bitcode::codes::inst;
use sinter_bitcode::schema::Space;
use sinter_link::Id;

impl Flow {
    fn users_of(&self, bodies: &Bodies<'_>, field: Tag) -> &[Id] {
        let index = || {
            let (program, mut index) = (bodies.program, HashMap::<Tag, Vec<Id>>::new());
            for &id in &bodies.analysis.liveness.symbols {
                let uses = program.body(id).into_iter().flat_map(|body| body.uses());
                let tags = uses
                    .filter(|it| it.space == Space::Metadata)
                    .map(|it| Tag(it.id));
                for tag in tags.filter(|tag| tag.is_pointer_field(program)) {
                    index.entry(tag).or_default().push(id);
                }
            }
            index
        };
        let users = self.field_users.get_or_init(index).get(&field);
        users.map_or(&[], Vec::as_slice)
    }
}

impl Search<'_> {
    /// Goes on at each return of the function that `place.at` calls, with the base that it has there.
    pub(super) fn enter(
        &mut self,
        body: &Body,
        place: &Place,
        base: impl Fn(&Body, u32) -> Option<Pointer>,
    ) -> Option<()> {
        let (bodies, call) = (self.bodies, body.instruction(place.at));
        let callee = bodies
            .callee(&body.code, call)
            .filter(|&id| bodies.is_exact(id))?;
        // The call can't run, and what the callee names may be dead.
        if bodies.users[callee].is_empty() {
            return Some(());
        }
        let facts = &bodies.analysis.facts[callee];
        let is_plain =
            !call.has_bundles && !facts.traits.has_by_value && !facts.traits.forbids_optimization();
        (is_plain && place.callers.len() < MOST_CALLS).then_some(())?;
        self.budget = self.budget.checked_sub(facts.size / 4)?;
        let callee = bodies.get(callee)?;
        callee.with_code(inst::RETURN).try_for_each(|at| {
            let mut inside = place.with_base(base(callee, at)?).moved_to(callee.id, at);
            inside.callers.push((body.id, place.at));
            self.push(inside)
        })
    }

    /// Goes on before the calls of this function.
    pub(super) fn at_entry(&mut self, mut place: Place) -> Option<()> {
        let (bodies, function) = (self.bodies, place.function);
        let mut calls = Vec::from_iter(place.callers.pop());
        if calls.is_empty() {
            let analysis = bodies.analysis;
            if let Value::Symbol(id) = place.start.base {
                return self.at_variable(place, id);
            } else if analysis.liveness.escapes[function]
                || analysis
                    .liveness
                    .fellows(bodies.program, function)
                    .is_some()
                || analysis.facts[function].traits.has_by_value
                || bodies.users[function].len() > MOST_SOURCES
                || !bodies.is_exact(function)
            {
                return self.through_field(&place);
            }
            for &user in &bodies.users[function] {
                let code = &self.read(user)?.code;
                let is_call = |&&at: &&u32| {
                    bodies.callee(code, &code.instructions[at as usize]) == Some(function)
                };
                calls.extend(code.sites.iter().filter(is_call).map(|&at| (user, at)));
            }
        }
        calls.into_iter().try_for_each(|(caller, at)| {
            let body = bodies.get(caller)?;
            let outside = match place.start.base {
                Value::Argument(position) => {
                    let passed = *body.values(at).get(1 + position as usize)?;
                    place.with_base(bodies.pointer(&body.code, passed))
                }
                _ => place.clone(),
            };
            self.push(outside.moved_to(caller, at))
        })
    }

    /// Pays for a pass over a body.
    fn read<'b>(&mut self, function: Id) -> Option<&'b Body>
    where
        Self: 'b,
    {
        self.budget = self
            .budget
            .checked_sub(self.bodies.analysis.facts[function].size / 8)?;
        self.bodies.get(function)
    }

    /// The next load is from a variable, and nothing is known of when that was last written.
    pub(super) fn at_variable(&mut self, place: Place, id: Id) -> Option<()> {
        let (bodies, symbol) = (self.bodies, self.bodies.program.symbol(id));
        let is_whole = self.flow.is_private[id]
            && place.start.offset == 0
            && bodies.layout().is_word(symbol.ty);
        let place = place.doubted(!is_whole);
        let is_stale = place.loads.len() > 1;
        let initial = bodies.initial_word(id, place.start.offset)?;
        // What the initializer points to is met here for the first time, with no code to walk.
        let first = place.with_loaded(initial).doubted(is_stale);
        self.push(Place {
            callers: Vec::new(),
            ..first
        })?;
        let edges = |user: Id| bodies.analysis.facts[user].edges.iter();
        let may_store = |&&user: &&Id| {
            bodies.program.body(user).is_some()
                && edges(user).any(|edge| edge.target == id && (edge.is_stored || edge.escapes))
        };
        self.budget = self.budget.checked_sub(bodies.users[id].len() as u32)?;
        let writers: Vec<Id> = bodies.users[id].iter().filter(may_store).copied().collect();
        self.after_stores(&place.clone().doubted(is_stale), &writers, |body, at| {
            bodies.pointer(&body.code, body.values(at)[0]) == place.start
        })
    }

    /// The next load is from an object that is out of sight. It is likely to give something that
    /// was stored to the same field of some object.
    pub(super) fn through_field(&mut self, place: &Place) -> Option<()> {
        let (bodies, field) = (self.bodies, place.loads.last()?.tag?);
        field.is_pointer_field(bodies.program).then_some(())?;
        let anywhere = Place {
            start: Pointer {
                base: Value::Absent,
                offset: 0,
            },
            member: None,
            callers: Vec::new(),
            is_in_doubt: true,
            ..place.clone().moved_to(Id::ABSENT, 0)
        };
        self.found.is_proved = false;
        if !self.seen.insert(anywhere.clone()) {
            return Some(());
        }
        self.after_stores(&anywhere, self.flow.users_of(bodies, field), |body, at| {
            Tag::of(bodies.program, body, at) == Some(field)
        })
    }

    fn after_stores(
        &mut self,
        place: &Place,
        writers: &[Id],
        is_it: impl Fn(&Body, u32) -> bool,
    ) -> Option<()> {
        (writers.len() <= MOST_SOURCES).then_some(())?;
        for &writer in writers {
            let body = self.read(writer)?;
            for at in body.with_code(inst::STORE).filter(|&at| is_it(body, at)) {
                let stored = place.with_loaded(self.bodies.pointer(&body.code, body.values(at)[1]));
                self.push(Place {
                    callers: Vec::new(),
                    ..stored.moved_to(writer, at)
                })?;
            }
        }
        Some(())
    }
}
