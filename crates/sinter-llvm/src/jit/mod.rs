//! Compiles single functions for `sinter run`, and links them into a running program.
//!
//! A Job here has one *root*, and perhaps copies of what it inlines. The root's code gets the name
//! of the root with [`CODE_SUFFIX`], and every use of the root, even its own, is left to the loader.

mod handover;
mod labels;
mod loops;

use std::sync::LazyLock;
use std::sync::atomic::AtomicU8;

use sinter_job::{Job, Options, Relocation};

use crate::llvm::ir::{Block, Builder, Ir, Opcode, Value};
use crate::llvm::jit::Generator;
use crate::llvm::{Context, Machine, Module, process};
use crate::{Result, pipeline, rewrite, run};
use handover::Continuation;
use loops::Numbering;

pub use crate::llvm::jit::{library_calls, link};
pub use crate::llvm::process::exit_now;
pub use loops::Exit;

pub const CODE_SUFFIX: &[u8] = b".sinter.code";
/// What first-tier code calls its array of continuations, which the loader must supply.
pub const EXITS: &[u8] = b"sinter.exits";

/// What probes call, with their slot. That of an indirect call adds its target and the vtable.
pub const PROBE: &str = "sinter.probe";

/// The extensions that optimized code uses if the processor has them. None changes a result or how
/// values are passed, as fused multiplication and wider vectors would.
const HARMLESS_FEATURES: [&str; 6] = ["+bmi", "+bmi2", "+lzcnt", "+movbe", "+popcnt", "+sse4.2"];

const LOWER_COROUTINES: &str = "coro-early,cgscc(coro-split),coro-cleanup";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Access {
    Read,
    Write,
    Execute,
}

/// What [`Loader::placed`] tells, with the meaning of its address and of its other number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Part {
    /// Its start and its size.
    Section,
    /// A function's start and its size.
    Symbol,
    /// The displacement of a direct call or jump, and its target.
    Branch,
    /// A description of a frame, and the start of the code that it describes.
    Unwinding,
}

/// Zeroed memory, and its address in the program.
pub struct Space {
    pub address: u64,
    pub memory: &'static [AtomicU8],
}

pub trait Loader {
    fn reserve(&mut self, access: Access, size: usize, alignment: usize) -> Option<Space>;
    fn resolve(&mut self, name: &[u8]) -> Option<u64>;
    fn placed(&mut self, part: Part, name: &[u8], address: u64, other: u64);
}

static QUICK: LazyLock<Options> = LazyLock::new(|| options(0));
static OPTIMIZING: LazyLock<Options> = LazyLock::new(|| options(2));

fn options(level: u8) -> Options {
    Options {
        opt_level: level,
        codegen_level: Some(level),
        relocation: Relocation::Pic,
        function_sections: false,
        data_sections: false,
        ..Options::default()
    }
}

/// Must run once, before any other thread uses LLVM.
pub fn initialize(on_fatal_error: fn(String) -> !) -> Result<()> {
    process::handle_fatal_errors(on_fatal_error);
    crate::llvm::jit::initialize_target();
    let options = ["-disable-auto-upgrade-debug-info"]
        .into_iter()
        .chain(pipeline::GUIDED_LAYOUT);
    process::configure(&[], &options.map(Into::into).collect::<Vec<_>>())
}

/// Turns text IR into bitcode.
pub fn assemble(name: &str, text: &[u8]) -> Result<Vec<u8>> {
    Ok(Context::new(true).parse_text(name, text)?.to_bitcode())
}

/// Rewrites the bitcode of another LLVM.
pub fn upgrade(name: &str, bitcode: &[u8]) -> Result<Vec<u8>> {
    Context::new(false).upgrade_file(name, bitcode)
}

fn read<'c>(context: &'c Context, bitcode: &[u8]) -> Result<Module<'c>> {
    let mut module = context.parse_bitcode("sinter-run", bitcode)?;
    module.prepare_to_run();
    module.verify()?;
    Ok(module)
}

