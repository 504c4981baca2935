use backspool::Selector;
use backspool::compare::{baseline, compare};

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::Output;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The old side [default: the active version]
    #[arg(value_name = "REF")]
    from: Option<Selector>,
    /// The new side [default: the present state]
    #[arg(value_name = "REF")]
    to: Option<Selector>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let thread = cli.thread()?;
        let old =
            self.from.map_or_else(|| Ok(baseline(&thread)?), |from| cli.select(&thread, &from))?;
        let new = cli.select(&thread, &self.to.unwrap_or(Selector::Latest))?;
        render::comparison(out, &compare(thread.info()?.kind, &old, &new)?)
    }
}
