use backspool::SignedDuration;
use backspool::tokens::{Bearer, Tokens};
use serde_json::json;

use super::prune::parse_duration;
use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, count, local_time};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token that acts as one user. It is shown only once
    Create {
        #[arg(value_name = "USER")]
        name: String,
        /// Its lifetime, such as 12h or 30d [default: for good]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        expires_in: Option<SignedDuration>,
    },
    /// List the users' tokens
    List,
    /// Revoke a token, or all of a user's. Revoking the owner's replaces it
    Revoke {
        /// A token, its id, or a user
        #[arg(value_name = "TOKEN|ID|USER")]
        name: String,
    },
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let store = cli.open_or_create()?;
        let tokens = Tokens::of(&store);
        match self.action {
            None => {
                let token = tokens.owner()?;
                out.report(&json!({"token": token}), format_args!("{token}"))
            }
            Some(Action::Create { name, expires_in }) => {
                let new = tokens.create(&name, expires_in)?;
                out.report(&new, format_args!("{}", new.token))
            }
            Some(Action::List) if out.json => out.json(&tokens.list()?),
            Some(Action::List) => tokens.list()?.iter().try_for_each(|grant| {
                let expiry = grant.expires_at.map_or("never".to_owned(), local_time);
                writeln!(
                    out,
                    "{}  made {}  expires {expiry:19}  {}",
                    grant.id,
                    local_time(grant.created_at),
                    grant.user_id
                )
            }),
            Some(Action::Revoke { name }) if tokens.check(&name)? == Some(Bearer::Owner) => {
                tokens.revoke_owner()?;
                let line =
                    format_args!("Revoked the owner's token. `backspool token` prints a new one.");
                out.report(&json!({"revoked": 1}), line)
            }
            Some(Action::Revoke { name }) => match tokens.revoke(&name)?.len() {
                0 => {
                    Err(Failure::new("no token matches").hint("`backspool token list` shows them"))
                }
                revoked => out.report(
                    &json!({"revoked": revoked}),
                    format_args!("Revoked {}.", count(revoked, "token")),
                ),
            },
        }
    }
}
