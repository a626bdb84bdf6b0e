//! A module's text as a graph: a node for each entity, an edge for each reference.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Options;
use crate::template::{HOLE, Template, split_list, split_token};

pub type NodeId = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Has the same name in both modules: an external symbol, a comdat, the triple.
    Named,
    /// A private or internal symbol, which linking may rename.
    Local,
    /// Distinct metadata.
    Distinct,
    /// Only its contents matter: a type, an attribute group, uniqued metadata.
    Structural,
}

pub struct Node<'a> {
    pub kind: Kind,
    /// With its sigil; empty for an element of a list.
    pub name: &'a str,
    /// The part of the name that is compared.
    pub stem: &'a str,
    /// The text that is compared, once its references are cut out.
    pub source: &'a str,
    /// Of the stem and the template.
    pub hash: u64,
    edges: Range<usize>,
}

#[derive(Default)]
pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    pub named: BTreeMap<&'a str, NodeId>,
    /// The elements of the named nodes that are lists in no particular order.
    pub lists: BTreeMap<&'a str, Vec<NodeId>>,
    edges: Vec<NodeId>,
    by_token: FxHashMap<&'a str, NodeId>,
    /// On NVPTX a name may hold no dot, so LLVM renames by appending bare digits.
    dotless_suffixes: bool,
}

impl<'a> Graph<'a> {
    pub fn parse(text: &'a str, options: Options) -> Result<Self> {
        let mut graph = Self::default();
        let mut rest = text;
        while !rest.is_empty() {
            let (entity, after) = rest.split_at(entity_length(rest)?);
            graph.add_entity(entity, options)?;
            rest = after.strip_prefix('\n').unwrap_or(after);
        }
        let mut template = Template::default();
        for id in 0..graph.nodes.len() {
            graph.connect(id, &mut template)?;
        }
        Ok(graph)
    }

    pub fn edges(&self, id: NodeId) -> &[NodeId] {
        &self.edges[self.nodes[id].edges.clone()]
    }

    /// The template whose holes are the node's edges, in order.
    pub fn fill(&self, id: NodeId, template: &mut Template<'a>) {
        let node = &self.nodes[id];
        template.fill(node.source, |token| self.by_token.contains_key(token));
        if !node.name.starts_with('@') {
            return;
        }
        // A bare `comdat` is short for the one with the symbol's own name.
        let header = template.text.lines().next().unwrap_or("");
        let bare = header
            .match_indices(" comdat")
            .map(|(at, _)| at + 7)
            .find(|&end| {
                !header[end..].starts_with('(')
                    && header[..end].matches('"').count().is_multiple_of(2)
            });
        let own = bare.and_then(|_| self.named.get_key_value(&*format!("${}", &node.name[1..])));
        if let (Some(end), Some((&comdat, _))) = (bare, own) {
            let holes_before = header[..end].matches(HOLE).count();
            template.references.insert(holes_before, comdat);
            template.text.insert_str(end, "(\0)");
        }
    }

    fn add_entity(&mut self, text: &'a str, options: Options) -> Result<()> {
        if text.is_empty() || text.starts_with([';', '^']) || text.starts_with("source_filename") {
            return Ok(());
        }
        if text.starts_with("module asm") {
            return self.add(Kind::Named, &text[.."module asm".len()], "", text);
        }
        if let Some(("define" | "declare", rest)) = text.split_once(' ') {
            let mut header = Template::default();
            header.fill(rest.lines().next().unwrap_or(""), |_| false);
            let name = header.references.iter().find(|name| name.starts_with('@'));
            return self.add_global(name.context("a function without a name")?, rest, text);
        }
        let text = text.strip_prefix("attributes ").unwrap_or(text);
        let (name, body) = if text.starts_with("target ") {
            text.split_once(" = ")
        } else {
            let (name, rest) = split_token(text);
            rest.strip_prefix(" = ").map(|body| (name, body))
        }
        .with_context(|| format!("not a line that llvm-dis prints: {text}"))?;
        match name.as_bytes() {
            b"@llvm.used" | b"@llvm.compiler.used" => match body.split_once("] [") {
                Some((head, list)) => {
                    let (list, _) = list.rsplit_once(']').context("an unclosed list")?;
                    self.add_list(name, head, list)
                }
                None => self.add_global(name, body, body),
            },
            [b'@', ..] => self.add_global(name, body, body),
            [b'%', ..] if options.type_names => {
                self.add(Kind::Structural, name, stem(name, false), body)
            }
            [b'!', b'0'..=b'9', ..] if body.starts_with("distinct ") => {
                self.add(Kind::Distinct, name, "", body)
            }
            [b'%' | b'#', ..] | [b'!', b'0'..=b'9', ..] => {
                self.add(Kind::Structural, name, "", body)
            }
            [b'!', ..] => {
                let list = body
                    .strip_prefix("!{")
                    .and_then(|list| list.strip_suffix('}'));
                self.add_list(name, "", list.context("an unclosed list")?)
            }
            _ => {
                self.dotless_suffixes |= name == "target triple" && body.starts_with("\"nvptx");
                self.add(Kind::Named, name, "", body)
            }
        }
    }

