//! The System V calling convention: calls, a function's entry and its returns.

use std::rc::Rc;

use sinter_bitcode::codes::inst;
use sinter_link::Id;
use sinter_plan::code::{Instruction, Value, parameters};
use sinter_profile::training::Probe;
use smallvec::SmallVec;

use super::{Lowering, Part, Parts};
use crate::attributes::{List, Passing};
use crate::ops::*;
use crate::types::{Form, Layout, Scalar};
use crate::{Result, Symbol, Target, require, unsupported, valid};

/// The conventions `ccc` and `fastcc`, which are the same on x86-64.
const CONVENTIONS: [u64; 2] = [0, 8];
/// Above the frame pointer are its old value and the return address.
const INCOMING: i32 = 16;
const MOST_STACK_BYTES: u64 = 1 << 20;
/// The size of what `va_arg` reads registers from.
const SAVED_ARGUMENTS: u64 = 176;

/// How much of each kind of place the arguments so far have taken.
#[derive(Clone, Copy, Default)]
pub struct Places {
    integers: usize,
    floats: u8,
    stack: u64,
}

impl Places {
    /// A register, or else an offset among the arguments on the stack.
    fn next(&mut self, scalar: Scalar) -> std::result::Result<Register, i32> {
        if scalar.is_float && self.floats < FLOAT_ARGUMENTS {
            self.floats += 1;
            Ok(XMM0 + self.floats - 1)
        } else if let (false, Some(&register)) = (scalar.is_float, ARGUMENTS.get(self.integers)) {
            self.integers += 1;
            Ok(register)
        } else {
            self.stack += 8;
            Err(self.stack as i32 - 8)
        }
    }

    fn copy(&mut self, layout: &Layout, alignment: Option<u64>) -> Result<i32> {
        let is_usual = matches!(alignment, Some(1 | 2 | 4 | 8 | 16))
            && (1..MOST_STACK_BYTES.saturating_sub(self.stack)).contains(&layout.size);
        require(is_usual, "an unusual argument in memory")?;
        let start = self.stack.next_multiple_of(alignment.unwrap_or(1));
        self.stack = start + layout.size.next_multiple_of(8);
        Ok(start as i32)
    }

    fn admit(self, form: Form, layout: Option<&Layout>) -> Result<()> {
        let fits = match form {
            Form::Wide => self.integers + 2 <= ARGUMENTS.len(),
            Form::Vector | Form::Extended => false,
            _ => layout.is_none_or(|it| it.is_passed_in_parts),
        };
        require(fits, "a vector or a wide number in a call")
    }
}

fn result_registers(scalars: impl Iterator<Item = Scalar>) -> Result<SmallVec<[Register; 8]>> {
    let mut free = [[RAX, RDX].into_iter(), [XMM0, XMM0 + 1].into_iter()];
    let all: Option<_> = scalars
        .map(|it| free[usize::from(it.is_float)].next())
        .collect();
    all.map_or(unsupported("a large result"), Ok)
}

/// A call that is being put together.
#[derive(Default)]
struct Call {
    inputs: SmallVec<[Operand; 8]>,
    transfer: Transfer,
    places: Places,
}

impl Lowering<'_, '_> {
    /// A function type's result, and whether it is variadic.
    fn signature(&mut self, ty: Option<Id>, convention: u64) -> Result<(Rc<Layout>, bool)> {
        require(
            CONVENTIONS.contains(&convention),
            "an unusual calling convention",
        )?;
        let record = valid(self.compiler.program.store().get(valid(ty)?))?;
        let result = self.layout(record.references().next())?;
        Places::default().admit(result.form, Some(&result))?;
        Ok((result, record.number(0) != Some(0)))
    }

    fn push_transfer(&mut self, kind: fn(u32) -> Kind, inputs: &[Operand], transfer: Transfer) {
        let kind = kind(self.out.transfers.len() as u32);
        self.push(kind, 64, inputs, transfer.results.len());
        self.out.transfers.push(transfer);
    }

    /// The other side may have left anything above an integer's bits.
    fn tidy(&mut self, part: &mut Part) {
        if !part.scalar.is_float {
            *part = self.resize(Part::word(part.operand), part.scalar.bits, false);
        }
    }

