//! The user's work, and how it survives a reload.

use gloo::utils::window;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tirlab::view::Focus;
use web_sys::Storage;

use crate::protocol::Settings;

/// The format's version is in the keys, so that another version's work is left alone.
const WORK: &str = "tirlab.v1.work";
const EARLIER: &str = "tirlab.v1.earlier";
const THEME: &str = "tirlab.v1.theme";
const MOST_EARLIER: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Document {
    pub text: String,
    pub settings: Settings,
    pub view: View,
    /// Whether it holds changes that exist nowhere else.
    pub edited: bool,
}

/// What the page shows of a program. A link carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    pub focus: Focus,
    pub dock: Dock,
    pub changed_only: bool,
    /// Each pane's share of the width.
    pub widths: [f64; 4],
    pub collapsed: [bool; 4],
    /// In pixels.
    pub dock_height: f64,
}

impl Default for View {
    fn default() -> View {
        let (focus, dock, changed_only, collapsed) = Default::default();
        View {
            focus,
            dock,
            changed_only,
            collapsed,
            widths: [32.0, 16.0, 21.0, 31.0],
            dock_height: 96.0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dock {
    #[default]
    Problems,
    Results,
    Profile,
    Memory,
    Check,
}

impl Document {
    /// This tab's work or, in a new tab, the work that was last touched in any.
    pub fn saved() -> Option<Document> {
        read(session(), WORK).or_else(|| read(local(), WORK))
    }

    /// Whether the browser had room for it.
    pub fn save(&self) -> bool {
        // Another tab may have left the only lasting copy of its work there.
        let own: Option<Document> = read(session(), WORK);
        let foreign = read::<Document>(local(), WORK)
            .filter(|last| own.is_none_or(|own| own.text != last.text));
        if let Some(foreign) = foreign.filter(|foreign| foreign.text != self.text) {
            foreign.set_aside();
        }
        write(session(), WORK, self) & write(local(), WORK, self)
    }

    /// Keeps edited work that is about to be replaced. False if it should be kept and there is no room.
    pub fn set_aside(&self) -> bool {
        if !self.edited || self.text.trim().is_empty() {
            return true;
        }
        let mut earlier = Document::earlier();
        earlier.retain(|other| other.text != self.text);
        earlier.insert(0, self.clone());
        (1..=earlier.len().min(MOST_EARLIER))
            .rev()
            .any(|kept| write(local(), EARLIER, &earlier[..kept]))
    }

    /// The work that was set aside, newest first.
    pub fn earlier() -> Vec<Document> {
        read(local(), EARLIER).unwrap_or_default()
    }

    /// Enough of the text to tell it from others in a menu.
    pub fn title(&self) -> String {
        let lines = || {
            self.text
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
        };
        let telling = lines()
            .find(|line| line.starts_with("def "))
            .or_else(|| lines().next())
            .unwrap_or_default();
        format!(
            "{} ({} lines)",
            telling.chars().take(36).collect::<String>(),
            self.text.lines().count()
        )
    }
}

pub fn saved_theme() -> Option<String> {
    read(local(), THEME)
}

pub fn save_theme(theme: &str) {
    write(local(), THEME, theme);
}

// A browser may refuse storage altogether, and gloo's wrappers would panic then.
fn local() -> Option<Storage> {
    window().local_storage().ok()?
}

fn session() -> Option<Storage> {
    window().session_storage().ok()?
}

fn read<T: DeserializeOwned>(storage: Option<Storage>, key: &str) -> Option<T> {
    serde_json::from_str(&storage?.get_item(key).ok()??).ok()
}

fn write<T: Serialize + ?Sized>(storage: Option<Storage>, key: &str, value: &T) -> bool {
    storage
        .zip(serde_json::to_string(value).ok())
        .is_some_and(|(storage, json)| storage.set_item(key, &json).is_ok())
}
