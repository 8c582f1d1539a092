//! The parse tree. Only the rows in sight are rendered.

use std::rc::Rc;

use tirlab::source::Span;
use tirlab::view::Tree;
use web_sys::Element;
use yew::prelude::*;

/// As in the style sheet.
const ROW_HEIGHT: i32 = 20;
/// Enough for a tall screen.
const RENDERED_ROWS: usize = 110;
/// Rows that are rendered above the first in sight.
const LEAD_ROWS: usize = 16;

#[derive(Properties)]
pub struct TreeProps {
    pub tree: Rc<Tree>,
    pub chosen: Span,
    pub hovered: Span,
    /// What decides whether it can be seen. A hidden tree cannot scroll, so it reveals the selection when this changes.
    pub visibility: [bool; 3],
    /// Takes a span, and whether it was chosen or only hovered over.
    pub on_point: Callback<(Span, bool)>,
}

impl PartialEq for TreeProps {
    fn eq(&self, other: &TreeProps) -> bool {
        Rc::ptr_eq(&self.tree, &other.tree)
            && (self.chosen, self.hovered) == (other.chosen, other.hovered)
            && self.visibility == other.visibility
    }
}

pub enum TreeMessage {
    Scrolled,
    Toggle(usize),
    Choose(usize),
    Key(KeyboardEvent),
}

#[derive(Default)]
pub struct TreeView {
    frame: NodeRef,
    open: Vec<bool>,
    /// The nodes that are not folded away.
    rows: Vec<usize>,
    first_row: usize,
    current: Option<usize>,
    reveal: bool,
}

impl TreeView {
    /// Opens what holds statements, so that a program starts as its outline.
    fn reset(&mut self, tree: &Tree) {
        self.open = (0..tree.len()).map(|node| tree.depth(node) <= 1).collect();
        let mut path: Vec<usize> = Vec::new();
        for node in 0..tree.len() {
            path.truncate(tree.depth(node) as usize);
            let role = tree.row(node).role;
            if role == "body"
                || (role == "value"
                    && path
                        .last()
                        .is_some_and(|last| tree.row(*last).role == "body"))
            {
                for above in path.iter().rev() {
                    if std::mem::replace(&mut self.open[*above], true) {
                        break;
                    }
                }
            }
            path.push(node);
        }
    }

    fn list_rows(&mut self, tree: &Tree) {
        let mut folded_at = u32::MAX;
        self.rows.clear();
        for node in 0..tree.len() {
            if tree.depth(node) <= folded_at {
                folded_at = if self.open[node] {
                    u32::MAX
                } else {
                    tree.depth(node)
                };
                self.rows.push(node);
            }
        }
    }

    fn current_row(&self) -> Option<usize> {
        self.rows.binary_search(&self.current?).ok()
    }

    fn choose(&mut self, props: &TreeProps, node: usize) {
        (self.current, self.reveal) = (Some(node), true);
        props.on_point.emit((props.tree.span(node), true));
    }

    fn press(&mut self, props: &TreeProps, event: &KeyboardEvent) -> Option<()> {
        let row = self.current_row();
        let node = *self.rows.get(row.unwrap_or(0))?;
        let is_open = self.open[node] && props.tree.has_children(node);
        let next = match (event.key().as_str(), row) {
            ("ArrowDown" | "ArrowUp", None) | ("Home", _) => self.rows.first().copied(),
            ("End", _) => self.rows.last().copied(),
            ("ArrowDown", Some(row)) => self.rows.get(row + 1).copied(),
            ("ArrowUp", Some(row)) => self.rows.get(row.saturating_sub(1)).copied(),
            ("ArrowRight", _) if is_open => Some(node + 1),
            ("ArrowLeft", _) if !is_open => props.tree.parent(node),
            ("ArrowRight" | "ArrowLeft" | "Enter" | " ", _) => {
                self.open[node] = !is_open;
                self.list_rows(&props.tree);
                None
            }
            _ => return None,
        };
        event.prevent_default();
        self.choose(props, next.unwrap_or(node));
        Some(())
    }

