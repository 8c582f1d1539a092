//! `CombineParallelMatmul`: products of one input become one product with their weights side by side.

use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Call, Value, Var};
use tirlab_ir::tir::Expr;
use tirlab_ir::{Attr, Attrs, DType, Map, Module, Set};
use tirlab_ops::Builder;
use tirlab_source::Result;

use super::groups::{Partition, producers};
use super::rewrite::{for_each_body, in_dataflow, remove_unused, share_block, used_vars};
use crate::Context;
use crate::arguments::Arguments;
use crate::pass::map_functions;

/// The activations that are applied to the combined result, if every branch has the same one.
const ACTIVATIONS: [&str; 4] = ["nn.relu", "nn.gelu", "nn.gelu_tanh", "nn.silu"];

pub(super) fn combine_parallel_matmul(
    module: &Module,
    _: &Arguments,
    _: &Context,
) -> Result<Module> {
    map_functions(module, |function| {
        let (mut result, mut outcome) = (function.clone(), Ok(false));
        let mut builder = Builder::new(function.types.clone());
        for_each_body(&mut result.body, &mut |body| {
            if let Ok(changed) = outcome {
                outcome = combine_in(body, &mut builder).map(|combined| changed || combined);
            }
        });
        if !outcome? {
            return Ok(None);
        }
        result.types = builder.types;
        remove_unused(&mut result, module);
        Ok(Some(result))
    })
}

fn combine_in(body: &mut Body, builder: &mut Builder) -> Result<bool> {
    let (bindings, mut changed) = (std::mem::take(&mut body.bindings), false);
    for block in bindings.chunk_by(share_block) {
        let mut block = block.to_vec();
        let mut inputs: Vec<Atom> = Vec::new();
        for product in block
            .iter()
            .filter(|binding| in_dataflow(binding))
            .filter_map(|binding| binding.value.as_op("matmul"))
        {
            if !inputs.contains(&product.args[0]) {
                inputs.push(product.args[0].clone());
            }
        }
        for input in inputs {
            let mut combined = Set::default();
            while let Some(branches) = find_branches(&block, &input, &combined, &builder.types) {
                combined.extend(
                    branches
                        .iter()
                        .map(|branch| block[branch.product].var.clone()),
                );
                combined.insert(combine(&mut block, &input, &branches, builder)?);
                changed = true;
            }
        }
        body.bindings.extend(block);
    }
    Ok(changed)
}

/// A product, and what follows it, by their positions in the block.
struct Branch {
    product: usize,
    weight: Atom,
    shape: Vec<Expr>,
    dtype: DType,
    bias: Option<Atom>,
    activation: Option<&'static str>,
    /// The last step that is combined.
    end: usize,
}

impl Branch {
    fn width(&self) -> &Expr {
        &self.shape[self.shape.len() - 1]
    }

    fn fits_beside(&self, other: &Branch) -> bool {
        self.dtype == other.dtype
            && self.shape[..self.shape.len() - 1] == other.shape[..other.shape.len() - 1]
    }
}

/// Two or more products of `input` that can be made as one, and that are not among `done`.
fn find_branches(
    block: &[Binding],
    input: &Atom,
    done: &Set<Var>,
    types: &Annotations,
) -> Option<Vec<Branch>> {
    let is_product = |binding: &Binding| {
        binding
            .value
            .as_op("matmul")
            .is_some_and(|product| product.args[0] == *input)
    };
    // What is computed from one of the products cannot be an operand of all of them together.
    let mut downstream: Set<&Var> = Set::default();
    let mut all = Vec::new();
    for (position, binding) in block.iter().enumerate() {
        let is_downstream = used_vars(&binding.value)
            .iter()
            .any(|var| downstream.contains(var));
        if is_downstream || is_product(binding) {
            downstream.insert(&binding.var);
        }
        if is_product(binding) && !is_downstream && !done.contains(&binding.var) {
            all.extend(branch_at(position, binding, types));
        }
    }
    while !all.is_empty() {
        let first = all.remove(0);
        let mut branches: Vec<Branch> = all
            .extract_if(.., |other| other.fits_beside(&first))
            .collect();
        branches.insert(0, first);
        // The places to split at must be constants, so only the last width may be symbolic.
        branches.sort_by_key(|branch| branch.width().as_int().is_none());
        branches.truncate(branches.partition_point(|branch| branch.width().as_int().is_some()) + 1);
        if branches.len() > 1 {
            extend_branches(&mut branches, block, &downstream, types);
            return Some(branches);
        }
    }
    None
}

fn branch_at(position: usize, binding: &Binding, types: &Annotations) -> Option<Branch> {
    let weight = binding.value.as_op("matmul")?.args.get(1)?.clone();
    let shape = types.of(&weight)?.as_tensor()?.dims.known()?.to_vec();
    let result = types.get(&binding.var)?.as_tensor()?;
    if shape.len() < 2 || result.dims.rank().is_none() {
        return None;
    }
    Some(Branch {
        product: position,
        weight,
        shape,
        dtype: result.dtype,
        bias: None,
        activation: None,
        end: position,
    })
}

