//! Calls, attributes and iteration: the ways from a value to the handlers that are registered for it.

use ruff_python_ast::{self as ast, Expr};

use super::dispatch::{Function, Passing};
use super::evaluate::placed;
use super::{Arguments, Operand, Operator, Parser, Value, program, python};
use tirlab_source::{Diagnostic, Result, Span};

impl Parser<'_> {
    /// The arguments of a call, frozen.
    pub(super) fn eval_arguments(&mut self, call: &ast::ExprCall) -> Result<Arguments> {
        let (arguments, hidden) = self.eval_live_arguments(call)?;
        hidden.map_or(Ok(()), Err)?;
        self.prepare(Passing::Frozen, arguments)
    }

    /// Also gives the cause, if a `*` or `**` of something unknown hides some of them.
    fn eval_live_arguments(
        &mut self,
        call: &ast::ExprCall,
    ) -> Result<(Arguments, Option<Diagnostic>)> {
        let (positional, mut hidden) = self.eval_elements(&call.arguments.args)?;
        let mut arguments = Arguments::new(positional, self.place(call));
        for keyword in &call.arguments.keywords {
            let operand = self.eval_or_unknown(&keyword.value)?;
            if let Some(name) = &keyword.arg {
                arguments.keywords.push((name.as_str().into(), operand));
                continue;
            }
            match python::entries(self, &operand) {
                Ok(entries) => {
                    for (name, value) in entries {
                        let name = operand.with(name).string()?;
                        arguments.keywords.push((name, operand.with(value)));
                    }
                }
                Err(cause) => hidden = hidden.or(Some(cause)),
            }
        }
        if let Some(targets) = self.targets.get(&arguments.span) {
            arguments.targets = targets.clone();
        }
        Ok((arguments, hidden))
    }

    pub(super) fn eval_call(&mut self, call: &ast::ExprCall) -> Result<Value> {
        let (callee, owner) = match &*call.func {
            Expr::Attribute(attribute) if !self.is_strict => {
                let owner = self.eval_or_unknown(&attribute.value)?;
                let span = self.place(attribute);
                let found = self.attribute(&owner, &attribute.attr, span);
                (self.or_unknown(found, span)?, Some(owner))
            }
            other => (self.eval_or_unknown(other)?, None),
        };
        let (arguments, hidden) = self.eval_live_arguments(call)?;
        let Some(cause) = callee.check_known().err().or(hidden) else {
            return self.call_live(&callee, arguments);
        };
        if let Some(owner) = owner {
            self.escape(&owner.value, &cause);
        }
        let may_change = match &callee.value {
            Value::Path(name) => python::may_change_arguments(name, &arguments),
            Value::Failed(_) => !python::only_reads(super::last_name(&call.func)),
            _ => true,
        };
        self.lend(&arguments, may_change, &cause);
        self.lend(&Arguments::new(vec![callee], arguments.span), true, &cause);
        Err(cause)
    }

    /// Calls a function, a method or a closure, and freezes the result.
    pub(super) fn call(&mut self, callee: &Operand, arguments: Arguments) -> Result<Value> {
        let span = arguments.span;
        let result = self.call_live(callee, arguments)?;
        Ok(self.freeze(&Operand::new(result, span))?.value)
    }

    /// Calls the function that has this dotted name.
    pub(super) fn call_named(&mut self, name: &str, arguments: Arguments) -> Result<Value> {
        let callee = Operand::new(Value::Path(name.into()), arguments.span);
        self.call(&callee, arguments)
    }

    pub(super) fn call_live(
        &mut self,
        callee: &Operand,
        mut arguments: Arguments,
    ) -> Result<Value> {
        callee.check_known()?;
        self.spend(callee.value.extent().size, arguments.span)?;
        let (receiver, name) = match &callee.value {
            Value::Path(name) => {
                arguments.name = name.clone();
                return self.call_function(arguments);
            }
            Value::Method(parts) if let [receiver, Value::Str(name)] = &parts[..] => {
                (callee.with(receiver.clone()), &**name)
            }
            // A Python function, bound to its first argument.
            Value::Method(parts) if let [receiver, function] = &parts[..] => {
                arguments
                    .positional
                    .insert(0, callee.with(receiver.clone()));
                let function = callee.with(function.clone());
                return self.descend(callee.span, |parser| parser.call_live(&function, arguments));
            }
            _ => (callee.clone(), "__call__"),
        };
        if self.dialects.method(&receiver.value, name).is_none() {
            let error = callee.expected("something to call");
            self.lend(&arguments, true, &error);
            return Err(error);
        }
        self.call_method(&receiver, name, arguments)
    }

    fn call_function(&mut self, arguments: Arguments) -> Result<Value> {
        if let Some(function) = self.dialects.function(&arguments.name) {
            if !python::is_in_place(&arguments.name, &arguments) {
                return self.invoke(function, arguments);
            }
            let result = self.invoke(function, arguments.clone());
            return result.inspect_err(|cause| self.lend(&arguments, true, cause));
        }
        let mut error = self.unknown_function(&arguments);
        // It comes from another file of the user's, who can say what it gives.
        if !python::is_library(&arguments.name) {
            error = program::left_open(self, error);
        }
        let may_change = python::may_change_arguments(&arguments.name, &arguments);
        self.lend(&arguments, may_change, &error);
        Err(error)
    }

    /// Calls a registered method. If one that changes its receiver fails, the receiver is spoiled.
    pub(super) fn call_method(
        &mut self,
        receiver: &Operand,
        name: &str,
        mut arguments: Arguments,
    ) -> Result<Value> {
        receiver.check_known()?;
        let Some(method) = self.dialects.method(&receiver.value, name) else {
            return Err(receiver.expected(&format!("a value with the method `{name}`")));
        };
        arguments.name = name.into();
        arguments.positional.insert(0, receiver.clone());
        let may_change = method.changes_receiver || python::is_in_place(name, &arguments);
        let (true, Some(cell)) = (may_change, receiver.value.cell()) else {
            return self.invoke(method, arguments);
        };
        if method.changes_receiver {
            self.heap.change(cell, arguments.span)?;
        }
        let result = self.invoke(method, arguments);
        if let Err(error) = &result
            && self.raised.is_none()
        {
            self.heap.spoil(cell, error);
        }
        result
    }

    /// Calls a method that takes no argument and changes nothing, if the receiver has it.
    pub(super) fn ask(&mut self, receiver: &Operand, name: &str) -> Option<Result<Value>> {
        let method = self.dialects.method(&receiver.value, name)?;
        let mut arguments = Arguments::new(vec![receiver.clone()], receiver.span);
        arguments.name = name.into();
        Some(
            receiver
                .check_known()
                .and_then(|()| self.invoke(method, arguments)),
        )
    }

    fn invoke(&mut self, function: Function, arguments: Arguments) -> Result<Value> {
        let span = arguments.span;
        let arguments = self.prepare(function.passing, arguments)?;
        let value = (function.handler)(self, arguments).map_err(|error| error.or_at(span))?;
        if let Value::Failed(cause) = value {
            return Err(cause);
        }
        self.heap.keep(&value);
        Ok(placed(value, span))
    }

    /// Brings the arguments into the form in which a handler takes them.
    pub(super) fn prepare(&mut self, passing: Passing, mut call: Arguments) -> Result<Arguments> {
        let keywords = call.keywords.iter_mut().map(|(_, operand)| operand);
        for operand in call.positional.iter_mut().chain(keywords) {
            match passing {
                Passing::Frozen => *operand = self.freeze(operand)?,
                Passing::Live => operand.check_known()?,
                Passing::Unknown => {}
            }
            // A handler may copy its arguments whole.
            self.spend(operand.value.extent().size, call.span)?;
        }
        Ok(call)
    }

    pub(super) fn unknown_function(&self, call: &Arguments) -> Diagnostic {
        let name = call.name();
        let error = if self.is_strict && self.dialects.is_complete(name) {
            Diagnostic::invalid(call.span, format!("there is no function `{name}`"))
        } else {
            Diagnostic::unsupported(call.span, format_args!("calling `{name}` while parsing"))
        };
        let root = name.split('.').next();
        let known = self.dialects.documented().map(|(known, _)| known);
        let siblings = known.filter(|known| self.is_strict || known.split('.').next() == root);
        error.with_suggestion(name, siblings)
    }

    /// `owner.name`: a member of a Python module, a method, or what the operator table makes of it.
    pub(super) fn attribute(&mut self, owner: &Operand, name: &str, span: Span) -> Result<Value> {
        owner.check_known()?;
        if let Value::Path(path) = &owner.value {
            self.spend(path.len() / 16, span)?;
            return Ok(self.dialects.resolve(&format!("{path}.{name}")));
        }
        if !name.starts_with("__") && self.dialects.method(&owner.value, name).is_some() {
            return Ok(Value::Method(
                [owner.value.clone(), name.into()].into_iter().collect(),
            ));
        }
        let operands = [owner.clone(), Operand::new(name, span)];
        self.apply(Operator::Attribute, &operands, span)
    }

    /// What a `for` loop over `operand` would see. The items themselves may be unknown.
    pub(super) fn iterate(&mut self, operand: &Operand) -> Result<Vec<Operand>> {
        operand.check_known()?;
        let items = match self.ask(operand, "__iter__") {
            Some(items) => operand.with(items?).items()?,
            None => operand.items()?,
        };
        self.spend(items.len(), operand.span)?;
        Ok(items)
    }

    pub(super) fn is_iterable(&self, value: &Value) -> bool {
        matches!(value, Value::Tuple(_)) || self.dialects.method(value, "__iter__").is_some()
    }
}
