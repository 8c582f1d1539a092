//! The page. A [`Message`](message::Message) changes the state, which [`App`](app::App) holds in parts,
//! and the functions of [`ui`] draw that state.

mod address;
mod app;
mod catalogue;
mod client;
mod display;
pub mod document;
mod examples;
mod glue;
mod jobs;
mod library;
mod message;
mod notice;
mod opening;
mod selection;
pub mod sharing;
mod theme;
pub mod ui;
mod widgets;
mod work;

/// Draws the page in the document's body.
pub fn start() {
    yew::Renderer::<app::App>::new().render();
}
