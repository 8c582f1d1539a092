//! Runs a script from top to bottom, and then what it defines but never calls.

use std::collections::BTreeMap;

use ruff_python_ast::{ModModule, Stmt};

use super::factories::{self, Factories, TRACE_FUNCTION};
use super::history::{Action, Origin, Version, add_root, history};
use super::offers::{Offer, chosen_steps, offers};
use super::written::Allowance;
use super::{backends, schedules, unfinished};
use crate::backend::Declaration;
use crate::script::closure::{Closure, Definitions};
use crate::script::era::Era;
use crate::script::parser::STEPS_PER_BYTE;
use crate::script::{Arguments, Dialects, Node, Operand, Parser, span_of};
use crate::{Parameter, Prepare};
use tirlab_ir::{Module, Name};
use tirlab_source::{Diagnostic, Diagnostics, Span};

/// The Python of a text, which may be spread over the fences or cells of a document.
#[derive(Default)]
pub(crate) struct Script {
    /// The text with all else blanked, which the syntax tree's ranges point into.
    pub(crate) text: String,
    /// `None` if the cells do not parse together.
    pub(crate) syntax: Option<ModModule>,
    /// The fences or cells, in order.
    pub(crate) cells: Vec<Span>,
    /// The first line of each stretch that was left out because it is not Python.
    pub(crate) prose: Vec<(Span, String)>,
    pub(crate) is_notebook: bool,
}

impl Script {
    fn statements(&self) -> &[Stmt] {
        self.syntax.as_ref().map_or(&[], |syntax| &syntax.body)
    }
}

/// A program of the text that is not part of its Python, but that the Python may work on.
pub(crate) struct Embedded {
    pub(crate) name: Name,
    pub(crate) span: Span,
    /// Where the fence or the string that it stands in starts.
    pub(crate) block: u32,
    pub(crate) module: Module,
}

/// All that came of running a script.
pub(crate) struct Evaluation {
    pub(crate) offers: Vec<Offer>,
    pub(crate) backends: Vec<Declaration>,
    /// What concerns every program of the script.
    pub(crate) diagnostics: Diagnostics,
    /// The names that the text leaves undefined.
    pub(crate) undefined: Vec<Parameter>,
    /// The statements that were not followed, with the reasons.
    pub(crate) skipped: BTreeMap<Span, Diagnostic>,
    /// What went wrong in functions that the script never calls.
    pub(crate) stopped: BTreeMap<Span, Diagnostic>,
}

/// Each cell's era, by where the cell starts.
#[derive(Default)]
struct Eras(Vec<(u32, Era)>);

/// The era of the cell in which the code at `span` is written.
pub(super) fn era_at(parser: &mut Parser<'_>, span: Span) -> Era {
    let eras = &parser.state::<Eras>().0;
    let next = eras.partition_point(|(start, _)| *start <= span.start);
    let era = next.checked_sub(1).map(|at| eras[at].1);
    era.unwrap_or(parser.era)
}

/// Gives the code at `span` the steps that its length allows, even if the code before it has used up the rest.
pub(super) fn top_up(parser: &mut Parser<'_>, span: Span) {
    let own = span.range().len().saturating_mul(STEPS_PER_BYTE);
    parser.steps_left = parser.steps_left.max(own);
}

/// Runs the script. `definitions` are the user's values for what it leaves open.
pub(crate) fn evaluate(
    script: &Script,
    embedded: Vec<Embedded>,
    dialects: &Dialects,
    definitions: Option<&BTreeMap<String, String>>,
    prepare: Option<Prepare<'_>>,
) -> Evaluation {
    let cells = cells(script);
    let eras = Era::of_cells(&script.text, &cells);
    let mut parser = Parser::new(
        &script.text,
        eras.first().copied().unwrap_or_default(),
        dialects,
    );
    parser.prepare = prepare;
    parser.state::<Allowance>().0 = parser.steps_left;
    parser.state::<Eras>().0 = cells.iter().map(|(cell, _)| cell.start).zip(eras).collect();
    parser.state::<Factories>().definitions = definitions.cloned().unwrap_or_default();
    for (position, program) in embedded.into_iter().enumerate() {
        history(&mut parser).block = program.block;
        add_root(
            &mut parser,
            &program.name,
            program.span,
            Origin::Embedded(position),
            program.module,
        );
    }
    let mut prose = script.prose.iter().peekable();
    for (cell, body) in cells {
        history(&mut parser).block = cell.start;
        (parser.flow, parser.era) = (parser.new_flow(), era_at(&mut parser, cell));
        for statement in body {
            while let Some((span, line)) =
                prose.next_if(|(span, _)| span.start < span_of(statement).start)
            {
                schedules::note_broken_line(&mut parser, *span, line);
            }
            run_statement(&mut parser, statement);
        }
    }
    for (span, line) in prose {
        schedules::note_broken_line(&mut parser, *span, line);
    }
    finish(parser, script)
}

