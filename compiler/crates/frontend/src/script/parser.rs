//! The interpreter of statements: the token stack, scopes, recovery from errors, and the limits on work.

use std::any::Any;
use std::collections::BTreeMap;

use ruff_python_ast::{self as ast, Stmt};

use super::doubt::Flow;
use super::era::Era;
use super::heap::Heap;
use super::node::{elements, target_names};
use super::scope::{ScopeId, VariableTable};
use super::{Arguments, Dialects, Node, NodeKind, Operand, Value, python, span_of};
use crate::Prepare;
use tirlab_ir::tir::Var;
use tirlab_ir::{DType, Func, Map, Module, Name};
use tirlab_source::{
    Diagnostic, DiagnosticKind, Diagnostics, Result, Span, bail, limits, unsupported,
};

/// Steps that each byte of text adds to [`limits::EVALUATION_STEPS`], so that no plain program runs out.
pub(super) const STEPS_PER_BYTE: usize = 8;

/// Levels of statements, expressions and calls together, which is what the stack holds.
const RECURSION: usize = 3 * limits::NESTING;

/// Gives one name its value in an assignment. Each dialect has its own.
pub(super) type Binder<'b> = &'b dyn Fn(&mut Parser<'_>, &str, Operand) -> Result<()>;

/// The state of reading one file, through which handlers evaluate, bind names and add functions.
pub struct Parser<'a> {
    pub(super) text: &'a str,
    pub(super) dialects: &'a Dialects,
    pub(super) era: Era,
    pub(super) variables: VariableTable,
    /// The module being built, and what is wrong with it.
    pub(super) module: Module,
    pub(super) diagnostics: Diagnostics,
    /// How many errors have been reported, repeats included.
    pub(super) errors: usize,
    /// The symbolic sizes that the current function has named in quotes or by a `TypeVar`. `None` outside functions.
    pub(super) symbols: Option<Map<Name, Var>>,
    /// The names that the values of the expressions at these places are being assigned to.
    pub(super) targets: Map<Span, Vec<Name>>,
    /// While a quoted expression is evaluated: the place of its string, and the type of the sizes that it names.
    pub(super) quotation: Option<(Span, DType)>,
    /// Macros and Python functions that are running.
    pub(super) calls: usize,
    /// What the innermost of them has returned. No more of its statements run.
    pub(super) returned: Option<Value>,
    pub(super) flow: Flow,
    /// How many calls of Python functions, and cells of a document, have started.
    pub(super) flows: usize,
    /// How often the loops that are running have yet to run the present statement.
    pub(super) repeats: usize,
    /// The `try` statements that are running, and the exception that is on its way to them.
    pub(super) tries: usize,
    pub(super) raised: Option<python::Exception>,
    /// Whether a failure is an error, as inside a program. Around one, it only makes a value unknown.
    pub(super) is_strict: bool,
    /// The statements that could not be followed, each with the reason.
    pub(super) skipped: BTreeMap<Span, Diagnostic>,
    /// The same for functions that the script never calls.
    pub(super) stopped: BTreeMap<Span, Diagnostic>,
    /// Applies passes to a module whose kernels the script goes on to use.
    pub(super) prepare: Option<Prepare<'a>>,
    pub(super) steps_left: usize,
    depth: usize,
    tokens: Vec<&'static str>,
    states: Vec<Box<dyn Any>>,
    /// Last, so that it is dropped after all that refers to its objects.
    pub(super) heap: Heap,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str, era: Era, dialects: &'a Dialects) -> Parser<'a> {
        Parser {
            text,
            dialects,
            era,
            variables: VariableTable::new(),
            module: Module::default(),
            diagnostics: Diagnostics::default(),
            errors: 0,
            symbols: None,
            targets: Map::default(),
            quotation: None,
            calls: 0,
            returned: None,
            flow: Flow::default(),
            flows: 0,
            repeats: 0,
            tries: 0,
            raised: None,
            is_strict: false,
            skipped: BTreeMap::new(),
            stopped: BTreeMap::new(),
            prepare: None,
            heap: Heap::default(),
            steps_left: limits::EVALUATION_STEPS
                .saturating_add(text.len().saturating_mul(STEPS_PER_BYTE)),
            depth: 0,
            tokens: Vec::new(),
            states: Vec::new(),
        }
    }

    /// The dialect's own state of type `S`, made on first use.
    pub fn state<S: Any + Default>(&mut self) -> &mut S {
        let index = self
            .states
            .iter()
            .position(|state| state.is::<S>())
            .unwrap_or_else(|| {
                self.states.push(Box::new(S::default()));
                self.states.len() - 1
            });
        self.states[index]
            .downcast_mut()
            .expect("the state was found by its type")
    }

    /// Defines a name in the current scope.
    pub fn define(&mut self, name: &str, value: impl Into<Value>) {
        self.variables.define(name.into(), value.into());
    }

    /// Adds a function to the module being read.
    pub fn add_function(&mut self, name: &str, function: impl Into<Func>) {
        self.module.set(name, function);
    }

    /// Evaluates the expression that a statement assigns, returns, tests, loops over or enters.
    pub fn evaluate(&mut self, node: Node<'_>) -> Result<Operand> {
        node.value()
            .map_or(Ok(Operand::new(Value::None, node.span())), |expr| {
                self.eval(expr)
            })
    }

    /// Visits the first block of statements inside `node`.
    pub fn visit_body(&mut self, node: Node<'_>) -> Result<()> {
        self.visit_all(node.bodies().first().copied().unwrap_or_default())
    }

    /// Runs `work` in a new scope, whose names are gone afterwards.
    pub fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped_in(self.variables.current(), work)
    }

    pub(super) fn scoped_in<T>(&mut self, parent: ScopeId, work: impl FnOnce(&mut Self) -> T) -> T {
        let previous = self.variables.enter(parent);
        let result = work(self);
        self.variables.leave(previous);
        result
    }

    pub(super) fn token(&self) -> &'static str {
        self.tokens
            .last()
            .copied()
            .unwrap_or(Dialects::DEFAULT_TOKEN)
    }

    pub(super) fn with_token<T>(
        &mut self,
        token: &'static str,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.tokens.push(token);
        let result = work(self);
        self.tokens.pop();
        result
    }

    /// Runs `work` in the scope of a function of the IR, which starts with these symbolic sizes.
    pub(super) fn in_function<T>(
        &mut self,
        node: &ast::StmtFunctionDef,
        symbols: Map<Name, Var>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = (
            self.symbols.replace(symbols),
            std::mem::take(&mut self.calls),
        );
        let result = self.scoped(|parser| {
            for parameter in node
                .type_params
                .iter()
                .flat_map(|parameters| &parameters.type_params)
            {
                parser.define(
                    parameter.name(),
                    Value::TypeVar(parameter.name().as_str().into()),
                );
            }
            work(parser)
        });
        (self.symbols, self.calls) = outer;
        result
    }

    /// The current function's symbolic size of this name, made with `dtype` if it is new.
    pub(super) fn symbol(&mut self, name: &str, dtype: DType) -> Var {
        match &mut self.symbols {
            Some(symbols) => symbols
                .entry(name.into())
                .or_insert_with(|| Var::new(name, dtype))
                .clone(),
            None => Var::new(name, dtype),
        }
    }

    pub(super) fn known_symbol(&self, name: &str) -> Option<&Var> {
        self.symbols.as_ref()?.get(name)
    }

    pub(super) fn report(&mut self, diagnostic: Diagnostic) {
        self.errors += usize::from(diagnostic.is_error());
        self.diagnostics.push(diagnostic);
    }

    /// Counts work against the allowance for the file.
    pub(super) fn spend(&mut self, steps: usize, span: Span) -> Result<()> {
        let left = self.steps_left.checked_sub(steps);
        self.steps_left = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| too_many_steps(span))
    }

    /// As [`spend`](Self::spend), for work that has not begun: a refusal leaves the allowance to the rest of the script.
    pub(super) fn afford(&mut self, steps: usize, span: Span) -> Result<()> {
        if steps >= self.steps_left {
            return Err(too_many_steps(span));
        }
        self.spend(steps, span)
    }

    /// Runs `work` with every failure an error.
    pub(super) fn strictly<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (
            std::mem::replace(&mut self.is_strict, true),
            std::mem::take(&mut self.tries),
        );
        let result = work(self);
        (self.is_strict, self.tries) = outer;
        result
    }

    /// A flow for a call, or a cell of a document, that is about to start.
    pub(super) fn new_flow(&mut self) -> Flow {
        self.flows += 1;
        Flow {
            serial: self.flows,
            since: self.heap.next_age(),
            ..Flow::default()
        }
    }

    /// Takes one step, one level further down the stack.
    pub(super) fn descend<T>(
        &mut self,
        span: Span,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.spend(1, span)?;
        if self.depth >= RECURSION {
            return Err(too_deep(span));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    pub(super) fn dispatch(&mut self, kind: NodeKind, node: Node<'_>) -> Result<()> {
        match self.dialects.statement(self.token(), kind) {
            Some(handler) => self.descend(node.span(), |parser| handler(parser, node)),
            None => Err(self.no_handler(node)),
        }
    }

    /// The error for a statement that the current dialect has no use for.
    pub(super) fn no_handler(&self, node: Node<'_>) -> Diagnostic {
        let text = self.text.get(node.span().range()).unwrap_or_default();
        let keyword = text
            .split(|letter: char| !letter.is_alphanumeric())
            .next()
            .unwrap_or_default();
        let span = Span {
            end: node.span().start + keyword.len() as u32,
            ..node.span()
        };
        Diagnostic::unsupported(span, format_args!("`{keyword}` in this kind of function"))
    }

    /// Visits statements in order. One that fails is reported in a dialect, and skipped in the Python around
    /// programs. Either way, the rest are still read.
    pub(super) fn visit_all<'s>(&mut self, body: impl IntoIterator<Item = &'s Stmt>) -> Result<()> {
        for node in body.into_iter().map(Node) {
            if self.returned.is_some() || self.flow.jump.is_some() {
                break;
            }
            let Err(error) = self.dispatch(node.kind(), node) else {
                continue;
            };
            let error = error.or_at(node.span());
            if self.can_recover() {
                self.skip(node, error);
                continue;
            }
            let gives_up =
                error.kind() == DiagnosticKind::Limit || self.errors > 10 * limits::DIAGNOSTICS;
            if gives_up || self.token() == Dialects::DEFAULT_TOKEN {
                return Err(error);
            }
            // Later uses of what it would have defined repeat this error, and repeats are dropped.
            if !matches!(
                node.kind(),
                NodeKind::For | NodeKind::With | NodeKind::AugAssign
            ) {
                node.names()
                    .into_iter()
                    .for_each(|name| self.define(name, Value::Failed(error.clone())));
            }
            self.report(error);
        }
        Ok(())
    }

    /// The token that a definition's decorators ask for, with the decorator that does.
    pub(super) fn decorated<'n>(
        &mut self,
        node: Node<'n>,
    ) -> Option<(&'static str, &'n ast::Expr)> {
        node.decorators().iter().rev().find_map(|decorator| {
            let expr = &decorator.expression;
            let callee = self
                .eval(expr.as_call_expr().map_or(expr, |call| &call.func))
                .ok()?;
            Some((self.dialects.token_of(callee.value.as_path()?)?, expr))
        })
    }

    /// The arguments of the decorator that picked the current token.
    pub(super) fn decorator_arguments(
        &mut self,
        decorators: &[ast::Decorator],
        span: Span,
    ) -> Result<Arguments> {
        for call in decorators
            .iter()
            .rev()
            .filter_map(|decorator| decorator.expression.as_call_expr())
        {
            if let Ok(Operand {
                value: Value::Path(name),
                ..
            }) = self.eval(&call.func)
                && self.dialects.token_of(&name).is_some()
            {
                return Ok(Arguments {
                    name,
                    ..self.eval_arguments(call)?
                });
            }
        }
        Ok(Arguments::new(Vec::new(), span))
    }

    /// Evaluates `value`, and lets the calls in it know which names in `target` their results will have.
    pub(super) fn eval_for(&mut self, target: &ast::Expr, value: &ast::Expr) -> Result<Operand> {
        let live = self.eval_live_for(target, value)?;
        self.freeze(&live)
    }

    pub(super) fn eval_live_for(
        &mut self,
        target: &ast::Expr,
        value: &ast::Expr,
    ) -> Result<Operand> {
        let pairs = match (elements(target), elements(value)) {
            (Some(targets), Some(values)) if targets.len() == values.len() => {
                targets.iter().zip(values).collect()
            }
            _ => vec![(target, value)],
        };
        for (target, value) in &pairs {
            let mut names = Vec::new();
            target_names(target, &mut names);
            self.targets
                .insert(span_of(*value), names.into_iter().map(Name::from).collect());
        }
        let result = self.eval_live(value);
        for (_, value) in pairs {
            self.targets.remove(&span_of(value));
        }
        result
    }

    /// Evaluates `value`, whose result will be called `name`.
    pub(super) fn eval_named(&mut self, name: &str, value: &ast::Expr) -> Result<Operand> {
        self.targets.insert(span_of(value), vec![name.into()]);
        let result = self.eval(value);
        self.targets.remove(&span_of(value));
        result
    }

    /// Unpacks `value` into `target` as Python does, and hands each name with its part to `bind`.
    pub(super) fn assign(
        &mut self,
        target: &ast::Expr,
        value: Operand,
        bind: Binder<'_>,
    ) -> Result<()> {
        let span = span_of(target);
        if let ast::Expr::Name(name) = target {
            return bind(self, &name.id, Operand { span, ..value });
        }
        let Some(targets) = elements(target) else {
            if self.token() != Dialects::DEFAULT_TOKEN {
                unsupported!(span, "assigning to this kind of target");
            }
            return python::store(self, target, value);
        };
        let mut values = if value.check_known().is_err() {
            vec![value.clone(); targets.len()]
        } else if targets.len() == 1 && !self.is_iterable(&value.value) {
            // TVM's builders return one variable bare, where a pattern may expect a tuple of one.
            vec![value.clone()]
        } else {
            self.iterate(&value)?
        };
        if let Some(star) = targets.iter().position(ast::Expr::is_starred_expr)
            && let Some(rest) = (values.len() + 1).checked_sub(targets.len())
        {
            let gathered = values
                .drain(star..star + rest)
                .map(|item| item.value)
                .collect();
            let gathered = match value.check_known() {
                Ok(()) => self.list_display(gathered),
                Err(cause) => Value::Failed(cause),
            };
            values.insert(star, Operand::new(gathered, value.span));
        }
        if values.len() != targets.len() {
            let (names, values) = (targets.len(), values.len());
            let message = format!("there are {names} names to assign, but {values} values");
            return Err(self.raise("ValueError", span, message));
        }
        targets.iter().zip(values).try_for_each(|(target, value)| {
            self.assign(
                target
                    .as_starred_expr()
                    .map_or(target, |starred| &starred.value),
                value,
                bind,
            )
        })
    }
}

