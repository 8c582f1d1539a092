//! The nodes that hold other nodes: `If`, `Loop`, `Scan`, and calls of a model's own functions.

use std::mem::replace;

use tirlab_infer::relation;
use tirlab_ir::graph::{Atom, Body, Value, Var};
use tirlab_ir::tir::{self, Expr};
use tirlab_ir::{Attrs, DType, Scalar, Tensor};
use tirlab_source::{Diagnostic, Result};

use super::graph::{Importer, Named, Outcome, Scope, with_named_sizes};
use super::loops::{Count, Iteration};
use super::node::{Known, Node, op};
use super::proto;
use super::sizes::Sizes;

pub(super) const OPERATORS: [&str; 3] = ["If", "Loop", "Scan"];

/// Levels of subgraphs and calls. Importing recurses, and a browser's stack is small.
const DEEPEST: usize = 32;

impl<'a> Importer<'a> {
    pub(super) fn control_flow(&mut self, node: &Node<'a>) -> Outcome<Vec<Known>> {
        let outputs = match node.kind() {
            "If" => return self.branch(node),
            "Loop" => self.repeat(node)?,
            _ => self.scan(node)?,
        };
        Ok(outputs.into_iter().map(Known::Atom).collect())
    }

    /// Imports the function's nodes in place of the call.
    pub(super) fn call(
        &mut self,
        function: &'a proto::Function,
        call: &Node<'a>,
    ) -> Outcome<Vec<Named>> {
        let defaults = function
            .attribute_proto
            .iter()
            .map(|default| (default.name.as_str(), default));
        let attributes: Vec<_> = call.attributes.iter().copied().chain(defaults).collect();
        for (key, _) in &call.attributes {
            let has_default = function
                .attribute_proto
                .iter()
                .any(|known| known.name == *key);
            if !has_default && !function.attribute.iter().any(|known| known == key) {
                return Err(call.error(format!("has no attribute {key:?}")).into());
            }
        }
        if call.inputs.len() > function.input.len() {
            let (most, count) = (function.input.len(), call.inputs.len());
            return Err(call
                .error(format!("takes at most {most} inputs, got {count}"))
                .into());
        }
        let mut scope = Scope::new(&function.opset_import, attributes);
        for (index, input) in function.input.iter().enumerate() {
            let named = Named {
                known: call
                    .inputs
                    .get(index)
                    .cloned()
                    .unwrap_or(Known::Atom(Atom::None)),
                sources: call.sources.get(index).copied().unwrap_or(0),
            };
            scope.values.insert(input, Some(named));
        }
        let outer = replace(&mut self.scope, scope);
        let outputs = self.nested(call, &function.node, function.output.iter());
        self.scope = outer;
        outputs
    }

    fn nested(
        &mut self,
        holder: &Node,
        nodes: &'a [proto::Node],
        outputs: impl Iterator<Item = &'a String>,
    ) -> Outcome<Vec<Named>> {
        if self.depth == DEEPEST {
            let message = format!("subgraphs and functions are nested more than {DEEPEST} deep");
            return Err(Diagnostic::limit(holder.span, message).into());
        }
        self.depth += 1;
        let imported = nodes
            .iter()
            .try_for_each(|node| self.node(node, holder.span));
        self.depth -= 1;
        imported?;
        outputs.map(|output| self.value(output)).collect()
    }

    /// Imports a subgraph here. It sees the names around it, and its own are gone afterwards.
    fn inline(
        &mut self,
        holder: &Node,
        graph: &'a proto::Graph,
        inputs: Vec<Known>,
    ) -> Outcome<Vec<Known>> {
        if inputs.len() != graph.input.len() {
            let (wanted, found) = (inputs.len(), graph.input.len());
            return Err(holder
                .error(format!("needs a graph of {wanted} inputs, got {found}"))
                .into());
        }
        let mut defined = Vec::new();
        for stored in &graph.initializer {
            defined.push((stored.name.as_str(), self.emitter.weights.known(stored)?));
        }
        defined.extend(
            graph
                .input
                .iter()
                .map(|input| input.name.as_str())
                .zip(inputs),
        );
        let computed = graph
            .node
            .iter()
            .flat_map(|node| &node.output)
            .map(String::as_str);
        let names = defined.iter().map(|(name, _)| *name).chain(computed);
        let shadowed: Vec<_> = names
            .map(|name| (name, self.scope.values.get(name).cloned()))
            .collect();
        for (name, known) in defined {
            self.scope.values.insert(name, Some(known.into()));
        }
        let outputs = self.nested(
            holder,
            &graph.node,
            graph.output.iter().map(|output| &output.name),
        );
        for (name, outer) in shadowed {
            match outer {
                Some(outer) => self.scope.values.insert(name, outer),
                None => self.scope.values.remove(name),
            };
        }
        Ok(outputs?.into_iter().map(|output| output.known).collect())
    }

