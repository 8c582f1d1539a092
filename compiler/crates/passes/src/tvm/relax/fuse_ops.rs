//! `FuseOps`: a call joins the first binding through which all of its uses flow, its post-dominator, if the patterns
//! of the kernels on the way allow it.

use tirlab_ir::graph::{Annotations, Atom, Binding, Function, Value, Var};
use tirlab_ir::tir::{self, Expr};
use tirlab_ir::{Func, Map, Module, Name, Set};
use tirlab_source::Result;

use super::groups::{Outlined, Partition, producers};
use super::patterns::OpPattern;
use super::rewrite::{block_locals, for_each_body, in_dataflow, num_input, share_block};
use crate::Context;
use crate::arguments::Arguments;

pub(super) const MAX_DEPTH: &str = "relax.FuseOps.max_depth";
/// TVM's default for the most bindings in a group.
const DEFAULT_MAX_DEPTH: usize = 256;

pub(super) fn fuse_ops(
    module: &Module,
    arguments: &Arguments,
    context: &Context,
) -> Result<Module> {
    if arguments.integer("fuse_opt_level")? == 0 {
        return Ok(module.clone());
    }
    let limit = arguments
        .setting(MAX_DEPTH)
        .map(|limit| usize::try_from(limit).unwrap_or(0));
    let mut result = module.clone();
    let mut made: Map<String, Name> = Map::default();
    for (name, function) in module.graph_functions() {
        if function.attrs.flag(Function::PRIMITIVE)
            || function.attrs.get(Function::CODEGEN).is_some()
        {
            continue;
        }
        let (mut fused, uses, mut changed) =
            (Function::clone(function), function.body.use_counts(), false);
        let weights = &function.params[num_input(function).unwrap_or(function.params.len())..];
        let weights: Set<&Var> = weights.iter().map(|param| &param.var).collect();
        for_each_body(&mut fused.body, &mut |body| {
            let locals = block_locals(body);
            let bindings = std::mem::take(&mut body.bindings);
            for block in bindings.chunk_by(share_block) {
                if !in_dataflow(&block[0]) {
                    body.bindings.extend_from_slice(block);
                    continue;
                }
                let producers = producers(block, &fused.types);
                let patterns = block
                    .iter()
                    .map(|binding| pattern_of(binding, module, &weights))
                    .collect();
                let graph = Graph::new(patterns, &producers, |position| {
                    !locals.contains(&block[position].var)
                });
                for group in graph
                    .partition(limit.unwrap_or(DEFAULT_MAX_DEPTH))
                    .in_order(&producers)
                {
                    let members: Vec<&Binding> =
                        group.iter().map(|member| &block[*member]).collect();
                    let call =
                        outline_group(&members, &uses, &mut fused.types, &mut made, &mut result);
                    changed |= call.is_some();
                    body.bindings
                        .extend(call.unwrap_or_else(|| members.into_iter().cloned().collect()));
                }
            }
        });
        if changed {
            result.set(name.clone(), fused);
        }
    }
    if let Some((_, kernel)) = module.prim_funcs().next()
        && module
            .prim_funcs()
            .all(|(_, kernel)| kernel.attrs.get(crate::fuse::PATTERN_KEY).is_none())
    {
        context.remark(
            None,
            kernel.span,
            "no kernel has an `op_pattern`: run AnnotateTIROpPattern first",
        );
    }
    Ok(result)
}

fn pattern_of(binding: &Binding, module: &Module, weights: &Set<&Var>) -> OpPattern {
    match &binding.value {
        Value::CallTir(call) => match module.get(&call.kernel) {
            Some(Func::Prim(kernel)) => OpPattern::stated(kernel),
            _ => OpPattern::Opaque,
        },
        // Taking a weight out of the tuple of all weights stays where it is.
        Value::GetItem(Atom::Var(tuple), _) if !weights.contains(tuple) => OpPattern::Injective,
        _ => OpPattern::Opaque,
    }
}

/// The call of a `Primitive` function made of `members`. Groups that compute the same thing share one.
fn outline_group(
    members: &[&Binding],
    uses: &Map<Var, usize>,
    types: &mut Annotations,
    made: &mut Map<String, Name>,
    module: &mut Module,
) -> Option<Vec<Binding>> {
    if members.len() < 2 {
        return None;
    }
    let mut outlined = Outlined::new(members, true, uses, types)?;
    outlined.function.attrs.set(Function::PRIMITIVE, true);
    let entry = made.entry(structure(&outlined.function));
    let callee = entry.or_insert_with(|| module.add(&outlined.name, outlined.function.clone()));
    Some(outlined.call(callee.clone(), types))
}

