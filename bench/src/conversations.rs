//! Conversations, through HTTP.

use anyhow::Result;
use serde_json::{Value, json};

use crate::corpus::Corpus;
use crate::measure::{Figure, Target, disk_usage, median, row, scratch, seconds};
use crate::server::Server;

/// What a client that sends everything each time holds in memory.
#[derive(Default)]
struct Client {
    messages: Vec<Value>,
    chat: Vec<Value>,
    document: String,
}

impl Client {
    fn add_message(&mut self, corpus: &mut Corpus) {
        let message = corpus.message();
        self.chat.push(json!({"role": message["role"], "content": message["content"]}));
        self.messages.push(message);
    }

    fn rewrite_a_sentence(&mut self, corpus: &mut Corpus) {
        let start =
            self.document.floor_char_boundary(corpus.random.usize(..self.document.len() - 200));
        self.document.replace_range(
            start..self.document.floor_char_boundary(start + 150),
            &corpus.text(150),
        );
    }

    fn save_body(&self, name: &str) -> String {
        let body = json!({
            "conversation_id": name, "user_id": "local", "messages": self.messages,
            "chat_messages": self.chat, "current_blog_content": self.document,
        });
        body.to_string()
    }
}

pub fn versions(corpus: &mut Corpus) -> Result<()> {
    let folder = scratch()?;
    let (server, http) = (Server::start(folder.path())?, ureq::agent());
    let mut client = Client { document: corpus.text(50_000), ..Client::default() };
    let mut copies = 0;
    for number in 1..=200 {
        client.add_message(corpus);
        client.add_message(corpus);
        client.rewrite_a_sentence(corpus);
        server.post(&http, "/v1/context/save", &client.save_body("blog"))?;
        let snapshot = json!({
            "user_id": "local", "conversation_id": "blog", "messages": client.messages,
            "chatContext": client.chat, "current_blog": client.document,
        });
        copies += client.document.len()
            + snapshot.to_string().len()
            + json!(client.chat).to_string().len();
        let version = json!({
            "conversation_id": "blog", "user_id": "local", "title": format!("Version {number}"),
            "content": client.document, "context_snapshot": snapshot,
        });
        server.post(&http, "/v1/checkpoints/create", &version.to_string())?;
    }
    drop(server);
    let (stored, copies) =
        (Figure::Bytes(disk_usage(folder.path())?), Figure::Bytes(copies as u64));
    row(
        "200 versions, with a 50 kB document",
        stored,
        "a copy for each",
        copies,
        Target::Better(50.0),
    );
    Ok(())
}

pub fn save(corpus: &mut Corpus) -> Result<()> {
    let folder = scratch()?;
    let (server, http) = (Server::start(folder.path())?, ureq::agent());
    for (len, label) in [(1000, "1,000"), (10_000, "10,000")] {
        let mut client = Client { document: corpus.text(50_000), ..Client::default() };
        (0..len).for_each(|_| client.add_message(corpus));
        let (mut saves, mut parses) = (Vec::new(), Vec::new());
        for _ in 0..41 {
            client.add_message(corpus);
            client.rewrite_a_sentence(corpus);
            let body = client.save_body(label);
            saves.push(seconds(|| server.post(&http, "/v1/context/save", &body))?);
            let mut parsed = Value::Null;
            parses.push(seconds(|| {
                Ok(std::mem::replace(&mut parsed, serde_json::from_str(&body)?))
            })?);
        }
        let measure = format!("`context/save` of {label} messages");
        row(
            &measure,
            median(&saves),
            "serde_json parsing the body",
            median(&parses),
            Target::AtMost(3.0),
        );
    }
    Ok(())
}

pub fn clients(corpus: &mut Corpus) -> Result<()> {
    const CONVERSATIONS: usize = 1920;
    const SAVES: usize = 4;
    let folder = scratch()?;
    let server = Server::start(folder.path())?;
    let mut throughput = |clients: usize, round: &str| -> Result<Figure> {
        let mut bodies = Vec::new();
        for number in 0..CONVERSATIONS {
            let mut client = Client::default();
            for _ in 0..SAVES {
                client.add_message(corpus);
                bodies.push(client.save_body(&format!("{round} {number}")));
            }
        }
        let send = |bodies: &[String]| {
            let http = ureq::agent();
            bodies
                .iter()
                .try_for_each(|body| server.post(&http, "/v1/context/save", body).map(drop))
        };
        let time = seconds(|| {
            std::thread::scope(|scope| {
                let shares = bodies.chunks(bodies.len() / clients);
                let running: Vec<_> =
                    shares.map(|share| scope.spawn(move || send(share))).collect();
                running.into_iter().try_for_each(|client| client.join().expect("a client panicked"))
            })
        })?;
        Ok(Figure::PerSecond(bodies.len() as f64 / time))
    };
    throughput(64, "warm-up")?;
    let (one, many) = (throughput(1, "alone")?, throughput(64, "together")?);
    row("`context/save` from 64 clients", many, "one client", one, Target::Better(2.0));
    Ok(())
}
