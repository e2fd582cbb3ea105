//! Protobuf's wire format, for messages of any type. `None` means that the bytes are malformed.

/// As in the protobuf package.
const MAX_GROUP_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WireType {
    Varint,
    Fixed64,
    Delimited,
    StartGroup,
    EndGroup,
    Fixed32,
}

/// One stored field.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub number: u32,
    pub wire_type: WireType,
    /// The bits of a number.
    pub word: u64,
    /// The content of a string, a packed list, a message or a group.
    pub content: &'a [u8],
}

#[inline(always)]
pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for (place, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * place);
        if *byte < 0x80 {
            *bytes = &bytes[place + 1..];
            return Some(value);
        }
    }
    None
}

#[inline(always)]
pub(super) fn take_entry<'a>(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
    let entry = take_without_group(bytes)?;
    match entry.wire_type {
        WireType::StartGroup => Some(Entry { content: take_group(bytes, entry.number)?, ..entry }),
        WireType::EndGroup => None,
        _ => Some(entry),
    }
}

/// A group's start and end are entries of their own here.
#[inline(always)]
fn take_without_group<'a>(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
    let tag = u32::try_from(take_varint(bytes)?).ok().filter(|tag| *tag >= 8)?;
    let entry = |wire_type, word, content| Some(Entry { number: tag >> 3, wire_type, word, content });
    match tag & 7 {
        0 => entry(WireType::Varint, take_varint(bytes)?, &[]),
        1 => entry(WireType::Fixed64, bytemuck::pod_read_unaligned(bytes.split_off(..8)?), &[]),
        2 => {
            let len = usize::try_from(take_varint(bytes)?).ok()?;
            entry(WireType::Delimited, 0, bytes.split_off(..len)?)
        }
        3 => entry(WireType::StartGroup, 0, &[]),
        4 => entry(WireType::EndGroup, 0, &[]),
        5 => entry(WireType::Fixed32, bytemuck::pod_read_unaligned::<u32>(bytes.split_off(..4)?).into(), &[]),
        _ => None,
    }
}

/// The content of the group `number`, whose start has been taken.
#[cold]
fn take_group<'a>(bytes: &mut &'a [u8], number: u32) -> Option<&'a [u8]> {
    let (start, mut open) = (*bytes, vec![number]);
    while open.len() <= MAX_GROUP_DEPTH {
        let (content, entry) = (&start[..start.len() - bytes.len()], take_without_group(bytes)?);
        match entry.wire_type {
            WireType::StartGroup => open.push(entry.number),
            WireType::EndGroup if open.pop() != Some(entry.number) => return None,
            WireType::EndGroup if open.is_empty() => return Some(content),
            _ => {}
        }
    }
    None
}
