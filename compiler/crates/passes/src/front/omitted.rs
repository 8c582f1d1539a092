//! Finds the types of constants whose metadata was omitted, from annotations and from how each is used.

use indexmap::IndexMap;

use crate::Context;
use tirlab_infer::relation;
use tirlab_ir::graph::{
    Annotations, Atom, Binding, Call, Constant, Dims, Function, TensorType, Type, Value,
};
use tirlab_ir::tir::Expr;
use tirlab_ir::{DType, Func, Map, MetaRef, Module, Name};
use tirlab_ops as ops;
use tirlab_source::{Diagnostic, Span};

pub(super) type Key = (Name, usize);

pub(super) fn key(reference: &MetaRef) -> Key {
    (reference.key.clone(), reference.index)
}

/// How a type was found, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    None,
    /// Other shapes would do as well, and all give the result that the text states.
    OneOfSeveral,
    Certain,
}

struct Found {
    /// The first reference.
    reference: MetaRef,
    ty: TensorType,
    evidence: Evidence,
}

/// A constant with no value for each entry that `module` refers to, and the warnings that say so.
pub(super) fn constants(module: &Module, context: &Context) -> Map<Key, Constant> {
    let mut search = Search {
        module,
        found: IndexMap::default(),
        types: Annotations::default(),
    };
    for (_, function) in module.graph_functions() {
        function.body.for_each_atom(&mut |atom| search.note(atom));
    }
    if !search.found.is_empty() {
        module
            .graph_functions()
            .for_each(|(_, function)| search.function(function));
        warnings(&search.found)
            .into_iter()
            .for_each(|warning| context.diagnose(warning));
    }
    search
        .found
        .into_iter()
        .map(|(key, found)| (key, Constant::omitted(found.ty, found.reference)))
        .collect()
}

fn warnings(found: &IndexMap<Key, Found>) -> Vec<Diagnostic> {
    let Some(first) = found.values().min_by_key(|found| found.reference.span) else {
        return Vec::new();
    };
    let count = if found.len() == 1 {
        "1 constant has".to_owned()
    } else {
        format!("{} constants have", found.len())
    };
    let line = match &*first.reference.key {
        "relay.Constant" => "print(mod.astext(show_meta_data=True))",
        _ => "print(mod.script(show_meta=True))",
    };
    let omitted = Diagnostic::warning(
        first.reference.span,
        format!("the metadata is omitted, so {count} no value"),
    );
    let mut warnings = vec![omitted.with_help(format!("in TVM, this prints it too: {line}"))];
    let mut doubtful = found
        .values()
        .filter(|found| found.evidence == Evidence::OneOfSeveral);
    if let Some(Found { reference, ty, .. }) = doubtful.next() {
        let others = match doubtful.count() {
            0 => String::new(),
            count => format!(", and likewise for {count} more"),
        };
        let message = format!(
            "several shapes fit this constant and give the stated result; it is shown as {ty}{others}"
        );
        let help = "to choose the shape, bind the constant to a variable with a type annotation";
        warnings.push(Diagnostic::warning(reference.span, message).with_help(help));
    }
    warnings
}

struct Search<'a> {
    module: &'a Module,
    found: IndexMap<Key, Found>,
    /// As far as they are stated or follow from what is.
    types: Annotations,
}

