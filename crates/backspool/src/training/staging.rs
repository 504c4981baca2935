//! The one copy that a background save makes. Its memory is kept for the next, since touching fresh
//! pages costs several times the copy.

use memmap2::MmapMut;

use super::{State, Tensor};
use crate::{MAX_PIECE, Result, large_buffer, parallel};

/// A state that borrows nothing.
pub struct Staged {
    pub buffer: MmapMut,
    /// With no bytes in its tensors.
    outline: State<'static>,
    /// For each tensor, the length of each part.
    lens: Vec<Vec<usize>>,
}

impl Staged {
    pub fn copy(state: &State, spare: Option<MmapMut>) -> Result<Self> {
        let parts = || state.tensors.iter().flat_map(|tensor| &tensor.parts);
        let total: usize = parts().map(|part| part.len()).sum();
        // A little over, so that a state which grows slowly does not need a new one each time.
        let mut buffer = spare
            .filter(|spare| spare.len() >= total)
            .map_or_else(|| large_buffer(total + total / 16), Ok)?;
        let mut rest = &mut buffer[..];
        let copies = parts()
            .flat_map(|part| part.chunks(8 * MAX_PIECE))
            .map(|from| (from, rest.split_off_mut(..from.len()).unwrap_or_default()));
        parallel::for_each(copies.collect(), total, |(from, to)| copy_past_the_cache(from, to));

        let bare = |tensor: &Tensor| Tensor {
            names: tensor.names.clone(),
            info: tensor.info.clone(),
            parts: Vec::new(),
        };
        let State { json, tensors, metrics, lists, shards } = state;
        let outline = State {
            shards: shards.clone(),
            json: json.clone(),
            tensors: tensors.iter().map(bare).collect(),
            metrics: metrics.clone(),
            lists: lists.clone(),
        };
        let lens = tensors
            .iter()
            .map(|tensor| tensor.parts.iter().map(|part| part.len()).collect())
            .collect();
        Ok(Self { buffer, outline, lens })
    }

    pub fn state(&self) -> State<'_> {
        let (mut state, mut rest) = (self.outline.clone(), &self.buffer[..]);
        for (tensor, lens) in state.tensors.iter_mut().zip(&self.lens) {
            tensor.parts =
                lens.iter().map(|&len| rest.split_off(..len).unwrap_or_default()).collect();
        }
        state
    }
}

/// An ordinary copy first reads each line that it will overwrite, which takes half as long again.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "streaming stores have no safe form")]
fn copy_past_the_cache(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    // SAFETY: any bytes are a valid vector.
    let (head, vectors, tail) = unsafe { to.align_to_mut::<__m128i>() };
    let (first, rest) = from.split_at(head.len());
    let (middle, last) = rest.split_at(size_of_val(vectors));
    head.copy_from_slice(first);
    tail.copy_from_slice(last);
    // SAFETY: x86-64 always has SSE2; each load has 16 bytes and each store an aligned place; and
    // the fence comes before anything else touches them.
    unsafe {
        for (vector, bytes) in vectors.iter_mut().zip(middle.as_chunks::<16>().0) {
            _mm_stream_si128(vector, _mm_loadu_si128(bytes.as_ptr().cast()));
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn copy_past_the_cache(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}
