//! Folds the arithmetic on shapes that exporters leave in a graph, keeping symbolic sizes as expressions.

use super::node::{Known, Node};
use tirlab_infer::relation::simplified;
use tirlab_ir::tir::Expr;
use tirlab_ir::{DType, Scalar, Tensor};
use tirlab_ops::decide;
use tirlab_source::limits;

/// Nodes of one folded size. Past this the arithmetic is left to run.
const LARGEST: usize = 200;

/// A few integers, as a vector or alone.
#[derive(Clone)]
pub(super) struct Sizes {
    pub(super) items: Vec<Expr>,
    pub(super) is_vector: bool,
    pub(super) dtype: DType,
}

impl Sizes {
    pub(super) fn of(tensor: &Tensor) -> Option<Sizes> {
        let (dtype, is_vector) = (tensor.dtype(), !tensor.shape().is_empty());
        let fits = [DType::I64, DType::I32, DType::BOOL].contains(&dtype)
            && tensor.shape().len() <= 1
            && tensor.len() <= 2 * limits::RANK;
        fits.then(|| Sizes {
            items: tensor
                .scalars()
                .map(|value| Expr::scalar(value, dtype))
                .collect(),
            is_vector,
            dtype,
        })
    }

    pub(super) fn literals(&self) -> Option<Vec<i64>> {
        self.items.iter().map(Expr::as_int).collect()
    }

    pub(super) fn known(self) -> Option<Known> {
        let Some(values) = self.literals() else {
            let items: Vec<_> = self.items.into_iter().map(simplified).collect();
            let small =
                items.len() <= 2 * limits::RANK && items.iter().all(|item| item.size() <= LARGEST);
            return small.then_some(Known::Sizes(Sizes { items, ..self }));
        };
        let shape = if self.is_vector {
            vec![values.len()]
        } else {
            Vec::new()
        };
        Some(Known::Atom(
            Tensor::from_fn(self.dtype, shape, |index| Scalar::Int(values[index]))
                .ok()?
                .into(),
        ))
    }
}