impl Search<'_> {
    fn note(&mut self, atom: &Atom) {
        let Atom::Meta(reference, stated) = atom else {
            return;
        };
        let ty = TensorType::new(Dims::Unknown, DType::VOID);
        self.found.entry(key(reference)).or_insert_with(|| Found {
            reference: reference.clone(),
            ty,
            evidence: Evidence::None,
        });
        stated
            .iter()
            .for_each(|ty| self.learn(atom, ty, Evidence::Certain));
    }

    /// Records that `atom` has type `ty`. A constant has no symbolic size, so such a type gives only a rank.
    fn learn(&mut self, atom: &Atom, ty: &Type, evidence: Evidence) {
        match (atom, ty) {
            (Atom::Tuple(fields), Type::Tuple(types)) => {
                fields
                    .iter()
                    .zip(types)
                    .for_each(|(field, ty)| self.learn(field, ty, evidence));
            }
            (Atom::Meta(reference, _), Type::Tensor(tensor)) => {
                let Some(found) = self.found.get_mut(&key(reference)) else {
                    return;
                };
                match tensor.dims.literal() {
                    Some(shape) if evidence > found.evidence => {
                        let extents = shape
                            .iter()
                            .map(|extent| Expr::i64(*extent as i64))
                            .collect();
                        (found.ty, found.evidence) = (
                            TensorType::new(Dims::Known(extents), tensor.dtype),
                            evidence,
                        );
                    }
                    None if found.evidence == Evidence::None => {
                        let rank = if evidence == Evidence::Certain {
                            tensor.dims.rank()
                        } else {
                            None
                        };
                        found.ty =
                            TensorType::new(rank.map_or(Dims::Unknown, Dims::Rank), tensor.dtype);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn type_of(&self, atom: &Atom) -> Type {
        match atom {
            Atom::Meta(reference, _) => self
                .found
                .get(&key(reference))
                .map_or(Type::Any, |found| found.ty.clone().into()),
            Atom::Tuple(fields) => {
                Type::Tuple(fields.iter().map(|field| self.type_of(field)).collect())
            }
            _ => self.types.of(atom).unwrap_or(Type::Any),
        }
    }

    fn function(&mut self, function: &Function) {
        for param in &function.params {
            self.types.set(
                param.var.clone(),
                param.declared.clone().unwrap_or(Type::Any),
            );
        }
        function.body.walk(&mut |binding| {
            let is_result = function.body.result.as_var() == Some(&binding.var);
            let returned = if is_result {
                function.returns.as_ref()
            } else {
                None
            };
            let stated = binding.declared.as_ref().or(returned);
            let found = self.binding(binding, stated);
            // A tuple of tuples may double with each binding, and only tensors are of use here.
            if let Some(ty) = stated
                .cloned()
                .or(found)
                .filter(|ty| ty.as_tensor().is_some())
            {
                self.types.set(binding.var.clone(), ty);
            }
        });
        function
            .returns
            .iter()
            .for_each(|ty| self.learn(&function.body.result, ty, Evidence::Certain));
    }

    /// Learns from one binding, and gives its value's type if that is plain.
    fn binding(&mut self, binding: &Binding, stated: Option<&Type>) -> Option<Type> {
        match &binding.value {
            Value::Atom(atom) => {
                stated
                    .iter()
                    .for_each(|ty| self.learn(atom, ty, Evidence::Certain));
                Some(self.type_of(atom))
            }
            Value::MatchCast(atom, ty) => {
                self.learn(atom, ty, Evidence::Certain);
                Some(ty.clone())
            }
            Value::CallTir(call) => {
                let passed = call
                    .args
                    .iter()
                    .map(|arg| self.type_of(arg))
                    .chain(call.result.leaves().into_iter().cloned());
                self.arguments(&call.kernel, &call.args, passed.collect());
                Some(call.result.clone())
            }
            Value::Apply {
                callee: Atom::Global(name),
                args,
            } => {
                self.arguments(
                    name,
                    args,
                    args.iter().map(|arg| self.type_of(arg)).collect(),
                );
                None
            }
            Value::Call(call) if call.op.as_relax().is_some() => {
                (0..call.args.len()).for_each(|position| self.operand(call, position, stated));
                stated.is_none().then(|| self.result(call, None))?
            }
            _ => None,
        }
    }

    /// Learns from the parameters of the function that is called.
    fn arguments(&mut self, callee: &str, args: &[Atom], passed: Vec<Type>) {
        let params: Vec<Type> = match self.module.get(callee) {
            Some(Func::Prim(kernel)) => kernel.params.iter().map(relation::param_type).collect(),
            Some(Func::Graph(function)) => function
                .params
                .iter()
                .map(|it| it.declared.clone().unwrap_or(Type::Any))
                .collect(),
            None => return,
        };
        let mut sizes = relation::Sizes::default();
        params
            .iter()
            .zip(&passed)
            .for_each(|(param, ty)| sizes.bind(param, ty));
        args.iter()
            .zip(&params)
            .for_each(|(arg, param)| self.learn(arg, &sizes.apply(param), Evidence::Certain));
    }

    /// The call's result type, if need be with one operand's type replaced.
    fn result(&self, call: &Call, replaced: Option<(usize, &Type)>) -> Option<Type> {
        let mut types: Vec<_> = call.args.iter().map(|arg| self.type_of(arg)).collect();
        if let Some((position, ty)) = replaced {
            types[position] = ty.clone();
        }
        ops::infer_call(call, &types, Span::NONE).ok()
    }

    /// Tries the types that the operator suggests for an operand, and keeps the first that it accepts.
    fn operand(&mut self, call: &Call, position: usize, stated: Option<&Type>) {
        let arg = &call.args[position];
        if !matches!(arg, Atom::Meta(..)) {
            return;
        }
        let result = stated.and_then(Type::as_tensor);
        let other = call.args.iter().find_map(|arg| {
            self.type_of(arg)
                .as_tensor()
                .filter(|it| it.dims.known().is_some())
                .cloned()
        });
        let dtypes = [
            other.as_ref().map(|other| other.dtype),
            result.map(|result| result.dtype),
            Some(DType::BOOL),
        ];
        let result = result.and_then(|result| result.dims.known());
        let specific = implied_shape(
            call,
            position,
            other.as_ref().and_then(|other| other.dims.known()),
            result,
        );
        let shapes = specific
            .into_iter()
            .chain(result.map(|shape| (shape.to_vec(), Evidence::OneOfSeveral)));
        for (shape, evidence) in shapes {
            for dtype in dtypes.into_iter().flatten() {
                let ty = Type::tensor(shape.clone(), dtype);
                let found = self.result(call, Some((position, &ty)));
                if found.is_some_and(|found| {
                    stated.is_none_or(|stated| relation::compatible(stated, &found))
                }) {
                    return self.learn(arg, &ty, evidence);
                }
            }
        }
    }
}

/// The shape of an operand that follows from the `other` operand's and the result's.
fn implied_shape(
    call: &Call,
    position: usize,
    other: Option<&[Expr]>,
    result: Option<&[Expr]>,
) -> Option<(Vec<Expr>, Evidence)> {
    let along = |axis: i64| {
        let rank = other?.len() as i64;
        other?
            .get(usize::try_from(if axis < 0 { axis + rank } else { axis }).ok()?)
            .cloned()
    };
    let along_all = |key: &str| {
        let attr = ops::attribute(call, key);
        let axes = attr.as_ints().or_else(|| Some(vec![attr.as_int()?]))?;
        Some((
            axes.into_iter().map(along).collect::<Option<_>>()?,
            Evidence::Certain,
        ))
    };
    match (&*call.op.name, position) {
        ("nn.layer_norm" | "nn.rms_norm", 1..) => along_all("axes"),
        ("nn.batch_norm" | "nn.prelu", 1..) => along_all("axis"),
        ("nn.group_norm" | "nn.instance_norm", 1..) => along_all("channel_axis"),
        ("nn.conv1d" | "nn.conv2d" | "nn.conv3d", 1) => convolution_weight(call, other?, result?),
        ("matmul", _) => {
            let (outer, last) = (result?.split_last()?.1, result?.last()?.clone());
            let shape = if position == 1 {
                vec![along(-1)?, last]
            } else {
                [outer, &[along(-2)?]].concat()
            };
            Some((
                shape,
                if outer.len() == 1 {
                    Evidence::Certain
                } else {
                    Evidence::OneOfSeveral
                },
            ))
        }
        ("permute_dims", 0) => {
            let (result, rank) = (result?, result?.len() as i64);
            let axes = ops::attribute(call, "axes")
                .as_ints()
                .unwrap_or_else(|| (0..rank).rev().collect());
            let source = |axis| {
                result
                    .get(axes.iter().position(|to| to.rem_euclid(rank) == axis)?)
                    .cloned()
            };
            Some((
                (0..rank).map(source).collect::<Option<_>>()?,
                Evidence::Certain,
            ))
        }
        _ => None,
    }
}

/// With a stride, several window sizes give the same result. An odd one is then the likeliest.
fn convolution_weight(
    call: &Call,
    data: &[Expr],
    result: &[Expr],
) -> Option<(Vec<Expr>, Evidence)> {
    let layout = ops::attribute(call, "data_layout").as_str()?;
    let out_layout = ops::attribute(call, "out_layout")
        .as_str()
        .unwrap_or(layout);
    let sizes = |letter| {
        Some((
            data.get(layout.find(letter)?)?.as_int()?,
            result.get(out_layout.find(letter)?)?.as_int()?,
        ))
    };
    let spatial = "DHW".get(5usize.checked_sub(data.len())?..)?;
    // One number stands for every axis, and one for each axis stands for both of its sides.
    let nth = |key: &str, index: usize| {
        let attr = ops::attribute(call, key);
        attr.as_int().or_else(|| {
            attr.as_ints()
                .and_then(|all| all.get(index.checked_rem(all.len())?).copied())
        })
    };
    let mut evidence = Evidence::Certain;
    let extent = |letter| match letter {
        'O' => Some(sizes('C')?.1),
        'I' => sizes('C')?.0.checked_div(nth("groups", 0)?),
        _ => {
            let (axis, (input, output)) = (spatial.find(letter)?, sizes(letter)?);
            let padded = input
                .checked_add(nth("padding", axis)?)?
                .checked_add(nth("padding", axis + spatial.len())?)?;
            let (stride, dilation) = (nth("strides", axis)?, nth("dilation", axis)?.max(1));
            let reach = padded
                .checked_sub(output.checked_sub(1)?.checked_mul(stride)?)?
                .checked_sub(1)?;
            let largest = reach / dilation + 1;
            let has_rival = largest > 1 && reach % dilation + dilation < stride;
            evidence = evidence.min(if has_rival {
                Evidence::OneOfSeveral
            } else {
                Evidence::Certain
            });
            Some(if has_rival && largest % 2 == 0 {
                largest - 1
            } else {
                largest
            })
        }
    };
    let shape: Option<Vec<i64>> = ops::attribute(call, "kernel_layout")
        .as_str()?
        .chars()
        .map(extent)
        .collect();
    Some((shape?.into_iter().map(Expr::i64).collect(), evidence))
}
