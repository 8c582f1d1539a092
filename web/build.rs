fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The compiler recurses over expressions, and the linker's default stack is 1 MB.
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32") {
        println!("cargo::rustc-link-arg=-zstack-size={}", 8 << 20);
    }
}
