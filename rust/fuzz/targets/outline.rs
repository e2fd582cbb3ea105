//! The parts of a valid record that a view of steps reads alone are the same as prost finds in the whole record.
#![no_main]

#[path = "../../core/src/example/outline.rs"]
mod outline;
#[allow(dead_code)]
#[path = "../../core/src/example/wire.rs"]
mod wire;
/// `wire` refers to this private routine of the core, but an outline never calls it.
mod simd {
    pub fn count_varints(_: &[u8]) -> Option<usize> {
        unreachable!()
    }
}

use outline::{FeatureName, excerpt, string_ranges};
use rapidrec_core::column;
use rapidrec_core::example::messages::{Feature, List, Scope, SequenceExample};
use rapidrec_fuzz::{Wire, encoded};

const KEYS: [(&str, u8); 3] = [("a", 0), ("b", 0), ("", 2)];

fn strings_of(feature: &Feature) -> &[Vec<u8>] {
    match &feature.kind {
        Some(List::Bytes(list)) => &list.value,
        None => &[],
        other => panic!("{other:?} was taken for strings"),
    }
}

libfuzzer_sys::fuzz_target!(|input: ([(u8, bool); 2], Vec<Wire>)| {
    let names =
        input.0.map(|(key, is_list)| FeatureName { key: KEYS[usize::from(key % 3)].0.into(), is_list });
    let payload = encoded(&input.1, &KEYS);
    let (excerpt, ranges) = (excerpt(&payload, &names), string_ranges(&payload, &names));
    let Ok(mut whole) = SequenceExample::parse(&payload, Scope::Sequence) else { return };
    let (features, lists) = (&mut whole.context.feature, &mut whole.feature_lists.feature_list);
    for (FeatureName { key, is_list }, ranges) in names.iter().zip(ranges.into_iter().flatten()) {
        let expected: Vec<_> = match is_list {
            true => lists.get(key).into_iter().flat_map(|list| &list.feature).flat_map(strings_of).collect(),
            false => features.get(key).into_iter().flat_map(strings_of).collect(),
        };
        assert_eq!(expected, ranges.into_iter().map(|range| &payload[range]).collect::<Vec<_>>());
    }
    features.retain(|key, _| names.contains(&FeatureName { key: key.clone(), is_list: false }));
    lists.retain(|key, _| names.contains(&FeatureName { key: key.clone(), is_list: true }));
    if let Some(excerpt) = excerpt {
        // As text, NaN equals itself.
        let part = SequenceExample::parse(&excerpt, Scope::Sequence).unwrap();
        assert_eq!(format!("{part:?}"), format!("{whole:?}"));
    }
});
