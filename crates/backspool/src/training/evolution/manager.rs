use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Checkpoint;
use crate::training::run::free_space;
use crate::training::{Run, SavedState};
use crate::{Error, Policy, Result, Store, Timestamp};

/// The file that always has the last saved best genome, exactly.
pub const BEST_GENOME: &str = "best_genome.bin";

const THREAD: &str = "training";

/// Saves and loads one trainer's checkpoints, in the thread `training` of the store in one folder.
pub struct CheckpointManager {
    folder: PathBuf,
    run: Run,
    is_portable: bool,
}

/// A checkpoint, without its contents.
#[derive(Clone, Debug)]
pub struct CheckpointInfo {
    /// What [`CheckpointManager::load`] takes.
    pub name: String,
    /// Its generation.
    pub generation: u32,
    /// When its state was taken.
    pub created_at: Timestamp,
    /// The bytes of its genomes, before they are compressed.
    pub size: u64,
    stored: crate::Checkpoint,
}

impl CheckpointManager {
    /// Opens the store in `folder`, creating it if need be.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self> {
        let crate::Location::Folder(folder) = crate::Location::parse(folder)? else {
            return Err(crate::Error::invalid(
                "the manager keeps files beside its store, so that must be a folder",
            ));
        };
        let store = Store::open(&folder)?;
        Ok(Self { folder, run: Run::new(store.thread(THREAD)?), is_portable: false })
    }

    /// Also writes each checkpoint as a MessagePack file, which is removed along with it.
    pub fn portable(self) -> Self {
        Self { is_portable: true, ..self }
    }

    /// Whether there is anything to resume from.
    pub fn has_checkpoint(&self) -> Result<bool> {
        Ok(self.run.thread().head()?.is_some() || self.newest_file()?.is_some())
    }

    /// The latest checkpoint; or if the store has none, the newest portable file in its folder.
    pub fn load_latest(&mut self) -> Result<Option<Checkpoint>> {
        match self.run.find(None)? {
            Some(latest) => self.resume(latest.checkpoint()).map(Some),
            None => self.newest_file()?.map(|file| read_file(&file)).transpose(),
        }
    }

    /// A checkpoint by its name, or any portable file by its path.
    pub fn load(&mut self, name: impl AsRef<Path>) -> Result<Checkpoint> {
        let name = name.as_ref();
        match self.list_checkpoints()?.into_iter().find(|info| Path::new(&info.name) == name) {
            Some(info) => self.resume(&info.stored),
            None if name.exists() => read_file(name),
            None => Err(Error::not_found(format!(
                "{} is neither a checkpoint nor a file",
                name.display()
            ))),
        }
    }

    /// Returns once the checkpoint, and then its files, are durable.
    pub fn save(&mut self, checkpoint: &Checkpoint) -> Result<CheckpointInfo> {
        let stored = checkpoint.save_to(&mut self.run)?;
        self.replace(&self.folder.join(BEST_GENOME), &checkpoint.best_genome_data)?;
        if self.is_portable {
            self.replace(&self.file_of(&checkpoint.name()), &checkpoint.to_message_pack())?;
        }
        CheckpointInfo::of(stored)
    }

    /// Every checkpoint, newest first.
    pub fn list_checkpoints(&self) -> Result<Vec<CheckpointInfo>> {
        self.run.thread().checkpoints().map(|found| CheckpointInfo::of(found?)).collect()
    }

    /// Keeps the newest `keep`, and always the latest and the tip of any abandoned branch. Returns how
    /// many went. Their space is freed.
    pub fn cleanup_old_checkpoints(&self, keep: u32) -> Result<usize> {
        let (thread, before) = (self.run.thread(), self.list_checkpoints()?);
        if before.is_empty() {
            return Ok(0);
        }
        let plan = thread
            .plan_prune(&Policy { keep_last: Some(keep), ..Policy::default() }, Timestamp::now())?;
        let (going, staying): (Vec<_>, Vec<_>) =
            before.iter().partition(|info| plan.doomed().contains(&info.stored.id()));
        let staying: HashSet<&str> = staying.iter().map(|info| &*info.name).collect();
        // Files go first: one that outlived its checkpoint would never be found again.
        for file in going
            .iter()
            .filter(|info| !staying.contains(&*info.name))
            .map(|info| self.file_of(&info.name))
            .filter(|file| file.exists())
        {
            std::fs::remove_file(&file).map_err(|error| Error::io("delete", &file, error))?;
        }
        let removed = plan.execute()?;
        free_space(thread).map(|()| removed)
    }

    fn resume(&mut self, stored: &crate::Checkpoint) -> Result<Checkpoint> {
        let checkpoint = Checkpoint::read(stored)?;
        self.run.resume_from(&SavedState::at(stored)?);
        Ok(checkpoint)
    }

    fn file_of(&self, name: &str) -> PathBuf {
        self.folder.join(name).with_extension("bin")
    }

    fn newest_file(&self) -> Result<Option<PathBuf>> {
        let entries = std::fs::read_dir(&self.folder)
            .map_err(|error| Error::io("list", &self.folder, error))?;
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let portable =
            names.filter(|name| name.starts_with("checkpoint_gen") && name.ends_with(".bin"));
        Ok(portable
            .max_by_key(|name| (name.len(), name.clone()))
            .map(|name| self.folder.join(name)))
    }

    /// A reader sees the old file or the new one, and so does whoever looks after a power cut.
    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            std::fs::File::open(&self.folder)?.sync_all()
        };
        write().map_err(|error| Error::io("write", path, error))
    }
}

impl CheckpointInfo {
    fn of(stored: crate::Checkpoint) -> Result<Self> {
        let (details, size) = (
            Checkpoint::read_details(&stored)?,
            SavedState::at(&stored)?.tensors().map(|(.., size)| size).sum(),
        );
        Ok(Self {
            name: details.name(),
            generation: details.generation,
            created_at: details.created_at,
            size,
            stored,
        })
    }
}

fn read_file(path: &Path) -> Result<Checkpoint> {
    let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
    Checkpoint::from_message_pack(&bytes).map_err(|error| error.context(path.display()))
}
