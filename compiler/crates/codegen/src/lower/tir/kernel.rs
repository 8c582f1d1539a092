//! TIR functions, and calls to them.
//!
//! A kernel takes the call depth; for each parameter its value or address, and after an address its size in
//! bytes unless that is literal; then its symbolic sizes; and last where to store its result, if it has one.

use super::extents::{Extent, LARGEST_SYMBOL};
use super::index::is_index_type;
use super::memory::Pointer;
use super::{Bound, TirLowerer};
use crate::lir::{FunctionKind, InstKind, Type};
use crate::lower::bounds::Poly;
use crate::lower::part::Part;
use crate::lower::value::Value;
use crate::lower::{Instance, Unit, numbers};
use tirlab_ir::tir::{Buffer, Callee, Expr, ExprKind, Param, PrimFunc, Var};
use tirlab_ir::{DType, Func, Name};
use tirlab_source::Result;

/// The size of a dense parameter whose shape is literal.
fn literal_bytes(buffer: &Buffer) -> Option<i64> {
    if !buffer.is_dense() {
        return None;
    }
    let mut extents = buffer
        .shape
        .iter()
        .map(|extent| extent.as_int().filter(|extent| *extent >= 0));
    extents.try_fold(buffer.dtype.bytes() as i64, |bytes, extent| {
        bytes.checked_mul(extent?)
    })
}

fn scalar_params(kernel: &PrimFunc) -> impl Iterator<Item = &Var> {
    kernel.params.iter().filter_map(|param| {
        if let Param::Scalar(var) = param {
            Some(var)
        } else {
            None
        }
    })
}

/// The symbolic sizes that are not also parameters.
fn hidden_params(kernel: &PrimFunc) -> Vec<Var> {
    kernel
        .symbols()
        .into_iter()
        .filter(|symbol| !scalar_params(kernel).any(|param| param == symbol))
        .collect()
}

