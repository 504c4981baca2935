//! Retention: a policy becomes a plan, which can be shown before it is carried out.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Index, Kind, Thread};
use crate::{Checkpoint, CheckpointId, Error, Result, keys};

/// How many checkpoints one transaction removes, so that writers never wait long.
const REMOVE_AT_ONCE: usize = 2000;

/// Which checkpoints to keep. One is removed only if no rule keeps it.
///
/// The head, the last key of each namespace, what undo needs, and the parents that those kept need are always spared.
/// So, in a run, are the tips of abandoned branches and the last and best of the present one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// Keeps this many of the newest.
    pub keep_last: Option<u32>,
    /// Keeps those that are younger than this.
    pub older_than: Option<SignedDuration>,
    /// Keeps all of a thread that was written to more recently than this.
    pub idle_for: Option<SignedDuration>,
    /// Keeps those whose step is a multiple of this.
    pub keep_every: Option<u64>,
    /// Keeps the best by a metric.
    pub keep_best: Option<Best>,
    /// Lets versions be removed too.
    pub include_versions: bool,
}

/// The best few checkpoints by a metric. NaN ranks worst.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Best {
    /// The metric's name.
    pub metric: String,
    /// Which end is good.
    pub goal: Goal,
    /// How many to keep.
    pub count: u32,
}

/// Which end of a metric is good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    /// The lower the better.
    Min,
    /// The higher the better.
    Max,
}

/// The checkpoints that a policy would remove. Making a plan changes nothing.
pub struct PrunePlan {
    thread: Thread,
    doomed: Vec<CheckpointId>,
    kept: usize,
    /// The newest checkpoint that was judged.
    judged_to: u32,
}

impl Policy {
    /// Whether it has no rule. Such a policy is refused, since it would keep almost nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self { include_versions: self.include_versions, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        let negative =
            [self.older_than, self.idle_for].iter().flatten().any(|age| age.is_negative());
        match (self.is_empty(), negative) {
            (true, _) => Err(Error::invalid("a retention policy needs at least one rule")),
            (_, true) => Err(Error::invalid("an age in a retention policy cannot be negative")),
            _ => Ok(()),
        }
    }

    /// `newer` is how many checkpoints are newer than this one.
    fn keeps(&self, checkpoint: &Checkpoint, newer: usize, now: Timestamp) -> bool {
        let on_the_beat = |(step, every): (u64, u64)| step.is_multiple_of(every);
        checkpoint.version().is_some() && !self.include_versions
            || self.keep_last.is_some_and(|last| newer < last as usize)
            || self.older_than.is_some_and(|age| now.duration_since(checkpoint.created_at()) < age)
            || checkpoint.step().zip(self.keep_every).is_some_and(on_the_beat)
    }
}

impl Best {
    /// The best `count` of those that have the metric, best first. The older wins a tie.
    pub(super) fn rank(
        &self,
        checkpoints: impl Iterator<Item = Result<Checkpoint>>,
    ) -> Result<Vec<CheckpointId>> {
        let sign = if self.goal == Goal::Min { 1.0 } else { -1.0 };
        let mut scored = Vec::new();
        for checkpoint in checkpoints {
            let checkpoint = checkpoint?;
            let cost = checkpoint.metrics().get(&self.metric).map(|value| sign * value);
            scored.extend(cost.map(|cost| (cost, checkpoint.id())));
        }
        scored.sort_by(|(a, older), (b, newer)| {
            a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())).then(older.cmp(newer))
        });
        Ok(scored.into_iter().take(self.count.max(1) as usize).map(|(_, id)| id).collect())
    }
}

