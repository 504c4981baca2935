use backspool::{Options, Store, format};
use serde_json::json;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::Output;

pub fn run(cli: &Invocation, out: &mut Output) -> Outcome {
    Store::open_with(
        cli.existing()?.unredacted(),
        &Options { migrate: true, ..Options::default() },
    )?;
    out.report(
        &json!({"format": format::CURRENT}),
        format_args!("The store has format {}, which is this program's.", format::CURRENT),
    )
}
