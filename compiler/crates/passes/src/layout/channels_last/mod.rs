//! `ConvertLayout`: NCHW to NHWC, where a convolution is a matrix product whose vectors run along channels.
//!
//! The same goes for one spatial axis and for three. A value's *twin* is its channels-last form.

mod operators;

use std::mem::{replace, take};

use tirlab_ir::graph::{Atom, Binding, Body, Call, Function, Type, Value, Var};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, Map, Module};
use tirlab_ops::{Builder, attribute};
use tirlab_source::Result;

use super::convolution::Convolution;
use super::rewriter::branches;
use crate::Context;

/// Converts each convolution that gains by it. The layout then spreads through the operators that follow,
/// and is undone only where some other operator, or the caller, needs the value.
pub(super) fn convert_layout(
    function: &Function,
    _: &Module,
    context: &Context,
) -> Result<Option<Function>> {
    let mut has_convolution = false;
    function
        .body
        .walk(&mut |binding| has_convolution |= Convolution::of(&binding.value).is_some());
    if !has_convolution {
        return Ok(None);
    }
    let mut function = function.clone();
    let mut converter = Converter {
        builder: Builder::new(take(&mut function.types)),
        lanes: context.machine.least_lanes(),
        scope: Scope::default(),
        changed: false,
    };
    converter.body(&mut function.body)?;
    function.types = converter.builder.types;
    Ok(converter.changed.then_some(function))
}

struct Converter {
    builder: Builder,
    /// The channels that fill a vector.
    lanes: i64,
    scope: Scope,
    changed: bool,
}

/// What has been converted in one body.
#[derive(Default)]
struct Scope {
    twins: Map<Var, Atom>,
    /// For a call that gives a tuple, the same call on twins.
    tuple_twins: Map<Var, Atom>,
    /// The bindings that have not been emitted, because nothing has needed their own variable yet.
    pending: Map<Var, Binding>,
}

impl Converter {
    fn body(&mut self, body: &mut Body) -> Result<()> {
        let (outer_bindings, outer_scope) =
            (take(&mut self.builder.bindings), take(&mut self.scope));
        for binding in take(&mut body.bindings) {
            self.binding(binding)?;
        }
        let mut results = Vec::new();
        body.result.for_each_leaf(&mut |atom| results.push(atom));
        self.restore(results)?;
        for var in replace(&mut self.scope, outer_scope).pending.keys() {
            self.builder.types.erase(var);
        }
        body.bindings = replace(&mut self.builder.bindings, outer_bindings);
        Ok(())
    }

    fn binding(&mut self, mut binding: Binding) -> Result<()> {
        self.builder.in_place_of(&binding);
        if self.is_judged_by_its_uses(&binding) {
            self.scope.pending.insert(binding.var.clone(), binding);
        } else if let Some(value) = self.converted(&binding)? {
            self.builder.in_place_of(&binding);
            let twin = Var::new(format!("{}_nhwc", binding.var.name()));
            let twin = self.builder.bind(twin, value)?;
            self.scope.twins.insert(binding.var.clone(), twin);
            self.scope.pending.insert(binding.var.clone(), binding);
            self.changed = true;
        } else {
            let mut used = Vec::new();
            binding.value.for_each_atom(&mut |atom| used.push(atom));
            self.restore(used)?;
            for inner in branches(&mut binding.value) {
                self.body(inner)?;
            }
            self.builder.bindings.push(binding);
        }
        Ok(())
    }

    /// Whether the binding has no twin itself, but some of its uses may: a call that gives a tuple of images, or
    /// one of the first two steps of a channel shuffle.
    fn is_judged_by_its_uses(&self, binding: &Binding) -> bool {
        let Value::Call(call) = &binding.value else {
            return false;
        };
        let Some(operand) = call.args.first() else {
            return false;
        };
        match call.op.as_relax() {
            Some("nn.batch_norm" | "split") => self.twin(operand).is_some(),
            Some("reshape") => self.splits_channels(operand, &binding.var),
            Some("permute_dims") => self.channel_split(operand).is_some(),
            _ => false,
        }
    }

