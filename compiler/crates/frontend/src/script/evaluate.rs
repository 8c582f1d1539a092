//! The evaluator of expressions, which all dialects share.

use ruff_python_ast::{self as ast, Expr};

use super::heap::DoubtKind;
use super::parser::{bind_plainly, too_deep};
use super::{Dialects, Operand, Operator, Parser, Value, closure, python, span_of, syntax};
use tirlab_ir::DType;
use tirlab_source::{Diagnostic, Result, Span, bail, limits, unsupported};

impl Parser<'_> {
    /// The value of `expr`, [frozen](Self::freeze).
    pub(super) fn eval(&mut self, expr: &Expr) -> Result<Operand> {
        let live = self.eval_live(expr)?;
        self.freeze(&live)
    }

    /// The value of `expr` as Python has it: a list is the list itself.
    pub(super) fn eval_live(&mut self, expr: &Expr) -> Result<Operand> {
        let span = self.place(expr);
        let value = self
            .descend(span, |parser| parser.eval_node(expr, span))
            .map_err(|error| error.or_at(span))?;
        check_extent(&value, span)?;
        Ok(Operand { value, span })
    }

    /// Around programs, a part that fails is unknown, and the other parts still have their effects.
    pub(super) fn eval_or_unknown(&mut self, expr: &Expr) -> Result<Operand> {
        let result = self.eval_live(expr).map(|operand| operand.value);
        self.or_unknown(result, self.place(expr))
    }

    pub(super) fn or_unknown(&self, result: Result<Value>, span: Span) -> Result<Operand> {
        match result {
            Err(cause) if self.can_recover() => {
                Ok(Operand::new(Value::Failed(cause.or_at(span)), span))
            }
            other => Ok(Operand::new(other?, span)),
        }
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

    pub(super) fn place(&self, node: &impl ruff_text_size::Ranged) -> Span {
        self.quotation
            .map_or_else(|| span_of(node), |(span, _)| span)
    }

    // Each arm is a call, which keeps this frame small: it is on the stack once for each level of nesting.
    fn eval_node(&mut self, expr: &Expr, span: Span) -> Result<Value> {
        match expr {
            Expr::Name(name) => self.eval_name(&name.id, span),
            Expr::NumberLiteral(number) => eval_number(&number.value, span),
            Expr::BooleanLiteral(literal) => Ok(Value::Bool(literal.value)),
            Expr::NoneLiteral(_) => Ok(Value::None),
            Expr::EllipsisLiteral(_) => Ok(Value::Ellipsis),
            Expr::StringLiteral(literal) => Ok(Value::from(literal.value.to_str())),
            Expr::FString(string) => python::interpolate(self, string),
            Expr::Tuple(tuple) => self.eval_values(&tuple.elts).map(Value::tuple),
            Expr::List(list) => self.eval_list(&list.elts),
            Expr::Set(set) => self.eval_set(&set.elts),
            Expr::Named(named) => self.eval_walrus(named),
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
            Expr::ListComp(_) | Expr::Generator(_) | Expr::SetComp(_) | Expr::DictComp(_) => {
                self.eval_comprehension(expr, span)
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
            (Some(Value::Failed(_)) | None, Some((_, dtype))) => {
                Ok(self.symbol(name, dtype).expr().into())
            }
            (Some(Value::Failed(error)), _) => Err(error.or_at(span)),
            (Some(value), _) => Ok(value),
            (None, _) => self.eval_undefined(name, span),
        }
    }

    fn eval_undefined(&mut self, name: &str, span: Span) -> Result<Value> {
        if let Some(symbol) = self.known_symbol(name) {
            return Ok(symbol.expr().into());
        }
        if let Some(builtin) = self.dialects.builtin(name) {
            return Ok(builtin);
        }
        let dialects = self.dialects;
        let mut resolvers = dialects.resolvers().iter();
        resolvers
            .find_map(|resolve| resolve(self, name, span))
            .unwrap_or_else(|| Err(self.undefined(name, span)))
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

    /// Evaluates each expression, spreading those with a star. Also gives the cause, if one of those is unknown.
    pub(super) fn eval_elements(
        &mut self,
        elements: &[Expr],
    ) -> Result<(Vec<Operand>, Option<Diagnostic>)> {
        let (mut operands, mut hidden) = (Vec::with_capacity(elements.len()), None);
        for element in elements {
            let Expr::Starred(starred) = element else {
                operands.push(self.eval_or_unknown(element)?);
                continue;
            };
            let spread = self.eval_or_unknown(&starred.value)?;
            match self.iterate(&spread) {
                Ok(items) => operands.extend(items),
                Err(cause) => hidden = hidden.or(Some(cause)),
            }
        }
        Ok((operands, hidden))
    }

    fn eval_values(&mut self, elements: &[Expr]) -> Result<Vec<Value>> {
        let (operands, hidden) = self.eval_elements(elements)?;
        hidden.map_or(Ok(()), Err)?;
        Ok(operands.into_iter().map(|operand| operand.value).collect())
    }

    fn eval_list(&mut self, elements: &[Expr]) -> Result<Value> {
        let values = self.eval_values(elements)?;
        Ok(self.list_display(values))
    }

    fn eval_set(&mut self, elements: &[Expr]) -> Result<Value> {
        let values = self.eval_values(elements)?;
        self.set(values)
    }

    /// `[…]`. A dialect's statements freeze it at once, so there it starts as a tuple.
    pub(super) fn list_display(&mut self, values: Vec<Value>) -> Value {
        if self.token() == Dialects::DEFAULT_TOKEN {
            self.list(values)
        } else {
            Value::tuple(values)
        }
    }

    fn eval_dict(&mut self, dict: &ast::ExprDict) -> Result<Value> {
        let mut entries = Vec::new();
        for item in &dict.items {
            match &item.key {
                Some(key) => entries.push((
                    self.eval_or_unknown(key)?.value,
                    self.eval_or_unknown(&item.value)?.value,
                )),
                None => {
                    let spread = self.eval_live(&item.value)?;
                    entries.extend(python::entries(self, &spread)?);
                }
            }
        }
        self.dict(entries)
    }

    fn eval_walrus(&mut self, named: &ast::ExprNamed) -> Result<Value> {
        let value = self.eval_or_unknown(&named.value)?;
        self.assign(&named.target, value.clone(), &bind_plainly)?;
        value.check_known()?;
        Ok(value.value)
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
        // In a quoted size, a new name is a symbol, but not one such as the `T` of `T.max(n, 1)`.
        let quotation = self.quotation;
        let owner = match (&*attribute.value, quotation) {
            (Expr::Name(name), Some((span, _)))
                if self.variables.get(&name.id).is_none()
                    && let Some(module) = self.dialects.builtin(&name.id) =>
            {
                Operand::new(module, span)
            }
            (owner, _) => self.eval_live(owner)?,
        };
        self.attribute(&owner, &attribute.attr, self.place(attribute))
    }

    fn eval_subscript(&mut self, subscript: &ast::ExprSubscript, span: Span) -> Result<Value> {
        let owner = self.eval_or_unknown(&subscript.value)?;
        let key = self.eval_or_unknown(&subscript.slice)?;
        self.spend(key.value.extent().size, span)?;
        let operands = [owner, key];
        self.apply(Operator::Index, &operands, span)
            .inspect_err(|cause| {
                if operands[1].value.is_live() && self.can_recover() {
                    python::escape_picked(self, &operands[0].value, cause);
                }
            })
    }

    /// Applies an operator through the operator table, or as Python does if no operand has an entry there.
    pub(super) fn apply(
        &mut self,
        operator: Operator,
        operands: &[Operand],
        span: Span,
    ) -> Result<Value> {
        self.spend(1, span)?;
        operands.iter().try_for_each(Operand::check_known)?;
        let value = match self.dialects.operator(operator, operands) {
            Some(handler) if operands.iter().any(|operand| operand.value.is_live()) => {
                let frozen = operands.iter().map(|operand| self.freeze(operand));
                let frozen = frozen.collect::<Result<Vec<_>>>()?;
                handler(self, operator, &frozen, span)?
            }
            Some(handler) => handler(self, operator, operands, span)?,
            None => python::apply(self, operator, operands, span)?,
        };
        if let Value::Failed(cause) = value {
            return Err(cause);
        }
        check_extent(&value, span)?;
        self.heap.keep(&value);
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
        let mut left = self.eval_or_unknown(first)?;
        for operation in spine.into_iter().rev() {
            let operands = [left, self.eval_or_unknown(&operation.right)?];
            let span = self.place(operation);
            let result = self.apply(operation.op.into(), &operands, span);
            left = self.or_unknown(result, span)?;
        }
        left.check_known()?;
        Ok(left.value)
    }

    fn eval_unary(&mut self, operation: &ast::ExprUnaryOp, span: Span) -> Result<Value> {
        let operand = self.eval_live(&operation.operand)?;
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
        for (position, expr) in operation.values.iter().enumerate() {
            match result.as_ref().map(|left| python::truth(self, left)) {
                Some(Ok(Some(holds))) if holds == (operator == Operator::Or) => break,
                Some(Err(cause)) => {
                    return self.eval_in_doubt(&operation.values[position..], cause);
                }
                // Python's own value is dropped, but a dialect may join it to one of its own.
                Some(Ok(Some(_))) if self.token() == Dialects::DEFAULT_TOKEN => result = None,
                _ => {}
            }
            let right = self.eval_or_unknown(expr)?;
            result = Some(self.join(operator, result, right)?);
        }
        let result = result.unwrap_or(Operand::new(Value::None, Span::NONE));
        result.check_known()?;
        Ok(result.value)
    }

    /// Evaluates, for their effects, expressions that `cause` hides the choice between. The result is unknown.
    fn eval_in_doubt<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        cause: Diagnostic,
    ) -> Result<Value> {
        if !self.can_recover() {
            return Err(cause);
        }
        let age = self.heap.next_age();
        let outcome = self.in_doubt(DoubtKind::Branch, &cause, |parser| {
            for expr in exprs {
                let value = parser.eval_or_unknown(expr)?.value;
                parser.escape_older(&value, age, &cause);
            }
            Ok(())
        })?;
        self.merge(vec![outcome, Default::default()], age, &cause);
        Err(cause)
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
        let (mut left, mut result) = (self.eval_or_unknown(&comparison.left)?, None);
        for (op, right) in comparison.ops.iter().zip(&comparison.comparators) {
            if let Some(Operand {
                value: Value::Bool(false),
                ..
            }) = result
            {
                break;
            }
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
            let right = self.eval_or_unknown(right)?;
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
        let (body, orelse) = (&*conditional.body, &*conditional.orelse);
        let test = self.eval_or_unknown(&conditional.test)?;
        match python::truth(self, &test) {
            Ok(Some(holds)) => Ok(self.eval_live(if holds { body } else { orelse })?.value),
            Ok(None) => {
                let operands = [test, self.eval_live(body)?, self.eval_live(orelse)?];
                self.apply(Operator::Conditional, &operands, span)
            }
            Err(cause) => self.eval_in_doubt([body, orelse], cause),
        }
    }

    fn eval_comprehension(&mut self, expr: &Expr, span: Span) -> Result<Value> {
        let (parts, generators): (Vec<&Expr>, _) = match expr {
            Expr::ListComp(list) => (vec![&list.elt], &list.generators[..]),
            Expr::Generator(generator) => (vec![&generator.elt], &generator.generators[..]),
            Expr::SetComp(set) => (vec![&set.elt], &set.generators[..]),
            Expr::DictComp(dict) if let Some(key) = &dict.key => {
                (vec![key, &dict.value], &dict.generators[..])
            }
            _ => unsupported!(span, "this kind of comprehension"),
        };
        let mut values = Vec::new();
        self.scoped(|parser| parser.generate(&parts, generators, &mut values))?;
        match expr {
            Expr::SetComp(_) => self.set(values),
            Expr::DictComp(_) => {
                let pairs = values.as_chunks().0.iter().cloned();
                self.dict(pairs.map(|[key, value]| (key, value)).collect())
            }
            Expr::Generator(_) => Ok(self.iterator(values)),
            _ => Ok(self.list_display(values)),
        }
    }

    fn generate(
        &mut self,
        parts: &[&Expr],
        generators: &[ast::Comprehension],
        values: &mut Vec<Value>,
    ) -> Result<()> {
        let Some((generator, inner)) = generators.split_first() else {
            for part in parts {
                values.push(self.eval_or_unknown(part)?.value);
            }
            return Ok(());
        };
        let source = self.eval_or_unknown(&generator.iter)?;
        let Err(cause) = self.generate_from(&source, parts, generator, inner, values) else {
            return Ok(());
        };
        if self.can_recover() {
            self.escape_items(&source, &cause);
            for generator in generators {
                let unknown = source.with(Value::Failed(cause.clone()));
                self.assign(&generator.target, unknown, &bind_plainly)?;
            }
        }
        self.eval_in_doubt(parts.iter().copied(), cause).map(drop)
    }

    fn generate_from(
        &mut self,
        source: &Operand,
        parts: &[&Expr],
        generator: &ast::Comprehension,
        inner: &[ast::Comprehension],
        values: &mut Vec<Value>,
    ) -> Result<()> {
        let items = self.iterate(source)?;
        let pace = python::Pace::new(self, Some(items.len()));
        'items: for done in 0.. {
            let Some(item) = python::item_at(source, &items, done)? else {
                break;
            };
            pace.check(self, done, source.span)?;
            self.assign(&generator.target, item, &bind_plainly)?;
            for test in &generator.ifs {
                let test = self.eval_live(test)?;
                if !python::holds(self, &test)? {
                    continue 'items;
                }
            }
            self.descend(self.place(generator), |parser| {
                parser.generate(parts, inner, values)
            })?;
        }
        Ok(())
    }

    /// For a loop over `source` that is given up: its body may change any of the items.
    pub(super) fn escape_items(&mut self, source: &Operand, cause: &Diagnostic) {
        match python::sequence(&source.value) {
            Some(items) => items.iter().for_each(|item| self.escape(item, cause)),
            None => self.escape(&source.value, cause),
        }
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
pub(super) fn placed(value: Value, span: Span) -> Value {
    match value {
        Value::Expr(expr) if expr.size() > 1 || expr.as_load().is_some() => {
            Value::Expr(expr.at(span))
        }
        other => other,
    }
}

pub(super) fn check_extent(value: &Value, span: Span) -> Result<()> {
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
