//! A kernel being scheduled, the handles into it, and the record of the calls so far.

use std::fmt;
use std::mem::discriminant;
use std::sync::Arc;

use super::tree::Site;
use tirlab_arith::Analyzer;
use tirlab_ir::tir::{Block, Loop, Mutator, PrimFunc, Stmt, StmtKind, Substitution, Var};
use tirlab_ir::{Map, Name, Set, join};
use tirlab_source::{Diagnostic, Result, Span, limits};

/// A block of a [`Schedule`]. It stays valid until the block is inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockRef(usize);

/// A loop of a [`Schedule`]. It stays valid until the loop is split, fused or left empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoopRef(usize);

/// A block or a loop, as annotations take either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeRef {
    /// A block.
    Block(BlockRef),
    /// A loop.
    Loop(LoopRef),
}

impl From<BlockRef> for NodeRef {
    fn from(block: BlockRef) -> NodeRef {
        NodeRef::Block(block)
    }
}

impl From<LoopRef> for NodeRef {
    fn from(found: LoopRef) -> NodeRef {
        NodeRef::Loop(found)
    }
}

impl fmt::Display for BlockRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b{}", self.0)
    }
}

impl fmt::Display for LoopRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "l{}", self.0)
    }
}

impl fmt::Display for NodeRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NodeRef::Block(block) => block.fmt(f),
            NodeRef::Loop(found) => found.fmt(f),
        }
    }
}

#[derive(Clone)]
enum Handle {
    Block(Name),
    Loop(Var),
}

/// One kernel, and the primitives that reshape it.
#[derive(Clone)]
pub struct Schedule {
    pub(super) name: Name,
    pub(super) func: PrimFunc,
    handles: Vec<Handle>,
    calls: Vec<Arc<str>>,
    /// The names of the blocks that the kernel was given with.
    pub(super) given: Arc<Set<Name>>,
    /// Names that several blocks had, before all but the first were renamed.
    pub(super) ambiguous: Set<Name>,
    /// Blocks that do not run once for each point of their domain, or that share a loop with a
    /// block from which they need more than the current iteration. They cannot be moved.
    pub(super) irregular: Set<Name>,
}

/// Refuses a primitive. Whoever knows where the call is written adds the place.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::state::refusal(format!($($message)+)))
    };
}

pub(super) use refuse;

pub(super) fn refusal(message: impl Into<String>) -> Diagnostic {
    Diagnostic::invalid(Span::NONE, message)
}

/// A name is made from those of its parts, so a long schedule could double it with every step. MetaSchedule's
/// longest, which fuse the split loops of a convolution, have about 100 characters.
const LONGEST_NAME: usize = 160;

/// `name`, or `short` if that has grown too long.
pub(super) fn bounded_name(name: String, short: &str) -> String {
    if name.len() > LONGEST_NAME {
        short.to_owned()
    } else {
        name
    }
}

/// A Python string literal.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub(super) fn python_bool(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

impl Schedule {
    /// Starts on the kernel that its module calls `name`.
    pub fn new(name: impl Into<Name>, mut func: PrimFunc) -> Schedule {
        let (mut names, mut vars, mut ambiguous, mut repeats_var) =
            (Set::default(), Set::default(), Set::default(), false);
        func.body.walk(&mut |stmt| match stmt.kind() {
            StmtKind::Block(block) if !names.insert(block.name.clone()) => {
                ambiguous.insert(block.name.clone());
            }
            StmtKind::For(found) => repeats_var |= !vars.insert(found.var.clone()),
            _ => {}
        });
        // A handle finds its block by name and its loop by variable.
        if repeats_var {
            func.body = Substitution::renewing().stmt(&func.body);
        }
        if !ambiguous.is_empty() {
            let mut seen: Map<Name, usize> = Map::default();
            func.body = func.body.rewrite(|stmt| {
                let block = stmt
                    .as_block()
                    .filter(|block| ambiguous.contains(&block.name))?;
                let count = seen
                    .entry(block.name.clone())
                    .and_modify(|count| *count += 1)
                    .or_insert(0);
                let name: Name = (*count > 0).then(|| numbered(&block.name, *count, &names))?;
                names.insert(name.clone());
                Some(stmt.with_kind(StmtKind::Block(Block {
                    name,
                    ..block.clone()
                })))
            });
        }
        let mut schedule = Schedule {
            name: name.into(),
            func,
            handles: Vec::new(),
            calls: Vec::new(),
            given: Arc::new(names),
            ambiguous,
            irregular: Set::default(),
        };
        schedule.irregular = schedule.irregular_blocks();
        schedule
    }

