//! Packs in S3, Google Cloud Storage or Azure.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{TryStreamExt, future};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};
use url::Url;

use super::{Lease, PackId, PackStorage, UploadId};
use crate::blocking::Driver;
use crate::{Error, ErrorKind, Result};

/// The least that S3 takes for any part but the last. A pack of two or more is sent in parts at once.
const PART: usize = 5 << 20;

pub struct ObjectPacks {
    url: Url,
    objects: Box<dyn ObjectStore>,
    prefix: Path,
    driver: Driver,
    /// An object store cannot tell who is alive, so this does.
    leases: Arc<dyn PackStorage>,
}

impl ObjectPacks {
    /// The endpoint and credentials come from each provider's usual environment variables.
    pub fn new(url: &str, leases: Arc<dyn PackStorage>) -> Result<Self> {
        let parsed =
            Url::parse(url).ok().filter(|url| url.password().is_none() && url.query().is_none());
        let (url, variables) = match parsed.as_ref().map(|url| (url, url.scheme())) {
            Some((url, "s3")) => (url, "AWS_"),
            Some((url, "gs")) => (url, "GOOGLE_"),
            Some((url, "az")) => (url, "AZURE_"),
            _ => {
                return Err(Error::invalid(
                    "packs go to s3://BUCKET/PREFIX, gs://… or az://…, with credentials in the environment",
                ));
            }
        };
        let options = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let options = options.filter(|(name, _)| name.starts_with(variables));
        let (objects, prefix) = object_store::parse_url_opts(url, options)
            .map_err(|error| Error::invalid(format!("{url}: {error}")))?;
        Ok(Self { url: url.clone(), objects, prefix, driver: Driver::threaded()?, leases })
    }

    fn path(&self, pack: PackId) -> Path {
        self.prefix.clone().join(format!("{pack}.pack"))
    }

    /// The client has retried by the time that it fails.
    fn wait<T>(&self, work: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.driver
            .wait(work)?
            .map_err(|error| Error::new(ErrorKind::Io, format!("{}: {error}", self.url)))
    }

    async fn put_in_parts(&self, path: &Path, bytes: Bytes) -> object_store::Result<()> {
        let mut upload = self.objects.put_multipart(path).await?;
        let part = bytes.len().div_ceil(bytes.len() / PART);
        let parts = bytes.chunks(part).map(|part| upload.put_part(bytes.slice_ref(part).into()));
        let sent = match future::try_join_all(parts).await {
            Ok(_) => upload.complete().await.map(drop),
            Err(error) => Err(error),
        };
        if sent.is_err() {
            upload.abort().await.ok();
        }
        sent
    }
}

impl PackStorage for ObjectPacks {
    fn put(&self, pack: PackId, bytes: &[u8]) -> Result<()> {
        let (path, bytes) = (self.path(pack), Bytes::copy_from_slice(bytes));
        match bytes.len() / PART {
            0 | 1 => self.wait(self.objects.put(&path, bytes.into())).map(drop),
            _ => self.wait(self.put_in_parts(&path, bytes)),
        }
    }

    fn read_into(&self, pack: PackId, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        let (range, mut rest) = (offset..offset + buffer.len() as u64, buffer);
        if range.is_empty() {
            return Ok(true);
        }
        let read = self.wait(async {
            let options = GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
            let mut pieces = self.objects.get_opts(&self.path(pack), options).await?.into_stream();
            while let Some(piece) = pieces.try_next().await? {
                rest.split_off_mut(..piece.len())
                    .into_iter()
                    .for_each(|place| place.copy_from_slice(&piece));
            }
            Ok(())
        });
        // Only the store's own word makes a pack gone or short. Any other failure is not damage.
        match read {
            Ok(()) if rest.is_empty() => Ok(true),
            _ if self.size(pack)?.is_none_or(|size| size < range.end) => Ok(false),
            _ => {
                read.and(Err(Error::new(ErrorKind::Io, format!("{}: a read broke off", self.url))))
            }
        }
    }

    fn size(&self, pack: PackId) -> Result<Option<u64>> {
        Ok(self.wait(if_present(self.objects.head(&self.path(pack))))?.map(|object| object.size))
    }

    fn list(&self) -> Result<Vec<(PackId, u64)>> {
        let listed = self.wait(self.objects.list_with_delimiter(Some(&self.prefix)))?.objects;
        let id = |path: &Path| PackId::parse(path.filename()?.strip_suffix(".pack")?);
        Ok(listed.iter().filter_map(|object| Some((id(&object.location)?, object.size))).collect())
    }

    fn delete(&self, pack: PackId) -> Result<()> {
        self.wait(if_present(self.objects.delete(&self.path(pack)))).map(drop)
    }

    fn lease(&self, upload: UploadId) -> Result<Lease> {
        self.leases.lease(upload)
    }

    fn leased(&self) -> Result<Vec<UploadId>> {
        self.leases.leased()
    }
}

async fn if_present<T>(
    work: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<Option<T>> {
    match work.await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}
