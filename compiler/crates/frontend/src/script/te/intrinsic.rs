//! `te.decl_tensor_intrin`.

use std::rc::Rc;

use tirlab_ir::tir::{Buffer, BufferDecl};
use tirlab_source::{Result, bail};

use super::ir_builder::statement_of;
use super::state;
use super::tensor::{key_of, tensor_of};
use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use crate::te::Intrinsic;

pub(super) fn register(dialects: &mut Dialects) {
    let help = "Code that computes a formula, for `tensorize`: (op, fcompute, binds).";
    dialects.register_function("te.decl_tensor_intrin", help, declare);
}

pub(super) fn intrinsic_of(operand: &Operand) -> Result<Rc<Intrinsic>> {
    let intrinsic = operand.value.as_object().cloned();
    intrinsic.ok_or_else(|| operand.expected("an intrinsic from `te.decl_tensor_intrin`"))
}

fn declare(parser: &mut Parser<'_>, mut call: Arguments) -> Result<Value> {
    call.ignore(&["default_buffer_params"]);
    let [formula, code, _, binds] = call.bind(2, ["op", "fcompute", "name", "binds"])?;
    let operation = state(parser).graph.producer(&key_of(&formula)?)?.clone();
    let (Some(compute), [output]) = (operation.as_compute(), &operation.outputs[..]) else {
        return Err(formula.expected("a `te.compute` of one tensor"));
    };
    let mut views: Vec<_> = operation
        .inputs()
        .into_iter()
        .chain([output.clone()])
        .map(with_view)
        .collect();
    for (tensor, buffer) in binds.given().map_or(Ok(Vec::new()), Operand::entries)? {
        let tensor = tensor_of(&tensor)?;
        let Value::Buffer(buffer) = buffer.value else {
            return Err(buffer.expected("a buffer from `tir.decl_buffer`"));
        };
        if let Some((_, view)) = views.iter_mut().find(|(known, _)| *known == tensor) {
            *view = buffer;
        }
    }

    let (inputs, outputs) = views.split_at(views.len() - 1);
    let buffers = [inputs, outputs].map(|views| {
        code.with(Value::tuple(
            views.iter().map(|(_, view)| view.clone().into()),
        ))
    });
    let parts = code.with(parser.call(&code, Arguments::new(buffers.to_vec(), call.span))?);
    let optional = |part: &Operand| part.given().map(statement_of).transpose();
    let (body, init, update) = match &parts.one_or_items()[..] {
        [body] => (statement_of(body)?, None, None),
        [body, init, update] => (statement_of(body)?, optional(init)?, optional(update)?),
        _ => bail!(
            code.span,
            "an intrinsic's function gives its code, or its code, reset and update"
        ),
    };
    let (compute, output) = (compute.clone(), output.clone());
    let intrinsic = Intrinsic {
        compute,
        output,
        views,
        body,
        init,
        update,
    };
    Ok(Value::object("TensorIntrin", Rc::new(intrinsic)))
}

/// A tensor, with the dense buffer that code sees it through if `binds` has none.
fn with_view(tensor: Buffer) -> (Buffer, Buffer) {
    let view = BufferDecl::new(
        tensor.name.clone(),
        tensor.dtype,
        tensor.shape.clone(),
        "global",
    );
    (tensor, view.build())
}
