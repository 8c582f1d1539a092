//! Printing a random program and reading it back changes neither its text nor its results, in either era.

use tirlab::ir::print::Era;
use tirlab::pipeline::Engine;
use tirlab_tests::Choices;
use tirlab_tests::{check, expect, for_each_case, run};

use super::{printed, reprinted};

/// Each `@` is a body, `$` a name that is used again and again, `#` an integer and `?` a condition.
const STATEMENTS: &[&str] = &[
    "for $ in range(3):@",
    "for $, i in T.grid(2, T.int32(2)):@",
    "for $ in T.unroll(1, 3):@",
    "for $ in T.serial(i % 2, i % 2 + 2, annotations={'note': [1, 'a']}):@",
    "for $ in range(5, 0, -2):@",
    "if ?:@",
    "if ?:@\nelif ?:@\nelse:@",
    "with T.attr(0, 'note', #):@",
    "with T.sblock('b'):\n    vi = T.axis.spatial(4, i % 4)\n    T.where(i < 3)\n    T.writes(A[vi, 0:4])\n    A[vi, 1] = 7",
    "with T.sblock(''):\n    M = T.match_buffer(A[1, 1:3], (2,), 'int32')\n    M[1] = #",
    "$: T.let = #",
    "$: T.int32 = #",
    "total += #",
    "S = T.alloc_buffer((2,), 'int32')\nS[1] = #\nA[3, 0] = S[1]",
    "V = A.view(16)\nV[2:6] = V[8:16:2] * T.Broadcast(#, 4)",
    "assert A[0, 0] == A[0, 0], 'a \"quoted\"\\n message'",
    "A[# % 4, # % 4] = #",
    "F[# % 4] = T.round(F[0] * 2.5) + T.float32(#) * 1e-3",
];
const INTEGERS: &[&str] = &[
    "i",
    "j",
    "total",
    "A[1, 2]",
    "-2",
    "(j - #)",
    "(# * 3)",
    "T.max(i, #)",
    "(# if ? else j)",
];
const CONDITIONS: &[&str] = &["i < #", "(j != 1 or A[0, 1] > #)", "(not i == j)"];

const BINDINGS: &[&str] = &[
    "$ = i + j",
    "$ = R.nn.relu(R.subtract(j, R.const(0.1, 'float32')))",
    "$: R.Tensor((n, 2), 'float32') = i * R.const([1.5, -2], 'float32')",
    "pair = (i, (j,))\n$ = pair[1][0]",
    "$ = R.match_cast(j, R.Tensor((n, 2), 'float32'))",
    "$ = R.reshape(R.reshape(i, (n * 2,)), R.shape([n, 2]))",
    "with R.dataflow():\n    hidden = R.tanh(i)\n    j = hidden + j\n    R.output(j)",
    "if c:@\n    i = j\nelse:@\n    i = R.abs(i)",
    "@R.function\ndef inner(v: R.Tensor((n, 2), 'float32')):\n    return v - j\n$ = inner(i)",
];

fn fill(rng: &mut Choices, forms: &[&str], statements: &[&str], depth: u32) -> String {
    let is_leaf = |form: &&&str| depth > 0 || !form.contains(":@");
    let form = rng
        .choice(forms.iter().filter(is_leaf).collect::<Vec<_>>())
        .unwrap();
    let mut text = String::new();
    for letter in form.chars() {
        match letter {
            '$' => text.push(if rng.bool() && !form.contains("$, i") {
                'i'
            } else {
                'j'
            }),
            '#' => text += &fill(rng, INTEGERS, statements, depth),
            '?' => text += &fill(rng, CONDITIONS, statements, depth),
            '@' if text.ends_with(':') => text += &body(rng, statements, depth - 1),
            other => text.push(other),
        }
    }
    text
}

fn body(rng: &mut Choices, statements: &[&str], depth: u32) -> String {
    let lines: String = (0..rng.usize(1..4))
        .map(|_| format!("\n{}", fill(rng, statements, statements, depth)))
        .collect();
    lines.replace('\n', "\n    ")
}

#[track_caller]
fn assert_survives(program: &str) {
    let compilation = check(program);
    let inputs = expect(&compilation, compilation.seeded_inputs());
    let results = run(program, Engine::Interp, &inputs);
    for text in [reprinted(program), printed(program, Era::Classic)] {
        assert_eq!(
            run(&text, Engine::Interp, &inputs),
            results,
            "for\n{program}\nprinted as\n{text}"
        );
    }
}

#[test]
fn random_kernels_survive_printing() {
    for_each_case(25, |random| {
        let header =
            "@T.prim_func(s_tir=True)\ndef main(A: T.Buffer((4, 4), 'int32'), F: T.Buffer(4)):";
        let body = body(random, STATEMENTS, 2);
        assert_survives(&format!(
            "{header}\n    i, j, total = 1, A[0, 0], 0{body}\n    A[0, 0] = total\n"
        ));
    });
}

#[test]
fn random_graphs_survive_printing() {
    for_each_case(15, |random| {
        let header =
            "@R.function\ndef main(i: R.Tensor(('n', 2), 'float32'), c: R.Tensor((), 'bool')):";
        let body = body(random, BINDINGS, 2);
        assert_survives(&format!(
            "{header}\n    n = T.int64()\n    j = R.exp(i){body}\n    return i, j\n"
        ));
    });
}
