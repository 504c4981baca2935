//! What a client runs. Whatever happens, it ends soon, with status 0 and no stray output.

use std::io::{Read, Write};
use std::time::Duration;

use backspool::{DEFAULT_OWNER, Location};
use backspool_agents::{Client, Hook, health};

use crate::invocation::Invocation;

/// Under the minute that the least patient client allows.
const DEADLINE: Duration = Duration::from_secs(45);

/// How long the client may take to send its input.
const INPUT_DEADLINE: Duration = Duration::from_secs(5);

const MAX_INPUT: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// claude, codex or gemini
    client: Client,
}

impl Args {
    pub fn run(self, cli: &Invocation) {
        let Ok(store) = cli.location() else { return };
        let client = self.client;
        let panicked = store.clone();
        std::panic::set_hook(Box::new(move |panic| {
            give_up(&panicked, &format!("{client}: {panic}"))
        }));
        let (has_input, waited) = std::sync::mpsc::channel();
        let late = store.clone();
        std::thread::spawn(move || {
            if waited.recv_timeout(INPUT_DEADLINE).is_ok() {
                std::thread::sleep(DEADLINE);
            }
            give_up(&late, &format!("{client}: the hook ran out of time"));
        });

        let mut input = Vec::new();
        std::io::stdin().take(MAX_INPUT).read_to_end(&mut input).ok();
        has_input.send(()).ok();
        let (user, program) = (cli.user.as_deref().unwrap_or(DEFAULT_OWNER), cli.program(true));
        let answer = Hook { client, store: &store, user, program: &program }.answer(&input);
        if let Some(error) = answer.failure {
            health::note_error(&store, &format!("{client}: {error}"));
        }
        std::io::stdout().write_all(answer.output.as_bytes()).ok();
    }
}

/// Ending at any point is as safe for the store as a crash is.
fn give_up(store: &Location, message: &str) {
    health::note_error(store, message);
    std::process::exit(0);
}
