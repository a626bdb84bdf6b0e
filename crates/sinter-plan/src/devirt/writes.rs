//! Which instructions could give an object another vtable.
//!
//! Any call might destroy an object and build another in its place, and the IR doesn't show where
//! the program starts to use the new one. So a vtable pointer is known to last only across code
//! that is seen to write none. That excludes atomics too, after which another thread's writes show.

use super::bodies::{Bodies, Body};
use super::tags::Tag;
use crate::attributes::{Effect, Traits};
use crate::intrinsics::is_free;
use crate::table::PerSymbol;
use sinter_bitcode::codes::inst;
use sinter_link::Id;
use std::sync::OnceLock;

/// How many levels of callees are looked into, and how large each may be.
const DEPTH: usize = 3;
const LARGEST: u32 = 400;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writes {
    Nothing,
    /// Nothing that strict aliasing lets be a vtable pointer.
    Data,
    Anything,
}

#[derive(Debug)]
pub struct Writers(PerSymbol<[OnceLock<Writes>; DEPTH]>);

impl Writers {
    pub fn new(bodies: &Bodies<'_>) -> Self {
        Self(PerSymbol::compute(bodies.program, |_| Default::default()))
    }

    pub fn instruction(&self, bodies: &Bodies<'_>, body: &Body, at: u32) -> Writes {
        self.instruction_within(bodies, body, at, DEPTH)
    }

    /// What a call of the function writes outside its own frame.
    pub fn function(&self, bodies: &Bodies<'_>, id: Id) -> Writes {
        self.function_within(bodies, id, DEPTH)
    }

    fn instruction_within(
        &self,
        bodies: &Bodies<'_>,
        body: &Body,
        at: u32,
        depth: usize,
    ) -> Writes {
        use inst::*;
        let (program, own) = (bodies.program, body.instruction(at));
        let spares = |tag: Tag| tag.spares_vtable_pointers(program);
        match own.code {
            BINARY | UNARY | CAST | COMPARE | SELECT | GEP | PHI | FREEZE | ALLOCA
            | LANDING_PAD | EXTRACT_VALUE | INSERT_VALUE | EXTRACT_ELEMENT | INSERT_ELEMENT
            | SHUFFLE | BRANCH | SWITCH | RETURN | RESUME | UNREACHABLE => Writes::Nothing,
            LOAD if body.code.is_plain_access(own) => Writes::Nothing,
            STORE if Tag::of(program, body, at).is_some_and(spares) => Writes::Data,
            CALL | INVOKE if !own.has_bundles => match bodies.callee(&body.code, own) {
                Some(callee) => self.function_within(bodies, callee, depth),
                None if Traits::read(program.store(), own.attributes).effect(true)
                    < Effect::Write =>
                {
                    Writes::Nothing
                }
                None => Writes::Anything,
            },
            _ => Writes::Anything,
        }
    }

    fn function_within(&self, bodies: &Bodies<'_>, id: Id, depth: usize) -> Writes {
        let facts = &bodies.analysis.facts[id];
        if bodies.analysis.standings[id].is_redefined {
            return Writes::Anything;
        } else if facts.traits.effect(true) < Effect::Write || is_free(bodies.program, id) {
            return Writes::Nothing;
        } else if depth == 0
            || facts.size > LARGEST
            || facts.calls_indirectly
            || !bodies.is_exact(id)
        {
            return Writes::Anything;
        }
        // The depth falls with each call, so recursion never waits for its own answer.
        *self.0[id][depth - 1].get_or_init(|| {
            let Some(body) = bodies.get(id) else {
                return Writes::Anything;
            };
            let is_to_frame = |at: u32| {
                let base = || bodies.pointer(&body.code, body.values(at)[0]).base;
                body.instruction(at).code == inst::STORE
                    && body.definition(base(), inst::ALLOCA).is_some()
            };
            let mut most = Writes::Nothing;
            for at in (0..body.code.instructions.len() as u32).filter(|&at| !is_to_frame(at)) {
                most = most.max(self.instruction_within(bodies, body, at, depth - 1));
                if most == Writes::Anything {
                    break;
                }
            }
            most
        })
    }
}
