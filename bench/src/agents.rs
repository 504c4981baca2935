//! Agents' conversations: steps, context, import and search.

use std::io::{BufWriter, Write};
use std::process::Stdio;

use anyhow::{Result, ensure};
use backspool::conversation::{Conversation, Format, NewMessage, Part, Step, Todo};
use backspool::{Store, Thread};
use serde_json::{Value, json};

use crate::corpus::Corpus;
use crate::measure::{
    Figure, Target, disk_usage, mean, median, peak_memory, row, scratch, seconds,
};
use crate::server::{Server, backspool};

fn step(corpus: &mut Corpus) -> Step {
    Step::completed([Part::text(corpus.text(1000))])
}

/// A conversation with an assistant's message `m`, and some todos.
fn begin(thread: Thread, corpus: &mut Corpus, todos: usize) -> Result<Conversation> {
    let conversation = Conversation::new(thread);
    conversation.add_message(&NewMessage { id: "m".into(), ..NewMessage::new("assistant", "") })?;
    conversation.set_todos(&(0..todos).map(|_| Todo::new(corpus.text(60))).collect::<Vec<_>>())?;
    Ok(conversation)
}

pub fn steps(corpus: &mut Corpus) -> Result<()> {
    let folder = scratch()?;
    let (store, server, http) =
        (Store::open(folder.path())?, Server::start(folder.path())?, ureq::agent());
    for interface in ["library", "HTTP"] {
        let add =
            |conversation: &Conversation, corpus: &mut Corpus, count: usize| -> Result<Vec<f64>> {
                let route =
                    format!("/v1/threads/{}/messages/m/steps", conversation.thread().name());
                let timed = |step: Step| match interface {
                    "library" => seconds(|| Ok(conversation.add_step("m", &step)?)),
                    _ => seconds(|| server.post(&http, &route, &serde_json::to_string(&step)?)),
                };
                (0..count).map(|_| step(corpus)).map(timed).collect()
            };
        let long = begin(store.thread(interface)?, corpus, 10)?;
        add(&long, corpus, 4750)?;
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for round in 0..50 {
            let short = begin(store.thread(&format!("{interface}-{round}"))?, corpus, 10)?;
            early.extend(&add(&short, corpus, 15)?[5..]);
            late.extend(add(&long, corpus, 10)?);
        }
        row(
            &format!("Add step 5,000 of a message ({interface})"),
            mean(&late),
            "step 10",
            mean(&early),
            Target::AtMost(1.3),
        );
    }
    Ok(())
}

pub fn todos(corpus: &mut Corpus) -> Result<()> {
    let steps: Vec<Step> = (0..1000).map(|_| step(corpus)).collect();
    let mut size = |todos: usize| -> Result<Figure> {
        let folder = scratch()?;
        let conversation = begin(Store::open(folder.path())?.thread("t")?, corpus, todos)?;
        steps.iter().try_for_each(|step| conversation.add_step("m", step).map(drop))?;
        drop(conversation);
        disk_usage(folder.path()).map(Figure::Bytes)
    };
    row("1,000 steps with 50 todos", size(50)?, "with none", size(0)?, Target::AtMost(1.05));
    Ok(())
}

pub fn context(corpus: &mut Corpus) -> Result<()> {
    let folder = scratch()?;
    let store = Store::open(folder.path())?;
    let mut time = |before: usize| -> Result<Figure> {
        let conversation = begin(store.thread(&before.to_string())?, corpus, 10)?;
        for exchange in 0..before + 50 {
            (exchange == before)
                .then(|| conversation.compact(&corpus.text(2000), 0))
                .transpose()?;
            conversation.add_message(&NewMessage::new("user", &corpus.text(300)))?;
            conversation.add_message(&NewMessage {
                steps: vec![step(corpus)],
                ..NewMessage::new("assistant", "")
            })?;
        }
        let read = |_| seconds(|| Ok(conversation.transcript()?.context(Format::OpenAi)?));
        Ok(median(&(0..300).map(read).collect::<Result<Vec<_>>>()?))
    };
    row(
        "`context` of 100 messages, after 50,000 compacted",
        time(25_000)?,
        "after 100",
        time(50)?,
        Target::AtMost(1.3),
    );
    Ok(())
}

pub fn import_and_search(corpus: &mut Corpus) -> Result<()> {
    let folder = scratch()?;
    let (export, store) = (folder.path().join("conversations.json"), folder.path().join("store"));
    let (mut file, mut size) = (BufWriter::new(std::fs::File::create(&export)?), 0);
    while size < 500_000_000 {
        let node = |place: usize| {
            let Value::Object(said) = corpus.message() else { unreachable!() };
            let content = json!({"content_type": "text", "parts": [said["content"]]});
            let message =
                json!({"author": {"role": said["role"]}, "content": content, "create_time": place});
            (
                place.to_string(),
                json!({"parent": place.wrapping_sub(1).to_string(), "message": message}),
            )
        };
        let mapping: Value = (0..[4, 20, 60, 400][size % 4]).map(node).collect();
        let text =
            json!({"id": size.to_string(), "title": "A chat", "mapping": mapping}).to_string();
        write!(file, "{}{text}", if size == 0 { "[" } else { "," })?;
        size += text.len();
    }
    write!(file, "]").and_then(|()| file.flush())?;
    let (memory, time) = peak_memory(backspool(&store)?.arg("import").arg(&export))?;
    row(
        &format!("Memory to import 500 MB, in {time}"),
        memory,
        "the target",
        Figure::Bytes(200_000_000),
        Target::AtMost(1.0),
    );

    // The same text, in blocks like the store's, and already in memory.
    let (opened, mut blocks) = (Store::open(&store)?, Vec::new());
    for info in opened.threads() {
        let text = opened.thread(&info?.name)?.get("latest")?.slot("messages").bytes()?;
        blocks.extend(
            text.chunks(64 << 10)
                .map(|block| zstd::bulk::compress(block, 4))
                .collect::<Result<Vec<_>, _>>()?,
        );
    }
    let decompress = |share: &[Vec<u8>]| {
        let mut zstd = zstd::bulk::Decompressor::new()?;
        share.iter().try_for_each(|block| {
            zstd.decompress(block, 64 << 10).map(|text| drop(std::hint::black_box(text)))
        })
    };
    let (mut searches, mut floors) = (Vec::new(), Vec::new());
    for _ in 0..7 {
        searches.push(seconds(|| {
            ensure!(
                backspool(&store)?
                    .args(["search", "--all-threads", "dangling ref"])
                    .stdout(Stdio::null())
                    .status()?
                    .success()
            );
            Ok(())
        })?);
        let shares =
            blocks.chunks(blocks.len().div_ceil(std::thread::available_parallelism()?.get()));
        floors.push(seconds(|| {
            std::thread::scope(|scope| {
                shares.for_each(|share| {
                    drop(scope.spawn(move || decompress(share).expect("it was compressed")))
                })
            });
            Ok(())
        })?);
    }
    row(
        "`search` all of that",
        median(&searches),
        "decompressing it on every core",
        median(&floors),
        Target::AtMost(1.5),
    );
    Ok(())
}
