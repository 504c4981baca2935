//! The decoders of stored bytes, fed with mutations of what the encoders write. `FUZZ_ROUNDS` sets
//! how many. Each may refuse, and none may panic.

use bytes::Bytes;

use crate::chunk::codec::{self, Effort};
use crate::sequence::block::Block;
use crate::sequence::tree::Node;
use crate::{Item, rows};

fn mutations(original: &[u8]) -> impl Iterator<Item = Bytes> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..std::env::var("FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap())).map(
        move |_: u64| {
            let mut bytes = original.to_vec();
            for _ in 0..random.usize(1..4) {
                let reach = [16, usize::MAX][random.usize(..2)];
                let at = random.usize(..=bytes.len().min(reach));
                let end = bytes.len().min(at + [0, 1, 1, 9, 9999][random.usize(..5)]);
                bytes.splice(
                    at..end,
                    vec![[0, 0x7f, 0xff, random.u8(..)][random.usize(..4)]; random.usize(..4)],
                );
            }
            bytes.into()
        },
    )
}

#[test]
fn floats_come_back_as_they_were_or_not_at_all() {
    let plain: Vec<u8> = (1..999).flat_map(|n| (n as f32).sin().to_le_bytes()).collect();
    for width in [2, 4, 8] {
        let mut stored = vec![0; plain.len()];
        let (encoding, len) = codec::encode_into(&plain, Some(width), &mut stored);
        assert!(encoding.checks_itself() || width == 2);
        for bytes in mutations(&stored[..len]).filter(|_| encoding.checks_itself()) {
            assert!(codec::decode(encoding, bytes).is_none_or(|decoded| decoded == plain));
        }
    }
}

#[test]
fn items_nodes_and_blocks_are_decoded_or_refused() {
    let items: Vec<Item> =
        (0..200).map(|n| Item::keyed(b"key", format!("item number {n}").as_bytes())).collect();
    let placed: Vec<_> = (0..).zip(items.clone()).collect();
    let list = rows::encode(&items);
    let (encoding, compressed) = codec::encode(&list, Effort::Quick);
    let block = |bytes: Bytes| {
        postcard::from_bytes::<Block>(&bytes).is_ok_and(|block| block.items().is_ok())
    };
    let refusals = [
        mutations(&list).filter(|bytes| Item::decode_all(bytes).is_none()).count(),
        mutations(&[&[0], &list[..]].concat()).filter(|bytes| Node::decode(bytes).is_err()).count(),
        mutations(&compressed)
            .filter(|bytes| codec::decode(encoding, bytes.clone()).is_none())
            .count(),
        mutations(&rows::encode(&Block::new(&placed)))
            .filter(|bytes| !block(bytes.clone()))
            .count(),
    ];
    assert!(refusals.iter().all(|&count| count > 0));
}
