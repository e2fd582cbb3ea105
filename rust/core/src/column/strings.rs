//! Byte strings that point into the memory they were read from, without a copy.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use prost::bytes::Bytes;

use crate::memory::{Buffer, Storage};
use crate::records::file_shrank;
use crate::{Error, Result};

/// Where one string is. The zero span is the empty string.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    /// The string's offset in its owner.
    pub start: u64,
    /// The string's length in bytes.
    pub len: u32,
    /// The index of the [`Storage`] that holds the string.
    pub owner: u32,
}

/// A list of byte strings, which keeps the memory they point into alive.
pub struct Strings {
    /// The [`Span`]s.
    pub(crate) spans: Buffer,
    pub(crate) owners: Vec<Arc<Storage>>,
}

impl Strings {
    /// Copies `strings` into memory of their own.
    pub fn copy_of<'a>(strings: impl Iterator<Item = &'a [u8]> + Clone) -> Result<Self> {
        let (count, total) =
            strings.clone().fold((0, 0), |(count, total), string| (count + 1, total + string.len()));
        let (mut spans, mut bytes) =
            (Buffer::with_capacity(count * size_of::<Span>())?, Buffer::with_capacity(total)?);
        for string in strings {
            let len = i32::try_from(string.len())
                .map_err(|_| Error::usage("a value is past the limit of 2 GiB"))?;
            spans.push(Span { start: bytes.len() as u64, len: len as u32, owner: 0 })?;
            bytes.extend(string)?;
        }
        Ok(Self { spans, owners: vec![Arc::new(Storage::Buffered(bytes))] })
    }

    /// Where each string is.
    #[inline]
    pub fn spans(&self) -> &[Span] {
        self.spans.values()
    }

    /// Where the string at `index` is.
    #[inline]
    pub fn span(&self, index: usize) -> Result<Span> {
        self.spans().get(index).copied().ok_or_else(|| Error::usage("string index out of range"))
    }

    /// The bytes of one of [`Self::spans`].
    #[inline]
    pub fn bytes(&self, span: Span) -> &[u8] {
        match span.len {
            0 => &[],
            len => &self.owners[span.owner as usize][span.start as usize..][..len as usize],
        }
    }

    /// Like [`Self::bytes`], but in the form that prost decodes without copying.
    pub(crate) fn shared(&self, span: Span) -> Bytes {
        struct Owner(Arc<Storage>);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        match span.len {
            0 => Bytes::new(),
            _ => Bytes::from_owner(Owner(Arc::clone(&self.owners[span.owner as usize])))
                .slice_ref(self.bytes(span)),
        }
    }

    /// Every string.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.spans().iter().map(|span| self.bytes(*span))
    }

    /// The same strings, sharing their memory.
    pub fn try_clone(&self) -> Result<Self> {
        let mut spans = Buffer::with_capacity(self.spans.len())?;
        spans.extend(&self.spans)?;
        Ok(Self { spans, owners: self.owners.clone() })
    }

    /// The strings at `indices`, sharing their memory.
    pub fn take(&self, indices: impl ExactSizeIterator<Item = usize>) -> Result<Self> {
        let mut spans = Buffer::with_capacity(indices.len() * size_of::<Span>())?;
        let (mut owners, mut places) = (Vec::new(), foldhash::HashMap::default());
        // Neighbours usually have the same owner. This is the latest one, and its new place.
        let mut latest = (u32::MAX, 0);
        for index in indices {
            let mut span = self.span(index)?;
            if span.len > 0 {
                if span.owner != latest.0 {
                    let place = places.entry(span.owner).or_insert_with(|| {
                        owners.push(Arc::clone(&self.owners[span.owner as usize]));
                        owners.len() as u32 - 1
                    });
                    latest = (span.owner, *place);
                }
                span.owner = latest.1;
            }
            spans.push(span)?;
        }
        Ok(Self { spans, owners })
    }

    /// Fails if a mapped file that holds the strings has shrunk. Call it after reading them.
    pub fn check_intact(&self) -> Result<()> {
        if self.owners.iter().all(|owner| owner.is_intact()) { Ok(()) } else { Err(file_shrank()) }
    }

    /// Like [`Self::check_intact`], for one string.
    pub fn check_span_intact(&self, span: Span) -> Result<()> {
        if span.len == 0 || self.owners[span.owner as usize].is_intact() {
            Ok(())
        } else {
            Err(file_shrank())
        }
    }

    /// Copies the strings if their owners use much more heap memory than they do.
    pub(crate) fn compact(&mut self) -> Result<()> {
        let on_heap = self.owners.iter().filter(|owner| !matches!(***owner, Storage::Mapped(_)));
        let held: usize = on_heap.map(|owner| owner.len()).sum();
        if held > 4 * self.iter().map(<[u8]>::len).sum::<usize>() {
            let copy = Self::copy_of(self.iter())?;
            self.check_intact()?;
            *self = copy;
        }
        Ok(())
    }

    /// Appends `other`, after compacting it.
    pub fn append(&mut self, mut other: Self) -> Result<()> {
        other.compact()?;
        let shift = self.owners.len() as u32;
        for span in other.spans() {
            self.spans.push(Span { owner: span.owner.wrapping_add(shift), ..*span })?;
        }
        self.owners.append(&mut other.owners);
        Ok(())
    }
}
