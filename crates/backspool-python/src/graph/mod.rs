//! What `BackspoolSaver` calls.

mod codec;
mod memo;
mod shape;
mod unpack;

use std::collections::{BTreeMap, HashMap};

use backspool::CheckpointKey;
use backspool::graph::{
    self, Channel, GraphCheckpoint, Held, NewCheckpoint, PendingWrite, TaskWrites, TranscriptWrite,
    Update,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pub use self::codec::Codec;
use crate::host::{blocking, raise};
use crate::store::Store;

type Object<'py> = Bound<'py, PyAny>;

/// A task's id and path, a channel, and a value.
type Write<'py> = (String, String, String, Object<'py>);

/// A seed, in a tuple that is empty if there is none, and the writes since.
type DeltaHistory<'py> = (Bound<'py, PyTuple>, Vec<Write<'py>>);

/// One thread of a graph's.
#[pyclass(frozen, module = "backspool._native")]
pub struct Graph {
    graph: graph::Graph,
    codec: Py<Codec>,
}

/// One checkpoint. Only its envelope has been read.
#[pyclass(frozen, module = "backspool._native")]
pub struct Entry {
    stored: GraphCheckpoint,
    graph: Py<Graph>,
}

/// What `put` is given, as LangGraph has it.
#[derive(FromPyObject)]
struct Put<'py> {
    namespace: String,
    id: String,
    parent: Option<String>,
    header: Object<'py>,
    metadata: Object<'py>,
    step: Option<u64>,
    run_id: Option<String>,
    versions: Bound<'py, PyDict>,
    new_versions: Object<'py>,
    deltas: Object<'py>,
    values: Bound<'py, PyDict>,
    transcripts: Bound<'py, PyDict>,
}

/// LangGraph's `_TranscriptWrite`.
#[derive(FromPyObject)]
struct GivenTranscript<'py> {
    transcript_id: String,
    base: usize,
    head: usize,
    entries: Vec<GivenEntry<'py>>,
    parent_transcript_id: Option<String>,
    fork_seq: Option<usize>,
}

#[derive(FromPyObject)]
struct GivenEntry<'py> {
    seq: usize,
    message_id: String,
    value: Object<'py>,
}

#[pymethods]
impl Graph {
    #[new]
    fn new(py: Python<'_>, store: &Store, thread: &str, codec: Py<Codec>) -> PyResult<Self> {
        Ok(Self { graph: graph::Graph::new(store.thread(py, thread)?), codec })
    }

    fn put(&self, py: Python<'_>, put: Put<'_>) -> PyResult<()> {
        let codec = self.codec.get();
        let mut new = NewCheckpoint {
            key: key(py, &put.namespace, &put.id)?,
            parent: put.parent.clone(),
            header: codec.dump_whole(&put.header)?,
            metadata: codec.dump_whole(&put.metadata)?,
            step: put.step,
            run_id: put.run_id.clone(),
            channels: self.channels(&put)?,
        };
        while !blocking(py, || self.graph.put(&new))? {
            for (name, channel) in new
                .channels
                .iter_mut()
                .filter(|(_, channel)| matches!(channel.update, Update::Withheld))
            {
                channel.update = self.dump(name, &put.values.as_any().get_item(name)?)?;
            }
        }
        Ok(())
    }

    fn put_writes(
        &self,
        py: Python<'_>,
        at: (String, String),
        task: String,
        path: String,
        writes: Vec<(i64, String, Object<'_>)>,
    ) -> PyResult<()> {
        let dump = |(index, channel, value): (i64, String, Object)| {
            Ok((index, channel, self.codec.get().dump(&value, None)?))
        };
        let (namespace, id) = at;
        let (key, writes) =
            (key(py, &namespace, &id)?, writes.into_iter().map(dump).collect::<PyResult<_>>()?);
        blocking(py, || self.graph.put_writes(&key, &TaskWrites { task, path, writes }))
    }

    fn get(this: &Bound<'_, Self>, namespace: &str, id: Option<&str>) -> PyResult<Option<Entry>> {
        let graph = &this.get().graph;
        Ok(blocking(this.py(), || graph.get(namespace, id))?
            .map(|stored| Entry { stored, graph: this.clone().unbind() }))
    }

    fn keys(
        &self,
        py: Python<'_>,
        namespace: Option<&str>,
        before: Option<&str>,
        limit: Option<usize>,
    ) -> PyResult<Vec<(String, String)>> {
        let keys =
            blocking(py, || self.graph.keys(namespace, before, limit.unwrap_or(usize::MAX)))?;
        Ok(keys.into_iter().map(|key| (key.namespace, key.name)).collect())
    }

    fn transcript<'py>(
        &self,
        py: Python<'py>,
        namespace: &str,
        near: &str,
        id: &str,
        head: usize,
    ) -> PyResult<(Vec<(String, Object<'py>)>, bool)> {
        let near = key(py, namespace, near)?;
        let (entries, has_more) = blocking(py, || self.graph.transcript(&near, id, head))?;
        let (ids, items): (Vec<_>, Vec<_>) =
            entries.into_iter().map(|entry| (entry.message_id, entry.value)).unzip();
        Ok((ids.into_iter().zip(self.codec.get().load_each(py, &items)?).collect(), has_more))
    }

    fn copy_to(&self, py: Python<'_>, target: &Self) -> PyResult<()> {
        blocking(py, || self.graph.copy_to(&target.graph))
    }

    fn keep_latest(&self, py: Python<'_>) -> PyResult<()> {
        blocking(py, || self.graph.keep_latest())
    }

    fn delete_runs(&self, py: Python<'_>, run_ids: Vec<String>) -> PyResult<()> {
        blocking(py, || self.graph.delete_runs(&run_ids))
    }

    fn delete(&self, py: Python<'_>) -> PyResult<()> {
        self.codec.get().forget(self.graph.thread().name());
        blocking(py, || self.graph.delete())
    }
}

impl Graph {
    fn channels(&self, put: &Put) -> PyResult<BTreeMap<String, Channel>> {
        let mut channels = BTreeMap::new();
        for key in put.versions.keys().iter().chain(put.values.keys()) {
            let name: String = key.extract()?;
            if channels.contains_key(&name) {
                continue;
            }
            let (version, is_new) =
                (put.versions.get_item(&key)?, put.new_versions.contains(&key)?);
            let update = match (put.transcripts.get_item(&key)?, put.values.get_item(&key)?) {
                (Some(write), _) => Update::Transcript(self.transcript_write(write.extract()?)?),
                (_, Some(value)) if is_new || version.is_none() => self.dump(&name, &value)?,
                (_, Some(_)) => Update::Withheld,
                (_, None) => Update::Absent,
            };
            let version = version.map(|version| version.to_string()).unwrap_or_default();
            channels.insert(
                name,
                Channel { version, is_new, is_delta: put.deltas.contains(&key)?, update },
            );
        }
        Ok(channels)
    }

