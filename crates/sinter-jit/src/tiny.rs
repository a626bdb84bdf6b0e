//! Functions so small that a call costs more than their body, such as accessors from other files.
//!
//! Both tiers replace every direct call of one by a copy, which has no probe. So they take no place
//! in the profile or in the second tier's queue.

use std::sync::OnceLock;

use sinter_baseline::Inlined;
use sinter_bitcode::codes::inst;
use sinter_job::rewrite::{Frame, Inline};
use sinter_link::Id;
use sinter_plan::code::{Code, Instruction};
use sinter_plan::running::may_copy;

use crate::symbols::Symbols;

/// With those of its own callees, and without the returns.
const MOST_INSTRUCTIONS: usize = 16;
/// A longer body is not even decoded. Debug info takes most of this.
const MOST_BYTES: usize = 640;

pub struct Tiny {
    symbols: &'static Symbols,
    /// By stub, the bodies that are tiny if their callees are.
    bodies: &'static [OnceLock<Option<Box<Code>>>],
}

impl Tiny {
    pub fn new(symbols: &'static Symbols) -> Self {
        let bodies = Vec::from_iter(symbols.functions.iter().map(|_| OnceLock::new())).leak();
        Self { symbols, bodies }
    }

    /// The calls of tiny functions in a body.
    pub fn calls_in(&self, code: &Code) -> Vec<Inlined<'static>> {
        let sites = 0..code.sites.len() as u32;
        sites
            .filter_map(|site| self.at(code, site, &mut { MOST_INSTRUCTIONS }))
            .collect()
    }

    fn at(&self, caller: &Code, site: u32, room: &mut usize) -> Option<Inlined<'static>> {
        let (symbols, call) = (self.symbols, caller.site(site));
        let callee = symbols.stand_in(caller.callee(symbols.program, call)?);
        let stub = symbols.entry(callee).stub?;
        let code = self.bodies[stub as usize]
            .get_or_init(|| self.read(callee))
            .as_deref()?;
        *room = room.checked_sub(code.instructions.len() - 1)?;
        let is_plain = call.code == inst::CALL
            && !call.has_bundles
            && !caller.is_forced_tail_call(call)
            && call.ty == Some(symbols.program.symbol(callee).ty)
            && may_copy(symbols.program, call.attributes);
        let sites = 0..is_plain.then_some(code.sites.len() as u32)?;
        let inlined = sites
            .map(|site| self.at(code, site, room))
            .collect::<Option<_>>()?;
        Some(Inlined {
            site,
            callee,
            code,
            inlined,
        })
    }

    fn read(&self, function: Id) -> Option<Box<Code>> {
        let program = self.symbols.program;
        let is_candidate = program.body(function)?.size() <= MOST_BYTES
            && !self.symbols.may_be_replaced(function)
            && may_copy(program, program.symbol(function).attributes);
        let code = is_candidate.then(|| Code::read(program, function))??;
        let is_simple =
            |it: &Instruction| !matches!(it.code, inst::ALLOCA | inst::PHI | inst::LANDING_PAD);
        let is_tiny = code.blocks.len() == 1
            && code.terminator(0).code == inst::RETURN
            && code.instructions.iter().all(is_simple)
            && code.instructions.iter().filter(|it| it.is_call()).count() == code.sites.len();
        is_tiny.then(|| Box::new(code))
    }
}

/// Has a frame of the second tier inline these calls too.
pub fn add_to(frame: &mut Frame<Id>, calls: &[Inlined<'_>]) {
    for call in calls {
        frame.kept_calls.retain(|&site| site != call.site);
        frame.inlines.retain(|inline| inline.site != call.site);
        let mut own = Frame::default();
        add_to(&mut own, &call.inlined);
        frame.inlines.push(Inline {
            site: call.site,
            callee: call.callee,
            stays_apart: false,
            frame: own,
        });
    }
}
