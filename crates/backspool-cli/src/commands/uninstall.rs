use serde_json::json;

use super::install::Target;
use crate::failure::Outcome;
use crate::output::{Output, one_line};

pub fn run(target: &Target, out: &mut Output) -> Outcome {
    let settings = target.settings()?;
    let (changed, path) = (settings.uninstall()?, settings.path().to_string_lossy());
    let said = match changed {
        true => format!(
            "Removed the hooks from {}. What they recorded is still in the store.",
            one_line(&path)
        ),
        false => format!("{} has no Backspool hooks.", one_line(&path)),
    };
    out.report(
        &json!({"client": target.client, "settings": path, "changed": changed}),
        format_args!("{said}"),
    )
}
