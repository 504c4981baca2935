use std::io::{self, Write};

use crate::conversation::blocks::URL;
use crate::conversation::slot::DOCUMENT;
use crate::conversation::{Part, PartKind, TodoStatus, Transcript};
use crate::{Checkpoint, Json, Result};

/// Writes a conversation's state for people to read.
pub fn write_markdown(checkpoint: &Checkpoint, out: &mut impl Write) -> Result<()> {
    let (transcript, document) = (Transcript::at(checkpoint), checkpoint.slot(DOCUMENT).text()?);
    let title = checkpoint
        .version()
        .map(|version| version.title.as_str())
        .filter(|title| !title.is_empty());
    writeln!(out, "# {}", one_line(title.unwrap_or(checkpoint.thread().name())))?;
    let compaction = transcript.compaction()?;
    let mark_compaction = |out: &mut dyn Write, place: usize| {
        let here = compaction.iter().filter(|compaction| compaction.messages == place);
        here.into_iter()
            .try_for_each(|compaction| writeln!(out, "\n## Compaction\n\n{}", compaction.summary))
    };
    for (place, message) in transcript.all_messages()?.iter().enumerate() {
        mark_compaction(out, place)?;
        let role = one_line(&message.role());
        let (initial, rest) = role.split_at(role.ceil_char_boundary(1));
        writeln!(out, "\n## {}{rest}", initial.to_uppercase())?;
        message.parts().iter().try_for_each(|part| write_part(part, out))?;
    }
    mark_compaction(out, transcript.message_count())?;
    for (place, todo) in
        transcript.todos()?.iter().filter(|todo| todo.status != TodoStatus::Removed).enumerate()
    {
        let heading = if place == 0 { "\n## Todos\n\n" } else { "" };
        writeln!(
            out,
            "{heading}- [{}] {}",
            if todo.status == TodoStatus::Completed { 'x' } else { ' ' },
            one_line(&todo.content)
        )?;
    }
    if !document.is_empty() {
        writeln!(out, "\n## Document\n\n{}", document.trim_end())?;
    }
    Ok(())
}

fn write_part(part: &Part, out: &mut impl Write) -> io::Result<()> {
    let text = part.content.as_deref().unwrap_or("").trim_end();
    match part.kind {
        PartKind::Text | PartKind::Reasoning if text.is_empty() => Ok(()),
        PartKind::Text => writeln!(out, "\n{text}"),
        PartKind::Reasoning => writeln!(out, "\n> {}", text.replace('\n', "\n> ")),
        PartKind::File => {
            let url = part.extra.get(URL).map(Json::to_text);
            let name = part.relative_path.as_ref().or(url.as_ref()).or(part.media_type.as_ref());
            let label = format!("**File** {}", one_line(name.map_or("", String::as_str)));
            if text.is_empty() {
                writeln!(out, "\n{label}")
            } else {
                write_fenced(&label, text, out)
            }
        }
        PartKind::Tool | PartKind::Error => {
            let call = format!("**Tool call** {}", one_line(part.name.as_deref().unwrap_or("")));
            for (label, json) in [
                (call.as_str(), &part.input),
                ("**Result**", &part.result),
                ("**Error**", &part.error),
            ] {
                if !json.is_null() {
                    write_fenced(label, &json.to_text(), out)?;
                }
            }
            Ok(())
        }
    }
}

fn write_fenced(label: &str, body: &str, out: &mut impl Write) -> io::Result<()> {
    // Longer than any run of backticks within, so that the text cannot close it.
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
    writeln!(out, "\n{label}\n\n{fence}\n{}\n{fence}", body.trim_end())
}

fn one_line(text: &str) -> String {
    text.replace(['\r', '\n'], " ")
}
