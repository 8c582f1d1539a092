//! Small controls and formats that several parts of the page use.

use web_sys::{HtmlDialogElement, HtmlInputElement, HtmlSelectElement};
use yew::prelude::*;

/// Calls `callback` for the events that `select` makes something of.
pub(super) fn filtered<E, T: 'static>(
    callback: &Callback<T>,
    select: impl Fn(E) -> Option<T> + 'static,
) -> Callback<E> {
    let callback = callback.clone();
    Callback::from(move |event| {
        if let Some(value) = select(event) {
            callback.emit(value);
        }
    })
}

pub(super) fn icon_button(
    label: impl Into<AttrValue>,
    icon: &'static str,
    onclick: Callback<MouseEvent>,
) -> Html {
    let label = label.into();
    html! { <button class="icon" aria-label={label.clone()} title={label} {onclick}>{icon}</button> }
}

/// One of a row of buttons, of which those that are on look pressed.
pub(super) fn toggle(label: impl Into<Html>, pressed: bool, onclick: Callback<MouseEvent>) -> Html {
    html! { <button class="toggle" aria-pressed={pressed.to_string()} {onclick}>{label.into()}</button> }
}

pub(super) fn checkbox(label: &'static str, checked: bool, on_change: Callback<bool>) -> Html {
    let onchange = on_change
        .reform(|event: Event| event.target_unchecked_into::<HtmlInputElement>().checked());
    html! { <label><input type="checkbox" {checked} {onchange} />{label}</label> }
}

pub(super) fn number(label: &str, value: u32, on_change: Callback<u32>) -> Html {
    html! { <label>{label}<NumberInput {value} {on_change} /></label> }
}

#[derive(PartialEq, Properties)]
struct NumberProps {
    value: u32,
    on_change: Callback<u32>,
}

/// A number counts as soon as it is typed, so that Ctrl+Enter runs with it.
#[function_component]
fn NumberInput(props: &NumberProps) -> Html {
    let (input, value) = (use_node_ref(), props.value);
    // Yew writes a `value` attribute back at every render, which would undo what is being typed.
    use_effect_with(value, {
        let input = input.clone();
        move |value| {
            if let Some(input) = input.cast::<HtmlInputElement>() {
                input.set_value(&value.to_string());
            }
        }
    });
    let oninput = filtered(&props.on_change, |event: InputEvent| {
        let input: HtmlInputElement = event.target_unchecked_into();
        input.value().parse().ok()
    });
    let onblur = move |event: FocusEvent| {
        let input: HtmlInputElement = event.target_unchecked_into();
        input.set_value(&value.to_string());
    };
    html! { <input ref={input} type="number" min="0" {oninput} {onblur} /> }
}

#[derive(PartialEq, Properties)]
pub(super) struct TextProps {
    pub(super) value: AttrValue,
    pub(super) placeholder: AttrValue,
    pub(super) on_change: Callback<String>,
}

/// A short piece of code, which counts as soon as it is typed.
#[function_component]
pub(super) fn TextInput(props: &TextProps) -> Html {
    let oninput = props
        .on_change
        .reform(|event: InputEvent| event.target_unchecked_into::<HtmlInputElement>().value());
    html! {
        <input type="text" spellcheck="false" autocapitalize="off" value={&props.value} placeholder={&props.placeholder} {oninput} />
    }
}

#[derive(PartialEq, Properties)]
pub(super) struct ChoiceProps {
    pub(super) label: AttrValue,
    pub(super) options: Vec<String>,
    pub(super) chosen: usize,
    pub(super) on_change: Callback<usize>,
}

#[function_component]
pub(super) fn Choice(props: &ChoiceProps) -> Html {
    let (select, chosen) = (use_node_ref(), props.chosen);
    // Once the user has touched an option, the browser ignores its `selected` attribute.
    use_effect({
        let select = select.clone();
        move || {
            if let Some(select) = select.cast::<HtmlSelectElement>() {
                select.set_selected_index(chosen as i32);
            }
        }
    });
    let onchange = filtered(&props.on_change, |event: Event| {
        let select: HtmlSelectElement = event.target_unchecked_into();
        usize::try_from(select.selected_index()).ok()
    });
    html! {
        <select ref={select} aria-label={&props.label} title={&props.label} {onchange}>
            {for props.options.iter().map(|option| html! { <option>{option}</option> })}
        </select>
    }
}

#[derive(PartialEq, Properties)]
pub(super) struct ModalProps {
    pub(super) title: AttrValue,
    pub(super) on_close: Callback<()>,
    pub(super) children: Html,
}

/// A dialog that is open for as long as it is drawn.
#[function_component]
pub(super) fn Modal(props: &ModalProps) -> Html {
    let dialog = use_node_ref();
    use_effect_with((), {
        let dialog = dialog.clone();
        move |()| {
            if let Some(dialog) = dialog.cast::<HtmlDialogElement>() {
                let _ = dialog.show_modal();
            }
        }
    });
    // Closing it the browser's way gives the focus back to the button that opened it.
    let close = {
        let dialog = dialog.clone();
        move |_| {
            if let Some(dialog) = dialog.cast::<HtmlDialogElement>() {
                dialog.close();
            }
        }
    };
    html! {
        <dialog ref={dialog} aria-label={&props.title} onclose={props.on_close.reform(|_| ())}>
            <h2>{&props.title}{icon_button("Close", "×", close.into())}</h2>
            {props.children.clone()}
        </dialog>
    }
}

pub(super) fn hint(text: impl Into<AttrValue>) -> Html {
    html! { <p class="hint">{text.into()}</p> }
}

/// Shows what a message of the compiler puts between backticks as code.
pub(super) fn prose(text: &str) -> Html {
    let part = |(index, part): (usize, &str)| {
        if index % 2 == 0 {
            html! {{part}}
        } else {
            html! { <code>{part}</code> }
        }
    };
    text.split('`').enumerate().map(part).collect()
}

pub(super) fn duration(milliseconds: f64) -> String {
    let (value, unit) = match milliseconds {
        ..1.0 => (milliseconds * 1e3, "µs"),
        ..1e3 => (milliseconds, "ms"),
        _ => (milliseconds / 1e3, "s"),
    };
    format!("{value:.*} {unit}", usize::from(value < 99.95))
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1024.0 / 1024.0),
    }
}
