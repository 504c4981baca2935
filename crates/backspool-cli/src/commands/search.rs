use backspool::Kind;
use backspool::conversation::{Hit, Search};

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{BOLD, CYAN, DIM, Output, RED, one_line, warn};

#[derive(clap::Args)]
pub struct Args {
    /// A regular expression. Case matters only if it has a capital letter
    pattern: String,
    /// Take PATTERN as plain text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
    /// Search every conversation of the user's
    #[arg(long)]
    all_threads: bool,
    /// Print only the last N matches
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let bad_pattern = |error: backspool::Error| {
            Failure::usage(error.to_string()).hint("-F takes the pattern as plain text")
        };
        let search = Search::new(&self.pattern, self.fixed_strings).map_err(bad_pattern)?;
        let mut states = Vec::new();
        let threads = match cli.thread.is_none() && !self.all_threads {
            true => cli.sessions()?.iter().rev().map(|session| session.thread().clone()).collect(),
            false => cli.threads(self.all_threads)?,
        };
        for thread in threads {
            match thread.info()?.kind {
                Kind::Conversation | Kind::Graph => states.extend(thread.head()?),
                _ if self.all_threads => {}
                kind => {
                    return Err(Failure::new(format!(
                        "only conversations and graphs are searched, and this is a {kind}"
                    ))
                    .hint("pass -t THREAD or --all-threads"));
                }
            }
        }
        let hits = search.run(&states)?;
        let hits = &hits[hits.len().saturating_sub(self.limit.unwrap_or(usize::MAX))..];
        if out.json {
            return out.json(&hits);
        }
        if hits.is_empty() {
            warn("nothing matches");
        }
        hits.iter().try_for_each(|hit| print(out, hit, states.len() > 1))
    }
}

fn print(out: &mut Output, hit: &Hit, with_thread: bool) -> Outcome {
    if with_thread {
        write!(out, "{CYAN}{}{CYAN:#} ", one_line(&hit.thread))?;
    }
    hit.version.map_or(Ok(()), |number| write!(out, "{DIM}v{number}{DIM:#} "))?;
    let role = hit.role.as_ref().map(|role| format!(" {}", one_line(role))).unwrap_or_default();
    let parts = [0..hit.matched.start, hit.matched.clone(), hit.matched.end..hit.text.len()];
    let [before, matched, after] =
        parts.map(|part| one_line(&hit.text[part].replace(['\r', '\n', '\t'], " ")).into_owned());
    writeln!(
        out,
        "{DIM}{} {}{role}:{DIM:#} {before}{RED}{BOLD}{matched}{BOLD:#}{after}",
        one_line(&hit.slot),
        hit.index + 1
    )
}
