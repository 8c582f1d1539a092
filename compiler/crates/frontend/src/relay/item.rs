//! The top level: the version, functions, data types and the metadata.

use super::lexer::{Kind, Token};
use super::parser::Parser;
use crate::metadata;
use tirlab_ir::graph::{Atom, Body, Function, Op, Param, Type, Value, Var};
use tirlab_ir::{Attrs, Constructor, DataType, Map, Name};
use tirlab_source::{Diagnostic, Result, Span, bail, limits};

impl<'a> Parser<'a> {
    pub(super) fn file(&mut self) {
        let start = self.peek().span;
        if self.peek().kind == Kind::Version {
            let version = self.next();
            self.node(
                "Version",
                version.text.split('"').nth(1).unwrap_or(version.text),
                version.span,
            );
        }
        self.declare_constructors();
        while !matches!(self.peek().kind, Kind::End | Kind::Metadata) {
            let first = self.at;
            if let Err(error) = self.scoped(Parser::item) {
                self.diagnostics.push(error);
                self.at = self.at.max(first + 1).min(self.tokens.len() - 1);
                while !self.is_at_item() {
                    self.next();
                }
            }
        }
        if self.peek().kind == Kind::Metadata {
            let header = self.next();
            let json = header.span.end as usize..self.text.len();
            let table = metadata::parse(&self.text[json.clone()], Span::new(json))
                .map_err(|error| error.or_at(header.span));
            self.module.meta_table = self.diagnostics.recover(table).map(Into::into);
            self.node("Metadata", "", header.span);
        }
        self.node("Module", "", start);
        self.check_uses();
    }

    fn is_at_item(&self) -> bool {
        match (self.peek().text, self.ahead(1).kind) {
            ("def", Kind::Global) | ("type" | "extern", Kind::Word) => true,
            _ => matches!(self.peek().kind, Kind::End | Kind::Metadata),
        }
    }

    /// Reads the data types once ahead of the rest, since a constructor may be used before its definition.
    fn declare_constructors(&mut self) {
        let start = self.at;
        let tree = self.pause_tree();
        while self.peek().kind != Kind::End {
            if self.is("type") && self.is_at_item() {
                let constructors = self
                    .scoped(Parser::data_type)
                    .map(|it| it.constructors)
                    .unwrap_or_default();
                self.constructors.extend(
                    constructors
                        .into_iter()
                        .map(|it| (it.name, it.fields.len())),
                );
            } else {
                self.next();
            }
        }
        self.resume_tree(tree);
        self.type_uses.clear();
        self.at = start;
    }

    fn item(&mut self) -> Result<()> {
        let start = self.peek().span;
        if self.eat("def") {
            let name = self.expect_kind(Kind::Global, "a function's name, such as `@main`")?;
            // A function with an error in it still exists for its callers.
            let function = self.function(start);
            self.node("Def", name.text, start);
            let empty = || {
                relay_function(
                    Vec::new(),
                    Body {
                        bindings: Vec::new(),
                        result: Atom::UNIT,
                    },
                    start,
                )
            };
            let error = function.as_ref().err().cloned();
            self.define(
                &name.text[1..],
                name.span,
                function.unwrap_or_else(|_| empty()),
            )?;
            return error.map_or(Ok(()), Err);
        }
        if self.eat("extern") || self.is("type") {
            let data_type = self.data_type()?;
            self.module.data_types.push(data_type);
            return Ok(());
        }
        if self.module.functions().len() > 0 {
            return Err(self.expected("`def` or `type`"));
        }
        self.bare_expression(start)
    }

    /// An expression on its own is the body of `main`, and a function on its own is `main`.
    fn bare_expression(&mut self, start: Span) -> Result<()> {
        let body = self.body(Parser::expression)?;
        let params = std::mem::take(&mut self.free_vars);
        let main = match &body.bindings[..] {
            [only]
                if params.is_empty()
                    && body.result.as_var() == Some(&only.var)
                    && only.dataflow =>
            {
                match &only.value {
                    Value::Closure(function) => Some(Function::clone(function)),
                    _ => None,
                }
            }
            _ => None,
        };
        let main = main.unwrap_or_else(|| relay_function(params, body, self.since(start)));
        self.define("main", start, main)
    }

    fn define(&mut self, name: &str, span: Span, mut function: Function) -> Result<()> {
        if let Some(earlier) = self.module.get(name) {
            let error = Diagnostic::invalid(span, format!("`@{name}` is defined twice"));
            return Err(error.with_label(earlier.span(), "first defined here"));
        }
        function.params.append(&mut self.free_vars);
        self.module.set(name, function);
        Ok(())
    }

