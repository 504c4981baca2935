//! A state in a checkpoint: writing it there, and reading it back.

use indexmap::IndexMap;

use super::slot::{STATE, TENSORS};
use super::{State, TensorInfo, layout, shard};
use crate::{Blob, Checkpoint, Draft, Error, ErrorKind, Item, Piece, Result, Thread, Upload, json};

/// A run's checkpoint. Its tensors are read only when asked for.
pub struct SavedState {
    checkpoint: Checkpoint,
    pub(super) tensors: IndexMap<String, (TensorInfo, Blob)>,
}

/// Makes `state` the whole of a new checkpoint. `place` says where that belongs.
pub(super) fn commit(
    thread: &Thread,
    state: &State,
    place: impl Fn(&mut Draft) -> Result<()>,
) -> Result<Checkpoint> {
    let attempt = || {
        let upload = thread.owner().upload();
        let mut items = write_tensors(&upload, state)?;
        for receipt in &state.shards {
            items.extend(shard::take_over(&upload, receipt)?);
        }
        thread.commit_upload(upload, |draft| {
            place(draft)?;
            draft.clear_all()?;
            // Spliced, not matched: sharing an old item would share its chunks, even ones found damaged.
            draft.splice(TENSORS, .., items.iter().cloned())?;
            draft.set_bytes(STATE, &state.json)?;
            state
                .lists
                .iter()
                .try_for_each(|(slot, items)| draft.set(slot, items.iter().cloned()))?;
            state.metrics.iter().try_for_each(|(name, &value)| draft.set_metric(name, value))
        })
    };
    std::iter::repeat_with(attempt)
        .take(3)
        .find(|result| !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Overtaken))
        .unwrap_or_else(attempt)
}

/// An item for each name of each tensor.
pub(super) fn write_tensors(upload: &Upload, state: &State) -> Result<Vec<Item>> {
    let float_width = |tensor: &super::Tensor<'_>| {
        tensor.info.float_width().filter(|_| tensor.info.genomes.is_none())
    };
    let blobs: Vec<Vec<Piece>> = (state.tensors.iter())
        .map(|tensor| {
            layout::cut(&tensor.info, tensor.parts.clone())
                .into_iter()
                .map(|parts| Piece { parts, float_width: float_width(tensor) })
                .collect()
        })
        .collect();
    let mut items = Vec::new();
    for (tensor, blob) in state.tensors.iter().zip(upload.write_pieces(&blobs)?) {
        let info = json::write(&tensor.info)?;
        items.extend(
            tensor.names.iter().map(|name| Item::keyed(name.as_bytes(), &info).referring_to(blob)),
        );
    }
    Ok(items)
}

impl SavedState {
    /// Reads the list of its tensors.
    pub fn at(checkpoint: &Checkpoint) -> Result<Self> {
        let entry = |item: &Item| {
            let blob = item
                .blobs()
                .next()
                .ok_or_else(|| Error::invalid(format!("{checkpoint} is not of a training run")))?;
            Ok((String::from_utf8_lossy(item.key()).into_owned(), (json::read(item)?, blob)))
        };
        let tensors =
            checkpoint.slot(TENSORS).read(..)?.iter().map(entry).collect::<Result<_>>()?;
        Ok(Self { checkpoint: checkpoint.clone(), tensors })
    }

    /// The checkpoint, which has its step and metrics.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// The JSON around the tensors.
    pub fn json(&self) -> Result<Vec<u8>> {
        self.checkpoint.slot(STATE).bytes().map_err(|error| explain(&self.checkpoint, error))
    }

    /// Each tensor's name, what it is, and its size in bytes.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &TensorInfo, u64)> {
        self.tensors.iter().map(|(name, (info, blob))| (&**name, info, blob.size()))
    }

    /// Whether two of its tensors have the same bytes. Neither is read.
    pub fn are_equal(&self, one: &str, other: &str) -> bool {
        let content = |name| self.tensors.get(name).map(|(_, blob)| blob);
        content(one) == content(other)
    }

    /// A tensor's parts: one, or for a population one a genome.
    pub fn read(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let (info, blob) = self.entry(name)?;
        let lens: Vec<usize> = if info.genomes.is_some() {
            info.genome_lens().collect()
        } else {
            vec![blob.size() as usize]
        };
        let mut parts: Vec<Vec<u8>> = lens.into_iter().map(|len| vec![0; len]).collect();
        self.read_into(vec![(name, parts.iter_mut().map(|part| &mut part[..]).collect())])?;
        Ok(parts)
    }

    /// Reads tensors into the caller's buffers, on every core, checking every byte. A population
    /// takes a buffer a genome, or one for all of them end to end.
    pub fn read_into(&self, buffers: Vec<(&str, Vec<&mut [u8]>)>) -> Result<()> {
        let mut blobs = Vec::new();
        for (name, mut parts) in buffers {
            let (info, blob) = self.entry(name)?;
            if let (Some(_), [whole]) = (&info.genomes, &mut parts[..]) {
                let mut rest = std::mem::take(whole);
                parts = info
                    .genome_lens()
                    .map(|len| layout::Span::take_front(&mut rest, len))
                    .collect();
            }
            blobs.push((*blob, layout::cut(info, parts)));
        }
        self.checkpoint.read_pieces(blobs).map_err(|error| explain(&self.checkpoint, error))
    }

    fn entry(&self, name: &str) -> Result<&(TensorInfo, Blob)> {
        self.tensors
            .get(name)
            .ok_or_else(|| Error::not_found(format!("{} has no tensor {name:?}", self.checkpoint)))
    }

    fn is_sound(checkpoint: &Checkpoint) -> bool {
        let reads = |(_, blob): &(TensorInfo, Blob)| {
            checkpoint.copy_blob(blob, &mut std::io::sink()).is_ok()
        };
        checkpoint.slot(STATE).bytes().is_ok()
            && Self::at(checkpoint).is_ok_and(|saved| saved.tensors.values().all(reads))
    }
}

/// Damage comes with the way out: the newest checkpoint that reads whole.
pub(super) fn explain(damaged: &Checkpoint, error: Error) -> Error {
    if error.kind() != ErrorKind::Damaged {
        return error;
    }
    let thread = damaged.thread();
    let mut others = thread.line().flatten().chain(thread.checkpoints().flatten());
    let advice = match others.find(|other| {
        other.id() != damaged.id() && other.step().is_some() && SavedState::is_sound(other)
    }) {
        Some(good) => format!(
            "the newest good checkpoint is step {} ({})",
            good.step().unwrap_or(0),
            good.id().short()
        ),
        None => "no other checkpoint is whole".to_owned(),
    };
    Error::damaged(format!("{error}; {advice}"))
}
