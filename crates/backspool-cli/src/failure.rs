use std::io;
use std::process::ExitCode;

use backspool::ErrorKind;

use crate::output::{BOLD, RED, safe};

pub type Outcome<T = ()> = Result<T, Failure>;

/// Why a command stopped, and what its user can do about it.
pub struct Failure {
    message: String,
    hint: Option<String>,
    status: u8,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, status: 1 }
    }

    /// The command line itself is wrong.
    pub fn usage(message: impl Into<String>) -> Self {
        Self { status: 2, ..Self::new(message) }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn report(self) -> ExitCode {
        if self.status != 0 {
            anstream::eprintln!("{RED}{BOLD}error:{BOLD:#} {}", safe(&self.message));
            self.hint.inspect(|hint| anstream::eprintln!("{BOLD}hint:{BOLD:#} {}", safe(hint)));
        }
        self.status.into()
    }
}

impl From<backspool::Error> for Failure {
    fn from(error: backspool::Error) -> Self {
        let hint = match error.kind() {
            ErrorKind::Busy => "the store is in use or out of reach; try again",
            ErrorKind::Full => {
                "free some disk space; `backspool prune` and `backspool gc` may help"
            }
            ErrorKind::Damaged => "`backspool verify` lists what is affected",
            _ => return Self::new(error.to_string()),
        };
        Self::new(error.to_string()).hint(hint)
    }
}

impl From<io::Error> for Failure {
    /// A reader that stops reading, as `head` does, is no failure.
    fn from(error: io::Error) -> Self {
        Self {
            status: (error.kind() != io::ErrorKind::BrokenPipe).into(),
            ..Self::new(error.to_string())
        }
    }
}
