//! What a checkpoint's metadata says of the hook that made it. Rewinding works from these alone.

use std::path::PathBuf;

use backspool::folder::Snapshot;
use backspool::{Checkpoint, Draft, Result, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    /// When the hook began. The files were read between then and the checkpoint's own time.
    pub began: Timestamp,
    pub moment: Moment,
    /// Why there is no snapshot, at a moment that calls for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_snapshot: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    Prompt {
        anchor: Option<String>,
    },
    /// Of a call that can change files.
    Begin {
        call: String,
        /// The only paths that it changes, if it is an edit tool.
        edits: Option<Vec<PathBuf>>,
    },
    End {
        call: String,
    },
    /// The turn is over. It has no snapshot.
    Reply,
}

#[derive(Serialize, Deserialize)]
struct Metadata<M, F> {
    agent: M,
    #[serde(flatten)]
    folder: F,
}

impl Mark {
    pub fn of(checkpoint: &Checkpoint) -> Option<Self> {
        checkpoint.metadata().ok()?.map(|metadata: Metadata<Self, ()>| metadata.agent)
    }

    pub fn store(&self, draft: &mut Draft, snapshot: Option<&Snapshot>) -> Result<()> {
        draft.set_metadata(&Metadata { agent: self, folder: snapshot.map(Snapshot::metadata) })
    }

    pub fn has_snapshot(&self) -> bool {
        self.moment.calls_for_snapshot() && self.no_snapshot.is_none()
    }
}

impl Moment {
    pub fn calls_for_snapshot(&self) -> bool {
        !matches!(self, Self::Reply)
    }
}
