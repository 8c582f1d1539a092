//! Walks a graph's nodes in order, and folds the small ones that depend on no input.

use std::cell::RefCell;
use std::mem::take;

use super::listing::{Listing, name};
use super::node::{Known, Node};
use super::tensor::{self, Weights};
use super::{External, operators, proto, sizes};
use tirlab_infer::relation;
use tirlab_interp as interp;
use tirlab_ir::graph::{Annotations, Atom, Body, Dims, Function, Type, Value, Var};
use tirlab_ir::tir::{self, Expr};
use tirlab_ir::{DType, Map, Module, Tensor};
use tirlab_ops::Builder;
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, bail, limits, unsupported};

/// Constants of up to this many elements are computed at import, since a later node may need them as sizes.
const FOLDED_ELEMENTS: usize = 64;

/// Levels of `If` inside `If`.
const BRANCH_DEPTH: usize = 16;

pub(super) fn import(
    graph: &proto::Graph,
    opset: i64,
    listing: &Listing,
    external: External<'_>,
    diagnostics: &mut Diagnostics,
) -> Option<Function> {
    let builder = RefCell::new(Builder::new(Annotations::default()));
    let mut importer = Importer {
        builder,
        weights: Weights::new(external),
        opset,
        values: Map::default(),
        depth: 0,
        diagnostics,
    };
    importer.initializers(graph, &|index| listing.initializers[index]);
    let (mut params, mut symbols) = (Vec::new(), Map::default());
    for (input, span) in graph.input.iter().zip(&listing.inputs) {
        // Old models list their weights as inputs too.
        if !importer.values.contains_key(input.name.as_str()) {
            importer.builder.get_mut().at(*span);
            let ty = importer
                .diagnostics
                .recover(input_type(input, &mut symbols).map_err(|error| error.or_at(*span)));
            let param = ty.map(|ty| {
                importer
                    .builder
                    .get_mut()
                    .param(Var::new(name(&input.name)), ty)
            });
            importer.values.insert(
                &input.name,
                param
                    .as_ref()
                    .map(|param| Known::Atom(param.var.clone().into())),
            );
            params.extend(param);
        }
    }
    importer.nodes(graph, &|index| listing.nodes[index]);
    let mut results = importer.outputs(graph, &|index| listing.outputs[index])?;
    let result = if results.len() == 1 {
        results.remove(0)
    } else {
        Atom::Tuple(results)
    };
    (!importer.diagnostics.has_errors()).then(|| {
        importer
            .builder
            .into_inner()
            .finish(params, result, listing.header)
    })
}

fn input_type<'a>(input: &'a proto::ValueInfo, symbols: &mut Map<&'a str, Expr>) -> Result<Type> {
    let Some(ty) = input.tensor_type() else {
        unsupported!(Span::NONE, "an input that is not a tensor")
    };
    let Some(shape) = ty
        .shape
        .as_ref()
        .filter(|shape| shape.dim.len() <= limits::RANK)
    else {
        unsupported!(
            Span::NONE,
            "an input whose rank is not stated, or is above {},",
            limits::RANK
        )
    };
    let symbol = |text: String| tir::Var::new(text, DType::I64).expr();
    let extents = shape.dim.iter().enumerate().map(|(axis, dim)| {
        match (dim.dim_value, dim.dim_param.as_str()) {
            (Some(size @ 0..), _) => Expr::i64(size),
            (_, "" | "?") => symbol(format!("{}_{axis}", name(&input.name))),
            (_, text) => symbols
                .entry(text)
                .or_insert_with(|| symbol(name(text)))
                .clone(),
        }
    });
    Ok(Type::tensor(
        extents.collect(),
        tensor::dtype(ty.elem_type.into())?,
    ))
}

struct Importer<'a> {
    builder: RefCell<Builder>,
    weights: Weights<'a>,
    opset: i64,
    /// `None` for a value whose error is already reported.
    values: Map<&'a str, Option<Known>>,
    depth: usize,
    diagnostics: &'a mut Diagnostics,
}

impl<'a> Importer<'a> {
    fn initializers(&mut self, graph: &'a proto::Graph, span: &dyn Fn(usize) -> Span) {
        for (index, stored) in graph.initializer.iter().enumerate() {
            let tensor = self.diagnostics.recover(
                self.weights
                    .read(stored)
                    .map_err(|error| error.or_at(span(index))),
            );
            self.values.insert(
                &stored.name,
                tensor.map(|tensor| Known::Atom(tensor.into())),
            );
        }
    }

