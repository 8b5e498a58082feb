//! Keeps a service's resident memory to what it goes on using.

use nix::sys::mman::{MmapAdvise, madvise};
use std::{ptr::NonNull, time::Duration};

/// Unmaps the program's own code and constants once start-up is over. Starting touches most of the binary, a service's
/// loop very little of it. The pages stay in the page cache, first in line to be reclaimed, and come back when used.
pub fn shed_start_up_pages() {
    tokio::task::spawn_local(async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let (Ok(program), Ok(maps)) = (std::env::current_exe(), std::fs::read_to_string("/proc/self/maps")) else {
            return;
        };
        for line in maps.lines().filter(|line| program.to_str().is_some_and(|program| line.ends_with(program))) {
            // Any other read-only segment holds relocated data, which exists only in memory.
            if let [range, "r-xp", ..] | [range, "r--p", "00000000", ..] = line.split(' ').collect::<Vec<_>>()[..] {
                unmap(range);
            }
        }
    });
}

#[allow(unsafe_code)]
fn unmap(range: &str) -> Option<()> {
    let (start, end) = range.split_once('-')?;
    let (start, end) = (usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
    // SAFETY: the range is a mapping of the executable that has never been writable, so each page reads the same
    // when it is faulted in again.
    unsafe { madvise(NonNull::new(start as *mut _)?, end - start, MmapAdvise::MADV_DONTNEED) }.ok()
}
