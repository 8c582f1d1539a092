//! Python's syntax tree as plain data.

use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, TraversalSignal, walk_node};
use ruff_python_ast::{AnyNodeRef, Expr, ModModule, Number};
use ruff_text_size::{Ranged, TextRange};

use super::span_of;
use crate::SyntaxNode;

/// Characters of a string literal that are shown.
const DETAIL_LENGTH: usize = 40;

pub(crate) fn syntax_tree(module: &ModModule) -> Vec<SyntaxNode> {
    let mut nodes = Vec::new();
    // An explicit stack, since a long sum is as deep as it is long.
    let mut pending = vec![(AnyNodeRef::from(module), "", 0)];
    while let Some((node, role, depth)) = pending.pop() {
        let (kind, detail) = describe(node);
        nodes.push(SyntaxNode {
            depth,
            role,
            kind,
            detail,
            span: span_of(&node),
        });
        let mut children = Children(Vec::new());
        node.visit_source_order(&mut children);
        pending.extend(
            children
                .0
                .into_iter()
                .rev()
                .map(|child| (child, role_of(node, child), depth + 1)),
        );
    }
    nodes
}

/// Collects the children of a node, looking through those that Python's own `ast` module does not have.
struct Children<'a>(Vec<AnyNodeRef<'a>>);

impl<'a> SourceOrderVisitor<'a> for Children<'a> {
    fn enter_node(&mut self, node: AnyNodeRef<'a>) -> TraversalSignal {
        use AnyNodeRef::*;
        match node {
            Identifier(_) | StringLiteral(_) | BytesLiteral(_) => {}
            Arguments(_) | Parameters(_) | ParameterWithDefault(_) | FString(_) | TypeParams(_) => {
                return TraversalSignal::Traverse;
            }
            _ => self.0.push(node),
        }
        TraversalSignal::Skip
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        walk_node(self, expr.into());
    }
}

fn describe(node: AnyNodeRef<'_>) -> (&'static str, String) {
    use AnyNodeRef::*;
    let kind = match node {
        StmtFunctionDef(node) => return ("FunctionDef", node.name.to_string()),
        StmtClassDef(node) => return ("ClassDef", node.name.to_string()),
        StmtAugAssign(node) => return ("AugAssign", format!("{}=", node.op.as_str())),
        ExprName(node) => return ("Name", node.id.to_string()),
        ExprAttribute(node) => return ("Attribute", node.attr.to_string()),
        ExprBinOp(node) => return ("BinOp", node.op.as_str().to_owned()),
        ExprBoolOp(node) => return ("BoolOp", node.op.as_str().to_owned()),
        ExprUnaryOp(node) => return ("UnaryOp", node.op.as_str().to_owned()),
        ExprCompare(node) => {
            return (
                "Compare",
                node.ops
                    .iter()
                    .map(|op| op.as_str())
                    .collect::<Vec<_>>()
                    .join(" "),
            );
        }
        ExprStringLiteral(node) => return ("Constant", shortened(node.value.to_str())),
        ExprNumberLiteral(node) => return ("Constant", number(&node.value)),
        ExprBooleanLiteral(node) => {
            return (
                "Constant",
                if node.value { "True" } else { "False" }.to_owned(),
            );
        }
        ExprNoneLiteral(_) => return ("Constant", "None".to_owned()),
        ExprEllipsisLiteral(_) => return ("Constant", "...".to_owned()),
        InterpolatedStringLiteralElement(node) => return ("Constant", shortened(&node.value)),
        Parameter(node) => return ("Parameter", node.name.to_string()),
        TypeParamTypeVar(node) => return ("TypeVar", node.name.to_string()),
        Keyword(node) => {
            return (
                "Keyword",
                node.arg
                    .as_ref()
                    .map_or("**", |name| name.as_str())
                    .to_owned(),
            );
        }
        Alias(node) => return ("Alias", node.name.to_string()),
        StmtImportFrom(node) => {
            return (
                "ImportFrom",
                node.module
                    .as_ref()
                    .map_or("", |name| name.as_str())
                    .to_owned(),
            );
        }
        ElifElseClause(node) if node.test.is_some() => "Elif",
        ElifElseClause(_) => "Else",
        ModModule(_) => "Module",
        StmtReturn(_) => "Return",
        StmtAssign(_) => "Assign",
        StmtAnnAssign(_) => "AnnAssign",
        StmtFor(_) => "For",
        StmtWhile(_) => "While",
        StmtIf(_) => "If",
        StmtWith(_) => "With",
        StmtAssert(_) => "Assert",
        StmtImport(_) => "Import",
        StmtExpr(_) => "Expr",
        StmtPass(_) => "Pass",
        StmtBreak(_) => "Break",
        StmtContinue(_) => "Continue",
        StmtTry(_) => "Try",
        StmtRaise(_) => "Raise",
        ExprCall(_) => "Call",
        ExprSubscript(_) => "Subscript",
        ExprSlice(_) => "Slice",
        ExprTuple(_) => "Tuple",
        ExprList(_) => "List",
        ExprDict(_) => "Dict",
        ExprSet(_) => "Set",
        ExprLambda(_) => "Lambda",
        ExprIf(_) => "IfExp",
        ExprStarred(_) => "Starred",
        ExprListComp(_) => "ListComp",
        ExprSetComp(_) => "SetComp",
        ExprDictComp(_) => "DictComp",
        ExprGenerator(_) => "GeneratorExp",
        ExprFString(_) => "JoinedStr",
        InterpolatedElement(_) => "FormattedValue",
        Comprehension(_) => "Comprehension",
        WithItem(_) => "WithItem",
        Decorator(_) => "Decorator",
        _ if node.is_statement() => "Statement",
        _ if node.is_expression() => "Expression",
        _ => "Clause",
    };
    (kind, String::new())
}

