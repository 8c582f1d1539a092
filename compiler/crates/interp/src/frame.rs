//! The variables and buffers of one call, and how arguments bind them.

use super::Run;
use super::graph::Datum;
use super::memory::{Array, Pointer};
use super::stmt::Flow;
use tirlab_ir::tir::{Buffer, Expr, MatchBuffer, Param, PrimFunc, Var};
use tirlab_ir::{Map, Scalar};
use tirlab_source::{Diagnostic, Result, Span, unsupported};

#[derive(Clone)]
pub(super) enum Local {
    Scalar(Scalar),
    Vector(Vec<Scalar>),
    Pointer(Pointer),
}

/// A buffer with its layout worked out. Strides count elements.
#[derive(Clone)]
pub(super) struct View {
    pub(super) first: Pointer,
    pub(super) shape: Vec<i64>,
    pub(super) strides: Vec<i64>,
}

pub(super) struct Frame<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) locals: Map<Var, Local>,
    pub(super) views: Map<Buffer, View>,
}

pub(super) fn row_major(shape: &[i64]) -> Vec<i64> {
    let mut strides = vec![1i64; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

/// Each expression of a layout, with the number that it must equal and what to call it.
pub(super) type Expectations<'e> = Vec<(&'e Expr, i64, &'static str)>;

fn layout_of<'e>(buffer: &'e Buffer, view: &View, elem_offset: i64) -> Expectations<'e> {
    let extents = buffer
        .shape
        .iter()
        .zip(&view.shape)
        .map(|(expr, value)| (expr, *value, "an extent"));
    // The stride of a dimension with one element is never used, so only a symbol needs to hear of it.
    let strides = buffer.strides.iter().zip(&view.strides).zip(&view.shape);
    let strides = strides.filter(|((expr, _), extent)| **extent > 1 || expr.as_var().is_some());
    let offset = buffer
        .elem_offset
        .iter()
        .filter(|expr| expr.as_var().is_some());
    extents
        .chain(strides.map(|((expr, value), _)| (expr, *value, "a stride")))
        .chain(offset.map(|expr| (expr, elem_offset, "the offset")))
        .collect()
}

impl Run<'_> {
    /// Calls a TIR function, and gives what it returned.
    pub(super) fn call_kernel(
        &self,
        function: &PrimFunc,
        args: &[Datum],
    ) -> Result<Option<Scalar>> {
        if args.len() != function.params.len() {
            let message = format!(
                "the function takes {} arguments, got {}",
                function.params.len(),
                args.len()
            );
            return Err(Diagnostic::trap(Span::NONE, message));
        }
        let mut frame = Frame::new(self);
        let mut expected = Vec::new();
        for (param, arg) in function.params.iter().zip(args) {
            match (param, arg) {
                (Param::Scalar(var), Datum::Prim(value, dtype)) if var.dtype().is_number() => {
                    frame
                        .locals
                        .insert(var.clone(), Local::Scalar(value.cast(*dtype, var.dtype())));
                }
                (Param::Scalar(var), Datum::Array(Array { data, .. }) | Datum::Storage(data))
                    if var.dtype().is_handle() =>
                {
                    frame
                        .locals
                        .insert(var.clone(), Local::Pointer(data.clone()));
                }
                (Param::Buffer(buffer), Datum::Array(array))
                    if array.dtype == buffer.dtype && array.shape.len() == buffer.rank() =>
                {
                    let view = View {
                        first: array.data.clone(),
                        strides: row_major(&array.shape),
                        shape: array.shape.clone(),
                    };
                    let layout = layout_of(buffer, &view, 0);
                    frame.bind_symbols(&layout);
                    expected.push((buffer, layout));
                    frame
                        .locals
                        .insert(buffer.data.clone(), Local::Pointer(array.data.clone()));
                    frame.views.insert(buffer.clone(), view);
                }
                (Param::Buffer(_), Datum::Storage(_)) => {}
                _ => {
                    return Err(Diagnostic::trap(
                        Span::NONE,
                        format!(
                            "parameter `{}` cannot take {}",
                            param.name(),
                            arg.describe()
                        ),
                    ));
                }
            }
        }
        for (buffer, layout) in expected {
            frame.check_layout(&layout, &format!("`{}`", buffer.name))?;
        }
        // A call from TIR passes bare pointers, and the callee's own declaration gives them a shape.
        for (param, arg) in function.params.iter().zip(args) {
            if let (Param::Buffer(buffer), Datum::Storage(data)) = (param, arg) {
                frame
                    .locals
                    .insert(buffer.data.clone(), Local::Pointer(data.clone()));
                frame.declare(buffer)?;
            }
        }
        let elaborated = self.elaborated(function)?;
        let run_body = || match frame.stmt(elaborated.as_ref().unwrap_or(&function.body))? {
            Flow::Return(value) => Ok(value),
            _ => Ok(None),
        };
        self.call_within_budget(function, args, || self.nested(run_body))
    }
}

