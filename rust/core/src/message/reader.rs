//! Reads one record into the slots of its fields, by protobuf's rules for fields that are stored twice.
//!
//! A list's items are appended as they come. Anything else may yet be replaced, cleared or merged, so it is
//! appended when its message ends.

use super::fields::{Label, Member, Node, Type};
use super::slot::Slot;
use super::wire::{self, Entry, WireType};
use crate::Error;
use crate::column::Span;
use crate::records::Record;
use crate::simd::Simd;

/// Two bytes of an empty message add a value to each of its columns, so the result can be far larger.
const MAX_RECORD_BYTES: usize = 2 << 30;
/// Shorter packed lists are not worth a vector routine, and smaller maps are not worth a hash table.
const MIN_VECTORIZED_LEN: usize = 32;
const MIN_HASHED_ENTRIES: usize = 16;

pub(super) enum Problem<'a> {
    Malformed,
    /// With the path of the field.
    NotText(&'a str),
    TooLarge,
    Failed(Error),
}

impl From<Error> for Problem<'_> {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Outcome<'a> = Result<(), Problem<'a>>;

pub(super) struct Reader<'a, 'b> {
    payload: &'a [u8],
    record: &'b Record,
    /// What the record's lists of messages have added to the columns, not counting their own lists.
    added_bytes: usize,
    integers: &'b mut Vec<i64>,
}

impl<'a, 'b> Reader<'a, 'b> {
    /// `integers` is room to work in.
    pub fn new(payload: &'a [u8], record: &'b Record, integers: &'b mut Vec<i64>) -> Self {
        Self { payload, record, added_bytes: 0, integers }
    }

