//! `tir.ir_builder`, with which `te.extern` and tensor intrinsics write their statements.

use std::cell::RefCell;

use tirlab_ir::DType;
use tirlab_ir::tir::{
    Buffer, BufferDecl, Expr, Loop, LoopKind, Param, PrimFunc, Stmt, StmtKind, Var,
};
use tirlab_source::{Result, Span, bail, limits};

use super::compute::name_or;
use super::tensor::shape_of;
use crate::script::parser::too_deep;
use crate::script::{Arguments, Dialects, Operand, Operator, Parser, Value, program, tir};

const BUILDER: &str = "IRBuilder";
const SCOPE: &str = "IRBuilder scope";
const POINTER: &str = "BufferVar";
const STATEMENT: &str = "Stmt";

/// The statements so far of each open scope, outermost first.
struct Builder(RefCell<Vec<Vec<Stmt>>>);

#[derive(Clone)]
enum Header {
    For(Loop),
    While(Expr),
    If(Expr),
    Else,
}

/// What `with` enters.
struct Scope {
    builder: Operand,
    header: Header,
    span: Span,
}

/// A buffer whose stores go to `builder`.
struct Pointer {
    builder: Operand,
    buffer: Buffer,
}

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function("T.ir_builder.create", "", |parser, _| {
        Ok(parser.mutable(BUILDER, Builder(RefCell::new(vec![Vec::new()]))))
    });
    dialects.register_function("T.PrimFunc", "", prim_func);
    dialects.register_method(BUILDER, "emit", |parser, call| {
        let [builder, statement] = call.bind(2, ["self", "stmt"])?;
        emit(parser, &builder, statement_of(&statement)?)
    });
    dialects.register_query(BUILDER, "get", |_, call| {
        match &scopes(&call.positional[0])?.borrow()[..] {
            [all] => Ok(Value::object(STATEMENT, Stmt::seq(all.iter().cloned()))),
            _ => bail!(call.span, "`get` stands inside one of the builder's scopes"),
        }
    });
    dialects.register_query(BUILDER, "for_range", for_range);
    for name in ["if_scope", "while_loop"] {
        dialects.register_query(BUILDER, name, |_, call| {
            let condition = call.bind(2, ["self", "cond"])?[1].condition()?;
            let header = if call.name() == "if_scope" {
                Header::If
            } else {
                Header::While
            };
            scope(&call, header(condition))
        });
    }
    dialects.register_query(BUILDER, "else_scope", |_, call| scope(&call, Header::Else));
    dialects.register_method(SCOPE, "__enter__", enter);
    dialects.register_method(SCOPE, "__exit__", exit);
    dialects.register_query(BUILDER, "buffer_ptr", |_, call| {
        let [builder, buffer] = call.bind(2, ["self", "buf"])?;
        match buffer.value {
            Value::Buffer(buffer) => pointer(builder, buffer),
            _ => Err(buffer.expected("a buffer")),
        }
    });
    dialects.register_method(BUILDER, "allocate", allocate);
    dialects.register_operator(POINTER, Operator::Index, 0, |_, _, operands, _| {
        let (pointer, indices) = access(&operands[0], &operands[1])?;
        Ok(pointer.buffer.at(indices).into())
    });
    dialects.register_method(POINTER, "__setitem__", |parser, call| {
        let [pointer, index, value] = call.bind(3, ["self", "index", "value"])?;
        let (Pointer { builder, buffer }, indices) = access(&pointer, &index)?;
        let value = tir::converted(&value, buffer.dtype)?;
        emit(
            parser,
            builder,
            Stmt::store(buffer, indices, value, call.span),
        )
    });
}

/// `tir.PrimFunc(buffers and variables, statement)`.
fn prim_func(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [params, body] = call.bind(2, ["params", "body"])?;
    let parameter = |item: &Operand| match &item.value {
        Value::Buffer(buffer) => Ok(Param::Buffer(buffer.clone())),
        Value::Expr(expr) if let Some(var) = expr.as_var() => Ok(Param::Scalar(var.clone())),
        _ => Err(item.expected("a buffer or a variable")),
    };
    let params = params
        .items()?
        .iter()
        .map(parameter)
        .collect::<Result<_>>()?;
    let kernel = PrimFunc::new(params, statement_of(&body)?, call.span);
    Ok(program::function(parser, "main", kernel.into(), call.span))
}

/// What a builder gave, or an expression that is computed for its effects.
pub(super) fn statement_of(operand: &Operand) -> Result<Stmt> {
    match operand.value.as_object::<Stmt>() {
        Some(statement) => Ok(statement.clone()),
        None => Ok(Stmt::new(StmtKind::Evaluate(operand.expr()?), operand.span)),
    }
}

fn scopes(builder: &Operand) -> Result<&RefCell<Vec<Vec<Stmt>>>> {
    let found = builder.value.as_object::<Builder>();
    Ok(&found
        .ok_or_else(|| builder.expected("a `tir.ir_builder`"))?
        .0)
}

