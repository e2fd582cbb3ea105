//! The offsets in an index are checked against the file.

mod support;

use std::sync::Arc;

use rapidrec_core::ErrorKind;
use rapidrec_core::pipeline::Scheduler;
use rapidrec_core::read::{Index, OpenIndex, RecordIndex};
use rapidrec_core::records::Records;
use rapidrec_core::source::ReadOptions;
use support::{framed, save};

#[test]
fn a_frame_past_the_end_is_rejected_before_memory_is_allocated() {
    let folder = tempfile::tempdir().unwrap();
    for mmap in [true, false] {
        let file = save(folder.path(), &[framed(&[vec![0; 100_000]])]).remove(0);
        let options = ReadOptions { mmap, ..ReadOptions::default() };
        let index = RecordIndex::new(vec![(file, Box::new(vec![0, 1 << 30]))], &[], options);
        // Together these would take 100 TB.
        let rows = vec![0; 100_000];
        let error = OpenIndex::new(Arc::new(index))
            .gather(&rows, &mut Records::default(), &Scheduler::inline())
            .unwrap_err();
        assert!(matches!(error.kind, ErrorKind::Corrupt) && error.record == Some(0), "{error}");
    }
}