/// Returns the root and its parts, and then numbers the labels of all bodies.
fn find_root<'m>(ir: Ir<'m>, root: &[u8]) -> Result<(Value<'m>, Numbering<'m>)> {
    let found = ir
        .symbol(root)
        .filter(|it| it.is_function() && !it.is_declaration());
    let found = found.ok_or_else(|| format!("the Job lacks {}", root.escape_ascii()))?;
    let numbering = Numbering::new(found);
    for function in ir.functions().into_iter().filter(|it| !it.is_declaration()) {
        labels::number(ir, function);
    }
    Ok((found, numbering))
}

pub(crate) fn call_probe<'m>(ir: Ir<'m>, before: Value<'m>, slot: u32, values: &[Value<'m>]) {
    let mut arguments = [&[ir.integer(32, slot.into())], values].concat();
    arguments.extend((values.len() == 1).then(|| ir.address(0)));
    let types: Vec<_> = arguments.iter().map(|it| it.ty()).collect();
    let (ty, probe) = (ir.void_type().taking(&types), ir.declare_procedure(PROBE));
    (Builder::before(before).call_as(ty, probe, &arguments)).add_attribute("nounwind");
}

/// The first tier of what Sinter's own generator can't compile. One thread keeps it for many Jobs, which must have the same module flags.
pub struct QuickCompiler {
    generator: Option<Generator<'static>>,
    context: Context,
}

impl Default for QuickCompiler {
    fn default() -> Self {
        let (generator, context) = (None, Context::new(false));
        Self { generator, context }
    }
}

impl QuickCompiler {
    /// Compiles a module as it is, with its assembly.
    pub fn compile_data(bitcode: &[u8]) -> Result<Vec<u8>> {
        let mut compiler = std::mem::ManuallyDrop::new(Self::default());
        Ok(compiler.compile_with(bitcode, |_, _| Ok(()))?.0)
    }

    /// Returns the object, and those of the exits that it has, each with a word of [`EXITS`].
    pub fn compile(
        &mut self,
        job: &Job,
        root: &[u8],
        exits: &[Exit],
    ) -> Result<(Vec<u8>, Vec<Exit>)> {
        self.compile_with(&job.bitcode, |module, machine| {
            let ir = module.ir();
            let (function, numbering) = find_root(ir, root)?;
            let found = |exit: &Exit| Some((exit.clone(), numbering.find(exit)?));
            let mut loops: Vec<_> = exits.iter().filter_map(found).collect();
            rewrite::apply(ir, machine, &job.plan, &QUICK)?;
            handover::add_exits(ir, function, &mut loops);
            if !module.drop_type_hints() {
                return Err("control-flow integrity checks are not supported".to_owned());
            }
            if module.uses_function("llvm.coro.") {
                machine.optimize(module, LOWER_COROUTINES, false)?;
            }
            (function.move_body(None)).set_name(&[root, CODE_SUFFIX].concat());
            Ok(loops.into_iter().map(|it| it.0).collect())
        })
    }

    fn compile_with<T>(
        &mut self,
        bitcode: &[u8],
        edit: impl FnOnce(&mut Module, &Machine) -> Result<T>,
    ) -> Result<(Vec<u8>, T)> {
        let mut module = read(&self.context, bitcode)?;
        let generator = generator_for(&mut module, &mut self.generator, &QUICK)?;
        let edited = edit(&mut module, &generator.machine)?;
        let object = generate(&mut self.generator, &module)?;
        module.dispose();
        self.context.take_diagnostics();
        Ok((object, edited))
    }
}

/// The second tier. One thread keeps it for many Jobs, which must have the same module flags.
#[derive(Default)]
pub struct Optimizer {
    generator: Option<Generator<'static>>,
}

