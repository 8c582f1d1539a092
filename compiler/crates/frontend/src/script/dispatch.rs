//! The tables through which dialects give statements, operators and calls their meaning.

use std::borrow::Cow;

use super::{Arguments, Node, NodeKind, Operand, Parser, Value};
use tirlab_ir::{Map, Set};
use tirlab_source::{Result, Span};

/// Reads one kind of statement in one dialect.
pub type StatementHandler = fn(&mut Parser<'_>, Node<'_>) -> Result<()>;

/// Is given the operator, its operands from left to right, and the place of the whole operation.
pub type OperatorHandler = fn(&mut Parser<'_>, Operator, &[Operand], Span) -> Result<Value>;

/// Evaluates a call of a registered function.
pub type FunctionHandler = fn(&mut Parser<'_>, Arguments) -> Result<Value>;

/// Gives a name that the script has not defined a value, if the dialect has one for it.
pub(super) type NameResolver = fn(&mut Parser<'_>, &str, Span) -> Option<Result<Value>>;

/// The form in which a handler takes its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passing {
    /// [Frozen](Parser::freeze), so that the handler need not know of lists or of unknown values.
    Frozen,
    /// As they are. Each is known, though what it holds may not be.
    Live,
    /// As they are, even if unknown.
    Unknown,
}

/// An entry of the table of functions and methods.
#[derive(Clone, Copy)]
pub(super) struct Function {
    pub(super) handler: FunctionHandler,
    pub(super) help: &'static str,
    pub(super) passing: Passing,
    pub(super) changes_receiver: bool,
}

impl Function {
    pub(super) fn new(passing: Passing, handler: FunctionHandler) -> Function {
        Function {
            handler,
            help: "",
            passing,
            changes_receiver: false,
        }
    }

    /// A method that changes its receiver.
    pub(super) fn changing(passing: Passing, handler: FunctionHandler) -> Function {
        Function {
            changes_receiver: true,
            ..Function::new(passing, handler)
        }
    }

    fn documented(help: &'static str, handler: FunctionHandler) -> Function {
        Function {
            help,
            ..Function::new(Passing::Frozen, handler)
        }
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $variant:ident $symbol:literal,)*) => {
        /// A Python operator.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Operator {
            $(#[doc = concat!("`", $symbol, "`.")] $(#[$doc])* $variant,)*
        }

        impl Operator {
            /// As Python spells it.
            pub fn symbol(self) -> &'static str {
                match self {
                    $(Operator::$variant => $symbol,)*
                }
            }
        }
    };
}

operators! {
    Add "+", Sub "-", Mul "*", Div "/", FloorDiv "//", Mod "%", Pow "**", MatMul "@",
    Shl "<<", Shr ">>", BitAnd "&", BitOr "|", BitXor "^",
    Eq "==", Ne "!=", Lt "<", Le "<=", Gt ">", Ge ">=", In "in", Is "is",
    And "and", Or "or", Not "not", Neg "-", Invert "~",
    /// `a if condition else b`, with the operands `(condition, a, b)`.
    Conditional "if",
    /// `a[b]`.
    Index "[]",
    /// `a.b`, with the name as a string. It is tried for names that are not methods.
    Attribute ".",
}

