use std::borrow::Cow;
use std::sync::Arc;

use super::relation;
use tirlab_ir::graph::{Annotations, Atom, Body, FuncType, Function, Type, Value};
use tirlab_ir::{Func, Module, Name, Set, tir};
use tirlab_source::{Diagnostic, Diagnostics, Result, Span};

/// Types the nodes of one dialect, or of several.
pub trait Rule: Send + Sync {
    /// Whether this rule types the nodes of `dialect`.
    fn recognizes(&self, dialect: &str) -> bool;

    /// Types one node. Its operands, and the bodies inside it, already have types.
    fn infer(&self, node: &Node<'_>) -> Result<Answer>;

    /// Takes over a whole function, for a dialect that cannot be typed one node after another.
    ///
    /// The answer is the function with `types` and `returns` filled in; `None` leaves it to the driver.
    /// In `module`, the functions that it calls are already typed, unless they call it back.
    fn infer_function(
        &self,
        _name: &Name,
        _function: &Function,
        _module: &Module,
        _: &mut Diagnostics,
    ) -> Option<Function> {
        None
    }
}

/// What a rule says of one node.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The node's type.
    Type(Type),
    /// The node has the type of this body, which may use the node's operands and any dialect that is bound.
    /// The body is only typed: the node stays as it is.
    Expansion(Body),
}

/// The dialect whose rule types `value`: an operator's own, and for anything else the function's.
pub fn dialect_of<'a>(function: &'a Function, value: &'a Value) -> &'a Name {
    match value {
        Value::Call(call) => &call.op.dialect,
        _ => &function.dialect,
    }
}

/// One binding's value, as a rule sees it.
pub struct Node<'a> {
    pub(super) value: &'a Value,
    pub(super) dialect: &'a Name,
    pub(super) span: Span,
    pub(super) module: &'a Module,
    pub(super) types: &'a Annotations,
    pub(super) symbols: &'a Set<tir::Var>,
}

impl<'a> Node<'a> {
    /// What the node computes.
    pub fn value(&self) -> &'a Value {
        self.value
    }

    /// The dialect that the node belongs to.
    pub fn dialect(&self) -> &'a str {
        self.dialect
    }

    /// Where the node came from.
    pub fn span(&self) -> Span {
        self.span
    }

    /// The module that holds the node.
    pub fn module(&self) -> &'a Module {
        self.module
    }

    /// The type of an operand.
    pub fn type_of(&self, atom: &Atom) -> Cow<'a, Type> {
        match atom {
            Atom::Var(var) => self
                .types
                .get(var)
                .map_or(Cow::Owned(Type::Any), Cow::Borrowed),
            Atom::Global(name) => Cow::Owned(self.module.get(name).map_or(Type::Any, signature)),
            Atom::Tuple(fields) => Cow::Owned(Type::Tuple(
                fields
                    .iter()
                    .map(|f| self.type_of(f).into_owned())
                    .collect(),
            )),
            other => Cow::Owned(self.types.of(other).unwrap_or(Type::Any)),
        }
    }

    /// Whether a parameter or an earlier `match_cast` has bound the symbolic size.
    pub fn in_scope(&self, symbol: &tir::Var) -> bool {
        self.symbols.contains(symbol)
    }

    /// The type that a body inside this node yields, without the sizes that only it binds.
    pub fn result_of(&self, body: &Body) -> Type {
        relation::forget(&self.type_of(&body.result), &|symbol| {
            !self.in_scope(symbol)
        })
    }
}

fn signature(function: &Func) -> Type {
    match function {
        Func::Graph(function) => {
            function_type(function, function.returns.clone().unwrap_or(Type::Any))
        }
        Func::Prim(function) => Type::Func(Arc::new(FuncType {
            type_params: Vec::new(),
            params: Some(function.params.iter().map(relation::param_type).collect()),
            result: if function.returns.is_void() {
                Type::UNIT
            } else {
                Type::Prim(function.returns)
            },
            pure: !function.returns.is_void(),
        })),
    }
}

/// The type of `function`, given that of its result.
pub fn function_type(function: &Function, result: Type) -> Type {
    let params = function
        .params
        .iter()
        .map(|param| function.param_type(param).cloned().unwrap_or(Type::Any));
    let (type_params, pure) = (function.type_params.clone(), function.pure);
    Type::Func(Arc::new(FuncType {
        type_params,
        params: Some(params.collect()),
        result,
        pure,
    }))
}

/// Hands each node to the rule that is bound to its dialect.
#[derive(Clone, Default)]
pub struct MultiDialectRule {
    rules: Vec<(Name, Arc<dyn Rule>)>,
}

impl MultiDialectRule {
    /// A rule that knows no dialect yet.
    pub fn new() -> MultiDialectRule {
        MultiDialectRule::default()
    }

    /// Fails if the dialect already has a rule, or if `rule` does not recognise it.
    pub fn bind(mut self, dialect: &str, rule: Arc<dyn Rule>) -> Result<MultiDialectRule> {
        let problem = if self.recognizes(dialect) {
            "already has an inference rule"
        } else if !rule.recognizes(dialect) {
            "is not one that its inference rule recognises"
        } else {
            self.rules.push((dialect.into(), rule));
            return Ok(self);
        };
        Err(Diagnostic::invalid(
            Span::NONE,
            format!("the dialect `{dialect}` {problem}"),
        ))
    }

    fn rule(&self, dialect: &str) -> Option<&dyn Rule> {
        self.rules
            .iter()
            .find(|(name, _)| **name == *dialect)
            .map(|(_, rule)| &**rule)
    }
}

impl Rule for MultiDialectRule {
    fn recognizes(&self, dialect: &str) -> bool {
        self.rule(dialect).is_some()
    }

    fn infer(&self, node: &Node<'_>) -> Result<Answer> {
        self.rule(node.dialect)
            .ok_or_else(|| unrecognized(node.dialect, node.span))?
            .infer(node)
    }

    fn infer_function(
        &self,
        name: &Name,
        function: &Function,
        module: &Module,
        errors: &mut Diagnostics,
    ) -> Option<Function> {
        self.rule(&function.dialect)?
            .infer_function(name, function, module, errors)
    }
}

pub(super) fn unrecognized(dialect: &str, span: Span) -> Diagnostic {
    Diagnostic::invalid(
        span,
        format!("no inference rule recognises the dialect `{dialect}`"),
    )
    .with_help("bind a rule to it with `MultiDialectRule::bind`")
}
