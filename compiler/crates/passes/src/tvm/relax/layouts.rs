//! `ConvertLayout`: convolutions get the layouts that are asked for, and the operators after them follow.

use tirlab_ir::graph::{Atom, Binding, Call, Function, Value, Var};
use tirlab_ir::{Attr, Attrs, Map, Module, Set};
use tirlab_ops::{Builder, attribute};
use tirlab_source::{Result, Span, bail, unsupported};

use super::rewrite::{axis_of, block_locals, for_each_body, in_dataflow, rewrite_bindings};
use crate::Context;
use crate::arguments::Arguments;
use crate::pass::map_functions;

/// Operators that treat each element alone.
const ELEMENTWISE: &str = "abs acos acosh add asin asinh astype atan atanh bitwise_and bitwise_not bitwise_or \
    bitwise_xor ceil clip cos cosh divide equal erf ewise_fma exp floor floor_divide floor_mod greater greater_equal \
    isfinite isinf isnan less less_equal log logical_and logical_not logical_or logical_xor maximum minimum mod \
    multiply negative nn.gelu nn.gelu_tanh nn.leakyrelu nn.relu nn.selu nn.silu nn.softplus not_equal power round \
    rsqrt sigmoid sign sin sinh sqrt square subtract tan tanh";
const REDUCTIONS: &str = "max mean min prod std sum variance";

/// For each axis of a converted tensor, the axis that it was.
type Axes = Vec<usize>;

/// How a value is stored, beside how the program wrote it.
#[derive(Clone, PartialEq)]
enum Layout {
    Original,
    Permuted(Axes),
    Fields(Vec<Layout>),
}

impl Layout {
    fn of_axes(axes: Axes) -> Layout {
        if axes.is_sorted() {
            Layout::Original
        } else {
            Layout::Permuted(axes)
        }
    }

    fn of_fields(fields: Vec<Layout>) -> Layout {
        if fields.iter().all(|field| *field == Layout::Original) {
            Layout::Original
        } else {
            Layout::Fields(fields)
        }
    }

    /// The layout that turns a tensor whose axes are named `from`, such as `NCHW`, into one named `to`.
    fn between(from: &str, to: &str) -> Result<Layout> {
        let axes: Option<Axes> = to.chars().map(|letter| from.find(letter)).collect();
        let is_plain = |name: &str| name.chars().all(|letter| letter.is_ascii_uppercase());
        let has_all = from.len() == to.len() && from.chars().all(|letter| to.contains(letter));
        match axes {
            Some(axes) if is_plain(from) && has_all => Ok(Layout::of_axes(axes)),
            _ => unsupported!(Span::NONE, "converting the layout {from} to {to}"),
        }
    }

    fn field(&self, position: usize) -> Layout {
        match self {
            Layout::Fields(fields) if position < fields.len() => fields[position].clone(),
            _ => Layout::Original,
        }
    }

    fn axes(&self, rank: usize) -> Axes {
        match self {
            Layout::Permuted(axes) => axes.clone(),
            _ => (0..rank).collect(),
        }
    }

    /// What the axes of a tensor that were called `name` are called in this layout.
    fn renamed(&self, name: &str) -> Option<String> {
        let letters: Vec<char> = name.chars().collect();
        let is_plain = letters.iter().all(char::is_ascii_uppercase);
        let axes = self.axes(letters.len());
        let fits = is_plain && axes.len() == letters.len();
        fits.then(|| axes.iter().map(|axis| letters[*axis]).collect())
    }
}

/// A call in other layouts.
struct Plan {
    /// The layouts of the first operands. The others keep theirs.
    operands: Vec<Layout>,
    attrs: Attrs,
    result: Layout,
}

pub(super) fn convert_layout(
    module: &Module,
    arguments: &Arguments,
    _: &Context,
) -> Result<Module> {
    let mut desired: Map<&str, Vec<&str>> = Map::default();
    if let Attr::Map(entries) = arguments.get("desired_layouts") {
        for (op, layouts) in entries.iter() {
            let names = layouts.as_list().unwrap_or_default().iter();
            let names: Option<Vec<&str>> = names.map(Attr::as_str).collect();
            let Some(names) = names.filter(|names| (2..=3).contains(&names.len())) else {
                bail!(
                    Span::NONE,
                    "`{op}` needs the layouts of its data and its weight, and may have that of its result"
                );
            };
            match op.strip_prefix("relax.") {
                Some(name) if name.starts_with("nn.conv") => desired.insert(name, names),
                _ => unsupported!(Span::NONE, "choosing the layouts of `{op}`"),
            };
        }
    }
    map_functions(module, |function| converted(function, &desired))
}

