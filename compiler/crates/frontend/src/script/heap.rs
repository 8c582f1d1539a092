//! Values that a script can change, and how they become unknown.
//!
//! The evaluator cannot follow every statement. So that no program is built from a stale value, whatever such a
//! statement might have changed is *spoiled*: from then on, using it gives the reason as an error.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use super::closure::Closure;
use super::evaluate::check_extent;
use super::{Arguments, Operand, Parser, Value};
use tirlab_source::{Diagnostic, DiagnosticKind, Result, Span};

/// The identity of a value that can change.
pub(super) struct Cell {
    /// Its position in the [`Heap`], so older cells have smaller ones.
    age: usize,
    /// Whether only its own methods change it, so that code which is not followed leaves it alone.
    is_shielded: bool,
    spoiled: RefCell<Option<Diagnostic>>,
    /// What it holds, if it is one of Python's containers.
    pub(super) values: RefCell<Vec<Value>>,
}

impl Cell {
    /// Fails with the reason, if it is spoiled.
    pub(super) fn check(&self) -> Result<()> {
        self.spoiled.borrow().clone().map_or(Ok(()), Err)
    }
}

impl std::fmt::Debug for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Cell({})", self.age)
    }
}

/// Why the code that is being evaluated may never run.
#[derive(Clone)]
pub(super) struct Doubt {
    pub(super) cause: Diagnostic,
    pub(super) kind: DoubtKind,
    /// The age of the first cell that the doubtful code itself made. Changes to those are certain.
    pub(super) since: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DoubtKind {
    /// It stands under a condition, or in a loop, that is not known.
    Branch,
    /// It follows a `return` that may have run.
    AfterReturn,
    /// It is known not to run, and is only searched for programs.
    Uncalled,
}

/// Owns every cell and object until the script ends. A script can chain them further than a recursive drop could follow.
#[derive(Default)]
pub(super) struct Heap {
    cells: Vec<Rc<Cell>>,
    objects: Vec<Value>,
    /// Cells before this age are spoiled or shielded.
    all_spoiled_before: usize,
    /// How many cells have been spoiled.
    spoiled: usize,
    pub(super) doubts: Vec<Doubt>,
}

impl Heap {
    pub(super) fn next_age(&self) -> usize {
        self.cells.len()
    }

    pub(super) fn cell(&mut self, values: Vec<Value>, is_shielded: bool) -> Rc<Cell> {
        let cell = Rc::new(Cell {
            age: self.next_age(),
            is_shielded,
            spoiled: RefCell::new(None),
            values: RefCell::new(values),
        });
        self.cells.push(cell.clone());
        cell
    }

    pub(super) fn keep(&mut self, value: &Value) {
        if matches!(value, Value::Object(_)) {
            self.objects.push(value.clone());
        }
    }

    /// Whether the present code is only being searched, and `cell` belongs to the script that really ran.
    fn is_out_of_reach(&self, cell: &Cell) -> bool {
        self.doubts
            .iter()
            .any(|doubt| doubt.kind == DoubtKind::Uncalled && cell.age < doubt.since)
    }

    pub(super) fn spoil(&mut self, cell: &Cell, cause: &Diagnostic) {
        if cell.check().is_ok() && !self.is_out_of_reach(cell) {
            cell.spoiled.replace(Some(cause.clone()));
            self.spoiled += 1;
        }
    }

    pub(super) fn spoil_all(&mut self, cause: &Diagnostic) {
        for age in self.all_spoiled_before..self.cells.len() {
            let cell = self.cells[age].clone();
            if !cell.is_shielded {
                self.spoil(&cell, cause);
            }
        }
        self.all_spoiled_before = self.cells.len();
    }

    /// Asks to change `cell` at `span`. If it is not certain that this code runs, the cell is spoiled instead.
    pub(super) fn change(&mut self, cell: &Cell, span: Span) -> Result<()> {
        cell.check()?;
        let Some(doubt) = self.doubts.iter().rfind(|doubt| cell.age < doubt.since) else {
            return Ok(());
        };
        let error = depending_on(&doubt.cause, span, "a change");
        self.spoil(cell, &error);
        Err(error)
    }

    /// The cause, if the present code stands under an unknown condition that is younger than `cell`.
    pub(super) fn condition_since(&self, cell: &Cell) -> Option<&Diagnostic> {
        let is_condition =
            |doubt: &&Doubt| doubt.kind == DoubtKind::Branch && cell.age < doubt.since;
        Some(&self.doubts.iter().rfind(is_condition)?.cause)
    }