    /// The kernel as it is now.
    pub fn func(&self) -> &PrimFunc {
        &self.func
    }

    /// The calls so far, one to a line, as they stand in the body of an `apply_trace(sch)`.
    pub fn trace_text(&self) -> String {
        self.calls.iter().flat_map(|call| [&**call, "\n"]).collect()
    }

    /// The block as it is now. Fails if a primitive has removed it.
    pub fn block(&self, block: BlockRef) -> Result<Block> {
        Ok(self.block_site(block)?.1)
    }

    /// The loop as it is now. Fails if a primitive has removed it.
    pub fn loop_(&self, found: LoopRef) -> Result<Loop> {
        Ok(self.loop_site(found)?.1)
    }

    pub(super) fn block_site(&self, block: BlockRef) -> Result<(Site, Block)> {
        let Some(Handle::Block(name)) = self.handles.get(block.0) else {
            refuse!("the block belongs to another schedule")
        };
        Site::of_block(&self.func.body, name).ok_or_else(|| {
            refusal(format!(
                "block `{name}` is gone: an earlier step inlined or replaced it"
            ))
        })
    }

    pub(super) fn loop_site(&self, found: LoopRef) -> Result<(Site, Loop)> {
        let Some(Handle::Loop(var)) = self.handles.get(found.0) else {
            refuse!("the loop belongs to another schedule")
        };
        Site::of_loop(&self.func.body, var).ok_or_else(|| {
            refusal(format!(
                "loop `{}` is gone: an earlier step split, fused or removed it",
                var.name()
            ))
            .with_help("use the loops that the step returned, or call get_loops again")
        })
    }

    pub(super) fn site(&self, node: NodeRef) -> Result<Site> {
        match node {
            NodeRef::Block(block) => Ok(self.block_site(block)?.0),
            NodeRef::Loop(found) => Ok(self.loop_site(found)?.0),
        }
    }

    pub(super) fn block_handle(&mut self, name: &Name) -> BlockRef {
        self.handles.push(Handle::Block(name.clone()));
        BlockRef(self.handles.len() - 1)
    }

    pub(super) fn loop_handle(&mut self, var: &Var) -> LoopRef {
        self.handles.push(Handle::Loop(var.clone()));
        LoopRef(self.handles.len() - 1)
    }

    /// Makes handles follow a block to its new name.
    pub(super) fn rename_block(&mut self, old: &Name, new: &Name) {
        for handle in &mut self.handles {
            if matches!(handle, Handle::Block(name) if name == old) {
                *handle = Handle::Block(new.clone());
            }
        }
        self.inherit(old, new);
    }

    /// A block made from an irregular one is irregular too.
    pub(super) fn inherit(&mut self, old: &Name, new: &Name) {
        if self.irregular.contains(old) {
            self.irregular.insert(new.clone());
        }
    }

    /// `hint`, with a number after it if a block has that name.
    pub(super) fn free_name(&self, hint: &str) -> Name {
        let (mut is_taken, mut highest) = (false, 0_u64);
        self.func.body.walk(&mut |stmt| {
            let Some(rest) = stmt.as_block().and_then(|it| it.name.strip_prefix(hint)) else {
                return;
            };
            is_taken |= rest.is_empty();
            let number = rest.strip_prefix('_').and_then(|it| it.parse::<u32>().ok());
            highest = highest.max(u64::from(number.unwrap_or(0)));
        });
        if is_taken {
            format!("{hint}_{}", highest + 1).into()
        } else {
            hint.into()
        }
    }

    /// Takes `body` as the kernel's, unless it has grown past a limit.
    pub(super) fn commit(&mut self, body: Stmt) -> Result<()> {
        if !within_limits(&body, Some(&self.func.body), limits::NESTING) {
            let message = format!(
                "the kernel would nest more than {} statements, or have an expression of more than {} levels or {} nodes",
                limits::NESTING,
                limits::EXPRESSION_DEPTH,
                MOST_EXPRESSION_NODES
            );
            return Err(Diagnostic::limit(Span::NONE, message));
        }
        self.func.body = body;
        Ok(())
    }