    fn inline_as_tensors(
        &mut self,
        holder: &Node,
        graph: &'a proto::Graph,
        inputs: Vec<Known>,
    ) -> Outcome<Vec<Atom>> {
        let outputs = self.inline(holder, graph, inputs)?;
        let mut builder = self.emitter.builder.borrow_mut();
        Ok(outputs
            .iter()
            .map(|output| output.atom(&mut builder))
            .collect::<Result<_>>()?)
    }

    fn branch(&mut self, node: &Node<'a>) -> Outcome<Vec<Known>> {
        let (then, otherwise) = (node.graph("then_branch")?, node.graph("else_branch")?);
        let (count, other) = (then.output.len(), otherwise.output.len());
        if count != other {
            return Err(node
                .error(format!(
                    "has branches that give {count} and {other} outputs"
                ))
                .into());
        }
        let condition = node.reshape(&node.input(0)?, Vec::new())?;
        if let Some(known) = condition.as_tensor() {
            let taken = if known.to_i64s() == [0] {
                otherwise
            } else {
                then
            };
            return self.inline(node, taken, Vec::new());
        }
        // Symbols are ordered by age, so those that a branch binds are newer than this one.
        let oldest = tir::Var::new("", DType::I64);
        let (then, otherwise) = (self.arm(node, then)?, self.arm(node, otherwise)?);
        let tuple = {
            let mut builder = self.emitter.builder.borrow_mut();
            let ty = relation::join(
                &builder.type_of(&then.result),
                &builder.type_of(&otherwise.result),
            );
            let ty = relation::forget(&ty, &|symbol| *symbol > oldest);
            // A dataflow block holds no control flow.
            builder.dataflow = false;
            let tuple = builder.bind_typed(
                Var::new("branch"),
                Value::If {
                    condition,
                    then,
                    otherwise,
                },
                ty,
            );
            builder.dataflow = true;
            tuple
        };
        let fields = (0..count).map(|index| with_named_sizes(node, &node.field(&tuple, index)?));
        Ok(fields.collect::<Result<_>>()?)
    }

    fn arm(&mut self, node: &Node, graph: &'a proto::Graph) -> Outcome<Body> {
        let (bindings, results) = node
            .emitter
            .region(|| self.inline_as_tensors(node, graph, Vec::new()));
        Ok(Body {
            bindings,
            result: Atom::Tuple(results?),
        })
    }

    fn repeat(&mut self, node: &Node<'a>) -> Outcome<Vec<Atom>> {
        let body = node.graph("body")?;
        let states = (2..node.inputs.len())
            .map(|index| node.input(index))
            .collect::<Result<Vec<_>>>()?;
        if body.output.len() <= states.len() {
            let message = format!(
                "needs a body that gives a condition and {} values",
                states.len()
            );
            return Err(node.error(message).into());
        }
        let count = Count::Until {
            limit: node.optional(0)?,
            condition: node.optional(1)?,
        };
        // A step runs only while the condition holds.
        let holds = Known::Atom(Tensor::scalar(DType::BOOL, Scalar::Int(1)).into());
        node.repeat(count, &states, &mut |step, states| {
            let step = Known::Sizes(Sizes::scalar(step.clone()));
            let carried = states.iter().cloned().map(Known::Atom);
            let inputs = [step, holds.clone()].into_iter().chain(carried).collect();
            let mut outputs = self.inline_as_tensors(node, body, inputs)?;
            let condition = Some(outputs.remove(0));
            let rows = outputs.split_off(states.len());
            Ok(Iteration {
                condition,
                states: outputs,
                rows,
            })
        })
    }

