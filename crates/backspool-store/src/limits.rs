//! The sizes past which the engine refuses. Items and blobs have no limit.

use crate::{Error, Result};

/// Bytes in an owner's name.
pub const OWNER_NAME: usize = 256;
/// Bytes in the name of a thread, slot or metric, and in a version's title.
pub const NAME: usize = 4096;
/// Bytes in a version's description, and in a checkpoint's metadata.
pub const NOTE: usize = 1 << 20;

/// Refuses `len` bytes of `what` if that is over `limit`.
pub fn check_size(what: &str, len: usize, limit: usize) -> Result<()> {
    if len > limit {
        return Err(Error::invalid(format!("{what} is {len} bytes long; the limit is {limit}")));
    }
    Ok(())
}

pub(crate) fn check_name(what: &str, name: &str, limit: usize) -> Result<()> {
    check_size(what, name.len(), limit)?;
    match name {
        "" => Err(Error::invalid(format!("{what} is empty"))),
        _ if name.contains(char::is_control) => {
            Err(Error::invalid(format!("{what} has a control character: {name:?}")))
        }
        _ => Ok(()),
    }
}