/// Takes in a bias, and then an activation, if every branch has one of the same kind.
fn extend_branches(
    branches: &mut [Branch],
    block: &[Binding],
    downstream: &Set<&Var>,
    types: &Annotations,
) {
    let follower = |branch: &Branch, name: &str| {
        let result = Atom::from(&block[branch.end].var);
        let mut calls = block
            .iter()
            .enumerate()
            .filter_map(|(position, binding)| Some((position, binding.value.as_op(name)?)));
        calls.find(|(_, call)| call.args[0] == result)
    };
    let bias = |branch: &Branch| {
        let (position, sum) = follower(branch, "add")?;
        let shape = types.of(&sum.args[1])?.as_tensor()?.dims.known()?.to_vec();
        let (width, leading) = shape.split_last()?;
        let is_free = sum.args[1]
            .as_var()
            .is_none_or(|var| !downstream.contains(var));
        if width != branch.width() || !is_free {
            return None;
        }
        Some((position, sum.args[1].clone(), leading.to_vec()))
    };
    let biases: Option<Vec<_>> = branches.iter().map(bias).collect();
    if let Some(biases) = biases.filter(|biases| biases.iter().all(|bias| bias.2 == biases[0].2)) {
        for (branch, (position, bias, _)) in branches.iter_mut().zip(biases) {
            (branch.end, branch.bias) = (position, Some(bias));
        }
    }
    for name in ACTIVATIONS {
        let ends: Option<Vec<usize>> = branches
            .iter()
            .map(|branch| Some(follower(branch, name)?.0))
            .collect();
        if let Some(ends) = ends {
            for (branch, end) in branches.iter_mut().zip(ends) {
                (branch.end, branch.activation) = (end, Some(name));
            }
            return;
        }
    }
}

/// Rewrites the ends of `branches` as fields of one split, and gives the combined product.
fn combine(
    block: &mut Vec<Binding>,
    input: &Atom,
    branches: &[Branch],
    builder: &mut Builder,
) -> Result<Var> {
    let first = &branches[0];
    let position = branches
        .iter()
        .map(|branch| branch.end)
        .min()
        .unwrap_or(first.end);
    builder.in_place_of(&block[position]);
    let last_axis = |atom: &Atom, builder: &Builder| {
        let rank = builder
            .type_of(atom)
            .as_tensor()
            .and_then(|tensor| tensor.dims.rank());
        Attrs::new().with("axis", rank.map_or(-1, |rank| rank as i64 - 1))
    };
    let concat = |parts: Vec<Atom>, builder: &mut Builder| {
        let axis = last_axis(&parts[0], builder);
        builder.op("concat", [Atom::Tuple(parts)], axis)
    };
    let weights = concat(
        branches
            .iter()
            .map(|branch| branch.weight.clone())
            .collect(),
        builder,
    )?;
    let product = Var::new("lv");
    let attrs = Attrs::new().with("out_dtype", first.dtype);
    let mut whole = builder.bind(
        product.clone(),
        Call::relax("matmul", vec![input.clone(), weights], attrs),
    )?;
    if first.bias.is_some() {
        let biases = concat(
            branches
                .iter()
                .filter_map(|branch| branch.bias.clone())
                .collect(),
            builder,
        )?;
        whole = builder.call("add", &[&whole, &biases])?;
    }
    if let Some(activation) = first.activation {
        whole = builder.call(activation, &[&whole])?;
    }
    let (mut cuts, mut total) = (Vec::new(), 0i64);
    for branch in &branches[..branches.len() - 1] {
        total = total.saturating_add(branch.width().as_int().unwrap_or(0));
        cuts.push(total);
    }
    let attrs = last_axis(&whole, builder).with("indices_or_sections", Attr::ints(cuts));
    let parts = builder.op("split", [whole], attrs)?;
    for (index, branch) in branches.iter().enumerate() {
        block[branch.end].value = Value::GetItem(parts.clone(), index);
    }
    block.splice(position..position, std::mem::take(&mut builder.bindings));
    sort_by_need(block, &builder.types);
    Ok(product)
}

/// Moves each binding that is used before it is made up to that use.
fn sort_by_need(block: &mut Vec<Binding>, types: &Annotations) {
    let positions: Map<&Var, usize> = block
        .iter()
        .enumerate()
        .map(|(position, binding)| (&binding.var, position))
        .collect();
    let mut needs = producers(block, types);
    for (position, binding) in block.iter().enumerate() {
        let used = used_vars(&binding.value)
            .into_iter()
            .filter_map(|var| positions.get(var));
        needs[position].extend(used.filter(|producer| **producer > position));
    }
    let order = Partition::new(block.len()).in_order(&needs);
    *block = order
        .into_iter()
        .flatten()
        .map(|position| block[position].clone())
        .collect();
}