    pub(super) fn record(&mut self, call: fmt::Arguments<'_>) {
        self.calls.push(format!("sch.{call}").into());
    }

    pub(super) fn record_one<T: fmt::Display>(&mut self, output: T, call: fmt::Arguments<'_>) -> T {
        self.calls.push(format!("{output} = sch.{call}").into());
        output
    }

    pub(super) fn record_many<T: fmt::Display>(
        &mut self,
        outputs: Vec<T>,
        call: fmt::Arguments<'_>,
    ) -> Vec<T> {
        match &outputs[..] {
            [] => self.record(call),
            [only] => self.calls.push(format!("{only}, = sch.{call}").into()),
            _ => self
                .calls
                .push(format!("{} = sch.{call}", join(&outputs)).into()),
        }
        outputs
    }

    /// Runs a primitive made of others: all of it or none, with none of their calls recorded.
    pub(super) fn compound<T>(
        &mut self,
        steps: impl FnOnce(&mut Schedule) -> Result<T>,
    ) -> Result<T> {
        let mut trial = self.clone();
        let result = steps(&mut trial)?;
        trial.calls.truncate(self.calls.len());
        *self = trial;
        Ok(result)
    }

    /// Knows the kernel's sizes, and the loops and iterators from its root down to `site`, that included.
    pub(super) fn analyzer(&self, site: &Site) -> Analyzer {
        self.informed(Analyzer::new(), site)
    }

    pub(super) fn informed(&self, mut analyzer: Analyzer, site: &Site) -> Analyzer {
        for symbol in self
            .func
            .buffers()
            .flat_map(|buffer| &buffer.shape)
            .filter_map(|extent| extent.as_var())
        {
            analyzer.assume_nonnegative(symbol);
        }
        let mut is_in_loop = false;
        for stmt in site.path() {
            is_in_loop |= stmt.as_loop().is_some();
            match stmt.kind() {
                StmtKind::For(found) => analyzer.bind_range(&found.var, &found.range()),
                StmtKind::Block(block) => block
                    .iters
                    .iter()
                    .for_each(|iter| analyzer.bind_range(&iter.var, &iter.domain)),
                StmtKind::Seq(items) => {
                    for item in items {
                        if let StmtKind::Bind { var, value } = item.kind() {
                            analyzer.bind_unknown(var);
                            // Outside all loops, it only names a sum of sizes, such as an extent.
                            if !is_in_loop && value.is_pure() {
                                analyzer.bind_value(var, value);
                            }
                        }
                    }
                }
                _ => {}
            }
        }
        analyzer
    }
}

/// Inlining multiplies sizes, and every later step walks the result.
const MOST_EXPRESSION_NODES: usize = limits::EXPRESSION_NODES / 10;

/// `old` stood in the place of `stmt` and was within the limits, so what they share needs no second look.
fn within_limits(stmt: &Stmt, old: Option<&Stmt>, levels: usize) -> bool {
    if old.is_some_and(|old| old.same(stmt)) {
        return true;
    }
    let Some(levels) = levels.checked_sub(usize::from(!matches!(stmt.kind(), StmtKind::Seq(_))))
    else {
        return false;
    };
    let mut fits = true;
    stmt.for_each_expr(|expr| {
        fits &= expr.depth() <= limits::EXPRESSION_DEPTH && expr.size() <= MOST_EXPRESSION_NODES
    });
    let (mut children, mut old_children) = (Vec::new(), Vec::new());
    stmt.for_each_child(|child| children.push(child));
    if let Some(old) = old.filter(|old| discriminant(old.kind()) == discriminant(stmt.kind())) {
        old.for_each_child(|child| old_children.push(child));
    }
    // After an insertion the children line up from the end.
    while children
        .last()
        .zip(old_children.last())
        .is_some_and(|(new, old)| new.same(old))
    {
        children.pop();
        old_children.pop();
    }
    let mut old_children = old_children.into_iter();
    fits && children
        .into_iter()
        .all(|child| within_limits(child, old_children.next(), levels))
}

fn numbered(hint: &str, mut number: usize, taken: &Set<Name>) -> Name {
    while taken.contains(format!("{hint}_{number}").as_str()) {
        number += 1;
    }
    format!("{hint}_{number}").into()
}
