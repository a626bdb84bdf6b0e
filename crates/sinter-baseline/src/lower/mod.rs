//! Turns instructions into operations, block by block in reverse postorder.
//!
//! Every value becomes a list of scalars: a struct's fields, a vector's lanes or an `i128`'s halves.
//! An operation may look through those that made its inputs, and take a comparison or an address
//! into itself. If that leaves them unused, they are dropped later.

mod aggregates;
mod arithmetic;
mod calls;
mod casts;
mod constants;
mod control;
mod extended;
mod intrinsics;
mod memory;
mod scalar_intrinsics;
mod wide;

use std::rc::Rc;

use sinter_bitcode::codes::inst;
use sinter_link::Id;
use sinter_plan::code::{Code, Instruction, Value};
use sinter_profile::training::Probe;
use smallvec::{SmallVec, smallvec};

use crate::attributes::List;
use crate::ops::*;
use crate::types::{Form, Layout, Scalar};
use crate::{Compiler, Exit, Inlined, Request, Result, require, unsupported, valid};

/// Below the frame pointer there is always room for [`CALLEE_SAVED`].
const SAVED_BYTES: i32 = 8 * CALLEE_SAVED.len() as i32;
/// The pages of a frame are touched one by one.
const LARGEST_FRAME: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Part {
    operand: Operand,
    scalar: Scalar,
}

impl Part {
    fn number(scalar: Scalar, number: u64) -> Self {
        let operand = Operand::Number(number & scalar.mask());
        Self { operand, scalar }
    }

    fn word(operand: Operand) -> Self {
        let scalar = Scalar::WORD;
        Self { operand, scalar }
    }

    /// A number of the same type.
    fn with(self, number: u64) -> Self {
        Self::number(self.scalar, number)
    }

    fn known(self) -> Option<u64> {
        match self.operand {
            Operand::Number(number) => Some(number),
            _ => None,
        }
    }

    fn known_signed(self) -> Option<i64> {
        let unused = 64 - self.scalar.bits;
        Some((self.known()? << unused).cast_signed() >> unused)
    }
}

#[derive(Clone, Debug)]
struct Parts {
    form: Form,
    list: SmallVec<[Part; 2]>,
}

impl From<Part> for Parts {
    fn from(part: Part) -> Self {
        let (form, list) = (Form::Scalar, smallvec![part]);
        Self { form, list }
    }
}

impl Parts {
    fn scalar(&self) -> Result<Part> {
        match (self.form, &self.list[..]) {
            (Form::Scalar, &[part]) => Ok(part),
            _ => unsupported("an unusual operand"),
        }
    }

    /// A scalar is the same in every lane.
    fn lane(&self, at: usize) -> Result<Part> {
        match self.form {
            Form::Vector => valid(self.list.get(at).copied()),
            _ => self.scalar(),
        }
    }
}

struct Lowering<'l, 'p> {
    compiler: &'l mut Compiler<'p>,
    request: &'l Request<'l>,
    /// These two and the lists of values are a callee's while that is inlined.
    code: &'l Code,
    inlined: &'l [Inlined<'l>],
    attributes: Rc<List>,
    out: Function,
    block: u32,
    arguments: Vec<Parts>,
    /// By instruction, and by local constant if that needs no operation.
    results: Vec<Option<Parts>>,
    constants: Vec<Option<Parts>>,
    /// What phis get, in the order of the edge's two blocks and the phi.
    incoming: Vec<(u32, u32, u32, Value)>,
    /// The slots of the probes that come before instructions.
    probes: Vec<Option<u32>>,
    /// Where `va_arg` starts: in the general registers, in the others, and on the stack.
    variadic_start: calls::Places,
    exits: Vec<Exit>,
}

pub fn lower(compiler: &mut Compiler<'_>, request: &Request<'_>) -> Result<(Function, Vec<Exit>)> {
    let (code, symbol) = (request.code, compiler.program.symbol(request.function));
    let count = code.instructions.len();
    let is_plain = symbol.operands[0].is_none() && symbol.collector.is_none();
    require(is_plain, "prologue data or a collector")?;
    let mut lowering = Lowering {
        attributes: compiler.attributes.get(symbol.attributes)?,
        compiler,
        request,
        code,
        inlined: request.inlined,
        out: Function {
            ops: Vec::with_capacity(2 * count),
            inputs: Vec::with_capacity(4 * count),
            definitions: Vec::with_capacity(2 * count),
            frame_size: SAVED_BYTES,
            ..Function::default()
        },
        block: 0,
        arguments: Vec::new(),
        results: vec![None; count],
        constants: vec![None; code.constants.len()],
        incoming: Vec::new(),
        probes: vec![None; count],
        variadic_start: calls::Places::default(),
        exits: Vec::new(),
    };
    lowering.prepare_edges()?;
    let mut block_probes = vec![None; code.blocks.len()];
    for &(slot, probe) in request.probes {
        let place = match probe {
            Probe::Block(block) => &mut block_probes[block as usize],
            Probe::Site(site) => &mut lowering.probes[code.sites[site as usize] as usize],
            Probe::Edge(edge) => &mut lowering.out.edges[edge as usize].probe,
            Probe::Loop(_) => return unsupported("a probe after a loop"),
        };
        *place = Some(slot);
    }
    for &block in &request.graph.order {
        lowering.lower_block(block, block_probes[block as usize])?;
    }
    Ok((lowering.out, lowering.exits))
}

