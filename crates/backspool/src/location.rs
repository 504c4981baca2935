use std::path::PathBuf;

use etcetera::BaseStrategy;

use crate::{Error, Result};

/// Where the store is when none is named: `BACKSPOOL_STORE`, or else in the user's data folder.
pub fn default_location() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os("BACKSPOOL_STORE").filter(|named| !named.is_empty()) {
        return Ok(named.into());
    }
    let folders = etcetera::choose_base_strategy();
    Ok(folders
        .map_err(|_| Error::not_found("there is no home folder: name a store"))?
        .data_dir()
        .join("backspool"))
}
