use std::fmt::{self, Display};
use std::io;
use std::path::Path;

/// A result whose error is Backspool's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, sorted by what the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The thing named is not there, or belongs to another owner. Name another.
    NotFound,
    /// The request is malformed or past a limit. Change it.
    Invalid,
    /// The store is not in the state that the request needs. Look again, then decide.
    Conflict,
    /// The head is not the one that the write [demanded](crate::Thread::if_head). Read it again.
    Stale,
    /// A collection removed something that an upload had counted on. Write the content again.
    Overtaken,
    /// Other writers held the store for too long. Try again.
    Busy,
    /// The disk is full. Free some space, then try again.
    Full,
    /// Stored bytes are missing or fail their checksum. Verify the store.
    Damaged,
    /// This program cannot use the store safely. Upgrade it, or move the store.
    Unsupported,
    /// The host [asked](crate::process::on_interrupt) for the work to stop.
    Interrupted,
    /// The operating system refused. The message has its reason.
    Io,
}

/// A failure, with a message for people. Messages never quote stored content.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// An error of kind [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An error of kind [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error of kind [`ErrorKind::Conflict`].
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// An error of kind [`ErrorKind::Damaged`].
    pub fn damaged(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    /// Describes a failed file operation as "cannot `verb` `path`: reason".
    pub fn io(verb: &str, path: &Path, source: impl Into<io::Error>) -> Self {
        Self::from(source.into()).context(format_args!("cannot {verb} {}", path.display()))
    }

    /// Says what the error affects, in front of its message.
    pub fn context(self, context: impl Display) -> Self {
        Self::new(self.kind, format!("{context}: {}", self.message))
    }

    /// What the caller should do next.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let full = matches!(source.kind(), StorageFull | QuotaExceeded | FileTooLarge);
        Self::new(if full { ErrorKind::Full } else { ErrorKind::Io }, source.to_string())
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Sorts a result three ways: a value, damage that the caller can work around, or a real failure.
pub(crate) fn tolerate_damage<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind != ErrorKind::Damaged => Err(error),
        other => Ok(other),
    }
}
