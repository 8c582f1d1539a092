//! The `topi` dialect: TVM's library of tensor expressions.
//!
//! An elementwise function applies the function of `T` to each element. The others are the graph's operators.

mod elementwise;
mod operators;

use super::{Dialects, Value};

pub(super) fn register(dialects: &mut Dialects) {
    let modules = [
        "tvm.topi",
        "topi.math",
        "topi.transform",
        "topi.reduction",
        "topi.broadcast",
        "topi.tensor",
    ];
    for alias in modules {
        dialects.register_alias(alias, "topi");
    }
    for alias in ["topi.nn.elemwise", "topi.nn.pooling"] {
        dialects.register_alias(alias, "topi.nn");
    }
    dialects.register_alias("topi.nn.add", "topi.add");
    dialects.register_alias("topi.util", "topi.utils");
    dialects.register_namespace("topi", Some(operators::call));
    elementwise::register(dialects);

    // A size that is a literal becomes Python's own number.
    let help = "Sizes as Python's numbers.";
    dialects.register_family(
        "topi",
        ["utils.get_const_tuple", "get_const_tuple"],
        help,
        |_, call| {
            let [sizes] = call.bind(1, ["in_tuple"])?;
            Ok(Value::tuple(
                sizes
                    .items()?
                    .into_iter()
                    .map(|size| size.int().map_or(size.value, Value::from)),
            ))
        },
    );
    dialects.register_function("topi.utils.get_const_int", help, |_, call| {
        Ok(call.bind(1, ["expr"])?[0].int()?.into())
    });
}
