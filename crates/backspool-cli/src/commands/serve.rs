use std::io::IsTerminal;

use backspool::tokens::Tokens;
use backspool_server::{Config, Model, Origin, Server};
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{BOLD, Output, one_line};

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on, or only a port. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000")]
    listen: String,
    /// Let requests with no token act as the user "guest"
    #[arg(long)]
    guest: bool,
    /// Let pages from this site call the API (repeatable)
    #[arg(long, value_name = "URL")]
    allow_origin: Vec<Origin>,
    /// Answer to this host name too, as behind a proxy (repeatable)
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// An OpenAI-compatible endpoint that replies in the workbench. Its key is BACKSPOOL_MODEL_KEY
    #[arg(
        long,
        value_name = "URL",
        env = "BACKSPOOL_MODEL_URL",
        requires = "model",
        hide_env_values = true
    )]
    model_url: Option<String>,
    /// The model to ask for there
    #[arg(long, value_name = "NAME", env = "BACKSPOOL_MODEL", requires = "model_url")]
    model: Option<String>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let key = std::env::var("BACKSPOOL_MODEL_KEY").ok().filter(|key| !key.is_empty());
        let model = self.model_url.zip(self.model).map(|(url, name)| Model::new(&url, &name, key));
        let model = model.transpose().map_err(Failure::usage)?;
        let store = backspool::Store::open(cli.location()?.unredacted())?;
        let token = Tokens::of(&store).owner()?;
        let bound = match self.listen.trim_start_matches(':').parse::<u16>() {
            Ok(port) => Server::bind(("127.0.0.1", port)),
            Err(_) => Server::bind(&self.listen),
        };
        let server = bound.map_err(|error| {
            let failure = Failure::new(format!("cannot listen on {}: {error}", self.listen));
            failure.hint("choose another address with --listen, such as 127.0.0.1:8001")
        })?;
        let (address, location) = (server.address()?, cli.location()?);
        let (url, location) = (format!("http://{address}"), location.to_string());

        if out.json {
            writeln!(out, "{}", json!({"url": url, "store": location}))?;
        } else {
            writeln!(out, "Serving {} at {BOLD}{url}{BOLD:#}", one_line(&location))?;
            // Output that goes anywhere else is likely to be kept as a log.
            match std::io::stdout().is_terminal() {
                true => writeln!(out, "Sign in: {url}/?token={token}")?,
                false => writeln!(
                    out,
                    "Sign in: {url}/?token=TOKEN, where {} prints TOKEN",
                    cli.command("token")
                )?,
            }
            if self.guest && !address.ip().is_loopback() {
                writeln!(
                    out,
                    "Anyone who can reach this address can read and change the guest's threads."
                )?;
            }
        }
        out.flush()?;

        let logs = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
        match std::io::stderr().is_terminal() {
            true => logs.init(),
            false => logs.json().flatten_event(true).log_internal_errors(false).init(),
        }
        let config = Config {
            guest: self.guest,
            allowed_origins: self.allow_origin,
            allowed_hosts: self.allow_host,
            model,
            program: Some(cli.program(true)),
        };
        Ok(server.run(store, config)?)
    }
}