    /// The value of the binding's twin, if it should have one.
    fn converted(&mut self, binding: &Binding) -> Result<Option<Value>> {
        let shape = self.shape(&Atom::from(&binding.var));
        let Some(shape) = shape.filter(|shape| (3..=5).contains(&shape.len())) else {
            return Ok(None);
        };
        match &binding.value {
            Value::GetItem(Atom::Var(tuple), index) => self.converted_field(tuple, *index, &shape),
            Value::Call(call) if call.op.as_relax() == Some("reshape") => {
                self.converted_shuffle(call, &shape)
            }
            value => self.converted_call(value, &shape),
        }
    }

    fn converted_call(&mut self, value: &Value, result: &[Expr]) -> Result<Option<Value>> {
        let Some((mut call, images)) = self.channels_last_form(value, result) else {
            return Ok(None);
        };
        for arg in &mut call.args[..images] {
            *arg = self.channels_last(arg, result.len())?;
        }
        self.restore(&call.args[images..])?;
        Ok(Some(call.into()))
    }

    fn converted_field(
        &mut self,
        tuple: &Var,
        index: usize,
        shape: &[Expr],
    ) -> Result<Option<Value>> {
        if !self.scope.tuple_twins.contains_key(tuple) {
            let Some(pending) = self.scope.pending.get(tuple).cloned() else {
                return Ok(None);
            };
            let Some(call) = self.converted_call(&pending.value, shape)? else {
                return Ok(None);
            };
            self.builder.at(pending.span);
            let twin = self.builder.emit(call)?;
            self.scope.tuple_twins.insert(tuple.clone(), twin);
        }
        let twin = self.scope.tuple_twins.get(tuple).cloned();
        Ok(twin.map(|twin| Value::GetItem(twin, index)))
    }

    /// Whether `result` is the converted `image` with its channels cut into groups.
    fn splits_channels(&self, image: &Atom, result: &Var) -> bool {
        match (
            self.twin(image),
            self.shape(image),
            self.shape(&Atom::from(result)),
        ) {
            (Some(_), Some(whole), Some(split)) => {
                split.len() == whole.len() + 1
                    && split[0] == whole[0]
                    && split[3..] == whole[2..]
                    && split[1..3].iter().all(|extent| extent.as_int() > Some(0))
            }
            _ => false,
        }
    }

    /// The pending call of the operator `name` that binds `atom`, unless that has a twin.
    fn pending_call(&self, atom: &Atom, name: &str) -> Option<&Call> {
        if self.twin(atom).is_some() {
            return None;
        }
        self.scope.pending.get(atom.as_var()?)?.value.as_op(name)
    }

    /// The twin of the image that `atom` is with its channels cut into groups.
    fn channel_split(&self, atom: &Atom) -> Option<&Atom> {
        self.twin(self.pending_call(atom, "reshape")?.args.first()?)
    }

    /// If `reshape` joins again the channels that were cut into groups and transposed: the twin of the image, and
    /// its shape with the channels so cut.
    fn shuffled_image(&self, reshape: &Call, result: &[Expr]) -> Option<(Atom, Vec<Expr>)> {
        let transpose = self.pending_call(reshape.args.first()?, "permute_dims")?;
        let split = transpose.args.first()?;
        let (twin, groups) = (self.channel_split(split)?, self.shape(split)?);
        let swapped: Vec<i64> = [0, 2, 1]
            .into_iter()
            .chain(3..groups.len() as i64)
            .collect();
        let shape = self.shape(twin)?;
        if attribute(transpose, "axes").as_ints()? != swapped
            || shape != permuted(result, &to_channels_last(result.len()))
        {
            return None;
        }
        Some((
            twin.clone(),
            [&shape[..shape.len() - 1], &groups[1..3]].concat(),
        ))
    }

    fn converted_shuffle(&mut self, reshape: &Call, result: &[Expr]) -> Result<Option<Value>> {
        let Some((twin, split_shape)) = self.shuffled_image(reshape, result) else {
            return Ok(None);
        };
        let mut axes: Vec<usize> = (0..split_shape.len()).collect();
        axes.swap(result.len() - 1, result.len());
        let split = self.builder.reshape(&twin, split_shape)?;
        let swapped = self.builder.emit(transpose(split, &axes))?;
        let joined = permuted(result, &to_channels_last(result.len()));
        Ok(Some(reshaping(swapped, joined).into()))
    }

