/// Titles and texts. The page opens on the first.
pub(super) const EXAMPLES: [(&str, &str); 16] = [
    (
        "A dense layer",
        include_str!("../../../static/examples/dense_layer.py"),
    ),
    ("Fusion", include_str!("../../../static/examples/fusion.py")),
    (
        "Convolutions and storage",
        include_str!("../../../static/examples/convolution.py"),
    ),
    (
        "Attention",
        include_str!("../../../static/examples/attention.py"),
    ),
    (
        "A schedule",
        include_str!("../../../static/examples/schedule.py"),
    ),
    (
        "A te.compute and its schedule",
        include_str!("../../../static/examples/tensor_expression.py"),
    ),
    (
        "A BlockBuilder",
        include_str!("../../../static/examples/block_builder.py"),
    ),
    (
        "A GPU matmul",
        include_str!("../../../static/examples/gpu_matmul.py"),
    ),
    (
        "A missing barrier",
        include_str!("../../../static/examples/gpu_race.py"),
    ),
    (
        "A backend",
        include_str!("../../../static/examples/backend.py"),
    ),
    (
        "Relax and TIR together",
        include_str!("../../../static/examples/mixed_dialects.py"),
    ),
    (
        "Type inference",
        include_str!("../../../static/examples/symbolic_shapes.py"),
    ),
    (
        "Relay and its meta table",
        include_str!("../../../static/examples/meta_table.relay"),
    ),
    (
        "scatter_nd",
        include_str!("../../../static/examples/scatter_nd.py"),
    ),
    (
        "Old TVMScript",
        include_str!("../../../static/examples/classic_spelling.py"),
    ),
    (
        "A pasted bug report",
        include_str!("../../../static/examples/bug_report.md"),
    ),
];
