fn main() {
    #[cfg(target_arch = "wasm32")]
    tirlab_web::page::start();
}
