//! Reads schedules as people write them: a function `apply_trace(sch)`, or `sch = tir.Schedule(…)` and the calls after it.
//!
//! Statements that call no primitive may be any Python at all, and are skipped unless a primitive needs their value.

mod terms;

use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{self as ast, Expr, ModModule, Stmt};
use ruff_text_size::Ranged;

use super::script::{last_name, span_of};
use tirlab_ir::{Map, Name};
use tirlab_schedule::{Instruction, IntrinsicNames, Pattern, Term, Trace};
use tirlab_source::{Diagnostic, Result, Span, limits, unsupported};

/// Calls of helper functions are written out, so their number is limited.
const MOST_HELPER_STATEMENTS: usize = 100_000;

struct Reader<'a> {
    text: &'a str,
    functions: Map<&'a str, &'a ast::StmtFunctionDef>,
    /// The names that stand for the schedule here.
    schedules: Vec<&'a str>,
    /// Whether the text has started a second schedule, after calling a primitive of the first.
    is_done: bool,
    has_called: bool,
    depth: usize,
    helper_statements: usize,
    intrinsics: Vec<IntrinsicNames>,
}

/// Whether the text has the lines of a printed trace, which call an `sch` that nothing defines.
pub(crate) fn is_bare(text: &str) -> bool {
    text.contains("\nsch.") && !text.contains("sch =")
}

/// The schedule in a text, if it has one. Of several that start afresh, it is the first that calls a primitive.
pub fn read(text: &str, module: &ModModule) -> Result<Option<Trace>> {
    let is_bare = is_bare(text);
    if !is_bare && !text.contains("Schedule") && !text.contains("apply_trace") {
        return Ok(None);
    }
    let mut reader = Reader {
        text,
        functions: Map::default(),
        schedules: Vec::from_iter(is_bare.then_some("sch")),
        is_done: false,
        has_called: false,
        depth: 0,
        helper_statements: 0,
        intrinsics: Vec::new(),
    };
    let mut instructions = Vec::new();
    reader.statements(&module.body, &mut instructions)?;
    if !reader.has_called {
        // Nothing calls the function that holds the schedule, as with a printed trace or a test.
        let is_trace = |function: &&ast::StmtFunctionDef| function.name.as_str() == "apply_trace";
        let makes_one = |function: &&ast::StmtFunctionDef| {
            function
                .body
                .iter()
                .any(|stmt| made_schedule(stmt).is_some())
        };
        let functions = || module.body.iter().filter_map(Stmt::as_function_def_stmt);
        if let Some(function) = functions()
            .rfind(is_trace)
            .or_else(|| functions().find(makes_one))
        {
            reader.schedules = function
                .parameters
                .args
                .iter()
                .take(usize::from(is_trace(&function)))
                .map(|param| param.name().as_str())
                .collect();
            reader.statements(&function.body, &mut instructions)?;
        }
    }
    Ok(reader
        .has_called
        .then(|| Trace::new(instructions, reader.intrinsics)))
}

/// The name and the call in `name = Schedule(…)`.
fn made_schedule(stmt: &Stmt) -> Option<(&str, &ast::ExprCall)> {
    let (target, value) = match stmt {
        Stmt::Assign(assign) => (assign.targets.first()?, &*assign.value),
        Stmt::AnnAssign(assign) => (&*assign.target, assign.value.as_deref()?),
        _ => return None,
    };
    let call = value
        .as_call_expr()
        .filter(|call| last_name(&call.func) == Some("Schedule"))?;
    Some((target.as_name_expr()?.id.as_str(), call))
}

/// Finds a call that would change the schedule.
struct Search<'r, 'a> {
    reader: &'r Reader<'a>,
    found: Option<Span>,
}

impl<'a> Visitor<'a> for Search<'_, '_> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr.as_call_expr() {
            Some(call)
                if self
                    .reader
                    .method(call)
                    .is_some_and(|name| !name.starts_with("get"))
                    || self.reader.helper(call).is_some() =>
            {
                self.found = self.found.or(Some(span_of(call)));
            }
            _ => walk_expr(self, expr),
        }
    }
}

