//! Random expressions, written with every parenthesis, must survive the printer's choice of them.

use fastrand::Rng;

use super::assert_reads_back;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Fills `#` with an integer, `~` with a float and `?` with a condition.
fn generate(rng: &mut Rng, hole: char, depth: u32) -> String {
    let forms: &[&str] = match (hole, depth) {
        ('#', 0) => &[
            "i",
            "N[i]",
            "L[i]",
            "0",
            "1",
            "-3",
            "T.int64(5)",
            "T.int64(-3000000000)",
            "T.int8(2)",
        ],
        ('~', 0) => &[
            "F[i]",
            "T.float32(0.1)",
            "T.float64(-1e-300)",
            "T.float16(3)",
        ],
        ('?', 0) => &["(i < 2)", "T.bool(True)", "(N[i] != 0)"],
        ('#', _) => &[
            "(N[i] - #)",
            "(# - (L[i] + #))",
            "(# * (i + #))",
            "((i + #) // 3)",
            "((i * #) % -5)",
            "T.truncdiv(i + #, 7)",
            "T.truncmod(i - #, 4)",
            "T.min(i + #, #)",
            "((i + #) & #)",
            "((L[i] + #) >> 2)",
            "T.if_then_else(?, i + #, #)",
            "T.Add(N[i], 0)",
            "T.Cast(\"int32\", i + #)",
        ],
        ('~', _) => &[
            "(~ - (~ - ~))",
            "(~ / (~ * ~))",
            "T.max(~, ~)",
            "T.fabs(~)",
            "(~ + #)",
            "(-~)",
        ],
        _ => &[
            "(? and ?)",
            "(? or ?)",
            "(not ?)",
            "((i + #) <= #)",
            "(~ > ~)",
            "((i < 1) == (N[i] > #))",
        ],
    };
    let form = pick(rng, forms);
    form.chars()
        .map(|c| {
            if "#~?".contains(c) {
                generate(rng, c, depth - 1)
            } else {
                c.to_string()
            }
        })
        .collect()
}

#[test]
fn random_expressions_read_back() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..60 {
        let [integer, float, condition] = ['#', '~', '?'].map(|hole| generate(&mut rng, hole, 3));
        assert_reads_back(&format!(
            r#"
@T.prim_func
def main(N: T.Buffer((4,), "int32"), L: T.Buffer((4,), "int64"), F: T.Buffer((4,), "float32")):
    for i in range(4):
        L[i] = {integer}
        if {condition}:
            F[i] = {float}
"#
        ));
    }
}