impl<'a> Frame<'a> {
    pub(super) fn new(run: &'a Run<'a>) -> Frame<'a> {
        Frame {
            run,
            locals: Map::default(),
            views: Map::default(),
        }
    }

    /// Binds each variable that stands alone and has no value yet, and lists those.
    pub(super) fn bind_symbols(&mut self, expected: &Expectations) -> Vec<Var> {
        let mut bound = Vec::new();
        for (expr, value, _) in expected {
            if let Some(var) = expr.as_var().filter(|var| !self.locals.contains_key(var)) {
                self.locals.insert(
                    var.clone(),
                    Local::Scalar(Scalar::Int(var.dtype().wrap(*value))),
                );
                bound.push(var.clone());
            }
        }
        bound
    }

    pub(super) fn check_layout(&mut self, expected: &Expectations, owner: &str) -> Result<()> {
        for (expr, actual, what) in expected {
            let wanted = self.int(expr)?;
            if wanted != *actual {
                let wanted = if expr.as_int().is_some() {
                    wanted.to_string()
                } else {
                    format!("{expr} = {wanted}")
                };
                return Err(Diagnostic::trap(
                    Span::NONE,
                    format!("{what} of {owner} is {actual}, but must be {wanted}"),
                ));
            }
        }
        Ok(())
    }

    /// Works out the layout of a buffer whose storage the caller provides. Free symbols mean a dense one.
    fn layout(&mut self, buffer: &Buffer) -> Result<(Vec<i64>, Vec<i64>, i64)> {
        if !buffer.dtype.is_runnable() {
            unsupported!(buffer.span, "running with a buffer of {}", buffer.dtype);
        }
        let shape = self.ints(&buffer.shape)?;
        let dense = row_major(&shape);
        let strides = buffer
            .strides
            .iter()
            .zip(&dense)
            .map(|(expr, value)| (expr, *value, "a stride"));
        self.bind_symbols(
            &strides
                .chain(
                    buffer
                        .elem_offset
                        .iter()
                        .map(|expr| (expr, 0, "the offset")),
                )
                .collect(),
        );
        let strides = if buffer.strides.is_empty() {
            dense
        } else {
            self.ints(&buffer.strides)?
        };
        let offset = buffer
            .elem_offset
            .as_ref()
            .map_or(Ok(0), |offset| self.int(offset))?;
        Ok((shape, strides, offset))
    }

    pub(super) fn declare(&mut self, buffer: &Buffer) -> Result<()> {
        let (shape, strides, offset) = self.layout(buffer)?;
        let first = self
            .pointer(&buffer.data.expr())?
            .plus(offset.saturating_mul(buffer.dtype.bytes() as i64));
        self.views.insert(
            buffer.clone(),
            View {
                first,
                shape,
                strides,
            },
        );
        Ok(())
    }

    pub(super) fn allocate(&mut self, buffer: &Buffer) -> Result<()> {
        let (mut shape, strides, offset) = self.layout(buffer)?;
        if (!buffer.strides.is_empty() || offset != 0) && shape.iter().all(|extent| *extent > 0) {
            let reaches = shape
                .iter()
                .zip(&strides)
                .map(|(extent, stride)| (extent - 1).saturating_mul(*stride));
            shape = vec![reaches.fold(offset, i64::saturating_add).saturating_add(1)];
        }
        let data = self
            .run
            .heap
            .allocate(buffer.dtype, &shape)
            .map_err(|error| error.or_at(buffer.span))?;
        self.locals
            .insert(buffer.data.clone(), Local::Pointer(data));
        self.declare(buffer)
    }

    pub(super) fn release(&mut self, buffer: &Buffer) {
        self.views.remove(buffer);
        self.locals.remove(&buffer.data);
    }

    /// Binds a `T.match_buffer`, and lists the symbols that it gave a value.
    pub(super) fn match_buffer(&mut self, matched: &MatchBuffer) -> Result<Vec<Var>> {
        let (buffer, source) = (&matched.buffer, &matched.source.buffer);
        let whole = self.view(source)?.clone();
        let (mut shape, mut offset) = (Vec::new(), 0i64);
        for ((range, extent), stride) in matched
            .source
            .ranges
            .iter()
            .zip(&whole.shape)
            .zip(&whole.strides)
        {
            let (min, length) = (self.int(&range.min)?, self.int(&range.extent)?);
            if min < 0 || length < 0 || min.saturating_add(length) > *extent {
                let message = format!(
                    "the region {min}:{} is outside `{}`, whose extent is {extent}",
                    min.saturating_add(length),
                    source.name
                );
                return Err(Diagnostic::trap(buffer.span, message));
            }
            offset = offset.saturating_add(min.saturating_mul(*stride));
            shape.push(length);
        }
        let dropped = shape.len().saturating_sub(buffer.rank());
        let size = source.dtype.bytes() as i64;
        let first = whole.first.plus(offset.saturating_mul(size));
        let view = View {
            first,
            shape: shape.split_off(dropped),
            strides: whole.strides[dropped..].to_vec(),
        };
        let elem_offset = offset.saturating_add(
            source
                .elem_offset
                .as_ref()
                .map_or(Ok(0), |offset| self.int(offset))?,
        );
        let layout = layout_of(buffer, &view, elem_offset);
        let bound = self.bind_symbols(&layout);
        self.check_layout(&layout, &format!("`{}`", buffer.name))?;
        let declared_offset = buffer
            .elem_offset
            .as_ref()
            .map_or(Ok(0), |offset| self.int(offset))?;
        self.locals.insert(
            buffer.data.clone(),
            Local::Pointer(view.first.plus(declared_offset.saturating_mul(-size))),
        );
        self.views.insert(buffer.clone(), view);
        Ok(bound)
    }

    pub(super) fn view(&self, buffer: &Buffer) -> Result<&View> {
        self.views.get(buffer).ok_or_else(|| {
            Diagnostic::invalid(
                Span::NONE,
                format!("buffer `{}` is not defined here", buffer.name),
            )
        })
    }
}
