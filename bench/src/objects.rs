//! Large values through an S3 server, which `AWS_ENDPOINT_URL` names.

use anyhow::{Context, Result};
use backspool::Store;
use backspool::training::{Run, State, Tensor};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload};

use crate::corpus::Corpus;
use crate::measure::{Target, median, row, scratch, seconds};

const SIZE: usize = 512 << 20;

/// The plain client moves the same bytes as objects of this size, eight at a time.
const OBJECT: usize = 8 << 20;

pub fn beside_the_plain_client(corpus: &mut Corpus) -> Result<()> {
    std::env::var("AWS_ENDPOINT_URL").context("`scripts/bench` starts the S3 server")?;
    let (plain, runtime) = (
        AmazonS3Builder::from_env().with_bucket_name("packs").build()?,
        tokio::runtime::Runtime::new()?,
    );
    let (folder, mut times) = (scratch()?, [const { Vec::new() }; 4]);
    let store = Store::open(folder.path())?;
    store.keep_packs_in("s3://packs/bench")?;
    let (mut run, mut bytes) = (Run::new(store.thread("run")?), vec![0; SIZE]);
    for step in 0..3 {
        corpus.random.fill(&mut bytes);
        let state = State::of_tensors(vec![Tensor::new("noise", "uint8", &[SIZE], &bytes)]);
        times[0].push(seconds(|| Ok(run.save(step, &state)?))?);
        let path = |number: usize| Path::from(format!("plain/{step}-{number}"));
        let payloads: Vec<PutPayload> =
            bytes.chunks(OBJECT).map(|part| part.to_vec().into()).collect();
        let puts = payloads.into_iter().enumerate().map(|(number, payload)| {
            let (plain, path) = (plain.clone(), path(number));
            runtime.spawn(async move { plain.put(&path, payload).await.map(drop) })
        });
        times[1].push(seconds(|| runtime.block_on(eight_at_once(puts)))?);

        let saved = run.find(None)?.context("nothing was saved")?;
        times[2].push(seconds(|| Ok(saved.read_into(vec![("noise", vec![&mut bytes])])?))?);
        let gets = (0..SIZE / OBJECT).map(|number| {
            let (plain, path) = (plain.clone(), path(number));
            runtime.spawn(async move { plain.get(&path).await?.bytes().await.map(drop) })
        });
        times[3].push(seconds(|| runtime.block_on(eight_at_once(gets)))?);
    }
    for (verb, pair) in ["Save", "Load"].into_iter().zip(times.chunks(2)) {
        row(
            &format!("{verb} 512 MiB in S3"),
            median(&pair[0]),
            "plain `object_store`",
            median(&pair[1]),
            Target::AtMost(1.25),
        );
    }
    Ok(())
}

async fn eight_at_once(
    tasks: impl Iterator<Item = tokio::task::JoinHandle<object_store::Result<()>>>,
) -> Result<()> {
    stream::iter(tasks).buffer_unordered(8).map(|done| Ok(done??)).try_collect().await
}
