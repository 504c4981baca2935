use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RelativePath;
use crate::{Blob, Error, Item, Result};

/// What stood at one path. In JSON, `type` says which.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    /// A regular file.
    File {
        /// Its permission bits.
        mode: u16,
        /// Its bytes.
        #[serde(rename = "size", serialize_with = "size")]
        content: Blob,
    },
    /// A symbolic link.
    Symlink {
        /// What it says, which is never followed.
        #[serde(serialize_with = "escaped")]
        target: PathBuf,
    },
    /// A folder.
    Folder {
        /// Its permission bits.
        mode: u16,
    },
    /// Something was there, and nothing is known of it or of what is beneath it.
    NotCaptured {
        /// Why not.
        reason: Omission,
    },
}

/// Why a path was not captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    /// An ignore rule matches it.
    Ignored,
    /// It is a `.git`, a linked worktree, the store, a folder that has opted out, or a special file.
    Excluded,
    /// It is over the size limit.
    TooLarge,
    /// It could not be read, or is nested too deeply.
    Unreadable,
}

/// An entry's bytes. A file's content is its item's reference.
#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    File(u16),
    Symlink(&'a [u8]),
    Folder(u16),
    NotCaptured(Omission),
}

impl Entry {
    /// Why it was not captured, if it was not.
    pub fn omission(&self) -> Option<Omission> {
        match self {
            Self::NotCaptured { reason } => Some(*reason),
            _ => None,
        }
    }

    /// Whether it is a captured folder.
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub(crate) fn to_item(&self, path: &RelativePath) -> Item {
        let stored = match self {
            Self::File { mode, .. } => Stored::File(*mode),
            Self::Symlink { target } => Stored::Symlink(target.as_os_str().as_bytes()),
            Self::Folder { mode } => Stored::Folder(*mode),
            Self::NotCaptured { reason } => Stored::NotCaptured(*reason),
        };
        let item =
            Item::keyed(path.key(), &postcard::to_stdvec(&stored).expect("an entry serialises"));
        match self {
            Self::File { content, .. } => item.referring_to(*content),
            _ => item,
        }
    }

    pub(crate) fn from_item(item: &Item) -> Result<Self> {
        match (postcard::from_bytes(item.bytes()), item.blobs().next()) {
            (Ok(Stored::File(mode)), Some(content)) => Ok(Self::File { mode, content }),
            (Ok(Stored::Symlink(target)), _) => {
                Ok(Self::Symlink { target: OsStr::from_bytes(target).into() })
            }
            (Ok(Stored::Folder(mode)), _) => Ok(Self::Folder { mode }),
            (Ok(Stored::NotCaptured(reason)), _) => Ok(Self::NotCaptured { reason }),
            _ => Err(Error::invalid("the slot `files` holds something other than a listing")),
        }
    }
}

impl std::fmt::Display for Omission {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Ignored => "ignored",
            Self::Excluded => "a repository, a worktree, the store, opted out or a special file",
            Self::TooLarge => "over the size limit",
            Self::Unreadable => "unreadable",
        })
    }
}

fn size<S: serde::Serializer>(content: &Blob, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(content.size())
}

fn escaped<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&super::path::escape(path))
}
