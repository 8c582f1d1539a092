//! One call as its operator's definition sees it: operands with whole shapes, and checked attributes.

use std::cell::RefCell;

use super::arguments::{Argument, operand, usage};
use super::compute::{Array, Stages};
use super::definition::{OpDef, ParameterKind, attribute};
use tirlab_arith::Analyzer;
use tirlab_infer::relation::same_extent;
use tirlab_ir::graph::{Atom, Call, Dims, Type};
use tirlab_ir::tir::{self, Expr};
use tirlab_ir::{Attr, DType, tuple};
use tirlab_source::{Diagnostic, Result, Span};

/// Integer attributes stay below this, so that arithmetic on a few of them cannot overflow.
const LARGEST_STEP: i64 = 1 << 30;

/// Fails the call unless the condition holds. The message goes on from the operator's name.
macro_rules! ensure {
    ($context:expr, $condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($context.error(format!($($message)+)));
        }
    }};
}
pub(super) use ensure;

#[derive(Clone)]
pub(super) enum Operand {
    Tensor(Array),
    Shape(Vec<Expr>),
    Prim(Expr),
    Tuple(Vec<Operand>),
    Other,
}

pub(super) struct Context<'a> {
    pub(super) op: &'static OpDef,
    pub(super) call: &'a Call,
    pub(super) span: Span,
    /// As they are known, without the stand-ins that `operands` have for what is not.
    pub(super) types: &'a [Type],
    pub(super) operands: Vec<Operand>,
    /// Each number that is only known while running, and the operand that holds it.
    pub(super) scalars: Vec<(tir::Var, Atom)>,
    /// `None` while only the type is wanted.
    pub(super) stages: Option<RefCell<Stages>>,
    /// Whether the module has the attribute [`KEEPS_NAN`](tirlab_ir::Module::KEEPS_NAN).
    pub(super) keeps_nan: bool,
}

impl<'a> Context<'a> {
    /// An extent that is not known gets a new symbol, and a shape of unknown rank gets `rank` of them.
    pub(super) fn new(
        op: &'static OpDef,
        call: &'a Call,
        types: &'a [Type],
        rank: usize,
        span: Span,
    ) -> Result<Self> {
        let mut context = Context {
            op,
            call,
            span,
            types,
            operands: Vec::new(),
            scalars: Vec::new(),
            stages: None,
            keeps_nan: false,
        };
        let params = || op.params.iter().filter(|param| param.is_operand());
        let least = params()
            .filter(|param| param.default.is_none() && param.kind != ParameterKind::Rest)
            .count();
        let open = params().any(|param| param.kind == ParameterKind::Rest);
        if call.args.len() < least || !open && call.args.len() > params().count() {
            return Err(context
                .error(format!("takes {least} operands, got {}", call.args.len()))
                .with_help(usage(op)));
        }
        if let Some((key, _)) = call
            .attrs
            .iter()
            .find(|(key, _)| op.params.iter().all(|param| param.name != &***key))
            && !op.takes_any_attribute()
        {
            return Err(context
                .error(format!("has no attribute `{key}`"))
                .with_help(usage(op)));
        }
        for (index, (atom, ty)) in call.args.iter().zip(types).enumerate() {
            let operand = context.operand(context.name(index), Some(atom), ty, rank);
            context.operands.push(operand);
        }
        Ok(context)
    }

    fn operand(&mut self, name: &str, atom: Option<&Atom>, ty: &Type, rank: usize) -> Operand {
        match (atom, ty) {
            (Some(Atom::Prim(value)), _) => Operand::Prim(value.clone()),
            (_, Type::Prim(dtype)) => {
                let var = tir::Var::new(name, *dtype);
                self.scalars
                    .extend(atom.map(|atom| (var.clone(), atom.clone())));
                Operand::Prim(var.expr())
            }
            (_, Type::Tensor(tensor)) => Operand::Tensor(Array::input(
                name,
                extents(&tensor.dims, rank),
                tensor.dtype,
                atom,
            )),
            (_, Type::Shape(dims)) => Operand::Shape(extents(dims, rank)),
            (_, Type::Tuple(types)) => {
                let field = |index| {
                    if let Some(Atom::Tuple(fields)) = atom {
                        fields.get(index)
                    } else {
                        None
                    }
                };
                let fields = types.iter().enumerate();
                Operand::Tuple(
                    fields
                        .map(|(i, ty)| self.operand(&format!("{name}_{i}"), field(i), ty, rank))
                        .collect(),
                )
            }
            _ => Operand::Other,
        }
    }

