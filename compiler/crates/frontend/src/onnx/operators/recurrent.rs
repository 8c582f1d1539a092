//! RNN, GRU and LSTM. All steps' inputs are projected by one product, and a loop does the rest.

use super::activation::Activation;
use super::prelude::*;
use super::quantize::centred;
use super::quantized::dynamic_matmul;
use crate::onnx::loops::{Count, Iteration};
use crate::onnx::node::Known;

pub(super) fn define(t: &mut Table) {
    for (name, cell) in [
        ("RNN", Cell::Plain),
        ("GRU", Cell::Gated),
        ("LSTM", Cell::LongShortTerm),
    ] {
        t.composite_many(name, move |n| recurrent(n, cell));
    }
    t.many("com.microsoft.DynamicQuantizeLSTM", |n| {
        let mut transposed = n.clone();
        for index in [WEIGHT, RECURRENCE] {
            transposed.inputs[index] = Known::Atom(n.permute(&n.input(index)?, [0, 2, 1])?);
        }
        recurrent(&transposed, Cell::LongShortTerm)
    });
}

// The positions of the inputs that the three share.
const WEIGHT: usize = 1;
const RECURRENCE: usize = 2;
const BIAS: usize = 3;
const LENGTHS: usize = 4;
const FIRST_STATE: usize = 5;
const PEEPHOLES: usize = 7;
// In a quantized layer. A zero point follows each.
const WEIGHT_SCALE: usize = 8;
const RECURRENCE_SCALE: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gated,
    LongShortTerm,
}

impl Cell {
    fn gates(self) -> i64 {
        match self {
            Cell::Plain => 1,
            Cell::Gated => 3,
            Cell::LongShortTerm => 4,
        }
    }

    fn states(self) -> usize {
        if self == Cell::LongShortTerm { 2 } else { 1 }
    }

    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Cell::Plain => &["Tanh"],
            Cell::Gated => &["Sigmoid", "Tanh"],
            Cell::LongShortTerm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

fn recurrent(n: &Node, cell: Cell) -> Result<Vec<Atom>> {
    let directions: [(&str, &[bool]); 3] = [
        ("forward", &[false]),
        ("reverse", &[true]),
        ("bidirectional", &[false, true]),
    ];
    let directions = n.choice("direction", &directions)?;
    let activations = activations(n, cell, directions.len())?;
    let [_, _, width] = n.dims(&n.input(RECURRENCE)?)?;
    if n.attribute("hidden_size").is_some()
        && width
            .as_int()
            .is_some_and(|width| width != n.int("hidden_size", 0))
    {
        return Err(n.error(format!(
            "has a `hidden_size` that differs from its weights' {width}"
        )));
    }
    let x = time_first(n, &n.input(0)?)?;
    // For each output, its part from each direction.
    let mut parts = vec![Vec::new(); cell.states() + 1];
    let activations = activations.chunks(cell.default_activations().len());
    for (index, (is_reversed, activations)) in directions.iter().zip(activations).enumerate() {
        let layer = Layer {
            n,
            cell,
            index,
            activations,
            width: width.clone(),
        };
        for (parts, part) in parts.iter_mut().zip(layer.run(&x, *is_reversed)?) {
            parts.push(part);
        }
    }
    let is_batch_first = n.flag("layout", false);
    let joined = |(output, parts): (usize, Vec<Atom>)| {
        let axis = i64::from(output == 0 || is_batch_first);
        let parts = parts
            .iter()
            .map(|part| Ok(op!(n, "expand_dims", part; axis = axis)));
        let whole = n.concat(parts.collect::<Result<_>>()?, axis)?;
        if output == 0 && is_batch_first {
            return n.permute(&whole, [2, 0, 1, 3]);
        }
        Ok(whole)
    };
    parts.into_iter().enumerate().map(joined).collect()
}

fn time_first(n: &Node, x: &Atom) -> Result<Atom> {
    if n.flag("layout", false) {
        return n.permute(x, [1, 0, 2]);
    }
    Ok(x.clone())
}

/// Those of every direction in turn. Each takes the next of the parameters that it needs.
fn activations(n: &Node, cell: Cell, directions: usize) -> Result<Vec<Activation>> {
    let mut names = cell.default_activations().repeat(directions);
    if let Some(given) = n.attribute("activations") {
        if given.strings.len() < names.len() {
            return Err(n.error(format!(
                "needs {} activations, got {}",
                names.len(),
                given.strings.len()
            )));
        }
        for (name, given) in names.iter_mut().zip(&given.strings) {
            *name = str::from_utf8(given).unwrap_or_default();
        }
    }
    let (mut alphas, mut betas) = (
        n.floats("activation_alpha").iter(),
        n.floats("activation_beta").iter(),
    );
    let mut parameter = |key: &str| {
        if key == "alpha" {
            alphas.next()
        } else {
            betas.next()
        }
        .copied()
    };
    names
        .into_iter()
        .map(|name| Activation::named(n, name, &mut parameter))
        .collect()
}

/// One direction.
struct Layer<'l, 'a> {
    n: &'l Node<'a>,
    cell: Cell,
    index: usize,
    activations: &'l [Activation],
    width: Expr,
}

/// A direction's weights as `[gate * width, width]` matrices, and what is added inside its steps.
struct Weights {
    recurrence: Vec<Atom>,
    /// A GRU's bias that the reset gate scales.
    inner_bias: Option<Atom>,
    peepholes: Option<Atom>,
}

impl Layer<'_, '_> {
    /// This direction's part of an input, as `gates` blocks of rows.
    fn part(&self, input: usize, gates: i64) -> Result<Option<Atom>> {
        let Some(whole) = self.n.optional(input)? else {
            return Ok(None);
        };
        let part = self.n.pick(&whole, 0, Expr::i64(self.index as i64))?;
        self.n.with_size(&part, 0, &(&self.width * gates)).map(Some)
    }

