//! Random loop nests with guards, shifted indices and a temporary, which need not be free of dependences.

use tirlab_tests::Choices;

use super::{kernel, lowered};

const SIZE: i32 = 48;

struct Generator {
    rng: Choices,
    text: String,
    vars: Vec<String>,
    made: usize,
    indent: usize,
    /// Indices that were stored to, which loads reuse so that the temporary is often readable.
    stored: Vec<String>,
}

impl Generator {
    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.rng.usize(..options.len())]
    }

    fn line(&mut self, line: String) {
        self.text += &format!("{}{line}\n", "    ".repeat(self.indent));
    }

    fn index(&mut self) -> String {
        let mut index = self.rng.i32(0..3).to_string();
        for var in self.vars.clone() {
            let form = self.pick(&[
                "",
                "",
                " + @",
                " + @",
                " + @",
                " + @ * 2",
                " + @ * 4",
                " + @ // 2",
                " + @ % 3",
                " + (8 - @)",
            ]);
            index += &form.replace('@', &var);
        }
        index
    }

    fn condition(&mut self) -> String {
        let (index, bound) = (self.index(), self.rng.i32(0..14));
        match self.rng.u8(..8) {
            0 => format!("{} and {}", self.condition(), self.condition()),
            1 => format!("A[{index}] > 2"),
            _ => format!(
                "T.int32(0) + {index} {} {bound}",
                self.pick(&["<", "<", "<=", ">", ">=", "=="])
            ),
        }
    }

    fn value(&mut self, depth: u8) -> String {
        match self.rng.u8(..if depth == 0 { 4 } else { 8 }) {
            0 | 1 => format!("A[{}]", self.index()),
            2 => format!("B[{}]", self.index()),
            3 => format!("C[{}, {}]", self.pick(&["0", "1"]), self.index()),
            4 => format!(
                "T.if_then_else({}, {}, {})",
                self.condition(),
                self.value(depth - 1),
                self.value(depth - 1)
            ),
            5 if !self.stored.is_empty() => {
                format!("held[{}]", self.stored[self.rng.usize(..self.stored.len())])
            }
            _ => format!(
                "({} {} {})",
                self.value(depth - 1),
                self.pick(&["+", "-", "*"]),
                self.value(depth - 1)
            ),
        }
    }

    fn nested(&mut self, opening: String, depth: u8) {
        self.line(opening);
        self.indent += 1;
        let known = self.stored.len();
        for _ in 0..self.rng.usize(1..3) {
            self.statement(depth - 1);
        }
        self.stored.truncate(known);
        self.indent -= 1;
    }

    fn statement(&mut self, depth: u8) {
        match self.rng.u8(if depth == 0 { 0..4 } else { 2..10 }) {
            0..=2 => {
                let target = self
                    .pick(&["B[@]", "C[0, @]", "C[1, @]"])
                    .replace('@', &self.index());
                let value = self.value(2);
                self.line(format!("{target} = {value}"));
            }
            3 => {
                let (index, value, width) = (self.index(), self.value(1), self.rng.i32(1..4));
                self.line(format!(
                    "for w in range({width}): held[{index} + w] = {value} + w"
                ));
                // Sometimes one past what this iteration wrote, which an earlier one may have.
                self.stored
                    .push(format!("{index} + {}", self.rng.i32(0..=width)));
                let value = format!("held[{}]", self.stored[self.stored.len() - 1]);
                self.line(format!("B[{index}] = {value}"));
            }
            4 => {
                let condition = self.condition();
                self.nested(format!("if {condition}:"), depth);
                if self.rng.bool() {
                    self.nested("else:".into(), depth);
                }
            }
            _ => {
                self.made += 1;
                let var = format!("i{}", self.made);
                let (kind, start) = (
                    self.pick(&["range", "range", "T.unroll", "T.vectorized", "T.vectorized"]),
                    self.rng.i32(0..2),
                );
                let end = match self.vars.last() {
                    Some(outer) if self.rng.u8(..6) == 0 => format!("T.min(4, 7 - {outer})"),
                    _ => self.rng.i32(start..9).to_string(),
                };
                self.vars.push(var.clone());
                self.nested(format!("for {var} in {kind}({start}, {end}):"), depth);
                self.vars.pop();
            }
        }
    }
}

#[test]
fn lowering_keeps_the_answer() {
    let (mut tried, mut ran) = (0, 0);
    tirlab_tests::for_each_case(30, |random| {
        let text = format!("    held = T.sblock_alloc_buffer(({SIZE},), \"int32\")\n");
        let mut generator = Generator {
            rng: random.clone(),
            text,
            vars: Vec::new(),
            made: 0,
            indent: 1,
            stored: Vec::new(),
        };
        generator.statement(3);
        let buffer = |name, shape| format!("{name}: T.Buffer(({shape}{SIZE},), \"int32\")");
        let text = kernel(
            &[buffer("A", ""), buffer("B", ""), buffer("C", "2, ")].join(", "),
            &generator.text,
        );
        // Only the interpreter notices a read of memory that nothing wrote.
        let written = super::compiled(&text, &[]);
        let outcome = super::run(
            &written,
            tirlab::pipeline::Engine::Interp,
            &written.seeded_inputs().unwrap(),
        );
        if outcome
            .as_ref()
            .is_err_and(|error| error.message().contains("held"))
        {
            return;
        }
        lowered(&text);
        (tried, ran) = (tried + 1, ran + u32::from(outcome.is_ok()));
    });
    assert!(
        tried >= 15 && ran * 3 >= tried,
        "only {ran} of {tried} programs ran to their end"
    );
}