impl Thread {
    /// Works out what `policy` would remove, with ages measured from `now`.
    ///
    /// ```
    /// # fn main() -> backspool_store::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// # let thread = backspool_store::Store::open(folder.path())?.thread("t")?;
    /// use backspool_store::{Policy, Timestamp};
    ///
    /// for word in ["a", "b", "c"] {
    ///     thread.commit(|draft| draft.append("log", [word]))?;
    /// }
    /// let policy = Policy { keep_last: Some(1), ..Policy::default() };
    /// let plan = thread.plan_prune(&policy, Timestamp::now())?;
    /// assert_eq!(plan.doomed().len(), 2);
    /// plan.execute()?;
    /// assert_eq!(thread.get("latest")?.slot("log").len(), 3);
    /// # Ok(()) }
    /// ```
    pub fn plan_prune(&self, policy: &Policy, now: Timestamp) -> Result<PrunePlan> {
        policy.check()?;
        let record = self.record()?;
        let mut plan = PrunePlan {
            thread: self.clone(),
            doomed: Vec::new(),
            kept: 0,
            judged_to: record.last_position,
        };
        if policy.idle_for.is_some_and(|idle| now.duration_since(record.info().updated_at) < idle) {
            return Ok(PrunePlan { kept: record.checkpoints as usize, ..plan });
        }
        let history = || self.checkpoints_before(record.last_position + 1);
        let best = policy.keep_best.as_ref().map(|best| best.rank(history())).transpose()?;
        let mut needed: HashSet<CheckpointId> = best.into_iter().flatten().collect();
        if record.kind == Kind::Run {
            needed.extend(self.tips()?);
            for recent in self.line().take(policy.keep_last.unwrap_or(0) as usize) {
                needed.insert(recent?.id());
            }
            if let Some(best) = &policy.keep_best {
                needed.extend(best.rank(self.line())?);
            }
        }
        let index = Index { thread: self, id: record.id };
        let mut namespaces = HashSet::new();
        for key in index
            .keys(None, None, usize::MAX)?
            .iter()
            .filter(|key| namespaces.insert(&key.namespace))
        {
            needed.extend(index.get(key)?.map(|last| last.id()));
        }
        let (mut doomed_keys, mut rescued) = (HashMap::new(), HashSet::new());
        // Newest first, so a child is always judged before the parent that it needs.
        for (newer, checkpoint) in history().enumerate() {
            let checkpoint = checkpoint?;
            let id = checkpoint.id();
            if needed.remove(&id)
                || record.depends_on(id.position)
                || policy.keeps(&checkpoint, newer, now)
            {
                plan.kept += 1;
                needed.extend(checkpoint.parent().filter(|_| checkpoint.record.needs_parent));
                // Readers find a parent by its key, which a newer checkpoint may have been given.
                rescued.extend(checkpoint.key().and_then(|key| doomed_keys.remove(key)));
            } else {
                plan.doomed.push(id);
                if let Some(key) = checkpoint.key().filter(|_| record.has_chains) {
                    doomed_keys.entry(key.clone()).or_insert(id);
                }
            }
        }
        plan.doomed.retain(|id| !rescued.contains(id));
        plan.kept += rescued.len();
        Ok(plan)
    }

    /// The checkpoints that nothing has been built on.
    fn tips(&self) -> Result<Vec<CheckpointId>> {
        let (mut parents, mut tips) = (HashSet::new(), Vec::new());
        for checkpoint in self.checkpoints() {
            let checkpoint = checkpoint?;
            tips.extend(Some(checkpoint.id()).filter(|id| !parents.remove(id)));
            parents.extend(checkpoint.parent());
        }
        Ok(tips)
    }

    /// Stores a policy with the thread, or with `None` forgets it. This removes nothing by itself.
    pub fn set_policy(&self, policy: Option<&Policy>) -> Result<()> {
        policy.map_or(Ok(()), Policy::check)?;
        self.update(|record, _| {
            record.policy = policy.cloned();
            Ok(())
        })
    }
}

impl PrunePlan {
    /// The checkpoints to be removed, newest first.
    pub fn doomed(&self) -> &[CheckpointId] {
        &self.doomed
    }

    /// How many are to be kept.
    pub fn kept(&self) -> usize {
        self.kept
    }

    /// Removes the checkpoints, and returns how many went. [`Store::collect`] frees their space.
    ///
    /// [`Store::collect`]: crate::Store::collect
    pub fn execute(&self) -> Result<usize> {
        let (thread, mut removed) = (&self.thread, 0);
        for ids in self.doomed.chunks(REMOVE_AT_ONCE) {
            removed += thread.update(|record, batch| {
                let needed = self.newly_needed(record)?;
                let ids = ids.iter().filter(|id| id.thread == record.id && !needed.contains(id));
                let rows =
                    thread.partition().catalog().get_each(ids.map(|&id| keys::checkpoint(id)))?;
                let doomed = rows.iter().flatten().map(|row| Checkpoint::decode(thread, row));
                let doomed = doomed.collect::<Result<Vec<_>>>()?;
                thread.remove(record, batch, &doomed)?;
                Ok(doomed.len())
            })?;
        }
        Ok(removed)
    }

    /// A restore since the plan was made may have tied the head to a chain that was doomed.
    fn newly_needed(&self, record: &super::ThreadRecord) -> Result<HashSet<CheckpointId>> {
        let mut needed = HashSet::new();
        for newer in self.thread.checkpoints_after(self.judged_to).take_while(|_| record.has_chains)
        {
            let mut link = Some(newer?);
            while let Some(parent) =
                link.filter(|link| link.record.needs_parent).and_then(|link| link.parent())
                && self.doomed.binary_search_by(|other| parent.cmp(other)).is_ok()
                && needed.insert(parent)
            {
                link = self.thread.checkpoint(parent)?;
            }
        }
        Ok(needed)
    }
}
