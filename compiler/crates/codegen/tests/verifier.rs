//! The verifier on broken low-level IR, which no program lowers to.

use tirlab_codegen::lir::{
    FuncId, Function, FunctionKind, Inst, InstKind, Op, Program, Reg, Signature, Type,
};
use tirlab_source::Span;

fn list(kinds: impl IntoIterator<Item = InstKind>) -> Vec<Inst> {
    let inst = |kind| Inst {
        kind,
        span: Span::NONE,
    };
    kinds.into_iter().map(inst).collect()
}

/// The verdict on a function of `r0: i32`, with the locals `r1: i32`, `r2: f32` and `r3: f32x8`.
fn verdict(register_lanes: u8, body: Vec<InstKind>) -> String {
    let function = Function {
        name: "f".into(),
        origin: "f".into(),
        kind: FunctionKind::Host,
        params: 1,
        regs: vec![Type::I32, Type::I32, Type::F32, Type::F32.with_lanes(8)],
        body: list(body),
        buffer_bytes: None,
        span: Span::NONE,
    };
    let program = Program {
        functions: vec![function],
        entry: FuncId(0),
        signature: Signature {
            name: "f".into(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            slots: 0,
        },
        constants: Vec::new(),
        traps: Vec::new(),
    };
    program
        .verify(register_lanes)
        .map_or_else(|error| error.message().to_owned(), |()| "sound".to_owned())
}

#[test]
fn each_rule_is_enforced() {
    let set = || InstKind::Set(Reg(1), Op::Const(1));
    let read = || InstKind::Set(Reg(2), Op::Bitcast(Reg(1)));
    let branch = |otherwise: Vec<InstKind>| InstKind::If {
        condition: Reg(0),
        then: list([set()]),
        otherwise: list(otherwise),
    };
    for (body, expected) in [
        (vec![branch(vec![set()]), read()], "sound"),
        (vec![branch(vec![InstKind::Return]), read()], "sound"),
        (
            vec![branch(vec![]), read()],
            "`r2: f32 = bitcast r1` reads r1, which may not be set",
        ),
        (
            vec![InstKind::Set(Reg(0), Op::Const(1))],
            "sets a parameter",
        ),
        (
            vec![InstKind::Set(Reg(2), Op::Copy(Reg(0)))],
            "operands that it does not take",
        ),
        (
            vec![InstKind::Call(FuncId(0), vec![])],
            "operands that it does not take",
        ),
        (vec![InstKind::Break], "outside every loop"),
        (vec![InstKind::Return, set()], "not the last"),
    ] {
        let found = verdict(8, body);
        assert!(found.contains(expected), "`{found}` is not `{expected}`");
    }
    assert!(verdict(4, Vec::new()).contains("r3 cannot be a f32x8"));
}
