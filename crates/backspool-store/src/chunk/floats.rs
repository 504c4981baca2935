//! The float codec. Of a float's bytes only the exponent compresses, so that is all that is tried.
//!
//! Rotating left by one bit moves the sign to the bottom and fills the top byte with exponent. The
//! stored form is the other bytes in planes, and then the top bytes as a zstd frame. The loops are
//! written so that the compiler vectorises them.

use std::cell::RefCell;

use zstd::zstd_safe::{CCtx, CParameter};

thread_local! {
    static EXPONENTS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    /// Exponents do not repeat in runs, so this all but switches off the search for matches.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new({
        let mut zstd = CCtx::create();
        for parameter in [CParameter::CompressionLevel(1), CParameter::MinMatch(7), CParameter::HashLog(6)] {
            zstd.set_parameter(parameter).expect("it is in range");
        }
        zstd
    });
}

/// `plain` is whole floats of `width` 2, 4 or 8 bytes. Returns how much of `out` was used, or
/// `None` if it did not fit.
pub fn encode(plain: &[u8], width: usize, out: &mut [u8]) -> Option<usize> {
    let count = plain.len() / width;
    let (rest, packed) = out.split_at_mut_checked(plain.len() - count)?;
    EXPONENTS.with_borrow_mut(|exponents| {
        exponents.resize(count, 0);
        match width {
            2 => split_16(plain, rest, exponents),
            4 => split_32(plain, rest, exponents),
            _ => split_64(plain, rest, exponents),
        }
        Some(
            rest.len()
                + COMPRESSOR.with_borrow_mut(|zstd| zstd.compress2(packed, exponents)).ok()?,
        )
    })
}

/// `None` if `stored` is not what `encode` made of as many bytes as `plain` has.
pub fn decode(stored: &[u8], width: usize, plain: &mut [u8]) -> Option<()> {
    let count = plain.len().checked_div(width).filter(|_| matches!(width, 2 | 4 | 8))?;
    let (rest, packed) = stored.split_at_checked(plain.len() - count)?;
    EXPONENTS.with_borrow_mut(|exponents| {
        exponents.resize(count, 0);
        super::codec::decompress(packed, exponents)?;
        match width {
            2 => join_16(rest, exponents, plain),
            4 => join_32(rest, exponents, plain),
            _ => join_64(rest, exponents, plain),
        }
        Some(())
    })
}

fn split_16(plain: &[u8], rest: &mut [u8], exponents: &mut [u8]) {
    for ((float, low), top) in plain.as_chunks().0.iter().zip(rest).zip(exponents) {
        let bits = u16::from_le_bytes(*float).rotate_left(1);
        (*low, *top) = (bits as u8, (bits >> 8) as u8);
    }
}

fn join_16(rest: &[u8], exponents: &[u8], plain: &mut [u8]) {
    for ((float, &low), &top) in plain.as_chunks_mut().0.iter_mut().zip(rest).zip(exponents) {
        *float = (u16::from(low) | u16::from(top) << 8).rotate_right(1).to_le_bytes();
    }
}

fn split_32(plain: &[u8], rest: &mut [u8], exponents: &mut [u8]) {
    let (lows, middles) = rest.split_at_mut(2 * exponents.len());
    let planes = lows.as_chunks_mut().0.iter_mut().zip(middles).zip(exponents);
    for (float, ((low, middle), top)) in plain.as_chunks().0.iter().zip(planes) {
        let bits = u32::from_le_bytes(*float).rotate_left(1);
        (*low, *middle, *top) =
            ((bits as u16).to_le_bytes(), (bits >> 16) as u8, (bits >> 24) as u8);
    }
}

fn join_32(rest: &[u8], exponents: &[u8], plain: &mut [u8]) {
    let (lows, middles) = rest.split_at(2 * exponents.len());
    let planes = lows.as_chunks().0.iter().zip(middles).zip(exponents);
    for (float, ((low, &middle), &top)) in plain.as_chunks_mut().0.iter_mut().zip(planes) {
        let bits =
            u32::from(u16::from_le_bytes(*low)) | u32::from(middle) << 16 | u32::from(top) << 24;
        *float = bits.rotate_right(1).to_le_bytes();
    }
}

fn split_64(plain: &[u8], rest: &mut [u8], exponents: &mut [u8]) {
    for ((float, lows), top) in
        plain.as_chunks().0.iter().zip(rest.as_chunks_mut::<7>().0).zip(exponents)
    {
        let [low @ .., high] = u64::from_le_bytes(*float).rotate_left(1).to_le_bytes();
        (*lows, *top) = (low, high);
    }
}

fn join_64(rest: &[u8], exponents: &[u8], plain: &mut [u8]) {
    for ((float, &[a, b, c, d, e, f, g]), &top) in
        plain.as_chunks_mut().0.iter_mut().zip(rest.as_chunks().0).zip(exponents)
    {
        *float = u64::from_le_bytes([a, b, c, d, e, f, g, top]).rotate_right(1).to_le_bytes();
    }
}
