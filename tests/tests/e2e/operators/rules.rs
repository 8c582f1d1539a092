//! A dialect that is defined outside the compiler, with a rule of its own.

use std::sync::Arc;

use tirlab::infer::{Answer, MultiDialectRule, Node, Rule, apply, dialect_of};
use tirlab::ir::graph::{Binding, Body, Call, Function, Op, Param, Type, Value, Var};
use tirlab::ir::tir::Expr;
use tirlab::ir::{Attrs, DType, Module};
use tirlab::ops::RelaxRule;
use tirlab::source::{Result, Span};

/// `pebble.checksum` has a rule of its own, and `pebble.gram` is typed as `x` times its transpose.
struct PebbleRule;

impl Rule for PebbleRule {
    fn recognizes(&self, dialect: &str) -> bool {
        dialect == "pebble"
    }

    fn infer(&self, node: &Node<'_>) -> Result<Answer> {
        let Value::Call(call) = node.value() else {
            unreachable!("the function itself is Relax")
        };
        if &*call.op.name == "checksum" {
            return Ok(Answer::Type(Type::tensor(Vec::new(), DType::U32)));
        }
        let (x, turned, product) = (
            call.args[0].clone(),
            Var::new("turned"),
            Var::new("product"),
        );
        let bindings = vec![
            Binding::new(
                turned.clone(),
                Call::relax("permute_dims", vec![x.clone()], Attrs::new()),
                node.span(),
            ),
            Binding::new(
                product.clone(),
                Call::relax("matmul", vec![x, turned.into()], Attrs::new()),
                node.span(),
            ),
        ];
        Ok(Answer::Expansion(Body {
            bindings,
            result: product.into(),
        }))
    }
}

/// `checksum(flatten(gram(x)))`, where binding `k` has the span `k..k + 1`, counted from 1.
fn mixed_module() -> Module {
    let x = Var::new("x");
    let declared = Some(Type::tensor(vec![Expr::i64(3), Expr::i64(5)], DType::F32));
    let mut body = Body {
        bindings: Vec::new(),
        result: x.clone().into(),
    };
    for (op, start) in [
        Op::new("pebble", "gram"),
        Op::relax("flatten"),
        Op::new("pebble", "checksum"),
    ]
    .into_iter()
    .zip(1..)
    {
        let var = Var::new("y");
        let operand = std::mem::replace(&mut body.result, var.clone().into());
        body.bindings.push(Binding::new(
            var,
            Call::new(op, vec![operand], Attrs::new()),
            Span::new(start..start + 1),
        ));
    }
    let mut module = Module::default();
    module.set(
        "main",
        Function::new(
            vec![Param {
                var: x,
                declared,
                span: Span::NONE,
            }],
            body,
            Span::NONE,
        ),
    );
    module
}

fn relax_only() -> MultiDialectRule {
    MultiDialectRule::new()
        .bind("relax", Arc::new(RelaxRule))
        .unwrap()
}

#[test]
fn a_bound_rule_types_its_own_dialect_beside_relax() {
    let (rule, mut module) = (
        relax_only().bind("pebble", Arc::new(PebbleRule)).unwrap(),
        mixed_module(),
    );
    assert!(apply(&rule).to(&mut module).is_empty());
    let main = module.get("main").unwrap().as_graph().unwrap();
    let found = main.body.bindings.iter().map(|binding| {
        format!(
            "{} by {}",
            main.types.get(&binding.var).unwrap(),
            dialect_of(main, &binding.value)
        )
    });
    assert_eq!(
        found.collect::<Vec<_>>(),
        [
            "float32[3, 3] by pebble",
            "float32[9] by relax",
            "uint32[] by pebble"
        ]
    );
}

#[test]
fn a_dialect_that_no_rule_recognises_is_an_error_at_its_node() {
    let mut module = mixed_module();
    let errors: Vec<_> = apply(&relax_only()).to(&mut module).into_iter().collect();
    assert_eq!(errors.len(), 1);
    assert_eq!(
        errors[0].message(),
        "no inference rule recognises the dialect `pebble`"
    );
    assert_eq!(errors[0].span(), Span::new(1..2));
    let main = module.get("main").unwrap().as_graph().unwrap();
    assert!(!main.types.known(&main.body.bindings[0].var));
}

#[test]
fn a_dialect_has_one_rule_and_that_rule_must_know_it() {
    let refusal = |dialect| {
        relax_only()
            .bind(dialect, Arc::new(RelaxRule))
            .err()
            .unwrap()
            .to_string()
    };
    assert!(refusal("relax").contains("already has"));
    assert!(refusal("pebble").contains("recognises"));
}
