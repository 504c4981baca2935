//! Where a store's packs are. That is settled once, in the catalog, so that every client agrees: by
//! its owner's choice, or else by the first pack, which goes beside the catalog.

use std::sync::Arc;

use super::objects::ObjectPacks;
use super::{PackId, PackStorage, UploadId};
use crate::{Error, Result, Store, id};

/// Holds a URL, or nothing for beside the catalog.
const SETTING: &str = "packs";

/// Holds the identity of the one catalog that may delete packs from the object store.
const KEEPER: &str = "keeper of packs";

impl Store {
    /// Has the store keep its packs under `url`: `s3://BUCKET/PREFIX`, `gs://…` or `az://…`. It fails
    /// once the store has a pack anywhere else. Calling it again makes a clone of the catalog the original.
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
            true => self.settings().set(KEEPER, self.catalog().identity()?.as_bytes()),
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

    /// A clone of a catalog, such as a restored dump, would take the original's packs for garbage.
    pub(crate) fn check_keeps_packs(&self) -> Result<()> {
        let Some(url) = self.packs_url()? else { return Ok(()) };
        if self.settings().get(KEEPER)? == Some(self.catalog().identity()?.into_bytes()) {
            return Ok(());
        }
        let parent = url.rsplit_once('/').map_or("", |(parent, _)| parent);
        Err(Error::conflict(format!(
            "this catalog is a clone, so it deletes no packs; once the original is out of use, run `backspool init --packs {parent}`"
        )))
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