impl<'l> Lowering<'l, '_> {
    fn lower_block(&mut self, block: u32, probe: Option<u32>) -> Result<()> {
        let start = self.out.ops.len() as u32;
        self.block = block;
        if block == 0 {
            self.enter()?;
        }
        self.offer_exit()?;
        if let Some(slot) = probe {
            self.effect(Kind::Probe(slot), &[]);
        }
        for at in self.code.blocks[block as usize].instructions.clone() {
            self.results[at as usize] = self.instruction(at)?;
            if let Some(Kind::TailCall(_)) = self.out.ops[start as usize..].last().map(|it| it.kind)
            {
                break;
            }
        }
        self.out.blocks[block as usize].ops = start..self.out.ops.len() as u32;
        Ok(())
    }

    fn instruction(&mut self, at: u32) -> Result<Option<Parts>> {
        let (code, it) = (self.code, &self.code.instructions[at as usize]);
        let operator = || valid(code.operator(it));
        Ok(Some(match it.code {
            inst::BINARY => {
                let [left, right] = self.operands(it)?;
                self.binary(operator()?, &left, &right)?
            }
            inst::COMPARE => {
                let [left, right] = self.operands(it)?;
                self.compare(operator()?, &left, &right)?
            }
            inst::CAST => {
                let [source] = self.operands(it)?;
                self.cast(operator()?, source, it.ty)?
            }
            inst::UNARY => match self.operands(it)? {
                [value] if value.form == Form::Extended => {
                    self.change_sign(value, Alu::Xor, extended::SIGN)?
                }
                [value] => self.zip([&value], |this, [it]| Ok(this.negate(it)))?,
            },
            inst::SELECT => {
                let [yes, no, condition] = self.operands(it)?;
                self.select_parts(&condition, yes, &no)?
            }
            inst::FREEZE => self.value(*valid(code.values(it).first())?)?,
            inst::PHI => self.phi(at)?,
            inst::GEP => self.element_address(it.ty, code.values(it))?,
            inst::ALLOCA => Part::word(self.alloca(it)?).into(),
            inst::LOAD | inst::ATOMIC_LOAD => self.load_instruction(it)?,
            inst::ATOMIC_UPDATE | inst::COMPARE_EXCHANGE => self.atomic_update(it)?,
            inst::EXTRACT_VALUE | inst::INSERT_VALUE => self.field_instruction(at)?,
            inst::EXTRACT_ELEMENT | inst::INSERT_ELEMENT | inst::SHUFFLE => {
                self.lane_instruction(it)?
            }
            inst::LANDING_PAD => self.landing_pad(it)?,
            inst::CALL | inst::INVOKE => return self.call_instruction(at),
            inst::STORE | inst::ATOMIC_STORE => return self.store_instruction(it).map(|()| None),
            inst::FENCE => {
                self.effect(Kind::Fence, &[]);
                return Ok(None);
            }
            _ => return self.terminator(it).map(|()| None),
        }))
    }

    fn inline(&mut self, callee: &'l Inlined<'l>, arguments: &[Value]) -> Result<Option<Parts>> {
        use std::mem::replace;
        let code = callee.code;
        let arguments = arguments
            .iter()
            .map(|&it| self.value(it))
            .collect::<Result<_>>()?;
        let outer = (
            (
                replace(&mut self.code, code),
                replace(&mut self.inlined, &callee.inlined),
            ),
            replace(&mut self.arguments, arguments),
            replace(&mut self.results, vec![None; code.instructions.len()]),
            replace(&mut self.constants, vec![None; code.constants.len()]),
        );
        for at in 0..code.instructions.len() - 1 {
            self.results[at] = self.instruction(at as u32)?;
        }
        let result = code
            .values(code.terminator(0))
            .first()
            .map(|&it| self.value(it));
        (
            (self.code, self.inlined),
            self.arguments,
            self.results,
            self.constants,
        ) = outer;
        result.transpose()
    }

    fn value(&mut self, value: Value) -> Result<Parts> {
        match value {
            Value::Argument(position) => valid(self.arguments.get(position as usize).cloned()),
            Value::Instruction(at) => valid(self.results[at as usize].clone()),
            _ => self.constant(value, 0),
        }
    }

    fn scalar(&mut self, value: Option<&Value>) -> Result<Part> {
        self.value(*valid(value)?)?.scalar()
    }

    /// The first of these values.
    fn values<const N: usize>(&mut self, values: &[Value]) -> Result<[Parts; N]> {
        let mut all = SmallVec::<[Parts; 3]>::new();
        for &value in valid(values.get(..N))? {
            all.push(self.value(value)?);
        }
        let mut all = all.into_iter();
        Ok(std::array::from_fn(|_| all.next().expect("there are N")))
    }

    fn operands<const N: usize>(&mut self, instruction: &Instruction) -> Result<[Parts; N]> {
        self.values(self.code.values(instruction))
    }

    fn lanewise<const N: usize>(
        &mut self,
        instruction: &Instruction,
        each: impl FnMut(&mut Self, [Part; N]) -> Result<Part>,
    ) -> Result<Parts> {
        let skipped = usize::from(instruction.is_call());
        let operands: [Parts; N] = self.values(&self.code.values(instruction)[skipped..])?;
        self.zip(operands.each_ref(), each)
    }

    /// Applies something to scalars, or to each lane of vectors.
    fn zip<const N: usize>(
        &mut self,
        operands: [&Parts; N],
        mut each: impl FnMut(&mut Self, [Part; N]) -> Result<Part>,
    ) -> Result<Parts> {
        let (form, mut list) = (operands[0].form, SmallVec::new());
        for at in 0..operands[0].list.len() {
            let mut lanes = [Part::word(ZERO); N];
            for (lane, operand) in lanes.iter_mut().zip(operands) {
                *lane = operand.lane(at)?;
            }
            list.push(each(self, lanes)?);
        }
        Ok(Parts { form, list })
    }

    fn layout(&mut self, ty: Option<Id>) -> Result<Rc<Layout>> {
        self.compiler.types.layout(ty)
    }

    /// A value of some type, from the offset and the type of each part.
    fn build(
        &mut self,
        layout: &Layout,
        mut each: impl FnMut(&mut Self, i32, Scalar) -> Result<Part>,
    ) -> Result<Parts> {
        let (form, mut list) = (layout.form, SmallVec::new());
        for &(offset, scalar) in layout.parts()? {
            list.push(each(self, offset, scalar)?);
        }
        Ok(Parts { form, list })
    }

    /// A register that the next operation sets, or else the edges into a block.
    fn define(&mut self, scalar: Scalar, by_edges_into: Option<u32>) -> Part {
        let operand = Operand::Virtual(self.out.definitions.len() as u32);
        self.out.definitions.push(Definition {
            is_float: scalar.is_float,
            block: by_edges_into.unwrap_or(self.block),
            op: by_edges_into.is_none().then_some(self.out.ops.len() as u32),
        });
        Part { operand, scalar }
    }

    /// Its results are the registers that were defined last.
    fn push(&mut self, kind: Kind, bits: u8, inputs: &[Operand], result_count: usize) {
        let (end, out) = (self.out.definitions.len() as u32, &mut self.out);
        let start = out.inputs.len() as u32;
        out.inputs.extend_from_slice(inputs);
        out.ops.push(Op {
            kind,
            bits,
            inputs: start..out.inputs.len() as u32,
            results: end - result_count as u32..end,
        });
    }

    fn op(&mut self, kind: Kind, bits: u8, inputs: &[Operand], result: Scalar) -> Part {
        let result = self.define(result, None);
        self.push(kind, bits, inputs, 1);
        result
    }

    fn effect(&mut self, kind: Kind, inputs: &[Operand]) {
        self.push(kind, 64, inputs, 0);
    }

    /// The operation that made a value, with its inputs, and whether that is in the current block.
    fn maker(&self, operand: Operand) -> Option<(&Op, &[Operand], bool)> {
        let Operand::Virtual(register) = operand else {
            return None;
        };
        let definition = self.out.definitions[register as usize];
        let op = &self.out.ops[definition.op? as usize];
        Some((op, self.out.inputs(op), definition.block == self.block))
    }

    /// Room in the frame, aligned to 16 bytes at most.
    fn reserve(&mut self, size: u64, alignment: u64) -> Result<i32> {
        let end = size.max(1).saturating_add(self.out.frame_size as u64);
        require(end < LARGEST_FRAME, "a vast stack frame")?;
        self.out.frame_size = end.next_multiple_of(alignment.clamp(1, 16)) as i32;
        Ok(-self.out.frame_size)
    }
}