/// A scope or a pointer is a part of its builder, so that one use which is not followed spoils the whole.
fn part_of<T: 'static>(builder: &Operand, type_name: &'static str, part: T) -> Result<Value> {
    let cell = builder
        .value
        .cell()
        .ok_or_else(|| builder.expected("a `tir.ir_builder`"))?;
    Ok(Value::in_cell(type_name, part, cell.clone()))
}

fn emit(parser: &mut Parser<'_>, builder: &Operand, statement: Stmt) -> Result<Value> {
    let mut nodes = 0;
    statement.walk_exprs(&mut |_| nodes += 1);
    parser.spend(nodes, statement.span())?;
    if let Some(innermost) = scopes(builder)?.borrow_mut().last_mut() {
        innermost.push(statement);
    }
    Ok(Value::None)
}

fn scope(call: &Arguments, header: Header) -> Result<Value> {
    let (builder, span) = (call.positional[0].clone(), call.span);
    part_of(
        &call.positional[0],
        SCOPE,
        Scope {
            builder,
            header,
            span,
        },
    )
}

fn for_range(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let [_, begin, end, name, dtype, kind] =
        call.bind(3, ["self", "begin", "end", "name", "dtype", "kind"])?;
    let (begin, end) = (begin.index()?, end.index()?);
    let extent = tirlab_arith::simplify(&(end - &begin));
    let var = Var::new(name_or(&name, "i")?, dtype.dtype_or(extent.dtype())?);
    let kind = match &*name_or(&kind, "serial")? {
        "serial" => LoopKind::Serial,
        "parallel" => LoopKind::Parallel,
        "vectorize" => LoopKind::Vectorized,
        "unroll" => LoopKind::Unrolled,
        _ => return Err(kind.expected("serial, parallel, vectorize or unroll")),
    };
    let min = begin.cast(var.dtype());
    scope(
        &call,
        Header::For(Loop {
            min,
            kind,
            ..Loop::new(var, extent, Stmt::nop())
        }),
    )
}

fn scope_of(call: &Arguments) -> Result<&Scope> {
    let scope = &call.positional[0];
    scope
        .value
        .as_object()
        .ok_or_else(|| scope.expected("a scope"))
}

fn enter(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Scope {
        builder,
        header,
        span,
    } = scope_of(&call)?;
    let mut open = scopes(builder)?.borrow_mut();
    if open.len() > limits::NESTING {
        return Err(too_deep(*span));
    }
    open.push(Vec::new());
    Ok(match header {
        Header::For(header) => header.var.expr().into(),
        _ => Value::None,
    })
}

fn exit(_: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    let Scope {
        builder,
        header,
        span,
    } = scope_of(&call)?;
    let mut open = scopes(builder)?.borrow_mut();
    let [.., outer, inner] = &mut open[..] else {
        bail!(*span, "this scope is not open");
    };
    let body = Stmt::seq(std::mem::take(inner));
    let kind = match header.clone() {
        Header::For(header) => StmtKind::For(Loop { body, ..header }),
        Header::While(condition) => StmtKind::While { condition, body },
        Header::If(condition) => StmtKind::If {
            condition,
            then: body,
            otherwise: None,
        },
        Header::Else => match outer.pop().as_ref().map(Stmt::kind) {
            Some(StmtKind::If {
                condition,
                then,
                otherwise: None,
            }) => StmtKind::If {
                condition: condition.clone(),
                then: then.clone(),
                otherwise: Some(body),
            },
            _ => bail!(*span, "`else_scope` must follow an `if_scope`"),
        },
    };
    outer.push(Stmt::new(kind, *span));
    open.pop();
    Ok(Value::None)
}

fn pointer(builder: Operand, buffer: Buffer) -> Result<Value> {
    part_of(&builder.clone(), POINTER, Pointer { builder, buffer })
}

fn allocate(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    let scope = call
        .take("scope")
        .map_or(Ok("global".into()), |it| it.string())?;
    let [builder, dtype, shape, name] = call.bind(3, ["self", "dtype", "shape", "name"])?;
    let (name, dtype) = (name_or(&name, "buf")?, dtype.dtype_or(DType::F32)?);
    let buffer = BufferDecl {
        span: call.span,
        ..BufferDecl::new(name, dtype, shape_of(&shape)?, scope)
    }
    .build();
    emit(parser, &builder, Stmt::allocate(buffer.clone(), call.span))?;
    pointer(builder, buffer)
}

/// One index into a buffer of several dimensions counts its elements in row-major order.
fn access<'o>(pointer: &'o Operand, index: &Operand) -> Result<(&'o Pointer, Vec<Expr>)> {
    let found: &Pointer = pointer
        .value
        .as_object()
        .ok_or_else(|| pointer.expected("a pointer"))?;
    let buffer = &found.buffer;
    let indices = index
        .one_or_items()
        .iter()
        .map(Operand::index)
        .collect::<Result<Vec<_>>>()?;
    match &indices[..] {
        _ if indices.len() == buffer.rank() => Ok((found, indices)),
        [flat] => Ok((found, crate::te::unraveled(flat.clone(), &buffer.shape))),
        _ => bail!(
            index.span,
            "`{}` has rank {}, but is given {} indices",
            buffer.name,
            buffer.rank(),
            indices.len()
        ),
    }
}
