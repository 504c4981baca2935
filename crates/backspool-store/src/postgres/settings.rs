//! What a URL, and libpq's environment variables, say of how to connect.

use std::collections::HashMap;
use std::error::Error as _;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use super::tls::{self, Check};
use crate::{Error, Result};

/// The parameters that the client library does not know, or knows only in part.
const OWN: [&str; 6] = ["schema", "pool_size", "sslmode", "sslrootcert", "sslcert", "sslkey"];

pub struct Settings {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// It needs no escaping.
    pub schema: String,
    pub pool_size: usize,
}

impl Settings {
    pub fn parse(url: &Url) -> Result<Self> {
        let own: HashMap<_, _> = url.query_pairs().into_owned().collect();
        let or_variable = |name: &str| own.get(name).cloned().or_else(|| variable(name));
        let mut config = client_config(url)?;

        let roots = or_variable("sslrootcert");
        let default = if roots.as_deref() == Some("system") { "verify-full" } else { "prefer" };
        let (mode, check) = match or_variable("sslmode").as_deref().unwrap_or(default) {
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
            "require" if roots.is_none() => (SslMode::Require, Check::Nothing),
            "require" | "verify-ca" => (SslMode::Require, Check::Issuer),
            "verify-full" => (SslMode::Require, Check::IssuerAndName),
            _ => {
                return Err(Error::invalid(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        config.ssl_mode(mode);
        let tls = tls::connector(check, roots, or_variable("sslcert").zip(or_variable("sslkey")))?;

        let schema = own.get("schema").map_or("backspool", String::as_str).to_owned();
        if !(1..=63).contains(&schema.len())
            || !schema.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
        {
            return Err(Error::invalid("schema must be up to 63 letters, digits and underscores"));
        }
        let pool_size =
            own.get("pool_size").map_or(Ok(10), |size| size.parse()).ok().filter(|&size| size > 0);
        let pool_size =
            pool_size.ok_or_else(|| Error::invalid("pool_size must be a number above 0"))?;
        Ok(Self { config, tls, schema, pool_size })
    }
}

fn client_config(url: &Url) -> Result<Config> {
    let mut rest = url.clone();
    let is_theirs =
        |pair: &&str| !pair.is_empty() && !OWN.contains(&pair.split('=').next().unwrap_or(""));
    let theirs: Vec<&str> = url.query().unwrap_or("").split('&').filter(is_theirs).collect();
    rest.set_query(Some(&*theirs.join("&")).filter(|query| !query.is_empty()));
    let mut config: Config = rest.as_str().parse().map_err(|error: tokio_postgres::Error| {
        Error::invalid(error.source().map_or_else(|| error.to_string(), ToString::to_string))
    })?;
    if let (None, Some(user)) = (config.get_user(), variable("user")) {
        config.user(user);
    }
    if let (None, Some(password)) = (config.get_password(), variable("password")) {
        config.password(password);
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    if config.get_application_name().is_none() {
        config.application_name("backspool");
    }
    Ok(config)
}

fn variable(parameter: &str) -> Option<String> {
    std::env::var(format!("PG{}", parameter.to_uppercase())).ok().filter(|value| !value.is_empty())
}
