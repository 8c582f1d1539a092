use std::fmt::Write;

use tirlab::view::{Drawing, Focus, Rect, graph_dot, graph_svg};

use super::{at, example, panes, subject};

/// Additions whose operands `operand` picks among the earlier values.
fn additions(count: usize, mut operand: impl FnMut(usize) -> usize) -> String {
    let mut text = String::from("@R.function\ndef main(v0: R.Tensor((4,), \"float32\")):\n");
    for index in 1..=count {
        writeln!(
            text,
            "    v{index} = R.add(v{}, v{})",
            operand(index),
            operand(index)
        )
        .unwrap();
    }
    text + &format!("    return v{count}\n")
}

fn draw(text: &str) -> Drawing {
    subject(text).panes(&at("InferType"), true).drawing.unwrap()
}

fn bounds_of(drawing: &Drawing, title: &str) -> Option<Rect> {
    let has_title = |node: &tirlab::view::Node| node.title.contains(title);
    drawing
        .shapes
        .iter()
        .find(|shape| shape.node.as_ref().is_some_and(has_title))
        .map(|shape| shape.bounds)
}

fn overlap(a: Rect, b: Rect) -> bool {
    a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height
}

#[test]
fn random_graphs_have_no_overlaps_and_every_edge_goes_down() {
    for seed in [0, 1, 2, 4, 8, 16, 50] {
        let mut random = fastrand::Rng::with_seed(seed);
        let drawing = draw(&additions(60, |index| {
            random.usize(index.saturating_sub(1 + seed as usize)..index)
        }));
        let (nodes, edges): (Vec<_>, Vec<_>) = drawing
            .shapes
            .iter()
            .partition(|shape| shape.node.is_some());
        assert_eq!(edges.len(), 2 * 60 + 1);
        assert!(edges.iter().all(|edge| edge.bounds.height > 0.0));
        for (index, node) in nodes.iter().enumerate() {
            let Rect {
                x,
                y,
                width,
                height,
            } = node.bounds;
            assert!(
                x >= 0.0 && y >= 0.0 && x + width <= drawing.width && y + height <= drawing.height
            );
            assert!(
                nodes[..index]
                    .iter()
                    .all(|other| !overlap(node.bounds, other.bounds)),
                "seed {seed}"
            );
            assert!(node.svg.contains("float32[4]") || node.svg.contains("result"));
        }
    }
}

#[test]
fn a_long_chain_that_keeps_using_its_input_is_narrow_and_of_linear_size() {
    let size = |count| {
        let mut first = false;
        let drawing = draw(&additions(count, |index| {
            first = !first;
            if first { index - 1 } else { 0 }
        }));
        assert!(drawing.width < 400.0, "{} wide", drawing.width);
        drawing
            .shapes
            .iter()
            .map(|shape| shape.svg.len())
            .sum::<usize>()
    };
    assert!(size(400) < 5 * size(100));
}

#[test]
fn a_fused_group_is_a_box_around_its_operators_until_it_is_folded() {
    let text = example("dense_layer.py");
    let open = panes(&text, &at("FuseOps")).drawing.unwrap();
    let group = open
        .shapes
        .iter()
        .find(|shape| shape.node.as_ref().is_some_and(|node| node.fold.is_some()))
        .unwrap();
    let inside = |drawing: &Drawing| {
        let nodes = drawing
            .shapes
            .iter()
            .filter(|shape| shape.svg.contains("class=\"kernel\""));
        nodes
            .filter(|shape| overlap(shape.bounds, group.bounds))
            .count()
    };
    assert_eq!(inside(&open), 3);

    let toggled = group
        .node
        .iter()
        .filter_map(|node| node.fold.clone())
        .collect();
    let folded = panes(
        &text,
        &Focus {
            toggled,
            ..at("FuseOps")
        },
    )
    .drawing
    .unwrap();
    assert_eq!(inside(&folded), 0);
    assert!(folded.height < open.height);
}

#[test]
fn every_stage_is_drawn() {
    for name in [
        "backend.py",
        "meta_table.relay",
        "mixed_dialects.py",
        "scatter_nd.py",
        "symbolic_shapes.py",
    ] {
        let mut subject = subject(&example(name));
        for step in subject.panes(&Focus::default(), false).outline.steps {
            let drawing = subject.panes(&at(&step.key), false).drawing.unwrap();
            assert!(
                drawing.shapes.len() >= 3 && drawing.height.is_finite(),
                "{name} at {}",
                step.key
            );
        }
    }
}

#[test]
fn branches_are_boxes_and_recursion_stays_folded() {
    let drawing = draw(
        "def @main(%x: int32) -> int32 {\n  if (equal(%x, 0)) { negative(%x) } else { @main(subtract(%x, 1)) }\n}",
    );
    let bounds = |title| bounds_of(&drawing, title).unwrap();
    assert!(overlap(bounds("then"), bounds("negative")) && overlap(bounds("else"), bounds("main")));
    assert!(!overlap(bounds("then"), bounds("else")));
}

#[test]
fn a_kernel_is_drawn_as_the_flow_between_its_buffers() {
    let compilation = tirlab_tests::check(example("schedule.py"));
    let dot = graph_dot(&compilation.stages()[0].module, None).unwrap();
    assert_eq!(
        dot.matches("[label=\"float32[32, 32]\"]").count(),
        3,
        "{dot}"
    );
}

#[test]
fn names_stay_text_in_svg_and_dot() {
    let compilation = tirlab_tests::check(
        r#"
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4,), "float32")):
    for i in range(4):
        with T.sblock("<a>&\"]\\"):
            vi = T.axis.spatial(4, i)
            A[vi] = T.float32(1)
"#,
    );
    let module = compilation.checked().unwrap();
    assert!(
        graph_svg(module, None)
            .unwrap()
            .contains(">&lt;a&gt;&amp;\"]\\</text>")
    );
    assert!(
        graph_dot(module, None)
            .unwrap()
            .contains(r#"[label="<a>&amp;\"]\\"]"#)
    );
}
