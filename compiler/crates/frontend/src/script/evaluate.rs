//! The evaluator of expressions, which all dialects share.

use ruff_python_ast::{self as ast, Expr};

use super::parser::{bind_plainly, too_deep};
use super::{Arguments, Operand, Operator, Parser, Value, closure, python, span_of, syntax};
use tirlab_ir::DType;
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

impl Parser<'_> {
    pub(super) fn eval(&mut self, expr: &Expr) -> Result<Operand> {
        let span = self.place(expr);
        let value = self
            .descend(span, |parser| parser.eval_node(expr, span))
            .map_err(|error| error.or_at(span))?;
        check_extent(&value, span)?;
        Ok(Operand { value, span })
    }

    pub(super) fn eval_optional(&mut self, expr: Option<&Expr>, span: Span) -> Result<Operand> {
        expr.map_or(Ok(Operand::new(Value::None, span)), |expr| self.eval(expr))
    }

    /// Evaluates a string that holds an expression. Names that are new become symbolic sizes of type `dtype`.
    pub(super) fn unquote(&mut self, operand: &Operand, dtype: DType) -> Result<Operand> {
        let Value::Str(text) = &operand.value else {
            return Ok(operand.clone());
        };
        self.spend(text.len(), operand.span)?;
        let expr = syntax::parse_quoted(text, operand.span)?;
        let outer = self.quotation.replace((operand.span, dtype));
        let result = self.eval(&expr);
        self.quotation = outer;
        result
    }

    fn place(&self, node: &impl ruff_text_size::Ranged) -> Span {
        self.quotation
            .map_or_else(|| span_of(node), |(span, _)| span)
    }

    // Each arm is a call, which keeps this frame small: it is on the stack once for each level of nesting.
    fn eval_node(&mut self, expr: &Expr, span: Span) -> Result<Value> {
        match expr {
            Expr::Name(name) => self.eval_name(&name.id, span),
            Expr::NumberLiteral(number) => eval_number(&number.value, span),
            Expr::BooleanLiteral(literal) => Ok(Value::Bool(literal.value)),
            Expr::NoneLiteral(_) | Expr::EllipsisLiteral(_) => Ok(Value::None),
            Expr::StringLiteral(literal) => Ok(Value::from(literal.value.to_str())),
            Expr::FString(string) => python::interpolate(self, string),
            Expr::Tuple(ast::ExprTuple { elts, .. })
            | Expr::List(ast::ExprList { elts, .. })
            | Expr::Set(ast::ExprSet { elts, .. }) => self.eval_tuple(elts),
            Expr::Dict(dict) => self.eval_dict(dict),
            Expr::Slice(slice) => self.eval_slice(slice, span),
            Expr::Attribute(attribute) => self.eval_attribute(attribute),
            Expr::Subscript(subscript) => self.eval_subscript(subscript, span),
            Expr::Call(call) => self.eval_call(call),
            Expr::BinOp(operation) => self.eval_binary(operation),
            Expr::UnaryOp(operation) => self.eval_unary(operation, span),
            Expr::BoolOp(operation) => self.eval_logical(operation),
            Expr::Compare(comparison) => self.eval_comparison(comparison),
            Expr::If(conditional) => self.eval_conditional(conditional, span),
            Expr::Lambda(lambda) => closure::lambda(self, lambda),
            Expr::ListComp(ast::ExprListComp {
                elt, generators, ..
            })
            | Expr::Generator(ast::ExprGenerator {
                elt, generators, ..
            }) => self.comprehend(None, elt, generators),
            Expr::DictComp(dict) => {
                self.comprehend(dict.key.as_deref(), &dict.value, &dict.generators)
            }
            _ => Err(Diagnostic::unsupported(
                span,
                "this kind of Python expression",
            )),
        }
    }

    fn eval_name(&mut self, name: &str, span: Span) -> Result<Value> {
        if self.quotation.is_some()
            && let Some(symbol) = self.known_symbol(name)
        {
            return Ok(symbol.expr().into());
        }
        match (self.variables.get(name).cloned(), self.quotation) {
            (Some(Value::TypeVar(name)), _) if self.symbols.is_some() => {
                Ok(self.symbol(&name, DType::I64).expr().into())
            }
            (Some(Value::Failed(_)) | None, Some((_, dtype)))
                if !matches!(name, "T" | "R" | "tvm") =>
            {
                Ok(self.symbol(name, dtype).expr().into())
            }
            (Some(Value::Failed(error)), _) => Err(error.or_at(span)),
            (Some(value), _) => Ok(value),
            (None, _) => {
                let symbol = self.known_symbol(name).map(|symbol| symbol.expr().into());
                let found = symbol
                    .or_else(|| self.dialects.builtin(name))
                    .or_else(|| super::ir::sibling(self, name));
                found.ok_or_else(|| self.undefined(name, span))
            }
        }
    }

    fn undefined(&self, name: &str, span: Span) -> Diagnostic {
        let error = Diagnostic::invalid(span, format!("`{name}` is not defined"));
        // Errors outside functions are mostly never shown, and the search is as long as the table.
        if self.symbols.is_some() {
            error.with_suggestion(name, self.variables.visible_names())
        } else {
            error
        }
    }

    /// Evaluates each expression, spreading those with a star.
    fn eval_elements(&mut self, elements: &[Expr]) -> Result<Vec<Operand>> {
        let mut operands = Vec::with_capacity(elements.len());
        for element in elements {
            match element {
                Expr::Starred(starred) => operands.extend(self.eval_items(&starred.value)?),
                _ => operands.push(self.eval(element)?),
            }
        }
        Ok(operands)
    }

    pub(super) fn eval_items(&mut self, expr: &Expr) -> Result<Vec<Operand>> {
        let items = self.eval(expr)?.items()?;
        self.spend(items.len(), self.place(expr))?;
        Ok(items)
    }

    fn eval_tuple(&mut self, elements: &[Expr]) -> Result<Value> {
        Ok(Value::tuple(
            self.eval_elements(elements)?
                .into_iter()
                .map(|operand| operand.value),
        ))
    }

    fn eval_dict(&mut self, dict: &ast::ExprDict) -> Result<Value> {
        let mut values = Vec::new();
        for item in &dict.items {
            match &item.key {
                Some(key) => values.extend([self.eval(key)?.value, self.eval(&item.value)?.value]),
                None => {
                    let entries = self.eval(&item.value)?.entries()?;
                    self.spend(entries.len(), self.place(dict))?;
                    values.extend(
                        entries
                            .into_iter()
                            .flat_map(|(key, value)| [key.value, value.value]),
                    );
                }
            }
        }
        Ok(Value::Dict(values.into_iter().collect()))
    }

    fn eval_slice(&mut self, slice: &ast::ExprSlice, span: Span) -> Result<Value> {
        let parts = [&slice.lower, &slice.upper, &slice.step].into_iter();
        Ok(Value::Slice(
            parts
                .map(|part| Ok(self.eval_optional(part.as_deref(), span)?.value))
                .collect::<Result<_>>()?,
        ))
    }

    fn eval_attribute(&mut self, attribute: &ast::ExprAttribute) -> Result<Value> {
        let (owner, name) = (self.eval(&attribute.value)?, attribute.attr.as_str());
        if let Value::Path(path) = &owner.value {
            return Ok(self.dialects.resolve(&format!("{path}.{name}")));
        }
        if self.dialects.method(&owner.value, name).is_some() {
            return Ok(Value::Method(
                [owner.value, name.into()].into_iter().collect(),
            ));
        }
        let name = Operand::new(name, self.place(&attribute.attr));
        self.apply(Operator::Attribute, &[owner, name], self.place(attribute))
    }

    fn eval_subscript(&mut self, subscript: &ast::ExprSubscript, span: Span) -> Result<Value> {
        let operands = [self.eval(&subscript.value)?, self.eval(&subscript.slice)?];
        self.spend(operands[1].value.extent().size, span)?;
        self.apply(Operator::Index, &operands, span)
    }

    pub(super) fn eval_arguments(&mut self, call: &ast::ExprCall) -> Result<Arguments> {
        let mut arguments =
            Arguments::new(self.eval_elements(&call.arguments.args)?, self.place(call));
        for keyword in &call.arguments.keywords {
            let operand = self.eval(&keyword.value)?;
            match &keyword.arg {
                Some(name) => arguments.keywords.push((name.as_str().into(), operand)),
                None => {
                    for (name, value) in operand.entries()? {
                        arguments.keywords.push((name.string()?, value));
                    }
                }
            }
        }
        // A handler may copy its arguments whole.
        for operand in arguments
            .positional
            .iter()
            .chain(arguments.keywords.iter().map(|(_, operand)| operand))
        {
            self.spend(operand.value.extent().size, arguments.span)?;
        }
        arguments.targets = self
            .targets
            .get(&arguments.span)
            .cloned()
            .unwrap_or_default();
        Ok(arguments)
    }

    fn eval_call(&mut self, call: &ast::ExprCall) -> Result<Value> {
        let callee = self.eval(&call.func)?;
        let arguments = self.eval_arguments(call)?;
        self.call(&callee, arguments)
    }

    pub(super) fn call(&mut self, callee: &Operand, mut arguments: Arguments) -> Result<Value> {
        let (receiver, method) = match &callee.value {
            Value::Path(name) => {
                arguments.name = name.clone();
                (None, "")
            }
            Value::Method(parts) if let [receiver, Value::Str(name)] = &parts[..] => {
                (Some(receiver), &**name)
            }
            other => (Some(other), "__call__"),
        };
        let handler = match receiver {
            None => self
                .dialects
                .function(&arguments.name)
                .ok_or_else(|| self.unknown_function(&arguments))?,
            Some(receiver) => {
                arguments.name = method.into();
                arguments
                    .positional
                    .insert(0, Operand::new(receiver.clone(), callee.span));
                self.dialects
                    .method(receiver, method)
                    .ok_or_else(|| callee.expected("something to call"))?
            }
        };
        let span = arguments.span;
        self.spend(callee.value.extent().size, span)?;
        Ok(placed(
            handler(self, arguments).map_err(|error| error.or_at(span))?,
            span,
        ))
    }

    pub(super) fn unknown_function(&self, call: &Arguments) -> Diagnostic {
        let name = call.name();
        let known = self.dialects.documented().map(|(known, _)| known);
        let error = if matches!(name.split_once('.'), Some(("T" | "R" | "I", _))) {
            Diagnostic::invalid(call.span, format!("there is no function `{name}`"))
        } else {
            Diagnostic::unsupported(call.span, format_args!("calling `{name}` while parsing"))
        };
        error.with_suggestion(name, known)
    }

    /// Applies an operator through the operator table, or as Python does if no operand has an entry there.
    pub(super) fn apply(
        &mut self,
        operator: Operator,
        operands: &[Operand],
        span: Span,
    ) -> Result<Value> {
        self.spend(1, span)?;
        let handler = self
            .dialects
            .operator(operator, operands)
            .unwrap_or(python::apply);
        let value = handler(self, operator, operands, span)?;
        check_extent(&value, span)?;
        Ok(placed(value, span))
    }

    /// `a + b + c + …` leans left, so its spine is followed in a loop.
    fn eval_binary(&mut self, operation: &ast::ExprBinOp) -> Result<Value> {
        let mut spine = vec![operation];
        let mut first = &*operation.left;
        while let Expr::BinOp(inner) = first {
            spine.push(inner);
            first = &inner.left;
        }
        let mut left = self.eval(first)?;
        for operation in spine.into_iter().rev() {
            let (operands, span) = ([left, self.eval(&operation.right)?], self.place(operation));
            left = Operand::new(self.apply(operation.op.into(), &operands, span)?, span);
        }
        Ok(left.value)
    }

    fn eval_unary(&mut self, operation: &ast::ExprUnaryOp, span: Span) -> Result<Value> {
        let operand = self.eval(&operation.operand)?;
        let operator = match operation.op {
            ast::UnaryOp::UAdd => return Ok(operand.value),
            ast::UnaryOp::USub => Operator::Neg,
            ast::UnaryOp::Not => Operator::Not,
            ast::UnaryOp::Invert => Operator::Invert,
        };
        self.apply(operator, &[operand], span)
    }

    fn eval_logical(&mut self, operation: &ast::ExprBoolOp) -> Result<Value> {
        let operator = if operation.op.is_and() {
            Operator::And
        } else {
            Operator::Or
        };
        let mut result: Option<Operand> = None;
        for expr in &operation.values {
            if result.as_ref().and_then(|left| left.value.truth()) == Some(operator == Operator::Or)
            {
                break;
            }
            let right = self.eval(expr)?;
            result = Some(self.join(operator, result, right)?);
        }
        Ok(result.map_or(Value::None, |result| result.value))
    }

    /// `left operator right`, or `right` alone when it is the first of a series.
    pub(super) fn join(
        &mut self,
        operator: Operator,
        left: Option<Operand>,
        right: Operand,
    ) -> Result<Operand> {
        let Some(left) = left else { return Ok(right) };
        let span = left.span.join(right.span);
        Ok(Operand::new(
            self.apply(operator, &[left, right], span)?,
            span,
        ))
    }

    fn eval_comparison(&mut self, comparison: &ast::ExprCompare) -> Result<Value> {
        use ast::CmpOp::*;
        let (mut left, mut result) = (self.eval(&comparison.left)?, None);
        for (op, right) in comparison.ops.iter().zip(&comparison.comparators) {
            let operator = match op {
                Eq => Operator::Eq,
                NotEq => Operator::Ne,
                Lt => Operator::Lt,
                LtE => Operator::Le,
                Gt => Operator::Gt,
                GtE => Operator::Ge,
                Is | IsNot => Operator::Is,
                In | NotIn => Operator::In,
            };
            let right = self.eval(right)?;
            let mut holds = self.join(operator, Some(left), right.clone())?;
            if matches!(op, IsNot | NotIn) {
                holds.value =
                    self.apply(Operator::Not, std::slice::from_ref(&holds), holds.span)?;
            }
            (left, result) = (right, Some(self.join(Operator::And, result, holds)?));
        }
        Ok(result.map_or(Value::None, |result| result.value))
    }

    fn eval_conditional(&mut self, conditional: &ast::ExprIf, span: Span) -> Result<Value> {
        let test = self.eval(&conditional.test)?;
        if let Some(holds) = test.value.truth() {
            return Ok(self
                .eval(if holds {
                    &conditional.body
                } else {
                    &conditional.orelse
                })?
                .value);
        }
        let operands = [
            test,
            self.eval(&conditional.body)?,
            self.eval(&conditional.orelse)?,
        ];
        self.apply(Operator::Conditional, &operands, span)
    }

    fn comprehend(
        &mut self,
        key: Option<&Expr>,
        element: &Expr,
        generators: &[ast::Comprehension],
    ) -> Result<Value> {
        let parts: Vec<&Expr> = key.into_iter().chain([element]).collect();
        let mut values = Vec::new();
        self.scoped(|parser| parser.generate(&parts, generators, &mut values))?;
        let items = values.into_iter().collect();
        Ok(if key.is_some() {
            Value::Dict(items)
        } else {
            Value::Tuple(items)
        })
    }

    fn generate(
        &mut self,
        parts: &[&Expr],
        generators: &[ast::Comprehension],
        values: &mut Vec<Value>,
    ) -> Result<()> {
        let Some((generator, inner)) = generators.split_first() else {
            return parts
                .iter()
                .try_for_each(|part| self.eval(part).map(|part| values.push(part.value)));
        };
        'items: for item in self.eval_items(&generator.iter)? {
            self.assign(&generator.target, item, &bind_plainly)?;
            for test in &generator.ifs {
                if !self.eval(test)?.flag()? {
                    continue 'items;
                }
            }
            self.descend(self.place(generator), |parser| {
                parser.generate(parts, inner, values)
            })?;
        }
        Ok(())
    }
}