    fn widen(&mut self, part: Part, passing: Passing) -> Part {
        match passing.is_signed && !part.scalar.is_float {
            true => self.resize(part, part.scalar.width(), true),
            false => part,
        }
    }

    pub(super) fn enter(&mut self) -> Result<()> {
        let (program, id) = (self.compiler.program, self.request.function);
        let symbol = program.symbol(id);
        let (result, _) = self.signature(Some(symbol.ty), symbol.head.calling_convention.into())?;
        let (mut places, mut transfer) = (Places::default(), Transfer::default());
        let mut arguments: Vec<(Parts, Passing)> = Vec::new();
        for (slot, ty) in (1..).zip(parameters(program, id)) {
            let (layout, passing) = (self.layout(Some(ty))?, self.attributes.slot(slot));
            places.admit(layout.form, Some(&layout))?;
            let parts = self.build(&layout, |this, _, scalar| {
                let place = match passing.copied {
                    Some(_) => Err(places.copy(&*this.layout(passing.copied)?, passing.alignment)?),
                    None => places.next(scalar),
                };
                transfer.results.extend(place.ok());
                Ok(match place {
                    Ok(_) => this.define(scalar, None),
                    Err(offset) => Part {
                        operand: Operand::Frame(INCOMING + offset),
                        scalar,
                    },
                })
            })?;
            arguments.push((parts, passing));
        }
        self.push_transfer(Kind::Enter, &[], transfer);
        for (mut parts, passing) in arguments {
            for part in parts.list.iter_mut().filter(|_| passing.copied.is_none()) {
                match part.operand {
                    Operand::Virtual(_) => self.tidy(part),
                    place => *part = self.load(self.address(place), 0, part.scalar, false),
                }
            }
            if passing.is_result {
                let place = self.reserve(8, 8)?;
                self.store(self.address(Operand::Frame(place)), 0, parts.scalar()?);
                self.out.result_address = Some(place);
            }
            self.arguments.push(parts);
        }
        let passing = self.attributes.slot(0);
        self.out.widening = match *result.parts()? {
            [
                (
                    _,
                    Scalar {
                        bits: bits @ ..32, ..
                    },
                ),
            ] if passing.is_signed => Widening::Signed(bits),
            [
                (
                    _,
                    Scalar {
                        bits: bits @ ..32, ..
                    },
                ),
            ] => Widening::Unsigned(bits),
            _ => Widening::None,
        };
        self.variadic_start = places;
        Ok(())
    }

    pub(super) fn start_variadic(&mut self, list: Part) -> Result<()> {
        let saved = match self.out.saved_arguments {
            Some(place) => place,
            None => self.reserve(SAVED_ARGUMENTS, 16)?,
        };
        self.out.saved_arguments = Some(saved);
        let (list, start) = (self.address(list.operand), self.variadic_start);
        let half = |number: usize| Part::number(Scalar::integer(32), number as u64);
        let floats = 8 * ARGUMENTS.len() + 16 * usize::from(start.floats);
        self.store(list, 0, half(8 * start.integers));
        self.store(list, 4, half(floats));
        self.store(
            list,
            8,
            Part::word(Operand::Frame(INCOMING + start.stack as i32)),
        );
        self.store(list, 16, Part::word(Operand::Frame(saved)));
        Ok(())
    }

    pub(super) fn leave(&mut self, result: Option<&Value>) -> Result<()> {
        let (mut parts, mut inputs) = (SmallVec::new(), SmallVec::<[Operand; 4]>::new());
        if let Some(&value) = result {
            parts = self.value(value)?.list;
        }
        for &part in &parts {
            inputs.push(self.widen(part, self.attributes.slot(0)).operand);
        }
        let transfer = Transfer {
            inputs: result_registers(parts.iter().map(|it| it.scalar))?,
            ..Transfer::default()
        };
        self.push_transfer(Kind::Return, &inputs, transfer);
        Ok(())
    }

    fn call_of(&mut self, symbol: Symbol) -> Call {
        let mut call = Call::default();
        call.transfer.is_through_slot = matches!(symbol, Symbol::Far(_));
        call.inputs.push(match symbol {
            Symbol::Far(slot) => Operand::Near(Target::Slot(slot), 0),
            _ => self.symbol_address(symbol).operand,
        });
        call
    }

