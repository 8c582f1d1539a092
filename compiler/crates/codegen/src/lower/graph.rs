//! Graph functions as host functions.
//!
//! One takes the call depth, the registers of its arguments, and the address at which to store those of its
//! result. What it allocates lasts until the entry returns.

use super::datum::{Array, Datum, Layout};
use super::lowerer::{Instance, Lowerer};
use super::part::Part;
use super::value::Value;
use super::{Unit, numbers};
use crate::lir::{self, Address, FunctionKind, InstKind, Op, Storage};
use tirlab_ir::graph::{self, Atom, Binding, Body, CallTir, Constant, Function, Type};
use tirlab_ir::{DType, Func, Name};
use tirlab_source::{Diagnostic, Result};

/// The bytes that a register takes among a call's results or the entry's slots.
const SLOT_BYTES: i32 = 8;

pub(super) fn slot(base: Value<'_>, index: usize) -> Address {
    Address {
        base: base.reg,
        offset: index as i32 * SLOT_BYTES,
    }
}

impl<'a> Lowerer<'a> {
    pub(super) fn graph_function(
        mut self,
        function: &Function,
        arguments: &[Layout],
    ) -> Result<Unit> {
        self.call_depth = self.param(lir::Type::I64);
        let arguments = arguments
            .iter()
            .map(|layout| self.assemble(layout, &mut Lowerer::param))
            .collect();
        let results = self.param(lir::Type::PTR);
        let result = self.inline(function, arguments)?;
        if result.layout() != self.result_layout(&self.name, function)? {
            return Err(self.invalid(format!(
                "`{}` returns {}, which its type does not allow",
                self.name,
                result.describe()
            )));
        }
        for (index, value) in self.registers_of(&result).into_iter().enumerate() {
            self.builder.push(InstKind::Store(
                slot(results, index),
                Storage::Whole,
                value.reg,
            ));
        }
        Ok(self.finish(FunctionKind::Host, None))
    }

    fn result_layout(&self, name: &str, function: &Function) -> Result<Layout> {
        let found = function.types.of(&function.body.result);
        let layout = function.returns.iter().chain(&found).find_map(Layout::of);
        layout.ok_or_else(|| {
            self.unsupported(format!(
                "calling `{name}`, whose result has no known rank or dtype,"
            ))
        })
    }

