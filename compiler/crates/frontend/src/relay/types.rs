//! Types. `_` is [`Type::Unsolved`], and each `?` is a symbolic size of its own.

use std::sync::Arc;

use super::lexer::Kind;
use super::parser::Parser;
use tirlab_ir::graph::{FuncType, Type};
use tirlab_ir::tir::{Expr, Var};
use tirlab_ir::{DType, Scalar};
use tirlab_source::{Diagnostic, Result, bail, limits};

impl Parser<'_> {
    pub(super) fn ty(&mut self) -> Result<Type> {
        let start = self.peek().span;
        let ty = self.nested(Parser::bare_type)?;
        let text = self.text;
        self.node("Type", &text[self.since(start).range()], start);
        Ok(ty)
    }

    /// The type in a `/* ty=… */` after the last token, which is all that is left of an omitted constant.
    pub(super) fn commented_type(&self) -> Option<Type> {
        let mut comment = self.previous().comment.range();
        comment.start += self.text[comment.clone()].find("ty=")? + "ty=".len();
        Parser::within(self.text, comment, false)
            .ty()
            .ok()
            .filter(|ty| ty.as_tensor().is_some())
    }

    fn bare_type(&mut self) -> Result<Type> {
        if self.is("(") {
            return self.group(Parser::ty, Type::Tuple);
        }
        let name = self.expect_kind(Kind::Word, "a type")?;
        Ok(match name.text {
            "_" => Type::Unsolved(0),
            // TVM's prelude declares it, for the results of `memory.alloc_storage`.
            "Storage" => {
                if self.is("[") {
                    self.skip_brackets()?;
                }
                Type::Any
            }
            "Tensor" => self.tensor_type()?,
            "fn" => self.scoped(Parser::function_type)?,
            "ref" => Type::Ref(Box::new(self.group(Parser::ty, Type::Tuple)?)),
            _ if self.type_params.iter().any(|param| **param == *name.text) => {
                Type::Param(name.text.into())
            }
            _ if let Some(dtype) = DType::parse(name.text) => Type::tensor(Vec::new(), dtype),
            _ => {
                let args = if self.is("[") {
                    self.list(["[", "]"], Parser::ty)?
                } else {
                    Vec::new()
                };
                self.type_uses.push((name, args.len()));
                Type::Data(name.text.into(), args)
            }
        })
    }

    fn function_type(&mut self) -> Result<Type> {
        let type_params = self.generics()?;
        let params = Some(self.list(["(", ")"], Parser::ty)?);
        self.expect("->")?;
        Ok(Type::Func(Arc::new(FuncType {
            type_params,
            params,
            result: self.ty()?,
            pure: true,
        })))
    }

    fn tensor_type(&mut self) -> Result<Type> {
        let start = self.previous().span;
        self.expect("[").map_err(|error| {
            error.with_help("a tensor type is written `Tensor[(2, 3), float32]`")
        })?;
        let extents = self.list(["(", ")"], Parser::extent)?;
        if extents.len() > limits::RANK {
            return Err(Diagnostic::limit(
                self.since(start),
                format!("a tensor has at most {} dimensions", limits::RANK),
            ));
        }
        self.expect(",")?;
        let name = self.expect_kind(Kind::Word, "an element type, such as `float32`")?;
        let Some(dtype) = DType::parse(name.text) else {
            let known = [
                "bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32",
                "float64", "bfloat16",
            ];
            let error = Diagnostic::invalid(
                name.span,
                format!("there is no element type `{}`", name.text),
            );
            return Err(error.with_suggestion(name.text, known));
        };
        self.expect("]")?;
        Ok(Type::tensor(extents, dtype))
    }

    fn extent(&mut self) -> Result<Expr> {
        let token = self.peek();
        let name = match (token.kind, token.text) {
            (_, "?") => return self.expect("?").map(|()| Var::new("n", DType::I64).expr()),
            (_, "meta") => self.meta_reference().map(|_| "n")?,
            (Kind::Word, _) => self.next().text,
            _ => match self.number()? {
                (Scalar::Int(extent @ 0..), _) => return Ok(Expr::i64(extent)),
                _ => bail!(
                    self.since(token.span),
                    "a dimension is `?` or a whole number that is not negative"
                ),
            },
        };
        let text = &self.text[self.since(token.span).range()];
        Ok(self
            .symbols
            .entry(text)
            .or_insert_with(|| Var::new(name, DType::I64))
            .expr())
    }
}
