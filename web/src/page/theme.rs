//! Light or dark. The page follows the system until the user chooses.

use gloo::utils::{document_element, window};
use web_sys::Storage;

const KEY: &str = "tirlab.v1.theme";
const ATTRIBUTE: &str = "data-theme";

/// Applies the theme that the user last chose.
pub(super) fn restore() {
    let stored = storage().and_then(|storage| storage.get_item(KEY).ok()?);
    if let Some(theme) = stored.and_then(|json| serde_json::from_str::<String>(&json).ok()) {
        let _ = document_element().set_attribute(ATTRIBUTE, &theme);
    }
}

pub(super) fn switch() {
    let is_dark = match document_element().get_attribute(ATTRIBUTE) {
        Some(theme) => theme == "dark",
        None => system_is_dark(),
    };
    let theme = if is_dark { "light" } else { "dark" };
    let _ = document_element().set_attribute(ATTRIBUTE, theme);
    if let Some(storage) = storage() {
        let _ = storage.set_item(KEY, &format!("\"{theme}\""));
    }
}

fn system_is_dark() -> bool {
    let query = window().match_media("(prefers-color-scheme: dark)");
    matches!(query, Ok(Some(query)) if query.matches())
}

/// A browser may refuse storage altogether, and gloo's wrapper would panic then.
fn storage() -> Option<Storage> {
    window().local_storage().ok()?
}