    /// Emits the function's body here.
    pub(super) fn inline(
        &mut self,
        function: &Function,
        arguments: Vec<Datum<'a>>,
    ) -> Result<Datum<'a>> {
        let params = function.params.iter().zip(arguments);
        let mut typed: Vec<_> = params
            .map(|(param, datum)| {
                (
                    datum,
                    function.param_type(param).unwrap_or(&Type::Any),
                    param.var.name().clone(),
                )
            })
            .collect();
        self.match_types(&mut typed)?;
        self.data.extend(
            function
                .params
                .iter()
                .zip(typed)
                .map(|(param, typed)| (param.var.clone(), typed.0)),
        );
        let result = self.body(function, &function.body)?;
        match &function.returns {
            Some(ty) if function.types.of(&function.body.result).as_ref() != Some(ty) => {
                self.cast_to(result, ty, "the result".into())
            }
            _ => Ok(result),
        }
    }

    fn cast_to(&mut self, datum: Datum<'a>, ty: &Type, name: Name) -> Result<Datum<'a>> {
        let mut typed = [(datum, ty, name)];
        self.match_types(&mut typed)?;
        let [(datum, ..)] = typed;
        Ok(datum)
    }

    fn body(&mut self, function: &Function, body: &Body) -> Result<Datum<'a>> {
        for binding in &body.bindings {
            let outer = self.builder.enter_span(binding.span);
            let datum = self.binding(function, binding)?;
            self.data.insert(binding.var.clone(), datum);
            self.builder.enter_span(outer);
        }
        self.operand(&body.result)
    }

    fn binding(&mut self, function: &Function, binding: &Binding) -> Result<Datum<'a>> {
        let name = binding.var.name();
        match &binding.value {
            graph::Value::Atom(atom) => self.operand(atom),
            graph::Value::Call(call) => self.operator(call, name, function.types.get(&binding.var)),
            graph::Value::CallTir(call) => self.call_tir(call, name),
            graph::Value::Apply { callee, args } => self.apply(callee, args),
            graph::Value::GetItem(tuple, index) => {
                let field = match tuple {
                    Atom::Var(var) => self.data.get(var).and_then(|datum| field_of(datum, *index)),
                    _ => field_of(&self.operand(tuple)?, *index),
                };
                field.ok_or_else(|| self.invalid(format!("the value has no field {index}")))
            }
            graph::Value::MatchCast(atom, ty) => {
                let datum = self.operand(atom)?;
                self.cast_to(
                    datum,
                    ty,
                    atom.as_var().map_or(name, graph::Var::name).clone(),
                )
            }
            graph::Value::If {
                condition,
                then,
                otherwise,
            } => self.branch(function, condition, [then, otherwise]),
            graph::Value::Closure(_) => {
                Err(self.unsupported("running a function that is defined inside another"))
            }
            _ => Err(self.unsupported("running a program with data types")),
        }
    }

    pub(super) fn operand(&mut self, atom: &Atom) -> Result<Datum<'a>> {
        Ok(match atom {
            Atom::Var(var) => self
                .data
                .get(var)
                .cloned()
                .ok_or_else(|| self.invalid(format!("`{}` is not defined", var.name())))?,
            Atom::Constant(constant) => Datum::Tensor(self.constant(constant)?),
            Atom::Tuple(fields) => Datum::Tuple(self.operands(fields)?),
            Atom::Shape(extents) => Datum::Shape(
                extents
                    .iter()
                    .map(|extent| self.poly(extent, 0))
                    .collect::<Result<_>>()?,
            ),
            Atom::Prim(value) => {
                Datum::Number(self.expr(value, Part::SCALAR)?, value.dtype().element())
            }
            Atom::DType(dtype) => Datum::DType(*dtype),
            Atom::Global(name) => Datum::Function(name.clone()),
            Atom::Extern(name) => {
                return Err(self.unsupported(format!("calling the external function `{name}`")));
            }
            Atom::Meta(..) => {
                return Err(self
                    .invalid("a meta reference is left")
                    .with_help("the pass ExpandMeta replaces it"));
            }
            Atom::Str(_) | Atom::None => Datum::Inert,
        })
    }

    pub(super) fn operands(&mut self, atoms: &[Atom]) -> Result<Vec<Datum<'a>>> {
        atoms.iter().map(|atom| self.operand(atom)).collect()
    }

    fn constant(&mut self, constant: &Constant) -> Result<Array<'a>> {
        let Some(tensor) = constant.value() else {
            let span = constant
                .omitted_at()
                .map_or(self.builder.span(), |reference| reference.span);
            let error = Diagnostic::invalid(
                span,
                "this constant has no value, because the metadata was omitted",
            );
            return Err(error.with_help("--random-constants runs the program with seeded values"));
        };
        let number = self.unit.constants.insert_full(constant.clone()).0 as u32;
        let extents = tensor
            .shape()
            .iter()
            .map(|extent| (*extent as i64).into())
            .collect();
        let array = Array {
            address: self.builder.fresh(Op::Constant(number), lir::Type::PTR),
            extents,
            dtype: tensor.dtype(),
        };
        if self.target.writes_arguments {
            self.duplicate(&array, "a constant")
        } else {
            Ok(array)
        }
    }

    fn call_tir(&mut self, call: &CallTir, name: &str) -> Result<Datum<'a>> {
        let mut arguments = self.operands(&call.args)?;
        let mut results = Vec::new();
        for (index, ty) in call.result.leaves().into_iter().enumerate() {
            if let Some(argument) = call.inplace.get(index).copied().flatten() {
                let datum = arguments.get(argument).cloned();
                results.push(datum.ok_or_else(|| {
                    self.invalid(format!("the call has no argument {argument} to overwrite"))
                })?);
                continue;
            }
            let Some((extents, dtype)) = ty
                .as_tensor()
                .and_then(|tensor| Some((tensor.dims.known()?, tensor.dtype)))
            else {
                return Err(self.invalid(format!(
                    "a kernel's result must be a tensor of known shape, got {ty}"
                )));
            };
            let extents = extents
                .iter()
                .map(|extent| self.poly(extent, 0))
                .collect::<Result<_>>()?;
            let result = Datum::Tensor(self.new_array(extents, dtype, name)?);
            arguments.push(result.clone());
            results.push(result);
        }
        self.call_kernel(&call.kernel, Datum::Tuple(arguments).into_leaves())?;
        Ok(regroup(&call.result, &mut results.into_iter()))
    }

    fn apply(&mut self, callee: &Atom, args: &[Atom]) -> Result<Datum<'a>> {
        let Datum::Function(name) = self.operand(callee)? else {
            return Err(self.unsupported("calling a closure"));
        };
        let arguments = Datum::Tuple(self.operands(args)?);
        let Some(Func::Graph(function)) = self.target.module.get(&name) else {
            return self.call_kernel(&name, arguments.into_leaves());
        };
        let layouts = match arguments.layout() {
            Layout::Tuple(layouts) if layouts.len() == function.params.len() => layouts,
            _ => {
                return Err(self.invalid(format!(
                    "`{name}` takes {} arguments, got {}",
                    function.params.len(),
                    args.len()
                )));
            }
        };
        let layout = self.result_layout(&name, function)?;
        let results = self.allocate(
            &(layout.registers() as i64 * i64::from(SLOT_BYTES)).into(),
            None,
            &name,
        );
        let registers = [self.deeper()]
            .into_iter()
            .chain(self.registers_of(&arguments))
            .chain([results]);
        let registers = registers.map(|value| value.reg).collect();
        let callee = self.callee(Instance {
            name,
            arguments: layouts,
        });
        self.builder.push(InstKind::Call(callee, registers));
        let mut indices = 0..;
        Ok(self.assemble(&layout, &mut |this, ty| {
            this.builder.fresh(
                Op::Load(slot(results, indices.next().unwrap_or(0)), Storage::Whole),
                ty,
            )
        }))
    }

    /// A scalar, or a tensor of one element, as a condition.
    pub(super) fn truth(&mut self, datum: &Datum<'a>) -> Result<Value<'a>> {
        let (value, dtype) = match datum {
            Datum::Number(value, dtype) => (*value, *dtype),
            Datum::Tensor(array)
                if array
                    .extents
                    .iter()
                    .all(|extent| extent.as_constant() == Some(1)) =>
            {
                (
                    self.read_scalar(array.address, 0, array.dtype.element()),
                    array.dtype,
                )
            }
            _ => {
                return Err(self.invalid(format!(
                    "a condition must be a scalar, got {}",
                    datum.describe()
                )));
            }
        };
        Ok(numbers::cast(value, dtype, DType::BOOL))
    }

    fn branch(
        &mut self,
        function: &Function,
        condition: &Atom,
        [then, otherwise]: [&Body; 2],
    ) -> Result<Datum<'a>> {
        let builder = self.builder;
        let condition = self.operand(condition)?;
        let condition = self.truth(&condition)?.reg;
        let mut arm = |body: &Body| {
            let symbols = self.vars.clone();
            let arm = self.nested(false, |this| {
                let result = this.body(function, body)?;
                Ok((this.registers_of(&result), result))
            });
            self.vars = symbols;
            arm
        };
        let ((mut then, first), (mut otherwise, second)) = (arm(then)?, arm(otherwise)?);
        if first.1.layout() != second.1.layout() {
            return Err(self.unsupported(format!(
                "an `if` that gives {} or {}",
                first.1.describe(),
                second.1.describe()
            )));
        }
        let merged: Vec<_> = first
            .0
            .iter()
            .map(|value| builder.declare(value.ty()))
            .collect();
        for (list, values) in [(&mut then, &first.0), (&mut otherwise, &second.0)] {
            let copies = merged
                .iter()
                .zip(values)
                .map(|(to, from)| InstKind::Set(to.reg, Op::Copy(from.reg)));
            list.extend(copies.map(|kind| lir::Inst {
                kind,
                span: builder.span(),
            }));
        }
        builder.push(InstKind::If {
            condition,
            then,
            otherwise,
        });
        let mut merged = merged.into_iter();
        Ok(self.assemble(&first.1.layout(), &mut |_, ty| {
            merged.next().unwrap_or_else(|| builder.int(0, ty))
        }))
    }
}

impl Layout {
    fn registers(&self) -> usize {
        match self {
            Layout::Tensor(_, rank) => rank + 1,
            Layout::Shape(rank) => *rank,
            Layout::Number(_) => 1,
            Layout::Tuple(fields) => fields.iter().map(Layout::registers).sum(),
            Layout::Function(_) | Layout::DType(_) | Layout::Inert => 0,
        }
    }
}

fn field_of<'a>(datum: &Datum<'a>, index: usize) -> Option<Datum<'a>> {
    match datum {
        Datum::Tuple(fields) => fields.get(index).cloned(),
        _ => None,
    }
}

/// Puts `leaves` back into the tuples of `ty`.
pub(super) fn regroup<'a>(ty: &Type, leaves: &mut impl Iterator<Item = Datum<'a>>) -> Datum<'a> {
    match ty {
        Type::Tuple(fields) => {
            Datum::Tuple(fields.iter().map(|field| regroup(field, leaves)).collect())
        }
        _ => leaves.next().unwrap_or(Datum::Inert),
    }
}
