//! A file's change, in the form that `git apply` takes.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_index::hash;

use super::disk::Directory;
use super::{Entry, FileChange, Folder, Listing, RelativePath};
use crate::{Error, Result, differing_ranges};

/// Larger files are only said to differ.
const MAX_SIZE: u64 = 256 << 20;

/// Unchanged lines shown around a change.
const CONTEXT: usize = 3;

/// Where one side's contents are read from.
#[derive(Clone, Copy)]
pub enum Side<'a> {
    /// A checkpoint.
    Saved(&'a Listing),
    /// The folder as it is now.
    Working(&'a Folder),
}

/// One file's part of a patch. It is empty for what a patch cannot say: folders, permissions
/// other than "executable", and what was not captured.
#[derive(Debug, Default)]
pub struct FilePatch {
    /// The patch.
    pub text: Vec<u8>,
    /// Lines added.
    pub added: usize,
    /// Lines removed.
    pub removed: usize,
    /// Whether it has no lines to count.
    pub binary: bool,
}

/// A file or symlink as git sees it.
struct Version {
    mode: &'static str,
    /// `None` if it is too large.
    bytes: Option<Vec<u8>>,
}

impl FilePatch {
    /// With `whole`, a binary file's content is included, which `git apply` needs and people do not.
    pub fn new(change: &FileChange, old: Side, new: Side, whole: bool) -> Result<Self> {
        let mut patch = Self::default();
        if change.new.as_ref().is_some_and(|entry| entry.omission().is_some()) {
            return Ok(patch);
        }
        let (before, after) = (
            old.read(&change.path, change.old.as_ref())?,
            new.read(&change.path, change.new.as_ref())?,
        );
        let same_content = matches!((&change.old, &change.new),
            (Some(Entry::File { content: a, .. }), Some(Entry::File { content: b, .. })) if a == b);
        let sections = match (before.as_ref(), after.as_ref()) {
            (None, None) => vec![],
            (Some(a), Some(b)) if same_content && a.mode == b.mode => vec![],
            // To git, a file that becomes a symlink is deleted and then added.
            (Some(a), Some(b)) if a.mode[..2] != b.mode[..2] => {
                vec![(Some(a), None), (None, Some(b))]
            }
            both => vec![both],
        };
        for (before, after) in sections {
            patch.header(&change.path, before, after)?;
            if !same_content {
                patch.body(&change.path, before, after, whole)?;
            }
        }
        Ok(patch)
    }

    fn header(
        &mut self,
        path: &RelativePath,
        before: Option<&Version>,
        after: Option<&Version>,
    ) -> io::Result<()> {
        writeln!(self.text, "diff --git {} {}", quote("a/", path), quote("b/", path))?;
        match (before.map(|old| old.mode), after.map(|new| new.mode)) {
            (None, Some(mode)) => writeln!(self.text, "new file mode {mode}"),
            (Some(mode), None) => writeln!(self.text, "deleted file mode {mode}"),
            (Some(old), Some(new)) if old != new => {
                writeln!(self.text, "old mode {old}\nnew mode {new}")
            }
            _ => Ok(()),
        }
    }

    fn body(
        &mut self,
        path: &RelativePath,
        before: Option<&Version>,
        after: Option<&Version>,
        whole: bool,
    ) -> io::Result<()> {
        let label = |side: Option<&Version>, prefix| {
            side.map_or("/dev/null".to_owned(), |_| quote(prefix, path))
        };
        let (from, to) = (label(before, "a/"), label(after, "b/"));
        let [old, new] = [before, after]
            .map(|side| side.map_or(Some(&[][..]), |version| version.bytes.as_deref()));
        let is_text = |bytes: &[u8]| !bytes[..bytes.len().min(8000)].contains(&0);
        match old.zip(new) {
            Some(([], [])) => Ok(()),
            Some((old, new)) if is_text(old) && is_text(new) => {
                // A tab tells `patch` where a name with spaces ends.
                let end = |label: &str| if label.contains(' ') { "\t" } else { "" };
                writeln!(self.text, "--- {from}{}\n+++ {to}{}", end(&from), end(&to))?;
                self.hunks(&lines(old), &lines(new))
            }
            Some((old, new)) if whole => {
                self.binary = true;
                let ids = [object_id(before.map(|_| old))?, object_id(after.map(|_| new))?];
                writeln!(self.text, "index {}..{}\nGIT binary patch", ids[0], ids[1])?;
                [new, old].into_iter().try_for_each(|bytes| literal(&mut self.text, bytes))
            }
            _ => {
                self.binary = true;
                writeln!(self.text, "Binary files {from} and {to} differ")
            }
        }
    }

    fn hunks(&mut self, old: &[&[u8]], new: &[&[u8]]) -> io::Result<()> {
        let changes = differing_ranges(old, new);
        for hunk in changes.chunk_by(|(a, _), (b, _)| b.start - a.end <= 2 * CONTEXT) {
            let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
            let (lead, trail) = (first.0.start.min(CONTEXT), (old.len() - last.0.end).min(CONTEXT));
            let span = |first: &Range<usize>, last: &Range<usize>| {
                let (start, end) = (first.start - lead, last.end + trail);
                format!("{},{}", start + usize::from(end > start), end - start)
            };
            writeln!(self.text, "@@ -{} +{} @@", span(&first.0, &last.0), span(&first.1, &last.1))?;
            let mut next = first.0.start - lead;
            for (removed, added) in hunk {
                self.lines(b' ', &old[next..removed.start]);
                self.lines(b'-', &old[removed.clone()]);
                self.lines(b'+', &new[added.clone()]);
                (self.removed, self.added, next) =
                    (self.removed + removed.len(), self.added + added.len(), removed.end);
            }
            self.lines(b' ', &old[next..next + trail]);
        }
        Ok(())
    }

    fn lines(&mut self, sign: u8, lines: &[&[u8]]) {
        for line in lines {
            self.text.push(sign);
            self.text.extend_from_slice(line);
            if !line.ends_with(b"\n") {
                self.text.extend_from_slice(b"\n\\ No newline at end of file\n");
            }
        }
    }
}

impl Side<'_> {
    fn read(self, path: &RelativePath, entry: Option<&Entry>) -> Result<Option<Version>> {
        Ok(match entry {
            Some(Entry::Symlink { target }) => Some(Version {
                mode: "120000",
                bytes: Some(target.as_os_str().as_bytes().to_vec()),
            }),
            Some(Entry::File { mode, content }) => {
                let bytes = (content.size() <= MAX_SIZE).then(|| match self {
                    Self::Saved(listing) => listing.checkpoint().read_blob(content),
                    Self::Working(folder) => read_working(folder, path),
                });
                Some(Version {
                    mode: if mode & 0o100 == 0 { "100644" } else { "100755" },
                    bytes: bytes.transpose()?,
                })
            }
            _ => None,
        })
    }
}

