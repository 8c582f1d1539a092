//! Folds the arithmetic on shapes that exporters leave in a graph, keeping symbolic sizes as expressions.

use tirlab_infer::relation::simplified;
use tirlab_ir::graph::Atom;
use tirlab_ir::tir::Expr;
use tirlab_ir::{DType, Scalar, Tensor};
use tirlab_ops::decide;
use tirlab_source::limits;

use super::constants::import_folding;
use super::node::{Known, Node};
use super::proto;

/// Nodes of one folded size. Past this the arithmetic is left to run.
const LARGEST: usize = 200;

/// Room for the pads of a tensor of the highest rank.
const MOST_ITEMS: usize = 2 * limits::RANK;

/// A tensor of a few integers, which may be symbolic.
#[derive(Clone)]
pub(super) struct Sizes {
    /// In row-major order.
    pub(super) items: Vec<Expr>,
    pub(super) shape: Vec<usize>,
    pub(super) dtype: DType,
}

impl Sizes {
    pub(super) fn scalar(item: Expr) -> Sizes {
        Sizes {
            items: vec![item],
            shape: Vec::new(),
            dtype: DType::I64,
        }
    }

    pub(super) fn vector(items: Vec<Expr>, dtype: DType) -> Sizes {
        Sizes {
            shape: vec![items.len()],
            items,
            dtype,
        }
    }

    pub(super) fn of(tensor: &Tensor) -> Option<Sizes> {
        let dtype = tensor.dtype();
        if ![DType::I64, DType::I32, DType::BOOL].contains(&dtype) || tensor.len() > MOST_ITEMS {
            return None;
        }
        let items = tensor.scalars().map(|value| Expr::scalar(value, dtype));
        Some(Sizes {
            items: items.collect(),
            shape: tensor.shape().to_vec(),
            dtype,
        })
    }

    fn literals(&self) -> Option<Vec<i64>> {
        self.items.iter().map(Expr::as_int).collect()
    }

    /// A constant if no item is symbolic. `None` if the items are too many or too large to follow.
    pub(super) fn known(mut self) -> Option<Known> {
        self.items = self.items.into_iter().map(simplified).collect();
        if let Some(values) = self.literals() {
            let tensor =
                Tensor::from_fn(self.dtype, self.shape, |index| Scalar::Int(values[index]));
            return Some(Known::Atom(tensor.ok()?.into()));
        }
        let is_small =
            self.items.len() <= MOST_ITEMS && self.items.iter().all(|item| item.size() <= LARGEST);
        is_small.then_some(Known::Sizes(self))
    }
}

/// The node's outputs, if they are a few integers that are known without running.
pub(super) fn fold(n: &Node) -> Option<Vec<Known>> {
    if !proto::is_default_domain(&n.proto.domain) {
        return None;
    }
    match of_shape(n)
        .or_else(|| of_vectors(n))
        .or_else(|| computed(n))
    {
        Some(sizes) => Some(vec![sizes.known()?]),
        None => rearranged(n),
    }
}

fn input(n: &Node, index: usize) -> Option<Sizes> {
    n.inputs.get(index)?.sizes()
}

fn vector_input(n: &Node, index: usize) -> Option<Sizes> {
    input(n, index).filter(|sizes| sizes.shape.len() == 1)
}