    fn row(&self, context: &Context<Self>, node: usize, hovered: Option<usize>) -> Html {
        let TreeProps { tree, on_point, .. } = context.props();
        let (row, span, chosen) = (tree.row(node), tree.span(node), self.current == Some(node));
        let expanded = tree.has_children(node).then_some(self.open[node]);
        let toggle = context.link().callback(move |event: MouseEvent| {
            event.stop_propagation();
            TreeMessage::Toggle(node)
        });
        html! {
            <div
                id={format!("node-{node}")}
                role="treeitem"
                class={classes!(chosen.then_some("lit"), (hovered == Some(node) && !chosen).then_some("near"))}
                style={format!("--depth:{}", tree.depth(node))}
                aria-level={(tree.depth(node) + 1).to_string()}
                aria-selected={chosen.to_string()}
                aria-expanded={expanded.map(|open| open.to_string())}
                onclick={context.link().callback(move |_| TreeMessage::Choose(node))}
                ondblclick={toggle.clone()}
                onmouseover={on_point.reform(move |_| (span, false))}
            >
                <span class="twist" aria-hidden="true" onclick={toggle} ondblclick={|event: MouseEvent| event.stop_propagation()} />
                if !row.role.is_empty() && row.role != "body" {
                    <span class="role">{row.role}{" "}</span>
                }
                {row.kind}{" "}<span class="detail">{row.detail}</span>
            </div>
        }
    }
}

impl Component for TreeView {
    type Message = TreeMessage;
    type Properties = TreeProps;

    fn create(context: &Context<Self>) -> TreeView {
        let mut view = TreeView::default();
        view.reset(&context.props().tree);
        view.list_rows(&context.props().tree);
        view
    }

    fn changed(&mut self, context: &Context<Self>, old: &TreeProps) -> bool {
        let TreeProps { tree, chosen, .. } = context.props();
        self.reveal |= context.props().visibility != old.visibility;
        if Rc::ptr_eq(tree, &old.tree) && *chosen == old.chosen {
            return true;
        }
        // An edit that keeps the shape of the tree keeps its folds.
        if tree.len() != old.tree.len() {
            self.reset(tree);
            self.current = None;
        }
        if self
            .current
            .is_none_or(|current| tree.span(current) != *chosen)
        {
            self.current = tree.covering(*chosen);
            self.reveal = true;
            let ancestors = std::iter::successors(self.current, |node| tree.parent(*node));
            ancestors.skip(1).for_each(|node| self.open[node] = true);
        }
        self.list_rows(tree);
        true
    }

    fn update(&mut self, context: &Context<Self>, message: TreeMessage) -> bool {
        let props = context.props();
        match message {
            TreeMessage::Scrolled => {
                let top = self
                    .frame
                    .cast::<Element>()
                    .map_or(0, |frame| frame.scroll_top().max(0) / ROW_HEIGHT);
                let first_row = (top as usize).saturating_sub(LEAD_ROWS) / LEAD_ROWS * LEAD_ROWS;
                return std::mem::replace(&mut self.first_row, first_row) != first_row;
            }
            TreeMessage::Toggle(node) => {
                if let Some(open) = self.open.get_mut(node) {
                    *open = !*open;
                }
                self.list_rows(&props.tree);
            }
            TreeMessage::Choose(node) if node < props.tree.len() => self.choose(props, node),
            TreeMessage::Choose(_) => {}
            TreeMessage::Key(event) => return self.press(props, &event).is_some(),
        }
        true
    }

    fn view(&self, context: &Context<Self>) -> Html {
        let TreeProps {
            tree,
            hovered,
            on_point,
            ..
        } = context.props();
        let first = self.first_row.min(self.rows.len().saturating_sub(1));
        let rows = &self.rows[first..self.rows.len().min(first + RENDERED_ROWS)];
        let hovered = rows
            .iter()
            .copied()
            .rfind(|node| tree.span(*node).contains(*hovered));
        let [above, whole] = [first, self.rows.len()].map(|rows| rows as i32 * ROW_HEIGHT);
        html! {
            <div
                ref={&self.frame}
                class="tree"
                role={if rows.is_empty() { "group" } else { "tree" }}
                tabindex="0"
                aria-label="Syntax nodes"
                aria-activedescendant={self.current.filter(|node| rows.contains(node)).map(|node| format!("node-{node}"))}
                onscroll={context.link().callback(|_| TreeMessage::Scrolled)}
                onkeydown={context.link().callback(TreeMessage::Key)}
                onmouseleave={on_point.reform(|_| (Span::NONE, false))}
            >
                <div style={format!("padding-top:{above}px;height:{whole}px")}>
                    {for rows.iter().map(|node| self.row(context, *node, hovered))}
                </div>
            </div>
        }
    }

    fn rendered(&mut self, _: &Context<Self>, _: bool) {
        if !std::mem::take(&mut self.reveal) {
            return;
        }
        let Some((row, frame)) = self.current_row().zip(self.frame.cast::<Element>()) else {
            return;
        };
        let (y, top, height) = (
            row as i32 * ROW_HEIGHT,
            frame.scroll_top(),
            frame.client_height(),
        );
        if y < top || y + 2 * ROW_HEIGHT > top + height {
            frame.set_scroll_top(y - height / 2);
        }
    }
}
