//! Where a store is.

use std::ffi::OsStr;
use std::fmt::{self, Debug, Display};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use url::Url;

use crate::{Error, Result};

/// A folder, or a PostgreSQL URL. It is displayed without its password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// An absolute path.
    Folder(PathBuf),
    /// As libpq takes it.
    Postgres(Url),
}

impl Location {
    /// A mistyped URL may hold a password, so no error quotes one.
    pub fn parse(location: impl AsRef<Path>) -> Result<Self> {
        let (path, text) = (location.as_ref(), location.as_ref().to_string_lossy());
        if !text.contains("://")
            && ["password=", "host=", "dbname="].iter().any(|keyword| text.contains(keyword))
        {
            return Err(Error::invalid(
                "write the connection as a URL: postgres://user:password@host/database",
            ));
        }
        if !text.contains("://")
            && !text.starts_with("postgres:")
            && !text.starts_with("postgresql:")
        {
            return std::path::absolute(path)
                .map(Self::Folder)
                .map_err(|error| Error::io("open", path, error));
        }
        // A bare `/`, `?` or `#` in a password ends the host there, and the rest of it would be shown.
        let is_cut_short = |url: &Url| {
            url.path().contains('@')
                || url.query().is_some_and(|query| {
                    query.contains('@') || query.split('&').any(|pair| !pair.contains('='))
                })
                || url.fragment().is_some()
        };
        match Url::parse(&text) {
            Ok(url) if !matches!(url.scheme(), "postgres" | "postgresql") => {
                Err(Error::invalid("a store's location must be a folder or a postgres:// URL"))
            }
            Ok(url) if url.has_authority() && !is_cut_short(&url) => Ok(Self::Postgres(url)),
            _ => Err(Error::invalid(
                "the store's URL must be like postgres://user:password@host/database, with one host, and any of / ? # @ & in a part percent-encoded",
            )),
        }
    }

    /// What opens it again, password and all.
    pub fn unredacted(&self) -> &OsStr {
        match self {
            Self::Folder(folder) => folder.as_os_str(),
            Self::Postgres(url) => url.as_str().as_ref(),
        }
    }

    /// Whether displaying it leaves something out.
    pub fn has_password(&self) -> bool {
        matches!(self, Self::Postgres(url) if url.password().is_some() || url.query_pairs().any(|(name, _)| is_secret(&name)))
    }

    /// Where this host keeps disposable files about the store. It may not exist yet.
    pub fn local_folder(&self) -> Option<PathBuf> {
        let Self::Folder(folder) = self else {
            let name = blake3::hash(self.to_string().as_bytes()).to_hex();
            return Some(
                etcetera::choose_base_strategy()
                    .ok()?
                    .cache_dir()
                    .join("backspool")
                    .join(&name[..16]),
            );
        };
        Some(folder.clone())
    }
}

fn is_secret(parameter: &str) -> bool {
    parameter.to_lowercase().contains("pass")
}

impl Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut url = match self {
            Self::Folder(folder) => return Display::fmt(&folder.display(), formatter),
            Self::Postgres(url) => url.clone(),
        };
        let kept: Vec<(String, String)> =
            url.query_pairs().into_owned().filter(|(name, _)| !is_secret(name)).collect();
        url.set_password(None).ok();
        url.set_query(None);
        if !kept.is_empty() {
            url.query_pairs_mut().extend_pairs(kept);
        }
        Display::fmt(&url, formatter)
    }
}

impl Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}
