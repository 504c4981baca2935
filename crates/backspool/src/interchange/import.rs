use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::branches::{Stored, Tree};
use super::values::{self, MAX_CONVERSATION};
use super::{chatgpt, claude, messages, native};
use crate::Progress;
use crate::{Error, ErrorKind, Json, Owner, Result};

/// Chats compress about tenfold. Far more is the mark of a zip bomb.
const MAX_EXPANSION: u64 = 100;

/// The most JSON objects in one conversation. Each takes far more memory than its text may.
const MAX_OBJECTS: usize = 2_000_000;

/// Imports ChatGPT and Claude.ai exports, OpenAI-style messages, and Backspool's own JSON Lines.
///
/// It holds one conversation in memory at a time. Importing the same thing again adds nothing, and
/// a later export adds only what is new.
pub struct Importer {
    owner: Owner,
    name: Option<String>,
    progress: Progress,
    report: ImportReport,
}

/// What has been imported so far.
#[derive(Debug, Default, Serialize)]
pub struct ImportReport {
    /// The threads that were made or added to.
    pub imported: Vec<String>,
    /// How many conversations were there already.
    pub unchanged: usize,
    /// Those among `imported` whose head stayed where it was.
    pub set_aside: Vec<SetAside>,
    /// What could not be read.
    pub unreadable: Vec<Unreadable>,
}

/// A conversation that was stored as a version only, since its thread holds other or later work.
#[derive(Debug, Serialize)]
pub struct SetAside {
    /// The thread's name.
    pub thread: String,
    /// The version's number.
    pub version: u32,
}

/// A conversation, or the rest of a file, that could not be read.
#[derive(Debug, Serialize)]
pub struct Unreadable {
    /// The file, the place in it, and the conversation's title if it has one.
    pub name: String,
    /// Why not.
    pub cause: String,
}

/// Enough of a value to tell what it is.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Probe<'a> {
    backspool: Json,
    title: Json,
    name: Json,
    role: Json,
    current_node: Json,
    create_time: Json,
    #[serde(borrow)]
    mapping: Option<&'a RawValue>,
    #[serde(borrow)]
    chat_messages: Option<&'a RawValue>,
    #[serde(borrow)]
    messages: Option<&'a RawValue>,
}

impl Importer {
    /// With a `name`, the first conversation goes to that thread, and any other is refused.
    pub fn new(owner: Owner, name: Option<String>) -> Self {
        Self { owner, name, progress: Progress::default(), report: ImportReport::default() }
    }

    /// Counts conversations as files, and the bytes read.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// What it did.
    pub fn finish(self) -> ImportReport {
        self.report
    }

