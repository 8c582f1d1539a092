//! The handles between panes.

use web_sys::Element;
use yew::prelude::*;

use super::controls::filtered;

/// How far an arrow key moves a splitter, in pixels.
const STEP: f64 = 24.0;

#[derive(PartialEq, Properties)]
pub(super) struct SplitterProps {
    pub(super) label: AttrValue,
    /// Whether it stands between things that are side by side.
    pub(super) upright: bool,
    pub(super) hidden: bool,
    /// From 0 to 100.
    pub(super) position: f64,
    /// Takes the pixels moved, rightwards or downwards.
    pub(super) on_move: Callback<f64>,
}

/// A handle that resizes its neighbours, by pointer or by arrow keys.
#[function_component]
pub(super) fn Splitter(props: &SplitterProps) -> Html {
    let upright = props.upright;
    let onpointerdown = |event: PointerEvent| {
        event.prevent_default();
        let _ = event
            .target_unchecked_into::<Element>()
            .set_pointer_capture(event.pointer_id());
    };
    let onpointermove = filtered(&props.on_move, move |event: PointerEvent| {
        let handle: Element = event.target_unchecked_into();
        if !handle.has_pointer_capture(event.pointer_id()) {
            return None;
        }
        let bounds = handle.get_bounding_client_rect();
        Some(if upright {
            f64::from(event.client_x()) - bounds.x()
        } else {
            f64::from(event.client_y()) - bounds.y()
        })
    });
    let onkeydown = filtered(&props.on_move, |event: KeyboardEvent| {
        match event.key().as_str() {
            "ArrowLeft" | "ArrowUp" => Some(-STEP),
            "ArrowRight" | "ArrowDown" => Some(STEP),
            _ => None,
        }
    });
    html! {
        <div
            class="splitter"
            role="separator"
            tabindex="0"
            hidden={props.hidden}
            aria-label={&props.label}
            aria-orientation={if upright { "vertical" } else { "horizontal" }}
            aria-valuenow={props.position.round().to_string()}
            {onpointerdown}
            {onpointermove}
            {onkeydown}
        />
    }
}
