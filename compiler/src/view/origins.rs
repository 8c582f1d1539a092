//! Which operators of the program each piece of a later stage stands for.
//!
//! A node of the IR has one span, but the code of several operators can meet in it: they are fused or inlined, one
//! leaves no code of its own, or like operators share a kernel that has the spans of the first.

use tirlab_ir::graph::{Atom, Binding, Function, Value, Var};
use tirlab_ir::{Map, Module, Name, Set};
use tirlab_source::Span;

use crate::pipeline::Compilation;

/// The origins of one stage.
#[derive(Default)]
pub(super) struct Origins<'a> {
    /// The places of the operators and calls of the program as it was checked.
    operators: Set<Span>,
    module: Option<&'a Module>,
    /// The places of the kernels that the user wrote.
    written: Set<Span>,
    /// For the call of a fused group, its members in order.
    members: Map<Span, Vec<Span>>,
    /// For an operator, those before it that left nothing of their own.
    absorbed: Map<Span, Vec<Span>>,
    /// For each kernel, the operators that each of its calls stands for.
    calls: Map<&'a Name, Vec<Vec<Span>>>,
    /// The fused groups that are still functions.
    groups: Set<&'a Name>,
}

impl<'a> Origins<'a> {
    pub(super) fn of_stage(compilation: &'a Compilation, stage: usize) -> Origins<'a> {
        let stages = compilation.stages();
        let mut origins = Origins::default();
        let Some(checked) = compilation
            .checked_index()
            .filter(|checked| *checked <= stage)
        else {
            return origins;
        };
        let (program, module) = (&stages[checked].module, &stages[stage].module);
        origins.operators = operator_spans(program).into_iter().collect();
        origins.module = Some(module);
        origins.written = program
            .prim_funcs()
            .map(|(_, kernel)| kernel.span)
            .collect();
        origins.groups = groups(module).map(|(name, _)| name).collect();
        let mut earlier = stages[checked..=stage]
            .iter()
            .rev()
            .map(|stage| &stage.module);
        if let Some(grouped) = earlier.find(|module| groups(module).next().is_some()) {
            origins.members = members_of_groups(grouped);
        }
        origins.find_absorbed(program, module);
        origins.find_calls(module);
        origins
    }

    /// An operator that no binding of `module` came from goes to the first operator that uses its result.
    fn find_absorbed(&mut self, program: &Module, module: &Module) {
        let mut surviving: Set<Span> = self.members.values().flatten().copied().collect();
        surviving.extend(bindings(module).iter().map(|binding| binding.span));
        let mut heirs = Map::<&Var, Span>::default();
        for binding in bindings(program).into_iter().rev() {
            let heir = if surviving.contains(&binding.span) {
                binding.span
            } else if let Some(heir) = heirs.get(&binding.var).copied() {
                if self.operators.contains(&binding.span) {
                    self.absorbed.entry(heir).or_default().push(binding.span);
                }
                heir
            } else {
                continue;
            };
            for operand in binding.value.operands() {
                operand
                    .for_each_leaf(&mut |leaf| heirs.extend(leaf.as_var().map(|var| (var, heir))));
            }
        }
    }

    fn find_calls(&mut self, module: &'a Module) {
        for (name, function) in module.graph_functions() {
            function.body.walk(&mut |binding| {
                if let Some(kernel) = callee(binding)
                    && module
                        .get(kernel)
                        .is_some_and(|callee| callee.as_prim().is_some())
                {
                    let operators = self.of_binding(binding.span, self.groups.contains(name));
                    self.calls.entry(kernel).or_default().push(operators);
                }
            });
        }
    }

    /// Whether fused groups are still functions, whose members are shown one by one.
    pub(super) fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    /// The operators that the binding at `span` stands for, in the program's order. The last member of a group has
    /// the same span as the group's call, and `is_member` tells them apart.
    pub(super) fn of_binding(&self, span: Span, is_member: bool) -> Vec<Span> {
        let members = match self.members.get(&span) {
            Some(members) if !is_member => members,
            _ => std::slice::from_ref(&span),
        };
        let mut operators = Vec::new();
        for member in members.iter().filter(|member| !member.is_none()) {
            operators.extend(self.absorbed.get(member).into_iter().flatten().rev());
            operators.push(*member);
        }
        operators
    }

    /// Gives the origins of the lines of `function`, whose spans are all among `shown`.
    pub(super) fn of_function<'o>(
        &'o self,
        function: Option<&'o Name>,
        shown: Set<Span>,
    ) -> FunctionOrigins<'o> {
        let kernel = function.and_then(|name| self.module?.get(name));
        let calls = function.and_then(|name| self.calls.get(name));
        let calls = calls.map_or(&[][..], Vec::as_slice);
        let shown_by = |call: &&Vec<Span>| call.iter().filter(|span| shown.contains(span)).count();
        FunctionOrigins {
            stage: self,
            is_group: function.is_some_and(|name| self.groups.contains(name)),
            is_generated: kernel.is_some_and(|kernel| !self.written.contains(&kernel.span())),
            calls,
            first_call: calls
                .iter()
                .max_by_key(shown_by)
                .map_or(&[][..], Vec::as_slice),
            shown,
        }
    }
}