fn converted(function: &Function, desired: &Map<&str, Vec<&str>>) -> Result<Option<Function>> {
    let mut locals = block_locals(&function.body);
    function.body.walk(&mut |binding| {
        locals.extend(binding.value.bodies().into_iter().flat_map(block_locals));
    });
    let mut converter = Converter {
        desired,
        locals,
        twins: Map::default(),
    };
    let rewritten = rewrite_bindings(function, |binding, rewriter| {
        let value = converter.binding(binding, &mut rewriter.builder);
        value.map_err(|error| error.or_at(binding.span))
    })?;
    Ok(rewritten.map(|mut function| {
        remove_replaced(&mut function, converter.twins.into_keys().collect());
        function
    }))
}

/// Drops the original bindings of the variables that have twins, unless a closure still uses them.
fn remove_replaced(function: &mut Function, replaced: Set<Var>) {
    let mut uses = function.body.use_counts();
    for_each_body(&mut function.body, &mut |body| {
        body.bindings.reverse();
        body.bindings.retain(|binding| {
            let is_used = uses.get(&binding.var).is_some_and(|count| *count > 0);
            if is_used || !replaced.contains(&binding.var) {
                return true;
            }
            binding.value.for_each_atom(&mut |atom| {
                if let Some(count) = atom.as_var().and_then(|var| uses.get_mut(var)) {
                    *count -= 1;
                }
            });
            false
        });
        body.bindings.reverse();
    });
}

struct Converter<'a> {
    desired: &'a Map<&'a str, Vec<&'a str>>,
    /// Only these may change their layout, since nothing outside their block sees them.
    locals: Set<Var>,
    /// The converted form of each variable that has one.
    twins: Map<Var, (Atom, Layout)>,
}

