//! The real `backspool serve`, with default settings, on a scratch store.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

pub struct Server {
    process: Child,
    url: String,
    authorization: String,
}

/// The binary that was built beside this one.
pub fn backspool(store: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("backspool"));
    command.arg("--store").arg(store);
    Ok(command)
}

impl Server {
    pub fn start(store: &Path) -> Result<Self> {
        let token = String::from_utf8(backspool(store)?.arg("token").output()?.stdout)?;
        let mut serve = backspool(store)?;
        serve
            .args(["serve", "--json", "--listen", "0"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = serve.spawn()?;
        let mut line = String::new();
        BufReader::new(process.stdout.take().context("no output")?).read_line(&mut line)?;
        let url =
            serde_json::from_str::<Value>(&line)?["url"].as_str().context("no URL")?.to_owned();
        Ok(Self { process, url, authorization: format!("Bearer {}", token.trim()) })
    }

    pub fn post(&self, client: &ureq::Agent, path: &str, body: &str) -> Result<String> {
        let request =
            client.post(format!("{}{path}", self.url)).header("authorization", &self.authorization);
        Ok(request.send(body)?.body_mut().read_to_string()?)
    }
}

impl Drop for Server {
    /// Stops it gracefully, so that its store is closed.
    fn drop(&mut self) {
        Command::new("kill").arg(self.process.id().to_string()).status().ok();
        self.process.wait().ok();
    }
}
