//! The files of a checkpoint: their tree, their contents and their patches.

use backspool::folder::{Entry, FileChange, FilePatch, Listed, Listing, RelativePath, Side};
use backspool::{Blob, Checkpoint, Result};
use maud::{Markup, html};

use super::frame;
use super::view::View;

/// The most names on a page.
const NAMES: usize = 200;

/// A larger file is not read to be shown.
const LARGEST: u64 = 2 << 20;

/// How many files of one change get their patch.
const PATCHES: usize = 40;

pub fn browse(view: &View, checkpoint: &Checkpoint) -> Result<Markup> {
    let path: RelativePath = view.address.path.as_deref().unwrap_or("").parse()?;
    let (listing, spelled) = (Listing::of(checkpoint), path.to_string());
    let link =
        |path: &str| view.address.with(|to| (to.path, to.after) = (Some(path.to_owned()), None));
    let names = spelled.split('/').filter(|_| path != RelativePath::default());
    let crumbs = names.scan(0, |end, name| {
        *end += name.len() + 1;
        Some((name, &spelled[..*end - 1]))
    });
    Ok(html! {
        nav.crumbs aria-label="Path" {
            a href=(link("")) { "All files" }
            @for (name, so_far) in crumbs { " / " a href=(link(so_far)) { (name) } }
        }
        @match listing.get(&path)? {
            Some(Entry::File { content, .. }) => (contents(checkpoint, &content)?),
            Some(entry @ (Entry::Symlink { .. } | Entry::NotCaptured { .. })) => p.nothing { (remark(&entry)) },
            None if path != RelativePath::default() => (frame::nothing("It is not in this checkpoint.")),
            _ => {
                @let after = view.address.after.as_deref().map(str::parse).transpose()?;
                @let children = listing.children(&path, after.as_ref(), NAMES + 1)?;
                @if children.is_empty() { (frame::nothing("There are no files here.")) }
                ul.tree { @for Listed { path, entry } in children.iter().take(NAMES) {
                    @let path = path.to_string();
                    li.folder[entry.is_folder()] {
                        a href=(link(&path)) { (path.rsplit('/').next().unwrap_or("")) @if entry.is_folder() { "/" } }
                        span.quiet { (remark(entry)) }
                    }
                } }
                @if children.len() > NAMES {
                    a.more href=(view.address.with(|to| to.after = Some(children[NAMES - 1].path.to_string()))) { "More" }
                }
            }
        }
    })
}

fn remark(entry: &Entry) -> Markup {
    html! { @match entry {
        Entry::File { content, .. } => (frame::bytes(content.size())),
        Entry::Symlink { target } => { "a link to " (target.display()) },
        Entry::NotCaptured { reason } => { "not captured: " (reason) },
        Entry::Folder { .. } => {},
    } }
}

fn contents(checkpoint: &Checkpoint, content: &Blob) -> Result<Markup> {
    let bytes = (content.size() <= LARGEST).then(|| checkpoint.read_blob(content)).transpose()?;
    Ok(match bytes.filter(|bytes| !bytes.contains(&0)) {
        Some(bytes) => frame::verbatim(&String::from_utf8_lossy(&bytes)),
        None => {
            html! { p.nothing { (frame::bytes(content.size())) ", which is too large to show or is not text." } }
        }
    })
}

pub fn patches(changes: &[FileChange], old: &Checkpoint, new: &Checkpoint) -> Result<Markup> {
    let (old, new) = (Listing::of(old), Listing::of(new));
    let changes: Vec<&FileChange> =
        changes.iter().filter(|change| !change.is_of_a_folder()).collect();
    let is_small = |change: &FileChange| {
        [&change.old, &change.new].iter().all(
            |side| !matches!(side, Some(Entry::File { content, .. }) if content.size() > LARGEST),
        )
    };
    Ok(html! {
        @for (place, change) in changes.iter().take(NAMES).enumerate() {
            @let patch = (place < PATCHES && is_small(change))
                .then(|| FilePatch::new(change, Side::Saved(&old), Side::Saved(&new), false)).transpose()?;
            details.patch id={ "patch-" (place) } open[patch.is_some()] {
                summary {
                    code { (change.path) } " " span.quiet { (change.status()) }
                    @if let Some(patch) = patch.as_ref().filter(|patch| !patch.binary) {
                        " " ins { "+" (patch.added) } " " del { "−" (patch.removed) }
                    }
                }
                @match patch {
                    Some(patch) if patch.added + patch.removed > 0 => (hunks(&String::from_utf8_lossy(&patch.text))),
                    Some(_) => (frame::nothing("No line of text changed.")),
                    None => (frame::nothing("`backspool diff` has this patch.")),
                }
            }
        }
        @if changes.len() > NAMES { (frame::nothing(&format!("And {} more files.", changes.len() - NAMES))) }
    })
}

fn hunks(patch: &str) -> Markup {
    let (patch, note) = frame::clip(patch);
    html! {
        div.lines { @for line in patch.lines().skip_while(|line| !line.starts_with("@@")) {
            @match line.chars().next() {
                Some('+') => ins { (line) },
                Some('-') => del { (line) },
                Some('@') => span.quiet { (line) },
                _ => span { (line) },
            }
        } }
        (note)
    }
}
