//! Hooks, as whole processes, fed as Claude Code feeds them.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::corpus::Corpus;
use crate::measure::{Target, median, row, scratch, seconds};
use crate::server::backspool;

/// One conversation.
pub struct Agent {
    store: PathBuf,
    project: PathBuf,
    transcript: File,
    calls: usize,
}

impl Agent {
    pub fn new(store: &Path, project: &Path) -> Result<Self> {
        let transcript = File::create(store.with_extension("jsonl"))?;
        let agent = Self { store: store.into(), project: project.into(), transcript, calls: 0 };
        agent.fire(json!({"hook_event_name": "UserPromptSubmit", "prompt": "Begin"}))?;
        Ok(agent)
    }

    /// The seconds that the hook takes.
    pub fn tool(&mut self, event: &str, name: &str) -> Result<f64> {
        self.calls += 1;
        let (id, response) = (self.calls.to_string(), "A line of output.\n".repeat(50));
        self.fire(json!({"hook_event_name": event, "tool_name": name, "tool_use_id": id, "tool_input": {}, "tool_response": response}))
    }

    fn fire(&self, mut event: Value) -> Result<f64> {
        (event["session_id"], event["cwd"]) = ("bench".into(), json!(self.project));
        event["transcript_path"] = json!(self.store.with_extension("jsonl"));
        let time = seconds(|| {
            let mut hook = backspool(&self.store)?;
            let mut hook =
                hook.args(["hook", "claude"]).env_clear().stdin(Stdio::piped()).spawn()?;
            hook.stdin.take().context("no input")?.write_all(event.to_string().as_bytes())?;
            Ok(hook.wait()?)
        });
        ensure!(!self.store.join("hook-error.json").exists(), "a hook failed");
        time
    }

    fn talk(&mut self, corpus: &mut Corpus, rows: usize) -> Result<()> {
        let rows: String = (0..rows).map(|_| format!("{}\n", corpus.message())).collect();
        Ok(self.transcript.write_all(rows.as_bytes())?)
    }
}

pub fn without_and_with_a_long_transcript(corpus: &mut Corpus) -> Result<()> {
    let folder = scratch()?;
    let project = folder.path().join("project");
    fs::create_dir(&project)?;
    (0..100)
        .try_for_each(|number| fs::write(project.join(number.to_string()), corpus.text(5000)))?;
    let begin = |name: &str| Agent::new(&folder.path().join(name), &project);
    let (mut short, mut long) = (begin("short")?, begin("long")?);
    while long.transcript.metadata()?.len() < 100_000_000 {
        long.talk(corpus, 50)?;
        long.tool("PostToolUse", "Read")?;
    }
    // At its quickest: with no version manager's script in front of it, and no site packages.
    let python =
        Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output()?.stdout;
    let python = String::from_utf8(python)?;
    for (tool, what) in [("Read", "A hook with no snapshot"), ("Bash", "A hook with a snapshot")] {
        let (mut early, mut late, mut peer) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..201 {
            for (agent, times) in [(&mut short, &mut early), (&mut long, &mut late)] {
                agent.talk(corpus, 4)?;
                times.push(agent.tool("PostToolUse", tool)?);
            }
            peer.push(seconds(|| {
                Ok(Command::new(python.trim()).args(["-S", "-c", "import json"]).status()?)
            })?);
        }
        if tool == "Read" {
            row(
                what,
                median(&early),
                "`python3 -S -c \"import json\"`",
                median(&peer),
                Target::AtMost(0.5),
            );
        }
        row(
            &format!("{what}, at 100 MB of transcript"),
            median(&late),
            "at the start",
            median(&early),
            Target::AtMost(1.3),
        );
    }
    Ok(())
}
