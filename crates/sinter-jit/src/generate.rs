//! Makes a function's first code: with Sinter's own generator, or else with LLVM's fastest.

use anyhow::{Context, Result, anyhow};
use sinter_baseline::loops::{Loop, Loops};
use sinter_baseline::{Compiled, Compiler, Names, Request, Symbol, Unsupported};
use sinter_bitcode::schema::global::Kind;
use sinter_job::rewrite::{Frame, Probe};
use sinter_link::Id;
use sinter_llvm::jit::{Exit, QuickCompiler};

use crate::engine::Engine;
use crate::faults::{Work, blaming};
use crate::jobs::{self, Copies};
use crate::symbols::Symbols;

/// Code that is not linked yet.
pub enum Unlinked {
    Own(Compiled),
    /// LLVM's object, and why it was needed.
    Object(Vec<u8>, Unsupported),
}

/// One thread keeps it for many functions.
pub struct Generator {
    own: Compiler<'static>,
    llvm: Option<QuickCompiler>,
}

impl Names for Symbols {
    fn symbol(&self, id: Id) -> Option<Symbol> {
        let id = self.stand_in(id);
        let (entry, head) = (self.entry(id), self.program.symbol(id).head);
        Some(match entry.slot {
            None => Symbol::Stub(entry.stub?),
            Some(slot) if head.thread_local != 0 => Symbol::ThreadLocal(slot),
            Some(slot) if self.has_far_data => Symbol::Far(slot),
            Some(slot) if head.provides_symbol() && head.kind == Kind::Variable => {
                Symbol::Near(slot)
            }
            Some(slot) => Symbol::Far(slot),
        })
    }

    fn library(&self, name: &[u8]) -> Option<Symbol> {
        match self.find(name) {
            Some(id) => self.symbol(id),
            None => self.library_call(name).map(Symbol::Far),
        }
    }
}

impl Generator {
    pub fn new(symbols: &'static Symbols) -> Self {
        let own = Compiler::new(symbols.program, symbols);
        Self { own, llvm: None }
    }

    /// Returns the code, and the loops that it can be left in.
    pub fn generate(&mut self, engine: &Engine, stub: u32) -> Result<(Unlinked, Vec<Exit>)> {
        let (symbols, settings) = (engine.symbols, &engine.settings);
        let function = symbols.function(stub);
        let body = engine
            .probes
            .read(function)
            .context("its body is invalid")?;
        let probed = engine.probes.of_body(stub, &body);
        engine.guess_callees(stub, &body);
        let counted = probed.filter(|_| settings.optimizes || settings.saves_profile);
        let probes = counted.map_or_else(Vec::new, |it| it.slots());
        let Loops { all, value_count } = match probed.is_some() && settings.optimizes {
            true => Loops::find(symbols.program, function, &body.code, &body.graph),
            false => Loops::default(),
        };
        let exit = |header, fields| Exit {
            header,
            value_count,
            fields,
        };
        let request = Request {
            function,
            code: &body.code,
            graph: &body.graph,
            estimate: &body.estimate,
            probes: &probes,
            loops: &all,
            inlined: &body.tiny_calls,
        };
        match blaming(Work::First(stub), || self.own.compile(&request)) {
            Ok(mut compiled) => {
                let exits = compiled
                    .exits
                    .drain(..)
                    .map(|it| exit(it.header, it.fields));
                let exits = exits.collect();
                Ok((Unlinked::Own(compiled), exits))
            }
            Err(cause) => {
                let unplaced =
                    |it: &Loop| exit(it.header, it.values.iter().map(|it| (it.0, 0)).collect());
                let exits: Vec<Exit> = all.iter().map(unplaced).collect();
                let (object, exits) = blaming(Work::First(stub), || {
                    self.with_llvm(symbols, function, probes, &exits)
                })?;
                Ok((Unlinked::Object(object, cause), exits))
            }
        }
    }

    fn with_llvm(
        &mut self,
        symbols: &Symbols,
        function: Id,
        probes: Vec<(u32, Probe)>,
        exits: &[Exit],
    ) -> Result<(Vec<u8>, Vec<Exit>)> {
        let frame = Frame {
            probes,
            ..Frame::default()
        };
        let compiler = self.llvm.get_or_insert_default();
        let mut compile = |copies| {
            let job = jobs::write(symbols, function, &frame, copies)?;
            (compiler.compile(&job, symbols.name(function), exits)).map_err(|it| anyhow!(it))
        };
        compile(Copies::None).or_else(|first| compile(Copies::Named).map_err(|_| first))
    }
}
