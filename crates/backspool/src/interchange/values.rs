//! Streams the JSON values of a file: an array's elements, or one a line, or the file as one.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::Progress;
use crate::{Error, Result};

/// The most bytes of JSON in one conversation.
pub const MAX_CONVERSATION: usize = 256 << 20;

/// How much is read at a time, and is looked at to tell the file's shape.
const BUFFER: usize = 256 << 10;

/// Takes each value with its place, such as "line 3". Its own errors end the reading.
pub type Sink<'a> = dyn FnMut(String, Result<&str, String>) -> Result<()> + 'a;

/// Fails once more has been read than `allowance`, which is topped up after each value.
struct Metered<'a, R> {
    source: R,
    allowance: &'a Cell<usize>,
    progress: &'a Progress,
}

/// Gives an error that was met early in its place, so that what came before it is kept.
struct Resumed<R> {
    failure: Option<io::Error>,
    source: R,
}

struct Elements<'a, 's> {
    sink: &'a mut Sink<'s>,
    allowance: &'a Cell<usize>,
    count: usize,
    failure: Option<Error>,
}

/// What cannot be read is passed to `sink`, and ends the reading only if nothing can follow it.
pub fn read(source: impl Read, is_lines: bool, progress: &Progress, sink: &mut Sink) -> Result<()> {
    let allowance = Cell::new(MAX_CONVERSATION);
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    let (mut source, mut head) =
        (Metered { source: text, allowance: &allowance, progress }, Vec::new());
    // One read would not do: the decoder's first gives only what it took to look for a mark.
    let failure = source.by_ref().take(BUFFER as u64).read_to_end(&mut head).err();
    let source = Resumed { failure, source };
    let (start, reader) =
        (head.trim_ascii_start(), BufReader::with_capacity(BUFFER, head.chain(source)));
    let starts_with_a_line = || {
        let mut lines = start.split(|&byte| byte == b'\n');
        lines.next().is_some_and(|line| serde_json::from_slice::<&RawValue>(line).is_ok())
            && lines.next().is_some()
    };
    let is_lines = is_lines && !is_spread_out(start);
    match start.first() {
        Some(b'[') if !is_lines => read_array(reader, &allowance, sink),
        _ if is_lines || starts_with_a_line() => read_lines(reader, &allowance, sink),
        _ => {
            for (number, value) in (1..)
                .zip(serde_json::Deserializer::from_reader(reader).into_iter::<Box<RawValue>>())
            {
                allowance.set(MAX_CONVERSATION);
                sink(
                    format!("value {number}"),
                    value.as_deref().map(RawValue::get).map_err(ToString::to_string),
                )?;
                if value.is_err() {
                    break;
                }
            }
            Ok(())
        }
    }
}

/// Whether the first value goes on over several lines, rather than being a line that was cut short.
fn is_spread_out(start: &[u8]) -> bool {
    let parse = |line| serde_json::from_slice::<&RawValue>(line);
    let mut lines =
        start.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let Some(first) = lines.next().map(<[u8]>::trim_ascii) else { return false };
    parse(first).is_err_and(|error| error.is_eof())
        && (first.iter().all(|byte| b"[{ ".contains(byte))
            || lines.next().is_some_and(|next| parse(next).is_err_and(|error| error.is_syntax())))
}

fn read_lines(reader: impl BufRead, allowance: &Cell<usize>, sink: &mut Sink) -> Result<()> {
    for (number, line) in (1..).zip(reader.split(b'\n')) {
        let place = format!("line {number}");
        match line {
            Ok(line) if line.trim_ascii().is_empty() => {}
            Ok(line) => {
                allowance.set(MAX_CONVERSATION);
                sink(
                    place,
                    serde_json::from_slice(&line)
                        .map(RawValue::get)
                        .map_err(|error| error.to_string()),
                )?;
            }
            Err(error) => return sink(place, Err(error.to_string())),
        }
    }
    Ok(())
}

fn read_array(reader: impl Read, allowance: &Cell<usize>, sink: &mut Sink) -> Result<()> {
    let mut elements = Elements { sink, allowance, count: 0, failure: None };
    let mut deserializer = serde_json::Deserializer::from_reader(reader);
    let read = deserializer.deserialize_seq(&mut elements).and_then(|()| deserializer.end());
    match (elements.failure, read) {
        (Some(failure), _) => Err(failure),
        (None, Err(error)) => (elements.sink)(
            format!("everything from entry {}", elements.count + 1),
            Err(error.to_string()),
        ),
        (None, Ok(())) => Ok(()),
    }
}

impl<'de> Visitor<'de> for &mut Elements<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while self.failure.is_none()
            && let Some(element) = elements.next_element::<Box<RawValue>>()?
        {
            self.count += 1;
            self.allowance.set(MAX_CONVERSATION);
            self.failure = (self.sink)(format!("entry {}", self.count), Ok(element.get())).err();
        }
        Ok(())
    }
}

impl<R: Read> Read for Resumed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.failure.take().map_or_else(|| self.source.read(buffer), Err)
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        let too_large =
            || io::Error::other(format!("it is over the limit of {} MiB", MAX_CONVERSATION >> 20));
        self.allowance.set(self.allowance.get().checked_sub(len).ok_or_else(too_large)?);
        self.progress.add(0, len as u64);
        Ok(len)
    }
}
