//! Whether hooks are working. A hook tells the agent of no failure, so the last one is kept here.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use backspool::{Location, Owner, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Client, session};

/// On this host, and not in its catalog, which may be the very thing that failed.
const FILE: &str = "hook-error.json";

/// A hook that failed.
#[derive(Debug, Serialize, Deserialize)]
pub struct HookError {
    /// When.
    pub at: Timestamp,
    /// Why.
    pub message: String,
}

/// Keeps `message` as the last error, if the disk allows.
pub fn note_error(store: &Location, message: &str) {
    let Some(folder) = store.local_folder() else { return };
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok();
    let error =
        serde_json::to_vec(&HookError { at: Timestamp::now(), message: message.to_owned() });
    let file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(folder.join(FILE));
    file.and_then(|mut file| file.write_all(&error?)).ok();
}

/// The last error that a hook met.
pub fn last_error(store: &Location) -> Option<HookError> {
    serde_json::from_slice(&std::fs::read(store.local_folder()?.join(FILE)).ok()?).ok()
}

/// When a conversation of the client's was last written to, in any folder.
pub fn last_recorded(owner: &Owner, client: Client) -> Option<Timestamp> {
    let (middle, readable) = (format!(":{client}:"), session::named(owner, "/").flatten());
    readable.filter(|info| info.name.contains(&middle)).map(|info| info.updated_at).max()
}
