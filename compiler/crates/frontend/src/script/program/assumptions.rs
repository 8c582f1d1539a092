//! What stands for a value that a kernel factory leaves open, when the user has not defined it.

use std::sync::Arc;

use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, walk_expr};
use ruff_python_ast::{self as ast, CmpOp, Expr, Stmt};
use tirlab_ir::tir::{Param, Var};
use tirlab_ir::{DType, Func, Module, Name, Set};
use tirlab_source::{Diagnostic, Setting, Span};

use crate::script::node::elements;
use crate::script::{Node, Parser, Value, last_name, tir};
use crate::{Parameter, ParameterOrigin};

/// The last words of names that are no sizes.
const NO_SIZES: [&str; 20] = [
    "self", "cls", "sch", "target", "dev", "device", "ctx", "bb", "name", "shape", "config", "cfg",
    "args", "x", "data", "tmp_path", "type", "mode", "layout", "kind",
];

/// The first words of names that are flags.
const FLAGS: [&str; 5] = ["is_", "has_", "use_", "with_", "enable_"];

/// The variables that stand for numbers which were not given.
#[derive(Default)]
struct Symbols(Vec<Var>);

/// What an open value is, as far as its annotation or its name tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind<'a> {
    Number(DType),
    /// A tuple of this many integers.
    Sizes(usize),
    Text(&'a str),
    DType,
    Target,
}

impl<'a> Kind<'a> {
    /// The kind of a parameter of the function with this `body`.
    pub(super) fn of(name: &str, annotation: Option<&'a Expr>, body: &'a [Stmt]) -> Option<Self> {
        let kind = match annotation.map(Kind::annotated) {
            Some(Some(kind)) => kind,
            Some(None) => Kind::named(name).filter(|kind| *kind == Kind::DType)?,
            None => Kind::named(name)?,
        };
        match required_text(name, body) {
            Some(text) if kind == Kind::DType => Some(Kind::Text(text)),
            _ => Some(kind),
        }
    }

    fn named(name: &str) -> Option<Self> {
        if name.to_lowercase().contains("dtype") {
            return Some(Kind::DType);
        }
        let last_word = name.rsplit('_').next().unwrap_or(name);
        let is_flag = FLAGS.iter().any(|prefix| name.starts_with(prefix));
        let is_size = !is_flag && !NO_SIZES.contains(&last_word) && !NO_SIZES.contains(&name);
        is_size.then_some(Kind::Number(DType::I32))
    }

    /// Of several alternatives, the first counts.
    fn annotated(mut annotation: &'a Expr) -> Option<Self> {
        while let Expr::BinOp(union) = annotation {
            annotation = &union.left;
        }
        let Expr::Subscript(generic) = annotation else {
            return match last_name(annotation)? {
                "int" | "IntExpr" | "PrimExpr" | "Var" => Some(Kind::Number(DType::I32)),
                "float" => Some(Kind::Number(DType::F32)),
                "DataType" => Some(Kind::DType),
                "Target" => Some(Kind::Target),
                _ => None,
            };
        };
        let arguments = elements(&generic.slice).unwrap_or(std::slice::from_ref(&generic.slice));
        let first = arguments.first()?;
        let is_size = |argument| Kind::annotated(argument) == Some(Kind::Number(DType::I32));
        match last_name(&generic.value)? {
            "Literal" => text_of(first).map(Kind::Text),
            "Optional" | "Union" => Kind::annotated(first),
            "Tuple" | "tuple" if arguments.iter().skip(1).all(is_size) => {
                is_size(first).then_some(Kind::Sizes(arguments.len()))
            }
            "Tuple" | "tuple" | "Sequence" | "List" | "list" => {
                is_size(first).then_some(Kind::Sizes(1))
            }
            _ => None,
        }
    }

    /// The value that is taken for `name`, and how a note words it.
    pub(super) fn assume(self, parser: &mut Parser<'_>, name: &str) -> (String, Value) {
        match self {
            Kind::Number(dtype) => ("symbolic".into(), symbol(parser, name, dtype)),
            Kind::Sizes(count) => {
                let names: Vec<_> = (0..count).map(|axis| format!("{name}_{axis}")).collect();
                let sizes = names.iter().map(|name| symbol(parser, name, DType::I32));
                (tirlab_ir::tuple(&names).to_string(), Value::tuple(sizes))
            }
            Kind::Text(text) => (text.into(), text.into()),
            Kind::DType => ("float32".into(), "float32".into()),
            Kind::Target => ("llvm".into(), tir::target_named("llvm")),
        }
    }
}

fn text_of(expr: &Expr) -> Option<&str> {
    Some(expr.as_string_literal_expr()?.value.to_str())
}

fn symbol(parser: &mut Parser<'_>, name: &str, dtype: DType) -> Value {
    let symbol = Var::new(name, dtype);
    parser.state::<Symbols>().0.push(symbol.clone());
    symbol.expr().into()
}