    fn nodes(&mut self, graph: &'a proto::Graph, span: &dyn Fn(usize) -> Span) {
        for (index, node) in graph.node.iter().enumerate() {
            self.builder.get_mut().at(span(index));
            let outputs = self
                .node(node, span(index))
                .map_err(|error| error.or_at(span(index)));
            let mut outputs = self
                .diagnostics
                .recover(outputs)
                .flatten()
                .unwrap_or_default()
                .into_iter();
            self.values.extend(
                node.output
                    .iter()
                    .map(|output| (output.as_str(), outputs.next())),
            );
        }
    }

    fn outputs(&mut self, graph: &proto::Graph, span: &dyn Fn(usize) -> Span) -> Option<Vec<Atom>> {
        let mut atoms = Vec::new();
        for (index, output) in graph.output.iter().enumerate() {
            self.builder.get_mut().at(span(index));
            let known = self.value(&output.name, span(index));
            let atom = known.and_then(|known| {
                known
                    .map(|known| known.atom(self.builder.get_mut()))
                    .transpose()
            });
            atoms.push(self.diagnostics.recover(atom).flatten());
        }
        atoms.into_iter().collect()
    }

    fn value(&self, wanted: &str, span: Span) -> Result<Option<Known>> {
        self.values.get(wanted).cloned().ok_or_else(|| {
            let error = Diagnostic::invalid(
                span,
                format!(
                    "`{}` is not an input, a weight or an earlier node's output",
                    name(wanted)
                ),
            );
            error.with_suggestion(wanted, self.values.keys().take(1000))
        })
    }

    /// `None` if it depends on a node that failed.
    fn node(&mut self, proto: &'a proto::Node, span: Span) -> Result<Option<Vec<Known>>> {
        if !proto::is_default_domain(&proto.domain) {
            unsupported!(
                span,
                "the operator `{}` of the domain `{}`",
                name(&proto.op_type),
                name(&proto.domain)
            );
        }
        let mut inputs = Vec::new();
        for input in &proto.input {
            let known = if input.is_empty() {
                Some(Known::Atom(Atom::None))
            } else {
                self.value(input, span)?
            };
            let Some(known) = known else { return Ok(None) };
            inputs.push(known);
        }
        let node = Node {
            proto,
            inputs,
            opset: self.opset,
            span,
            builder: &self.builder,
            weights: &self.weights,
        };
        if let Some(folded) = sizes::fold(&node) {
            return Ok(Some(vec![folded]));
        }
        let start = self.builder.borrow().bindings.len();
        let atoms = if proto.op_type == "If" {
            let condition = node.input(0)?;
            let Some(atoms) = self.branch(proto, condition, span)? else {
                return Ok(None);
            };
            atoms
        } else {
            let atoms = operators::import(&node)?;
            let is_constant = node
                .inputs
                .iter()
                .all(|input| matches!(input, Known::Atom(Atom::Constant(_) | Atom::None)));
            is_constant
                .then(|| self.evaluate(start, &atoms))
                .flatten()
                .unwrap_or(atoms)
        };
        if let Some(extra) = proto
            .output
            .iter()
            .skip(atoms.len())
            .find(|output| !output.is_empty())
        {
            unsupported!(span, "the output `{}` of `{}`", name(extra), proto.op_type);
        }
        let builder = self.builder.get_mut();
        atoms
            .iter()
            .map(|atom| whole(builder, atom).map(Known::Atom))
            .collect::<Result<_>>()
            .map(Some)
    }

    /// Replaces the bindings from `start` on by the constants that they give, if those are small.
    fn evaluate(&mut self, start: usize, results: &[Atom]) -> Option<Vec<Atom>> {
        let builder = self.builder.get_mut();
        let mut scratch = Builder::new(Annotations::default());
        let is_small = |ty: &Type| {
            ty.as_tensor()
                .and_then(|tensor| tensor.bytes())
                .is_some_and(|bytes| bytes <= FOLDED_ELEMENTS * 8)
        };
        for binding in builder
            .bindings
            .get(start..)
            .filter(|bindings| !bindings.is_empty())?
        {
            let ty = builder
                .types
                .get(&binding.var)
                .filter(|ty| ty.leaves().into_iter().all(is_small))?;
            scratch.bind_typed(binding.var.clone(), binding.value.clone(), ty.clone());
        }
        let mut module = Module::default();
        module.set(
            "main",
            scratch.finish(Vec::new(), Atom::Tuple(results.to_vec()), Span::NONE),
        );
        let tensors = interp::run(
            &module,
            "main",
            &[],
            &interp::Limits {
                memory_bytes: 1 << 20,
                steps: 100_000,
            },
        )
        .ok()?;
        builder
            .bindings
            .drain(start..)
            .for_each(|binding| builder.types.erase(&binding.var));
        Some(tensors.into_iter().map(Atom::from).collect())
    }

