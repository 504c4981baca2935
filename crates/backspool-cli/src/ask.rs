//! Questions for the person at the terminal.

use std::io::IsTerminal;

use crate::failure::{Failure, Outcome};

pub fn can_ask() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Asks before something that cannot be undone.
pub fn confirm(question: &str) -> Outcome {
    if !can_ask() {
        return Err(Failure::new("there is no terminal to ask on").hint("pass --yes to go ahead"));
    }
    let answer = dialoguer::Confirm::new()
        .with_prompt(crate::output::safe(question))
        .default(false)
        .interact();
    match answer.map_err(std::io::Error::from)? {
        true => Ok(()),
        false => Err(Failure::new("nothing was changed")),
    }
}

/// The index of the choice. Each is one line, safe for a terminal.
pub fn choose(question: &str, choices: &[String]) -> Outcome<usize> {
    let picker =
        dialoguer::Select::new().with_prompt(question).items(choices).default(0).max_length(15);
    picker
        .interact_opt()
        .map_err(std::io::Error::from)?
        .ok_or_else(|| Failure::new("nothing was chosen"))
}
