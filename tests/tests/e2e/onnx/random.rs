//! The random operators, by the moments of their distributions.

use tirlab::pipeline::Engine;
use tirlab_tests::{assert_engines_agree, run};

use super::model::{Graph, Message, float, ints};

const COUNT: usize = 20_000;

fn drawing(graph: Graph, line: &str, attributes: &[Message]) -> Graph {
    graph.node(
        line,
        &[&[ints("shape", &[COUNT as i64])], attributes].concat(),
    )
}

fn sample(graph: Graph) -> Vec<f64> {
    run(graph.model(21), Engine::Native, &[])[0].to_f64s()
}

/// Allows five standard errors, for distributions whose tails are no heavier than the normal's.
#[track_caller]
fn assert_moments(values: &[f64], mean: f64, variance: f64) {
    let average = |term: &dyn Fn(f64) -> f64| {
        values.iter().map(|value| term(*value)).sum::<f64>() / COUNT as f64
    };
    let slack = 5.0 / (COUNT as f64).sqrt();
    let (found_mean, found_variance) = (
        average(&|value| value),
        average(&|value| (value - mean).powi(2)),
    );
    assert!(
        (found_mean - mean).abs() < slack * variance.sqrt(),
        "the mean is {found_mean}"
    );
    assert!(
        (found_variance - variance).abs() < slack * variance * 2f64.sqrt(),
        "the variance is {found_variance}"
    );
}

#[test]
fn distributions_have_their_mean_and_variance() {
    let uniform = sample(drawing(
        Graph::default(),
        "y = RandomUniform()",
        &[float("low", 2.0), float("high", 8.0)],
    ));
    assert_moments(&uniform, 5.0, 3.0);
    assert!(uniform.iter().all(|value| (2.0..=8.0).contains(value)));
    let normal = drawing(
        Graph::default(),
        "y = RandomNormal()",
        &[float("mean", -1.0), float("scale", 3.0)],
    );
    assert_moments(&sample(normal), -1.0, 9.0);
    let chances = drawing(
        Graph::default(),
        "p = RandomUniform()",
        &[float("low", 0.25), float("high", 0.25)],
    );
    assert_moments(&sample(chances.node("y = Bernoulli(p)", &[])), 0.25, 0.1875);
}

#[test]
fn nodes_draw_apart_unless_they_share_a_seed() {
    let difference = |attributes: &[Message]| {
        let first = drawing(Graph::default(), "a = RandomNormal()", attributes);
        sample(drawing(first, "b = RandomNormal()", attributes).node("y = Sub(a, b)", &[]))
    };
    assert_moments(&difference(&[]), 0.0, 2.0);
    assert!(
        difference(&[float("seed", 7.0)])
            .iter()
            .all(|value| value.abs() < 1e-6)
    );
}

#[test]
fn every_engine_draws_the_same_numbers() {
    assert_engines_agree(
        Graph::default()
            .node("y = RandomUniform()", &[ints("shape", &[200])])
            .model(21),
    );
}
