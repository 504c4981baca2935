//! One process's part of a checkpoint that several make together.

use serde::{Deserialize, Serialize};

use super::{State, saved};
use crate::{Error, Item, Owner, Result, Upload};

/// Tensors that have been written and are not yet visible. Keep it until the step is saved: a
/// collector may remove them once it is dropped.
pub struct Shard {
    _upload: Upload,
    receipt: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    upload: Vec<u8>,
    tensors: Vec<Item>,
}

impl Shard {
    /// Writes the tensors of `state`.
    pub fn write(owner: &Owner, state: &State) -> Result<Self> {
        state.check()?;
        let upload = owner.upload();
        let tensors = saved::write_tensors(&upload, state)?;
        let receipt = postcard::to_stdvec(&Receipt { upload: upload.hand_over()?, tensors });
        Ok(Self { _upload: upload, receipt: receipt.expect("no field fails to serialise") })
    }

    /// What the process that saves the step puts in its [`State::shards`].
    pub fn receipt(&self) -> &[u8] {
        &self.receipt
    }
}

/// Makes a shard part of `upload`, and gives its tensors.
pub(super) fn take_over(upload: &Upload, receipt: &[u8]) -> Result<Vec<Item>> {
    let receipt: Receipt = postcard::from_bytes(receipt)
        .map_err(|_| Error::invalid("that is not a shard's receipt"))?;
    upload.take_over(&receipt.upload).map(|()| receipt.tensors)
}
