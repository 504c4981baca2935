//! Threads and checkpoints as the command line and the HTTP API list them.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Checkpoint, CheckpointKey, Error, ErrorKind, Kind, Reason, Result, ThreadInfo, Timestamp,
};

/// A thread, without its contents.
#[derive(Debug, Serialize, ToSchema)]
pub struct ThreadSummary {
    /// Its name.
    pub name: String,
    /// Its owner.
    pub owner: String,
    /// `conversation`, `folder`, `graph`, `run` or `plain`.
    #[schema(value_type = String)]
    pub kind: Kind,
    /// When it was first written.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When it last gained a checkpoint.
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    /// The id of the checkpoint that the next write builds on.
    pub head: Option<String>,
    /// How many checkpoints it has, versions included.
    pub checkpoints: u32,
    /// How many versions it has.
    pub versions: u32,
    /// The number of the active version.
    pub active_version: Option<u32>,
}

/// A checkpoint, without its contents.
#[derive(Debug, Serialize, ToSchema)]
pub struct CheckpointSummary {
    /// Its id, a UUID.
    pub id: String,
    /// Its place in its thread's commit order, from 1.
    pub position: u32,
    /// The id of the checkpoint that it was built on.
    pub parent: Option<String>,
    /// When it was made.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// Why: `version`, `restore`, `undo`, `fork`, or a word for the kind of write.
    pub reason: String,
    /// For a restore, undo or fork, the id of the checkpoint that its state came from.
    pub source: Option<String>,
    /// Its number, if it is a version.
    pub version: Option<u32>,
    /// Its title, if it is a version.
    pub title: Option<String>,
    /// Its description, if it is a version.
    pub description: Option<String>,
    /// Whether it is the active version.
    pub active: bool,
    /// Whether the next write builds on it.
    pub head: bool,
    /// The namespace and name that its writer gave it, as a graph does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub key: Option<CheckpointKey>,
    /// The step that its writer gave it.
    pub step: Option<u64>,
    /// The measurements that its writer gave it.
    pub metrics: BTreeMap<String, f64>,
}

/// Threads by their last activity, and apart from them the damage, so that it hides none of the others.
pub fn newest_threads(
    threads: impl Iterator<Item = Result<ThreadInfo>>,
) -> Result<(Vec<ThreadInfo>, Vec<Error>)> {
    let (mut sound, mut damage) = (Vec::new(), Vec::new());
    for thread in threads {
        match thread {
            Err(error) if error.kind() == ErrorKind::Damaged => damage.push(error),
            thread => sound.push(thread?),
        }
    }
    sound.sort_by_key(|thread| std::cmp::Reverse(thread.updated_at));
    Ok((sound, damage))
}

impl From<&ThreadInfo> for ThreadSummary {
    fn from(info: &ThreadInfo) -> Self {
        Self {
            name: info.name.clone(),
            owner: info.owner.clone(),
            kind: info.kind,
            created_at: info.created_at,
            updated_at: info.updated_at,
            head: info.head.map(|id| id.to_string()),
            checkpoints: info.checkpoints,
            versions: info.versions,
            active_version: info.active_version,
        }
    }
}

impl CheckpointSummary {
    /// `thread` says which version is active, and which checkpoint is the head.
    pub fn new(checkpoint: &Checkpoint, thread: &ThreadInfo) -> Self {
        let version = checkpoint.version();
        let source = match checkpoint.reason() {
            Reason::Fork(source) => Some(*source),
            reason => reason.restoration().and_then(|restoration| restoration.source),
        };
        Self {
            id: checkpoint.id().to_string(),
            position: checkpoint.id().position(),
            parent: checkpoint.parent().map(|id| id.to_string()),
            created_at: checkpoint.created_at(),
            reason: checkpoint.reason().label().to_owned(),
            source: source.map(|id| id.to_string()),
            version: version.map(|version| version.number),
            title: version.map(|version| version.title.clone()),
            description: version.map(|version| version.description.clone()),
            active: version.is_some_and(|version| Some(version.number) == thread.active_version),
            head: thread.head == Some(checkpoint.id()),
            key: checkpoint.key().cloned(),
            step: checkpoint.step(),
            metrics: checkpoint.metrics().clone(),
        }
    }

    /// The summary of a checkpoint, as its thread now stands.
    pub fn of(checkpoint: &Checkpoint) -> Result<Self> {
        Ok(Self::new(checkpoint, &checkpoint.thread().info()?))
    }
}
