//! The operations of a GPU's threads that tirlab runs, and the reducers that they use.

use crate::script::{Arguments, Dialects, Operand, Parser, Value};
use tirlab_ir::Attr;
use tirlab_ir::tir::{Expr, GpuIntrinsic, Reducer, Var};
use tirlab_source::Result;

pub(super) fn register(dialects: &mut Dialects) {
    dialects.register_function(
        "T.comm_reducer",
        "A reduction across GPU threads.",
        comm_reducer,
    );
}

/// The typed form of a call. `None` leaves it opaque: it can be shown, and running it is an error.
pub(super) fn operation(call: &Arguments, args: &[Expr]) -> Option<Expr> {
    // Old releases state the result's type, which the arguments imply.
    if call.keywords.iter().any(|(name, _)| &**name != "dtype") {
        return None;
    }
    let intrinsic = GpuIntrinsic::named(call.member())?;
    let mut args = args[..call.positional.len()].to_vec();
    if let (GpuIntrinsic::AtomicAdd, [address, value]) = (intrinsic, &mut args[..])
        && let Some((_, [element])) = address.as_intrinsic()
    {
        *value = value.clone().cast(element.dtype());
    }
    let operation = intrinsic.call(args);
    operation.as_gpu_op().is_some().then_some(operation)
}

fn comm_reducer(parser: &mut Parser<'_>, call: Arguments) -> Result<Value> {
    // Outside TVMScript, `tir.comm_reducer` is the function of `te`.
    if parser.symbols.is_none() {
        return parser.call_named("te.comm_reducer", call);
    }
    let [combiner, identities] = call.bind(2, ["combiner", "identity"])?;
    let identities = exprs(&identities)?;
    let tuple = |letter: char| -> Vec<Var> {
        let slots = identities.iter().enumerate();
        slots
            .map(|(slot, identity)| Var::new(format!("{letter}{slot}"), identity.dtype()))
            .collect()
    };
    let (left, right) = (tuple('x'), tuple('y'));
    let operands = left.iter().chain(&right);
    let operands = operands.map(|var| Operand::new(var.expr(), call.span));
    let combined = parser.call(&combiner, Arguments::new(operands.collect(), call.span))?;
    let reducer = Reducer {
        results: exprs(&Operand::new(combined, call.span))?,
        left,
        right,
        identities,
    };
    Ok(Attr::Reducer(Box::new(reducer)).into())
}

fn exprs(operand: &Operand) -> Result<Vec<Expr>> {
    operand.one_or_items().iter().map(Operand::expr).collect()
}
