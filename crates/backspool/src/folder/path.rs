use std::ffi::OsStr;
use std::fmt::{self, Display, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::{Error, Result};

/// A path within a folder, of any bytes that a file name may have. The empty path is the folder.
///
/// Its names are joined by NUL, which no name contains and which sorts lowest. So in a listing,
/// a folder is followed at once by all that is in it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelativePath(Vec<u8>);

impl RelativePath {
    /// Fails for a path that is absolute, or that leads out of the folder.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let outside = || Error::invalid(format!("{} is outside the folder", path.display()));
        path.components().try_fold(Self::default(), |so_far, component| match component {
            Component::Normal(name) if !name.as_bytes().contains(&0) => {
                Ok(so_far.join(name.as_bytes()))
            }
            Component::CurDir => Ok(so_far),
            Component::ParentDir if !so_far.is_root() => Ok(so_far.split().0),
            _ => Err(outside()),
        })
    }

    /// The path with slashes.
    pub fn to_path_buf(&self) -> PathBuf {
        std::ffi::OsString::from_vec(self.slashed()).into()
    }

    /// Whether `other` is this path, or is beneath it.
    pub fn covers(&self, other: &Self) -> bool {
        self.is_root()
            || other.0.strip_prefix(&self.0[..]).is_some_and(|rest| matches!(rest, [] | [0, ..]))
    }

    pub(crate) fn from_key(key: &[u8]) -> Self {
        Self(key.to_vec())
    }

    pub(crate) fn key(&self) -> &[u8] {
        &self.0
    }

    /// The first key after all that this path covers.
    pub(crate) fn end_key(&self) -> Vec<u8> {
        [&self.0[..], &[1]].concat()
    }

    pub(crate) fn slashed(&self) -> Vec<u8> {
        self.0.iter().map(|&byte| if byte == 0 { b'/' } else { byte }).collect()
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn join(&self, name: &[u8]) -> Self {
        Self(if self.is_root() { name.to_vec() } else { [&self.0, &[0][..], name].concat() })
    }

    /// Its folder, and its last name.
    pub(crate) fn split(&self) -> (Self, &[u8]) {
        match memchr::memrchr(0, &self.0) {
            Some(at) => (Self::from_key(&self.0[..at]), &self.0[at + 1..]),
            None => (Self::default(), &self.0),
        }
    }

    /// Itself, and then each folder above it but the root.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |path| Some(path.split().0))
            .take_while(|path| !path.is_root())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == 0).skip(self.is_root().into())
    }

    /// A listing comes from a store, and may say anything.
    pub(crate) fn is_safe_to_write(&self) -> bool {
        let is_git = |name: &[u8]| {
            name == b".git" || cfg!(target_os = "macos") && name.eq_ignore_ascii_case(b".git")
        };
        let is_plain = |name: &[u8]| {
            !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !is_git(name)
        };
        !self.is_root() && self.names().all(is_plain)
    }
}

/// Spells a path as printable text: a backslash is doubled, and each byte of a control character or
/// of bad UTF-8 becomes `\xNN`.
pub(crate) fn escape(path: &Path) -> String {
    let mut text = String::new();
    let hex = |text: &mut String, bytes: &[u8]| {
        bytes.iter().for_each(|byte| write!(text, "\\x{byte:02x}").unwrap_or(()));
    };
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\\' => text.push_str("\\\\"),
                _ if c.is_control() => hex(&mut text, c.to_string().as_bytes()),
                _ => text.push(c),
            }
        }
        hex(&mut text, chunk.invalid());
    }
    text
}

pub(crate) fn unescape(text: &str) -> Option<PathBuf> {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        rest = match rest {
            [] => return Some(OsStr::from_bytes(&bytes).into()),
            [b'\\', b'x', high, low, rest @ ..] => {
                bytes.extend(hex::decode([*high, *low]).ok()?);
                rest
            }
            [b'\\', byte @ b'\\', rest @ ..] | [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
        };
    }
}

/// Reads what `Display` writes.
impl std::str::FromStr for RelativePath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(
            unescape(text).ok_or_else(|| Error::invalid(format!("{text:?} has a bad escape")))?,
        )
    }
}

impl Display for RelativePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&escape(&self.to_path_buf()))
    }
}

impl fmt::Debug for RelativePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl Serialize for RelativePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_survives_being_spelled_as_text() {
        let path = Path::new(OsStr::from_bytes(b"/caf\xc3\xa9 \\x41\\\xff\n\xc2\x9b"));
        assert_eq!(escape(path), r"/café \\x41\\\xff\x0a\xc2\x9b");
        assert_eq!(unescape(&escape(path)).unwrap(), path);
    }
}
