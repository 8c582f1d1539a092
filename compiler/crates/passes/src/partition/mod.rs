//! Handing parts of a graph to a backend: matches become composite functions, and neighbours merge into regions.

mod composites;
mod lower_regions;
mod outline;
mod regions;

pub(crate) use self::outline::outline;
use super::Pass;
use tirlab_ir::graph::{Annotations, Body, Function};
use tirlab_ir::{Attr, Func, Module, Name};
use tirlab_pattern::NamedPattern;

/// The passes from matching `patterns` to having regions for `target`.
pub fn partitioning(target: &str, patterns: Vec<NamedPattern>, merges: bool) -> [Pass; 2] {
    let (for_matches, for_regions) = (Name::from(target), Name::from(target));
    [
        Pass::new(
            "FuseOpsByPattern",
            "Moves each match of the backend's patterns into a composite function",
            move |module, context| {
                Ok(rewrite_bodies(module, |body, types, result| {
                    composites::outline_matches(
                        body,
                        types,
                        result,
                        &for_matches,
                        &patterns,
                        context,
                    )
                }))
            },
        ),
        Pass::new(
            "MergeCompositeFunctions",
            "Joins composite functions into the backend's regions, without making a cycle",
            move |module, _| {
                Ok(rewrite_bodies(module, |body, types, result| {
                    regions::outline_regions(body, types, result, &for_regions, merges)
                }))
            },
        ),
    ]
}

/// The pass that lowers the regions that `target` has claimed.
pub fn region_lowering(target: &str) -> Pass {
    let target = Name::from(target);
    Pass::new(
        "LowerRegions",
        "Makes one kernel of each composite function, for the backend's TIR passes",
        move |module, context| lower_regions::lower_regions(module, &target, context),
    )
}

/// Whether the function is one of `target`'s regions, or a kernel made from one.
pub fn belongs_to(function: &Func, target: &str) -> bool {
    function
        .attrs()
        .get(Function::CODEGEN)
        .and_then(Attr::as_str)
        == Some(target)
}

/// Offers each body outside the regions to `rewrite`, which may add functions and says whether it changed the body.
fn rewrite_bodies(
    module: &Module,
    rewrite: impl Fn(&mut Body, &mut Annotations, &mut Module) -> bool,
) -> Module {
    fn innermost_first(body: &mut Body, rewrite: &mut impl FnMut(&mut Body) -> bool) -> bool {
        let inner = body
            .bindings
            .iter_mut()
            .flat_map(|binding| binding.value.bodies_mut());
        inner.fold(false, |changed, inner| {
            changed | innermost_first(inner, rewrite)
        }) | rewrite(body)
    }
    let mut result = module.clone();
    let is_outside = |function: &Function| {
        [Function::COMPOSITE, Function::CODEGEN]
            .iter()
            .all(|key| function.attrs.get(key).is_none())
    };
    for (name, function) in module
        .graph_functions()
        .filter(|(_, function)| is_outside(function))
    {
        let mut function = Function::clone(function);
        if innermost_first(&mut function.body, &mut |body| {
            rewrite(body, &mut function.types, &mut result)
        }) {
            result.set(name.clone(), function);
        }
    }
    result
}