/// Every dialect that a program may use. The default holds TVM's.
///
/// Registering under a key that is taken replaces what was there.
#[derive(Clone)]
pub struct Dialects {
    statements: Map<(&'static str, NodeKind), StatementHandler>,
    operators: Map<(&'static str, Operator, usize), OperatorHandler>,
    functions: Map<Cow<'static, str>, Function>,
    /// For each prefix such as `T`, what handles calls to members that are not registered one by one.
    namespaces: Map<&'static str, Option<Function>>,
    decorators: Map<&'static str, &'static str>,
    aliases: Map<&'static str, &'static str>,
    constants: Map<&'static str, fn() -> Value>,
    /// Names that mean the same in whichever module they are looked up.
    anywhere: Set<&'static str>,
    resolvers: Vec<NameResolver>,
}

impl Dialects {
    /// The token whose handlers serve when the current token has none.
    pub const DEFAULT_TOKEN: &str = "default";

    pub(super) fn empty() -> Dialects {
        Dialects {
            statements: Map::default(),
            operators: Map::default(),
            functions: Map::default(),
            namespaces: Map::default(),
            decorators: Map::default(),
            aliases: Map::default(),
            constants: Map::default(),
            anywhere: Set::default(),
            resolvers: Vec::new(),
        }
    }

    /// Makes the decorator with this dotted name, such as `T.prim_func`, push `token` for what it decorates.
    pub fn register_decorator(&mut self, name: &'static str, token: &'static str) {
        self.register_root_of(name);
        self.decorators.insert(name, token);
    }

    /// Makes `handler` read one kind of statement in a dialect.
    pub fn register_statement(
        &mut self,
        token: &'static str,
        kind: NodeKind,
        handler: StatementHandler,
    ) {
        self.statements.insert((token, kind), handler);
    }

    /// Handles `operator` when the operand at `position` has this [type name](Value::type_name).
    /// Operands are tried from left to right, and Python's own meaning is the fallback.
    pub fn register_operator(
        &mut self,
        operand_type: &'static str,
        operator: Operator,
        position: usize,
        handler: OperatorHandler,
    ) {
        self.operators
            .insert((operand_type, operator, position), handler);
    }

    /// Defines a function by its dotted name, such as `T.exp`. `help` is one line, for completion.
    pub fn register_function(
        &mut self,
        name: &'static str,
        help: &'static str,
        handler: FunctionHandler,
    ) {
        self.define_function(name, Function::documented(help, handler));
    }

    /// Defines a method, whose first argument is the receiver. It may change a [mutable](Parser::mutable) one.
    ///
    /// Python's `__call__`, `__iter__`, `__enter__`, `__exit__`, `__setitem__` and `__setattr__` have their meaning.
    pub fn register_method(&mut self, receiver_type: &str, name: &str, handler: FunctionHandler) {
        let method = Function::changing(Passing::Frozen, handler);
        self.define_method(receiver_type, name, method);
    }

    /// Defines a method that leaves its receiver as it is.
    pub fn register_query(&mut self, receiver_type: &str, name: &str, handler: FunctionHandler) {
        self.define_method(receiver_type, name, Function::new(Passing::Frozen, handler));
    }

    pub(super) fn define_function(&mut self, name: &'static str, function: Function) {
        self.register_root_of(name);
        self.functions.insert(name.into(), function);
    }

    /// Defines `namespace.name`.
    pub(super) fn define_member(&mut self, namespace: &str, name: &str, function: Function) {
        self.functions
            .insert(format!("{namespace}.{name}").into(), function);
    }

    pub(super) fn define_method(&mut self, receiver_type: &str, name: &str, method: Function) {
        self.functions
            .insert(method_key(receiver_type, name).into(), method);
    }

    /// Defines `namespace.name` for each of `names`.
    pub(super) fn register_family<'a>(
        &mut self,
        namespace: &str,
        names: impl IntoIterator<Item = &'a str>,
        help: &'static str,
        handler: FunctionHandler,
    ) {
        for name in names {
            self.define_member(namespace, name, Function::documented(help, handler));
        }
    }

    /// Makes `prefix` a Python module. `fallback` answers calls of members that no longer prefix claims.
    pub fn register_namespace(&mut self, prefix: &'static str, fallback: Option<FunctionHandler>) {
        let fallback = fallback.map(|handler| Function::new(Passing::Frozen, handler));
        self.define_namespace(prefix, fallback);
    }

    pub(super) fn define_namespace(&mut self, prefix: &'static str, fallback: Option<Function>) {
        self.register_root_of(prefix);
        self.namespaces.insert(prefix, fallback);
    }

    /// Makes `name` mean the same under any prefix, for a class that TVM has moved from module to module.
    pub(super) fn register_anywhere(&mut self, name: &'static str) {
        self.anywhere.insert(name);
    }

    pub(super) fn register_resolver(&mut self, resolver: NameResolver) {
        self.resolvers.push(resolver);
    }

    pub(super) fn resolvers(&self) -> &[NameResolver] {
        &self.resolvers
    }

    /// Makes the dotted name `alias` stand for `name`.
    pub fn register_alias(&mut self, alias: &'static str, name: &'static str) {
        self.aliases.insert(alias, name);
    }

    /// Gives a dotted name a value.
    pub fn register_constant(&mut self, name: &'static str, value: fn() -> Value) {
        self.register_root_of(name);
        self.constants.insert(name, value);
    }

    fn register_root_of(&mut self, name: &'static str) {
        if let Some((root, _)) = name.split_once('.') {
            self.namespaces.entry(root).or_default();
        }
    }

    pub(super) fn statement(
        &self,
        token: &'static str,
        kind: NodeKind,
    ) -> Option<StatementHandler> {
        self.statements
            .get(&(token, kind))
            .or_else(|| self.statements.get(&(Dialects::DEFAULT_TOKEN, kind)))
            .copied()
    }

    pub(super) fn operator(
        &self,
        operator: Operator,
        operands: &[Operand],
    ) -> Option<OperatorHandler> {
        let mut keys = operands
            .iter()
            .enumerate()
            .map(|(at, operand)| (operand.value.type_name(), operator, at));
        keys.find_map(|key| self.operators.get(&key)).copied()
    }

    pub(super) fn function(&self, name: &str) -> Option<Function> {
        let mut prefixes = name.rmatch_indices('.').map(|(dot, _)| &name[..dot]);
        self.listed(name)
            .or_else(|| prefixes.find_map(|prefix| *self.namespaces.get(prefix)?))
    }

    /// The function that is registered under this very name.
    pub(super) fn listed(&self, name: &str) -> Option<Function> {
        self.functions.get(name).copied()
    }

    pub(super) fn method(&self, receiver: &Value, name: &str) -> Option<Function> {
        self.listed(&method_key(receiver.type_name(), name))
    }

    /// Whether `name` is in the namespace of a dialect, which has a decorator and lists all its functions.
    pub(super) fn is_complete(&self, name: &str) -> bool {
        let root = name.split('.').next();
        self.decorator_names()
            .any(|decorator| decorator.split('.').next() == root)
    }

    pub(super) fn token_of(&self, decorator: &str) -> Option<&'static str> {
        self.decorators.get(decorator).copied()
    }

