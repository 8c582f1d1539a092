//! What parses, checks and prints but does not run: vendors' intrinsics, packed and external calls, targets.

use super::assignment::emit_bind;
use super::buffers::buffer_of;
use crate::script::closure::Closure;
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_ir::tir::{Callee, Expr, ExprKind, Var};
use tirlab_ir::{Attr, DType, Name};
use tirlab_source::{Diagnostic, Result};

/// The starts of names whose families are too large, and change too often, to list.
const FAMILIES: &[&str] = &[
    "tvm_",
    "ptx_",
    "ptx.",
    "cuda.",
    "cuda_",
    "nki.",
    "nki_",
    "nvshmem",
    "metal.",
    "webgpu.",
    "simdgroup_",
    "mma_",
    "anylist_",
    "call_",
    "TVMBackend",
    "dma_",
    "texture2d_",
];

const NAMES: &[&str] = &[
    "call_extern",
    "call_pure_extern",
    "call_packed",
    "call_cpacked",
    "call_intrin",
    "call_llvm_intrin",
    "Call",
    "type_annotation",
    "isnullptr",
    "handle_add_byte_offset",
    "ptr_byte_offset",
    "lookup_param",
    "llvm_lookup_intrinsic_id",
    "undef",
    "vscale",
    "get_active_lane_mask",
    "get_vscale_expr",
    "dp4a",
    "prefetch",
    "print_buffer",
    "create_barriers",
    "start_profile_intrinsic",
    "end_profile_intrinsic",
    "make_filled_simdgroup_matrix",
    "thread_return",
    "device_entry",
    "hint",
    "trace",
    "vectorlow",
    "vectorhigh",
    "vectorcombine",
];

/// They give a GPU thread's position, one value for each extent.
const POSITIONS: &[&str] = &[
    "cta_id",
    "cta_id_in_cluster",
    "cta_id_in_pair",
    "cluster_id",
    "thread_id",
    "thread_id_in_wg",
    "warp_id",
    "warp_id_in_wg",
    "warpgroup_id",
    "lane_id",
];

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_family(
        "T",
        NAMES.iter().copied(),
        "A call that can be shown but not run.",
        call,
    );
    dialects.register_family(
        "T",
        POSITIONS.iter().copied(),
        "A GPU thread's position.",
        position,
    );
    dialects.register_family(
        "T",
        ["target", "iter_var", "Range"],
        "A value that is kept and printed again.",
        |_, call| call.carried(),
    );
    let layouts = ["TileLayout", "ComposeLayout", "SwizzleLayout"];
    dialects.register_family(
        "T",
        layouts,
        "How a GPU buffer is spread over threads. It is not kept.",
        |parser, call| {
            parser.report(Diagnostic::warning(
                call.span,
                "this layout is not kept: the buffer is dense and row-major",
            ));
            Ok(Value::None)
        },
    );
    dialects.register_alias("T.TensorMap", "T.handle");
    dialects.register_alias("tvm.target.Target", "T.target");
    dialects.register_function(
        "T.index_map",
        "A mapping of indices, from a lambda.",
        |parser, call| {
            let [mapping, ..] = call.bind(1, ["mapping", "inverse_index_map", "index_dtype"])?;
            Ok(index_map(parser, &mapping)?.into())
        },
    );
    dialects.register_method("Buffer", "access_ptr", access_pointer);
}

/// Applies a lambda to int64 variables.
pub(in crate::script) fn index_map(parser: &mut Parser<'_>, mapping: &Operand) -> Result<Attr> {
    let closure = mapping
        .value
        .as_object::<Closure>()
        .ok_or_else(|| mapping.expected("a lambda"))?;
    let params: Vec<_> = closure
        .parameter_names()
        .map(|name| Var::new(name.clone(), DType::I64))
        .collect();
    let indices = params
        .iter()
        .map(|param| Operand::new(param.expr(), mapping.span))
        .collect();
    let results = Operand::new(
        parser.call(mapping, Arguments::new(indices, mapping.span))?,
        mapping.span,
    );
    let results = results
        .one_or_items()
        .into_iter()
        .map(|result| Ok(result.index()?.cast(DType::I64)));
    Ok(Attr::IndexMap {
        params,
        results: results.collect::<Result<_>>()?,
    })
}

pub(super) fn make(name: &str, args: Vec<Expr>, keywords: Vec<Name>, dtype: DType) -> Expr {
    Expr::new(
        ExprKind::Call {
            callee: Callee::Opaque {
                name: name.into(),
                keywords,
            },
            args,
        },
        dtype,
    )
}

