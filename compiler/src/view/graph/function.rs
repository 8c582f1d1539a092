//! The scene of a graph function. Called functions and branches are boxes with scenes of their own.

use super::scene::{Cell, Kind, Scene, add};
use tirlab_ir::graph::{Annotations, Atom, Binding, Body, Function, Value, Var};
use tirlab_ir::{Attr, Func, Map, Module, join};
use tirlab_passes::Remark;
use tirlab_source::Span;

/// Past this many cells boxes stay folded, since calls can multiply a function's size.
const MOST_CELLS: usize = 100_000;
/// Past this depth boxes stay folded, since a function may call itself.
const DEEPEST_BOX: usize = 12;
/// What a folded box tells a search of: about 400 nodes. A thousand calls of a large function would each repeat it.
const MOST_HIDDEN_BYTES: usize = 8_192;
/// Constants up to this many elements are shown by value.
const SHORT_CONSTANT: usize = 4;

pub(super) fn scene(
    module: &Module,
    function: &Function,
    remarks: &[&Remark],
    toggled: &[String],
) -> Scene {
    let mut by_span: Map<Span, Vec<&str>> = Map::default();
    for remark in remarks.iter().filter(|remark| !remark.span.is_none()) {
        by_span.entry(remark.span).or_default().push(&remark.text);
    }
    let mut builder = Builder {
        module,
        remarks: by_span,
        toggled,
        frames: vec![Frame::new(function)],
        cells: 0,
    };
    builder.parameters(function);
    builder.bindings(&function.body);
    let mut results = Vec::new();
    function
        .body
        .result
        .for_each_leaf(&mut |leaf| results.push(leaf));
    for (index, result) in results.iter().enumerate() {
        let title = if results.len() == 1 {
            "result".to_owned()
        } else {
            format!("result {index}")
        };
        let mut cell = Cell::new(Kind::Output, &title, "", Span::NONE);
        builder.operand(result, &mut cell);
        builder.add(cell);
    }
    builder.frames.swap_remove(0).scene
}

struct Builder<'a> {
    module: &'a Module,
    remarks: Map<Span, Vec<&'a str>>,
    toggled: &'a [String],
    /// The whole scene, then each box around the place being built.
    frames: Vec<Frame<'a>>,
    cells: usize,
}

struct Frame<'a> {
    dialect: &'a str,
    types: &'a Annotations,
    key: String,
    /// How many boxes of each name it has. Names repeat, and the keys of boxes must not.
    boxes: Map<String, usize>,
    scene: Scene,
    defined: Map<&'a Var, usize>,
    /// What the caller gave for each parameter.
    arguments: Map<&'a Var, &'a Atom>,
    /// Tensors that are allocated, and are drawn as the result of the kernel that fills them.
    unwritten: Map<&'a Var, &'a Binding>,
    /// The cells of the frame outside that this one uses, and the port for each.
    ports: indexmap::IndexMap<usize, usize>,
}

impl<'a> Frame<'a> {
    fn new(function: &'a Function) -> Frame<'a> {
        Frame::typed_by(&function.dialect, &function.types)
    }

    fn typed_by(dialect: &'a str, types: &'a Annotations) -> Frame<'a> {
        let (key, boxes, scene, defined, arguments, unwritten, ports) = Default::default();
        Frame {
            dialect,
            types,
            key,
            boxes,
            scene,
            defined,
            arguments,
            unwritten,
            ports,
        }
    }

    fn type_of(&self, var: &Var) -> String {
        self.types
            .get(var)
            .map_or_else(|| "?".to_owned(), ToString::to_string)
    }
}

