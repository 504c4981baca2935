//! Which tensors changed between two checkpoints, and by how much.

use half::{bf16, f16};
use indexmap::IndexSet;
use serde::Serialize;
use utoipa::ToSchema;

use super::{SavedState, TensorInfo};
use crate::{Checkpoint, Result};

/// A tensor that is not the same in two checkpoints.
#[derive(Debug, Serialize, ToSchema)]
pub struct TensorChange {
    /// Its name.
    pub name: String,
    /// Its type and shape in the old one, if it is there.
    #[schema(value_type = Option<Object>)]
    pub old: Option<TensorInfo>,
    /// The same, in the new one.
    #[schema(value_type = Option<Object>)]
    pub new: Option<TensorInfo>,
    /// The share of its elements that differ, if type and shape are the same.
    pub changed: Option<f64>,
    /// The largest difference of one element, if they are numbers.
    pub max_difference: Option<f64>,
    /// The norm of the difference, over that of the old tensor.
    pub relative_difference: Option<f64>,
}

/// Tensors that are stored alike are not read, and of the others only two are in memory at a time.
pub(crate) fn compare_tensors(old: &Checkpoint, new: &Checkpoint) -> Result<Vec<TensorChange>> {
    let (old, new, mut changes) = (SavedState::at(old)?, SavedState::at(new)?, Vec::new());
    for name in new.tensors.keys().chain(old.tensors.keys()).collect::<IndexSet<_>>() {
        let (before, after) = (old.tensors.get(name), new.tensors.get(name));
        if before == after {
            continue;
        }
        let [was, is] = [before, after].map(|entry| entry.map(|(info, _)| info.clone()));
        let mut change = TensorChange {
            name: name.clone(),
            old: was,
            new: is,
            changed: None,
            max_difference: None,
            relative_difference: None,
        };
        if let Some(info) = change.old.clone().filter(|_| change.old == change.new) {
            change.measure(&info, &old.read(name)?, &new.read(name)?);
        }
        changes.push(change);
    }
    Ok(changes)
}

impl TensorChange {
    fn measure(&mut self, info: &TensorInfo, old: &[Vec<u8>], new: &[Vec<u8>]) {
        let (width, number) = (
            info.width().unwrap_or(1),
            reader(&info.dtype).filter(|_| info.genomes.is_none() || info.dtype != "uint8"),
        );
        let (mut all, mut differing, mut max, mut moved, mut norm) =
            (0_u64, 0_u64, 0.0_f64, 0.0, 0.0);
        for (a, b) in
            old.iter().zip(new).flat_map(|(a, b)| a.chunks_exact(width).zip(b.chunks_exact(width)))
        {
            let (was, is) = number.map_or((0.0, 0.0), |number| (number(a), number(b)));
            (all, norm) = (all + 1, norm + was * was);
            if !a.iter().eq(b) {
                (differing, max, moved) =
                    (differing + 1, max.max((is - was).abs()), moved + (is - was).powi(2));
            }
        }
        self.changed = Some(differing as f64 / all.max(1) as f64);
        self.max_difference = number.map(|_| max);
        self.relative_difference = Some((moved / norm).sqrt()).filter(|_| norm != 0.0);
    }
}

fn reader(dtype: &str) -> Option<fn(&[u8]) -> f64> {
    fn bytes<const N: usize>(element: &[u8]) -> [u8; N] {
        element.try_into().unwrap_or([0; N])
    }
    Some(match dtype {
        "float64" => |element| f64::from_le_bytes(bytes(element)),
        "float32" => |element| f32::from_le_bytes(bytes(element)).into(),
        "float16" => |element| f16::from_le_bytes(bytes(element)).into(),
        "bfloat16" => |element| bf16::from_le_bytes(bytes(element)).into(),
        "int64" => |element| i64::from_le_bytes(bytes(element)) as f64,
        "int32" => |element| i32::from_le_bytes(bytes(element)).into(),
        "int16" => |element| i16::from_le_bytes(bytes(element)).into(),
        "int8" => |element| element[0].cast_signed().into(),
        "uint8" | "bool" => |element| element[0].into(),
        _ => return None,
    })
}
