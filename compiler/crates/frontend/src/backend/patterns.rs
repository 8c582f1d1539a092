//! Evaluates the Python that builds dataflow patterns.

use ruff_python_ast::{self as ast, Expr, Number, Operator, Stmt, UnaryOp};

use super::{last_name, span_of, text};
use tirlab_ir::{Attr, Map};
use tirlab_pattern::{self as pattern, Pattern};
use tirlab_source::{Diagnostic, Result, bail, limits, unsupported};

/// Real patterns have a few dozen nodes. Sharing can double the count on each line.
const PATTERN_NODES: usize = 1_000;

pub(super) fn literal(expr: &Expr) -> Result<Attr> {
    let all = |items: &[Expr]| {
        items
            .iter()
            .map(literal)
            .collect::<Result<_>>()
            .map(Attr::List)
    };
    Ok(match expr {
        Expr::NoneLiteral(_) => Attr::None,
        Expr::BooleanLiteral(value) => Attr::Bool(value.value),
        Expr::StringLiteral(value) => value.value.to_str().into(),
        Expr::NumberLiteral(number) if let Number::Float(value) = number.value => {
            Attr::Float(value)
        }
        Expr::NumberLiteral(number)
            if let Some(value) = number.value.as_int().and_then(ast::Int::as_i64) =>
        {
            Attr::Int(value)
        }
        Expr::UnaryOp(negation) if negation.op == UnaryOp::USub => {
            match literal(&negation.operand)? {
                Attr::Int(value) => Attr::Int(-value),
                Attr::Float(value) => Attr::Float(-value),
                other => bail!(span_of(expr), "cannot negate {other}"),
            }
        }
        Expr::List(list) => all(&list.elts)?,
        Expr::Tuple(tuple) => all(&tuple.elts)?,
        Expr::Dict(dict) => {
            let entry = |item: &ast::DictItem| {
                Ok((
                    text(item.key.as_ref().unwrap_or(&item.value))?,
                    literal(&item.value)?,
                ))
            };
            Attr::Map(dict.items.iter().map(entry).collect::<Result<_>>()?)
        }
        _ => unsupported!(
            span_of(expr),
            "in a backend's declaration, a value that is not a literal"
        ),
    })
}

/// The patterns that names stand for. Top-level names and helper functions are evaluated when they are used.
pub(super) struct Scope<'a> {
    file: &'a [Stmt],
    locals: Map<&'a str, Pattern>,
    globals: Map<&'a str, Pattern>,
    depth: usize,
    steps: usize,
}

