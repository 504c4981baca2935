//! The portable file: an array of the ten fields, as MessagePack-CSharp writes one.

use rmp::encode::{
    write_array_len, write_bin, write_ext_meta, write_map_len, write_sint, write_str,
};
use rmpv::ValueRef;

use super::{Checkpoint, GenerationStats, Packed};
use crate::{Error, MAX_NESTING, Result, Timestamp};

const TIMESTAMP: i8 = -1;

/// What an unset `DateTime` is: the year 1.
const UNSET: i64 = -62_135_596_800;

/// The rest of a file.
struct Reader<'a>(&'a [u8]);

impl Checkpoint {
    /// Reads a portable file. A field that is nil is empty.
    pub fn from_message_pack(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        reader.checkpoint().ok_or_else(|| {
            Error::invalid(format!(
                "it is not a MessagePack checkpoint, or is cut short, at byte {}",
                bytes.len() - reader.0.len()
            ))
        })
    }

    /// Writes a portable file.
    pub fn to_message_pack(&self) -> Vec<u8> {
        self.write(&self.population_data, &self.best_genome_data, &self.history)
            .expect("a vector takes any write")
    }

    /// All but the genomes and the history.
    pub(super) fn details(&self) -> Vec<u8> {
        self.write(&[], &[], &[]).expect("a vector takes any write")
    }

    fn write(
        &self,
        population: &[Vec<u8>],
        best: &[u8],
        history: &[GenerationStats],
    ) -> std::io::Result<Vec<u8>> {
        let mut out = Vec::with_capacity(
            population.iter().map(|genome| genome.len() + 5).sum::<usize>() + best.len() + 4096,
        );
        write_array_len(&mut out, 10)?;
        write_sint(&mut out, self.generation.into())?;
        write_str(&mut out, &self.stage_name)?;
        write_sint(&mut out, self.stage_number.into())?;
        write_array_len(&mut out, population.len() as u32)?;
        population
            .iter()
            .map(Vec::as_slice)
            .chain([best])
            .try_for_each(|genome| write_bin(&mut out, genome))?;
        write_array_len(&mut out, history.len() as u32)?;
        history.iter().for_each(|row| out.extend(&row.0.0));
        for time in [self.created_at, self.training_started_at] {
            let bytes = time_bytes(time);
            write_ext_meta(&mut out, bytes.len() as u32, TIMESTAMP)?;
            out.extend(bytes);
        }
        write_str(&mut out, &self.version)?;
        write_map_len(&mut out, self.metadata.len() as u32)?;
        for (name, value) in &self.metadata {
            write_str(&mut out, name)?;
            out.extend(&value.0);
        }
        Ok(out)
    }
}

/// The shortest of the extension's three forms.
fn time_bytes(time: Timestamp) -> Vec<u8> {
    let (seconds, nanos) = (
        time.as_nanosecond().div_euclid(1_000_000_000) as i64,
        time.as_nanosecond().rem_euclid(1_000_000_000) as u32,
    );
    match u32::try_from(seconds) {
        Ok(seconds) if nanos == 0 => seconds.to_be_bytes().into(),
        _ if (0..1 << 34).contains(&seconds) => {
            (u64::from(nanos) << 34 | seconds as u64).to_be_bytes().into()
        }
        _ => [&nanos.to_be_bytes()[..], &seconds.to_be_bytes()].concat(),
    }
}

impl<'a> Reader<'a> {
    fn checkpoint(&mut self) -> Option<Checkpoint> {
        let later_fields = rmp::decode::read_array_len(&mut self.0).ok()?.checked_sub(10)?;
        let checkpoint = Checkpoint {
            generation: rmp::decode::read_int(&mut self.0).ok()?,
            stage_name: self.text()?,
            stage_number: rmp::decode::read_int(&mut self.0).ok()?,
            population_data: self.list(Self::bytes)?,
            best_genome_data: self.bytes()?,
            history: self.list(|reader| reader.packed().map(GenerationStats))?,
            created_at: self.time()?,
            training_started_at: self.time()?,
            version: self.text()?,
            metadata: {
                let count =
                    if self.is_nil() { 0 } else { rmp::decode::read_map_len(&mut self.0).ok()? };
                (0..count).map(|_| Some((self.text()?, self.packed()?))).collect::<Option<_>>()?
            },
        };
        // More fields would be lost on the way back out.
        (later_fields == 0 && self.0.is_empty()).then_some(checkpoint)
    }

    fn is_nil(&mut self) -> bool {
        self.0.strip_prefix(&[rmp::Marker::Null.to_u8()]).inspect(|rest| self.0 = rest).is_some()
    }

    fn value(&mut self) -> Option<ValueRef<'a>> {
        rmpv::decode::read_value_ref_with_max_depth(&mut self.0, 2 * MAX_NESTING).ok()
    }

    fn packed(&mut self) -> Option<Packed> {
        let start = self.0;
        self.value().map(|_| Packed(start[..start.len() - self.0.len()].to_vec()))
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count =
            if self.is_nil() { 0 } else { rmp::decode::read_array_len(&mut self.0).ok()? };
        (0..count).map(|_| read(self)).collect()
    }

    fn text(&mut self) -> Option<String> {
        match self.value()? {
            ValueRef::Nil => Some(String::new()),
            ValueRef::String(text) => text.into_string(),
            _ => None,
        }
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        match self.value()? {
            ValueRef::Nil => Some(Vec::new()),
            ValueRef::Binary(bytes) => Some(bytes.to_vec()),
            _ => None,
        }
    }

    fn time(&mut self) -> Option<Timestamp> {
        let (seconds, nanos) = match self.value()? {
            ValueRef::Nil => (UNSET, 0),
            ValueRef::Ext(TIMESTAMP, bytes) if bytes.len() == 12 => (
                i64::from_be_bytes(*bytes.last_chunk()?),
                u32::from_be_bytes(*bytes.first_chunk()?),
            ),
            ValueRef::Ext(TIMESTAMP, bytes) if bytes.len() == 4 => {
                (u32::from_be_bytes(*bytes.first_chunk()?).into(), 0)
            }
            ValueRef::Ext(TIMESTAMP, bytes) => {
                let both = u64::from_be_bytes(bytes.try_into().ok()?);
                ((both & ((1 << 34) - 1)) as i64, (both >> 34) as u32)
            }
            _ => return None,
        };
        Timestamp::new(seconds, nanos.try_into().ok()?).ok()
    }
}
