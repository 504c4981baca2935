use std::path::Path;

use backspool::folder::{Folder, OPT_OUT};
use backspool::summary::ThreadSummary;
use backspool::{Owner, Store, Timestamp};
use backspool_agents::health::{self, HookError};
use backspool_agents::{Client, Session, Settings, has_opted_out};
use serde::Serialize;
use serde_json::json;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::{Output, count, local_time, one_line, size, warn};

/// How many of the folder's conversations are listed.
const LISTED: usize = 5;

#[derive(Serialize)]
struct Hooks {
    client: Client,
    installed: bool,
    /// The files that have them.
    settings: Vec<String>,
    last_recorded_at: Option<Timestamp>,
}

#[derive(Default)]
struct Holdings {
    size_bytes: u64,
    threads: u64,
    checkpoints: u64,
    versions: u64,
}

pub fn run(cli: &Invocation, out: &mut Output) -> Outcome {
    let (location, here) = (cli.location()?, std::env::current_dir()?);
    // A folder is made by its first use, but a mistyped URL must not make tables.
    if let backspool::Location::Postgres(_) = location {
        cli.existing()?;
    }
    let error = health::last_error(&location);
    let store = cli
        .open_or_create()
        .inspect_err(|_| error.iter().for_each(|error| warn(&describe(error))))?;
    let (owner, Holdings { size_bytes, threads, checkpoints, versions }) =
        (cli.owner_in(&store)?, Holdings::of(&store)?);
    // From within the store's own folder there is nothing to find.
    let folder = Folder::find(&owner, &here)
        .unwrap_or(None)
        .map(|folder| folder.thread().info())
        .transpose()?;
    let sessions = Session::in_folder(&owner, &here).unwrap_or_default();
    let hooks = Client::ALL.map(|client| Hooks::of(client, &owner, &here));
    let packs = store.packs_url()?;
    let no_snapshot = sessions.first().and_then(Session::no_snapshot);
    if out.json {
        let listed = folder.iter().chain(sessions.iter().map(Session::info));
        return out.json(&json!({
            "store": location.to_string(),
            "packs": packs,
            "format": backspool::format::CURRENT,
            "size_bytes": size_bytes,
            "threads": threads,
            "checkpoints": checkpoints,
            "versions": versions,
            "folder_threads": listed.map(ThreadSummary::from).collect::<Vec<_>>(),
            "hooks": hooks,
            "no_snapshot": no_snapshot,
            "opted_out": has_opted_out(&here),
            "last_hook_error": error,
        }));
    }
    writeln!(out, "Store:   {} ({})", one_line(&location.to_string()), size(size_bytes))?;
    packs.iter().try_for_each(|url| writeln!(out, "Packs:   {}", one_line(url)))?;
    writeln!(
        out,
        "Holds:   {}, {}, {}",
        count(threads, "thread"),
        count(checkpoints, "checkpoint"),
        count(versions, "version")
    )?;
    match folder {
        Some(info) => writeln!(
            out,
            "Folder:  {}, {}, last written {}",
            one_line(&info.name),
            count(info.versions, "version"),
            local_time(info.updated_at)
        )?,
        None => writeln!(out, "Folder:  no thread; `backspool save` starts one")?,
    }
    for session in sessions.iter().take(LISTED) {
        writeln!(
            out,
            "Chat:    {}, last written {}",
            one_line(session.thread().name()),
            local_time(session.info().updated_at)
        )?;
    }
    no_snapshot.map_or(Ok(()), |cause| {
        writeln!(out, "Files:   not captured, since {}", one_line(cause))
    })?;
    print_hooks(out, &hooks)?;
    if has_opted_out(&here) {
        writeln!(out, "Nothing is recorded here: this folder, or one above, has a {OPT_OUT}")?;
    }
    error.map_or(Ok(()), |error| writeln!(out, "{}", one_line(&describe(&error))))
}

fn describe(HookError { at, message }: &HookError) -> String {
    format!("Last hook error, {}: {message}", local_time(*at))
}

fn print_hooks(out: &mut Output, hooks: &[Hooks]) -> Outcome {
    for Hooks { client, last_recorded_at, .. } in hooks.iter().filter(|hooks| hooks.installed) {
        match last_recorded_at {
            Some(at) => {
                writeln!(out, "Hooks:   {client} installed, last fired {}", local_time(*at))?
            }
            None => {
                writeln!(out, "Hooks:   {client} installed, never fired. {}", client.next_step())?
            }
        }
    }
    match hooks.iter().any(|hooks| hooks.installed) {
        true => Ok(()),
        false => writeln!(
            out,
            "Hooks:   none; `backspool install claude`, `codex` or `gemini` adds them"
        ),
    }
}

impl Hooks {
    fn of(client: Client, owner: &Owner, here: &Path) -> Self {
        let projects = here.ancestors().map(|root| Settings::of_project(client, root));
        let home = std::env::home_dir().unwrap_or_default();
        let projects = projects
            .filter(|settings| settings.path() != Settings::of_project(client, &home).path());
        let is_installed = |settings: &Settings| {
            settings.is_installed().inspect_err(|error| warn(&error.to_string())).unwrap_or(false)
        };
        let installed = Settings::of_user(client).into_iter().chain(projects).filter(is_installed);
        let settings: Vec<String> =
            installed.map(|settings| settings.path().to_string_lossy().into()).collect();
        Self {
            client,
            installed: !settings.is_empty(),
            settings,
            last_recorded_at: health::last_recorded(owner, client),
        }
    }
}

impl Holdings {
    fn of(store: &Store) -> Outcome<Self> {
        let mut holdings = Self { size_bytes: store.size()?, ..Self::default() };
        for info in store.threads().filter_map(super::threads::readable) {
            let info = info?;
            holdings.threads += 1;
            holdings.checkpoints += u64::from(info.checkpoints);
            holdings.versions += u64::from(info.versions);
        }
        Ok(holdings)
    }
}
