//! Walks a graph's nodes in order, and keeps what is known of each named value.

use tirlab_ir::graph::{Atom, Dims, Function, Param, Type, Var};
use tirlab_ir::tir::{self, Expr};
use tirlab_ir::{Attr, DType, Map, Module, Set, Tensor};
use tirlab_source::{Diagnostic, DiagnosticKind, Diagnostics, Result, Span, limits, unsupported};

use super::emitter::{Emitter, InputSet};
use super::listing::{Listing, name};
use super::node::{Known, Node};
use super::tensor::{self, Weights};
use super::{constants, control, proto, schema, sizes, survey};
use crate::ReadOptions;

/// Nodes of subgraphs and functions that one model may expand to. Functions that call each other
/// twice can double it with each level.
const EXPANDED_NODES: usize = 1 << 20;

/// Imports the model. If that needs the values of inputs that are at hand, it goes again with them.
pub(super) fn import(
    model: &proto::Model,
    graph: &proto::Graph,
    listing: &Listing,
    options: &ReadOptions,
    diagnostics: &mut Diagnostics,
) -> Option<Module> {
    let (functions, weights) = (model.functions_by_name(), Weights::new(options.external));
    let surveyed = survey::survey(model, &functions, &graph.node, &listing.nodes);
    let mut fixed: InputSet = 0;
    loop {
        let emitter = Emitter::new(&weights);
        let mut importer = Importer {
            emitter: &emitter,
            functions: &functions,
            scope: Scope::new(&model.opset_import, Vec::new()),
            depth: 0,
            expanded_nodes: 0,
            errors: Vec::new(),
        };
        let (params, results) = importer.main(graph, listing, options.inputs, fixed);
        let errors = importer.errors;
        if errors.is_empty() && surveyed.is_empty() {
            return Some(finish(emitter, graph, params, results, listing.header));
        }
        if emitter.wanted.get() & !fixed == 0 {
            report(surveyed, errors, diagnostics);
            return None;
        }
        fixed |= emitter.wanted.get();
    }
}

fn finish(
    emitter: Emitter,
    graph: &proto::Graph,
    params: Vec<Param>,
    mut results: Vec<Atom>,
    span: Span,
) -> Module {
    let result = if results.len() == 1 {
        results.remove(0)
    } else {
        Atom::Tuple(results)
    };
    let mut main = emitter.builder.into_inner().finish(params, result, span);
    let names = graph
        .output
        .iter()
        .map(|output| Attr::Str(output.name.as_str().into()));
    main.attrs
        .set(Function::RESULT_NAMES, Attr::List(names.collect()));
    let mut module = emitter.module.into_inner();
    module.set("main", main);
    module
}

/// Reports in the order of the listing. What a model lacks is named once, however often it is used.
fn report(mut errors: Vec<Diagnostic>, imported: Vec<Diagnostic>, diagnostics: &mut Diagnostics) {
    let mut named: Set<String> = errors.iter().map(|error| error.message().into()).collect();
    for error in imported {
        if named.contains(error.message()) {
            continue;
        }
        if error.kind() == DiagnosticKind::Unsupported {
            named.insert(error.message().into());
        }
        errors.push(error);
    }
    errors.sort_by_key(|error| error.span().start);
    errors.into_iter().for_each(|error| diagnostics.push(error));
}

/// A named value.
#[derive(Clone)]
pub(super) struct Named {
    pub(super) known: Known,
    /// The inputs that it is computed from.
    pub(super) sources: InputSet,
}

impl From<Known> for Named {
    fn from(known: Known) -> Named {
        Named { known, sources: 0 }
    }
}

/// What names mean in the model's graph, or in one call of a function.
pub(super) struct Scope<'a> {
    /// `None` for a value whose error is already reported.
    pub(super) values: Map<&'a str, Option<Named>>,
    operator_sets: &'a [proto::OperatorSet],
    /// The attributes of the call, which nodes may refer to.
    attributes: Vec<(&'a str, &'a proto::Attribute)>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        operator_sets: &'a [proto::OperatorSet],
        attributes: Vec<(&'a str, &'a proto::Attribute)>,
    ) -> Scope<'a> {
        Scope {
            values: Map::default(),
            operator_sets,
            attributes,
        }
    }

    /// `None` for a reference to an attribute that the call leaves out.
    fn resolve(&self, attribute: &'a proto::Attribute) -> Option<(&'a str, &'a proto::Attribute)> {
        if attribute.ref_attr_name.is_empty() {
            return Some((&attribute.name, attribute));
        }
        let (_, given) = self
            .attributes
            .iter()
            .find(|(key, _)| *key == attribute.ref_attr_name)?;
        Some((&attribute.name, given))
    }
}

