//! Where a tensor is cut into chunks. Writing and reading cut alike, and that is part of the format.

use super::TensorInfo;
use crate::MAX_PIECE;

/// Mutations fall every few hundred bytes, so genomes share no whole chunk. But the same stretch of
/// each of them compresses very well together.
const STRIPE: usize = 4 << 10;

/// Bytes to read from, or to write to.
pub trait Span: Sized {
    fn size(&self) -> usize;
    /// Removes up to `len` bytes from the front.
    fn take_front(&mut self, len: usize) -> Self;
}

/// An array is cut at fixed offsets, so that what has not changed is not stored again. A population
/// is cut across its genomes. There is always at least one piece.
pub fn cut<S: Span>(info: &TensorInfo, mut parts: Vec<S>) -> Vec<Vec<S>> {
    let stride = if info.genomes.is_some() { STRIPE } else { MAX_PIECE };
    let (mut pieces, mut piece, mut filled) = (Vec::new(), Vec::new(), 0);
    parts.retain(|part| part.size() > 0);
    while !parts.is_empty() {
        // A stripe that would straddle two pieces starts the next, where it has only its own kind.
        let whole: usize = parts.iter().map(|part| part.size().min(stride)).sum();
        for (index, part) in parts.iter_mut().enumerate() {
            let front = part.take_front(stride);
            if filled > 0 && filled + if index == 0 { whole } else { front.size() } > MAX_PIECE {
                pieces.push(std::mem::take(&mut piece));
                filled = 0;
            }
            filled += front.size();
            piece.push(front);
        }
        parts.retain(|part| part.size() > 0);
    }
    pieces.push(piece);
    pieces
}

impl Span for &[u8] {
    fn size(&self) -> usize {
        self.len()
    }

    fn take_front(&mut self, len: usize) -> Self {
        self.split_off(..len.min(self.len())).unwrap_or_default()
    }
}

impl Span for &mut [u8] {
    fn size(&self) -> usize {
        self.len()
    }

    fn take_front(&mut self, len: usize) -> Self {
        let len = len.min(self.len());
        self.split_off_mut(..len).unwrap_or_default()
    }
}
