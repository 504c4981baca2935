//! Where a store's packs are. That is settled once, in the catalog, so that every client agrees: by
//! its owner's choice, or else by the first pack, which goes beside the catalog.

use std::sync::Arc;

use super::objects::ObjectPacks;
use super::{PackId, PackStorage, UploadId};
use crate::{Error, Result, Store, id};

/// Holds a URL, or nothing for beside the catalog.
const SETTING: &str = "packs";

impl Store {
    /// Has the store keep its packs under `url`: `s3://BUCKET/PREFIX`, `gs://…` or `az://…`. It fails
    /// once the store has a pack anywhere else.
    pub fn keep_packs_in(&self, url: &str) -> Result<()> {
        let parent = format!("{}/", url.trim_end_matches('/'));
        // A folder of its own, or two stores that were given one URL would collect each other's packs.
        let own = format!("{parent}{}", hex::encode(id::random::<8>()));
        let (trial, pack) =
            (self.objects_at(&own)?, PackId { upload: UploadId(id::random()), number: 0 });
        trial.put(pack, b"trial").and_then(|()| trial.delete(pack))?;
        let settled =
            String::from_utf8_lossy(&self.settings().get_or_set(SETTING, own.as_bytes())?)
                .into_owned();
        match settled.strip_prefix(&parent).is_some_and(|folder| !folder.contains('/')) {
            true => Ok(()),
            false => Err(Error::conflict(
                "the store keeps its packs elsewhere already: make a new one, and `copy` this one into it",
            )),
        }
    }

    /// Where in an object store its packs are, if they are in one.
    pub fn packs_url(&self) -> Result<Option<String>> {
        let url = self.settings().get(SETTING)?.filter(|url| !url.is_empty());
        Ok(url.map(|url| String::from_utf8_lossy(&url).into_owned()))
    }

    pub(crate) fn packs(&self) -> Result<&dyn PackStorage> {
        if let Some(settled) = self.0.packs.get() {
            return Ok(&**settled);
        }
        self.settings().get(SETTING)?.map_or(Ok(&*self.0.own_packs), |url| self.settle(&url))
    }

    pub(crate) fn packs_to_write(&self) -> Result<&dyn PackStorage> {
        match self.0.packs.get() {
            Some(settled) => Ok(&**settled),
            None => self.settle(&self.settings().get_or_set(SETTING, b"")?),
        }
    }

    fn settle(&self, url: &[u8]) -> Result<&dyn PackStorage> {
        let packs: Arc<dyn PackStorage> = match url {
            [] => Arc::clone(&self.0.own_packs),
            _ => Arc::new(self.objects_at(&String::from_utf8_lossy(url))?),
        };
        Ok(&**self.0.packs.get_or_init(|| packs))
    }

    fn objects_at(&self, url: &str) -> Result<ObjectPacks> {
        ObjectPacks::new(url, Arc::clone(&self.0.own_packs))
    }
}
