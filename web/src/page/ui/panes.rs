//! The panes that stand side by side.

use gloo::utils::body;
use tirlab::source::Span;
use tirlab::view::{Field, Node, Tab};
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::controls::{Choice, TextInput, checkbox, filtered, icon_button, prose, toggle};
use super::splitter::Splitter;
use super::tree::TreeView;
use super::{Layout, comparison};
use crate::page::app::App;
use crate::page::display::DisplayEvent;
use crate::page::document::{NARROWEST, Pane, Setting, ViewChange};
use crate::page::selection::Pointed;

/// The tabs that every target has.
const TABS: [(Tab, &str); 3] = [
    (Tab::Tir, "TIR"),
    (Tab::Module, "Module"),
    (Tab::Trace, "Trace"),
];

/// A step of the zoom buttons.
const ZOOM: f64 = 1.25;

/// What stands in a pane's header, and what stands under it.
pub(super) struct Parts {
    pub(super) tools: Html,
    pub(super) content: Html,
}

pub(super) fn panes(app: &App, layout: &Layout) -> Html {
    let tab = |pane: &Pane| {
        let bring_forward = app.sender.always(ViewChange::Front(*pane));
        toggle(pane.name(), layout.front == *pane, bring_forward)
    };
    html! {
        <>
            <nav class="pane-tabs" aria-label="Panes">{for layout.row.iter().map(tab)}</nav>
            <div class="panes">
                {pane(app, layout, Pane::Source, source(app))}
                {pane(app, layout, Pane::Tree, tree(app, layout))}
                {pane(app, layout, Pane::Graph, graph(app))}
                {pane(app, layout, Pane::Listing, listing(app))}
                {pane(app, layout, Pane::Second, comparison::second(app))}
                {pane(app, layout, Pane::Difference, comparison::difference(app))}
            </div>
        </>
    }
}

/// Its markup has one shape in every state, or Yew would make the content anew, without its widget.
fn pane(app: &App, layout: &Layout, pane: Pane, parts: Parts) -> Html {
    let view = &app.work.document.view;
    let is_adjustable = layout.maximised.is_none() && !view.comparing;
    let index = if is_adjustable { pane.index() } else { None };
    let is_collapsed = index.is_some_and(|index| view.collapsed[index]);
    let class = classes!(
        "pane",
        pane.key().to_owned() + "-pane",
        is_collapsed.then_some("collapsed"),
        (layout.front == pane).then_some("front"),
        app.display.is_stale(pane).then_some("stale"),
    );
    let style = index.map(|index| format!("--share:{}", view.widths[index].max(NARROWEST)));
    let collapse = index.map(|index| {
        let (verb, icon) = if is_collapsed {
            ("Expand", "+")
        } else {
            ("Collapse", "−")
        };
        let collapse = app
            .sender
            .always(ViewChange::Collapse(index, !is_collapsed));
        icon_button(format!("{verb} {}", pane.name()), icon, collapse)
    });
    html! {
        <>
            <section {class} {style} role="region" aria-label={pane.name()} hidden={!layout.shows(pane)}>
                <header>
                    <h2>{pane.name()}</h2>
                    <div class="tools">{parts.tools}</div>
                    <div class="frame-tools">{maximise(app, layout, pane)}{collapse.unwrap_or_default()}</div>
                </header>
                <div class="content">{parts.content}</div>
            </section>
            {splitter(app, layout, pane, index)}
        </>
    }
}

pub(super) fn maximise(app: &App, layout: &Layout, pane: Pane) -> Html {
    let (verb, icon, next) = if layout.maximised == Some(pane) {
        ("Restore", "⤡", None)
    } else {
        ("Maximise", "⤢", Some(pane))
    };
    let onclick = app.sender.always(ViewChange::Maximise(next));
    icon_button(format!("{verb} {}", pane.name()), icon, onclick)
}

/// The handle between `pane` and the next open one. It is hidden if there is none.
fn splitter(app: &App, layout: &Layout, pane: Pane, index: Option<usize>) -> Html {
    let view = &app.work.document.view;
    let is_open = |index: &usize| !view.collapsed[*index] && layout.shows(Pane::MAIN[*index]);
    let open: Vec<usize> = (0..Pane::MAIN.len()).filter(is_open).collect();
    let pair = open.windows(2).find(|pair| Some(pair[0]) == index);
    let (to, from) = pair.map_or((0, 0), |pair| (pair[0], pair[1]));
    let shares: f64 = open.iter().map(|index| view.widths[*index]).sum();
    let on_move = app.sender.on(move |pixels: f64| ViewChange::Widen {
        to,
        from,
        by: pixels / f64::from(body().client_width()) * shares,
    });
    let label = format!("Width of {}", pane.name());
    html! { <Splitter {label} upright=true hidden={pair.is_none()} position={view.widths[to]} {on_move} /> }
}

fn source(app: &App) -> Parts {
    let outline = &app.display.outline;
    let (options, chosen) = (outline.candidates.clone(), outline.settings.options.program);
    let tools = html! {
        if options.len() > 1 {
            <Choice label="Program" {options} {chosen} on_change={app.sender.on(Setting::Program)} />
        }
    };
    let content = html! {
        <>
            <div class="code" ref={&app.display.hosts.editor} />
            {parameters(app)}
            <footer>
                <span class="caption">{&outline.language}</span>
                <span class="caption way-out">{"Esc, then Tab, leaves the editor"}</span>
            </footer>
        </>
    };
    Parts { tools, content }
}