/// Why a node has no outputs.
pub(super) enum Failure {
    Error(Diagnostic),
    /// It uses a value whose error is already reported.
    Inherited,
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Failure {
        Failure::Error(error)
    }
}

pub(super) type Outcome<T> = std::result::Result<T, Failure>;

pub(super) struct Importer<'a> {
    pub(super) emitter: &'a Emitter<'a>,
    functions: &'a proto::Functions<'a>,
    pub(super) scope: Scope<'a>,
    /// How many subgraphs and calls enclose the node being imported.
    pub(super) depth: usize,
    expanded_nodes: usize,
    errors: Vec<Diagnostic>,
}

impl<'a> Importer<'a> {
    /// Imports all that it can, and keeps the errors.
    fn main(
        &mut self,
        graph: &'a proto::Graph,
        listing: &Listing,
        given: &[(String, Tensor)],
        fixed: InputSet,
    ) -> (Vec<Param>, Vec<Atom>) {
        for (stored, span) in graph.initializer.iter().zip(&listing.initializers) {
            let weight = self.recover(*span, |this| Ok(this.emitter.weights.known(stored)?));
            self.scope
                .values
                .insert(&stored.name, weight.map(Named::from));
        }
        let params = self.inputs(graph, listing, given, fixed);
        for (node, span) in graph.node.iter().zip(&listing.nodes) {
            if self.recover(*span, |this| this.node(node, *span)).is_none() {
                let failed = node.output.iter().map(|output| (output.as_str(), None));
                self.scope.values.extend(failed);
            }
        }
        let outputs = graph.output.iter().zip(&listing.outputs);
        let results = outputs.filter_map(|(output, span)| {
            self.recover(*span, |this| {
                let known = this.value(&output.name)?.known;
                Ok(known.atom(&mut this.emitter.builder.borrow_mut())?)
            })
        });
        (params, results.collect())
    }

    fn recover<T>(&mut self, span: Span, step: impl FnOnce(&mut Self) -> Outcome<T>) -> Option<T> {
        self.emitter.builder.borrow_mut().at(span);
        match step(self) {
            Ok(value) => return Some(value),
            Err(Failure::Error(error)) => self.errors.push(error.or_at(span)),
            Err(Failure::Inherited) => {}
        }
        None
    }

    /// Declares the parameters. Those in `fixed` stand for the values that `given` has for them.
    fn inputs(
        &mut self,
        graph: &'a proto::Graph,
        listing: &Listing,
        given: &[(String, Tensor)],
        fixed: InputSet,
    ) -> Vec<Param> {
        let (mut params, mut symbols) = (Vec::new(), Map::default());
        let mut next_bit: InputSet = 1;
        for (input, span) in graph.input.iter().zip(&listing.inputs) {
            // Old models list their weights as inputs too.
            if self.scope.values.contains_key(input.name.as_str()) {
                continue;
            }
            let Some(ty) = self.recover(*span, |_| Ok(input_type(input, &mut symbols)?)) else {
                self.scope.values.insert(&input.name, None);
                continue;
            };
            let stretchable = ty
                .symbols()
                .into_iter()
                .map(|symbol| (symbol.expr(), vec![symbol]));
            self.emitter.stretchable.borrow_mut().extend(stretchable);
            let param = self
                .emitter
                .builder
                .borrow_mut()
                .param(Var::new(name(&input.name)), ty);
            let mut named = Named::from(Known::Atom(param.var.clone().into()));
            if let Some(value) = small_array(given, &input.name, params.len()) {
                named.sources = next_bit;
                if fixed & next_bit != 0 {
                    named.known = Known::Atom(value.clone().into());
                }
                next_bit <<= 1;
            }
            self.scope.values.insert(&input.name, Some(named));
            params.push(param);
        }
        params
    }