    /// How many of the cells that are older than `age` are spoiled.
    pub(super) fn spoiled_before(&self, age: usize) -> usize {
        let older = self.cells.iter().take(age);
        older.filter(|cell| cell.spoiled.borrow().is_some()).count()
    }

    pub(super) fn is_in(&self, kind: DoubtKind) -> bool {
        self.doubts.iter().any(|doubt| doubt.kind == kind)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        for cell in &self.cells {
            cell.values.take();
        }
        // An object refers to older ones, which are then still held here.
        while self.objects.pop().is_some() {}
    }
}

/// The error for `what`, at `span`, when `cause` hides whether it happens.
pub(super) fn depending_on(cause: &Diagnostic, span: Span, what: &str) -> Diagnostic {
    if cause.kind() == DiagnosticKind::Limit {
        return cause.clone();
    }
    Diagnostic::unsupported(
        span,
        format_args!("{what} under a condition that is only known when the script runs"),
    )
    .with_label(cause.span(), cause.message())
}

impl Parser<'_> {
    /// Wraps `data`, which the methods registered for `type_name` change in place.
    pub fn mutable<T: Any>(&mut self, type_name: &'static str, data: T) -> Value {
        Value::in_cell(type_name, data, self.heap.cell(Vec::new(), false))
    }

    /// A snapshot in which each list is a tuple and nothing is unknown, as the dialects' handlers take their arguments.
    pub fn freeze(&mut self, operand: &Operand) -> Result<Operand> {
        if !operand.value.is_live() {
            return Ok(operand.clone());
        }
        let span = operand.span;
        let value = self.descend(span, |parser| parser.freeze_live(operand))?;
        check_extent(&value, span)?;
        Ok(Operand { value, span })
    }

    fn freeze_live(&mut self, operand: &Operand) -> Result<Value> {
        operand.check_known()?;
        let mut frozen = |values: &[Value]| {
            self.spend(values.len(), operand.span)?;
            values
                .iter()
                .map(|value| Ok(self.freeze(&operand.with(value.clone()))?.value))
                .collect::<Result<_>>()
        };
        match &operand.value {
            Value::Ellipsis => Ok(Value::None),
            Value::Tuple(items) => Ok(Value::Tuple(frozen(items)?)),
            Value::Dict(items) => Ok(Value::Dict(frozen(items)?)),
            Value::Slice(items) => Ok(Value::Slice(frozen(items)?)),
            value => match self.ask(operand, "__freeze__") {
                Some(snapshot) => Ok(self.freeze(&operand.with(snapshot?))?.value),
                None => Ok(value.clone()),
            },
        }
    }

    /// Spoils all that can be changed through `value`, which code that is not followed has got hold of.
    pub(super) fn escape(&mut self, value: &Value, cause: &Diagnostic) {
        self.escape_older(value, usize::MAX, cause);
    }

    /// As [`escape`](Self::escape), for the cells that are older than `age`.
    pub(super) fn escape_older(&mut self, value: &Value, age: usize, cause: &Diagnostic) {
        let mut pending = vec![value.clone()];
        while let Some(value) = pending.pop() {
            if self.spend(1, cause.span()).is_err() {
                return self.heap.spoil_all(cause);
            }
            match (&value, value.cell()) {
                (Value::Tuple(items) | Value::Dict(items) | Value::Method(items), _) => {
                    pending.extend(items.iter().cloned());
                }
                (_, Some(cell)) if cell.age < age && !cell.is_shielded => {
                    let before = self.heap.spoiled;
                    self.heap.spoil(cell, cause);
                    if self.heap.spoiled > before {
                        pending.extend(cell.values.borrow().iter().cloned());
                    }
                }
                _ => {}
            }
        }
    }

    /// Accounts for a call that is not followed. It may call the functions that it is given, and, if `may_change`,
    /// change its other arguments.
    pub(super) fn lend(&mut self, call: &Arguments, may_change: bool, cause: &Diagnostic) {
        let cause = cause.clone().or_at(call.span);
        for operand in call.operands() {
            if let Some(closure) = operand.value.as_object::<Closure>() {
                closure.run_in_doubt(self, &cause, operand.span);
            } else if may_change {
                let label = "so it is not known what the call does to this";
                self.escape(
                    &operand.value,
                    &cause.clone().with_label(operand.span, label),
                );
            }
        }
    }
}