    /// What follows `fn` or `def @name`.
    pub(super) fn function(&mut self, start: Span) -> Result<Function> {
        self.scoped(|parser| {
            let type_params = parser.generics()?;
            let (mut params, mut attrs) = (Vec::new(), Attrs::new());
            parser.list(["(", ")"], |parser| {
                if parser.peek().kind == Kind::Word {
                    return parser.keyword(&mut attrs);
                }
                let (name, declared) = parser.variable()?;
                let var = Var::new(&name.text[1..]);
                parser.bind(name.text, &var);
                params.push(Param {
                    var,
                    declared,
                    span: parser.node("Param", name.text, name.span),
                });
                Ok(())
            })?;
            let returns = if parser.eat("->") {
                Some(parser.ty()?)
            } else {
                None
            };
            let body = parser.body(Parser::block)?;
            Ok(Function {
                type_params,
                returns,
                attrs,
                ..relay_function(params, body, parser.since(start))
            })
        })
    }

    /// `%name`, with its type if it has one. Its placement, as in `{virtual_device=…}`, is of no use on one CPU.
    pub(super) fn variable(&mut self) -> Result<(Token<'a>, Option<Type>)> {
        let name = self.expect_kind(Kind::Local, "a variable, such as `%x`")?;
        if self.is("{") {
            self.skip_brackets()?;
        }
        Ok((
            name,
            if self.eat(":") {
                Some(self.ty()?)
            } else {
                None
            },
        ))
    }

    /// `[A, B]`, if it is next. The names stay in scope.
    pub(super) fn generics(&mut self) -> Result<Vec<Name>> {
        if !self.is("[") {
            return Ok(Vec::new());
        }
        let names = self.list(["[", "]"], |parser| {
            let name = parser.expect_kind(Kind::Word, "the name of a type parameter")?;
            parser.node("TypeParam", name.text, name.span);
            Ok(Name::from(name.text))
        })?;
        self.type_params.extend(names.iter().cloned());
        Ok(names)
    }

    fn data_type(&mut self) -> Result<DataType> {
        let start = self.peek().span;
        self.expect("type")?;
        let name = self.expect_kind(Kind::Word, "the name of a data type")?;
        let type_params = self.generics()?;
        let constructors = if self.is("{") {
            self.list(["{", "}"], Parser::constructor)?
        } else {
            Vec::new()
        };
        Ok(DataType {
            name: name.text.into(),
            type_params,
            constructors,
            span: self.node("DataType", name.text, start),
        })
    }

    fn constructor(&mut self) -> Result<Constructor> {
        let name = self.expect_kind(Kind::Word, "the name of a constructor")?;
        if tirlab_ops::relay::operand_count(name.text).is_some() {
            bail!(
                name.span,
                "a constructor cannot be named `{}`, which is an operator",
                name.text
            );
        }
        let fields = if self.is("(") {
            self.list(["(", ")"], Parser::ty)?
        } else {
            Vec::new()
        };
        Ok(Constructor {
            name: name.text.into(),
            fields,
            span: self.node("Constructor", name.text, name.span),
        })
    }

    /// Checks the names that may be used before they are defined.
    fn check_uses(&mut self) {
        let (mut types, mut constructors) = (Map::default(), Map::default());
        let twice = |name: &Name, span, earlier| {
            Diagnostic::invalid(span, format!("`{name}` is defined twice"))
                .with_label(earlier, "first defined here")
        };
        for data_type in &self.module.data_types {
            let earlier = types.insert(&*data_type.name, data_type);
            self.diagnostics.extend(
                earlier.map(|earlier| twice(&data_type.name, data_type.span, earlier.span)),
            );
            for Constructor { name, span, .. } in &data_type.constructors {
                self.diagnostics.extend(
                    constructors
                        .insert(name, *span)
                        .map(|earlier| twice(name, *span, earlier)),
                );
            }
        }
        let unknown_types =
            self.type_uses
                .iter()
                .filter_map(|(name, given)| match types.get(name.text) {
                    None => {
                        let known = types
                            .keys()
                            .copied()
                            .chain(["Tensor", "float32", "int32", "int64", "bool"]);
                        Some(
                            Diagnostic::invalid(
                                name.span,
                                format!("there is no type `{}`", name.text),
                            )
                            .with_suggestion(name.text, known),
                        )
                    }
                    Some(DataType { type_params, .. }) if type_params.len() != *given => {
                        let message = format!(
                            "`{}` takes {} type arguments, got {given}",
                            name.text,
                            type_params.len()
                        );
                        Some(Diagnostic::invalid(name.span, message))
                    }
                    Some(_) => None,
                });
        let unknown_globals = self
            .global_uses
            .iter()
            .filter(|name| self.module.get(&name.text[1..]).is_none())
            .map(|name| {
                let known = self.module.functions().map(|(name, _)| format!("@{name}"));
                Diagnostic::invalid(name.span, format!("there is no function `{}`", name.text))
                    .with_suggestion(name.text, known)
            });
        self.diagnostics.extend(
            unknown_types
                .chain(unknown_globals)
                .take(limits::DIAGNOSTICS),
        );
    }
}

pub(super) fn relay_function(params: Vec<Param>, body: Body, span: Span) -> Function {
    Function {
        dialect: Op::RELAY.into(),
        types: Default::default(),
        ..Function::new(params, body, span)
    }
}
