use serde_json::json;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::{Output, one_line};

#[derive(clap::Args)]
pub struct Args {
    /// Keep large values in an object store: s3://BUCKET/PREFIX, gs://… or az://…
    #[arg(long, value_name = "URL")]
    packs: Option<String>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let store = cli.open_or_create()?;
        self.packs.map_or(Ok(()), |url| store.keep_packs_in(&url))?;
        let (location, packs) = (cli.location()?.to_string(), store.packs_url()?);
        let packed =
            packs.as_ref().map(|url| format!(", with its packs in {url}")).unwrap_or_default();
        out.report(
            &json!({"store": location, "packs": packs}),
            format_args!("The store is at {}.", one_line(&(location.clone() + &packed))),
        )
    }
}
