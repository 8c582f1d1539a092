//! The four panes.

use gloo::utils::body;
use js_sys::Promise;
use tirlab::source::Span;
use tirlab::view::{Node, Tab};
use wasm_bindgen::JsValue;
use wasm_bindgen::closure::Closure;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::controls::{Choice, filtered, icon_button, prose, toggle};
use super::selection::Pointed;
use super::splitter::Splitter;
use super::tree::TreeView;
use super::{App, Pane, glue};
use crate::protocol::{Reply, Request};

const PANES: [(Pane, &str); 4] = [
    (Pane::Source, "Source"),
    (Pane::Tree, "Parse tree"),
    (Pane::Graph, "Typed graph"),
    (Pane::Listing, "TIR"),
];

const TABS: [(Tab, &str); 6] = [
    (Tab::Tir, "TIR"),
    (Tab::Module, "Module"),
    (Tab::Trace, "Trace"),
    (Tab::Clif, "CLIF"),
    (Tab::X86, "x86"),
    (Tab::Wasm, "Wasm"),
];

/// The least share of the width that a pane can be dragged to.
const NARROWEST: f64 = 8.0;

/// The elements that the glue fills.
#[derive(Default)]
pub(super) struct Hosts {
    editor: NodeRef,
    graph: NodeRef,
    listing: NodeRef,
}

pub(super) struct Widgets {
    pub(super) editor: glue::Editor,
    pub(super) graph: glue::Graph,
    pub(super) listing: glue::Listing,
}

impl App {
    pub(super) fn mount(&mut self) {
        let host = |host: &NodeRef| JsValue::from(host.get());
        let text_closure = |on: Callback<String>| {
            Closure::<dyn Fn(String)>::new(move |text| on.emit(text)).into_js_value()
        };
        let choose = self.on(App::choose_node);
        let choose = Closure::<dyn Fn(JsValue)>::new(move |node| {
            choose.emit(serde_wasm_bindgen::from_value(node).ok())
        });
        let fold = self.on_change(|document, key: String| {
            let toggled = &mut document.view.focus.toggled;
            match toggled.iter().position(|other| *other == key) {
                Some(index) => drop(toggled.remove(index)),
                None => toggled.push(key),
            }
        });
        let (edit, point) = (text_closure(self.on(App::edit)), |pane| {
            self.on_point_for_glue(pane)
        });
        let widgets = Widgets {
            editor: glue::Editor::new(
                &host(&self.hosts.editor),
                edit,
                point(Pane::Source),
                self.type_at(),
            ),
            graph: glue::Graph::new(
                &host(&self.hosts.graph),
                point(Pane::Graph),
                choose.into_js_value(),
                text_closure(fold),
            ),
            listing: glue::Listing::new(&host(&self.hosts.listing), point(Pane::Listing)),
        };
        widgets.editor.open(&self.document.text, false);
        self.widgets = Some(widgets);
        glue::watch_drops(self.on_files());
        self.follow_link();
        self.show_afresh();
        self.fetch_completions();
    }

    /// A function from an offset to the promise of its type.
    fn type_at(&self) -> JsValue {
        let ask = self.on(|app, (offset, resolve): (u32, js_sys::Function)| {
            app.ask(&app.compiler, Request::TypeAt(offset), move |_, reply| {
                let text = if let Reply::Type(text) = reply {
                    text
                } else {
                    None
                };
                let _ = resolve.call1(&JsValue::NULL, &text.into());
            });
        });
        Closure::<dyn Fn(u32) -> Promise>::new(move |offset| {
            Promise::new(&mut |resolve, _| ask.emit((offset, resolve)))
        })
        .into_js_value()
    }

    fn choose_node(&mut self, node: Option<Node>) {
        let span = node.as_ref().map_or(Span::NONE, |node| node.span);
        self.point(
            Pointed {
                span,
                from: Some(Pane::Graph),
            },
            true,
        );
        self.node = node.filter(|node| !node.facts.is_empty());
    }

    pub(super) fn panes(&self) -> Html {
        let tab = |(pane, name): (Pane, &'static str)| {
            toggle(
                name,
                self.front == pane,
                self.on(move |app, _| app.front = pane),
            )
        };
        let tree = html! {
            <TreeView
                key={self.showing.documents}
                tree={self.tree.clone()}
                chosen={self.selection.chosen.span}
                hovered={self.selection.hovered.span}
                on_point={self.on_point(Some(Pane::Tree))}
            />
        };
        html! {
            <>
                <nav class="pane-tabs" aria-label="Panes">{for PANES.map(tab)}</nav>
                <div class="panes">
                    {self.pane(Pane::Source, self.source_tools(), html! { <div class="code" ref={&self.hosts.editor} /> })}
                    {self.pane(Pane::Tree, Html::default(), tree)}
                    {self.pane(Pane::Graph, self.graph_tools(), self.graph())}
                    {self.pane(Pane::Listing, self.listing_tools(), self.listing())}
                </div>
            </>
        }
    }

