//! A real Chromium, driven by WebDriver. It can reach 127.0.0.1 and nothing else.

use std::{env, fs, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{Folder, Process, eventually, free_port};

const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// The ways that a page is looked at: a name, a width in pixels, and a colour scheme.
const LOOKS: [(&str, u32, &str); 3] =
    [("narrow", 390, "light"), ("dark", 1200, "dark"), ("light", 1200, "light")];

/// One window, which is closed when this is dropped.
pub struct Browser {
    runtime: Runtime,
    client: Client,
    /// The address that its commands are under.
    session: String,
    _driver: Process,
    profile: Folder,
}

impl Browser {
    /// Opens one.
    pub fn start() -> Self {
        let (port, profile) = (free_port(), Folder::with(&[]));
        let driver = Process::start(
            Command::new("chromedriver").arg(format!("--port={port}")).env("HOME", profile.path()),
        );
        eventually("chromedriver is ready", || {
            driver.stdout().contains("started successfully").then_some(())
        });

        let mut browser = Self {
            runtime: Builder::new_current_thread().enable_all().build().unwrap(),
            client: Client::builder().no_proxy().build().unwrap(),
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
            profile,
        };
        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", browser.profile.join("chromium").display()));
        // Chromium's own sandbox refuses to run as root.
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));

        let opened = browser
            .post("", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}));
        browser.session += &format!("/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    fn send(&self, method: Method, path: &str, body: Value) -> Result<Value, String> {
        let request = self.client.request(method, format!("{}{path}", self.session)).body(body.to_string());
        let text = self
            .runtime
            .block_on(async { request.send().await?.text().await })
            .map_err(|error| error.to_string())?;
        let value = serde_json::from_str::<Value>(&text).unwrap()["value"].take();
        if value["error"].is_string() { Err(value["message"].to_string()) } else { Ok(value) }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.send(Method::POST, path, body).unwrap()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    /// Goes to an address.
    pub fn open(&self, address: &str) {
        self.post("/url", json!({"url": address}));
    }

    /// The value of some JavaScript in the page.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the page shows some text, and returns all that it shows.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let script = json!({"script": "return document.body.innerText", "args": []});
        eventually(&format!("the page shows `{text}`"), || {
            let shown = self.send(Method::POST, "/execute/sync", script.clone()).ok()?;
            shown.as_str().filter(|shown| shown.contains(text)).map(String::from)
        })
    }

    /// Waits until some JavaScript in the page is true.
    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        let script = json!({"script": format!("return Boolean({condition})"), "args": []});
        eventually(condition, || {
            (self.send(Method::POST, "/execute/sync", script.clone()).ok()? == true).then_some(())
        });
    }

    /// The text of each element that a CSS selector finds, whether or not it is folded away.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let found =
            format!("[...document.querySelectorAll({})].map(it => it.textContent.trim())", json!(selector));
        serde_json::from_value(self.evaluate(&found)).unwrap()
    }

    /// Presses the Back button.
    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    /// Acts on the first element that an XPath finds. A live page may replace it meanwhile.
    #[track_caller]
    fn act_on(&self, xpath: &str, action: &str, body: Value) {
        eventually(&format!("the page has {xpath}"), || {
            let found =
                self.send(Method::POST, "/element", json!({"using": "xpath", "value": xpath})).ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            self.send(Method::POST, &format!("/element/{id}/{action}"), body.clone()).ok()
        });
    }

    /// Clicks the first element that an XPath finds.
    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.act_on(xpath, "click", json!({}));
    }

    /// Types some text into it, and then presses Enter.
    #[track_caller]
    pub fn enter(&self, xpath: &str, text: &str) {
        self.act_on(xpath, "value", json!({"text": format!("{text}\u{e007}")}));
    }

    /// Types some text into it, and no more.
    #[track_caller]
    pub fn fill(&self, xpath: &str, text: &str) {
        self.act_on(xpath, "value", json!({"text": text}));
    }

    /// Gives the window a width, in pixels.
    pub fn resize(&self, width: u32) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Checks that the page fits a narrow window and a wide one, and asked nothing of another site.
    ///
    /// With `LOOPYARD_TEST_SCREENSHOTS` set to a folder, it keeps a picture of each look there.
    #[track_caller]
    pub fn inspect(&self, name: &str) {
        for (look, width, scheme) in LOOKS {
            self.devtools(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            self.resize(width);
            let overflow =
                self.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth");
            assert_eq!(overflow, 0, "{name} is too wide for {width} pixels");

            if let Some(folder) = env::var_os("LOOPYARD_TEST_SCREENSHOTS") {
                let height = self.evaluate("document.documentElement.scrollHeight");
                let clip = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
                let picture = self
                    .devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": clip}));
                let bytes = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
                fs::write(Path::new(&folder).join(format!("{name}-{look}.png")), bytes).unwrap();
            }
        }

        let elsewhere = "performance.getEntriesByType('resource').map(it => it.name).filter(it => !it.startsWith(origin))";
        assert_eq!(self.evaluate(elsewhere), json!([]), "{name}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Err(error) = self.send(Method::DELETE, "", json!({})) {
            eprintln!("Chromium may not have closed: {error}");
        }
    }
}
