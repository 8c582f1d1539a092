//! Evaluates a [`Trace`] against a module.

mod calls;
mod sampling;
mod value;

use value::Value;

use super::state::{refusal, refuse};
use super::{Instruction, Pattern, Schedule, Step, Term, Trace};
use tirlab_ir::tir::{BinaryOp, Expr};
use tirlab_ir::{Attr, Map, Module, Name};
use tirlab_source::{Diagnostic, Result, Span, limits};

/// Each primitive keeps a stage, and takes time in proportion to its kernel.
const MOST_PRIMITIVES: usize = 20_000;

struct Replay<'a> {
    trace: &'a Trace,
    module: Module,
    /// One for each kernel that the trace has named. Handles say which they belong to.
    schedules: Vec<Schedule>,
    working_on: Option<Name>,
    /// A name whose value could not be worked out holds the reason.
    names: Map<Name, Result<Value>>,
    steps: usize,
    primitives: usize,
    report: &'a mut dyn FnMut(Step),
}

pub(super) fn replay(
    trace: &Trace,
    module: &Module,
    report: &mut dyn FnMut(Step),
) -> Result<Module> {
    let (schedules, names) = (Vec::new(), Map::default());
    let mut replay = Replay {
        trace,
        module: module.clone(),
        schedules,
        working_on: None,
        names,
        steps: 0,
        primitives: 0,
        report,
    };
    replay.run(&trace.instructions)?;
    Ok(replay.module)
}

