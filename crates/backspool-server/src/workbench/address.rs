//! The URL of a view of a thread.

use backspool::{Checkpoint, DEFAULT_OWNER};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Address {
    /// The thread's name.
    pub name: String,
    /// Its owner.
    pub user_id: Option<String>,
    /// The checkpoint to preview, as a REF. The default is the present state.
    pub at: Option<String>,
    /// What the middle of the page shows.
    #[param(inline)]
    pub tab: Option<Tab>,
    /// The file or folder to show.
    pub path: Option<String>,
    /// The name after which a long folder goes on.
    pub after: Option<String>,
    /// Lists the checkpoints below this position.
    pub below: Option<u32>,
    /// Lists the versions below this number.
    pub versions_below: Option<u32>,
    /// Shows the messages before this index.
    pub until: Option<usize>,
    /// Shows every step of the message at this index.
    pub whole: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tab {
    Write,
    Preview,
    AgainstNow,
    Changes,
    Turn,
    Files,
    Values,
    Metrics,
    Context,
    Details,
}

impl Address {
    pub fn of(owner: &str, name: &str) -> Self {
        let user_id = (owner != DEFAULT_OWNER).then(|| owner.to_owned());
        Self { name: name.to_owned(), user_id, ..Self::default() }
    }

    pub fn url(&self) -> String {
        format!("/thread?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut changed = self.clone();
        change(&mut changed);
        changed.url()
    }

    /// The same view of another checkpoint, or with `None` of the present.
    pub fn moved_to(&self, checkpoint: Option<&Checkpoint>) -> Self {
        let at = checkpoint.map(|checkpoint| checkpoint.id().short());
        let tab = self.tab.filter(|_| at.is_some() && self.at.is_some());
        Self { at, tab, until: None, ..self.clone() }
    }
}

impl Tab {
    pub fn label(self) -> &'static str {
        match self {
            Self::Write => "Write",
            Self::Preview => "Preview",
            Self::AgainstNow => "Against now",
            Self::Changes => "What changed",
            Self::Turn => "Changed files",
            Self::Files => "Files",
            Self::Values => "Values",
            Self::Metrics => "Metrics",
            Self::Context => "Model’s context",
            Self::Details => "Details",
        }
    }
}