    fn dump(&self, channel: &str, value: &Object) -> PyResult<Update> {
        self.codec.get().dump(value, Some((self.graph.thread().name(), channel))).map(Update::Value)
    }

    fn transcript_write(&self, given: GivenTranscript) -> PyResult<TranscriptWrite> {
        let GivenTranscript {
            transcript_id: id,
            base,
            head,
            entries,
            parent_transcript_id,
            fork_seq,
        } = given;
        if parent_transcript_id.is_some() != fork_seq.is_some() {
            return Err(pyo3::exceptions::PyValueError::new_err(format!(
                "transcript {id}: parent_transcript_id and fork_seq go together"
            )));
        }
        let entry = |GivenEntry { seq, message_id, value }| {
            Ok((seq, graph::Entry { message_id, value: self.codec.get().dump_whole(&value)? }))
        };
        Ok(TranscriptWrite {
            id,
            base,
            head,
            entries: entries.into_iter().map(entry).collect::<PyResult<_>>()?,
            fork: parent_transcript_id.zip(fork_seq),
        })
    }
}

#[pymethods]
impl Entry {
    #[getter]
    fn id(&self) -> &str {
        self.stored.id()
    }

    #[getter]
    fn parent(&self) -> Option<&str> {
        self.stored.parent()
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.codec().load_whole(py, self.stored.metadata())
    }

    /// The header, the channels' values and the pending writes. With `will_resume`, the next `put`
    /// is spared serialising what has not changed.
    fn load<'py>(
        &self,
        py: Python<'py>,
        will_resume: bool,
    ) -> PyResult<(Object<'py>, Bound<'py, PyDict>, Vec<Write<'py>>)> {
        let (held, writes) = blocking(py, || Ok((self.stored.values()?, self.stored.writes()?)))?;
        let (values, thread) = (PyDict::new(py), self.graph.get().graph.thread().name());
        for (channel, held) in held {
            values.set_item(
                channel,
                self.held(py, held, will_resume.then_some((thread, channel)))?,
            )?;
        }
        Ok((
            self.codec().load_whole(py, self.stored.header())?,
            values,
            self.load_writes(py, writes)?,
        ))
    }

    fn writes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Write<'py>>> {
        self.load_writes(py, blocking(py, || self.stored.writes())?)
    }

    fn delta_histories<'py>(
        &self,
        py: Python<'py>,
        channels: Vec<String>,
    ) -> PyResult<HashMap<String, DeltaHistory<'py>>> {
        let load = |(channel, history): (String, graph::DeltaHistory)| {
            let seed = history.seed.map(|seed| self.held(py, seed, None)).transpose()?;
            Ok((channel, (PyTuple::new(py, seed)?, self.load_writes(py, history.writes)?)))
        };
        blocking(py, || self.stored.delta_histories(&channels))?.into_iter().map(load).collect()
    }
}

impl Entry {
    fn codec(&self) -> &Codec {
        self.graph.get().codec.get()
    }

    fn held<'py>(
        &self,
        py: Python<'py>,
        held: Held,
        remember_as: Option<(&str, &str)>,
    ) -> PyResult<Object<'py>> {
        match held {
            Held::Value(payload) => self.codec().load(py, payload, remember_as),
            Held::Transcript(id, head) => self.codec().transcript_ref.bind(py).call1((id, head)),
        }
    }

    fn load_writes<'py>(
        &self,
        py: Python<'py>,
        writes: Vec<PendingWrite>,
    ) -> PyResult<Vec<Write<'py>>> {
        let load = |write: PendingWrite| {
            Ok((write.task, write.path, write.channel, self.codec().load(py, write.value, None)?))
        };
        writes.into_iter().map(load).collect()
    }
}

fn key(py: Python<'_>, namespace: &str, id: &str) -> PyResult<CheckpointKey> {
    CheckpointKey::new(namespace, id).map_err(|error| raise(py, &error))
}
