//! The worker with the whole compiler. The page fetches it for the first run, check or listing of generated code.

fn main() {
    #[cfg(target_arch = "wasm32")]
    tirlab_web::worker::start_runner();
}