/// A text that two groups share exactly if they differ in no more than their names.
fn structure(group: &Function) -> String {
    let params = group.params.iter().map(|param| &param.var);
    let vars: Vec<&Var> = params
        .chain(group.body.bindings.iter().map(|binding| &binding.var))
        .collect();
    let mut sizes: Vec<tir::Var> = Vec::new();
    let mut numbered = |expr: &Expr| {
        expr.collect_vars(&mut sizes);
        expr.rewrite(|part| {
            let position = sizes.iter().position(|size| Some(size) == part.as_var())?;
            Some(tir::Var::new(format!("s{position}"), part.dtype()).expr())
        })
    };
    let mut text = String::new();
    for ty in vars.iter().filter_map(|var| group.types.get(var)) {
        text += &format!("{};", ty.map_exprs(&mut numbered));
    }
    for binding in &group.body.bindings {
        text += &match &binding.value {
            Value::CallTir(call) => format!("{}{:?}", call.kernel, call.inplace),
            Value::GetItem(_, index) => format!("[{index}]"),
            other => format!("{other:?}"),
        };
    }
    group.body.for_each_atom(&mut |atom| {
        text += &match atom {
            Atom::Var(var) => format!(",{:?}", vars.iter().position(|other| *other == var)),
            Atom::Prim(value) => format!(",{} {}", value.dtype(), numbered(value)),
            other => format!(",{other:?}"),
        };
    });
    text
}

/// A binding's post-dominator, and the hardest pattern on any path to it.
#[derive(Clone, Copy)]
struct Dominator {
    position: usize,
    path: OpPattern,
}

/// The bindings of one dataflow block.
struct Graph {
    /// A group's leader takes the pattern of its anchor.
    patterns: Vec<OpPattern>,
    consumers: Vec<Vec<usize>>,
    dominators: Vec<Option<Dominator>>,
}

impl Graph {
    fn new(
        patterns: Vec<OpPattern>,
        producers: &[Vec<usize>],
        escapes: impl Fn(usize) -> bool,
    ) -> Graph {
        let mut consumers = vec![Vec::new(); patterns.len()];
        for (consumer, producers) in producers.iter().enumerate() {
            producers
                .iter()
                .for_each(|producer| consumers[*producer].push(consumer));
        }
        let mut graph = Graph {
            dominators: vec![None; patterns.len()],
            patterns,
            consumers,
        };
        for position in (0..producers.len()).rev() {
            if !escapes(position) {
                graph.dominators[position] = graph.find_dominator(position);
            }
        }
        graph
    }

    /// A dominator comes after what it dominates, so of two candidates the earlier steps on until they meet.
    fn find_dominator(&self, position: usize) -> Option<Dominator> {
        let consumers = &self.consumers[position];
        let mut path = consumers
            .iter()
            .map(|consumer| self.patterns[*consumer])
            .max()?;
        let mut common = consumers[0];
        for mut other in consumers.iter().copied() {
            while common != other {
                let earlier = if common < other {
                    &mut common
                } else {
                    &mut other
                };
                let next = self.dominators[*earlier]?;
                (*earlier, path) = (next.position, path.max(next.path));
            }
        }
        Some(Dominator {
            position: common,
            path,
        })
    }

    /// `source`, and what lies on the paths from it to `sink`. `None` if that is more than `limit` bindings.
    fn between(&self, source: usize, sink: usize, limit: usize) -> Option<Vec<usize>> {
        let (mut found, mut seen) = (vec![source], Set::from_iter([source, sink]));
        let mut next = 0;
        while let Some(position) = found.get(next) {
            let consumers = self.consumers[*position].iter();
            found.extend(consumers.filter(|consumer| seen.insert(**consumer)));
            if found.len() > limit {
                return None;
            }
            next += 1;
        }
        Some(found)
    }

    /// Injective calls wait for a second round, so that anchors take the elementwise work after them first.
    fn partition(mut self, limit: usize) -> Partition {
        use OpPattern::*;
        let count = self.patterns.len();
        let (mut groups, mut sizes) = (Partition::new(count), vec![1; count]);
        for is_first_round in [true, false] {
            for source in 0..count {
                let Some(Dominator {
                    position: sink,
                    path,
                }) = self.dominators[source]
                else {
                    continue;
                };
                // The hardest patterns that the groups on the way, and the dominator's group, may have.
                let (on_the_way, at_the_end) = match self.patterns[source] {
                    Anchor if is_first_round && path == Elementwise => (Broadcast, Broadcast),
                    Elementwise | Broadcast if path <= Reduction => (Injective, Anchor),
                    Injective if !is_first_round => (Injective, Injective),
                    _ => continue,
                };
                let target = groups.leader(sink);
                if groups.leader(source) == target || self.patterns[target] > at_the_end {
                    continue;
                }
                let Some(joining) = self.between(source, sink, limit) else {
                    continue;
                };
                let size =
                    sizes[target] + joining.iter().map(|member| sizes[*member]).sum::<usize>();
                if size > limit
                    || joining[1..]
                        .iter()
                        .any(|member| self.patterns[groups.leader(*member)] > on_the_way)
                {
                    continue;
                }
                for member in joining {
                    let leader = groups.leader(member);
                    if leader != target {
                        sizes[target] += sizes[leader];
                        if self.patterns[leader] == Anchor {
                            self.patterns[target] = Anchor;
                        }
                        groups.join(leader, target);
                    }
                }
            }
        }
        groups
    }
}