    fn name(&self, index: usize) -> &'static str {
        self.op
            .params
            .get(index)
            .filter(|param| param.is_operand())
            .map_or("value", |param| param.name)
    }

    pub(super) fn error(&self, message: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::invalid(self.span, format!("`{}` {message}", self.op.name))
    }

    pub(super) fn unsupported(&self, what: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::unsupported(self.span, format!("`{}` with {what}", self.op.name))
    }

    /// Lets a call be typed, and fails only if its kernel is wanted.
    pub(super) fn refuse_to_run(&self, what: &str) -> Result<()> {
        if self.stages.is_some() {
            Err(self.unsupported(what))
        } else {
            Ok(())
        }
    }

    fn wrong_operand(&self, index: usize, wanted: &str) -> Diagnostic {
        let found = self
            .types
            .get(index)
            .map_or("nothing".to_owned(), Type::to_string);
        self.error(format!(
            "needs {wanted} for `{}`, got {found}",
            self.name(index)
        ))
    }

    /// Whether an optional operand is there.
    pub(super) fn has(&self, index: usize) -> bool {
        self.call
            .args
            .get(index)
            .is_some_and(|atom| *atom != Atom::None)
    }

    pub(super) fn arg(&self, index: usize) -> Atom {
        let default = || {
            operand(
                Argument::Attr(self.op.params.get(index)?.default.clone()?),
                ParameterKind::Operand,
            )
        };
        self.call
            .args
            .get(index)
            .cloned()
            .or_else(default)
            .unwrap_or(Atom::None)
    }

    pub(super) fn tensor(&self, index: usize) -> Result<&Array> {
        match self.operands.get(index) {
            Some(Operand::Tensor(array)) => Ok(array),
            _ => Err(self.wrong_operand(index, "a tensor")),
        }
    }

    /// A tensor whose element type passes `test`, or is not known.
    pub(super) fn tensor_of(
        &self,
        index: usize,
        wanted: &str,
        test: fn(DType) -> bool,
    ) -> Result<&Array> {
        let array = self.tensor(index)?;
        if array.dtype.is_void() || test(array.dtype) {
            Ok(array)
        } else {
            Err(self.wrong_operand(index, wanted))
        }
    }

    pub(super) fn floats(&self, index: usize) -> Result<&Array> {
        self.tensor_of(index, "a tensor of floats", DType::is_float)
    }

    pub(super) fn integers(&self, index: usize) -> Result<&Array> {
        self.tensor_of(index, "a tensor of integers", DType::is_integer)
    }

    pub(super) fn ranked(&self, index: usize, rank: usize) -> Result<&Array> {
        let array = self.tensor(index)?;
        if array.rank() == rank {
            Ok(array)
        } else {
            Err(self.wrong_operand(index, &format!("a tensor of rank {rank}")))
        }
    }

    /// A tensor, or a number taken as one of rank 0.
    pub(super) fn array(&self, index: usize) -> Result<Array> {
        match self.operands.get(index) {
            Some(Operand::Prim(value)) => Ok(Array::number(value.clone())),
            _ => self.tensor(index).cloned(),
        }
    }

    /// A tuple of one or more tensors.
    pub(super) fn tensors(&self, index: usize) -> Result<Vec<&Array>> {
        let fields = match self.operands.get(index) {
            Some(Operand::Tuple(fields)) => fields.as_slice(),
            other => other.map_or(&[][..], std::slice::from_ref),
        };
        let arrays = fields.iter().map(|field| {
            if let Operand::Tensor(array) = field {
                Some(array)
            } else {
                None
            }
        });
        let arrays = arrays
            .collect::<Option<Vec<_>>>()
            .filter(|arrays| !arrays.is_empty());
        arrays.ok_or_else(|| self.wrong_operand(index, "a tuple of one or more tensors"))
    }

    /// A shape, or a tuple of integers.
    pub(super) fn shape(&self, index: usize) -> Result<Vec<Expr>> {
        let integer = |field: &Operand| match field {
            Operand::Prim(value) if value.dtype().is_integer() => {
                Some(value.clone().cast(DType::I64))
            }
            _ => None,
        };
        let extents = match self.operands.get(index) {
            Some(Operand::Shape(extents)) => Some(extents.clone()),
            Some(Operand::Tuple(fields)) => fields.iter().map(integer).collect(),
            _ => None,
        };
        extents.ok_or_else(|| self.wrong_operand(index, "a shape or a tuple of integers"))
    }

    /// A number, or a tensor of rank 0.
    pub(super) fn number(&self, index: usize) -> Result<Expr> {
        match (self.operands.get(index), self.arg(index)) {
            (Some(Operand::Prim(value)), _) => Ok(value.clone()),
            (Some(Operand::Tensor(array)), _) if array.rank() == 0 => Ok(array.at(&[])),
            (None, Atom::Prim(default)) => Ok(default),
            _ => Err(self.wrong_operand(index, "a number")),
        }
    }

    /// An integer that sizes may depend on, so not one held in a tensor.
    pub(super) fn size(&self, index: usize) -> Result<Expr> {
        let size = self
            .number(index)
            .ok()
            .filter(|size| size.dtype().is_integer() && size.is_pure());
        size.map(|size| size.cast(DType::I64))
            .ok_or_else(|| self.wrong_operand(index, "an integer"))
    }

    /// The element type that the arrays share.
    pub(super) fn common_dtype(&self, arrays: &[&Array]) -> Result<DType> {
        let mut known = arrays
            .iter()
            .map(|array| array.dtype)
            .filter(|dtype| !dtype.is_void());
        let first = known.next().unwrap_or(DType::VOID);
        match known.find(|other| *other != first) {
            Some(other) => Err(self
                .error(format!(
                    "needs operands of one element type, got {first} and {other}"
                ))
                .with_help("convert one of them with `astype`")),
            None => Ok(first),
        }
    }

    pub(super) fn attr(&self, key: &str) -> &'a Attr {
        attribute(self.call, key)
    }

    pub(super) fn is_set(&self, key: &str) -> bool {
        *self.attr(key) != Attr::None
    }

    fn read<T>(
        &self,
        key: &str,
        wanted: &str,
        read: impl FnOnce(&'a Attr) -> Option<T>,
    ) -> Result<T> {
        read(self.attr(key)).ok_or_else(|| {
            self.error(format!(
                "needs {wanted} for `{key}`, got {}",
                self.attr(key)
            ))
        })
    }

    pub(super) fn int(&self, key: &str) -> Result<i64> {
        self.read(key, "an integer", Attr::as_int)
    }

    pub(super) fn positive(&self, key: &str) -> Result<i64> {
        self.read(key, "a positive integer below 2³⁰", |attr| {
            attr.as_int()
                .filter(|value| (1..LARGEST_STEP).contains(value))
        })
    }

    pub(super) fn float(&self, key: &str) -> Result<f64> {
        self.read(key, "a number", Attr::as_float)
    }

    pub(super) fn flag(&self, key: &str) -> Result<bool> {
        self.read(key, "True or False", |attr| {
            if *attr == Attr::None {
                Some(false)
            } else {
                attr.as_bool()
            }
        })
    }

    pub(super) fn text(&self, key: &str) -> Result<&'a str> {
        self.read(key, "a string", Attr::as_str)
    }

    pub(super) fn choice(&self, key: &str, choices: &[&str]) -> Result<&'a str> {
        let text = self.text(key)?;
        if choices.contains(&text) {
            return Ok(text);
        }
        let error = self.error(format!(
            "needs one of {} for `{key}`, got \"{text}\"",
            choices.join(", ")
        ));
        Err(error.with_suggestion(text, choices))
    }

    /// A list of integers, or one alone.
    pub(super) fn ints(&self, key: &str) -> Result<Vec<i64>> {
        self.read(key, "a list of integers", |attr| {
            attr.as_ints().or_else(|| Some(vec![attr.as_int()?]))
        })
    }

    /// One integer of at least `least` for each of `count` axes. A single one stands for all.
    pub(super) fn per_axis(&self, key: &str, count: usize, least: i64) -> Result<Vec<i64>> {
        let values = self.ints(key)?;
        ensure!(
            self,
            [1, count].contains(&values.len()),
            "needs {count} values for `{key}`, got {}",
            tuple(&values)
        );
        let in_range = values
            .iter()
            .all(|value| (least..LARGEST_STEP).contains(value));
        ensure!(
            self,
            in_range,
            "needs values from {least} to 2³⁰ for `{key}`, got {}",
            tuple(&values)
        );
        Ok(values.into_iter().cycle().take(count).collect())
    }

    /// The element type that `key` names, or `fallback` if it is not set.
    pub(super) fn dtype(&self, key: &str, fallback: DType) -> Result<DType> {
        let dtype = self.read(key, "an element type", |attr| {
            if *attr == Attr::None {
                Some(fallback)
            } else {
                attr.as_dtype()
            }
        })?;
        Ok(if dtype.is_void() { fallback } else { dtype })
    }

    /// An axis of a tensor of `rank`, counted from the end if it is negative.
    pub(super) fn position(&self, axis: i64, rank: usize) -> Result<usize> {
        let signed = rank as i64;
        if !(-signed..signed).contains(&axis) {
            let error = self.error(format!("got axis {axis} for a tensor of rank {rank}"));
            return Err(error.with_help(format!(
                "an axis is at least {} and less than {rank}",
                -signed
            )));
        }
        Ok(axis.rem_euclid(signed) as usize)
    }

    pub(super) fn positions(&self, axes: &[i64], rank: usize) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for axis in axes {
            let position = self.position(*axis, rank)?;
            ensure!(
                self,
                !positions.contains(&position),
                "got axis {position} twice, in {}",
                tuple(axes)
            );
            positions.push(position);
        }
        Ok(positions)
    }

    pub(super) fn axis(&self, key: &str, rank: usize) -> Result<usize> {
        self.position(self.int(key)?, rank)
    }

    /// Distinct axes, in the order given. `None` means all of them.
    pub(super) fn axes(&self, key: &str, rank: usize) -> Result<Vec<usize>> {
        if self.is_set(key) {
            self.positions(&self.ints(key)?, rank)
        } else {
            Ok((0..rank).collect())
        }
    }

    /// Fails if a condition on sizes is provably false. If it cannot be decided, the kernel checks it.
    pub(super) fn require(&self, condition: Expr, message: impl FnOnce() -> String) -> Result<()> {
        let verdict = decide(&condition);
        self.settle(verdict, || condition, message)
    }

    /// Requires two extents to be equal: "needs `what`, got `a` and `b`".
    pub(super) fn equal(&self, a: &Expr, b: &Expr, what: impl std::fmt::Display) -> Result<()> {
        self.settle(
            same_extent(a, b),
            || a.clone().equals(b),
            || format!("needs {what}, got {a} and {b}"),
        )
    }

    /// Requires two shapes to be equal: "needs `what`, got `a` and `b`".
    pub(super) fn equal_shapes(&self, a: &[Expr], b: &[Expr], what: &str) -> Result<()> {
        let message = || format!("needs {what}, got {} and {}", tuple(a), tuple(b));
        ensure!(self, a.len() == b.len(), "{}", message());
        a.iter()
            .zip(b)
            .try_for_each(|(x, y)| self.settle(same_extent(x, y), || x.clone().equals(y), message))
    }

    fn settle(
        &self,
        verdict: Option<bool>,
        condition: impl FnOnce() -> Expr,
        message: impl FnOnce() -> String,
    ) -> Result<()> {
        match (verdict, &self.stages) {
            (Some(false), _) => return Err(self.error(message())),
            (None, Some(stages)) => stages
                .borrow_mut()
                .checks
                .push(self.assert(condition(), message())),
            _ => {}
        }
        Ok(())
    }
}

/// The truth of a condition on sizes, which are never negative, if it can be decided.
pub fn decide(condition: &Expr) -> Option<bool> {
    if let Some(value) = condition.as_int() {
        return Some(value != 0);
    }
    let mut analyzer = Analyzer::new();
    for symbol in condition.vars() {
        analyzer.assume_nonnegative(&symbol);
    }
    if analyzer.can_prove(condition) {
        Some(true)
    } else {
        analyzer.can_prove(&!condition.clone()).then_some(false)
    }
}

/// The extents, with a new symbol for each that is not known.
pub(super) fn extents(dims: &Dims, rank: usize) -> Vec<Expr> {
    match dims.known() {
        Some(extents) => extents
            .iter()
            .map(|extent| extent.clone().cast(DType::I64))
            .collect(),
        None => (0..dims.rank().unwrap_or(rank))
            .map(|axis| tir::Var::new(format!("d{axis}"), DType::I64).expr())
            .collect(),
    }
}
