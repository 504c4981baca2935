//! The lines beside a list of checkpoints that show where it branches.

use backspool::{Checkpoint, CheckpointId};
use maud::{Markup, html};

const LANE_WIDTH: usize = 14;

/// More branches than this at once share the last lane.
const LANES: usize = 8;

/// For each lane, the checkpoint further down that its line leads to.
#[derive(Default)]
pub struct Rail(Vec<Option<CheckpointId>>);

impl Rail {
    /// Takes the next older checkpoint, and draws its row.
    pub fn next(&mut self, checkpoint: &Checkpoint) -> Markup {
        let (id, above) = (Some(checkpoint.id()), self.0.clone());
        let own =
            above.iter().position(|lane| *lane == id).or(above.iter().position(Option::is_none));
        let own = own.unwrap_or(above.len());
        self.0.iter_mut().filter(|lane| **lane == id).for_each(|lane| *lane = None);
        self.0.resize(above.len().max(own + 1), None);
        self.0[own] = checkpoint.parent();
        let x = |lane: usize| lane.min(LANES - 1) * LANE_WIDTH + LANE_WIDTH / 2;
        let width = x(self.0.len().max(2) - 1) + LANE_WIDTH / 2;
        while self.0.pop_if(|lane| lane.is_none()).is_some() {}
        html! {
            svg.rail width=(width) height="48" aria-hidden="true" {
                @for (lane, target) in above.iter().enumerate().filter(|(_, target)| target.is_some()) {
                    path class=(colour(lane)) d=(match *target == id {
                        true => format!("M{} 0Q{0} 17 {} 17", x(lane), x(own)),
                        false => format!("M{} 0V48", x(lane)),
                    }) {}
                }
                @if checkpoint.parent().is_some() { path class=(colour(own)) d={ "M" (x(own)) " 17V48" } {} }
                circle class=(colour(own)) cx=(x(own)) cy="17" r="3.5" {}
            }
        }
    }
}

pub fn colour(branch: usize) -> String {
    format!("branch-{}", branch % 5)
}
