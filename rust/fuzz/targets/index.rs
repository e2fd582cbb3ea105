//! Whatever an index file says, a row is the sound frame that it points to, or an error.
#![no_main]

use rapidrec_core::pipeline::Crew;
use rapidrec_core::read::{Catalog, Payloads};
use rapidrec_core::records::Records;
use rapidrec_fuzz::{PLAIN, Piece, assemble, file_of, payloads_of, sound_payload};

libfuzzer_sys::fuzz_target!(|input: (Vec<u64>, Vec<u8>, Vec<Piece>)| {
    let (bytes, rows) = (assemble(&input.2), input.1);
    let index: Vec<u64> =
        input.0.iter().map(|offset| offset >> 6 >> (offset & 63) << (6 * (offset & 1))).collect();
    let catalog = Catalog::new(vec![(file_of(&bytes), Box::new(index.clone()))], &[], PLAIN);
    let (mut records, crew) = (Records::default(), Crew::solo());
    if catalog.gather(rows.iter().map(|row| u64::from(*row)), &mut records, &crew).is_ok()
        && let Ok(batch) = records.process(&Payloads, &crew)
    {
        for (row, payload) in rows.iter().zip(payloads_of(&batch)) {
            let frame = &bytes[index[usize::from(*row)] as usize..index[usize::from(*row) + 1] as usize];
            assert_eq!((sound_payload(frame), frame.len()), (Some(&payload[..]), payload.len() + 16));
        }
    }
});