    fn add_global(&mut self, name: &'a str, linkage: &str, source: &'a str) -> Result<()> {
        let stem = stem(name, self.dotless_suffixes);
        let unnamed = name.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
        if unnamed || linkage.starts_with("private ") || linkage.starts_with("internal ") {
            self.add(Kind::Local, name, stem, source)
        } else {
            self.add(Kind::Named, name, "", source)
        }
    }

    fn add_list(&mut self, name: &'a str, head: &'a str, list: &'a str) -> Result<()> {
        self.add(Kind::Named, name, "", head)?;
        let mut seen = FxHashSet::default();
        let mut elements = Vec::new();
        for element in split_list(list) {
            // LLVM's versions disagree on whether linking repeats a named node's operand.
            if seen.insert(element) || name.starts_with('@') {
                elements.push(self.nodes.len());
                self.add(Kind::Structural, "", "", element)?;
            }
        }
        self.lists.insert(name, elements);
        Ok(())
    }

    fn add(&mut self, kind: Kind, name: &'a str, stem: &'a str, source: &'a str) -> Result<()> {
        let id = self.nodes.len();
        ensure!(
            name.is_empty() || self.by_token.insert(name, id).is_none(),
            "{name} is defined twice"
        );
        if kind == Kind::Named {
            self.named.insert(name, id);
        }
        self.nodes.push(Node {
            kind,
            name,
            stem,
            source,
            hash: 0,
            edges: 0..0,
        });
        Ok(())
    }

    fn connect(&mut self, id: NodeId, template: &mut Template<'a>) -> Result<()> {
        self.fill(id, template);
        let start = self.edges.len();
        for token in &template.references {
            let Some(&target) = self.by_token.get(token) else {
                bail!("{token} is not defined");
            };
            self.edges.push(target);
        }
        let node = &mut self.nodes[id];
        let mut hasher = DefaultHasher::new();
        (node.stem, &template.text).hash(&mut hasher);
        node.hash = hasher.finish();
        node.edges = start..self.edges.len();
        Ok(())
    }
}

/// An entity is one line, a function with its body, or all lines of module assembly.
fn entity_length(text: &str) -> Result<usize> {
    Ok(if text.starts_with("define ") {
        text.find("\n}").context("a function without an end")? + 2
    } else if text.starts_with("module asm") {
        let lines = text
            .lines()
            .take_while(|line| line.starts_with("module asm"));
        lines.map(|line| line.len() + 1).sum::<usize>() - 1
    } else {
        text.find('\n').unwrap_or(text.len())
    })
}

/// A name without its sigil, its quotes and the suffixes that renaming adds.
fn stem(token: &str, dotless: bool) -> &str {
    let mut name = token[1..].trim_matches('"');
    loop {
        let bare = name.trim_end_matches(|c: char| c.is_ascii_digit());
        match bare.strip_suffix('.') {
            Some(shorter) if bare.len() < name.len() => name = shorter,
            _ if dotless || bare.is_empty() => return bare,
            _ => return name,
        }
    }
}