/// The first of the strings to which `body` confines `name`, unless float32 is among them.
///
/// The forms are `assert name in (…)` and `if name not in (…): raise`.
fn required_text<'a>(name: &str, body: &'a [Stmt]) -> Option<&'a str> {
    body.iter().find_map(|statement| {
        let (test, operator) = match statement {
            Stmt::Assert(assertion) => (&assertion.test, CmpOp::In),
            Stmt::If(guard) if guard.body.first()?.is_raise_stmt() => (&guard.test, CmpOp::NotIn),
            _ => return None,
        };
        let test = test.as_compare_expr()?;
        if test.left.as_name_expr()?.id != name || *test.ops != [operator] {
            return None;
        }
        let choices = elements(test.comparators.first()?)?;
        let allows_float = choices.iter().any(|it| text_of(it) == Some("float32"));
        if allows_float {
            None
        } else {
            text_of(choices.first()?)
        }
    })
}

/// Whether the value is computed from nothing but numbers that were left symbolic.
pub(in crate::script) fn is_assumed(parser: &mut Parser<'_>, value: &Value) -> bool {
    let Value::Expr(expr) = value else {
        return false;
    };
    let (symbols, vars) = (&parser.state::<Symbols>().0, expr.vars());
    let reads_memory = expr.any(&mut |part| part.as_load().is_some());
    !reads_memory && !vars.is_empty() && vars.iter().all(|var| symbols.contains(var))
}

/// The names that `program` takes from the code around it as plain values, with what they seem to be.
pub(super) fn captured_names(program: Node<'_>) -> Vec<(&str, Kind<'static>)> {
    let mut uses = Uses::default();
    uses.visit_stmt(program.0);
    let Uses { read, mut excluded } = uses;
    read.into_iter()
        .filter(|name| excluded.insert(name))
        .filter_map(|name| Some((name, Kind::named(name)?)))
        .collect()
}

#[derive(Default)]
struct Uses<'a> {
    read: Vec<&'a str>,
    /// The program's own names, and those that it calls, indexes, unpacks or takes a member of.
    excluded: Set<&'a str>,
}

impl<'a> SourceOrderVisitor<'a> for Uses<'a> {
    fn visit_parameter(&mut self, parameter: &'a ast::Parameter) {
        self.excluded.insert(parameter.name.as_str());
        if let Some(annotation) = &parameter.annotation {
            self.visit_expr(annotation);
        }
    }

    fn visit_expr(&mut self, mut expr: &'a Expr) {
        // A long sum leans left, and is too deep to recurse into.
        while let Expr::BinOp(operation) = expr {
            self.visit_expr(&operation.right);
            expr = &operation.left;
        }
        let excluded = match expr {
            Expr::Name(name) if name.ctx.is_load() => return self.read.push(name.id.as_str()),
            Expr::Attribute(ast::ExprAttribute { value, .. })
            | Expr::Subscript(ast::ExprSubscript { value, .. })
            | Expr::Starred(ast::ExprStarred { value, .. })
            | Expr::Call(ast::ExprCall { func: value, .. }) => value,
            other => other,
        };
        let name = excluded.as_name_expr().map(|name| name.id.as_str());
        self.excluded.extend(name);
        walk_expr(self, expr);
    }
}

/// Gives each kernel a parameter for every symbolic number that it uses and that no buffer's shape binds.
pub(in crate::script) fn bind_symbols(parser: &mut Parser<'_>, module: &mut Module) {
    let symbols = &parser.state::<Symbols>().0;
    if module.graph_functions().next().is_some() {
        return;
    }
    for (name, kernel) in module.clone().prim_funcs() {
        let mut used = kernel.symbols();
        kernel
            .body
            .walk_exprs(&mut |expr| used.extend(expr.as_var().cloned()));
        let extents = || kernel.buffers().flat_map(|buffer| buffer.layout_exprs());
        let is_bound = |symbol: &Var| {
            let is_parameter = kernel
                .params
                .iter()
                .any(|it| matches!(it, Param::Scalar(var) if var == symbol));
            is_parameter || extents().any(|extent| extent.as_var() == Some(symbol))
        };
        let unbound = symbols
            .iter()
            .filter(|it| used.contains(it) && !is_bound(it));
        let mut bound = kernel.clone();
        let params = &mut Arc::make_mut(&mut bound).params;
        params.extend(unbound.cloned().map(Param::Scalar));
        module.set(name.clone(), Func::Prim(bound));
    }
}

/// Tells which parameters were given no value, and what was taken for them.
pub(super) fn note_of(parameters: &[Parameter], span: Span) -> Option<Diagnostic> {
    let assumed: Vec<&Parameter> = parameters
        .iter()
        .filter(|it| it.origin == ParameterOrigin::Assumed)
        .collect();
    let function: &Name = assumed.first()?.function.as_ref()?;
    let taken = assumed
        .iter()
        .map(|it| format!("`{}` is {}", it.name, it.value));
    let taken = tirlab_ir::join(taken);
    let message = format!("nothing gives `{function}` its arguments, so {taken}");
    Some(Diagnostic::warning(span, message).with_setting(Setting::Define))
}
