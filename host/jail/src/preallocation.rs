//! Keeps a tenant's jail from taking disk space without writing it. That fills a disk in an instant,
//! before the supervisor can stop it. Programs fall back to writing, as on file systems that cannot
//! preallocate.

use std::io;

/// The seccomp filter, as bubblewrap reads it.
#[cfg(target_os = "linux")]
pub fn filter() -> io::Result<Option<Vec<u8>>> {
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    /// `FS_IOC_RESVSP`, `FS_IOC_RESVSP64` and `FS_IOC_ZERO_RANGE`.
    const REQUESTS: [u64; 3] = [0x4030_5828, 0x4030_582a, 0x4030_5839];
    /// Marks a call of the x32 ABI, which the kernel reports under the architecture x86-64.
    const X32: i64 = 1 << 30;

    let Ok(architecture) = std::env::consts::ARCH.try_into() else { return Ok(None) };
    let build = || {
        let is_request = |request| {
            let condition =
                SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, request);
            SeccompRule::new(vec![condition?])
        };
        let requests = REQUESTS.into_iter().map(is_request).collect::<Result<_, _>>()?;
        // A ring could preallocate with no system call.
        let calls = [libc::SYS_fallocate, libc::SYS_io_uring_setup];
        let calls =
            calls.into_iter().flat_map(|call| [(call, Vec::new()), (call | X32, Vec::new())]);
        let rules = calls.chain([(libc::SYS_ioctl, requests)]).collect();
        let refusal = SeccompAction::Errno(libc::EOPNOTSUPP.cast_unsigned());
        BpfProgram::try_from(SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            refusal,
            architecture,
        )?)
    };
    let program = build().map_err(io::Error::other)?;
    let steps = program.iter().flat_map(|step| {
        [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
    });
    Ok(Some(steps.collect()))
}

#[cfg(not(target_os = "linux"))]
pub fn filter() -> io::Result<Option<Vec<u8>>> {
    Ok(None)
}
