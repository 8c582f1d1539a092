//! Branches, loops and `with`. Where a condition is not known, every way is evaluated [in doubt](Parser::in_doubt).

use ruff_python_ast::{self as ast, Stmt};

use super::{holds, lists, plain_statements};
use crate::script::dispatch::statements;
use crate::script::doubt::{Jump, Outcome};
use crate::script::heap::DoubtKind;
use crate::script::node::branches;
use crate::script::parser::{bind_plainly, too_many_steps};
use crate::script::{Dialects, Operand, Parser, Value, span_of};
use tirlab_source::{Diagnostic, Result, Span, bail};

pub(super) fn register(dialects: &mut Dialects) {
    statements!(dialects, Dialects::DEFAULT_TOKEN, If => visit_if, For => visit_for);
    plain_statements!(
        dialects,
        While => visit_while,
        With => visit_with,
        Break => |parser, node| jump(parser, Jump::Break, span_of(node)),
        Continue => |parser, node| jump(parser, Jump::Continue, span_of(node)),
    );
}

fn condition(parser: &mut Parser<'_>, test: &ast::Expr) -> Result<bool> {
    let test = parser.eval_live(test)?;
    holds(parser, &test)
}

fn visit_if(parser: &mut Parser<'_>, node: &ast::StmtIf) -> Result<()> {
    for (position, (test, body)) in branches(node).enumerate() {
        match test.map_or(Ok(true), |test| condition(parser, test)) {
            Ok(true) => return parser.visit_all(body),
            Ok(false) => {}
            Err(cause) if parser.can_recover() => {
                return visit_ways(parser, branches(node).skip(position), &cause);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The rest of an `if`, whose first test is not known.
fn visit_ways<'n>(
    parser: &mut Parser<'_>,
    ways: impl Iterator<Item = (Option<&'n ast::Expr>, &'n [Stmt])>,
    cause: &Diagnostic,
) -> Result<()> {
    let (age, mut outcomes, mut has_else) = (parser.heap.next_age(), Vec::new(), false);
    for (position, (test, body)) in ways.enumerate() {
        has_else = test.is_none();
        outcomes.push(parser.in_doubt(DoubtKind::Branch, cause, |parser| {
            if position > 0
                && let Some(test) = test
            {
                parser.eval_or_unknown(test)?;
            }
            parser.visit_all(body)
        })?);
    }
    if !has_else {
        outcomes.push(Outcome::default());
    }
    parser.merge(outcomes, age, cause);
    Ok(())
}

/// Gives up early on a loop that would not end within the allowance, such as a matrix product in plain Python,
/// so that the statements after it can still be followed.
pub(in crate::script) struct Pace {
    steps_at_start: usize,
    iterations: Option<usize>,
}

impl Pace {
    /// A loop is judged once it has taken a hundredth of the allowance, so that one costly iteration does not condemn it.
    const PROBATION: usize = tirlab_source::limits::EVALUATION_STEPS / 100;

    pub(in crate::script) fn new(parser: &Parser<'_>, iterations: Option<usize>) -> Pace {
        Pace {
            steps_at_start: parser.steps_left,
            iterations,
        }
    }

    /// Fails if the iterations after the first `done` would take more steps than are left.
    pub(in crate::script) fn check(
        &self,
        parser: &Parser<'_>,
        done: usize,
        span: Span,
    ) -> Result<()> {
        let spent = self.steps_at_start.saturating_sub(parser.steps_left);
        if parser.is_strict || done == 0 || spent < Pace::PROBATION {
            return Ok(());
        }
        // A loop of unknown length is taken to be half done.
        let to_do = self.iterations.map_or(done, |all| all.saturating_sub(done));
        let repeats = parser.repeats.max(1);
        if (spent / done).saturating_mul(to_do).saturating_mul(repeats) > parser.steps_left {
            return Err(too_many_steps(span));
        }
        Ok(())
    }
}

/// How one iteration ended.
enum Iteration {
    Next,
    /// By `break`, `return` or an exception.
    Last,
    /// It is not known whether, or how often, the body runs again.
    Unknown(Diagnostic),
}

fn iterate_once(parser: &mut Parser<'_>, body: &[Stmt]) -> Result<Iteration> {
    let doubts = parser.heap.doubts.len();
    let outer = parser.flow.may_have_jumped.take();
    parser.flow.loops += 1;
    let result = parser.visit_all(body);
    parser.flow.loops -= 1;
    let may_have_jumped = std::mem::replace(&mut parser.flow.may_have_jumped, outer);
    if parser.heap.doubts.len() > doubts {
        parser.heap.doubts.truncate(doubts);
        parser.doubt_the_rest();
    }
    result?;
    let jump = parser.flow.jump.take();
    if let Some(cause) = may_have_jumped {
        if parser.returned.take().is_some() {
            parser.flow.may_have_returned = Some(cause.clone());
        }
        return Ok(Iteration::Unknown(cause));
    }
    Ok(match jump {
        Some(Jump::Break) => Iteration::Last,
        Some(Jump::Stop(_)) => {
            parser.flow.jump = jump;
            Iteration::Last
        }
        _ if parser.returned.is_some() => Iteration::Last,
        _ => Iteration::Next,
    })
}

fn visit_for(parser: &mut Parser<'_>, node: &ast::StmtFor) -> Result<()> {
    let source = parser.eval_or_unknown(&node.iter)?;
    let cause = match parser.iterate(&source) {
        Err(cause) => cause,
        Ok(items) => match run_for(parser, node, &source, items)? {
            Iteration::Next => return parser.visit_all(&node.orelse),
            Iteration::Last => return Ok(()),
            Iteration::Unknown(cause) => cause,
        },
    };
    if !parser.can_recover() {
        return Err(cause);
    }
    parser.escape_items(&source, &cause);
    let unknown = source.with(Value::Failed(cause.clone()));
    parser.assign(&node.target, unknown, &bind_plainly)?;
    repeat_in_doubt(parser, &node.body, &node.orelse, &cause)
}

fn run_for(
    parser: &mut Parser<'_>,
    node: &ast::StmtFor,
    source: &Operand,
    items: Vec<Operand>,
) -> Result<Iteration> {
    let pace = Pace::new(parser, Some(items.len()));
    for done in 0.. {
        let item = match lists::item_at(source, &items, done) {
            Ok(Some(item)) => item,
            Ok(None) => break,
            Err(cause) => return Ok(Iteration::Unknown(cause)),
        };
        if let Err(cause) = pace.check(parser, done, span_of(&*node.iter)) {
            return Ok(Iteration::Unknown(cause));
        }
        parser.assign(&node.target, item, &bind_plainly)?;
        let outer = parser.repeats;
        parser.repeats = outer
            .max(1)
            .saturating_mul(items.len().saturating_sub(done));
        let ending = iterate_once(parser, &node.body);
        parser.repeats = outer;
        match ending? {
            Iteration::Next => {}
            other => return Ok(other),
        }
    }
    Ok(Iteration::Next)
}

fn visit_while(parser: &mut Parser<'_>, node: &ast::StmtWhile) -> Result<()> {
    let (pace, mut done) = (Pace::new(parser, None), 0);
    let cause = loop {
        let goes_on = pace
            .check(parser, done, span_of(&*node.test))
            .and_then(|()| condition(parser, &node.test));
        match goes_on {
            Ok(true) => done += 1,
            Ok(false) => return parser.visit_all(&node.orelse),
            Err(cause) => break cause,
        }
        match iterate_once(parser, &node.body)? {
            Iteration::Next => {}
            Iteration::Last => return Ok(()),
            Iteration::Unknown(cause) => break cause,
        }
    };
    if !parser.can_recover() {
        return Err(cause);
    }
    repeat_in_doubt(parser, &node.body, &node.orelse, &cause)
}

/// Accounts for any number of further iterations. What one spoils may take the next down another branch.
fn repeat_in_doubt(
    parser: &mut Parser<'_>,
    body: &[Stmt],
    orelse: &[Stmt],
    cause: &Diagnostic,
) -> Result<()> {
    parser.forget(body, cause);
    let age = parser.heap.next_age();
    loop {
        let before = parser.heap.spoiled_before(age);
        let outcome = parser.in_doubt(DoubtKind::Branch, cause, |parser| {
            iterate_once(parser, body)?;
            parser.visit_all(orelse)
        })?;
        parser.merge(vec![outcome, Outcome::default()], age, cause);
        parser.spend(age / 64, cause.span())?;
        if parser.heap.spoiled_before(age) == before {
            return Ok(());
        }
    }
}

fn jump(parser: &mut Parser<'_>, jump: Jump, span: Span) -> Result<()> {
    if parser.flow.loops == 0 {
        bail!(span, "this statement stands outside a loop");
    }
    parser.flow.jump = Some(jump);
    Ok(())
}

fn visit_with(parser: &mut Parser<'_>, node: &ast::StmtWith) -> Result<()> {
    let mut managers = Vec::new();
    for item in &node.items {
        let manager = parser.eval_or_unknown(&item.context_expr)?;
        // A manager that is not known, such as a timer or a temporary folder, still runs its block once.
        let entered = parser
            .ask(&manager, "__enter__")
            .unwrap_or_else(|| Err(manager.expected("a context manager")));
        let entered = parser.or_unknown(entered, manager.span)?;
        match entered.check_known() {
            Ok(()) => managers.push(manager),
            Err(cause) => parser.note_skipped(manager.span, cause),
        }
        if let Some(target) = &item.optional_vars {
            parser.assign(target, entered, &bind_plainly)?;
        }
    }
    let result = parser.visit_all(&node.body);
    for manager in managers.iter().rev() {
        let left = parser.ask(manager, "__exit__").unwrap_or(Ok(Value::None));
        if let Err(cause) = parser.or_unknown(left, manager.span)?.check_known() {
            parser.escape(&manager.value, &cause);
            parser.note_skipped(manager.span, cause);
        }
    }
    result
}