fn literal_input(n: &Node, index: usize) -> Option<i64> {
    match input(n, index)?.literals()?[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn of_shape(n: &Node) -> Option<Sizes> {
    match n.kind() {
        "Shape" => {
            let shape = n.shape(0).ok()?;
            let range = python_range(n.int("start", 0), n.int("end", i64::MAX), shape.len());
            Some(Sizes::vector(shape.get(range)?.to_vec(), DType::I64))
        }
        "Size" => Some(Sizes::scalar(Expr::product(n.shape(0).ok()?))),
        _ => None,
    }
}

/// The ways of taking a shape apart and putting it together that models use by the hundred.
fn of_vectors(n: &Node) -> Option<Sizes> {
    let is_first_axis = |axis: i64| matches!(axis, 0 | -1);
    match n.kind() {
        "Identity" => input(n, 0),
        "Gather" if is_first_axis(n.int("axis", 0)) => gather(vector_input(n, 0)?, input(n, 1)?),
        "Slice"
            if (!n.has(3) || is_first_axis(literal_input(n, 3)?))
                && (!n.has(4) || literal_input(n, 4)? == 1) =>
        {
            let from = vector_input(n, 0)?;
            let range = python_range(literal_input(n, 1)?, literal_input(n, 2)?, from.items.len());
            Some(Sizes::vector(from.items.get(range)?.to_vec(), from.dtype))
        }
        "Unsqueeze" => {
            let from = input(n, 0).filter(|from| from.shape.is_empty())?;
            let axes = n.ints_or_input("axes", 1).ok()??;
            matches!(axes[..], [0 | -1]).then(|| Sizes::vector(from.items, from.dtype))
        }
        "Concat" if is_first_axis(n.int("axis", 1)) => {
            let (mut items, dtype) = (Vec::new(), input(n, 0)?.dtype);
            for index in 0..n.inputs.len() {
                items.extend(
                    vector_input(n, index)
                        .filter(|part| part.dtype == dtype)?
                        .items,
                );
            }
            Some(Sizes::vector(items, dtype))
        }
        "ReduceProd" => product(n),
        _ => None,
    }
}

fn gather(from: Sizes, indices: Sizes) -> Option<Sizes> {
    let pick = |index: i64| {
        let from_front = if index < 0 {
            index + from.items.len() as i64
        } else {
            index
        };
        from.items.get(usize::try_from(from_front).ok()?).cloned()
    };
    let items = indices
        .literals()?
        .into_iter()
        .map(pick)
        .collect::<Option<_>>()?;
    Some(Sizes {
        items,
        shape: indices.shape,
        dtype: from.dtype,
    })
}

fn product(n: &Node) -> Option<Sizes> {
    let from = vector_input(n, 0).filter(|from| from.dtype == DType::I64)?;
    match n.ints_or_input("axes", 1).ok()?.unwrap_or_default()[..] {
        [] if n.flag("noop_with_empty_axes", false) => Some(from),
        [] | [0 | -1] if n.flag("keepdims", true) => {
            Some(Sizes::vector(vec![Expr::product(from.items)], from.dtype))
        }
        [] | [0 | -1] => Some(Sizes::scalar(Expr::product(from.items))),
        _ => None,
    }
}

/// Arithmetic, comparisons and choices.
fn computed(n: &Node) -> Option<Sizes> {
    let dtype = input(n, 0)?.dtype;
    // Before operator set 7, an `axis` may change how operands line up.
    if n.attribute("axis").is_some() {
        return None;
    }
    let arithmetic = |f: fn(Expr, &Expr) -> Option<Expr>| {
        elementwise(n, dtype, |x| match x {
            [a, b] if a.dtype() == b.dtype() && !dtype.is_bool() => f(a.clone(), b),
            _ => None,
        })
    };
    let compare = |f: fn(Expr, Expr) -> Expr| {
        elementwise(n, DType::BOOL, |x| {
            let condition = f(x.first()?.clone(), x.get(1)?.clone());
            Some(decide(&condition).map_or(condition, Expr::bool))
        })
    };
    match n.kind() {
        "Add" => arithmetic(|a, b| Some(a + b)),
        "Sub" => arithmetic(|a, b| Some(a - b)),
        "Mul" => arithmetic(|a, b| Some(a * b)),
        "Min" => arithmetic(|a, b| Some(a.min(b))),
        "Max" => arithmetic(|a, b| Some(a.max(b))),
        "Div" => arithmetic(quotient),
        "Mod" if !n.flag("fmod", false) => arithmetic(|a, b| (!b.is_int(0)).then(|| a % b)),
        "Equal" => compare(Expr::equals),
        "Less" => compare(Expr::lt),
        "LessOrEqual" => compare(Expr::le),
        "Greater" => compare(Expr::gt),
        "GreaterOrEqual" => compare(Expr::ge),
        "Neg" if !dtype.is_bool() => elementwise(n, dtype, |x| Some(-x.first()?.clone())),
        "Where" if dtype.is_bool() => elementwise(n, input(n, 1)?.dtype, |x| match x {
            [condition, a, b] if a.dtype() == b.dtype() => {
                Some(Expr::select(condition.clone(), a.clone(), b.clone()))
            }
            _ => None,
        }),
        "Cast" => {
            let to = super::tensor::dtype(n.int("to", 0)).ok();
            let to = to.filter(|to| [DType::I64, DType::I32].contains(to))?;
            elementwise(n, to, |x| Some(x.first()?.clone().cast(to)))
        }
        _ => None,
    }
}

/// ONNX truncates. Where that is the same as flooring, the simplifier knows more about the floor.
fn quotient(a: Expr, b: &Expr) -> Option<Expr> {
    if b.is_int(0) {
        return None;
    }
    if decide(&a.clone().ge(0).and(b.clone().ge(0))) == Some(true) {
        return Some(a / b);
    }
    Some(a.trunc_div(b))
}

/// Applies `f` to operands that have one shape, or one item.
fn elementwise(n: &Node, dtype: DType, f: impl Fn(&[Expr]) -> Option<Expr>) -> Option<Sizes> {
    let operands = n
        .inputs
        .iter()
        .map(Known::sizes)
        .collect::<Option<Vec<_>>>()?;
    let widest = operands
        .iter()
        .max_by_key(|operand| (operand.items.len() != 1, operand.shape.len()))?;
    let fits = |operand: &Sizes| {
        operand.shape == widest.shape
            || operand.items.len() == 1 && operand.shape.len() <= widest.shape.len()
    };
    if !operands.iter().all(fits) {
        return None;
    }
    let items = (0..widest.items.len()).map(|index| {
        let item = |operand: &Sizes| operand.items[index % operand.items.len()].clone();
        f(&operands.iter().map(item).collect::<Vec<_>>())
    });
    Some(Sizes {
        items: items.collect::<Option<_>>()?,
        shape: widest.shape.clone(),
        dtype,
    })
}

/// Any operator that only moves items: it is run on their positions, which then pick the items.
fn rearranged(n: &Node) -> Option<Vec<Known>> {
    let moved = match n.kind() {
        "Concat" => n.inputs.len(),
        "Expand" | "Flatten" | "Gather" | "Reshape" | "Slice" | "Split" | "Squeeze" | "Tile"
        | "Transpose" | "Unsqueeze" => 1,
        _ => return None,
    };
    let (data, settings) = n.inputs.split_at_checked(moved)?;
    let is_constant = |input: &Known| matches!(input, Known::Atom(Atom::Constant(_) | Atom::None));
    if data.iter().all(is_constant) || !settings.iter().all(is_constant) {
        return None;
    }
    let (mut items, mut inputs, dtype) = (Vec::new(), Vec::new(), input(n, 0)?.dtype);
    for known in data {
        let sizes = known.sizes().filter(|sizes| sizes.dtype == dtype)?;
        let position = |index: usize| Scalar::Int((items.len() + index) as i64);
        inputs.push(Known::Atom(
            Tensor::from_fn(DType::I64, sizes.shape, position)
                .ok()?
                .into(),
        ));
        items.extend(sizes.items);
    }
    inputs.extend_from_slice(settings);
    let (unfolded, outputs) = n.emitter.region(|| import_folding(&n.with_inputs(inputs)));
    n.emitter.discard(&unfolded);
    let picked = |positions: &Atom| {
        let positions = positions.as_tensor()?;
        let items = positions
            .to_i64s()
            .into_iter()
            .map(|position| items.get(position as usize).cloned());
        Sizes {
            items: items.collect::<Option<_>>()?,
            shape: positions.shape().to_vec(),
            dtype,
        }
        .known()
    };
    outputs.ok()?.iter().map(picked).collect()
}

fn python_range(start: i64, end: i64, length: usize) -> std::ops::Range<usize> {
    let length = length as i64;
    let clamped = |bound: i64| {
        let from_front = if bound < 0 { bound + length } else { bound };
        from_front.clamp(0, length) as usize
    };
    clamped(start)..clamped(end).max(clamped(start))
}