    fn branch(
        &mut self,
        node: &'a proto::Node,
        condition: Atom,
        span: Span,
    ) -> Result<Option<Vec<Atom>>> {
        let graph = |key: &str| {
            node.attribute
                .iter()
                .find(|attribute| attribute.name == key)?
                .g
                .as_deref()
        };
        let Some((then, otherwise)) = graph("then_branch").zip(graph("else_branch")) else {
            bail!(span, "`If` needs a `then_branch` and an `else_branch`");
        };
        if then.output.len() != otherwise.output.len() {
            bail!(
                span,
                "the branches of `If` give {} and {} outputs",
                then.output.len(),
                otherwise.output.len()
            );
        }
        if self.depth == BRANCH_DEPTH {
            return Err(Diagnostic::limit(
                span,
                format!("`If` is nested more than {BRANCH_DEPTH} deep"),
            ));
        }
        if let Some(known) = condition.as_tensor().map(Tensor::to_i64s) {
            return Ok(self.inline(if known == [0] { otherwise } else { then }, span));
        }
        let condition = self.builder.get_mut().reshape(&condition, Vec::new())?;
        let outer = (
            take(&mut self.builder.get_mut().bindings),
            self.builder.get_mut().dataflow,
        );
        let [then, otherwise] = [then, otherwise].map(|graph| {
            let result = self.inline(graph, span).map(Atom::Tuple);
            let bindings = take(&mut self.builder.get_mut().bindings);
            result.map(|result| Body { bindings, result })
        });
        let builder = self.builder.get_mut();
        (builder.bindings, builder.dataflow) = outer;
        let Some((then, otherwise)) = then.zip(otherwise) else {
            return Ok(None);
        };
        let mut inner = Vec::new();
        for binding in then.bindings.iter().chain(&otherwise.bindings) {
            if let Value::MatchCast(_, ty) = &binding.value {
                inner.extend(ty.symbols());
            }
        }
        let ty = relation::join(
            &builder.type_of(&then.result),
            &builder.type_of(&otherwise.result),
        );
        // A dataflow block holds no control flow.
        builder.dataflow = false;
        let value = Value::If {
            condition,
            then,
            otherwise,
        };
        let tuple = builder.bind_typed(
            Var::new("branch"),
            value,
            relation::forget(&ty, &|symbol| inner.contains(symbol)),
        );
        builder.dataflow = true;
        (0..ty.leaves().len())
            .map(|index| builder.field(&tuple, index))
            .collect::<Result<_>>()
            .map(Some)
    }

    fn inline(&mut self, graph: &'a proto::Graph, span: Span) -> Option<Vec<Atom>> {
        let names = graph
            .initializer
            .iter()
            .map(|tensor| &tensor.name)
            .chain(graph.node.iter().flat_map(|node| &node.output));
        let shadowed: Vec<_> = names
            .map(|name| (name.as_str(), self.values.get(name.as_str()).cloned()))
            .collect();
        self.depth += 1;
        self.initializers(graph, &|_| span);
        self.nodes(graph, &|_| span);
        let outputs = self.outputs(graph, &|_| span);
        self.depth -= 1;
        for (name, outer) in shadowed {
            match outer {
                Some(outer) => self.values.insert(name, outer),
                None => self.values.remove(name),
            };
        }
        outputs
    }
}

/// The same tensor, with a symbol bound to each size that depends on the data.
fn whole(builder: &mut Builder, atom: &Atom) -> Result<Atom> {
    match builder.type_of(atom) {
        Type::Tensor(tensor) if tensor.dims == Dims::Unknown || tensor.dtype.is_void() => {
            unsupported!(
                builder.span(),
                "a result whose rank or element type depends on the data"
            )
        }
        _ => builder.name_sizes(atom),
    }
}
