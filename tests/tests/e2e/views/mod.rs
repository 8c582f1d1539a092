//! The views of the page. The page itself is tested in `tests/browser`.

mod catalogue;
mod drawing;
mod origins;
mod panes;
mod settings;

use tirlab::pipeline::Compiler;
use tirlab::view::{Focus, Panes, Settings, Subject};

fn subject(text: &str) -> Subject {
    Subject::of_text(text, &Compiler::new(), &Settings::default())
}

fn at(stage: &str) -> Focus {
    Focus {
        stage: Some(stage.to_owned()),
        ..Focus::default()
    }
}

fn panes(text: &str, focus: &Focus) -> Panes {
    subject(text).panes(focus, false)
}

fn example(name: &str) -> String {
    std::fs::read_to_string(
        tirlab_tests::repository()
            .join("static/examples")
            .join(name),
    )
    .unwrap()
}