/// The node's only output, if it is a few integers that are known without running.
pub(super) fn fold(n: &Node) -> Option<Known> {
    let sizes = |index: usize| n.inputs.get(index)?.sizes();
    let only = |index: usize| {
        sizes(index)?
            .literals()
            .filter(|values| values.len() == 1)
            .map(|values| values[0])
    };
    let vector = |items| Sizes {
        items,
        is_vector: true,
        dtype: DType::I64,
    };
    let compare = |f: fn(Expr, Expr) -> Expr| {
        elementwise(n, DType::BOOL, |x| {
            let condition = f(x[0].clone(), x[1].clone());
            Some(decide(&condition).map_or(condition, Expr::bool))
        })
    };
    let arithmetic = |f: fn(&Expr, &Expr) -> Expr| {
        elementwise(n, sizes(0)?.dtype, |x| {
            (!x[0].dtype().is_bool()).then(|| f(&x[0], &x[1]))
        })
    };
    let folded = match (n.kind(), n.inputs.len()) {
        ("Shape", 1) => {
            let shape = n.shape(0).ok()?;
            vector(
                shape
                    .get(python_range(
                        n.int("start", 0),
                        n.int("end", i64::MAX),
                        shape.len(),
                    ))?
                    .to_vec(),
            )
        }
        ("Size", 1) => Sizes {
            is_vector: false,
            ..vector(vec![Expr::product(n.shape(0).ok()?)])
        },
        ("Identity", 1) => sizes(0)?,
        ("Gather", 2) if matches!(n.int("axis", 0), 0 | -1) => {
            let (from, indices) = (sizes(0).filter(|from| from.is_vector)?, sizes(1)?);
            let pick = |index: i64| {
                from.items
                    .get(
                        usize::try_from(if index < 0 {
                            index + from.items.len() as i64
                        } else {
                            index
                        })
                        .ok()?,
                    )
                    .cloned()
            };
            Sizes {
                items: indices
                    .literals()?
                    .into_iter()
                    .map(pick)
                    .collect::<Option<_>>()?,
                is_vector: indices.is_vector,
                ..from
            }
        }
        ("Slice", 3..) if !n.has(4) || only(4)? == 1 => {
            let from = sizes(0).filter(|from| from.is_vector)?;
            Sizes {
                items: from
                    .items
                    .get(python_range(only(1)?, only(2)?, from.items.len()))?
                    .to_vec(),
                ..from
            }
        }
        ("Unsqueeze", _) if matches!(n.ints_or_input("axes", 1).ok()??[..], [0 | -1]) => Sizes {
            is_vector: true,
            ..sizes(0).filter(|from| !from.is_vector)?
        },
        ("Squeeze", _) => Sizes {
            is_vector: false,
            ..sizes(0).filter(|from| from.items.len() == 1)?
        },
        ("Reshape", 2) if [-1, sizes(0)?.items.len() as i64].contains(&only(1)?) => Sizes {
            is_vector: true,
            ..sizes(0)?
        },
        ("Concat", 1..) => {
            let dtype = sizes(0)?.dtype;
            let parts = (0..n.inputs.len()).map(|index| {
                sizes(index)
                    .filter(|part| part.is_vector && part.dtype == dtype)
                    .map(|part| part.items)
            });
            Sizes {
                items: parts.collect::<Option<Vec<_>>>()?.concat(),
                is_vector: true,
                dtype,
            }
        }
        ("Cast", 1) => {
            let dtype = super::tensor::dtype(n.int("to", 0))
                .ok()
                .filter(|dtype| [DType::I64, DType::I32].contains(dtype))?;
            elementwise(n, dtype, |x| Some(x[0].clone().cast(dtype)))?
        }
        ("ReduceProd", 1) => {
            let from = sizes(0).filter(|from| from.dtype == DType::I64)?;
            Sizes {
                items: vec![Expr::product(from.items)],
                is_vector: from.is_vector && n.int("keepdims", 1) != 0,
                ..from
            }
        }
        ("Add", 2) => arithmetic(|a, b| a + b)?,
        ("Sub", 2) => arithmetic(|a, b| a - b)?,
        ("Mul", 2) => arithmetic(|a, b| a * b)?,
        ("Min", 2) => arithmetic(|a, b| a.clone().min(b))?,
        ("Max", 2) => arithmetic(|a, b| a.clone().max(b))?,
        ("Div", 2) if !sizes(1)?.items.iter().any(|divisor| divisor.is_int(0)) => {
            arithmetic(|a, b| {
                let floors = decide(&a.clone().ge(0).and(b.clone().ge(0))) == Some(true);
                if floors {
                    a / b
                } else {
                    a.clone().trunc_div(b)
                }
            })?
        }
        ("Equal", 2) => compare(Expr::equals)?,
        ("Less", 2) => compare(Expr::lt)?,
        ("Greater", 2) => compare(Expr::gt)?,
        ("Where", 3) if sizes(0)?.dtype.is_bool() => elementwise(n, sizes(1)?.dtype, |x| {
            Some(Expr::select(x[0].clone(), x[1].clone(), x[2].clone()))
        })?,
        _ => return None,
    };
    folded.known()
}

fn elementwise(n: &Node, dtype: DType, f: impl Fn(&[Expr]) -> Option<Expr>) -> Option<Sizes> {
    let operands = n
        .inputs
        .iter()
        .map(Known::sizes)
        .collect::<Option<Vec<_>>>()?;
    let count = operands
        .iter()
        .map(|operand| operand.items.len())
        .find(|count| *count != 1)
        .unwrap_or(1);
    let item = |operand: &Sizes, index: usize| match &operand.items[..] {
        [only] => Some(only.clone()),
        items => (items.len() == count).then(|| items[index].clone()),
    };
    let items = (0..count).map(|index| {
        f(&operands
            .iter()
            .map(|operand| item(operand, index))
            .collect::<Option<Vec<_>>>()?)
    });
    Some(Sizes {
        items: items.collect::<Option<_>>()?,
        is_vector: operands.iter().any(|operand| operand.is_vector),
        dtype,
    })
}

fn python_range(start: i64, end: i64, length: usize) -> std::ops::Range<usize> {
    let bound = |bound: i64| {
        (if bound < 0 {
            bound + length as i64
        } else {
            bound
        })
        .clamp(0, length as i64) as usize
    };
    bound(start)..bound(end).max(bound(start))
}