impl<'a> Reader<'a> {
    fn is_schedule(&self, expr: &Expr) -> bool {
        expr.as_name_expr()
            .is_some_and(|name| self.schedules.contains(&name.id.as_str()))
    }

    /// The primitive that `call` calls, if it is a method of the schedule that does more than show it.
    fn method<'c>(&self, call: &'c ast::ExprCall) -> Option<&'c str> {
        let method = call
            .func
            .as_attribute_expr()
            .filter(|method| self.is_schedule(&method.value))?;
        Some(method.attr.as_str())
            .filter(|name| !matches!(*name, "show" | "get" | "get_sref" | "fork_seed"))
    }

    /// The function of the text to which `call` hands the schedule.
    fn helper(&self, call: &ast::ExprCall) -> Option<&'a ast::StmtFunctionDef> {
        let mut values = call
            .arguments
            .args
            .iter()
            .chain(call.arguments.keywords.iter().map(|keyword| &keyword.value));
        let function = self.functions.get(call.func.as_name_expr()?.id.as_str())?;
        values
            .any(|value| self.is_schedule(value))
            .then_some(*function)
    }

    fn first_change(&self, visit: impl FnOnce(&mut Search<'_, 'a>)) -> Option<Span> {
        let mut search = Search {
            reader: self,
            found: None,
        };
        visit(&mut search);
        search.found
    }

    fn statements(&mut self, statements: &'a [Stmt], out: &mut Vec<Instruction>) -> Result<()> {
        statements
            .iter()
            .try_for_each(|stmt| self.statement(stmt, out))
    }

    fn statement(&mut self, stmt: &'a Stmt, out: &mut Vec<Instruction>) -> Result<()> {
        let span = span_of(stmt);
        self.helper_statements += usize::from(self.depth > 0);
        if self.helper_statements > MOST_HELPER_STATEMENTS || self.depth > limits::MACRO_DEPTH {
            return Err(Diagnostic::limit(
                span,
                "the schedule's helper functions nest too deeply, or call each other too often",
            ));
        }
        if let Some((name, call)) = made_schedule(stmt) {
            let goes_on = call
                .arguments
                .args
                .first()
                .and_then(Expr::as_attribute_expr)
                .is_some_and(|module| self.is_schedule(&module.value));
            self.is_done |= self.has_called && !goes_on;
            self.schedules.retain(|old| *old != name);
            self.schedules.extend((!self.is_done).then_some(name));
            return Ok(());
        }
        match stmt {
            Stmt::FunctionDef(function) => {
                self.functions.insert(function.name.as_str(), function);
            }
            Stmt::ClassDef(_) => {}
            Stmt::Expr(only) => self.assignment(Pattern::Ignore, &only.value, span, out)?,
            Stmt::Assign(ast::StmtAssign { targets, value, .. }) if targets.len() == 1 => {
                self.assignment(pattern(&targets[0]), value, span, out)?
            }
            Stmt::AnnAssign(ast::StmtAnnAssign {
                target,
                value: Some(value),
                ..
            }) => self.assignment(pattern(target), value, span, out)?,
            Stmt::Return(ast::StmtReturn {
                value: Some(value), ..
            }) => self.assignment(Pattern::Name(RESULT.into()), value, span, out)?,
            Stmt::With(with) => self.statements(&with.body, out)?,
            Stmt::If(test) if self.text[test.test.range()].contains("__name__") => {
                self.statements(&test.body, out)?
            }
            Stmt::For(each)
                if self
                    .first_change(|search| search.visit_body(&each.body))
                    .is_some()
                    && each.orelse.is_empty() =>
            {
                let (items, mut body) = (self.term(&each.iter)?, Vec::new());
                self.depth += 1;
                self.statements(&each.body, &mut body)?;
                self.depth -= 1;
                out.push(Instruction::For {
                    target: pattern(&each.target),
                    items,
                    body,
                    span,
                });
            }
            _ => {
                let jumps = self.depth > 0
                    && matches!(
                        stmt,
                        Stmt::If(_) | Stmt::Break(_) | Stmt::Continue(_) | Stmt::While(_)
                    );
                if let Some(call) = self
                    .first_change(|search| search.visit_stmt(stmt))
                    .or(jumps.then_some(span))
                {
                    unsupported!(call, "a schedule with control flow other than `for`");
                }
                if let Stmt::AugAssign(update) = stmt {
                    let value = Term::Unknown(Diagnostic::unsupported(
                        span,
                        "an augmented assignment in a schedule",
                    ));
                    out.push(Instruction::Assign {
                        target: pattern(&update.target),
                        value,
                        span,
                    });
                }
            }
        }
        Ok(())
    }

    fn assignment(
        &mut self,
        target: Pattern,
        value: &'a Expr,
        span: Span,
        out: &mut Vec<Instruction>,
    ) -> Result<()> {
        let call = value.as_call_expr();
        if let Some(intrinsic) = call.and_then(|call| self.registration(call)) {
            self.intrinsics.push(intrinsic);
        }
        let value = match call.and_then(|call| Some((call, self.helper(call)?))) {
            Some((call, function)) => {
                self.inline(call, function, out)?;
                Term::Name(RESULT.into(), span)
            }
            None => self.term(value)?,
        };
        out.push(Instruction::Assign {
            target,
            value,
            span,
        });
        Ok(())
    }

    /// Writes out a call of a helper, whose names are its own.
    fn inline(
        &mut self,
        call: &'a ast::ExprCall,
        function: &'a ast::StmtFunctionDef,
        out: &mut Vec<Instruction>,
    ) -> Result<()> {
        let (mut schedules, mut names, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (at, param) in function.parameters.args.iter().enumerate() {
            let name = param.name().as_str();
            match call
                .arguments
                .find_argument_value(name, at)
                .or(param.default.as_deref())
            {
                Some(value) if self.is_schedule(value) => schedules.push(name),
                Some(value) => {
                    names.push(Name::from(name));
                    values.push(self.term(value)?);
                }
                None => {
                    return Err(Diagnostic::invalid(
                        span_of(call),
                        format!("`{}` needs the argument `{name}`", function.name),
                    ));
                }
            }
        }
        let (outer, mut body) = (
            std::mem::replace(&mut self.schedules, schedules),
            Vec::new(),
        );
        self.depth += 1;
        self.statements(&function.body, &mut body)?;
        self.depth -= 1;
        self.schedules = outer;
        out.push(Instruction::Call {
            params: names,
            args: values,
            body,
            result: RESULT.into(),
        });
        Ok(())
    }

    /// `TensorIntrin.register("name", description, implementation)`.
    fn registration(&mut self, call: &ast::ExprCall) -> Option<IntrinsicNames> {
        call.func.as_attribute_expr().filter(|method| {
            method.attr.as_str() == "register" && last_name(&method.value) == Some("TensorIntrin")
        })?;
        let function = |keyword, at| {
            Some(Name::from(last_name(
                call.arguments.find_argument_value(keyword, at)?,
            )?))
        };
        let name = self
            .term(call.arguments.find_argument_value("name", 0)?)
            .ok()?;
        Some(IntrinsicNames {
            name,
            functions: [function("desc", 1)?, function("impl", 2)?],
        })
    }
}

/// Holds what a helper returns. No Python name has a space in it.
const RESULT: &str = "returned value";

fn pattern(target: &Expr) -> Pattern {
    match target {
        Expr::Name(name) => Pattern::Name(name.id.as_str().into()),
        Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
            Pattern::Tuple(elts.iter().map(pattern).collect())
        }
        Expr::Starred(rest) => Pattern::Rest(Box::new(pattern(&rest.value))),
        _ => Pattern::Ignore,
    }
}
