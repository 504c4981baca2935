//! Compression, for chunks and for the blocks of logs.

use std::borrow::Cow;
use std::cell::RefCell;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::{CCtx, DCtx, compress_bound};

thread_local! {
    // Making a context costs more than compressing a few kilobytes.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// How hard to try.
#[derive(Clone, Copy)]
pub enum Effort {
    /// For chunks, which arrive by the gigabyte.
    Quick = 1,
    /// For sealed blocks, whose cost is spread over many commits.
    Thorough = 4,
}

/// How stored bytes turn back into plain ones.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Encoding {
    Plain,
    Zstd { plain_len: u32 },
}

pub fn encode(plain: &[u8], effort: Effort) -> (Encoding, Cow<'_, [u8]>) {
    let mut packed = Vec::with_capacity(compress_bound(plain.len()));
    let written =
        COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(&mut packed, plain, effort as i32));
    match (written, u32::try_from(plain.len())) {
        (Ok(len), Ok(plain_len)) if len < plain.len() => {
            (Encoding::Zstd { plain_len }, packed.into())
        }
        _ => (Encoding::Plain, plain.into()),
    }
}

/// `None` if the bytes are not what `encode` wrote.
pub fn decode(encoding: Encoding, stored: Bytes) -> Option<Bytes> {
    let Encoding::Zstd { plain_len } = encoding else { return Some(stored) };
    let mut plain = Vec::with_capacity(plain_len as usize);
    let len = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&mut plain, &stored)).ok()?;
    (len == plain_len as usize).then(|| plain.into())
}