impl Replay<'_> {
    fn run(&mut self, instructions: &[Instruction]) -> Result<()> {
        for instruction in instructions {
            match instruction {
                Instruction::Assign {
                    target,
                    value,
                    span,
                } => {
                    let before = self.primitives;
                    match self
                        .evaluate(value)
                        .and_then(|value| self.assign(target, value))
                    {
                        Ok(()) => {}
                        Err(error)
                            if self.primitives > before
                                || self.steps > limits::EVALUATION_STEPS =>
                        {
                            return Err(error.or_at(*span));
                        }
                        // A statement that calls no primitive may be any Python at all.
                        Err(error) => self.spoil(target, &error.or_at(*span)),
                    }
                }
                Instruction::Call {
                    params,
                    args,
                    body,
                    result,
                } => {
                    let args: Vec<_> = args.iter().map(|arg| self.evaluate(arg)).collect();
                    let returned = self.apart(|replay| {
                        replay.names.extend(params.iter().cloned().zip(args));
                        replay.run(body)?;
                        Ok(replay.names.remove(result))
                    })?;
                    self.names
                        .insert(result.clone(), returned.unwrap_or(Ok(Value::NONE)));
                }
                Instruction::For {
                    target,
                    items,
                    body,
                    span,
                } => {
                    for item in self
                        .evaluate(items)
                        .and_then(Value::into_list)
                        .map_err(|error| error.or_at(*span))?
                    {
                        self.spend(1)
                            .and_then(|()| self.assign(target, item))
                            .map_err(|error| error.or_at(*span))?;
                        self.run(body)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Runs `inside`, and then forgets the names that it gave values.
    fn apart<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.spend(
            self.names
                .values()
                .flatten()
                .filter_map(|value| value.weight(limits::NESTING))
                .sum(),
        )?;
        let outer = self.names.clone();
        let result = inside(self);
        self.names = outer;
        result
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > limits::EVALUATION_STEPS || self.primitives > MOST_PRIMITIVES {
            let message = format!(
                "the schedule takes more than {} steps or {MOST_PRIMITIVES} primitives",
                limits::EVALUATION_STEPS
            );
            return Err(Diagnostic::limit(Span::NONE, message));
        }
        Ok(())
    }

    fn spoil(&mut self, target: &Pattern, error: &Diagnostic) {
        match target {
            Pattern::Ignore => {}
            Pattern::Name(name) => drop(self.names.insert(name.clone(), Err(error.clone()))),
            Pattern::Tuple(targets) => targets.iter().for_each(|target| self.spoil(target, error)),
            Pattern::Rest(target) => self.spoil(target, error),
        }
    }

    fn assign(&mut self, target: &Pattern, value: Value) -> Result<()> {
        let targets = match target {
            Pattern::Ignore => return Ok(()),
            Pattern::Rest(target) => return self.assign(target, value),
            Pattern::Name(name) => {
                self.names.insert(name.clone(), Ok(value));
                return Ok(());
            }
            Pattern::Tuple(targets) => targets,
        };
        let mut items = value.into_list()?;
        match targets
            .iter()
            .position(|target| matches!(target, Pattern::Rest(_)))
        {
            Some(at) if items.len() + 1 >= targets.len() => {
                let rest = items
                    .drain(at..at + items.len() + 1 - targets.len())
                    .collect();
                items.insert(at, Value::List(rest));
            }
            None if items.len() == targets.len() => {}
            _ => refuse!(
                "there are {} values to unpack into {} names",
                items.len(),
                targets.len()
            ),
        }
        targets
            .iter()
            .zip(items)
            .try_for_each(|(target, item)| self.assign(target, item))
    }

    fn evaluate_all(&mut self, terms: &[Term]) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for term in terms {
            match term {
                Term::Spread(items) => values.extend(self.evaluate(items)?.into_list()?),
                _ => values.push(self.evaluate(term)?),
            }
        }
        Ok(values)
    }

    fn evaluate(&mut self, term: &Term) -> Result<Value> {
        let value = match term {
            Term::Literal(value) => Value::Literal(value.clone()),
            Term::Name(name, span) => self.names.get(name).cloned().unwrap_or_else(|| {
                Err(
                    Diagnostic::invalid(*span, format!("`{name}` is not defined"))
                        .with_suggestion(name, self.names.keys()),
                )
            })?,
            Term::List(items) => Value::List(self.evaluate_all(items)?),
            Term::Spread(_) => refuse!("`*` may only spread a list into a list or a call"),
            Term::Index(items, index) => {
                let (mut items, index) = (
                    self.evaluate(items)?.into_list()?,
                    self.evaluate(index)?.int()?,
                );
                let count = items.len() as i64;
                if !(-count..count).contains(&index) {
                    refuse!("index {index} is out of range for a list of {count}");
                }
                items.swap_remove(index.rem_euclid(count) as usize)
            }
            Term::Slice(parts) => {
                let items = self.evaluate(&parts[0])?.into_list()?;
                let mut bound = |at: usize| self.evaluate(&parts[at])?.optional_int();
                Value::List(slice(items, bound(1)?, bound(2)?, bound(3)?)?)
            }
            Term::Binary(op, a, b) => {
                let (a, b) = (self.evaluate(a)?, self.evaluate(b)?);
                self.binary(*op, a, b)?
            }
            Term::Each {
                target,
                items,
                value,
            } => {
                let items = self.evaluate(items)?.into_list()?;
                Value::List(self.apart(|replay| {
                    items
                        .into_iter()
                        .map(|item| {
                            replay
                                .assign(target, item)
                                .and_then(|()| replay.evaluate(value))
                        })
                        .collect()
                })?)
            }
            Term::Lambda { .. } => Value::Lambda(term.clone()),
            Term::Builtin(name, args) => {
                let args = self.evaluate_all(args)?;
                self.builtin(name, args)?
            }
            Term::Primitive {
                name,
                args,
                keywords,
                text,
                span,
            } => {
                self.primitives += 1;
                self.primitive(name, args, keywords, text, *span)
                    .map_err(|error| error.or_at(*span))?
            }
            Term::Unknown(reason) => return Err(reason.clone()),
        };
        self.spend(
            value
                .weight(limits::NESTING)
                .ok_or_else(|| refusal("the lists of the schedule nest too deeply"))?,
        )?;
        Ok(value)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Result<Value> {
        Ok(match (op, a, b) {
            (BinaryOp::Add, Value::List(a), Value::List(b)) => Value::List([a, b].concat()),
            (BinaryOp::Mul, Value::List(items), count)
            | (BinaryOp::Mul, count, Value::List(items)) => {
                let count = usize::try_from(count.int()?.max(0)).unwrap_or(usize::MAX);
                self.spend(
                    count.saturating_mul(
                        items
                            .iter()
                            .filter_map(|item| item.weight(limits::NESTING))
                            .sum::<usize>()
                            + 1,
                    ),
                )?;
                Value::List(std::iter::repeat_n(items, count).flatten().collect())
            }
            (BinaryOp::Add, Value::Literal(Attr::Str(a)), Value::Literal(Attr::Str(b))) => {
                Value::Literal(format!("{a}{b}").into())
            }
            (BinaryOp::Mul, Value::Literal(Attr::Float(a)), b) => {
                Value::Literal(Attr::Float(a * b.float()?))
            }
            (_, a, b) => {
                let result = Expr::binary(op, a.index()?, b.index()?);
                if result.may_trap() && result.vars().is_empty() {
                    refuse!("the schedule divides by zero");
                }
                Value::Literal(result.as_int().map_or(Attr::Expr(result), Attr::Int))
            }
        })
    }

    fn builtin(&mut self, name: &str, mut args: Vec<Value>) -> Result<Value> {
        if name == "range" && (1..=2).contains(&args.len()) {
            let (start, end) = (
                if args.len() == 2 { args[0].int()? } else { 0 },
                args[args.len() - 1].int()?,
            );
            self.spend(usize::try_from(end.saturating_sub(start).max(0)).unwrap_or(usize::MAX))?;
            return Ok(Value::List(
                (start..end)
                    .map(|item| Value::Literal(Attr::Int(item)))
                    .collect(),
            ));
        }
        let (Some(only), true) = (args.pop(), args.is_empty()) else {
            refuse!("`{name}` takes one argument here")
        };
        let mut items = only.into_list()?;
        match name {
            "len" => return Ok(Value::Literal(Attr::Int(items.len() as i64))),
            "reversed" => items.reverse(),
            _ => {}
        }
        Ok(Value::List(items))
    }

    /// The index map that a lambda gives for `rank` indices.
    fn index_map(&mut self, lambda: &Value, rank: usize) -> Result<super::IndexMap> {
        let Value::Lambda(Term::Lambda {
            params,
            variadic,
            body,
        }) = lambda
        else {
            refuse!("expected a lambda for the index map, but got {lambda}")
        };
        let named = params.len() - usize::from(*variadic);
        let mut outcome = Ok(());
        let map =
            super::IndexMap::new(if *variadic { rank.max(named) } else { named }, |indices| {
                let mut values: Vec<Value> = indices
                    .iter()
                    .map(|index| Value::Literal(Attr::Expr(index.clone())))
                    .collect();
                let rest = Value::List(values.split_off(named));
                let results = self.apart(|replay| {
                    replay.names.extend(
                        params
                            .iter()
                            .cloned()
                            .zip(values.into_iter().chain([rest]).map(Ok)),
                    );
                    match replay.evaluate(body)? {
                        Value::List(results) => results.iter().map(Value::index).collect(),
                        only => Ok(vec![only.index()?]),
                    }
                });
                results
                    .map_err(|error| outcome = Err(error))
                    .unwrap_or_default()
            });
        outcome.map(|()| map)
    }
}

fn slice(
    mut items: Vec<Value>,
    start: Option<i64>,
    stop: Option<i64>,
    step: Option<i64>,
) -> Result<Vec<Value>> {
    let count = items.len() as i64;
    let position = |bound: i64| {
        if bound < 0 {
            bound.saturating_add(count)
        } else {
            bound
        }
        .clamp(0, count) as usize
    };
    match (step.unwrap_or(1), start, stop) {
        (step @ 1.., ..) => {
            items.truncate(stop.map_or(items.len(), position));
            Ok(items
                .into_iter()
                .skip(start.map_or(0, position))
                .step_by(step.min(count.max(1)) as usize)
                .collect())
        }
        (-1, None, None) => Ok(items.into_iter().rev().collect()),
        _ => Err(Diagnostic::unsupported(
            Span::NONE,
            "a backward slice other than `[::-1]`",
        )),
    }
}