fn read_working(folder: &Folder, path: &RelativePath) -> Result<Vec<u8>> {
    let ((parent, name), mut bytes) = (path.split(), Vec::new());
    let opened = Directory::open(folder.root())?
        .descend(&parent)
        .and_then(|directory| directory.open_file(name));
    let read = opened.and_then(|(file, _)| file.take(MAX_SIZE).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| Error::io("read", &path.to_path_buf(), error))
}

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Git's quoting: a name with anything unusual in it becomes a C string.
fn quote(prefix: &str, path: &RelativePath) -> String {
    let bytes = path.slashed();
    let is_unusual = |c: char| c.is_control() || "\"\\".contains(c);
    if let Some(name) = str::from_utf8(&bytes).ok().filter(|name| !name.contains(is_unusual)) {
        return format!("{prefix}{name}");
    }
    let spell = |&byte: &u8| match byte.is_ascii() && !is_unusual(byte.into()) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{prefix}{}\"", bytes.iter().map(spell).collect::<String>())
}

fn object_id(bytes: Option<&[u8]>) -> io::Result<hash::ObjectId> {
    let Some(bytes) = bytes else { return Ok(hash::Kind::Sha1.null()) };
    let mut hasher = hash::hasher(hash::Kind::Sha1);
    hasher.update(format!("blob {}\0", bytes.len()).as_bytes());
    hasher.update(bytes);
    hasher.try_finalize().map_err(|_| io::Error::other("the file is a known SHA-1 collision"))
}

/// Deflated, then in git's base 85: 52 bytes a line, after a letter that says how many.
fn literal(out: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    const DIGITS: &[u8] =
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflater.write_all(bytes)?;
    writeln!(out, "literal {}", bytes.len())?;
    for line in deflater.finish()?.chunks(52) {
        out.push(DIGITS[9 + line.len()]);
        for group in line.chunks(4) {
            let word =
                u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
            out.extend(
                [4, 3, 2, 1, 0].map(|place| DIGITS[(word / 85_u32.pow(place) % 85) as usize]),
            );
        }
        out.push(b'\n');
    }
    writeln!(out)
}