    /// Imports a zip, JSON or JSON Lines file. It fails only if the store does: whatever cannot be
    /// read goes in the report, and the rest is kept.
    pub fn import(&mut self, path: &Path) -> Result<()> {
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) => self.import_from(&name, BufReader::new(file)),
            Err(error) => self.skip(name, &error),
        }
    }

    /// [`import`](Self::import), for a file that is open already.
    pub fn import_from(&mut self, name: &str, mut file: impl BufRead + Seek) -> Result<()> {
        match file.fill_buf().map(|start| start.starts_with(b"PK")) {
            Ok(true) => self.import_zip(name, file),
            Ok(false) => self.import_json(name, file),
            Err(error) => self.skip(name.to_owned(), &error),
        }
    }

    fn import_zip(&mut self, name: &str, file: impl Read + Seek) -> Result<()> {
        let mut archive = match zip::ZipArchive::new(file) {
            Ok(archive) => archive,
            Err(error) => return self.skip(name.to_owned(), &error),
        };
        let base_name = |entry: &str| entry.rsplit(['/', '\\']).next().unwrap_or("").to_lowercase();
        let mut entries: Vec<String> = archive.file_names().flatten().map(String::from).collect();
        entries.retain(|entry| {
            !base_name(entry).starts_with('.')
                && [".json", ".jsonl"].iter().any(|end| base_name(entry).ends_with(end))
        });
        // An export has other JSON too, about the account.
        if entries.iter().any(|entry| base_name(entry).starts_with("conversations")) {
            entries.retain(|entry| base_name(entry).starts_with("conversations"));
        }
        if entries.is_empty() {
            return self.skip(name.to_owned(), &"it has no JSON file in it");
        }
        entries.iter().try_for_each(|entry| match archive.by_name(entry) {
            Ok(content) if content.size() > content.compressed_size().saturating_mul(MAX_EXPANSION).max(32 << 20) => {
                self.skip(format!("{name}/{entry}"), &format!("it unpacks to over {MAX_EXPANSION} times its size; if it is sound, unzip it first"))
            }
            Ok(content) => {
                let declared = content.size();
                self.import_json(&format!("{name}/{entry}"), content.take(declared + 1))
            }
            Err(error) => self.skip(format!("{name}/{entry}"), &error),
        })
    }

    fn import_json(&mut self, name: &str, source: impl Read) -> Result<()> {
        let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_lines = [".jsonl", ".ndjson"].iter().any(|end| name.to_lowercase().ends_with(end));
        let (mut loose, mut loose_bytes, mut values) = (Vec::new(), 0, 0);
        values::read(source, is_lines, &self.progress.clone(), &mut |place, value| {
            values += 1;
            let probe: Probe = value
                .as_ref()
                .ok()
                .filter(|text| text.starts_with('{'))
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default();
            let title = Some(&probe.title)
                .filter(|title| !title.is_null())
                .unwrap_or(&probe.name)
                .decode::<String>();
            let outcome =
                value.map_err(Error::invalid).and_then(|text| match probe.role.is_absent() {
                    true => self.import_value(
                        text,
                        &probe,
                        title.as_deref().unwrap_or(&stem),
                        values == 1,
                    ),
                    false if loose_bytes > MAX_CONVERSATION || loose.len() >= MAX_OBJECTS => {
                        Err(Error::invalid("the conversation is over the size limit"))
                    }
                    false => {
                        loose_bytes += text.len();
                        text.parse().map(|message| loose.push(message))
                    }
                });
            self.excuse(
                format!(
                    "{name}, {place}{}",
                    title.map(|title| format!(" ({title})")).unwrap_or_default()
                ),
                outcome,
            )
        })?;
        match values {
            0 => self.skip(name.to_owned(), &"it is empty"),
            _ if loose.is_empty() => Ok(()),
            _ => {
                let outcome = self.store(&Tree::linear(&stem, loose, true));
                self.excuse(name.to_owned(), outcome)
            }
        }
    }

    /// The first value of a file may be all of it, and so a conversation that grows.
    fn import_value(
        &mut self,
        text: &str,
        probe: &Probe,
        title: &str,
        is_first: bool,
    ) -> Result<()> {
        if memchr::memchr_iter(b'{', text.as_bytes()).count() > MAX_OBJECTS {
            return Err(Error::invalid(format!("it has over {MAX_OBJECTS} objects")));
        }
        let linear =
            || messages::read(text).map(|messages| Tree::linear(title, messages, is_first));
        let tree = match probe {
            _ if !probe.backspool.is_absent() => {
                let outcome = native::import(&self.owner, text, self.take_name()?.as_deref())?;
                return self.count(outcome);
            }
            Probe { messages: Some(_), mapping: None, .. } => linear()?,
            Probe { chat_messages: Some(_), .. } => claude::read(text)?,
            _ if probe.mapping.is_some()
                || !probe.current_node.is_absent()
                || !probe.create_time.is_absent() =>
            {
                chatgpt::read(text)?
            }
            _ if text.starts_with('[') => linear()?,
            _ => return Err(Error::invalid("it is neither a conversation nor a message")),
        };
        self.store(&tree)
    }

    fn store(&mut self, tree: &Tree) -> Result<()> {
        let Stored { thread, is_changed, set_aside } =
            tree.store(&self.owner, self.take_name()?.as_deref())?;
        let set_aside = set_aside.map(|version| SetAside { thread: thread.clone(), version });
        self.report.set_aside.extend(set_aside);
        self.count(is_changed.then_some(thread))
    }

    fn take_name(&self) -> Result<Option<String>> {
        match self.name.is_some() && self.report.imported.len() + self.report.unchanged > 0 {
            true => {
                Err(Error::invalid("only one conversation can go to the thread that was named"))
            }
            false => Ok(self.name.clone()),
        }
    }

    /// `thread` is `None` if nothing was new.
    fn count(&mut self, thread: Option<String>) -> Result<()> {
        self.progress.add(1, 0);
        self.report.unchanged += usize::from(thread.is_none());
        self.report.imported.extend(thread);
        Ok(())
    }

    /// Reports a fault of the input, and passes on one of the store.
    fn excuse(&mut self, name: String, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Conflict) => {
                self.skip(name, &error)
            }
            outcome => outcome,
        }
    }

    fn skip(&mut self, name: String, cause: &impl ToString) -> Result<()> {
        /// Past this, the input is hardly an export.
        const MOST: usize = 10_000;
        self.report.unreadable.push(Unreadable { name, cause: cause.to_string() });
        match self.report.unreadable.len() {
            ..MOST => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                format!("gave up after {MOST} entries that could not be read"),
            )),
        }
    }
}
