use std::hash::{Hash, Hasher};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Item;
use super::log::{Log, Tables};
use super::tree::{Nodes, Root};
use crate::id::Scope;
use crate::partition::Partition;
use crate::{CheckpointId, Error, Result};

/// Where a sequence's items are stored. It is small, however many items there are.
///
/// Equal values hold equal items. Unequal ones may too, if they were written separately.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Value {
    pub(crate) form: Form,
    #[serde(skip)]
    pub(crate) origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Form {
    Log(Log),
    Tree(Root),
}

/// The checkpoint that a value was read from. A commit that uses the value demands that this
/// checkpoint still exists, and so knows that the items do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub scope: Scope,
    pub checkpoint: CheckpointId,
}

impl Value {
    /// Some of the items of a list. Fails for one that is kept as a tree.
    pub fn slice(&self, range: Range<usize>) -> Result<Self> {
        let Form::Log(log) = &self.form else {
            return Err(Error::invalid("a tree cannot be sliced"));
        };
        Ok(Self { form: Form::Log(log.slice(range.start as u64..range.end as u64)), ..*self })
    }

    pub(crate) fn len(&self) -> u64 {
        match &self.form {
            Form::Log(log) => log.len(),
            Form::Tree(root) => root.count,
        }
    }

    pub(crate) fn tree(&self) -> Option<Root> {
        match self.form {
            Form::Log(_) => None,
            Form::Tree(root) => Some(root),
        }
    }

    /// The items in `wanted`, as they are stored.
    pub(crate) fn read(&self, partition: &Partition, wanted: Range<u64>) -> Result<Vec<Item>> {
        match &self.form {
            Form::Log(log) => {
                let mut tables = Tables::new(partition);
                if wanted == (0..log.len()) {
                    tables.load_all(log)?;
                }
                tables.read(log.slice(wanted))
            }
            Form::Tree(root) => Nodes::new(partition).read(*root, wanted),
        }
    }
}

impl Default for Form {
    fn default() -> Self {
        Self::Log(Log::default())
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.form == other.form
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.form.hash(state);
    }
}
