use std::fmt::{self, Display};
use std::str::FromStr;

use super::{Best, Kind, Thread};
use crate::{Checkpoint, CheckpointId, Error, Result};

/// A way to name one of a thread's checkpoints: what the command line and the API call a REF.
///
/// ```
/// use backspool_store::Selector;
///
/// assert_eq!("v3".parse::<Selector>().unwrap(), Selector::Version(3));
/// assert_eq!("step:500".parse::<Selector>().unwrap(), Selector::Step(500));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// `v3` or `3`.
    Version(u32),
    /// `latest`: the head.
    Latest,
    /// `best`: by the metric of the thread's stored policy.
    Best,
    /// `step:N`: the head's ancestor that has that step, or else the newest that does.
    Step(u64),
    /// An id, or at least its first eight characters.
    Id(String),
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let word = text.trim().to_ascii_lowercase();
        let is_id = word.len() >= 8 && word.bytes().all(|c| c.is_ascii_hexdigit() || c == b'-');
        if let Ok(number) = word.strip_prefix('v').unwrap_or(&word).parse() {
            return Ok(Self::Version(number));
        }
        match (word.as_str(), word.strip_prefix("step:").map(str::parse)) {
            ("latest", _) => Ok(Self::Latest),
            ("best", _) => Ok(Self::Best),
            (_, Some(Ok(step))) => Ok(Self::Step(step)),
            _ if is_id => Ok(Self::Id(word)),
            _ => Err(Error::invalid(format!(
                "{text:?} names no checkpoint: use a version (v3), latest, best, step:N, or at \
                 least eight characters of an id"
            ))),
        }
    }
}

impl Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(number) => write!(formatter, "version {number}"),
            Self::Latest => write!(formatter, "present state, only versions"),
            Self::Best => write!(formatter, "checkpoint with a metric that its policy ranks"),
            Self::Step(step) => write!(formatter, "step {step}"),
            Self::Id(id) => write!(formatter, "checkpoint {id}"),
        }
    }
}

impl Thread {
    /// The checkpoint that a REF names, such as `"v3"` or `"latest"`: see [`Selector`].
    pub fn get(&self, selector: &str) -> Result<Checkpoint> {
        self.select(&selector.parse()?)
    }

    /// The best checkpoint by a metric: in a run, of the [line](Self::line) that is being trained.
    pub fn best(&self, best: &Best) -> Result<Option<Checkpoint>> {
        let is_a_run = self.load()?.is_some_and(|(record, _)| record.kind == Kind::Run);
        let ranked =
            if is_a_run { best.rank(self.line())? } else { best.rank(self.checkpoints())? };
        ranked.first().map_or(Ok(None), |&id| self.checkpoint(id))
    }

    /// The checkpoint that `selector` names.
    pub fn select(&self, selector: &Selector) -> Result<Checkpoint> {
        let record = self.record()?;
        let found = match selector {
            Selector::Version(number) => self.version_in(&record, *number)?,
            Selector::Latest => self.head_of(&record),
            Selector::Best => record
                .policy
                .and_then(|policy| policy.keep_best)
                .map_or(Ok(None), |best| self.best(&best))?,
            Selector::Step(step) => {
                let other_step = |found: &Checkpoint| found.step() != Some(*step);
                self.line()
                    .chain(self.checkpoints())
                    .find(|found| !found.as_ref().is_ok_and(other_step))
                    .transpose()?
            }
            Selector::Id(prefix) => {
                let short = prefix.get(..8).and_then(|short| u32::from_str_radix(short, 16).ok());
                let id = short.map(|short| CheckpointId::from_short(record.id, short));
                let id = id.filter(|id| id.to_string().starts_with(prefix));
                id.map_or(Ok(None), |id| self.checkpoint(id))?
            }
        };
        found.ok_or_else(|| Error::not_found(format!("thread {:?} has no {selector}", self.name)))
    }
}
