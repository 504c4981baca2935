//! Going back to just before a prompt: the files that the conversation changed, and the chat.

mod attribution;
mod chat;
mod history;
mod neighbours;
mod turns;

use backspool::Result;
use backspool::folder::{Obstacle, RestoreOptions, Restored};

pub use self::chat::Resumable;
pub use self::history::{History, Prompt};
pub use self::turns::Turn;

/// What to rewind, and how.
#[derive(Clone, Copy, Debug, Default)]
pub struct RewindOptions {
    /// Leaves the chat alone.
    pub files_only: bool,
    /// Leaves the files alone.
    pub chat_only: bool,
    /// Also reverts paths that are in doubt, or that someone else changed too.
    pub include_conflicts: bool,
    /// Goes ahead even if git is on another branch now.
    pub force: bool,
    /// Only works out what would change.
    pub dry_run: bool,
}

/// What a rewind did, or in a dry run would do.
#[derive(Default)]
pub struct Rewound {
    /// What became of the files. It is a restore of the folder's thread, so undo takes it back.
    pub files: Restored,
    /// What the conversation changed that no snapshot holds.
    pub not_rewound: Vec<Obstacle>,
    /// Why the files were left alone, if the prompt has no snapshot.
    pub no_snapshot: Option<String>,
    /// The conversation to go on with.
    pub chat: Option<Resumable>,
}

impl History {
    /// Reverts what the conversation has changed since just before `prompt`, and forks the chat
    /// from there. The client's own transcript is not touched.
    pub fn rewind(&self, prompt: &Prompt, options: RewindOptions) -> Result<Rewound> {
        let RewindOptions { force, dry_run, .. } = options;
        let folder = self.session.folder()?;
        // Whatever can fail in the chat is found out before any file changes.
        let cut =
            (!options.files_only && !dry_run).then(|| chat::Cut::find(self, prompt)).transpose()?;
        let mut rewound = Rewound::default();
        match &self.marks[prompt.index].mark.no_snapshot {
            _ if options.chat_only => {}
            Some(cause) => rewound.no_snapshot = Some(cause.clone()),
            None => {
                let mut reversals;
                (reversals, rewound.not_rewound) =
                    attribution::reversals(&folder, &self.marks[prompt.index..])?;
                for reversal in reversals.values_mut().filter(|_| options.include_conflicts) {
                    (reversal.expected, reversal.doubt) = (None, None);
                }
                let options = RestoreOptions { force, dry_run, ..RestoreOptions::default() };
                rewound.files = folder.revert(&prompt.checkpoint, &reversals, &options)?;
            }
        }
        // After a failure the same rewind must be possible again, so the chat stays where it is.
        let cut = cut.filter(|_| rewound.files.obstacles.is_empty());
        rewound.chat = cut.map(|cut| cut.revive(&folder)).transpose()?;
        Ok(rewound)
    }
}
