//! Drives headless Chromium on one local file, through its DevTools pipe.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update --disable-dev-shm-usage
    --remote-debugging-pipe --window-size=1280,900";

pub struct Browser {
    process: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// That of the one tab.
    session: Value,
    sent: u64,
    /// What the page has thrown or logged as an error, and every other address that it asked for.
    pub complaints: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    /// Starts `$SINTER_CHROMIUM`, or else `chromium`, with an empty tab.
    pub fn start() -> Result<Self> {
        let profile = tempfile::tempdir()?;
        // Chromium takes its pipe as descriptors 3 and 4.
        let script = r#"exec "${SINTER_CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null"#;
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script, "sh"])
            .args(FLAGS.split_whitespace());
        shell.arg(format!("--user-data-dir={}", profile.path().display()));
        // Its sandbox refuses to run as root.
        shell.args((fs::metadata(&profile)?.uid() == 0).then_some("--no-sandbox"));
        let pipes = shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = pipes.stderr(Stdio::null()).spawn()?;
        let mut this = Self {
            requests: process.stdin.take().expect("it is piped"),
            replies: BufReader::new(process.stdout.take().expect("it is piped")),
            process,
            session: Value::Null,
            sent: 0,
            complaints: Vec::new(),
            _profile: profile,
        };
        let tab = this.ask("Target.createTarget", json!({"url": "about:blank"}));
        let tab = tab.context("cannot start chromium: run `cargo xtask setup`")?;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        this.session = this.ask("Target.attachToTarget", attach)?["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            this.ask(&format!("{domain}.enable"), json!({}))?;
        }
        Ok(this)
    }

    /// Returns once the tab has begun to load the file.
    pub fn open(&mut self, file: &Path) -> Result<()> {
        let path = file.canonicalize()?.into_os_string().into_encoded_bytes();
        let escape = |&byte: &u8| match byte {
            b'/' => "/".into(),
            _ => format!("%{byte:02x}"),
        };
        let url = format!("file://{}", String::from_iter(path.iter().map(escape)));
        self.ask("Page.navigate", json!({"url": "about:blank"}))?;
        self.ask("Page.navigate", json!({"url": url})).map(drop)
    }

    /// The value of a JavaScript expression, once any promise is kept.
    pub fn evaluate(&mut self, expression: &str) -> Result<Value> {
        let request =
            json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut reply = self.ask("Runtime.evaluate", request)?;
        let exception = &reply["exceptionDetails"];
        ensure!(exception.is_null(), "{expression}: {exception}");
        Ok(reply["result"]["value"].take())
    }

    /// The first value of an expression that is true to JavaScript. It gives up after two minutes.
    pub fn wait_for(&mut self, expression: &str) -> Result<Value> {
        let waiting = format!(
            "(async () => {{
                for (let turn = 0; turn < 12000; turn++) {{
                    const value = {expression};
                    if (value) return value;
                    await new Promise((done) => setTimeout(done, 10));
                }}
                throw Error('it never came true');
            }})()"
        );
        self.evaluate(&waiting)
            .with_context(|| format!("{:?}", self.complaints))
    }

    /// Sends one command of the DevTools protocol, and returns its result.
    pub fn ask(&mut self, method: &str, parameters: Value) -> Result<Value> {
        self.sent += 1;
        let mut request = json!({"id": self.sent, "method": method, "params": parameters});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.requests.write_all(format!("{request}\0").as_bytes())?;
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes)?;
            ensure!(bytes.pop() == Some(0), "the browser has ended");
            let mut message: Value = serde_json::from_slice(&bytes)?;
            match message.get("error") {
                Some(error) => bail!("{method}: {error}"),
                None if message["id"] == self.sent => return Ok(message["result"].take()),
                None if is_complaint(&message) => self.complaints.push(message.to_string()),
                None => {}
            }
        }
    }
}

fn is_complaint(event: &Value) -> bool {
    let details = &event["params"];
    match event["method"].as_str() {
        Some("Runtime.exceptionThrown") => true,
        Some("Runtime.consoleAPICalled") => details["type"] == "error",
        Some("Log.entryAdded") => details["entry"]["level"] == "error",
        Some("Network.requestWillBeSent") => {
            // The browser's own controls have their pictures in `data:` addresses.
            let url = details["request"]["url"].as_str().unwrap_or_default();
            details["type"] != "Document" && !url.starts_with("data:")
        }
        _ => false,
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = Value::Null;
        if self.ask("Browser.close", json!({})).is_err() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}