/// An argument of a kernel.
pub(crate) enum Argument<'a> {
    Memory { address: Value<'a>, bytes: Poly },
    Number(Value<'a>),
}

impl<'a> TirLowerer<'a> {
    pub(crate) fn kernel(mut self, kernel: &PrimFunc) -> Result<Unit> {
        self.call_depth = self.param(Type::I64);
        let is_noalias = kernel.attrs.flag(PrimFunc::NO_ALIAS);
        let mut dense = Vec::new();
        for (param, index) in kernel.params.iter().zip(0..) {
            let (var, literal) = match param {
                Param::Buffer(buffer) => (&buffer.data, literal_bytes(buffer)),
                Param::Scalar(var) if var.dtype().is_handle() => (var, None),
                Param::Scalar(var) => {
                    let value = self.param(self.scalar_type(var.dtype())?);
                    self.bind_number(var, value);
                    continue;
                }
            };
            let base = self.param(Type::PTR);
            let size = literal.map_or_else(|| self.size_param(i64::MAX), Poly::from);
            let pointer = Pointer {
                base,
                offset: Poly::default(),
                size,
                class: if is_noalias { u32::MAX - index } else { 0 },
            };
            if let Some(buffer) = param.as_buffer()
                && literal.is_none()
                && buffer.is_dense()
            {
                dense.push((buffer, pointer.clone()));
            }
            self.memory
                .param_pointers
                .insert(index as usize, pointer.clone());
            self.vars.insert(var.clone(), Bound::Pointer(pointer));
        }
        for symbol in hidden_params(kernel) {
            let size = self.size_param(LARGEST_SYMBOL);
            self.vars.insert(symbol, Bound::Index(size));
        }
        if !kernel.returns.is_void() {
            self.result = Some(self.param(Type::PTR));
        }
        for buffer in kernel.buffers() {
            self.declare(buffer)?;
        }
        // Proofs need the size in terms of the shape, which is checked here against the size that was passed.
        for (buffer, pointer) in dense {
            let layout = self.layout(buffer)?;
            let size = self
                .checks
                .checked_size(&layout.shape, buffer.dtype.bytes(), &buffer.name);
            self.checks.check_room(&size, &pointer.size, &buffer.name);
            self.vars.insert(
                buffer.data.clone(),
                Bound::Pointer(Pointer { size, ..pointer }),
            );
        }
        self.memory
            .promoted
            .plan(&kernel.body, self.program.register_lanes);
        self.scope(&kernel.body)?;
        self.release_frame();
        let bytes = kernel.buffers().try_fold(0u64, |sum, buffer| {
            sum.checked_add(literal_bytes(buffer)? as u64)
        });
        Ok(self.finish(FunctionKind::Kernel, bytes))
    }

    pub(crate) fn scalar_type(&self, dtype: DType) -> Result<Type> {
        if !dtype.is_runnable() || dtype.is_vector() {
            return Err(self.builder.unsupported(format!(
                "passing a value of type {dtype} to or from a function"
            )));
        }
        Ok(numbers::register_type(dtype))
    }

    fn size_param(&mut self, largest: i64) -> Poly {
        let size = self.param(Type::I64);
        self.checks.facts.restrict(size.reg, 0, largest.into());
        size.reg.into()
    }

    fn bind_number(&mut self, var: &Var, value: Value<'a>) {
        let bound = match is_index_type(var.dtype()) {
            true => Bound::Index(self.checks.atom_of(value, var.dtype())),
            false => Bound::Lanes(vec![(Part::SCALAR, value)]),
        };
        self.vars.insert(var.clone(), bound);
    }

    pub(crate) fn find_kernel(&self, name: &Name, arguments: usize) -> Result<&'a PrimFunc> {
        match self.program.module.get(name) {
            Some(Func::Prim(kernel)) if kernel.params.len() == arguments => Ok(kernel),
            Some(Func::Prim(kernel)) => Err(self.builder.invalid(format!(
                "`{name}` takes {} arguments, got {arguments}",
                kernel.params.len()
            ))),
            _ => Err(self
                .builder
                .invalid(format!("the module has no TIR function `{name}`"))),
        }
    }

    /// Calls a kernel from another, which passes a buffer as its address.
    pub(crate) fn call_from_kernel(
        &mut self,
        name: &Name,
        args: &[Expr],
    ) -> Result<Option<Value<'a>>> {
        let kernel = self.find_kernel(name, args.len())?;
        if self.checks.abandon_speculation() {
            return Ok(Some(
                self.builder.int(0, numbers::register_type(kernel.returns)),
            ));
        }
        let mut arguments = Vec::new();
        for (param, arg) in kernel.params.iter().zip(args) {
            arguments.push(match param {
                Param::Scalar(var) if !var.dtype().is_handle() => {
                    self.scalar_type(var.dtype())?;
                    Argument::Number(numbers::cast(
                        self.expr(arg, Part::SCALAR)?,
                        arg.dtype(),
                        var.dtype(),
                    ))
                }
                _ => {
                    let pointer = self.pointer(arg)?;
                    Argument::Memory {
                        address: pointer.base.offset(self.builder.emit(&pointer.offset)),
                        bytes: pointer.size,
                    }
                }
            });
        }
        let mut result = None;
        if !kernel.returns.is_void() {
            let offset = self.memory.frame.reserve(size_of::<u64>() as i64);
            result = Some(self.memory.frame.base.offset(self.builder.i64(offset)));
        }
        self.emit_call(name, kernel, arguments, &[], result)
    }

    pub(crate) fn emit_call(
        &mut self,
        name: &Name,
        kernel: &PrimFunc,
        arguments: Vec<Argument<'a>>,
        extents: &[Extent],
        result: Option<Value<'a>>,
    ) -> Result<Option<Value<'a>>> {
        // The callee's variables may be the caller's too, with other values.
        let hidden = hidden_params(kernel);
        let shadowed: Vec<_> = scalar_params(kernel)
            .chain(&hidden)
            .map(|var| (var, self.vars.remove(var)))
            .collect();
        let mut registers = vec![self.deeper()];
        for (param, argument) in kernel.params.iter().zip(arguments) {
            match (argument, param) {
                (Argument::Number(value), Param::Scalar(var)) => {
                    self.bind_number(var, value);
                    registers.push(value);
                }
                (Argument::Number(value), Param::Buffer(_)) => registers.push(value),
                (Argument::Memory { address, bytes }, _) => {
                    registers.push(address);
                    match param.as_buffer().and_then(literal_bytes) {
                        Some(needed) if extents.is_empty() => {
                            self.checks.check_room(&needed.into(), &bytes, param.name())
                        }
                        Some(_) => {}
                        None => registers.push(self.builder.emit(&bytes)),
                    }
                }
            }
        }
        for offset in kernel
            .buffers()
            .filter_map(|buffer| buffer.elem_offset.as_ref()?.as_var())
        {
            self.vars
                .entry(offset.clone())
                .or_insert(Bound::Index(Poly::default()));
        }
        self.match_extents(extents)?;
        for symbol in &hidden {
            let value = self.poly(&symbol.expr(), 0)?;
            registers.push(self.builder.emit(&value));
        }
        for (var, outer) in shadowed {
            self.vars.remove(var);
            self.vars.extend(outer.map(|outer| (var.clone(), outer)));
        }
        if let Some(result) = result {
            let zero = self.builder.int(0, self.scalar_type(kernel.returns)?);
            self.builder.write_scalar(result, 0, kernel.returns, zero);
            registers.push(result);
        }
        let callee = self.callee(Instance {
            name: name.clone(),
            arguments: Vec::new(),
        });
        self.builder.push(InstKind::Call(
            callee,
            registers.iter().map(|value| value.reg).collect(),
        ));
        self.memory.versions.change_all();
        Ok(result.map(|result| self.builder.read_scalar(result, 0, kernel.returns)))
    }

    /// Lowers `T.call_extern` of a function that the backend provides, and refuses every other opaque call.
    pub(crate) fn call_extern(&mut self, call: &Expr) -> Result<Option<Value<'a>>> {
        let Some(("call_extern", [name, args @ ..])) = as_opaque(call) else {
            return Err(self.not_runnable(call));
        };
        let name = match name.kind() {
            ExprKind::Str(name) if self.program.options.externs.contains(name) => name.clone(),
            _ => {
                return Err(self
                    .builder
                    .unsupported(format!("calling the external function {name}")));
            }
        };
        let ty = if call.dtype().is_void() {
            None
        } else {
            Some(self.scalar_type(call.dtype())?)
        };
        if self.checks.abandon_speculation() {
            return Ok(ty.map(|ty| self.builder.int(0, ty)));
        }
        let args = args
            .iter()
            .map(|arg| Ok(self.extern_argument(arg)?.reg))
            .collect::<Result<_>>()?;
        let result = ty.map(|ty| self.builder.declare(ty));
        self.builder.push(InstKind::Extern {
            name,
            args,
            result: result.map(|result| result.reg),
        });
        self.memory.versions.change_all();
        Ok(result.map(|result| numbers::normalize(result, call.dtype())))
    }

    fn extern_argument(&mut self, arg: &Expr) -> Result<Value<'a>> {
        if let Some(("tvm_access_ptr", [element, data, offset, ..])) = as_opaque(arg) {
            let (offset, bytes) = (self.poly(offset, 0)?, element.dtype().bytes() as i64);
            return Ok(self
                .extern_argument(data)?
                .offset(self.builder.emit(&offset) * bytes));
        }
        if !arg.dtype().is_handle() {
            return self.expr(arg, Part::SCALAR);
        }
        let pointer = self.pointer(arg)?;
        Ok(pointer.base.offset(self.builder.emit(&pointer.offset)))
    }
}

fn as_opaque(expr: &Expr) -> Option<(&str, &[Expr])> {
    match expr.kind() {
        ExprKind::Call {
            callee: Callee::Opaque { name, .. },
            args,
        } => Some((name, args)),
        _ => None,
    }
}