    fn required(&self, input: usize) -> Result<Atom> {
        self.part(input, self.cell.gates())?
            .ok_or_else(|| self.n.error("needs its weights"))
    }

    /// Block `gate` of the last axis.
    fn gate(&self, x: &Atom, gate: i64) -> Result<Atom> {
        let axis = self.n.type_of(x)?.0.len().saturating_sub(1);
        self.n
            .slice(x, axis, &self.width * gate, &self.width * (gate + 1))
    }

    fn activate(&self, which: usize, x: &Atom) -> Result<Atom> {
        let (n, mut x) = (self.n, x.clone());
        if n.attribute("clip").is_some() {
            let limit = n.float("clip", 0.0);
            x = n.with_number("minimum", &n.with_number("maximum", &x, -limit)?, limit)?;
        }
        self.activations[which].apply(n, &x)
    }

    /// `x` times the transpose of `weight`.
    fn project(&self, x: &Atom, weight: &Atom) -> Result<Atom> {
        Ok(op!(self.n, "matmul", x, self.n.permute(weight, [1, 0])?))
    }

    /// As [`project`](Self::project). If the node has the input `scale`, the product is one of integers.
    fn project_quantized(&self, x: &Atom, weight: &Atom, scale: usize) -> Result<Atom> {
        let n = self.n;
        if !n.has(scale) {
            return self.project(x, weight);
        }
        let own = |input: usize| n.pick(&n.input(input)?, 0, Expr::i64(self.index as i64));
        let weight = centred(n, &n.permute(weight, [1, 0])?, Some(own(scale + 1)?))?;
        dynamic_matmul(n, x, weight, &own(scale)?)
    }

    /// Gives every step's output, and then the last states.
    fn run(&self, x: &Atom, is_reversed: bool) -> Result<Vec<Atom>> {
        let n = self.n;
        let [length, batch, _] = n.dims(x)?;
        let (projected, weights) = self.prepare(x)?;
        let initial =
            (0..self.cell.states()).map(|state| match n.optional(FIRST_STATE + state)? {
                Some(all) => {
                    let own = n.pick(&time_first(n, &all)?, 0, Expr::i64(self.index as i64))?;
                    n.with_size(&n.with_size(&own, 0, &batch)?, 1, &self.width)
                }
                None => n.zeros(vec![batch.clone(), self.width.clone()], n.dtype(0)?),
            });
        let initial = initial.collect::<Result<Vec<_>>>()?;
        let lengths = n
            .optional(LENGTHS)?
            .map(|lengths| n.along(&n.cast(&lengths, DType::I64)?, 0, 2))
            .transpose()?;
        let mut outputs = n.repeat(
            Count::Exactly(length.clone()),
            &initial,
            &mut |step, before| {
                let time = if is_reversed {
                    &length - 1 - step
                } else {
                    step.clone()
                };
                let after = self.step(&weights, &n.pick(&projected, 0, time.clone())?, before)?;
                match &lengths {
                    Some(lengths) => self.masked(
                        &op!(n, "less", n.size_tensor(time)?, lengths),
                        before,
                        &after,
                    ),
                    None => Ok(Iteration::of(after.clone(), after[..1].to_vec())),
                }
            },
        )?;
        outputs.rotate_right(1);
        if is_reversed {
            outputs[0] = op!(n, "flip", outputs[0]; axis = 0);
        }
        Ok(outputs)
    }

    /// Past its length, a sequence keeps its states and gives zeros.
    fn masked(&self, is_live: &Atom, before: &[Atom], after: &[Atom]) -> Result<Iteration> {
        let n = self.n;
        let states = after
            .iter()
            .zip(before)
            .map(|(after, before)| Ok(op!(n, "where", is_live, after, before)));
        let row = op!(n, "where", is_live, after[0], n.number(0.0, &after[0])?);
        Ok(Iteration::of(states.collect::<Result<_>>()?, vec![row]))
    }