    pub(super) fn value(&self, wanted: &str) -> Outcome<Named> {
        if wanted.is_empty() {
            return Ok(Known::Atom(Atom::None).into());
        }
        if let Some(value) = self.scope.values.get(wanted) {
            return value.clone().ok_or(Failure::Inherited);
        }
        let message = format!(
            "`{}` is not an input, a weight or an earlier node's output",
            name(wanted)
        );
        // Comparing with every name would make a model full of such errors take quadratic time.
        let candidates = self.scope.values.keys().take(1000);
        Err(Diagnostic::invalid(Span::NONE, message)
            .with_suggestion(wanted, candidates)
            .into())
    }

    /// Imports a node and names its outputs.
    pub(super) fn node(&mut self, proto: &'a proto::Node, span: Span) -> Outcome<()> {
        self.expanded_nodes += usize::from(self.depth > 0);
        if self.expanded_nodes > EXPANDED_NODES {
            let message = format!("functions and subgraphs expand to over {EXPANDED_NODES} nodes");
            return Err(Diagnostic::limit(span, message).into());
        }
        let function = self.functions.get(&proto.callee()).copied();
        if function.is_none() {
            schema::check(proto, self.scope.operator_sets, span)?;
        }
        let node = self.resolve(proto, span)?;
        let outputs = match function {
            Some(function) => self.call(function, &node)?,
            None => self.operator(&node)?,
        };
        let mut extra = proto.output.iter().skip(outputs.len());
        if let Some(extra) = extra.find(|output| !output.is_empty()) {
            let what = format!("the output `{}` of `{}`", name(extra), name(&proto.op_type));
            return Err(Diagnostic::unsupported(span, what).into());
        }
        let names = proto.output.iter().map(String::as_str);
        self.scope
            .values
            .extend(names.zip(outputs.into_iter().map(Some)));
        Ok(())
    }

    fn resolve(&self, proto: &'a proto::Node, span: Span) -> Outcome<Node<'a>> {
        let mut attributes = Vec::new();
        for written in &proto.attribute {
            let Some((key, value)) = self.scope.resolve(written) else {
                continue;
            };
            if value.type_code() != written.type_code() {
                let message = format!(
                    "`{}` has another type than the function's attribute `{}`",
                    name(&value.name),
                    name(key)
                );
                return Err(Diagnostic::invalid(span, message).into());
            }
            attributes.push((key, value));
        }
        let inputs = proto.input.iter().map(|input| self.value(input));
        let inputs = inputs.collect::<Outcome<Vec<_>>>()?;
        Ok(Node {
            proto,
            sources: inputs.iter().map(|input| input.sources).collect(),
            inputs: inputs.into_iter().map(|input| input.known).collect(),
            attributes,
            opset: proto::version_of(self.scope.operator_sets, "").unwrap_or(i64::MAX),
            span,
            emitter: self.emitter,
        })
    }

    fn operator(&mut self, node: &Node<'a>) -> Outcome<Vec<Named>> {
        let outputs = if let Some(folded) = sizes::fold(node) {
            folded
        } else if control::OPERATORS.contains(&node.kind()) {
            self.control_flow(node)?
        } else {
            let atoms = constants::import_folding(node)?;
            let named = atoms.iter().map(|atom| with_named_sizes(node, atom));
            named.collect::<Result<_>>()?
        };
        let sources = match node.kind() {
            "Shape" | "Size" => 0,
            _ => node.sources.iter().fold(0, |all, some| all | some),
        };
        Ok(outputs
            .into_iter()
            .map(|known| Named { known, sources })
            .collect())
    }
}

/// The array that is given for an input, if it is small enough to hold axes, pads or scales.
fn small_array<'t>(
    given: &'t [(String, Tensor)],
    name: &str,
    position: usize,
) -> Option<&'t Tensor> {
    let by_position = format!("arr_{position}");
    let (_, array) = given
        .iter()
        .find(|(key, _)| *key == name || *key == by_position)?;
    (array.len() <= 2 * limits::RANK).then_some(array)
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

/// The same tensor, with a symbol bound to each size that depends on the data.
pub(super) fn with_named_sizes(node: &Node, atom: &Atom) -> Result<Known> {
    let mut builder = node.emitter.builder.borrow_mut();
    if let Type::Tensor(tensor) = builder.type_of(atom)
        && (tensor.dims == Dims::Unknown || tensor.dtype.is_void())
    {
        unsupported!(
            node.span,
            "a result whose rank or element type depends on the data"
        );
    }
    builder.name_sizes(atom).map(Known::Atom)
}
