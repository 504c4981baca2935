use backspool::compare::{baseline, compare};
use backspool::contents::Contents;
use backspool::state::{self, Field};
use backspool::summary::CheckpointSummary;
use backspool::{Checkpoint, Error, Kind, Policy, Result, SignedDuration, Timestamp};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use crate::host::{blocking, blocking_json, exception};
use crate::store::Store;
use crate::values::Encoder;

type Json<'py> = PyResult<Bound<'py, PyBytes>>;

/// The history of a thread of any kind, and the state of a plain one.
#[pyclass(frozen, module = "backspool._native")]
pub struct Thread {
    store: Py<Store>,
    name: String,
}

impl Thread {
    pub fn handle(&self, py: Python<'_>) -> PyResult<backspool::Thread> {
        self.store.get().thread(py, &self.name)
    }
}

#[pymethods]
impl Thread {
    #[new]
    fn new(py: Python<'_>, store: Py<Store>, name: String) -> PyResult<Self> {
        store.get().thread(py, &name)?;
        Ok(Self { store, name })
    }

    fn exists(&self, py: Python<'_>) -> PyResult<bool> {
        let thread = self.handle(py)?;
        blocking(py, || thread.exists())
    }

    fn save<'py>(
        &self,
        state: &Bound<'py, PyDict>,
        special: Bound<'py, PyAny>,
        version: Option<(String, String)>,
    ) -> Json<'py> {
        let (py, mut encoder, mut fields) = (state.py(), Encoder::new(special), Vec::new());
        for (name, value) in state.copy()? {
            let text = |value: &Bound<PyAny>| {
                value.cast_exact::<PyString>().ok()?.to_str().ok().map(str::to_owned)
            };
            let key = text(&name).ok_or_else(|| {
                exception(
                    py,
                    "UnstorableError",
                    format!("a state's names are strings, and {name:?} is not one"),
                )
            })?;
            let field = match (text(&value), value.cast_exact::<PyList>()) {
                (Some(text), _) => Field::Text(text),
                (_, Ok(list)) => Field::List(encoder.items(&name, list)?),
                _ => Field::Whole(encoder.member(&name, &value)?),
            };
            fields.push((key, field));
        }
        let thread = self.handle(py)?.of_kind(Kind::Plain);
        let save = |draft: &mut backspool::Draft| {
            state::write(draft, &fields)?;
            version
                .as_ref()
                .map_or(Ok(()), |(title, description)| draft.make_version(title, description))
        };
        blocking_json(py, || CheckpointSummary::of(&thread.commit(save)?))
    }

    fn save_version<'py>(&self, py: Python<'py>, title: &str, description: &str) -> Json<'py> {
        let thread = self.handle(py)?;
        blocking_json(py, || CheckpointSummary::of(&thread.save_version(title, description)?))
    }

    /// The state as JSON, and whether it is a plain one, whose values are tagged.
    fn load<'py>(
        &self,
        py: Python<'py>,
        selector: Option<&str>,
    ) -> PyResult<Option<(Bound<'py, PyBytes>, bool)>> {
        let thread = self.handle(py)?;
        let read = |checkpoint: Option<&Checkpoint>| checkpoint.map(state_json).transpose();
        let loaded = blocking(py, || {
            selector.map_or_else(
                || thread.read_head(read),
                |selector| read(Some(&thread.get(selector)?)),
            )
        })?;
        Ok(loaded.map(|(json, is_plain)| (PyBytes::new(py, &json), is_plain)))
    }

    fn log<'py>(&self, py: Python<'py>, all: bool, limit: Option<usize>) -> Json<'py> {
        let thread = self.handle(py)?;
        blocking_json(py, || {
            if !thread.exists()? {
                return Ok(Vec::new());
            }
            let info = thread.info()?;
            let listed: Box<dyn Iterator<Item = _>> = if all || info.versions == 0 {
                Box::new(thread.checkpoints())
            } else {
                Box::new(thread.versions())
            };
            listed
                .take(limit.unwrap_or(usize::MAX))
                .map(|found| Ok(CheckpointSummary::new(&found?, &info)))
                .collect()
        })
    }

    fn diff<'py>(&self, py: Python<'py>, old: Option<&str>, new: &str) -> Json<'py> {
        let thread = self.handle(py)?;
        blocking_json(py, || {
            let old = old.map_or_else(|| baseline(&thread), |old| thread.get(old))?;
            compare(thread.info()?.kind, &old, &thread.get(new)?)
        })
    }

    fn restore<'py>(&self, py: Python<'py>, selector: &str) -> Json<'py> {
        let thread = self.handle(py)?;
        blocking_json(py, || {
            CheckpointSummary::of(&not_a_folder(&thread)?.restore(&thread.get(selector)?)?)
        })
    }

    fn undo<'py>(&self, py: Python<'py>) -> Json<'py> {
        let thread = self.handle(py)?;
        blocking_json(py, || CheckpointSummary::of(&not_a_folder(&thread)?.undo()?))
    }

    fn fork(&self, py: Python<'_>, selector: &str, name: &str) -> PyResult<()> {
        let thread = self.handle(py)?;
        blocking(py, || thread.fork(&thread.get(selector)?, name).map(drop))
    }

    fn prune(
        &self,
        py: Python<'_>,
        keep_last: Option<u32>,
        older_than: Option<f64>,
        include_versions: bool,
    ) -> PyResult<usize> {
        let thread = self.handle(py)?;
        blocking(py, || {
            let older_than = older_than
                .map(SignedDuration::try_from_secs_f64)
                .transpose()
                .map_err(|error| Error::invalid(error.to_string()))?;
            thread
                .plan_prune(
                    &Policy { keep_last, older_than, include_versions, ..Policy::default() },
                    Timestamp::now(),
                )?
                .execute()
        })
    }

    fn delete_version(&self, py: Python<'_>, selector: &str) -> PyResult<()> {
        let thread = self.handle(py)?;
        blocking(py, || thread.delete_version(&thread.get(selector)?))
    }

    fn delete(&self, py: Python<'_>) -> PyResult<()> {
        let thread = self.handle(py)?;
        blocking(py, || thread.delete())
    }
}

fn state_json(checkpoint: &Checkpoint) -> Result<(Vec<u8>, bool)> {
    let Some(fields) = state::read(checkpoint)? else {
        let contents = Contents::read_all(checkpoint.thread().info()?.kind, Some(checkpoint))?;
        return Ok((backspool::Json::of(&contents).as_str().into(), false));
    };
    let pair = |(name, field): &(String, Field)| {
        [b"[", backspool::Json::of(name).as_str().as_bytes(), b",", &field.to_json(), b"]"].concat()
    };
    Ok(([&b"["[..], &fields.iter().map(pair).collect::<Vec<_>>().join(&b','), b"]"].concat(), true))
}

/// Moving only its head would look like a restore, and leave the files as they are.
fn not_a_folder(thread: &backspool::Thread) -> Result<&backspool::Thread> {
    match thread.info()?.kind {
        Kind::Folder => Err(Error::invalid("a folder is restored by the `backspool` command")),
        _ => Ok(thread),
    }
}