fn number(value: &Number) -> String {
    match value {
        Number::Int(value) => value.to_string(),
        Number::Float(value) => format!("{value:?}"),
        Number::Complex { imag, .. } => format!("{imag}j"),
    }
}

fn shortened(text: &str) -> String {
    let end = text.floor_char_boundary(DETAIL_LENGTH);
    format!(
        "{:?}{}",
        &text[..end],
        if end < text.len() { "…" } else { "" }
    )
}

fn role_of(parent: AnyNodeRef<'_>, child: AnyNodeRef<'_>) -> &'static str {
    use AnyNodeRef::*;
    let place: TextRange = child.range();
    let either = |first: &Expr, role, other| if first.range() == place { role } else { other };
    match parent {
        _ if child.is_statement() => "body",
        _ if !child.is_expression() => "",
        StmtFunctionDef(_) => "returns",
        StmtAssign(node) => either(&node.value, "value", "target"),
        StmtAugAssign(node) => either(&node.value, "value", "target"),
        StmtAnnAssign(node) => either(
            &node.target,
            "target",
            either(&node.annotation, "annotation", "value"),
        ),
        StmtFor(node) => either(&node.target, "target", "iter"),
        StmtAssert(node) => either(&node.test, "test", "msg"),
        StmtIf(_) | StmtWhile(_) | ElifElseClause(_) => "test",
        StmtReturn(_) | StmtExpr(_) | ExprAttribute(_) | Keyword(_) => "value",
        ExprBinOp(node) => either(&node.left, "left", "right"),
        ExprCompare(node) => either(&node.left, "left", "right"),
        ExprUnaryOp(_) | ExprBoolOp(_) => "operand",
        ExprCall(node) => either(&node.func, "func", "arg"),
        ExprSubscript(node) => either(&node.value, "value", "slice"),
        ExprIf(node) => either(&node.test, "test", either(&node.body, "body", "orelse")),
        ExprLambda(_) => "body",
        WithItem(node) => either(&node.context_expr, "context", "as"),
        Comprehension(node) => either(&node.target, "target", either(&node.iter, "iter", "if")),
        Parameter(_) => "annotation",
        _ => "",
    }
}
