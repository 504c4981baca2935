//! Steps and their parts: what an agent does within one message.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Todo;
use super::blocks::{REDACTED, SIGNATURE};
use crate::open_struct::open_struct;
use crate::{Error, Json, Result};

open_struct! {
    /// One request to a model, and what came of it. Times are in milliseconds since 1970.
    pub struct Step {
        /// Made up if it is not given.
        "id" id: String,
        /// Its place in its message, from 0. It is set when the step is added.
        "stepIndex" index: usize,
        /// What the model said and did, in order.
        "parts" parts: Vec<Part>,
        /// `active` until it is ended.
        "status" status: Status,
    } optional {
        /// Anything, such as `{cpu, memory}`.
        "metadata" metadata: Json,
        /// The tokens that it took.
        "usage" usage: Option<Usage>,
        /// Who served the model.
        "provider" provider: Option<String>,
        /// The model.
        "model" model: Option<String>,
        /// How long it took.
        #[schema(value_type = Option<f64>)]
        "duration" duration: Option<serde_json::Number>,
        /// Why the model stopped, such as `stop` or `tool-calls`.
        "finishReason" finish_reason: Option<String>,
        /// When it began.
        #[schema(value_type = Option<f64>)]
        "startTime" start_time: Option<serde_json::Number>,
        /// When it ended.
        #[schema(value_type = Option<f64>)]
        "endTime" end_time: Option<serde_json::Number>,
        /// The todos as they were when it began. Every step that is read has them.
        #[schema(value_type = Option<Vec<Todo>>)]
        "todoSnapshot" todo_snapshot: Option<Arc<[Todo]>>,
    }
}

open_struct! {
    /// A piece of a step or message. Its `type` says which of the other fields it has.
    pub struct Part {
        /// What it is.
        "type" kind: PartKind,
    } optional {
        /// Of `text` and `reasoning`; of a `file`, its text.
        "content" content: Option<String>,
        /// Of a `tool`: the call's id.
        "toolId" tool_id: Option<String>,
        /// Of a `tool`: its name.
        "name" name: Option<String>,
        /// Of a `tool`: its arguments.
        "input" input: Json,
        /// Of a `tool`: what it returned.
        "result" result: Json,
        /// Of a `tool` or an `error`: what went wrong.
        "error" error: Json,
        /// Of a `file`: where it is.
        "relativePath" relative_path: Option<String>,
        /// Of a `file`: its bytes.
        "size" size: Option<u64>,
        /// Of a `file`: its type, such as `image/png`.
        "mediaType" media_type: Option<String>,
        /// Of a `file`: its content.
        "base64" base64: Option<String>,
    }
}

open_struct! {
    /// A count of tokens.
    pub struct Usage {} optional {
        /// Those that were sent.
        "promptTokens" prompt_tokens: Option<u64>,
        /// Those that came back.
        "completionTokens" completion_tokens: Option<u64>,
        /// Both.
        "totalTokens" total_tokens: Option<u64>,
    }
}

/// What a part is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    /// Words for the reader.
    #[default]
    Text,
    /// The model's thinking.
    Reasoning,
    /// A tool call, with its outcome once there is one.
    Tool,
    /// An attachment.
    File,
    /// A failure.
    Error,
}

/// How far a step or message has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Under way, or left so by a crash.
    #[default]
    Active,
    /// Done.
    Completed,
    /// Failed.
    Error,
    /// Stopped on purpose.
    Abort,
}

impl Part {
    /// Words for the reader.
    pub fn text(content: impl Into<String>) -> Self {
        Self { content: Some(content.into()), ..Self::default() }
    }

    /// The model's thinking.
    pub fn reasoning(content: impl Into<String>) -> Self {
        Self { kind: PartKind::Reasoning, ..Self::text(content) }
    }

    /// A tool call with no outcome yet.
    pub fn tool(id: impl Into<String>, name: impl Into<String>, input: Json) -> Self {
        Self {
            kind: PartKind::Tool,
            tool_id: Some(id.into()),
            name: Some(name.into()),
            input,
            ..Self::default()
        }
    }

