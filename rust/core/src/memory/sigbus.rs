//! Keeps a mapped file that shrinks from killing the process.
//!
//! Threads read ahead of the consumer, so no check of the file's size can come at the right moment.
//! Instead, a fault inside a guarded range replaces that range with zeros and sets a flag, which
//! readers check before they return any data. Any other SIGBUS goes to the previous handler.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::{mem, ptr};

/// Half of Linux's usual limit on mappings. Files beyond it are read instead of mapped.
const MAX_MAPS: usize = 32 << 10;

struct Slot {
    taken: AtomicBool,
    faulted: AtomicBool,
    start: AtomicUsize,
    /// Set last and cleared first, so that the handler never pairs one range's start with another's end.
    end: AtomicUsize,
}

static SLOTS: [Slot; MAX_MAPS] = [const {
    Slot {
        taken: AtomicBool::new(false),
        faulted: AtomicBool::new(false),
        start: AtomicUsize::new(0),
        end: AtomicUsize::new(0),
    }
}; MAX_MAPS];
static NEXT_SLOT: AtomicUsize = AtomicUsize::new(0);
/// The signal action that ours replaced, or null. It is leaked, so that the handler can always read it.
static PREVIOUS: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());

/// Guards one mapping. Drop it before unmapping.
pub(super) struct Guard(&'static Slot);

impl Guard {
    /// Starts guarding `mapping`, which must be a whole read-only mapping that outlives the guard.
    pub(super) fn new(mapping: &memmap2::Mmap) -> Option<Self> {
        install()?;
        let mut candidates = (0..MAX_MAPS).map(|_| &SLOTS[NEXT_SLOT.fetch_add(1, SeqCst) % MAX_MAPS]);
        let slot = candidates.find(|slot| !slot.taken.swap(true, SeqCst))?;
        slot.faulted.store(false, SeqCst);
        slot.start.store(mapping.as_ptr().addr(), SeqCst);
        slot.end.store(mapping.as_ptr().addr() + mapping.len(), SeqCst);
        Some(Self(slot))
    }

    pub(super) fn has_faulted(&self) -> bool {
        self.0.faulted.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        self.0.taken.store(false, SeqCst);
    }
}

/// Installs our handler. This is repeated for every mapping, because other libraries may replace it.
fn install() -> Option<()> {
    let handler = on_sigbus as extern "C" fn(_, _, _) as libc::sighandler_t;
    // SAFETY: all zeros is a valid `sigaction`, and both pointers are to live ones. The handler has
    // the signature that `SA_SIGINFO` calls for, and this library is never unloaded.
    unsafe {
        let (mut ours, mut displaced): (libc::sigaction, libc::sigaction) = (mem::zeroed(), mem::zeroed());
        ours.sa_sigaction = handler;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        if libc::sigaction(libc::SIGBUS, &ours, &mut displaced) != 0 {
            return None;
        }
        if displaced.sa_sigaction != handler {
            PREVIOUS.store(Box::into_raw(Box::new(displaced)), SeqCst);
        }
    }
    Some(())
}

extern "C" fn on_sigbus(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to an `SA_SIGINFO` handler.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    let is_fault = [libc::BUS_ADRALN, libc::BUS_ADRERR, libc::BUS_OBJERR].contains(&code);
    if is_fault && SLOTS.iter().any(|slot| replace_with_zeros(slot, address)) {
        return;
    }
    // Clear `PREVIOUS`, so that the default action runs if that handler passes the signal back to us.
    let previous = PREVIOUS.swap(ptr::null_mut(), SeqCst);
    // SAFETY: `previous` is null or a leaked action, all zeros is the default action, and both calls
    // are async-signal-safe. A fault recurs on return; a signal that was sent has to be sent again.
    unsafe {
        let default: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGBUS, previous.as_ref().unwrap_or(&default), ptr::null_mut());
        if !is_fault {
            libc::raise(libc::SIGBUS);
        }
    }
}

/// Replaces the slot's range with zeros if it contains `address`. Returns whether it did.
fn replace_with_zeros(slot: &Slot, address: usize) -> bool {
    let (end, start) = (slot.end.load(SeqCst), slot.start.load(SeqCst));
    if !(start..end).contains(&address) || slot.end.load(SeqCst) != end {
        return false;
    }
    slot.faulted.store(true, SeqCst);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: the range is a read-only mapping of ours, which the faulting thread is borrowing and so
    // keeps alive. It stays readable at the same addresses. `mmap` is a bare system call.
    unsafe {
        libc::mmap(start as *mut c_void, end - start, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED
    }
}
