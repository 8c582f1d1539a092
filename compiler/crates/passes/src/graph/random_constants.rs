use tirlab_ir::graph::{Atom, Constant};
use tirlab_ir::{DType, Map, MetaRef, Module, Tensor};
use tirlab_source::{Diagnostic, Result};

/// The reference to the first constant whose value was omitted.
pub fn first_omitted_constant(module: &Module) -> Option<&MetaRef> {
    let mut references = Vec::new();
    for (_, function) in module.graph_functions() {
        function.body.for_each_atom(&mut |atom| {
            if let Atom::Constant(constant) = atom {
                references.extend(constant.omitted_at());
            }
        });
    }
    references
        .into_iter()
        .min_by_key(|reference| reference.span)
}

/// Gives each omitted constant random values, made from the seed that `seed_of` picks for it.
pub fn randomize_constants(
    module: &Module,
    max_memory: u64,
    seed_of: impl Fn(&Constant) -> u64,
) -> Result<Module> {
    let mut result = module.clone();
    let mut made: Map<Constant, Atom> = Map::default();
    let mut bytes_left = max_memory;
    let mut make = |constant: &Constant, reference: &MetaRef| -> Result<Atom> {
        let ty = constant.ty();
        let (Some(shape), Some(bytes), true) =
            (ty.dims.literal(), ty.bytes(), ty.dtype.is_runnable())
        else {
            let message = format!(
                "random values need this constant's shape and dtype, but only {ty} is known"
            );
            return Err(Diagnostic::invalid(reference.span, message).with_help(
                "bind it to a variable that has a full type, or print the module with its metadata",
            ));
        };
        let too_large = || {
            Diagnostic::limit(
                reference.span,
                format!("the constants pass the memory limit of {max_memory} bytes"),
            )
        };
        bytes_left = bytes_left.checked_sub(bytes as u64).ok_or_else(too_large)?;
        // An int64 constant is usually an index, and only 0 is in range for every axis.
        let value = if ty.dtype == DType::I64 {
            Tensor::zeros(ty.dtype, shape)
        } else {
            Tensor::seeded(ty.dtype, shape, seed_of(constant))
        };
        Ok(value?.into())
    };
    for (name, function) in module.graph_functions() {
        let (mut function, mut outcome, mut changed) = ((**function).clone(), Ok(()), false);
        function.body.for_each_atom_mut(&mut |atom| {
            let Atom::Constant(constant) = &*atom else {
                return;
            };
            let (Some(reference), true) = (constant.omitted_at(), outcome.is_ok()) else {
                return;
            };
            match made
                .get(constant)
                .cloned()
                .map_or_else(|| make(constant, reference), Ok)
            {
                Ok(value) => {
                    made.insert(constant.clone(), value.clone());
                    (*atom, changed) = (value, true);
                }
                Err(error) => outcome = Err(error),
            }
        });
        outcome?;
        if changed {
            result.set(name.clone(), function);
        }
    }
    Ok(result)
}
