//! Graph functions as host functions.
//!
//! One takes the call depth, the registers of its arguments, and the address at which to store those of its
//! result. What it allocates lasts until the entry returns.

mod calls;
mod datum;
mod entry;
mod graph_loop;
mod operators;

pub(crate) use datum::Layout;

use self::datum::{Array, Datum};
use super::bounds::Poly;
use super::builder::Builder;
use super::part::Part;
use super::tir::TirLowerer;
use super::value::Value;
use super::{Instance, ProgramContext, Unit, numbers};
use crate::lir::{self, Address, FunctionKind, InstKind, Op, Reg, Storage};
use tirlab_ir::graph::{self, Atom, Binding, Body, CallTir, Constant, Function, Type};
use tirlab_ir::{DType, Func, Map, Name, Set};
use tirlab_source::{Diagnostic, Result, Setting, Span};

/// The bytes that a register takes among a call's results or the entry's slots.
const SLOT_BYTES: i32 = 8;

pub(crate) fn slot(base: Value<'_>, index: usize) -> Address {
    Address {
        base: base.reg,
        offset: index as i32 * SLOT_BYTES,
    }
}

/// The state of lowering one graph function, or the entry.
pub(crate) struct HostLowerer<'a> {
    builder: &'a Builder,
    program: &'a ProgramContext<'a>,
    /// Computes shapes, and calls kernels.
    tir: TirLowerer<'a>,
    /// The values of the function's variables.
    data: Map<graph::Var, Datum<'a>>,
    /// The size of each allocation that holds just one tensor, and so could be an output's memory.
    whole_allocations: Map<Reg, Poly>,
    /// The addresses of the new tensors that no kernel has been given yet.
    unwritten: Set<Reg>,
}