    fn pass(&mut self, call: &mut Call, part: Part) {
        match call.places.next(part.scalar) {
            Ok(register) => {
                call.inputs.push(part.operand);
                call.transfer.inputs.push(register);
            }
            Err(offset) => {
                let to = self.address(Operand::Outgoing(offset));
                self.store(to, 0, Part::word(part.operand));
            }
        }
    }

    fn finish_call(&mut self, mut call: Call, form: Form, results: &[Scalar]) -> Result<Parts> {
        let stack = call.places.stack.next_multiple_of(16) as i32;
        self.out.outgoing_size = self.out.outgoing_size.max(stack);
        call.transfer.results = result_registers(results.iter().copied())?;
        let mut list: SmallVec<_> = results.iter().map(|&it| self.define(it, None)).collect();
        self.push_transfer(Kind::Call, &call.inputs, call.transfer);
        list.iter_mut().for_each(|part| self.tidy(part));
        Ok(Parts { form, list })
    }

    pub(super) fn call_library(
        &mut self,
        name: &str,
        arguments: &[Part],
        results: &[Scalar],
    ) -> Result<Parts> {
        let symbol = self.compiler.names.library(name.as_bytes());
        require(symbol.is_some(), "a call of an unknown library function")?;
        let mut call = self.call_of(valid(symbol)?);
        arguments.iter().for_each(|&it| self.pass(&mut call, it));
        self.finish_call(call, Form::Scalar, results)
    }

    /// Calls a function of `math.h` whose result has the type of its first argument.
    pub(super) fn call_maths(&mut self, name: &str, arguments: &[Part]) -> Result<Part> {
        let scalar = arguments[0].scalar;
        let name = [name, if scalar.bits == 32 { "f" } else { "" }].concat();
        // It may itself use the intrinsic, and count on an instruction for that.
        let symbol = self.compiler.names.library(name.as_bytes());
        let is_own = matches!(symbol, Some(Symbol::Stub(_)));
        require(!is_own, "a maths function that the program defines")?;
        self.call_library(&name, arguments, &[scalar])?.scalar()
    }

    pub(super) fn call_instruction(&mut self, at: u32) -> Result<Option<Parts>> {
        let (program, code) = (self.compiler.program, self.code);
        let instruction = &code.instructions[at as usize];
        let (&callee, arguments) = valid(code.values(instruction).split_first())?;
        let (flags, is_invoke) = (
            code.operands(instruction)[1],
            instruction.code == inst::INVOKE,
        );
        let position = self
            .inlined
            .binary_search_by_key(&at, |it| code.sites[it.site as usize]);
        if let Ok(position) = position {
            return self.inline(&self.inlined[position], arguments);
        }
        let mut own = Rc::default();
        let mut call = match callee {
            Value::Symbol(id) if program.symbol(id).is_intrinsic() => {
                require(!is_invoke, "an intrinsic that may throw")?;
                return self.intrinsic(program.symbol(id).name(), instruction);
            }
            Value::Symbol(id) => {
                own = self
                    .compiler
                    .attributes
                    .get(program.symbol(id).attributes)?;
                self.call_of(self.symbol(id)?)
            }
            _ => Call {
                inputs: [self.scalar(Some(&callee))?.operand][..].into(),
                ..Call::default()
            },
        };
        require(!instruction.has_bundles, "an operand bundle")?;
        let convention = flags >> u8::from(!is_invoke) & 0x3ff;
        let (result, is_variadic) = self.signature(instruction.ty, convention)?;
        let attributes = self.compiler.attributes.get(instruction.attributes)?;
        self.out.is_reentered |= own.returns_twice || attributes.returns_twice;
        if code.callee(program, instruction).is_none() {
            own = Rc::default();
        }
        if let Some(slot) = self.probes[at as usize] {
            let table = self.table_of(call.inputs[0]);
            self.effect(Kind::Probe(slot), &[call.inputs[0], table]);
        }
        self.pass_all(&mut call, arguments, [&attributes, &own])?;
        call.transfer.float_count = is_variadic.then_some(call.places.floats);
        if is_invoke {
            let edge = code.blocks[self.block as usize].edges.start + 1;
            self.set_moves(edge)?;
            call.transfer.unwinds_to = Some(edge);
        } else if flags & 1 == 1 && call.places.stack == 0 && self.may_jump(at, &result) {
            let passed_on = is_variadic && code.is_forced_tail_call(instruction);
            require(!passed_on, "a variadic tail call")?;
            self.count_way_out();
            self.push_transfer(Kind::TailCall, &call.inputs, call.transfer);
            return Ok(None);
        }
        require(
            !code.is_forced_tail_call(instruction),
            "an unusual tail call",
        )?;
        let scalars: SmallVec<[Scalar; 2]> = result.parts()?.iter().map(|it| it.1).collect();
        let parts = self.finish_call(call, result.form, &scalars)?;
        if is_invoke {
            self.results[at as usize] = Some(parts.clone());
            self.jump()?;
        }
        Ok(Some(parts))
    }

