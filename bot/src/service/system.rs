//! Asks Linux to favour answering over investigating, and gives it back memory. Elsewhere these do nothing.

/// For the calling thread and those it starts, so that a scan on every core does not delay an alert's answer.
pub fn lower_priority() {
    // SAFETY: it takes no pointer, and on Linux it affects only this thread.
    #[cfg(target_os = "linux")]
    let _ = unsafe { libc::nice(10) };
}

/// Left alone, glibc keeps more and more freed memory for each thread, which [`release_memory`] cannot reach.
pub fn cap_kept_memory() {
    // SAFETY: it takes no pointer, and locks the allocator itself.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _ = unsafe {
        [libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 10), libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20)]
    };
}

pub fn release_memory() {
    // SAFETY: it takes no pointer, and locks the allocator itself.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _ = unsafe { libc::malloc_trim(0) };
}