/// The origins of the lines of one function in one listing.
pub(super) struct FunctionOrigins<'a> {
    stage: &'a Origins<'a>,
    is_group: bool,
    /// Whether it was made from operators, and not written by the user.
    is_generated: bool,
    /// The operators of each call, if it is a kernel.
    calls: &'a [Vec<Span>],
    /// The operators of the call that the kernel was made for, whose spans its lines have.
    first_call: &'a [Span],
    shown: Set<Span>,
}

impl FunctionOrigins<'_> {
    /// The origins of a line, given the span of its statement and then those of its operations.
    pub(super) fn of_line(&self, spans: &[Span]) -> Vec<Span> {
        let Some((statement, operations)) = spans.split_first() else {
            return Vec::new();
        };
        let mut origins = Vec::new();
        if self.calls.is_empty() {
            origins = self.stage.of_binding(*statement, self.is_group);
        } else if !self.is_generated {
            origins.push(*statement);
            origins.extend(self.calls.iter().flatten());
        } else {
            // A kernel that the user wrote may have been fused with others.
            if self
                .stage
                .written
                .iter()
                .any(|kernel| kernel.contains(*statement))
            {
                origins.push(*statement);
            }
            let operators = operations
                .iter()
                .filter(|span| self.stage.operators.contains(span));
            for span in std::iter::once(statement).chain(operators) {
                self.add_counterparts(*span, &mut origins);
            }
        }
        let mut seen = Set::default();
        origins.retain(|span| seen.insert(*span));
        origins
    }

    /// Adds, for each call, the operators that the code at `span` works for.
    fn add_counterparts(&self, span: Span, origins: &mut Vec<Span>) {
        let positions = self.positions_of(span);
        for call in self.calls {
            if positions.is_empty() || call.len() != self.first_call.len() {
                origins.extend(call);
            } else {
                origins.extend(positions.iter().map(|position| call[*position]));
            }
        }
    }

    /// Where `span` stands in the first call, and then the operators with no line of their own that it does the work of:
    /// those just before it, and all that follow if it is the last to have lines.
    fn positions_of(&self, span: Span) -> Vec<usize> {
        let Some(own) = self
            .first_call
            .iter()
            .position(|operator| *operator == span)
        else {
            return Vec::new();
        };
        let is_hidden = |position: &usize| !self.shown.contains(&self.first_call[*position]);
        let mut positions = vec![own];
        positions.extend((0..own).rev().take_while(is_hidden));
        let later = own + 1..self.first_call.len();
        if later.clone().all(|position| is_hidden(&position)) {
            positions.extend(later);
        }
        positions
    }
}

/// The places of the operators and calls of `module`, in order.
pub(super) fn operator_spans(module: &Module) -> Vec<Span> {
    let computes = |value: &Value| {
        matches!(
            value,
            Value::Call(_) | Value::CallTir(_) | Value::Apply { .. }
        )
    };
    let operators = bindings(module)
        .into_iter()
        .filter(|binding| computes(&binding.value));
    let mut spans: Vec<Span> = operators
        .map(|binding| binding.span)
        .filter(|span| !span.is_none())
        .collect();
    spans.dedup();
    spans
}

fn bindings(module: &Module) -> Vec<&Binding> {
    let mut bindings = Vec::new();
    for (_, function) in module.graph_functions() {
        function.body.walk(&mut |binding| bindings.push(binding));
    }
    bindings
}

fn callee(binding: &Binding) -> Option<&Name> {
    match &binding.value {
        Value::CallTir(call) => Some(&call.kernel),
        Value::Apply {
            callee: Atom::Global(name),
            ..
        } => Some(name),
        _ => None,
    }
}

fn groups(module: &Module) -> impl Iterator<Item = (&Name, &Function)> {
    let functions = module
        .graph_functions()
        .map(|(name, function)| (name, &**function));
    functions.filter(|(_, function)| function.attrs.flag(Function::PRIMITIVE))
}

fn members_of_groups(module: &Module) -> Map<Span, Vec<Span>> {
    let groups: Map<&Name, &Function> = groups(module).collect();
    let mut members = Map::<Span, Vec<Span>>::default();
    for binding in bindings(module) {
        if let Some(group) = callee(binding).and_then(|name| groups.get(name)) {
            let spans = members.entry(binding.span).or_default();
            spans.extend(group.body.bindings.iter().map(|member| member.span));
            spans.dedup();
        }
    }
    members
}
