//! What is saved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Error, Item, Result};

/// One step's state, borrowing its tensors.
#[derive(Clone, Default)]
pub struct State<'a> {
    /// JSON in which `{"$array": {"name": …}}` stands for each tensor.
    pub json: Vec<u8>,
    /// The tensors.
    pub tensors: Vec<Tensor<'a>>,
    /// Measurements, for `best`, retention and plots.
    pub metrics: BTreeMap<String, f64>,
    /// Further slots, each a list that is shared with the last checkpoint's item by item.
    pub lists: BTreeMap<String, Vec<Item>>,
    /// The [receipts](super::Shard::receipt) of further tensors, which other processes have written.
    pub shards: Vec<Vec<u8>>,
}

/// An array, or a population of them.
#[derive(Clone)]
pub struct Tensor<'a> {
    /// More than one if it is tied to others.
    pub names: Vec<String>,
    /// What it is.
    pub info: TensorInfo,
    /// Its bytes: one part, or for a population one a genome.
    pub parts: Vec<&'a [u8]>,
}

/// What is known of a tensor without reading it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorInfo {
    /// As PyTorch names it, such as `float32` or `bfloat16`. Bytes are little-endian.
    pub dtype: String,
    /// Its dimensions.
    pub shape: Vec<usize>,
    /// The dimensions as they lie in memory, outermost first. Empty is row-major.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
    /// For a population: runs of genomes, each a count and their length in bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub genomes: Option<Vec<(usize, usize)>>,
}

impl<'a> State<'a> {
    /// A state that maps each name to its tensor, and has nothing else.
    pub fn of_tensors(tensors: Vec<Tensor<'a>>) -> Self {
        let names = tensors.iter().flat_map(|tensor| &tensor.names);
        let pairs: Vec<_> = names.flat_map(|name| [json!(name), placeholder(name)]).collect();
        Self { json: json!({"$dict": pairs}).to_string().into(), tensors, ..Self::default() }
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut names = std::collections::HashSet::new();
        for Tensor { names: own, info, parts } in &self.tensors {
            let lens = parts.iter().map(|part| part.len());
            let fits = match &info.genomes {
                Some(_) => lens.eq(info.genome_lens()),
                None => parts.len() == 1 && info.byte_len().is_none_or(|len| len == parts[0].len()),
            };
            if !fits || own.is_empty() || !own.iter().all(|name| names.insert(name)) {
                return Err(Error::invalid(format!(
                    "tensor {own:?} needs a name of its own, and bytes that fit its shape"
                )));
            }
        }
        Ok(())
    }
}

impl<'a> Tensor<'a> {
    /// A row-major array.
    pub fn new(name: &str, dtype: &str, shape: &[usize], bytes: &'a [u8]) -> Self {
        let info = TensorInfo {
            dtype: dtype.to_owned(),
            shape: shape.to_vec(),
            order: Vec::new(),
            genomes: None,
        };
        Self { names: vec![name.to_owned()], info, parts: vec![bytes] }
    }

    /// Genomes of any lengths. Relatives compress together.
    pub fn population(name: &str, genomes: Vec<&'a [u8]>) -> Self {
        let mut tensor =
            Self::new(name, "uint8", &[genomes.iter().map(|genome| genome.len()).sum()], &[]);
        tensor.set_genomes(genomes);
        tensor
    }

    /// Makes it a population of these.
    pub fn set_genomes(&mut self, genomes: Vec<&'a [u8]>) {
        self.info.genomes = Some(
            genomes
                .chunk_by(|a, b| a.len() == b.len())
                .map(|run| (run.len(), run[0].len()))
                .collect(),
        );
        self.parts = genomes;
    }
}

impl TensorInfo {
    /// The bytes of one element, if its type is known.
    pub fn width(&self) -> Option<usize> {
        let bits = match self.dtype.as_str() {
            "bool" => 8,
            name => {
                let rest = ["float", "bfloat", "int", "uint", "complex"]
                    .iter()
                    .find_map(|kind| name.strip_prefix(kind))?;
                rest.split('_').next()?.parse().ok()?
            }
        };
        Some(bits / 8).filter(|&width| width > 0)
    }

    pub(super) fn float_width(&self) -> Option<usize> {
        let width = if self.dtype.starts_with("complex") {
            self.width()? / 2
        } else {
            self.width().filter(|_| self.dtype.contains("float"))?
        };
        Some(width).filter(|width| matches!(width, 2 | 4 | 8))
    }

    pub(super) fn genome_lens(&self) -> impl Iterator<Item = usize> {
        self.genomes.iter().flatten().flat_map(|&(count, len)| std::iter::repeat_n(len, count))
    }

    fn byte_len(&self) -> Option<usize> {
        Some(self.shape.iter().fold(self.width()?, |len, &size| len.saturating_mul(size)))
    }
}

pub(super) fn placeholder(name: &str) -> serde_json::Value {
    json!({"$array": {"name": name}})
}
