//! One trainer's handle on a run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use memmap2::MmapMut;

use super::State;
use super::saved::{self, SavedState};
use super::staging::Staged;
use crate::{
    Checkpoint, CheckpointId, Claim, Error, ErrorKind, Kind, Policy, Result, Selector, Thread,
    Timestamp, process,
};

/// A training run. Anyone may read it, and the first save makes this handle its only writer.
///
/// Each save continues from the checkpoint that was last saved or [resumed](Self::resume_from).
/// Dropping it waits for a save that is under way.
pub struct Run {
    thread: Thread,
    policy: Option<Policy>,
    may_restart: bool,
    base: Option<Checkpoint>,
    claim: Option<Claim>,
    pending: Option<Receiver<(Saved, MmapMut)>>,
    spare: Option<MmapMut>,
    unswept: Arc<AtomicU64>,
}

/// The new checkpoint if it is durable, and then how the whole job ended.
type Saved = (Option<Checkpoint>, Result<()>);

/// All that a save needs, so that another thread can do it.
struct Job {
    thread: Thread,
    step: u64,
    base: Option<Checkpoint>,
    policy: Option<Policy>,
    /// About how many bytes retention has let go of since it last freed any.
    unswept: Arc<AtomicU64>,
}

impl Run {
    /// The first save creates the thread. If it is of another kind, every call fails.
    pub fn new(thread: Thread) -> Self {
        let thread = thread.of_kind(Kind::Run);
        Self {
            thread,
            policy: None,
            may_restart: false,
            base: None,
            claim: None,
            pending: None,
            spare: None,
            unswept: Arc::default(),
        }
    }

    /// Stores `policy` with the run, and applies it once each new checkpoint is durable. It never
    /// removes the latest checkpoint, the best, or the tip of an abandoned branch.
    pub fn retain(&mut self, policy: Policy) {
        self.policy = Some(policy).filter(|policy| !policy.is_empty());
    }

    /// Lets a save begin afresh in a run that has checkpoints. Those become an abandoned branch.
    pub fn allow_restart(&mut self) {
        self.may_restart = true;
    }

    /// Its history.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// Returns once the state is durable. It is not copied, and must not change meanwhile.
    pub fn save(&mut self, step: u64, state: &State) -> Result<()> {
        let saved = self.begin(step, state)?.run(state);
        self.take_in(saved)
    }

    /// Waits for the last save, copies the state and returns. A failure is reported by the next call.
    pub fn save_in_background(&mut self, step: u64, state: &State) -> Result<()> {
        let job = self.begin(step, state)?;
        let (staged, (done, pending)) = (Staged::copy(state, self.spare.take())?, channel());
        std::thread::Builder::new().name("backspool save".into()).spawn(move || {
            let saved = job.run(&staged.state());
            done.send((saved, staged.buffer)).ok();
        })?;
        self.pending = Some(pending);
        Ok(())
    }

