use tirlab::view::{Focus, Lifetime, StepState, Tab};

use super::{at, example, panes, subject};

/// The part of `text` between two UTF-16 offsets.
fn cut(text: &str, start: u32, end: u32) -> String {
    String::from_utf16(&text.encode_utf16().collect::<Vec<_>>()[start as usize..end as usize])
        .unwrap()
}

#[test]
fn every_listing_has_lines_from_each_operator_at_utf16_offsets() {
    let text = format!("# 🙂 größer\n{}", example("attention.py"));
    let mut subject = subject(&text);
    for tab in ["tir", "module", "lir", "clif", "asm", "wat"] {
        let focus = Focus {
            tab: Tab::from(tab.to_owned()),
            ..Focus::default()
        };
        let listing = subject.panes(&focus, true).listing;
        let listing = listing
            .or_else(|| subject.explorer(None).generated_code(tab))
            .unwrap();
        assert_eq!(listing.origins.len(), listing.text.split('\n').count());
        let sources: Vec<_> = listing
            .origin_sets
            .iter()
            .flatten()
            .map(|span| cut(&text, span.start, span.end))
            .collect();
        for call in ["R.nn.softmax(scaled, axis=-1)", "R.matmul(weights, v)"] {
            assert!(
                sources
                    .iter()
                    .any(|source| source.ends_with(call) && !source.contains('\n')),
                "{tab:?}: {call}"
            );
        }
    }
}

#[test]
fn hovering_gives_the_type_of_a_name_or_of_a_call() {
    let type_at = |file, part| {
        let text = format!(
            "{}{}",
            if file == "meta_table.relay" {
                "// 🙂\n"
            } else {
                "# 🙂\n"
            },
            example(file)
        );
        let offset = text[..text.rfind(part).unwrap()].encode_utf16().count();
        subject(&text).explorer(None).type_at(offset as u32)
    };
    assert_eq!(
        type_at("dense_layer.py", "w)").unwrap(),
        "w: float32[64, 32]"
    );
    assert_eq!(
        type_at("dense_layer.py", "matmul").unwrap(),
        "float32[8, 32]"
    );
    assert_eq!(
        type_at("schedule.py", "vk, vj").unwrap(),
        "vk: int32 in 0..32"
    );
    assert_eq!(
        type_at("meta_table.relay", "dense").unwrap(),
        "float32[2, 4]"
    );
    assert_eq!(type_at("dense_layer.py", "Then step"), None);
}

#[test]
fn a_diff_holds_the_changed_lines_and_little_else() {
    let mut subject = subject(&example("schedule.py"));
    let steps = subject.panes(&Focus::default(), false).outline.steps;
    let step = steps
        .iter()
        .find(|step| step.call.is_some() && step.name.contains("vectorize"))
        .unwrap();
    let diff = subject
        .panes(
            &Focus {
                diff: true,
                ..at(&step.key)
            },
            false,
        )
        .listing
        .unwrap();
    let lines = |mark| {
        diff.text
            .lines()
            .zip(diff.changes.chars())
            .filter(move |line| line.1 == mark)
            .map(|line| line.0)
    };
    assert!(
        lines('+').any(|line| line.contains("T.vectorized(16)")),
        "{}",
        diff.text
    );
    assert!(
        lines('-').count() == 1 && lines('@').count() == 2,
        "{}",
        diff.text
    );
}

#[test]
fn an_edit_runs_only_the_passes_that_the_panes_need() {
    let shown = subject(&example("dense_layer.py")).panes(&Focus::default(), true);
    let state = |key| {
        shown
            .outline
            .steps
            .iter()
            .find(|step| step.key == key)
            .unwrap()
            .state
    };
    assert_eq!(
        [state("LegalizeOps"), state("FuseOps")],
        [StepState::Changed, StepState::NotReached]
    );
    assert!(shown.listing.unwrap().text.contains("def matmul"));
}

#[test]
fn the_overview_draws_relay_and_a_scheduled_kernel_as_they_were_written() {
    let titles = |text: &str| {
        let shapes = panes(text, &Focus::default()).drawing.unwrap().shapes;
        let nodes = shapes.into_iter().filter_map(|shape| shape.node);
        nodes.map(|node| node.title).collect::<Vec<_>>()
    };
    let relay = titles(&example("meta_table.relay"));
    assert!(relay.iter().any(|title| title == "nn.dense"), "{relay:?}");

    let scheduled = example("schedule.py");
    let (plain, _) = scheduled.split_once("sch = ").unwrap();
    assert_eq!(titles(&scheduled), titles(plain));
}

#[test]
fn a_copied_diff_is_a_unified_diff() {
    let focus = Focus {
        diff: true,
        exact: true,
        ..at("LowerInitBlock")
    };
    let listing = panes(
        &example("schedule.py").replace("sch.decompose", "#"),
        &focus,
    )
    .listing;
    let copy = listing.unwrap().into_copy();
    assert!(copy.starts_with("--- before\n+++ after\n@@ -"), "{copy}");
    let is_removed_init = |line: &str| line.starts_with('-') && line.contains("T.init()");
    assert!(copy.lines().any(is_removed_init), "{copy}");
}

#[test]
fn tensors_that_share_memory_are_never_alive_together() {
    let plan = panes(&example("convolution.py"), &Focus::default())
        .outline
        .storage;
    let mut shared = 0;
    for storage in &plan.storages {
        let end = |tensor: &Lifetime| tensor.offset + tensor.bytes.unwrap();
        for (index, later) in storage.tensors.iter().enumerate() {
            assert!(Some(end(later)) <= storage.bytes && later.last < plan.steps.len());
            for earlier in storage.tensors[..index]
                .iter()
                .filter(|it| it.offset < end(later) && later.offset < end(it))
            {
                assert!(earlier.last < later.first, "{storage:?}");
                shared += 1;
            }
        }
    }
    assert!(shared > 0, "{plan:?}");
}

#[test]
fn two_programs_differ_only_where_they_mean_something_else() {
    let text = example("dense_layer.py");
    let difference = |other: &str| {
        let (mut first, mut second) = (subject(&text), subject(other));
        let first = first.explorer(None);
        first
            .difference(second.explorer(None), &Focus::default())
            .unwrap()
    };
    assert!(difference(&text.replace("# Then", "\n\n# Next")).is_same);

    let changed = difference(&text.replace("R.nn.relu", "R.tanh"));
    assert_eq!(changed.listing.changes.replace(' ', ""), "-+");
    assert!(!changed.is_same && changed.unified.contains("R.tanh"));
}

#[test]
fn a_kernel_that_a_pass_left_alone_is_not_in_its_diff() {
    let focus = Focus {
        diff: true,
        ..at("FuseTIR")
    };
    let listing = panes(&example("attention.py"), &focus).listing.unwrap();
    let heads = |wanted: char| -> Vec<&str> {
        let lines = listing.text.lines().zip(listing.changes.chars());
        let heads = lines.filter(|(line, sign)| *sign == wanted && line.contains("def "));
        heads.map(|(line, _)| line).collect()
    };
    let (added, removed) = (heads('+'), heads('-'));
    assert!(!added.is_empty() && !removed.is_empty());
    for head in added {
        assert!(!removed.contains(&head), "{head}");
    }
}
