//! To and from the safetensors format.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use ::safetensors::{Dtype, SafeTensors, View};

use super::{Run, SavedState, State, Tensor, TensorInfo};
use crate::{Checkpoint, Error, Result, Thread};

/// The slot that keeps the file's own metadata.
const METADATA: &str = "metadata";

/// The slot that keeps a hash of the file.
const SOURCE: &str = ".source";

const DTYPES: [(&str, Dtype); 17] = [
    ("bool", Dtype::BOOL),
    ("uint8", Dtype::U8),
    ("uint16", Dtype::U16),
    ("uint32", Dtype::U32),
    ("uint64", Dtype::U64),
    ("int8", Dtype::I8),
    ("int16", Dtype::I16),
    ("int32", Dtype::I32),
    ("int64", Dtype::I64),
    ("float8_e4m3fn", Dtype::F8_E4M3),
    ("float8_e5m2", Dtype::F8_E5M2),
    ("float8_e8m0fnu", Dtype::F8_E8M0),
    ("float16", Dtype::F16),
    ("bfloat16", Dtype::BF16),
    ("float32", Dtype::F32),
    ("float64", Dtype::F64),
    ("complex64", Dtype::C64),
];

/// Adds a file's tensors to a run, as the `step` in its metadata or else as the next one. A file
/// that the latest checkpoint already holds is not added again.
pub fn import(thread: Thread, bytes: &[u8]) -> Result<Checkpoint> {
    let unreadable = |error| Error::invalid(format!("it is not a safetensors file: {error}"));
    let (file, (_, header)) = (
        SafeTensors::deserialize(bytes).map_err(unreadable)?,
        SafeTensors::read_metadata(bytes).map_err(unreadable)?,
    );
    let mut tensors = Vec::new();
    for name in header.offset_keys() {
        let view = file.tensor(&name).map_err(unreadable)?;
        let dtype = DTYPES.iter().find(|(_, dtype)| *dtype == view.dtype());
        let (dtype, _) = dtype.ok_or_else(|| {
            Error::invalid(format!(
                "tensor {name:?} has the type {}, which is not supported",
                view.dtype()
            ))
        })?;
        tensors.push(Tensor::new(&name, dtype, view.shape(), view.data()));
    }
    let (mut state, mut run) = (State::of_tensors(tensors), Run::new(thread));
    let metadata: std::collections::BTreeMap<_, _> = header.metadata().iter().flatten().collect();
    state.lists.insert(METADATA.into(), vec![crate::json::write(&metadata)?.into()]);
    state.lists.insert(SOURCE.into(), vec![blake3::hash(bytes).as_slice().into()]);
    let latest = run.find(None)?;
    if let Some(latest) = &latest {
        if latest.checkpoint().slot(SOURCE).read(..)? == state.lists[SOURCE] {
            return Ok(latest.checkpoint().clone());
        }
        run.resume_from(latest);
    }
    let next = latest.and_then(|latest| latest.checkpoint().step()).map_or(0, |step| step + 1);
    run.save(
        metadata.get(&"step".to_owned()).and_then(|step| step.parse().ok()).unwrap_or(next),
        &state,
    )?;
    run.thread().get("latest")
}

/// Writes every tensor under its dotted path, in row-major order, with one in memory at a time.
pub fn export(checkpoint: &Checkpoint, path: &Path) -> Result<()> {
    // Each piece but the first is named with its offset. Exported, the first would pass for the whole.
    if SavedState::at(checkpoint)?.tensors().any(|(name, ..)| name.contains("@[")) {
        return Err(Error::invalid(
            "its tensors are in shards: load it with BackspoolReader, and save it whole",
        ));
    }
    let (saved, failure) = (SavedState::at(checkpoint)?, std::cell::RefCell::new(None));
    let mut views = Vec::new();
    for (name, info, size) in saved.tensors() {
        let dtype = DTYPES.iter().find(|(known, _)| *known == info.dtype);
        let (_, dtype) = dtype.ok_or_else(|| {
            Error::invalid(format!("tensor {name:?} is {}, which safetensors lacks", info.dtype))
        })?;
        views.push((
            name,
            Stored {
                saved: &saved,
                name,
                info,
                dtype: *dtype,
                size: size as usize,
                failure: &failure,
            },
        ));
    }
    let mut metadata: HashMap<String, String> = checkpoint
        .slot(METADATA)
        .get(0)?
        .as_ref()
        .map(crate::json::read)
        .transpose()?
        .unwrap_or_default();
    metadata.entry("format".into()).or_insert("pt".into());
    metadata.extend(checkpoint.step().map(|step| ("step".into(), step.to_string())));
    ::safetensors::serialize_to_file(views, Some(metadata), path)
        .map_err(|error| Error::io("write", path, std::io::Error::other(error)))?;
    failure.into_inner().map_or(Ok(()), Err)
}

struct Stored<'a> {
    saved: &'a SavedState,
    name: &'a str,
    info: &'a TensorInfo,
    dtype: Dtype,
    size: usize,
    /// The writer has no way to be told of one.
    failure: &'a std::cell::RefCell<Option<Error>>,
}

impl View for Stored<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.info.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let mut bytes = vec![0; self.size];
        if self.failure.borrow().is_none() {
            self.failure.replace(self.saved.read_into(vec![(self.name, vec![&mut bytes])]).err());
        }
        row_major(self.info, self.dtype.bitsize() / 8, bytes).into()
    }

    fn data_len(&self) -> usize {
        self.size
    }
}

fn row_major(
    TensorInfo { shape, order, .. }: &TensorInfo,
    width: usize,
    bytes: Vec<u8>,
) -> Vec<u8> {
    if order.is_sorted() || bytes.is_empty() {
        return bytes;
    }
    let (mut strides, mut stride) = (vec![0; shape.len()], width);
    for &dimension in order.iter().rev() {
        (strides[dimension], stride) = (stride, stride * shape[dimension]);
    }
    let offset = |mut index: usize| {
        let along = |(size, stride): (&usize, &usize)| {
            let place = index % size;
            index /= size;
            place * stride
        };
        shape.iter().zip(&strides).rev().map(along).sum::<usize>()
    };
    (0..bytes.len() / width).flat_map(|index| &bytes[offset(index)..][..width]).copied().collect()
}
