//! Backends that a program's text declares, in UMA's spelling. Only the declarative part is read; nothing is executed.

mod patterns;

use ruff_python_ast::{self as ast, Expr, ModModule, Stmt};

use self::patterns::{Scope, literal};
use super::script::{last_name, span_of};
use tirlab_ir::Attr;
use tirlab_pattern::NamedPattern;
use tirlab_source::{Diagnostic, Diagnostics, Result, Span, bail, unsupported};

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    /// Where the name is given.
    pub span: Span,
    pub attributes: Vec<Attribute>,
    pub patterns: Vec<NamedPattern>,
    pub merges_regions: bool,
}

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: String,
    pub default: Attr,
    pub span: Span,
}

/// Whether the statement declares a backend.
pub(crate) fn is_declaration(statement: &Stmt) -> bool {
    statement.as_class_def_stmt().is_some_and(|class| {
        class
            .bases()
            .iter()
            .any(|base| last_name(base) == Some("UMABackend"))
    })
}

/// Reads each top-level subclass of `UMABackend`.
pub fn read(file: &ModModule, diagnostics: &mut Diagnostics) -> Vec<Declaration> {
    let classes = file
        .body
        .iter()
        .filter(|statement| is_declaration(statement))
        .filter_map(Stmt::as_class_def_stmt);
    let declared = classes
        .map(|class| declaration(class, &file.body, diagnostics))
        .collect::<Vec<_>>();
    declared
        .into_iter()
        .filter_map(|declaration| diagnostics.recover(declaration))
        .collect()
}

fn declaration(
    class: &ast::StmtClassDef,
    file: &[Stmt],
    diagnostics: &mut Diagnostics,
) -> Result<Declaration> {
    let Some(name) = class.body.iter().find_map(target_name) else {
        bail!(
            span_of(&class.name),
            "the backend `{}` needs a `target_name`",
            class.name
        );
    };
    let mut scope = Scope::new(file);
    let mut declaration = Declaration {
        name: text(name)?,
        span: span_of(name),
        attributes: Vec::new(),
        patterns: Vec::new(),
        merges_regions: true,
    };
    let constructor = class
        .body
        .iter()
        .filter_map(Stmt::as_function_def_stmt)
        .find(|method| &method.name == "__init__");
    for statement in constructor.iter().flat_map(|constructor| &constructor.body) {
        let outcome = match statement
            .as_expr_stmt()
            .and_then(|statement| statement.value.as_call_expr())
        {
            Some(call) => register(call, &mut declaration, &mut scope, diagnostics),
            None => scope.assign(statement),
        };
        diagnostics.recover(outcome);
    }
    Ok(declaration)
}

/// `target_name = "…"`, or the property of that name, as UMA's template writes it.
fn target_name(statement: &Stmt) -> Option<&Expr> {
    match statement {
        Stmt::Assign(assign)
            if assign
                .targets
                .iter()
                .any(|target| last_name(target) == Some("target_name")) =>
        {
            Some(&assign.value)
        }
        Stmt::AnnAssign(assign) if last_name(&assign.target) == Some("target_name") => {
            assign.value.as_deref()
        }
        Stmt::FunctionDef(method) if &method.name == "target_name" => {
            method.body.last()?.as_return_stmt()?.value.as_deref()
        }
        _ => None,
    }
}

fn text(expr: &Expr) -> Result<String> {
    match literal(expr)? {
        Attr::Str(text) => Ok(text.to_string()),
        other => bail!(span_of(expr), "expected a string, got {other}"),
    }
}

fn register<'a>(
    call: &'a ast::ExprCall,
    declaration: &mut Declaration,
    scope: &mut Scope<'a>,
    warnings: &mut Diagnostics,
) -> Result<()> {
    let (method, span) = (last_name(&call.func).unwrap_or_default(), span_of(call));
    let given =
        |keyword: &str, position: usize| call.arguments.find_argument_value(keyword, position);
    let required = |keyword: &str, position: usize| {
        given(keyword, position).ok_or_else(|| {
            Diagnostic::invalid(span, format!("`{method}` needs its argument `{keyword}`"))
        })
    };
    match method {
        "__init__" => {
            let merges = given("merge_compiler_regions", 0)
                .filter(|argument| !argument.is_name_expr())
                .map(literal)
                .transpose()?;
            declaration.merges_regions = merges.and_then(|merges| merges.as_bool()).unwrap_or(true);
        }
        "_register_target_attr" => {
            let default = given("default", 1).map_or(Ok("".into()), literal)?;
            declaration.attributes.push(Attribute {
                name: text(required("name", 0)?)?,
                default,
                span,
            });
        }
        "_register_pattern" => {
            if let Some(predicate) =
                given("predicate", 2).filter(|predicate| !predicate.is_none_literal_expr())
            {
                return Err(Diagnostic::unsupported(span_of(predicate), "a predicate written in Python")
                    .with_help("say it with `has_attr`, `has_dtype` or `has_shape`, or write the backend in Rust"));
            }
            declaration.patterns.push(NamedPattern::new(
                text(required("name", 0)?)?,
                scope.pattern(required("pattern", 1)?)?,
            ));
        }
        "_register_relay_pass"
        | "_register_tir_pass"
        | "_register_codegen"
        | "_register_operator_strategy" => {
            let message = format!(
                "skipped `{method}`: tirlab runs no Python, so the regions lower to ordinary TIR"
            );
            warnings.push(Diagnostic::warning(span, message));
        }
        _ => unsupported!(span, "calling `{method}` in a backend's declaration"),
    }
    Ok(())
}
