//! Standard output: colour on a terminal, and stored text that stays text.

use std::borrow::Cow;
use std::fmt::Arguments;
use std::io::{self, BufWriter, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use backspool::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::failure::Outcome;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub struct Output {
    pub json: bool,
    pub colour: bool,
    stdout: BufWriter<io::Stdout>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self { json, colour, stdout: BufWriter::with_capacity(64 << 10, io::stdout()) }
    }

    /// What `write!` and `writeln!` call. Stored text must have passed through [`safe`].
    pub fn write_fmt(&mut self, arguments: Arguments) -> Outcome {
        let text = arguments.to_string();
        Ok(match self.colour {
            true => self.stdout.write_all(text.as_bytes()),
            false => write!(self.stdout, "{}", anstream::adapter::strip_str(&text)),
        }?)
    }

    /// For content that is too large to hold, and only where that is not a terminal.
    pub fn raw(&mut self) -> Option<&mut impl Write> {
        (!io::stdout().is_terminal()).then_some(&mut self.stdout)
    }

    /// Writes stored bytes exactly, unless a terminal would take some of them for commands.
    pub fn content(&mut self, bytes: &[u8]) -> Outcome {
        Ok(match io::stdout().is_terminal() {
            true => self.stdout.write_all(safe(&String::from_utf8_lossy(bytes)).as_bytes()),
            false => self.stdout.write_all(bytes),
        }?)
    }

    pub fn json(&mut self, value: &impl Serialize) -> Outcome {
        let json = serde_json::to_string_pretty(value).map_err(io::Error::from)?;
        // JSON lets these controls stand in strings, and some terminals obey them.
        let is_control = |c: char| ('\u{7f}'..='\u{9f}').contains(&c);
        writeln!(self.stdout, "{}", escape(&json, is_control, |c| format!("\\u{:04x}", c as u32)))?;
        Ok(())
    }

    /// Prints `value` under `--json`, and otherwise one line.
    pub fn report(&mut self, value: &impl Serialize, line: Arguments) -> Outcome {
        if self.json { self.json(value) } else { writeln!(self, "{line}") }
    }

    pub fn flush(&mut self) -> Outcome {
        Ok(self.stdout.flush()?)
    }
}

/// Spells out control characters, but for line ends and tabs.
pub fn safe(text: &str) -> Cow<'_, str> {
    let spell = |c: char| c.escape_default().to_string();
    let is_control = |c: char| c.is_control() && !"\n\t".contains(c);
    match text.contains('\r') {
        true => escape(&text.replace("\r\n", "\n"), is_control, spell).into_owned().into(),
        false => escape(text, is_control, spell),
    }
}

/// [`safe`], for text that must keep to one line.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, char::is_control, |c| c.escape_default().to_string())
}

fn escape(
    text: &str,
    needs: impl Fn(char) -> bool,
    spell: impl Fn(char) -> String,
) -> Cow<'_, str> {
    if !text.contains(&needs) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    text.chars().for_each(|c| if needs(c) { escaped.push_str(&spell(c)) } else { escaped.push(c) });
    escaped.into()
}

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// "1 thread", "2 threads".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Says something on standard error that is no part of the result.
pub fn warn(message: &str) {
    anstream::eprintln!("{YELLOW}{BOLD}warning:{BOLD:#} {}", safe(message));
}
