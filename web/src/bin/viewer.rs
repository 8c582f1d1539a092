//! The worker that fills the panes. It links no code generator, so that the first panes wait for less.

fn main() {
    #[cfg(target_arch = "wasm32")]
    tirlab_web::worker::start_viewer();
}
