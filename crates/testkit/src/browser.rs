//! Headless Chromium, driven over WebDriver.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{Client, Port, Process, Protocol, Request, tools};

/// It needs a [sandbox](crate::cluster), which ends the browser's processes and keeps them off the network.
pub struct Browser {
    session: String,
    port: Port,
    _driver: Process,
}

impl Browser {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const LEFT: &str = "\u{e012}";

    pub async fn open(url: &str) -> Self {
        let port = Port::reserve();
        let mut command = tools::CHROMEDRIVER.command().unwrap();
        let mut driver = Process::spawn(
            command.arg(format!("--port={}", port.number())).env("HOME", std::env::temp_dir()),
        );
        driver.listening_on(port.address()).await;
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1280,900",
        ];
        // Chromium does not start as root with its own sandbox.
        arguments.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"binary": tools::CHROMIUM.path().unwrap(), "args": arguments});
        let wanted =
            json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}});
        let mut browser = Self { session: "/session".into(), port, _driver: driver };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser.visit(url).await;
        browser
    }

    pub async fn visit(&self, url: &str) {
        self.post("/url", json!({"url": url})).await;
    }

    pub async fn reload(&self) {
        self.post("/refresh", json!({})).await;
    }

    /// Gives the page this many CSS pixels. A window cannot be made as narrow as a phone.
    pub async fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size}),
        )
        .await;
    }

    /// Clicks the first element that matches, which may be an option of a menu.
    pub async fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.find(selector).await), json!({})).await;
    }

    /// Types into a field, in place of what it holds.
    pub async fn fill(&self, selector: &str, text: &str) {
        let field = self.find(selector).await;
        self.post(&format!("{field}/clear"), json!({})).await;
        self.post(&format!("{field}/value"), json!({"text": text})).await;
    }

    /// The value of a JavaScript expression.
    pub async fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
    }

    /// What a person sees in the first element that matches.
    pub async fn text(&self, selector: &str) -> String {
        let text =
            self.evaluate(&format!("document.querySelector({})?.innerText", json!(selector))).await;
        text.as_str().unwrap_or_default().into()
    }

    /// Presses keys, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let presses = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": presses.collect::<Vec<_>>()});
        self.post("/actions", json!({"actions": [keyboard]})).await;
    }

    /// As if the system were set to `light` or `dark`.
    pub async fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setEmulatedMedia", "params": features}),
        )
        .await;
    }

    /// Script errors, refused resources and the like.
    pub async fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"})).await
    }

    /// A PNG.
    pub async fn screenshot(&self) -> Vec<u8> {
        let encoded = self.send(Request::get(&format!("{}/screenshot", self.session))).await;
        STANDARD.decode(encoded.as_str().unwrap()).unwrap()
    }

    /// The path of the first element that matches.
    async fn find(&self, selector: &str) -> String {
        let found =
            self.post("/element", json!({"using": "css selector", "value": selector})).await;
        let id = found.as_object().and_then(|reference| reference.values().next()?.as_str());
        format!("/element/{}", id.unwrap())
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        self.send(Request::post(&format!("{}{path}", self.session)).body(body.to_string())).await
    }

    async fn send(&self, request: Request) -> Value {
        let mut client = Client::plain(self.port.address(), Protocol::Http1).await.unwrap();
        let reply = client.send(&request.host(&self.port.address().to_string())).await;
        assert_eq!(reply.status, 200, "{}", reply.text());
        serde_json::from_slice::<Value>(&reply.body).unwrap()["value"].take()
    }
}
