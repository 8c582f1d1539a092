//! Calls that compute no tensor of their own: shapes, storage, markers, and calls that leave the module.

use super::prelude::*;
use crate::context::extents;
use tirlab_ir::graph::TensorType;

pub(super) fn define(t: &mut Table) {
    t.family("Shapes as values, and storage");
    t.builtin("shape_of", "expr", "The shape of a tensor.", |c| {
        Ok(Type::Shape(Dims::Known(c.tensor(0)?.shape.clone())))
    });
    t.builtin(
        "shape_to_tensor",
        "expr",
        "A shape as an int64 vector.",
        |c| {
            Ok(Type::tensor(
                vec![Expr::i64(c.shape(0)?.len() as i64)],
                DType::I64,
            ))
        },
    );
    t.builtin(
        "tensor_to_shape",
        "expr",
        "A vector of integers as a shape.",
        |c| {
            let rank = c
                .ranked(0, 1)?
                .count()
                .as_int()
                .and_then(|rank| usize::try_from(rank).ok());
            Ok(Type::Shape(
                rank.filter(|rank| *rank <= tirlab_source::limits::RANK)
                    .map_or(Dims::Unknown, Dims::Rank),
            ))
        },
    );
    t.builtin(
        "assert_op",
        "condition, *format_args; format=''",
        "Traps with `format` unless the condition holds.",
        |c| {
            let dtype = c.array(0)?.dtype;
            ensure!(
                c,
                dtype.is_bool() || dtype.is_void(),
                "needs a bool for its condition, got {}",
                c.types[0]
            );
            Ok(Type::UNIT)
        },
    )
    .pure = false;
    let alloc = "shape: shape, dtype: dtype, runtime_device_index, storage_scope=None";
    t.builtin(
        "builtin.alloc_tensor",
        alloc,
        "A tensor whose elements are not yet written.",
        |c| allocated(c, 0),
    );
    let alloc = "size: shape, virtual_device_index, storage_scope, dtype: dtype";
    t.builtin(
        "memory.alloc_storage",
        alloc,
        "Storage of `size` bytes.",
        |_| Ok(Type::Any),
    );
    let place = "storage, offset, shape: shape, dtype: dtype, runtime_device_ind=None";
    t.builtin(
        "memory.alloc_tensor",
        place,
        "A tensor at an offset in a storage.",
        |c| allocated(c, 2),
    );
    t.builtin(
        "memory.kill_storage",
        "storage",
        "Marks the last use of a storage.",
        |_| Ok(Type::UNIT),
    )
    .pure = false;
    t.builtin(
        "memory.kill_tensor",
        "tensor",
        "Marks the last use of a tensor.",
        |_| Ok(Type::UNIT),
    )
    .pure = false;
    let alloc = "shape: shape, runtime_device_index, dtype: dtype, storage_scope=None";
    t.expansion(
        "vm.alloc_storage",
        alloc,
        "The same as `memory.alloc_storage`.",
        |c, b| {
            b.call(
                "memory.alloc_storage",
                &[&c.arg(0), &c.arg(1), &Atom::Str("global".into()), &c.arg(2)],
            )
        },
    );
    t.expansion(
        "vm.alloc_tensor",
        place,
        "The same as `memory.alloc_tensor`.",
        |c, b| b.op("memory.alloc_tensor", c.call.args.clone(), Attrs::new()),
    );
    t.expansion(
        "vm.kill_object",
        "obj",
        "Marks the last use of a value.",
        |_, _| Ok(Atom::UNIT),
    );
    t.expansion("null_value", "", "No value.", |_, _| Ok(Atom::None));
    let view = "data, shape: shape=None, dtype: dtype=None, relative_byte_offset=None";
    t.builtin(
        "memory.view",
        view,
        "The same bytes under another shape, type or offset. It runs if it has a shape, a type and no offset.",
        |c| {
            let x = c.tensor(0)?;
            let given = |index: usize| {
                c.has(index) && c.types[index] != Type::UNIT && c.types[index] != Type::Any
            };
            let dtype = if let Atom::DType(dtype) = c.arg(2) {
                dtype
            } else {
                x.dtype
            };
            let dtype = if c.arg(2).as_var().is_some() && c.types[2] != Type::UNIT {
                DType::VOID
            } else {
                dtype
            };
            Ok(Type::tensor(
                if given(1) && c.arg(1) != Atom::Shape(Vec::new()) {
                    c.shape(1)?
                } else {
                    x.shape.clone()
                },
                dtype,
            ))
        },
    );

    t.family("Markers, which give their operand back");
    for (name, signature) in [
        ("builtin.stop_lift_params", "x"),
        ("memory.ensure_zero_offset", "data"),
        ("grad.no_grad", "input"),
        ("grad.start_checkpoint", "input"),
        ("grad.end_checkpoint", "input"),
        ("to_vdevice", "data; dst_vdevice"),
        ("hint_on_device", "data; dst_vdevice, memory_scope='global'"),
    ] {
        t.expansion(name, signature, "Guides one of TVM's passes.", |c, _| {
            Ok(c.arg(0))
        });
    }

    t.family("Calls that are typed but do not run");
    for (name, signature, pure) in [
        (
            "call_packed",
            "func: function, *args; ty_args: types=None",
            false,
        ),
        (
            "call_pure_packed",
            "func: function, *args; ty_args: types=None",
            true,
        ),
        (
            "call_inplace_packed",
            "func: function, *args; inplace_indices, ty_args: types=None",
            true,
        ),
        (
            "call_dps_packed",
            "func: function, args; out_ty: types=None",
            true,
        ),
        ("call_py_func", "func_name, args; out_ty: types=None", false),
        (
            "call_builtin_with_ctx",
            "func: function, args; ty_args: types=None",
            false,
        ),
        (
            "invoke_closure",
            "closure, args; ty_args: types=None",
            false,
        ),
        (
            "invoke_pure_closure",
            "closure, args; ty_args: types=None",
            true,
        ),
    ] {
        t.typed(
            name,
            signature,
            "Calls a function outside the module. The call states its result.",
            move |c| {
                Ok(match &c.call.type_args[..] {
                    [] if name == "call_builtin_with_ctx" => Type::UNIT,
                    [] => Type::Any,
                    [only] => only.clone(),
                    several => Type::Tuple(several.to_vec()),
                })
            },
        )
        .pure = pure;
    }
    t.typed(
        "make_closure",
        "func, args",
        "A function with some of its arguments.",
        |_| Ok(Type::Any),
    );
    t.typed(
        "vm.call_tir_dyn",
        "func, args",
        "Calls a kernel with a trailing shape.",
        |_| Ok(Type::UNIT),
    )
    .pure = false;
    t.typed(
        "print",
        "*values; format=''",
        "Prints its operands.",
        |_| Ok(Type::UNIT),
    )
    .pure = false;
    let pool = "output_grad, data; pool_size=1, strides=1, padding=0, dilation=1, ceil_mode=False, \
                count_include_pad=False, layout='NCHW', out_layout=None";
    for (name, signature) in [
        ("grad.avg_pool2d_backward", pool),
        ("grad.max_pool2d_backward", pool),
        ("grad.take_backward", "output_grad, x, indices; axis=None"),
        (
            "grad.nll_loss_backward",
            "output_grad, predictions, targets, weights=None; reduction='mean', ignore_index=-100",
        ),
    ] {
        t.typed(
            name,
            signature,
            "A gradient, in the shape of the second operand.",
            |c| Ok(c.tensor(1)?.ty()),
        );
    }
    for (name, signature) in [
        ("ccl.allreduce", "x; op_type='sum', in_group=True"),
        ("ccl.broadcast_from_worker0", "x"),
    ] {
        t.typed(name, signature, "Shares a tensor among workers.", |c| {
            Ok(c.tensor(0)?.ty())
        });
    }
    t.typed(
        "ccl.allgather",
        "x; num_workers, in_group=True",
        "Joins the workers' tensors along axis 0.",
        |c| {
            let x = c.tensor(0)?;
            let axis = c.position(0, x.rank())?;
            Ok(Type::tensor(
                replaced(&x.shape, axis, &x.shape[axis] * c.positive("num_workers")?),
                x.dtype,
            ))
        },
    );
    t.typed(
        "ccl.scatter_from_worker0",
        "x; num_workers, axis=0",
        "Gives each worker one part of an axis.",
        |c| {
            let x = c.tensor(0)?;
            let axis = c.axis("axis", x.rank())?;
            Ok(Type::tensor(
                replaced(&x.shape, axis, &x.shape[axis] / c.positive("num_workers")?),
                x.dtype,
            ))
        },
    );
}

fn allocated(c: &Context, shape: usize) -> Result<Type> {
    let dtype = if let Atom::DType(dtype) = c.arg(shape + 1) {
        dtype
    } else {
        DType::VOID
    };
    Ok(TensorType::new(c.shape(shape).map_or(Dims::Unknown, Dims::Known), dtype).into())
}

impl Builder {
    /// Binds a new symbolic size to each of the `count` elements of a vector.
    pub fn bind_sizes(&mut self, vector: &Atom, count: usize) -> Result<Vec<Expr>> {
        let (shape, sizes) = (
            self.call("tensor_to_shape", &[vector])?,
            extents(&Dims::Rank(count), 0),
        );
        self.emit(Value::MatchCast(
            shape,
            Type::Shape(Dims::Known(sizes.clone())),
        ))?;
        Ok(sizes)
    }
}