    /// The attributes are those of the call, and those of its callee.
    fn pass_all(&mut self, call: &mut Call, arguments: &[Value], lists: [&List; 2]) -> Result<()> {
        for (slot, &argument) in (1..).zip(arguments) {
            let (parts, mut passing) = (self.value(argument)?, lists[0].slot(slot));
            let own = lists[1].slot(slot);
            passing.is_signed |= own.is_signed;
            if let Some(ty) = passing.copied.or(own.copied) {
                let layout = self.layout(Some(ty))?;
                let to = Operand::Outgoing(call.places.copy(&layout, passing.alignment)?);
                let size = Part::number(Scalar::WORD, layout.size);
                self.copy_memory("memcpy", [Part::word(to), parts.scalar()?, size])?;
                continue;
            }
            let layout = match parts.form {
                Form::Aggregate(ty) => Some(self.layout(Some(ty))?),
                _ => None,
            };
            call.places.admit(parts.form, layout.as_deref())?;
            for part in parts.list {
                let part = self.widen(part, passing);
                self.pass(call, part);
            }
        }
        Ok(())
    }

    /// Whether the function would only pass on what a tail call returns.
    fn may_jump(&mut self, at: u32, result: &Layout) -> bool {
        let (code, mut returned) = (self.code, Value::Instruction(at));
        let [call, mut next] = [at, at + 1].map(|it| &code.instructions[it as usize]);
        // The optimizer gives a function one block that returns.
        if let (inst::BRANCH, &[to]) = (next.code, code.successors(self.block)) {
            let way = (returned, self.block);
            match code.in_block(to) {
                [last] if code.values(last).is_empty() => next = last,
                [phi, last] if phi.code == inst::PHI && code.incoming(phi).any(|it| it == way) => {
                    returned = Value::Instruction(code.blocks[to as usize].instructions.start);
                    next = last;
                }
                _ => {}
            }
        }
        let extension = |it: Passing| (it.is_signed, it.is_unsigned);
        let mut promised = |call: &Instruction| {
            let list = self.compiler.attributes.get(call.attributes).ok()?;
            Some(extension(list.slot(0)))
        };
        let (theirs, own) = (promised(call), extension(self.attributes.slot(0)));
        let is_result = match *self.code.values(next) {
            [] => true,
            [value] => value == returned && theirs == Some(own),
            _ => false,
        };
        next.code == inst::RETURN
            && is_result
            && result.parts().is_ok_and(|it| it.len() <= 2)
            && self.out.result_address.is_none()
            && !(self.attributes.forbids_tail_calls || self.out.is_reentered)
    }

    /// Runs the probes that a tail call would skip on the way to the return.
    fn count_way_out(&mut self) {
        let (code, probes) = (self.code, self.request.probes);
        for edge in code.blocks[self.block as usize].edges.clone() {
            for &(slot, probe) in probes {
                if matches!(probe, Probe::Edge(it) if it == edge)
                    || matches!(probe, Probe::Block(it) if it == code.edges[edge as usize])
                {
                    self.effect(Kind::Probe(slot), &[]);
                }
            }
        }
    }

    /// The pointer that a callee was loaded through, at a constant offset.
    fn table_of(&self, callee: Operand) -> Operand {
        match self.maker(callee) {
            Some((op, &[table, ZERO], _)) if matches!(op.kind, Kind::Load(_)) => table,
            _ => ZERO,
        }
    }
}
