//! Compression, for chunks and for the blocks of logs.

use std::borrow::Cow;
use std::cell::RefCell;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use zstd::zstd_safe::{CCtx, DCtx, compress_bound};

use super::floats;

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
    Zstd {
        plain_len: u32,
    },
    /// See [`floats`].
    Floats {
        plain_len: u32,
        width: u8,
        /// XXH3 of the plain bytes. Checking their BLAKE3 hash instead would double the time of a load.
        check: u64,
    },
}

impl Encoding {
    /// Whether decoding fails unless it gives the very bytes that were encoded.
    pub fn checks_itself(self) -> bool {
        matches!(self, Self::Floats { .. })
    }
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

/// Writes to `out`, which is at least as long as `plain`, and says how much of it was used.
pub fn encode_into(plain: &[u8], float_width: Option<usize>, out: &mut [u8]) -> (Encoding, usize) {
    let (out, plain_len) = (&mut out[..plain.len()], plain.len() as u32);
    // Where many bytes are zero, as in sparse or widened floats, more than the exponents compress.
    let zeros = plain.iter().step_by((plain.len() / 256) | 1).filter(|&&byte| byte == 0).count();
    let packed = match float_width.filter(|&width| {
        matches!(width, 2 | 4 | 8) && plain.len().is_multiple_of(width) && zeros < 64
    }) {
        Some(width) => floats::encode(plain, width, out).map(|len| {
            (Encoding::Floats { plain_len, width: width as u8, check: xxh3_64(plain) }, len)
        }),
        None => {
            let written =
                COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(out, plain, Effort::Quick as i32));
            written.ok().map(|len| (Encoding::Zstd { plain_len }, len))
        }
    };
    packed.unwrap_or_else(|| {
        out.copy_from_slice(plain);
        (Encoding::Plain, plain.len())
    })
}

/// `None` if the bytes are not what `encode` wrote.
pub fn decode(encoding: Encoding, stored: Bytes) -> Option<Bytes> {
    let mut plain;
    match encoding {
        Encoding::Plain => return Some(stored),
        Encoding::Zstd { plain_len } => {
            plain = Vec::with_capacity(plain_len as usize);
            let len =
                DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&mut plain, &stored)).ok()?;
            (len == plain_len as usize).then_some(())?;
        }
        Encoding::Floats { plain_len, .. } => {
            plain = vec![0; plain_len as usize];
            decode_into(encoding, &stored, &mut plain)?;
        }
    }
    Some(plain.into())
}

/// [`decode`], into exactly as many bytes as were encoded.
pub fn decode_into(encoding: Encoding, stored: &[u8], plain: &mut [u8]) -> Option<()> {
    match encoding {
        Encoding::Plain => (stored.len() == plain.len()).then(|| plain.copy_from_slice(stored)),
        Encoding::Zstd { .. } => decompress(stored, plain),
        Encoding::Floats { width, check, .. } => {
            floats::decode(stored, width.into(), plain).filter(|()| xxh3_64(plain) == check)
        }
    }
}

pub(super) fn decompress(stored: &[u8], plain: &mut [u8]) -> Option<()> {
    let len = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(plain, stored)).ok()?;
    (len == plain.len()).then_some(())
}
