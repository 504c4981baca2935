//! A [`Checkpoint`] as a run's state.

use serde_json::json;

use super::{Checkpoint, GenerationStats, Packed};
use crate::training::slot::HISTORY;
use crate::training::state::placeholder;
use crate::training::{Run, SavedState, State, Tensor};
use crate::{Error, Item, Result, Thread};

/// The slot of the small fields, as a portable file that has only those.
const DETAILS: &str = ".details";

const POPULATION: &str = "population";
const BEST: &str = "best_genome";

/// Whether a run's checkpoint holds a [`Checkpoint`].
fn is_stored_in(checkpoint: &crate::Checkpoint) -> bool {
    !checkpoint.slot(DETAILS).is_empty()
}

/// Adds a portable file to a run, unless that has it already.
pub fn import(thread: Thread, bytes: &[u8]) -> Result<crate::Checkpoint> {
    let (checkpoint, mut run) = (Checkpoint::from_message_pack(bytes)?, Run::new(thread));
    for known in run.thread().checkpoints() {
        let known = known?;
        if known.step() == Some(checkpoint.generation.into())
            && is_stored_in(&known)
            && Checkpoint::read(&known)? == checkpoint
        {
            return Ok(known);
        }
    }
    checkpoint.save_to(&mut run)
}

impl Checkpoint {
    /// Reads one that a manager saved, or that was imported.
    pub fn read(checkpoint: &crate::Checkpoint) -> Result<Self> {
        let (saved, row) = (SavedState::at(checkpoint)?, |item: &Item| {
            GenerationStats(Packed(item.bytes().to_vec()))
        });
        let details = Self::read_details(checkpoint)?;
        Ok(Self {
            population_data: saved.read(POPULATION)?,
            best_genome_data: saved.read(BEST)?.concat(),
            history: checkpoint.slot(HISTORY).read(..)?.iter().map(row).collect(),
            ..details
        })
    }

    pub(super) fn read_details(checkpoint: &crate::Checkpoint) -> Result<Self> {
        let item = checkpoint.slot(DETAILS).get(0)?;
        Self::from_message_pack(
            item.ok_or_else(|| {
                Error::invalid(format!("{checkpoint} is not of a genetic algorithm"))
            })?
            .bytes(),
        )
    }

    /// It continues from the latest checkpoint, unless the run has been told another.
    pub(super) fn save_to(&self, run: &mut Run) -> Result<crate::Checkpoint> {
        if run.base()?.is_none() {
            run.find(None)?.inspect(|latest| run.resume_from(latest));
        }
        let json = json!({
            "generation": self.generation,
            "stage_name": self.stage_name,
            "stage_number": self.stage_number,
            POPULATION: placeholder(POPULATION),
            BEST: placeholder(BEST),
        });
        let state = State {
            shards: Vec::new(),
            json: json.to_string().into(),
            tensors: vec![
                Tensor::population(
                    POPULATION,
                    self.population_data.iter().map(Vec::as_slice).collect(),
                ),
                Tensor::population(BEST, vec![&self.best_genome_data]),
            ],
            metrics: self
                .history
                .last()
                .into_iter()
                .flat_map(GenerationStats::fitness)
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
            lists: [
                (HISTORY.into(), self.history.iter().map(|row| row.0.0[..].into()).collect()),
                (DETAILS.into(), vec![self.details().into()]),
            ]
            .into(),
        };
        run.save(self.generation.into(), &state)?;
        run.thread().get("latest")
    }
}
