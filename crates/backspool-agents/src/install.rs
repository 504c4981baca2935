//! Adding the hooks to a client's settings, and taking them out, with all else left as it is.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use backspool::{Error, Json, Members, Result};
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::Client;

/// By event: groups, each with a list of `hooks`.
type Hooks = Map<String, Value>;

/// One settings file of a client's.
pub struct Settings {
    client: Client,
    path: PathBuf,
}

impl Settings {
    /// The user's own, which apply in every folder.
    pub fn of_user(client: Client) -> Result<Self> {
        let profile = client.adapter().profile();
        let ([variable, way], [folder, file]) = (profile.home_variable, profile.settings);
        let moved = std::env::var_os(variable)
            .filter(|moved| !moved.is_empty())
            .map(|moved| Path::new(&moved).join(way));
        let folder = moved.or_else(|| Some(std::env::home_dir()?.join(folder)));
        Ok(Self {
            client,
            path: folder.ok_or_else(|| Error::not_found("there is no home folder"))?.join(file),
        })
    }

    /// Those of the project in `root`.
    pub fn of_project(client: Client, root: &Path) -> Self {
        let [folder, file] = client.adapter().profile().settings;
        Self { client, path: root.join(folder).join(file) }
    }

    /// The file, which need not exist.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether any of the hooks is there.
    pub fn is_installed(&self) -> Result<bool> {
        let (_, _, mut hooks) = self.read()?;
        Ok(hooks
            .values_mut()
            .flat_map(handler_lists)
            .flatten()
            .any(|handler| self.runs_the_hook(handler)))
    }

    /// Makes each hook run `program`, which is how a shell calls `backspool`. Returns whether the
    /// file had to change.
    pub fn install(&self, program: &str) -> Result<bool> {
        let command = format!("{program} hook {}", self.client);
        self.edit(|hooks| {
            for &event in self.client.adapter().profile().events {
                let groups = hooks.entry(event).or_insert(json!([]));
                // In place, since Codex remembers which hooks are trusted by their positions.
                let known =
                    handler_lists(groups).flatten().find(|handler| self.runs_the_hook(handler));
                match known {
                    Some(handler) if self.is_ours(handler) => {
                        handler["command"] = command.clone().into()
                    }
                    Some(_) => {}
                    None => (groups.as_array_mut())
                        .ok_or_else(|| self.unreadable(format!("`hooks.{event}` is not a list")))?
                        .push(json!({"hooks": [{"type": "command", "command": command}]})),
                }
            }
            Ok(())
        })
    }

    /// Removes the hooks, and whatever held only them. Returns whether there were any.
    pub fn uninstall(&self) -> Result<bool> {
        let emptied = |list: &mut Vec<Value>, goes: &dyn Fn(&mut Value) -> bool| {
            list.extract_if(.., |entry| goes(entry)).count() > 0 && list.is_empty()
        };
        let held_only_ours = |group: &mut Value| {
            group
                .get_mut("hooks")
                .and_then(Value::as_array_mut)
                .is_some_and(|list| emptied(list, &|handler| self.is_ours(handler)))
        };
        self.edit(|hooks| {
            hooks.retain(|_, groups| {
                !groups.as_array_mut().is_some_and(|list| emptied(list, &held_only_ours))
            });
            Ok(())
        })
    }

    /// Whether it runs the hook, perhaps within a command of the user's own.
    fn runs_the_hook(&self, handler: &Value) -> bool {
        handler["command"].as_str().is_some_and(|command| {
            command.contains("backspool") && command.contains(&format!(" hook {}", self.client))
        })
    }

    /// Whether it is just as [`install`](Self::install) writes it.
    fn is_ours(&self, handler: &Value) -> bool {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            let word = r"(?:[\w./:@-]+|(?:'[^']*'|\\')+)";
            Regex::new(&format!("^{word}(?: --store {word})?(?: --user {word})? hook \\w+$"))
                .expect("it is well formed")
        });
        self.runs_the_hook(handler)
            && handler["command"].as_str().is_some_and(|command| FORM.is_match(command))
    }

    fn edit(&self, change: impl FnOnce(&mut Hooks) -> Result<()>) -> Result<bool> {
        let (text, mut members, before) = self.read()?;
        let mut hooks = before.clone();
        change(&mut hooks)?;
        if hooks == before {
            return Ok(false);
        }
        // Other members keep their very text.
        match hooks.is_empty() {
            true => members.shift_remove("hooks"),
            false => members.insert(
                "hooks".into(),
                format!("{:#}", json!(hooks)).replace('\n', "\n  ").parse::<Json>()?,
            ),
        };
        let edited = serde_json::to_string_pretty(&members).map_err(io::Error::from)? + "\n";
        let edited = if text.contains("\r\n") {
            edited.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            edited
        };
        self.write(&edited).map_err(|error| Error::io("write", &self.path, error))?;
        Ok(true)
    }

    fn read(&self) -> Result<(String, Members, Hooks)> {
        let text = match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| Error::io("read", &self.path, error))?,
        };
        let members = match text.trim_start_matches('\u{feff}') {
            blank if blank.trim().is_empty() => Members::new(),
            json => serde_json::from_str(json).map_err(|error| self.unreadable(error))?,
        };
        let hooks = members.get("hooks").map_or(Some(None), Json::decode::<Option<Hooks>>);
        let hooks = hooks.ok_or_else(|| self.unreadable("`hooks` is not an object"))?;
        Ok((text, members, hooks.unwrap_or_default()))
    }

    /// Beside the real file and then over it, so that a symlink into someone's dotfiles stays one.
    fn write(&self, text: &str) -> io::Result<()> {
        let dangling =
            || self.path.read_link().map(|target| self.path.with_file_name("").join(target));
        let real =
            self.path.canonicalize().or_else(|_| dangling()).unwrap_or_else(|_| self.path.clone());
        fs::create_dir_all(real.with_file_name(""))?;
        let mut file = tempfile::NamedTempFile::new_in(real.with_file_name(""))?;
        file.write_all(text.as_bytes())?;
        if let Ok(old) = real.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_all()?;
        Ok(file.persist(real).map(drop)?)
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        Error::invalid(format!(
            "{} is not plain JSON settings, and was left as it is: {cause}",
            self.path.display()
        ))
    }
}

fn handler_lists(groups: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    groups
        .as_array_mut()
        .into_iter()
        .flatten()
        .filter_map(|group| group.get_mut("hooks")?.as_array_mut())
}