    /// Whether it is a tool call that has neither a result nor an error.
    pub fn is_pending(&self) -> bool {
        self.kind == PartKind::Tool && self.result.is_absent() && self.error.is_null()
    }

    /// Whether it is text or reasoning, which can be streamed.
    pub fn is_prose(&self) -> bool {
        matches!(self.kind, PartKind::Text | PartKind::Reasoning)
    }

    /// Whether it is reasoning that has been signed or redacted, and so must stay as it is.
    pub(crate) fn is_sealed(&self) -> bool {
        self.seal(SIGNATURE).or_else(|| self.seal(REDACTED)).is_some()
    }

    /// A stream opens a block of reasoning with an empty signature, which is none.
    pub(crate) fn seal(&self, member: &str) -> Option<String> {
        let seal: String = self.extra.get(member)?.decode()?;
        (self.kind == PartKind::Reasoning && !seal.is_empty()).then_some(seal)
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.kind {
            _ if self.is_prose() && self.content.is_none() && !self.is_sealed() => {
                Err(Error::invalid("a text or reasoning part needs `content`"))
            }
            PartKind::Tool if self.tool_id.is_none() || self.name.is_none() => {
                Err(Error::invalid("a tool part needs `toolId` and `name`"))
            }
            _ => Ok(()),
        }
    }
}

impl Step {
    /// A step that is over.
    pub fn completed(parts: impl IntoIterator<Item = Part>) -> Self {
        Self { parts: parts.into_iter().collect(), status: Status::Completed, ..Self::default() }
    }

    /// Adds a part. Text or reasoning continues the last part if that is of its kind, and a tool
    /// part fills in the call that has its id. A `signature` ends the reasoning before it.
    pub fn append(&mut self, part: &Part) -> Result<()> {
        let is_call = |known: &&mut Part| part.tool_id.is_some() && known.tool_id == part.tool_id;
        if let Some(call) = self.parts.iter_mut().find(is_call) {
            *call = crate::json::merged(call, &Part { kind: call.kind, ..part.clone() })?;
            return Ok(());
        }
        let is_bare =
            *part == Part { kind: part.kind, content: part.content.clone(), ..Part::default() };
        let last = self.parts.last_mut().filter(|last| last.kind == part.kind && !last.is_sealed());
        match (last, &part.content) {
            (Some(last), Some(more)) if is_bare && part.is_prose() => {
                last.content.get_or_insert_default().push_str(more)
            }
            (Some(last), more) if part.seal(SIGNATURE).is_some() => {
                // A client may send the finished block, whose text it has streamed already.
                let more = more.as_deref().filter(|_| *more != last.content).unwrap_or("");
                last.content.get_or_insert_default().push_str(more);
                last.extra.extend(part.extra.clone());
            }
            _ => self.parts.push(part.clone()),
        }
        Ok(())
    }

    /// Replaces some of its members, such as `status` or `usage`, by their names in JSON.
    pub fn merge(&mut self, changes: &crate::Members) -> Result<()> {
        *self = crate::json::merged(self, changes)?;
        Ok(())
    }

    /// Whether the model's turn ended with it, rather than going on after tools.
    pub(crate) fn ends_turn(&self) -> bool {
        match self.status {
            Status::Active => false,
            Status::Completed => {
                self.finish_reason.as_ref().is_some_and(|reason| !reason.contains("tool"))
            }
            Status::Error | Status::Abort => true,
        }
    }
}

impl Usage {
    /// `None` if there are none.
    pub(crate) fn sum<'a>(usages: impl Iterator<Item = &'a Self>) -> Option<Self> {
        let add =
            |a: Option<u64>, b: Option<u64>| Some(a.unwrap_or(0).saturating_add(b.unwrap_or(0)));
        usages.fold(None, |sum: Option<Self>, next| {
            let sum = sum.unwrap_or_default();
            Some(Self {
                prompt_tokens: add(sum.prompt_tokens, next.prompt_tokens),
                completion_tokens: add(sum.completion_tokens, next.completion_tokens),
                total_tokens: add(
                    sum.total_tokens,
                    next.total_tokens.or(add(next.prompt_tokens, next.completion_tokens)),
                ),
                ..sum
            })
        })
    }
}
