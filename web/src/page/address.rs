//! The page's own address: the link in its fragment, and the choice of panes in its query.

use gloo::utils::window;
use wasm_bindgen::JsValue;

use super::document::Pane;
use super::glue;

/// The address without its query and its fragment.
pub(super) fn base() -> String {
    let address = window().location().href().unwrap_or_default();
    let base = address.split(['?', '#']).next();
    base.unwrap_or_default().to_owned()
}

/// The fragment with its `#`, unless it is empty.
pub(super) fn fragment() -> Option<String> {
    let fragment = window().location().hash().ok()?;
    (fragment.len() > 1).then_some(fragment)
}

/// Once the work differs from the link in the address bar, a reload must bring back the work.
pub(super) fn forget_fragment() {
    if fragment().is_some()
        && let Ok(history) = window().history()
    {
        let query = window().location().search().unwrap_or_default();
        let _ = history.replace_state_with_url(&JsValue::NULL, "", Some(&(base() + &query)));
    }
}

/// The panes that `?embed=source,tir` names. `None` if the page is not embedded.
pub(super) fn embedded_panes() -> Option<Vec<Pane>> {
    let names = glue::embedding()?;
    let is_named = |pane: &Pane| names.split(',').any(|name| name == pane.key());
    let mut panes: Vec<Pane> = Pane::EMBEDDABLE.into_iter().filter(is_named).collect();
    if !panes.iter().any(|pane| Pane::MAIN.contains(pane)) {
        panes.extend([Pane::Source, Pane::Listing]);
    }
    Some(panes)
}

/// The address that embeds `panes` of the program in `fragment`.
pub(super) fn embedding(panes: &[Pane], fragment: &str) -> String {
    let names: Vec<_> = panes.iter().map(|pane| pane.key()).collect();
    format!("{}?embed={}#{fragment}", base(), names.join(","))
}
