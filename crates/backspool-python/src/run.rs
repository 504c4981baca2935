//! What `backspool.Run` calls.

use std::cell::RefCell;
use std::collections::BTreeMap;

use backspool::training::{self, SavedState, State, Tensor, TensorInfo};
use backspool::{Best, Error, ErrorKind, Policy, Result, Selector};
use parking_lot::ReentrantMutex;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::buffers::Buffers;
use crate::host::{blocking, blocking_json, parse, raise};
use crate::store::Store;
use crate::values::Encoder;

/// A tensor's names, its [`TensorInfo`] as JSON, and its buffers.
type GivenTensor<'py> = (Vec<String>, String, Vec<Bound<'py, PyAny>>);

#[pyclass(frozen, module = "backspool._native")]
pub struct Run {
    /// Reentrant, so that a signal's handler which calls it in mid-call gets an error, not a hang.
    run: std::mem::ManuallyDrop<ReentrantMutex<RefCell<training::Run>>>,
    #[pyo3(get)]
    process: u32,
}

#[pyclass(frozen, module = "backspool._native")]
pub struct Saved(SavedState);

/// The JSON of a whole state.
#[pyfunction]
pub fn encode<'py>(
    state: &Bound<'py, PyAny>,
    special: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(state.py(), &Encoder::new(special).whole(state)?))
}

#[pyclass(frozen, module = "backspool._native")]
pub struct Shard(training::Shard);

#[pymethods]
impl Shard {
    #[new]
    fn new(py: Python<'_>, store: &Store, tensors: Vec<GivenTensor<'_>>) -> PyResult<Self> {
        let buffers = Buffers::of(tensors.iter().map(|(.., parts)| parts))?;
        let (owner, state) = (store.owner(py)?, state_of(py, tensors, &buffers)?);
        blocking(py, || training::Shard::write(&owner, &state)).map(Self)
    }

    fn receipt(&self) -> &[u8] {
        self.0.receipt()
    }
}

fn state_of<'b>(
    py: Python<'_>,
    tensors: Vec<GivenTensor<'_>>,
    buffers: &'b Buffers,
) -> PyResult<State<'b>> {
    let mut state = State::default();
    for ((names, info, _), parts) in tensors.into_iter().zip(buffers.readable()) {
        let info: TensorInfo = parse(&info).map_err(|error| raise(py, &error))?;
        let mut tensor = Tensor { names, info, parts: parts.clone() };
        tensor.info.genomes.is_some().then(|| tensor.set_genomes(parts));
        state.tensors.push(tensor);
    }
    Ok(state)
}

impl Run {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut training::Run) -> Result<T> + Send,
    ) -> PyResult<T> {
        let reentered = |_| {
            Error::new(
                ErrorKind::Busy,
                "a signal's handler called the run in the middle of another call",
            )
        };
        blocking(py, || work(&mut *self.run.lock().try_borrow_mut().map_err(reentered)?))
    }
}

impl Drop for Run {
    /// A forked child has no background save to wait for, and no claim to give up.
    #[allow(unsafe_code, reason = "the field is dropped only in the process that made it")]
    fn drop(&mut self) {
        if self.process == std::process::id() {
            // SAFETY: this is its last use.
            unsafe { std::mem::ManuallyDrop::drop(&mut self.run) }
        }
    }
}

#[pymethods]
impl Run {
    #[new]
    fn new(
        py: Python<'_>,
        store: &Store,
        name: &str,
        keep: (Option<u32>, Option<u64>),
        best: Option<(String, String, u32)>,
        restart: bool,
    ) -> PyResult<Self> {
        let best = best
            .map(|(metric, goal, count)| {
                Ok(Best { metric, goal: parse(&format!("{goal:?}"))?, count })
            })
            .transpose();
        let (keep_last, keep_every) = keep;
        let mut run = training::Run::new(store.thread(py, name)?);
        run.retain(Policy {
            keep_last,
            keep_every,
            keep_best: best.map_err(|error| raise(py, &error))?,
            ..Policy::default()
        });
        restart.then(|| run.allow_restart());
        Ok(Self {
            run: std::mem::ManuallyDrop::new(ReentrantMutex::new(run.into())),
            process: std::process::id(),
        })
    }

    fn save(
        &self,
        py: Python<'_>,
        step: u64,
        json: Vec<u8>,
        tensors: Vec<GivenTensor<'_>>,
        metrics_and_shards: (BTreeMap<String, f64>, Vec<Vec<u8>>),
        wait: bool,
    ) -> PyResult<()> {
        let (metrics, shards) = metrics_and_shards;
        let buffers = Buffers::of(tensors.iter().map(|(.., parts)| parts))?;
        let state = State { json, metrics, shards, ..state_of(py, tensors, &buffers)? };
        self.with(py, |run| {
            if wait { run.save(step, &state) } else { run.save_in_background(step, &state) }
        })
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, training::Run::wait)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, training::Run::close)
    }

    fn steps(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        self.with(py, training::Run::steps)
    }

    fn best(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.with(py, |run| Ok(run.best()?.and_then(|best| best.step())))
    }

    /// The id and step of the checkpoint that the next save continues from.
    fn base(&self, py: Python<'_>) -> PyResult<Option<(String, Option<u64>)>> {
        self.with(py, |run| Ok(run.base()?.map(|base| (base.id().to_string(), base.step()))))
    }

    fn find(&self, py: Python<'_>, selector: Option<&str>) -> PyResult<Option<Saved>> {
        self.with(py, |run| {
            Ok(run.find(selector.map(str::parse::<Selector>).transpose()?.as_ref())?.map(Saved))
        })
    }

    fn resume_from(&self, py: Python<'_>, saved: &Saved) -> PyResult<()> {
        self.with(py, |run| run.wait().map(|()| run.resume_from(&saved.0)))
    }

    fn remove(&self, py: Python<'_>, id: &str) -> PyResult<()> {
        self.with(py, |run| run.remove(id.parse()?))
    }
}

#[pymethods]
impl Saved {
    fn json<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &blocking(py, || self.0.json())?))
    }

    fn tensors<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        blocking_json(py, || {
            Ok(self.0.tensors().map(|(name, info, _)| (name, info)).collect::<BTreeMap<_, _>>())
        })
    }

    fn id(&self) -> String {
        self.0.checkpoint().id().to_string()
    }

    fn are_equal(&self, one: &str, other: &str) -> bool {
        self.0.are_equal(one, other)
    }

    fn read_into(
        &self,
        py: Python<'_>,
        wanted: Vec<(String, Vec<Bound<'_, PyAny>>)>,
    ) -> PyResult<()> {
        let mut buffers = Buffers::of(wanted.iter().map(|(_, parts)| parts))?;
        let places =
            wanted.iter().map(|(name, _)| name.as_str()).zip(buffers.writable()?).collect();
        blocking(py, || self.0.read_into(places))
    }
}
