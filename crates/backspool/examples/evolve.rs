//! Evolves a phrase from noise: `cargo run --example evolve FOLDER`. Kill it at any moment and run
//! it again, and it ends with the same bytes as a run that was left alone.

use backspool::training::evolution::{Checkpoint, CheckpointManager, GenerationStats, Packed};
use fastrand::Rng;

const GOAL: &[u8] = b"Nothing acknowledged is ever lost.";
const GENERATIONS: u32 = 150;

fn main() -> backspool::Result<()> {
    let mut manager =
        CheckpointManager::new(std::env::args().nth(1).unwrap_or("checkpoints".into()))?;
    let mut state = manager.load_latest()?.unwrap_or_else(first_generation);
    while state.generation < GENERATIONS {
        breed(&mut state);
        manager.save(&state)?;
        manager.cleanup_old_checkpoints(10)?;
        println!("{} {}", state.generation, state.best_genome_data.escape_ascii());
    }
    Ok(())
}

fn first_generation() -> Checkpoint {
    let mut rng = Rng::with_seed(7);
    Checkpoint {
        population_data: (0..200).map(|_| GOAL.iter().map(|_| rng.u8(32..127)).collect()).collect(),
        metadata: [("rng".to_owned(), Packed::new(rng.get_seed()))].into(),
        ..Checkpoint::default()
    }
}

fn fitness(genome: &[u8]) -> u16 {
    genome.iter().zip(GOAL).map(|(gene, goal)| u16::from(gene == goal)).sum()
}

/// The generator's state is part of the checkpoint. Without it, a resumed run would drift.
fn breed(state: &mut Checkpoint) {
    let mut rng = Rng::with_seed(state.metadata["rng"].value().as_u64().unwrap_or_default());
    let genomes = &mut state.population_data;
    genomes.sort_by_key(|genome| std::cmp::Reverse(fitness(genome)));
    let scores: Vec<f32> = genomes.iter().map(|genome| fitness(genome).into()).collect();
    let mean_of =
        |of: &dyn Fn(&f32) -> f32| scores.iter().map(of).sum::<f32>() / scores.len() as f32;
    let mean = mean_of(&|score| *score);
    let figures = [
        scores[0],
        mean,
        scores[scores.len() - 1],
        mean_of(&|score| (score - mean).powi(2)).sqrt(),
    ];

    let (parents, children) = genomes.split_at_mut(20);
    for child in children {
        for (place, gene) in child.iter_mut().enumerate() {
            let inherited = parents[rng.usize(..parents.len())][place];
            *gene = if rng.f32() < 0.02 { rng.u8(32..127) } else { inherited };
        }
    }
    state.generation += 1;
    state.created_at = backspool::Timestamp::now();
    state.best_genome_data.clone_from(&parents[0]);
    state.history.push(GenerationStats::new(state.generation, figures));
    state.metadata.insert("rng".into(), Packed::new(rng.get_seed()));
}
