//! Times Backspool beside its peers in one run, and prints rows of Markdown. `scripts/bench` runs it.

mod agents;
mod conversations;
mod corpus;
mod engine;
mod folders;
mod hooks;
mod measure;
mod objects;
mod server;

use anyhow::Result;

use crate::corpus::Corpus;

type Benchmark = fn(&mut Corpus) -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("engine/append", engine::append),
    ("engine/edit", engine::edit),
    ("engine/edited-read", engine::edited_read),
    ("engine/size", engine::size),
    ("engine/history", engine::history),
    ("conversations/versions", conversations::versions),
    ("conversations/save", conversations::save),
    ("conversations/clients", conversations::clients),
    ("agents/steps", agents::steps),
    ("agents/todos", agents::todos),
    ("agents/context", agents::context),
    ("agents/import", agents::import_and_search),
    ("hooks", hooks::without_and_with_a_long_transcript),
    ("objects", objects::beside_the_plain_client),
    ("folders/small", folders::small),
    ("folders/medium", folders::medium),
    ("folders/large", folders::large),
    ("folders/big-files", folders::big_files),
];

/// Arguments pick benchmarks by the start of their names.
fn main() -> Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    for (name, benchmark) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|prefix| name.starts_with(prefix)) {
            benchmark(&mut Corpus::load()?)?;
        }
    }
    Ok(())
}