impl Converter<'_> {
    /// Emits the binding's converted form, and gives what its own variable is then bound to.
    fn binding(&mut self, binding: &Binding, builder: &mut Builder) -> Result<Option<Value>> {
        if !in_dataflow(binding) {
            return Ok(None);
        }
        let (value, layout) = self.value(&binding.value, builder)?;
        let Some(value) = value else { return Ok(None) };
        if layout == Layout::Original {
            return Ok(Some(value));
        }
        let is_local = self.locals.contains(&binding.var);
        let name: &str = if is_local { binding.var.name() } else { "lv" };
        let twin = builder.bind(Var::new(name), value)?;
        if is_local {
            self.twins.insert(binding.var.clone(), (twin, layout));
            return Ok(Some(binding.value.clone()));
        }
        let restored = match &layout {
            Layout::Permuted(axes) => transpose(twin, axes, &Layout::Original).into(),
            _ => Value::Atom(rearranged(&twin, &layout, &Layout::Original, builder)?),
        };
        Ok(Some(restored))
    }

    /// The value on converted operands, unless it needs no change, and its layout.
    fn value(&self, value: &Value, builder: &mut Builder) -> Result<(Option<Value>, Layout)> {
        let plan = match value {
            Value::Call(call) => self.plan(call, builder)?,
            Value::Atom(atom) => Some(Plan::following(self.layout(atom), Attrs::new())),
            Value::GetItem(tuple, position) => Some(Plan {
                result: self.layout(tuple).field(*position),
                ..Plan::following(self.layout(tuple), Attrs::new())
            }),
            _ => None,
        };
        let plan = plan.unwrap_or(Plan::following(Layout::Original, Attrs::new()));
        let is_original = |layout: &Layout| *layout == Layout::Original;
        if plan.operands.iter().chain([&plan.result]).all(is_original)
            && value.operands().all(|it| is_original(&self.layout(it)))
        {
            return Ok((None, Layout::Original));
        }
        let mut value = value.clone();
        for (position, operand) in value.operands_mut().enumerate() {
            let wanted = plan.operands.get(position).unwrap_or(&Layout::Original);
            *operand = self.arranged(operand, wanted, builder)?;
        }
        if let Value::Call(call) = &mut value {
            for (key, attr) in plan.attrs.iter() {
                call.attrs.set(key, attr.clone());
            }
        }
        Ok((Some(value), plan.result))
    }

    fn layout(&self, atom: &Atom) -> Layout {
        match atom {
            Atom::Tuple(fields) => {
                Layout::of_fields(fields.iter().map(|it| self.layout(it)).collect())
            }
            Atom::Var(var) if let Some((_, layout)) = self.twins.get(var) => layout.clone(),
            _ => Layout::Original,
        }
    }

    /// `atom` in the layout `to`. As in TVM, each use gets a transpose of its own.
    fn arranged(&self, atom: &Atom, to: &Layout, builder: &mut Builder) -> Result<Atom> {
        match atom {
            Atom::Tuple(fields) => {
                let fields = fields.iter().enumerate();
                let fields = fields.map(|(at, field)| self.arranged(field, &to.field(at), builder));
                fields.collect::<Result<_>>().map(Atom::Tuple)
            }
            Atom::Var(var) if let Some((twin, from)) = self.twins.get(var) => {
                rearranged(twin, from, to, builder)
            }
            _ => rearranged(atom, &Layout::Original, to, builder),
        }
    }

    /// `None` for a call that needs its operands as the program wrote them.
    fn plan(&self, call: &Call, builder: &Builder) -> Result<Option<Plan>> {
        let (Some(name), Some(first)) = (call.op.as_relax(), call.args.first()) else {
            return Ok(None);
        };
        if let Some(desired) = self.desired.get(name) {
            return chosen(call, desired).map(Some);
        }
        let rank = |atom: &Atom| builder.type_of(atom).as_tensor()?.dims.rank();
        if ELEMENTWISE.split_whitespace().any(|known| known == name) {
            let is_scalar = |atom: &Atom| matches!(atom, Atom::Prim(_)) || rank(atom) == Some(0);
            let mut tensors = call.args.iter().filter(|atom| !is_scalar(atom));
            let Some(leader) = tensors.next() else {
                return Ok(None);
            };
            let result = self.layout(leader);
            let operands = call.args.iter().map(|atom| {
                if is_scalar(atom) {
                    Layout::Original
                } else {
                    result.clone()
                }
            });
            let plan = Plan {
                operands: operands.collect(),
                attrs: Attrs::new(),
                result,
            };
            return Ok(tensors.all(|it| rank(it) == rank(leader)).then_some(plan));
        }
        let count = builder.type_of(first).leaves().len();
        Ok(match (name, self.layout(first)) {
            ("concat", layout) => joined(call, layout.field(0), count),
            (_, Layout::Permuted(axes)) => followed(call, name, axes, builder),
            _ => None,
        })
    }
}

impl Plan {
    /// The result has the layout of the first operand.
    fn following(layout: Layout, attrs: Attrs) -> Plan {
        Plan {
            operands: vec![layout.clone()],
            attrs,
            result: layout,
        }
    }
}

/// A convolution in the `desired` layouts of its data, its weight and its result.
fn chosen(call: &Call, desired: &[&str]) -> Result<Plan> {
    let named = |key: &str| attribute(call, key).as_str();
    let data = named("data_layout").unwrap_or_default();
    let kernel = named("kernel_layout").unwrap_or_default();
    let out = *desired.get(2).unwrap_or(&desired[0]);
    Ok(Plan {
        operands: vec![
            Layout::between(data, desired[0])?,
            Layout::between(kernel, desired[1])?,
        ],
        attrs: Attrs::new()
            .with("data_layout", desired[0])
            .with("kernel_layout", desired[1])
            .with("out_layout", out),
        result: Layout::between(named("out_layout").unwrap_or(data), out)?,
    })
}

/// The position that `axis` has among `axes`.
fn moved(axis: &Attr, axes: &[usize]) -> Option<i64> {
    let axis = axis_of(axis, axes.len())?;
    Some(axes.iter().position(|old| *old == axis)? as i64)
}