impl<'a> Scope<'a> {
    pub(super) fn new(file: &'a [Stmt]) -> Scope<'a> {
        Scope {
            file,
            locals: Map::default(),
            globals: Map::default(),
            depth: 0,
            steps: 0,
        }
    }

    /// Runs `name = pattern`, and passes over a docstring.
    pub(super) fn assign(&mut self, statement: &'a Stmt) -> Result<()> {
        match statement {
            Stmt::Assign(assign) if let [Expr::Name(name)] = &assign.targets[..] => {
                let value = self.pattern(&assign.value)?;
                self.locals.insert(&name.id, value);
            }
            Stmt::Expr(docstring) if docstring.value.is_string_literal_expr() => {}
            Stmt::Pass(_) => {}
            _ => unsupported!(
                span_of(statement),
                "this statement in a backend's declaration"
            ),
        }
        Ok(())
    }

    pub(super) fn pattern(&mut self, expr: &'a Expr) -> Result<Pattern> {
        let too_large = || {
            Diagnostic::limit(
                span_of(expr),
                format!(
                    "the pattern passes the limit of {PATTERN_NODES} nodes, or refers to itself"
                ),
            )
        };
        self.steps += 1;
        if self.depth >= limits::NESTING || self.steps > limits::EVALUATION_STEPS {
            return Err(too_large());
        }
        self.depth += 1;
        let pattern = self
            .evaluate(expr)
            .map_err(|error| error.or_at(span_of(expr)));
        self.depth -= 1;
        pattern.and_then(|pattern| {
            if pattern.size() > PATTERN_NODES {
                Err(too_large())
            } else {
                Ok(pattern)
            }
        })
    }

    fn patterns(&mut self, exprs: &'a [Expr]) -> Result<Vec<Pattern>> {
        exprs.iter().map(|expr| self.pattern(expr)).collect()
    }

    fn evaluate(&mut self, expr: &'a Expr) -> Result<Pattern> {
        match expr {
            Expr::Name(name) => self.named(&name.id),
            Expr::BinOp(binary) => {
                let (left, right) = (self.pattern(&binary.left)?, self.pattern(&binary.right)?);
                match binary.op {
                    Operator::BitOr => Ok(left.or(right)),
                    Operator::Add => pattern::is_op("add", [left, right]),
                    Operator::Sub => pattern::is_op("subtract", [left, right]),
                    Operator::Mult => pattern::is_op("multiply", [left, right]),
                    Operator::Div => pattern::is_op("divide", [left, right]),
                    other => unsupported!(span_of(expr), "`{}` on patterns", other.as_str()),
                }
            }
            Expr::Call(call) if last_name(&call.func).is_some() => self.function_call(call),
            Expr::Call(call) => {
                let operands = self.patterns(&call.arguments.args)?;
                operator_call(&call.func, &operands)
            }
            _ => bail!(
                span_of(expr),
                "expected a pattern, such as `is_op(\"nn.relu\")(wildcard())`"
            ),
        }
    }

    fn named(&mut self, name: &'a str) -> Result<Pattern> {
        if let Some(known) = self.locals.get(name).or(self.globals.get(name)) {
            return Ok(known.clone());
        }
        let mut assignments = self
            .file
            .iter()
            .filter_map(Stmt::as_assign_stmt)
            .filter(|it| {
                it.targets
                    .iter()
                    .any(|target| last_name(target) == Some(name))
            });
        let (Some(assignment), None) = (assignments.next(), assignments.next()) else {
            bail!(
                tirlab_source::Span::NONE,
                "`{name}` must be assigned a pattern in this function, or once at the top level"
            );
        };
        let value = self.apart(Map::default(), |scope| scope.pattern(&assignment.value))?;
        self.globals.insert(name, value.clone());
        Ok(value)
    }

    /// Evaluates with other local names.
    fn apart(
        &mut self,
        locals: Map<&'a str, Pattern>,
        evaluate: impl FnOnce(&mut Scope<'a>) -> Result<Pattern>,
    ) -> Result<Pattern> {
        let outer = std::mem::replace(&mut self.locals, locals);
        let result = evaluate(self);
        self.locals = outer;
        result
    }

    fn function_call(&mut self, call: &'a ast::ExprCall) -> Result<Pattern> {
        let (name, args) = (
            last_name(&call.func).unwrap_or_default(),
            &call.arguments.args[..],
        );
        let receiver = call.func.as_attribute_expr().map(|method| &*method.value);
        Ok(match (name, receiver, args) {
            ("wildcard", _, []) => pattern::wildcard(),
            ("is_constant" | "is_const", _, []) => pattern::is_constant(),
            (
                "is_tuple",
                _,
                [
                    Expr::List(ast::ExprList { elts, .. })
                    | Expr::Tuple(ast::ExprTuple { elts, .. }),
                ],
            ) => pattern::is_tuple(self.patterns(elts)?),
            ("is_tuple_get_item", _, [tuple, ..]) => {
                let index = call
                    .arguments
                    .find_argument_value("index", 1)
                    .map(literal)
                    .transpose()?;
                pattern::is_tuple_get_item(
                    self.pattern(tuple)?,
                    index.and_then(|index| usize::try_from(index.as_int()?).ok()),
                )
            }
            ("has_attr" | "has_dtype" | "has_shape", Some(receiver), [value]) => {
                match (name, self.pattern(receiver)?, literal(value)?) {
                    ("has_attr", inner, Attr::Map(attrs)) => inner.has_attr(attrs),
                    ("has_dtype", inner, value) if let Some(dtype) = value.as_dtype() => {
                        inner.has_dtype(dtype)
                    }
                    ("has_shape", inner, value) if let Some(shape) = value.as_ints() => {
                        inner.has_shape(shape)
                    }
                    (.., other) => bail!(span_of(value), "`{name}` cannot take {other}"),
                }
            }
            ("optional", Some(receiver), [Expr::Lambda(lambda)]) => {
                let (inner, mut locals) = (self.pattern(receiver)?, self.locals.clone());
                locals.extend(
                    lambda
                        .parameters
                        .iter()
                        .flat_map(|all| &all.args)
                        .map(|it| (it.parameter.name.as_str(), inner.clone())),
                );
                // The longer form goes first, or the shorter would always win inside a larger pattern.
                self.apart(locals, |scope| scope.pattern(&lambda.body))?
                    .or(inner)
            }
            _ => self.helper_call(name, call)?,
        })
    }

    fn helper_call(&mut self, name: &str, call: &'a ast::ExprCall) -> Result<Pattern> {
        let helpers = self.file.iter().filter_map(Stmt::as_function_def_stmt);
        let Some(helper) = helpers.clone().rfind(|helper| &helper.name == name) else {
            let built_in = [
                "wildcard",
                "is_constant",
                "is_tuple",
                "is_tuple_get_item",
                "has_attr",
                "has_dtype",
                "has_shape",
                "optional",
            ];
            return Err(Diagnostic::unsupported(
                span_of(call),
                format_args!("this call of `{name}` in a pattern"),
            )
            .with_suggestion(
                name,
                built_in
                    .into_iter()
                    .chain(helpers.map(|helper| helper.name.as_str())),
            )
            .with_help("an operator is matched by `is_op(\"name\")(operands…)`"));
        };
        let names = helper
            .parameters
            .args
            .iter()
            .map(|parameter| parameter.parameter.name.as_str());
        let locals = names.zip(self.patterns(&call.arguments.args)?).collect();
        let Some((
            Stmt::Return(ast::StmtReturn {
                value: Some(result),
                ..
            }),
            steps,
        )) = helper.body.split_last()
        else {
            bail!(
                span_of(&helper.name),
                "`{name}` must end by returning a pattern"
            );
        };
        self.apart(locals, |scope| {
            steps
                .iter()
                .try_for_each(|step| scope.assign(step))
                .and_then(|()| scope.pattern(result))
        })
    }
}

/// `is_op("a")(operands…)`, or `(is_op("a") | is_op("b"))(operands…)`.
fn operator_call(operator: &Expr, operands: &[Pattern]) -> Result<Pattern> {
    match operator {
        Expr::BinOp(either) if either.op == Operator::BitOr => {
            Ok(operator_call(&either.left, operands)?.or(operator_call(&either.right, operands)?))
        }
        Expr::Call(call)
            if let (Some("is_op"), [name]) = (last_name(&call.func), &call.arguments.args[..]) =>
        {
            pattern::is_op(&text(name)?, operands.iter().cloned())
                .map_err(|error| error.or_at(span_of(name)))
        }
        _ => bail!(
            span_of(operator),
            "expected an operator, such as `is_op(\"nn.relu\")`"
        ),
    }
}
