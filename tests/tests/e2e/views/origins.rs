//! Each operator finds its own code, through inlining, fusion and shared kernels.

use tirlab::source::Span;
use tirlab::view::{Focus, Listing};

use super::{at, example, panes, subject};

fn generated(text: &str, tab: &str) -> Listing {
    subject(text).explorer(None).generated_code(tab).unwrap()
}

/// The smallest operator whose text holds the first `words` of the program.
fn operator(text: &str, words: &str) -> Span {
    let start = text.find(words).unwrap();
    let place = Span::new(start..start + words.len());
    let operators = panes(text, &Focus::default()).outline.operators;
    let around = operators.into_iter().filter(|span| span.contains(place));
    around.min_by_key(|span| span.range().len()).unwrap()
}

fn lines_of(listing: &Listing, operator: Span) -> Vec<&str> {
    let lines = listing.text.split('\n').enumerate();
    let lit = lines.filter(|(line, _)| listing.origins_of(*line).contains(&operator));
    lit.map(|(_, text)| text).collect()
}

#[test]
fn an_inlined_operator_keeps_its_instructions() {
    let text = example("dense_layer.py");
    let (add, relu) = (operator(&text, "R.add"), operator(&text, "R.nn.relu"));
    for (tab, addition) in [("asm", "addps"), ("wat", "f32x4.add")] {
        let listing = generated(&text, tab);
        let has_addition = |operator| {
            lines_of(&listing, operator)
                .iter()
                .any(|line| line.contains(addition))
        };
        assert!(has_addition(add) && !has_addition(relu), "{tab:?}");
    }
}

#[test]
fn every_operator_of_every_example_has_lines_in_every_listing() {
    for name in [
        "dense_layer.py",
        "fusion.py",
        "convolution.py",
        "attention.py",
        "symbolic_shapes.py",
        "mixed_dialects.py",
        "scatter_nd.py",
        "meta_table.relay",
    ] {
        let text = example(name);
        let operators = panes(&text, &Focus::default()).outline.operators;
        assert!(!operators.is_empty(), "{name}");
        let mut listings = vec![panes(&text, &Focus::default()).listing.unwrap()];
        listings.extend(["lir", "clif", "asm", "wat"].map(|tab| generated(&text, tab)));
        for (tab, listing) in listings.iter().enumerate() {
            for operator in &operators {
                let source = &text[operator.range()];
                assert!(
                    !lines_of(listing, *operator).is_empty(),
                    "{name}, listing {tab}: {source}"
                );
            }
        }
    }
}

#[test]
fn a_fused_node_stands_for_all_its_operators() {
    let text = example("dense_layer.py");
    let drawing = panes(&text, &at("FuseTIR")).drawing.unwrap();
    let operators = ["R.nn.relu", "R.matmul", "R.add"].map(|words| operator(&text, words));
    let mut nodes = drawing
        .shapes
        .iter()
        .filter_map(|shape| shape.node.as_ref());
    assert!(nodes.any(|node| node.origins == operators));
}

#[test]
fn an_operand_that_is_written_inline_is_another_operator() {
    let text = r#"
@R.function
def main(x: R.Tensor((4, 8), "float32"), w: R.Tensor((8, 4), "float32")):
    return R.tanh(R.matmul(x, w))
"#;
    let listing = panes(text, &Focus::default()).listing.unwrap();
    let lit = lines_of(&listing, operator(text, "R.tanh")).concat();
    assert!(lit.contains("T.tanh") && !lit.contains("matmul"), "{lit}");
}

#[test]
fn operators_that_share_a_kernel_share_its_lines_one_for_one() {
    let text = r#"
@R.function
def main(x: R.Tensor((64,), "float32"), y: R.Tensor((64,), "float32")):
    a = R.sqrt(R.add(x, x))
    b = R.sqrt(R.add(y, y))
    return (a, b)
"#;
    let listing = generated(text, "wat");
    let has = |words, instruction| {
        lines_of(&listing, operator(text, words))
            .concat()
            .contains(instruction)
    };
    for (root, sum) in [("R.sqrt(R.add(x", "R.add(x"), ("R.sqrt(R.add(y", "R.add(y")] {
        assert!(has(root, "f32x4.sqrt") && !has(root, "f32x4.add"), "{root}");
        assert!(has(sum, "f32x4.add") && !has(sum, "f32x4.sqrt"), "{sum}");
    }
}
