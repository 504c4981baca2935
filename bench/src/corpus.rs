//! Real English: the paragraphs of the books that come with the Rust toolchain.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::{Value, json};

pub struct Corpus {
    text: String,
    next: usize,
    messages: u64,
    pub random: fastrand::Rng,
}

pub fn sysroot() -> Result<PathBuf> {
    let printed = Command::new("rustc").args(["--print", "sysroot"]).output()?.stdout;
    Ok(String::from_utf8(printed)?.trim().into())
}

impl Corpus {
    pub fn load() -> Result<Self> {
        let sysroot = sysroot()?;
        let (paragraph, tag) = (Regex::new(r"(?s)<p>(.*?)</p>")?, Regex::new("<[^>]*>")?);
        let mut text = String::new();
        for book in ["book", "nomicon", "embedded-book", "cargo", "reference"] {
            let page = sysroot.join(format!("share/doc/rust/html/{book}/print.html"));
            let html =
                std::fs::read_to_string(page).context("run `rustup component add rust-docs`")?;
            for found in paragraph.captures_iter(&html) {
                text += &tag.replace_all(&found[1], "").replace('\n', " ");
                text += "\n\n";
            }
        }
        Ok(Self { text, next: 0, messages: 0, random: fastrand::Rng::with_seed(1) })
    }

    /// The next `len` bytes or so. The books start again after about two megabytes.
    pub fn text(&mut self, len: usize) -> String {
        if self.next + len > self.text.len() {
            self.next = self.text.floor_char_boundary(self.random.usize(..1000));
        }
        let start = self.next;
        self.next = self.text.floor_char_boundary(start + len);
        self.text[start..self.next].to_owned()
    }

    /// A chat message of about 1 kB.
    pub fn message(&mut self) -> Value {
        self.messages += 1;
        let (number, len) = (self.messages, self.random.usize(500..1350));
        json!({
            "id": format!("msg-{number}"),
            "role": if number % 2 == 1 { "user" } else { "assistant" },
            "content": self.text(len),
            "timestamp": 1_800_000_000_000 + number * 7919,
        })
    }
}
