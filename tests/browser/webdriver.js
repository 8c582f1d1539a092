// Prints how wasm-bindgen-test should start the browser.
const args = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"];
// Chromium does not start as root with its sandbox on.
if (process.getuid?.() === 0) args.push("--no-sandbox");
console.log(JSON.stringify({ "goog:chromeOptions": { binary: process.env.CHROMIUM, args } }));
