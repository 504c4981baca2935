//! The options that every command takes, and the store and thread that they name.

use backspool::folder::Folder;
use backspool::{
    Checkpoint, DEFAULT_OWNER, ErrorKind, Location, Options, Owner, Selector, Store, Thread,
    shell_word,
};
use backspool_agents::Session;

use crate::ask::{can_ask, choose};
use crate::failure::{Failure, Outcome};
use crate::output::{local_time, one_line};
use backspool::plain_text::brief;

/// How many threads are looked through for one that the user may have meant.
const SUGGESTION_SEARCH: usize = 20_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Invocation {
    /// The store's folder, or a postgres:// URL [default: backspool in your data folder]
    #[arg(
        long,
        global = true,
        env = "BACKSPOOL_STORE",
        value_name = "LOCATION",
        hide_env_values = true
    )]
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
    pub fn location(&self) -> Outcome<Location> {
        match self.store.as_ref().filter(|given| !given.is_empty()) {
            Some(given) => {
                Location::parse(given).map_err(|error| Failure::usage(error.to_string()))
            }
            None => Ok(Location::parse(backspool::default_location()?)?),
        }
    }

    /// Whether `--store` was typed, rather than left to the environment or the default.
    pub fn names_store(&self) -> bool {
        self.store.is_some() && self.store != std::env::var_os("BACKSPOOL_STORE")
    }

    pub fn open_or_create(&self) -> Outcome<Store> {
        Ok(Store::open_with(
            self.location()?.unredacted(),
            &Options { short_lived: true, ..Options::default() },
        )?)
    }

    /// A mistyped location must not pass for an empty store that is in good order.
    pub fn existing(&self) -> Outcome<Location> {
        let location = self.location()?;
        if !Store::exists(location.unredacted())? {
            let failure = Failure::new(format!("there is no store at {location}"));
            return Err(failure.hint("check --store; `backspool save` in a project starts a store"));
        }
        Ok(location)
    }

    pub fn open(&self) -> Outcome<Store> {
        self.existing().and_then(|_| self.open_or_create())
    }

    pub fn owner_in(&self, store: &Store) -> Outcome<Owner> {
        Ok(store.owner(self.user.as_deref().unwrap_or(DEFAULT_OWNER))?)
    }

    /// The thread to work on, which exists.
    pub fn thread(&self) -> Outcome<Thread> {
        let owner = self.owner_in(&self.open()?)?;
        let Some(name) = &self.thread else {
            let here = std::env::current_dir()?;
            if let Some(folder) = Folder::find(&owner, &here)? {
                return Ok(folder.thread().clone());
            }
            let hint = match Session::in_folder(&owner, &here)?.first() {
                Some(session) => format!("its latest conversation is -t {}", shell_word(session.thread().name())),
                None => "`backspool save` starts one for this folder; for another thread, pass -t THREAD".into(),
            };
            return Err(Failure::new(format!("{} has no thread", here.display())).hint(hint));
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

    /// This folder's conversations with coding agents, newest first. There is at least one.
    pub fn sessions(&self) -> Outcome<Vec<Session>> {
        let here = std::env::current_dir()?;
        let sessions = Session::in_folder(&self.owner_in(&self.open()?)?, &here)?;
        let none = Failure::new(format!("no conversation has been recorded in {}", here.display()));
        let hint =
            "`backspool install CLIENT` records a coding agent's; for another, pass -t THREAD";
        Some(sessions).filter(|sessions| !sessions.is_empty()).ok_or(none.hint(hint))
    }

    /// The coding agent's conversation to work on. If several may be meant, it asks.
    pub fn session(&self) -> Outcome<Session> {
        if let Some(name) = &self.thread {
            let other =
                Failure::new(format!("thread {name:?} is not a coding agent's conversation"));
            return Session::of(&self.thread()?)?.ok_or(other);
        }
        let mut likely = Session::likely(self.sessions()?);
        if likely.len() == 1 {
            return Ok(likely.remove(0));
        }
        let describe = |session: &Session| {
            let said = format!(
                "{}  {}  {}",
                local_time(session.info().updated_at),
                session.client(),
                one_line(&brief(&session.latest_request()?))
            );
            Ok(if can_ask() {
                said
            } else {
                format!("-t {}\n    {said}", shell_word(session.thread().name()))
            })
        };
        let lines = likely.iter().map(describe).collect::<Outcome<Vec<_>>>()?;
        if !can_ask() {
            let failure = Failure::usage(
                "several conversations are recent, and there is no terminal to ask on",
            );
            return Err(failure.hint(format!("pass one of these:\n{}", lines.join("\n"))));
        }
        Ok(likely.swap_remove(choose("Which conversation", &lines)?))
    }

    /// How another shell calls this program on this store: `by_name` if that finds it, or by its path.
    pub fn program(&self, by_name: bool) -> String {
        let own = std::env::current_exe().unwrap_or_default();
        let path = std::env::var_os("PATH").unwrap_or_default();
        let found = std::env::split_paths(&path)
            .map(|folder| folder.join("backspool"))
            .find(|found| found.is_file());
        // A link on the path outlives an upgrade that moves what it points to.
        let program = match found.filter(|found| {
            found.is_absolute() && found.canonicalize().is_ok_and(|real| real == own)
        }) {
            Some(_) if by_name => "backspool".into(),
            found => shell_word(&found.unwrap_or(own).to_string_lossy()),
        };
        // Without its password it would override a `BACKSPOOL_STORE` that has one.
        let is_left_to_the_environment =
            |store: &Location| store.has_password() && !self.names_store();
        let is_given = self.store.as_ref().is_some_and(|given| !given.is_empty());
        let store =
            self.location().ok().filter(|store| is_given && !is_left_to_the_environment(store));
        store.into_iter().fold(program, |program, store| {
            format!("{program} --store {}", shell_word(&store.to_string()))
        })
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
        let store =
            self.location().ok().filter(|_| self.names_store()).map(|store| store.to_string());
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