/// Binds a name to the value as it is.
pub(super) fn bind_plainly(parser: &mut Parser<'_>, name: &str, value: Operand) -> Result<()> {
    // The code that sees a `global` or `nonlocal` name cannot tell whether this assignment ran.
    let is_shared = parser.variables.declared_owner(name).is_some();
    let value = match (parser.heap.doubts.last(), value.value) {
        (Some(doubt), _) if is_shared => Value::Failed(doubt.cause.clone()),
        (_, Value::Failed(cause)) => super::program::defined_in_place_of(parser, name, &cause)
            .unwrap_or(Value::Failed(cause)),
        (_, known) => known,
    };
    parser.define(name, value);
    Ok(())
}

pub(super) fn too_many_steps(span: Span) -> Diagnostic {
    let limit = limits::EVALUATION_STEPS;
    Diagnostic::limit(
        span,
        format!("parsing takes more than {limit} steps of Python"),
    )
}

pub(super) fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::limit(
        span,
        format!(
            "the program is nested more than {} levels deep",
            limits::NESTING
        ),
    )
}

/// The only target of an assignment.
pub(super) fn single_target(node: &ast::StmtAssign) -> Result<&ast::Expr> {
    match &node.targets[..] {
        [target] => Ok(target),
        _ => bail!(
            span_of(node),
            "TVMScript has no chained assignment such as `a = b = c`"
        ),
    }
}