impl<'a> Builder<'a> {
    fn frame(&mut self) -> &mut Frame<'a> {
        let last = self.frames.len() - 1;
        &mut self.frames[last]
    }

    fn add(&mut self, cell: Cell) -> usize {
        self.cells += 1;
        add(&mut self.frame().scene, cell)
    }

    fn parameters(&mut self, function: &'a Function) {
        for param in &function.params {
            let ty = param
                .declared
                .as_ref()
                .map_or_else(|| self.frame().type_of(&param.var), ToString::to_string);
            let cell = self.add(Cell::new(Kind::Input, param.var.name(), "", param.span).typed(ty));
            self.frame().defined.insert(&param.var, cell);
        }
    }

    fn bindings(&mut self, body: &'a Body) {
        for binding in &body.bindings {
            let op = if let Value::Call(call) = &binding.value {
                call.op.as_relax().unwrap_or("")
            } else {
                ""
            };
            if op.ends_with(".alloc_tensor") {
                self.frame().unwritten.insert(&binding.var, binding);
            } else if !op.starts_with("memory.") {
                self.binding(binding);
            }
        }
    }

    fn binding(&mut self, binding: &'a Binding) {
        let mut cell = Cell::new(
            Kind::Operator,
            &title(&binding.value),
            binding.var.name(),
            binding.span,
        );
        let mut results = vec![&binding.var];
        let mut rule = self.frame().dialect;
        match &binding.value {
            Value::Apply {
                callee: Atom::Global(name),
                args,
            } => match self.module.get(name) {
                Some(Func::Graph(callee)) => self.call(callee, args, &mut cell),
                _ => {
                    cell.kind = Kind::Kernel;
                    for arg in args {
                        match arg
                            .as_var()
                            .filter(|var| self.frame().unwritten.remove(var).is_some())
                        {
                            Some(written) => results.push(written),
                            None => self.operand(arg, &mut cell),
                        }
                    }
                }
            },
            Value::If {
                condition,
                then,
                otherwise,
            } => {
                self.branches(
                    condition,
                    vec![("then".to_owned(), then), ("else".to_owned(), otherwise)],
                    &mut cell,
                );
            }
            Value::Match { subject, arms, .. } => {
                let arms = arms
                    .iter()
                    .enumerate()
                    .map(|(index, arm)| (format!("arm {index}"), &arm.body));
                self.branches(subject, arms.collect(), &mut cell);
            }
            Value::Closure(function) => self.boxed(&mut cell, true, None, |builder| {
                builder.parameters(function);
                builder.body(&function.body);
            }),
            value => value
                .operands()
                .for_each(|operand| self.operand(operand, &mut cell)),
        }
        let typed = &results[usize::from(results.len() > 1)..];
        cell = cell.typed(join(typed.iter().map(|var| self.frame().type_of(var))));
        match &binding.value {
            Value::Call(call) => {
                rule = &call.op.dialect;
                call.attrs
                    .iter()
                    .for_each(|(key, value)| cell.tell(key, &value.to_string()));
            }
            Value::CallTir(_) => cell.kind = Kind::Kernel,
            _ => {}
        }
        cell.tell("typed by", &format!("the {rule} rule"));
        self.remarks
            .get(&binding.span)
            .into_iter()
            .flatten()
            .for_each(|remark| cell.tell("note", remark));
        if cell.node.fold.is_some() && cell.inside.is_none() {
            cell.node.hidden = self.names_inside(&binding.value);
        }
        let cell = self.add(cell);
        self.frame()
            .defined
            .extend(results.into_iter().map(|var| (var, cell)));
    }

    /// The titles and names of the nodes that unfolding `value`'s box would show, at any depth.
    fn names_inside(&self, value: &'a Value) -> String {
        let (mut names, mut called) = (String::new(), Vec::new());
        let mut unread = vec![value];
        while let Some(value) = unread.pop() {
            let mut bodies = value.bodies();
            if let Value::Apply {
                callee: Atom::Global(name),
                ..
            } = value
                && !called.contains(&name)
                && let Some(Func::Graph(callee)) = self.module.get(name)
            {
                called.push(name);
                bodies.push(&callee.body);
            }
            for binding in bodies.into_iter().flat_map(|body| &body.bindings) {
                names += &format!("{} {}\n", title(&binding.value), binding.var.name());
                if names.len() > MOST_HIDDEN_BYTES {
                    return names;
                }
                unread.push(&binding.value);
            }
        }
        names
    }

    fn call(&mut self, callee: &'a Function, args: &'a [Atom], cell: &mut Cell) {
        let text = |key| callee.attrs.get(key).and_then(Attr::as_str);
        let backend = text(Function::CODEGEN).or(text("Compiler"));
        if let Some(label) = backend.or(text(Function::COMPOSITE)) {
            let name = std::mem::replace(&mut cell.node.title, label.to_owned());
            cell.tell("function", &name);
        }
        let open = backend.is_some()
            || text(Function::COMPOSITE).is_some()
            || callee.attrs.flag(Function::PRIMITIVE);
        let mut frame = Frame::new(callee);
        frame.arguments = callee
            .params
            .iter()
            .map(|param| &param.var)
            .zip(args)
            .collect();
        self.boxed(cell, open, Some(frame), |builder| {
            builder.body(&callee.body)
        });
        if cell.inside.is_none() {
            args.iter().for_each(|arg| self.operand(arg, cell));
        }
        if backend.is_some() {
            cell.kind = Kind::Region;
        }
    }

    fn branches(&mut self, subject: &'a Atom, arms: Vec<(String, &'a Body)>, cell: &mut Cell) {
        let span = cell.node.span;
        self.boxed(cell, true, None, |builder| {
            let mut choice = Cell::new(Kind::Operator, "choose", "", span);
            builder.operand(subject, &mut choice);
            for (title, body) in &arms {
                let mut arm = Cell::new(Kind::Group, title, title, span);
                builder.boxed(&mut arm, true, None, |builder| builder.body(body));
                builder.free_variables(body, &mut arm);
                arm.ty = builder
                    .frame()
                    .types
                    .of(&body.result)
                    .map(|ty| ty.to_string())
                    .unwrap_or_default();
                choice.inputs.push(builder.add(arm));
            }
            let mut exit = Cell::new(Kind::Exit, "", "", Span::NONE);
            exit.inputs.push(builder.add(choice));
            builder.add(exit);
        });
        if cell.inside.is_none() {
            self.operand(subject, cell);
            arms.iter()
                .for_each(|(_, body)| self.free_variables(body, cell));
        }
    }

    /// Gives a folded box the edges of what its body uses.
    fn free_variables(&mut self, body: &'a Body, cell: &mut Cell) {
        if cell.inside.is_none() {
            body.for_each_atom(&mut |atom| {
                if atom.as_var().is_some() {
                    self.operand(atom, cell);
                }
            });
            cell.inputs.sort_unstable();
            cell.inputs.dedup();
        }
    }

    fn body(&mut self, body: &'a Body) {
        self.bindings(body);
        let mut exit = Cell::new(Kind::Exit, "", "", Span::NONE);
        self.operand(&body.result, &mut exit);
        self.add(exit);
    }

    /// Makes `cell` a box and, unless it is folded, fills it.
    fn boxed(
        &mut self,
        cell: &mut Cell,
        open: bool,
        frame: Option<Frame<'a>>,
        fill: impl FnOnce(&mut Self),
    ) {
        let outer = self.frame();
        let count = outer.boxes.entry(cell.node.name.clone()).or_default();
        *count += 1;
        let key = match *count {
            1 => format!("{}/{}", outer.key, cell.node.name),
            count => format!("{}/{} {count}", outer.key, cell.node.name),
        };
        let frame = frame.unwrap_or_else(|| Frame::typed_by(outer.dialect, outer.types));
        cell.kind = Kind::Group;
        if self.cells > MOST_CELLS || self.frames.len() > DEEPEST_BOX {
            return;
        }
        cell.node.fold = Some(key.clone());
        if open != self.toggled.contains(&key) {
            self.frames.push(Frame { key, ..frame });
            fill(self);
            if let Some(frame) = self.frames.pop() {
                cell.inputs = frame.ports.into_keys().collect();
                cell.inside = Some(frame.scene);
            }
        }
    }

    fn operand(&mut self, atom: &'a Atom, cell: &mut Cell) {
        let sources = self.sources(self.frames.len() - 1, atom, &mut cell.rows);
        cell.inputs.extend(sources);
    }

    /// The cells of frame `level` that `atom` comes from. What is not a cell goes to `rows`.
    fn sources(&mut self, level: usize, atom: &'a Atom, rows: &mut Vec<String>) -> Vec<usize> {
        let var = match atom {
            Atom::Var(var) => var,
            Atom::Tuple(fields) => {
                return fields
                    .iter()
                    .flat_map(|field| self.sources(level, field, rows))
                    .collect();
            }
            literal => {
                rows.extend(describe(literal));
                return Vec::new();
            }
        };
        let frame = &mut self.frames[level];
        if let Some(binding) = frame.unwritten.remove(var) {
            let cell = Cell::new(
                Kind::Operator,
                &title(&binding.value),
                var.name(),
                binding.span,
            );
            let cell = cell.typed(frame.type_of(var));
            frame.defined.insert(var, add(&mut frame.scene, cell));
        }
        if let Some(cell) = frame.defined.get(var) {
            return vec![*cell];
        }
        let outer = frame.arguments.get(var).copied().unwrap_or(atom);
        let outside = if level == 0 {
            Vec::new()
        } else {
            self.sources(level - 1, outer, rows)
        };
        let Frame { ports, scene, .. } = &mut self.frames[level];
        let port = |source| {
            let kind = Kind::Port(ports.len());
            *ports
                .entry(source)
                .or_insert_with(|| add(scene, Cell::new(kind, "", var.name(), Span::NONE)))
        };
        outside.into_iter().map(port).collect()
    }
}