/// Any value, as an argument of such a call.
pub(super) fn argument(operand: &Operand) -> Result<Expr> {
    let verbatim = |text: String| Expr::new(ExprKind::Verbatim(text.into()), DType::HANDLE);
    Ok(match &operand.value {
        Value::Buffer(buffer) => buffer.data.expr(),
        Value::Region(region) => operand.expr().unwrap_or_else(|_| region.buffer.data.expr()),
        Value::Tuple(_) => make(
            "tvm_tuple",
            operand
                .items()?
                .iter()
                .map(argument)
                .collect::<Result<_>>()?,
            Vec::new(),
            DType::HANDLE,
        ),
        Value::Path(_) if let Ok(dtype) = operand.dtype() => Expr::string(dtype.to_string()),
        Value::None | Value::Path(_) | Value::Attr(_) | Value::Dict(_) => {
            verbatim(operand.attr()?.to_string())
        }
        _ => operand.expr()?,
    })
}

pub(super) fn call(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let name = call.member();
    if !NAMES.contains(&name)
        && !POSITIONS.contains(&name)
        && !FAMILIES.iter().any(|start| name.starts_with(start))
    {
        return Err(parser.unknown_function(&call));
    }
    let operands = call
        .positional
        .iter()
        .chain(call.keywords.iter().map(|(_, operand)| operand));
    let args = operands.map(argument).collect::<Result<Vec<_>>>()?;
    if let Some(operation) = super::gpu::operation(&call, &args) {
        return Ok(operation.at(call.span).into());
    }
    let keywords = call
        .keywords
        .iter()
        .map(|(keyword, _)| keyword.clone())
        .collect();
    let dtype = result_type(&call, &args);
    Ok(make(name, args, keywords, dtype).at(call.span).into())
}

fn result_type(call: &Arguments, args: &[Expr]) -> DType {
    if let Some((_, dtype)) = call
        .keywords
        .iter()
        .find(|(keyword, _)| &**keyword == "dtype")
    {
        // A GPU intrinsic may name a register format that is no data type.
        return dtype.dtype_or(DType::VOID).unwrap_or(DType::I32);
    }
    let stated = |index: usize| {
        call.positional
            .get(index)
            .and_then(|operand| operand.dtype().ok())
    };
    let like = |index: usize| args.get(index).map(Expr::dtype);
    let found = match call.member() {
        "isnullptr" => Some(DType::BOOL),
        "tvm_struct_get" => stated(3),
        "tvm_thread_invariant" => like(0),
        name if name.starts_with("tvm_warp_shuffle") => like(1),
        "tvm_warp_activemask" => Some(DType::U32),
        name if name.starts_with("tvm_stack_") => Some(DType::HANDLE),
        "tvm_access_ptr"
        | "tvm_tuple"
        | "tvm_context_id"
        | "handle_add_byte_offset"
        | "ptr_byte_offset"
        | "lookup_param"
        | "anylist_getitem"
        | "TVMBackendAllocWorkspace" => Some(DType::HANDLE),
        name if name.contains("packed") => None,
        _ => stated(0),
    };
    found.unwrap_or(DType::I32)
}

fn position(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let extents = call
        .positional
        .first()
        .map(Operand::one_or_items)
        .unwrap_or_default();
    if extents.len() < 2 {
        return self::call(parser, call);
    }
    let mut values = Vec::new();
    for (index, extent) in extents.into_iter().enumerate() {
        let one = Arguments {
            name: call.name.clone(),
            ..Arguments::new(vec![extent], call.span)
        };
        let one = Operand::new(self::call(parser, one)?, call.span);
        values.push(
            emit_bind(
                parser,
                Var::new(call.target(index, "id"), DType::I32),
                &one,
                call.span,
            )?
            .into(),
        );
    }
    Ok(Value::tuple(values))
}

fn access_pointer(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [buffer, mask, _, _, offset, extent] = call.bind(
        2,
        [
            "self",
            "access_mask",
            "ptr_type",
            "content_lanes",
            "offset",
            "extent",
        ],
    )?;
    let buffer = buffer_of(&buffer)?;
    let mask = match &mask.value {
        Value::Str(letters) => {
            i32::from(letters.contains('r')) + 2 * i32::from(letters.contains('w'))
        }
        _ => mask.int()? as i32,
    };
    let offset = offset.given().map_or(Ok(Expr::i32(0)), Operand::index)?;
    let whole = || {
        buffer
            .shape
            .iter()
            .fold(Expr::i32(1), |size, extent| size * extent)
            - &offset
    };
    let extent = extent.given().map_or_else(|| Ok(whole()), Operand::index)?;
    let element = make(
        "type_annotation",
        vec![Expr::string(buffer.dtype.to_string())],
        Vec::new(),
        buffer.dtype,
    );
    let start = buffer
        .elem_offset
        .iter()
        .fold(offset.clone(), |start, first| first + start);
    let args = vec![element, buffer.data.expr(), start, extent, Expr::i32(mask)];
    Ok(make("tvm_access_ptr", args, Vec::new(), DType::HANDLE).into())
}
