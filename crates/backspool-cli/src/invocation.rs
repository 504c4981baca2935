//! The options that every command takes, and the store and thread that they name.

use std::io::IsTerminal;
use std::path::PathBuf;

use backspool::folder::Folder;
use backspool::{Checkpoint, DEFAULT_OWNER, ErrorKind, Options, Owner, Selector, Store, Thread};
use etcetera::BaseStrategy;

use crate::failure::{Failure, Outcome};
use backspool::shell_word;

/// How many threads are looked through for one that the user may have meant.
const SUGGESTION_SEARCH: usize = 20_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Invocation {
    /// The store's folder [default: backspool in your data folder]
    #[arg(long, global = true, env = "BACKSPOOL_STORE", value_name = "LOCATION")]
    store: Option<std::ffi::OsString>,
    /// The thread to work on [default: that of this folder, or of the nearest above it]
    #[arg(short, long, global = true)]
    pub thread: Option<String>,
    /// The user whose threads to work on [default: local]
    #[arg(long, global = true)]
    pub user: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Invocation {
    pub fn location(&self) -> Outcome<PathBuf> {
        let Some(given) = self.store.as_ref().filter(|given| !given.is_empty()) else {
            let no_home = |_| Failure::new("there is no home folder").hint("pass --store LOCATION");
            return Ok(etcetera::choose_base_strategy()
                .map_err(no_home)?
                .data_dir()
                .join("backspool"));
        };
        if given.to_string_lossy().contains("://") {
            return Err(Failure::usage("the store must be a folder, not a URL"));
        }
        Ok(std::path::absolute(given)?)
    }

    pub fn open_or_create(&self) -> Outcome<Store> {
        Ok(Store::open_with(
            self.location()?,
            &Options { short_lived: true, ..Options::default() },
        )?)
    }

    /// A mistyped location must not pass for an empty store that is in good order.
    pub fn open(&self) -> Outcome<Store> {
        let location = self.location()?;
        if !Store::exists(&location) {
            let failure = Failure::new(format!("there is no store at {}", location.display()));
            return Err(failure.hint("check --store; `backspool save` in a project starts a store"));
        }
        self.open_or_create()
    }

    pub fn owner_in(&self, store: &Store) -> Outcome<Owner> {
        Ok(store.owner(self.user.as_deref().unwrap_or(DEFAULT_OWNER))?)
    }

    /// The thread to work on, which exists.
    pub fn thread(&self) -> Outcome<Thread> {
        let owner = self.owner_in(&self.open()?)?;
        let Some(name) = &self.thread else {
            let here = std::env::current_dir()?;
            let none = Failure::new(format!("{} has no thread", here.display())).hint(
                "`backspool save` starts one for this folder; for another thread, pass -t THREAD",
            );
            return Ok(Folder::find(&owner, here)?.ok_or(none)?.thread().clone());
        };
        let thread = owner.thread(name)?;
        match thread.info() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Failure::from(error).hint(suggest_thread(&owner, name)))
            }
            // A damaged thread is still there to be dropped.
            _ => Ok(thread),
        }
    }

    /// The one thread, or with `all` every thread of the user's.
    pub fn threads(&self, all: bool) -> Outcome<Vec<Thread>> {
        if !all {
            return Ok(vec![self.thread()?]);
        }
        if self.thread.is_some() {
            return Err(Failure::usage("-t and --all-threads cannot be used together"));
        }
        let owner = self.owner_in(&self.open()?)?;
        owner.threads().map(|info| Ok(owner.thread(&info?.name)?)).collect()
    }

    /// Another command on the same store and thread, as the user would type it.
    pub fn command(&self, words: &str) -> String {
        let from_option =
            self.store.as_ref().filter(|_| self.store != std::env::var_os("BACKSPOOL_STORE"));
        let store = from_option.map(|store| store.to_string_lossy().into_owned());
        let options = [("--store", &store), ("--user", &self.user), ("-t", &self.thread)];
        let given = options
            .iter()
            .filter_map(|(name, value)| Some(format!(" {name} {}", shell_word(value.as_ref()?))));
        format!("`backspool{} {words}`", given.collect::<String>())
    }

    pub fn select(&self, thread: &Thread, selector: &Selector) -> Outcome<Checkpoint> {
        thread.select(selector).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Failure::from(error)
                .hint(format!("{} lists what it has", self.command("log --all"))),
            _ => error.into(),
        })
    }
}

/// Asks before something that cannot be undone.
pub fn confirm(question: &str) -> Outcome {
    if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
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

fn suggest_thread(owner: &Owner, name: &str) -> String {
    let threads = owner.store().threads().flatten().take(SUGGESTION_SEARCH);
    let likeness = |other: &str| match other.to_lowercase().starts_with(&name.to_lowercase()) {
        true if other != name => 0.9,
        _ => strsim::normalized_damerau_levenshtein(other, name),
    };
    let scored = threads.map(|info| (likeness(&info.name), info.owner == owner.name(), info));
    let best = scored
        .filter(|(score, ..)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    match best {
        Some((_, true, info)) => format!("did you mean -t {}?", shell_word(&info.name)),
        Some((_, false, info)) => {
            format!(
                "did you mean --user {} -t {}?",
                shell_word(&info.owner),
                shell_word(&info.name)
            )
        }
        None => "`backspool threads` lists the threads that there are".to_owned(),
    }
}
