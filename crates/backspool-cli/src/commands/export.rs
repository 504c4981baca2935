use std::path::PathBuf;

use backspool::interchange::{write_json_line, write_markdown};
use backspool::training::FileFormat;
use backspool::{Kind, Selector};

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The checkpoint [default: latest]
    #[arg(value_name = "REF", conflicts_with = "all_threads")]
    checkpoint: Option<Selector>,
    /// The format [default: jsonl with --json or a FILE that ends so, else markdown]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this new file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Export every conversation of the user's
    #[arg(long)]
    all_threads: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For people
    #[value(alias = "md")]
    Markdown,
    /// A conversation a line, which `import` takes back unchanged
    Jsonl,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let ending =
            self.output.as_ref().and_then(|path| Some(path.extension()?.to_ascii_lowercase()));
        let is_json =
            out.json || ending.is_some_and(|ending| ending == "jsonl" || ending == "json");
        let format = self.format.unwrap_or(if is_json { Format::Jsonl } else { Format::Markdown });
        let mut states = Vec::new();
        for thread in cli.threads(self.all_threads)? {
            let info = thread.info()?;
            match info.kind {
                Kind::Conversation if self.all_threads && info.head.is_none() => {
                    states.extend(thread.versions().next().transpose()?)
                }
                Kind::Conversation => states.push(
                    cli.select(&thread, self.checkpoint.as_ref().unwrap_or(&Selector::Latest))?,
                ),
                _ if self.all_threads => {}
                Kind::Run => {
                    let named =
                        self.output.as_ref().and_then(|path| Some((path, FileFormat::of(path)?)));
                    let (path, format) = named.ok_or(Failure::usage("a run is exported with -o FILE.safetensors, or -o FILE.bin for MessagePack"))?;
                    return Ok(format.export(
                        &cli.select(
                            &thread,
                            self.checkpoint.as_ref().unwrap_or(&Selector::Latest),
                        )?,
                        path,
                    )?);
                }
                kind => {
                    return Err(Failure::new(format!(
                        "only conversations and runs are exported, and this is a {kind}"
                    ))
                    .hint("`restore REF --to DIR` writes a folder's files"));
                }
            }
        }
        let create = |path: &PathBuf| {
            std::fs::File::create_new(path)
                .map_err(|error| backspool::Error::io("create", path, error))
        };
        let mut file = self.output.as_ref().map(create).transpose()?;
        for state in &states {
            let mut text = Vec::new();
            match format {
                Format::Markdown => write_markdown(state, &mut text)?,
                Format::Jsonl => write_json_line(state, &mut text)?,
            }
            match &mut file {
                Some(file) => std::io::Write::write_all(file, &text)?,
                None => out.content(&text)?,
            }
        }
        Ok(file.map_or(Ok(()), |file| file.sync_all())?)
    }
}
