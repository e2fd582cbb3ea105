//! For any offsets in an index, reading a row gives the valid frame at its offset, or an error.
#![no_main]

use rapidrec_core::pipeline::Scheduler;
use rapidrec_core::read::{Index, OpenIndex, Payloads, RecordIndex};
use rapidrec_core::records::Records;
use rapidrec_fuzz::{PLAIN, Piece, assemble, file_of, payloads_of, valid_payload};

libfuzzer_sys::fuzz_target!(|input: (Vec<u64>, Vec<u8>, Vec<Piece>)| {
    let (bytes, rows) = (assemble(&input.2), input.1);
    let offsets: Vec<u64> =
        input.0.iter().map(|offset| offset >> 6 >> (offset & 63) << (6 * (offset & 1))).collect();
    let index = RecordIndex::new(vec![(file_of(&bytes), Box::new(offsets.clone()))], &[], PLAIN);
    let (mut records, scheduler) = (Records::default(), Scheduler::inline());
    let ids: Vec<u64> = rows.iter().map(|row| u64::from(*row)).collect();
    if OpenIndex::new(index.into()).gather(&ids, &mut records, &scheduler).is_ok()
        && let Ok(batch) = records.process(&Payloads, &scheduler)
    {
        for (row, payload) in rows.iter().zip(payloads_of(&batch)) {
            let frame = &bytes[offsets[usize::from(*row)] as usize..offsets[usize::from(*row) + 1] as usize];
            assert_eq!((valid_payload(frame), frame.len()), (Some(&payload[..]), payload.len() + 16));
        }
    }
});