/// A field for each value that the text leaves open. An empty one shows what is taken in its place.
fn parameters(app: &App) -> Html {
    let fields = &app.display.outline.parameters;
    let definitions = &app.work.document.settings.options.definitions;
    let field = |field: &Field| {
        let name = field.name.clone();
        let value = definitions.get(&name).cloned().unwrap_or_default();
        let on_change = app
            .sender
            .on(move |value| Setting::Define(name.clone(), value));
        let placeholder = if field.is_missing {
            "no value"
        } else {
            &field.value
        };
        html! {
            <label key={field.name.clone()}>
                {&field.name}
                <TextInput {value} placeholder={placeholder.to_owned()} {on_change} />
            </label>
        }
    };
    html! {
        <div class="parameters" role="group" aria-label="Parameters" hidden={fields.is_empty()}>
            {for fields.iter().map(field)}
        </div>
    }
}

fn tree(app: &App, layout: &Layout) -> Parts {
    let display = &app.display;
    // A stale tree's spans are offsets into an older text.
    let span = |pointed: &Pointed| {
        if display.is_stale(Pane::Tree) {
            Span::NONE
        } else {
            pointed.main_span()
        }
    };
    let on_point = app.sender.on(|(span, chosen): (Span, bool)| {
        let spans = if span.is_none() {
            Vec::new()
        } else {
            vec![span]
        };
        DisplayEvent::point(
            Pointed {
                spans,
                from: Some(Pane::Tree),
            },
            chosen,
        )
    });
    let is_collapsed = Pane::Tree
        .index()
        .is_some_and(|index| app.work.document.view.collapsed[index]);
    let content = html! {
        <TreeView
            key={display.opened}
            tree={display.tree.clone()}
            chosen={span(&display.selection.chosen)}
            hovered={span(&display.selection.hovered)}
            visibility={[layout.front == Pane::Tree, layout.shows(Pane::Tree), is_collapsed]}
            {on_point}
        />
    };
    Parts {
        tools: Html::default(),
        content,
    }
}

fn graph(app: &App) -> Parts {
    let (sender, display) = (&app.sender, &app.display);
    let find = sender.on(|(event, again): (Event, bool)| {
        let query = event.target_unchecked_into::<HtmlInputElement>().value();
        DisplayEvent::Find(query, again)
    });
    let oninput = find.reform(|event: InputEvent| (event.into(), false));
    let onkeydown = filtered(&find, |event: KeyboardEvent| {
        (event.key() == "Enter").then(|| (event.into(), true))
    });
    let content = html! {
        <>
            <div
                class="graph"
                ref={&display.hosts.graph}
                role="application"
                tabindex="0"
                aria-label="Drawing. Arrow keys go from node to node, and Enter folds a box."
            />
            <div class="graph-tools">
                {icon_button("Zoom in", "+", sender.on(|_| DisplayEvent::Zoom(ZOOM)))}
                {icon_button("Zoom out", "−", sender.on(|_| DisplayEvent::Zoom(1.0 / ZOOM)))}
                <button onclick={sender.on(|_| DisplayEvent::Fit)}>{"Fit"}</button>
                <button onclick={sender.on(|_| DisplayEvent::SaveGraph)} aria-label="Save as SVG" title="Save as SVG">{"SVG"}</button>
            </div>
            <div aria-live="polite">{for display.node.iter().map(|node| node_details(app, node))}</div>
            <footer>
                <span class="caption" title={display.outline.graph_stage.clone()}>{&display.outline.graph_stage}</span>
                <span class="found" role="status">{for display.found.map(|found| format!("{found} found"))}</span>
            </footer>
        </>
    };
    Parts {
        tools: html! { <input type="search" placeholder="Find a node" aria-label="Find a node" {oninput} {onkeydown} /> },
        content,
    }
}

fn node_details(app: &App, node: &Node) -> Html {
    let fact = |(label, text): (&str, &str)| html! { <><dt>{label}</dt><dd>{prose(text)}</dd></> };
    html! {
        <div class="details" role="group" aria-label="Node" tabindex="0">
            <h3>
                <span>{&node.title}{" "}<span class="caption">{&node.name}</span></span>
                {icon_button("Close", "×", app.sender.on(|_| DisplayEvent::CloseNode))}
            </h3>
            <dl>{for node.facts.lines().filter_map(|line| line.split_once(": ")).map(fact)}</dl>
        </div>
    }
}

fn listing(app: &App) -> Parts {
    let (sender, focus) = (&app.sender, &app.work.document.view.focus);
    let tab = |(tab, label): (Tab, &str)| {
        let is_shown = focus.tab == tab;
        toggle(label, is_shown, sender.always(ViewChange::Tab(tab)))
    };
    let generated = app.display.outline.listings.iter();
    let generated = generated.map(|code| (Tab::Generated(code.name.clone()), &*code.label));
    let caption = &app.display.outline.listing_stage;
    let content = html! {
        <>
            <div class="code" ref={&app.display.hosts.listing} />
            <footer>
                <span class="caption" title={caption.clone()}>{caption}</span>
                <span>{for focus.tab.is_script().then(|| exact_switch(app))}</span>
                <button onclick={sender.on(|_| DisplayEvent::CopyListing)} aria-label="Copy the listing">{"Copy"}</button>
            </footer>
        </>
    };
    Parts {
        tools: TABS.into_iter().chain(generated).map(tab).collect(),
        content,
    }
}

pub(super) fn exact_switch(app: &App) -> Html {
    let exact = app.work.document.view.focus.exact;
    checkbox("Exact text", exact, app.sender.on(ViewChange::Exact))
}