    /// Returns once the last save is durable, or with its failure.
    pub fn wait(&mut self) -> Result<()> {
        while let Some(pending) = &self.pending {
            match pending.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => process::check_interrupt()?,
                ended => {
                    self.pending = None;
                    let (saved, buffer) = ended
                        .map_err(|_| Error::new(ErrorKind::Io, "a background save panicked"))?;
                    self.spare = Some(buffer);
                    return self.take_in(saved);
                }
            }
        }
        Ok(())
    }

    /// [`wait`](Self::wait), and then gives up its memory and lets another writer in.
    pub fn close(&mut self) -> Result<()> {
        let waited = self.wait();
        if self.pending.is_none() {
            (self.claim, self.spare) = (None, None);
        }
        waited
    }

    /// The checkpoint that `selector` names, or with none the latest. `None` if the run is empty.
    pub fn find(&mut self, selector: Option<&Selector>) -> Result<Option<SavedState>> {
        self.wait()?;
        let found =
            match selector {
                Some(Selector::Best) => Some(self.best()?.ok_or_else(|| {
                    Error::not_found("no checkpoint has the metric of `keep_best`")
                })?),
                Some(selector) => Some(self.thread.select(selector)?),
                None => self.thread.head()?,
            };
        found
            .map(|found| SavedState::at(&found).map_err(|error| saved::explain(&found, error)))
            .transpose()
    }

    /// Makes the next save continue from a state that has been loaded.
    pub fn resume_from(&mut self, loaded: &SavedState) {
        self.base = Some(loaded.checkpoint().clone());
    }

    /// The checkpoint that the next save continues from.
    pub fn base(&mut self) -> Result<Option<&Checkpoint>> {
        self.wait().map(|()| self.base.as_ref())
    }

    /// The steps of the branch that is being trained, in ascending order.
    pub fn steps(&mut self) -> Result<Vec<u64>> {
        self.wait()?;
        let mut steps: Vec<u64> = self
            .thread
            .line()
            .filter_map(|found| found.map(|found| found.step()).transpose())
            .collect::<Result<_>>()?;
        steps.reverse();
        Ok(steps)
    }

    /// The best checkpoint of that branch, by this handle's policy or else the stored one.
    pub fn best(&mut self) -> Result<Option<Checkpoint>> {
        self.wait()?;
        let stored = self
            .thread
            .exists()?
            .then(|| self.thread.info())
            .transpose()?
            .and_then(|info| info.policy);
        let best = self
            .policy
            .clone()
            .and_then(|policy| policy.keep_best)
            .or(stored.and_then(|policy| policy.keep_best));
        best.map_or(Ok(None), |best| self.thread.best(&best))
    }

    /// Deletes one checkpoint, whatever the policy says, and frees its space.
    pub fn remove(&mut self, id: CheckpointId) -> Result<()> {
        self.wait()?;
        self.thread.remove_where(|checkpoint| checkpoint.id() == id)?;
        if self.base.as_ref().is_some_and(|base| base.id() == id) {
            self.base = self.thread.head()?;
        }
        free_space(&self.thread)
    }

    fn begin(&mut self, step: u64, state: &State) -> Result<Job> {
        self.wait()?;
        state.check()?;
        let claim = self
            .claim
            .take()
            .map_or_else(|| self.thread.claim(), |held| held.check().map(|()| held))?;
        if self.base.is_none() && !self.may_restart && self.thread.head()?.is_some() {
            let name = self.thread.name();
            return Err(Error::conflict(format!(
                "run {name:?} has checkpoints, and none was loaded: load one to resume, or pass restart=True"
            )));
        }
        self.claim = Some(claim);
        Ok(Job {
            thread: self.thread.clone(),
            step,
            base: self.base.clone(),
            policy: self.policy.clone(),
            unswept: Arc::clone(&self.unswept),
        })
    }

    fn take_in(&mut self, (checkpoint, result): Saved) -> Result<()> {
        self.base = checkpoint.or(self.base.take());
        result
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // Nobody is left to return it to, and a lost checkpoint must not go unheard of.
        if let Err(error) = self.close() {
            eprintln!("backspool: {error}");
        }
    }
}

impl Job {
    fn run(self, state: &State) -> Saved {
        let place = |draft: &mut crate::Draft| {
            draft.set_step(self.step);
            draft.branch_from(self.parent()?.as_ref())
        };
        let step = self.step;
        match saved::commit(&self.thread, state, place) {
            Ok(checkpoint) => (
                Some(checkpoint.clone()),
                self.apply_policy(&checkpoint).map_err(|error| {
                    error.context(format_args!(
                        "step {step} was saved, but removing old ones failed"
                    ))
                }),
            ),
            Err(error) => (None, Err(error.context(format_args!("step {step} was not saved")))),
        }
    }

    /// The base, or if the step has gone back, its nearest ancestor that is not ahead.
    fn parent(&self) -> Result<Option<Checkpoint>> {
        let mut next = self.base.as_ref().map(Checkpoint::id);
        while let Some(found) = next.map(|id| self.thread.owner().find(id)).transpose()?.flatten() {
            if found.step().is_none_or(|step| step <= self.step) {
                return Ok(Some(found));
            }
            next = found.parent();
        }
        Ok(None)
    }

    fn apply_policy(&self, newest: &Checkpoint) -> Result<()> {
        let Some(policy) = &self.policy else { return Ok(()) };
        if self.thread.info()?.policy.as_ref() != Some(policy) {
            self.thread.set_policy(Some(policy))?;
        }
        // Were the metric misspelt, the best would go with the rest.
        if let Some(best) = &policy.keep_best
            && self.thread.best(best)?.is_none()
        {
            return Ok(());
        }
        let removed = self.thread.plan_prune(policy, Timestamp::now())?.execute()? as u64;
        if removed == 0 {
            return Ok(());
        }
        // A sweep reads the whole catalog, so in a large one it waits until there is as much to gain.
        let tensors: u64 = SavedState::at(newest)?.tensors().map(|(.., size)| size).sum();
        let gain = removed * (tensors + newest.slot(super::slot::STATE).bytes()?.len() as u64);
        if self.unswept.fetch_add(gain, Relaxed) + gain
            < self.thread.owner().store().catalog_size()?
        {
            return Ok(());
        }
        self.unswept.store(0, Relaxed);
        free_space(&self.thread)
    }
}

/// Damage elsewhere in the store stops this, as does a cloned catalog, and must not stop training.
pub(super) fn free_space(thread: &Thread) -> Result<()> {
    thread.owner().store().sweep().or_else(|error| {
        if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Conflict) {
            Ok(())
        } else {
            Err(error)
        }
    })
}