impl<'a> HostLowerer<'a> {
    pub(crate) fn new(
        builder: &'a Builder,
        program: &'a ProgramContext<'a>,
        name: &Name,
    ) -> HostLowerer<'a> {
        HostLowerer {
            builder,
            program,
            tir: TirLowerer::new(builder, program, name),
            data: Map::default(),
            whole_allocations: Map::default(),
            unwritten: Set::default(),
        }
    }

    /// A datum whose registers are in the slots at `base`, from the one numbered `first`.
    fn load_datum(&mut self, layout: &Layout, base: Value<'a>, first: usize) -> Result<Datum<'a>> {
        let builder = self.builder;
        let load = |(ty, index)| builder.fresh(Op::Load(slot(base, index), Storage::Whole), ty);
        let mut registers = layout.register_types().into_iter().zip(first..).map(load);
        self.assemble(layout, &mut registers)
    }

    pub(crate) fn graph_function(
        mut self,
        function: &Function,
        arguments: &[Layout],
    ) -> Result<Unit> {
        self.tir.call_depth = self.tir.param(lir::Type::I64);
        let types = arguments.iter().flat_map(Layout::register_types);
        let mut params = types
            .map(|ty| self.tir.param(ty))
            .collect::<Vec<_>>()
            .into_iter();
        let arguments = arguments
            .iter()
            .map(|layout| self.assemble(layout, &mut params))
            .collect::<Result<_>>()?;
        let results = self.tir.param(lir::Type::PTR);
        let result = self.inline(function, arguments)?;
        if result.layout() != self.result_layout(&self.tir.name, function)? {
            return Err(self.builder.invalid(format!(
                "`{}` returns {}, which its type does not allow",
                self.tir.name,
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
        Ok(self.tir.finish(FunctionKind::Host, None))
    }

    fn result_layout(&self, name: &str, function: &Function) -> Result<Layout> {
        let found = function.types.of(&function.body.result);
        let layout = function.returns.iter().chain(&found).find_map(Layout::of);
        layout.ok_or_else(|| {
            self.builder.unsupported(format!(
                "calling `{name}`, whose result has no known rank or dtype,"
            ))
        })
    }

    /// Emits the function's body here.
    pub(crate) fn inline(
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
                field.ok_or_else(|| {
                    self.builder
                        .invalid(format!("the value has no field {index}"))
                })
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
            graph::Value::Closure(_) => Err(self
                .builder
                .unsupported("running a function that is defined inside another")),
            _ => Err(self
                .builder
                .unsupported("running a program with data types")),
        }
    }

    pub(crate) fn operand(&mut self, atom: &Atom) -> Result<Datum<'a>> {
        Ok(match atom {
            Atom::Var(var) => self.data.get(var).cloned().ok_or_else(|| {
                self.builder
                    .invalid(format!("`{}` is not defined", var.name()))
            })?,
            Atom::Constant(constant) => Datum::Tensor(self.constant(constant)?),
            Atom::Tuple(fields) => Datum::Tuple(self.operands(fields)?),
            Atom::Shape(extents) => Datum::Shape(
                extents
                    .iter()
                    .map(|extent| self.tir.poly(extent, 0))
                    .collect::<Result<_>>()?,
            ),
            Atom::Prim(value) => {
                Datum::Number(self.tir.expr(value, Part::SCALAR)?, value.dtype().element())
            }
            Atom::DType(dtype) => Datum::DType(*dtype),
            Atom::Global(name) => Datum::Function(name.clone()),
            Atom::Extern(name) => {
                return Err(self
                    .builder
                    .unsupported(format!("calling the external function `{name}`")));
            }
            Atom::Meta(..) => {
                return Err(self
                    .builder
                    .invalid("a meta reference is left")
                    .with_help("the pass ExpandMeta replaces it"));
            }
            Atom::Str(_) | Atom::None => Datum::Inert,
        })
    }

    pub(crate) fn operands(&mut self, atoms: &[Atom]) -> Result<Vec<Datum<'a>>> {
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
            return Err(error.with_setting(Setting::RandomConstants));
        };
        let number = self.tir.unit.constants.insert_full(constant.clone()).0 as u32;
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
        if self.program.writes_arguments {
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
                    self.builder
                        .invalid(format!("the call has no argument {argument} to overwrite"))
                })?);
                continue;
            }
            let Some((extents, dtype)) = ty
                .as_tensor()
                .and_then(|tensor| Some((tensor.dims.known()?, tensor.dtype)))
            else {
                return Err(self.builder.invalid(format!(
                    "a kernel's result must be a tensor of known shape, got {ty}"
                )));
            };
            let extents = extents
                .iter()
                .map(|extent| self.tir.poly(extent, 0))
                .collect::<Result<_>>()?;
            let array = self.new_array(extents, dtype, name)?;
            let result = self.unwritten_tensor(array);
            arguments.push(result.clone());
            results.push(result);
        }
        self.call_kernel(&call.kernel, Datum::Tuple(arguments).into_leaves())?;
        regroup(&call.result, &mut results.into_iter())
    }

    fn apply(&mut self, callee: &Atom, args: &[Atom]) -> Result<Datum<'a>> {
        let Datum::Function(name) = self.operand(callee)? else {
            return Err(self.builder.unsupported("calling a closure"));
        };
        let args = self.operands(args)?;
        self.call_function(name, args)
    }

    /// Calls a graph function or a kernel of the module.
    fn call_function(&mut self, name: Name, args: Vec<Datum<'a>>) -> Result<Datum<'a>> {
        let count = args.len();
        let arguments = Datum::Tuple(args);
        let Some(Func::Graph(function)) = self.program.module.get(&name) else {
            return self.call_kernel(&name, arguments.into_leaves());
        };
        let layouts = match arguments.layout() {
            Layout::Tuple(layouts) if layouts.len() == function.params.len() => layouts,
            _ => {
                return Err(self.builder.invalid(format!(
                    "`{name}` takes {} arguments, got {count}",
                    function.params.len(),
                )));
            }
        };
        let layout = self.result_layout(&name, function)?;
        let results = self.tir.allocate(
            &(layout.register_types().len() as i64 * i64::from(SLOT_BYTES)).into(),
            None,
            &name,
        );
        let registers = [self.tir.deeper()]
            .into_iter()
            .chain(self.registers_of(&arguments))
            .chain([results]);
        let registers = registers.map(|value| value.reg).collect();
        let callee = self.tir.callee(Instance {
            name,
            arguments: layouts,
        });
        self.builder.push(InstKind::Call(callee, registers));
        self.load_datum(&layout, results, 0)
    }

    /// A scalar, or a tensor of one element, as a condition.
    pub(crate) fn truth(&mut self, datum: &Datum<'a>) -> Result<Value<'a>> {
        let (value, dtype) = match datum {
            Datum::Number(value, dtype) => (*value, *dtype),
            Datum::Tensor(array)
                if array
                    .extents
                    .iter()
                    .all(|extent| extent.as_constant() == Some(1)) =>
            {
                (
                    self.builder
                        .read_scalar(array.address, 0, array.dtype.element()),
                    array.dtype,
                )
            }
            _ => {
                return Err(self.builder.invalid(format!(
                    "a condition must be a scalar, got {}",
                    datum.describe()
                )));
            }
        };
        Ok(numbers::cast(value, dtype, DType::BOOL))
    }

    /// The instructions of one arm of an `if`, its result, and the registers that hold that.
    fn arm(
        &mut self,
        function: &Function,
        body: &Body,
    ) -> Result<(Vec<lir::Inst>, Datum<'a>, Vec<Value<'a>>)> {
        // What an arm learns of sizes holds only there.
        let (symbols, mark) = (self.tir.vars.clone(), self.tir.checks.facts.mark());
        self.builder.open(false);
        let result = self.body(function, body)?;
        let registers = self.registers_of(&result);
        self.tir.vars = symbols;
        self.tir.checks.facts.forget_since(mark);
        Ok((self.builder.close(), result, registers))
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
        let (mut then, first, first_registers) = self.arm(function, then)?;
        let (mut otherwise, second, second_registers) = self.arm(function, otherwise)?;
        let layout = first.layout();
        if layout != second.layout() {
            return Err(self.builder.unsupported(format!(
                "an `if` that gives {} or {}",
                first.describe(),
                second.describe()
            )));
        }
        let merged: Vec<_> = layout
            .register_types()
            .into_iter()
            .map(|ty| builder.declare(ty))
            .collect();
        for (list, registers) in [
            (&mut then, first_registers),
            (&mut otherwise, second_registers),
        ] {
            list.extend(merged.iter().zip(registers).map(|(to, from)| lir::Inst {
                kind: InstKind::Set(to.reg, Op::Copy(from.reg)),
                span: builder.span(),
            }));
        }
        builder.push(InstKind::If {
            condition,
            then,
            otherwise,
        });
        self.assemble(&layout, &mut merged.into_iter())
    }
}

fn field_of<'a>(datum: &Datum<'a>, index: usize) -> Option<Datum<'a>> {
    match datum {
        Datum::Tuple(fields) => fields.get(index).cloned(),
        _ => None,
    }
}

/// Puts `leaves` back into the tuples of `ty`.
fn regroup<'a>(ty: &Type, leaves: &mut impl Iterator<Item = Datum<'a>>) -> Result<Datum<'a>> {
    match ty {
        Type::Tuple(fields) => {
            let fields = fields.iter().map(|field| regroup(field, leaves));
            fields.collect::<Result<_>>().map(Datum::Tuple)
        }
        _ => leaves
            .next()
            .ok_or_else(|| Diagnostic::bug(Span::NONE, format!("no value was made for a {ty}"))),
    }
}