/// Each cell with its statements.
fn cells(script: &Script) -> Vec<(Span, &[Stmt])> {
    let mut rest = script.statements();
    let with_body = |cell: &Span| {
        let body;
        (body, rest) = rest.split_at(rest.partition_point(|it| span_of(it).start < cell.end));
        (*cell, body)
    };
    script.cells.iter().map(with_body).collect()
}

fn run_statement(parser: &mut Parser<'_>, statement: &Stmt) {
    let node = Node(statement);
    top_up(parser, node.span());
    history(parser).statement = node.span().start;
    if !node.decorators().is_empty() {
        schedules::forget_implied(parser);
    }
    if let Err(cause) = parser.visit_all([statement]) {
        parser.skip(node, cause);
    }
    // Python would stop at an exception. The programs after it are still wanted.
    (parser.flow.jump, parser.raised) = (None, None);
    parser.heap.doubts.clear();
}

fn finish(mut parser: Parser<'_>, script: &Script) -> Evaluation {
    top_up(&mut parser, Span::new(0..script.text.len()));
    let (backends, mut diagnostics) = backends::declared(&mut parser);
    schedules::close_all(&mut parser);
    unfinished::offer(&mut parser);
    factories::run_uncalled(&mut parser, script.statements());
    schedules::close_all(&mut parser);
    apply_printed_traces(&mut parser, script.is_notebook);
    let offers = offers(&mut parser, script.is_notebook);
    diagnostics.extend(std::mem::take(&mut parser.diagnostics));
    let Factories {
        definitions,
        used,
        undefined,
        ..
    } = std::mem::take(parser.state());
    for name in definitions.keys().filter(|name| !used.contains(*name)) {
        let warning = Diagnostic::warning(
            Span::NONE,
            format!("`{name}` has been given a value, but nothing takes it"),
        );
        let parameters = offers
            .iter()
            .flat_map(|offer| &offer.parameters)
            .chain(&undefined);
        diagnostics.push(warning.with_suggestion(name, parameters.map(|it| &it.name)));
    }
    Evaluation {
        offers,
        backends,
        diagnostics,
        undefined,
        skipped: std::mem::take(&mut parser.skipped),
        stopped: std::mem::take(&mut parser.stopped),
    }
}

/// Applies each `apply_trace` that nothing calls to the programs before it that have no schedule.
fn apply_printed_traces(parser: &mut Parser<'_>, is_notebook: bool) {
    let Definitions {
        functions, called, ..
    } = std::mem::take(parser.state());
    let traces = functions.iter().filter_map(|function| {
        let definition = function.as_object::<Closure>()?.definition()?;
        let is_printed =
            definition.name.as_str() == TRACE_FUNCTION && !called.contains(&span_of(definition));
        is_printed.then(|| Operand::new(function.clone(), span_of(definition)))
    });
    let traces: Vec<Operand> = traces.take(tirlab_source::limits::PROGRAMS).collect();
    // Of several after one program, the last counts.
    for (position, trace) in traces.iter().enumerate().rev() {
        let claimed_before = position
            .checked_sub(1)
            .map(|before| traces[before].span.start);
        for root in history(parser).nearby(trace.span, claimed_before) {
            top_up(parser, trace.span);
            apply_trace(parser, trace, root, is_notebook);
        }
    }
}

fn apply_trace(parser: &mut Parser<'_>, trace: &Operand, root: usize, is_notebook: bool) {
    let record = history(parser);
    let steps = chosen_steps(record, root, is_notebook);
    let mut passes = Vec::new();
    for step in &steps {
        match &record.steps[*step].action {
            Action::Pass(pass) => passes.push(pass.clone()),
            Action::Schedule(_) => return,
        }
    }
    // A script that legalizes does so to get the kernels that it schedules. Other passes may take their blocks away.
    let mut start = Version::of(root);
    if passes.iter().any(|pass| pass.name.ends_with("LegalizeOps")) {
        start.step = steps.last().copied();
        passes.clear();
    }
    let before = record.steps.len();
    if let Ok(schedule) = schedules::open(parser, start.clone(), trace.span) {
        let arguments = Arguments::new(vec![trace.with(schedule.clone())], trace.span);
        if let Err(cause) = parser.call_live(trace, arguments) {
            parser.escape(&schedule, &cause);
        }
    }
    schedules::close_all(parser);
    let record = history(parser);
    if record.steps.len() > before {
        start.step = Some(record.steps.len() - 1);
        for pass in passes {
            start = record.extend(&start, Action::Pass(pass), None);
        }
    }
}
