//! Examples that are built from pieces, because a fuzzer seldom guesses nested lengths.

use arbitrary::Arbitrary;

/// A piece of a protobuf message. All variants except `Bytes` get correct lengths and known keys.
#[derive(Arbitrary, Debug)]
pub enum Wire {
    Bytes(Vec<u8>),
    Field(u8, Vec<Wire>),
    Entry(u8, Vec<Wire>),
    /// A map entry whose Feature has the kind of its key.
    List(u8, Vec<Wire>),
    /// The same, for a feature list.
    Steps(u8, Vec<Vec<Wire>>),
}

fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let len = if content.len() < 128 {
        vec![content.len() as u8]
    } else {
        vec![content.len() as u8 | 128, (content.len() >> 7) as u8]
    };
    [&[number << 3 | 2][..], &len, content].concat()
}

/// `keys` has the name of each key, and the number of its kind.
pub fn encoded(pieces: &[Wire], keys: &[(&str, u8)]) -> Vec<u8> {
    let key_at = |place: &u8| &keys[usize::from(*place) % keys.len()];
    let entry =
        |place, value: &[u8]| field(1, &[field(1, key_at(place).0.as_bytes()), field(2, value)].concat());
    let list = |place, values| field(1 + key_at(place).1, &field(1, &encoded(values, keys)));
    let bytes = pieces.iter().flat_map(|piece| match piece {
        Wire::Bytes(bytes) => bytes.clone(),
        Wire::Field(number, inner) => field(1 + number % 4, &encoded(inner, keys)),
        Wire::Entry(place, value) => entry(place, &encoded(value, keys)),
        Wire::List(place, values) => entry(place, &list(place, values)),
        Wire::Steps(place, steps) => {
            entry(place, &steps.iter().flat_map(|values| field(1, &list(place, values))).collect::<Vec<_>>())
        }
    });
    bytes.collect()
}