    fn twin(&self, atom: &Atom) -> Option<&Atom> {
        self.scope.twins.get(atom.as_var()?)
    }

    fn shape(&self, atom: &Atom) -> Option<Vec<Expr>> {
        match self.builder.type_of(atom) {
            Type::Tensor(tensor) => tensor.dims.known().map(<[Expr]>::to_vec),
            _ => None,
        }
    }

    /// The channels-last form of an operand that is broadcast to `rank`.
    ///
    /// Each use of an operand with no twin gets a transpose of its own, which fusion then folds into that use.
    fn channels_last(&mut self, atom: &Atom, rank: usize) -> Result<Atom> {
        if let Atom::Tuple(fields) = atom {
            let fields = fields.iter().map(|field| self.channels_last(field, rank));
            return fields.collect::<Result<_>>().map(Atom::Tuple);
        }
        if let Some(twin) = self.twin(atom) {
            return Ok(twin.clone());
        }
        self.restore([atom])?;
        let Some(shape) = self.shape(atom).filter(|shape| !shape.is_empty()) else {
            return Ok(atom.clone());
        };
        let padded = [vec![Expr::i64(1); rank.saturating_sub(shape.len())], shape].concat();
        let axes = to_channels_last(rank);
        if moves_no_element(&padded, &axes) {
            return self.reshaped(atom, permuted(&padded, &axes));
        }
        let image = self.reshaped(atom, padded)?;
        self.builder.emit(transpose(image, &axes))
    }

    fn reshaped(&mut self, atom: &Atom, shape: Vec<Expr>) -> Result<Atom> {
        let literal = shape
            .iter()
            .map(|extent| usize::try_from(extent.as_int()?).ok())
            .collect();
        match (atom.as_tensor(), literal) {
            (Some(constant), Some(literal)) => constant.reshaped(literal).map(Atom::from),
            _ => self.builder.reshape(atom, shape),
        }
    }

    /// Binds those of `atoms` that are pending: from the twin if there is one, and else as they were written.
    fn restore<'a>(&mut self, atoms: impl IntoIterator<Item = &'a Atom>) -> Result<()> {
        for atom in atoms {
            let Some(binding) = atom.as_var().and_then(|var| self.scope.pending.remove(var)) else {
                continue;
            };
            let twin = self.twin(atom).cloned();
            let Some((shape, twin)) = twin.and_then(|twin| Some((self.shape(&twin)?, twin))) else {
                let mut used = Vec::new();
                binding.value.for_each_atom(&mut |atom| used.push(atom));
                self.restore(used)?;
                self.builder.bindings.push(binding);
                continue;
            };
            let axes = to_channels_first(shape.len());
            let call = if moves_no_element(&shape, &axes) {
                reshaping(twin, permuted(&shape, &axes))
            } else {
                transpose(twin, &axes)
            };
            self.builder.at(binding.span);
            self.builder.bind(binding.var, call)?;
        }
        Ok(())
    }
}

/// The axes of a transpose that moves the channels to the end.
fn to_channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// The axes of a transpose that moves them back. That is also where each axis is in a twin.
fn to_channels_first(rank: usize) -> Vec<usize> {
    [0, rank - 1].into_iter().chain(1..rank - 1).collect()
}

fn permuted<T: Clone>(items: &[T], axes: &[usize]) -> Vec<T> {
    axes.iter().map(|axis| items[*axis].clone()).collect()
}

/// Whether a reshape can do the transpose. One would read a literal zero as "the same extent".
fn moves_no_element(shape: &[Expr], axes: &[usize]) -> bool {
    let long_axes = axes.iter().filter(|axis| !shape[**axis].is_int(1));
    long_axes.is_sorted() && shape.iter().all(|extent| !extent.is_int(0))
}

fn transpose(image: Atom, axes: &[usize]) -> Call {
    let axes = Attr::ints(axes.iter().map(|axis| *axis as i64));
    Call::relax("permute_dims", vec![image], Attrs::new().with("axes", axes))
}

fn reshaping(image: Atom, shape: Vec<Expr>) -> Call {
    Call::relax("reshape", vec![image, Atom::Shape(shape)], Attrs::new())
}