fn eval_number(number: &ast::Number, span: Span) -> Result<Value> {
    match number {
        ast::Number::Float(value) => Ok(Value::Float(*value)),
        ast::Number::Int(value) if let Some(small) = value.as_u64() => Ok(Value::Int(small.into())),
        // No integer type holds it, but `T.float32(…)` may.
        ast::Number::Int(value) => match value.to_string().replace('_', "").parse() {
            Ok(value) => Ok(Value::Float(value)),
            Err(_) => bail!(span, "this integer does not fit in 64 bits"),
        },
        ast::Number::Complex { .. } => unsupported!(span, "a complex number"),
    }
}

/// Gives an operation its place in the text. Literals and variables do without, which saves copying most nodes.
fn placed(value: Value, span: Span) -> Value {
    match value {
        Value::Expr(expr) if expr.size() > 1 || expr.as_load().is_some() => {
            Value::Expr(expr.at(span))
        }
        other => other,
    }
}

fn check_extent(value: &Value, span: Span) -> Result<()> {
    let (message, limit) = match value {
        Value::Expr(expr) if expr.depth() > limits::EXPRESSION_DEPTH => {
            ("levels", limits::EXPRESSION_DEPTH)
        }
        Value::Expr(expr) if expr.size() > limits::EXPRESSION_NODES => {
            ("nodes", limits::EXPRESSION_NODES)
        }
        Value::Expr(_) | Value::Str(_) => return Ok(()),
        _ => match value.extent() {
            extent if extent.depth > limits::NESTING => return Err(too_deep(span)),
            extent if extent.size > limits::EXPRESSION_NODES => ("nodes", limits::EXPRESSION_NODES),
            _ => return Ok(()),
        },
    };
    Err(Diagnostic::limit(
        span,
        format!("the expression has more than {limit} {message}"),
    ))
}

impl From<ast::Operator> for Operator {
    fn from(operator: ast::Operator) -> Operator {
        match operator {
            ast::Operator::Add => Operator::Add,
            ast::Operator::Sub => Operator::Sub,
            ast::Operator::Mult => Operator::Mul,
            ast::Operator::MatMult => Operator::MatMul,
            ast::Operator::Div => Operator::Div,
            ast::Operator::Mod => Operator::Mod,
            ast::Operator::Pow => Operator::Pow,
            ast::Operator::LShift => Operator::Shl,
            ast::Operator::RShift => Operator::Shr,
            ast::Operator::BitOr => Operator::BitOr,
            ast::Operator::BitXor => Operator::BitXor,
            ast::Operator::BitAnd => Operator::BitAnd,
            ast::Operator::FloorDiv => Operator::FloorDiv,
        }
    }
}