    fn scan(&mut self, node: &Node<'a>) -> Outcome<Vec<Atom>> {
        if node.opset >= 9 {
            return self.scan_once(node, node.all_inputs()?);
        }
        // In operator set 8, every tensor has a batch as its first axis.
        if node.has(0) {
            return Err(node.unsupported("`sequence_lens`").into());
        }
        let batches = (1..node.inputs.len())
            .map(|index| node.input(index))
            .collect::<Result<Vec<_>>>()?;
        let count = Count::Exactly(node.shape_of_rank(1, 1)?.remove(0));
        node.repeat(count, &[], &mut |step, _| {
            let inputs = batches
                .iter()
                .map(|batch| node.pick(batch, 0, step.clone()));
            let rows = self.scan_once(node, inputs.collect::<Result<_>>()?)?;
            Ok(Iteration::of(Vec::new(), rows))
        })
    }

    fn scan_once(&mut self, node: &Node<'a>, mut states: Vec<Atom>) -> Outcome<Vec<Atom>> {
        let body = node.graph("body")?;
        let scanned = usize::try_from(node.int("num_scan_inputs", 0)).unwrap_or(0);
        if !(1..=states.len()).contains(&scanned) || body.output.len() < states.len() - scanned {
            return Err(node
                .error("has a `num_scan_inputs` that does not fit its inputs and body")
                .into());
        }
        let sequences = states.split_off(states.len() - scanned);
        let (sequences, length) = scanned_inputs(node, sequences)?;
        let mut outputs = node.repeat(
            Count::Exactly(length.clone()),
            &states,
            &mut |step, states| {
                let mut inputs = states.to_vec();
                for (sequence, axis, is_reversed) in &sequences {
                    let place = if *is_reversed {
                        &length - 1 - step
                    } else {
                        step.clone()
                    };
                    inputs.push(node.pick(sequence, *axis, place)?);
                }
                let mut outputs = self.inline_as_tensors(
                    node,
                    body,
                    inputs.into_iter().map(Known::Atom).collect(),
                )?;
                let rows = outputs.split_off(states.len());
                Outcome::Ok(Iteration::of(outputs, rows))
            },
        )?;
        for (index, stack) in outputs[states.len()..].iter_mut().enumerate() {
            *stack = scanned_output(node, stack, index)?;
        }
        Ok(outputs)
    }
}

/// Entry `index` of a list attribute whose entries are 0 by default.
fn entry(node: &Node, key: &str, index: usize) -> Result<i64> {
    let Some(values) = node.ints(key) else {
        return Ok(0);
    };
    values
        .get(index)
        .copied()
        .ok_or_else(|| node.error(format!("has too few values in `{key}`")))
}

/// A tensor that `Scan` reads, the axis along which it does, and whether it starts at the end.
type Sequence = (Atom, usize, bool);

/// The sequences, and the length that they share.
fn scanned_inputs(node: &Node, tensors: Vec<Atom>) -> Result<(Vec<Sequence>, Expr)> {
    let directions = if node.opset < 9 {
        "directions"
    } else {
        "scan_input_directions"
    };
    let (mut sequences, mut length) = (Vec::new(), None);
    for (index, tensor) in tensors.into_iter().enumerate() {
        let shape = node.type_of(&tensor)?.0;
        let axis = node.position_in(entry(node, "scan_input_axes", index)?, shape.len())?;
        let length = length.get_or_insert(shape[axis].clone());
        let tensor = node.with_size(&tensor, axis, length)?;
        sequences.push((tensor, axis, entry(node, directions, index)? != 0));
    }
    Ok((sequences, length.unwrap_or(Expr::i64(0))))
}

fn scanned_output(node: &Node, stack: &Atom, index: usize) -> Result<Atom> {
    let mut stack = stack.clone();
    if entry(node, "scan_output_directions", index)? != 0 {
        stack = node.emit("flip", vec![stack], Attrs::new().with("axis", 0))?;
    }
    let rank = node.type_of(&stack)?.0.len();
    let axis = node.position_in(entry(node, "scan_output_axes", index)?, rank)?;
    if axis == 0 {
        return Ok(stack);
    }
    let order: Vec<i64> = (1..=axis)
        .chain([0])
        .chain(axis + 1..rank)
        .map(|axis| axis as i64)
        .collect();
    Ok(op!(node, "permute_dims", stack; axes = order))
}
