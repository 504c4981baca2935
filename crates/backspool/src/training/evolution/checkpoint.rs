use indexmap::IndexMap;
use rmpv::Value;

use crate::Timestamp;

/// All that a genetic algorithm needs to carry on.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    /// How many generations have been bred.
    pub generation: u32,
    /// The curriculum's stage.
    pub stage_name: String,
    /// Its number.
    pub stage_number: i32,
    /// Each genome, serialised.
    pub population_data: Vec<Vec<u8>>,
    /// The best genome so far, serialised.
    pub best_genome_data: Vec<u8>,
    /// A row a generation.
    pub history: Vec<GenerationStats>,
    /// When this state was taken. It is in the checkpoint's name.
    pub created_at: Timestamp,
    /// When training began.
    pub training_started_at: Timestamp,
    /// The trainer's own version.
    pub version: String,
    /// Anything else, such as a random generator's state.
    pub metadata: IndexMap<String, Packed>,
}

/// One MessagePack value, kept as its very bytes: .NET tells an `int` from a `long` by them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed(pub(crate) Vec<u8>);

/// One generation's row. It may have any number of fields after the first five.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GenerationStats(pub Packed);

impl Default for Checkpoint {
    fn default() -> Self {
        let now = Timestamp::now();
        Self {
            generation: 0,
            stage_name: String::new(),
            stage_number: 0,
            population_data: Vec::new(),
            best_genome_data: Vec::new(),
            history: Vec::new(),
            created_at: now,
            training_started_at: now,
            version: String::new(),
            metadata: IndexMap::new(),
        }
    }
}

impl Checkpoint {
    /// Its generation and time, as in `checkpoint_gen000042_20270102_153000`.
    pub fn name(&self) -> String {
        format!(
            "checkpoint_gen{:06}_{}",
            self.generation,
            self.created_at.strftime("%Y%m%d_%H%M%S")
        )
    }
}

impl Packed {
    /// From a number, a string, bytes, or any other value.
    pub fn new(value: impl Into<Value>) -> Self {
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &value.into()).expect("a vector takes any write");
        Self(bytes)
    }

    /// Decodes it.
    pub fn value(&self) -> Value {
        rmpv::decode::read_value(&mut &self.0[..]).unwrap_or(Value::Nil)
    }
}

impl GenerationStats {
    /// What follows the generation's number in a row.
    pub const FITNESS: [&str; 4] =
        ["best_fitness", "average_fitness", "worst_fitness", "fitness_std_dev"];

    /// `fitness` is in the order of [`FITNESS`](Self::FITNESS).
    pub fn new(generation: u32, fitness: [f32; 4]) -> Self {
        Self(Packed::new(
            [generation.into()].into_iter().chain(fitness.map(Value::from)).collect::<Value>(),
        ))
    }

    /// The generation that it is of.
    pub fn generation(&self) -> Option<u64> {
        self.0.value()[0].as_u64()
    }

    /// Those of its [fitness figures](Self::FITNESS) that are numbers.
    pub fn fitness(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        let row = self.0.value();
        Self::FITNESS
            .into_iter()
            .zip(1..)
            .filter_map(move |(name, index)| Some((name, row[index].as_f64()?)))
    }
}