fn title(value: &Value) -> String {
    match value {
        Value::Atom(Atom::Tuple(_)) => "tuple".to_owned(),
        Value::Atom(Atom::Var(_)) => "=".to_owned(),
        Value::Atom(_) => "constant".to_owned(),
        Value::Call(call) => call.op.name.to_string(),
        Value::CallTir(call) => call.kernel.to_string(),
        Value::Apply {
            callee: Atom::Global(name) | Atom::Extern(name),
            ..
        } => name.to_string(),
        Value::Apply { .. } => "call".to_owned(),
        Value::GetItem(_, index) => format!("item {index}"),
        Value::MatchCast(..) => "match_cast".to_owned(),
        Value::If { .. } => "if".to_owned(),
        Value::Closure(_) => "fn".to_owned(),
        Value::Construct { constructor, .. } => constructor.to_string(),
        Value::Match { .. } => "match".to_owned(),
    }
}

fn describe(atom: &Atom) -> Option<String> {
    Some(match atom {
        Atom::Constant(constant) => match constant
            .value()
            .filter(|tensor| tensor.len() <= SHORT_CONSTANT)
        {
            Some(tensor) => {
                format!(
                    "{} = {}",
                    constant.ty(),
                    join(tensor.scalars().map(|value| value.display(tensor.dtype())))
                )
            }
            None => format!("const {}", constant.ty()),
        },
        Atom::Meta(reference, _) => format!("meta[{}][{}]", reference.key, reference.index),
        Atom::Shape(extents) => format!("shape [{}]", join(extents)),
        Atom::Prim(value) => value.to_string(),
        Atom::Str(text) => format!("{text:?}"),
        Atom::DType(dtype) => dtype.to_string(),
        Atom::Global(name) | Atom::Extern(name) => format!("@{name}"),
        Atom::Var(_) | Atom::Tuple(_) | Atom::None => return None,
    })
}