    /// What a dotted name stands for.
    pub(super) fn resolve(&self, name: &str) -> Value {
        let name = match (self.aliases.get(name), name.rsplit_once('.')) {
            (Some(target), _) => target,
            (_, Some((_, last))) if self.anywhere.contains(last) && self.listed(name).is_none() => {
                last
            }
            _ => name,
        };
        self.constants
            .get(name)
            .map_or_else(|| Value::Path(name.into()), |value| value())
    }

    /// What a name means where the program has not defined it. Printed modules have their imports as comments.
    pub(super) fn builtin(&self, name: &str) -> Option<Value> {
        let known = self.namespaces.contains_key(name)
            || self.functions.contains_key(name)
            || self.aliases.contains_key(name)
            || self.constants.contains_key(name);
        known.then(|| self.resolve(name))
    }

    pub(super) fn documented(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.functions
            .iter()
            .filter(|(_, function)| !function.help.is_empty())
            .map(|(name, function)| (&**name, function.help))
    }

    pub(super) fn decorator_names(&self) -> impl Iterator<Item = &'static str> {
        self.decorators.keys().copied()
    }
}

fn method_key(receiver_type: &str, name: &str) -> String {
    format!("{receiver_type}::{name}")
}

/// Registers handlers that take the statement as its own syntax type: `statements!(dialects, TOKEN, For => visit_for)`.
macro_rules! statements {
    ($dialects:expr, $token:expr, $($kind:ident => $handler:expr),* $(,)?) => {$(
        $dialects.register_statement($token, $crate::script::NodeKind::$kind, |parser, node| match node.0 {
            ruff_python_ast::Stmt::$kind(statement) => $handler(parser, statement),
            _ => Err(tirlab_source::Diagnostic::bug(node.span(), "a statement reached another kind's handler")),
        });
    )*};
}

pub(super) use statements;