    fn pane(&self, pane: Pane, tools: Html, content: Html) -> Html {
        let (index, view) = (pane as usize, &self.document.view);
        let (name, collapsed) = (PANES[index].1, view.collapsed[index]);
        let class = classes!(
            "pane",
            collapsed.then_some("collapsed"),
            (self.front == pane).then_some("front"),
            self.showing.stale[index].then_some("stale"),
        );
        let fold = self.on_change(move |document, _| document.view.collapsed[index] = !collapsed);
        let (verb, icon) = if collapsed {
            ("Expand", "+")
        } else {
            ("Collapse", "−")
        };
        let right = (index + 1..PANES.len())
            .find(|other| !view.collapsed[*other])
            .filter(|_| !collapsed);
        let splitter = right.map(|right| {
            let on_move = self.on_change(move |document, pixels: f64| {
                let widths = &mut document.view.widths;
                let open: f64 = widths.iter().zip(document.view.collapsed).filter(|pane| !pane.1).map(|pane| pane.0).sum();
                let by = pixels / f64::from(body().client_width()) * open;
                let by = by.max(NARROWEST - widths[index]).min(widths[right] - NARROWEST);
                (widths[index], widths[right]) = (widths[index] + by, widths[right] - by);
            });
            html! { <Splitter label={format!("Width of {name}")} upright=true position={view.widths[index]} {on_move} /> }
        });
        html! {
            <>
                <section {class} role="region" aria-label={name} style={format!("--share:{}", view.widths[index].max(NARROWEST))}>
                    <header>
                        <h2>{name}</h2>
                        <div class="tools">{tools}</div>
                        {icon_button(format!("{verb} {name}"), icon, fold)}
                    </header>
                    <div class="content">{content}</div>
                </section>
                {for splitter}
            </>
        }
    }

    fn source_tools(&self) -> Html {
        let (options, chosen) = (
            self.outline.candidates.clone(),
            self.document.settings.options.program,
        );
        html! {
            <>
                <span class="caption">{&self.outline.language}</span>
                if options.len() > 1 {
                    <Choice label="Program" {options} {chosen} on_change={self.on(App::choose_candidate)} />
                }
            </>
        }
    }

    fn graph_tools(&self) -> Html {
        let find = |app: &mut App, (query, again): (String, bool)| {
            let found = app
                .widgets
                .as_ref()
                .map(|widgets| widgets.graph.find(&query, again));
            app.found = found.filter(|_| !query.is_empty());
        };
        let query = |event: &Event| event.target_unchecked_into::<HtmlInputElement>().value();
        let oninput = self
            .on(find)
            .reform(move |event: InputEvent| (query(&event), false));
        let onkeydown = filtered(&self.on(find), move |event: KeyboardEvent| {
            (event.key() == "Enter").then(|| (query(&event), true))
        });
        let options = self.outline.functions.clone();
        let chosen = options
            .iter()
            .position(|name| *name == self.outline.entry)
            .unwrap_or(0);
        let on_change = self.on(|app, index: usize| {
            let entry = app.outline.functions.get(index).cloned();
            app.change(|document| document.settings.options.entry = entry);
        });
        html! {
            <>
                <input type="search" placeholder="Find a node" aria-label="Find a node" {oninput} {onkeydown} />
                <span class="caption" role="status">{for self.found.map(|found| format!("{found} found"))}</span>
                if options.len() > 1 {
                    <Choice label="Function" {options} {chosen} {on_change} />
                }
            </>
        }
    }

    fn graph(&self) -> Html {
        let act = |act: fn(&glue::Graph)| {
            self.on(move |app, _| app.widgets.iter().for_each(|widgets| act(&widgets.graph)))
        };
        html! {
            <>
                <div
                    class="graph"
                    ref={&self.hosts.graph}
                    role="application"
                    tabindex="0"
                    aria-label="Drawing. Arrow keys go from node to node, and Enter folds a box."
                />
                <div class="graph-tools">
                    {icon_button("Zoom in", "+", act(|graph| graph.zoom(1.25)))}
                    {icon_button("Zoom out", "−", act(|graph| graph.zoom(0.8)))}
                    <button onclick={act(glue::Graph::fit)}>{"Fit"}</button>
                    <button onclick={act(glue::Graph::save)} aria-label="Save as SVG" title="Save as SVG">{"SVG"}</button>
                </div>
                <div aria-live="polite">{for self.node.as_ref().map(|node| self.node_details(node))}</div>
                <footer><span class="caption">{&self.outline.graph_stage}</span></footer>
            </>
        }
    }

    fn node_details(&self, node: &Node) -> Html {
        let fact =
            |(label, text): (&str, &str)| html! { <><dt>{label}</dt><dd>{prose(text)}</dd></> };
        html! {
            <div class="details" role="group" aria-label="Node" tabindex="0">
                <h3>
                    <span>{&node.title}{" "}<span class="caption">{&node.name}</span></span>
                    {icon_button("Close", "×", self.on(|app, _| app.node = None))}
                </h3>
                <dl>{for node.facts.lines().filter_map(|line| line.split_once(": ")).map(fact)}</dl>
            </div>
        }
    }

    fn listing_tools(&self) -> Html {
        let shown = self.document.view.focus.tab;
        let tab = |(tab, name): (Tab, &'static str)| {
            toggle(
                name,
                shown == tab,
                self.on_change(move |document, _| document.view.focus.tab = tab),
            )
        };
        TABS.into_iter().map(tab).collect()
    }

    fn listing(&self) -> Html {
        let copy = self.on(|app, _| {
            let text = app.widgets.as_ref().map(|widgets| widgets.listing.text());
            app.copy("The listing", &text.unwrap_or_default());
        });
        html! {
            <>
                <div class="code" ref={&self.hosts.listing} />
                <footer>
                    <span class="caption">{&self.outline.listing_stage}</span>
                    <button onclick={copy} aria-label="Copy the listing">{"Copy"}</button>
                </footer>
            </>
        }
    }
}