impl Optimizer {
    /// With an exit, the result is the continuation from there.
    pub fn compile(&mut self, mut job: Job, root: &[u8], exit: Option<&Exit>) -> Result<Vec<u8>> {
        let context = Context::new(false);
        let mut module = read(&context, &job.bitcode)?;
        let generator = generator_for(&mut module, &mut self.generator, &OPTIMIZING)?;
        let (ir, machine) = (module.ir(), &generator.machine);
        let (function, numbering) = find_root(ir, root)?;
        use_host_features(ir);
        let prepare = |exit| {
            Some(Continuation::prepare(
                function,
                exit,
                &numbering.find(exit)?,
            ))
        };
        let continuation = exit.map(|exit| prepare(exit).ok_or("the loop cannot be entered"));
        let continuation = continuation.transpose()?;
        if let (Some(continuation), [(name, frame)]) = (&continuation, &mut job.plan.rewrites[..]) {
            continuation.adapt(function, *name, frame);
        }
        run::apply_plan(&mut module, machine, &job.plan, &OPTIMIZING)?;
        let code = match continuation {
            Some(continuation) => continuation.finish(ir, function),
            None => function.move_body(None),
        };
        code.set_name(&[root, CODE_SUFFIX].concat());
        if exit.is_some() {
            module.verify()?;
            code.erase_unreachable_blocks();
            code.add_attribute(rewrite::REWRITTEN);
        }
        let mut frames = job.plan.rewrites.iter().map(|(_, frame)| frame);
        let is_as_it_was = frames.all(|it| it.inlines.is_empty() && it.dispatches.is_empty());
        if !(is_as_it_was && exit.is_none() && job.plan.inputs_optimized) {
            let passes = pipeline::choose(&module, &job.plan, &OPTIMIZING);
            machine.optimize(&mut module, &passes, false)?;
        }
        rewrite::finish(ir, machine, &job.plan);
        rewrite::patch::lower(ir);
        generate(&mut self.generator, &module)
    }
}

fn use_host_features(ir: Ir<'_>) {
    static FEATURES: LazyLock<String> = LazyLock::new(|| {
        let all = String::from_utf8_lossy(&crate::llvm::jit::host_features()).into_owned();
        let harmless = all.split(',').filter(|it| HARMLESS_FEATURES.contains(it));
        harmless.flat_map(|it| [it, ","]).collect()
    });
    for function in ir.functions().into_iter().filter(|it| !it.is_declaration()) {
        // The function's own come last, so that what it turns off stays off.
        let own = function.text_attribute("target-features");
        let all = [&FEATURES[..], &String::from_utf8_lossy(&own)].concat();
        function.set_call_text_attribute("target-features", all.trim_end_matches(','));
    }
}

/// Makes the generator when the first module comes.
fn generator_for<'g>(
    module: &mut Module,
    kept: &'g mut Option<Generator<'static>>,
    options: &'static Options,
) -> Result<&'g Generator<'static>> {
    let generator = match kept {
        Some(generator) => generator,
        none => none.insert(Generator::new(Machine::new(module, options, None)?)?),
    };
    module.settle_layout(&generator.machine);
    Ok(generator)
}

/// LLVM's assembler keeps numbered labels from one module to the next, although it frees them. So a
/// generator that has seen assembly, or has failed, is not used again.
fn generate(kept: &mut Option<Generator<'static>>, module: &Module) -> Result<Vec<u8>> {
    let blocks = module.ir().functions().into_iter().flat_map(Value::blocks);
    let is_assembly = |it: Value| {
        it.opcode() == Some(Opcode::LLVMCallBr)
            || it.is_call() && !it.callee().is_function() && !it.is_site()
    };
    let has_assembly = blocks.flat_map(Block::instructions).any(is_assembly);
    let generator = kept.take().expect("the module has made one");
    let object = generator.run(module)?;
    *kept = (!has_assembly).then_some(generator);
    Ok(object)
}

/// Compiles a whole module ahead of time, for a shared library.
pub fn compile_library(job: &Job) -> Result<Vec<u8>> {
    let (context, mut generator) = (Context::new(false), None);
    let mut module = read(&context, &job.bitcode)?;
    let generator = generator_for(&mut module, &mut generator, &OPTIMIZING)?;
    run::apply_plan(&mut module, &generator.machine, &job.plan, &OPTIMIZING)?;
    if module.uses_function("llvm.coro.") {
        (generator.machine).optimize(&mut module, LOWER_COROUTINES, false)?;
    }
    generator.run(&module)
}
