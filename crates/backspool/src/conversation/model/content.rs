//! What a part becomes in a model's context.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::conversation::blocks::{self, ANY_IMAGE, CACHE_CONTROL, PDF, URL};
use crate::conversation::{Part, PartKind};
use crate::{Json, Members};

/// The image types that both APIs take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Content, with the `cache_control` that it came with.
pub struct Block {
    pub content: Content,
    pub cache: Option<Json>,
}

pub enum Content {
    Text(String),
    Image { media_type: String, base64: String },
    ImageUrl(String),
    Pdf { name: String, base64: String },
    PdfUrl(String),
}

/// What a tool gave back.
pub struct Outcome {
    pub contents: Vec<Content>,
    pub failed: bool,
    pub cache: Option<Json>,
}

impl From<Part> for Block {
    fn from(part: Part) -> Self {
        Self { cache: cache_control(&part), content: part.into() }
    }
}

impl From<Part> for Content {
    fn from(part: Part) -> Self {
        match part.kind {
            PartKind::Text | PartKind::Reasoning => Self::Text(part.content.unwrap_or_default()),
            PartKind::Error => Self::Text(format!("[Error: {}]", part.error.to_text())),
            PartKind::Tool => {
                let text = Outcome::of(&part).map(|outcome| outcome.text());
                Self::Text(format!("[A tool's result: {}]", text.unwrap_or_default()))
            }
            PartKind::File => Self::of_file(part),
        }
    }
}

impl Content {
    fn of_file(part: Part) -> Self {
        let url: Option<String> = part.extra.get(URL).and_then(Json::decode);
        let name = part.relative_path.clone().unwrap_or_else(|| "attachment".to_owned());
        let (part, url) = match url.as_deref().and_then(blocks::embedded_file) {
            Some(embedded) => (embedded, None),
            None => (part, url),
        };
        let media_type = part.media_type.as_deref().or_else(|| type_by_ending(url.as_ref()?));
        match (media_type.unwrap_or(""), part.base64, url) {
            (image, Some(base64), _) if IMAGES.contains(&image) => {
                Self::Image { media_type: image.to_owned(), base64 }
            }
            (PDF, Some(base64), _) => Self::Pdf { name, base64 },
            (image, None, Some(url)) if image == ANY_IMAGE || IMAGES.contains(&image) => {
                Self::ImageUrl(url)
            }
            (PDF, None, Some(url)) => Self::PdfUrl(url),
            (_, base64, url) => {
                let decoded = || String::from_utf8(BASE64_STANDARD.decode(base64?).ok()?).ok();
                let place = url.map(|url| format!(", at {url}")).unwrap_or_default();
                Self::Text(match part.content.or_else(decoded) {
                    Some(text) => format!("[The file {name}{place}:]\n{text}"),
                    None => format!("[The file {name}{place}]"),
                })
            }
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    /// For where only text may stand.
    pub fn as_text(&self) -> &str {
        match self {
            Self::Text(text) | Self::ImageUrl(text) | Self::PdfUrl(text) => text,
            Self::Image { .. } => "[An image]",
            Self::Pdf { .. } => "[A PDF file]",
        }
    }
}

impl Outcome {
    /// `None` for a call that is pending.
    pub fn of(part: &Part) -> Option<Self> {
        let failed = !part.error.is_null();
        let json = Some(if failed { &part.error } else { &part.result });
        let json = json.filter(|json| !json.is_absent())?;
        let blocks = json.decode::<Vec<Members>>().filter(|blocks| {
            !blocks.is_empty() && blocks.iter().all(|block| block.contains_key("type"))
        });
        let inner = blocks.iter().flatten().find_map(|block| block.get(CACHE_CONTROL).cloned());
        let contents = match blocks {
            Some(blocks) => blocks.into_iter().map(result_content).collect(),
            None => vec![Content::Text(json.to_text())],
        };
        Some(Self { contents, failed, cache: cache_control(part).or(inner) })
    }

    /// For a call that has no result.
    pub fn interrupted() -> Self {
        let text = Content::Text("The call was interrupted, and has no result.".to_owned());
        Self { contents: vec![text], failed: true, cache: None }
    }

    pub fn text(&self) -> String {
        self.contents.iter().map(Content::as_text).collect::<Vec<_>>().join("\n")
    }
}

pub fn cache_control(part: &Part) -> Option<Json> {
    part.extra.get(CACHE_CONTROL).filter(|cache| !cache.is_null()).cloned()
}

/// Neither API has a place for the other members of a text, such as its source, so they follow it.
fn result_content(mut block: Members) -> Content {
    block.retain(|name, value| name != CACHE_CONTROL && !value.is_null());
    let text = block.get("text").and_then(Json::decode::<String>);
    let is_text = block.get("type").is_some_and(|kind| kind.to_text().ends_with("text"));
    match text.filter(|_| is_text) {
        Some(text) => {
            block.retain(|name, _| name != "type" && name != "text");
            let others = (!block.is_empty()).then(|| format!("\n{}", Json::of(&block).as_str()));
            Content::Text(text + &others.unwrap_or_default())
        }
        None => {
            let ours = Json::of(&block).decode::<Part>().filter(|part| part.base64.is_some());
            let file = Some(ours.unwrap_or_else(|| blocks::block(&block)));
            let file = file.filter(|part| part.kind == PartKind::File);
            file.map_or_else(|| Content::Text(Json::of(&block).to_text()), Content::from)
        }
    }
}

fn type_by_ending(url: &str) -> Option<&'static str> {
    let (_, ending) = url.split(['?', '#']).next()?.rsplit_once('.')?;
    match ending.to_lowercase().as_str() {
        "png" | "jpg" | "jpeg" | "gif" | "webp" => Some(ANY_IMAGE),
        "pdf" => Some(PDF),
        _ => None,
    }
}
