//! Helpers that several test programs share.
#![allow(dead_code)]

use std::path::Path;
use std::sync::Arc;

use rapidrec_core::column::{Batch, Values};
use rapidrec_core::framing::Frames;
use rapidrec_core::source::SourceFile;

pub fn framed<T: AsRef<[u8]>>(payloads: &[T]) -> Vec<u8> {
    let mut frames = Frames::with_capacity(0).unwrap();
    for payload in payloads {
        frames.push(payload.as_ref()).unwrap();
    }
    frames.slice(0..frames.count()).to_vec()
}

pub fn noise(rng: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

pub fn save(folder: &Path, contents: &[Vec<u8>]) -> Vec<SourceFile> {
    let paths: Vec<Arc<Path>> =
        (0..contents.len()).map(|number| folder.join(number.to_string()).into()).collect();
    for (path, content) in paths.iter().zip(contents) {
        std::fs::write(path, content).unwrap();
    }
    paths.iter().enumerate().map(|(id, path)| SourceFile::local(id, path, paths.len()).unwrap()).collect()
}

pub fn payloads_of(batch: &Batch) -> Vec<Vec<u8>> {
    let Values::Strings(strings) = &batch.columns[0].values else { panic!("payloads are strings") };
    strings.iter().map(<[u8]>::to_vec).collect()
}
