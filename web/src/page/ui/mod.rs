//! The markup: functions that read the page's state, and whose callbacks only send messages.

mod catalogue;
mod check;
mod comparison;
mod controls;
mod dock;
mod library;
mod memory;
mod panes;
mod passes;
mod results;
mod share;
mod splitter;
mod threads;
mod toolbar;
pub mod tree;

use yew::prelude::*;

use super::app::App;
use super::document::Pane;
use super::library::LibraryEvent;
use super::message::Message;
use controls::icon_button;

/// Every part stays in the document, shown or not, because the glue's widgets live inside them.
pub(super) fn page(app: &App) -> Html {
    let is_busy = app.display.is_busy() || app.reading > 0;
    let layout = Layout::of(app);
    html! {
        <>
            {toolbar::toolbar(app)}
            <div role="status" class="notices">{notice(app)}</div>
            <main aria-busy={is_busy.to_string()} class={classes!(layout.maximised.map(Pane::key))}>
                {panes::panes(app, &layout)}
                {passes::passes(app, &layout)}
                {dock::dock(app, &layout)}
            </main>
            {share::dialog(app)}
            {library::dialog(app)}
            {catalogue::dialog(app)}
        </>
    }
}

/// Which parts of the page are to be seen.
struct Layout {
    /// Those that stand side by side, or are a phone's tabs.
    row: Vec<Pane>,
    below: Vec<Pane>,
    maximised: Option<Pane>,
    /// The one of `row` that a phone shows.
    front: Pane,
}

impl Layout {
    fn of(app: &App) -> Layout {
        let view = &app.work.document.view;
        let (mut row, mut below) = (Pane::MAIN.to_vec(), vec![Pane::Passes, Pane::Output]);
        if let Some(chosen) = &app.embedded {
            row.retain(|pane| chosen.contains(pane));
            // Run needs somewhere to answer.
            below.retain(|pane| {
                chosen.contains(pane) || (*pane == Pane::Output && app.jobs.has_run())
            });
        }
        if view.comparing {
            row = vec![Pane::Source, Pane::Second, Pane::Difference];
            row.retain(|pane| *pane != Pane::Second || view.second.text.is_some());
            below.retain(|pane| *pane != Pane::Passes);
        }
        let is_there = |pane: &Pane| row.contains(pane) || below.contains(pane);
        let maximised = view.maximised.filter(is_there);
        let wanted = [maximised, Some(view.front), row.first().copied()];
        let front = wanted.into_iter().flatten().find(|pane| row.contains(pane));
        Layout {
            front: front.unwrap_or_default(),
            maximised,
            row,
            below,
        }
    }

    fn shows(&self, pane: Pane) -> bool {
        match self.maximised {
            // The pass list stays, so that one can step through a maximised pane.
            Some(maximised) if pane != Pane::Passes || maximised == Pane::Output => {
                pane == maximised
            }
            _ => self.row.contains(&pane) || self.below.contains(&pane),
        }
    }
}

fn notice(app: &App) -> Html {
    let Some(notice) = &app.notice else {
        return Html::default();
    };
    html! {
        <div class="notice">
            <p>{&notice.text}</p>
            if notice.offers_way_back {
                <button onclick={app.sender.on(|_| LibraryEvent::Back)}>{"Back to my work"}</button>
            }
            {icon_button("Dismiss", "×", app.sender.on(|_| Message::Dismiss))}
        </div>
    }
}