    pub fn read_record(&mut self, node: &'a Node, slots: &mut [Slot<'a>]) -> Outcome<'a> {
        self.read_fields(node, slots, self.payload)?;
        self.end_message(node, slots, true)
    }

    fn read_fields(&mut self, node: &'a Node, slots: &mut [Slot<'a>], mut bytes: &'a [u8]) -> Outcome<'a> {
        while !bytes.is_empty() {
            let Some(entry) = wire::take_entry(&mut bytes) else { return Err(Problem::Malformed) };
            let Some(place) = node.place_of(entry.number) else { continue };
            let member @ Member { field, .. } = &node.members[place];
            // A value of another wire type counts as an unknown field.
            if entry.wire_type != field.stored_as.wire_type() {
                let is_packed = entry.wire_type == WireType::Delimited && field.stored_as != Type::Group;
                if is_packed && field.label == Label::Repeated {
                    self.read_packed(member, &mut slots[place], entry.content)?;
                }
            } else if field.accepts(entry.word) {
                for rival in &member.rivals {
                    slots[*rival].is_set = false;
                    slots[*rival].parts.clear();
                }
                if member.is_wanted {
                    self.read_value(member, &mut slots[place], entry)?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read_value(&mut self, member: &'a Member, slot: &mut Slot<'a>, entry: Entry<'a>) -> Outcome<'a> {
        let (field, is_repeated) = (&member.field, member.field.label == Label::Repeated);
        (slot.is_set, slot.seen) = (true, true);
        let value = match field.stored_as {
            Type::Message | Type::Group if is_repeated => return self.read_item(member, slot, entry.content),
            Type::Message | Type::Group => {
                slot.parts.push(entry.content);
                return Ok(());
            }
            Type::Text if !entry.content.is_ascii() && str::from_utf8(entry.content).is_err() => {
                return Err(Problem::NotText(&field.path));
            }
            Type::Bytes | Type::Text => {
                let start =
                    self.record.start + (entry.content.as_ptr().addr() - self.payload.as_ptr().addr());
                let (len, owner) = (entry.content.len() as u32, self.record.chunk + 1);
                bytemuck::cast(Span { start: start as u64, len, owner })
            }
            number => number.value_of(entry.word).into(),
        };
        if is_repeated {
            slot.count += 1;
            slot.push(value, field.stored_as.value_len())?;
        } else {
            slot.latest = value;
        }
        Ok(())
    }

    /// Adds one message to a list of them.
    fn read_item(&mut self, member: &'a Member, slot: &mut Slot<'a>, bytes: &'a [u8]) -> Outcome<'a> {
        self.added_bytes += member.node.width;
        if self.added_bytes > MAX_RECORD_BYTES {
            return Err(Problem::TooLarge);
        }
        slot.count += 1;
        self.read_fields(&member.node, &mut slot.children, bytes)?;
        self.end_message(&member.node, &mut slot.children, true)
    }

    fn read_packed(
        &mut self,
        Member { field, .. }: &Member,
        slot: &mut Slot,
        mut packed: &[u8],
    ) -> Outcome<'a> {
        let (stored_as, len, before) = (field.stored_as, field.stored_as.value_len(), slot.values.len());
        if stored_as.wire_type() != WireType::Varint {
            if !packed.len().is_multiple_of(len) {
                return Err(Problem::Malformed);
            }
            slot.values.extend(packed)?;
        } else if let Some(words) = self.decode_long(packed).filter(|_| field.closed_enum.is_none()) {
            let values = words.iter().map(|word| stored_as.value_of(*word as u64));
            match (len, slot.values.append_spare(words.len() * len)?) {
                (1, target) => target.iter_mut().zip(values).for_each(|(to, value)| *to = value as u8),
                (4, target) => (target.as_chunks_mut().0.iter_mut().zip(values))
                    .for_each(|(to, value)| *to = (value as u32).to_le_bytes()),
                (_, target) => target
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(values)
                    .for_each(|(to, value)| *to = value.to_le_bytes()),
            }
        } else {
            while !packed.is_empty() {
                let Some(word) = wire::take_varint(&mut packed) else { return Err(Problem::Malformed) };
                if field.accepts(word) {
                    slot.push(stored_as.value_of(word).into(), len)?;
                }
            }
        }
        (slot.count, slot.seen) = (slot.count + (slot.values.len() - before) / len, true);
        Ok(())
    }

    /// The varints of a long and well-formed list.
    fn decode_long(&mut self, packed: &[u8]) -> Option<&[i64]> {
        if !(MIN_VECTORIZED_LEN..1 << 24).contains(&packed.len()) {
            return None;
        }
        if self.integers.len() < packed.len() {
            self.integers.resize(packed.len(), 0);
        }
        Simd::best().decode_varints(packed, self.integers).ok().map(|count| &self.integers[..count])
    }

    /// Appends what the message has stored, and clears the slots for the next one.
    fn end_message(&mut self, node: &'a Node, slots: &mut [Slot<'a>], is_present: bool) -> Outcome<'a> {
        for (member, slot) in node.members.iter().zip(slots).filter(|(member, _)| member.is_wanted) {
            let (field, is_set) = (&member.field, std::mem::take(&mut slot.is_set));
            let is_present = is_present && (is_set || field.label == Label::Implicit);
            if field.is_list() {
                if !slot.parts.is_empty() {
                    self.end_map(member, slot)?;
                }
                slot.layer.push(slot.count as i64)?;
            } else if field.columns.is_empty() {
                for part in slot.parts.drain(..) {
                    self.read_fields(&member.node, &mut slot.children, part)?;
                }
                self.end_message(&member.node, &mut slot.children, is_present)?;
            } else {
                slot.push(if is_set { slot.latest } else { member.default }, field.stored_as.value_len())?;
                if member.is_masked {
                    slot.layer.push(u8::from(is_present))?;
                }
            }
        }
        Ok(())
    }

    /// Adds the last entry of each key, in the order in which they are stored.
    fn end_map(&mut self, member: &'a Member, slot: &mut Slot<'a>) -> Outcome<'a> {
        let mut entries = std::mem::take(&mut slot.parts);
        let keys: Option<Vec<_>> = entries.iter().map(|entry| key_of(&member.node, entry)).collect();
        let Some(keys) = keys else { return Err(Problem::Malformed) };
        let last_places: Option<foldhash::HashMap<_, _>> =
            (keys.len() >= MIN_HASHED_ENTRIES).then(|| keys.iter().zip(0..).collect());
        for (place, (entry, key)) in entries.drain(..).zip(&keys).enumerate() {
            let is_last = match &last_places {
                Some(last_places) => last_places[key] == place,
                None => !keys[place + 1..].contains(key),
            };
            if is_last && key.is_some() {
                self.read_item(member, slot, entry)?;
            }
        }
        slot.parts = entries;
        Ok(())
    }
}

/// The key of a map's entry, as a number and a string. The inner `None` is for an entry that counts as an unknown
/// field, because its value is not in its closed enum.
fn key_of<'a>(node: &Node, mut entry: &'a [u8]) -> Option<Option<(u64, &'a [u8])>> {
    let (mut key, mut is_known) = ((0, &[][..]), true);
    while !entry.is_empty() {
        let Entry { number, wire_type, word, content } = wire::take_entry(&mut entry)?;
        match node.place_of(number).map(|place| &node.members[place].field) {
            Some(field) if field.stored_as.wire_type() != wire_type => {}
            Some(field) if number == 1 => key = (field.stored_as.value_of(word), content),
            Some(field) => is_known &= field.accepts(word),
            None => {}
        }
    }
    Some(is_known.then_some(key))
}
