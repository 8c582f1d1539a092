//! What the browser lends to the compiler: a clock, and a WebAssembly engine.

use std::time::Duration;

use js_sys::{Array, Function, Object, Reflect, Uint8Array, WebAssembly};
use tirlab::source::{Diagnostic, Host, Result, Span};
use tirlab::view::{Instance, WasmHost};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

pub(super) struct Browser;

impl Host for Browser {
    fn now(&self) -> Duration {
        Duration::from_secs_f64(now() / 1e3)
    }
}

impl WasmHost for Browser {
    fn accepts(&self, module: &[u8]) -> bool {
        WebAssembly::validate(&Uint8Array::from(module)).unwrap_or(false)
    }

    fn instantiate(&self, module: &[u8]) -> Result<Box<dyn Instance>> {
        let instantiate = || {
            let performance = Reflect::get(&js_sys::global(), &"performance".into())?;
            let clock = Reflect::get(&performance, &"now".into())?
                .unchecked_into::<Function>()
                .bind0(&performance);
            let imports = object("tirlab", &*object("clock", &clock)?)?;
            let module = WebAssembly::Module::new(&Uint8Array::from(module))?;
            let exports = WebAssembly::Instance::new(&module, &imports)?.exports();
            let memory = Reflect::get(&exports, &"memory".into())?.unchecked_into();
            Ok(Box::new(Exports { exports, memory }) as Box<dyn Instance>)
        };
        instantiate().map_err(refusal)
    }
}

fn object(key: &str, value: &JsValue) -> Result<Object, JsValue> {
    let object = Object::new();
    Reflect::set(&object, &key.into(), value).map(|_| object)
}

fn refusal(error: JsValue) -> Diagnostic {
    let message = String::from(js_sys::Error::from(error).message());
    Diagnostic::limit(
        Span::NONE,
        format!("the browser could not run the generated code: {message}"),
    )
}

struct Exports {
    exports: Object,
    memory: WebAssembly::Memory,
}

impl Exports {
    /// Made afresh each time, because growing the memory detaches its buffer.
    fn bytes(&self, address: u32, length: usize) -> Result<Uint8Array> {
        let bytes = Uint8Array::new(&self.memory.buffer())
            .subarray(address, address.saturating_add(length as u32));
        if bytes.length() as usize != length {
            let message = "the generated code gave an address outside its memory";
            return Err(Diagnostic::bug(Span::NONE, message));
        }
        Ok(bytes)
    }
}

impl Instance for Exports {
    fn call(&mut self, export: &str, args: &[i32]) -> Result<i32> {
        let function: Function = Reflect::get(&self.exports, &export.into())
            .map_err(refusal)?
            .unchecked_into();
        let args: Array = args.iter().copied().map(JsValue::from).collect();
        Ok(function
            .apply(&JsValue::NULL, &args)
            .map_err(refusal)?
            .as_f64()
            .unwrap_or(0.0) as i32)
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.bytes(address, bytes.len())
            .map(|target| target.copy_from(bytes))
    }

    fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<()> {
        self.bytes(address, bytes.len())
            .map(|source| source.copy_to(bytes))
    }
}
