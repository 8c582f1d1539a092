use crate::Pass;
use tirlab_ir::graph::{Dims, Function, TensorType, Type};
use tirlab_ir::{Module, Tensor};

/// A pass that gives the entry's tensors of unknown rank or dtype those of `inputs`, which generated code needs.
///
/// `None` if there are no such tensors. `inputs` are the entry's leaves, in order.
pub fn bind_input_types(entry: &str, function: &Function, inputs: &[Tensor]) -> Option<Pass> {
    let (mut params, mut inputs) = (function.params.clone(), inputs.iter());
    let mut changed = false;
    for param in &mut params {
        let stated = function.types.get(&param.var)?;
        let bound = bind(stated, &mut inputs)?;
        changed |= bound != *stated;
        param.declared = Some(bound);
    }
    let types = changed
        .then(|| Function::new(params.clone(), function.body.clone(), function.span).types)?;
    let (entry, function) = (
        entry.to_owned(),
        Function {
            params,
            types,
            ..function.clone()
        },
    );
    Some(Pass::new(
        "BindInputTypes",
        "Takes unknown ranks and dtypes from the inputs",
        move |module, context| {
            let mut module = Module::clone(module);
            module.set(entry.as_str(), function.clone());
            context.infer_types(module)
        },
    ))
}

fn bind<'t>(ty: &Type, inputs: &mut impl Iterator<Item = &'t Tensor>) -> Option<Type> {
    if let Type::Tuple(fields) = ty {
        return fields
            .iter()
            .map(|field| bind(field, inputs))
            .collect::<Option<_>>()
            .map(Type::Tuple);
    }
    let given = TensorType::of(inputs.next()?);
    Some(match ty {
        Type::Tensor(stated) if stated.dims == Dims::Unknown => given.into(),
        Type::Tensor(stated) => TensorType::new(stated.dims.clone(), given.dtype).into(),
        other => other.clone(),
    })
}