    /// The projected inputs with every bias that can be added at once, and the weights of a step.
    fn prepare(&self, x: &Atom) -> Result<(Atom, Weights)> {
        let (n, gates) = (self.n, self.cell.gates());
        let mut projected = self.project_quantized(x, &self.required(WEIGHT)?, WEIGHT_SCALE)?;
        let mut weights = Weights {
            recurrence: vec![self.required(RECURRENCE)?],
            inner_bias: None,
            peepholes: self.part(PEEPHOLES, 3)?,
        };
        let resets_last = n.flag("linear_before_reset", false);
        if self.cell == Cell::Gated && !resets_last {
            let by_gate = n.reshape(
                &weights.recurrence[0],
                vec![Expr::i64(gates), self.width.clone(), self.width.clone()],
            )?;
            weights.recurrence = (0..gates)
                .map(|gate| n.pick(&by_gate, 0, Expr::i64(gate)))
                .collect::<Result<_>>()?;
        }
        if let Some(both) = self.part(BIAS, 2 * gates)? {
            let both = n.reshape(&both, vec![Expr::i64(2), &self.width * gates])?;
            let (mut outer, inner) = (
                n.pick(&both, 0, Expr::i64(0))?,
                n.pick(&both, 0, Expr::i64(1))?,
            );
            if resets_last {
                weights.inner_bias = Some(inner);
            } else {
                outer = op!(n, "add", outer, inner);
            }
            projected = op!(n, "add", projected, outer);
        }
        Ok((projected, weights))
    }

    fn step(&self, weights: &Weights, x: &Atom, states: &[Atom]) -> Result<Vec<Atom>> {
        if self.cell == Cell::Gated {
            return Ok(vec![self.gated_step(weights, x, &states[0])?]);
        }
        let recurred =
            self.project_quantized(&states[0], &weights.recurrence[0], RECURRENCE_SCALE)?;
        let sums = op!(self.n, "add", recurred, x);
        if self.cell == Cell::Plain {
            return Ok(vec![self.activate(0, &sums)?]);
        }
        self.long_short_term_step(weights, &sums, &states[1])
    }

    /// The gates are in the order update, reset, candidate.
    fn gated_step(&self, weights: &Weights, x: &Atom, hidden: &Atom) -> Result<Atom> {
        let n = self.n;
        let opened = |gate: i64, recurred: Atom, which| {
            self.activate(which, &op!(n, "add", recurred, self.gate(x, gate)?))
        };
        let (update, candidate) = if let [update, reset, candidate] = &weights.recurrence[..] {
            let reset = opened(1, self.project(hidden, reset)?, 0)?;
            (
                self.project(hidden, update)?,
                self.project(&op!(n, "multiply", reset, hidden), candidate)?,
            )
        } else {
            let mut all = self.project(hidden, &weights.recurrence[0])?;
            if let Some(bias) = &weights.inner_bias {
                all = op!(n, "add", all, bias);
            }
            let reset = opened(1, self.gate(&all, 1)?, 0)?;
            (
                self.gate(&all, 0)?,
                op!(n, "multiply", reset, self.gate(&all, 2)?),
            )
        };
        let (update, candidate) = (opened(0, update, 0)?, opened(2, candidate, 1)?);
        let fresh = op!(
            n,
            "multiply",
            op!(n, "subtract", n.number(1.0, hidden)?, update),
            candidate
        );
        Ok(op!(n, "add", fresh, op!(n, "multiply", update, hidden)))
    }

    /// The gates are in the order input, output, forget, candidate.
    fn long_short_term_step(
        &self,
        weights: &Weights,
        sums: &Atom,
        memory: &Atom,
    ) -> Result<Vec<Atom>> {
        let n = self.n;
        let opened = |gate: i64, memory: &Atom| {
            let mut sum = self.gate(sums, gate)?;
            if let Some(peepholes) = &weights.peepholes {
                sum = op!(
                    n,
                    "add",
                    sum,
                    op!(n, "multiply", self.gate(peepholes, gate)?, memory)
                );
            }
            self.activate(0, &sum)
        };
        let input = opened(0, memory)?;
        let forget = if n.flag("input_forget", false) {
            op!(n, "subtract", n.number(1.0, &input)?, input)
        } else {
            opened(2, memory)?
        };
        let written = op!(
            n,
            "multiply",
            input,
            self.activate(1, &self.gate(sums, 3)?)?
        );
        let memory = op!(n, "add", op!(n, "multiply", forget, memory), written);
        let hidden = op!(
            n,
            "multiply",
            opened(1, &memory)?,
            self.activations[2].apply(n, &memory)?
        );
        Ok(vec![hidden, memory])
    }
}