/// A `concat` of `count` tensors, in the layout of the first.
fn joined(call: &Call, layout: Layout, count: usize) -> Option<Plan> {
    let Layout::Permuted(axes) = &layout else {
        return None;
    };
    Some(Plan {
        operands: vec![Layout::Fields(vec![layout.clone(); count])],
        attrs: Attrs::new().with("axis", moved(attribute(call, "axis"), axes)?),
        result: layout,
    })
}

/// The call, on a first operand that is permuted by `axes`.
fn followed(call: &Call, name: &str, axes: Axes, builder: &Builder) -> Option<Plan> {
    let layout = Layout::Permuted(axes.clone());
    let with_axis = || Some(Attrs::new().with("axis", moved(attribute(call, "axis"), &axes)?));
    let with_names = |keys: &[&str]| {
        let input = attribute(call, keys[0]).as_str()?;
        let mut attrs = Attrs::new();
        for key in keys {
            let old = attribute(call, key).as_str().unwrap_or(input);
            attrs.set(key, layout.renamed(old)?);
        }
        Some(attrs)
    };
    let mut result = layout.clone();
    let attrs = match name {
        "nn.softmax" | "nn.log_softmax" => with_axis()?,
        "nn.batch_norm" => {
            result = Layout::Fields(vec![result, Layout::Original, Layout::Original]);
            with_axis()?
        }
        "split" => {
            let operand = builder.type_of(call.args.first()?);
            let ty = tirlab_ops::infer_call(call, &[operand], builder.span()).ok()?;
            if ty.as_tensor().is_none() {
                result = Layout::Fields(vec![result; ty.leaves().len()]);
            }
            with_axis()?
        }
        "image.resize2d" | "image.resize3d" => with_names(&["layout"])?,
        _ if name.starts_with("nn.conv") => with_names(&["data_layout", "out_layout"])?,
        _ if name.starts_with("nn.") && name.contains("_pool") => {
            with_names(&["layout", "out_layout"])?
        }
        _ if REDUCTIONS.split_whitespace().any(|known| known == name) => {
            let reduced = attribute(call, "axis").as_list()?.iter();
            let reduced: Vec<i64> = reduced.map(|it| moved(it, &axes)).collect::<Option<_>>()?;
            if attribute(call, "keepdims").as_bool() != Some(true) {
                result = without_axes(&axes, &reduced);
            }
            Attrs::new().with("axis", reduced)
        }
        _ => return None,
    };
    Some(Plan {
        operands: vec![layout],
        attrs,
        result,
    })
}

/// The layout of what is left when the axes at `positions` are taken out.
fn without_axes(axes: &[usize], positions: &[i64]) -> Layout {
    let kept = (0..axes.len()).filter(|at| !positions.contains(&(*at as i64)));
    let kept: Axes = kept.map(|at| axes[at]).collect();
    let rank_of = |axis: &usize| kept.iter().filter(|other| *other < axis).count();
    Layout::of_axes(kept.iter().map(rank_of).collect())
}

fn transpose(tensor: Atom, from: &[usize], to: &Layout) -> Call {
    let wanted = to.axes(from.len()).into_iter();
    let axes = wanted.filter_map(|axis| from.iter().position(|old| *old == axis));
    let axes = Attr::ints(axes.map(|position| position as i64));
    Call::relax(
        "permute_dims",
        vec![tensor],
        Attrs::new().with("axes", axes),
    )
}

/// Emits what takes a value from one layout to another.
fn rearranged(atom: &Atom, from: &Layout, to: &Layout, builder: &mut Builder) -> Result<Atom> {
    match (from, to) {
        _ if from == to => Ok(atom.clone()),
        (Layout::Fields(all), _) | (_, Layout::Fields(all)) => {
            let mut fields = Vec::new();
            for position in 0..all.len() {
                let (from, to) = (from.field(position), to.field(position));
                let field = builder.field(atom, position)?;
                fields.push(rearranged(&field, &from, &to, builder)?);
            }
            Ok(Atom::Tuple(fields))
        }
        (Layout::Permuted(axes), _) | (_, Layout::Permuted(axes)) => {
            builder.emit(transpose(atom.clone(), &from.axes(axes.len()), to))
        }
        (Layout::Original, Layout::Original) => Ok(atom.clone()),
    }
}
