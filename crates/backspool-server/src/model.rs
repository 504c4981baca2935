//! A model behind an OpenAI-compatible endpoint.

use std::error::Error;
use std::time::Duration;

use backspool::Json;
use backspool::conversation::{Part, Usage};
use futures_util::{Stream, StreamExt, TryStreamExt, future};
use serde::Deserialize;
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use url::Url;

/// A local model may read a long context for minutes before its first word.
const SILENCE: Duration = Duration::from_secs(300);

/// The most bytes that are taken of one reply, as it is sent.
const LONGEST_REPLY: usize = 256 << 20;

/// The model that answers in the workbench.
#[derive(Clone)]
pub struct Model {
    client: reqwest::Client,
    url: Url,
    name: String,
    key: Option<String>,
}

/// What one event of a reply adds to it.
#[derive(Default)]
pub(crate) struct Delta {
    pub parts: Vec<Part>,
    pub finish_reason: Option<String>,
    pub usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Tokens>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Said>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Said {
    content: Option<String>,
    // Servers disagree on the name.
    reasoning_content: Option<String>,
    reasoning: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
}

impl Model {
    /// `base` is the URL that `/chat/completions` follows, such as `http://localhost:11434/v1`.
    pub fn new(base: &str, name: &str, key: Option<String>) -> Result<Self, String> {
        let url = format!(
            "{}/chat/completions",
            base.trim_end_matches('/').trim_end_matches("/chat/completions")
        );
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the model's URL must be like http://localhost:11434/v1")?;
        let client = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(SILENCE);
        Ok(Self { client: client.build().map_err(explain)?, url, name: name.to_owned(), key })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Its reply to `messages`, as it comes. Dropping the stream hangs up. An error is for people.
    pub(crate) fn ask(
        &self,
        messages: &[Json],
    ) -> impl Stream<Item = Result<Delta, String>> + use<> {
        let body = json!({
            "model": self.name, "messages": messages, "stream": true, "stream_options": {"include_usage": true}
        });
        let mut request = self.client.post(self.url.clone()).json(&body);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let key = self.key.clone();
        // An endpoint may quote the key that it refuses, and the error is stored.
        let censor =
            move |words: String| key.iter().fold(words, |words, key| words.replace(key, "…"));
        futures_util::stream::once(deltas(request)).try_flatten().map_err(censor)
    }
}

async fn deltas(
    request: reqwest::RequestBuilder,
) -> Result<impl Stream<Item = Result<Delta, String>>, String> {
    let mut response = request.send().await.map_err(|error| explain(error.without_url()))?;
    if !response.status().is_success() {
        let body = response.chunk().await.ok().flatten().unwrap_or_default();
        let said = serde_json::from_slice::<Value>(&body)
            .ok()
            .and_then(|body| Some(message_of(body.get("error")?)));
        return Err(format!(
            "The model answered {}. {}",
            response.status(),
            said.unwrap_or_default()
        ));
    }
    let mut received = 0;
    let bytes = response.bytes_stream().take_while(move |bytes| {
        received += bytes.as_ref().map_or(0, |bytes| bytes.len());
        future::ready(received <= LONGEST_REPLY)
    });
    let events = SseByteStream::new(bytes.map_err(reqwest::Error::without_url)).map_err(explain);
    let data = events.try_filter_map(|event| future::ok(event.data));
    Ok(data
        .try_take_while(|data| future::ok(data != "[DONE]"))
        .and_then(|data| future::ready(parse(&data))))
}

fn parse(data: &str) -> Result<Delta, String> {
    let Chunk { choices, usage, error } = serde_json::from_str(data)
        .map_err(|error| format!("The model's reply is not in OpenAI's format: {error}"))?;
    if let Some(error) = error {
        return Err(format!("The model failed. {}", message_of(&error)));
    }
    let choice = choices.into_iter().flatten().next();
    let (said, finish_reason) =
        choice.map(|choice| (choice.delta, choice.finish_reason)).unwrap_or_default();
    let Said { content, reasoning_content, reasoning } = said.unwrap_or_default();
    let parts = [reasoning_content.or(reasoning).map(Part::reasoning), content.map(Part::text)];
    let usage = usage.map(|Tokens { prompt_tokens, completion_tokens, total_tokens }| Usage {
        prompt_tokens,
        completion_tokens,
        total_tokens,
        ..Usage::default()
    });
    let parts =
        parts.into_iter().flatten().filter(|part| part.content.as_deref() != Some("")).collect();
    Ok(Delta { parts, finish_reason, usage })
}

fn message_of(error: &Value) -> String {
    let message = error.get("message").unwrap_or(error);
    message.as_str().map_or_else(|| message.to_string(), str::to_owned)
}

/// The outermost error only says that a request failed.
fn explain(error: impl Error + 'static) -> String {
    let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    format!("The connection to the model failed: {}", cause.unwrap_or(&error))
}
