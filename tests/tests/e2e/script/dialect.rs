//! A dialect from outside the crate: `@V.formula`, in which `+` is a maximum and `*` a sum.

use tirlab::frontend::script::{Dialects, Node, NodeKind, Operand, Operator, Parser, Value};
use tirlab::frontend::{ReadOptions, Reading, read};
use tirlab::ir::graph::{Atom, Binding, Body, Call, Function, Param, Type, Var};
use tirlab::ir::tir::Expr;
use tirlab::ir::{Attrs, DType};
use tirlab::source::{Result, Span};
use tirlab_tests::floats;

const TOKEN: &str = "tropical";
const NUMBER: &str = "tropical number";

#[derive(Default)]
struct Formula {
    bindings: Vec<Binding>,
    result: Option<Atom>,
}

fn atom(operand: &Operand) -> Result<Atom> {
    operand
        .value
        .as_object::<Atom>()
        .cloned()
        .ok_or_else(|| operand.expected("a tropical number"))
}

fn emit(parser: &mut Parser<'_>, name: &str, operands: &[Operand], span: Span) -> Result<Value> {
    let (var, args) = (
        Var::new(name),
        operands.iter().map(atom).collect::<Result<_>>()?,
    );
    parser.state::<Formula>().bindings.push(Binding::new(
        var.clone(),
        Call::relax(name, args, Attrs::new()),
        span,
    ));
    Ok(Value::object(NUMBER, Atom::from(var)))
}

fn visit_function(parser: &mut Parser<'_>, node: Node<'_>) -> Result<()> {
    let declared = Some(Type::tensor(vec![Expr::i64(3)], DType::F32));
    let param = |name: &str| Param {
        var: Var::new(name),
        declared: declared.clone(),
        span: node.span(),
    };
    let params: Vec<Param> = node.parameters().into_iter().map(param).collect();
    parser.scoped(|parser| {
        params.iter().for_each(|param| {
            parser.define(
                param.var.name(),
                Value::object(NUMBER, Atom::from(&param.var)),
            )
        });
        parser.visit_body(node)
    })?;
    let Formula { bindings, result } = std::mem::take(parser.state());
    let body = Body {
        bindings,
        result: result.unwrap_or(Atom::UNIT),
    };
    parser.add_function(node.names()[0], Function::new(params, body, node.span()));
    Ok(())
}

fn dialects() -> Dialects {
    let mut dialects = Dialects::default();
    dialects.register_decorator("V.formula", TOKEN);
    dialects.register_statement(TOKEN, NodeKind::FunctionDef, visit_function);
    dialects.register_statement(TOKEN, NodeKind::Return, |parser, node| {
        let result = atom(&parser.evaluate(node)?)?;
        parser.state::<Formula>().result = Some(result);
        Ok(())
    });
    dialects.register_operator(NUMBER, Operator::Add, 0, |parser, _, sides, span| {
        emit(parser, "maximum", sides, span)
    });
    dialects.register_operator(NUMBER, Operator::Mul, 0, |parser, _, sides, span| {
        emit(parser, "add", sides, span)
    });
    dialects.register_function("V.inverse", "The tropical inverse.", |parser, call| {
        emit(parser, "negative", &call.bind(1, ["x"])?, call.span())
    });
    dialects
}

fn read_with_dialect(text: &'static str) -> Reading {
    let (dialects, mut options) = (dialects(), ReadOptions::default());
    options.dialects = Some(&dialects);
    read("test.py", text.into(), &options)
}

#[test]
fn a_third_dialect_shares_a_module_with_relax() {
    let reading = read_with_dialect(
        r#"
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3,), "float32"), y: R.Tensor((3,), "float32")) -> R.Tensor((3,), "float32"):
        return Module.mix(x, y) + x

    @V.formula
    def mix(a, b):
        product = a * b  # No handler is registered for assignments, so the default one serves.
        return product + V.inverse(a)
"#,
    );
    assert!(reading.diagnostics.is_empty(), "{}", reading.diagnostics);
    let text = reading.program.unwrap().module.to_string();
    // max(x + y, -x) + x
    assert_eq!(
        super::last_result(
            &text,
            &[floats(&[1.0, -4.0, 2.0]), floats(&[2.0, 1.0, -9.0])]
        ),
        [4.0, 0.0, 0.0]
    );
}

#[test]
fn what_a_dialect_has_not_registered_is_an_error() {
    let reading = read_with_dialect(
        "@V.formula\ndef f(a):\n    b = a - a\n    while a:\n        pass\n    return a\n",
    );
    let messages: Vec<_> = reading
        .diagnostics
        .iter()
        .map(|error| error.message())
        .collect();
    assert!(
        matches!(messages[..], [minus, repeat] if minus.contains("`-`") && repeat.contains("`while`")),
        "{messages:?}"
    );
}

#[test]
fn a_compiler_reads_with_the_dialects_that_it_is_given() {
    use tirlab::pipeline::{Compiler, Input, Options};
    let text = "@V.formula\ndef main(a, b):\n    return a * b\n";
    let module = |compiler: Compiler| {
        let compilation = compiler.check(Input::new("test.py", text), &Options::default());
        compilation
            .stages()
            .first()
            .map(|stage| stage.module.to_string())
            .unwrap_or_default()
    };
    assert!(module(Compiler::new().with_dialects(dialects())).contains("R.add(a, b)"));
    assert!(!module(Compiler::new()).contains("R.add"));
}
